"""The dependence of many pairs of series, on plain arrays, in batches that stay in the cache."""

import math
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from modalprob_kernels.threads import Part, run, split_evenly, worthwhile

from ..bases.distribution import default_bins
from ..core.messages import DataWarning, warn
from ..inputs.variables import MOST_FLOAT_LEVELS

_BATCH = 2**16
_NO_WEIGHTS = np.empty((0, 0))
_FEWEST_BLOCKS = 6
_FLOOR = 0.95
_RECORDS_PER_LABEL = 10


class Rule(IntEnum):
    """What stands in place of a number of bins. Negative, so that one array can hold both."""

    LABELS = -1
    LABELS_BY_DEFAULT = -2  # warns if the labels are too many for the samples
    BINS = -3  # as many as suit the cell
    BINS_BY_DEFAULT = -4  # likewise, but a few whole numbers are taken for codes


@dataclass(frozen=True)
class Job:
    """What to compute. `orders` holds permutations, and `block` is None to choose one by cell."""

    titles: tuple[str, str]
    n_core_dims: int
    n_modes: int
    with_information: bool
    threads: int
    orders: np.ndarray | None = None
    block: int | None = None


class Cells(NamedTuple):
    """The results, each over the cells; `sigma` has the modes last."""

    sigma: np.ndarray
    information: np.ndarray
    n: np.ndarray
    p_value: np.ndarray
    noise_floor: np.ndarray
    block: np.ndarray


class _Series(NamedTuple):
    """Distinct series as rows, and the row that each cell reads."""

    values: np.ndarray
    rows: np.ndarray


