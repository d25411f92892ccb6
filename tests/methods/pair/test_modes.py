import dataclasses

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import sparse
from scipy.linalg import block_diag

import modalprob as mp
from tests.support import allow_empty_labels, assert_close, shared, sparse_records


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"n_modes": 4}, ValueError, "at most 3.*got 4"),
        ({"n_modes": 0}, ValueError, "at least 1"),
        ({"n_modes": 2.0}, TypeError, "integer"),
        ({"solver": "svd"}, ValueError, "'krylov'; got 'svd'"),
        ({"regularize": -1}, ValueError, "not negative"),
        ({"regularize": np.nan}, ValueError, "finite"),
        ({"regularize": True}, TypeError, "number"),
        ({"regularize": (1, 2, 3)}, ValueError, "pair"),
        ({"tol": 0}, ValueError, "positive"),
        ({"seed": None}, TypeError, "seed"),
        ({"weights": [1]}, TypeError, "weights= can only be used with records"),
        ({"min_count": 1e4}, ValueError, "Nothing is left"),
    ],
)
def test_bad_options(caith, options, error, message):
    with pytest.raises(error, match=message):
        mp.decompose(caith, **options)


def test_one_symbol_is_named():
    with pytest.raises(ValueError, match="'kind' is constant: only one label has .* 'a'"):
        mp.decompose(pd.Series(pd.Categorical(["a", "a"], ["a", "b"]), name="kind"), [1, 2])


def test_results_are_frozen(modes):
    with pytest.raises(dataclasses.FrozenInstanceError):
        modes.sigma = 1
    for array in (modes.sigma, modes.f, modes.px, modes.tied):
        with pytest.raises(ValueError, match="read-only|view"):
            array[0] = 0


def test_the_mode_dimension_is_never_squeezed(caith):
    modes = mp.decompose(caith, n_modes=1)
    assert modes.f.dims == ("eye", "mode")
    assert modes.sigma["mode"].values.tolist() == [1]
    assert modes.transform(x="blue").dims == ("mode",)


def test_variables_named_y_and_x_keep_their_roles(caith):
    modes = mp.decompose(caith.rename(eye="y", hair="x"))
    assert (modes.f.dims[0], modes.g.dims[0]) == ("y", "x")
    assert modes.contributions("x").dims[0] == "x"
    assert modes.transform(x="blue").name == "f"


def test_the_accessor(caith, modes):
    xr.testing.assert_identical(caith.modal.decompose().f, modes.f)
    assert caith.modal.to_joint().n_records == 5387
    cells = caith.to_dataframe().reset_index().to_xarray()
    by_name = cells.modal.decompose("eye", "hair", weights="caith", n_modes=2)
    assert_close(by_name.f.sel(eye=caith.eye), modes.f[:, :2])
    with pytest.raises(ValueError, match="no variable 'eyes'; it has .*'eye'"):
        cells.modal.count("eyes", "hair")


def test_reprs_show_labels_as_text():
    frame = pd.DataFrame([[3, 1], [1, 3]], ["<script>", "b"]).rename_axis("<i>")
    modes = mp.decompose(frame, regularize=1)
    assert "regularize" in repr(modes)
    for result in (modes, modes.joint):
        assert "'<script>'" in repr(result)
        assert "&lt;script&gt;" in result._repr_html_()
        assert "<script>" not in result._repr_html_()
        assert "<i>" not in result._repr_html_()


def test_regularised_modes_are_not_taken_for_plain_ones(caith):
    with pytest.raises(ValueError, match="needs the plain modes"):
        mp.decompose(caith, regularize=(0, 1)).hgr_correlation()


def test_an_independent_table_has_no_shares():
    modes = mp.decompose(np.outer([1, 2, 4], [3, 5, 7]))
    assert modes.inertia_share.isnull().all()
    assert modes.squared_correlations("x").isnull().all()
    assert modes.summary("x")["inertia_share"].isna().all()
    assert modes.project(x=[1, 0, 0]).isnull().all()


