"""The model of LinearSVC by Newton's method, since liblinear takes minutes on dense rows."""

from typing import Any

import numpy as np
from scipy import linalg, optimize, sparse
from sklearn.svm import LinearSVC

CHUNK = 5_000


def decisions(train: Any, labels: np.ndarray, new: Any, c: float) -> np.ndarray:
    """Return one-against-the-rest scores. `c` is C for rows whose mean square is one."""
    mean_square = float((train[:1000] ** 2).sum(axis=1).mean())
    if sparse.issparse(train):
        svm = LinearSVC(C=c / mean_square, intercept_scaling=mean_square**0.5, random_state=0)
        return svm.fit(train, labels).decision_function(new)
    rows = np.column_stack([train, np.full(len(train), mean_square**0.5, train.dtype)])
    signs = (np.where(labels == label, 1.0, -1.0) for label in np.unique(labels))
    weights = np.array([squared_hinge(rows, y, mean_square / (2 * c)) for y in signs], new.dtype)
    return new @ weights[:, :-1].T + weights[:, -1] * mean_square**0.5


def squared_hinge(rows: np.ndarray, y: np.ndarray, ridge: float) -> np.ndarray:
    """Minimise Σ max(0, 1 − y w·x)² + ridge ‖w‖², by ridge regressions on the rows with a loss."""

    def loss(t: float, *ends: np.ndarray) -> float:
        w, slack = ends[0] + t * ends[1], np.maximum(ends[2] - t * ends[3], 0)
        return slack @ slack + ridge * w @ w

    w, slack = np.zeros(rows.shape[1]), np.ones(len(y))
    for _ in range(100):
        active, hessian, descent = np.flatnonzero(slack > 0), ridge * np.eye(len(w)), -ridge * w
        for at in np.array_split(active, len(active) // CHUNK + 1):
            part = rows[at].astype(float)
            hessian, descent = hessian + part.T @ part, descent + (y * slack)[at] @ part
        step = linalg.cho_solve(linalg.cho_factor(hessian), descent)
        gain = y * (rows @ step.astype(rows.dtype))
        ends = w, step, slack, gain
        if step @ descent < 1e-7 * loss(0, *ends):
            return w
        t = optimize.minimize_scalar(loss, bounds=(0, 4), args=ends).x
        w, slack = w + t * step, slack - t * gain
    raise RuntimeError("The SVM has not converged.")
