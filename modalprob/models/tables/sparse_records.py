"""The records of a sparse table under draws of an association: their likelihood, and replicates."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from modalprob_kernels.csr import offsets

from ...core.deferred import kernels
from ...core.options import check_dense, n_threads
from ...labels.alphabet import Alphabet
from ...sums.table import Table
from ..categorical import require_replicable
from ..diagnostics.checks import CheckFamily, Statistics
from ..diagnostics.counts import band_edges, lift_names, repeats, without_trend
from ..diagnostics.loo import Pointwise
from .entries import Entries
from .label_scores import with_offsets
from .labelwise import Factored, log_totals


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

    def as_table(columns: np.ndarray) -> Table:
        return Table.from_codes(rows.astype(np.int32), columns, None, table.shape)

    def totals(columns: np.ndarray, _: int) -> np.ndarray:
        return np.bincount(columns, minlength=len(labels))

    families = [
        CheckFamily("labels of y", [f"count of {y}" for y in labels], totals, are_counts=True),
        repeats(as_table),
        _calibration(rows, data, factored, is_fitted),
    ]
    return Statistics(families, data, replicates())


def _calibration(
    rows: np.ndarray, data: np.ndarray, factored: Factored, is_fitted: bool
) -> CheckFamily:
    """Count the records in bands of their lift: under each draw, or else under the first.

    A draw that has seen the records can only be compared with its own replicate.
    """
    log_shares = np.log(np.bincount(rows, minlength=factored.x.shape[1]).clip(1e-12) / len(rows))

    @lru_cache(maxsize=1)
    def factors(draw: int) -> tuple[np.ndarray, np.ndarray]:
        x, y, intercept = (values[draw] for values in factored)
        by_row = log_totals(x, y, intercept)
        by_column = log_totals(y, x, log_shares - by_row)
        left, right = with_offsets(x, y, -by_column)
        return np.column_stack([left, -by_row])[rows], np.column_stack([right, np.ones(len(y))])

    def log_lifts(columns: np.ndarray, draw: int) -> np.ndarray:
        left, right = factors(draw if is_fitted else 0)
        return np.einsum("rm,rm->r", left, right.take(columns, axis=0))

    def compute(columns: np.ndarray, draw: int, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(
            np.searchsorted(edges, log_lifts(columns, draw)), weights, len(edges) + 1
        )

    edges = band_edges(first := log_lifts(data, 0), np.ones(len(data)))
    family = CheckFamily("calibration", lift_names(np.exp(edges)), compute, are_counts=True)
    contrasts = sparse.csr_array(without_trend(compute(data, 0), compute(data, 0, first)))
    return family._replace(contrasts=contrasts, uses_draw=True) if is_fitted else family
