"""Measure, test and score a batch of cells."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from modalprob_kernels.threads import batches

from ...bases.builtin import Spline
from ...core.deferred import kernels
from ...core.messages import plural
from ...inputs.doubts import RECORDS_PER_NUMBER, has_too_few_records
from ..features.functions import CurveBasis, Sorted, curve_functions
from ..features.orthonormal import CellFeatures, Group
from ..reading.doubts import FEWEST_GROUPS, LEAST_SHARE_LEFT, Doubts, Flag
from ..reading.rules import FEW_RECORDS, LABEL_RULES, Rule
from ..reading.variables import Name
from ..significance.field import FieldDraws
from ..significance.noise import FLOOR_QUANTILE, floor_of_features, noise_floor
from ..significance.nulls import CellNull
from ..significance.permutations import (
    Permutations,
    PermutationTester,
    Tables,
    choose_blocks,
    has_varying_weights,
)
from ..significance.sparse import SparseCell
from .findings import controls_determine, is_mostly_noise
from .memory import LEAST_ROOM
from .reader import Batch, BatchReader, CellInputs, quantise
from .small import steps

_PERMUTATION_QUANTILE = 0.95
# Rare labels make a mode if they hold at most this share of the records, and add this much to σ₁.
_RARE_SHARE = 0.1
_RARE_GAIN = 0.1
# A prediction's spline has at most this many functions for each record, and needs enough records.
_SHARE_OF_PREDICTION = 0.04
_FEWEST_FOR_PREDICTIONS = 50
# A variable's values are examined if the controls leave less than this share of its variance.
_SUSPECT_SHARE_LEFT = 0.5
_FLAG_OF_LINE = {Group.X_LINE: Flag.X_DETERMINED, Group.Y_LINE: Flag.Y_DETERMINED}


@dataclass(frozen=True)
class Job:
    """What to compute. `block` is None to choose one for each cell.

    The controls come last among the `names` and `curves`. If it `is_ranking`, x is a column that is
    scored against the target y. If it `is_all_pairs`, both are columns. A problem with a column
    makes a cell NaN. `groups` has a code for each record of a series. Findings go to `doubts`. That
    is None in a Dask chunk, which runs on one thread and gives its own warning.
    """

    names: tuple[Name, ...]
    curves: tuple[CurveBasis | None, ...]
    control_rules: tuple[int, ...]
    n_core_dims: int
    n_modes: int
    doubts: Doubts | None
    with_information: bool = True
    permutations: Permutations | None = None
    field: FieldDraws | None = None
    block: int | None = None
    groups: np.ndarray | None = None
    is_ranking: bool = False
    is_all_pairs: bool = False
    seed: int = 0

    @property
    def column_sides(self) -> tuple[int, ...]:
        """The sides that are columns of a frame: 0 for x, and 1 for y."""
        return (0, 1) if self.is_all_pairs else (0,) if self.is_ranking else ()

    @property
    def has_blocks(self) -> bool:
        """Whether there is a test that takes runs of steps, and not groups."""
        return self.permutations is not None and self.groups is None

    @property
    def n_extremes(self) -> int:
        """The number of randomisations in the field test, plus one for the observed map."""
        return 1 if self.field is None else 1 + len(self.field.orders)


class CellResults(NamedTuple):
    """The results, each over the cells; `sigma` has the modes last."""

    sigma: np.ndarray
    information: np.ndarray
    n: np.ndarray
    p_value: np.ndarray
    noise_floor: np.ndarray
    block: np.ndarray
    score: np.ndarray


def count_steps_and_tracks(is_present: np.ndarray, stride: int) -> tuple[np.ndarray, np.ndarray]:
    """Return how many steps, and how many tracks, of each series have a record.

    Steps run along the first reduced dimension. A track is one position in the other ones.
    """
    n_steps, n_tracks = np.empty((2, len(is_present)), np.int64)
    kernels.serial.count_occupied(
        is_present.reshape(len(is_present), -1, stride), n_steps, n_tracks
    )
    return n_steps, n_tracks


class Worker:
    """One thread's work. A cell is a table if x and y have levels and there are no controls."""

    def __init__(
        self, inputs: CellInputs, job: Job, step: int, out: CellResults, flags: np.ndarray
    ) -> None:
        self._inputs, self._job, self._out, self._flags = inputs, job, out, flags
        self._reader = BatchReader(inputs, flags, step, job.column_sides)
        self._room = max(step * inputs.series[0].values.shape[1], LEAST_ROOM)
        self.extremes = np.full(job.n_extremes, -np.inf)
        self._examined: set[int] = set()
        self._tester = None
        if job.permutations is not None:
            quantile = FLOOR_QUANTILE if job.is_ranking else _PERMUTATION_QUANTILE
            self._tester = PermutationTester(job.permutations, inputs.stride, quantile)

    def process(self, cells: slice) -> None:
        """Fill the results for a batch of cells."""
        job, batch = self._job, self._reader.gather(cells)
        self._out.n[cells] = batch.counts
        x_rules, y_rules = (rules.flat[cells] for rules in self._inputs.rules[:2])
        has_levels = (x_rules != Rule.CURVES) & (y_rules != Rule.CURVES)
        is_table = has_levels & (not job.control_rules)
        tables = self._reader.tabulate(batch) if has_levels.any() or self._tester else None
        bulk = np.full(len(is_table), np.nan)
        if tables and has_levels.any():
            bulk = self._measure_tables(tables, batch, has_levels, is_table)
        if not is_table.all():
            for part, features in self._find_features(batch, is_fine=False):
                self._measure_features(features, batch.of_cells(part), ~is_table[part])
        if job.groups is not None:
            self._test_groups(
                batch, job.groups, np.where(is_table, bulk, self._out.sigma[cells, 0])
            )
        elif job.permutations or job.is_ranking:
            self._test_series(batch, tables, is_table, bulk)
        if job.is_ranking:
            for i in np.flatnonzero(self._flags[cells] & int(Flag.X_MANY_LABELS)).tolist():
                self._rank_many_labels(batch.of_cells(slice(i, i + 1)))
            self._flags[cells] &= ~np.uint16(Flag.X_MANY_LABELS)

    def _test_series(
        self, batch: Batch, tables: Tables | None, is_table: np.ndarray, bulk: np.ndarray
    ) -> None:
        """Test and score cells without groups. `bulk` is σ₁ of the tables, without rare modes."""
        job, stride, is_done = self._job, self._inputs.stride, is_table
        if tables and is_table.any():
            self._test_tables(tables, batch, bulk)
        if tables and job.field and is_table.any():
            is_done = is_table & ~has_varying_weights(tables.x, tables.weights, stride)
            if (is_chosen := is_done & self._is_in_field(batch.cells)).any():
                sigma = self._out.sigma[batch.cells, 0]
                found = job.field.extremes_of_tables(tables, is_chosen, sigma, stride)
                np.maximum(self.extremes, found, out=self.extremes)
        if not is_done.all():
            for part, features in self._find_features(batch, is_fine=True):
                own, own_tables = batch.of_cells(part), tables and tables.of_cells(part)
                self._test_features(features, own, own_tables, is_table[part], is_done[part])

    def _is_in_field(self, cells: slice) -> np.ndarray:
        """Mark the cells that are tested, unless they pair a variable with itself."""
        x_numbers, y_numbers = (numbers.flat[cells] for numbers in self._inputs.numbers[:2])
        return ~np.isnan(self._out.block[cells]) & (x_numbers != y_numbers)

    def _find_features(
        self, batch: Batch, *, is_fine: bool
    ) -> Iterator[tuple[slice, CellFeatures]]:
        """Yield the features of as many cells at a time as there is room for."""
        functions = self._reader.functions(batch, is_fine=is_fine)
        for part in batches(0, len(batch.counts), max(self._room // functions.size**2, 1)):
            features = CellFeatures(functions.of_cells(part), part.stop - part.start)
            if is_fine and len(functions.controls) > 1:
                features = _with_predictions(features, batch.of_cells(part))
            yield part, features

    def _measure_tables(
        self, tables: Tables, batch: Batch, has_levels: np.ndarray, is_table: np.ndarray
    ) -> np.ndarray:
        """Decompose the tables, and return σ₁ without rare modes, which get a flag."""
        job, out, cells = self._job, self._out, batch.cells
        information = out.information[cells] if job.with_information else np.empty(0)
        rarest = np.empty(len(is_table))
        self._reader.steps.decompose_all(*tables, out.sigma[cells], information, rarest)
        out.sigma[cells][~has_levels] = np.nan
        sigma = np.where(is_table, self._discount_rare_modes(tables, rarest, batch), np.nan)
        out.sigma[cells][~is_table] = np.nan
        out.information[cells][np.isnan(sigma)] = np.nan
        self._flag_noise(batch, tables.shapes - 1, is_table)
        return sigma

    def _test_tables(self, tables: Tables, batch: Batch, sigma: np.ndarray) -> None:
        """Test and score the tables whose `sigma` is not NaN."""
        job, out, cells = self._job, self._out, batch.cells
        if self._tester is not None:
            n_steps, blocks = self._choose_blocks(tables, batch, ~np.isnan(sigma))
            tested = np.where(np.isnan(out.block[cells]), np.nan, out.sigma[cells, 0])
            found = self._tester.test(tables, tested, n_steps, blocks)
            out.p_value[cells], out.noise_floor[cells] = found
        if job.is_ranking:
            for i in np.flatnonzero(~np.isnan(sigma)).tolist():
                x, y = tables.x[i], tables.y[tables.y_rows[i]]
                weights = tables.weights[i] if len(tables.weights) else None
                floor = noise_floor(x, y, weights, job.seed, self._reader.steps.top_sigmas)
                self._score(cells.start + i, sigma[i], floor)

    def _discount_rare_modes(self, tables: Tables, rarest: np.ndarray, batch: Batch) -> np.ndarray:
        """Flag the cells whose σ₁ comes from a few records. Return σ₁ without those records."""
        sigma, counts = self._out.sigma[batch.cells, 0], batch.counts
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
        self._reader.steps.decompose_without_rare(*tables, chosen, FEW_RECORDS, _RARE_SHARE, bulk)
        is_rare_mode = sigma - bulk > np.maximum(edge / 2, _RARE_GAIN)
        self._flags[batch.cells][is_rare_mode] |= int(Flag.RARE_MODE)
        return np.where(is_rare_mode, bulk, sigma)

    def _measure_features(
        self, features: CellFeatures, batch: Batch, is_chosen: np.ndarray
    ) -> None:
        """Give the chosen cells their σ, unless the controls determine x or y."""
        sigma, has_modes = features.sigma(self._job.n_modes), batch.counts > 0
        if self._job.control_rules:
            for line, flag in _FLAG_OF_LINE.items():
                self._flags[batch.cells][self._find_determined(features, batch, line)] |= int(flag)
                has_modes &= features.ranks[:, line] > 0
        self._out.sigma[batch.cells][is_chosen & has_modes] = sigma[is_chosen & has_modes]
        self._flag_noise(batch, features.ranks[:, [Group.X, Group.Y]], is_chosen)

    def _find_determined(self, features: CellFeatures, batch: Batch, line: Group) -> np.ndarray:
        """Mark the cells whose x or y the controls determine.

        Examining the values is slow, so that is done for only one suspect cell of each variable.
        """
        left, place = np.where(batch.counts > 0, features.share_left(line), 1), line - Group.X_LINE
        is_determined, inputs = left < LEAST_SHARE_LEFT, self._inputs
        is_quantity = ~np.isin(inputs.rules[place].flat[batch.cells], LABEL_RULES)
        numbers = inputs.numbers[place].flat[batch.cells]
        is_suspect = is_quantity & ~is_determined & (left < _SUSPECT_SHARE_LEFT)
        for i in np.flatnonzero(is_suspect).tolist():
            if numbers[i] not in self._examined:
                self._examined.add(numbers[i])
                is_determined[i] = controls_determine(batch, i, place, self._job.control_rules)
        return is_determined

    def _flag_noise(self, batch: Batch, ranks: np.ndarray, is_chosen: np.ndarray) -> None:
        """Flag the results that are mostly noise, unless they come with a noise floor."""
        if not (self._job.permutations or self._job.is_ranking):
            found = self._out.sigma[batch.cells, 0], self._out.information[batch.cells]
            rules = np.array([each.flat[batch.cells] for each in self._inputs.rules])
            is_noise = is_chosen & is_mostly_noise(batch, rules, ranks, *found)
            self._flags[batch.cells][is_noise] |= int(Flag.MOSTLY_NOISE)

    def _test_features(
        self,
        features: CellFeatures,
        batch: Batch,
        tables: Tables | None,
        is_table: np.ndarray,
        is_done: np.ndarray,
    ) -> None:
        """Test and score the cells that are not tables. Add all not yet done to the field test.

        If the controls' splines underfit both x and y, the misfit looks like dependence. So these
        `features` use finer splines, and the resulting drop in σ₁ is added to the noise floor.
        """
        job, out, stride = self._job, self._out, self._inputs.stride
        sigma, is_present = features.sigma(1)[:, 0], ~np.isnan(batch.values[0])
        misfit = out.sigma[batch.cells, 0] - sigma
        has_modes = ~np.isnan(misfit) & features.ranks[:, Group.X :].all(axis=1)
        is_flipped = has_varying_weights(is_present - np.int32(1), batch.weights, stride)
        is_flipped |= bool(job.control_rules)
        if tables and self._tester and not is_table.all():
            tables = _residual_levels(features, batch, has_modes) if job.control_rules else tables
            self._choose_blocks(tables, batch, has_modes & ~is_table)
        for i in np.flatnonzero(has_modes & ~is_done).tolist():
            cell, records = batch.cells.start + i, np.flatnonzero(is_present[i])
            null = CellNull(features, i, records, stride, self._room, is_flipped[i], job.seed)
            self._add_to_field(cell, null, sigma[i])
            if not is_table[i]:
                self._test_cell(cell, null, sigma[i], misfit[i], out.sigma[cell, 0])

    def _test_groups(self, batch: Batch, groups: np.ndarray, scored: np.ndarray) -> None:
        """Test and score cells by their whole groups. The score is that of the σ₁ in `scored`."""
        is_present = ~np.isnan(batch.values[0])
        if n_gaps := np.count_nonzero(is_present[:, groups < 0].any(axis=0)):
            raise ValueError(f"groups is missing for {plural(n_gaps, 'complete record')}.")
        for part, features in self._find_features(batch, is_fine=True):
            sigma = features.sigma(1)[:, 0]
            misfit = self._out.sigma[batch.cells, 0][part] - sigma
            has_modes = ~np.isnan(misfit) & features.ranks[:, Group.X :].all(axis=1)
            for i in np.flatnonzero(has_modes).tolist():
                cell, records = (
                    batch.cells.start + part.start + i,
                    np.flatnonzero(is_present[part][i]),
                )
                null = CellNull(features, i, records, 1, self._room, True, self._job.seed, groups)
                self._count_groups(cell, null)
                self._add_to_field(cell, null, sigma[i])
                self._test_cell(cell, null, sigma[i], misfit[i], scored[part][i])

    def _count_groups(self, cell: int, null: CellNull) -> None:
        """Make each group a block, and flag too few of them."""
        self._out.block[cell] = 1
        if null.occupied_steps[-1] + 1 < FEWEST_GROUPS:
            self._flags[cell] |= int(Flag.FEW_GROUPS)

    def _rank_many_labels(self, batch: Batch) -> None:
        """Measure, test and score one cell whose x has too many labels for a table.

        A rare level of y that meets a rare label gives a σ₁ of 1. So the test and the score leave
        such levels out, and what that takes from σ₁ is added to the noise floor.
        """
        job, out, cell = self._job, self._out, batch.cells.start
        whole, tables = self._read_many_labels(batch, is_fine=False)
        if not len(sigma := whole.sigma()[: job.n_modes]):
            return
        out.sigma[cell, : len(sigma)] = sigma
        if not (job.control_rules or any(job.curves)):
            out.information[cell] = whole.information()
        is_crowded = has_too_few_records(tables.shapes[0, 0], batch.counts[0], RECORDS_PER_NUMBER)
        if is_crowded and self._inputs.rules[0].flat[cell] == Rule.LABELS_BY_DEFAULT:
            self._flags[cell] |= int(Flag.X_CROWDED)

        levels = whole.y[whole.records]
        rare = whole.records[np.bincount(levels)[levels] < FEW_RECORDS]
        if len(rare) <= _RARE_SHARE * len(levels):
            batch = batch.without(rare)
        null, tables = self._read_many_labels(batch, is_fine=True)
        bulk = null.sigma().max(initial=0)
        if job.groups is not None:
            self._count_groups(cell, null)
        elif self._tester:
            self._choose_blocks(tables, batch, np.array([True]))
        self._add_to_field(cell, null, bulk)
        self._test_cell(cell, null, bulk, 0.0, bulk)
        out.noise_floor[cell] = np.clip(out.noise_floor[cell] + sigma[0] - bulk, 0, 1)
        if len(rare) and sigma[0] - bulk > _RARE_GAIN:
            self._flags[cell] |= int(Flag.RARE_MODE)

    def _read_many_labels(self, batch: Batch, *, is_fine: bool) -> tuple[SparseCell, Tables]:
        job, stride = self._job, self._inputs.stride
        tables = self._reader.tabulate_many_labels(batch)
        [(_, features)] = self._find_features(batch, is_fine=is_fine)
        is_flipped = bool(job.control_rules or has_varying_weights(tables.x, batch.weights, stride))
        records = np.flatnonzero(tables.x[0] >= 0)
        cell = SparseCell(
            *(features, 0, records, stride, self._room, is_flipped, job.seed, job.groups),
            x=tables.x[0],
            y=tables.y[0],
        )
        return cell, tables

    def _add_to_field(self, cell: int, null: CellNull, sigma: float) -> None:
        if self._job.field and self._is_in_field(slice(cell, cell + 1)):
            found = self._job.field.scores_of_features(null, sigma)
            np.maximum(self.extremes, found, out=self.extremes)

    def _test_cell(
        self, cell: int, null: CellNull, sigma: float, misfit: float, scored: float
    ) -> None:
        """Test `sigma`, and score the σ₁ `scored`. The `misfit` is added to the noise floor."""
        out = self._out
        if self._tester and not np.isnan(block := out.block[cell]):
            out.p_value[cell], floor = self._tester.test_features(null, sigma, int(block))
            out.noise_floor[cell] = np.clip(floor + misfit, 0, 1)
        if self._job.is_ranking:
            self._score(cell, scored, np.clip(floor_of_features(null.singly()) + misfit, 0, 1))

    def _choose_blocks(
        self, tables: Tables, batch: Batch, is_chosen: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Record the block of each chosen cell that can be tested. Return all steps and blocks."""
        flags, stride, block = self._flags[batch.cells], self._inputs.stride, self._job.block
        n_steps, n_tracks = count_steps_and_tracks(tables.x >= 0, stride)
        if block is None:
            n_per_track = np.maximum(batch.counts, 1) / np.maximum(n_tracks, 1)
            blocks, is_too_short = choose_blocks(tables, stride, n_steps, n_per_track)
            flags[is_chosen & is_too_short] |= int(Flag.AUTOCORRELATED)
        else:
            blocks, has_room = np.full(len(n_steps), block), block <= n_steps // 2
            flags[is_chosen & ~has_room] |= int(Flag.LONG_BLOCK)
            is_chosen = is_chosen & has_room
        self._out.block[batch.cells][is_chosen] = blocks[is_chosen]
        return n_steps, blocks

    def _score(self, cell: int, sigma: float, floor: float) -> None:
        """Record the score (σ₁ − floor) / (1 − floor), or 0 if σ₁ is not above the floor."""
        # Permuted blocks may have given a higher floor.
        floor = self._out.noise_floor[cell] = np.fmax(self._out.noise_floor[cell], floor)
        self._out.score[cell] = (sigma - floor) / (1 - floor) if sigma - floor > 1e-7 else 0.0


def _with_predictions(features: CellFeatures, batch: Batch) -> CellFeatures:
    """Add splines of what the controls together predict of x, and of y, to those controls.

    Effects that add up in x do not add up in a curved function of x, such as a bin's indicator.
    """
    functions, n_cells = features.functions, len(batch.counts)
    for line in (Group.X_LINE, Group.Y_LINE):
        values = 0 * batch.values[0]
        for i in np.flatnonzero(batch.counts >= _FEWEST_FOR_PREDICTIONS).tolist():
            records = np.flatnonzero(~np.isnan(values[i]))
            values[i, records] = features.predict(i, line, records)
        ordered, chosen = Sorted.of(values, batch.weights, batch.counts), np.zeros(n_cells, int)
        spline = curve_functions(values, ordered, [Spline()], chosen, None, _SHARE_OF_PREDICTION)
        functions = functions._replace(controls=[*functions.controls, spline])
    return CellFeatures(functions, n_cells)


def _residual_levels(features: CellFeatures, batch: Batch, has_modes: np.ndarray) -> Tables:
    """Bin the residuals of x and y, since a cycle that the controls remove needs no blocks."""
    no_weights, rules = np.empty((0, 0)), np.full(len(has_modes), Rule.BINS)
    residuals = np.full((2, *batch.values[0].shape), np.nan)
    for i in np.flatnonzero(has_modes).tolist():
        records = np.flatnonzero(~np.isnan(batch.values[0][i]))
        for side, line in zip(residuals, (Group.X_LINE, Group.Y_LINE), strict=True):
            # Either of a line's two functions may be the pivot, so rounding decides its sign.
            values = features.evaluate(i, line, records)[:, 0]
            side[i, records] = (values * np.copysign(1, values[0])).astype(np.float32)
    counts = batch.counts * has_modes
    (x, n_x), (y, n_y) = (
        quantise(r, Sorted.of(r, no_weights, counts), rules, steps(False)) for r in residuals
    )
    return Tables(x, y, np.arange(len(y)), no_weights, np.column_stack([n_x, n_y]))
