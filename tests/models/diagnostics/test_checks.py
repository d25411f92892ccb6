"""Posterior predictive checks of every part, on made-up draws."""

import numpy as np
import pytest

import modalprob as mp
from tests.models.parts import built, every_part
from tests.models.support import made_up_draws, survey
from tests.support import assert_close, assert_described


@every_part
def test_check_accepts_the_fit_and_rejects_other_draws(key):
    part, draws, _ = built(key)
    check = part.check(draws)
    assert check.p_value > 0.01
    assert_described(check.to_dataset())
    if key in ("softmax", "scale", "gaussian_mixture", "cca"):
        far = made_up_draws(part, 1, spread=1)[0].isel(chain=[0], draw=[0] * 40)
        assert "does not reproduce" in part.check(far.assign_coords(draw=range(40))).verdict


def test_check_finds_a_missing_curve():
    rng = np.random.default_rng(1)
    frame = survey(600)[0][["age"]].rename(columns={"age": "$age$"})
    part = mp.models.softmax(frame, abs(frame["$age$"] - 50) < rng.uniform(0, 30, 600))
    check = part.check(made_up_draws(part, 40)[0])
    table = check.summary()
    assert check.p_value < 0.02
    assert (table.observed.sum(), table.expected.sum()) == (600, pytest.approx(600))
    assert table.z_score.iloc[5] > 3  # True, in the middle band
    ax = check.plot()
    assert_close(ax.lines[0].get_xdata(), table.z_score)
    assert not ax.get_yticklabels()[0].get_parse_math()
