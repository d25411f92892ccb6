"""Each layer's modes are those of its own records, lined up with the pooled ones."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from scipy import stats
from sklearn.linear_model import PoissonRegressor

import modalprob as mp
from benchmarks import change
from modalprob.methods.result import fit_of
from tests.methods.layers.samples import DATA, KINDS, SPLINE, TABLE, WAVES, N, layers_of
from tests.support import assert_close, assert_described, table_with_spectrum

pytestmark = pytest.mark.filterwarnings("ignore::modalprob.ApproximationWarning")


@pytest.fixture
def crossing():
    """Two modes whose strengths trade places, and then reverse the association."""
    spectra = (0.2, 0.1), (0.22, 0.1), (0.1, 0.15), (0.05, -0.08)
    tables = [np.rint(1e5 * table_with_spectrum(sigma, (4, 5))) for sigma in spectra]
    return mp.decompose(xr.DataArray(tables, {"t": range(4)}, ["t", "x", "y"]), by="t", n_modes=2)


@pytest.mark.parametrize("kind", KINDS)
def test_each_layer_is_the_fit_of_its_records(kind):
    layers, pooled = layers_of(kind), KINDS[kind](DATA)
    assert_close(layers.pooled.sigma, pooled.sigma)
    assert_close(layers.pooled.g, pooled.g, atol=1e-8)
    x = DATA[layers.dims[1]]
    for wave in WAVES:
        alone, found = KINDS[kind](DATA[DATA.wave == wave]), layers.sel(wave=wave)
        assert_close(layers.sigma.sel(wave=wave), alone.sigma)
        assert_close(abs(layers.g.sel(wave=wave)), abs(alone.g), atol=1e-8)
        assert_close(abs(found.transform(x=x)), abs(alone.transform(x=x)), atol=1e-7)
        assert_close(layers.transform(x=x).sel(wave=wave), found.transform(x=x))
        assert_close(layers.px.sel(wave=wave).sum(), 1)
    assert ((layers.f * layers.pooled.f * layers.px).sum(layers.dims[1]).sel(mode=1) > 0).all()
    assert (layers.similarity.sel(mode=1) > 0.9).all()
    assert_described(layers.to_dataset())


@pytest.mark.parametrize("kind", KINDS)
def test_any_container_gives_the_same(kind):
    expected = layers_of(kind).to_dataset()
    gappy = pd.concat([DATA, DATA[:7].assign(wave=np.nan)], ignore_index=True)
    for data in (
        pl.from_pandas(DATA),
        dd.from_pandas(DATA.sort_values("wave"), 4, sort=False),
        gappy,
    ):
        xr.testing.assert_allclose(layers_of(kind, data).to_dataset(), expected, atol=1e-8)


def test_a_three_way_table_gives_what_its_records_do():
    expected = layers_of()
    for table in TABLE, TABLE.transpose("a", "wave", "b").chunk():
        found = mp.decompose(table, by="wave")
        xr.testing.assert_allclose(found.to_dataset(), expected.to_dataset())
        xr.testing.assert_allclose(found.change_test(draws=99), expected.change_test(draws=99))
    named = TABLE.assign_coords(wave=list("xyz"))
    with_total = xr.concat([named, named.sum("wave").assign_coords(wave="Total")], "wave")
    assert_close(mp.decompose(with_total, by="wave", totals="drop").sigma, expected.sigma)
    with pytest.warns(mp.DataWarning, match="'Total'"):
        mp.decompose(with_total, by="wave")


def test_a_part_of_a_date_may_be_named():
    x, y = (xr.DataArray(DATA[v].values, {"time": pd.date_range("2001", periods=N)}) for v in "ab")
    assert mp.decompose(x, y, by="time.season").sigma.season.size == 4
    found = DATA.to_xarray().modal.decompose("a", "b", by="wave", given="z", given_basis=SPLINE)
    assert_close(found.sigma, layers_of("control").sigma)


def test_modes_keep_their_identity_where_strengths_cross(crossing):
    assert_close(crossing.sigma, [(0.2, 0.1), (0.22, 0.1), (0.1, 0.15), (0.05, 0.08)], atol=1e-3)
    assert_close(crossing.f - crossing.pooled.f, 0, atol=0.01)
    assert_close(crossing.similarity, [(1, 1), (1, 1), (1, 1), (1, -1)], atol=1e-3)
    assert_close(crossing.sel(t=2).sigma, [0.1, 0.15], atol=1e-3)
    with pytest.raises(ValueError, match="strongest modes"):
        crossing.sel(t=2).hgr_correlation()
    with pytest.raises(ValueError, match="strongest modes"):
        mp.local.attributes(crossing.sel(t=2))


def test_draws_have_the_order_and_signs_of_the_layers(crossing, tmp_path):
    crossing.sel(t=3).save(tmp_path / "layer.nc")
    for tool in mp.bootstrap, mp.posterior:
        draws = tool(crossing, draws=50)
        for name in "sigma", "f", "g":
            assert_close(draws[name].mean(["chain", "draw"]), getattr(crossing, name), atol=0.05)
        assert_close(draws.estimate, crossing.sigma)
        one = tool(mp.load(tmp_path / "layer.nc"), n_modes=1, draws=50)
        assert_close(one.g.mean(["chain", "draw"]), crossing.g[3, :, :1], atol=0.05)
    assert mp.uncertainty.intervals(draws).sigma.dims == ("t", "mode", "bound")
    assert mp.uncertainty.ellipses(draws, "y").major.dims == ("t", "y")
    crossing.sel(t=2).plot.biplot(draws=draws.sel(t=2))
    test = mp.rank_test(crossing)
    assert_close(test.sigma, crossing.sigma)
    assert (test.n_significant == 2).all()
    assert test.regularize_x.dims == ("t",)
    assert "own_mode" in mp.uncertainty.cross_validate(crossing).h_score.dims


@pytest.mark.parametrize("kind", ["weighted", "control"])
def test_a_loaded_fit_is_the_same_and_takes_its_data(kind, tmp_path):
    layers = layers_of(kind)
    layers.save(tmp_path / "layers.nc")
    loaded = mp.load(tmp_path / "layers.nc")
    xr.testing.assert_identical(loaded.to_dataset(), layers.to_dataset())
    assert repr(loaded) == repr(layers)
    weights = "w" if kind == "weighted" else None
    found = mp.bootstrap(loaded, data=DATA, groups=DATA.person.values, weights=weights, draws=20)
    xr.testing.assert_allclose(found, mp.bootstrap(layers, groups=DATA.person, draws=20))
    with pytest.raises(ValueError, match=r"In wave 2010: .*data="):
        mp.bootstrap(loaded, groups=DATA.person)


def test_a_refit_is_a_fit_of_repeated_records():
    times = np.arange(N) % 3
    found = mp.Layers(fit_of(layers_of()).refit(times))
    assert_close(found.f, layers_of(data=DATA.loc[DATA.index.repeat(times)]).f)


def test_labels_keep_their_place_and_small_layers_are_named(tmp_path):
    lacking = DATA[(DATA.wave != 2014) | (DATA.a != "q") & (DATA.b != 2)]
    data = pd.concat([lacking, DATA[:1].assign(wave=2020), DATA[:20].assign(wave=2022)])
    with pytest.warns(mp.DataWarning, match=r"(?s)2020 of 'wave' are too small to fit.*2022 of"):
        layers = layers_of(data=data.reset_index(drop=True))
    assert layers.f.sel(wave=2014, a="q", mode=1) == layers.px.sel(wave=2014, a="q") == 0
    assert layers.sigma.sel(wave=[2014, 2020]).isnull().values.tolist() == [[0, 1], [1, 1]]
    with pytest.raises(ValueError, match=r"no modes for wave 2020.*constant"):
        layers.sel(wave=2020)
    draws = mp.bootstrap(layers, draws=20)
    assert (draws.sigma.isnull().all(["chain", "draw"]) == layers.sigma.isnull()).all()
    with pytest.warns(mp.DataWarning, match="NaN for 1 layer. In wave 2022: 30 folds"):
        mp.uncertainty.cross_validate(layers, n_folds=30, regularize=0)
    assert layers.transform(x=["p"]).shape == (5, 1, 2)
    layers.plot.sigma(draws=draws)
    table = mp.uncertainty.interval_table(layers, draws).query("quantity == 'sigma'")
    assert_close(table.set_index(["wave", "mode"]).estimate, layers.sigma.to_series().dropna())
    layers.save(tmp_path / "layers.nc")
    xr.testing.assert_identical(mp.load(tmp_path / "layers.nc").change_test(), layers.change_test())


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: mp.decompose(DATA.a, DATA.b, by=DATA.u), ValueError, "'u' is continuous"),
        (lambda: mp.decompose(DATA.a, DATA.b, by=range(N)), ValueError, "at most 1,000 layers"),
        (lambda: mp.decompose(DATA.a, DATA.b, by=DATA.a), ValueError, "No layer of 'a'"),
        (lambda: mp.decompose(DATA.a, DATA.b, by="wave"), ValueError, "not a coordinate"),
        (lambda: mp.decompose(DATA.a, DATA.b, by=DATA[["wave"]]), TypeError, "one variable"),
        (lambda: mp.decompose(TABLE, by="year"), ValueError, "'year' is not a dimension"),
        (lambda: mp.decompose(TABLE[0], by="wave"), TypeError, "three dimensions"),
        (lambda: mp.decompose(TABLE.where(TABLE.a != "p"), by="wave"), ValueError, "In wave 2010"),
        (lambda: layers_of(px=[1] * 4), TypeError, "px= cannot be combined with by="),
        (lambda: layers_of().sel(year=2010), TypeError, "with wave="),
        (lambda: layers_of().sel(wave=2011), ValueError, "Unknown labels of 'wave'"),
        (lambda: layers_of("spline").change_test(), ValueError, "'u' is continuous"),
        (lambda: layers_of("control").change_test(), ValueError, "hold 'z' fixed"),
        (lambda: mp.decompose(TABLE / 7, by="wave").change_test(), ValueError, "sample size"),
        (lambda: mp.decompose(TABLE, by="wave").change_test(block=2), ValueError, "the records"),
        (lambda: mp.uncertainty.held_out(layers_of(), TABLE[0]), TypeError, "takes one layer"),
        (lambda: layers_of().plot.sigma(draws=mp.bootstrap(TABLE[0])), ValueError, "not of these"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


class TestChange:
    def test_the_statistic_is_that_of_a_poisson_regression(self):
        cells = TABLE.to_series().reset_index(name="n").astype({"wave": str, "b": str})
        pairs = pd.DataFrame([cells.wave + cells.a, cells.wave + cells.b, cells.a + cells.b]).T
        design = pd.get_dummies(pairs)
        fitted = PoissonRegressor(alpha=1e-11, tol=1e-10, max_iter=9999).fit(design, cells.n)
        expected = fitted.predict(design)
        assert_close(
            layers_of().change_test().chi2, np.sum((cells.n - expected) ** 2 / expected), 1e-2
        )

    def test_on_well_filled_tables_both_nulls_are_the_chi_square(self):
        data = change.draw(20_000, (3, 4), 0.0, np.random.default_rng(1))
        layers = mp.decompose(data.x, data.y, by=data.wave)
        for test in layers.change_test(), layers.change_test(groups=np.arange(len(data)) // 2):
            assert_close(test.p_value, stats.chi2.sf(test.chi2, 2 * 3 * 3), atol=0.05)
            assert_described(test)

    @pytest.mark.parametrize("design", change.DESIGNS)
    def test_a_small_version_of_the_study(self, design):
        null, changed = (
            change.p_values(design, 2000, (3, 3), c, n, 39) for c, n in [(0, 40), (1, 3)]
        )
        assert (np.mean(null <= 0.1, axis=0) <= 0.25).all()
        assert (changed <= 0.05).all()


@pytest.mark.parametrize("modes", [1, (1, 2)])
def test_paths_are_the_principal_coordinates(modes):
    layers = mp.decompose("$" + DATA.a + "^$", DATA.b, by=DATA.wave)
    ax = layers.plot.paths("a", modes=modes)
    paths = [line.get_ydata() for line in ax.lines if len(line.get_ydata()) == 3]
    assert_close(paths, (layers.f * layers.sigma).sel(mode=np.max(modes)).T)
    assert sorted(text.get_text() for text in ax.texts) == [f"${a}^$" for a in "pqrs"]
    ax.figure.canvas.draw()
    assert_close(layers.plot.sigma().lines[0].get_ydata(), layers.sigma.sel(mode=1))
