"""All pairs of a frame pass over the columns that cannot be used, as a ranking does."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import modalprob as mp

N = 600
GOOD = ["a", "b", "c"]
NOISE = np.random.default_rng(1).standard_normal(N)
UNUSABLE = {
    "stray text": ([*NOISE[1:], "n/a"], "must hold numbers, but has the text 'n/a'"),
    "constant": (2.5, "is constant"),
    "empty": (None, "is missing"),
    "lists": ([[i] for i in range(N)], "cannot be labels"),
    "complex": (1j, "has values of type complex"),
    "infinite": (np.where(np.arange(N) == 50, np.inf, NOISE), "infinite values, the first.*50"),
}
IDENTIFIER = [f"person {i}" for i in range(N)], "has more than 256 different labels.*A ranking"
OPTIONS = {
    "plain": {},
    "splines": {"bases": {"a": "spline"}},
    "controls": {"given": {"z": NOISE[::-1]}},
    "weights": {"weights": 1 + np.arange(N) % 3 / 2},
    "lags": {"lags": [-7, 0, 7]},
    "permutations": {"permutations": 19},
    "groups": {"permutations": 19, "groups": np.arange(N) // 10},
}


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    a = rng.standard_normal(N)
    return pd.DataFrame({"a": a, "b": a**2 + rng.random(N), "c": rng.choice(list("uvw"), N)})


def with_bad_first(frame, values):
    return frame.assign(bad=values)[["bad", *GOOD]]


def assert_passed_over(found, expected):
    xr.testing.assert_allclose(found.sel(variable=GOOD, variable_2=GOOD), expected)
    assert found.sigma.sel(variable="bad").isnull().all()
    assert found.sigma.sel(variable_2="bad").isnull().all()


@pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
@pytest.mark.parametrize("kind", [*UNUSABLE, "identifier"])
def test_a_bad_column_is_named_and_changes_no_other_pair(frame, kind, options):
    values, reason = UNUSABLE.get(kind, IDENTIFIER)
    with pytest.warns(mp.DataWarning, match=f"^The result is NaN for 'bad'.\n.*{reason}") as caught:
        found = mp.dependence(with_bad_first(frame, values), **options)
    assert [str(warning.message).count("\n") for warning in caught] == [1]
    assert_passed_over(found, mp.dependence(frame, **options))


@pytest.mark.parametrize(("values", "reason"), UNUSABLE.values(), ids=UNUSABLE)
def test_a_ranking_gives_the_same_reason(frame, values, reason):
    with pytest.warns(mp.DataWarning, match=f"^The result is NaN for 'bad'.\n.*{reason}"):
        mp.dependence(with_bad_first(frame, values), "a")


@pytest.mark.parametrize(("values", "reason"), [UNUSABLE["infinite"], IDENTIFIER])
def test_lazy_pairs_warn_when_they_are_computed(frame, values, reason):
    pytest.importorskip("dask")
    lazy = mp.dependence(xr.Dataset.from_dataframe(with_bad_first(frame, values)).chunk())
    with pytest.warns(mp.DataWarning, match="The result is NaN for 'bad'"):
        found = lazy.compute(scheduler="synchronous")
    assert_passed_over(found, mp.dependence(frame))


@pytest.mark.parametrize(("bad", "dim"), [(0, None), (("level", [1.0, 2.0]), "index")])
def test_a_variable_without_the_dimension_is_passed_over(frame, bad, dim):
    data = xr.Dataset.from_dataframe(frame).assign(bad=bad)[["bad", *GOOD]]
    with pytest.warns(mp.DataWarning, match="'bad' has the dimensions .* lacks 'index'"):
        found = mp.dependence(data, dim=dim)
    assert_passed_over(found, mp.dependence(frame))


def test_variables_that_share_no_dimension_need_dim(frame):
    data = xr.Dataset.from_dataframe(frame).assign(bad=("level", [1.0, 2.0]))
    with pytest.raises(ValueError, match="Name the dimension to reduce over with dim="):
        mp.dependence(data)


def test_an_infinite_value_of_weight_zero_spoils_neither_order(frame):
    weights = (np.arange(N) != 50) / 2
    found = mp.dependence(frame.assign(d=UNUSABLE["infinite"][0]), weights=weights)
    xr.testing.assert_allclose(found, mp.dependence(frame.assign(d=NOISE), weights=weights))


@pytest.mark.parametrize(
    ("values", "reason", "error"),
    [
        (*UNUSABLE["stray text"], TypeError),
        (*UNUSABLE["infinite"], ValueError),
        (*IDENTIFIER, ValueError),
    ],
    ids=["stray text", "infinite", "identifier"],
)
def test_it_is_an_error_if_no_pair_is_left(frame, values, reason, error):
    with pytest.raises(error, match=reason):
        mp.maximal_correlation(frame[["a"]].assign(bad=values))
