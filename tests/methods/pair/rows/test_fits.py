"""Constrained and partial ordination, and batches."""

import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import sparse
from sklearn.neighbors import KNeighborsClassifier

import modalprob as mp
from tests.methods.pair.rows.dense import (
    COVER,
    MEADOWS,
    PLANTS,
    SOIL,
    Side,
    batched_cdm,
    remainder,
    row_roots,
    without,
)
from tests.support import ROOT, SOLVERS, assert_close, assert_described, plain_cdm, sparse_records

VEGAN = json.loads((ROOT / "tests/reference/ordination.json").read_text())["cases"]
CALLS = [
    (COVER, SOIL[["Al", "P", "K"]], None),
    (COVER, SOIL[["Al", "P"]], SOIL[["pH"]]),
    (PLANTS, MEADOWS[["Management"]], MEADOWS[["A1"]]),
]


@pytest.mark.parametrize(("call", "vegan"), list(zip(CALLS, VEGAN, strict=False)))
def test_equals_vegan(call, vegan):
    table, variables, given = call
    held = {} if given is None else {"given": given, "given_basis": "linear"}
    modes = mp.decompose(table, x_basis=Side(variables), **held)
    signs = np.sign(np.sum(modes.g.values[:, :2] * vegan["species"], axis=0))
    assert_close(modes.sigma**2, vegan["constrained"])
    assert_close(modes.g[:, :2] * signs, vegan["species"])
    assert_close(modes.f[:, :2] * signs, vegan["sites_fitted"])
    assert_close(modes.project(x=table, given=given)[:, :2] * signs, vegan["sites_averaged"])
    assert_close(modes.squared_correlations("species")[:, 0], vegan["goodness"])
    assert_close(modes.summary()["table_share"], np.divide(vegan["constrained"], vegan["total"]))
    parts = modes.inertia_parts
    assert list(parts["part"]) == ["conditioned", "constrained", "residual"]
    assert_close(parts[:2], [vegan["conditioned"], sum(vegan["constrained"])])
    assert_close([parts.sum(), modes.total_inertia], [vegan["total"], parts[1]])
    arrows = modes.arrows.to_pandas().rename(lambda name: name.replace("[", "").rstrip("]"))
    for row in vegan["arrows"]:
        assert_close(arrows.loc[row["_row"]][:2] * signs, [row["CCA1"], row["CCA2"]])
    for array in parts, modes.arrows:
        assert_described(array)
    rest = mp.decompose(table, given=variables.join([given] * bool(held)), given_basis="linear")
    assert_close(rest.sigma[:4] ** 2, vegan["unconstrained"])
    assert_close(rest.total_inertia, parts[2])


def test_a_condition_alone_equals_vegan():
    modes = mp.decompose(PLANTS, given=MEADOWS.Management)
    assert_close(modes.sigma[:4] ** 2, VEGAN[3]["unconstrained"])
    assert modes.given == ("Management",)


HELD = {
    "given": {"given": MEADOWS[["A1", "Use"]]},
    "batch": {"batch": MEADOWS.Management},
    "both": {"given": MEADOWS[["A1"]], "batch": MEADOWS.Management},
}


def fit(name, table=PLANTS, **options):
    basis = {"given_basis": "linear"} if "given" in HELD[name] else {}
    return mp.decompose(table, **HELD[name], **basis, **options)


@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize("regularize", [(0, 0), (0.5, 2)])
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("name", HELD)
def test_modes_are_those_of_the_dense_remainder(name, solver, regularize):
    for table in PLANTS, PLANTS.iloc[:, np.argsort(-PLANTS.sum().values)[:12]]:  # wide, and tall
        modes = fit(name, table, n_modes=3, solver=solver, regularize=regularize, tol=1e-9)
        left, _ = remainder(table, HELD[name].get("given"), HELD[name].get("batch"), regularize)
        u, sigma, _ = np.linalg.svd(left)
        assert_close(modes.sigma, sigma[:3])
        assert_close(abs(modes.f * row_roots(table, regularize[0])), abs(u[:, :3]), atol=1e-7)
        assert_close(modes.summary("site").inertia_share * modes.total_inertia, (left**2).sum(1))
        assert_close(modes.summary("y").inertia_share * modes.total_inertia, (left**2).sum(0))
        assert_close(modes.inertia_parts.sum(), np.sum(plain_cdm(table, regularize) ** 2))
        assert_close(modes.project(x=table, **HELD[name]), modes.f, atol=1e-7)


