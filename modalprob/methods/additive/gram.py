"""The sums of an additive fit: the products of all its columns, from counts of pairs of levels.

A spline's values are rounded to a few hundred levels. Its products with any other variable then
follow from their two-way table, so each record costs one count for each pair of variables.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...bases.columns import is_gap
from ...bases.curves import BSplines
from ...core.arrays import adder, dense, is_small, runs
from ...core.blas import single_threaded_blas
from ...core.deferred import kernels
from ...core.options import check_dense, n_threads
from ...inputs.records import AnyRecords, Records
from ...inputs.sample import Sample
from ...inputs.variables import Variable

# A spline has about this many levels, shared evenly among the intervals between its knots.
_LEVELS, _FEWEST_PER_INTERVAL = 240, 4
# The sums, their features, the penalised matrix, its factor and its inverse.
_COPIES = 6
MOST_COLUMNS = 5000
# Rows that are not rounded are multiplied for this many records at a time.
_BATCH = 16384


@dataclass(frozen=True, eq=False)
class Gram:
    """Weighted sums of products of the `variables`' raw columns, as a dense matrix.

    A variable has a column for each label or curve, and a last one for its gaps. They sum to 1.
    If the target is a spline, `target_levels` has two rows: the weight of each of its levels, and
    the weighted sum of its values there.
    """

    products: np.ndarray
    target_levels: np.ndarray
    total: float
    sample: Sample
    variables: Sequence[Variable] = ()

    @classmethod
    def of(cls, records: AnyRecords) -> Gram:
        """Sum up the records. The variables' labels do not travel with the sums of each chunk."""
        _check_width(records.variables)
        gram = records.add_up(_sum_up)
        sample = replace(gram.sample, n_missing=records.n_missing)
        variables = [replace(v, values=v.values[:0].copy()) for v in records.variables]
        return replace(gram, sample=sample, variables=variables)

    @cached_property
    def columns(self) -> list[slice]:
        """Where each variable's columns are."""
        return runs([width_of(variable) for variable in self.variables])

    def block(self, first: int, second: int) -> np.ndarray:
        """Return the moments of one variable's columns with another's."""
        return self.products[self.columns[first], self.columns[second]] / self.total

    def __add__(self, other: Gram) -> Gram:
        return Gram(
            self.products + other.products,
            self.target_levels + other.target_levels,
            self.total + other.total,
            self.sample + other.sample,
            self.variables,
        )


@dataclass(frozen=True, eq=False)
class Levels:
    """One variable's raw columns, as a level for each record and a row for each level.

    Labels are their own columns, and have no `rows`. A line, or other curves that are not rounded,
    have a row for each record, and no `codes`.
    """

    codes: Any
    rows: Any
    width: int

    @classmethod
    def of(cls, variable: Variable, n_levels: int = _LEVELS) -> Levels:
        """Round a variable's values. A gap has the last level."""
        values, width = variable.values, width_of(variable)
        if not variable.is_smooth:
            codes = np.where(values < 0, width - 1, values) if values.min() < 0 else values
            return cls(np.require(codes, np.int32, ["C", "W"]), None, width)
        if (points := level_points(variable, n_levels)) is None:
            check_dense("The curves", (2, len(values), width), "Use a spline, or Dask")
            return cls(None, _exact_rows(variable), width)
        rows = np.eye(len(points) + 1, width, width - len(points) - 1)
        rows[:-1] = np.pad(dense(variable.columns.rows(points)), [(0, 0), (0, 1)])
        return cls(_nearest_levels(values, points), rows, width)

    @property
    def n_levels(self) -> int:
        """The number of levels."""
        return self.width if self.rows is None else len(self.rows)

    def to_columns(self, by_level: np.ndarray) -> np.ndarray:
        """Turn sums over (level, …) into sums over (raw column, …)."""
        return by_level if self.rows is None else self.rows.T @ by_level

    def sum_up(self, amounts: np.ndarray) -> np.ndarray:
        """Sum each record's raw columns times its `amounts`, over (raw column, amount)."""
        return self.to_columns(amounts if self.codes is None else self._adder @ amounts)

    def take(self, records: slice) -> Levels:
        """Keep a run of the records."""
        if self.codes is None:
            return replace(self, rows=self.rows[records])
        return replace(self, codes=self.codes[records])

    @cached_property
    def _adder(self) -> Any:
        return adder(self.codes, np.ones(len(self.codes)), self.n_levels)

    def apply(self, coef: np.ndarray) -> np.ndarray:
        """Return each record's raw columns times `coef`."""
        by_level = coef if self.rows is None else self.rows @ coef
        return by_level if self.codes is None else by_level.take(self.codes, axis=0)


def width_of(variable: Variable) -> int:
    """Count a variable's columns, with that of its gaps."""
    return variable.columns.width + 1


