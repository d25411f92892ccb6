"""The canonical correlations of many small bases, each with one or four functions at a record.

A variable's `firsts` give the first function that is not zero at each record, or −1 at a gap. Its
`curves` hold the values of that one and the next three. Indicators have no `curves`.
"""

import numpy as np

from .jit import kernel
from .spectra import eigenvalues

# A function with a smaller share of its mean square unexplained depends on the others.
_DEPENDENT = 1e-10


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
    padded, scales = np.empty(knots.shape[1] + 4), np.empty((knots.shape[1], 6))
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
        sizes[i] = max(n_pieces, 1) + 3
        # Comparing with every knot vectorises, where a binary search would mispredict.
        for t in range(len(row)):
            first[t] = -(row[t] != row[t])
        for j in range(3, n_pieces + 2):
            knot = padded[j]
            for t in range(len(row)):
                first[t] += row[t] > knot
        if degrees[i] == 1 or n_pieces == 0:
            scale = 1 / (high - low) if n_pieces else 0.0
            for t in range(len(row)):
                place = (min(max(row[t], low), high) - low) * scale
                out[t, 0], out[t, 1], out[t, 2], out[t, 3] = 1 - place, place, 0.0, 0.0
            continue
        for j in range(n_pieces):
            for k, (above, below) in enumerate(((3, 2), (3, 1), (4, 2), (3, 0), (4, 1), (5, 2))):
                scales[j, k] = 1 / (padded[j + above] - padded[j + below])
        _evaluate_cubics(row, first, low, high, padded, scales, out)


@kernel
def _evaluate_cubics(
    values: np.ndarray,
    firsts: np.ndarray,
    low: float,
    high: float,
    knots: np.ndarray,
    scales: np.ndarray,
    out: np.ndarray,
) -> None:
    """Run the recurrence of Cox and de Boor, unrolled. `scales` holds its reciprocal spans."""
    for t in range(len(values)):
        j, value = np.uint32(max(firsts[t], 0)), min(max(values[t], low), high)
        left_3, left_2, left_1 = value - knots[j], value - knots[j + 1], value - knots[j + 2]
        right_1, right_2, right_3 = knots[j + 3] - value, knots[j + 4] - value, knots[j + 5] - value
        a, b = right_1 * scales[j, 0] * scales[j, 1], left_1 * scales[j, 0] * scales[j, 2]
        c = right_1 * a * scales[j, 3]
        d = (left_2 * a + right_2 * b) * scales[j, 4]
        e = left_1 * b * scales[j, 5]
        out[t, 0], out[t, 1] = right_1 * c, left_3 * c + right_2 * d
        out[t, 2], out[t, 3] = left_2 * d + right_3 * e, left_1 * e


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
    for t in range(len(weights)):
        s = np.uint64(partners[t])
        if x_firsts[t] < 0 or y_firsts[s] < 0:
            continue
        row, column, weight = np.uint32(x_firsts[t]), np.uint32(y_firsts[s]), weights[t]
        if len(y_curves):
            y = y_curves[s, 0], y_curves[s, 1], y_curves[s, 2], y_curves[s, 3]
            if len(x_curves):
                for j in range(4):
                    x = weight * x_curves[t, j]
                    for k in range(4):
                        sums[row + j, column + k] += x * y[k]
            else:
                for k in range(4):
                    sums[row, column + k] += weight * y[k]
        elif len(x_curves):
            for j in range(4):
                sums[row + j, column] += weight * x_curves[t, j]
        else:
            sums[row, column] += weight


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
            unexplained[j] = gram[j, j]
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