class TestTransform:
    def test_keeps_dims_and_coords(self, modes):
        coords = {"site": ["p", "q"], "time": [1, 2], "height": ("site", [5, 6])}
        labels = xr.DataArray([["dark", "blue"], [None, "dark"]], coords, ("site", "time"))
        result = modes.transform(x=labels, scaling="principal")
        assert result.dims == ("site", "time", "mode")
        assert result.height.values.tolist() == [5, 6]
        assert_close(result.sel(site="p", time=2), (modes.f * modes.sigma).sel(eye="blue"))
        assert result.sel(site="q", time=1).isnull().all()
        assert "mode" not in labels.coords

    def test_a_series_keeps_its_index(self, modes):
        result = modes.transform(y=pd.Series(["red", "fair"], pd.Index([7, 7], name="id")))
        assert result.id.values.tolist() == [7, 7]
        assert_close(result, modes.g[[1, 0]])

    def test_unseen_labels(self, modes):
        with pytest.raises(ValueError, match="Unknown labels of 'eye': 'green'.*unseen="):
            modes.transform(x=["blue", "green"])
        assert_close(
            modes.transform(x=["green", "blue"], unseen="zero"), modes.f[[0, 0]] * [[0], [1]]
        )
        assert modes.transform(x="green", unseen="nan").isnull().all()
        assert_close(modes.transform(x=pd.Categorical(["blue"], ["green", "blue"])), modes.f[:1])

    def test_nothing_and_only_missing(self, modes):
        assert modes.transform(x=[]).shape == (0, 3)
        assert modes.transform(x=[None]).isnull().all()

    def test_a_missing_category_has_features(self):
        modes = mp.decompose(["a", None, "a", None, "a"], list("uvvvu"), missing="category")
        assert_close(modes.transform(x=[np.nan, "a"]), modes.f[::-1])

    def test_needs_exactly_one_side(self, modes):
        for sides in ({}, {"x": "blue", "y": "red"}):
            with pytest.raises(TypeError, match="exactly one"):
                modes.transform(**sides)

    @pytest.mark.usefixtures("engine")
    def test_records_have_the_promised_moments(self):
        x, y = sparse_records()
        modes = mp.decompose(x, y, n_modes=3)
        covariance = np.cov(modes.transform(x=x).T, modes.transform(y=y).T, bias=True)
        assert_close(covariance[:3], np.hstack([np.eye(3), np.diag(modes.sigma)]))


class TestProject:
    def test_every_container(self, caith, modes):
        shuffled = caith[:, ::-1]
        unnamed = shuffled.to_pandas().rename_axis(index=None, columns=None)
        for counts in (shuffled, shuffled.T, unnamed, unnamed.T, modes.joint, caith.values / 7):
            assert_close(modes.project(x=counts), modes.f)
        assert_close(modes.project(y=sparse.csr_array(caith.values)), modes.g)
        for one in (shuffled[0], shuffled[0].to_series(), caith.values[0], list(caith.values[0])):
            assert_close(modes.project(x=one), modes.f[0])
        stacked = modes.project(x=shuffled.expand_dims(year=[1, 2]).T)
        assert_close(stacked.sel(year=2), modes.f)

    def test_unseen_and_absent_labels(self, modes):
        with pytest.raises(ValueError, match="'grey'.*unseen='ignore'"):
            modes.project(x={"red": 2, "grey": 1})
        result = modes.project(x={"red": 2, "grey": 1}, unseen="ignore", scaling="principal")
        assert_close(result, modes.g.sel(hair="red"))
        with pytest.raises(ValueError, match="Unknown labels of 'hair': 'blue'"):
            modes.project(x={"blue": 1}, unseen="ignore")

    def test_bad_counts(self, modes):
        with pytest.raises(ValueError, match="each of the 5 labels of 'hair'; got 4"):
            modes.project(x=[1, 2, 3, 4])
        with pytest.raises(ValueError, match="'red'.* is -1"):
            modes.project(x={"red": -1})


class TestReconstruct:
    def test_conditionals_at_chosen_labels(self, modes):
        for given in ("eye", "hair"):
            part = modes.reconstruct(given=given, x=["dark", "blue"], y="red")
            whole = modes.joint.conditional(given)
            xr.testing.assert_allclose(part, whole.sel(eye=["dark", "blue"], hair="red"))

    def test_negative_cells_are_reported_and_kept(self):
        modes = mp.decompose(mp.datasets.housetasks())
        with pytest.warns(mp.ApproximationWarning, match="negative cells, down to -0"):
            assert modes.reconstruct(n_modes=1).min() < 0
        assert modes.reconstruct().min() >= 0

    def test_limits(self, modes):
        with pytest.raises(ValueError, match="at most 3"):
            modes.reconstruct(n_modes=4)
        with pytest.raises(ValueError, match="Unknown labels of 'hair': 'blue'"):
            modes.reconstruct(y=["blue"])
        with mp.set_options(max_dense_bytes=100):
            assert modes.reconstruct(x=["blue"]).shape == (1, 5)
            with pytest.raises(ValueError, match="160 B.*Choose labels"):
                modes.reconstruct()


