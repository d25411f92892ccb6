"""Columns that repeat each other, against the fit that has only one of them."""

from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

import modalprob as mp
from modalprob.methods.additive import fit as fitting
from tests.support import assert_close

N = 1500
rng = np.random.default_rng(0)
A, B, C, NOISE = rng.standard_normal((4, N))
SHOP = rng.integers(5, size=N)
FRAME = pd.DataFrame({"a": A, "c": C, "shop": np.array(list("vwxyz"))[SHOP]})
Y = np.sin(2 * A) + 0.3 * C + 0.4 * np.cos(SHOP) + NOISE


@pytest.fixture(scope="module")
def alone():
    return mp.ace(FRAME, Y)


def with_repeats(frame, y, names):
    with pytest.warns(mp.DataWarning, match=f"cannot be told apart: {names}\\."):
        return mp.ace(frame, y)


@pytest.mark.parametrize(
    ("name", "twin", "atol"),
    [
        ("a", A, 1e-3),
        ("a", 2010 - A, 1e-3),
        ("a", (45 * A).round(), 0.02),
        ("a", np.exp(A / 2), 0.05),
        ("shop", np.array(list("edabc"))[SHOP], 1e-3),
        ("shop", SHOP, 0.05),
    ],
)
def test_twins_halve_the_term_of_one(alone, name, twin, atol):
    frame = FRAME.assign(twin=twin)
    fit = with_repeats(frame, Y, f"'{name}', 'twin'")
    expected = alone.transform(FRAME).sel(term=name).values
    for half in fit.transform(frame).sel(term=[name, "twin"]).T:
        assert np.std(2 * half - expected) < atol
    assert_close(2 * fit.importance.sel(term="twin"), alone.importance.sel(term=name), atol)
    assert fit.summary().unique[[name, "twin"]].max() < 0.02
    backwards = with_repeats(frame.iloc[:, ::-1], Y, f"'twin', '{name}'")
    assert_close(backwards.importance[::-1].values, fit.importance.values, 1e-6)


def test_the_bands_and_draws_of_a_copy_are_half_as_wide(alone):
    fit = with_repeats(FRAME.assign(twin=A), Y, "'a', 'twin'")
    assert_close(2 * fit.terms["a"].se, alone.terms["a"].se, 2e-3)
    draws = mp.bootstrap(fit, draws=5)
    assert_close(draws.f_a.values, draws.f_twin.values, 1e-3)


def test_a_rounded_total_and_its_parts_stay_small():
    frame = pd.DataFrame({"a": A, "b": B, "c": C, "total": (A + B).round(1)})
    fit = with_repeats(frame, 0.3 * C + NOISE, "'a', 'b', 'total'")
    assert fit.importance.drop_sel(term="c").max() < 0.1 < fit.importance.sel(term="c")


def test_a_difference_that_the_target_follows_is_kept():
    dates = pd.DataFrame({"start": A, "end": A + 0.05 * B})
    fit = mp.ace(dates, B + 0.5 * NOISE, y_basis="linear")
    assert np.corrcoef(fit.predict(dates), B)[0, 1] > 0.95


def test_a_column_that_only_determines_another_is_no_twin():
    mp.ace(FRAME.assign(size=np.abs(A), chain=SHOP > 2), Y)


def test_near_twins_predict_in_thin_tails_as_well_as_one_of_them():
    for seed in range(6):
        size, error, noise = np.random.default_rng(seed).standard_normal((3, 3300))
        limit = np.exp(0.5 * size)
        frame = pd.DataFrame({"limit": limit, "rating": limit + 0.04 * error})
        y = np.maximum(limit, 0.8) + 0.2 * noise
        with pytest.warns(mp.DataWarning, match="cannot be told apart"):
            both = mp.ace(frame[:150], y[:150], y_basis="linear")
        one = mp.ace(frame[["limit"]][:150], y[:150], y_basis="linear")
        errors = [np.mean((fit.predict(frame[150:]) - y[150:]) ** 2) for fit in (both, one)]
        assert errors[0] < 1.1 * errors[1]


def test_the_smoothness_is_not_chosen_for_a_sharing_that_plainly_loses_signal(monkeypatch):
    choose = Mock(wraps=fitting.choose_smoothness)
    monkeypatch.setattr(fitting, "choose_smoothness", choose)
    mp.ace(pd.DataFrame({"start": A, "end": A + 0.05 * B}), B + 0.5 * NOISE, y_basis="linear")
    assert choose.call_count == 1
