"""The recipe for vectors: learn the bases, sum their columns, solve, and judge on other records."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ...bases.columns import Columns
from ...bases.learned import Kernel
from ...core.arrays import ratio, runs
from ...fit.controls import Controls, refuse_determined
from ...fit.pipeline import Fit, Recipe
from ...fit.sides import Formula, Side
from ...inference.design import Design
from ...inputs.records import Records
from ...inputs.variables import Variable
from ...inputs.vectors import Vector
from ...labels.alphabet import numbered
from ...labels.arrays import by_mode
from ...solvers.signs import canonical_signs, tied_modes
from ...solvers.solve import Report
from ...sums.moments import SampleMoments
from .reading import AnyVariable
from .ridge import RidgeProblem, sum_columns
from .scores import ControlSpan, HeldOutScores
from .sides import VectorSide


class LearnedBases(NamedTuple):
    """The `variables` without values, their `columns`, and each view's ridge, in records."""

    variables: Sequence[AnyVariable]
    columns: Sequence[Any]
    ridges: np.ndarray


@dataclass(frozen=True, eq=False, kw_only=True)
class VectorFit(Fit[Any]):
    """The modes of two views or more. Each side is a `VectorSide` or, for one variable, a `Side`.

    `correlation` is that of the `n_learned` records. `joint` has what the controls predict of each
    view's features beyond their additive effects. `held_out` is None only while fitting. Of the
    records, only the held-out ones' units are kept, to check a design that is given again.
    """

    recipe: VectorRecipe
    correlation: np.ndarray
    ridges: np.ndarray
    n_learned: int
    joint: tuple[VectorSide, ...] = ()
    held_out: Any = None

    @property
    def estimate(self) -> np.ndarray:
        """See `Fit`."""
        return self.held_out.correlations

    @property
    def variables(self) -> list[AnyVariable]:
        """The views and the controls as they were read, without values."""
        views = [
            side.vector if isinstance(side, VectorSide) else side.variable for side in self.sides
        ]
        controls = self.controls.variables if self.controls else []
        return [*views, *controls, *(side.vector for side in self.joint[:1])]

    @property
    def columns(self) -> list[Columns]:
        """What each of the `variables` expands to."""
        controls = self.controls.effects[0] if self.controls else ()
        return [side.columns for side in (*self.sides, *controls, *self.joint[:1])]

    def labelled_sigma(self) -> xr.DataArray:
        """Return σ, with a name that says what it is."""
        return by_mode(self.sigma, "sigma", "regularised σ on the learning records")

    def features(self, records: Records[Any]) -> np.ndarray:
        """Return each view's features, over (view, record, mode). A new label has the feature 0."""
        return np.array([_at(*pair) for pair in zip(self.sides, records.variables, strict=False)])

    def control_span(self, records: Records[Any]) -> ControlSpan:
        """Return what is held fixed among these records."""
        return ControlSpan.of(self.columns[len(self.sides) :], records)

    def first_features(self, records: Records[Any]) -> list[np.ndarray]:
        """Return each view's first feature, less what the controls predict."""
        first = self.features(records)[..., 0]
        for view, effects in enumerate(self.controls.effects if self.controls else ()):
            sides = [*effects, *self.joint[view : view + 1]]
            for side, control in zip(sides, records.variables[len(first) :], strict=True):
                first[view] -= _at(side, control)[:, 0]
        return list(first - (first @ records.masses / records.total)[:, None])

    def judged(self, records: Records[Any], design: Design, rows: np.ndarray) -> VectorFit:
        """Score the features on these `rows`, which nothing was learned or chosen on."""
        held = records.select(rows)
        features, span = self.features(held), self.control_span(held)
        scores = HeldOutScores.of(features, span, design.unit[rows], design.kind)
        for codes, view in zip(scores.codes, held.variables, strict=False):
            if isinstance(view, Variable) and not view.is_quantity:
                codes[:] = view.values
        assert held.origin is not None
        units = Variable(scores.unit, numbered("unit", len(scores.design)))
        kept = Records([units], held.weights, origin=held.origin.detached())
        return replace(self, held_out=scores, kept_records=kept)

    def explained(self, records: Records[Any]) -> VectorFit:
        """Find what the features of each vector say of its inputs, from some records."""
        features = self.control_span(records).residuals(self.features(records))
        sides = list(self.sides)
        for i, side in enumerate(sides):
            if isinstance(side, VectorSide):
                sides[i] = side.explained(records.variables[i].values, records.masses, features[i])
        return replace(self, sides=tuple(sides))