@pytest.mark.parametrize("name", HELD)
def test_all_modes_hold_all_that_is_left(name):
    modes = fit(name)
    assert modes.sigma[-1] > 1e-3
    assert_close(np.sum(modes.sigma**2), modes.total_inertia)
    assert_close(modes.squared_correlations("site").sum("mode"), 1)
    with pytest.raises(ValueError, match="beyond the controls"):
        fit(name, n_modes=modes.n_modes + 1)


@pytest.mark.parametrize("name", HELD)
def test_side_information_of_rows_and_columns(name):
    variables = MEADOWS[["Moisture", "Manure"]].astype(float)
    traits = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3)), PLANTS.columns)
    left, held = remainder(PLANTS, HELD[name].get("given"), HELD[name].get("batch"))
    rows = np.linalg.qr(without(row_roots(PLANTS) * variables.values, held))[0]
    roots = row_roots(PLANTS.T)
    columns = np.linalg.qr(without(roots * traits.values, roots))[0]
    for bases, matrix in [
        ({"x_basis": Side(variables)}, rows.T @ left),
        ({"y_basis": Side(traits)}, left @ columns),
        ({"x_basis": Side(variables), "y_basis": Side(traits)}, rows.T @ left @ columns),
    ]:
        modes = fit(name, **bases)
        assert_close(modes.sigma, np.linalg.svd(matrix, compute_uv=False))
    assert modes.arrows.shape == (5, 2)
    known = MEADOWS.assign(**variables)
    assert_close(modes.transform(x=known), modes.f)
    assert_close(modes.transform(x=variables, given=MEADOWS), modes.transform(x=PLANTS.index))


def test_side_information_that_a_control_determines_is_named_and_adds_nothing():
    with pytest.warns(mp.DataWarning, match="side information 'pH' is determined by 'pH'"):
        modes = mp.decompose(COVER, x_basis=Side(SOIL[["Al", "pH"]]), given=SOIL.pH)
    assert_close(modes.f, mp.decompose(COVER, x_basis=Side(SOIL.Al), given=SOIL.pH).f)


def test_batches_condition_what_they_would_as_controls():
    as_batch, as_control = (mp.decompose(PLANTS, **{o: MEADOWS.Use}) for o in ("batch", "given"))
    assert_close(as_batch.inertia_parts, as_control.inertia_parts)


def test_under_controls_a_site_without_counts_is_placed_by_its_variables_alone():
    modes = mp.decompose(COVER[:20], x_basis=Side(SOIL[["Al", "P"]]), given=SOIL.pH)
    assert modes.f.indexes["site"].equals(COVER.index[:20])
    placed = modes.transform(x=SOIL[["Al", "P"]][15:], given=SOIL[::-1])
    assert_close(placed[:5], modes.f[15:])


def test_one_batch_is_the_plain_fit():
    modes, plain = mp.decompose(PLANTS, batch=["a"] * 20), mp.decompose(PLANTS)
    xr.testing.assert_allclose(modes.to_dataset(), plain.to_dataset())


def test_a_batch_is_removed_from_blood_cells_and_their_types_stay():
    (counts, cells), rng = mp.datasets.pbmc(), np.random.default_rng(0)
    batch = rng.integers(2, size=700)
    table = rng.binomial(counts, np.exp(-abs(0.8 * rng.normal(size=(2, 765))))[batch])

    def accuracies(**options):
        modes = mp.decompose(sparse.csr_array(table), n_modes=15, **options)
        points = modes.coordinates("x", scaling="principal").values
        votes = KNeighborsClassifier(15)
        return [votes.fit(points, own).score(None, own) for own in (batch, cells.type.cat.codes)]

    assert accuracies()[0] > 0.95
    of_batch, of_type = accuracies(batch=batch)
    assert of_batch <= 0.62
    assert of_type >= 0.79


