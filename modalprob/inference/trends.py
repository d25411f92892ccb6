"""Held-out records that lie where a fit knows nothing of a control's effect, as later dates do.

What the fit misses of that effect moves both x and y, and would count as their correlation.
"""

from collections.abc import Sequence

import numpy as np

from ..core.arrays import dense
from ..core.messages import ApproximationWarning, warn
from ..fit.sides import Side
from ..inputs.variables import Variable

# Half of the fitted records would lie between the quartiles of held-out ones that are like them.
_LEAST_OVERLAP = 0.05
# A periodic effect is known once the fit has seen so many periods.
_PERIODS_NEEDED = 1.5
_DEGREE, _RECORDS_PER_COLUMN = 3, 2


def trends_of_run(train: Sequence[Variable], test: Sequence[Variable]) -> list[np.ndarray]:
    """Return columns for each control of which a run holds out a whole range.

    A run that is too short for their curves gets lines, or nothing.
    """
    lines, curves = [], []
    for fitted, held in zip(train, test, strict=True):
        if _is_new_range(fitted, held.values):
            lines.append(line := (held.values - held.values.mean())[:, None] / np.ptp(held.values))
            curves.append(dense(fitted.columns.rows(held.values)))
            if fitted.columns.width > 2:  # the fitted curve may be flat here
                curves.append(np.vander(line[:, 0], _DEGREE + 1))
    for columns in filter(None, [curves, lines]):
        matrix = np.column_stack([np.ones(len(columns[0])), *columns])
        if len(matrix) > _RECORDS_PER_COLUMN * np.linalg.matrix_rank(matrix):
            return columns
    return []


def without_trends(rows: np.ndarray, trends: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Regress a constant and the `trends` out."""
    columns, roots = np.column_stack([np.ones(len(rows)), trends]), np.sqrt(weights)[:, None]
    return rows - columns @ np.linalg.lstsq(columns * roots, rows * roots)[0]


def check_range(control: Side, values: np.ndarray) -> None:
    """Warn if most of a control's values lie outside its fitted range."""
    if not control.curves or control.period:
        return
    grid = control.alphabet.numbers()
    if 2 * np.sum((values < grid.min()) | (values > grid.max())) > np.sum(~np.isnan(values)):
        warn(
            "The held-out scores may be too high: most of these records lie outside the fitted "
            f"range of the control {control.alphabet.name!r}, so a trend among them counts as a "
            "correlation. Remove the trend first, or use cross_validate.",
            ApproximationWarning,
        )


def _is_new_range(fitted: Variable, values: np.ndarray) -> bool:
    if not fitted.curves or fitted.values.ndim > 1:
        return False
    if (period := fitted.curves.period) and np.ptp(fitted.values) > _PERIODS_NEEDED * period:
        return False
    low, high = np.quantile(values, [0.25, 0.75])
    return low < high and np.mean((low <= fitted.values) & (fitted.values <= high)) < _LEAST_OVERLAP
