"""All methods go through the same drivers, so they treat the same arguments alike."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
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
@pytest.mark.parametrize("data", [DATA, DATA.to_xarray()])
def test_a_mistyped_column_gets_the_same_advice(method, tool, data):
    with pytest.raises(ValueError, match="groups= names 'schol', but the data has .*'school'"):
        tool(FITS[method]("spline"), data=data, groups="schol")


@pytest.mark.parametrize("method", FITS)
def test_the_design_may_name_coordinates(method):
    draw = partial(mp.bootstrap, FITS[method]("spline"), weights="survey", groups="school", draws=9)
    dataset = DATA.to_xarray().set_coords(["survey", "school"])
    xr.testing.assert_allclose(draw(data=dataset), draw(data=DATA))


def test_a_variable_may_be_a_coordinate():
    fit, dataset = FITS["pair"]("spline"), DATA.to_xarray().set_coords("u")
    xr.testing.assert_allclose(mp.rank_test(fit, data=dataset), mp.rank_test(fit, data=DATA))


@pytest.mark.parametrize("kind", ["table", "many"])
def test_repeated_records_get_a_warning(kind):
    with pytest.warns(mp.DataWarning, match="1,200 records, but the fit had 600"):
        mp.rank_test(KINDS[kind](DATA), data=pd.concat([DATA, DATA], ignore_index=True))


@pytest.mark.parametrize("method", [mp.decompose, mp.ace, mp.dependence])
def test_knots_must_be_in_the_calendar_of_the_dates(method):
    def fit(dates_calendar, knots_calendar):
        dates, knots = (
            xr.date_range("2001-01-01", periods=N, calendar=c, use_cftime=c != "standard")
            for c in (dates_calendar, knots_calendar)
        )
        x, y = (xr.DataArray(values, dims="t") for values in (dates.values, DATA.u.values))
        basis = mp.bases.Spline(knots=knots[[200, 400]])
        if method is mp.ace:
            return mp.ace({"x": x}, y, bases=basis).sigma
        return method(x, y, x_basis=basis, y_basis="spline")

    fit("360_day", "360_day"), fit("standard", "proleptic_gregorian")
    for calendars in ("360_day", "standard"), ("standard", "360_day"), ("noleap", "360_day"):
        with pytest.raises(ValueError, match=f"calendar '{calendars[1]}', but the variable's"):
            fit(*calendars)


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
