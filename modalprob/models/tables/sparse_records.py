"""The records of a sparse table under draws of an association: their likelihood, and replicates."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from modalprob_kernels.csr import offsets

from ...core.deferred import kernels
from ...core.options import check_dense, n_threads
from ...labels.alphabet import Alphabet
from ...sums.table import Table
from ..categorical import require_replicable
from ..diagnostics.checks import CheckFamily, Statistics
from ..diagnostics.counts import band_names, probability_edges
from ..diagnostics.loo import Pointwise
from .entries import Entries
from .labelwise import Factored, log_totals, with_offsets


class SparseRecords(NamedTuple):
    """A table, and its records in the order given: `repeats` of them at each row and column."""

    table: Table
    rows: np.ndarray
    columns: np.ndarray
    repeats: np.ndarray

    @classmethod
    def of(cls, entries: Entries, x: Alphabet, y: Alphabet) -> Self:
        """Match entries to the labels, and add them up."""
        entries = entries.take(entries.weights != 0)
        _, rows, columns = (c.astype(np.int32) for c in entries.codes_in((entries.axes[0], x, y)))
        table = Table.from_codes(rows, columns, entries.weights, (len(x), len(y)))
        return cls(table, rows, columns, entries.weights)


def pointwise(records: SparseRecords, factored: Factored) -> Pointwise:
    """Return the log-likelihood of a record in each cell that has any."""
    (x, y, intercept), (rows, columns, _) = factored, records.table.cells()
    totals = np.array(list(map(log_totals, *factored)))

    def logs(cells: slice) -> np.ndarray:
        i, j = rows[cells], columns[cells]
        return np.einsum("dcm,dcm->dc", x[:, i], y[:, j]) + intercept[:, j] - totals[:, i]

    cells = records.table.find_cells(records.rows, records.columns)
    return Pointwise(logs, cells, records.repeats, [records.columns])


def statistics(
    records: SparseRecords,
    factored: Factored,
    labels: Sequence[Any],
    is_fitted: bool,
    rng: np.random.Generator,
) -> Statistics:
    """Return what a check compares. The data and each replicate are a column for each record."""
    table, sizes = records.table, records.table.margins[0].astype(int)
    require_replicable(records.repeats)
    check_dense("Replicating each record", (8, sizes.sum()), "Check fewer records")
    _, columns, counts = table.cells()
    data, rows = np.repeat(columns, counts.astype(int)), np.repeat(np.arange(len(sizes)), sizes)

    def replicates() -> Iterator[np.ndarray]:
        for draw in zip(*factored, strict=True):
            arguments = *with_offsets(*draw), offsets(sizes), rng.random(len(rows))
            yield kernels.association.draw_columns(*arguments, n_threads())

    def occupancy(columns: np.ndarray, _: int) -> np.ndarray:
        counts = Table.from_codes(rows.astype(np.int32), columns, None, table.shape).csr.values
        return np.array([len(counts), np.sum(counts == 1)])

    def totals(columns: np.ndarray, _: int) -> np.ndarray:
        return np.bincount(columns, minlength=len(labels))

    cells = ["cells with any records", "cells with one record"]
    families = [
        CheckFamily("labels of y", [f"count of {y}" for y in labels], totals, are_counts=True),
        CheckFamily("dispersion", cells, occupancy, are_counts=True),
        _calibration(rows, data, factored, is_fitted),
    ]
    return Statistics(families, data, replicates())


def _calibration(
    rows: np.ndarray, data: np.ndarray, factored: Factored, is_fitted: bool
) -> CheckFamily:
    """Count the records in bands of their probability: under each draw, or else the first.

    A draw that has seen the records can only be compared with its own replicate.
    """
    held: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def probabilities(columns: np.ndarray, draw: int) -> np.ndarray:
        if draw not in held:
            x, y, intercept = (values[draw] for values in factored)
            left, right = with_offsets(x, y, intercept)
            left = np.column_stack([left, -log_totals(x, y, intercept)])
            held.clear()
            held[draw] = left.take(rows, axis=0), np.column_stack([right, np.ones(len(y))])
        left, right = held[draw]
        return np.exp(np.einsum("rm,rm->r", left, right.take(columns, axis=0)))

    edges = probability_edges(probabilities(data, 0), np.ones(len(data)))

    def compute(columns: np.ndarray, draw: int) -> np.ndarray:
        bands = np.searchsorted(edges, probabilities(columns, draw if is_fitted else 0))
        return np.bincount(bands, minlength=len(edges) + 1)

    names = band_names("records", edges)
    return CheckFamily("calibration", names, compute, are_counts=True, uses_draw=is_fitted)
