"""random_state is scikit-learn's name for seed."""

import inspect

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.ensemble import BaggingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from modalprob.learn import ManyModesEncoder, ModalEncoder, Recommender
from modalprob.methods.result import fit_of

# With so many labels the solver is iterative, and its start shows in the last digits.
_rng = np.random.default_rng(0)
KIND = _rng.integers(4, size=30_000)
X = pd.DataFrame({name: 4 * _rng.integers(150, size=len(KIND)) + KIND for name in ("a", "b")})
X["b"] = X["b"].where(_rng.random(len(X)) < 0.7, _rng.integers(600, size=len(X)))


def cross_fitted(**options):
    return ModalEncoder(**options).fit_transform(X, KIND)


def many_modes(**options):
    encoder = ManyModesEncoder(2, **options).fit(X)
    assert fit_of(encoder.modes_).report.solver == "krylov"
    return encoder.transform(X)


def recommended(**options):
    return Recommender(n_modes=2, **options).fit(X["a"], X["b"]).modes.f.values


each_estimator = pytest.mark.parametrize("run", [cross_fitted, many_modes, recommended])


@each_estimator
@pytest.mark.parametrize("make", [int, np.random.default_rng])
def test_random_state_does_what_seed_does(run, make):
    found = run(random_state=make(5))
    np.testing.assert_array_equal(found, run(seed=make(5)))
    assert (found != run()).any()


@each_estimator
def test_the_default_is_the_seed_zero(run):
    np.testing.assert_array_equal(run(random_state=None), run(seed=0))


@each_estimator
def test_a_random_state_instance_decides_the_result_and_advances(run):
    state = np.random.RandomState(5)
    first, second = run(random_state=state), run(random_state=state)
    np.testing.assert_array_equal(first, run(random_state=np.random.RandomState(5)))
    assert (first != second).any()


@each_estimator
@pytest.mark.parametrize("make", [int, np.random.default_rng])
def test_a_seed_takes_precedence(run, make):
    np.testing.assert_array_equal(run(random_state=1, seed=make(5)), run(seed=make(5)))


def test_a_seed_holds_inside_an_ensemble():
    labels = X.to_numpy() % 8
    model = make_pipeline(ModalEncoder(seed=3), LogisticRegression())
    encoder = BaggingClassifier(model, 1, random_state=0).fit(labels, KIND).estimators_[0][0]
    assert encoder.random_state is not None
    expected = ModalEncoder(seed=3).fit_transform(labels, KIND)
    np.testing.assert_array_equal(encoder.fit_transform(labels, KIND), expected)


@each_estimator
def test_bad_arguments_are_named(run):
    with pytest.raises(TypeError, match="random_state must be an integer"):
        run(random_state="1")
    with pytest.raises(ValueError, match="random_state must be at least 0"):
        run(random_state=-1)


@pytest.mark.parametrize("cls", [ModalEncoder, ManyModesEncoder, Recommender])
def test_random_state_is_keyword_only(cls):
    assert inspect.signature(cls).parameters["random_state"].kind is inspect.Parameter.KEYWORD_ONLY


@pytest.mark.parametrize("cls", [ModalEncoder, ManyModesEncoder])
def test_clone_and_set_params_keep_what_was_given(cls):
    state = np.random.RandomState(5)
    encoder = cls(2).set_params(random_state=state)
    copy = clone(encoder)
    np.testing.assert_array_equal(copy.fit_transform(X, KIND), encoder.fit_transform(X, KIND))
    assert encoder.get_params()["random_state"] is state
    assert encoder.get_params()["seed"] == 0
    assert repr(clone(cls(random_state=3))) == f"{cls.__name__}(random_state=3)"


def test_the_folds_take_a_seed_that_scikit_learn_does_not():
    first, again, other = (
        ModalEncoder(seed=2**40 + step).fit_transform(X[:500] % 7, KIND[:500]) for step in (0, 0, 1)
    )
    assert np.array_equal(first, again)
    assert not np.allclose(first, other)
