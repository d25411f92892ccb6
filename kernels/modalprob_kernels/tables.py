"""Count and decompose many small tables, one for each pair of rows of codes."""

import numpy as np

from .jit import kernel
from .spectra import eigenvalues
from .threads import batches

# A kernel cannot be interrupted, so one call takes only about this many steps.
_WORK_PER_CALL = 2**24


@kernel
def decompose_all(
    x: np.ndarray,
    y: np.ndarray,
    y_rows: np.ndarray,
    weights: np.ndarray,
    shapes: np.ndarray,
    sigma: np.ndarray,
    information: np.ndarray,
    rarest: np.ndarray,
) -> None:
    """Fill `sigma` for ``x[i]`` against ``y[y_rows[i]]``, and `information` unless it is empty.

    A code of −1 is missing. Modes that a table does not have get NaN. `rarest` gets the
    least marginal probability of any level.
    """
    table, gram, scratch = _workspace(shapes)
    for i in range(len(x)):
        n_x, n_y = shapes[i]
        a, b, cells = x[i], y[y_rows[i]], table[: n_x * n_y]
        cells[:] = 0
        for t in range(len(a)):
            if a[t] >= 0:
                cells[np.uint32(a[t] * n_y + b[t])] += weights[i, t] if len(weights) else 1.0
        _margins(cells, n_x, n_y, scratch)
        rarest[i] = min(scratch[0, :n_x].min(), scratch[1, :n_y].min())
        if len(information):
            information[i] = _information(cells, n_x, n_y, scratch)
        n_modes = _spectrum(cells, n_x, n_y, gram, scratch)
        for mode in range(sigma.shape[1]):
            sigma[i, mode] = _root(scratch[2, mode]) if mode < n_modes else np.nan


@kernel
def decompose_without_rare(
    x: np.ndarray,
    y: np.ndarray,
    y_rows: np.ndarray,
    weights: np.ndarray,
    shapes: np.ndarray,
    chosen: np.ndarray,
    fewest: int,
    most_share: float,
    sigma: np.ndarray,
) -> None:
    """Set σ₁ of the `chosen` tables to what it is without the levels of under `fewest` records.

    A table is passed over if those hold more than `most_share` of it. A whole weight may be a
    count, and stands for as many records.
    """
    table, gram, scratch = _workspace(shapes)
    for i in chosen:
        n_x, n_y = shapes[i]
        a, b, cells = x[i], y[y_rows[i]], table[: n_x * n_y]
        cells[:] = 0
        scratch[:2] = 0
        for t in range(len(a)):
            if a[t] >= 0:
                weight = weights[i, t] if len(weights) else 1.0
                n_records = weight if weight == np.floor(weight) else 1.0
                cells[a[t] * n_y + b[t]] += weight
                scratch[0, a[t]] += n_records
                scratch[1, b[t]] += n_records
        total = cells.sum()
        for row in range(n_x):
            for column in range(n_y):
                if min(scratch[0, row], scratch[1, column]) < fewest:
                    cells[row * n_y + column] = 0
        if cells.sum() >= (1 - most_share) * total:
            sigma[i] = _top_sigma(cells, n_x, n_y, gram, scratch)


@kernel
def top_sigmas(tables: np.ndarray, sigma: np.ndarray) -> None:
    """Fill `sigma` with σ₁ of each of a stack of tables, which are overwritten."""
    _, n_x, n_y = tables.shape
    least = min(n_x, n_y)
    gram, scratch = np.empty((least, least)), np.empty((4, max(n_x, n_y)))
    for i in range(len(tables)):
        sigma[i] = _top_sigma(tables[i].ravel(), n_x, n_y, gram, scratch)


