"""The dependence of many pairs of series, on plain arrays, in batches that stay in the cache."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from modalprob_kernels.threads import Part, run, split_evenly, worthwhile

from ..inputs.variables import MOST_FLOAT_LEVELS
from .doubts import Doubts, Flag, infinite_values, too_many_labels
from .memory import Demand, copied_size, plan_batches
from .noise import FLOOR_QUANTILE, noise_floor
from .permutations import Permutations, Tables, Tester, choose_blocks
from .rules import FEW_RECORDS, RECORDS_PER_LABEL, Rule, apply_rules
from .variables import BAD_WEIGHTS, Name

_NO_WEIGHTS = np.empty((0, 0))
_PERMUTATION_QUANTILE = 0.95
# Rare labels make a mode if they hold at most this share of the records, and add this much to σ₁.
_RARE_SHARE = 0.1
_RARE_GAIN = 0.1


@dataclass(frozen=True)
class Job:
    """What to compute. `block` is None to choose one for each cell.

    With a `ranking_seed`, x is a column that is scored against the target y, and a fault of x makes
    a cell NaN. Findings go to `doubts` or, if there is none, straight into a warning.
    """

    names: tuple[Name, ...]
    n_core_dims: int
    n_modes: int
    threads: int
    doubts: Doubts | None
    with_information: bool = True
    permutations: Permutations | None = None
    block: int | None = None
    ranking_seed: int | None = None


class Cells(NamedTuple):
    """The results, each over the cells; `sigma` has the modes last."""

    sigma: np.ndarray
    information: np.ndarray
    n: np.ndarray
    p_value: np.ndarray
    noise_floor: np.ndarray
    block: np.ndarray
    score: np.ndarray


class InfiniteValues(ValueError):
    """A series has an infinite value. The arguments are the message and the variable's number."""

    def __str__(self) -> str:
        return str(self.args[0])


class _Series(NamedTuple):
    """Distinct series as rows, and the row that each cell reads."""

    values: np.ndarray
    rows: np.ndarray


class _Shared(NamedTuple):
    """What the threads share. Rows, rules and numbers have an entry for each cell."""

    series: list[_Series]
    rules: list[np.ndarray]
    numbers: list[np.ndarray]
    stride: int
    out: Cells
    flags: np.ndarray

    def read_in(self, order: np.ndarray) -> "_Shared":
        """Return the same work, with the inputs of the cells in another order."""
        return self._replace(
            series=[_Series(values, rows.flat[order]) for values, rows in self.series],
            rules=[rule.flat[order] for rule in self.rules],
            numbers=[number.flat[order] for number in self.numbers],
        )


