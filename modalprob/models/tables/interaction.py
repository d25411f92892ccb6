"""Point estimates for tables that have layers, or cells that are left out.

The modes of such a table are too rough a start: the likelihood has several maxima, and the nearest
need not be the best. So the likelihood itself is maximised, from the modes and from other starts.
A small ridge penalty keeps the estimates finite where cells are empty.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space
from scipy.special import log_softmax

from ...core.arrays import ratio
from ...local.moments import minimise
from .identification import indicators

# Added to the logit of a cell that is left out. Unlike −∞, it leaves every gradient finite.
NEVER = -200.0
_RIDGE = 0.25  # as a normal prior with sd 2 would be
_MOST_STEPS = 500
_STARTS = 8
# A larger table is fitted from its modes alone. The cells left out then matter less.
_MOST_CELLS_FOR_STARTS = 10_000

# From parameters to the log-odds over (layer, x, y), and to a function that takes the loss's slope
# in those, and returns a penalty and the slope of both in the parameters.
OddsMap = Callable[
    [np.ndarray], tuple[np.ndarray, Callable[[np.ndarray], tuple[float, np.ndarray]]]
]


class Estimate(NamedTuple):
    """The association over (layer, x, y), and the intercepts over (layer, y)."""

    log_odds: np.ndarray
    intercept: np.ndarray

    def expected(self, counts: np.ndarray, modelled: np.ndarray) -> np.ndarray:
        """Return the fitted counts, and what the other cells would hold."""
        odds = np.exp(log_softmax(self.log_odds + self.intercept[:, None], axis=2))
        return odds * ratio(*(np.sum(v * modelled, axis=2, keepdims=True) for v in (counts, odds)))


def margins(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the marginals of x and y, with the layers pooled."""
    return counts.sum(axis=(0, 2)) / counts.sum(), counts.sum(axis=(0, 1)) / counts.sum()


def independence(counts: np.ndarray) -> np.ndarray:
    """Return the counts that have each layer's margins, and no association."""
    rows, columns = counts.sum(axis=2, keepdims=True), counts.sum(axis=1, keepdims=True)
    return ratio(rows * columns, rows.sum(axis=1, keepdims=True))


def residuals(counts: np.ndarray, modelled: np.ndarray, estimate: Estimate) -> np.ndarray:
    """Return each layer's residual CDM, weighted by the square root of the layer's share."""
    excess, sizes = (counts - estimate.expected(counts, modelled)) * modelled, counts.sum((1, 2))
    return excess / np.sqrt(np.multiply.outer(sizes * sizes.sum(), np.outer(*margins(counts))))


def shared_scores(
    counts: np.ndarray, modelled: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, Estimate]:
    """Return k orthonormal scores of x and of y, and their strengths over (layer, mode)."""
    roots = [np.sqrt(p)[:, None] for p in margins(counts)]
    shares = counts.sum((1, 2)) / counts.sum()
    cuts, scale = np.cumsum(counts.shape[1:]), np.sqrt(shares)[:, None]

    def term(parameters: np.ndarray) -> tuple[np.ndarray, Callable[..., tuple[float, np.ndarray]]]:
        u, v, phi = np.split(parameters.reshape(-1, k), cuts)
        f, g, phi = u / roots[0], v / roots[1], phi / scale

        def back(slope: np.ndarray) -> tuple[float, np.ndarray]:
            by_f, by_g, ridge = slope @ g, slope.mT @ f, _RIDGE / counts.sum()
            by_u, by_v = np.sum(by_f * phi[:, None], 0), np.sum(by_g * phi[:, None], 0)
            slopes = by_u / roots[0], by_v / roots[1]
            penalty = ridge * np.sum(phi**2) / 2
            for vectors, root, own in zip((u, v), roots, slopes, strict=True):
                with_root = np.hstack([root, vectors])  # the penalty keeps these orthonormal
                excess = with_root.T @ with_root - np.eye(k + 1)
                penalty += np.sum(excess**2) / 4
                own += with_root @ excess[:, 1:]
            return penalty, np.vstack([*slopes, (np.sum(f * by_f, axis=1) + ridge * phi) / scale])

        return f * phi[:, None] @ g.T, back

    cdms = residuals(counts, modelled, _independent(counts, modelled))
    left = np.linalg.svd(np.hstack(list(cdms)), full_matrices=False)[0][:, :k]
    right = np.linalg.svd(np.vstack(list(cdms)), full_matrices=False)[2][:k].T
    pairs, rng = [(left, right)], np.random.default_rng(0)
    for _ in range(_STARTS - 1 if counts.size <= _MOST_CELLS_FOR_STARTS else 0):
        u, v = (_orthonormal(rng.standard_normal((len(root), k)), root) for root in roots)
        pairs.append((u, v))
    starts = [np.vstack([u, v, np.sum(u * (cdms @ v), axis=1)]) for u, v in pairs]
    best, intercept = _maximise(counts, modelled, term, starts)

    u, v, phi = np.split(best.reshape(-1, k), cuts)
    f, g = (_orthonormal(vectors, r) / r for vectors, r in zip((u, v), roots, strict=True))
    phi = phi / scale
    order = np.argsort(-(shares @ phi**2))
    f, g, phi = f[:, order], g[:, order], phi[:, order]
    x_signs = np.where(f[np.abs(f).argmax(axis=0), np.arange(k)] < 0, -1, 1)
    signs = np.where(shares @ phi < 0, -1, 1)
    f, g, phi = f * x_signs, g * x_signs * signs, phi * signs
    return f, g, phi, Estimate(f * phi[:, None] @ g.T, intercept)


