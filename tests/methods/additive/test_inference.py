from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import modalprob as mp
from modalprob.methods.result import fit_of
from modalprob.uncertainty import cross_validate
from tests.methods.additive.samples import records
from tests.support import assert_close, assert_described

FRAME, TERMS = records(300)
GROUPS, WEIGHTS = np.arange(300) // 3, np.random.default_rng(1).uniform(0.2, 2, 300)
TOOLS = [
    lambda fit, **options: mp.bootstrap(fit, draws=5, **options),
    mp.rank_test,
    lambda fit, **options: cross_validate(fit, n_folds=2, **options),
]


@pytest.fixture(scope="module")
def fit():
    return mp.ace(FRAME, "y", y_basis="linear")


def test_the_bands_cover_about_nine_tenths():
    shares = []
    for seed in range(15):
        frame, terms = records(300, seed)
        band = mp.ace(frame, "y", y_basis="linear").terms["wave"]
        lower, upper = (
            np.interp(frame["wave"], band.wave, end) for end in (band.lower, band.upper)
        )
        shares.append(terms["wave"].between(lower, upper).mean())
    assert 0.85 < np.mean(shares) < 0.98


@pytest.mark.parametrize("y_basis", ["linear", "spline"])
def test_the_draws_of_independent_records_agree_with_the_bands(y_basis):
    frame, _ = records(600, noise=2)
    fit = mp.ace(frame, "y", y_basis=y_basis)
    draws = mp.bootstrap(fit, draws=150)
    assert_described(draws)
    for name, term in fit.terms.items():
        drawn = draws[f"f_{name}"][0]
        assert 0.8 < np.median(drawn.std("draw") / term.se) < 1.25
        assert np.median(abs(drawn.mean("draw") - term) / term.se) < 0.3
    error = (1 - fit.sigma.item() ** 2) / np.sqrt(600)
    assert_close(draws.sigma.std(), error, 0, 0.25)
    assert cross_validate(fit).correlation < draws.sigma.mean() < fit.sigma


def test_dense_and_counted_draws_are_the_same(fit, monkeypatch):
    dense = mp.bootstrap(fit, draws=4)
    monkeypatch.setattr("modalprob.methods.additive.replay._FEW_RECORDS", 0)
    xr.testing.assert_allclose(mp.bootstrap(fit, draws=4), dense, atol=1e-8)


