import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.polynomial import hermite_e
from scipy import linalg, special

import modalprob as mp
from modalprob.bases import Bins, Periodic, SideInformation, Spline
from tests.support import SOLVERS, allow_degenerate, assert_close, reference

SIDE = pd.DataFrame(
    {"darkness": [1, 0, 2, 4, 3.0], "is_blue": [1, 0, 0, 0, 0]},
    ["blue", "light", "medium", "dark", "green"],
)


def gaussian_pairs(n, rho=0.8, seed=0):
    return np.random.default_rng(seed).multivariate_normal([0, 0], [[1, rho], [rho, 1]], n).T


def canonical_correlations(a, b):
    return np.cos(linalg.subspace_angles(a - a.mean(axis=0), b - b.mean(axis=0)))[::-1]


def truncated_powers(x, knots):
    return np.column_stack([x, x**2, x**3, *(np.maximum(x - knot, 0) ** 3 for knot in knots)])


def test_gaussian_pairs_have_mehlers_modes():
    x, y = gaussian_pairs(100_000)
    modes = mp.decompose(x, y, n_modes=3)
    assert_close(modes.sigma, [0.8, 0.64, 0.512], atol=0.02)
    for i, feature in enumerate(modes.transform(x=x).values.T, 1):
        hermite = hermite_e.hermeval(x, np.eye(4)[i]) / np.sqrt(special.factorial(i))
        assert abs(np.mean(feature * hermite)) > 0.97
    assert_close(modes.f.x[1:-1], np.quantile(x, np.arange(1, 100) / 100), atol=2e-3)
    assert_close(modes.f, modes.transform(x=modes.f.x))
    assert "x, spline, 10 inner knots" in repr(modes)


@allow_degenerate
@pytest.mark.parametrize("solver", SOLVERS)
def test_splines_are_the_cca_of_truncated_powers(solver):
    x, y = gaussian_pairs(500)
    bases = {"x_basis": Spline(knots=[-1, 0.5, 99], trim=0), "y_basis": Spline(n_knots=0, trim=0)}
    modes = mp.decompose(x, np.abs(y), n_modes=2, solver=solver, **bases)
    expected = canonical_correlations(
        truncated_powers(x, [-1, 0.5]), truncated_powers(np.abs(y), [])
    )
    assert_close(modes.sigma, expected[:2], atol=1e-9)
    assert_close(modes.total_inertia, np.sum(expected**2))
    both = np.hstack([modes.transform(x=x), modes.transform(y=np.abs(y))])
    assert_close(both.mean(axis=0), 0)
    cross = np.diag(modes.sigma)
    assert_close(both.T @ both / 500, np.block([[np.eye(2), cross], [cross, np.eye(2)]]))


def test_linear_bases_give_pearsons_correlation_and_the_correlation_ratio():
    x, y = gaussian_pairs(300, rho=-0.5)
    modes = mp.decompose(x, y, x_basis="linear", y_basis="linear")
    assert_close(modes.hgr_correlation(), -np.corrcoef(x, y)[0, 1])
    assert_close(np.abs(modes.transform(x=[50]))[0], [(50 - x.mean()) / x.std()])
    group = pd.Series(np.array(list("abc"))[np.digitize(x, [-1, 1])])
    ratio = pd.Series(y).groupby(group).transform("mean").std() / y.std(ddof=1)
    assert_close(mp.decompose(group, y, y_basis="linear").sigma, [ratio])
    assert_close(mp.decompose(y, group, x_basis="linear").sigma, [ratio])


def test_airquality_is_transformed_as_by_ace():
    r, data = (
        reference("ace", "airquality_temp"),
        mp.datasets.airquality().to_dataframe(),
    )
    with pytest.raises(ValueError, match="'Ozone' holds .*y_basis='spline'"):
        mp.decompose(data.Temp, data.Ozone)
    data = data.iloc[r["rows_used"]]
    modes = mp.decompose(data.Temp, data.Ozone, x_basis="spline", y_basis="spline")
    for ours, theirs in (
        (modes.transform(x=data.Temp), r["tx"]),
        (modes.transform(y=data.Ozone), r["ty"]),
    ):
        assert abs(np.corrcoef(ours[:, 0], np.ravel(theirs))[0, 1]) > 0.97


@pytest.mark.parametrize("basis", ["spline", "bins", "linear"])
def test_units_offsets_order_and_missing_values_change_nothing(basis):
    x, y = np.round(gaussian_pairs(400) * 1024) / 1024
    expected = mp.decompose(x, y, x_basis=basis, n_modes=1)
    moved = np.append(x[::-1] + 1e9, [np.nan, 5]), np.append(y[::-1] * 1e-9, [7, np.nan])
    modes = mp.decompose(*moved, x_basis=basis, n_modes=1)
    assert_close(modes.sigma, expected.sigma)
    assert_close(modes.transform(x=x + 1e9), expected.transform(x=x), atol=1e-9)
    assert "2 dropped" in repr(modes)
    assert modes.transform(x=[np.nan, None]).isnull().all()


