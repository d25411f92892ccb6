"""The normal distribution that matches a density round its mode."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

_MOST_STEPS = 200
# A whitened curvature below this is flat, or bends the wrong way.
_FLAT = 0.1
_MOST_SHIFT = 1.0  # of the mean from the mode, in standard deviations of each coordinate

# Returns a negative log-density, and its gradient.
Loss = Callable[[np.ndarray], tuple[float, np.ndarray]]


class Peak(NamedTuple):
    """A mode, and a root of the covariance round it. `mean` is corrected for skewness.

    It `is_clear` if the density falls, and curves steadily, in every direction from the mode.
    """

    mode: np.ndarray
    root: np.ndarray
    mean: np.ndarray
    is_clear: bool


def find_peak(loss: Loss, start: np.ndarray, rounds: int = 1) -> Peak:
    """Climb from `start`, in coordinates that the curvature whitens, until the peak is clear."""
    with np.errstate(all="ignore"):
        peak = _survey(loss, start, np.eye(len(start)), 1e-5)
        for _ in range(rounds):
            # Steps of a standard deviation see the posterior's width, even past a kink in a prior.
            peak = _survey(loss, _climb(loss, peak.mode, peak.root), peak.root, 1)
            if peak.is_clear:
                break
    return peak


def symmetric(root: np.ndarray) -> np.ndarray:
    """Return the root that keeps each coordinate near one variable, which suits diagonal tuning."""
    spread = np.linalg.norm(root, axis=1, keepdims=True)
    axes, sizes, _ = np.linalg.svd(root / spread)
    return spread * (axes * sizes @ axes.T)


def _climb(loss: Loss, start: np.ndarray, root: np.ndarray) -> np.ndarray:
    def whitened(steps: np.ndarray) -> tuple[float, np.ndarray]:
        value, slope = loss(start + root @ steps)
        return (value, slope @ root) if np.isfinite(value + slope.sum()) else (1e300, 0 * steps)

    options = {"maxiter": _MOST_STEPS, "gtol": 0.02, "ftol": 0}
    best = minimize(whitened, np.zeros(len(start)), jac=True, method="L-BFGS-B", options=options)
    return start + root @ best.x


def _survey(loss: Loss, centre: np.ndarray, root: np.ndarray, step: float) -> Peak:
    """Measure the curvature by the gradients a `step` either way along each column of `root`."""
    value, slope = loss(centre)
    values, slopes = zip(
        *(loss(centre + way) for way in step * np.vstack([root.T, -root.T])), strict=True
    )
    ahead, behind = np.split(np.array(slopes) @ root, 2)
    hessian = (ahead - behind) / (2 * step)
    if not np.isfinite(hessian).all():
        raise FloatingPointError("The density is not finite around its mode.")
    curvatures, axes = np.linalg.eigh((hessian + hessian.T) / 2)
    # Where the density is flat or curves the wrong way, the scale stays about as it was.
    turn = axes / np.sqrt(np.maximum(np.abs(curvatures), _FLAT))
    # The mean is where the gradient vanishes on average. Each axis adds its bend to that average.
    bends = np.sum((ahead + behind) / 2 - slope @ root, axis=0)
    root, shift = root @ turn, root @ turn @ (turn.T @ bends)
    limit = _MOST_SHIFT * np.linalg.norm(root, axis=1)
    shift /= max(np.max(np.abs(shift) / limit), 1)
    is_top = np.isfinite(value) and not np.any(np.array(values) < value)
    is_as_before = curvatures[0] > _FLAT and curvatures[-1] < 1 / _FLAT
    return Peak(centre, root, centre - shift, is_top and is_as_before)
