"""Slow and obvious versions of what a map computes in one cell."""

import numpy as np
import pandas as pd
from scipy.linalg import orth

from modalprob.bases import Bins


def columns(values, basis, weights):
    """Evaluate a basis that its own `fit` has placed, or indicators if it is None."""
    if basis is not None:
        fitted = basis.fit(values, weights / weights.mean())
        if not isinstance(basis, Bins):
            return fitted.evaluate(values).toarray()
        values = fitted.codes(values)
    return pd.get_dummies(values).to_numpy(float)


def residual_features(x, y, *controls, weights=None):
    """Take (values, basis) pairs. Return orthonormal features of x, of y and of the controls."""
    weights = np.ones(len(x[0])) if weights is None else np.asarray(weights, float)
    variables = [(np.asarray(values), basis) for values, basis in (x, y, *controls)]
    keep = (weights > 0) & ~np.any([pd.isna(values) for values, _ in variables], axis=0)
    root = np.sqrt(weights[keep])[:, None]
    a, b, *given = (root * columns(v[keep], basis, weights[keep]) for v, basis in variables)
    z = orth(np.hstack([root, *given]), 1e-9)
    return *(orth(side - z @ (z.T @ side), 1e-7) for side in (a, b)), z


def sigma(x, y, *controls, weights=None, n_modes=3):
    a, b, _ = residual_features(x, y, *controls, weights=weights)
    return np.append(np.linalg.svd(a.T @ b, compute_uv=False), [np.nan] * n_modes)[:n_modes]
