"""The exact error exponent of a test that sees only the means of some features."""

import numpy as np

from .numerics import log

_EDGE = 1e-9


def exponent_from_means(first: np.ndarray, second: np.ndarray, features: np.ndarray) -> float:
    """Return min over s of max(I₁(s), I₂(s)), where Iⱼ is Cramér's rate function under Qⱼ.

    By duality that is the maximum over λ and θ of −λ Λ₁(θ/λ) − (1 − λ) Λ₂(−θ/(1 − λ)), with Λⱼ the
    cumulant generating function. That is concave, so the maximum found is the only one.
    """
    from scipy.optimize import minimize
    from scipy.special import logsumexp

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
            cumulant = logsumexp(log_q + tilt)
            tilted = np.exp(log_q + tilt - cumulant)
            value += share * cumulant
            gradient += sign * np.append(cumulant - tilted @ tilt, size * tilted @ features)
        return value / size**2, gradient / size**2  # of order 1, however weak the signal

    bounds = [(_EDGE, 1 - _EDGE)] + [(-1e4 / size, 1e4 / size)] * len(gap)
    start = np.append(0.5, gap / size / 4)
    options = {"ftol": 1e-15, "gtol": 1e-10}
    best = minimize(loss, start, jac=True, bounds=bounds, method="L-BFGS-B", options=options)
    exponent = max(-best.fun * size**2, 0.0)
    # No rate that is finite passes that of the rarest symbol: beyond it, the test cannot err.
    rarest = min(first[first > 0].min(), second[second > 0].min())
    return np.inf if exponent > 1e-6 - np.log(rarest) else exponent