def level_points(variable: Variable, n_levels: int = _LEVELS) -> np.ndarray | None:
    """Return the values to which a spline is rounded; None for any other variable."""
    curves = variable.curves
    if not (isinstance(curves, BSplines) and curves.kind == "spline"):
        return None
    n_intervals = len(curves.knots) - 1
    steps = max(n_levels // n_intervals, _FEWEST_PER_INTERVAL)
    places = np.arange(n_intervals * steps + 1) / steps
    return np.interp(places, np.arange(n_intervals + 1), curves.knots)


def sum_products(variables: Sequence[Levels], weights: np.ndarray | None) -> np.ndarray:
    """Return the weighted sums of products of all raw columns."""
    places = runs([levels.width for levels in variables])
    products = np.empty((places[-1].stop, places[-1].stop))

    def put(first: int, second: int, block: np.ndarray) -> None:
        products[places[first], places[second]] = block
        products[places[second], places[first]] = block.T

    rounded = [i for i, levels in enumerate(variables) if levels.codes is not None]
    for start, i in enumerate(rounded):
        others = [variables[j] for j in rounded[start:]]
        strip = variables[i].to_columns(_count_strip(others, weights))
        for j, cells in zip(rounded[start:], runs([v.n_levels for v in others]), strict=True):
            put(j, i, variables[j].to_columns(strip[:, cells].T))
    if exact := [i for i, levels in enumerate(variables) if levels.codes is None]:
        columns = np.r_[tuple(places[i] for i in exact)]
        products[:, columns] = block = _products_with_exact_rows(variables, weights)
        products[columns] = block.T
    return products


def _products_with_exact_rows(
    variables: Sequence[Levels], weights: np.ndarray | None
) -> np.ndarray:
    """Return the sums of products of all raw columns with those that are not rounded."""
    is_exact = np.repeat([v.codes is None for v in variables], [v.width for v in variables])
    sums = np.zeros((len(is_exact), np.count_nonzero(is_exact)))
    n_records = next(len(v.rows) for v in variables if v.codes is None)
    for start in range(0, n_records, _BATCH):
        records = slice(start, start + _BATCH)
        batch = [levels.take(records) for levels in variables]
        rows = np.hstack([v.rows for v in batch if v.codes is None])
        weighted = rows if weights is None else rows * weights[records, None]
        sums[is_exact] += rows.T @ weighted
        if not is_exact.all():
            sums[~is_exact] += np.vstack([v.sum_up(weighted) for v in batch if v.codes is not None])
    return sums


def _sum_up(records: Records[Variable]) -> Gram:
    weights = None if records.weights is None else np.require(records.weights, float, ["C", "W"])
    variables, target = list(map(Levels.of, records.variables)), records.variables[-1]
    by_level = []
    if level_points(target) is not None:
        values = target.values if weights is None else target.values * weights
        codes, n_levels = variables[-1].codes, variables[-1].n_levels - 1
        by_level = [np.bincount(codes, amounts, n_levels) for amounts in (weights, values)]
    with single_threaded_blas():  # its idle threads would spin while the kernels count
        products = sum_products(variables, weights)
    return Gram(products, np.array(by_level, float), records.total, records.sample)


def _exact_rows(variable: Variable) -> np.ndarray:
    curves, gaps = variable.curves, is_gap(variable.values)
    if not (isinstance(curves, BSplines) and curves.kind == "linear"):
        return np.column_stack([dense(variable.columns.rows(variable.values)), gaps])
    places = (variable.values - curves.knots[0]) / np.ptp(curves.knots)
    rows = np.column_stack([1 - places, places, gaps])
    rows[gaps, :2] = 0
    return rows


def _nearest_levels(values: np.ndarray, points: np.ndarray) -> np.ndarray:
    # NaN sorts after infinity, and so gets the level after the last point.
    edges = np.append(points[:-1] + np.diff(points) * (0.5 + 1e-9), np.inf)
    if is_small(len(values)):
        return np.searchsorted(edges, values).astype(np.int32)
    return kernels.additive.count_edges_below(values, edges, n_threads())


def _count_strip(variables: Sequence[Levels], weights: np.ndarray | None) -> np.ndarray:
    """Return the tables of the first variable's levels against those of all, side by side."""
    codes, sizes = [v.codes for v in variables], [v.n_levels for v in variables]
    if not is_small(len(codes[0])):
        return kernels.burt.count_strip(codes, sizes, weights, n_threads())
    strip, first = np.empty((sum(sizes), sizes[0])), codes[0].astype(np.intp)
    for column, size, rows in zip(codes, sizes, runs(sizes), strict=True):
        cells = np.bincount(column * sizes[0] + first, weights, size * sizes[0])
        strip[rows] = cells.reshape(size, -1)
    return strip.T


def _check_width(variables: Sequence[Variable]) -> None:
    widths = list(map(width_of, variables))
    remedy = "Use fewer predictors, pool rare labels, or make some quantities 'linear'"
    if sum(widths) > MOST_COLUMNS:
        raise ValueError(
            f"An additive fit takes at most {MOST_COLUMNS:,} labels and curves in all, but its "
            f"{len(widths) - 1:,} predictors have {sum(widths):,}; "
            f"{variables[widths.index(max(widths))].alphabet.name!r} has the most. {remedy}."
        )
    check_dense("The additive fit", (_COPIES, sum(widths), sum(widths)), remedy)
