import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import make_scorer, r2_score, roc_auc_score
from sklearn.model_selection import GroupKFold, KFold, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import TargetEncoder
from sklearn.utils import estimator_checks

import modalprob as mp
from modalprob.learn import ManyModesEncoder, ModalEncoder
from modalprob.methods.result import fit_of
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


class NoFolds:
    """A splitter that tests on the records that it trains on."""

    def split(self, X, y):
        yield np.arange(len(y)), np.arange(len(y))


def checks_that_cannot_hold(encoder):
    if isinstance(encoder, ModalEncoder):
        return {
            "check_transformer_general": "fit_transform is cross-fitted",
            "check_transformer_data_not_an_array": "fit_transform is cross-fitted",
            "check_sample_weight_equivalence_on_dense_data": "default knots go by the rows",
        }
    if encoder.method == "pairs":
        return {
            "check_sample_weights_pandas_series": "its columns are exactly independent",
            "check_sample_weights_not_an_array": "its columns are exactly independent",
        }
    return {}


@allow_degenerate
@estimator_checks.parametrize_with_checks(ENCODERS, expected_failed_checks=checks_that_cannot_hold)
def test_scikit_learns_checks(estimator, check):
    if getattr(estimator, "method", "") == "pairs" and "weight_equivalence" in check.func.__name__:
        pytest.skip("nine records leave rounding near its tolerance, so the processor decides")
    check(estimator)


@allow_degenerate
@pytest.mark.parametrize("name", checks_that_cannot_hold(ModalEncoder()))
def test_the_other_checks_hold_without_folds_and_with_fixed_knots(name):
    encoder = ModalEncoder(cv=NoFolds(), bases=mp.bases.Spline(n_knots=1, trim=0.1))
    getattr(estimator_checks, name)("ModalEncoder", encoder)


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
    encoder = ModalEncoder(bases="categorical")
    assert abs(roc_auc_score(y, encoder.fit_transform(noise, y)) - 0.5) < 0.05
    assert abs(roc_auc_score(y, encoder.transform(noise)) - 0.5) > 0.25


def test_fit_transform_does_not_leak_through_floats():
    rng = np.random.default_rng(1)
    noise, y = rng.normal(size=(150, 25)), rng.integers(2, size=150)
    encoder = ModalEncoder()
    crossed, plain = (
        np.corrcoef(y, features.T)[0, 1:]
        for features in (encoder.fit_transform(noise, y), encoder.transform(noise))
    )
    assert np.abs(plain).mean() > 0.15
    assert (crossed * np.sign(plain)).mean() < 0.03


@pytest.mark.parametrize("regularize", [1.0, "auto"])
@pytest.mark.parametrize("column", ["shop", "price"])
def test_a_fold_is_encoded_without_its_own_targets(shops, column, regularize):
    """With one mode for five classes, a g that all folds shared would carry those targets."""
    rng = np.random.default_rng(0)
    X = shops[0][[column]]
    encoder = ModalEncoder(1, regularize=regularize, cv=KFold(3))
    # The first fold has the same share of each class as the rest, so that it has no offset.
    y = np.tile(np.arange(5), 300)
    y[500:] = rng.permutation(y[500:])
    first = encoder.fit_transform(X, y)[:500]
    y[:500] = rng.permutation(y[:500])
    assert_close(np.abs(encoder.fit_transform(X, y)[:500]), np.abs(first))


def test_folds_are_weighted_least_squares_on_the_others():
    rng = np.random.default_rng(0)
    x, weights = rng.integers(5, size=(300, 1)) + 0.5, rng.random(300)
    y = x[:, 0] + rng.normal(size=300)
    encoder = ModalEncoder(bases="linear", y_basis="linear", cv=KFold(3))
    found = encoder.fit_transform(x, y, sample_weight=weights)[:, 0]
    found *= np.sign(np.corrcoef(found, y)[0, 1])
    for train, test in KFold(3).split(x):
        line = LinearRegression().fit(x[train], y[train], weights[train])
        mean = np.average(y[train], weights=weights[train])
        spread, overall = (np.cov(y[i], aweights=weights[i], ddof=0) ** 0.5 for i in (train, ...))
        offset = (mean - np.average(y, weights=weights)) / overall
        assert_close(found[test], (line.predict(x[test]) - mean) / spread + offset)


def test_folds_agree_on_what_each_mode_means(shops):
    frame, kind = shops
    encoder = ModalEncoder()
    crossed = encoder.fit_transform(frame[["brand"]], kind)
    assert (np.diag(np.corrcoef(crossed.T, encoder.transform(frame[["brand"]]).T), 2) > 0.98).all()


@allow_degenerate
def test_a_fold_may_lack_a_class_or_any_variation():
    X = pd.DataFrame({"label": list("aaaaaabc"), "size": [0.5] * 6 + [1.5, 2.5]})
    encoded = ModalEncoder(cv=KFold(4)).fit_transform(X, [0, 1, 0, 1, 2, 1, 0, 1])
    assert np.isfinite(encoded).all()
    assert not encoded[6:].any()