@pytest.mark.parametrize("option", ["given", "batch"])
def test_a_large_table_stays_sparse(option):
    x, y = sparse_records(60_000, (3000, 2000))
    table, labels = mp.count(x, y), np.arange(3000) % 4 == 0
    labels = pd.Series(labels)[table.px["x"].values]
    calls = [
        lambda: mp.decompose(table, n_modes=3, regularize=1, **{option: labels}),
        lambda: mp.decompose(x, y, n_modes=3, regularize=1, given=x % 4 == 0),
    ]
    for call in calls:
        call()  # which compiles
        tracemalloc.start()
        modes = call()
        repr(modes), modes.summary("x")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 8 * np.prod(table.shape) / 3


@pytest.mark.parametrize("regularize", [0, 1])
def test_controls_of_records_with_many_labels_agree_with_the_dense_fit(regularize, monkeypatch):
    x, y = sparse_records(shape=(300, 260))
    given = pd.DataFrame({"a": (x + y) % 3 == 0, "b": np.cos(x) + np.arange(len(x)) % 5})
    options = {"given": given, "n_modes": 3, "regularize": regularize}
    dense = mp.decompose(x, y, **options)
    monkeypatch.setattr("modalprob.methods.pair.restricted._MOST_DENSE_CELLS", 10)
    found = mp.decompose(x, y, solver="krylov", tol=1e-9, **options)
    xr.testing.assert_allclose(found.to_dataset(), dense.to_dataset(), atol=1e-6)
    assert_close(found.total_inertia, dense.total_inertia)
    assert_close(*(own.transform(x=x, given=given) for own in (found, dense)), atol=1e-6)


class TestCosines:
    def test_are_of_the_whole_distance_for_a_table_or_its_records(self):
        table = PLANTS.sort_index(axis=1)
        cells, cdm = table.stack(), plain_cdm(table)
        site, species = (cells.index.get_level_values(i).repeat(cells) for i in (0, 1))
        for data in (table,), (site, species):
            modes = mp.decompose(*data, x_basis=Side(MEADOWS[["A1"]]))
            u, v = row_roots(table) * modes.f.values, row_roots(table.T) * modes.g.values
            for variable, rows, axis in ("x", cdm, v), ("y", cdm.T, u):
                expected = (rows @ axis) ** 2 / np.sum(rows**2, axis=1, keepdims=True)
                assert_close(modes.squared_correlations(variable), expected)

    @pytest.mark.parametrize("options", [{"y_basis": "spline"}, {"given": "parity"}])
    def test_beside_curves_or_controls_they_are_of_the_fit_without_side_information(self, options):
        houses = mp.datasets.ames()
        x, y = houses.House_Style, houses.Year_Built if "y_basis" in options else houses.Foundation
        options = {"given": houses.Central_Air} if "given" in options else options
        everything = pd.get_dummies(x.drop_duplicates()).set_axis(x.unique()) * 1.0
        free = mp.decompose(x, y, **options)
        whole, part = (
            mp.decompose(x, y, x_basis=Side(known), **options)
            for known in (everything, everything.iloc[:, :1])
        )
        assert_close(whole.squared_correlations("x").sum("mode"), 1)
        assert_close(part.summary().table_share, part.sigma**2 / free.total_inertia)
        assert 0.01 < part.squared_correlations("x").mean() < 0.9

    def test_with_batches_they_are_of_the_distance_from_the_batch(self):
        modes, cdm = fit("batch", n_modes=2), batched_cdm(PLANTS, MEADOWS.Management)
        along = cdm.T @ (row_roots(PLANTS) * modes.f.values)
        assert_close(modes.squared_correlations("y"), along**2 / np.sum(cdm**2, axis=0)[:, None])