@pytest.mark.parametrize("design", [{"groups": np.arange(2400) // 8}, {"block": 16}])
def test_repeated_records_are_no_more_certain(design):
    lines = FRAME.assign(wave=TERMS["wave"])[["wave", "y"]]
    once, often = (
        mp.ace(frame, "y", bases="linear", y_basis="linear")
        for frame in (lines, lines.loc[lines.index.repeat(8)].reset_index(drop=True))
    )
    spread = mp.bootstrap(often, draws=150, **design).f_wave.std("draw")[0, -1]
    assert_close(spread, once.terms["wave"].se[-1], 0, 0.25)


def test_strata_fix_their_shares():
    frame = pd.DataFrame({"shop": GROUPS % 2 == 0, "y": GROUPS % 2 + FRAME["wave"] / 100})
    fit = mp.ace(frame.assign(y=frame["y"] + FRAME["y"] / 50), "y", y_basis="linear")
    free, fixed = (mp.bootstrap(fit, draws=40, strata=s).f_shop for s in (None, frame["shop"]))
    assert (fixed.std("draw") < free.std("draw") / 4).all()


def test_doubtful_intervals_are_flagged(fit):
    with pytest.warns(mp.ApproximationWarning, match="6 groups are too few"):
        assert mp.bootstrap(fit, draws=5, groups=GROUPS // 17).attrs["reliable"] == [0]
    with pytest.warns(mp.ApproximationWarning, match="hardly stronger than noise"):
        mp.bootstrap(mp.ace(FRAME[["idle", "y"]], "y"), draws=5)
    few = FRAME[:30].loc[np.arange(300) // 10].reset_index(drop=True)
    few["y"] += WEIGHTS / 2
    with pytest.warns(mp.ApproximationWarning, match="curves follow single groups"):
        mp.bootstrap(mp.ace(few, "y"), draws=20, groups=np.arange(300) // 10)


def test_the_table_of_intervals(fit):
    draws = mp.bootstrap(fit, draws=30)
    table = (
        mp.uncertainty.interval_table(fit, draws).set_index(["quantity", "variable"]).sort_index()
    )
    ends = mp.uncertainty.intervals(draws)
    assert_close(table.loc[("term", "shop"), "estimate"], fit.terms["shop"])
    assert_close(table.loc[("term", "shop"), ["lower", "upper"]], ends.f_shop)
    assert_close(table.loc["importance"].loc[list(fit.terms), ["lower", "upper"]], ends.importance)
    assert list(table.loc["gap"].index) == ["shop", "skew"]


@pytest.mark.filterwarnings("ignore:The sum of the terms is dominated by a few records")
def test_the_rank_test_finds_a_term_and_heeds_groups(fit):
    assert_described(found := mp.rank_test(fit))
    assert found.p_value.item() == 1 / 200
    assert found.sigma > found.noise_floor
    rng, groups, alarms = np.random.default_rng(0), np.arange(240) // 6, []
    for _ in range(30):
        x, y = rng.standard_normal((2, 40))[:, groups] + 0.3 * rng.standard_normal((2, 240))
        null = mp.ace({"x": x}, y)
        alarms.append([mp.rank_test(null, groups=g).n_significant for g in (groups, None)])
    assert np.sum(alarms, axis=0)[0] <= 4 < 15 <= np.sum(alarms, axis=0)[1]


def test_cross_validation_fits_each_fold_from_the_start(monkeypatch):
    halves = np.arange(300) // 150
    monkeypatch.setattr(
        "modalprob.inference.design.Design._shuffled", lambda design, _: np.arange(2)
    )
    frame = FRAME.assign(y=np.exp(FRAME["y"] / 2))
    scores = cross_validate(mp.ace(frame, "y"), n_folds=2, groups=halves)
    expected = []
    for half in 0, 1:
        fit, test = mp.ace(frame[halves != half], "y"), frame[halves == half]
        pair = fit.transform(test).sum("term"), fit.transform_target(test["y"])
        error = np.mean((test["y"] - fit.predict(test).values) ** 2)
        expected.append([np.corrcoef(*pair)[0, 1], 1 - error / test["y"].var(ddof=0)])
    assert_close([scores.correlation.item(), scores.r_squared], np.mean(expected, axis=0), 1e-8)
    assert_described(scores)


@pytest.mark.parametrize("tool", TOOLS, ids=["bootstrap", "rank_test", "cross_validate"])
def test_data_stands_in_for_the_kept_records(tool):
    fit = mp.ace(FRAME, "y", weights=WEIGHTS, bases={"idle": "bins"})
    bare, frame = mp.ACE(replace(fit_of(fit), kept_records=None)), FRAME.assign(g=GROUPS, w=WEIGHTS)
    expected = tool(fit, groups=GROUPS)
    assert expected.attrs["design"] == "weights, groups"
    xr.testing.assert_allclose(tool(bare, data=frame, groups="g", weights="w"), expected)
    pair = FRAME.drop(columns="y"), FRAME["y"]
    xr.testing.assert_allclose(tool(bare, data=pair, groups=GROUPS, weights=9 * WEIGHTS), expected)
    for options, message in (
        ({}, "Pass them as data="),
        ({"data": frame}, "pass weights="),
        ({"data": frame[1:], "weights": "w"}, "not the data of this fit"),
        ({"data": pair[0]}, "no column for the target 'y'"),
    ):
        with pytest.raises(ValueError, match=message):
            tool(bare, **options)


def test_new_weights_make_the_fit_again():
    options = {"bases": dict.fromkeys(["wave", "skew", "idle"], "linear"), "y_basis": "linear"}
    draws = mp.bootstrap(mp.ace(FRAME, "y", **options), weights=WEIGHTS, draws=5)
    expected = mp.bootstrap(mp.ace(FRAME, "y", weights=WEIGHTS, **options), draws=5)
    assert_close(draws.importance, expected.importance, 1e-8)


def test_what_cannot_be_honoured_is_refused_by_name(fit):
    for tool in TOOLS:
        with pytest.raises(TypeError, match="regularize= .* not apply to .* an additive fit"):
            tool(fit, regularize=1)
        with pytest.raises(ValueError, match="n_modes can be at most 1"):
            tool(fit, n_modes=2)
    for tool in mp.posterior, mp.uncertainty.noise_floor, mp.independence_test:
        with pytest.raises(TypeError, match="ACE"):
            tool(fit)
