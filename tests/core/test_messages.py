import pickle
import warnings

import numpy as np
import pandas as pd
import pytest

import modalprob as mp
from modalprob.core.messages import about, quietly, warn, warns_once


@warns_once
def doubt_twice():
    warn("The input is odd.", mp.DataWarning)
    warn("The test is rough.", mp.ApproximationWarning)


def test_findings_of_two_kinds_are_one_warning_that_is_both():
    with pytest.warns(mp.DataWarning) as caught:
        doubt_twice()
    (found,) = caught
    assert issubclass(found.category, mp.ApproximationWarning)
    assert str(found.message) == "The input is odd.\nThe test is rough."
    assert found.filename == __file__
    assert type(pickle.loads(pickle.dumps(found.message))) is found.category


@pytest.mark.parametrize(
    "ignored", [{"category": mp.ApproximationWarning}, {"message": "The test"}]
)
def test_ignoring_one_finding_does_not_hide_the_other(ignored):
    warnings.filterwarnings("ignore", **ignored)
    with pytest.raises(mp.DataWarning, match=r"^The input is odd\.$"):
        doubt_twice()


def test_a_side_calculation_is_quiet():
    with warnings.catch_warnings(record=True, action="always") as caught, quietly():
        doubt_twice()
    assert not caught


def test_a_finding_in_many_layers_is_worded_once():
    @warns_once
    def doubt_each_wave():
        for wave in range(26):
            with about(f"In wave {wave}"):
                warn(f"The floor is {wave / 100}.", mp.ApproximationWarning)

    with pytest.warns(mp.ApproximationWarning) as caught:
        doubt_each_wave()
    assert [str(found.message) for found in caught] == [
        "In wave 0: The floor is 0.0. There are similar findings in wave 1, wave 2, wave 3 and 22 "
        "more."
    ]


@pytest.mark.parametrize("tool", [mp.bootstrap, mp.posterior])
def test_draws_of_26_layers_of_noise_give_one_short_warning(tool):
    rng = np.random.default_rng(0)
    x, y, wave = (pd.Series(rng.integers(k, size=5000), name=f"v{k}") for k in (3, 4, 26))
    with pytest.warns(mp.ApproximationWarning) as caught:
        tool(mp.decompose(x, y, by=wave, n_modes=1), draws=20)
    assert len(caught) == 1
    assert len(str(caught[0].message)) < 600