def pattern_basis(counts: np.ndarray, modelled: np.ndarray) -> np.ndarray:
    """Return an orthonormal basis of the modelled cells' interactions, over (cell, number)."""
    used, root = modelled.any(axis=0).ravel(), np.sqrt(np.outer(*margins(counts))).reshape(-1, 1)
    vectors = null_space((root * indicators(counts.shape[1:]).toarray())[used].T)
    basis = np.zeros((len(used), vectors.shape[1]))
    basis[used] = vectors / root[used]
    return basis


def shared_pattern(
    counts: np.ndarray, modelled: np.ndarray, basis: np.ndarray
) -> tuple[np.ndarray, np.ndarray, Estimate]:
    """Return one pattern's coordinates, and the layers' strengths, whose product is 1."""
    size, ridge = basis.shape[1], _RIDGE / counts.sum()

    def term(parameters: np.ndarray) -> tuple[np.ndarray, Callable[..., tuple[float, np.ndarray]]]:
        logs = parameters[size:]
        pattern, strengths = basis @ parameters[:size], np.exp(logs - logs.mean())

        def back(slope: np.ndarray) -> tuple[float, np.ndarray]:
            slope = strengths[:, None] * slope.reshape(len(counts), -1)
            by_log = slope @ pattern
            slopes = np.append(slope.sum(axis=0) @ basis, by_log - by_log.mean())
            return ridge * parameters @ parameters / 2, slopes + ridge * parameters

        return np.outer(strengths, pattern).reshape(counts.shape), back

    best, intercept = _maximise(counts, modelled, term, [np.zeros(size + len(counts))])
    return best[:size], np.exp(best[size:] - best[size:].mean()), Estimate(term(best)[0], intercept)


def _independent(counts: np.ndarray, modelled: np.ndarray) -> Estimate:
    """Fit the modelled cells with no association."""
    none = np.zeros(counts.shape)
    _, intercept = _maximise(counts, modelled, lambda p: (none, lambda _: (0, p)), [np.zeros(0)])
    return Estimate(none, intercept)


def _maximise(
    counts: np.ndarray, modelled: np.ndarray, term: OddsMap, starts: Sequence[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the best parameters of a term, and the intercepts."""
    p, size, ridge = counts * modelled / counts.sum(), starts[0].size, _RIDGE / counts.sum() / 25
    # Half a record keeps an empty column finite. In these units the curvature is about 1.
    columns = p.sum(axis=1) + 0.5 / counts.sum()
    base, unit = np.log(columns)[:, None] + NEVER * ~modelled, np.sqrt(columns)

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        (log_odds, back), shifts = term(flat[:size]), flat[size:].reshape(unit.shape) / unit
        logs = log_softmax(log_odds + base + shifts[:, None], axis=2)
        slope = p.sum(axis=2, keepdims=True) * np.exp(logs) - p
        penalty, slopes = back(slope)
        value = penalty + ridge * np.sum(shifts**2) / 2 - np.sum(p * logs)
        return value, np.append(slopes, (slope.sum(axis=1) + ridge * shifts) / unit)

    tolerance = 1e-3 / np.sqrt(counts.sum())
    ends = [minimise(loss, np.append(s, 0 * unit), tolerance, _MOST_STEPS) for s in starts]
    best = min(ends, key=lambda flat: loss(flat)[0])
    return best[:size], np.log(columns) + best[size:].reshape(unit.shape) / unit


def _orthonormal(vectors: np.ndarray, root: np.ndarray) -> np.ndarray:
    """Make vectors orthonormal, and orthogonal to the root of a marginal, keeping their signs."""
    basis, mix = np.linalg.qr(np.hstack([root, vectors]))
    return (basis * np.where(np.diag(mix) < 0, -1, 1))[:, 1:]
