"""The prior of each variable's term in an additive fit, which sets its smoothing penalty.

A term is a sum of parts, such as a line and the bends about it. The features of a part are scaled
so that their coefficients are alike and independent, which makes every penalty a ridge.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...bases.columns import Columns
from ...bases.curves import BSplines
from .products import Pair

# A part that varies less than this, beside its mean square, is constant but for rounding.
_CONSTANT = 1e-12
# The share of a plain random walk in a curve, which lets it follow kinks and steps.
_WALK = 0.2
# Without a penalty, the target's transformation could single out a few records and fit them alone.
# These weigh its squared values at labels, and its bends, against one record's squared residual.
_LABEL_PENALTY, _BEND_PENALTY = 2.0, 100.0


class PriorPart(NamedTuple):
    """Features over (raw column, feature). Its penalty is tuned if it `is_chosen`, or slight."""

    features: np.ndarray
    is_chosen: bool


@dataclass(frozen=True, eq=False)
class Prior:
    """The parts of one variable's term. Each is centred, and its features' variances sum to 1.

    If the term `has_line`, that is its first feature.
    """

    parts: list[PriorPart]
    width: int
    has_line: bool

    @classmethod
    def of(cls, columns: Columns, moments: np.ndarray) -> "Prior":
        """Build the parts from the `moments` of the raw columns, whose last is for gaps."""
        mass, width = moments.sum(axis=1), len(moments)
        if columns.are_indicators:
            indicators = _centred(np.eye(width)[:, mass > 0], mass) * (mass > 0)[:, None]
            parts = [PriorPart(indicators, True)]
        else:
            parts = [
                PriorPart(np.pad(_centred(features, mass[:-1]), [(0, 1), (0, 0)]), is_chosen)
                for features, is_chosen in _parts_of_curves(columns)
            ]
            if mass[-1] and not isinstance(columns, Pair):  # its predictors have those effects
                parts.append(PriorPart(_centred(np.eye(width)[:, -1:], mass), False))
        scaled, has_line = [], False
        for position, (features, is_chosen) in enumerate(parts):
            variance = np.sum(features * (moments @ features))
            if variance > _CONSTANT * np.sum(features**2) / width:
                scaled.append(PriorPart(features / np.sqrt(variance), is_chosen))
                has_line |= position == 0 and not is_chosen
        return cls(scaled, width, has_line)

    @property
    def n_features(self) -> int:
        """The number of features in all parts."""
        return sum(part.features.shape[1] for part in self.parts)

    @property
    def features(self) -> np.ndarray:
        """The features of all parts, side by side."""
        return np.hstack([np.empty((self.width, 0)), *(part.features for part in self.parts)])


def roughness(columns: Columns, moments: np.ndarray) -> np.ndarray:
    """Return the rows whose squares penalise a transformation of the target, over raw columns."""
    width = len(moments)
    if columns.are_indicators:  # a class without records must not count
        return np.sqrt(_LABEL_PENALTY) * np.eye(width)[np.append(moments[:-1].any(axis=1), True)]
    return np.sqrt(_BEND_PENALTY) * np.diff(np.eye(width - 1, width), 2, axis=0)


def _parts_of_curves(curves: Columns) -> list[PriorPart]:
    identity = np.eye(curves.width)
    if not isinstance(curves, BSplines):
        return [PriorPart(identity[:, 1:], True)]
    if curves.kind == "periodic":
        return [_waves(np.roll(identity, 1, axis=0) - identity)]
    line = _line_of(curves)
    straight = PriorPart((line - line[0])[:, None] / np.ptp(line), False)
    return [straight] if curves.kind == "linear" else [straight, _waves(np.diff(identity, axis=0))]


def _line_of(curves: BSplines) -> np.ndarray:
    """Return the coefficients under which B-splines add up to the variable itself."""
    if curves.kind == "linear":
        return curves.knots
    return np.convolve(np.pad(curves.knots, 2, "edge"), np.full(3, 1 / 3), "valid")


def _waves(differences: np.ndarray) -> PriorPart:
    """Return cosines over the coefficients, as a random walk plus an integrated one has them."""
    _, frequencies, waves = np.linalg.svd(differences, full_matrices=False)
    n_waves = differences.shape[1] - 1
    frequencies = frequencies[:n_waves] / frequencies[n_waves - 1]
    return PriorPart(waves[:n_waves].T * np.sqrt(frequencies**-4 + _WALK * frequencies**-2), True)


def _centred(features: np.ndarray, mass: np.ndarray) -> np.ndarray:
    return features - mass @ features / mass.sum() if mass.any() else 0 * features