def permute_all(
    x: np.ndarray,
    y: np.ndarray,
    y_rows: np.ndarray,
    weights: np.ndarray,
    shapes: np.ndarray,
    blocks: np.ndarray,
    orders: np.ndarray,
    null: np.ndarray,
) -> None:
    """Fill `null` with σ₁ after shuffling y in blocks, once for each row of `orders`.

    Each order is a permutation of all places. Its entries below the number of blocks are a
    permutation of the blocks, so series with blocks of any length share it.
    """
    work = x.size + int(np.sum(shapes.prod(axis=1) * shapes.min(axis=1)))
    for trials in batches(0, len(orders), max(_WORK_PER_CALL // max(work, 1), 1)):
        found = np.empty(null[:, trials].shape)
        _permute(x, y, y_rows, weights, shapes, blocks, orders[trials], found)
        null[:, trials] = found


@kernel
def _permute(
    x: np.ndarray,
    y: np.ndarray,
    y_rows: np.ndarray,
    weights: np.ndarray,
    shapes: np.ndarray,
    blocks: np.ndarray,
    orders: np.ndarray,
    null: np.ndarray,
) -> None:
    table, gram, scratch = _workspace(shapes)
    length = x.shape[1]
    present, shuffled = np.empty(length, np.int64), np.empty(length + 1, y.dtype)
    for i in range(len(x)):
        n_x, n_y = shapes[i]
        a, b, cells, block = x[i], y[y_rows[i]], table[: n_x * n_y], blocks[i]
        n = 0
        for t in range(length):
            present[n] = t
            n += a[t] >= 0
        for trial in range(len(orders)):
            filled = 0
            for piece in orders[trial]:
                for t in range(piece * block, min((piece + 1) * block, length)):
                    shuffled[filled] = b[t]
                    filled += a[t] >= 0
            cells[:] = 0
            for j in range(n):
                t = present[j]
                cells[np.uint32(a[t] * n_y + shuffled[j])] += weights[i, t] if len(weights) else 1.0
            _margins(cells, n_x, n_y, scratch)
            has_modes = _spectrum(cells, n_x, n_y, gram, scratch) > 0
            null[i, trial] = _root(scratch[2, 0]) if has_modes else np.nan


@kernel
def persistence(codes: np.ndarray, lag: int, out: np.ndarray) -> None:
    """Say how much each series resembles itself `lag` places on, or after a gap, from 0 to 1.

    That is the larger of its codes' autocorrelation and, for labels in no order, Cohen's κ.
    """
    for i in range(len(codes)):
        row = codes[i]
        shares = np.zeros(max(row.max(), 0) + 1)
        n_pairs, n_equal, steps = 0, 0, 0.0
        last = np.full(lag, -1)
        for t in range(len(row)):
            if row[t] >= 0:
                shares[row[t]] += 1
                previous, last[t % lag] = last[t % lag], row[t]
                if previous >= 0:
                    n_pairs += 1
                    n_equal += row[t] == previous
                    steps += (row[t] - previous) ** 2
        total, chance, mean, square = shares.sum(), 0.0, 0.0, 0.0
        for level in range(len(shares)):
            share = shares[level] / total
            chance, mean, square = (
                chance + share**2,
                mean + share * level,
                square + share * level**2,
            )
        out[i] = 0
        if n_pairs and chance < 1 - 1e-12:
            correlation = 1 - steps / n_pairs / (2 * (square - mean**2))
            out[i] = min(max(abs(correlation), (n_equal / n_pairs - chance) / (1 - chance)), 1)


@kernel
def _workspace(shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    most = 1
    for i in range(len(shapes)):
        most = max(most, shapes[i, 0], shapes[i, 1])
    return np.empty(most * most), np.empty((most, most)), np.empty((4, most))


@kernel
def _margins(cells: np.ndarray, n_x: int, n_y: int, scratch: np.ndarray) -> None:
    """Turn counts into probabilities, with their marginals in the first two rows of `scratch`."""
    scale = 1 / max(cells.sum(), 1e-300)
    scratch[:2] = 0
    for row in range(n_x):
        for column in range(n_y):
            p = cells[row * n_y + column] = cells[row * n_y + column] * scale
            scratch[0, row] += p
            scratch[1, column] += p


@kernel
def _information(cells: np.ndarray, n_x: int, n_y: int, scratch: np.ndarray) -> float:
    total = 0.0
    for row in range(n_x):
        for column in range(n_y):
            p = cells[row * n_y + column]
            if p > 0:
                total += p * np.log(p / (scratch[0, row] * scratch[1, column]))
    return max(total, 0.0)


@kernel
def _spectrum(cells: np.ndarray, n_x: int, n_y: int, gram: np.ndarray, scratch: np.ndarray) -> int:
    """Leave the σ² in ``scratch[2]``, from the CDM's smaller Gram matrix; say how many count."""
    is_tall = n_x >= n_y
    size, n_lines = (n_y, n_x) if is_tall else (n_x, n_y)
    inner, outer = (scratch[1], scratch[0]) if is_tall else (scratch[0], scratch[1])
    step, stride = (1, n_y) if is_tall else (n_y, 1)
    scales, line, n_inner, n_outer = scratch[2], scratch[3], 0, 0
    for i in range(size):
        n_inner += inner[i] > 0
        scales[i] = 1 / np.sqrt(inner[i]) if inner[i] > 0 else 0
        gram[i, : i + 1] = 0
    for k in range(n_lines):
        if outer[k] > 0:
            n_outer += 1
            scale = 1 / np.sqrt(outer[k])
            for i in range(size):
                line[i] = (cells[k * stride + i * step] - outer[k] * inner[i]) * scale * scales[i]
                for j in range(i + 1):
                    gram[i, j] += line[i] * line[j]
    n_modes = min(n_inner, n_outer) - 1
    if n_modes > 0:
        eigenvalues(gram, size, scratch[2], scratch[3])
    return n_modes


@kernel
def _top_sigma(
    cells: np.ndarray, n_x: int, n_y: int, gram: np.ndarray, scratch: np.ndarray
) -> float:
    _margins(cells, n_x, n_y, scratch)
    return _root(scratch[2, 0]) if _spectrum(cells, n_x, n_y, gram, scratch) > 0 else 0.0


@kernel
def _root(square: float) -> float:
    return np.sqrt(min(max(square, 0.0), 1.0))
