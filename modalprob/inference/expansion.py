"""A fit's variables as plain columns, whose second moments are all that its recipe depends on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, cast

import numpy as np

from ..core.deferred import scipy, sparse
from ..fit.controls import DETERMINED, Regressors
from ..fit.pipeline import Fit
from ..fit.sides import Side, WhitenedField
from ..fit.spaces import GridSpace, Space
from ..inputs.fields import Field
from ..inputs.records import Records
from ..inputs.variables import Variable
from ..methods.cca.fit import CCAFit
from ..methods.many.fit import ManyFit, ManyRecipe
from ..methods.many.ordinal import Scales
from ..sums.burt import raw_columns

# Rows that are fuller than this are multiplied as dense ones.
_DENSE_ENOUGH = 0.4


@dataclass(frozen=True, eq=False)
class Columns:
    """One variable, whose features are a constant plus combinations of ``evaluate(…) @ mix``.

    Those are centred and orthonormal as the fit has them. A penalty adds to their moments, and
    `added` holds that, with the constant first. If the marginal `is_known`, it takes their place.
    `at_symbols` holds the columns at each label or grid point. The features of all controls are
    orthonormal together, so that the `mix` of each is only its share of them.

    A variable with passive labels or an order is not whitened: its features are the indicators of
    the labels that are `shaping` the modes, each over √P. An ordinal one has `levels` for them.
    """

    evaluate: Callable[[Any], Any]
    mix: np.ndarray
    added: np.ndarray | None = None
    is_known: bool = False
    at_symbols: np.ndarray | None = None
    are_indicators: bool = False
    is_active: bool = True
    is_control: bool = False
    shaping: np.ndarray | None = None
    levels: np.ndarray | None = None

    def roots(self, own: np.ndarray) -> np.ndarray:
        """Return √P of the shaping labels, over (draw, feature), from the variable's moments."""
        if self.shaping is None:
            return np.zeros((len(own), self.mix.shape[1]))
        return np.sqrt(own[:, 0, 1 + self.shaping].clip(0))

    @cached_property
    def basis(self) -> np.ndarray:
        """`mix`, with the constant first on both axes."""
        return scipy.linalg.block_diag(1.0, self.mix)


@dataclass(frozen=True, eq=False)
class Expansion:
    """A constant column, and then those of each variable. Controls come last."""

    variables: Sequence[Columns]

    @cached_property
    def controls(self) -> np.ndarray:
        """The controls' orthonormal features, as combinations of all columns, but not centred."""
        parts = [self.features(i) for i, columns in enumerate(self.variables) if columns.is_control]
        return np.sum(parts, axis=0) if parts else np.zeros((self.width, 0))

    @cached_property
    def scales(self) -> Scales | None:
        """The orders among the features of the active variables, if any is ordinal."""
        active = [columns for columns in self.variables if columns.is_active]
        levels = [columns.levels for columns in active]
        if all(own is None for own in levels):
            return None
        return Scales.of([columns.mix.shape[1] for columns in active], levels)

    @cached_property
    def places(self) -> list[np.ndarray]:
        """For each variable, the positions of the constant and of its own columns."""
        ends = np.cumsum([1, *(len(columns.mix) for columns in self.variables)])
        return [np.r_[0, ends[i] : ends[i + 1]] for i in range(len(self.variables))]

    @property
    def width(self) -> int:
        """The number of columns."""
        return 1 + sum(len(columns.mix) for columns in self.variables)

    def features(self, position: int) -> np.ndarray:
        """Return one variable's orthonormal features, as combinations of all columns."""
        mix = self.variables[position].mix
        features = np.zeros((self.width, mix.shape[1]))
        features[self.places[position][1:]] = mix
        return features

    def rows(self, records: Records[Any]) -> Any:
        """Return a dense or sparse row for each record, times the root of its weight."""
        pairs = zip(self.variables, records.variables, strict=True)
        blocks: list[Any] = [
            np.ones((len(records), 1)),
            *(c.evaluate(variable) for c, variable in pairs),
        ]
        roots = 1.0 if records.weights is None else np.sqrt(records.weights)[:, None]
        if sum(block.size for block in blocks) >= _DENSE_ENOUGH * len(records) * self.width:
            return np.hstack([b.toarray() if sparse.issparse(b) else b for b in blocks]) * roots
        return sparse.csr_array(sparse.hstack(list(map(sparse.csr_array, blocks)), "csr") * roots)


def count_columns(fit: Fit[Any]) -> int:
    """Say about how wide a fit's `Expansion` would be."""
    width = len(fit.controls.coefficients(0)) if fit.controls else 0
    if isinstance(fit, CCAFit):
        return width + sum(fit.pair.cross.shape)
    return width + sum(s.rank + 2 if s.formula else len(s.alphabet) + 1 for s in fit.sides)


def expand(fit: Fit[Any], sums: Any) -> Expansion:
    """Express a fit, which was solved from `sums`, in plain columns."""
    if isinstance(fit, CCAFit):
        return Expansion([_of_field(fit, 0), _of_field(fit, 1), *_of_controls(fit)])
    if not isinstance(fit, ManyFit):
        return Expansion([_of_side(fit, sums, 0), _of_side(fit, sums, 1), *_of_controls(fit)])
    return Expansion([_of_one_of_many(fit, sums, i) for i in range(len(fit.names))])


