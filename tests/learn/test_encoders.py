import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import TargetEncoder
from sklearn.utils import estimator_checks

import modalprob as mp
from modalprob.learn import ManyModesEncoder, ModalEncoder
from tests.support import allow_degenerate, assert_close, run_python

ENCODERS = [ModalEncoder(), ManyModesEncoder(), ManyModesEncoder(method="pairs")]


@pytest.fixture(scope="module")
def shops():
    """Two columns that share a hidden class, with labels so rare that every fold has new ones."""
    rng = np.random.default_rng(0)
    kind = rng.integers(3, size=1500)
    shop, brand = (3 * rng.zipf(1.8, len(kind)).clip(max=200) + kind for _ in range(2))
    columns = {"shop": [f"s{s}" for s in shop], "brand": brand, "price": rng.normal(kind, 2)}
    return pd.DataFrame(columns, rng.permutation(len(kind))), kind


@allow_degenerate
@estimator_checks.parametrize_with_checks(ENCODERS)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@allow_degenerate
@pytest.mark.parametrize("encoder", ENCODERS, ids=repr)
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform,
    ],
)
def test_scikit_learns_checks_of_names(encoder, check):
    check(type(encoder).__name__, encoder)


@allow_degenerate
@pytest.mark.parametrize("encoder", [ModalEncoder(), ManyModesEncoder(4)], ids=repr)
def test_cross_validates_with_unseen_labels(shops, encoder):
    frame, kind = shops
    assert not frame.shop[:300].isin(frame.shop[300:]).all()
    pipeline = make_pipeline(encoder, LogisticRegression())
    assert cross_val_score(pipeline, frame, kind, cv=KFold(5), error_score="raise").min() > 0.9


def test_names_and_index_reach_a_pandas_output(shops):
    frame, kind = shops
    encoded = ModalEncoder().set_output(transform="pandas").fit_transform(frame.assign(one=1), kind)
    assert list(encoded) == [f"{name}_mode_{i}" for name in frame for i in (1, 2)]
    assert encoded.index.equals(frame.index)


def test_two_classes_give_target_encoding(shops):
    frame, kind = shops
    columns, y = frame[["shop"]], (kind == 0).astype(int)
    peer = TargetEncoder(smooth=2 * len(y) / frame.shop.nunique()).fit(columns, y)
    new = pd.DataFrame({"shop": [*frame.shop[:50], "unheard of", None]})
    expected = (peer.transform(new) - y.mean()) / y.std()
    found = ModalEncoder(regularize=2).fit(columns, y).transform(new)
    assert_close(found * np.sign(found[0] * expected[0]), expected)


def test_fit_transform_does_not_leak_the_target():
    rng = np.random.default_rng(0)
    noise, y = rng.integers(1000, size=(3000, 1)), rng.integers(2, size=3000)
    encoder = ModalEncoder()
    assert abs(roc_auc_score(y, encoder.fit_transform(noise, y)) - 0.5) < 0.05
    assert abs(roc_auc_score(y, encoder.transform(noise)) - 0.5) > 0.25


def test_folds_that_miss_records_are_refused(shops):
    with pytest.raises(ValueError, match="exactly once"):
        ModalEncoder(cv=[(np.arange(10), np.arange(10, 20))]).fit_transform(*shops)


@allow_degenerate
@pytest.mark.parametrize("method", ["joint", "pairs"])
def test_many_modes_are_those_of_decompose_many(shops, method):
    frame = shops[0]
    expected = mp.decompose_many(frame, n_modes=3, method=method).transform(frame)
    assert_close(ManyModesEncoder(3, method=method).fit_transform(frame), expected)


def test_scikit_learn_loads_on_first_use():
    code = "import sys, modalprob as mp; mp.learn.Recommender; print('sklearn' in sys.modules)"
    assert run_python(code).strip() == "False"
