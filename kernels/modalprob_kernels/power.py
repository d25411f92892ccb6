"""The ACE power step: conditional expectations of eight features in one pass over a table."""

import numpy as np

from .csr import Csr
from .jit import kernel
from .simd import LANES, load, multiply_add, prefetch, store, zero_panel, zeros
from .threads import Part, run, split_rows, worthwhile

# Columns come in no order that hardware can predict, so ask for each one this many cells early.
_LOOKAHEAD = np.uint64(24)


def forward(table: Csr, row_scale: np.ndarray, block: np.ndarray, threads: int) -> np.ndarray:
    """Return ``diag(row_scale) @ table @ block``."""
    n_rows = len(row_scale)
    parts = split_rows(table.indptr, worthwhile(threads, len(table.values)))
    out = np.empty((n_rows, block.shape[1]), block.dtype)
    result = zero_panel(n_rows, block.dtype)

    def task(part: Part) -> None:
        _forward(table, row_scale, panel, result, part.start, part.stop)
        out[part.span, lanes] = result[part.span, : lanes.stop - lanes.start]

    for lanes in _lanes(block):
        panel = _as_panel(block[:, lanes])
        run(task, parts)
    return out


def backward(
    table: Csr, row_scale: np.ndarray, block: np.ndarray, n_columns: int, threads: int
) -> np.ndarray:
    """Return ``table.T @ diag(row_scale) @ block``."""

    def task(part: Part) -> np.ndarray:
        sums = zero_panel(n_columns, block.dtype)
        panel = _as_panel(block[part.span, lanes])
        _backward(table, row_scale, panel, sums, part.start, part.stop)
        return sums

    parts = split_rows(table.indptr, worthwhile(threads, len(table.values), n_columns))
    out = np.empty((n_columns, block.shape[1]), block.dtype)
    for lanes in _lanes(block):
        _add_up(run(task, parts), out[:, lanes])
    return out


def round_trip(table: Csr, block: np.ndarray, threads: int) -> np.ndarray:
    """Return ``table.T @ table @ block``, reading each row from memory once."""

    def task(part: Part) -> np.ndarray:
        sums = zero_panel(len(block), block.dtype)
        _round_trip(table, panel, sums, part.start, part.stop)
        return sums

    parts = split_rows(table.indptr, worthwhile(threads, len(table.values), len(block)))
    out = np.empty(block.shape, block.dtype)
    for lanes in _lanes(block):
        panel = _as_panel(block[:, lanes])
        _add_up(run(task, parts), out[:, lanes])
    return out


def _lanes(block: np.ndarray) -> list[slice]:
    width = block.shape[1]
    return [slice(start, min(start + LANES, width)) for start in range(0, width, LANES)]


def _as_panel(block: np.ndarray) -> np.ndarray:
    panel = zero_panel(len(block), block.dtype)
    panel[:, : block.shape[1]] = block
    return panel


def _add_up(panels: list[np.ndarray], out: np.ndarray) -> None:
    total, *others = panels
    for other in others:
        total += other
    out[:] = total[:, : out.shape[1]]


@kernel
def _gather(table: Csr, row: int, panel: np.ndarray) -> object:
    indptr, columns, values = table
    last = np.uint64(len(columns) - 1)
    total = zeros(panel)
    for cell in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
        prefetch(panel, columns[min(np.uint64(cell) + _LOOKAHEAD, last)])
        total = multiply_add(values[cell], load(panel, columns[cell]), total)
    return total


@kernel
def _scatter(table: Csr, row: int, vector: object, sums: np.ndarray) -> None:
    indptr, columns, values = table
    last = np.uint64(len(columns) - 1)
    for cell in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
        prefetch(sums, columns[min(np.uint64(cell) + _LOOKAHEAD, last)])
        column = columns[cell]
        store(sums, column, multiply_add(values[cell], vector, load(sums, column)))


@kernel
def _forward(
    table: Csr, scale: np.ndarray, panel: np.ndarray, out: np.ndarray, start: int, stop: int
) -> None:
    for row in range(start, stop):
        store(out, row, multiply_add(scale[row], _gather(table, row, panel), zeros(out)))


@kernel
def _backward(
    table: Csr, scale: np.ndarray, panel: np.ndarray, sums: np.ndarray, start: int, stop: int
) -> None:
    for row in range(start, stop):
        _scatter(table, row, multiply_add(scale[row], load(panel, row - start), zeros(sums)), sums)


@kernel
def _round_trip(table: Csr, panel: np.ndarray, sums: np.ndarray, start: int, stop: int) -> None:
    for row in range(start, stop):
        _scatter(table, row, _gather(table, row, panel), sums)
