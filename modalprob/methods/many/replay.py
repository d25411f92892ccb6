"""Replay a fit of many variables under many sets of weights at once."""

import numpy as np

from ...core.arrays import ratio
from ...inference.expansion import ExpandedVariable, Expansion, centred_mix
from ...inference.replay import whitened_features
from ...solvers.direct import top_eigenpairs
from ...sums.burt import Burt
from .fit import ManyFit
from .ordinal import Scales


def expand_many(fit: ManyFit, burt: Burt) -> Expansion:
    """Express a fit, which was solved from `burt`, in plain columns."""
    variables = []
    for position, (name, side) in enumerate(zip(fit.names, fit.sides, strict=True)):
        space = fit.recipe.space(burt, position) if name in fit.ranks else None
        if space is None:
            variable = ExpandedVariable.of(side, np.eye(side.columns.width), is_active=False)
        elif space.is_passive is None and not fit.is_ordinal(name):
            variable = ExpandedVariable.of(side, centred_mix(space))
        else:
            variable = ExpandedVariable.of(side, space.whitener.toarray(), shaping=space.support)
        variables.append(variable)
    return Expansion(variables)


def scales_of(fit: ManyFit, expansion: Expansion) -> Scales:
    """Return the orders among the features of the active variables."""
    active = [variable for variable in expansion.variables if variable.is_active]
    alphabets = [fit.side(name).alphabet for name in fit.ranks]
    levels = map(fit.recipe.levels, fit.ranks, alphabets, (own.shaping for own in active))
    return Scales.of([own.mix.shape[1] for own in active], list(levels))


def solve_many(
    fit: ManyFit, expansion: Expansion, moments: np.ndarray, own: list[np.ndarray]
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Find the top eigenvectors of each whitened Burt matrix. See `MomentSolver`."""
    variables, places = expansion.variables, expansion.places
    active = [i for i, variable in enumerate(variables) if variable.is_active]
    whiteners = {i: whitened_features(variables[i], own[i]) for i in active}
    half = np.concatenate([w.mT @ moments[:, places[i]] for i, w in whiteners.items()], axis=1)
    whole = np.concatenate([w.mT @ half.mT[:, places[i]] for i, w in whiteners.items()], axis=1)
    if not fit.recipe.ordinal:
        values, vectors = top_eigenpairs(whole, fit.n_modes)
    else:
        roots = np.hstack([variables[i].roots(own[i]) for i in active])
        scorings = fit.recipe.score(scales_of(fit, expansion), whole, roots).scorings
        values, vectors = top_eigenpairs(scorings.mT @ whole @ scorings, fit.n_modes)
        vectors = scorings @ vectors
    inertia, vectors = values.clip(0) / len(active), vectors * np.sqrt(len(active))
    parts = np.split(vectors, np.cumsum([w.shape[2] for w in whiteners.values()])[:-1], axis=1)
    coefficients = {i: w @ part for (i, w), part in zip(whiteners.items(), parts, strict=True)}
    for i, variable in enumerate(variables):
        if variable.is_active and variable.shaping is None:
            continue
        # The records' scores are regressed on a supplementary variable, and on passive labels.
        sums = ratio(half.mT[:, places[i]] @ vectors, len(active) * inertia[:, None])
        if variable.shaping is None:
            basis = variable.basis[:, int(variable.columns.sum_to_one) :]
            inverse = np.linalg.pinv(basis.T @ own[i] @ basis, 1e-12)
            coefficients[i] = basis @ inverse @ basis.T @ sums
        else:
            means, rows = ratio(sums, own[i][:, :, :1]), 1 + variable.shaping
            means[:, 0], means[:, rows] = 0, coefficients[i][:, rows]
            coefficients[i] = means
    return inertia, [coefficients[i] for i in range(len(variables))]
