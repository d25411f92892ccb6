"""Tests and intervals of learned features come from held-out records, under the fit's design."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

import modalprob as mp
from tests.methods.vectors.samples import (
    OUTLINE,
    PIXELS,
    correlations,
    digit_modes,
    held_rows,
    noise,
    squared_pair,
)
from tests.support import allow_degenerate, assert_close

FEW = dict.fromkeys(["x_basis", "y_basis"], mp.bases.Kernel(n_centres=40, n_updates=2))


@allow_degenerate
def test_noise_fits_well_but_is_not_found():
    fits = [mp.decompose(*noise(200, seed, width=10), n_modes=1, **FEW) for seed in range(100)]
    assert np.mean([fit.correlation for fit in fits]) > 0.3
    assert abs(np.mean([fit.held_out_correlation for fit in fits])) < 0.04
    assert sum(mp.rank_test(fit).n_significant for fit in fits) <= 10
    assert sum(mp.independence_test(fit).p_value < 0.05 for fit in fits) <= 10


def test_the_rank_test_counts_the_modes_of_three_clusters():
    """Rough features of the two real modes leave traces in the later ones, which must not count."""
    counts = []
    for seed in range(20):
        kinds = np.random.default_rng([seed, 1]).integers(3, size=600)
        x, y = (view + 2.5 * np.eye(3, 4)[kinds] for view in noise(600, seed))
        counts.append(mp.rank_test(mp.decompose(x, y, n_modes=4, **FEW)).n_significant.item())
    assert min(counts) == 2
    assert counts.count(2) >= 17


def test_the_intervals_cover_the_correlation_of_these_features():
    x, y = squared_pair(20_000, seed=1000)
    covered = []
    for seed in range(40):
        modes = mp.decompose(*squared_pair(1000, seed), n_modes=1, **FEW)
        lower, upper = mp.uncertainty.intervals(mp.bootstrap(modes, draws=200)).sigma.values[0]
        covered.append(lower < correlations(modes.transform(x=x), modes.transform(y=y)) < upper)
    assert 30 <= np.sum(covered) < 40


def test_the_bootstrap_is_that_of_the_held_out_pairs():
    modes = digit_modes()
    held, draws = held_rows(modes), mp.bootstrap(modes, draws=2000)
    pair = modes.transform(x=OUTLINE)[held, 1].values, modes.transform(y=PIXELS)[held, 1].values
    slow = stats.bootstrap(
        pair, lambda f, g, axis: stats.pearsonr(f, g, axis=axis)[0], paired=True, rng=0
    )
    table = mp.uncertainty.interval_table(modes, draws)
    assert_close(table.se[1], slow.standard_error, rtol=0.1)
    assert_close(table.estimate, modes.held_out_correlation)
    for result in draws, mp.rank_test(modes), mp.independence_test(modes):
        assert "for the fitted features, on 400 records" in result.attrs["note"]


def clustered(seed):
    """Each group has its own mean on both sides, and the two are unrelated."""
    groups = np.arange(600) // 10
    means = list(noise(60, [seed, 1]))
    x, y = (
        0.2 * own + mean.to_numpy()[groups]
        for own, mean in zip(noise(600, seed), means, strict=True)
    )
    return x, y, groups


def test_groups_are_held_out_whole():
    x, y, groups = clustered(0)
    assert mp.decompose(x, y, n_modes=1).held_out_correlation > 0.8
    modes = mp.decompose(x, y, groups=groups, n_modes=1)
    assert set(np.bincount(groups[held_rows(modes)])) == {0, 10}
    assert "150 records in 15 groups" in repr(modes)
    tests = [mp.independence_test(*clustered(s)[:2], groups=groups, **FEW) for s in range(20)]
    assert sum(test.p_value < 0.05 for test in tests) <= 3


def series(seed, n=1000):
    index = pd.date_range("2000", periods=n)
    return (
        pd.DataFrame(signal.lfilter([1], [1, -0.9], v, axis=0), index) for v in noise(n, seed, 8)
    )


def test_a_series_is_held_out_at_its_end_and_needs_blocks():
    x, y = series(0)
    with pytest.warns(mp.ApproximationWarning, match="may be too high.*block="):
        leaky = mp.decompose(x, y, n_modes=1)
    assert leaky.held_out_correlation > 0.6
    for tool in mp.rank_test, mp.bootstrap, mp.independence_test:
        with pytest.warns(mp.ApproximationWarning, match="block="):
            tool(leaky)
    with pytest.warns(mp.ApproximationWarning, match="block="):
        mp.independence_test(x, y)
    rows = np.random.default_rng(0).permutation(1000)
    modes = mp.decompose(x.iloc[rows], y.iloc[rows], block=20, n_modes=1)
    assert sorted(rows[held_rows(modes)]) == list(range(700, 1000))
    assert "learned from 680" in repr(modes)
    assert mp.rank_test(modes).n_significant == 0


def test_tools_take_the_fits_own_design_and_refuse_another():
    (x, y, groups), weights = clustered(0), np.arange(600) % 4 + 0.5
    modes = mp.decompose(x, y, groups=groups, weights=weights, n_modes=1)
    again = mp.rank_test(modes, groups=-groups, weights=2 * weights, data=(x, y))
    assert again.identical(mp.rank_test(modes))
    assert again.attrs["design"] == "weights, groups"
    others = {"groups": groups // 2, "weights": weights**2, "block": 10, "strata": groups % 2}
    for name, value in others.items():
        with pytest.raises(ValueError, match=f"cannot take this {name}="):
            mp.bootstrap(modes, **{name: value})
    with pytest.raises(ValueError, match="fit again with this groups="):
        mp.rank_test(mp.decompose(x, y, n_modes=1), groups=groups)
    with pytest.raises(ValueError, match="not the data of this fit"):
        mp.rank_test(modes, data=clustered(1)[:2])
    with pytest.raises(TypeError, match="held_out_correlation"):
        mp.uncertainty.cross_validate(modes)


def test_the_tools_fit_the_records_of_vectors_first():
    x, y = squared_pair(300)
    assert mp.rank_test(x, y, seed=3).identical(mp.rank_test(mp.decompose(x, y, seed=3), seed=3))


def test_held_out_scores_further_records():
    modes, (x, y) = mp.decompose(*squared_pair(500), n_modes=2), squared_pair(300, seed=1)
    scores = mp.uncertainty.held_out(modes, x, y)
    f, g = modes.transform(x=x).values, modes.transform(y=y).values
    assert_close(scores.correlation, correlations(f, g))
    (ff, fg), (_, gg), sigma = *np.cov(f[:, 0], g[:, 0], ddof=0), modes.sigma[0].item()
    assert_close(scores.h_score[0], sigma * fg - sigma**2 * ff * gg / 2)


def test_each_part_of_the_test_finds_its_own_kind_of_link():
    x, y = noise(1000, 0, width=10)
    spread = mp.independence_test(x, y.assign(z=x[0] * y.pop(0)))
    assert spread.learned_p_value < 0.001 < 0.05 < spread.kernel_p_value
    x, y = noise(1000, 0, width=10)
    diffuse = mp.independence_test(x, y + 0.12 * x)
    assert diffuse.kernel_p_value < min(0.001, diffuse.learned_p_value / 100)
    assert max(spread.p_value, diffuse.p_value) < 0.005


def test_the_test_holds_controls_fixed():
    x, y = noise(600, 0)
    given = pd.Series(np.random.default_rng(1).normal(size=600), name="z")
    x, y = x.add(np.sin(given), axis=0), y.add(given, axis=0)
    assert mp.independence_test(x, y).p_value < 1e-6
    assert mp.independence_test(x, y, given=given).p_value > 0.05
    assert mp.independence_test(x, y + 0.3 * x, given=given).p_value < 1e-6


def test_the_noise_floor_does_not_grow_with_the_signal():
    assert_close(mp.rank_test(digit_modes()).noise_floor, stats.norm.isf(0.1) / 20, rtol=0.01)


@allow_degenerate
def test_a_mode_of_a_rare_label_has_no_reliable_interval():
    x, _ = noise(1000, 0)
    kinds = np.where(x.index < 10, "rare", np.where(x[0] > 0, "high", "low"))
    modes = mp.decompose(x.assign(z=x[1] + 8.0 * (kinds == "rare")), kinds)
    with pytest.warns(mp.ApproximationWarning, match="Look for rare labels and outliers"):
        reliable = mp.bootstrap(modes).attrs["reliable"]
    assert reliable == (abs(modes.g.sel(y="rare")) < 5).values.tolist()


def test_a_few_records_cannot_be_scored_under_many_controls():
    x, y = squared_pair(1000)
    given = x.pop("x3")
    modes = mp.decompose(x, y, given=given, n_modes=1)
    with pytest.raises(ValueError, match="too few records for the controls 'x3'"):
        mp.uncertainty.held_out(modes, x[:20], y[:20], given=given[:20])