@pytest.mark.parametrize(
    "basis", [Spline(n_knots=3, trim=0.03), Bins(n_bins=5), Periodic(2, n_knots=5)]
)
def test_weights_are_repeats(basis):
    (x, y), w = gaussian_pairs(300), np.arange(300) % 4
    options = {"x_basis": basis, "y_basis": basis, "n_modes": 1}
    weighted = mp.decompose(x, y, weights=w, **options)
    repeated = mp.decompose(x.repeat(w), y.repeat(w), **options)
    xr.testing.assert_allclose(weighted.to_dataset(), repeated.to_dataset())


def test_features_keep_their_end_values_outside_the_range():
    x, y = gaussian_pairs(300)
    for basis in ("spline", "bins"):
        modes = mp.decompose(x, y, x_basis=basis)
        assert_close(modes.transform(x=[-99, 99]), modes.transform(x=[x.min(), x.max()]))


def test_periodic_features_repeat_and_find_a_wave():
    rng = np.random.default_rng(0)
    hours = rng.uniform(-50, 300, 4000)
    wave = np.cos(2 * np.pi * (hours - 5) / 24)
    modes = mp.decompose(
        hours, wave + rng.normal(0, 0.5, 4000), x_basis=Periodic(24), y_basis="linear"
    )
    assert abs(np.corrcoef(modes.transform(x=hours)[:, 0], wave)[0, 1]) > 0.995
    assert_close(modes.transform(x=[0, 3, -1e-9]), modes.transform(x=[24, 51, 0]), atol=1e-8)


class TestBins:
    def test_are_those_of_qcut_and_cut(self):
        x, y = gaussian_pairs(400)
        edges = [-np.inf, -9, 0, 1, 8, np.inf]
        modes = mp.decompose(x, y, x_basis=Bins(n_bins=4), y_basis=Bins(edges=edges))
        table = pd.crosstab(pd.qcut(x, 4), pd.cut(y, edges), dropna=False)
        assert_close(modes.joint.counts(), table)
        assert_close(modes.f.x, np.sort(x)[49::100])
        assert_close(modes.transform(y=[0, 1e-9, 1]), modes.g[[1, 2, 2]])
        assert "x, 4 bins" in repr(modes)
        assert mp.local.mutual_information(modes).exact > 0

    @pytest.mark.parametrize("sign", [1, -1])
    def test_a_value_that_most_records_have_gets_its_own_bin(self, sign):
        rain = sign * np.append(np.zeros(970), np.linspace(0.5, 9, 30))
        joint = mp.count(rain, rain == 0, x_basis="bins")
        assert sorted(joint.px.values) == [0.03, 0.97]

    def test_joints_add_if_their_edges_agree(self):
        x, y = gaussian_pairs(400)

        def count(at, basis):
            return mp.count(x[at], y[at] > 0, x_basis=basis)

        basis = Bins(edges=[-9, -1, 0, 9])
        both = count(slice(150), basis) + count(slice(150, None), basis)
        assert_close(both.counts(), count(slice(None), basis).counts())
        with pytest.raises(ValueError, match="different bins"):
            count(slice(150), "bins") + count(slice(150, None), "bins")


class TestSideInformation:
    def test_is_the_cca_of_the_rows_and_the_indicators(self, caith):
        cells = caith.to_series().reset_index(name="n")
        eye, hair = cells.eye.repeat(cells.n), cells.hair.repeat(cells.n)
        expected = canonical_correlations(
            SIDE.loc[eye].values, pd.get_dummies(hair).values[:, 1:] * 1.0
        )
        basis = SideInformation(SIDE[::-1])
        for modes in (
            mp.decompose(caith, x_basis=basis),
            mp.decompose(eye, hair, x_basis=basis),
            mp.decompose(caith.T, y_basis=basis, solver="krylov"),
        ):
            assert_close(modes.sigma, expected)
            cdm, g = mp.Joint.from_table(caith).cdm(), modes.coordinates("hair")
            along = xr.dot(cdm, np.sqrt(caith.sum("eye") / caith.sum()) * g, dim="hair")
            cos2 = modes.squared_correlations("eye").sel(eye=caith.eye)
            assert_close(cos2, along**2 / (cdm**2).sum("hair"))

    def test_places_symbols_that_have_no_records(self, caith):
        modes = mp.decompose(caith, x_basis=SideInformation(SIDE))
        between = modes.f.sel(eye=["medium", "dark"]).mean("eye")
        assert_close(modes.transform(x="green"), between)
        assert_close(modes.transform(x=SIDE.iloc[:, ::-1]), modes.f)
        with pytest.raises(ValueError, match="constrained by side information"):
            mp.local.attributes(modes)

    @pytest.mark.parametrize("regularize", [0, 2])
    def test_indicators_restrict_nothing(self, caith, regularize):
        bases = {"x_basis": SideInformation(np.eye(4)), "y_basis": SideInformation(np.eye(5))}
        modes, plain = (mp.decompose(caith, regularize=regularize, **b) for b in (bases, {}))
        xr.testing.assert_allclose(modes.to_dataset(), plain.to_dataset())