def test_no_group_encodes_itself():
    patient = np.repeat(np.arange(40), 5)
    X, y = patient[:, None], patient % 2
    encoder = ModalEncoder(bases="categorical", cv=GroupKFold(4))
    assert not encoder.fit_transform(X, y, groups=patient).any()
    with pytest.raises(TypeError, match="GroupKFold"):
        ModalEncoder().fit_transform(X, y, groups=patient)


@allow_degenerate
@pytest.mark.parametrize("is_supervised", [True, False])
def test_groups_and_weights_are_routed(shops, is_supervised):
    (X, y), rng = shops, np.random.default_rng(0)
    params = {"groups": rng.integers(30, size=len(y)), "sample_weight": rng.random(len(y))}
    encoder = ModalEncoder(cv=GroupKFold(3)) if is_supervised else ManyModesEncoder(2)
    encoder.set_params(bases={"brand": "categorical"})
    with sklearn.config_context(enable_metadata_routing=True):
        model = LinearRegression().set_fit_request(sample_weight=False)
        pipeline = make_pipeline(encoder.set_fit_request(sample_weight=True), model)
        scoring = make_scorer(r2_score).set_score_request(sample_weight=False)
        options = {"return_estimator": True, "return_indices": True, "scoring": scoring}
        found = cross_validate(pipeline, X, y, cv=GroupKFold(2), params=params, **options)
    train = found["indices"]["train"][0]
    own = {k: v[train] for k, v in params.items() if is_supervised or k != "groups"}
    expected = LinearRegression().fit(
        encoder.fit_transform(X.iloc[train], y[train], **own), y[train]
    )
    assert_close(found["estimator"][0][-1].coef_, expected.coef_)


@allow_degenerate
@pytest.mark.parametrize(
    "encoder", [ModalEncoder(), ManyModesEncoder(2), ManyModesEncoder(2, method="pairs")], ids=repr
)
def test_whole_weights_are_repeated_records(encoder):
    rng = np.random.default_rng(0)
    y, weights = rng.integers(3, size=(2, 300))
    X = pd.DataFrame({"a": y + rng.integers(3, size=300), "b": rng.normal(y)})
    encoder = sklearn.clone(encoder).set_params(bases={"b": mp.bases.Spline(n_knots=2, trim=0.05)})
    rows = np.repeat(np.arange(300), weights)
    expected = encoder.fit(X.iloc[rows], y[rows]).transform(X)
    assert_close(encoder.fit(X, y, sample_weight=weights).transform(X), expected)


def test_auto_is_the_analysis_of_variance_estimate():
    rng = np.random.default_rng(0)
    label = np.repeat(np.arange(60), 8)
    y = rng.normal(size=60)[label] + 2 * rng.normal(size=480)
    by_label = y.reshape(60, 8)
    within = by_label.var(axis=1, ddof=1).mean()
    between = by_label.mean(axis=1).var(ddof=1) - within / 8
    expected = (by_label.mean(axis=1) - y.mean()) * between / (between + within / 8) / y.std()
    for weights in (None, np.full(480, 1e-3)):
        encoder = ModalEncoder(regularize="auto", bases="categorical", y_basis="linear")
        found = encoder.fit(label[:, None], y, weights).transform(np.arange(60)[:, None])[:, 0]
        assert_close(found * np.sign(found @ expected), expected)


def test_auto_shrinks_noise_and_spares_signal(shops):
    frame, kind = shops
    X = frame[["brand"]].assign(noise=np.random.default_rng(0).permutation(frame.brand))
    spread = ModalEncoder(regularize="auto").fit(X, kind).transform(X).std(axis=0)
    assert spread[:2].min() > 0.95
    assert spread[2:].max() < 0.1


def test_gaps_can_carry_information():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=300)
    is_gap = rng.random(300) < 0.1 + 0.6 * y
    X = pd.DataFrame({"job": rng.choice(list("abc"), 300), "pay": rng.normal(size=300)})
    encoder = ModalEncoder(missing="category").set_output(transform="pandas")
    found = encoder.fit_transform(X.mask(np.c_[is_gap, is_gap]), y)
    assert list(found) == ["job_mode_1", "pay_mode_1", "pay_missing"]
    spelled_out = X[["job"]].mask(is_gap[:, None], "none")
    assert_close(found.job_mode_1, ModalEncoder().fit_transform(spelled_out, y)[:, 0])
    assert_close(found.pay_missing, is_gap)
    assert not found.pay_mode_1[is_gap].any()
    with pytest.raises(ValueError, match=r"'job' has \d+ missing values"):
        ModalEncoder(missing="raise").fit(X.mask(np.c_[is_gap, is_gap]), y)


@pytest.mark.parametrize("missing", ["drop", "category"])
def test_a_missing_target_is_no_class(shops, missing):
    X, y = shops[0][["shop"]], shops[1].astype(object)
    y[:100] = None
    encoder = ModalEncoder(missing=missing)
    assert np.isfinite(encoder.fit_transform(X, y)).all()
    assert_close(encoder.transform(X), ModalEncoder().fit(X[100:], y[100:]).transform(X))


