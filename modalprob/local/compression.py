"""The information bottleneck: its local solution, and the exact curve (Propositions 33 and 35)."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..core.arguments import Seed, as_generator, as_integer, as_number
from ..core.messages import quietly
from ..core.options import check_dense
from ..inputs.columns import check_unstored
from ..labels.alphabet import Alphabet
from ..labels.arrays import dataset, labelled, scalar
from ..methods.pair.chance import check_all_modes, check_top_mode
from ..methods.pair.joint import Joint
from ..methods.pair.sources import as_crosstab, as_plain_fit
from ..methods.pair.tables import plain_modes
from .chain import Chain, all_signs
from .numerics import entropy, normalised_exp
from .results import relative_gap, verdict
from .types import JointLike, Numbers

# |X| × |Y| × |U|, which is the cost of one Blahut-Arimoto step at one β.
_MOST_WORK = 1_000_000
_QUICK_WORK = 30_000
_AMOUNTS = {"rate": "I(U;X)", "relevance": "I(U;Y)", "two_sided": "I(U;V)"}

_RANDOM_STARTS = 2
_MOST_STEPS = 4_000
_STEPS_PER_CHECK = 20
_CONVERGED = 1e-11
_TINY = 1e-300


def bottleneck(
    modes: JointLike, *, epsilon: Numbers = None, n_modes: int | None = None, seed: Seed = 0
) -> xr.Dataset:
    """Set the local bottleneck beside what its solution, `attributes`, really achieves.

    One-sided, U keeps the most of Y for a rate I(U;X). Two-sided, U and V keep the most of each
    other. Locally I(U;X) = kε²/2, I(U;Y) = ½ε² Σσᵢ² and I(U;V) = ½ε⁴ Σσᵢ².

    Parameters
    ----------
    modes : Modes, Joint or table
        To compress y instead of x, transpose the joint.
    epsilon : float or list of float, optional
        The strength of both attributes. By default, 20 steps up to the largest that both allow.
    n_modes : int, optional
        k; by default, all kept modes.
    seed : int or Generator
        For `bottleneck_curve`.

    Returns
    -------
    Dataset
        Over ``epsilon``: the exact ``rate``, ``relevance`` and ``two_sided`` of the attributes,
        and each one's local form, as ``rate_local`` and so on. ``optimum`` is the most relevance
        that any U has at that rate, read off `bottleneck_curve`; it is NaN where |X|²|Y| passes
        30,000, or without the table. ``upper_bound`` is min(rate, I(X;Y)), and holds for V too.
        ``relative_gap`` is the largest of the three local forms', and ``applies`` follows from it.

    Examples
    --------
    >>> curve = mp.local.bottleneck(mp.datasets.caith(), epsilon=0.2, n_modes=1)
    >>> [round(curve[name].item(), 4) for name in ("relevance_local", "relevance", "optimum")]
    [0.004, 0.004, 0.0042]
    """
    fit = as_plain_fit(modes, "The local bottleneck")
    strongest = Chain.strongest(fit, n_modes)
    if epsilon is None:
        epsilon = np.linspace(0, min(strongest.epsilon), 21)[1:]
    steps = read_numbers("epsilon", epsilon)
    exact = np.array([_information(strongest.with_epsilon(step)) for step in steps]).T
    k = strongest.n_modes
    inertia = np.sum(fit.sigma[:k] ** 2)
    local = np.array([k * steps**2, inertia * steps**2, inertia * steps**4]) / 2

    joint, optimum, most = fit.joint, np.full(len(steps), np.nan), np.inf
    if joint is not None:
        most = joint.table.mutual_information()
        n_x, n_y = map(len, joint.table.support)
        if n_x * n_x * n_y <= _QUICK_WORK:
            with quietly():
                curve = bottleneck_curve(Joint(joint), seed=seed)
            points = np.append(0, curve["rate"]), np.append(0, curve["relevance"])
            # Interpolation falls just short of the curve, which the attribute itself may reach.
            optimum = np.maximum(np.interp(exact[0], *points), exact[1])

    check_top_mode(fit, "The relevance")
    return bottleneck_dataset(steps, local, exact, optimum, most)


def bottleneck_dataset(
    steps: np.ndarray, local: np.ndarray, exact: np.ndarray, optimum: np.ndarray, most: float
) -> xr.Dataset:
    """Label the three amounts of information, over (amount, ε). `most` is I(X;Y)."""
    axes = [Alphabet("epsilon", pd.Index(steps))]
    arrays = []
    for i, (name, formula) in enumerate(_AMOUNTS.items()):
        arrays.append(labelled(exact[i], axes, name, formula, "nat"))
        arrays.append(labelled(local[i], axes, f"{name}_local", f"local {formula}", "nat"))
    return dataset(
        *arrays,
        labelled(optimum, axes, "optimum", "most I(U;Y) at this rate", "nat"),
        labelled(np.minimum(exact[0], most), axes, "upper_bound", "bound on I(U;Y)", "nat"),
        *verdict(relative_gap(local, exact).max(axis=0), axes),
    )


def read_numbers(name: str, values: Any, *, positive: bool = False) -> np.ndarray:
    """Read one number or several."""
    check_unstored(values, name)
    if np.size(values) == 0:
        raise ValueError(f"{name} is empty.")
    return np.array([as_number(name, value, positive=positive) for value in np.ravel(values)])


def bottleneck_curve(
    joint: JointLike, *, beta: Numbers = None, n_clusters: int | None = None, seed: Seed = 0
) -> xr.Dataset:
    """Trace the exact bottleneck, the maximum of β I(U;Y) − I(U;X), by Blahut-Arimoto iteration.

    The problem is not convex, so each β has several starts. Every point is achieved by some U.

    Parameters
    ----------
    joint : Joint, Modes or table
        U compresses its first variable.
    beta : float or list of float, optional
        By default, 100 values from before the curve leaves the origin until it is flat.
    n_clusters : int, optional
        The number of values of U; by default that of x, which is enough. |X| × |Y| × `n_clusters`
        may be at most a million.
    seed : int or Generator

    Returns
    -------
    Dataset
        ``rate``, I(U;X), and ``relevance``, I(U;Y), over ``beta``. ``local_slope`` is σ₁². The
        curve leaves the origin at least that steeply, and more so if the best U is not local.

    Examples
    --------
    >>> curve = mp.local.bottleneck_curve(mp.datasets.caith(), beta=[2, 10])
    >>> curve.rate.values.round(2), curve.relevance.values.round(2)
    (array([0.  , 0.45]), array([0.  , 0.07]))
    """
    sums = as_crosstab(joint, "The bottleneck")
    table = sums.table.without_empty_labels()
    n_x, n_y = table.shape
    n_clusters = min(n_x, n_x if n_clusters is None else as_integer("n_clusters", n_clusters))
    if n_x * n_y * n_clusters > _MOST_WORK:
        raise ValueError(
            f"The exact bottleneck takes up to {_MOST_WORK:,} for |X| × |Y| × n_clusters, and this "
            f"has {n_x:,} × {n_y:,} × {n_clusters:,}. Lower n_clusters=, or prune the joint."
        )
    slope = float(plain_modes(sums, 1).sigma[0] ** 2)
    betas, rng = read_betas(beta, slope), as_generator(seed)
    # Each β has its encoders, and is then scored with what every start found at every other β.
    shape = 4, len(betas), max(max(n_x, n_y) * n_clusters, len(betas))
    check_dense("The bottleneck", shape, "Use fewer values of beta, or lower n_clusters=")
    rate, relevance = _blahut_arimoto(table.to_dense() / table.total, betas, n_clusters, rng)
    check_all_modes(sums, "The relevance")
    return curve_dataset(betas, rate, relevance, slope)


def curve_dataset(
    betas: np.ndarray, rate: np.ndarray, relevance: np.ndarray, slope: float
) -> xr.Dataset:
    """Label a bottleneck curve."""
    axes = [Alphabet("beta", pd.Index(betas))]
    return dataset(
        labelled(rate, axes, "rate", "I(U;X)", "nat"),
        labelled(relevance, axes, "relevance", "I(U;Y)", "nat"),
        scalar(slope, "local_slope", "σ₁²"),
    )


def read_betas(beta: Any, slope: float) -> np.ndarray:
    """Read one β or several, or choose them for a curve whose local slope is σ₁²."""
    if beta is None:  # most of the curve lies just past the first transition, near 1/σ₁²
        multiples = np.append(np.geomspace(0.4, 4, 75, endpoint=False), np.geomspace(4, 4000, 25))
        return multiples / max(slope, 1e-12)
    return read_numbers("beta", beta, positive=True)


def _information(chain: Chain) -> list[float]:
    """Return I(U;X), I(U;Y) and I(U;V)."""
    sides = chain.fit.sides
    amounts = [sides[i].marginal @ _divergence(chain.tilts(0, i)).mean(axis=1) for i in (0, 1)]
    # P(u,v) depends on the products uᵢvᵢ alone, which are as many as the values of U.
    coupling = chain.epsilon[1] * all_signs(chain.n_modes) @ chain.slopes(0, 1)
    return [*amounts, _divergence(coupling).mean()]


def _divergence(tilts: np.ndarray) -> np.ndarray:
    """Return (1 + t) log(1 + t) − t, whose mean is a KL divergence since that of t is zero."""
    return (1 + tilts) * np.log1p(tilts, out=np.zeros(tilts.shape), where=tilts > -1) - tilts


def _blahut_arimoto(
    p: np.ndarray, betas: np.ndarray, n_clusters: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return I(U;X) and I(U;Y) of the best U found for each β. `p` has no empty row."""
    # Starting from U = X finds the solutions that no path from the origin leads to.
    sharp = np.eye(n_clusters)[np.arange(len(p)) % n_clusters]
    blurred = rng.dirichlet(np.full(n_clusters, 0.3), (_RANDOM_STARTS, len(p)))
    starts = 0.999 * np.concatenate([sharp[None], blurred]) + 0.001 / n_clusters
    found = [_iterate(p, np.repeat(start[None], len(betas), axis=0), betas) for start in starts]
    rate, relevance = np.hstack([np.zeros((2, 1)), *found])  # a constant U is a candidate too
    best = np.argmax(betas[:, None] * relevance - rate, axis=1)
    return rate[best], relevance[best]


