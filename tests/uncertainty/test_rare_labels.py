"""Tests and floors on labels of a few records, and on rare outcomes."""

from itertools import pairwise, permutations

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats
from scipy.signal import lfilter

import modalprob as mp
from modalprob.sums.table import Table
from modalprob.uncertainty.pearson import moments_of_chi2
from tests.support import allow_degenerate, assert_close

N = 600
rng = np.random.default_rng(0)
IS_RARE = np.arange(N) < 12
# No one in the rare group gives the rare answer, which is what happens one time in three.
ANSWER = (rng.random(N) < 0.08) & ~IS_RARE
WEIGHTS, SCHOOL = rng.uniform(0.8, 1.2, N), rng.permutation(N) // 4
DESIGNS = {
    "weights": {"weights": WEIGHTS},
    "groups": {"groups": SCHOOL},
    "both": {"weights": WEIGHTS, "groups": SCHOOL},
    "blocks": {"block": 1},
}


def coincidence(n_common):
    """Two labels of one record each have met, as they do once in as many tables as records."""
    return np.array([[1, 0, 0], [0, n_common, n_common], [0, n_common, n_common]])


@pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)
def test_a_few_people_who_all_give_the_common_answer_are_no_evidence(design):
    assert stats.fisher_exact(pd.crosstab(IS_RARE, ANSWER)).pvalue > 0.5
    weights, units = design.get("weights"), {k: v for k, v in design.items() if k != "weights"}
    fields = mp.cca(1.0 * IS_RARE[:, None], 1.0 * ANSWER[:, None], weights=weights)
    tests = [
        mp.rank_test(IS_RARE, ANSWER, **design),
        mp.rank_test(fields, **units),
        mp.independence_test(fields, **units),
        mp.independence_test(IS_RARE, ANSWER, given=np.arange(N) % 2 == 0, **design),
    ]
    assert min(test.p_value.item() for test in tests) > 0.1


def test_the_same_holds_on_dask():
    frame = pd.DataFrame({"x": IS_RARE, "y": ANSWER, "w": WEIGHTS, "school": SCHOOL})
    lazy = pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=3)
    assert mp.rank_test(lazy.x, lazy.y, weights=lazy.w, groups=lazy.school).p_value.item() > 0.1


@pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)
def test_a_few_people_who_all_give_the_rare_answer_are(design):
    assert mp.rank_test(IS_RARE, ANSWER | IS_RARE, **design).p_value.item() < 0.02


def test_the_moments_of_chi2_are_those_of_all_shuffles():
    x, y = [0, 0, 0, 1, 1, 2, 2], [0, 0, 0, 0, 1, 1, 2]
    tables = [stats.contingency.crosstab(x, order).count for order in set(permutations(y))]
    chi2 = [stats.chi2_contingency(table).statistic for table in tables]
    assert_close(
        moments_of_chi2(Table.from_dense(1.0 * tables[0]), 7), [np.mean(chi2), np.var(chi2)]
    )


def test_a_coincidence_in_a_sparse_table_gets_the_p_value_of_shuffles():
    table = coincidence(3)
    assert stats.chi2_contingency(table).pvalue < 0.012
    test = mp.independence_test(table)
    assert_close(test.p_value, 1 / 13, atol=0.025)
    assert "shuffles" in test.method


@pytest.mark.parametrize("table", [[[1, 0], [0, 1999]], [[1, 1], [1, 9997]], [[2, 8], [8, 4982]]])
def test_a_record_or_two_cannot_give_a_p_value_of_next_to_nothing(table):
    exact = stats.fisher_exact(table).pvalue
    assert 0.99 * exact <= mp.independence_test(np.array(table)).p_value <= 0.003


@allow_degenerate
def test_the_test_of_change_of_probabilities_does_not_round_small_cells_away():
    same = np.eye(12) + 0.01
    for second, is_changed in (same, False), (same[::-1], True):
        tables = xr.DataArray([same, second], dims=["wave", "x", "y"]) / (2 * same.sum())
        test = mp.decompose(tables, by="wave", n_modes=1).change_test(n=100, draws=99)
        assert (test.p_value < 0.05) == is_changed
        assert is_changed or test.mode_p_value > 0.5


def test_under_a_design_it_gets_that_of_flips():
    x, y = np.r_[9, np.arange(N) % 3], np.r_[9, np.arange(N) // 3 % 4]
    test = mp.independence_test(x, y, weights=np.r_[1, WEIGHTS])
    assert stats.f.sf(test.F, test.df_numerator, test.df_denominator) < 1e-4
    assert test.p_value > 0.05
    assert "flips" in test.method


def test_a_table_that_is_too_large_to_shuffle_gets_a_warning_unless_the_link_is_plain():
    x, y = np.random.default_rng(1).integers(20, 100, size=(2, 2000))
    x[:10], y[9:19] = range(10), range(10)  # one of these labels of one record meets another
    with pytest.warns(mp.ApproximationWarning, match="too sparse.*mp.rank_test"):
        mp.independence_test(x, y)
    assert mp.independence_test(x, x).p_value < 1e-4


@pytest.mark.parametrize("kind", ["block", "groups"])
def test_a_strong_mode_does_not_raise_the_noise_floor(kind):
    generator = np.random.default_rng(3)

    def fields():
        slow = lfilter([0.5], [1, -0.85], generator.standard_normal(480))
        signal = slow if kind == "block" else generator.standard_normal(24).repeat(20)
        return [signal[:, None] + generator.standard_normal((480, 8)) for _ in "xy"]

    pairs = [fields() for _ in range(60)]
    unrelated = [mp.cca(a[0], b[1]).sigma[0] for a, b in pairwise(pairs)]
    design = {"block": 20} if kind == "block" else {"groups": np.arange(480) // 20}
    floors = [mp.rank_test(mp.cca(*pair), n_modes=1, **design).noise_floor for pair in pairs[:12]]
    assert_close(np.mean(floors), np.quantile(unrelated, 0.9), rtol=0.15)


@allow_degenerate
@pytest.mark.filterwarnings("ignore:The layers .* are too small")
def test_the_test_of_change_keeps_its_level_on_rare_labels():
    survey, generator, n_alarms = mp.datasets.gss(), np.random.default_rng(4), 0
    for _ in range(40):
        some = survey.sample(600, random_state=generator)
        party = some.partyid.groupby(some.race, observed=True).transform(generator.permutation)
        layers = mp.decompose(some.relig.astype(str), party.astype(str), by=some.race, n_modes=1)
        n_alarms += layers.change_test(draws=19, seed=generator).p_value.item() <= 0.05
    assert n_alarms <= 5  # level 5% passes this once in 70
