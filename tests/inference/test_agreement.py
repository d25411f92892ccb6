"""All methods go through the same drivers, so they treat the same arguments alike."""

from dataclasses import dataclass, field

import numpy as np
import pytest
import xarray as xr

import modalprob as mp
from modalprob.methods.registry import METHODS
from modalprob.methods.result import Result
from modalprob.uncertainty import cross_validate
from tests.methods.fits import DATA, KINDS, N, allow_doubts, cca_of

pytestmark = allow_doubts

FITS = {
    "pair": lambda basis: mp.decompose(DATA.u, DATA.b, x_basis=basis),
    "many": lambda basis: mp.decompose_many(DATA[["u", "a", "b"]], bases={"u": basis}, n_modes=2),
    "additive": lambda basis: mp.ace(DATA[["u", "a", "v"]], "v", bases={"u": basis}),
}


@dataclass
class CountedSpline:
    """Notes how many records it is fitted to. Copies share the list."""

    sizes: list = field(default_factory=list)

    def __deepcopy__(self, memo):
        return self

    def fit(self, values, weights):
        self.sizes.append(round(weights.sum()))
        return mp.bases.Spline(n_knots=4).fit(values, weights)


@pytest.mark.parametrize("method", FITS)
def test_each_fold_places_its_own_knots(method):
    cross_validate(FITS[method](basis := CountedSpline()), n_folds=3)
    assert basis.sizes == [N, *[2 * N // 3] * 3]


@pytest.mark.parametrize("tool", [mp.bootstrap, mp.rank_test, cross_validate])
@pytest.mark.parametrize("method", FITS)
def test_a_mistyped_column_gets_the_same_advice(method, tool):
    with pytest.raises(ValueError, match="groups= names 'schol', but the data has .*'school'"):
        tool(FITS[method]("spline"), data=DATA, groups="schol")


@pytest.mark.parametrize("kind", ["splines", "known marginal", "many", "cca"])
def test_no_values_of_regularize_keep_the_fit_as_it_is(kind):
    fit = cca_of("plain") if kind == "cca" else KINDS[kind](DATA)
    xr.testing.assert_identical(cross_validate(fit, regularize=None), cross_validate(fit))


@pytest.mark.parametrize(
    "tool", [mp.posterior, mp.rank_test, mp.independence_test, mp.uncertainty.noise_floor]
)
def test_the_first_argument_is_x_or_joint(tool, caith):
    expected = xr.DataArray(found) if np.isscalar(found := tool(caith)) else found
    for name in "x", "joint":
        xr.testing.assert_equal(expected, 0 * expected + tool(**{name: caith}))
    for arguments in {}, {"x": caith, "joint": caith}:
        with pytest.raises(TypeError, match="first argument, x, (is missing|was given twice)"):
            tool(**arguments)


def test_every_public_result_is_registered():
    public = (getattr(mp, name) for name in mp.__all__)
    results = {kind for kind in public if isinstance(kind, type) and issubclass(kind, Result)}
    assert results == {method.result for method in METHODS}