class TestNearest:
    def test_distances_are_those_between_profiles(self, caith, modes):
        profiles = caith / caith.sum("hair")
        chi = np.sqrt(
            ((profiles - profiles.sel(eye="dark", drop=True)) ** 2 / modes.py).sum("hair")
        )
        xr.testing.assert_allclose(modes.nearest(x="dark"), chi.sortby(chi)[1:])

    def test_cosine(self, modes):
        points = modes.g * modes.sigma
        a, b = points.sel(hair="black").values, points.sel(hair="dark").values
        found = modes.nearest(y="black", n=1, metric="cosine")
        assert found.hair.item() == "dark"
        assert_close(found, [1 - a @ b / np.linalg.norm(a) / np.linalg.norm(b)])

    @allow_empty_labels
    def test_symbols_without_mass_are_left_out(self, caith):
        modes = mp.decompose(caith.where(caith.eye != "light", 0))
        assert modes.nearest(x="blue").eye.values.tolist() == ["medium", "dark"]
        with pytest.raises(ValueError, match="'light' has no records"):
            modes.nearest(x="light")


class TestDegenerateModes:
    REMEDIES = "regularize=.*min_count=.*x_basis="

    def test_unconnected_groups(self, caith):
        found = "2 unconnected.*has 4.*regularize=.*min_count=.*pool them.$"  # a table has no basis
        with pytest.warns(mp.DegenerateModesWarning, match=found):
            mp.decompose(block_diag(caith.values, 30))

    def test_rare_symbols_and_the_remedies(self):
        x, y = sparse_records()
        x, y = np.append(x, [999] * 5), np.append(y, [999] * 4 + [0])
        with pytest.warns(
            mp.DegenerateModesWarning, match=f"rare.* comes from 999.*{self.REMEDIES}"
        ):
            mp.decompose(x, y, n_modes=3)
        clean = mp.decompose(x[:-5], y[:-5], n_modes=3)
        assert_close(mp.decompose(x, y, n_modes=3, min_count=6).sigma, clean.sigma)
        shrunk = mp.decompose(x, y, n_modes=3, regularize=1)
        assert shrunk.contributions("x").sel(x=999).max() < 1e-3

    def test_a_measurement_taken_for_labels(self):
        rng = np.random.default_rng(0)
        x = rng.normal(0, 100, 2000)
        with pytest.warns(mp.DegenerateModesWarning, match=self.REMEDIES):
            mp.decompose(x.astype(int), (x + rng.normal(0, 100, 2000)).astype(int))

    def test_movielens(self):
        ratings = pd.read_csv(shared("data/movielens/ratings.csv.gz"))
        with pytest.warns(mp.DegenerateModesWarning):
            mp.decompose(ratings.userId, ratings.movieId)
        assert mp.decompose(ratings.userId, ratings.movieId, regularize=1).converged


def test_one_unknown_label_does_not_transpose_the_profiles():
    table = mp.datasets.occupational_status().to_pandas().rename_axis(index=None, columns=None)
    modes, new = mp.decompose(table), table.iloc[:2].assign(other=1)
    with pytest.raises(ValueError, match="Unknown labels of 'y': 'other'"):
        modes.project(x=new)
    assert_close(modes.project(x=new, unseen="ignore"), modes.f[:2])


def test_pooled_labels_count_once_and_may_be_missing_values():
    x = [*"aaaabbbb", "c", "d", None]
    modes = mp.decompose(x, list("uuuvvvvuuvv"), missing="category", min_count=2, rare="pool")
    assert_close(modes.reconstruct(x=["c", "d"]).sum(), 3 / 11)
    assert_close(modes.transform(x=[None, "c"]), modes.f.sel(x=["(other)"] * 2))


def test_results_of_categoricals_align_and_can_be_written(tmp_path):
    x, y = pd.Series(list("aabbcc")), list("uvvvuu")
    plain, categorical = (
        mp.decompose(x, y),
        mp.decompose(x.astype(pd.CategoricalDtype(list("cba"))), y),
    )
    assert list(categorical.f.x.values) == list("cba")
    assert_close(categorical.f - plain.f, 0)
    categorical.to_dataset().to_netcdf(tmp_path / "modes.nc", engine="h5netcdf")


def test_a_tuple_or_a_text_can_name_one_label(caith):
    table = caith.to_pandas().set_axis(pd.MultiIndex.from_product([["a", "b"], [0, 1]]))
    modes = mp.decompose(table)
    assert_close(modes.transform(x=("a", 1)), modes.f[1])
    assert_close(modes.reconstruct(x=("a", 1)), table.iloc[1] / 5387)
    assert_close(modes.project(y=table["red"]), modes.g[1])
    monthly = mp.decompose(table.set_axis(pd.period_range("2020", periods=4, freq="M")))
    assert_close(monthly.transform(x="2020-02"), monthly.f[1])


def test_many_symbols_with_a_record_or_two_get_a_warning():
    rng = np.random.default_rng(0)
    with pytest.warns(mp.DegenerateModesWarning, match="under 5 records each"):
        mp.decompose(rng.integers(0, 5000, 5000), rng.integers(0, 3, 5000))
