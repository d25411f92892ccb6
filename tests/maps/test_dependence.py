import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import signal, stats

import modalprob as mp
from modalprob.bases import Bins
from tests.support import (
    allow_degenerate,
    assert_close,
    assert_described,
    information_of,
    plain_sigma,
    shared,
)


@pytest.fixture
def pair():
    rng = np.random.default_rng(0)
    coords = {
        "time": pd.date_range("2000", periods=200),
        "lat": ("lat", [10, 20, 30], {"units": "°"}),
    }
    index = xr.DataArray(rng.standard_normal(200), {"time": coords["time"]}, name="index")
    field = xr.DataArray(rng.standard_normal((200, 3, 4)), coords, ["time", "lat", "lon"], "field")
    return field + index**2 * xr.DataArray(np.arange(4.0), dims="lon"), index


def slow_table(x, y, n_bins=None):
    """Bin by mid-ranks, and count with pandas."""
    keep = ~np.isnan(x + y)
    n_bins = n_bins or max(round(keep.sum() ** (1 / 3)), 2)
    bins = [(2 * stats.rankdata(v[keep]) - 1) * n_bins // (2 * keep.sum()) for v in (x, y)]
    return pd.crosstab(*bins).values


def red_noise(rng, shape, memory):
    series = signal.lfilter([1], [1, -memory], rng.standard_normal((shape[0], shape[1] + 100)))
    return xr.DataArray(series[:, 100:], dims=["cell", "time"])


@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize("trouble", ["none", "gaps", "ties", "land"])
def test_each_cell_is_its_own_table(pair, trouble):
    field, index = pair
    rng = np.random.default_rng(1)
    if trouble == "gaps":
        field, index = field.where(rng.random(field.shape) > 0.3), index.where(index > -1.5)
    if trouble == "ties":
        field = (field.round().clip(0) + 0.5).astype("f4")
    if trouble == "land":
        field[:, 0, 1], field[:, 1, 1], index[3] = np.nan, 7.5, np.nan
    result = mp.dependence(field, index, dim="time", n_modes=2)
    for i, j in np.ndindex(3, 4):
        cell = result.isel(lat=i, lon=j)
        assert cell.n == (field[:, i, j] + index).count()
        if trouble == "land" and i < 2 and j == 1:
            assert cell[["sigma", "information"]].isnull().to_dataarray().all()
            continue
        table = slow_table(field.values[:, i, j], index.values)
        assert_close(cell.sigma, np.append(plain_sigma(table), np.nan)[:2])
        assert_close(cell.information, information_of(table))
    for x, y in ((field, index), (index, field), (field.T.copy(), index.broadcast_like(field))):
        xr.testing.assert_allclose(
            mp.maximal_correlation(x, y, "time").transpose("lat", "lon"),
            result.sigma.sel(mode=1, drop=True),
        )
    assert result.lat.attrs == {"units": "°"}
    assert "Independent series of 200" in result.sigma.comment
    assert_described(result)


@allow_degenerate
def test_several_dims_and_weights_agree_with_decompose(pair):
    field, index = pair
    weights, basis = xr.DataArray([0.5, 0, 2], dims="lat"), Bins(n_bins=7)
    options = {"weights": weights, "x_basis": basis, "y_basis": basis, "n_modes": 3}
    result = mp.dependence(field, index, dim=["time", "lat"], **options)
    for j in range(4):
        assert_close(result.sigma[j], mp.decompose(field[:, :, j], index, **options).sigma)
    assert (result.n == 400).all()


def test_labels_and_whole_floats_are_categories(caith):
    cells = caith.to_series().reset_index(name="n")
    expected = mp.decompose(caith).sigma[0]
    codes = cells.hair.factorize()[0]
    for hair in (cells.hair, cells.hair.astype("category"), codes, codes * 1.0, pd.array(codes)):
        assert_close(mp.maximal_correlation(cells.eye, hair, weights=cells.n), expected)
    assert (
        mp.maximal_correlation(cells.eye, codes, weights=cells.n, y_basis=Bins(n_bins=2)) < expected
    )


def test_dask_arrays_stay_lazy_and_give_the_same(pair):
    field, index = pair
    season = index.time.dt.season.astype("U3")

    def refuse(*args, **kwargs):
        raise AssertionError("computed")

    for y in (index, season):
        with dask.config.set(scheduler=refuse):
            lazy = mp.dependence(
                field.chunk(time=70, lon=3), y.chunk(time=50), "time", permutations=19
            )
        xr.testing.assert_identical(
            lazy.compute(), mp.dependence(field, y, "time", permutations=19)
        )


def test_every_pair_of_a_frame_or_dataset():
    data = mp.datasets.penguins()[["species", "sex", "bill_length_mm", "body_mass_g"]]
    frame = data.to_dataframe()
    matrix = mp.maximal_correlation(frame)
    xr.testing.assert_identical(matrix, mp.maximal_correlation(data))
    for a in frame:
        for b in frame:
            assert_close(
                matrix.sel(variable=a, variable_2=b), mp.maximal_correlation(frame[a], frame[b])
            )
    tested = mp.dependence(frame.assign(w=1), weights="w", permutations=99, block=1)
    assert_close(tested.noise_floor, tested.noise_floor.values.T, atol=0)
    assert tested.p_value.sel(variable="species", variable_2="sex") > 0.5
    assert tested.p_value.sel(variable="body_mass_g", variable_2="sex") == 0.01


class TestPermutations:
    def test_the_noise_floor_is_what_independent_series_reach(self):
        rng = np.random.default_rng(0)
        x, y = (red_noise(rng, (1000, 120), 0) for _ in range(2))
        result = mp.dependence(x.where(x < 1), y, "time", permutations=99)
        assert_close(result.noise_floor.mean(), result.sigma[:, 0].quantile(0.95), atol=0.015)
        assert 0.03 < (result.p_value <= 0.05).mean() < 0.07

    def test_blocks_keep_the_level_under_autocorrelation(self):
        rng = np.random.default_rng(0)
        x, y = (red_noise(rng, (600, 400), 0.9) for _ in range(2))
        by_default, singly = (
            mp.dependence(x, y, "time", permutations=99, block=b) for b in (None, 1)
        )
        assert (by_default.p_value <= 0.05).mean() < 0.08
        assert (singly.p_value <= 0.05).mean() > 0.4
        assert (mp.dependence(x, x**2 + y, "time", permutations=99).p_value <= 0.05).mean() > 0.9

    def test_copies_along_a_second_dim_add_no_evidence(self, pair):
        field, index = pair
        options = {
            "permutations": 49,
            "block": 4,
            "x_basis": Bins(n_bins=4),
            "y_basis": Bins(n_bins=4),
        }
        copied = mp.dependence(field.expand_dims(copy=5), index, ["time", "copy"], **options)
        assert_close(copied.noise_floor, mp.dependence(field, index, "time", **options).noise_floor)


def test_the_land_has_a_daily_cycle():
    t2m = xr.load_dataarray(shared("data/climate/uk_hourly_temperature.nc"))
    hour = t2m.time.dt.hour
    sigma = mp.maximal_correlation(t2m, hour, dim="time")
    assert 0.65 < sigma.max() < 0.72
    assert_close(xr.corr(t2m, hour, dim="time")[sigma.argmax(...)], 0.32, atol=0.01)
    assert sigma.sel(latitude=57, longitude=-10) < 0.3 < sigma.sel(latitude=52, longitude=-1)
    floor = mp.dependence(t2m[:, ::4, ::4], hour, "time", permutations=99).noise_floor
    assert 0.25 < floor.median() < 0.35


def test_bad_input(pair):
    field, index = pair
    spoilt = field.copy()
    spoilt[5, 1, 2] = np.inf
    for message, x, y, options in [
        ("'x' has infinite values, the first at time=2000-01-06.*lat=20", spoilt, index, {}),
        ("indexes of x and y disagree along 'time'", field, index[::-1], {}),
        ("equal lengths", field, index[1:], {}),
        ("equal lengths", [1, 2], [1, 2, 3], {}),
        ("indexes of x and y disagree", index.to_series(), index.to_series()[::-1], {}),
        ("x has the dimensions .* lacks 'day'", field, index, {"dim": "day"}),
        ("y has the dimensions .* lacks 'lat'", field, index, {"dim": "lat"}),
        ("weights must be finite", field, index, {"weights": index}),
        ("more than 256 different labels", np.arange(300), np.arange(300) % 2, {}),
        ("must be 'categorical', 'bins'", field, index, {"x_basis": mp.bases.Periodic(1)}),
        ("block= needs permutations", field, index, {"block": 3}),
    ]:
        with pytest.raises(ValueError, match=message):
            mp.dependence(x.rename(None) if x is spoilt else x, y, **options)
    with pytest.warns(mp.DataWarning, match="'Temp' is not floating-point"):
        mp.maximal_correlation(*mp.datasets.airquality()[["Temp", "Wind"]].values())


def test_regular_gaps_do_not_hide_autocorrelation():
    rng = np.random.default_rng(0)
    x, y = (red_noise(rng, (400, 600), 0.9) for _ in range(2))
    result = mp.dependence(x.where(x.time % 2 == 0), y, "time", permutations=99)
    assert (result.p_value <= 0.05).mean() < 0.09


def test_permutations_run_along_a_dim_that_both_have(pair):
    results = [
        mp.dependence(*pair, dim, permutations=19) for dim in (["lat", "time"], ["time", "lat"])
    ]
    xr.testing.assert_identical(*results)


def test_lazy_integers_are_labels_only_with_a_warning(pair):
    field, index = pair
    day = index.time.dt.dayofyear.chunk()
    with pytest.warns(mp.DataWarning, match="give it the basis 'bins'"):
        mp.maximal_correlation(field, day, "time").compute()
    expected = mp.maximal_correlation(field, np.arange(200.0), "time")
    for basis in ("bins", "dtype"):
        assert_close(mp.maximal_correlation(field, day, "time", y_basis=basis), expected)


def test_scores_and_the_poles_are_ordinary_input(pair):
    field, index = pair
    weights = xr.DataArray(np.cos(np.deg2rad(np.float32([0, 0, 90]))), dims="lat")
    result = mp.maximal_correlation(
        field, index.assign_coords(mode=1, n=3, score=2), ["time", "lat"], weights=weights
    )
    assert_close(result, mp.maximal_correlation(field[:, :2], index, ["time", "lat"]))


@pytest.mark.parametrize("is_lazy", [False, True])
def test_cells_may_be_stacked(pair, is_lazy):
    field, index = pair
    stacked = field.stack(cell=("lat", "lon"))
    found = mp.dependence(stacked.chunk(cell=5) if is_lazy else stacked, index, permutations=5)
    assert found.indexes["cell"].equals(stacked.indexes["cell"])
    expected = mp.dependence(field, index, permutations=5).stack(cell=("lat", "lon"))
    xr.testing.assert_allclose(found, expected.transpose("cell", "mode"))
