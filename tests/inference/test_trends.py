"""A control, such as the date, of which a fit has not seen the held-out range."""

import numpy as np
import pandas as pd
import pytest

import modalprob as mp
from modalprob.uncertainty import cross_validate, held_out

DAYS = pd.date_range("2000", periods=1000)
DATE = pd.Series(DAYS, DAYS, name="date")
FITS = {
    "pair": lambda x, y, given: mp.decompose(x, y, given=given, x_basis="linear", y_basis="linear"),
    "CCA": lambda x, y, given: mp.cca(x, y, given=given),
}


def trending(link):
    first, second = np.random.default_rng(0).normal(size=(2, 1000))
    noises = first, link * first + np.sqrt(1 - link**2) * second
    return [pd.Series(np.linspace(0, 30, 1000) + noise, DAYS) for noise in noises]


@pytest.mark.parametrize("link", [0, 0.6])
@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
def test_runs_are_scored_by_their_partial_correlation(fit, link):
    scores = cross_validate(fit(*trending(link), DATE), block=10)
    assert scores.correlation.item() == pytest.approx(link, abs=0.1)
    assert scores.h_score.item() == pytest.approx(link**2 / 2, abs=0.05)


@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
def test_later_dates_get_a_warning_and_alternate_ones_do_not(fit):
    data = *trending(0), DATE

    def score(fitted, held):
        x, y, given = (column[held] for column in data)
        return held_out(fit(*(column[fitted] for column in data)), x, y, given=given).correlation

    with pytest.warns(mp.ApproximationWarning, match="outside the fitted range of .*'date'"):
        assert score(slice(700), slice(700, None)) > 0.5
    assert abs(score(slice(0, None, 2), slice(1, None, 2))) < 0.15


@pytest.mark.filterwarnings("ignore::modalprob.ModalprobWarning")
@pytest.mark.parametrize(("n", "n_folds"), [(30, 5), (50, 10), (40, 10)])
@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
def test_short_runs_keep_a_strong_link(fit, n, n_folds):
    short = fit(*(column[:n] for column in (*trending(0.95), DATE)))
    assert cross_validate(short, block=1, n_folds=n_folds).correlation.item() > 0.8


@pytest.mark.filterwarnings("ignore::modalprob.ApproximationWarning")
def test_a_periodic_control_scores_as_its_phase_does():
    x, y = (series + np.sin(np.arange(1000) / 37) for series in trending(0))
    days, season = pd.Series(np.arange(1000.0), DAYS), mp.bases.Periodic(100)
    found = [
        cross_validate(mp.cca(x, y, given=given, given_basis=season), block=10).correlation.item()
        for given in (days, days % 100)
    ]
    assert found[0] == pytest.approx(found[1])


def test_a_line_is_not_trusted_beyond_its_range_either():
    x, y = trending(0)
    fit = mp.cca(x[:700], y[:700], given=DATE[:700], given_basis="linear")
    with pytest.warns(mp.ApproximationWarning, match="outside the fitted range"):
        held_out(fit, x[700:], y[700:], given=DATE[700:])
