"""The wide power step: a product with a cache line of features at once, which only gathers.

The labels that a product reads, its *sources*, are cut into tiles whose features stay in the
cache. Within a tile, the cells of each label that it writes, a *target*, are packed into chunks of
eight. A product is then one stream of chunks, with no branch to mispredict. Each target belongs to
one thread, so nothing is added up afterwards. The other direction needs tiles of its own.
"""

from typing import NamedTuple

import numpy as np

from .count import histogram
from .csr import Csr, Scales, offsets
from .jit import kernel, read_only
from .simd import (
    LANES,
    LINE,
    empty_lines,
    lane,
    load_as,
    load_line,
    multiply_add,
    prefetch,
    store,
    zero_line,
)
from .threads import Part, batches, run, split_evenly, split_rows, worthwhile

# A chunk numbers its sources in 16 bits.
LARGEST_TILE = 1 << 16
_CHUNK = np.uint64(LANES)
_AHEAD, _FAR_AHEAD = np.uint64(20), np.uint64(64)


class Tiles(NamedTuple):
    """A table's cells by tile, and within that by target. Zeros fill a target's last chunk."""

    chunks: np.ndarray
    starts: np.ndarray  # the first chunk of each (tile, target), flattened
    edges: np.ndarray  # the first source of each tile, and then the number of sources
    load: np.ndarray  # the chunks of all earlier targets, by which threads share them out


class Cells(NamedTuple):
    """A table, and the type in which tiles hold its values: after any `scales`."""

    table: Csr
    n_columns: int
    dtype: type
    scales: Scales | None


def cut_columns(cells: Cells, size: int, threads: int) -> Tiles:
    """Make the tiles for ``table @ block``. Their `size` is a power of two."""
    table, n_columns, dtype, scales = cells
    edges, shift = np.append(np.arange(0, n_columns, size), n_columns), size.bit_length() - 1
    parts = split_rows(table.indptr, worthwhile(threads, len(table.values)))
    if n_columns <= size:
        lengths = np.diff(table.indptr)[None]
    else:
        lengths = np.zeros((len(edges) - 1, len(table.indptr) - 1), np.int64)
        run(lambda part: _count_by_tile(table, shift, lengths, part.start, part.stop), parts)
    tiles, cursors = _allocate(lengths, edges, dtype)
    run(lambda part: _pack_rows(table, scales, shift, cursors, tiles.chunks, *part[1:]), parts)
    return tiles


def cut_rows(cells: Cells, size: int, threads: int) -> Tiles:
    """Make the tiles for ``table.T @ block``, of at most `size` rows."""

    def own_tiles(part: Part) -> list[tuple[int, slice]]:
        first = int(np.searchsorted(edges, part.start))
        return list(enumerate(batches(part.start, part.stop, size), first))

    def measure(part: Part) -> None:
        for tile, rows in own_tiles(part):
            own = slice(table.indptr[rows.start], table.indptr[rows.stop])
            histogram(read_only(table.columns[own]), lengths[tile])

    def pack(part: Part) -> None:
        for tile, rows in own_tiles(part):
            _pack_columns(table, scales, cursors[tile], tiles.chunks, rows.start, rows.stop)

    table, n_columns, dtype, scales = cells
    # No tile is shared between threads, so each adds one, with up to a chunk for every column.
    parts = split_rows(table.indptr, worthwhile(threads, len(table.values), 2 * LANES * n_columns))
    edges = np.concatenate([*(np.arange(*part[1:], size) for part in parts), [parts[-1].stop]])
    lengths = np.zeros((len(edges) - 1, n_columns), np.int64)
    run(measure, parts)
    tiles, cursors = _allocate(lengths, edges, dtype)
    run(pack, parts)
    return tiles


