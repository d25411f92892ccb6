"""A refit under whole-number weights is a fit of the records repeated that often."""

import pickle

import numpy as np
import pandas as pd
import pytest

import modalprob as mp
from modalprob.methods.result import fit_of
from tests.support import assert_close

N = 400
rng = np.random.default_rng(0)
hidden = rng.standard_normal(N)
DATA = pd.DataFrame({name: hidden + rng.standard_normal(N) for name in ("u", "v", "w")}).clip(-2, 2)
DATA["a"] = np.digitize(hidden + rng.standard_normal(N), [-1, -0.3, 0.3, 1])
DATA["b"] = np.array(list("pqrs"))[np.digitize(hidden + rng.standard_normal(N), [-1, 0, 1])]
DATA["survey"] = rng.uniform(0.5, 2, N)
FIELD = hidden[:, None] + rng.standard_normal((N, 9)) * np.arange(1, 10)
TIMES = rng.integers(0, 4, N)

SPLINE = mp.bases.Spline(knots=[-0.5, 0.5], trim=0)
BINS = mp.bases.Bins(edges=[-2, -1, 0, 1, 2])
KNOWN = mp.bases.SideInformation(pd.DataFrame(rng.standard_normal((6, 2))))
MIXED = {"u": SPLINE, "v": BINS}

TABLES = {
    "plain": {},
    "regularised": {"regularize": (1, 0.5)},
    "iterative": {"solver": "krylov", "tol": 1e-10},
    "side information": {"x_basis": KNOWN, "regularize": 0.3},
    "known marginals": {"px": [0.25, 0.15, 0.2, 0.15, 0.25]},
}
PAIRS = {
    "splines": lambda d: mp.decompose(d.u, d.v, x_basis=SPLINE, y_basis=SPLINE, n_modes=2),
    "periodic": lambda d: mp.decompose(d.u, d.b, x_basis=mp.bases.Periodic(5, n_knots=4)),
    "spline and bins": lambda d: mp.decompose(d.u, d.v, x_basis=SPLINE, y_basis=BINS),
    "side information": lambda d: mp.decompose(d.a, d.u, x_basis=KNOWN, y_basis="linear"),
    "weighted": lambda d: mp.decompose(d.b, d.u, y_basis=SPLINE, weights=d.survey, regularize=1),
}
MANY = {
    "joint": {},
    "weighted": {"weights": "survey"},
    "supplementary": {"supplementary": ["u", "b"]},
    "pairs": {"method": "pairs", "per_pair": 1},
}
FIELDS = {
    "plain": (N, {}),
    "ridge": (N, {"ridge": (2, 5), "x_weights": [1, 2, 3, 4]}),
    "known covariance": (N, {"x_covariance": 1 + np.diag([1.0, 4, 9, 16])}),
    "wide": (7, {"ridge": 30}),
}


def repeated(data):
    return data.iloc[np.repeat(np.arange(len(data)), TIMES[: len(data)])]


def refit(result, weights):
    return type(result)(fit_of(result).refit(weights))


def assert_same_up_to_sign(found, expected):
    found, expected = np.asarray(found), np.asarray(expected)
    assert_close(found * np.sign(np.sum(found * expected, axis=0)), expected, atol=1e-7)


@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize("name", TABLES)
def test_tables_whose_records_are_their_cells(name):
    cells = DATA.groupby(["a", "b"]).size().reset_index(name="n")
    modes = mp.decompose(DATA.a, DATA.b, n_modes=2, **TABLES[name])
    x, y = (v.alphabet.labels[v.values] for v in fit_of(modes).records.variables)
    cells = cells.set_index(["a", "b"]).loc[list(zip(x, y, strict=True))].reset_index()
    records = cells.iloc[np.repeat(cells.index, cells.n * TIMES[: len(cells)])]
    expected = mp.decompose(records.a, records.b, n_modes=2, **TABLES[name])
    found = refit(modes, TIMES[: len(cells)])
    assert abs(found.sigma - modes.sigma).max() > 0.01
    for part in "sigma", "f", "g", "px", "py", "total_inertia":
        assert_close(getattr(found, part), getattr(expected, part), atol=1e-7)


@pytest.mark.parametrize("name", PAIRS)
def test_continuous_variables(name):
    modes, expected = PAIRS[name](DATA), PAIRS[name](repeated(DATA))
    found = refit(modes, TIMES)
    assert_close(found.sigma, expected.sigma)
    for side, variable in zip("xy", modes.dims, strict=True):
        new = {side: DATA[variable]}
        assert_same_up_to_sign(found.transform(**new), expected.transform(**new))