def _of_one_of_many(fit: ManyFit, sums: Any, position: int) -> Columns:
    name, side, recipe = fit.names[position], fit.sides[position], cast(ManyRecipe, fit.recipe)
    if name not in fit.ranks:
        return _of_supplementary(side)
    space = recipe.space(sums, position)
    if space.is_passive is None and name not in recipe.ordinal:
        return _of_side(fit, sums, position)
    mix = np.pad(space.whitener.toarray(), ((0, 1), (0, 0)))
    details: Any = {"shaping": space.support, "levels": recipe.levels(name, space)}
    return Columns(raw_columns, mix, at_symbols=_at_symbols(side), are_indicators=True, **details)


def _of_controls(fit: Fit[Any]) -> list[Columns]:
    if fit.controls is None or (whitener := fit.controls.whitener) is None:
        return []
    if isinstance(fit, CCAFit):
        return [Columns(Field.take, whitener, is_control=True)]
    columns = []
    for side in fit.controls.effects[0]:
        mix, whitener = np.split(whitener, [len(side.coefficients)])
        mix = np.pad(mix, ((0, int(side.curves is None)), (0, 0)))  # for the column of gaps
        columns.append(Columns(raw_columns, mix, is_control=True))
    return columns


def _beyond_controls(fit: Fit[Side], sums: Any, position: int, features: np.ndarray) -> np.ndarray:
    """Combine orthonormal `features` so that what the controls leave of them is orthonormal."""
    if fit.controls is None:
        return np.eye(features.shape[1])
    covariances = Regressors.in_burt(sums, fit.controls.names).covariances(sums, position)
    known = features[: len(covariances)].T @ covariances
    shares, axes = np.linalg.eigh(np.eye(len(known)) - known @ known.T)
    return axes[:, shares > DETERMINED] / np.sqrt(shares[shares > DETERMINED])


def _of_side(fit: Fit[Side], sums: Any, position: int) -> Columns:
    side = fit.sides[position]
    if side.curves is not None:
        mix = Space.of(sums, position).mix
        assert mix is not None
        mix = mix @ _beyond_controls(fit, sums, position, mix)
        return Columns(raw_columns, mix, at_symbols=_at_symbols(side))
    space = Space(side.alphabet, side.marginal, side.regularize)
    evaluate: Callable[[Any], Any] = raw_columns
    if side.side_columns is not None:
        rows = fit.recipe.side_rows[position]  # type: ignore[attr-defined]
        table: Any = space.held_to(side.side_columns, rows).mix
        evaluate, mix = partial(_look_up, table), np.eye(table.shape[1])
    else:
        table, centred = _at_symbols(side), scipy.linalg.null_space(space.root[space.support].T)
        mix = np.pad(space.whitener @ centred, ((0, 1), (0, 0)))
    if fit.controls is not None:
        mix = mix @ _beyond_controls(fit, sums, position, table @ mix)
    is_known = getattr(fit.recipe, "marginals", (None,) * len(fit.sides))[position] is not None
    added = None
    if is_known or side.regularize:
        features = np.column_stack([np.ones(len(table)), table @ mix])
        added = features.T * (side.marginal if is_known else side.metric - side.marginal) @ features
    are_indicators = side.side_columns is None and not is_known
    return Columns(evaluate, mix, added, is_known, table, are_indicators)


def _of_supplementary(side: Side) -> Columns:
    table = _at_symbols(side)
    mix = np.eye(table.shape[1], table.shape[1] - (side.curves is None))
    return Columns(raw_columns, mix, at_symbols=table, is_active=False)


def _at_symbols(side: Side) -> np.ndarray:
    if side.curves is not None:
        return side.curves.evaluate(side.alphabet.numbers()).toarray()
    return np.eye(len(side.alphabet), len(side.alphabet) + 1)  # the last column is for gaps


def _look_up(table: np.ndarray, variable: Variable) -> np.ndarray:
    return table[variable.values]


def _of_field(fit: CCAFit, axis: int) -> Columns:
    field, space = fit.sides[axis].field, grid_space(fit, axis)
    mix = field.loadings.T @ space.whitener if space.ridge else np.eye(field.rank)
    is_known = fit.recipe.covariances[axis] is not None  # type: ignore[attr-defined]
    added = None
    if is_known:
        added = np.eye(1 + field.rank)
    elif space.ridge:
        added = scipy.linalg.block_diag(0.0, np.eye(field.rank) - mix.T @ mix)
    # Moments are divided by n, and the covariances of a CCA by n − 1.
    scale = np.sqrt(fit.total / (fit.total - 1))
    return Columns(partial(_whitened, field, scale), mix, added, is_known)


def grid_space(fit: CCAFit, axis: int) -> GridSpace:
    """Return the features that one field of a fit could have."""
    side = fit.sides[axis]
    return GridSpace(side.field, side.ridge, fit.recipe.areas[axis])  # type: ignore[attr-defined]


def _whitened(fitted: WhitenedField, scale: float, field: Field) -> np.ndarray:
    return (field.take() - fitted.mean) @ fitted.whitener * scale