COUNTED = mp.count(np.arange(40) % 8, np.arange(40) % 3)
SORTED = MEADOWS.A1.reset_index(drop=True).sort_values()


class TestInput:
    expected = fit("both", n_modes=2)

    def check(self, table, given, batch, **options):
        modes = mp.decompose(table, given=given, given_basis="linear", batch=batch, **options)
        assert_close(modes.sigma[:2], self.expected.sigma)

    def test_rows_match_by_label_or_else_by_position(self):
        self.check(PLANTS, MEADOWS.A1[::-1], MEADOWS.Management.sample(frac=1, random_state=0))
        self.check(PLANTS, MEADOWS.A1.to_numpy(), list(MEADOWS.Management))
        self.check(PLANTS, MEADOWS[["A1"]].to_xarray(), MEADOWS.Management.to_dict())
        more = pd.concat([MEADOWS, MEADOWS.rename(lambda site: site + 100)])
        self.check(mp.Joint.from_table(PLANTS), more.A1, more.Management)

    def test_a_table_without_labels_takes_any_index_in_order(self):
        self.check(sparse.csr_array(PLANTS), MEADOWS.A1, MEADOWS.Management.rename(str))

    def test_there_may_be_more_further_rows_than_counts(self):
        more = MEADOWS.reindex(range(1000))
        self.check(PLANTS, more.A1, more.Management)

    def test_names_are_coordinates_or_levels(self):
        coords = {name: ("site", MEADOWS[name].to_numpy()) for name in ("A1", "Management")}
        self.check(xr.DataArray(PLANTS).assign_coords(coords), ["A1"], "Management")
        levels = PLANTS.set_index([MEADOWS.A1, MEADOWS.Management], append=True)
        self.check(levels, "A1", "Management")

    def test_rows_that_are_pruned_or_empty_need_no_values(self):
        table = pd.concat([pd.DataFrame(0, [99], PLANTS.columns), PLANTS]).rename_axis("site")
        self.check(table, [np.nan, *MEADOWS.A1], [None, *MEADOWS.Management], min_count=(1, 0))
        self.check(mp.Joint.from_table(table), MEADOWS.A1, MEADOWS.Management)

    @pytest.mark.parametrize(
        ("options", "error", "message"),
        [
            ({"given": MEADOWS.A1.reset_index(drop=True)}, ValueError, "no value for .* 20. Its"),
            ({"given": MEADOWS.A1.values[1:]}, ValueError, "19 values, but the table has 20 rows"),
            ({"given": MEADOWS.A1.mask(MEADOWS.A1 > 11)}, ValueError, "missing for 1 row.*: 15"),
            ({"given": "depth"}, ValueError, "not a variable of the table's rows"),
            ({"given": MEADOWS.index.astype(str)}, ValueError, "nothing is left of the 20 rows"),
            ({"x": COUNTED, "batch": pd.Series(np.arange(40) % 2)}, ValueError, "40 values"),
            ({"x": PLANTS.values, "given": SORTED}, ValueError, "looks like shuffled row numbers"),
            ({"x_basis": Side(MEADOWS.Use.mask(MEADOWS.A1 > 11))}, ValueError, "gaps in 'Use"),
            ({"x_basis": Side(MEADOWS.A1.rename(str))}, ValueError, "its own labels are '1', '2'"),
            ({"batch": ["a"] * 19 + ["b"]}, ValueError, "only one row: 'b'"),
            ({"batch": MEADOWS.Use, "given": MEADOWS.Use}, ValueError, "both a control and"),
            ({"batch": MEADOWS.Use, "x_basis": Side(MEADOWS.Use)}, ValueError, "determined by"),
            ({"batch": MEADOWS.Use, "px": [1] * 20}, TypeError, "cannot be combined with batch="),
            ({"batch": MEADOWS.Use, "min_count": 25, "rare": "pool"}, ValueError, "Pooled rows"),
            ({"batch": list("ab"), "x": list("ab"), "y": list("ab")}, TypeError, "mp.count"),
            ({"x": PLANTS - PLANTS.mean()}, ValueError, "pass the raw counts"),
            ({"x": object()}, TypeError, "A table must be a DataArray"),
            ({"x_basis": Side(MEADOWS.A1.astype(str))}, TypeError, "make it a categorical"),
        ],
    )
    def test_bad_input(self, options, error, message):
        with pytest.raises(error, match=message):
            mp.decompose(**{"x": PLANTS} | options)

    @pytest.mark.parametrize(
        "call",
        [
            mp.Modes.reconstruct,
            mp.posterior,
            mp.local.attributes,
            mp.learn.Recommender().fit,
            lambda modes: mp.uncertainty.held_out(modes, PLANTS),
        ],
    )
    def test_what_would_ignore_the_batches_refuses(self, call):
        with pytest.raises(ValueError, match="batch"):
            call(fit("batch"))