def measure(
    x: np.ndarray,
    y: np.ndarray,
    x_rule: np.ndarray,
    y_rule: np.ndarray,
    x_number: np.ndarray,
    y_number: np.ndarray,
    *weights: np.ndarray,
    job: Job,
) -> Cells:
    """Reduce the last `n_core_dims` axes of the series. Other axes broadcast, with the rules."""
    arrays = x, y, *weights
    leads = [array.shape[: array.ndim - job.n_core_dims] for array in arrays]
    shape = np.broadcast_shapes(*leads, x_rule.shape, y_rule.shape)
    core = x.shape[len(leads[0]) :]
    length, n_cells = math.prod(core), math.prod(shape)
    n_permutations = 0 if job.permutations is None else len(job.permutations.orders)
    n_copied = sum(copied_size(array, job.n_core_dims) for array in arrays)
    # Beside the results there are the flags, and `n` once more as integers.
    per_cell = job.n_modes + len(Cells._fields) + 1
    demand = Demand(n_cells, per_cell, length, n_copied, bool(weights), n_permutations, core[0])
    threads = worthwhile(job.threads, n_cells * length * max(n_permutations, 1))
    step, threads = plan_batches(demand, threads)

    series = [
        _Series(
            array.reshape(math.prod(lead), length),
            np.broadcast_to(np.arange(math.prod(lead)).reshape(lead), shape),
        )
        for array, lead in zip(arrays, leads, strict=True)
    ]
    out = Cells(
        np.full((n_cells, job.n_modes), np.nan),
        *(np.full(n_cells, np.nan) for _ in Cells._fields[1:]),
    )
    shared = _Shared(
        series,
        [np.broadcast_to(rule, shape) for rule in (x_rule, y_rule)],
        [np.broadcast_to(number, shape) for number in (x_number, y_number)],
        length // core[0],
        out,
        np.zeros(n_cells, np.uint8),
    )
    is_y_shared = not weights and len(series[1].values) == 1 and y_rule.size == 1

    n_steps = _count_steps(shared, job, step, threads) if n_permutations else None
    order = None
    if n_steps is not None and (n_steps < core[0]).any():
        step, threads = plan_batches(demand.with_gaps(), threads)
        # Orders are drawn for each number of occupied steps, so like cells are taken together.
        order = np.argsort(n_steps, kind="stable")
        shared = shared.read_in(order)

    def work(part: Part) -> None:
        worker = _Worker(shared, job, step, is_y_shared)
        for cells in part.batches(step):
            worker.process(cells)

    run(work, split_evenly(n_cells, threads))
    if order is not None:
        for array in (*out, shared.flags):
            array[order] = array.copy()
    doubts = job.doubts or Doubts()
    n_tested = 0
    if n_steps is not None:
        n_tested = int(np.count_nonzero(~np.isnan(out.p_value)))
        doubts.add_tests(shared.flags, n_steps, n_tested)
    doubts.add_flags(shared.flags.reshape(shape), x_number, y_number, job.names, n_tested)
    if job.doubts is None:
        doubts.warn()
    return Cells(*(array.reshape(shape + array.shape[1:]) for array in out))


def _count_steps(shared: _Shared, job: Job, step: int, threads: int) -> np.ndarray:
    """Return the number of steps at which each cell has a complete pair."""
    n_steps = np.empty(len(shared.flags), np.int64)

    def work(part: Part) -> None:
        worker = _Worker(shared, job, step, is_y_shared=False)
        for cells in part.batches(step):
            n_steps[cells] = worker.count_steps(cells)

    run(work, split_evenly(len(n_steps), threads))
    shared.flags[:] = 0  # they are found again, perhaps in another order
    return n_steps


