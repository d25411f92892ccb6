"""A softmax over the columns of each row of ``left @ right.T``, which is never formed whole.

The kernels take `right` transposed, so that their loops over the columns are vectorised.
"""

import math
from collections.abc import Callable

import numpy as np

from .csr import Csr
from .jit import fused_kernel, kernel, read_only, reducing_kernel
from .simd import maximum
from .threads import Part, run, split_evenly, worthwhile

_TILE = 2**19  # cells: few enough for the cache, and enough for a fast product
_BATCH = 2**24  # cells between chances to interrupt
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # the first has 32 bits
_TAYLOR = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
_TAYLOR32 = tuple(map(np.float32, _TAYLOR[-7:]))


def log_likelihood(
    left: np.ndarray, right: np.ndarray, table: Csr, threads: int
) -> tuple[float, np.ndarray, np.ndarray]:
    """Return Σ count × log P(column | row), and its gradients in `left` and `right`."""
    left, turned, by_left = read_only(left), read_only(right.T), np.zeros(left.shape)
    table = Csr(*map(read_only, table))

    def task(part: Part) -> tuple[float, np.ndarray]:
        by_right = np.zeros(turned.shape)
        spans = part.batches(_BATCH // len(right) + 1)
        slopes = by_left, by_right
        return sum(
            add_rows(left, turned, *table, s.start, s.stop, *slopes) for s in spans
        ), by_right

    values, by_right = zip(*run(task, _parts(left, right, threads)), strict=True)
    return sum(values), by_left, np.sum(by_right, axis=0).T


def expectations(
    left: np.ndarray, right: np.ndarray, values: np.ndarray, *factors: np.ndarray, threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's log-sum-exp, and its mean of `values`, which are over (column, ...).

    Given two more `factors`, each cell's values are multiplied by that cell of their product.
    The sums are taken in the precision of `left`, which the other arrays must share.
    """
    means = np.empty((len(left), values.shape[1]))

    def average(rows: slice, weights: np.ndarray, totals: np.ndarray) -> None:
        if factors:
            weights *= factors[0][rows] @ factors[1].T
        means[rows] = weights @ values / totals[:, None]

    return _by_tile(left, right, average, threads), means


def draw_columns(
    left: np.ndarray, right: np.ndarray, indptr: np.ndarray, uniforms: np.ndarray, threads: int
) -> np.ndarray:
    """Draw a column for each of the `uniforms`, which belong to the rows as `indptr` says."""
    columns = np.empty(len(uniforms), np.int32)

    def draw(rows: slice, weights: np.ndarray, _: np.ndarray) -> None:
        _invert(weights, indptr[rows.start : rows.stop + 1], uniforms, columns)

    _by_tile(left, right, draw, threads)
    return columns


def _by_tile(
    left: np.ndarray, right: np.ndarray, use: Callable[..., None], threads: int
) -> np.ndarray:
    """Call ``use(rows, weights, totals)`` for a few rows at a time. Returns their log-sum-exp."""
    left, turned, logs = read_only(left), read_only(right.T), np.empty(len(left))
    height = max(_TILE // len(right), 16)

    def task(part: Part) -> None:
        weights, totals = np.empty((height, len(right)), left.dtype), np.empty(height)
        for rows in part.batches(height):
            _fill_tile(left[rows], turned, weights, totals, logs[rows])
            use(rows, weights[: rows.stop - rows.start], totals[: rows.stop - rows.start])

    run(task, _parts(left, right, threads))
    return logs


def _parts(left: np.ndarray, right: np.ndarray, threads: int) -> list[Part]:
    return split_evenly(len(left), worthwhile(threads, len(left) * len(right) // 4))


@kernel
def add_rows(
    left: np.ndarray,
    turned: np.ndarray,
    indptr: np.ndarray,
    columns: np.ndarray,
    counts: np.ndarray,
    start: int,
    stop: int,
    by_left: np.ndarray,
    by_turned: np.ndarray,
) -> float:
    """Return the log-likelihood of some rows, and add to its gradients."""
    value, row = 0.0, np.empty(turned.shape[1])
    for i in range(start, stop):
        if indptr[i] >= indptr[i + 1]:
            continue
        peak, size = _logits(left[i], turned, row), 0.0
        for cell in range(indptr[i], indptr[i + 1]):
            value += counts[cell] * (row[columns[cell]] - peak)
            size += counts[cell]
        total = _exponentiate(row, peak)
        value -= size * np.log(total)
        for j in range(len(row)):  # the row becomes the counts less the expected counts
            row[j] *= -size / total
        for cell in range(indptr[i], indptr[i + 1]):
            row[columns[cell]] += counts[cell]
        for mode in range(len(turned)):
            by_left[i, mode] = _dot_and_add(row, turned[mode], left[i, mode], by_turned[mode])
    return value


@kernel
def _fill_tile(
    left: np.ndarray, turned: np.ndarray, weights: np.ndarray, totals: np.ndarray, logs: np.ndarray
) -> None:
    for i in range(len(left)):
        peak = _logits(left[i], turned, weights[i])
        totals[i] = _exponentiate(weights[i], peak)
        logs[i] = peak + np.log(totals[i])


@kernel
def _invert(weights: np.ndarray, indptr: np.ndarray, uniforms: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(weights)):
        row, total = weights[i], 0.0
        for j in range(len(row)):
            total += row[j]
            row[j] = total
        for record in range(indptr[i], indptr[i + 1]):
            low, width, target = 0, len(row), uniforms[record] * total
            while width > 1:  # a binary search with no branch to mispredict
                low += (row[low + width // 2 - 1] <= target) * (width // 2)
                width -= width // 2
            out[record] = low


@reducing_kernel
def _logits(scores: np.ndarray, turned: np.ndarray, out: np.ndarray) -> float:
    """Write one row's logits, and return the largest."""
    score, others = scores[0], turned[0]
    for j in range(len(out)):
        out[j] = score * others[j]
    for mode in range(1, len(scores), 2):  # two at a time, the last perhaps with a weight of 0
        second = min(mode + 1, len(scores) - 1)
        score, next_score = scores[mode], scores[second] * np.float32(second > mode)
        others, next_others = turned[mode], turned[second]
        for j in range(len(out)):
            out[j] += score * others[j] + next_score * next_others[j]
    peak = out[0]
    for j in range(len(out)):
        peak = maximum(peak, out[j])
    return peak


@reducing_kernel
def _exponentiate(row: np.ndarray, peak: float) -> float:
    if row.itemsize == 4:
        short_total = np.float32(0)
        for j in range(len(row)):
            row[j] = weight = _exp32(np.float32(row[j] - peak))
            short_total += weight
        return float(short_total)
    total = 0.0
    for j in range(len(row)):
        row[j] = _exp(row[j] - peak)
        total += row[j]
    return total


@reducing_kernel
def _dot_and_add(row: np.ndarray, others: np.ndarray, score: float, sums: np.ndarray) -> float:
    total = 0.0
    for j in range(len(row)):
        total += row[j] * others[j]
        sums[j] += score * row[j]
    return total


@fused_kernel
def _exp(x: float) -> float:
    """Return exp(x) for x ≤ 0, to rounding. Unlike the C library's, this can be vectorised."""
    x = x if x > -700.0 else -700.0
    twos = np.floor(x * (1 / math.log(2)) + 0.5)
    rest, series = x - twos * _LN2_HIGH - twos * _LN2_LOW, 0.0
    for coefficient in _TAYLOR:
        series = series * rest + coefficient
    return series * np.int64((np.int32(twos) + 1023) << 52).view(np.float64)


@fused_kernel
def _exp32(x: np.float32) -> np.float32:
    """Do as `_exp` in single precision. The floor keeps products clear of slow subnormals."""
    x = x if x > np.float32(-50) else np.float32(-50)
    twos = np.floor(x * np.float32(1 / math.log(2)) + np.float32(0.5))
    rest, series = x - twos * np.float32(math.log(2)), np.float32(0)
    for coefficient in _TAYLOR32:
        series = series * rest + coefficient
    return series * np.int32((np.int32(twos) + 127) << 23).view(np.float32)