@pytest.mark.parametrize("encoder", [ModalEncoder(), ManyModesEncoder(2)], ids=repr)
def test_masked_cells_are_missing(encoder):
    rng = np.random.default_rng(0)
    y, mask = rng.integers(2, size=200), rng.random((200, 2)) < 0.15
    plain = np.where(mask, np.nan, rng.normal(y[:, None], size=(200, 2)))
    masked = np.ma.array(np.where(mask, -999.0, plain), mask=mask)
    assert_close(encoder.fit_transform(masked, y), encoder.fit_transform(plain, y))


@pytest.mark.parametrize("value", [2, 2.5, "a", True, pd.Timestamp("2020")], ids=repr)
def test_constant_columns_of_any_type_are_alike(value):
    y = np.arange(40) % 2
    X = pd.DataFrame({"same": [value] * 40, "some": pd.Series([value] * 40).where(y == 1)})
    assert ModalEncoder().fit_transform(X, y).shape == (40, 0)
    assert_close(ModalEncoder(missing="category").fit_transform(X, y), 1 - y[:, None])


def test_a_generator_is_a_seed(shops):
    X, y = shops[0][["brand"]], shops[1]
    first, again, other = (
        ModalEncoder(seed=np.random.default_rng(seed)).fit_transform(X, y) for seed in (0, 0, 1)
    )
    assert_close(first, again)
    assert not np.allclose(first, other)


def test_a_fitted_encoder_keeps_no_records(shops):
    encoder = ModalEncoder()
    encoder.fit_transform(*shops)
    assert all(fit_of(modes).kept_records is None for modes in encoder.modes_.values())


@pytest.mark.parametrize(
    ("options", "weights", "message"),
    [
        ({"regularize": "cv"}, None, "a number or 'auto'"),
        ({"missing": "mean"}, None, "missing must be one of"),
        ({}, [1, 2], "each of the 1,500 records"),
        ({}, np.zeros(1500), "every sample_weight is zero"),
        ({}, -np.ones(1500), "not negative"),
    ],
)
def test_bad_arguments_are_named(shops, options, weights, message):
    with pytest.raises(ValueError, match=message):
        ModalEncoder(**options).fit(*shops, sample_weight=weights)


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


def test_whole_numbers_are_doubted_as_labels_and_fitted_as_quantities():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"area": rng.integers(500, 5000, 400)})
    price = X.area + rng.integers(300, size=400)
    with pytest.warns(mp.DataWarning, match="'area'.*bases="):
        ModalEncoder(y_basis="linear").fit(X, price)
    with pytest.warns(mp.DataWarning, match="y_basis="):
        ModalEncoder(bases="linear").fit(X // 2500, price)
    encoded = ModalEncoder(bases="dtype", y_basis="dtype").fit_transform(X, price)
    assert LinearRegression().fit(encoded, price).score(encoded, price) > 0.95


@pytest.mark.parametrize("library", ["polars", "pyarrow"])
@pytest.mark.parametrize(
    "encoder", [ModalEncoder(missing="category"), ManyModesEncoder(2)], ids=repr
)
def test_other_frames_give_what_pandas_gives(library, encoder):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=200)
    frame = pd.DataFrame(
        {
            "job": np.array(["a", "b", None])[y + rng.integers(2, size=200)],
            "pay": pd.Series(rng.integers(500, size=200) + 200 * y, dtype="Int64").shift(9),
            "day": pd.to_datetime(rng.integers(90, size=200) + 30 * y, unit="D"),
        }
    )
    module = pytest.importorskip(library)
    other = module.from_pandas(frame) if library == "polars" else module.table(frame)
    encoder = sklearn.clone(encoder).set_params(bases="dtype")
    expected, names = encoder.fit_transform(frame, y), encoder.get_feature_names_out()
    assert_close(encoder.fit_transform(other, y), expected)
    assert list(encoder.get_feature_names_out()) == list(names)


@pytest.mark.parametrize("value", [2.0, 2.5, "a"])
def test_many_modes_pass_over_a_constant_column(value):
    X = mp.datasets.penguins().to_dataframe()[["species", "island"]]
    expected = ManyModesEncoder(2).fit_transform(X)
    assert_close(np.abs(ManyModesEncoder(2).fit_transform(X.assign(same=value))), np.abs(expected))


def test_one_warning_tells_of_all_doubtful_columns():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(10**4, size=(100, 2)), columns=["area", "age"])
    with pytest.warns(mp.DataWarning) as caught:
        ModalEncoder().fit_transform(X, rng.integers(10**4, size=100))
    (warning,) = caught
    assert [str(warning.message).count(f"{name!r} (") for name in (*X, "target")] == [1, 1, 1]
    assert str(warning.message).count("too few") == 2  # the columns share a finding
