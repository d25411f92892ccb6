"""Distributions near a reference as vectors: divergences and error exponents become lengths."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..core.arguments import as_number
from ..core.arrays import ratio
from ..core.deferred import scipy
from ..core.messages import listing
from ..core.types import ColumnLike, FieldLike
from ..inputs.features import Features, by_label, on_support, read_features
from ..labels.alphabet import Alphabet
from ..labels.arrays import dataset, labelled, scalar
from ..labels.indexes import union
from ..solvers.whitening import whitening_of
from .numerics import log
from .results import side_by_side

_LEAST_SHARE = 1e-9


def information_vector(
    distribution: FieldLike, reference: ColumnLike, *, epsilon: float = 1.0
) -> xr.DataArray:
    """Return φ = (Q − P₀) / (ε √P₀). Q is in the ε-neighbourhood of P₀ if ‖φ‖ ≤ 1.

    Parameters
    ----------
    distribution : DataArray, Series, dict or array
        Q, as probabilities or counts. A second dimension holds several distributions. Labels that
        it leaves out have probability 0.
    reference : DataArray, Series, dict or array
        P₀, which must be positive wherever Q is.
    epsilon : float

    Returns
    -------
    DataArray

    Examples
    --------
    >>> mp.local.information_vector({"a": 0.3, "b": 0.7}, {"a": 0.25, "b": 0.75}).values.round(3)
    array([ 0.1  , -0.058])
    """
    p, alphabet = _reference(reference)
    q, across = _distributions(distribution, "distribution", alphabet, p)
    scale = as_number("epsilon", epsilon, positive=True) * np.sqrt(p)
    vectors = ratio(q - p[:, None], scale[:, None])
    return _by_label(vectors, alphabet, across, "phi", "information vector")


def feature_vector(features: FieldLike, reference: ColumnLike) -> xr.DataArray:
    """Return ξ = √P₀ (h − E h), so that E_Q[h] − E[h] = ε⟨φ, ξ⟩.

    Parameters
    ----------
    features : DataArray, DataFrame, Series, dict or array
        h, with a row for each label and perhaps a column for each feature.
    reference : DataArray, Series, dict or array
        P₀, as probabilities or counts.

    Returns
    -------
    DataArray

    Examples
    --------
    >>> mp.local.feature_vector({"a": 1, "b": 0}, {"a": 0.25, "b": 0.75}).values.round(3)
    array([ 0.375, -0.217])
    """
    p, alphabet = _reference(reference)
    matrix = _read(features, "features", alphabet)
    values = on_support(matrix, alphabet, p, "features")
    vectors = np.sqrt(p)[:, None] * (values - p @ values)
    return _by_label(vectors, alphabet, _across(features, matrix), "xi", "feature vector")


def kl_divergence(
    first: ColumnLike, second: ColumnLike, *, reference: ColumnLike | None = None
) -> xr.Dataset:
    """Set the local divergence, ½ε²‖φ₁ − φ₂‖², beside KL(Q₁‖Q₂).

    Parameters
    ----------
    first, second : DataArray, Series, dict or array
        Q₁ and Q₂, as probabilities or counts.
    reference : DataArray, Series, dict or array, optional
        P₀; by default the mean of the two.

    Returns
    -------
    Dataset
        ``local``, ``exact``, ``relative_gap`` and ``applies``.

    Examples
    --------
    >>> fair, bent = {"heads": 0.5, "tails": 0.5}, {"heads": 0.6, "tails": 0.4}
    >>> divergence = mp.local.kl_divergence(bent, fair)
    >>> round(divergence.exact.item(), 4), round(divergence.local.item(), 4)
    (0.0201, 0.0202)
    """
    q1, q2, p, _ = _hypotheses(first, second, reference)
    seen = q1 > 0
    exact = max(q1[seen] @ (log(q1[seen]) - log(q2[seen])), 0.0)
    return dataset(*side_by_side(ratio((q1 - q2) ** 2, p).sum() / 2, exact, "KL divergence"))


def error_exponent(
    first: ColumnLike,
    second: ColumnLike,
    features: FieldLike,
    *,
    reference: ColumnLike | None = None,
) -> xr.Dataset:
    """Say how well the sample means of some features tell two distributions apart.

    The best test on the means of m samples errs with a probability of about exp(−m E). Locally
    E = (ε²/8) Σ ⟨φ₁ − φ₂, ξ⟩², over the whitened features.

    Parameters
    ----------
    first, second : DataArray, Series, dict or array
        Q₁ and Q₂, as probabilities or counts.
    features : DataArray, DataFrame, Series, dict or array
        A row for each label. Only their span matters.
    reference : DataArray, Series, dict or array, optional
        P₀; by default the mean of the two.

    Returns
    -------
    Dataset
        E as ``local`` and ``exact``, with ``relative_gap`` and ``applies``. ``optimum`` is the
        local exponent of the best features, and ``efficiency`` the share of it that these reach.

    Examples
    --------
    >>> first, second = [0.3, 0.4, 0.3], [0.36, 0.38, 0.26]
    >>> test = mp.local.error_exponent(first, second, features=[0, 0, 1])
    >>> round(test.exact.item(), 5), round(test.efficiency.item(), 2)
    (0.00099, 0.45)
    """
    q1, q2, p, alphabet = _hypotheses(first, second, reference)
    values = on_support(_read(features, "features", alphabet), alphabet, p, "features")
    whitened = whitening_of(values, p).apply(values)
    local, optimum = np.sum(((q1 - q2) @ whitened) ** 2) / 8, ratio((q1 - q2) ** 2, p).sum() / 8
    efficiency = min(local / optimum, 1) if optimum else np.nan
    return dataset(
        *side_by_side(local, exponent_from_means(q1, q2, whitened), "error exponent"),
        scalar(optimum, "optimum", "local error exponent of the best features", "nat"),
        scalar(efficiency, "efficiency", "share of the optimum"),
    )


def _read(data: Any, role: str, alphabet: Alphabet | None) -> Features:
    dims = list(getattr(data, "dims", ()))
    dim = dims if len(dims) == 1 else None
    return read_features(data, role, alphabet.name if alphabet and alphabet.name in dims else dim)


def _across(data: Any, matrix: Features) -> list[Alphabet]:
    return [matrix.columns] if isinstance(data, xr.Dataset) or np.ndim(data) == 2 else []


def _by_label(
    values: np.ndarray, alphabet: Alphabet, across: list[Alphabet], name: str, long_name: str
) -> xr.DataArray:
    return labelled(values if across else values[:, 0], [alphabet, *across], name, long_name)


def _alphabet_of(data: Any, role: str) -> Alphabet:
    matrix = _read(data, role, None)
    name, labels = matrix.row_axis
    positions = pd.Index(np.arange(len(matrix.values)))
    return Alphabet("x" if name is None else str(name), positions if labels is None else labels)


def _distributions(
    data: Any, role: str, alphabet: Alphabet, reference: np.ndarray | None = None
) -> tuple[np.ndarray, list[Alphabet]]:
    """Return columns that sum to 1 over the labels, and the dimension across them, if any."""
    matrix = _read(data, role, alphabet)
    if not ((matrix.values >= 0).all() and matrix.values.any(axis=0).all()):
        raise ValueError(
            f"{role} must be probabilities or counts. They cannot be negative, NaN or all zero."
        )
    if (labels := matrix.row_axis[1]) is not None:
        alphabet.require(labels[matrix.values.any(axis=1)], f"They are in {role}.")
    values = np.nan_to_num(by_label(matrix, alphabet, role))
    if reference is not None and (outside := values.any(axis=1) & (reference == 0)).any():
        raise ValueError(
            f"{role} has mass at {listing(alphabet.labels[outside])}, where the reference has "
            "none, so the local approximation does not apply. Use a reference that is positive "
            "there."
        )
    return values / values.sum(axis=0), _across(data, matrix)


def _distribution(
    data: Any, role: str, alphabet: Alphabet, p: np.ndarray | None = None
) -> np.ndarray:
    values, _ = _distributions(data, role, alphabet, p)
    if values.shape[1] > 1:
        raise ValueError(f"{role} must be one distribution; got {values.shape[1]}.")
    return values[:, 0]


def _reference(data: Any) -> tuple[np.ndarray, Alphabet]:
    alphabet = _alphabet_of(data, "reference")
    return _distribution(data, "reference", alphabet), alphabet


def _hypotheses(
    first: Any, second: Any, reference: Any
) -> tuple[np.ndarray, np.ndarray, np.ndarray, Alphabet]:
    if reference is None:
        a, b = _alphabet_of(first, "first"), _alphabet_of(second, "second")
        are_labelled = all(isinstance(q, xr.DataArray | pd.Series | dict) for q in (first, second))
        p, alphabet = None, Alphabet(a.name, union(a.labels, b.labels)) if are_labelled else a
    else:
        p, alphabet = _reference(reference)
    q1 = _distribution(first, "first", alphabet, p)
    q2 = _distribution(second, "second", alphabet, p)
    return q1, q2, (q1 + q2) / 2 if p is None else p, alphabet


def exponent_from_means(first: np.ndarray, second: np.ndarray, features: np.ndarray) -> float:
    """Return min over s of max(I₁(s), I₂(s)), where Iⱼ is Cramér's rate function under Qⱼ.

    By duality that is the maximum over λ and θ of −λ Λ₁(θ/λ) − (1 − λ) Λ₂(−θ/(1 − λ)), with Λⱼ the
    cumulant generating function. That is concave, so the maximum found is the only one.
    """
    gap = (second - first) @ features
    size = float(np.linalg.norm(gap))
    if size < 1e-12:
        return 0.0
    features = features - (first + second) / 2 @ features
    logs = log(first), log(second)

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = 0.0, np.zeros(len(point))
        for log_q, share, sign in ((logs[0], point[0], 1), (logs[1], 1 - point[0], -1)):
            tilt = features @ point[1:] * (sign * size / share)
            cumulant = scipy.special.logsumexp(log_q + tilt)
            tilted = np.exp(log_q + tilt - cumulant)
            value += share * cumulant
            gradient += sign * np.append(cumulant - tilted @ tilt, size * tilted @ features)
        return value / size**2, gradient / size**2  # of order 1, however weak the signal

    bounds = [(_LEAST_SHARE, 1 - _LEAST_SHARE)] + [(-1e4 / size, 1e4 / size)] * len(gap)
    start = np.append(0.5, gap / size / 4)
    search: Any = {"method": "L-BFGS-B", "options": {"ftol": 1e-15, "gtol": 1e-10}}
    best = scipy.optimize.minimize(loss, start, jac=True, bounds=bounds, **search)
    exponent = max(-best.fun * size**2, 0.0)
    # A finite rate is at most that of the rarest label. Beyond that, the test makes no errors.
    rarest = min(first[first > 0].min(), second[second > 0].min())
    return np.inf if exponent > 1e-6 - np.log(rarest) else exponent
