"""Controls that determine a variable, although their columns do not span its features."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import modalprob as mp

rng = np.random.default_rng(0)
PARTS = pd.DataFrame(rng.lognormal(0, 0.5, (400, 2)), columns=["rent", "food"])
TOTAL, NOISE = PARTS.rent + PARTS.food, pd.Series(rng.normal(size=400), name="noise")
COUNTS = (3 * PARTS).astype(int)


@pytest.mark.parametrize(
    ("x", "options"),
    [
        (TOTAL, {}),
        (TOTAL, {"x_basis": "linear"}),
        (TOTAL, {"x_basis": "bins"}),
        (TOTAL + (NOISE > 2.3), {}),
        ((PARTS.rent / PARTS.food**2).round(2), {}),
        (TOTAL.rank() + 0.5, {}),
        (TOTAL > 2, {}),
        (COUNTS.sum(axis=1).clip(3, 10).astype(str), {"given": COUNTS}),
        (COUNTS.sum(axis=1), {"given": COUNTS, "given_basis": "categorical"}),
    ],
)
def test_a_function_of_the_controls_is_named(x, options):
    with pytest.warns(mp.DataWarning, match="'spent' is determined by 'rent', 'food'"):
        mp.decompose(x.rename("spent"), NOISE, **{"given": PARTS} | options)


def test_y_is_examined_too_and_on_dask():
    x, y, given = (dd.from_pandas(part, 3) for part in (NOISE, TOTAL.rename("spent"), PARTS))
    with pytest.warns(mp.DataWarning, match="'spent' is determined"):
        mp.decompose(x, y, given=given)


def test_a_variable_that_the_controls_only_predict_well_gets_no_warning():
    y = pd.Series(np.random.default_rng(1).normal(size=400))
    mp.decompose(TOTAL + 0.1 * NOISE, y, given=PARTS)
    mp.decompose(TOTAL + 0.2 * NOISE > 2, y, given=PARTS)
    wild = PARTS.mask(PARTS.eq(PARTS.max()), 1e6)
    mp.decompose(wild.sum(axis=1) + 0.3 * NOISE, y, given=wild)
    sector = COUNTS.rent.clip(1, 4)
    mp.decompose(1000 * sector + (NOISE > 0), y, given=sector.astype(str))


@pytest.mark.parametrize(("n", "spread"), [(30, 0.03), (50, 0.02), (100, 0.01)])
def test_a_steady_trend_is_not_determined_by_the_year(n, spread):
    years = pd.DataFrame({"year": 1950.0 + np.arange(n), "season": np.cos(np.arange(n))})
    for noise in np.random.default_rng(0).normal(0, spread, (6, 2, n)):
        for given in years[["year"]], years:
            mp.cca(*(np.arange(n) / n + noise), given=given, given_basis="linear")