def measure(
    x: np.ndarray,
    y: np.ndarray,
    x_bins: np.ndarray,
    y_bins: np.ndarray,
    *weights: np.ndarray,
    job: Job,
) -> Cells:
    """Reduce the last `n_core_dims` axes of the series. Other axes broadcast, with the bins."""
    arrays = x, y, *weights
    leads = [array.shape[: array.ndim - job.n_core_dims] for array in arrays]
    shape = np.broadcast_shapes(*leads, x_bins.shape, y_bins.shape)
    core = x.shape[len(leads[0]) :]
    length, n_cells = math.prod(core), math.prod(shape)
    series = [
        _Series(
            array.reshape(math.prod(lead), length),
            np.broadcast_to(np.arange(math.prod(lead)).reshape(lead), shape).flatten(),
        )
        for array, lead in zip(arrays, leads, strict=True)
    ]
    bins = [np.broadcast_to(b, shape).flatten() for b in (x_bins, y_bins)]
    out = Cells(np.full((n_cells, job.n_modes), np.nan), *np.full((5, n_cells), np.nan))
    step = max(_BATCH // length, 1)

    def work(part: Part) -> set[str]:
        worker = _Worker(series, bins, job, step, length // core[0], out)
        for cells in part.batches(step):
            worker.process(cells)
        return worker.crowded

    n_trials = 1 if job.orders is None else len(job.orders)
    parts = split_evenly(n_cells, worthwhile(job.threads, n_cells * length * n_trials))
    for title in sorted(set.union(*run(work, parts))):
        warn(
            f"{title!r} is not floating-point, so each value is taken for a label, and there are "
            f"under {_RECORDS_PER_LABEL} samples for each, which inflates σ. If it is a quantity "
            "or a date, give it the basis 'bins'; if not, 'categorical'.",
            DataWarning,
        )
    return Cells(*(array.reshape(shape + array.shape[1:]) for array in out))


class _Worker:
    """One thread's buffers."""

    def __init__(
        self,
        series: list[_Series],
        bins: list[np.ndarray],
        job: Job,
        step: int,
        stride: int,
        out: Cells,
    ) -> None:
        self._series, self._bins, self._job = series, bins, job
        self._stride, self._out = stride, out
        self._buffers = [np.empty((step, s.values.shape[1])) for s in series]
        # A lone y, such as a climate index, is binned once for all the cells that lack nothing.
        self._is_y_shared = len(series) == 2 and len(series[1].values) == 1 and np.ptp(bins[1]) == 0
        self.crowded: set[str] = set()
        self._shared: tuple[np.ndarray, np.ndarray] | None = None

    def process(self, cells: slice) -> None:
        """Fill the results for a batch of cells."""
        from modalprob_kernels import series, tables

        size, job, out = cells.stop - cells.start, self._job, self._out
        x, y, *given = (buffer[:size] for buffer in self._buffers)
        weights, counts = given[0] if given else _NO_WEIGHTS, np.empty(size, np.int64)
        for (values, rows), buffer in zip(self._series, (x, y, *given), strict=True):
            if len(values) == 1:
                buffer[:] = values
            else:
                series.gather(values, rows[cells], buffer)
        if given and not (weights.min() >= 0 and weights.max() < np.inf):
            raise ValueError("weights must be finite and not negative. Fill missing ones with 0.")
        series.drop_incomplete(x, y, weights, counts)
        if counts.min() < 0:
            raise InfiniteValues(job.titles[int(np.isinf(y).any() or not np.isinf(x).any())])

        x_codes, n_x = self._quantise(0, x, weights, counts, cells)
        y_codes, n_y, y_rows = self._quantise_y(y, weights, counts, cells)
        inputs = x_codes, y_codes, y_rows, weights, np.column_stack([n_x, n_y[y_rows]])
        information = out.information[cells] if job.with_information else np.empty(0)
        tables.decompose_all(*inputs, out.sigma[cells], information)
        out.n[cells], has_modes = counts, ~np.isnan(out.sigma[cells, 0])
        out.information[cells][~has_modes] = np.nan
        if job.orders is None:
            return

        blocks = self._blocks(x_codes, y_codes, y_rows, counts)
        null = np.empty((size, len(job.orders)))
        tables.permute_all(*inputs, blocks * self._stride, job.orders, null)
        n_as_large = np.sum(null >= out.sigma[cells, :1] - 1e-9, axis=1)
        out.p_value[cells] = np.where(has_modes, (1 + n_as_large) / (1 + len(job.orders)), np.nan)
        out.noise_floor[cells] = np.quantile(null, _FLOOR, axis=1)
        out.block[cells] = np.where(has_modes, blocks, np.nan)

    def _quantise(
        self, side: int, values: np.ndarray, weights: np.ndarray, counts: np.ndarray, cells: slice
    ) -> tuple[np.ndarray, np.ndarray]:
        from modalprob_kernels import series

        if len(weights):  # NumPy's vectorised sorts are several times as fast as Numba's
            order = np.argsort(values, axis=1)
            ordered, weights = (np.take_along_axis(a, order, axis=1) for a in (values, weights))
        else:
            ordered = np.sort(values, axis=1)
        asked = self._bins[side][cells]
        is_labels = (asked == Rule.LABELS) | (asked == Rule.LABELS_BY_DEFAULT)
        by_rule = np.where(is_labels, series.CATEGORICAL, default_bins(counts))
        n_bins = np.where(asked > 0, asked, by_rule)
        most_codes = np.where(asked == Rule.BINS_BY_DEFAULT, MOST_FLOAT_LEVELS, 1)
        codes, n_levels = np.empty(values.shape, np.int32), np.empty(len(values), np.int64)
        series.quantise(values, ordered, weights, counts, n_bins, most_codes, codes, n_levels)
        if n_levels.min() < 0:
            raise ValueError(
                f"{self._job.titles[side]!r} has more than {series.MOST_LEVELS} different labels "
                "in one series. If it is a quantity, make it float, or give it the basis 'bins'."
            )
        is_crowded = (n_levels > MOST_FLOAT_LEVELS) & (counts < _RECORDS_PER_LABEL * n_levels)
        if (is_crowded & (asked == Rule.LABELS_BY_DEFAULT)).any():
            self.crowded.add(self._job.titles[side])
        return codes, n_levels

    def _quantise_y(
        self, y: np.ndarray, weights: np.ndarray, counts: np.ndarray, cells: slice
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return codes, their numbers of levels, and the row of each cell among them."""
        if self._is_y_shared:
            whole = np.array(self._series[1].values, float)
            n_whole = np.count_nonzero(~np.isnan(whole), axis=1)
            if ((counts == n_whole) | (counts == 0)).all():
                self._shared = self._shared or self._quantise(1, whole, weights, n_whole, slice(1))
                return *self._shared, np.zeros(len(y), np.int64)
        return *self._quantise(1, y, weights, counts, cells), np.arange(len(y))

    def _blocks(
        self, x: np.ndarray, y: np.ndarray, y_rows: np.ndarray, counts: np.ndarray
    ) -> np.ndarray:
        """Choose blocks long enough that little of the shared persistence crosses their ends."""
        from modalprob_kernels.tables import persistence

        if self._job.block is not None:
            return np.full(len(x), self._job.block)
        x_memory, y_memory = np.empty(len(x)), np.empty(len(y))
        persistence(x, self._stride, x_memory)
        persistence(y, self._stride, y_memory)
        rho, n_steps = np.minimum(x_memory * y_memory[y_rows], 0.999), x.shape[1] // self._stride
        # Thrice the block that would best estimate the variance of a mean of an AR(1) series.
        filled = np.maximum(counts, 1) / x.shape[1]
        length = 3 * np.cbrt((2 * rho / (1 - rho**2)) ** 2 * n_steps * filled) / filled
        return np.clip(length, 1, max(n_steps // _FEWEST_BLOCKS, 1)).astype(np.int64)


class InfiniteValues(ValueError):
    """A series has an infinite value."""

    def __str__(self) -> str:
        return (
            f"{self.args[0]!r} has infinite values{''.join(self.args[1:])}. Replace them with NaN."
        )
