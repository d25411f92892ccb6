"""How finely a sample knows its modes, which is where ``tol="sampling"`` stops."""

from typing import NamedTuple

import numpy as np

# A mode is clear of the noise if it is this far above the edge of the noise, which itself varies.
_CLEAR = 1.15
# Real counts vary more than those of independent records. Past this factor in their standard
# deviation, what the modes leave is taken for more modes, and not for noise.
_MOST_OVERDISPERSION = 2
# The σ of a mode in the noise may fall short by this share of its sampling error.
_WELL_WITHIN = 0.25


class Noise(NamedTuple):
    """A matrix of this `shape` and squared norm, from `n` records.

    The σ of noise lie round `centre`, and `inertia` is measured from there.
    """

    inertia: float
    shape: tuple[int, int]
    n: float
    centre: float = 0.0

    def allowance(self, sigma: np.ndarray, is_krylov: bool) -> np.ndarray:
        """Return the residual that each of the top modes may have: 0 if it is clear of the noise.

        An entry of the matrix, like a σ, has a sampling error of about 1/√n. The `spread` of what
        the top modes leave shows where it is less, as under a penalty, or more.
        """
        heights, free = sigma - self.centre, np.maximum(np.subtract(self.shape, len(sigma)), 1.0)
        spread = np.sqrt(max(self.inertia - heights @ heights, 0) / free.prod())
        edge = min(spread, _MOST_OVERDISPERSION / np.sqrt(self.n)) * np.sqrt(free).sum()
        shortfall = _WELL_WITHIN * min(spread, 1 / np.sqrt(self.n))
        # In a flat spectrum, ACE's σ fall short by about their residual. After m steps, Lanczos'
        # fall short by edge / m², with residuals of 1.5 edge / m^1.5.
        residual = 1.5 * edge**0.25 * shortfall**0.75 if is_krylov else shortfall
        return np.where(heights < _CLEAR * edge, residual, 0)
