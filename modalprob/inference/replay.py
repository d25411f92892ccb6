"""Replay a recipe under many sets of weights at once, from the moments of its columns.

This gives what `Fit.refit` would, without the cost of a fit for each.
"""

from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from ..core.arrays import ratio
from ..fit.pipeline import Fit
from ..methods.many.fit import ManyFit, ManyRecipe
from ..solvers.direct import top_eigenpairs
from .expansion import Columns, Expansion

# A direction that keeps less than this share of its variance is absent from a draw.
_ABSENT = 1e-10


class Drawn(NamedTuple):
    """σ over (draw, mode), and each variable's features over (draw, label, mode).

    For a field, the features are its whitened weights, followed by its whitened patterns.
    """

    sigma: np.ndarray
    features: Sequence[np.ndarray]


def replay(fit: Fit, expansion: Expansion, moments: np.ndarray) -> Drawn:
    """Return as many modes as `fit` has, for each of a stack of sums of products."""
    moments = ratio(moments, moments[:, :1, :1])
    if expansion.controls.size:
        moments = _without_controls(moments, expansion.controls)
    own = [moments[:, places[:, None], places] for places in expansion.places[: len(fit.sides)]]
    solve = _solve_many if isinstance(fit, ManyFit) else _solve_pair
    sigma, coefficients = solve(fit, expansion, moments, own)
    return Drawn(sigma, list(map(_tabulate, expansion.variables, own, coefficients)))


def _without_controls(moments: np.ndarray, controls: np.ndarray) -> np.ndarray:
    """Return the moments of what the controls leave of the columns, which keep their means."""
    products = moments @ controls
    covariances = products - moments[:, :, :1] * products[:, :1]
    explained = covariances @ _inverse_roots(controls.T @ covariances)
    return moments - explained @ explained.mT


def _solve_pair(
    fit: Fit, expansion: Expansion, moments: np.ndarray, own: list[np.ndarray]
) -> tuple[np.ndarray, list[np.ndarray]]:
    (x, y), (rows, columns) = map(_whitener, expansion.variables, own), expansion.places[:2]
    cross = x.mT @ moments[:, rows[:, None], columns] @ y
    if not fit.recipe.has_known_marginals:  # a penalty may centre features elsewhere
        cross -= (own[0][:, :1] @ x).mT * (own[1][:, :1] @ y)
    is_wide = cross.shape[2] > cross.shape[1]
    tall = cross.mT if is_wide else cross
    squares, right = top_eigenpairs(tall.mT @ tall, fit.n_modes)
    sigma = np.sqrt(squares * (squares > _ABSENT**1.5))
    left, right = ratio(tall @ right, sigma[:, None]), right * (sigma > 0)[:, None]
    return sigma, [x @ right, y @ left] if is_wide else [x @ left, y @ right]


def _solve_many(
    fit: Fit, expansion: Expansion, moments: np.ndarray, own: list[np.ndarray]
) -> tuple[np.ndarray, list[np.ndarray]]:
    variables, places = expansion.variables, expansion.places
    active = [i for i, columns in enumerate(variables) if columns.is_active]
    whiteners = {i: _whitener(variables[i], own[i]) for i in active}
    half = np.concatenate([w.mT @ moments[:, places[i]] for i, w in whiteners.items()], axis=1)
    whole = np.concatenate([w.mT @ half.mT[:, places[i]] for i, w in whiteners.items()], axis=1)
    if expansion.scales is None:
        values, vectors = top_eigenpairs(whole, fit.n_modes)
    else:
        roots = np.hstack([variables[i].roots(own[i]) for i in active])
        scorings = cast(ManyRecipe, fit.recipe).score(expansion.scales, whole, roots).scorings
        values, vectors = top_eigenpairs(scorings.mT @ whole @ scorings, fit.n_modes)
        vectors = scorings @ vectors
    inertia, vectors = values.clip(0) / len(active), vectors * np.sqrt(len(active))
    parts = np.split(vectors, np.cumsum([w.shape[2] for w in whiteners.values()])[:-1], axis=1)
    coefficients = {i: w @ part for (i, w), part in zip(whiteners.items(), parts, strict=True)}
    for i, columns in enumerate(variables):
        if columns.is_active and columns.shaping is None:
            continue
        # The records' scores are regressed on a supplementary variable, and on passive labels.
        sums = ratio(half.mT[:, places[i]] @ vectors, len(active) * inertia[:, None])
        if columns.shaping is None:
            basis = columns.basis[:, 1:]
            coefficients[i] = (
                basis @ np.linalg.pinv(basis.T @ own[i] @ basis, 1e-12) @ basis.T @ sums
            )
        else:
            means, rows = ratio(sums, own[i][:, :, :1]), 1 + columns.shaping
            means[:, 0], means[:, rows] = 0, coefficients[i][:, rows]
            coefficients[i] = means
    return inertia, [coefficients[i] for i in range(len(variables))]


def _whitener(columns: Columns, own: np.ndarray) -> np.ndarray:
    """Return orthonormal features in each draw, over (draw, constant and columns, feature)."""
    basis = columns.basis
    if columns.is_known:
        return basis[None, :, 1:].repeat(len(own), axis=0)
    if columns.shaping is not None:
        roots, picked = columns.roots(own)[:, None], np.eye(len(basis))[:, 1 + columns.shaping]
        return ratio(picked, roots) - basis[:, :1] * roots
    metric = basis.T @ own @ basis + (0 if columns.added is None else columns.added)
    means = ratio(metric[:, :1, 1:], metric[:, :1, :1])
    covariance = metric[:, 1:, 1:] - metric[:, 1:, :1] * means
    return (basis[:, 1:] - basis[:, :1] * means) @ _inverse_roots(covariance)


def _inverse_roots(covariances: np.ndarray) -> np.ndarray:
    try:
        factors = np.linalg.cholesky(covariances)
        if np.diagonal(factors, 0, 1, 2).min(initial=1) ** 2 > _ABSENT:
            return np.linalg.inv(factors).mT
    except np.linalg.LinAlgError:  # a draw lacks a label, or has too few distinct records
        pass
    variances, axes = np.linalg.eigh(covariances)
    return ratio(axes, np.sqrt(variances * (variances > _ABSENT))[:, None])


def _tabulate(columns: Columns, own: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    constant, slopes = coefficients[:, :1], coefficients[:, 1:]
    if columns.at_symbols is None:
        return np.hstack([slopes, slopes if columns.is_known else own[:, 1:] @ coefficients])
    features = constant + columns.at_symbols @ slopes
    return features * (own[:, 1:-1, :1] > 0) if columns.are_indicators else features
