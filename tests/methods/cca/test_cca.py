import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import linalg, stats

import modalprob as mp
from modalprob.gaussian import Covariance, covariance
from tests.support import (
    SOLVERS,
    assert_close,
    assert_described,
    gaussian_samples,
    reference,
    shared,
)


def two_views(case):
    name = case["data"][0].removeprefix("two_view/").removesuffix("_x.csv")
    if hasattr(mp.datasets, name):
        return [view.to_pandas() for view in getattr(mp.datasets, name)()]
    return [pd.read_csv(shared(f"data/{path}"), index_col=0) for path in case["data"]]


def assert_same_columns(ours, theirs, signs):
    theirs = np.array(theirs)
    assert_close(ours[:, : theirs.shape[1]] * signs, theirs, atol=1e-10 * np.abs(theirs).max())


@pytest.fixture
def fields():
    """Two fields on different grids that share the names of their dimensions, with some land."""
    x, y = gaussian_samples(30, 24, 20)
    time = pd.date_range("2000", periods=30, freq="MS")
    lat = xr.DataArray([10.0, 20, 30, 40], dims="lat", attrs={"units": "degrees_north"})
    x = xr.DataArray(x.reshape(30, 4, 6), {"time": time, "lat": lat, "lon": range(6)})
    y = xr.DataArray(y.reshape(30, 2, 10), {"time": time, "lat": [70, 60], "lon": range(10)})
    x.coords["basin"] = ("lat", "lon"), np.array(list("ab") * 12).reshape(4, 6)
    return x.where((x.lat > 10) | (x.lon > 1)), y


@pytest.mark.parametrize("case", ["life_cycle_savings", "linnerud"])
def test_cancor(case):
    r = reference("cancor", case)
    fit = mp.cca(*two_views(r))
    assert_close(fit.sigma, r["correlations"])
    signs = np.sign(fit.f.values[0] * r["x_coef"][0])
    assert_close(fit.f * signs, r["x_coef_unit_variance"], atol=0, rtol=1e-10)
    assert_close(fit.g * signs, r["y_coef_unit_variance"], atol=0, rtol=1e-10)
    assert_described(fit.to_dataset())


@pytest.mark.parametrize(
    "case",
    [
        "nutrimouse_small_ridge",
        "nutrimouse_large_ridge",
        "linnerud_ridge",
        "life_cycle_savings_no_ridge",
    ],
)
@pytest.mark.parametrize("route", ["samples", "covariance"])
def test_rcc(case, route):
    r = reference("rcc", case)
    x, y = two_views(r)
    data = (x, y) if route == "samples" else (covariance(x, y),)
    fit, k = mp.cca(*data, ridge=(r["lambda_x"], r["lambda_y"])), len(r["score_correlations"])
    assert_close(fit.sigma, r["correlations"])
    assert_close(fit.correlation[:k], r["score_correlations"])
    signs = np.sign(np.sum(fit.f.values[:, :k] * r["x_coef"], axis=0))
    assert_same_columns(fit.f, r["x_coef"], signs)
    assert_same_columns(fit.g, r["y_coef"], signs)
    assert_same_columns(fit.transform(x=x), r["x_scores"], signs)
    assert_same_columns(fit.transform(y=y), r["y_scores"], signs)


@pytest.mark.parametrize("solver", SOLVERS)
def test_identities(solver):
    x, y = gaussian_samples(500, 30, 20)
    fit = mp.cca(x, y, n_modes=3, solver=solver, tol=1e-10)
    s, t, cross = fit.transform(x=x).values, fit.transform(y=y).values, np.diag(fit.sigma)
    assert_close(fit.sigma, np.cos(linalg.subspace_angles(x - x.mean(0), y - y.mean(0)))[::-1][:3])
    assert_close(np.cov(s.T, t.T), np.block([[np.eye(3), cross], [cross, np.eye(3)]]))
    assert_close(fit.x_patterns, np.cov(x.T, s.T)[:30, 30:])
    design = np.column_stack([y, np.ones(500)])
    assert_close(design @ np.linalg.lstsq(design, s)[0], t @ cross, atol=1e-8)
    assert_close(fit.f, mp.cca(x, y, n_modes=3).f, atol=1e-8)
    assert (fit.history is not None) == (solver == "ace")


