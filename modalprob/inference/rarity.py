"""Widen flips of signs where a rare label has missed a rare outcome.

Flips see only the products that occurred. If ten people all give the common answer, the large
product of a rare answer is not among them, and the flips are far too narrow. The spread of each
variable alone still tells how wide they would be under independence.
"""

from typing import NamedTuple

import numpy as np

from ..solvers.whitening import ABSENT, whitener

# Flips need no help if the rarest features of x and of y expect to meet in this many units.
_WELL_FILLED = 5
# Nor do they if their variance falls short by no more than this factor.
_TOLERATED = 1.25


class Squares(NamedTuple):
    """The sums of squares of the weighted features of `x` and of `y`, and of the `weights`."""

    x: float
    y: float
    weights: float

    @classmethod
    def of(cls, *arrays: np.ndarray) -> "Squares":
        """Square and sum x, y and the weights."""
        return cls(*(float(np.vdot(array, array)) for array in arrays))


def is_thin(x: np.ndarray, y: np.ndarray) -> bool:
    """Apply Cochran's rule to the units' sums of any features, over (unit, feature).

    A label that m units have gives each of them a leverage of 1/m.
    """
    return len(x) * _greatest_leverage(x) * _greatest_leverage(y) > 1 / _WELL_FILLED


def rarity_correction(products: np.ndarray, of_units: Squares, of_records: Squares) -> float:
    """Return the factor that gives the units' `products` the variance that independence implies.

    That has a part between the units, and one among the records inside them.
    """
    expected = of_units.x * of_units.y / of_units.weights
    if (share := of_records.weights / of_units.weights) < 1 - 1e-9:
        x, y, _ = np.subtract(of_records, share * np.array(of_units)).clip(0)
        expected += x * y / (of_records.weights * (1 - share))
    found = np.vdot(products, products)
    return float(np.sqrt(max(expected / (_TOLERATED * found), 1))) if found > 0 else 1.0


def _greatest_leverage(sums: np.ndarray) -> float:
    return np.sum((sums @ whitener(sums.T @ sums, rtol=ABSENT)[0]) ** 2, axis=1).max()
