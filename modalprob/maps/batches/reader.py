"""Read a batch of cells: gather their complete records, and turn those into levels or curves."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...bases.heaps import merge_heaps_of_rows
from ...inputs.doubts import RECORDS_PER_NUMBER, has_too_few_records
from ..features.functions import CellFunctions, CurveBasis, Sorted, clipped_line, curve_functions
from ..features.orthonormal import BatchFunctions
from ..reading.doubts import Flag, infinite_values, too_many_labels
from ..reading.rules import LABEL_RULES, Rule, apply_rules
from ..reading.variables import BAD_WEIGHTS, Name
from ..significance.permutations import Tables
from .small import steps

_NO_WEIGHTS = np.empty((0, 0))
# Enough for the days of a year. A cell's time grows as the square of this, or faster.
_MOST_CONTROL_LABELS = 1000
# The functions of the controls' finer splines number at most this share of the records.
_FINE_SHARE = 0.125


class InfiniteValues(ValueError):
    """A series has an infinite value. The arguments are the message and the variable's number."""

    def __str__(self) -> str:
        return str(self.args[0])


class DistinctSeries(NamedTuple):
    """Distinct series as rows, and the row that each cell reads."""

    values: np.ndarray
    rows: np.ndarray


class CellInputs(NamedTuple):
    """What the cells read. `series`, `rules` and `numbers` run over x, y and then the controls.

    Those and the `lags` have an entry for each cell. A number is an index into `names` and
    `curves`. A job that `is_small` runs in NumPy.
    """

    series: list[DistinctSeries]
    rules: list[np.ndarray]
    numbers: list[np.ndarray]
    weights: DistinctSeries | None
    lags: np.ndarray
    stride: int
    names: tuple[Name, ...]
    curves: tuple[CurveBasis | None, ...]
    is_small: bool

    def reordered(self, order: np.ndarray) -> "CellInputs":
        """Return the same inputs, with the cells in another order."""

        def reorder(series: DistinctSeries) -> DistinctSeries:
            return DistinctSeries(series.values, series.rows.flat[order])

        return self._replace(
            series=[reorder(series) for series in self.series],
            rules=[rule.flat[order] for rule in self.rules],
            numbers=[number.flat[order] for number in self.numbers],
            weights=self.weights and reorder(self.weights),
            lags=self.lags.flat[order],
        )


class Batch(NamedTuple):
    """x, y and the controls, with NaN in each incomplete record. `counts` counts the others."""

    cells: slice
    values: list[np.ndarray]
    weights: np.ndarray
    counts: np.ndarray

    def sorted(self, place: int) -> Sorted:
        """Return the sorted series of one variable."""
        return Sorted.of(self.values[place], self.weights, self.counts)

    def of_cells(self, part: slice) -> "Batch":
        """Return some of the cells, counted from this batch's first."""
        cells = slice(self.cells.start + part.start, self.cells.start + part.stop)
        return Batch(cells, [v[part] for v in self.values], self.weights[part], self.counts[part])

    def without(self, records: np.ndarray) -> "Batch":
        """Return a copy in which these records, which are complete in every cell, are missing."""
        values = np.array(self.values)
        values[..., records] = np.nan
        return self._replace(values=list(values), counts=self.counts - len(records))


