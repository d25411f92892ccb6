"""The weights and biases of a softmax, with their default priors and starting values."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from scipy.linalg import helmert

from ...labels.alphabet import Alphabet, numbered
from ...local.moments import ClassMoments
from ...solvers.whitening import inverse_root
from ..building.builder import Builder, Tensor
from ..building.priors import PRIOR_SD
from ..classifier import Training

_FAR_MEAN = 1e3  # in standard deviations


# The positions of the features of each column that has several.
BlockIndex = dict[Hashable, np.ndarray]


class Predictor(NamedTuple):
    """The terms of a softmax's logits. Each but the `features` has the classes as its last axis.

    `levels` has each pooled column's effects, and each row's position among them.
    """

    intercept: Tensor
    features: Tensor | None = None
    coef: Tensor | None = None
    levels: Sequence[tuple[Tensor, Tensor]] = ()
    offset: Tensor | None = None

    def logits(self) -> Tensor:
        """Return the logits over (row, class)."""
        return self._total(lambda term: term)

    def log_odds(self) -> Tensor:
        """Return the log-odds of the second of two classes, which take half the work."""
        return self._total(lambda term: term[..., 1] - term[..., 0])

    def _total(self, view: Callable[[Any], Tensor]) -> Tensor:
        total = view(self.intercept)
        for i, (effects, positions) in enumerate(self.levels):
            # The intercept costs less for each level than for each row.
            total = total + view(effects)[positions] if i else (total + view(effects))[positions]
        if self.features is not None:
            total = pt.dot(self.features, view(self.coef)) + total
        return total if self.offset is None else total + view(self.offset)


def add_weights(builder: Builder, training: Training, blocks: BlockIndex, row: str) -> Predictor:
    """Add the features, the weights and the biases."""
    mean, covariance, _ = training.moments.whitening
    if len(mean) == 0:
        return Predictor(_intercept(builder, training, 0))
    coef = _coef(builder, training, blocks)
    intercept = _intercept(builder, training, pt.dot(mean, coef))
    features = builder.data("features", row, training.features)
    # Centring slows each gradient by a third, but keeps the digits that a large mean would cancel.
    if (mean**2 > _FAR_MEAN**2 * np.diag(covariance)).any():
        features, intercept = features - mean, intercept + pt.dot(mean, coef)
    return Predictor(intercept, features, coef)


def contrast_axis(builder: Builder, py: np.ndarray) -> Alphabet:
    """Return the dimension of the contrasts between the classes."""
    return numbered(f"{builder.name}_contrast", len(py) - 1)


def unit_contrasts(py: np.ndarray) -> np.ndarray:
    """Return what turns standard normals into logits whose differences are standard normal.

    With two classes, a scale of these is the usual standard deviation of a random intercept.
    """
    contrasts = _contrasts(py) / np.sqrt(2)
    return contrasts - (contrasts @ py)[:, None]


def _coef(builder: Builder, training: Training, blocks: BlockIndex) -> Tensor:
    moments, py = training.moments, training.moments.py
    local, contrasts = moments.softmax(), _contrasts(py)
    if "coef" in builder.priors:
        raw = builder.given("coef", *_gauges(local.coef), key="raw_coef")
    else:
        root, coordinates = _prior_root(moments, blocks)
        axes = numbered(f"{builder.name}_component", root.shape[1]), contrast_axis(builder, py)
        start, sigma = coordinates @ local.coef @ contrasts.T, builder.scale_or(PRIOR_SD)
        whitened = builder.whitened("whitened_coef", *axes, start=start, sigma=sigma)
        raw = pt.dot(pt.dot(root, whitened), contrasts)
    builder.precondition("whitened_coef", "raw_coef")
    return builder.derived("coef", raw - pt.dot(raw, py)[:, None], *training[:2])


def _intercept(builder: Builder, training: Training, at_mean: Tensor | float) -> Tensor:
    """Add the biases. `at_mean` is what the weights add to the logits at the features' mean."""
    local, py = training.moments.softmax(), training.moments.py
    if "intercept" in builder.priors:
        raw = builder.given("intercept", *_gauges(local.intercept), key="raw_intercept")
    else:
        level = builder.whitened("level", contrast_axis(builder, py), start=np.zeros(len(py) - 1))
        raw = pt.dot(level, _contrasts(py)) + np.log(py) - at_mean
    builder.precondition("level", "raw_intercept")
    return builder.derived("intercept", raw - pt.dot(raw - np.log(py), py), training.classes)


def _gauges(values: np.ndarray) -> list[np.ndarray]:
    """Return equivalent starting values: as given, summing to zero, and positive."""
    lowest = values.min(axis=-1, keepdims=True)
    positive = values - lowest + 0.1 * (values.max(axis=-1, keepdims=True) - lowest + 1e-6)
    return [values, values - values.mean(axis=-1, keepdims=True), positive]


def _prior_root(moments: ClassMoments, blocks: BlockIndex) -> tuple[np.ndarray, np.ndarray]:
    """Return what turns independent normals into weights, and its left inverse.

    Numeric features are whitened together. The weights of a column's levels or curves sum to zero,
    since the intercept holds their mean. A feature that is 0 in every row has a normal to itself.
    """
    mean, covariance, _ = moments.whitening
    identity, is_empty = np.eye(len(mean)), (mean == 0) & (np.diag(covariance) == 0)
    is_numeric = np.ones(len(mean), bool)
    others = [identity[:, is_empty]]
    for block in blocks.values():
        is_numeric[block], used = False, block[~is_empty[block]]
        others.append(identity[:, used] @ helmert(len(used)).T)
    numeric = covariance * np.outer(is_numeric, is_numeric)
    white, rest = inverse_root(numeric), np.hstack(others)
    return np.hstack([white, rest]), np.vstack([white.T @ numeric, rest.T])


def _contrasts(py: np.ndarray) -> np.ndarray:
    """Return orthonormal rows that sum to zero, along which the posterior is locally uncorrelated.

    Normal weights on them are a ZeroSumNormal, in the axes that suit a diagonal mass matrix.
    """
    information = np.diag(py) - np.outer(py, py)
    return np.linalg.eigh(information - 1)[1][:, 1:].T  # the constant alone has a negative value
