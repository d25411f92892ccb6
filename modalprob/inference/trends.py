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
_DEGREE, _FEWEST_SPARE = 3, 3


def trends_of_fold(train: Sequence[Variable], test: Sequence[Variable]) -> list[np.ndarray]:
    """Return columns for each control that a fold holds out a whole range of."""
    trends = []
    for fitted, held in zip(train, test, strict=True):
        if not fitted.is_smooth or fitted.values.ndim > 1:
            continue
        low, high = np.quantile(held.values, [0.25, 0.75])
        if (
            low < high
            and np.mean((low <= fitted.values) & (fitted.values <= high)) < _LEAST_OVERLAP
        ):
            trends.append(dense(fitted.columns.rows(held.values)))
            if fitted.columns.width > 2:  # a curve is flat beyond the fitted range
                trends.append(np.vander((held.values - low) / (high - low), _DEGREE + 1))
    return trends


def without_trends(rows: np.ndarray, trends: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Regress a constant and the `trends` out. Nothing is left of too few records."""
    columns, roots = np.column_stack([np.ones(len(rows)), trends]), np.sqrt(weights)[:, None]
    slopes, _, rank, _ = np.linalg.lstsq(columns * roots, rows * roots)
    return (rows - columns @ slopes) * (len(rows) - rank >= _FEWEST_SPARE)


def check_range(control: Side, values: np.ndarray) -> None:
    """Warn if most of a control's values lie where its fitted curve is flat."""
    if not control.is_smooth or values.ndim > 1 or not len(values := values[~np.isnan(values)]):
        return
    for half in np.quantile(values, [[0, 0.5], [0.5, 1]]):
        if half[0] < half[1] and not np.ptp(dense(control.columns.rows(half)), axis=0).any():
            warn(
                f"The held-out scores may be too high: most of these records lie outside the "
                f"fitted range of the control {control.alphabet.name!r}, so a trend among them "
                "counts as a correlation. Remove it first, or use cross_validate.",
                ApproximationWarning,
            )
            return
