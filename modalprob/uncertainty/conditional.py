"""The test of conditional independence, by the covariances of what controls leave of x and y."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import xarray as xr

from ..core.arrays import adder, dense, ratio
from ..core.messages import ApproximationWarning, listing, plural, warn
from ..core.options import check_dense
from ..inference.design import USUAL_LEVEL, Design
from ..inference.flips import block_correction
from ..inference.rarity import Squares, is_thin, rarity_correction
from ..inference.series import describe_memory
from ..inputs.records import Records
from ..inputs.variables import Variable
from ..labels.arrays import dataset, scalar
from ..solvers.whitening import whitening_of
from .adjustment import Adjustment, LocalRegression, normal_scores, ranks_of, unit_range
from .quadratic import DEGREE, legendre, rank_scales, tail_of_flips, within_strata

# The controls determine a variable if they leave less than this share of its variance; or nearly.
_NOTHING_LEFT, _LITTLE_LEFT = 1e-10, 1e-3
_FEWEST_SPARE_RECORDS = 10
# The level has been checked on long data for so many continuous controls, and on short for more.
_MOST_CHECKED_CONTROLS, _SHORT_DATA = 3, 5000
# Labels with less than this share of their variance left change too sharply with the controls.
_SHARP = 0.3
# Values are detrended in place of their scores only if they leave clearly less.
_CLEARLY_LESS = 0.9
# Links through spread or curvature are commoner once the controls have taken the trends.
_RANK_SCALES = rank_scales(0.75)


def conditional_test(
    records: Records[Variable], design: Design, rng: np.random.Generator, block: int | None
) -> xr.Dataset:
    """Test the first two variables, given the others. Quantities without curves are ranked."""
    if (rows := design.has_weight) is not None:
        records, design = (
            records.select(rows),
            replace(design, unit=design.unit[rows], has_weight=None),
        )
    weights = records.masses
    pair, controls = records.variables[:2], Adjustment.of(records.variables[2:])
    x, y = (_Features.of(variable, weights) for variable in pair)
    shape = 4, len(records), x.residuals.shape[1] * y.residuals.shape[1]
    check_dense("The test", shape, "Pool the rare labels of x and y")

    leverage, explained = np.empty(len(records)), np.zeros(len(design))
    for regression in controls.regressions(weights, rng):
        x.adjust(regression)
        y.adjust(regression)
        leverage[regression.rows] = regression.leverage
        if design.kind != "record":
            units, unit = np.unique(design.unit[regression.rows], return_inverse=True)
            explained[units] += regression.explained(unit)
    n_spare = len(records) - leverage.sum()
    _check_enough_left(records, (x, y), n_spare)
    _warn_of_rough_fit(controls, (x, y), n_spare)

    products = _Products(design, weights, leverage, explained)
    factor = products.rarity_correction(x.residuals, y.residuals)
    p_values = [products.test_on_average(x.residuals, y.residuals, factor)]
    if controls.n_layers > 1:
        p_values.append(products.test_by_layer(x.residuals, y.residuals, controls.layer, factor))
    simes = np.min(np.sort(p_values) * len(p_values) / np.arange(1, len(p_values) + 1))
    if simes <= USUAL_LEVEL:
        _warn_of_memory(records, design, block, x.residuals, y.residuals)
    return dataset(
        scalar(simes, "p_value", "p-value of conditional independence"),
        scalar(controls.n_layers, "n_layers", "combinations of the controls' labels"),
    ).assign_attrs(method="covariances of residual features", given=_names_of_controls(records))


@dataclass(frozen=True, eq=False)
class _Features:
    """The `columns` of x or y, what is `left` of them, and the `residuals` that are tested.

    If the controls explain most of a quantity, the polynomials of its own rank are steep functions
    of them, which no regression can follow. So it `is_ranked` after its trend has been taken out.
    Its columns are two scales for that trend: its normal scores, and its values.
    """

    columns: np.ndarray
    is_ranked: bool
    left: np.ndarray
    residuals: np.ndarray

    @classmethod
    def of(cls, variable: Variable, weights: np.ndarray) -> Self:
        if variable.is_quantity and not variable.is_smooth and np.ptp(variable.values) > 0:
            scales = np.column_stack([normal_scores(variable.values), unit_range(variable.values)])
            return cls(scales, True, np.empty_like(scales), np.empty((len(scales), DEGREE)))
        columns = _whitened_columns(variable, weights)
        return cls(columns, False, left := np.empty_like(columns), left)

    def adjust(self, regression: LocalRegression) -> None:
        """Fill in the rows of one regression."""
        columns = self.columns[rows := regression.rows]
        self.left[rows] = left = regression.residuals(columns)
        if self.is_ranked:
            held_out = left / np.maximum(1 - regression.leverage, 1e-3)[:, None]
            of_scores, of_values = ratio(regression.weights @ held_out**2, columns.var(axis=0))
            scale = columns[:, [int(of_values < _CLEARLY_LESS * of_scores)]]
            # Rounding error must not break ties.
            ranks = ranks_of(regression.detrended(scale)[:, 0].round(12))
            self.residuals[rows] = regression.residuals(legendre(ranks) * _RANK_SCALES)

    def shares_left(self) -> np.ndarray:
        """Return the share of the variance that the controls leave, on each scale."""
        left, whole = self.left.var(axis=0), self.columns.var(axis=0)
        return left / whole if self.is_ranked else np.array([left.sum() / whole.sum()])


@dataclass(frozen=True, eq=False)
class _Products:
    """Sums the products of the residuals of x and y, and sets them beside their units' spread.

    Each record has a `leverage`, and each unit the weight of it that the regressions `explained`.
    """

    design: Design
    weights: np.ndarray
    leverage: np.ndarray
    explained: np.ndarray

    def rarity_correction(self, x: np.ndarray, y: np.ndarray) -> float:
        """Return the factor by which flips of the products are too narrow."""
        sides = x, y, np.ones((len(x), 1))
        sums = [self._by_unit @ side for side in sides]
        if not is_thin(*(side[sums[2][:, 0] > 0] for side in sums[:2])):
            return 1.0
        of_records = Squares.of(*(side * self.weights[:, None] for side in sides))
        return rarity_correction(self._by_unit @ _outer(x, y), Squares.of(*sums), of_records)

    def test_on_average(self, x: np.ndarray, y: np.ndarray, factor: float) -> float:
        """Return the p-value of the covariances over all records, with flips wider by `factor`."""
        statistic = np.sum((x.T * self.weights @ y / factor) ** 2)
        sums = self._by_unit @ self._restored_products(x, y)
        return tail_of_flips(statistic, within_strata(self._widened(sums), self.design))

    def test_by_layer(
        self, x: np.ndarray, y: np.ndarray, layer: np.ndarray, factor: float
    ) -> float:
        """Return that of the covariances inside the layers, which may cancel on average."""
        n_layers = int(layer.max()) + 1
        weights = self.weights / np.sqrt(np.bincount(layer, self.weights**2))[layer]
        statistic = np.sum((adder(layer, weights, n_layers) @ _outer(x, y) / factor) ** 2)
        cells, cell = np.unique(layer * len(self.design) + self.design.unit, return_inverse=True)
        sums = adder(cell, weights, len(cells)) @ self._restored_products(x, y)
        layers, units = np.divmod(cells, len(self.design))
        if self.design.kind != "block" and np.bincount(units).max() == 1:
            return tail_of_flips(statistic, *_stacked_by_size(sums, layers))
        shape = len(self.design), n_layers, sums.shape[1]
        check_dense("The test", (3, *shape), "Use fewer controls, or pool their rare labels")
        side_by_side = np.zeros(shape)
        side_by_side[units, layers] = sums
        return tail_of_flips(statistic, self._widened(side_by_side.reshape(shape[0], -1)))

    def _widened(self, sums: np.ndarray) -> np.ndarray:
        return sums * block_correction(sums) if self.design.kind == "block" else sums

    @cached_property
    def _by_unit(self) -> Any:
        return adder(self.design.unit, self.weights, len(self.design))

    def _restored_products(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return _outer(self._restored(x), self._restored(y))

    def _restored(self, residuals: np.ndarray) -> np.ndarray:
        """Correct the residuals for their leverage, between the units and inside them."""
        if self.design.kind == "record":
            return residuals * _stretch(self.leverage)
        unit = self.design.unit
        totals = np.bincount(unit, self.weights, len(self.design))
        means = ratio(self._by_unit @ residuals, totals[:, None])
        between = (means * _stretch(ratio(self.explained, totals)))[unit]
        return between + (residuals - means[unit]) * _stretch(self.leverage)


def _stretch(leverage: np.ndarray) -> np.ndarray:
    # A product of two residuals has (1 − h)² of its variance, and their sum has 1 − h of its own.
    return np.maximum(1 - leverage, 1e-6)[:, None] ** -0.25


def _outer(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return (x[:, :, None] * y[:, None]).reshape(len(x), -1)


def _stacked_by_size(sums: np.ndarray, layer: np.ndarray) -> Iterator[np.ndarray]:
    """Take rows that are sorted by layer, and yield the layers of each size as one array."""
    sizes = np.bincount(layer)
    starts = np.cumsum(sizes) - sizes
    for size in np.unique(sizes):
        yield sums[starts[sizes == size, None] + np.arange(size)]


def _whitened_columns(variable: Variable, weights: np.ndarray) -> np.ndarray:
    if variable.is_smooth:
        columns = dense(variable.columns.rows(variable.values))
    else:
        present, codes = np.unique(variable.values, return_inverse=True)
        check_dense("The test", (3, len(codes), len(present)), "Pool the rare labels of x and y")
        columns = 1.0 * (codes[:, None] == np.arange(len(present)))
    whitening = whitening_of(columns, weights, invariant=True)
    if whitening.matrix.shape[1] == 0:
        raise ValueError(f"{variable.alphabet.name!r} is constant, so nothing can depend on it.")
    return (columns - whitening.mean) @ whitening.matrix


def _warn_of_rough_fit(controls: Adjustment, pair: Sequence[_Features], n_spare: float) -> None:
    n, n_free = len(controls.layer), len(controls.free)
    if n_free > _MOST_CHECKED_CONTROLS and n > _SHORT_DATA:
        cause = f"With {n_free} continuous controls and over {_SHORT_DATA:,} records"
    elif n_free > 1 and all(
        not side.is_ranked and side.shares_left()[0] < _SHARP * n_spare / n for side in pair
    ):
        cause = "Since the controls predict most of both variables"
    else:
        return
    warn(
        f"{cause}, the regression on the controls may leave enough of their effect to give a false "
        "alarm. You can trust a large p-value, but not a small one.",
        ApproximationWarning,
    )


def _warn_of_memory(
    records: Records[Variable], design: Design, block: int | None, x: np.ndarray, y: np.ndarray
) -> None:
    def first_features(records: Records[Variable]) -> list[np.ndarray]:
        left, _, right = np.linalg.svd(x.T * records.masses @ y, full_matrices=False)
        return [x @ left[:, 0], y @ right[0]]

    if design.kind != "group" and (reason := describe_memory(records, first_features, block)):
        warn(f"The p-value is too small, since {reason}.", ApproximationWarning)


def _names_of_controls(records: Records[Variable]) -> list[str]:
    return [control.alphabet.name for control in records.variables[2:]]


def _check_enough_left(
    records: Records[Variable], pair: Sequence[_Features], n_spare: float
) -> None:
    controls = listing(_names_of_controls(records))
    if n_spare < _FEWEST_SPARE_RECORDS:
        raise ValueError(
            f"{plural(len(records), 'record')} are too few to hold {controls} fixed: the controls "
            f"leave only {max(n_spare, 0):.0f} degrees of freedom. Use fewer controls, or pool "
            "their labels."
        )
    for variable, features in zip(records.variables, pair, strict=False):
        name, left = variable.alphabet.name, features.shares_left()
        is_copy = variable.is_quantity and any(
            np.array_equal(variable.values, control.values) for control in records.variables[2:]
        )
        if left.min() < _NOTHING_LEFT or is_copy:
            raise ValueError(
                f"{name!r} is determined by {controls}, so nothing of it is left to test."
            )
        if left[0] < _LITTLE_LEFT:
            warn(
                f"{name!r} is nearly determined by {controls}. What is left may be only the error "
                "of the regression on the controls, so a small p-value means little.",
                ApproximationWarning,
            )
