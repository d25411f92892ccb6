"""Small maps are made by NumPy, and agree with those of the kernels."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import modalprob as mp

pytestmark = pytest.mark.filterwarnings("ignore::modalprob.DataWarning")


def awkward_series(seed):
    """Series with ties, few levels, rare values, gaps, and nothing at all."""
    rng = np.random.default_rng(seed)
    values = rng.standard_normal((60, 90)) * rng.choice([0.3, 1, 3, 100], (60, 1))
    values[:40] = values[:40].round() / rng.choice([1, 2], (40, 1))
    values[
        rng.random(values.shape) < rng.choice([0, 0.2, 0.97, 1], (60, 1), p=[0.5, 0.3, 0.1, 0.1])
    ] = np.nan
    return xr.DataArray(values, dims=["cell", "time"])


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("basis", [None, "dtype", "categorical", mp.bases.Bins(n_bins=7)])
def test_both_routes_agree(basis, is_weighted, monkeypatch):
    x = awkward_series(0)
    y = x.round() ** 2 + awkward_series(1).fillna(0).clip(-1, 1)
    weights = (x.time % 4 / 2) if is_weighted else None

    def measure():
        frame, options = x[::5].to_dataset("cell"), {"weights": weights, "bases": basis}
        return mp.dependence(x, y, "time", **options), mp.dependence(frame, x.time % 3, **options)

    found = measure()
    monkeypatch.setattr("modalprob.core.arrays.KERNEL_THRESHOLD", 1)
    for small, large in zip(found, measure(), strict=True):
        xr.testing.assert_allclose(small, large.reindex_like(small), atol=1e-7)


def test_lags_doubt_a_series_that_runs_backwards():
    series = pd.Series(np.random.default_rng(0).normal(size=99), pd.date_range("2000", periods=99))
    with pytest.warns(mp.DataWarning, match="does not rise evenly"):
        mp.maximal_correlation(series[::-1], series[::-1], lags=[2])
