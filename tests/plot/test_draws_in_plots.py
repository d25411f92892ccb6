"""Bands, ellipses, dots and the table of intervals hold the quantiles of the draws."""

import numpy as np
import pytest
import xarray as xr
from matplotlib.patches import Ellipse

import modalprob as mp
from modalprob.uncertainty import ellipses, interval_table, intervals
from tests.methods.fits import CCAS, DATA, KINDS, allow_doubts, cca_of, strengths
from tests.support import assert_close

pytestmark = allow_doubts
FITS = [*(kind(DATA) for kind in KINDS.values()), *map(cca_of, CCAS)]


@pytest.mark.parametrize("fit", FITS)
def test_the_spectrum_and_the_table(fit):
    draws = mp.bootstrap(fit, draws=50)
    expected = np.quantile(strengths(draws)[0], [0.1, 0.9], axis=0).T
    bars = fit.plot.spectrum(draws=draws, prob=0.8).collections[0].get_segments()
    assert_close(np.array(bars)[..., 1], expected)
    table = interval_table(fit, draws, prob=0.8)
    assert_close(table[["lower", "upper"]][:2], expected)
    assert_close(table.estimate[:2], strengths(fit))
    assert not table.duplicated(["quantity", "variable", "label", "mode"]).any()
    assert len(table) == sum(draws[n][0, 0].size for n in draws if n != "information")
    assert ((table.lower <= table.estimate) & (table.estimate <= table.upper)).mean() > 0.9


def test_the_table_matches_labels_not_positions(caith, modes):
    draws = mp.bootstrap(mp.decompose(caith[::-1].T), draws=50)
    row = interval_table(modes, draws).query("label == 'blue' and mode == 1").squeeze()
    drawn = draws.g.sel(eye="blue", mode=1)
    assert_close([row.estimate, row.se], [modes.f.sel(eye="blue", mode=1), drawn.std(ddof=1)])
    assert_close([row.lower, row.upper], drawn.quantile([0.05, 0.95]))


@pytest.mark.parametrize(("kind", "name"), [("splines", "f"), ("many with splines", "f_u")])
def test_a_curve_has_a_band(kind, name):
    fit = KINDS[kind](DATA)
    bounds = intervals(draws := mp.bootstrap(fit, draws=100))[name].sel(mode=2)
    outline = fit.plot.features("u", draws=draws).collections[1].get_paths()[0].vertices
    for point in bounds[5:-5:10]:
        nearest = outline[np.argsort(abs(outline[:, 0] - point.u.item()))[:2], 1]
        assert_close(np.sort(nearest), point, atol=0.02)


def test_the_map_of_many_variables_has_ellipses():
    fit = KINDS["many"](DATA)
    draws = mp.bootstrap(fit, draws=100)
    drawn = [p for p in fit.plot.categories("b", draws=draws).patches if isinstance(p, Ellipse)]
    points = (draws.f_b * draws.inertia**0.5)[0].values
    areas = [np.linalg.det(np.cov(points[:, i].T)) ** 0.5 * -2 * np.log(0.1) for i in range(5)]
    assert_close(sorted(p.width * p.height / 4 for p in drawn), sorted(areas))
    found = ellipses(draws, "b")
    assert_close(found.major * found.minor, areas)


@pytest.mark.parametrize("name", ["inertia", "mode", "draw", "sigma", "x_patterns", "f_b"])
def test_a_variable_may_have_a_name_that_the_draws_use(name):
    data = DATA[["a", "b", "c"]].rename(columns={"a": name})
    many, pair = mp.decompose_many(data, n_modes=2), mp.decompose(data[name], data.b, n_modes=2)
    for fit, plain, key in (many, KINDS["many"](DATA), name), (pair, KINDS["table"](DATA), "x"):
        draws, expected = mp.bootstrap(fit, draws=20), mp.bootstrap(plain, draws=20)
        assert_close(interval_table(fit, draws).se, interval_table(plain, expected).se)
        assert_close(ellipses(draws, key).major, ellipses(expected, "a").major)


def test_a_map_has_dots_where_the_pattern_is_not_zero():
    rng = np.random.default_rng(0)
    signal, pattern = rng.standard_normal(300), np.zeros((6, 8))
    pattern[1:3, 2:5], pattern[4, 6] = 1, -1
    values = np.multiply.outer(signal, pattern) + rng.standard_normal((300, 6, 8))
    x = xr.DataArray(values, {"lat": np.arange(6), "lon": np.arange(8)}, ["time", "lat", "lon"])
    y = xr.DataArray(signal[:, None] + rng.standard_normal((300, 2)), dims=["time", "index"])
    fit = mp.cca(x.where(x.lat > 0), y, ridge=5, n_modes=1)
    draws = mp.bootstrap(fit)
    dots = fit.plot.pattern(draws=draws, prob=0.999).collections[-1].get_offsets()
    assert {(row, column) for column, row in dots} == set(zip(*pattern.nonzero(), strict=True))
    bars = fit.plot.pattern("y", draws=draws).collections[0].get_segments()
    assert_close(np.array(bars)[..., 1], intervals(draws).y_patterns[:, 0])


def test_draws_of_another_fit_are_refused():
    kinds = [KINDS["table"](DATA), KINDS["splines"](DATA), KINDS["many"](DATA), cca_of("plain")]
    for i, fit in enumerate(kinds):
        for draws in mp.bootstrap(kinds[i - 1], draws=9), mp.bootstrap(fit, weights=DATA.survey):
            with pytest.raises(ValueError, match="not of these modes"):
                interval_table(fit, draws)
            with pytest.raises(ValueError, match="not of these modes"):
                fit.plot.spectrum(draws=draws)
