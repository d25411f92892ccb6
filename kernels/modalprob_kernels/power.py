"""The ACE power step: conditional expectations of eight features in one pass over a table."""

import numpy as np

from .csr import Csr
from .jit import kernel
from .simd import LANES, load, multiply_add, prefetch, store, zero_panel, zeros
from .threads import Part, run, split_evenly, split_rows, worthwhile

# Columns come in no order that hardware can predict, so ask for each one this many cells early.
_LOOKAHEAD = np.uint64(24)


def forward(table: Csr, row_scale: np.ndarray, block: np.ndarray, threads: int) -> np.ndarray:
    """Return ``diag(row_scale) @ table @ block``."""

    def task(part: Part) -> None:
        _forward(table, row_scale, panel, vectors[own.start // LANES :], len(lanes), *part[1:])

    parts, lanes = split_rows(table.indptr, worthwhile(threads, len(table.values))), _lanes(block)
    out = np.empty((len(row_scale), len(lanes) * LANES), block.dtype)
    panel, vectors = zero_panel(len(block), block.dtype), out.reshape(-1, LANES)
    for own in lanes:
        panel[:, : own.stop - own.start] = block[:, own]
        run(task, parts)
    return np.ascontiguousarray(out[:, : block.shape[1]])


def backward(
    table: Csr, row_scale: np.ndarray, block: np.ndarray, n_columns: int, threads: int
) -> np.ndarray:
    """Return ``table.T @ diag(row_scale) @ block``."""

    def task(part: Part) -> np.ndarray:
        sums = zero_panel(n_columns, block.dtype)
        _backward(table, row_scale, vectors[own.start // LANES :], len(lanes), sums, *part[1:])
        return sums

    parts = split_rows(table.indptr, worthwhile(threads, len(table.values), n_columns))
    lanes, vectors = _lanes(block), _padded(block)
    out = np.empty((n_columns, block.shape[1]), block.dtype)
    for own in lanes:
        total, *others = run(task, parts)
        for other in others:
            total += other
        out[:, own] = total[:, : own.stop - own.start]
    return out


def round_trip(table: Csr, block: np.ndarray, threads: int) -> np.ndarray:
    """Return ``table.T @ table @ block``, reading each row from memory once."""

    def task(part: Part) -> np.ndarray:
        # A symbol's features and its sums share a cache line, so the way back finds it loaded.
        pairs = zero_panel(2 * len(block), block.dtype)
        _fill(features, pairs)
        _round_trip(table, pairs, part.start, part.stop)
        return pairs

    def collect(part: Part) -> None:
        for pairs in by_thread:
            _add_sums(pairs, sums, part.start, part.stop)
        out[part.span, own] = sums[part.span, : own.stop - own.start]

    parts = split_rows(table.indptr, worthwhile(threads, len(table.values), len(block)))
    out = np.empty_like(block, order="C")
    for own in _lanes(block):
        features, sums = _padded(block[:, own]), zero_panel(len(block), block.dtype)
        by_thread = run(task, parts)
        run(collect, split_evenly(len(block), worthwhile(len(parts), len(parts) * len(block))))
    return out


def _padded(block: np.ndarray) -> np.ndarray:
    """Return a block as consecutive rows of whole vectors."""
    spare = -block.shape[1] % LANES
    padded = np.pad(block, [(0, 0), (0, spare)]) if spare else block
    return np.require(padded, requirements=["C", "W"]).reshape(-1, LANES)


def _lanes(block: np.ndarray) -> list[slice]:
    width = block.shape[1]
    return [slice(start, min(start + LANES, width)) for start in range(0, width, LANES)]


@kernel
def _cells(table: Csr, row: int) -> tuple[np.uint64, np.uint64, np.uint64]:
    """Return where a row's cells start and stop, and how far past them it is safe to look."""
    first, end = np.uint64(table.indptr[row]), np.uint64(table.indptr[row + 1])
    return first, end, min(_LOOKAHEAD, np.uint64(len(table.columns)) - end)


@kernel
def _gather(table: Csr, row: int, panel: np.ndarray, step: np.uint64) -> object:
    first, end, ahead = _cells(table, row)
    _, columns, values = table
    one, two = np.uint64(1), np.uint64(2)
    # Two sums, since each step of one must wait for the step before.
    even, odd, cell = zeros(panel), zeros(panel), first
    while cell + one < end:
        prefetch(panel, step * columns[cell + ahead])
        prefetch(panel, step * columns[cell + one + ahead])
        even = multiply_add(values[cell], load(panel, step * columns[cell]), even)
        odd = multiply_add(values[cell + one], load(panel, step * columns[cell + one]), odd)
        cell += two
    if cell < end:
        prefetch(panel, step * columns[cell + ahead])
        even = multiply_add(values[cell], load(panel, step * columns[cell]), even)
    return multiply_add(values.dtype.type(1), even, odd)


@kernel
def _forward(
    table: Csr,
    scale: np.ndarray,
    panel: np.ndarray,
    out: np.ndarray,
    step: int,
    start: int,
    stop: int,
) -> None:
    for row in range(start, stop):
        total = _gather(table, row, panel, np.uint64(1))
        store(out, step * row, multiply_add(scale[row], total, zeros(out)))


@kernel
def _backward(
    table: Csr,
    scale: np.ndarray,
    vectors: np.ndarray,
    step: int,
    sums: np.ndarray,
    start: int,
    stop: int,
) -> None:
    _, columns, values = table
    for row in range(start, stop):
        prefetch(vectors, step * min(row + 1, stop - 1))
        vector = multiply_add(scale[row], load(vectors, step * row), zeros(sums))
        first, end, ahead = _cells(table, row)
        for cell in range(first, end):
            prefetch(sums, columns[np.uint64(cell) + ahead])
            column = columns[cell]
            store(sums, column, multiply_add(values[cell], vector, load(sums, column)))


@kernel
def _round_trip(table: Csr, pairs: np.ndarray, start: int, stop: int) -> None:
    for row in range(start, stop):
        vector = _gather(table, row, pairs, np.uint64(2))
        first, end, _ = _cells(table, row)
        for cell in range(first, end):
            at = np.uint64(2) * table.columns[cell] + np.uint64(1)
            store(pairs, at, multiply_add(table.values[cell], vector, load(pairs, at)))


@kernel
def _fill(features: np.ndarray, pairs: np.ndarray) -> None:
    for symbol in range(len(features)):
        store(pairs, 2 * symbol, load(features, symbol))


@kernel
def _add_sums(pairs: np.ndarray, sums: np.ndarray, start: int, stop: int) -> None:
    one = sums.dtype.type(1)
    for symbol in range(start, stop):
        store(sums, symbol, multiply_add(one, load(pairs, 2 * symbol + 1), load(sums, symbol)))
