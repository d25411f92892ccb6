"""Turn the solution of an additive fit into its terms, and evaluate them."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...bases.columns import is_gap
from ...bases.curves import BSplines
from ...bases.distribution import nearest_shares
from ...core.deferred import scipy
from ...fit.sides import Formula, Side
from ...inputs.variables import Variable
from .gram import Gram
from .knots import grid_at
from .products import Pair
from .smoothing import Coefficients, Problem, Smoothness, error_root, freedom_left

# Results use these for their own variables and dimensions.
_RESERVED_NAMES = "term", "importance", "gaps", "se", "lower", "upper", "bound"


class Term(NamedTuple):
    """What is known of one predictor's term, besides the values in its `Side`.

    `errors` are the standard errors of those values. `unique` is the share of the transformed
    target's variance that would be lost without the term.
    """

    errors: np.ndarray
    gap_effect: float
    gap_error: float
    gap_share: float
    importance: float
    unique: float
    freedom: float


def sides_of(sums: Gram, raw: Sequence[np.ndarray], names: Sequence[Hashable]) -> tuple[Side, ...]:
    """Tabulate the terms that have these `names`, and the target, from their `raw` coefficients."""
    dims = _distinct_names(sums.variables, names)
    return tuple(_side(sums, i, coef, dims[i]) for i, coef in enumerate(raw))


def describe_terms(
    sums: Gram,
    sides: Sequence[Side],
    problem: Problem,
    smoothness: Smoothness,
    found: Coefficients,
    scale: float,
) -> tuple[Term, ...]:
    """Find each term's errors, importance and degrees of freedom."""
    root, freedom = error_root(found, smoothness), freedom_left(found.factor, smoothness.penalties)
    importances, terms = problem.importances(found.coef), []
    raw = problem.raw_coefficients(scale * found.coef)
    for i, errors in enumerate(standard_errors(sides, problem, scale * root)):
        coef = found.coef[at := problem.places[i]]
        inverse = root[: len(found.coef), at].T @ root[: len(found.coef), at] / smoothness.noise
        unique = coef @ scipy.linalg.cho_solve(scipy.linalg.cho_factor(inverse), coef)
        gap = raw[i][-1], errors[-1], sums.block(i, i)[-1, -1]
        terms.append(Term(errors[:-1], *gap, importances[i], unique, freedom[at].sum()))
    return tuple(terms)


def standard_errors(sides: Sequence[Side], problem: Problem, root: np.ndarray) -> list[np.ndarray]:
    """Give them at each term's labels and then at a gap. RᵀR is the coefficients' covariance."""
    own_root, errors = problem.by_term(root.T), []
    for side, features, at in zip(sides, problem.features, problem.places, strict=False):
        rows, covariance = tabulate(side, features), own_root[at] @ own_root[at].T
        errors.append(np.sqrt(np.sum(rows @ covariance * rows, axis=1).clip(0)))
    return errors


def tabulate(side: Side, raw: np.ndarray) -> np.ndarray:
    """Evaluate coefficients over (raw column, …) at each of a side's labels, and then at a gap."""
    columns = side.columns
    return np.concatenate([columns.rows(columns.grid(side.alphabet)) @ raw[:-1], raw[-1:]])


def evaluate(side: Side, raw: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Evaluate coefficients over (raw column, …) at a side's codes or quantities, or at gaps."""
    if not side.is_smooth:
        return raw[np.where(values < 0, -1, values)]
    effects = side.columns.rows(values) @ raw[:-1]
    effects[is_gap(values)] = raw[-1]
    return effects


def is_linear(variable: Variable | Side) -> bool:
    """Say whether a variable is held to a straight line."""
    return isinstance(variable.curves, BSplines) and variable.curves.kind == "linear"


def _distinct_names(variables: Sequence[Variable], names: Sequence[Hashable]) -> list[str]:
    """Name the dimensions so that they can share a Dataset of draws."""
    taken, found = {*_RESERVED_NAMES, *(f"f_{name}" for name in names)}, []
    for variable, suffix in zip(variables, "x" * len(names) + "y", strict=True):
        found.append(variable.alphabet.renamed_to_avoid(taken, suffix).name)
        taken.add(found[-1])
    return found


def _side(sums: Gram, position: int, coef: np.ndarray, name: str) -> Side:
    variable, mass = sums.variables[position], sums.block(position, position).sum(axis=1)[:-1]
    alphabet, coef = replace(variable.alphabet, name=name), coef[:-1, None]
    if not variable.is_smooth:
        return Side(alphabet, coef * (mass > 0)[:, None], mass)
    formula = Formula(variable.columns, coef, np.zeros(len(coef)))
    if isinstance(pair := variable.columns, Pair):
        features = formula.apply(pair.grid(alphabet))
        return Side(alphabet, features, pair.mass.ravel(), formula=formula)
    quantiles, shares = alphabet.numbers(), np.nan_to_num(np.asarray(variable.grid_mass))
    if isinstance(variable.curves, BSplines) and variable.curves.kind == "spline":
        # The quantiles are too coarse in the tails, so the grid gains the knots, and ends there.
        knots = variable.curves.knots
        alphabet = grid_at(alphabet, np.union1d(quantiles.clip(knots[0], knots[-1]), knots))
    grid = alphabet.numbers()
    marginal = nearest_shares(grid, quantiles, shares) * mass.sum() if shares.any() else 0 * grid
    return Side(alphabet, formula.apply(grid), marginal, formula=formula)
