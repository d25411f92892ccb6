"""Bases that users write."""

import pickle
import sys

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import modalprob as mp
from tests.support import ROOT, assert_close

rng = np.random.default_rng(0)
X = 2000 + 10 * rng.standard_normal(600)
DATA = pd.DataFrame({"year": X, "y": (X - 2000) ** 2 + 60 * rng.standard_normal(600)})
DATA["label"] = pd.qcut(DATA.y + 100 * rng.standard_normal(600), 3, labels=False)
CUBIC = mp.bases.Spline(n_knots=0, trim=0)


class Powers:
    def __init__(self, degree=3):
        self.degree = degree

    def fit(self, values, weights):
        self.centre = np.average(values, weights=weights)
        return self

    def evaluate(self, values):
        return (values[:, None] - self.centre) ** np.arange(self.degree + 1)

    def to_dataset(self):
        return xr.Dataset({"centre": self.centre}, attrs={"degree": self.degree})

    @classmethod
    def from_dataset(cls, dataset):
        basis = cls(dataset.attrs["degree"])
        basis.centre = dataset.centre.item()
        return basis


class Given:
    def __init__(self, function):
        self.evaluate = function

    def fit(self, values, weights):
        return self


def fit_pair(basis, data=DATA, **options):
    return mp.decompose(data.year, data.y, x_basis=basis, y_basis=basis, n_modes=2, **options)


@pytest.mark.parametrize("weights", [None, rng.uniform(0, 2, 600)])
def test_powers_span_what_a_spline_without_knots_spans(weights):
    basis = Powers()
    found, expected = fit_pair(basis, weights=weights), fit_pair(CUBIC, weights=weights)
    assert_close(found.sigma, expected.sigma)
    assert_close(found.f, expected.f, atol=1e-8)
    assert_close(found.transform(y=DATA.y), expected.transform(y=DATA.y), atol=1e-8)
    assert "Powers, 4 functions" in repr(found)
    assert not hasattr(basis, "centre")
    assert len(found.plot.features().lines) > 2


@pytest.mark.parametrize("options", [{}, {"method": "pairs"}, {"supplementary": "year"}])
@pytest.mark.filterwarnings("ignore:Mode . is dominated by a few records")  # cubics of a skewed y
def test_among_many_variables(options):
    data = DATA.assign(year=DATA.year.mask(DATA.index % 9 == 0))
    found, expected = (
        mp.decompose_many(data, n_modes=2, bases={"year": basis, "y": basis}, **options)
        for basis in (Powers(), CUBIC)
    )
    assert_close(found.features["year"], expected.features["year"], atol=1e-7)
    assert_close(found.transform(data.dropna()), expected.transform(data.dropna()), atol=1e-7)


def test_in_chunks_and_in_an_encoder():
    expected = fit_pair(Powers())
    assert_close(fit_pair(Powers(), DATA.to_xarray().chunk(170)).f, expected.f, atol=1e-8)
    encoder = mp.learn.ModalEncoder(bases=Powers(), y_basis=Powers()).fit(DATA[["year"]], DATA.y)
    scores = pickle.loads(pickle.dumps(encoder)).transform(DATA[["year"]])
    assert_close(scores, expected.transform(x=DATA.year, scaling="principal"), atol=1e-8)


def test_offsets_units_and_redundant_functions_change_nothing():
    awkward = Given(lambda v: np.column_stack([1e9 + v, 1e-12 * v, np.full(len(v), 0.1), v * 0]))
    assert_close(fit_pair_once(awkward).sigma, fit_pair_once("linear").sigma, atol=1e-7)


def fit_pair_once(basis):
    return mp.decompose(DATA.y, DATA.label, x_basis=basis, n_modes=1)


def test_the_bundled_bases_follow_the_protocol():
    values, weights = np.linspace(0, 1, 50), np.ones(50)
    for basis in mp.bases.Bins(), mp.bases.Spline(), mp.bases.Periodic(1), mp.bases.Linear():
        assert isinstance(basis, mp.bases.Basis)
        fitted = basis.fit(values, weights)
        again = type(fitted).from_dataset(fitted.to_dataset())
        assert_close(again.evaluate(values).sum(axis=1), weights)
        assert abs(again.evaluate(values) - fitted.evaluate(values)).max() == 0


@pytest.mark.parametrize(
    ("basis", "error", "message"),
    [
        (Powers, TypeError, "instance of a mp.bases.Basis"),
        (Given(np.sin), ValueError, "Given.evaluate must return a row for each of 600 values"),
        (Given(lambda v: np.where(v > 0, v, np.nan)[:, None]), ValueError, "not finite at"),
        (Given(lambda v: np.ones((len(v), 2))), ValueError, "constant over its records"),
        (type("Forgetful", (), {"fit": lambda *_: None})(), TypeError, "must return the fitted"),
    ],
)
def test_a_faulty_basis_is_named(basis, error, message):
    with pytest.raises(error, match=message):
        fit_pair_once(basis)


def test_counting_refuses_it():
    with pytest.raises(ValueError, match="'year' has Powers"):
        mp.count(DATA.year, DATA.label, x_basis=Powers())


def test_saving_and_loading(tmp_path):
    modes, path = fit_pair(Powers()), tmp_path / "modes.nc"
    modes.save(path)
    with xr.open_datatree(path) as tree:
        assert tree.attrs["modalprob_format"] == 2
    without = mp.load(path)
    xr.testing.assert_identical(without.to_dataset(), modes.to_dataset())
    with pytest.raises(ValueError, match=r"mp.load\(path, bases=\[Powers\]\)"):
        without.transform(x=[2001.5])
    without.save(path)
    assert_close(mp.load(path, bases=[Powers]).transform(x=X), modes.transform(x=X), atol=0)
    with pytest.raises(TypeError, match="list of classes"):
        mp.load(path, bases=[Powers()])
    with pytest.raises(TypeError, match="Given needs a method to_dataset"):
        fit_pair_once(Given(lambda v: v[:, None])).save(path)


def test_loading_imports_nothing_that_the_file_names(tmp_path, monkeypatch):
    (tmp_path / "named_in_file.py").write_text("class Powers: ...")
    monkeypatch.syspath_prepend(tmp_path)
    named = type("named_in_file.Powers", (Powers,), {"__module__": "named_in_file"})
    fit_pair(named()).save(tmp_path / "modes.nc")
    with h5py.File(tmp_path / "modes.nc") as file:
        assert "named_in_file" in str(file["x"].attrs["basis_class"])
    assert mp.load(tmp_path / "modes.nc").n_modes == 2
    assert "named_in_file" not in sys.modules


def test_the_format_2_fixture_opens_whole():
    path = ROOT / "tests/data/format_2/own_basis.nc"
    loaded, expected = mp.load(path, bases=[Powers]), fit_pair(Powers())
    assert_close(loaded.sigma, expected.sigma)
    assert_close(loaded.transform(x=X), expected.transform(x=X), atol=1e-8)
