"""Posterior predictive checks of every part: what they accept, and what they must reject."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import special

import modalprob as mp
from tests.models.parts import built, every_part
from tests.models.support import as_draws, made_up_draws, survey
from tests.support import assert_close, assert_described


@every_part
def test_check_accepts_the_fit_and_rejects_other_draws(key):
    part, draws, _ = built(key)
    check = part.check(draws)
    assert check.p_value > 0.01
    assert_described(check.to_dataset())
    if key in ("softmax", "pooled", "sparse", "scale", "gaussian_mixture", "cca"):
        far = made_up_draws(part, 1, spread=1)[0].isel(chain=[0], draw=[0] * 40)
        assert "does not reproduce" in part.check(far.assign_coords(draw=range(40))).verdict


def test_check_finds_a_missing_curve():
    rng = np.random.default_rng(1)
    frame = survey(600)[0][["age"]].rename(columns={"age": "$age$"})
    part = mp.models.softmax(frame, abs(frame["$age$"] - 50) < rng.uniform(0, 30, 600))
    check = part.check(made_up_draws(part, 40)[0])
    table = check.summary()
    assert check.p_value < 0.02
    bands = table[table.family == "single columns"]
    assert (bands.observed.sum(), bands.expected.sum()) == (600, pytest.approx(600))
    assert table.z_score.iloc[5] > 3  # True, in the middle band
    ax = check.plot()
    assert_close(ax.lines[0].get_xdata(), table.z_score)
    assert not ax.get_yticklabels()[0].get_parse_math()


def failing(part, draws=None):
    """Return the families that the verdict names."""
    check = part.check(part.approximate(draws=200) if draws is None else draws)
    assert (check.p_value < 0.05) == ("does not reproduce" in check.verdict)
    names = check.p_values.index
    return [name for name in names if check.p_value < 0.05 and f"on {name} (p" in check.verdict]


def test_an_interaction_of_labels_fails_in_the_pairs():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.choice(["p", "q"], (600, 5)))
    y = rng.random(600) < np.where(frame[1] == frame[3], 0.62, 0.38)
    assert failing(mp.models.softmax(frame, y))[0] == "pairs of columns"


def test_an_interaction_of_numbers_fails_in_the_products():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 4))
    part = mp.models.softmax(x, rng.random(600) < special.expit(x[:, 0] + 0.5 * x[:, 1] * x[:, 2]))
    assert failing(part)[0] == "products of columns"


def test_a_wrong_link_fails_in_the_calibration():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 6))
    part = mp.models.softmax(x, rng.random(2000) < np.where(x.sum(axis=1) > 0, 0.85, 0.15))
    assert failing(part)[0] == "calibration"


def test_the_noise_of_many_weights_is_no_miscalibration():
    rng, levels = np.random.default_rng(0), np.repeat(np.arange(150), 30)
    y = rng.random(4500) < 0.5
    part = mp.models.softmax(pd.Series(levels, dtype="category"), y)
    odds = special.logit(rng.beta(*(np.bincount(levels, v) for v in (y, ~y)), (200, 150)))
    exact = ({"coef": np.outer(own, [0, 1]), "intercept": np.zeros(2)} for own in odds)
    assert failing(part, as_draws(part, *exact)) == []


def test_many_levels_do_not_drown_a_skew():
    rng = np.random.default_rng(0)
    levels = np.repeat(np.arange(1000), 3)
    y = rng.normal(size=1000)[levels] + rng.exponential(size=3000) - 1
    with pm.Model():
        modes, priors = mp.decompose(rng.poisson(3, (1000, 4)) + 1), {"z": 0, "residual_scale": 1}
        part = mp.models.effect(modes, x=levels, residual=True, priors=priors)
        pm.Normal("y", part.value, 1, observed=y)
    exact = rng.normal(np.bincount(levels, y) / 4, 0.5, (100, 1000))
    found = failing(part, as_draws(part, *({"standard_residual": draw} for draw in exact)))
    assert "skewness and kurtosis" in found
    assert {"levels", "calibration"}.isdisjoint(found)  # shrinkage is no misfit


@pytest.mark.parametrize("model", ["gaussian_mixture", "cca"])
def test_a_bend_that_leaves_each_column_normal_fails_in_the_pairs(model):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 3))
    x[:, 1] = np.abs(x[:, 0]) * np.sign(x[:, 1])
    part = (
        mp.models.cca(x[:, :2], x[:, 2:])
        if model == "cca"
        else mp.models.gaussian_mixture(x, np.arange(400) % 2)
    )
    assert failing(part, made_up_draws(part, 100)[0])[0] == "curvature in pairs of columns"


@pytest.mark.sampling  # for its time; benchmarks/checks.py has the rates
def test_a_real_survey_fails_and_passes_once_its_link_is_broken():
    frame = mp.datasets.gss()[["age", "race", "marital", "year"]].dropna()[::7]
    marital, rng = frame.pop("marital").astype(str), np.random.default_rng(0)
    kept = marital != "No answer"
    frame, marital = frame[kept].astype({"race": str}), marital[kept]
    part = mp.models.softmax(frame, marital)
    assert "products of columns" in failing(part)  # marriage is not linear in age
    verdicts = []
    for _ in range(10):
        part.set_data(frame, rng.permutation(marital))
        verdicts.append(bool(failing(part)))
    assert sum(verdicts) <= 1