class BatchReader:
    """One thread's buffers. A problem on one of the `column_sides` is flagged, and others raise."""

    def __init__(
        self, inputs: CellInputs, flags: np.ndarray, step: int, column_sides: tuple[int, ...]
    ) -> None:
        self._inputs, self._flags, self._column_sides = inputs, flags, column_sides
        self.steps = steps(inputs.is_small)
        self._copied = inputs.series + ([inputs.weights] if inputs.weights else [])
        self._buffers = [np.empty((step, series.values.shape[1])) for series in self._copied]
        # A single y, such as a climate index, is binned once for all cells with no other gaps.
        y = inputs.series[1].values
        self._is_y_shared = len(y) == 1 and not inputs.weights
        self._n_present_in_y = int(np.count_nonzero(~np.isnan(y))) if self._is_y_shared else -1
        self._y_levels: tuple[np.ndarray, np.ndarray] | None = None

    def gather(self, cells: slice) -> Batch:
        """Copy the cells' series, with x moved by their lags."""
        size = cells.stop - cells.start
        buffers, counts = [buffer[:size] for buffer in self._buffers], np.empty(size, np.int64)
        for (values, rows), buffer in zip(self._copied, buffers, strict=True):
            if len(values) == 1:
                buffer[:] = values
            else:
                self.steps.gather(values, rows.flat[cells], buffer)
        weights = buffers.pop() if self._inputs.weights else _NO_WEIGHTS
        if len(weights) and not (weights.min() >= 0 and weights.max() < np.inf):
            raise ValueError(BAD_WEIGHTS.format(""))
        x, y, *controls = buffers
        _shift(x, self._inputs.lags.flat[cells] * self._inputs.stride)
        for place, control in enumerate(controls, start=2):
            if np.isinf(control).any():
                raise self._infinite(place, cells.start)
            x[np.isnan(control)] = np.nan
        if 1 in self._column_sides:  # both orders of a pair must overlook the same infinite values
            for is_dropped in [*map(np.isnan, controls), *[weights == 0] * bool(len(weights))]:
                y[is_dropped] = np.nan
        self.steps.drop_incomplete(x, y, weights, counts)
        for i in np.flatnonzero(counts < 0).tolist():
            self._report_infinite(cells.start + i)
            x[i], y[i], counts[i] = np.nan, np.nan, 0
        for control in controls:
            control[np.isnan(x)] = np.nan
        return Batch(cells, buffers, weights, counts)

    def tabulate(self, batch: Batch) -> Tables:
        """Return the levels of x and y. A variable that has curves gets the default bins."""
        x_codes, n_x = self._quantise(0, batch)
        y_codes, n_y, y_rows = self._quantise_y(batch)
        return Tables(x_codes, y_codes, y_rows, batch.weights, np.column_stack([n_x, n_y[y_rows]]))

    def tabulate_many_labels(self, batch: Batch) -> Tables:
        """Return the levels of one cell, whose x may have any number of labels."""
        (x, labels), (y, n_y) = (
            pd.factorize(batch.values[0][0], sort=True),
            self._quantise(1, batch),
        )
        shapes = np.array([[len(labels), n_y[0]]])
        return Tables(x.astype(np.int32)[None], y, np.zeros(1, np.int64), batch.weights, shapes)

    def functions(self, batch: Batch, *, is_fine: bool = False) -> BatchFunctions:
        """Return every variable's functions. Cells with the same series and gaps share them.

        If `is_fine`, the controls' default splines have more pieces.
        """
        first = int(batch.counts.argmax())
        single = batch.of_cells(slice(first, first + 1))
        is_alike, places = self._have_same_gaps(batch, first), range(len(batch.values))
        batches = [
            single if is_alike and self._is_one_series(p, batch.cells) else batch for p in places
        ]
        x, y = (self._functions_of(place, batches[place]) for place in places[:2])
        fine_share = _FINE_SHARE / max(len(places[2:]), 1) if is_fine else 0
        controls = [self._functions_of(place, batches[place], fine_share) for place in places[2:]]
        like = single if is_alike else batch
        if len(like.weights):
            weights = like.weights / np.maximum(like.weights.max(axis=1, keepdims=True), 1e-300)
        else:
            weights = np.ones((1, like.values[0].shape[1]))
        if not controls:
            return BatchFunctions([], [x, y], weights)
        lines = [clipped_line(batches[p].values[p], batches[p].sorted(p)) for p in (0, 1)]
        # The first control's labels cost least to regress out, so the largest control goes first.
        return BatchFunctions(
            sorted(controls, key=lambda control: -control.size), [x, y, *lines], weights
        )

    def _have_same_gaps(self, batch: Batch, fullest: int) -> bool:
        """Say whether all cells but the empty ones have the same gaps and weights."""
        counts, x, weights = batch.counts, batch.values[0], self._inputs.weights
        if weights and np.ptp(weights.rows.flat[batch.cells]):
            return False
        if ((counts > 0) & (counts < counts[fullest])).any():
            return False
        return bool(counts[fullest] == x.shape[1] or np.isnan(x[:, np.isnan(x[fullest])]).all())

    def _is_one_series(self, place: int, cells: slice) -> bool:
        is_moved = place == 0 and np.ptp(self._inputs.lags.flat[cells])
        return not (is_moved or np.ptp(self._inputs.series[place].rows.flat[cells]))

    def _functions_of(self, place: int, batch: Batch, fine_share: float = 0) -> CellFunctions:
        rules, values = self._inputs.rules[place].flat[batch.cells], batch.values[place]
        if place > 1 and rules[0] in LABEL_RULES:
            return self._labels_of_control(place, batch)
        is_smooth = rules == Rule.CURVES
        if not is_smooth.any():
            return CellFunctions.of_codes(self._quantise(place, batch)[0])
        codes = None if is_smooth.all() else self._quantise(place, batch)[0]
        numbers = self._inputs.numbers[place].flat[batch.cells]
        ordered = batch.sorted(place)
        return curve_functions(values, ordered, self._inputs.curves, numbers, codes, fine_share)

    def _labels_of_control(self, place: int, batch: Batch) -> CellFunctions:
        labels = CellFunctions.of_codes(np.nan_to_num(batch.values[place], nan=-1).astype(np.int32))
        if labels.size > _MOST_CONTROL_LABELS:
            name = self._name(place, batch.cells.start)
            raise ValueError(
                f"The control {name} has more than {_MOST_CONTROL_LABELS:,} labels. If it is a "
                f"quantity, pass {name.format_basis_argument('spline')}; if not, pool its labels."
            )
        return labels

    def _name(self, place: int, cell: int) -> Name:
        return self._inputs.names[self._inputs.numbers[place].flat[cell]]

    def _infinite(self, place: int, cell: int) -> InfiniteValues:
        number = int(self._inputs.numbers[place].flat[cell])
        return InfiniteValues(infinite_values(self._name(place, cell)), number)

    def _report_infinite(self, cell: int) -> None:
        values, rows = self._inputs.series[1]
        side = int(np.isinf(values[rows.flat[cell]]).any())
        if side not in self._column_sides:
            raise self._infinite(side, cell)
        self._flags[cell] |= int(Flag.Y_INFINITE if side else Flag.X_INFINITE)

    def _quantise(self, place: int, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        rules, flags = self._inputs.rules[place].flat[batch.cells], self._flags[batch.cells]
        codes, n_levels = quantise(batch.values[place], batch.sorted(place), rules, self.steps)
        if n_levels.min() < 0:
            if place not in self._column_sides:
                cell = batch.cells.start + int(n_levels.argmin())
                raise ValueError(too_many_labels(self._name(place, cell)))
            flags[n_levels < 0] |= int(Flag.Y_MANY_LABELS if place else Flag.X_MANY_LABELS)
            n_levels[n_levels < 0] = 1
        if (is_by_default := rules == Rule.LABELS_BY_DEFAULT).any():
            is_crowded = has_too_few_records(n_levels, batch.counts, RECORDS_PER_NUMBER)
            flags[is_crowded & is_by_default] |= int(Flag.Y_CROWDED if place else Flag.X_CROWDED)
        return codes, n_levels

    def _quantise_y(self, batch: Batch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return codes, their numbers of levels, and the row of each cell among them."""
        counts, start = batch.counts, batch.cells.start
        if not (self._is_y_shared and ((counts == self._n_present_in_y) | (counts == 0)).all()):
            return *self._quantise(1, batch), np.arange(len(counts))
        if self._y_levels is None:
            y, count = np.array(self._inputs.series[1].values, float), [self._n_present_in_y]
            single = Batch(slice(start, start + 1), [y, y], _NO_WEIGHTS, np.array(count))
            self._y_levels = self._quantise(1, single)
        return *self._y_levels, np.zeros(len(counts), np.int64)


def quantise(
    values: np.ndarray, ordered: Sorted, rules: np.ndarray, steps: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's codes under its rule, and its number of levels, or −1 for too many."""
    codes, n_levels = np.empty(values.shape, np.int32), np.empty(len(values), np.int64)
    is_binned = ~np.isin(rules, LABEL_RULES)
    merged = merge_heaps_of_rows(ordered.values, ordered.counts * is_binned)
    ordered = ordered._replace(values=merged)
    steps.quantise(values, *ordered, *apply_rules(rules, ordered.counts), codes, n_levels)
    return codes, n_levels


def _shift(values: np.ndarray, shifts: np.ndarray) -> None:
    """Shift each row in place, so that step t holds step t + shift, or NaN past an end."""
    for shift in set(shifts.tolist()) - {0}:
        rows = shifts == shift
        if shift > 0:
            values[rows, :-shift], values[rows, -shift:] = values[rows, shift:], np.nan
        else:
            values[rows, -shift:], values[rows, :-shift] = values[rows, :shift], np.nan
