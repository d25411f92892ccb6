"""Warn of variables that repeat each other, and estimate the inertia of pure noise."""

from collections.abc import Hashable, Sequence

import numpy as np

from ...core.messages import DataWarning, listing, warn
from ...sums.cdm import noise_edge

# Two variables repeat each other if the root mean square of their σ is over this.
REPEATED = 0.9995


def warn_of_repeats(pairs: Sequence[Sequence[Hashable]]) -> None:
    """Name the pairs of variables that determine each other."""
    if pairs:
        more = f" and {len(pairs) - 5:,} more pairs" * (len(pairs) > 5)
        warn(
            f"These variables repeat each other: {'; '.join(map(listing, pairs[:5]))}{more}. Each "
            "pair counts twice, and may make a mode by itself. Leave out one of each pair.",
            DataWarning,
        )


def joint_noise_edge(ranks: np.ndarray, n: float) -> float:
    """Return about Q L − 1 for the first inertia L of independent variables of these dimensions.

    It is the edge of Marchenko and Pastur's law, unless one variable has most of the dimensions.
    """
    between = ranks.sum() - ranks @ ranks / ranks.sum()
    largest_and_rest = noise_edge((ranks.max(), ranks.sum() - ranks.max()), n)
    return max((1 + np.sqrt(between / n)) ** 2 - 1, largest_and_rest)
