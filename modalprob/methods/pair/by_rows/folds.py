"""Cross-validation by whole rows.

A held-out row is placed by its side information. Without any, it is placed by half of its columns
and scored on the other half, since a row always agrees with the place that its own counts give it.
"""

from typing import Any

import numpy as np

from ....core.arrays import ratio
from ....inference.folds import Scores, score_folds
from ..fit import ModesFit
from ..rows.table import RowTable
from ..scores import fitted_covariances
from ..whole import ZERO_SIGMA
from .units import SampledRows

# A feature of unit variance that is shorter than this on some columns is rounding error there.
_NOTHING_LEFT = 1e-7


def cross_validate_rows(
    rows: SampledRows,
    changes: list[dict[str, Any]],
    n_modes: int,
    n_folds: int,
    rng: np.random.Generator,
) -> list[list[Scores]]:
    """Return each fold's scores under each of the `changes` to the recipe, or under none."""
    recipes = [rows.rough_recipe(n_modes, rng, **change) for change in changes or [{}]]
    if not rows.is_constrained and len(rows.table.spaces[1].support) < 4:
        raise ValueError(
            "Cross-validation by rows places a row by half of its columns, and scores it on the "
            "others, so it needs four columns or more."
        )

    def score(train: np.ndarray, test: np.ndarray) -> list[Scores]:
        half = None if rows.is_constrained else _half_of_columns(rows.crosstab.marginal(1), rng)
        return [_score(rows, *rows.refit(train, recipe), test, half) for recipe in recipes]

    return score_folds(rows.design, rows.by_row, score, n_folds, rng)


def _score(
    rows: SampledRows, fit: ModesFit, drawn: RowTable, test: np.ndarray, half: np.ndarray | None
) -> Scores:
    if not (test := test * drawn.regression.is_covered).any():
        raise ValueError(
            "Every held-out row has a batch, or a level of a control, that the training rows lack. "
            "Use groups that cut across the batches and levels, such as the rows themselves."
        )
    x, y = fit.sides
    if half is None:
        held = _covariances(rows, fit, drawn, test, x.features, y.marginal > 0)
    else:
        sigma, by_half = fit.sigma * (fit.sigma > ZERO_SIGMA), []
        for placing in half, ~half:
            features = _without_earlier(y.features, y.marginal * placing)
            f = ratio(rows.averages(fit, drawn, features, placing), sigma)
            # Half a row is noisy. The best guess of a feature of variance 1 is shrunk for that.
            f /= np.maximum(np.average(f**2, 0, test * rows.crosstab.marginal(0)), 1)
            by_half.append(_covariances(rows, fit, drawn, test, f, (y.marginal > 0) & ~placing))
        held = list(np.mean(by_half, axis=0))
    return Scores.of_pair(fit.sigma, fitted_covariances(fit), held)


def _covariances(
    rows: SampledRows,
    fit: ModesFit,
    drawn: RowTable,
    test: np.ndarray,
    f: np.ndarray,
    is_used: np.ndarray,
) -> list[np.ndarray]:
    """Return Cov(f), Cov(g) and Cov(f, g) on the used columns of the held-out rows.

    They are about the fitted means, since a few rows would not tell their own.
    """
    y = fit.sides[1]
    sizes = rows.counts @ is_used.astype(float)
    px, py = test * sizes, test @ rows.counts * is_used
    px, py = (ratio(mass, mass.sum(keepdims=True)) for mass in (px, py))
    fitted = y.marginal * is_used
    g = y.features - ratio(fitted, fitted.sum(keepdims=True)) @ y.features
    prior_count = fit.total * fit.regularize[0] / np.count_nonzero(fit.sides[0].marginal)
    unshrunk = ratio(sizes + prior_count, sizes)[:, None]
    averages = rows.averages(fit, drawn, y.features, is_used) * unshrunk
    return [f.T * px @ f, g.T * py @ g, f.T * px @ averages]


def _half_of_columns(mass: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Mark one column of each pair that are neighbours in mass, at random."""
    ranks = np.argsort(np.argsort(-mass, kind="stable"))
    return ranks % 2 == rng.integers(2, size=len(mass))[ranks // 2]


def _without_earlier(features: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """Decorrelate features on some columns, so that no mode there stands in for an earlier one."""
    roots = np.sqrt(ratio(mass, mass.sum(keepdims=True)))[:, None]
    axes, sizes = np.linalg.qr(roots * (features - roots.T**2 @ features))
    lengths = np.diag(sizes) * (abs(np.diag(sizes)) > _NOTHING_LEFT)
    return np.pad(ratio(axes * lengths, roots), [(0, 0), (0, features.shape[1] - len(lengths))])
