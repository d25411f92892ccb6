"""Rao and Scott's second-order correction of Pearson's χ², for a table from a survey."""

from typing import NamedTuple

import numpy as np

from ..core.arrays import ratio
from ..core.deferred import scipy, sparse
from ..core.options import check_dense
from ..methods.pair.units import TableUnits
from ..sums.cdm import Cdm

# The design effects are the eigenvalues of a matrix with about a row and a column for each cell.
_MOST_CELLS = 2500


class RaoScott(NamedTuple):
    """The corrected statistic, its two degrees of freedom, and its p-value."""

    statistic: float
    df_numerator: float
    df_denominator: float
    p_value: float


def rao_scott(units: TableUnits) -> RaoScott:
    """Test independence as ``svychisq`` of R's package survey does."""
    table = units.joint.table.without_empty_labels()
    (n_x, n_y), (rows, columns, values) = table.shape, table.cells()
    if n_x * n_y > _MOST_CELLS:
        raise ValueError(
            f"The Rao-Scott test takes at most {_MOST_CELLS:,} cells, but this table has "
            f"{n_x:,} × {n_y:,}. Pool rare labels, or use mp.rank_test."
        )
    check_dense("The Rao-Scott test", (6, n_x * n_y, n_x * n_y), "Pool rare labels")
    p = values / table.total
    # Contrasts for the interactions, at the cells that have records.
    x, y = (scipy.linalg.helmert(size).T for size in table.shape)
    contrasts = (x[rows][:, :, None] * y[columns][:, None]).reshape(len(p), -1)
    scaled = contrasts / p[:, None]
    effects = np.linalg.pinv(contrasts.T @ scaled, 1e-12, True) @ (
        scaled.T @ _covariance_of_cells(units, p) @ scaled
    )
    trace = np.trace(effects)
    if not trace * units.n > 1e-9:
        raise ValueError(
            "The association has no variance under this design, so it cannot be tested: the groups "
            "of each stratum all have the same table."
        )
    df = trace**2 / np.sum(effects * effects.T)
    statistic, df_design = Cdm(table).total_inertia() / trace, df * units.design.degrees_of_freedom
    return RaoScott(statistic, df, df_design, scipy.special.fdtrc(df, df_design, statistic))


def _covariance_of_cells(units: TableUnits, p: np.ndarray) -> np.ndarray:
    """Return the covariance of the cells' proportions under the design, by linearisation."""
    design, shares = units.design, units.weights / units.joint.total
    by_stratum = sparse.csr_array((design.counts, (design.stratum, np.arange(len(design)))))
    n_units, totals = by_stratum.sum(axis=1), by_stratum @ shares
    factors = design.counts * design.variance_factors
    covariance = shares.T @ (shares * factors[:, None])
    covariance = (covariance - totals.T @ (totals * ratio(1.0, n_units - 1)[:, None])).toarray()
    # The proportions are ratios to a total that varies too.
    covariance -= np.outer(p, covariance.sum(axis=0))
    return covariance - np.outer(covariance.sum(axis=1), p)
