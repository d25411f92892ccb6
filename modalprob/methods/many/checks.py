"""Warn of variables that repeat each other, and say what independent ones would show."""

import math
from collections.abc import Hashable, Sequence

import numpy as np

from ...core.messages import DataWarning, listing, warn
from ...inference.design import are_distinct_cells
from ...inputs.records import AnyRecords, Records
from ...inputs.variables import Variable
from ...sums.cdm import noise_edge

# Two variables repeat each other if Cramér's V of all their features is over this.
REPEATED = 0.9995


def warn_of_repeats(pairs: Sequence[Sequence[Hashable]]) -> None:
    """Name the pairs of variables that determine each other."""
    if pairs:
        more = f" and {len(pairs) - 5:,} more pairs" * (len(pairs) > 5)
        warn(
            f"These variables repeat each other: {'; '.join(map(listing, pairs[:5]))}{more}. Their "
            "agreement makes modes of its own. Leave out one of each pair.",
            DataWarning,
        )


def are_counts(records: AnyRecords) -> bool:
    """Say whether the weights look like the counts of a table in long form."""
    if not records.is_weighted or records.total % 1:
        return False
    n_cells = math.prod(len(variable.alphabet) for variable in records.variables)
    return len(records) <= n_cells and not records.add_up(_are_not_counts)


def _are_not_counts(records: Records[Variable]) -> int:
    return int((records.masses % 1).any() or not are_distinct_cells(records))


def joint_noise_edge(ranks: np.ndarray, n: float) -> float:
    """Return about Q L − 1 for the first inertia L of independent variables of these dimensions.

    It is the edge of Marchenko and Pastur's law, unless one variable has most of the dimensions.
    """
    between = ranks.sum() - ranks @ ranks / ranks.sum()
    largest_and_rest = noise_edge((ranks.max(), ranks.sum() - ranks.max()), n)
    return max((1 + np.sqrt(between / n)) ** 2 - 1, largest_and_rest)