class TestLabelsAsSideInformation:
    modes = mp.decompose(PLANTS, x_basis=Side(MEADOWS[["A1", "Use"]]))

    def test_stand_for_their_indicators(self):
        indicators = pd.get_dummies(MEADOWS[["A1", "Use"]], drop_first=True)
        assert_close(self.modes.f, mp.decompose(PLANTS, x_basis=Side(indicators)).f)
        assert list(self.modes.arrows["feature"][:2]) == ["A1", "Use[Hayfield]"]
        alone, text = mp.decompose(PLANTS, x_basis=Side(MEADOWS.Use)), MEADOWS.Use.astype(str)
        for use in text[::-1], text.to_xarray(), list(text), text.to_dict():
            assert_close(mp.decompose(PLANTS, x_basis=Side(use)).f, alone.f)

    def test_new_rows_need_levels_that_were_fitted(self):
        assert_close(self.modes.transform(x=MEADOWS[:2].astype({"Use": str})), self.modes.f[:2])
        with pytest.raises(ValueError, match="Unknown labels of 'Use': 'Lawn'"):
            self.modes.transform(x=MEADOWS[:2].assign(Use="Lawn"))

    def test_an_identifier_gets_a_warning(self):
        with pytest.warns(mp.DataWarning, match="'name' .* explains everything"):
            mp.decompose(PLANTS, x_basis=Side(MEADOWS.assign(name=list("abcdefghijklmnopqrst"))))

    def test_a_level_without_counts_gives_no_features(self):
        more = pd.concat([MEADOWS, MEADOWS[:1].assign(Use="Lawn").set_axis([99])])
        assert_close(mp.decompose(PLANTS, x_basis=Side(more[["A1", "Use"]])).f, self.modes.f)


class TestNewRows:
    modes = fit("both", n_modes=2)

    def test_one_value_stands_for_all_and_one_row_needs_no_frame(self):
        rows = MEADOWS.index[MEADOWS.Management == "NM"]
        found = self.modes.project(x=PLANTS.loc[rows], given=MEADOWS, batch="NM")
        assert_close(found, self.modes.f.sel(site=rows))
        for given in MEADOWS.loc[1], {"A1": 2.8}, 2.8:
            found = self.modes.project(x=PLANTS.loc[1], given=given, batch="SF")
            assert_close(found, self.modes.f.sel(site=1))

    def test_new_columns_need_no_controls(self):
        assert_close(fit("given").project(y=PLANTS), fit("given").g)

    @pytest.mark.parametrize(
        ("options", "message"),
        [
            ({"batch": "XX"}, "Unknown labels of 'Management': 'XX'.*fit again"),
            ({"batch": None}, "Pass batch=, with labels among 'BF'"),
            ({"given": None}, "holds 'A1' fixed"),
            ({"given": MEADOWS.A1.rename("depth")}, "holds 'A1' fixed"),
            ({"given": MEADOWS[:5]}, "no value for these rows"),
            ({"x": None, "y": PLANTS, "given": None, "batch": None}, "only new rows"),
        ],
    )
    def test_bad_input(self, options, message):
        with pytest.raises(ValueError, match=message):
            self.modes.project(**{"x": PLANTS} | HELD["both"] | options)