class _Worker:
    """One thread's buffers."""

    def __init__(self, shared: _Shared, job: Job, step: int, is_y_shared: bool) -> None:
        self._shared, self._job, self._out = shared, job, shared.out
        self._buffers = [np.empty((step, series.values.shape[1])) for series in shared.series]
        # A lone y, such as a climate index, is binned once for all the cells that lack nothing.
        self._is_y_shared = is_y_shared
        self._n_present_in_y = -1
        if is_y_shared:
            self._n_present_in_y = int(np.count_nonzero(~np.isnan(shared.series[1].values)))
        self._y_levels: tuple[np.ndarray, np.ndarray] | None = None
        self._tester = None
        if job.permutations is not None:
            quantile = _PERMUTATION_QUANTILE if job.ranking_seed is None else FLOOR_QUANTILE
            self._tester = Tester(job.permutations, shared.stride, quantile)

    def count_steps(self, cells: slice) -> np.ndarray:
        """Return the number of occupied steps of each of a batch of cells."""
        x, *_ = self._gather(cells)
        return self._count_occupied(~np.isnan(x))[0]

    def process(self, cells: slice) -> None:
        """Fill the results for a batch of cells."""
        from modalprob_kernels.tables import decompose_all

        job, out = self._job, self._out
        x, y, weights, counts = self._gather(cells)
        x_codes, n_x = self._quantise(0, x, weights, counts, cells)
        y_codes, n_y, y_rows = self._quantise_y(y, weights, counts, cells)
        tables = Tables(x_codes, y_codes, y_rows, weights, np.column_stack([n_x, n_y[y_rows]]))
        information = out.information[cells] if job.with_information else np.empty(0)
        rarest = np.empty(len(x))
        decompose_all(*tables, out.sigma[cells], information, rarest)
        out.n[cells], has_modes = counts, ~np.isnan(out.sigma[cells, 0])
        out.information[cells][~has_modes] = np.nan

        sigma = self._discount_rare_modes(tables, rarest, counts, cells)
        if self._tester is not None:
            self._test(tables, self._tester, counts, cells)
        if job.ranking_seed is not None:
            self._score(tables, sigma, job.ranking_seed, cells)

    def _name(self, side: int, cell: int) -> Name:
        return self._job.names[self._shared.numbers[side].flat[cell]]

    def _gather(self, cells: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Return x, y and the weights, with NaN in incomplete pairs, and the count of the rest."""
        from modalprob_kernels.series import drop_incomplete, gather

        size = cells.stop - cells.start
        x, y, *given = (buffer[:size] for buffer in self._buffers)
        weights, counts = given[0] if given else _NO_WEIGHTS, np.empty(size, np.int64)
        for (values, rows), buffer in zip(self._shared.series, (x, y, *given), strict=True):
            if len(values) == 1:
                buffer[:] = values
            else:
                gather(values, rows.flat[cells], buffer)
        if given and not (weights.min() >= 0 and weights.max() < np.inf):
            raise ValueError(BAD_WEIGHTS.format(""))
        drop_incomplete(x, y, weights, counts)
        if counts.min() < 0:
            for i in np.flatnonzero(counts < 0).tolist():
                self._report_infinite(cells.start + i)
                x[i], y[i], counts[i] = np.nan, np.nan, 0
        return x, y, weights, counts

    def _report_infinite(self, cell: int) -> None:
        values, rows = self._shared.series[1]
        side = int(np.isinf(values[rows.flat[cell]]).any())
        if side == 1 or self._job.ranking_seed is None:
            number = int(self._shared.numbers[side].flat[cell])
            raise InfiniteValues(infinite_values(self._name(side, cell)), number)
        self._shared.flags[cell] |= int(Flag.INFINITE)

    def _quantise(
        self, side: int, values: np.ndarray, weights: np.ndarray, counts: np.ndarray, cells: slice
    ) -> tuple[np.ndarray, np.ndarray]:
        from modalprob_kernels.series import quantise

        if len(weights):  # NumPy's vectorised sorts are several times as fast as Numba's
            order = np.argsort(values, axis=1)
            ordered, weights = (np.take_along_axis(a, order, axis=1) for a in (values, weights))
        else:
            ordered = np.sort(values, axis=1)
        rules, flags = self._shared.rules[side].flat[cells], self._shared.flags[cells]
        codes, n_levels = np.empty(values.shape, np.int32), np.empty(len(values), np.int64)
        quantise(values, ordered, weights, counts, *apply_rules(rules, counts), codes, n_levels)
        if n_levels.min() < 0:
            if side == 1 or self._job.ranking_seed is None:
                cell = cells.start + int(n_levels.argmin())
                raise ValueError(too_many_labels(self._name(side, cell)))
            flags[n_levels < 0] |= int(Flag.TOO_MANY_LABELS)
            n_levels[n_levels < 0] = 1
        if (is_by_default := rules == Rule.LABELS_BY_DEFAULT).any():
            is_crowded = (n_levels > MOST_FLOAT_LEVELS) & (counts < RECORDS_PER_LABEL * n_levels)
            flags[is_crowded & is_by_default] |= int(Flag.Y_CROWDED if side else Flag.X_CROWDED)
        return codes, n_levels

    def _quantise_y(
        self, y: np.ndarray, weights: np.ndarray, counts: np.ndarray, cells: slice
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return codes, their numbers of levels, and the row of each cell among them."""
        if not (self._is_y_shared and ((counts == self._n_present_in_y) | (counts == 0)).all()):
            return *self._quantise(1, y, weights, counts, cells), np.arange(len(y))
        if self._y_levels is None:
            values = np.array(self._shared.series[1].values, float)
            count, first = np.array([self._n_present_in_y]), slice(cells.start, cells.start + 1)
            self._y_levels = self._quantise(1, values, weights, count, first)
        return *self._y_levels, np.zeros(len(y), np.int64)

    def _discount_rare_modes(
        self, tables: Tables, rarest: np.ndarray, counts: np.ndarray, cells: slice
    ) -> np.ndarray:
        """Flag the cells whose σ₁ a few records make. Return σ₁, there without those records."""
        from modalprob_kernels.tables import decompose_without_rare

        sigma = self._out.sigma[cells, 0]
        # A few records may weigh several times their share.
        has_rare = rarest * counts < (4 * FEW_RECORDS if len(tables.weights) else FEW_RECORDS)
        if not has_rare.any():
            return sigma
        n_records = np.maximum(counts, 1)
        if len(tables.weights):  # whole weights may be counts
            is_whole = (tables.weights == np.floor(tables.weights)) & (tables.x >= 0)
            n_records = np.maximum(n_records, tables.weights.sum(axis=1, where=is_whole))
        edge = np.sqrt(tables.shapes - 1).sum(axis=1) / np.sqrt(n_records)
        chosen = np.flatnonzero(has_rare & (sigma > np.maximum(edge, _RARE_GAIN)))
        bulk = sigma.copy()
        decompose_without_rare(*tables, chosen, FEW_RECORDS, _RARE_SHARE, bulk)
        is_rare_mode = sigma - bulk > np.maximum(edge / 2, _RARE_GAIN)
        self._shared.flags[cells][is_rare_mode] |= int(Flag.RARE_MODE)
        return np.where(is_rare_mode, bulk, sigma)

    def _count_occupied(self, is_present: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        from modalprob_kernels.serial import count_occupied

        n_steps, n_tracks = np.empty((2, len(is_present)), np.int64)
        by_step = is_present.reshape(len(is_present), -1, self._shared.stride)
        count_occupied(by_step, n_steps, n_tracks)
        return n_steps, n_tracks

    def _test(self, tables: Tables, tester: Tester, counts: np.ndarray, cells: slice) -> None:
        """Compare σ₁ with what it is when blocks of the occupied steps are randomised."""
        out, flags, stride = self._out, self._shared.flags[cells], self._shared.stride
        n_steps, n_tracks = self._count_occupied(tables.x >= 0)
        is_tested = ~np.isnan(out.sigma[cells, 0])
        if self._job.block is None:
            n_per_track = np.maximum(counts, 1) / np.maximum(n_tracks, 1)
            blocks, is_too_short = choose_blocks(tables, stride, n_steps, n_per_track)
            flags[is_tested & is_too_short] |= int(Flag.LONG_MEMORY)
        else:
            blocks, has_room = (
                np.full(len(counts), self._job.block),
                self._job.block <= n_steps // 2,
            )
            flags[is_tested & ~has_room] |= int(Flag.LONG_BLOCK)
            is_tested &= has_room

        sigma = np.where(is_tested, out.sigma[cells, 0], np.nan)
        out.p_value[cells], out.noise_floor[cells] = tester.test(tables, sigma, n_steps, blocks)
        out.block[cells] = np.where(is_tested, blocks, np.nan)

    def _score(self, tables: Tables, sigma: np.ndarray, seed: int, cells: slice) -> None:
        """Give the share of the way from the noise floor to 1 that σ₁ goes."""
        floor, score = self._out.noise_floor[cells], self._out.score[cells]
        for i in np.flatnonzero(~np.isnan(sigma)):
            weights = tables.weights[i] if len(tables.weights) else None
            shuffled = noise_floor(tables.x[i], tables.y[tables.y_rows[i]], weights, seed)
            floor[i] = np.fmax(floor[i], shuffled)  # permuted blocks may have given a higher one
            excess = sigma[i] - floor[i]
            score[i] = excess / (1 - floor[i]) if excess > 1e-7 else 0.0
