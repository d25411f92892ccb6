"""Count and decompose many small tables, one for each pair of rows of codes."""

from typing import Literal

import numpy as np

from .jit import kernel
from .spectra import eigenvalues
from .threads import batches

# A kernel cannot be interrupted, so one call takes only about this many steps.
_WORK_PER_CALL = 2**24
_FITTING_ROUNDS = 30

# Shuffle y; shuffle y with its factor of the weights; or flip the signs of products.
Randomisation = Literal["shuffle", "carry", "flip"]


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


def fill_null(
    x: np.ndarray,
    y: np.ndarray,
    y_rows: np.ndarray,
    weights: np.ndarray,
    shapes: np.ndarray,
    chosen: np.ndarray,
    stride: int,
    blocks: np.ndarray,
    draws: np.ndarray,
    null: np.ndarray,
    method: Randomisation,
    *,
    counts_gaps: bool = False,
) -> None:
    """Fill the `chosen` rows of `null` with σ₁ under independence, once for each row of `draws`.

    A series has `stride` records at each step, and its blocks count the steps that have any or,
    in a shuffle that `counts_gaps`, all steps. To flip, a draw has a sign for each block;
    otherwise it is an order of the steps.
    """
    series, sizes = (x, y, y_rows, weights, shapes, chosen, stride, blocks), shapes[chosen]
    n_passes = sizes.min(axis=1) + (stride if method == "flip" else 0)
    work = len(chosen) * x.shape[1] + int(np.sum(sizes.prod(axis=1) * n_passes))
    for trials in batches(0, len(draws), max(_WORK_PER_CALL // max(work, 1), 1)):
        found = np.empty((len(chosen), len(draws[trials])))
        if method == "flip":
            _flip(*series, draws[trials], found)
        else:
            _permute(*series, method == "carry", counts_gaps, draws[trials], found)
        null[chosen, trials] = found


@kernel
def _permute(
    x: np.ndarray,
    y: np.ndarray,
    y_rows: np.ndarray,
    weights: np.ndarray,
    shapes: np.ndarray,
    chosen: np.ndarray,
    stride: int,
    blocks: np.ndarray,
    carries_weights: bool,
    counts_gaps: bool,
    orders: np.ndarray,
    null: np.ndarray,
) -> None:
    """Shuffle y in blocks, against x and the weights.

    With `carries_weights`, each variable keeps its own factor of the weights, and the rest of
    them stays with the variable that it goes with more.

    An order's entries below the number of blocks are a permutation of the blocks, so series with
    blocks of any length share it.
    """
    table, gram, scratch = _workspace(shapes)
    length = x.shape[1]
    offsets, levels = np.empty(length, np.uint32), np.empty(length, np.uint32)
    masses, starts = np.ones(length), np.empty(length // stride + 1, np.uint64)
    pieces, factors = np.empty(orders.shape[1] + 1, np.uint64), np.ones(scratch.shape[1])
    for place, i in enumerate(chosen):
        n_x, n_y = shapes[i]
        a, b, cells = x[i], y[y_rows[i]], table[: n_x * n_y]
        if carries_weights:
            x_effects, y_effects = _fit_log_weights(a, b, weights[i], n_x, n_y)
            if _misfit_goes_with_y(a, b, weights[i], x_effects, y_effects):
                a, b, n_x, n_y, y_effects = b, a, n_y, n_x, x_effects
            factors[:n_y] = np.exp(y_effects)
        n, n_steps, n_blocks = 0, 0, 0
        for first in range(0, length, stride):
            before = n
            for t in range(first, first + stride):
                if a[t] >= 0:
                    offsets[n], levels[n] = a[t] * n_y, b[t]
                    masses[n] = weights[i, t] / factors[b[t]] if len(weights) else 1.0
                    n += 1
            if n > before or counts_gaps:
                if n_steps == n_blocks * blocks[i]:
                    starts[n_blocks] = before
                    n_blocks += 1
                n_steps += 1
        starts[n_blocks] = n
        for trial in range(len(orders)):
            order = orders[trial]
            cells[:] = 0
            if n_blocks == n == len(order) and (stride == 1 or not counts_gaps):
                for j in range(n):
                    cells[offsets[j] + levels[np.uint64(order[j])]] += masses[j]
            else:
                n_kept, filled, one = 0, np.uint64(0), np.uint64(1)
                for piece in order:  # without a branch, which would mispredict
                    pieces[n_kept] = piece
                    n_kept += piece < n_blocks
                for kept in pieces[:n_kept]:
                    for source in range(starts[kept], starts[kept + one]):
                        cells[offsets[filled] + levels[source]] += masses[filled]
                        filled += one
            if carries_weights:
                for row in range(n_x):
                    for column in range(n_y):
                        cells[row * n_y + column] *= factors[column]
            null[place, trial] = _top_sigma(cells, n_x, n_y, gram, scratch)


@kernel
def _fit_log_weights(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray, n_x: int, n_y: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return α and β of log w = α(x) + β(y) + a constant, by alternating least squares."""
    counts, x_sums, y_sums = np.zeros((n_x, n_y)), np.zeros(n_x), np.zeros(n_y)
    for t in range(len(x)):
        if x[t] >= 0:
            logarithm = np.log(weights[t])
            counts[x[t], y[t]] += 1
            x_sums[x[t]] += logarithm
            y_sums[y[t]] += logarithm
    alpha, beta = np.zeros(n_x), np.zeros(n_y)
    for _ in range(_FITTING_ROUNDS):
        _fit_effects(counts, x_sums, beta, alpha)
        _fit_effects(counts.T, y_sums, alpha, beta)
    # The scale of the weights goes to neither, so that no factor overflows.
    return alpha - alpha.max(), beta - beta.max()


@kernel
def _misfit_goes_with_y(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray, alpha: np.ndarray, beta: np.ndarray
) -> bool:
    """Say whether y's levels explain more than x's of how far the weights are from their fit."""
    present = np.flatnonzero(x >= 0)
    a, b = x[present], y[present]
    residuals = np.log(weights[present]) - alpha[a] - beta[b]
    misfit = (residuals - residuals.mean()) ** 2
    misfit -= misfit.mean()
    by_x = np.sum(np.bincount(a, misfit) ** 2 / np.maximum(np.bincount(a), 1))
    by_y = np.sum(np.bincount(b, misfit) ** 2 / np.maximum(np.bincount(b), 1))
    return bool(by_y > by_x + 1e-12)  # rounding must not decide where the fit is exact


@kernel
def _fit_effects(counts: np.ndarray, sums: np.ndarray, others: np.ndarray, out: np.ndarray) -> None:
    """Give each row the mean of its records, less the effects of their columns."""
    for row in range(len(out)):
        rest, n = sums[row], 0.0
        for column in range(len(others)):
            rest -= counts[row, column] * others[column]
            n += counts[row, column]
        out[row] = rest / max(n, 1)


@kernel
def _flip(
    x: np.ndarray,
    y: np.ndarray,
    y_rows: np.ndarray,
    weights: np.ndarray,
    shapes: np.ndarray,
    chosen: np.ndarray,
    stride: int,
    blocks: np.ndarray,
    signs: np.ndarray,
    null: np.ndarray,
) -> None:
    """Change the sign of some blocks' weighted products of centred indicators of x and y.

    Every record keeps its weight. Each of a step's `stride` tracks is centred apart, so that what
    x and y share across the tracks stays in the table, as it does when steps are shuffled.
    """
    table, gram, scratch = _workspace(shapes)
    length, margins = x.shape[1], np.empty((4, scratch.shape[1]))
    observed, signed = np.empty(len(table)), np.empty(len(table))
    places, owners = np.empty(length, np.uint32), np.empty(length, np.uint32)
    masses, corrected = np.empty(length), np.empty(length)
    starts = np.zeros(stride + 1, np.int64)
    for place, i in enumerate(chosen):
        n_x, n_y = shapes[i]
        size, cells = n_x * n_y, table[: n_x * n_y]
        records = places, owners, masses, starts
        _list_by_track(x[i], y[y_rows[i]], weights[i], n_y, blocks[i], *records)
        for trial in range(len(signs)):
            sign = signs[trial]
            cells[:] = 0
            for track in range(stride):
                start, stop = starts[track], starts[track + 1]
                if start == stop:
                    continue
                if trial == 0 or stride > 1:
                    observed[:size] = 0
                    for j in range(start, stop):
                        observed[places[j]] += masses[j]
                    _sum_margins(observed, n_x, n_y, margins[0], margins[1])
                if trial == 0:
                    own = corrected[start:stop]
                    own[:] = masses[start:stop]
                    _shrink_full_cells(own, places[start:stop], observed, n_y, margins)
                    _correct_for_leverage(own, masses[start:stop], owners[start:stop])
                signed[:size], balance = 0, 0
                for j in range(np.uint64(start), np.uint64(stop)):
                    signed[places[j]] += sign[owners[j]] * corrected[j]
                    balance += sign[owners[j]]
                # Each block gives up its share of the dependence, or a few would repeat it all.
                for cell in range(size):
                    signed[cell] -= balance / (stop - start) * observed[cell]
                _add_centred(signed, n_x, n_y, margins, cells)
            null[place, trial] = _top_sigma(cells, n_x, n_y, gram, scratch)


@kernel
def _list_by_track(
    x: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    n_y: int,
    block: int,
    places: np.ndarray,
    owners: np.ndarray,
    masses: np.ndarray,
    starts: np.ndarray,
) -> None:
    """List the records' places in the table, blocks and weights, with a track from each start."""
    stride, n, n_steps, largest = len(starts) - 1, 0, 0, 0.0
    block_of_step = np.empty(len(x) // stride, np.uint32)
    for step in range(len(block_of_step)):
        block_of_step[step], is_occupied = n_steps // block, False
        for t in range(step * stride, (step + 1) * stride):
            if x[t] >= 0:
                is_occupied, largest = True, max(largest, weights[t])
        n_steps += is_occupied
    for track in range(stride):
        for step in range(len(block_of_step)):
            t = step * stride + track
            if x[t] >= 0:
                places[n], owners[n] = x[t] * n_y + y[t], block_of_step[step]
                masses[n] = weights[t] / largest
                n += 1
        starts[track + 1] = n


@kernel
def _sum_margins(
    cells: np.ndarray, n_x: int, n_y: int, row_sums: np.ndarray, column_sums: np.ndarray
) -> None:
    row_sums[:], column_sums[:] = 0, 0
    for row in range(n_x):
        for column in range(n_y):
            row_sums[row] += cells[row * n_y + column]
            column_sums[column] += cells[row * n_y + column]


@kernel
def _shrink_full_cells(
    masses: np.ndarray, places: np.ndarray, observed: np.ndarray, n_y: int, margins: np.ndarray
) -> None:
    """Give an overfull cell the geometric mean of its variance and that under independence.

    Its own variance grows with the dependence, which costs power, and the other alone gives too
    many false alarms. A record does not count towards its own cell's excess.
    """
    total = margins[0].sum()
    for j in range(len(masses)):
        row, column = divmod(np.int64(places[j]), n_y)
        expected = margins[0, row] * margins[1, column] / total + masses[j]
        if expected < observed[places[j]]:
            masses[j] *= np.sqrt(np.sqrt(expected / observed[places[j]]))


@kernel
def _correct_for_leverage(corrected: np.ndarray, masses: np.ndarray, owners: np.ndarray) -> None:
    """Divide each block of `corrected` by the other blocks' share of the `masses`.

    A heavy block draws the means towards itself, so its centred products understate its effect.
    """
    total, start = masses.sum(), 0
    while start < len(masses):
        stop, mass = start, 0.0
        while stop < len(masses) and owners[stop] == owners[start]:
            mass += masses[stop]
            stop += 1
        if mass < (1 - 1e-12) * total:
            for j in range(start, stop):
                corrected[j] *= total / (total - mass)
        start = stop


@kernel
def _add_centred(
    signed: np.ndarray, n_x: int, n_y: int, margins: np.ndarray, cells: np.ndarray
) -> None:
    """Add to `cells` the independent table of ``margins[:2]``, and `signed` centred on those."""
    x_mass, y_mass, row_sums, column_sums = margins[0], margins[1], margins[2], margins[3]
    _sum_margins(signed, n_x, n_y, row_sums, column_sums)
    scale, signed_total = 1 / max(x_mass.sum(), 1e-300), row_sums.sum()
    for row in range(n_x):
        share = x_mass[row] * scale
        of_y_mass = share - (row_sums[row] - signed_total * share) * scale
        for column in range(n_y):
            cell = row * n_y + column
            cells[cell] += signed[cell] - share * column_sums[column] + of_y_mass * y_mass[column]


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
