"""Partial modes are the CCA of what the controls leave of each variable's columns."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from scipy import linalg
from scipy.interpolate import BSpline

import modalprob as mp
from tests.support import assert_close, assert_described

N = 500
rng = np.random.default_rng(0)
age, party, shared = rng.uniform(-2, 2, N), rng.integers(3, size=N), rng.standard_normal(N)
DATA = pd.DataFrame({"age": age, "party": np.array(list("pqr"))[party]})
DATA["u"] = (np.sin(age) + party + shared + rng.standard_normal(N)).clip(-3, 4)
DATA["v"] = (age**2 - party + shared + rng.standard_normal(N)).clip(-3, 4)
DATA["a"] = np.digitize(age + party + shared + rng.standard_normal(N), [-0.5, 0.5, 1.5, 2.5])
DATA["b"] = np.digitize(age - party + shared + rng.standard_normal(N), [-2, -1, 0])
DATA["w"] = rng.integers(1, 4, N)
Z = DATA[["age", "party"]]
SPLINE = mp.bases.Spline(knots=[0, 1], trim=0)

TIME = pd.date_range("1990", periods=120, freq="MS")
season = xr.DataArray(np.cos(2 * np.pi * TIME.month / 12), {"time": TIME})
index = xr.DataArray(rng.standard_normal(120), {"time": TIME})


def field(**sizes):
    patterns = xr.DataArray(rng.standard_normal((2, *sizes.values())), dims=["k", *sizes])
    noise = rng.standard_normal((120, *sizes.values()))
    return (20 * season * patterns[0] + index * patterns[1]) + noise


SST, SLP = field(lat=2, lon=3), field(station=4)


def columns_of(name, data=DATA):
    values = data[name]
    if values.dtype.kind != "f":
        return pd.get_dummies(values).to_numpy(float)
    knots = np.r_[[values.min()] * 4, 0, 1, [values.max()] * 4]
    return BSpline.design_matrix(values, knots, 3).toarray()


def residuals(columns, controls):
    controls = np.column_stack([np.ones(len(columns)), controls])
    return columns - controls @ np.linalg.lstsq(controls, columns, rcond=1e-9)[0]


def canonical_correlations(x, y, controls):
    x, y = (linalg.orth(residuals(columns, controls), 1e-7) for columns in (x, y))
    return linalg.svdvals(x.T @ y)


def partial(x, y, given=("age", "party"), data=DATA, **options):
    bases = {
        f"{side}_basis": SPLINE for side, name in zip("xy", (x, y), strict=True) if name in "uv"
    }
    smooth = {"age": SPLINE} if "age" in given else None
    return mp.decompose(
        data[x], data[y], given=data[list(given)], given_basis=smooth, **bases, **options
    )


@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize("given", [["age"], ["party"], ["age", "party"]])
@pytest.mark.parametrize("pair", ["ab", "au", "ub", "uv"])
def test_against_explicit_residuals(pair, given):
    modes, controls = partial(*pair, given), np.hstack([columns_of(name) for name in given])
    assert_close(modes.sigma, canonical_correlations(*map(columns_of, pair), controls))
    f, g = (
        modes.transform(**{side: DATA[v]}, given=DATA) for side, v in zip("xy", pair, strict=True)
    )
    assert_close(f, residuals(modes.transform(x=DATA[pair[0]]).values, controls), atol=1e-9)
    assert_close(f.values.T @ f.values / N, np.eye(modes.n_modes), atol=1e-9)
    assert_close(f.values.T @ g.values / N, np.diag(modes.sigma), atol=1e-9)
    assert_close(modes.total_inertia, np.sum(modes.sigma**2))
    assert_close(modes.contributions("x").sum(pair[0]), 1)
    assert_close(modes.squared_correlations("y").sum("mode"), 1)
    assert modes.given == tuple(given)
    assert_described(modes.to_dataset())


def test_a_confounder_is_removed_but_an_exclusive_or_averages_out():
    z, e, h = np.random.default_rng(1).integers(2, size=(3, 4000))
    assert mp.decompose(z + e, z + h).sigma[0] > 0.45
    assert mp.decompose(z + e, z + h, given=z).sigma[0] < 0.05
    assert mp.decompose(e, e ^ z, given=z).sigma[0] < 0.05


def test_data_as_people_have_it_gives_the_same():
    expected = partial("a", "u")
    gappy = pd.concat([DATA, DATA[:9].assign(party=None), DATA[:5].assign(age=np.nan)])
    for data in gappy.reset_index(drop=True), pl.from_pandas(DATA), dd.from_pandas(DATA, 3):
        found = partial("a", "u", data=data)
        assert_close(found.sigma, expected.sigma)
        assert_close(found.f, expected.f, atol=1e-8)
    with_more = Z.assign(constant=1.5, copy=Z.party)
    found = mp.decompose(
        DATA.a, DATA.u, y_basis=SPLINE, given=with_more, given_basis={"age": SPLINE}
    )
    assert_close(found.sigma, expected.sigma)
    repeated = DATA.loc[DATA.index.repeat(DATA.w)]
    assert_close(partial("a", "u", weights=DATA.w).sigma, partial("a", "u", data=repeated).sigma)
    lazy = dd.from_pandas(DATA, 3)
    features = expected.transform(x=lazy.a, given=lazy).compute()
    assert_close(features, expected.transform(x=DATA.a, given=Z))


def test_integers_are_quantities_unless_they_are_parts_of_dates():
    x, y = SST[:, 0, 0], SLP[:, 0]
    by_name = mp.decompose(x, y, given="time.month")
    assert "month, categorical, 12 labels" in repr(by_name)
    assert "month, spline" in repr(mp.decompose(x, y, given=x.time.dt.month))
    assert mp.decompose(x, y, given=["time.month", "time"]).given == ("time.month", "time")
    assert mp.decompose(x, y, given=[]).given == ()


def test_features_that_a_control_determines_are_left_out():
    nested = DATA.assign(a=DATA.a % 2 + 2 * party)
    modes = partial("a", "b", ["party"], nested)
    expected = canonical_correlations(columns_of("a", nested), columns_of("b"), columns_of("party"))
    assert_close(modes.sigma, expected)
    assert_close((modes.f * modes.px).values.reshape(3, 2, -1).sum(axis=1), 0)


def test_a_penalty_is_added_to_what_is_left():
    x, y = (residuals(columns_of(name), columns_of("party")) for name in "ab")
    q = columns_of("a").mean(axis=0) + 2 / 5
    centred = linalg.null_space(q[None])
    penalty = centred.T @ (np.diag(q - 2 / 5) - np.outer(q - 2 / 5, q - 2 / 5)) @ centred
    metric = centred.T * q @ centred - penalty + centred.T @ x.T @ x @ centred / N
    cross = linalg.orth(y, 1e-7).T @ x @ centred / np.sqrt(N)
    expected = np.sqrt(linalg.eigvalsh(cross.T @ cross, metric)[:0:-1])
    assert_close(partial("a", "b", ["party"], regularize=(2, 0)).sigma, expected)


def test_rare_symbols_are_pruned():
    rare = pd.concat([DATA, DATA[:2].assign(a=9), DATA[:3].assign(b=9)], ignore_index=True)
    for data in rare, dd.from_pandas(rare, 2):
        assert_close(
            partial("a", "b", ["party"], data, min_count=5).f, partial("a", "b", ["party"]).f
        )


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"given": DATA.a.astype(str)}, ValueError, "'a' is determined by 'a'"),
        ({"given": DATA.b.astype(str), "regularize": 1}, ValueError, "'b' is determined by 'b'"),
        ({"given": "age"}, ValueError, "not a coordinate"),
        ({"given": Z[:9]}, ValueError, "equal lengths"),
        ({"given": Z, "px": [1] * 5}, TypeError, "px= cannot be combined with given="),
        ({"given_basis": "bins"}, TypeError, "only be used with given="),
        ({"x": mp.datasets.caith(), "y": None, "given": Z}, ValueError, "no value for these rows"),
    ],
)
def test_bad_input(options, error, message):
    with pytest.raises(error, match=message):
        mp.decompose(**{"x": DATA.a, "y": DATA.b} | options)


def test_a_control_that_determines_more_than_its_curves_can_say_is_named():
    with pytest.warns(mp.DataWarning, match="'u' is nearly determined by 'copy'"):
        mp.decompose(DATA.u, DATA.v, given=np.exp(DATA.u / 2).rename("copy"))
    with pytest.warns(mp.DataWarning, match="'old' is determined by 'age'"):
        mp.decompose((DATA.age > 0).rename("old"), DATA.b, given=Z)


def test_what_cannot_honour_the_controls_refuses_by_name():
    modes, fit = partial("a", "b"), mp.cca(SST, SLP, given="time.month")
    for call in [
        modes.reconstruct,
        lambda: modes.project(x={0: 3}),
        modes.plot.table,
        lambda: mp.posterior(modes),
        lambda: mp.uncertainty.feature_quality(modes, mp.count(DATA.a, DATA.b)),
        lambda: mp.uncertainty.noise_floor(modes),
        lambda: mp.local.mutual_information(modes),
        lambda: fit.predict(x=SST),
        lambda: mp.gaussian.mutual_information(fit),
    ]:
        with pytest.raises(ValueError, match=r"these hold '.*' fixed"):
            call()
    with pytest.raises(ValueError, match=r"holds 'time\.month' fixed"):
        fit.transform(x=SST.values)
    with pytest.raises(TypeError, match="fitted with controls"):
        mp.decompose(DATA.a, DATA.b).transform(x=DATA.a, given=Z)


@pytest.mark.filterwarnings("ignore:The partial modes may be")
def test_the_rank_test_holds_its_level_and_finds_what_is_left():
    def p_value(seed, link):
        z, e, h, c = np.random.default_rng(seed).standard_normal((4, 200))
        x, y = np.sin(2 * z) + np.exp(z / 3) * e + link * c, z + np.exp(z / 3) * h + link * c
        modes = mp.decompose(x, y, given=z, given_basis=mp.bases.Spline(n_knots=6))
        return mp.rank_test(modes, n_modes=1, draws=39).p_value.item()

    assert np.mean([p_value(seed, 0) <= 0.1 for seed in range(60)]) < 0.2
    assert p_value(0, 1.5) <= 0.05


class TestFields:
    anomalies = tuple(v.groupby("time.month") - v.groupby("time.month").mean() for v in (SST, SLP))

    @pytest.mark.parametrize(("n", "ridge"), [(120, 0), (120, 2), (24, 2)])
    def test_the_season_is_taken_out_of_every_cell(self, n, ridge):
        x, y = field(lat=5, lon=6 if n < 99 else 1)[:n], SLP[:n]
        plain = [v.groupby("time.month") - v.groupby("time.month").mean() for v in (x, y)]
        expected = mp.cca(*plain, ridge=ridge, n_modes=2)
        for data in (x, y), (x.chunk(time=50), y):
            found = mp.cca(*data, given="time.month", ridge=ridge, n_modes=2)
            for name in "sigma", "correlation", "f", "y_patterns":
                assert_close(getattr(found, name), getattr(expected, name), atol=1e-8)
            assert_close(found.transform(x=data[0]), expected.transform(x=plain[0]), atol=1e-8)
        assert "time.month, categorical" in repr(found)

    def test_frames_with_gaps_and_mixed_controls(self):
        x, y = DATA[["u", "a"]], DATA[["v", "b"]]
        controls = np.hstack([columns_of("age"), columns_of("party")])
        expected = canonical_correlations(x.to_numpy(), y.to_numpy(), controls)
        extra = DATA[:4].assign(u=[np.nan, 0, 0, np.nan], age=[9, np.nan, 0, 0])
        gappy = pd.concat([DATA, extra.assign(party=["p", "p", None, "new"])], ignore_index=True)
        for data in gappy, pl.from_pandas(DATA), dd.from_pandas(DATA, 3):
            given = {"given": data[list(Z)], "given_basis": {"age": SPLINE}}
            fit = mp.cca(data[list(x)], data[list(y)], **given)
            assert_close(fit.sigma, expected)
            assert fit.n_samples == N
        s, t = fit.transform(x=x, given=Z), fit.transform(y=y, given=Z)
        assert_close(s.values.T @ t.values / (N - 1), np.diag(expected))
        with pytest.raises(ValueError, match="Unknown labels of 'party'"):
            fit.transform(x=x, given=Z.assign(party="new"))

    def test_a_control_may_lack_some_of_the_samples_dimensions(self):
        members = [xr.concat([v, v.roll(time=12)], "member") for v in (SST, SLP)]
        fit = mp.cca(*members, dim=["member", "time"], given="time.month")
        assert_close(fit.sigma, mp.cca(*self.anomalies).sigma)
        assert fit.transform(y=members[1]).dims == ("member", "time", "mode")

    def test_wilks_test_counts_the_controls(self):
        x, y = SST[:, 0, 0], SLP[:, 0]
        r = xr.corr(self.anomalies[0][:, 0, 0], self.anomalies[1][:, 0]).item()
        test = mp.cca(x, y, given="time.month").wilks_test()
        assert_close(test.f_statistic, [r**2 / (1 - r**2) * (120 - 13)])

    def test_cells_that_are_all_season_are_left_out(self):
        with_sun = xr.concat([SLP, 1e3 * season + 280], "station")
        for x in with_sun, with_sun.astype("f4"):
            found = mp.cca(SST, x, given="time.month")
            assert_close(found.sigma, mp.cca(*self.anomalies).sigma, atol=1e-5)
        with pytest.raises(ValueError, match=r"'y' is determined by 'time\.month'"):
            mp.cca(SST, season, given="time.month")

    def test_held_out_samples_do_not_share_in_the_regression(self):
        noise = np.random.default_rng(2).standard_normal((2, 48, 60))
        x, y = (
            xr.DataArray(v, {"time": TIME[:48]}, ["time", d])
            for v, d in zip(noise, "pq", strict=True)
        )
        fit = mp.cca(x, y, given="time.month", ridge="cv", n_modes=8)
        assert abs(fit.held_out_correlation.mean()) < 0.15


def test_saved_fits_keep_their_controls(tmp_path):
    for fit, new in [
        (partial("a", "u"), {"y": DATA.u, "given": Z}),
        (mp.cca(SST, SLP, given=["time.month", "time"]), {"x": SST}),
    ]:
        fit.save(tmp_path / "fit.nc")
        loaded = mp.load(tmp_path / "fit.nc")
        xr.testing.assert_identical(loaded.transform(**new), fit.transform(**new))
        assert repr(loaded) == repr(fit)
        with xr.open_dataset(tmp_path / "fit.nc") as root:
            assert root.attrs["modalprob_format"] == 2


def test_controls_may_be_listed_and_are_matched_by_name():
    modes = mp.decompose(DATA.a, DATA.b, given=[DATA.age, DATA.party], given_basis={"age": SPLINE})
    assert_close(modes.sigma, partial("a", "b").sigma)
    with pytest.raises(ValueError, match="'age' is not a coordinate"):
        mp.decompose(DATA.a, DATA.b, given=["age", "party"])
    with pytest.raises(ValueError, match="indexes of x and the control 'age' disagree"):
        mp.cca(DATA[["u"]], DATA[["v"]], given=DATA.age[::-1])
    one = partial("a", "b", ["age"])
    assert_close(one.transform(x=DATA.a, given=age), one.transform(x=DATA.a, given=DATA.age))
    for other in DATA[["u"]], DATA.u:
        with pytest.raises(ValueError, match="holds 'age' fixed"):
            one.transform(x=DATA.a, given=other)


def test_one_sample_and_rows_of_side_information_are_transformed_too():
    fit = mp.cca(SST, SLP, given="time.month")
    assert_close(fit.transform(x=SST[5]), fit.transform(x=SST)[5])
    rows = pd.DataFrame(np.vander(np.arange(5.0), 3)[:, :2])
    modes = partial("a", "b", x_basis=mp.bases.SideInformation(rows))
    by_rows = modes.transform(x=rows.loc[DATA.a].set_axis(DATA.index), given=Z)
    assert_close(by_rows, modes.transform(x=DATA.a, given=Z))


def test_the_test_of_a_partial_fit_allows_for_what_many_controls_take_up():
    labels = pd.Categorical(np.arange(120) % 40)

    def p_value(seed):
        x, y = np.random.default_rng(seed).standard_normal((2, 120, 3))
        return mp.independence_test(mp.cca(x, y, given=labels)).p_value.item()

    assert 0.4 < np.mean([p_value(seed) for seed in range(60)]) < 0.6


def test_a_mode_that_two_controls_leave_between_curved_features_is_doubted():
    rng = np.random.default_rng(0)
    z, season, (e, h) = (
        rng.normal(size=2000),
        rng.integers(2, size=2000),
        rng.normal(size=(2, 2000)),
    )
    modes = mp.decompose(
        z + 3 * season + e, z + 3 * season + h, given={"z": z, "season": season > 0}
    )
    for tool in mp.rank_test, mp.independence_test:
        with pytest.warns(
            mp.ApproximationWarning, match="effect of 'z', 'season' that their additive fit misses"
        ):
            tool(modes)
    assert mp.rank_test(partial("u", "v")).n_significant == 1
