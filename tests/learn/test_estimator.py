"""What the estimators share."""

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

from modalprob.learn import ACERegressor, ManyModesEncoder, ModalEncoder, Recommender
from tests.support import assert_close

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.integers(3, size=(300, 2)).cumsum(axis=1), columns=["a", "b"])
MINUTES = (10 * X.a + RNG.normal(0, 10, 300)).round()


@pytest.mark.parametrize("kind", [ACERegressor, ManyModesEncoder, ModalEncoder])
@pytest.mark.parametrize("was_fitted", [False, True])
def test_an_estimator_whose_fit_failed_is_not_fitted(kind, was_fitted):
    model = kind().fit(X, MINUTES) if was_fitted else kind()
    with pytest.raises(ValueError, match="sample_weight"):
        model.fit(X, MINUTES, sample_weight=np.ones(3))
    with pytest.raises(NotFittedError):
        (model.predict if kind is ACERegressor else model.transform)(X)


def test_nor_is_a_recommender():
    model = Recommender().fit(X.a, X.b)
    with pytest.raises(ValueError, match="equal lengths"):
        model.fit(X.a, X.b[1:])
    with pytest.raises(ValueError, match="Call fit first"):
        model.recommend(0)


@pytest.mark.parametrize(("y", "basis"), [(MINUTES, "spline"), (MINUTES // 20, "categorical")])
def test_a_target_of_whole_floats_is_a_quantity_if_it_has_many_levels(y, basis):
    expected = ModalEncoder(y_basis=basis).fit_transform(X, y)
    assert_close(ModalEncoder().fit_transform(X, y), expected)
