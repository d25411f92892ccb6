"""Weights give the same CCA, and the same inference, in memory and on Dask."""

import dask.dataframe as dd
import numpy as np
import pytest
import xarray as xr

import modalprob as mp
from modalprob.methods.result import fit_of
from tests.methods.fits import DATA, N, allow_doubts, fields_of
from tests.support import assert_close

pytestmark = allow_doubts

X, Y = (
    xr.DataArray(f.values, dims=["time", d]) for f, d in zip(fields_of("plain"), "pq", strict=True)
)
X = X.where((X.time % 50 != 3) | (X.p > 0))
WEIGHTS = xr.DataArray(1e6 * DATA.survey.values * (np.arange(N) >= 120), dims="time")
LAZY = X.chunk(time=100), Y.chunk(time=70)


@pytest.mark.parametrize("options", [{}, {"ridge": 2}, {"given": DATA.c.values}])
@pytest.mark.parametrize("weights", [WEIGHTS, WEIGHTS.values, WEIGHTS.chunk(90)])
def test_the_fit(weights, options):
    options = options | {"given_basis": "categorical"} if "given" in options else options
    expected, found = (mp.cca(*pair, weights=weights, **options) for pair in [(X, Y), LAZY])
    xr.testing.assert_allclose(found.to_dataset(), expected.to_dataset())
    assert found.n_samples == expected.n_samples
    assert repr(found).split("solver")[0] == repr(expected).split("solver")[0]


def test_frames_and_named_coordinates():
    frame = dd.from_pandas(DATA, 5)
    found = mp.cca(frame[["u", "a"]], frame[["v", "w"]], weights=frame.survey)
    assert_close(found.f, mp.cca(DATA[["u", "a"]], DATA[["v", "w"]], weights=DATA.survey).f)
    named = mp.cca(LAZY[0].assign_coords(w=WEIGHTS), LAZY[1], weights="w")
    assert_close(named.sigma, mp.cca(X, Y, weights=WEIGHTS).sigma)


def test_inference():
    fit, loaded = (
        mp.cca(X, Y, weights=WEIGHTS, n_modes=1),
        mp.cca(*LAZY, weights=WEIGHTS, n_modes=1),
    )
    expected, found = mp.bootstrap(fit), mp.bootstrap(loaded, data=LAZY, weights=WEIGHTS)
    assert_close(found.sigma.std(), expected.sigma.std(), rtol=0.15)
    scores = (mp.uncertainty.held_out(fit, *pair, weights=WEIGHTS) for pair in [(X, Y), LAZY])
    xr.testing.assert_allclose(*scores)


@pytest.mark.parametrize(
    ("weights", "message"),
    [(0 * WEIGHTS, "weight zero"), (-WEIGHTS, "not negative"), (WEIGHTS[:-1], "time|lengths")],
)
def test_bad_weights(weights, message):
    with pytest.raises(ValueError, match=message):
        mp.cca(*LAZY, weights=weights)


@pytest.mark.parametrize("scale", [1e-170, 1e170])
def test_the_scale_of_the_weights_does_not_matter(scale):
    found, expected = mp.cca(*LAZY, weights=scale * WEIGHTS), mp.cca(X, Y, weights=WEIGHTS)
    assert_close(found.f, expected.f)
    assert_close(*(fit_of(fit).sample.sum_squared_weights for fit in (found, expected)), 1e-8)


@pytest.mark.parametrize("pair", [(X, Y), LAZY])
def test_wilks_test_warns_of_uneven_weights(pair, recwarn):
    mp.cca(*pair, weights=np.full(N, 7.0)).wilks_test()
    assert not recwarn
    with pytest.warns(mp.ApproximationWarning, match="Use mp.rank_test"):
        mp.cca(*pair, weights=WEIGHTS).wilks_test()