@pytest.mark.parametrize("n", [12, 300])
@pytest.mark.filterwarnings("ignore:With 12 samples")
def test_units_order_offsets_and_redundant_columns_change_nothing(n):
    x, y = (np.round(a * 2**16) / 2**16 for a in gaussian_samples(n, 5, 4))
    expected, units = mp.cca(x, y), np.array([1e-9, 1, 1e9, 3, 7])
    scores = expected.transform(x=x)
    padded = np.column_stack([x, x[:, 0] - x[:, 1], np.full(n, 0.1), 2 * x, np.full(n, np.nan)])
    for other in (x * units, x[:, ::-1], x + 1e9, padded):
        fit = mp.cca(other, y)
        assert_close(fit.sigma, expected.sigma, atol=1e-9)
        assert_close(fit.transform(x=other), scores, atol=1e-6)
    assert_close(mp.cca(y, x).g, expected.f, atol=1e-8)


@pytest.mark.usefixtures("engine")
@pytest.mark.filterwarnings("ignore:Only 600 of")
def test_chunks_batches_and_matrices_give_the_same(monkeypatch):
    x, y = gaussian_samples(2000, 4, 3)
    x, y = pd.DataFrame(x, columns=list("abcd")), pd.DataFrame(y, columns=list("uvw"))
    x.iloc[0, 1] = y.iloc[700:1500, 2] = np.nan
    both = pd.concat([x, y], axis=1).dropna()
    c = both.cov()
    known = Covariance.from_matrices(
        c.loc[list("dcba"), list("badc")], c.loc["u":, "u":], c.loc[:"d", "u":], n=len(both),
        x_mean=both.mean()[::-1], y_mean=both.mean()["u":].values,
    )  # fmt: skip
    monkeypatch.setattr("modalprob.sums.moments._BATCH", 1)
    batches = covariance(x[:600], y[:600]), covariance(x.iloc[600:, ::-1], y[600:])
    expected = mp.cca(known)
    for fit in (mp.cca(x, y), mp.cca(sum(batches))):
        assert fit.n_samples == 1199
        assert "801 dropped" in repr(fit)
        xr.testing.assert_allclose(fit.to_dataset(), expected.to_dataset())
        xr.testing.assert_allclose(fit.predict(x=x.iloc[:, ::-1]), expected.predict(x=x))


def test_fields_keep_their_grids(fields):
    x, y = fields
    fit = mp.cca(x.transpose("lat", "time", "lon"), y, dim="time", n_modes=2, ridge=1)
    flat = mp.cca(x.values.reshape(30, -1)[:, 2:], y.values.reshape(30, -1), n_modes=2, ridge=1)
    assert fit.x_patterns.dims == ("lat", "lon", "mode")
    assert fit.x_patterns[0, :2].isnull().all()
    assert_close(fit.x_patterns.values.reshape(24, 2)[2:], flat.x_patterns)
    xr.testing.assert_identical(fit.y_patterns.lat, y.lat)
    scores = fit.transform(x=x)
    assert_close(scores, ((x - x.mean("time")) * fit.f).sum(["lat", "lon"]))
    assert_close(fit.transform(x=x[:, ::-1].T), scores)
    assert_close(fit.transform(x=x.values), scores)
    assert_close(fit.transform(x=x[3]), scores[3])
    assert fit.predict(y=y).sizes == x.sizes
    assert fit.to_dataset().sizes == {"mode": 2, "lat_x": 4, "lon_x": 6, "lat_y": 2, "lon_y": 10}


def test_a_weight_of_two_counts_a_feature_twice(fields):
    x, y = (field.isel(lat=1) for field in fields)
    areas = xr.DataArray([2, 1, 1, 0, 1, 1], {"lon": range(6)})
    weighted = mp.cca(x, y, dim="time", ridge=3, x_weights=areas[::-1], n_modes=3)
    repeated = mp.cca(x.values[:, [0, 0, 1, 2, 4, 5]], y.values, ridge=3, n_modes=3)
    assert_close(weighted.sigma, repeated.sigma)
    assert_close(
        np.abs(weighted.transform(x=x)),
        np.abs(repeated.transform(x=x.values[:, [0, 0, 1, 2, 4, 5]])),
    )
    assert weighted.x_patterns.notnull().all()
    by_latitude = mp.cca(*fields, dim="time", ridge=(3, 1), x_weights=0 * fields[0].lat + 3)
    assert_close(by_latitude.sigma, mp.cca(*fields, dim="time", ridge=1).sigma)


