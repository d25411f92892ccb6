"""Fits of many variables that are mostly noise, a few records, or a repeated column."""

import re
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import modalprob as mp

N = 1000
rng = np.random.default_rng(0)
VALUES = 0.75 * rng.normal(size=(N, 1)) + 0.66 * rng.normal(size=(N, 3))
ITEMS = pd.DataFrame(np.digitize(VALUES, [-1, -0.3, 0.3, 1]) + 1, columns=list("abc"))
STRAIGHT = ITEMS.mask(ITEMS.index.to_series() < 6, 0, axis=0)
WEIGHTS = np.where(np.arange(N) < 6, 3, rng.uniform(0.5, 1.5, N))

FITS = {
    "labels": lambda data, **options: mp.decompose_many(data, n_modes=1, **options),
    "ordinal": lambda data, **options: mp.decompose_many(
        data, bases="ordinal", n_modes=1, **options
    ),
    "pairs": lambda data, **options: mp.decompose_many(data, method="pairs", n_modes=3, **options),
    "ace": lambda data, **options: mp.ace(data.astype(str), "a", **options),
}


def findings(call, *args, **options):
    with warnings.catch_warnings(record=True, action="always") as caught:
        call(*args, **options)
    return "\n".join(str(warning.message) for warning in caught)


@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
def test_a_few_weighted_records_that_own_the_mode_are_counted(fit):
    assert not findings(fit, ITEMS, weights=WEIGHTS)
    assert re.search(
        "is dominated by a few records: [34] of the 1,000, .* = '?0",
        findings(fit, STRAIGHT, weights=WEIGHTS),
    )


def test_the_share_is_that_of_the_scores_in_memory_and_on_dask():
    with pytest.warns(mp.DegenerateModesWarning) as caught:
        modes = mp.decompose_many(STRAIGHT, weights=WEIGHTS, n_modes=1)
    parts = WEIGHTS * modes.transform(STRAIGHT).values[:, 0] ** 2
    shares = np.sort(parts)[::-1].cumsum() / parts.sum()
    assert f"make {shares[shares > 0.5][0]:.0%} of it" in (said := str(caught[0].message))
    lazy = dd.from_pandas(STRAIGHT.assign(w=WEIGHTS), 3)
    assert findings(mp.decompose_many, lazy, weights="w", n_modes=1) == said


@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
def test_shuffled_items_are_called_noise(fit):
    shuffles = (ITEMS[:300].apply(np.random.default_rng(seed).permutation) for seed in range(8))
    assert sum("is mostly noise" in repr(fit(data)) for data in shuffles) >= 6
    assert "noise" not in repr(fit(ITEMS[:300]))


def test_the_counts_of_a_table_are_no_heavy_records():
    cells = ITEMS.value_counts().reset_index()
    assert not findings(mp.decompose_many, cells.assign(count=cells["count"] ** 2), weights="count")


@pytest.mark.parametrize("options", [{}, {"method": "pairs"}, {"bases": "ordinal"}])
def test_a_repeated_variable_is_named(options):
    with pytest.warns(mp.DataWarning, match=r"repeat each other: 'b', 'mirror'\."):
        mp.decompose_many(ITEMS.assign(mirror=-ITEMS.b), **options)
    assert "repeat" not in findings(mp.decompose_many, ITEMS.assign(high=ITEMS.b > 2), **options)


def test_a_rare_outcome_is_no_accident_once_it_has_enough_records():
    exposed, dead = np.arange(20_000) % 2, np.arange(20_000) % 250 < 1
    mp.decompose(exposed, dead)
    with pytest.warns(mp.DegenerateModesWarning, match="rare labels"):
        mp.decompose(exposed[:2500], dead[:2500])
