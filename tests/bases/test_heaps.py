"""Values that differ by a hair on a coarse grid."""

import numpy as np
import pytest

from modalprob.bases.heaps import merge_heaps, merge_heaps_of_rows

GRID = np.arange(10.0)


def test_each_heap_takes_its_largest_value():
    values = np.sort([*GRID, *(GRID[:4] - 0.01)])
    np.testing.assert_array_equal(merge_heaps(values, 1000), np.sort([*GRID, *GRID[:4]]))


@pytest.mark.parametrize(
    "values",
    [
        np.array([1, 2, 3, 4, 5, 9998, 9999.0]),
        np.unique(np.random.default_rng(0).lognormal(0, 2, 10_000).round(1)),
        np.unique(np.random.default_rng(0).standard_normal(100_000).round(3)),
        np.add.outer(100 * np.arange(2000.0, 2040), np.arange(12)).ravel(),
    ],
    ids=["codes", "skewed", "rounded", "months"],
)
def test_ordinary_values_stay(values):
    np.testing.assert_array_equal(merge_heaps(values, 100_000), values)


def test_rows_are_merged_as_each_is_alone():
    rng = np.random.default_rng(0)
    rows = rng.integers(10, size=(4, 300)) + 0.01 * rng.integers(2, size=(4, 300))
    rows[1], rows[2, 200:], rows[3] = rng.random(300), np.nan, np.nan
    rows.sort()
    found = merge_heaps_of_rows(rows, np.array([300, 300, 200, 0]))
    np.testing.assert_array_equal(found[::2], np.floor(rows[::2]) + 0.01)
    np.testing.assert_array_equal(found[1::2], rows[1::2])