def test_many_features_need_no_square_matrix():
    x, y = np.random.default_rng(0).standard_normal((2, 6, 200_000))
    with mp.set_options(max_dense_bytes=1e8):
        assert mp.cca(x, y, ridge=1e5).f.shape == (200_000, 5)


def test_known_marginals():
    x, y = gaussian_samples(200, 3, 2)
    xx, c = 1.2 * np.cov(gaussian_samples(9000, 3, 2)[0].T), np.cov(x.T, y.T)
    ccm = linalg.inv(linalg.sqrtm(xx)) @ c[:3, 3:] @ linalg.inv(linalg.sqrtm(c[3:, 3:]))
    assert_close(mp.cca(x, y, x_covariance=xx).sigma, linalg.svdvals(ccm))
    with pytest.warns(mp.DegenerateModesWarning, match="above 1"):
        mp.cca(x, y, x_covariance=xx / 100)


def test_too_few_samples_get_a_warning(fields):
    with pytest.warns(mp.DegenerateModesWarning, match="13 correlations must be 1.*ridge="):
        fit = mp.cca(*fields, dim="time")
    assert (fit.sigma > 1 - 1e-9).sum() == 13
    with pytest.warns(mp.DegenerateModesWarning, match="without a ridge can match"):
        mp.cca(fields[0][:9], fields[1][:9], dim="time", ridge=(1, 0))


class TestWilks:
    def test_one_response_is_the_f_test_of_a_regression(self):
        x, y = gaussian_samples(40, 1, 1)
        result = mp.cca(x[:, 0], y[:, 0]).wilks_test()
        assert_close(result.p_value, [stats.linregress(x[:, 0], y[:, 0]).pvalue], atol=0, rtol=1e-9)
        assert_described(result)

    def test_lambda_is_a_ratio_of_determinants(self):
        x, y = gaussian_samples(40, 4, 3)
        c, det = np.cov(x.T, y.T), np.linalg.det
        result = mp.cca(x, y, n_modes=1).wilks_test()
        assert_close(result.wilks_lambda[0], det(c) / det(c[:4, :4]) / det(c[4:, 4:]))
        assert result.sizes["mode"] == 3

    def test_p_values_past_the_true_rank_are_uniform(self):
        rng, p_values = np.random.default_rng(0), []
        for _ in range(300):
            x, y = rng.standard_normal((40, 4)), rng.standard_normal((40, 3))
            y[:, 0] += 3 * x[:, 0]
            p_values.append(mp.cca(x, y).wilks_test().p_value.values[1])
        assert stats.kstest(p_values, "uniform").pvalue > 0.01


def test_tropical_against_north_pacific():
    sst = xr.load_dataarray(shared("data/climate/pacific_sst.nc"))
    tropics, north = sst.sel(latitude=slice(-20, 20)), sst.sel(latitude=slice(20, 60))
    areas = {
        f"{side}_weights": np.cos(np.deg2rad(f.latitude))
        for side, f in (("x", tropics), ("y", north))
    }
    fit = mp.cca(tropics, north, dim="time", n_modes=3, ridge=5, **areas)
    for patterns, field in ((fit.x_patterns, tropics), (fit.y_patterns, north)):
        xr.testing.assert_equal(
            patterns[..., 0].isnull().drop_vars("mode"), field.isnull().all("time")
        )
    nino = sst.sel(latitude=slice(-5, 5), longitude=slice(190, 240)).mean(["latitude", "longitude"])
    assert abs(xr.corr(fit.transform(x=tropics), nino, dim="time")).max() > 0.85


@pytest.mark.parametrize("kind", ["fields", "arrays", "stacked"])
def test_save_load_and_plot(fields, kind, tmp_path):
    x, y = {
        "fields": fields,
        "arrays": gaussian_samples(50, 40, 2),
        "stacked": [field.stack(cell=["lat", "lon"]) for field in fields],
    }[kind]
    fit = mp.cca(x, y, dim="time", n_modes=2, ridge=(1, 2), solver="ace")
    fit.save(tmp_path / "fit.nc")
    loaded = mp.load(tmp_path / "fit.nc")
    xr.testing.assert_identical(loaded.to_dataset(), fit.to_dataset())
    xr.testing.assert_identical(loaded.predict(y=y), fit.predict(y=y))
    assert repr(loaded) == repr(fit)
    with xr.open_datatree(tmp_path / "fit.nc") as tree:
        assert_close(tree.sigma, fit.sigma)

    assert_close([bar.get_height() for bar in loaded.plot.spectrum().patches], fit.sigma)
    assert_close(loaded.plot.scores(x, y, mode=2).lines[0].get_ydata(), fit.transform(y=y)[:, 1])
    ax = loaded.plot.pattern("x", mode=2)
    drawn = {
        "fields": lambda: ax.collections[0].get_array().filled(np.nan),
        "arrays": lambda: ax.lines[0].get_ydata(),
        "stacked": lambda: [bar.get_height() for bar in ax.patches],
    }
    assert_close(drawn[kind](), fit.x_patterns[..., 1])


