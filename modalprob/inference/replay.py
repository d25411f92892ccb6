"""Replay a recipe under many sets of weights at once, from the moments of its columns.

This gives what `Fit.refit` would, without the cost of a fit for each.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.arrays import ratio
from ..fit.pipeline import Fit
from ..solvers.direct import top_eigenpairs
from ..solvers.regression import Regression
from ..solvers.whitening import ABSENT, square_whiteners
from .expansion import ExpandedVariable, Expansion

# Given the fit, its expansion, the draws' moments and each variable's own block of those, it
# returns σ over (draw, mode), and the variables' coefficients over (draw, column, mode).
MomentSolver = Callable[
    [Any, Expansion, np.ndarray, list[np.ndarray]], tuple[np.ndarray, list[np.ndarray]]
]


def replay(
    fit: Fit[Any], expansion: Expansion, solve: MomentSolver, sums: np.ndarray
) -> list[np.ndarray]:
    """Solve each of a stack of sums of products, for as many modes as `fit` has.

    Return σ over (draw, mode), and then each variable's features over (draw, label, mode). The
    features of a field are its whitened weights, followed by its whitened patterns.
    """
    moments = ratio(sums, sums[:, :1, :1])
    if (controls := expansion.controls).size:  # the columns keep their means
        products = moments @ controls
        cross = products - moments[:, :, :1] * products[:, :1]
        regression = Regression.of(cross, square_whiteners(controls.T @ cross))
        moments = regression.residual_covariance(moments)
    own = [moments[:, places[:, None], places] for places in expansion.places[: len(fit.sides)]]
    sigma, coefficients = solve(fit, expansion, moments, own)
    return [sigma, *map(_tabulate, expansion.variables, own, coefficients)]


def solve_pair(
    fit: Any, expansion: Expansion, moments: np.ndarray, own: list[np.ndarray]
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Decompose the covariances of two variables' features. See `MomentSolver`."""
    (x, y), (rows, columns) = map(whitened_features, expansion.variables, own), expansion.places[:2]
    cross = x.mT @ moments[:, rows[:, None], columns] @ y
    if not fit.recipe.has_known_marginals:  # a penalty may centre features elsewhere
        cross -= (own[0][:, :1] @ x).mT * (own[1][:, :1] @ y)
    is_wide = cross.shape[2] > cross.shape[1]
    tall = cross.mT if is_wide else cross
    squares, right = top_eigenpairs(tall.mT @ tall, fit.n_modes)
    sigma = np.sqrt(squares * (squares > ABSENT**1.5))
    left, right = ratio(tall @ right, sigma[:, None]), right * (sigma > 0)[:, None]
    return sigma, [x @ right, y @ left] if is_wide else [x @ left, y @ right]


def whitened_features(variable: ExpandedVariable, own: np.ndarray) -> np.ndarray:
    """Return orthonormal features in each draw, over (draw, constant and columns, feature)."""
    basis = variable.basis
    if variable.is_known:
        return basis[None, :, 1:].repeat(len(own), axis=0)
    if variable.shaping is not None:
        roots, picked = variable.roots(own)[:, None], np.eye(len(basis))[:, 1 + variable.shaping]
        return ratio(picked, roots) - basis[:, :1] * roots
    metric = basis.T @ own @ basis + (0 if variable.added is None else variable.added)
    means = ratio(metric[:, :1, 1:], metric[:, :1, :1])
    covariance = metric[:, 1:, 1:] - metric[:, 1:, :1] * means
    return (basis[:, 1:] - basis[:, :1] * means) @ square_whiteners(covariance)


def _tabulate(variable: ExpandedVariable, own: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    constant, slopes = coefficients[:, :1], coefficients[:, 1:]
    if variable.on_grid is None:
        return np.hstack([slopes, slopes if variable.is_known else own[:, 1:] @ coefficients])
    features = constant + variable.on_grid @ slopes
    if variable.columns.are_indicators and variable.is_active and not variable.is_known:
        features *= own[:, 1:, :1] > 0  # a label that the draw lacks has f = 0
    return features