def _iterate(p: np.ndarray, encoders: np.ndarray, betas: np.ndarray) -> np.ndarray:
    """Improve the encoders P(u|x), over (β, x, u), until each one's objective stops changing."""
    px = p.sum(axis=1)
    py_given_x = p / px[:, None]
    amounts = np.zeros((2, len(betas)))
    active, objective = np.arange(len(betas)), np.full(len(betas), np.inf)
    for _ in range(_MOST_STEPS // _STEPS_PER_CHECK):
        beta = betas[active]
        for _ in range(_STEPS_PER_CHECK):
            log_pu = np.log(px @ encoders + _TINY)[:, None, :]
            fit = py_given_x @ (np.log(p.T @ encoders + _TINY) - log_pu)
            encoders = normalised_exp(log_pu + beta[:, None, None] * fit)
        rate, relevance = amounts[:, active] = _amounts(p, encoders)
        previous, objective = objective, relevance - rate / beta
        moving = np.abs(objective - previous) * beta > _CONVERGED
        active, encoders, objective = active[moving], encoders[moving], objective[moving]
        if not moving.any():
            break
    return amounts


def _amounts(p: np.ndarray, encoders: np.ndarray) -> np.ndarray:
    px, py = p.sum(axis=1), p.sum(axis=0)
    u_entropy = entropy(px @ encoders, axis=1)
    rate = u_entropy - entropy(encoders, axis=2) @ px
    relevance = u_entropy + entropy(py) - entropy(p.T @ encoders, axis=1).sum(axis=1)
    return np.maximum([rate, relevance], 0)