class LearnedSums(NamedTuple):
    """The `moments` of the columns of some `bases`, over `n` records."""

    bases: LearnedBases
    moments: SampleMoments
    n: int

    @property
    def places(self) -> list[slice]:
        """Where the columns of each variable are."""
        return runs(own.width for own in self.bases.columns)

    def side(self, position: int, coef: np.ndarray) -> Any:
        """Return the centred features that one variable's columns make with this `coef`."""
        variable, columns = self.bases.variables[position], self.bases.columns[position]
        means = self.moments.mean[self.places[position]]
        if isinstance(variable, Vector):
            return VectorSide(variable, columns, coef, means @ coef)
        return Side.of(variable, Formula.centred(columns, coef, means), means)

    def block(self, first: int, second: int) -> np.ndarray:
        """Return the covariances of one variable's columns with another's."""
        return self.moments.products[self.places[first], self.places[second]] / self.moments.n

    def __add__(self, other: LearnedSums) -> LearnedSums:  # type: ignore[override]
        return LearnedSums(self.bases, self.moments + other.moments, self.n + other.n)


@dataclass(frozen=True, eq=False, kw_only=True)
class VectorRecipe(Recipe):
    """The views' `names` and the `bases` that were asked for, and any kernel of all controls.

    `block` is that of a series. `learned` is set once the bases have been, and is not saved.
    """

    names: tuple[Hashable, ...] = ()
    bases: tuple[Any, ...] = ()
    joint: Kernel | None = None
    block: int | None = None
    learned: Any = None

    default_modes, saved_counts = (16, 16), ("n_modes", "block")

    def sums(self, records: Records[Any], rows: np.ndarray | None = None) -> Any:
        """Sum up the learned columns, for some `rows` or for all that have weight."""
        rows = np.flatnonzero(records.masses) if rows is None else rows
        moments = sum_columns(self.learned.columns, records, rows)
        return LearnedSums(self.learned, moments, len(rows))

    def count_modes(self, problem: RidgeProblem, variables: Sequence[Any]) -> int:
        """Return the number of modes to find, or raise if a view has nothing that varies."""
        ranks = [len(view.variances) for view in problem.views]
        if 0 in ranks:
            variable = variables[i := ranks.index(0)]
            name = variable.title if isinstance(variable, Vector) else variable.alphabet.name
            if problem.views[i].varies:
                is_lone = isinstance(variable, Vector) and variable.values.shape[1] == 1
                refuse_determined(variable.name_of(0) if is_lone else name, self.given)
            raise ValueError(f"{name!r} is constant, or no label of it occurs twice.")
        found = ", ".join(f"{rank:,}" for rank in ranks)
        return self.choose_n_modes(problem.n_available, f"since the bases have {found} features")

    def solve(self, sums: LearnedSums) -> VectorFit:
        """Find the modes. Each is positive at the column that correlates most with it."""
        (variables, columns, ridges), moments, n_views = sums.bases, sums.moments, len(self.names)
        problem = RidgeProblem.of(columns, n_views, moments)
        n_modes = self.count_modes(problem, variables)
        sigma, features = problem.solve(ridges := ridges / sums.n, n_modes)
        coefs = [view.axes @ own for view, own in zip(problem.views, features, strict=True)]
        loadings = [_correlations(sums.block(i, i), coef) for i, coef in enumerate(coefs)]
        signs = canonical_signs(loadings, [pd.RangeIndex(len(own)) for own in loadings])
        slopes = [v.slopes @ own * signs for v, own in zip(problem.views, features, strict=True)]
        effects = [_effects(own, sums, n_views) for own in slopes]
        additive = tuple(own[: len(self.given)] for own in effects)
        return VectorFit(
            recipe=replace(self, learned=None, bases=()),
            sigma=np.minimum(sigma, 1),
            tied=tied_modes(sigma, -np.inf),
            rough=np.zeros(n_modes, bool),
            sides=tuple(sums.side(i, coef * signs) for i, coef in enumerate(coefs)),
            report=Report("direct", 0.0, True, 0, None),
            total=float(moments.n),
            sample=None,
            controls=Controls(self.given, problem.n_controls, additive) if self.given else None,
            correlation=problem.correlations(features),
            ridges=ridges,
            n_learned=sums.n,
            joint=tuple(side for own in effects for side in own[len(self.given) :]),
        )


def _at(side: Any, variable: Any) -> np.ndarray:
    return side.at(variable.values) if isinstance(side, VectorSide) else side.at(variable.values, 0)


def _effects(slopes: np.ndarray, sums: LearnedSums, n_views: int) -> tuple[Any, ...]:
    """Share a view's slopes out among the controls."""
    places = runs(own.width for own in sums.bases.columns[n_views:])
    return tuple(sums.side(i, slopes[place]) for i, place in enumerate(places, n_views))


def _correlations(covariance: np.ndarray, coef: np.ndarray) -> np.ndarray:
    spreads = np.sqrt(np.diag(covariance))[:, None]
    return ratio(covariance @ coef, spreads * (spreads > 1e-9))
