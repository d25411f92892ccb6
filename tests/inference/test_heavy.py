"""The rank tests of many columns, where flips of signs alone would be too narrow."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import modalprob as mp

pytestmark = pytest.mark.filterwarnings("ignore::modalprob.DegenerateModesWarning")

FITS = {
    "ace": lambda data, **options: mp.ace(data, "y", y_basis="linear", **options),
    "many": lambda data, **options: mp.decompose_many(data, n_modes=1, **options),
}


@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
@pytest.mark.parametrize("groups", [None, np.arange(600) % 200])
def test_a_rare_label_that_misses_a_rare_outcome_is_no_evidence(fit, groups):
    data = pd.DataFrame({"x": np.arange(600) < 12, "y": np.arange(600) >= 550})
    assert stats.fisher_exact(pd.crosstab(data.x, data.y)).pvalue > 0.5
    assert mp.rank_test(fit(data), n_modes=1, groups=groups).p_value > 0.1


@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
def test_one_heavy_record_is_no_evidence(fit):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2)), columns=["x", "y"])
    data.iloc[0] = 1.5
    found = fit(data, bases="linear", weights=np.r_[300.5, np.ones(299)])
    assert mp.rank_test(found, n_modes=1).p_value > 0.1


@pytest.mark.filterwarnings("ignore::modalprob.ApproximationWarning")
def test_the_means_of_many_variables_cost_one_of_a_few_groups():
    rng, groups, p_values = np.random.default_rng(0), np.arange(8).repeat(200), []
    for _ in range(100):
        shares = rng.dirichlet(np.full(12, 2), (2, 8, 1)).cumsum(axis=-1)
        x, y = (rng.random((2, 8, 200, 1)) > shares).sum(axis=-1).reshape(2, -1)
        fit = mp.decompose_many(pd.DataFrame({"x": x, "y": y}), n_modes=1)
        p_values.append(mp.rank_test(fit, n_modes=1, groups=groups, draws=39, seed=rng).p_value)
    assert np.mean(np.array(p_values) <= 0.1) <= 0.1


@pytest.mark.filterwarnings("ignore::modalprob.ApproximationWarning")
def test_groups_without_weight_do_not_hide_that_there_are_few():
    rng, groups = np.random.default_rng(0), np.arange(50).repeat(40)
    data = pd.DataFrame(rng.normal(size=(50, 4))[groups] + rng.normal(size=(2000, 4)) / 3)

    def p_value(n):
        fit = mp.decompose_many(data[:n], bases="linear", weights=groups[:n] < 6, n_modes=1)
        return mp.rank_test(fit, n_modes=1, groups=groups[:n], draws=9999).p_value.item()

    assert p_value(2000) == pytest.approx(p_value(240), abs=0.025)
