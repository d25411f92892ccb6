"""Products of a basis with a thin block, each of whose rows is one machine vector.

BLAS spends most of such a product on packing its operands. These loops read the basis in place,
eight columns at a time.
"""

import numpy as np

from .jit import kernel
from .simd import LANES, as_vector, load_like, multiply_add, store
from .threads import Part, run, split_evenly

WIDTHS = LANES, 2 * LANES
# This many rows of the block stay in the nearest cache while the basis streams past.
_TILE = 512


def inner(basis: np.ndarray, block: np.ndarray, threads: int) -> np.ndarray:
    """Return ``basis.T @ block``. The block is C-contiguous, and has one of the `WIDTHS`."""

    def task(part: Part) -> np.ndarray:
        sums = np.zeros((basis.shape[1], block.shape[1]))
        _add_products(basis.T, block, _zeros(block), sums, part.start, part.stop)
        return sums

    return np.sum(run(task, split_evenly(len(block), threads)), axis=0).astype(block.dtype)


def subtract(block: np.ndarray, basis: np.ndarray, coefficients: np.ndarray, threads: int) -> None:
    """Take ``basis @ coefficients`` from such a block, in place."""
    negated = np.ascontiguousarray(-coefficients, block.dtype)
    run(
        lambda part: _add_combination(basis.T, negated, block, _zeros(block), *part[1:]),
        split_evenly(len(block), threads),
    )


def _zeros(block: np.ndarray) -> tuple:
    """Return a row of zeros. The type of a tuple tells the compiler its length."""
    return (block.dtype.type(0),) * block.shape[1]


@kernel
def _add_products(
    vectors: np.ndarray, block: np.ndarray, zeros: tuple, sums: np.ndarray, start: int, stop: int
) -> None:
    zero, n_grouped = as_vector(zeros), len(vectors) // 8 * 8
    found = np.empty(sums.shape, block.dtype)
    for tile in range(start, stop, _TILE):
        rows = range(np.uint64(tile), np.uint64(min(tile + _TILE, stop)))
        for first in range(0, n_grouped, 8):
            own = vectors[first : first + 8]
            a = b = c = d = e = f = g = h = zero
            for i in rows:
                row = load_like(block, i, zero)
                a, b = multiply_add(own[0, i], row, a), multiply_add(own[1, i], row, b)
                c, d = multiply_add(own[2, i], row, c), multiply_add(own[3, i], row, d)
                e, f = multiply_add(own[4, i], row, e), multiply_add(own[5, i], row, f)
                g, h = multiply_add(own[6, i], row, g), multiply_add(own[7, i], row, h)
            for j, total in enumerate((a, b, c, d, e, f, g, h)):
                store(found, first + j, total)
        for j in range(n_grouped, len(vectors)):
            a = zero
            for i in rows:
                a = multiply_add(vectors[j, i], load_like(block, i, zero), a)
            store(found, j, a)
        for j in range(len(sums)):  # in float64, so that rounding does not grow with the rows
            for lane in range(len(zeros)):
                sums[j, lane] += found[j, lane]


@kernel
def _add_combination(
    vectors: np.ndarray, factors: np.ndarray, block: np.ndarray, zeros: tuple, start: int, stop: int
) -> None:
    like, n_grouped = as_vector(zeros), len(vectors) // 8 * 8
    for tile in range(start, stop, _TILE):
        rows = range(np.uint64(tile), np.uint64(min(tile + _TILE, stop)))
        for first in range(0, n_grouped, 8):
            own = vectors[first : first + 8]
            a, b, c, d, e, f, g, h = _eight_rows(factors, first, like)
            for i in rows:
                row = load_like(block, i, like)
                row = multiply_add(own[1, i], b, multiply_add(own[0, i], a, row))
                row = multiply_add(own[3, i], d, multiply_add(own[2, i], c, row))
                row = multiply_add(own[5, i], f, multiply_add(own[4, i], e, row))
                store(block, i, multiply_add(own[7, i], h, multiply_add(own[6, i], g, row)))
        for j in range(n_grouped, len(vectors)):
            a = load_like(factors, j, like)
            for i in rows:
                store(block, i, multiply_add(vectors[j, i], a, load_like(block, i, like)))


@kernel
def _eight_rows(panel: np.ndarray, first: int, like: object) -> tuple:
    def row(j: int) -> object:
        return load_like(panel, first + j, like)

    return row(0), row(1), row(2), row(3), row(4), row(5), row(6), row(7)