@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize("name", MANY)
def test_many_variables(name):
    data = DATA[["a", "b", "u", "v", *["survey"] * (name == "weighted")]]
    modes, expected = (
        mp.decompose_many(records, n_modes=2, bases=MIXED, **MANY[name])
        for records in (data, repeated(data))
    )
    found = refit(modes, TIMES)
    pd.testing.assert_frame_equal(found.summary(), expected.summary(), atol=1e-10)
    assert_same_up_to_sign(found.transform(data), expected.transform(data))
    assert_close(abs(found.features["b"]), abs(expected.features["b"]), atol=1e-7)


@pytest.mark.parametrize("name", FIELDS)
def test_fields(name):
    n, options = FIELDS[name]
    field = pd.DataFrame(FIELD[:n]).mask(np.arange(n)[:, None] + np.arange(9) == 1)  # two gaps
    fit, expected = (
        mp.cca(samples.iloc[:, :4], samples.iloc[:, 4:], n_modes=2, **options)
        for samples in (field, repeated(field))
    )
    found = refit(fit, TIMES[:n])
    assert found.n_samples == expected.n_samples
    for part in "sigma", "f", "g", "x_patterns":
        assert_close(getattr(found, part), getattr(expected, part), atol=1e-8)


def test_the_bases_stay_those_of_the_fit():
    modes = mp.decompose(DATA.u, DATA.v, y_basis="bins")
    found = refit(modes, DATA.u < 1)
    assert found.f.indexes["u"].equals(modes.f.indexes["u"])
    assert found.g.indexes["v"].equals(modes.g.indexes["v"])
    assert found.px[found.f.u > 1.1].sum() == 0


def test_weights_that_leave_fewer_modes_give_fewer(modes):
    rows = fit_of(modes).records.variables[0].values
    assert refit(modes, rows < 2).n_modes == 1


@pytest.mark.parametrize("weights", [np.ones(3), np.zeros(20), -np.ones(20), np.full(20, np.nan)])
def test_bad_weights_are_refused(modes, weights):
    with pytest.raises(ValueError, match="weight"):
        fit_of(modes).refit(weights)


def test_later_changes_to_the_data_do_not_reach_the_fit():
    x, y, weights = FIELD[:, :4].copy(), FIELD[:, 4:].copy(), DATA.survey.to_numpy().copy()
    results = mp.cca(x, y), mp.decompose(x[:, 0], y[:, 0], weights=weights)
    x[:], weights[:] = x[::-1], 1
    for result in results:
        assert_close(refit(result, np.ones(N)).sigma, result.sigma)


def test_records_are_neither_saved_nor_pickled_nor_kept_past_the_limit(tmp_path, monkeypatch):
    modes = mp.decompose(DATA.u, DATA.v)
    modes.save(tmp_path / "modes.nc")
    copies = [mp.load(tmp_path / "modes.nc"), pickle.loads(pickle.dumps(modes))]
    monkeypatch.setattr("modalprob.inputs.records.MOST_BYTES_KEPT", 16 * N - 1)
    for result in *copies, mp.decompose(DATA.u, DATA.v):
        assert_close(result.transform(x=[0.3]), modes.transform(x=[0.3]))
        with pytest.raises(ValueError, match="does not have its records"):
            refit(result, TIMES)


@pytest.mark.parametrize("name", ["regularised", "iterative", "side information"])
def test_a_saved_table_replays_its_recipe(name, tmp_path):
    modes = mp.decompose(DATA.a, DATA.b, **TABLES[name])
    modes.save(tmp_path / "modes.nc")
    weights = TIMES[: modes.joint.n_cells]
    found, expected = refit(mp.load(tmp_path / "modes.nc"), weights), refit(modes, weights)
    assert found.solver == expected.solver
    assert_close(found.f, expected.f)


def test_every_recipe_is_saved_whole(tmp_path):
    settings = {"n_modes": 2, "solver": "ace", "tol": 1e-7, "max_iter": 900, "seed": 2**70}
    results = [
        mp.decompose(DATA.a, DATA.b, **TABLES["known marginals"], **settings),
        mp.decompose_many(DATA[["a", "b", "u"]], **MANY["pairs"], **settings),
        mp.decompose_many(DATA[["a", "b", "u"]], supplementary="b", **settings),
        mp.cca(FIELD[:, :4], FIELD[:, 4:], **FIELDS["ridge"][1], **settings),
        mp.cca(FIELD[:, :4], FIELD[:, 4:], **FIELDS["known covariance"][1], **settings),
    ]
    for result in results:
        result.save(tmp_path / "fit.nc")
        found, expected = fit_of(mp.load(tmp_path / "fit.nc")).recipe, fit_of(result).recipe
        assert type(found) is type(expected)
        np.testing.assert_equal(vars(found), vars(expected))
