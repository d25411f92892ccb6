"""Unrelated series that both drift."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import modalprob as mp
from modalprob.uncertainty import cross_validate

DAYS = pd.date_range("2001", periods=240)
rng = np.random.default_rng(0)
X, Y = (pd.DataFrame(rng.normal(0.4, 1, (240, 3)).cumsum(axis=0), DAYS) for _ in "xy")


@pytest.mark.parametrize("tool", [mp.rank_test, mp.independence_test, mp.bootstrap, cross_validate])
def test_a_short_block_does_not_silence_the_warning(tool):
    fit = mp.cca(X, Y, n_modes=1)
    with pytest.warns(mp.ApproximationWarning, match="call for block="):
        tool(fit)
    with pytest.warns(mp.ApproximationWarning, match="both drift.*take differences"):
        tool(fit, block=3)


def test_the_conditional_test_warns_too():
    is_weekend = DAYS.day_of_week > 4
    with pytest.warns(mp.ApproximationWarning, match="call for block="):
        mp.independence_test(X[0], Y[0], given=is_weekend)


def test_a_shared_cycle_does_not_raise_the_floor_of_a_short_series():
    noise = np.random.default_rng(1).normal(0, 0.5, (2, 480))
    fit = mp.decompose(*(np.sin(np.arange(480) * np.pi / 6) + noise), n_modes=1)
    short, long = (mp.rank_test(fit, block=block, n_modes=1).noise_floor for block in (12, 9))
    assert short < 1.3 * long


def test_a_chosen_ridge_says_that_trends_may_make_its_held_out_correlation():
    with pytest.warns(mp.ApproximationWarning, match="held-out correlation may be too high"):
        assert mp.cca(X, Y, ridge="cv").held_out_correlation[0] > 0.5


@pytest.mark.parametrize("tool", [mp.rank_test, mp.independence_test, cross_validate])
def test_a_link_between_their_differences_gets_no_warning(tool):
    x, y = X.diff()[1:], (X + Y).diff()[1:]
    fit = mp.cca(x, y, ridge="cv", n_modes=1)
    assert fit.held_out_correlation > 0.5
    for call in tool, partial(tool, block=6):
        call(fit)


@pytest.mark.parametrize("weights", [None, np.linspace(0.5, 1.5, 240)])
def test_the_test_of_change_warns_of_spells_but_not_of_seasons(weights):
    rng, half = np.random.default_rng(2), pd.Series(np.arange(240) // 120, DAYS, name="half")
    x, y = (pd.Series(rng.integers(3, size=30).repeat(8), DAYS, name=name) for name in "xy")
    layers = mp.decompose(x, y, by=half, weights=weights, n_modes=1)
    with pytest.warns(mp.ApproximationWarning, match="call for block="):
        layers.change_test(draws=19)
    layers.change_test(draws=19, block=12)
    x, y = ((rng.random(240) < 0.1 + 0.8 * half).rename(name) for name in "xy")
    mp.decompose(x, y, by=half, weights=weights).change_test(draws=19)
