"""The canonical correlations of many small bases, each with one or four functions at a record.

A variable's `firsts` give the first function that is not zero at each record, or −1 at a gap. Its
`curves` hold the values of that one and the next three. Indicators have no `curves`.
"""

import numpy as np

from .jit import kernel
from .simd import load_quad, multiply_add, store
from .spectra import eigenvalues

# A function with a smaller share of its mean square unexplained depends on the others.
_DEPENDENT = 1e-10
# One with a smaller sum of squares is zero but for rounding, since the largest weight is 1.
_NEGLIGIBLE = 1e-26


@kernel
def evaluate_curves(
    values: np.ndarray,
    knots: np.ndarray,
    degrees: np.ndarray,
    firsts: np.ndarray,
    curves: np.ndarray,
    sizes: np.ndarray,
) -> None:
    """Evaluate B-splines in the rows whose degree is 1 or 3. Past the end knots they are constant.

    A row's knots rise, and repeated ones count once. A line has no inner knots.
    """
    padded, scales = np.empty(knots.shape[1] + 4), np.empty(knots.shape[1])
    powers = np.empty((4 * knots.shape[1], 4))
    for i in range(len(values)):
        if degrees[i] == 0:
            continue
        row, first, out = values[i], firsts[i], curves[i]
        low, high, n_pieces = knots[i, 0], knots[i, -1], 0
        padded[0] = padded[1] = padded[2] = low
        for j in range(1, knots.shape[1]):
            if knots[i, j] > padded[n_pieces + 2]:
                n_pieces += 1
                padded[n_pieces + 2] = knots[i, j]
        padded[n_pieces + 3] = padded[n_pieces + 4] = high
        sizes[i], scales[0] = max(n_pieces, 1) + 3, 0
        for j in range(max(n_pieces, 1)):
            _expand_piece(padded[j:], degrees[i] if n_pieces else 0, powers[4 * j :])
        for j in range(n_pieces):
            scales[j] = 1 / (padded[j + 3] - padded[j + 2])
        # Comparing with every knot vectorises, where a binary search would mispredict.
        for t in range(len(row)):
            first[t] = -(row[t] != row[t])
        for j in range(3, n_pieces + 2):
            knot = padded[j]
            for t in range(len(row)):
                first[t] += row[t] > knot
        for t in range(len(row)):
            piece = np.uint32(max(first[t], 0))
            place = (row[t] - padded[piece + 2]) * scales[piece]
            place = place if place > 0 else 0.0
            place = place if place < 1 else 1.0
            quad = load_quad(powers, 4 * piece + 3)
            for power in (2, 1, 0):
                quad = multiply_add(place, quad, load_quad(powers, 4 * piece + power))
            store(out, t, quad)


@kernel
def _expand_piece(knots: np.ndarray, degree: int, powers: np.ndarray) -> None:
    """Write B-splines as polynomials in the place, from 0 to 1, between knots 2 and 3.

    This is the recurrence of Cox and de Boor. `powers` is over (power, function).
    """
    for power in range(4):
        for function in range(4):
            powers[power, function] = power == function == 0
    for order in range(1, degree + 1):
        for function in range(order - 1, -1, -1):
            # The function gives the next one a share that rises in a line across its support.
            start = knots[3 + function - order]
            span = knots[3 + function] - start
            base, slope = (knots[2] - start) / span, (knots[3] - knots[2]) / span
            for power in range(order, -1, -1):
                share = base * powers[power, function]
                share += slope * powers[power - 1, function] if power else 0.0
                powers[power, function] -= share
                powers[power, function + 1] += share