def test_bad_input(fields):
    x, y = fields
    fit, spoilt, gappy = mp.cca(x, y, dim="time", ridge=1), y.copy(), y.copy()
    spoilt[4, 1, 2], gappy[4, 1, 2] = np.inf, np.nan
    a, b = gaussian_samples(50, 2, 2)
    for message, call in {
        r"y has 1 infinite.*time=2000-05-01.*\(60, 2\)": lambda: mp.cca(x, spoilt, dim="time"),
        "x has 1 infinite": lambda: mp.cca(np.where(a == a[9, 1], -np.inf, a), b),
        "y has 1 infinite": lambda: fit.transform(y=spoilt),
        "disagree along 'time'": lambda: mp.cca(x, y[::-1], dim="time"),
        "equal lengths": lambda: mp.cca(a, b[1:]),
        "x has no dimension 'day'": lambda: mp.cca(x, y, dim="day"),
        "Name the dimension of the samples": lambda: mp.cca(x, y),
        r"29 of 30 samples.*\(60, 2\) of y is NaN in 1": lambda: mp.cca(
            x, gappy, dim="time", missing="raise"
        ),
        "at most 2, since": lambda: mp.cca(a, b, n_modes=3),
        "Every feature of y is constant": lambda: mp.cca(a, 0 * b),
        "x lacks 10.0 along 'lat'": lambda: fit.transform(x=x[:, 1:]),
        "must be areas": lambda: mp.cca(a, b, x_weights=[1, -1]),
        "must be a covariance": lambda: Covariance.from_matrices([[1]], [[1]], [[2]]),
        "same features": lambda: covariance(a, b) + covariance(a, b[:, :1]),
        "needs a fit without ridge": fit.wilks_test,
    }.items():
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize("n", [12, 500])
@pytest.mark.filterwarnings("ignore:With 12 samples")
def test_collinear_float32_features_are_handled_by_rank(n):
    x, y = gaussian_samples(n, 5, 8)
    x = (x + 280).astype("f4")
    for collinear in (
        x - x.mean(axis=1, keepdims=True),
        pd.DataFrame(x[:, :4]).assign(e=x[:, 0] + x[:, 1]),
    ):
        assert mp.cca(collinear, y).n_modes == 4
    assert mp.cca(x, y).n_modes == 5


def test_units_a_negligible_ridge_and_a_gappy_cell(fields):
    x, y = fields[0].assign_attrs(units="K"), fields[1]
    assert mp.cca(x, y, dim="time", ridge=1).x_patterns.units == "K"
    with pytest.warns(mp.DegenerateModesWarning, match="negligible beside the weighted"):
        mp.cca(x, y, dim="time", ridge=5, x_weights=3e11, y_weights=3e11)
    y[:20, 1, 2] = np.nan
    with pytest.warns(mp.DataWarning, match=r"\(60, 2\) of y is NaN in 20"):
        mp.cca(x, y, dim="time", ridge=1)


def test_wilks_test_warns_when_extreme_samples_meet_by_chance():
    # Three samples of 60 stand out on each side. One pairing in seven makes two of them meet.
    x, y = np.zeros((2, 60))
    x[[0, 1, 2]] = y[[2, 3, 4]] = 1
    with pytest.warns(mp.ApproximationWarning, match="heavy tails"):
        assert mp.cca(x, y).wilks_test().p_value.item() < 0.05
    mp.cca(x, x + y).wilks_test()


def test_wilks_test_warns_of_a_series_with_memory():
    steps = np.random.default_rng(0).standard_normal((2, 200, 3))
    x, y = (pd.DataFrame(v, pd.date_range("2000", periods=200)) for v in steps.cumsum(axis=1))
    with pytest.warns(mp.ApproximationWarning, match="pass block= to mp.rank_test"):
        mp.cca(x, y).wilks_test()
