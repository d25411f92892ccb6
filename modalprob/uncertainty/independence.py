"""Tests of independence."""

from typing import Any

import numpy as np
import xarray as xr

from ..core.messages import ApproximationWarning, warn
from ..fit.tables import count_table_modes
from ..inputs.sample import SampleSize
from ..labels.arrays import dataset, scalar
from ..results.sources import as_crosstab
from ..sums.cdm import Cdm
from ..sums.table import Table
from .units import sample_size_of


def independence_test(joint: Any, *, n: SampleSize = None) -> xr.Dataset:
    """Test independence by Pearson's χ², without continuity correction, and by G².

    Parameters
    ----------
    joint : Joint, Modes or table
    n : float or "effective", optional
        The sample size, which a table of weights or probabilities needs.

    Returns
    -------
    Dataset
        ``chi2`` and ``g2``, with ``chi2_p_value``, ``g2_p_value``, ``df`` and ``min_expected``.

    Warns
    -----
    ApproximationWarning
        If the table is too sparse for the χ² distribution: over a fifth of the cells expect fewer
        than five records, or one expects fewer than one.

    Examples
    --------
    >>> test = mp.uncertainty.independence_test(mp.datasets.caith())
    >>> round(test.chi2.item()), test.df.item(), test.chi2_p_value.item() < 0.001
    (1240, 12, True)
    """
    from scipy.special import chdtrc

    joint = as_crosstab(joint, "The test")
    count_table_modes(joint, 1)
    size, table = sample_size_of(joint, n), joint.table.without_empty_symbols()
    chi2, g2 = size * Cdm(joint.table).total_inertia(), 2 * size * table.mutual_information()
    df = (table.shape[0] - 1) * (table.shape[1] - 1)
    if is_sparse(table, size):
        warn(
            "The table is too sparse for these p-values, which need about five records expected in "
            "each cell. mp.rank_test does not.",
            ApproximationWarning,
        )
    return dataset(
        scalar(chi2, "chi2", "Pearson's χ²"),
        scalar(chdtrc(df, chi2), "chi2_p_value", "p-value of χ²"),
        scalar(g2, "g2", "likelihood-ratio statistic"),
        scalar(chdtrc(df, g2), "g2_p_value", "p-value of G²"),
        scalar(df, "df", "degrees of freedom"),
        scalar(least_expected(table, size), "min_expected", "least expected count"),
    )


def is_sparse(table: Table, n: float) -> bool:
    """Apply Cochran's rule to a table with no empty symbol, without forming its cells."""
    px, py = (np.sort(margin) / table.total for margin in table.margins)
    n_thin = np.searchsorted(py, 5 / (n * px)).sum()
    return bool(least_expected(table, n) < 1 or n_thin > len(px) * len(py) / 5)


def least_expected(table: Table, n: float) -> float:
    """Return the least count that a cell expects under independence."""
    return float(n * np.prod([margin.min() / table.total for margin in table.margins]))
