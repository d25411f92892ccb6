"""The basis of a pair of predictors: products of their features, less their two main effects."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from ...bases.columns import Columns, is_gap
from ...bases.curves import BSplines
from ...core.options import check_dense
from ...inputs.records import AnyRecords, Records
from ...inputs.variables import Variable
from ...labels.alphabet import Alphabet
from .knots import grid_at

# A pair has this many features; more if one side has many labels, so that each can have a curve.
_FEATURES, _PER_LABEL, _MOST_FOR_CURVES = 30, 4, 200
# Two columns of labels keep every product, and no pair has more than this many.
MOST_FEATURES = 1000
# Results give a pair's term at up to this many values of a quantity.
_GRID_POINTS = 25
# A feature with less than this share of the largest one's prior variance is left out.
_NEGLIGIBLE = 1e-7
# This keeps the main effects that are taken out smooth where few records hold them.
_RIDGE = 1e-3


class Margin(NamedTuple):
    """The predictor at a `position`, as one side of a pair.

    Its `features`, over (column, feature), are orthonormal. `spreads` are their standard
    deviations under its term's prior, and fall. Results give the pair's term on the `grid`.
    """

    position: int
    columns: Columns
    grid: Alphabet
    features: np.ndarray
    spreads: np.ndarray

    @classmethod
    def of(cls, position: int, variable: Variable, prior: np.ndarray, moments: np.ndarray) -> Self:
        """Take the principal axes of a term's `prior` features, given its raw columns' moments."""
        prior, moments = prior[:-1], moments[:-1, :-1] / (moments[:-1, :-1].sum() or 1)
        prior = prior - moments.sum(axis=0) @ prior
        variances, axes = np.linalg.eigh(prior.T @ moments @ prior)
        kept = np.flatnonzero(variances > _NEGLIGIBLE * variances.max(initial=1e-5))[::-1]
        spreads = np.sqrt(variances[kept])
        features = prior @ axes[:, kept] / spreads
        if not variable.is_smooth:  # a label without records is like a gap
            features[~moments.any(axis=1)] = np.nan
        return cls(position, variable.columns, _coarse_grid(variable), features, spreads)

    @property
    def points(self) -> np.ndarray:
        """The codes or quantities that the `grid` stands for."""
        return self.columns.grid(self.grid)

    def at(self, values: np.ndarray) -> np.ndarray:
        """Return the features of quantities, or of codes of any type. A gap has NaN."""
        if self.columns.are_indicators:
            features = self.features[np.nan_to_num(values).astype(np.intp)]
        else:
            features = self.columns.rows(values) @ self.features
        features[is_gap(values)] = np.nan
        return features


@dataclass(frozen=True, eq=False)
class Pair(Columns):
    """Functions of two predictors, whose values are over (record, 2). A gap in either is a gap.

    Each is the product of two of the `margins`' features, which `factors` numbers, less its
    `main_effects`: its regression on a constant and on the features of each margin alone. A first
    column brings their sum to 1. `mass` is the share of the records nearest to each cell of the
    margins' grids.
    """

    name: str
    margins: tuple[Margin, Margin]
    factors: np.ndarray
    main_effects: np.ndarray
    mass: np.ndarray

    sum_to_one = True

    @classmethod
    def of(
        cls,
        name: str,
        margins: tuple[Margin, Margin],
        features: Sequence[np.ndarray],
        records: Records[Variable],
    ) -> Self:
        """Choose the smoothest products, given each margin's `features` at the records."""
        factors = _smoothest_factors(margins)
        shape = 5, len(records), factors.shape[1]
        check_dense(f"The pair {name!r}", shape, "Pool the rare labels of its columns")
        alone, products = _alone_and_products(margins, factors, features)
        weights = records.masses * alone[:, 0] / records.total
        roughness = np.concatenate([[1e-3], *(m.spreads[0] / m.spreads for m in margins)])
        weighted = alone.T * weights
        moments = weighted @ alone + np.diag(_RIDGE * roughness**2)
        main_effects = np.linalg.solve(moments, weighted @ products)
        edges = [np.r_[-np.inf, (m.points[1:] + m.points[:-1]) / 2, np.inf] for m in margins]
        values = [np.nan_to_num(records.variables[m.position].values) for m in margins]
        mass = np.histogramdd(values, edges, weights=weights)[0]
        return cls(name, margins, factors, main_effects, mass)

    @property
    def width(self) -> int:
        """See `Columns`."""
        return self.factors.shape[1] + 1

    @property
    def positions(self) -> tuple[int, int]:
        """The positions of the two predictors."""
        return self.margins[0].position, self.margins[1].position

    def rows(self, values: np.ndarray) -> np.ndarray:
        """See `Columns`."""
        functions = self.functions(list(map(Margin.at, self.margins, values.T)))
        return np.column_stack([~is_gap(values) - functions.sum(axis=1), functions])

    def functions(self, features: Sequence[np.ndarray]) -> np.ndarray:
        """Return all columns but the first, given the features of each margin."""
        alone, products = _alone_and_products(self.margins, self.factors, features)
        return products - alone @ self.main_effects

    def grid(self, alphabet: Alphabet) -> np.ndarray:
        """Return the cells of the margins' grids, row by row."""
        return cells_of(*(margin.points for margin in self.margins))

    def values(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        """Take the pair's values from the codes or quantities of all predictors."""
        own = (columns[position] for position in self.positions)
        return np.column_stack([np.where(is_gap(values), np.nan, values) for values in own])

    def variable(self, predictors: Sequence[Variable]) -> Variable:
        """Return the pair as one more predictor, whose labels number the cells of its grid."""
        values = self.values([variable.values for variable in predictors])
        cells = Alphabet(self.name, pd.RangeIndex(self.mass.size))
        return Variable(values, cells, self, self.mass.ravel())  # type: ignore[arg-type]


def cells_of(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return every pair of two sets of values, row by row, as the values of a `Pair`."""
    return np.column_stack([first.repeat(len(second)), np.tile(second, len(first))]).astype(float)


def with_pairs(records: AnyRecords, pairs: Sequence[Pair]) -> AnyRecords:
    """Put a variable for each pair between the predictors and the target."""
    if not pairs:
        return records
    if not isinstance(records, Records):
        variables = _with_pair_variables(records.variables, pairs)
        return records.then(partial(with_pairs, pairs=pairs), variables=variables)  # type: ignore[arg-type]
    shape = len(records), sum(pair.width + 1 for pair in pairs)
    check_dense("The interactions", shape, "Ask for fewer, or pass the records in Dask")
    return replace(records, variables=_with_pair_variables(records.variables, pairs))


def _with_pair_variables(variables: Sequence[Variable], pairs: Sequence[Pair]) -> list[Variable]:
    *predictors, target = variables
    return [*predictors, *(pair.variable(predictors) for pair in pairs), target]


def _coarse_grid(variable: Variable) -> Alphabet:
    grid, curves = variable.alphabet, variable.curves
    if isinstance(curves, BSplines) and curves.kind == "spline":
        grid = grid_at(grid, curves.knots)
    if not variable.is_smooth or len(grid) <= _GRID_POINTS:
        return grid
    return grid.take(np.rint(np.linspace(0, len(grid) - 1, _GRID_POINTS)).astype(int))


def _smoothest_factors(margins: Sequence[Margin]) -> np.ndarray:
    """Return the positions of the two factors of the products with the most prior variance."""
    spreads = np.outer(*(margin.spreads for margin in margins))
    n_labels = [len(margin.spreads) * margin.columns.are_indicators for margin in margins]
    wanted = np.clip(_PER_LABEL * max(n_labels), _FEATURES, _MOST_FOR_CURVES)
    least = np.sort(spreads, axis=None)[0 if all(n_labels) else -min(wanted, spreads.size)]
    # Labels of equal weight have equal spreads, and a cut between them would be arbitrary.
    is_kept = spreads > least * (1 - 1e-6)
    if np.count_nonzero(is_kept) > MOST_FEATURES:
        is_kept = spreads > least * (1 + 1e-6)
    return np.array(np.nonzero(is_kept))


def _alone_and_products(
    margins: Sequence[Margin], factors: np.ndarray, features: Sequence[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Return a constant beside both margins' features, and the products. A gap has zeros."""
    alone = np.column_stack([np.ones(len(features[0])), *features])
    alone[np.isnan(features[0][:, 0] + features[1][:, 0])] = 0
    first, second = 1 + factors[0], 1 + len(margins[0].spreads) + factors[1]
    spreads = margins[0].spreads[factors[0]] * margins[1].spreads[factors[1]]
    return alone, alone.take(first, axis=1) * alone.take(second, axis=1) * spreads
