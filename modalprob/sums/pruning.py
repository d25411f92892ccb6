"""Drop or pool rare labels."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, get_args

import numpy as np
import pandas as pd

from ..core.arguments import NumberOrPair, as_pair, check_choice
from ..core.arrays import recoding
from ..inputs.records import AnyRecords
from ..labels.alphabet import POOL_LABEL, Alphabet
from ..labels.indexes import lookup, with_label
from .table import Table

Rare = Literal["drop", "pool"]

_SLACK = 1 - 1e-9  # ten weights of 0.1 reach a count of 1


def read_pruning(min_count: NumberOrPair, rare: Rare) -> tuple[float, float]:
    """Check both options, and return the least counts of x and of y."""
    check_choice("rare", rare, get_args(Rare))
    return as_pair("min_count", min_count)


def frequent_core(table: Table, min_counts: tuple[float, float]) -> list[np.ndarray]:
    """Return the most rows and columns that all reach their minimum among themselves.

    Dropping a row can make a column rare, and so on. Each round visits only the cells of the
    labels that fell in the round before, so long chains cost no more than the table.
    """
    by_axis = table.to_scipy(), table.transpose().to_scipy()
    counts = [margin.copy() for margin in table.margins]
    limits = [least * _SLACK for least in min_counts]
    kept = [count >= limit for count, limit in zip(counts, limits, strict=True)]
    fallen = [np.flatnonzero(~mask) for mask in kept]
    while len(fallen[0]) or len(fallen[1]):
        lost = by_axis[1][fallen[1]], by_axis[0][fallen[0]]
        for axis, cells in enumerate(lost):
            np.subtract.at(counts[axis], cells.indices, cells.data)
            if limits[axis] > 0:
                touched = cells.indices[kept[axis][cells.indices]]
                fallen[axis] = np.unique(touched[counts[axis][touched] < limits[axis]])
                kept[axis][fallen[axis]] = False
    return [np.flatnonzero(mask) for mask in kept]


def pool(alphabet: Alphabet, counts: np.ndarray, min_count: float) -> tuple[Alphabet, np.ndarray]:
    """Merge rare labels into a last one. Returns the new alphabet and each label's new code."""
    is_rare = counts < min_count * _SLACK
    if not is_rare.any():
        return alphabet, np.arange(len(alphabet))
    if alphabet.bins is not None:
        raise ValueError(f"The bins of {alphabet.name!r} cannot be pooled. Use fewer bins.")
    labels, pooled = alphabet.labels, alphabet.labels[is_rare]
    if alphabet.pooled is not None:  # pooled before: the old pool joins the new one
        is_pool = np.arange(len(labels)) == labels.get_loc(POOL_LABEL)
        pooled = alphabet.pooled.append(labels[is_rare & ~is_pool])
        is_rare |= is_pool
    elif lookup(labels, pd.Index([POOL_LABEL]))[0] >= 0:
        raise ValueError(
            f"{alphabet.name!r} already has the label {POOL_LABEL!r}, which pooling uses. "
            "Rename it, or pass rare='drop'."
        )
    kept = np.flatnonzero(~is_rare)
    codes = np.where(is_rare, len(kept), recoding(kept, len(alphabet)))
    new_labels = with_label(keep_labels(alphabet, kept).labels, POOL_LABEL)
    return Alphabet(alphabet.name, new_labels, pooled), codes


def keep_labels(alphabet: Alphabet, kept: np.ndarray) -> Alphabet:
    """Keep some labels, and forget the categories and the pool that go."""
    labels = alphabet.labels[kept]
    if isinstance(labels, pd.CategoricalIndex):
        labels = labels.remove_unused_categories()
    has_pool = alphabet.pooled is not None and POOL_LABEL in labels
    return replace(alphabet, labels=labels, pooled=alphabet.pooled if has_pool else None)


def without_rare_labels(records: AnyRecords, min_counts: Sequence[float], rare: Rare) -> AnyRecords:
    """Prune the categorical variable that stands beside a continuous one."""
    axis = int(not records.variables[1].is_smooth)
    alphabet, least = records.variables[axis].alphabet, min_counts[axis]
    if not least:
        return records
    mass = records.summary(axis).mass
    if rare == "pool":
        return records.recoded(axis, pool(alphabet, mass, least)[0])
    if not len(kept := np.flatnonzero(mass >= least * _SLACK)):
        raise ValueError(
            f"Nothing is left to count with a min_count of {least:g}: the most frequent label of "
            f"{alphabet.name!r} has {mass.max():g}. Lower min_count, or pass rare='pool'."
        )
    return records.recoded(axis, keep_labels(alphabet, kept))