@allow_degenerate
def test_rare_symbols_beside_a_continuous_variable():
    x, _ = gaussian_pairs(200)
    y = np.where(np.arange(200) < 3, "rare", np.where(x > 0, "a", "b"))
    basis = Spline(knots=[0], trim=0)
    dropped = mp.decompose(x, y, min_count=5, x_basis=basis)
    assert_close(dropped.sigma, mp.decompose(x[3:], y[3:], x_basis=basis).sigma)
    assert list(mp.decompose(x, y, min_count=5, rare="pool").g.y.values) == ["a", "b", "(other)"]
    assert mp.decompose(x, y, regularize=1).regularize == (0, 1)


def test_outliers_get_a_warning():
    x, y = np.random.default_rng(0).standard_normal((2, 500))
    x[0] = y[0] = 40
    with pytest.warns(mp.DegenerateModesWarning, match="outliers of 'x'.*such as 40"):
        mp.decompose(x, y, x_basis=Spline(trim=0), y_basis=Spline(trim=0))
    assert mp.decompose(x, y).sigma[0] < 0.3


@pytest.mark.parametrize(
    "basis",
    ["spline", "bins", "linear", Periodic(3), SideInformation(SIDE)],
    ids=lambda b: str(b)[:8],
)
def test_features_are_saved_and_plotted(basis, tmp_path):
    x, y = gaussian_pairs(300)
    new = np.linspace(-9, 9, 30)
    if isinstance(basis, SideInformation):
        x, new = SIDE.index[np.digitize(x, [-1, 0, 1])], SIDE * 2
    modes = mp.decompose(x, y, x_basis=basis)
    modes.save(tmp_path / "m.nc")
    loaded = mp.load(tmp_path / "m.nc")
    xr.testing.assert_identical(loaded.transform(x=new), modes.transform(x=new))
    assert repr(loaded) == repr(modes)
    line = loaded.plot.features("y").lines[0]
    assert_close(line.get_ydata(), modes.transform(y=line.get_xdata())[:, 0])
    assert loaded.plot.features("x").lines


def test_bad_input(caith):
    x, y = gaussian_pairs(60)
    smooth = mp.decompose(x, y, n_modes=1, x_basis="linear", y_basis="linear")
    for error, message, call in [
        (ValueError, "'x' has 1 infinite value", lambda: mp.decompose([*x[1:], np.inf], y)),
        (ValueError, "'x' has 1 infinite value", lambda: smooth.transform(x=[np.inf])),
        (ValueError, "'y' is constant", lambda: mp.decompose(x, 0 * y + 0.5)),
        (TypeError, "must hold numbers", lambda: mp.decompose(["a"] * 60, y, x_basis="spline")),
        (ValueError, "at most 1, since", lambda: mp.decompose(x, y, x_basis="linear", n_modes=2)),
        (ValueError, "past the edges", lambda: mp.decompose(x, y, x_basis=Bins(edges=[0, 1, 2]))),
        (ValueError, "rising", lambda: Bins(edges=[0, 2, 1])),
        (TypeError, "mp.bases.SideInformation", lambda: mp.decompose(caith, x_basis=SIDE)),
        (
            ValueError,
            "'eye': 'blue'",
            lambda: mp.decompose(caith, x_basis=SideInformation(SIDE[1:])),
        ),
        (TypeError, "only be used with records", lambda: mp.decompose(caith, x_basis="spline")),
        (ValueError, "is for labels", lambda: mp.decompose(x, y, regularize=1)),
        (ValueError, "Use mp.decompose for other bases", lambda: mp.count(x, y, x_basis="spline")),
        (ValueError, "needs labels", smooth.reconstruct),
        (ValueError, "needs labels", lambda: mp.local.mutual_information(smooth)),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_too_few_records_for_the_splines_get_a_warning():
    with pytest.warns(mp.DegenerateModesWarning, match="whatever the data"):
        mp.decompose(*gaussian_pairs(8))