@kernel
def sum_products(
    x_firsts: np.ndarray,
    x_curves: np.ndarray,
    x_degrees: np.ndarray,
    y_firsts: np.ndarray,
    y_curves: np.ndarray,
    y_degrees: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add the products of x's and y's functions to each cell's `sums`. One row may serve all."""
    length = x_firsts.shape[1]
    in_order = np.arange(length)
    for cell in range(len(sums)):
        i, j = cell % len(x_firsts), cell % len(y_firsts)
        x, y = x_curves[i, : length * x_degrees[i]], y_curves[j, : length * y_degrees[j]]
        own = weights[cell % len(weights)]
        _add_products(x_firsts[i], x, y_firsts[j], y, own, in_order, sums[cell])


@kernel
def sum_shuffled_products(
    x_firsts: np.ndarray,
    x_curves: np.ndarray,
    y_firsts: np.ndarray,
    y_curves: np.ndarray,
    weights: np.ndarray,
    starts: np.ndarray,
    orders: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add one pair's products to `sums`, with the blocks of y in each of the `orders`.

    The blocks begin at `starts`, and may be empty. An order's larger entries are passed over.
    """
    partners, blocks = np.empty(len(weights), np.int64), np.empty(orders.shape[1] + 1, np.uint64)
    n_blocks, one = len(starts) - 1, np.uint64(1)
    for draw in range(len(orders)):
        n_kept, filled = 0, np.uint64(0)
        for k in range(orders.shape[1]):  # without a branch, which would mispredict
            blocks[n_kept] = orders[draw, k]
            n_kept += orders[draw, k] < n_blocks
        for k in range(n_kept):
            for record in range(starts[blocks[k]], starts[blocks[k] + one]):
                partners[filled] = record
                filled += one
        _add_products(x_firsts, x_curves, y_firsts, y_curves, weights, partners, sums[draw])


@kernel
def _add_products(
    x_firsts: np.ndarray,
    x_curves: np.ndarray,
    y_firsts: np.ndarray,
    y_curves: np.ndarray,
    weights: np.ndarray,
    partners: np.ndarray,
    sums: np.ndarray,
) -> None:
    n_rows, n_columns = sums.shape
    if len(x_curves) == len(y_curves) == 0:
        for t in range(len(weights)):
            row, column = x_firsts[t], y_firsts[np.uint64(partners[t])]
            if min(row, column) >= 0:
                sums[np.uint32(row), np.uint32(column)] += weights[t]
        return
    # Each first function has a quad to itself, since loads that overlap a recent store stall.
    quads = np.zeros((n_rows * n_columns, 4))
    if len(x_curves) and len(y_curves):
        for t in range(len(weights)):
            partner, weight = np.uint64(partners[t]), weights[t]
            row, column = x_firsts[t], y_firsts[partner]
            if min(row, column) >= 0:
                quad = load_quad(y_curves, partner)
                for j in range(4):
                    place, factor = (row + j) * n_columns + column, weight * x_curves[t, j]
                    store(quads, place, multiply_add(factor, quad, load_quad(quads, place)))
    else:
        curves = x_curves if len(x_curves) else y_curves
        for t in range(len(weights)):
            row, column = x_firsts[t], y_firsts[np.uint64(partners[t])]
            if min(row, column) >= 0:
                place = row * n_columns + column
                quad = load_quad(curves, t if len(x_curves) else partners[t])
                store(quads, place, multiply_add(weights[t], quad, load_quad(quads, place)))
    down, across = (0, 1) if len(y_curves) else (1, 0)
    for i in range(n_rows - 3 * down):
        for j in range(n_columns - 3 * across):
            for k in range(4):
                sums[i + k * down, j + k * across] += quads[i * n_columns + j, k]


@kernel
def orthonormalise(
    moments: np.ndarray, bounds: np.ndarray, mixes: np.ndarray, ranks: np.ndarray
) -> None:
    """Find orthonormal features of each group of functions, by Cholesky's method with pivots.

    The groups lie between `bounds`, and the first is regressed out of each of the others. A group's
    first `ranks` rows of `mixes`, which must come as zeros, get its features' coefficients.
    """
    size = moments.shape[1]
    loadings, unexplained = np.empty((size, size)), np.empty(size)
    for i in range(len(moments)):
        gram, mix = moments[i], mixes[i]
        for j in range(size):
            unexplained[j] = gram[j, j] if gram[j, j] > _NEGLIGIBLE else 0.0
        for group in range(len(bounds) - 1):
            start, stop = bounds[group], bounds[group + 1]
            n_controls, end = (ranks[i, 0], stop) if group else (0, size)
            row = start
            while row < stop:
                pivot, best = -1, _DEPENDENT
                for j in range(start, stop):
                    if unexplained[j] > best * gram[j, j]:
                        pivot, best = j, unexplained[j] / gram[j, j]
                if pivot < 0:
                    break
                scale = 1 / np.sqrt(unexplained[pivot])
                for j in range(start, end):
                    loadings[row, j] = gram[pivot, j] * scale
                mix[row, pivot] = scale
                for k in range(n_controls + row - start):
                    earlier = k if k < n_controls else start + k - n_controls
                    overlap = loadings[earlier, pivot] * scale
                    if overlap != 0:  # as it is between the labels of one control
                        for j in range(np.uint64(start), np.uint64(end)):
                            loadings[row, j] -= overlap * loadings[earlier, j]
                        for j in range(np.uint64(stop)):
                            mix[row, j] -= overlap * mix[earlier, j]
                for j in range(start, end):
                    unexplained[j] -= loadings[row, j] ** 2
                unexplained[pivot] = 0
                row += 1
            ranks[i, group] = row - start


@kernel
def squared_singular_values(grams: np.ndarray, squares: np.ndarray) -> None:
    """Fill `squares` with the eigenvalues of Gram matrices, which are overwritten."""
    links = np.empty(grams.shape[1])
    for i in range(len(grams)):
        eigenvalues(grams[i], grams.shape[1], squares[i], links)
