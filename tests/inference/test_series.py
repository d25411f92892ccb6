"""Unrelated series that both drift."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.signal import lfilter

import modalprob as mp
from modalprob.uncertainty import cross_validate

DAYS, LONGER = (pd.date_range("2001", periods=n) for n in (240, 600))
rng = np.random.default_rng(0)
X, Y = (pd.DataFrame(rng.normal(0.4, 1, (240, 3)).cumsum(axis=0), DAYS) for _ in "xy")


@pytest.mark.parametrize("tool", [mp.rank_test, mp.independence_test, mp.bootstrap, cross_validate])
def test_a_short_block_does_not_silence_the_warning(tool):
    fit = mp.cca(X, Y, n_modes=1)
    with pytest.warns(mp.ApproximationWarning, match="allow for that, pass block="):
        tool(fit)
    with pytest.warns(mp.ApproximationWarning, match="both drift.*take differences"):
        tool(fit, block=3)


def test_the_conditional_test_warns_too():
    is_weekend = DAYS.day_of_week > 4
    with pytest.warns(mp.ApproximationWarning, match="allow for that, pass block="):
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
    with pytest.warns(mp.ApproximationWarning, match="allow for that, pass block="):
        layers.change_test(draws=19)
    layers.change_test(draws=19, block=12)
    x, y = ((rng.random(240) < 0.1 + 0.8 * half).rename(name) for name in "xy")
    mp.decompose(x, y, by=half, weights=weights).change_test(draws=19)


def spells(seed, n, memory, n_series=2):
    return lfilter([1], [1, -memory], np.random.default_rng(seed).normal(size=(n_series, n)))


def test_the_test_of_change_warns_of_drift_but_not_of_layers_that_alternate():
    x, y = (
        pd.qcut(series[0], 3, labels=False).rename(n)
        for series, n in [(X.diff(40), "x"), (Y.diff(40), "y")]
    )
    by_weekday = mp.decompose(x, y, by=DAYS.day_of_week.to_series(DAYS, "day") % 2, n_modes=1)
    by_weekday.change_test(draws=19)
    slow = pd.Series(np.sin(np.arange(240) / 9) > 0, DAYS, name="x")
    is_late = pd.Series(np.arange(240) >= 120, DAYS, name="late")
    other = (slow ^ is_late ^ (np.arange(240) % 12 == 0)).rename("y")
    with pytest.warns(mp.ApproximationWarning, match="both drift"):
        mp.decompose(slow, other, by=is_late).change_test(draws=19, block=4)


def test_the_test_of_change_needs_no_more_memory_for_its_warning():
    days = pd.date_range("2001", periods=5000)
    x, y, by = (pd.Series(v, days) for v in np.random.default_rng(0).integers(8, size=(3, 5000)))
    layers = mp.decompose(x, y, by=by % 2, n_modes=7)
    expected = layers.change_test(draws=19).p_value
    with mp.set_options(max_dense_bytes=300_000):
        assert layers.change_test(draws=19).p_value == expected


def test_a_held_out_correlation_that_few_spells_could_make_gets_a_warning():
    messages = []
    for seed in range(60):
        x, y = np.hsplit(spells(seed, 400, 0.95, 4).T, 2)
        with warnings.catch_warnings(record=True, action="always") as caught:
            scores = cross_validate(mp.cca(x, y, n_modes=1), n_folds=3, block=20)
        if scores.correlation.item() > 0.2:
            messages.append(str(caught[0].message) if caught else "")
        else:
            assert not caught
    assert np.mean(["independent samples" in message for message in messages]) > 0.5
    assert messages.count("") <= 0.05 * 60
    x, y = np.hsplit(spells(0, 400, 0.9, 4).T, 2)
    cross_validate(mp.cca(x, x + y / 2, n_modes=1), block=20)


def advice_on_few_spells(call):
    """Return the last sentences of the warnings that unrelated, slow series get."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        for seed in range(20):
            call(*(pd.DataFrame(own, LONGER) for own in np.hsplit(spells(seed, 600, 0.9, 4).T, 2)))
    lines = [line for warning in caught for line in str(warning.message).splitlines()]
    return {line.rpartition(". ")[2] for line in lines if "independent samples" in line}


@pytest.mark.parametrize(
    "call",
    [
        lambda x, y: cross_validate(mp.cca(x, y, n_modes=1), n_folds=3, block=20),
        lambda x, y: mp.cca(x, y, n_modes=1, ridge="cv", block=20),
        lambda x, y: mp.decompose(x, y, x_basis="linear", y_basis="linear", n_modes=1, block=20),
    ],
    ids=["cross_validate", "cca", "vectors"],
)
def test_a_warning_does_not_ask_for_a_block_that_was_given(call):
    assert advice_on_few_spells(call) == {"Test the link with mp.rank_test and the same blocks."}


def test_a_warning_asks_for_a_block_that_was_not_given():
    advice = advice_on_few_spells(partial(mp.cca, n_modes=1, ridge="cv"))
    assert advice == {"Test the link with mp.rank_test and block=."}


@pytest.mark.parametrize(
    "index", [DAYS.strftime("%Y-%m-%d"), pd.Index(range(1780, 2020), name="Year")]
)
def test_years_and_dates_as_text_are_times(index):
    x, y = X[0].set_axis(index), Y[0].set_axis(index)
    with pytest.warns(mp.ApproximationWarning, match="allow for that, pass block="):
        mp.independence_test(x, y)
    with pytest.warns(mp.DataWarning, match="does not rise evenly"):
        mp.dependence(x[::-1], y[::-1], lags=[1])
    with pytest.warns(mp.ApproximationWarning, match="may be noise"):
        mp.dependence(pd.DataFrame({"x": x.diff(60), "y": y.diff(60)}), "y")


def test_the_years_of_a_panel_are_not_its_steps():
    x, y = np.random.default_rng(0).normal(size=(2, 240))
    index = pd.Index(np.tile(np.arange(2000, 2004), 60), name="year")
    found = mp.independence_test(pd.Series(x, index), pd.Series(y, index), block=10)
    assert found.p_value == mp.independence_test(x, y, block=10).p_value


@pytest.mark.parametrize("other", [{"year": [2001, 2002]}, {"run": ["2020-01", "2020-02"]}])
def test_years_and_text_do_not_displace_a_time_axis(other):
    values = np.random.default_rng(0).normal(size=(2, 2, 240))
    found = [
        mp.independence_test(*(xr.DataArray(v, first | {"time": DAYS}) for v in values), block=10)
        for first in (other, {"site": ["a", "b"]})
    ]
    assert found[0].p_value == found[1].p_value


def test_the_check_of_the_controls_does_not_ask_for_a_block_that_was_given():
    days = pd.date_range("2001", periods=600)
    x, noise, control = (pd.Series(values, days) for values in spells(0, 600, 0.6, 3))
    fit = mp.decompose(x, x + noise, given=control, n_modes=1)
    assert mp.rank_test(fit, block=20, n_modes=1, draws=39).p_value <= 0.05
