"""The test of conditional independence, by the covariances of what controls leave of x and y."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from ..core.arrays import ratio
from ..core.deferred import sparse
from ..core.messages import ApproximationWarning, listing, plural, warn
from ..core.options import check_dense
from ..inputs.design import Design
from ..inputs.records import Records
from ..inputs.variables import Variable
from ..labels.arrays import dataset, scalar
from ..solvers.whitening import whitening_of
from .adjustment import Adjustment, adder, normal_scores, ranks_of
from .quadratic import RANK_SCALES, legendre, tail_of_flips, within_strata

# The controls determine a variable if they leave less than this share of its variance; or nearly.
_NOTHING_LEFT, _LITTLE_LEFT = 1e-10, 1e-3
_FEWEST_SPARE_RECORDS = 10
# With several continuous controls, the level has been checked up to this many records.
_MOST_CHECKED_RECORDS = 5000


def conditional_test(
    records: Records[Variable], design: Design, rng: np.random.Generator
) -> xr.Dataset:
    """Test the first two variables, given the others. Quantities without curves are ranked."""
    if (rows := design.has_weight) is not None:
        records, design = (
            records.select(rows),
            replace(design, unit=design.unit[rows], has_weight=None),
        )
    weights = np.ones(len(records)) if records.weights is None else records.weights
    pair, controls = records.variables[:2], records.variables[2:]
    is_ranked = [variable.is_quantity and not variable.curves for variable in pair]
    features = [_features(variable, weights) for variable in pair]
    shape = 4, len(records), features[0].shape[1] * features[1].shape[1]
    check_dense("The test", shape, "Pool the rare labels of x and y")

    adjustment = Adjustment.of(controls, weights, rng)
    products = _Products(adjustment, design, weights)
    scores = [normal_scores(v.values)[:, None] for v, r in zip(pair, is_ranked, strict=True) if r]
    x, y, *scores = _residuals(adjustment, features + scores)
    _check_enough_left(records, features, (x, y), products)
    _warn_of_long_data(records)
    p_values = [products.test_on_average(x, y)]
    if scores:
        # If the controls explain most of a variable, its own ranks hardly tell what is left apart.
        again = iter(_residuals(adjustment, [_rank_features(s[:, 0]) for s in scores]))
        x, y = (next(again) if ranked else r for ranked, r in zip(is_ranked, (x, y), strict=True))
        p_values.append(products.test_on_average(x, y))
    if adjustment.n_layers > 1:
        p_values.append(products.test_by_layer(x, y))
    simes = np.min(np.sort(p_values) * len(p_values) / np.arange(1, len(p_values) + 1))
    return dataset(
        scalar(simes, "p_value", "p-value of conditional independence"),
        scalar(adjustment.n_layers, "n_layers", "combinations of the controls' labels"),
    ).assign_attrs(
        method="covariances of residual features", given=[c.alphabet.name for c in controls]
    )


@dataclass(frozen=True, eq=False)
class _Products:
    """Sums the products of the residuals of x and y, and sets them beside their units' spread."""

    adjustment: Adjustment
    design: Design
    weights: np.ndarray

    def test_on_average(self, x: np.ndarray, y: np.ndarray) -> float:
        """Return the p-value of the covariances over all records."""
        statistic = np.sum((x.T * self.weights @ y) ** 2)
        sums = self._by_unit @ self._restored_products(x, y)
        return tail_of_flips(statistic, within_strata(sums, self.design))

    def test_by_layer(self, x: np.ndarray, y: np.ndarray) -> float:
        """Return that of the covariances inside the layers, which may cancel on average."""
        layer, n_layers = self.adjustment.layer, self.adjustment.n_layers
        weights = self.weights / np.sqrt(np.bincount(layer, self.weights**2))[layer]
        statistic = np.sum((adder(layer, weights, n_layers) @ _outer(x, y)) ** 2)
        cells, cell = np.unique(self.design.unit * n_layers + layer, return_inverse=True)
        sums = adder(cell, weights, len(cells)) @ self._restored_products(x, y)
        (units, layers), width = np.divmod(cells, n_layers), sums.shape[1]
        places = units.repeat(width), (layers[:, None] * width + np.arange(width)).ravel()
        shape = len(self.design), n_layers * width
        return tail_of_flips(statistic, sparse.csr_array((sums.ravel(), places), shape))

    @cached_property
    def leverage(self) -> np.ndarray:
        """The share of each record's own value in its fitted one."""
        return self.adjustment.leverages(np.arange(len(self.weights)), self.weights)

    @cached_property
    def _by_unit(self) -> Any:
        return adder(self.design.unit, self.weights, len(self.design))

    @cached_property
    def _unit_weights(self) -> np.ndarray:
        return np.bincount(self.design.unit, self.weights, len(self.design))

    @cached_property
    def _unit_leverage(self) -> np.ndarray:
        return self.adjustment.leverages(self.design.unit, self._unit_weights)

    def _restored_products(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return _outer(self._restored(x), self._restored(y))

    def _restored(self, residuals: np.ndarray) -> np.ndarray:
        """Give back the spread that the regression took, between the units and inside them."""
        if self.design.kind == "record":
            return residuals * _stretch(self.leverage)
        unit, means = self.design.unit, self._by_unit @ residuals
        means = ratio(means, self._unit_weights[:, None])
        between = (means * _stretch(self._unit_leverage))[unit]
        return between + (residuals - means[unit]) * _stretch(self.leverage)


def _stretch(leverage: np.ndarray) -> np.ndarray:
    # A product of two residuals has (1 − h)² of its variance, and their sum has 1 − h of its own.
    return np.maximum(1 - leverage, 1e-6)[:, None] ** -0.25


def _outer(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return (x[:, :, None] * y[:, None]).reshape(len(x), -1)


def _residuals(adjustment: Adjustment, blocks: list[np.ndarray]) -> list[np.ndarray]:
    ends = np.cumsum([block.shape[1] for block in blocks])
    return np.split(adjustment.residuals(np.hstack(blocks)), ends[:-1], axis=1)


def _rank_features(values: np.ndarray) -> np.ndarray:
    return legendre(ranks_of(values)) * RANK_SCALES


def _features(variable: Variable, weights: np.ndarray) -> np.ndarray:
    if variable.curves:
        columns = variable.curves.evaluate(variable.values).toarray()
    elif variable.is_quantity and np.ptp(variable.values) > 0:
        return _rank_features(variable.values)
    else:
        present, codes = np.unique(variable.values, return_inverse=True)
        check_dense("The test", (3, len(codes), len(present)), "Pool the rare labels of x and y")
        columns = 1.0 * (codes[:, None] == np.arange(len(present)))
    whitening = whitening_of(columns, weights, invariant=True)
    if whitening.matrix.shape[1] == 0:
        raise ValueError(f"{variable.alphabet.name!r} is constant, so nothing can depend on it.")
    return (columns - whitening.mean) @ whitening.matrix


def _warn_of_long_data(records: Records[Variable]) -> None:
    n_free = sum(control.is_quantity and not control.curves for control in records.variables[2:])
    if n_free > 1 and len(records) > _MOST_CHECKED_RECORDS:
        warn(
            f"Past {_MOST_CHECKED_RECORDS:,} records, the fit of several continuous controls may "
            "leave enough of their effect to give a false alarm. A large p-value stands; check a "
            "small one on a sample of the records.",
            ApproximationWarning,
        )


def _check_enough_left(
    records: Records[Variable],
    features: Sequence[np.ndarray],
    residuals: Sequence[np.ndarray],
    products: _Products,
) -> None:
    controls = listing([control.alphabet.name for control in records.variables[2:]])
    if (n_spare := len(records) - products.leverage.sum()) < _FEWEST_SPARE_RECORDS:
        raise ValueError(
            f"{plural(len(records), 'record')} are too few to hold {controls} fixed, which takes "
            f"up all but {max(n_spare, 0):.0f} of them. Use fewer controls, or pool their labels. "
            "If one is a quantity, pass given_basis='dtype'."
        )
    for variable, before, after in zip(records.variables, features, residuals, strict=False):
        name, left = variable.alphabet.name, after.var(axis=0).sum() / before.var(axis=0).sum()
        is_copy = variable.is_quantity and any(
            np.array_equal(variable.values, control.values) for control in records.variables[2:]
        )
        if left < _NOTHING_LEFT or is_copy:
            raise ValueError(
                f"{name!r} is determined by {controls}, so nothing of it is left to test."
            )
        if left < _LITTLE_LEFT:
            warn(
                f"{name!r} is nearly determined by {controls}. What is left may be only the error "
                "of their fit, so a small p-value means little.",
                ApproximationWarning,
            )
