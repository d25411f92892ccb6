"""Information, attributes and the bottleneck of a Gaussian pair (Section IX of the paper)."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..core.arguments import NumberOrPair, as_integer, as_number, as_pair
from ..core.options import check_dense
from ..core.types import ColumnLike, FieldLike, TableLike
from ..inputs.columns import check_unstored
from ..inputs.fields import read_field, read_on_grid
from ..inputs.squares import as_matrix, read_square, read_vector
from ..labels.alphabet import Alphabet, mode_axis
from ..labels.arrays import dataset, labelled
from ..local.classifiers import task_dataset
from ..local.compression import bottleneck_dataset, curve_dataset, read_betas, read_numbers
from ..local.numerics import log
from ..local.results import side_by_side
from ..local.types import Numbers
from ..methods.cca.result import CCA
from ..methods.result import fit_of
from ..solvers.whitening import inverse_root


def mutual_information(fit: CCA) -> xr.Dataset:
    """Return I(X;Y) = −½Σ log(1 − σᵢ²), beside the local ½Σσᵢ².

    Parameters
    ----------
    fit : CCA

    Returns
    -------
    Dataset
        ``exact`` and ``local``, over all modes whether kept or not, with ``relative_gap`` and
        ``applies``; and the exact information of each kept mode, as ``by_mode``.

    Examples
    --------
    >>> fit = mp.cca(*mp.datasets.life_cycle_savings())
    >>> info = mp.gaussian.mutual_information(fit)
    >>> round(info.exact.item(), 3), round(info.local.item(), 3), info.applies.item()
    (0.642, 0.407, False)
    """
    sigma = spectrum_of(fit, "The mutual information")
    check_noise(fit, "The mutual information")
    each, axes = _information(sigma), [mode_axis(fit.n_modes)]
    return dataset(
        *side_by_side(sigma @ sigma / 2, each.sum(), "mutual information"),
        labelled(each[: fit.n_modes], axes, "by_mode", "information of the mode", "nat"),
    )


def kl_divergence(
    first: tuple[ColumnLike, TableLike], second: tuple[ColumnLike, TableLike]
) -> xr.Dataset:
    """Set KL(P‖Q) beside ½(ΔμᵀΛ⁻¹Δμ + ½‖Λ^−½ ΔΛ Λ^−½‖²), where Λ is the covariance of Q.

    Parameters
    ----------
    first, second : (mean, covariance)
        P and Q, as a Series and a DataFrame that match by label, or as arrays. Λ must not be
        singular.

    Returns
    -------
    Dataset
        ``local``, ``exact``, ``relative_gap`` and ``applies``.

    Examples
    --------
    >>> first, second = ([0.1, 0], [[1.1, 0], [0, 1]]), ([0, 0], [[1, 0], [0, 1]])
    >>> divergence = mp.gaussian.kl_divergence(first, second)
    >>> round(divergence.exact.item(), 4), round(divergence.local.item(), 4)
    (0.0073, 0.0075)
    """
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in (first, second)):
        raise TypeError("Give each distribution as (mean, covariance).")
    grid = read_field(as_matrix(second[1], "second"), "second", None).grid
    p_mean = read_vector(first[0], grid, "The mean of first")
    p = read_square(first[1], grid, "The covariance of first")
    q_mean = read_vector(second[0], grid, "The mean of second")
    q = read_square(second[1], grid, "The covariance of second")
    whitener = inverse_root(q)
    if whitener.shape[1] < len(q):
        raise ValueError(
            "The covariance of second is singular, so the divergence is not defined. Leave out its "
            "constant or collinear features."
        )
    shift = np.sum(((p_mean - q_mean) @ whitener) ** 2)
    changes = np.linalg.eigvalsh(whitener.T @ (p - q) @ whitener)
    exact = shift + np.sum(changes - log(1 + changes))
    local = shift + changes @ changes / 2
    return dataset(*side_by_side(local / 2, max(exact, 0) / 2, "KL divergence"))


def unknown_task(features: FieldLike, fit: CCA) -> xr.Dataset:
    """Say how much linear features of x explain of y in a direction not known in advance.

    The direction is uniformly random in whitened y (Proposition 81).

    Parameters
    ----------
    features : DataArray, DataFrame, Series or array
        Their weights, laid out like ``fit.f``. Only their span matters.
    fit : CCA

    Returns
    -------
    Dataset
        ``captured`` is the mean share of variance explained, ‖Ξᵀ CCM‖² / rank(y). ``optimum`` is
        that of as many top modes, and ``efficiency`` is their ratio.

    Examples
    --------
    >>> fit = mp.cca(*mp.datasets.life_cycle_savings())
    >>> round(mp.gaussian.unknown_task([1, 0], fit).efficiency.item(), 2)  # x's first column alone
    0.97
    """
    sigma = spectrum_of(fit, "The unknown task")
    field, cross = fit_of(fit).pair.fields[0], fit_of(fit).pair.cross
    by_row: Any = features.T if isinstance(features, pd.DataFrame) else features
    if not isinstance(by_row, xr.DataArray | pd.DataFrame | pd.Series):
        by_row = np.atleast_2d(np.transpose(by_row))
    rows = read_on_grid(by_row, field.grid, "features").take()
    if not np.isfinite(rows).all():
        raise ValueError("features must be finite wherever x has values.")
    check_dense("The unknown task", (4, len(rows), len(rows)), "Use fewer features")
    whitened = field.loadings.T @ rows.T
    basis = whitened @ inverse_root(whitened.T @ whitened, invariant=True)
    captured, best = np.sum((basis.T @ cross) ** 2), np.sum(sigma[: basis.shape[1]] ** 2)
    check_noise(fit, "What the features capture", of_all=False)
    return task_dataset(captured, best, cross.shape[1])


def attributes(fit: CCA, *, epsilon: NumberOrPair, n_modes: int | None = None) -> xr.Dataset:
    """Describe the attributes U = εₓS + √(1 − εₓ²)·noise of X, and V of Y, exactly.

    Parameters
    ----------
    fit : CCA
    epsilon : float or (float, float)
        From 0 to 1.
    n_modes : int, optional
        By default, all kept modes.

    Returns
    -------
    Dataset
        By mode: the ``correlation`` of U and V, εₓε_yσᵢ; the mean square errors ``u_error_from_s``,
        ``u_error_from_t``, ``v_error_from_t`` and ``v_error_from_s``; and ``information``,
        I(Uᵢ;Vᵢ). Sum over ``mode`` for the whole attribute.

    Examples
    --------
    >>> fit = mp.cca(*mp.datasets.life_cycle_savings())
    >>> mp.gaussian.attributes(fit, epsilon=0.5).correlation.values.round(3)
    array([0.206, 0.091])
    """
    sigma = spectrum_of(fit, "An attribute")[: fit_of(fit).count_leading(n_modes)]
    x, y = as_pair("epsilon", epsilon)
    _check_epsilon(max(x, y))
    check_noise(fit, "The link between the attributes", of_all=False)
    axes, ones = [mode_axis(len(sigma))], np.ones(len(sigma))
    slopes = {"u_error_from_s": x * ones, "u_error_from_t": x * sigma}
    slopes |= {"v_error_from_t": y * ones, "v_error_from_s": y * sigma}
    return dataset(
        labelled(x * y * sigma, axes, "correlation", "correlation of U and V"),
        *(labelled(1 - s**2, axes, name, "mean square error") for name, s in slopes.items()),
        labelled(_information(x * y * sigma), axes, "information", "I(U;V)", "nat"),
    )


def bottleneck(fit: CCA, *, epsilon: Numbers = None, n_modes: int | None = None) -> xr.Dataset:
    """Set the local bottleneck beside what `attributes` really achieves, and the exact optimum.

    Parameters
    ----------
    fit : CCA
    epsilon : float or list of float, optional
        By default, 0.05 to 0.95 in steps of 0.05.
    n_modes : int, optional
        By default, all kept modes.

    Returns
    -------
    Dataset
        As from `modalprob.local.bottleneck`, with ``optimum`` in closed form.

    Examples
    --------
    >>> fit = mp.cca(*mp.datasets.life_cycle_savings())
    >>> curve = mp.gaussian.bottleneck(fit, epsilon=0.3)
    >>> [round(curve[name].item(), 3) for name in ("relevance_local", "relevance", "optimum")]
    [0.037, 0.038, 0.062]
    """
    spectrum = spectrum_of(fit, "The bottleneck")
    sigma = spectrum[: fit_of(fit).count_leading(n_modes)]
    steps = read_numbers("epsilon", np.arange(1, 20) / 20 if epsilon is None else epsilon)
    _check_epsilon(steps.max())
    check_dense("The bottleneck", (8, len(steps), len(sigma)), "Use fewer values of epsilon")
    epsilons = steps[:, None]
    slopes = np.array([epsilons * np.ones_like(sigma), epsilons * sigma, epsilons**2 * sigma])
    local, exact = np.sum(slopes**2, axis=2) / 2, _information(slopes).sum(axis=2)
    optimum = np.array([_most_relevance(spectrum, rate) for rate in exact[0]])
    check_noise(fit, "The relevance", of_all=False)
    return bottleneck_dataset(steps, local, exact, optimum, _information(spectrum).sum())


def bottleneck_curve(fit: CCA, *, beta: Numbers = None) -> xr.Dataset:
    """Return the exact bottleneck, the maximum of β I(U;Y) − I(U;X). Mode i joins at β = 1/σᵢ².

    Parameters
    ----------
    fit : CCA
    beta : float or list of float, optional
        By default, 100 values from before the first mode joins.

    Returns
    -------
    Dataset
        ``rate``, I(U;X), and ``relevance``, I(U;Y), over ``beta``; and ``local_slope``, σ₁².

    Examples
    --------
    >>> fit = mp.cca(*mp.datasets.life_cycle_savings())
    >>> mp.gaussian.bottleneck_curve(fit, beta=[1, 2, 10]).relevance.values.round(3)
    array([0.   , 0.224, 0.536])
    """
    squares = spectrum_of(fit, "The bottleneck") ** 2
    if squares[0] == 1:
        raise ValueError("σ₁ is 1, so the bottleneck has no finite optimum at any β above 1.")
    betas = read_betas(beta, squares[0])
    check_dense("The bottleneck", (3, len(betas), len(squares)), "Use fewer values of beta")
    gain = np.maximum(betas[:, None] * squares, 1)
    rate = np.log(1 + (gain - 1) / (1 - squares)).sum(axis=1) / 2
    check_noise(fit, "The relevance")
    return curve_dataset(betas, rate, rate - np.log(gain).sum(axis=1) / 2, squares[0])


def mehler(rho: float, *, n_modes: int = 3, values: Numbers = None) -> xr.Dataset:
    """Return the nonlinear modes of two standard normals: σᵢ = |ρ|ⁱ and fᵢ = Heᵢ(x) / √i!.

    This is what `modalprob.decompose` estimates from such pairs, up to sign.

    Parameters
    ----------
    rho : float
        The correlation.
    n_modes : int
    values : list of float, optional
        Where to evaluate the features; by default, at 121 points from −3 to 3.

    Returns
    -------
    Dataset
        ``sigma``, ``f`` over (``x``, ``mode``) and ``g`` over (``y``, ``mode``).

    Examples
    --------
    >>> mp.gaussian.mehler(0.8).sigma.values.round(3)
    array([0.8  , 0.64 , 0.512])
    """
    if as_number("|rho|", abs(rho)) > 1:
        raise ValueError(f"rho must be from -1 to 1; got {rho}.")
    check_unstored(values, "values")
    points = np.linspace(-3, 3, 121) if values is None else np.array(values, float).ravel()
    # Each mode is first an array of its own, which takes room however few the points are.
    shape = 3, max(len(points), 8), as_integer("n_modes", n_modes)
    check_dense("Mehler's expansion", shape, "Use fewer modes or values")
    mode = mode_axis(n_modes)
    hermite = [np.ones(len(points)), points]
    for i in range(1, n_modes):
        hermite.append((points * hermite[i] - np.sqrt(i) * hermite[i - 1]) / np.sqrt(i + 1))
    f, orders = np.transpose(hermite[1:]), mode.labels.to_numpy()
    x, y = (Alphabet(name, pd.Index(points)) for name in "xy")
    return dataset(
        labelled(abs(float(rho)) ** orders, [mode], "sigma", "modal correlation"),
        labelled(f, [x, mode], "f", "feature of x"),
        labelled(f * np.copysign(1, rho) ** orders, [y, mode], "g", "feature of y"),
    )


def spectrum_of(result: CCA, what: str) -> np.ndarray:
    """Return every σ of a fit that describes a Gaussian."""
    if not isinstance(result, CCA):
        raise TypeError(f"fit must come from mp.cca; got a {type(result).__name__}.")
    fit = fit_of(result)
    fit.require_no_ridge(what)
    fit.require_no_controls(what)
    if fit.pair.spectrum[0] > 1 + 1e-7:
        raise ValueError(
            f"{what} needs a valid Gaussian distribution, but the known covariance puts σ₁ above "
            "1. Fit again without x_covariance= and y_covariance=."
        )
    return np.minimum(fit.pair.spectrum, 1)


def check_noise(result: CCA, what: str, *, of_all: bool = True) -> None:
    """Warn if the information of all modes, or else the first mode, is mostly noise."""
    fit = fit_of(result)
    if fit.chance and of_all:
        fit.chance.check_gaussian(what, fit.pair.spectrum)
    elif fit.chance:
        fit.chance.check_sigma(what, fit.sigma[0])


def _information(correlation: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return -np.log1p(-(correlation**2)) / 2


def _check_epsilon(epsilon: float) -> None:
    if epsilon > 1:
        raise ValueError(f"The largest epsilon that gives a distribution is 1; got {epsilon:g}.")


def _most_relevance(sigma: np.ndarray, rate: float) -> float:
    """Share a rate among the modes by water-filling on their log signal-to-noise ratios."""
    squares = np.clip(sigma**2, 1e-300, 1 - 1e-15)
    heights = np.log(squares / (1 - squares)) / 2
    level = np.max((np.cumsum(heights) - rate) / np.arange(1, len(heights) + 1))
    rates = np.maximum(heights - level, 0)
    return float(-np.log1p(squares * np.expm1(-2 * rates)).sum() / 2)
