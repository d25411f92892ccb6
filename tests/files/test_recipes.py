"""A fit's recipe survives saving, and is replayed faithfully."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import modalprob as mp
from modalprob.methods.result import fit_of

RNG = np.random.default_rng(0)
U = RNG.normal(size=400)
A, B = np.digitize(U, [-1, 0, 1]), np.digitize(U + RNG.normal(size=400), [-1, 0, 1])
SIDE = pd.DataFrame(RNG.normal(size=(5, 2)), columns=["p", "q"])


class Powers:
    def __init__(self, dim="power"):
        self.dim, self.powers = dim, np.arange(1, 6)

    def fit(self, values, weights):
        return self

    def evaluate(self, values):
        return values[:, None] ** self.powers

    def to_dataset(self):
        return xr.Dataset(coords={self.dim: self.powers}, attrs={"dim": self.dim})

    @classmethod
    def from_dataset(cls, dataset):
        basis = cls(dataset.attrs["dim"])
        basis.powers = dataset[basis.dim].values
        return basis


def reloaded(result, folder, **options):
    result.save(folder / "fit.nc")
    return mp.load(folder / "fit.nc", **options)


@pytest.mark.parametrize(
    "options",
    [{"regularize": 1}, {"x_basis": mp.bases.SideInformation(SIDE)}, {"max_iter": 10**30}],
)
def test_a_loaded_table_is_refitted_as_its_repeated_records(options, tmp_path):
    fit = fit_of(reloaded(mp.decompose(A, B, **options), tmp_path))
    refitted = fit.refit(np.full(len(fit.records), 2))
    repeated = fit_of(mp.decompose(np.tile(A, 2), np.tile(B, 2), **options))
    np.testing.assert_allclose(refitted.sigma, repeated.sigma)
    assert refitted.sample == refitted.crosstab.sample == repeated.sample


def test_cells_of_weights_are_not_counted_as_records():
    fit = fit_of(mp.decompose(A, B, weights=np.exp(U / 9)))
    assert fit.refit(np.ones(len(fit.records))).sample.n_records is None


def test_a_refit_keeps_its_own_copy_of_the_weights():
    weights = np.ones(len(U))
    refitted = fit_of(mp.decompose(U, B)).refit(weights)
    weights[:] = 2
    assert (refitted.records.weights == 1).all()


@pytest.mark.parametrize("dim", ["power", "mode", "side", "sweep"])
def test_a_basis_may_name_its_dimensions_as_results_do(dim, tmp_path):
    modes = mp.decompose(U, B, x_basis=Powers(dim), solver="ace")
    saved_twice = reloaded(reloaded(modes, tmp_path), tmp_path, bases=[Powers])
    xr.testing.assert_identical(saved_twice.transform(x=U), modes.transform(x=U))


def test_a_class_that_cannot_read_its_basis_is_blamed_and_not_the_file(tmp_path, monkeypatch):
    modes = mp.decompose(U, B, x_basis=Powers())
    monkeypatch.setattr(Powers, "from_dataset", lambda dataset: dataset["degree"])
    with pytest.raises(TypeError, match="Powers.from_dataset could not read the saved basis"):
        reloaded(modes, tmp_path, bases=[Powers])