def product(
    steps: list[tuple[Tiles, np.ndarray]], first_scale: np.ndarray, block: np.ndarray, threads: int
) -> np.ndarray:
    """Scale the rows of `block`, and then apply each step's tiles and the scale of their targets.

    The result has the block's precision.
    """

    def fill(part: Part) -> None:
        rows, scale = part.span, first_scale[part.span, None].astype(block.dtype)
        np.multiply(block[rows, own], scale, out=panels[0][rows, : own.stop - own.start])
        panels[0][rows, own.stop - own.start :] = 0

    def gather(part: Part) -> None:
        _gather(tiles, scale, panels[i], panels[i + 1], part.start, part.stop)
        if i + 1 == len(steps) and out is not panels[-1]:
            out[part.span, own] = panels[-1][part.span, : own.stop - own.start]

    lengths = [len(block), *(len(scale) for _, scale in steps)]
    panels = [empty_lines(length, block.dtype) for length in lengths]
    shape = lengths[-1], block.shape[1]
    out = panels[-1] if panels[-1].shape == shape else np.empty(shape, block.dtype)
    for own in batches(0, block.shape[1], LINE // block.itemsize):  # noqa: B007
        run(fill, split_evenly(len(block), worthwhile(threads, 4 * len(block))))
        for i, (tiles, scale) in enumerate(steps):  # noqa: B007
            run(gather, split_rows(tiles.load, worthwhile(threads, LANES * len(tiles.chunks))))
    return out


def _allocate(lengths: np.ndarray, edges: np.ndarray, dtype: type) -> tuple[Tiles, np.ndarray]:
    """Make room for so many cells by (tile, target), and say where the first of each goes."""
    n_chunks = (lengths + (LANES - 1)) // LANES
    starts, load = offsets(n_chunks.ravel()), offsets(n_chunks.sum(axis=0))
    chunk = [("target", np.uint32), ("sources", np.uint16, LANES), ("values", dtype, LANES)]
    chunks = np.zeros(starts[-1], np.dtype(chunk, align=True))
    cursors = (LANES * starts[:-1]).view(np.uint64).reshape(lengths.shape)
    return Tiles(chunks, starts, edges, load), cursors


@kernel
def _count_by_tile(table: Csr, shift: int, lengths: np.ndarray, start: int, stop: int) -> None:
    for row in range(np.uint64(start), np.uint64(stop)):
        for cell in range(np.uint64(table.indptr[row]), np.uint64(table.indptr[row + 1])):
            lengths[np.uint64(table.columns[cell] >> shift), row] += 1


@kernel
def _pack_rows(
    table: Csr,
    scales: Scales | None,
    shift: int,
    cursors: np.ndarray,
    chunks: np.ndarray,
    start: int,
    stop: int,
) -> None:
    indptr, columns, values = table
    for row in range(np.uint64(start), np.uint64(stop)):
        for cell in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            tile = np.uint64(columns[cell] >> shift)
            place = cursors[tile, row]
            cursors[tile, row] = place + np.uint64(1)
            source = columns[cell] - (tile << np.uint64(shift))
            _put(chunks, place, row, source, _scaled(values[cell], scales, row, columns[cell]))


@kernel
def _pack_columns(
    table: Csr,
    scales: Scales | None,
    cursors: np.ndarray,
    chunks: np.ndarray,
    start: int,
    stop: int,
) -> None:
    indptr, columns, values = table
    last = np.uint64(len(columns) - 1)
    for row in range(start, stop):
        for cell in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            ahead = cursors[columns[min(np.uint64(cell) + _AHEAD, last)]] // _CHUNK
            prefetch(chunks, min(ahead, np.uint64(len(chunks) - 1)))
            column = columns[cell]
            place = cursors[column]
            cursors[column] = place + np.uint64(1)
            value = _scaled(values[cell], scales, np.uint64(row), column)
            _put(chunks, place, np.uint64(column), np.uint64(row - start), value)


@kernel
def _scaled(value: float, scales: Scales | None, row: int, column: int) -> float:
    return value if scales is None else value * scales[0][row] * scales[1][column]


@kernel
def _put(chunks: np.ndarray, place: np.uint64, target: int, source: int, value: float) -> None:
    chunk, slot = chunks[place // _CHUNK], place % _CHUNK
    chunk.target, chunk.sources[slot], chunk.values[slot] = target, source, value


@kernel
def _gather(
    tiles: Tiles, scale: np.ndarray, panel: np.ndarray, sums: np.ndarray, start: int, stop: int
) -> None:
    chunks, starts, edges, _ = tiles
    one, zero = panel.dtype.type(1), zero_line(panel)
    last, flat_sums, width = np.uint64(len(chunks) - 1), sums.ravel(), np.uint64(sums.shape[1])
    for target in range(start, stop):
        store(sums, target, zero)
    for tile in range(len(edges) - 1):
        features, own = panel[edges[tile] :], starts[tile * len(sums) :]
        for i in range(np.uint64(own[start]), np.uint64(own[stop])):
            # The processor's own prefetching loses track of these two among the features.
            prefetch(chunks, min(np.uint64(i) + _FAR_AHEAD, last))
            prefetch(flat_sums, width * chunks[min(np.uint64(i) + _AHEAD, last)].target)
            chunk = chunks[np.uint64(i)]
            values, sources = load_as(chunk.values, panel), chunk.sources
            even = odd = zero  # two sums, since each step of one must wait for the step before
            for j in range(0, LANES, 2):
                even = multiply_add(lane(values, j), load_line(features, sources[j]), even)
                odd = multiply_add(lane(values, j + 1), load_line(features, sources[j + 1]), odd)
            total = multiply_add(one, even, odd)
            store(sums, chunk.target, multiply_add(one, total, load_line(sums, chunk.target)))
    for target in range(start, stop):
        factor = panel.dtype.type(scale[target])
        store(sums, target, multiply_add(factor, load_line(sums, target), zero))
