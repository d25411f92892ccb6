"""Warn of repeated variables and of modes made by passive answers; estimate noise's inertia."""

from collections.abc import Hashable, Sequence

import numpy as np

from ...core.messages import DataWarning, DegenerateModesWarning, listing, warn
from ...sums.cdm import noise_edge

# Two variables repeat each other if the root mean square of their σ is over this.
REPEATED = 0.9995
# A mode is made by passive answers if their number, or their pattern, explains this share of it.
# The pattern needs more, because an answer that leads to a filter question may make a real mode.
_BY_NUMBER, _BY_PATTERN = 0.5, 0.9


def warn_of_repeats(pairs: Sequence[Sequence[Hashable]]) -> None:
    """Name the pairs of variables that determine each other."""
    if pairs:
        more = f" and {len(pairs) - 5:,} more pairs" * (len(pairs) > 5)
        warn(
            f"These variables repeat each other: {'; '.join(map(listing, pairs[:5]))}{more}. Each "
            "pair counts twice, and may make a mode by itself. Leave out one of each pair.",
            DataWarning,
        )


def warn_of_passive_modes(by_number: np.ndarray, by_pattern: np.ndarray) -> None:
    """Name the first mode that passive answers make, given the shares that they explain."""
    for mode, (number, pattern) in enumerate(zip(by_number, by_pattern, strict=True), 1):
        if number > _BY_NUMBER:
            finding = f"counts a record's passive answers, which explains {number:.0%}"
        elif pattern > _BY_PATTERN:
            finding = f"tells which of a record's answers are passive, which explains {pattern:.0%}"
        else:
            continue
        warn(
            f"Mode {mode} mostly {finding} of its variance. Types and trends on this mode would "
            "show who answered. Drop the records that answered nothing or were not asked, as with "
            "frame.dropna(subset=items, how='all'), or leave out the questions that only some "
            "were asked.",
            DegenerateModesWarning,
        )
        return


def joint_noise_edge(ranks: np.ndarray, n: float) -> float:
    """Return about Q L − 1 for the first inertia L of independent variables of these dimensions.

    It is the edge of Marchenko and Pastur's law, unless one variable has most of the dimensions.
    """
    between = ranks.sum() - ranks @ ranks / ranks.sum()
    largest_and_rest = noise_edge((ranks.max(), ranks.sum() - ranks.max()), n)
    return max((1 + np.sqrt(between / n)) ** 2 - 1, largest_and_rest)
