import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import modalprob as mp
from modalprob.bases import Bins, Linear, Spline
from tests.maps import dense
from tests.support import allow_degenerate, assert_close, assert_described

SMOOTH = {"x_basis": "spline", "y_basis": "spline"}


@pytest.fixture
def pair():
    rng = np.random.default_rng(0)
    index = xr.DataArray(rng.standard_normal(230), {"time": pd.date_range("2000", periods=230)})
    field = xr.DataArray(rng.standard_normal((230, 5)), dims=["time", "cell"])
    return field + index**2 * xr.DataArray(np.arange(5.0), dims="cell"), index


@pytest.mark.parametrize("trouble", ["none", "gaps", "ties", "land", "weights", "offset"])
@pytest.mark.parametrize(
    "bases",
    [
        (Spline(), Spline()),
        (Spline(n_knots=0, trim=0), Bins(n_bins=5)),
        (Bins(n_bins=4), Spline(knots=[-9, 0, 1], trim=0.05)),
        (Linear(), Spline(n_knots=7)),
    ],
)
def test_each_cell_equals_a_dense_analysis(pair, trouble, bases):
    (field, index), rng, weights = pair, np.random.default_rng(1), None
    if trouble == "gaps":  # which change the number of knots
        field, index = (
            field.where(rng.random(field.shape) > np.arange(5) / 8),
            index.where(index > -2),
        )
    if trouble == "ties":
        field, index = (field.round().clip(0, 2) + 0.5).astype("f4"), index.round(1)
    if trouble == "land":
        field[:, 0], field[:, 3], index[3] = np.nan, 7.5, np.nan
    if trouble == "weights":
        weights = field.copy(data=rng.random(field.shape) * (rng.random(field.shape) > 0.1))
    if trouble == "offset":
        field = 1e-3 * field + 1e4
    result = mp.dependence(
        field, index, "time", x_basis=bases[0], y_basis=bases[1], weights=weights
    )
    for i in range(5):
        if trouble == "land" and i in (0, 3):
            assert result.sigma[i].isnull().all()
            continue
        own = None if weights is None else weights[:, i]
        expected = dense.sigma(
            (field[:, i].astype(float), bases[0]), (index, bases[1]), weights=own
        )
        assert_close(result.sigma[i], expected, atol=1e-7)
    assert result.information.isnull().all()
    assert "only from a table" in result.information.comment
    assert_described(result)


@allow_degenerate
def test_one_cell_is_decompose_and_lines_give_pearson(pair):
    field, index = pair
    x, weights = field[:, 2], np.exp(index / 3)
    for y, basis in (
        (index, "spline"),
        (index.time, "spline"),
        (index.time.dt.month, "categorical"),
    ):
        options = {"x_basis": "spline", "y_basis": basis, "weights": weights, "n_modes": 3}
        y = y.where(index.time.dt.day < 20) if basis == "spline" else y
        assert_close(mp.dependence(x, y, **options).sigma, mp.decompose(x, y, **options).sigma)
    found = mp.maximal_correlation(index, field, "time", bases="linear")
    assert_close(found, abs(xr.corr(field, index, "time")))


def test_dates_are_days_in_any_calendar_and_in_chunks(pair):
    field, index = pair
    kept = np.flatnonzero(index.time.dt.day < 15)
    field, days = field[kept].drop_vars("time"), xr.DataArray(kept, dims="time")
    expected = mp.maximal_correlation(field, days, "time", **SMOOTH)
    dates = xr.DataArray(index.time.values[kept], dims="time")
    model = dates.copy(data=xr.date_range("2000", periods=230, calendar="360_day")[kept])
    for y in (dates, dates.chunk(time=9), model, model.chunk()):
        assert_close(mp.maximal_correlation(field, y, "time", **SMOOTH), expected)


def test_dask_stays_lazy_and_gives_the_same(pair):
    field, index = pair
    options = {"permutations": 19, "lags": [0, 2], **SMOOTH}
    for given in (None, "time.month"):
        with dask.config.set(scheduler=pytest.fail):
            lazy = mp.dependence(
                field.chunk(time=70, cell=2), index, "time", given=given, **options
            )
        assert lazy.q_value.chunks == lazy.p_value.chunks
        eager = mp.dependence(field, index, "time", given=given, **options)
        xr.testing.assert_allclose(lazy.compute(), eager)


def test_pairs_and_rankings_mix_curves_with_tables():
    frame = mp.datasets.penguins()[
        ["species", "sex", "bill_depth_mm", "body_mass_g"]
    ].to_dataframe()
    bases = {"bill_depth_mm": Spline(n_knots=2), "body_mass_g": "linear"}
    options = {"permutations": 19, "block": 1}
    matrix = mp.dependence(frame, bases=bases, **options)
    ranking = mp.dependence(frame, "sex", bases=bases)
    for i, a in enumerate(frame):
        for b in frame.columns[i + 1 :]:
            own = {"x_basis": bases.get(a), "y_basis": bases.get(b)}
            expected = mp.dependence(frame[a], frame[b], **own, **options)
            for name in ("sigma", "information", "n", "p_value", "noise_floor"):
                assert_close(matrix[name].sel(variable=b, variable_2=a), expected[name], atol=1e-7)
    for name in ranking["variable"].values:
        assert_close(ranking.sigma.sel(variable=name), matrix.sigma.loc[name, "sex"], atol=1e-7)
    assert ranking["variable"][-1] == "species"
    # For a line against two labels, σ₁ is |r|, whose 90th percentile is 1.645 / √n.
    assert_close(ranking.noise_floor.sel(variable="body_mass_g"), 1.645 / np.sqrt(333), atol=0.015)


def test_the_null_is_that_of_shuffled_blocks(pair):
    field, index = pair
    x, y = field[:, 0].where(index.time.dt.day != 7), index
    result = mp.dependence(x, y, permutations=39, block=10, seed=3, **SMOOTH)
    a, b, _ = dense.residual_features((x, Spline()), (y, Spline()))
    orders = np.random.default_rng(3).permuted(np.tile(np.arange(len(b)), (39, 1)), axis=1)
    blocks = np.split(b, np.arange(10, len(b), 10))
    shuffled = [np.vstack([blocks[k] for k in order if k < len(blocks)]) for order in orders]
    null = np.linalg.norm(a.T @ shuffled, 2, axis=(1, 2))
    assert_close(result.noise_floor, np.quantile(null, 0.95))
    assert_close(result.p_value, (1 + np.sum(null >= result.sigma[0].item())) / 40)


def test_a_basis_that_a_map_cannot_honour_is_refused(pair):
    class Mine(Spline):
        pass

    with pytest.raises(ValueError, match="Other bases are for mp.decompose"):
        mp.dependence(*pair, x_basis=Mine())
    with pytest.raises(TypeError, match="'x' must hold numbers or dates to have curves"):
        mp.dependence(list("abab"), [1.5, 2, 3, 4], x_basis="spline")
    with pytest.raises(TypeError, match="all round to one float64"):
        mp.dependence(2**62 + np.arange(4), [1.5, 2, 3, 4], x_basis="spline")
