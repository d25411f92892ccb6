"""Pearson's χ² and the likelihood-ratio test, for a table of independent records."""

import numpy as np
import xarray as xr

from ..core.arrays import batch_counts
from ..core.deferred import scipy
from ..core.messages import ApproximationWarning, warn
from ..core.options import fits_dense
from ..labels.arrays import dataset, scalar
from ..methods.pair.batched import tables_per_batch
from ..methods.pair.floors import is_sparse, least_expected, whole_margins
from ..sums.cdm import Cdm
from ..sums.crosstab import Crosstab
from ..sums.table import Table

# A larger p-value claims nothing, and needs no check.
MOST_DOUBTED = 0.1
_SHUFFLES, _MOST_SHUFFLED_CELLS = 999, 5000


def pearson_test(joint: Crosstab, n: float, rng: np.random.Generator) -> xr.Dataset:
    """Test a table of `n` records. If it is sparse, small p-values are checked by shuffling."""
    table, method = joint.table.without_empty_labels(), "Pearson's χ²"
    chi2, g2 = n * Cdm(joint.table).total_inertia(), 2 * n * table.mutual_information()
    df = (table.shape[0] - 1) * (table.shape[1] - 1)
    p_values = scipy.special.chdtrc(df, [chi2, g2])
    if p_values.min() <= MOST_DOUBTED and is_sparse(table, n):
        checked = _checked(p_values, np.array([chi2, g2]), table, n, rng)
        method += ", with a p-value from shuffles or a bound on it" * bool(
            (checked != p_values).any()
        )
        p_values = checked
    return dataset(
        scalar(p_values[0], "p_value", "p-value of independence"),
        scalar(chi2, "chi2", "Pearson's χ²"),
        scalar(p_values[0], "chi2_p_value", "p-value of χ²"),
        scalar(g2, "g2", "likelihood-ratio statistic"),
        scalar(p_values[1], "g2_p_value", "p-value of G²"),
        scalar(df, "df", "degrees of freedom"),
        scalar(least_expected(table, n), "min_expected", "least expected count"),
    ).assign_attrs(method=method)


def _checked(
    p_values: np.ndarray, observed: np.ndarray, table: Table, n: float, rng: np.random.Generator
) -> np.ndarray:
    """Replace each p-value that shuffles show to be too small. Warn if there can be none."""
    bound, least = _bound_on_p_value(observed[0], table, n), 1 / (_SHUFFLES + 1)
    if _rests_on_rare_cells(observed[0], table, n):  # the tail of χ² then says nothing
        p_values = np.maximum(p_values, min(bound, least))
    if bound < least:
        return p_values
    n_cells = table.shape[0] * table.shape[1]
    if n_cells > _MOST_SHUFFLED_CELLS or n >= 2**31 or not fits_dense(8, n_cells):
        if bound > 0.01:
            warn(
                "The table is too sparse for the χ² distribution, so a small p-value may be a "
                "false alarm. Pool rare labels, or use mp.rank_test, which holds on sparse tables.",
                ApproximationWarning,
            )
        return p_values
    x, y = (margin[margin > 0] for margin in whole_margins(table, n))
    shuffles, expected = scipy.stats.random_table(x, y), np.outer(x, y) / x.sum()
    hits = np.zeros(2)
    for count in batch_counts(_SHUFFLES, tables_per_batch(n_cells)):
        tables = shuffles.rvs(count, random_state=rng)
        parts = (tables - expected) ** 2 / expected, 2 * scipy.special.rel_entr(tables, expected)
        hits += np.sum(observed * (1 - 1e-9) <= np.sum(parts, axis=(2, 3)).T, axis=0)
    is_too_small = scipy.stats.binom.sf(hits - 1, _SHUFFLES, p_values) < 0.01
    return np.where(is_too_small, (hits + 1) * least, p_values)


def _rests_on_rare_cells(chi2: float, table: Table, n: float) -> bool:
    """Say whether χ² is no longer overwhelming without the cells that expect under one record."""
    (rows, columns, values), (x, y) = table.cells(), table.margins
    found, expected = values * (n / table.total), x[rows] * y[columns] * (n / table.total**2)
    of_rare = np.sum((found - expected) ** 2 / expected, where=expected < 1)
    df = (len(x) - 1) * (len(y) - 1)
    return bool(of_rare > chi2 / 2 and scipy.special.chdtrc(df, max(chi2 - of_rare, 0)) > 1e-6)


def moments_of_chi2(table: Table, n: float) -> tuple[float, float]:
    """Return the exact mean and variance of χ² when y is shuffled (Haldane 1940, Dawson 1954)."""
    sizes = np.array(table.shape)
    inverses = np.array([np.sum(table.total / margin) for margin in table.margins])
    spreads, rarities = (sizes - 1) * (n - sizes) / (n - 1), (inverses - sizes**2) / (n - 2)
    variance = 2 * n / (n - 3) * np.prod(spreads - rarities) + n**2 / (n - 1) * np.prod(rarities)
    return n * np.prod(sizes - 1) / (n - 1), variance


def _bound_on_p_value(chi2: float, table: Table, n: float) -> float:
    """Apply Cantelli's inequality, which holds however sparse the table is."""
    if n <= max(3, *table.shape):
        return 1.0
    mean, variance = moments_of_chi2(table, n)
    return variance / (variance + (chi2 - mean) ** 2) if chi2 > mean and variance > 0 else 1.0
