import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import signal

import modalprob as mp
from modalprob.bases import Bins, Linear, Spline
from tests.maps import dense
from tests.support import assert_close

SMOOTH = {"x_basis": "spline", "y_basis": "spline"}


@pytest.fixture
def frame():
    rng, n = np.random.default_rng(0), 300
    age, party = rng.integers(18, 80, n), rng.choice(list("abc"), n)
    x, y = age / 10 + (party == "a") + rng.standard_normal((2, n))
    answer = pd.qcut(y + rng.standard_normal(n), 4, list("pqrs"))
    columns = {"x": x, "y": y, "answer": answer, "age": age, "party": party}
    return pd.DataFrame(columns).assign(link=lambda f: (f.y - f.age / 10) ** 2 + rng.random(n))


def monthly(values):
    time = pd.date_range("1980", periods=len(values), freq="MS")
    return xr.DataArray(values, {"time": time}, ["time", "cell"][: values.ndim])


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("basis", [Spline(), Bins(n_bins=5), Linear()])
def test_sigma_is_that_of_explicit_residuals(frame, basis, is_weighted):
    frame.loc[::17, "party"], frame.loc[::13, "x"] = None, np.nan
    weights = frame.age % 5 if is_weighted else None
    age, party = (frame.age, Spline()), (frame.party, None)
    for options, controls in [
        ({"given": frame.party}, [party]),
        ({"given": frame.age}, [age]),
        ({"given": frame[["age", "party"]]}, [age, party]),
        ({"given": {"a": frame.party, "b": frame.party == "a"}}, [party]),
        ({"given": frame.age // 10, "given_basis": "categorical"}, [(frame.age // 10, None)]),
        (
            {"given": frame[["age", "party"]], "given_basis": {"age": Bins(n_bins=3)}},
            [(frame.age, Bins(n_bins=3)), party],
        ),
    ]:
        for y, y_basis in ((frame.y, basis), (frame.answer, None)):
            options |= {"x_basis": basis, "y_basis": y_basis, "weights": weights}
            result = mp.dependence(frame.x, y, **options)
            expected = dense.sigma((frame.x, basis), (y, y_basis), *controls, weights=weights)
            assert_close(result.sigma, expected, atol=1e-7)
            assert np.isnan(result.information)


def test_a_control_may_be_a_season_a_trend_or_a_field():
    rng = np.random.default_rng(0)
    x, z, y = (monthly(rng.standard_normal(shape)) for shape in ((240, 3), (240, 3), 240))
    x, z = (x + z).where(x.cell > 0), z.where(rng.random(z.shape) > 0.1)
    month, days = (y.time.dt.month, None), ((y.time - y.time[0]).dt.days.astype(float), Spline())
    for given, controls in [
        ("time.month", lambda i: [month]),
        (y.time.dt.month, lambda i: [(month[0].astype(float), Spline())]),
        (["time.month", "time"], lambda i: [month, days]),
        (z.chunk(cell=1), lambda i: [(z[:, i], Spline())]),
    ]:
        found = mp.maximal_correlation(y, x, "time", given=given, **SMOOTH).compute()
        expected = [
            dense.sigma((x[:, i], Spline()), (y, Spline()), *controls(i))[0] for i in (1, 2)
        ]
        assert_close(found, [np.nan, *expected])


def test_the_accessor_takes_names():
    x, y, z, w = (monthly(values) for values in np.random.default_rng(0).random((4, 240)))
    data = xr.Dataset({"x": x, "y": y, "z": z, "w": w})
    given = {"z": z, "month": x.time.dt.month.astype(str)}
    options = {"weights": "w", "given": ["z", "time.month"], "lags": 1}
    expected = mp.dependence(x, y, weights=w, given=given, lags=1).sigma
    assert_close(data.modal.dependence("x", "y", **options).sigma, expected)
    assert_close(data.modal.maximal_correlation("x", "y", **options), expected[:, 0])
    assert_close(mp.maximal_correlation(data, "y", **options)[0], expected[:, 0])


def test_decompose_gives_the_same_partial_modes(frame):
    options = {"given": frame[["age", "party"]], "weights": frame.age, "x_basis": "spline"}
    expected = mp.decompose(frame.x, frame.answer, n_modes=3, **options).sigma
    assert_close(mp.dependence(frame.x, frame.answer, **options).sigma, expected)


def test_a_frames_columns_can_be_named_as_controls(frame):
    ranking = mp.dependence(frame, "y", given=["age", "party"], permutations=99)
    assert set(ranking["variable"].values[:2]) == {"answer", "link"}
    assert ranking.score.sel(variable="x") < 0.1
    assert mp.dependence(frame, "y").score.sel(variable="x") > 0.5
    matrix = mp.maximal_correlation(frame, given=["age", "party"])
    assert matrix.shape == (4, 4)
    expected = mp.maximal_correlation(frame.x, frame.y, given=frame[["age", "party"]])
    assert_close([matrix.loc["x", "y"], ranking.sigma.sel(variable="x", mode=1)], [expected] * 2)


@pytest.mark.parametrize("block", [1, 7, 70])
def test_the_null_is_that_of_flipped_residuals(frame, block):
    options = {"weights": frame.age, "permutations": 39, "block": block, "seed": 3, **SMOOTH}
    result = mp.dependence(frame.x, frame.y, given=frame[["age", "party"]], **options)
    weights = frame.age.values / frame.age.mean()

    def finer(values, n_knots):  # with a piece for each tail
        return values, Spline(knots=Spline(n_knots=n_knots).fit(values, weights).knots, trim=0)

    controls = [finer(frame.age.values, 12), (frame.party.values, None)]
    design, root = np.hstack([dense.columns(*c, weights) for c in controls]), np.sqrt(weights)
    for values in (frame.x.values, frame.y.values):
        clipped = values.clip(*Spline().fit(values, weights).knots[[0, -1]])
        coefficients = np.linalg.lstsq(root[:, None] * design, root * clipped)[0]
        controls.append(finer(np.sum(design * coefficients, axis=1), 6))
    pair = (frame.x, Spline()), (frame.y, Spline())
    a, b, z = dense.residual_features(*pair, *controls, weights=frame.age)
    sigma = np.linalg.norm(a.T @ b, 2)
    signs = 2 * np.random.default_rng(3).integers(2, size=(39, 300), dtype=np.int8) - 1
    residual_maker = np.eye(300) - (z / root[:, None]) @ (z.T * root)
    factors = signs[:, np.arange(300) // block] / np.linalg.norm(residual_maker, axis=1)
    null = np.linalg.norm(np.einsum("dt,ti,tj->dij", factors, a, b), 2, axis=(1, 2))
    assert_close(result.noise_floor, np.quantile(null, 0.95) + result.sigma[0] - sigma)
    assert_close(result.p_value, (1 + np.sum(null >= sigma)) / 40)


@pytest.mark.parametrize("memory", [0, 0.6])
def test_the_level_holds_when_mean_and_variance_are_seasonal(memory):
    noise = signal.lfilter([1], [1, -memory], np.random.default_rng(0).normal(size=(2, 400, 360)))
    cycle = np.cos(np.arange(360) * np.pi / 6)
    x, y = (monthly((cycle * memory + (1 + cycle / 2) * side).T) for side in noise)
    options = {"dim": "time", "permutations": 39}
    assert 0.02 < (mp.dependence(x, y, given="time.month", **options).p_value <= 0.05).mean() < 0.08
    x, y = x[:, :40], y[:, :40]
    assert (mp.dependence(x, y, block=1, **options).p_value <= 0.05).mean() > 0.15
    assert (mp.dependence(x, x + y, given="time.month", **options).p_value <= 0.05).mean() > 0.9


def test_what_the_default_spline_fails_to_fit_is_no_evidence():
    z, e, h = xr.DataArray(np.random.default_rng(0).normal(size=(3, 200, 480)), dims=["", "i", "t"])
    x, y, options = np.sin(2 * z) + e / 3, z**2 + h / 3, {"given": z, "permutations": 19, **SMOOTH}
    by_default = mp.dependence(x, y, "t", **options)
    as_given = mp.dependence(x, y, "t", given_basis=Spline(n_knots=3), **options)
    assert_close(by_default.sigma, as_given.sigma)
    assert (by_default.p_value <= 0.05).mean() < 0.1 < (as_given.p_value <= 0.05).mean()


def test_effects_that_add_up_in_x_but_not_in_its_features_are_no_evidence():
    cycle, trend = np.cos(np.arange(480) * np.pi / 6), np.linspace(-2, 2, 480)
    noise = np.random.default_rng(0).normal(size=(2, 100, 480))
    x, y = (monthly((cycle + trend + side).T) for side in noise)
    result = mp.dependence(x, y, "time", given=["time", "time.month"], permutations=19, **SMOOTH)
    assert (result.p_value <= 0.05).mean() < 0.12


def test_what_tracks_share_is_no_evidence():
    rng = np.random.default_rng(0)
    x, y = xr.DataArray(rng.normal(size=(2, 100, 3)) + np.arange(3), dims=["", "time", "lat"])
    given = xr.DataArray(np.arange(100) % 2 == 0, dims="time")
    result = mp.dependence(x, y, ["time", "lat"], given=given, permutations=39, bases="linear")
    assert 0.3 < result.sigma[0] < result.noise_floor


def test_a_control_that_determines_a_variable_is_named(frame):
    for x, given, is_nan in [
        (frame.party.rename("x"), frame.party.str.upper(), True),
        (frame.x, frame.x.rename("party"), True),
        (frame.x, np.exp(frame.x / 3).rename("party"), False),
        (frame.x, frame.index.astype(str).rename("party"), True),
    ]:
        with pytest.warns(mp.DataWarning, match=r"given= \('party'\) determines 'x'"):
            result = mp.dependence(x, frame.y, given=given, permutations=9)
        assert np.isnan([result.sigma[0], result.p_value]).tolist() == [is_nan] * 2
    with pytest.warns(mp.DataWarning, match="The controls determine 'party' completely"):
        assert mp.dependence(frame, "y", given=frame.party)["variable"][-1] == "party"
    assert np.isnan(mp.maximal_correlation(0 * frame.x + 0.1, frame.y, given=frame.age))


def test_bad_controls(frame):
    field = monthly(np.random.default_rng(0).random((24, 2)))
    long = np.random.default_rng(0).random(3000)
    for message, x, options in [
        ("given_basis= can only be used with given=", frame.x, {"given_basis": "bins"}),
        ("indexes of x and the control 'age' disagree", frame.x, {"given": frame.age[::-1]}),
        ("equal lengths", frame.x, {"given": [1, 2]}),
        ("'age' is not a coordinate", frame.x, {"given": "age"}),
        ("'z' has infinite values, the first at", frame.x, {"given": {"z": frame.x / 0}}),
        ("given_basis={'party': 'categ", frame.x, {"given": frame.party, "given_basis": "spline"}),
        ("does not vary along 'time'", field, {"given": field.cell, "dim": "time"}),
        ("disagree along 'time'", field, {"given": field[::-1]}),
        ("more than 1,000 labels", long, {"given": (np.arange(3000) // 2).astype(str)}),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            mp.dependence(x, x**2, **options)
    with pytest.warns(mp.DataWarning, match="missing values in 'age'"):
        mp.dependence(frame.x, frame.y, given=frame.age.where(frame.age < 40))


def test_controls_that_add_up_to_x_are_named_although_their_splines_miss_the_tails():
    parts = np.random.default_rng(0).standard_t(3, (500, 2))
    with pytest.warns(mp.DataWarning, match="determines 'x'"):
        mp.maximal_correlation(parts.sum(axis=1), np.sin(np.arange(500)), given=parts)


def test_a_rare_label_that_never_meets_the_outcome_is_no_discovery():
    records = np.arange(500)
    is_rare, has_outcome, z = records % 40 == 0, records % 8 == 1, records % 3
    found = mp.dependence(is_rare, has_outcome, given=z.astype(str), permutations=99, block=1)
    # By Fisher's exact test, the cell is empty in about a sixth of all pairings.
    assert found.p_value > 0.1
