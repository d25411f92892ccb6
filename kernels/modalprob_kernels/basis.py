"""Take the span of a basis out of eight features.

BLAS spends most of so thin a product on packing its operands. These loops read the basis in place,
eight columns at a time.
"""

import numpy as np

from .jit import kernel
from .simd import LANES, load, multiply_add, store, zero_panel, zeros
from .threads import Part, run, split_evenly

# This many rows of the features stay in the nearest cache while the basis streams past.
_TILE = 512


def project_out(block: np.ndarray, basis: np.ndarray, threads: int) -> np.ndarray:
    """Take ``basis @ basis.T @ block`` from `block`, in place, and return ``basis.T @ block``.

    The block has eight columns, and the basis at least that many, each of them contiguous.
    """

    def measure(part: Part) -> np.ndarray:
        sums = np.zeros((len(vectors), LANES))
        panel[part.span] = block[part.span]
        _add_products(vectors, panel, sums, part.start, part.stop)
        return sums

    def subtract(part: Part) -> None:
        _add_combination(vectors, negated, panel, part.start, part.stop)
        block[part.span] = panel[part.span]

    vectors, panel = basis.T, zero_panel(len(block), block.dtype)
    parts = split_evenly(len(block), threads)
    coefficients = np.sum(run(measure, parts), axis=0).astype(block.dtype)
    negated = -coefficients
    run(subtract, parts)
    return coefficients


@kernel
def _add_products(
    vectors: np.ndarray, panel: np.ndarray, sums: np.ndarray, start: int, stop: int
) -> None:
    found = np.empty((8, LANES), panel.dtype)
    for tile in range(start, stop, _TILE):
        for wanted in range(0, len(vectors), 8):
            first = min(wanted, len(vectors) - 8)  # the last eight may overlap those before
            own = vectors[first : first + 8]
            a = b = c = d = e = f = g = h = zeros(panel)
            for i in range(np.uint64(tile), np.uint64(min(tile + _TILE, stop))):
                row = load(panel, i)
                a, b = multiply_add(own[0, i], row, a), multiply_add(own[1, i], row, b)
                c, d = multiply_add(own[2, i], row, c), multiply_add(own[3, i], row, d)
                e, f = multiply_add(own[4, i], row, e), multiply_add(own[5, i], row, f)
                g, h = multiply_add(own[6, i], row, g), multiply_add(own[7, i], row, h)
            for j, total in enumerate((a, b, c, d, e, f, g, h)):
                store(found, j, total)
            for j in range(wanted - first, 8):
                for lane in range(LANES):
                    sums[first + j, lane] += found[j, lane]


@kernel
def _add_combination(
    vectors: np.ndarray, coefficients: np.ndarray, panel: np.ndarray, start: int, stop: int
) -> None:
    for tile in range(start, stop, _TILE):
        for wanted in range(0, len(vectors), 8):
            first = min(wanted, len(vectors) - 8)
            own = vectors[first : first + 8]
            a, b, c, d, e, f, g, h = _eight_rows(coefficients, first, wanted)
            for i in range(np.uint64(tile), np.uint64(min(tile + _TILE, stop))):
                row = multiply_add(own[1, i], b, multiply_add(own[0, i], a, load(panel, i)))
                row = multiply_add(own[3, i], d, multiply_add(own[2, i], c, row))
                row = multiply_add(own[5, i], f, multiply_add(own[4, i], e, row))
                store(panel, i, multiply_add(own[7, i], h, multiply_add(own[6, i], g, row)))


@kernel
def _eight_rows(panel: np.ndarray, first: int, wanted: int) -> tuple:
    """Load eight rows, with zeros for those before the first that is `wanted`."""

    def row(j: int) -> object:
        return load(panel, first + j) if first + j >= wanted else zeros(panel)

    return row(0), row(1), row(2), row(3), row(4), row(5), row(6), row(7)
