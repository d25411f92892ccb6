"""Held-out scores of a CCA or of partial modes are those of their own transformed features."""

import dask.dataframe as dd
import numpy as np
import pytest
import xarray as xr

import modalprob as mp
from modalprob.uncertainty import cross_validate, held_out
from tests.methods.fits import CONTROLS, DATA, FIELDS, KINDS, N
from tests.support import assert_close, assert_described

TRAIN, TEST = DATA[: N // 2], DATA[N // 2 :]
X, Y = FIELDS.iloc[:, :4], FIELDS.iloc[:, 4:9]
PARTIAL = {"control": ("a", "b", ["c"]), "mixed controls": ("a", "u", ["c", "w"])}


def cca_of(data, given=None, **options):
    controls = {"given": data[given], "given_basis": CONTROLS} if given else {}
    return mp.cca(X.loc[data.index], Y.loc[data.index], n_modes=2, **controls, **options)


def correlations(f, g, weights):
    covariance = np.cov(f.T, g.T, aweights=weights)
    return np.diag(covariance / np.sqrt(np.outer(*[np.diag(covariance)] * 2)), f.shape[1])


@pytest.mark.parametrize("weights", [None, TEST.survey])
@pytest.mark.parametrize("given", [None, ["c", "w"]])
def test_a_cca(given, weights):
    fit, x, y = cca_of(TRAIN, given, ridge=(1, 0)), X.loc[TEST.index], Y.loc[TEST.index]
    controls = given and TEST[given]
    scores = held_out(fit, x, y, given=controls, weights=weights)
    f, g = fit.transform(x=x, given=controls), fit.transform(y=y, given=controls)
    assert_close(scores.correlation, correlations(f.values, g.values, weights))
    assert scores.unseen == 0
    assert_described(scores)


@pytest.mark.parametrize("kind", PARTIAL)
def test_partial_modes_in_memory_and_on_dask(kind):
    fit, (x, y, given) = KINDS[kind](TRAIN), PARTIAL[kind]
    f, g = fit.transform(x=TEST[x], given=TEST[given]), fit.transform(y=TEST[y], given=TEST[given])
    for data in TEST, dd.from_pandas(TEST, 3):
        scores = held_out(fit, data[x], data[y], given=data[given], weights=data.survey)
        assert_close(scores.correlation, correlations(f.values, g.values, TEST.survey))


def test_on_the_fitted_records_the_h_score_is_half_the_inertia():
    fit = KINDS["mixed controls"](DATA)
    scores = held_out(fit, DATA.a, DATA.u, given=DATA[["c", "w"]])
    assert_close(scores.h_score, np.cumsum(fit.sigma**2) / 2)


def test_the_folds_of_cross_validation_are_held_out_scores(monkeypatch):
    monkeypatch.setattr("modalprob.inference.design.Design._shuffled", lambda *_: np.arange(2))
    halves = [
        held_out(KINDS["control"](train), test.a, test.b, given=test.c)
        for train, test in [(TRAIN, TEST), (TEST, TRAIN)]
    ]
    groups = np.arange(N) // (N // 2)
    folds = cross_validate(KINDS["control"](DATA), regularize=None, groups=groups, n_folds=2)
    assert_close(folds.h_score, xr.concat(halves, "fold").h_score.mean("fold"))


def test_new_labels_are_counted_and_gaps_are_dropped():
    new = TEST.assign(c=TEST.c.mask(np.arange(N // 2) < 30, 99))
    assert held_out(KINDS["control"](TRAIN), new.a, new.b, given=new.c).unseen == pytest.approx(0.1)
    fit, x, y = cca_of(TRAIN, ["c", "w"]), X.loc[TEST.index], Y.loc[TEST.index]
    assert held_out(fit, x, y, given=new[["c", "w"]]).unseen == pytest.approx(0.1)
    gappy = x.copy()
    gappy.iloc[:7, 0] = np.nan
    expected = held_out(fit, x[7:], y[7:], given=TEST[["c", "w"]][7:])
    xr.testing.assert_allclose(held_out(fit, gappy, y, given=TEST[["c", "w"]]), expected)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: held_out(KINDS["control"](TRAIN), TEST.a, TEST.b), ValueError, "holds 'c' fixed"),
        (
            lambda: held_out(KINDS["table"](TRAIN), TEST.a, TEST.b, given=TEST.c),
            TypeError,
            "given=",
        ),
        (lambda: held_out(cca_of(TRAIN), X), TypeError, "both x and y"),
        (lambda: held_out(cca_of(TRAIN), X.iloc[:, 1:], Y), ValueError, "4 columns"),
        (lambda: held_out(cca_of(TRAIN), X[1:], Y[:-1]), ValueError, "index"),
        (lambda: held_out(KINDS["many"](TRAIN), TEST), TypeError, "ManyModes.*cross_validate"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_variables_and_features_are_matched_by_name():
    fit = KINDS["control"](TRAIN)
    expected = held_out(fit, TEST.a, TEST.b, given=TEST.c)
    xr.testing.assert_identical(held_out(fit, TEST.b, TEST.a, given=TEST.c), expected)
    expected = held_out(fit := cca_of(TRAIN), X, Y)
    for x, y in (X.iloc[:, ::-1], Y), (X.values, Y.values):
        xr.testing.assert_allclose(held_out(fit, x, y), expected)


@pytest.mark.parametrize("given", [None, DATA.c])
def test_a_variable_that_is_named_like_a_result_is_matched_too(given):
    a, b = DATA.a.rename("mode"), 4 - DATA.b
    fit = mp.decompose(a, b, given=given, n_modes=2)
    assert_close(held_out(fit, b, a, given=given).correlation, fit.sigma)
    if given is None:
        assert_close(held_out(fit, mp.count(b, a)).correlation, fit.sigma)


def test_gaps_that_were_a_category_stay_one():
    control = DATA.c.astype(str).where(np.arange(N) % 2 == 0)
    fit = mp.decompose(DATA.a, DATA.b, given=control, missing="category", n_modes=2)
    assert_close(held_out(fit, DATA.a, DATA.b, given=control).correlation, fit.sigma)
    with_gaps = DATA.a.astype(str).where(np.arange(N) % 3 > 0)
    for y in DATA.b, DATA.v.where(np.arange(N) % 7 > 0):
        fit = mp.decompose(with_gaps, y, missing="category", n_modes=2)
        assert_close(held_out(fit, with_gaps, y).correlation, fit.sigma)
