"""How finely a sample knows its modes, which is where ``tol="sampling"`` stops."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

# A mode is clear of the noise if it is above its edge by this share of the width of its spectrum.
_CLEAR = 0.15
# Real counts vary more than those of independent records. Past this factor in their standard
# deviation, what the modes leave is taken for more modes, and not for noise.
_MOST_OVERDISPERSION = 1.5
# The σ of a mode in the noise may fall short by at most this share of its sampling error.
_WELL_WITHIN = 0.5


@dataclass(frozen=True, eq=False)
class SamplingNoise:
    """A matrix from `n` records, whose squared norm is `inertia`.

    Were the variables independent, an entry's variance would be 1/n times the `variances` of its
    row and its column, which are 1 without a penalty. The σ of such noise lie round `centre`, from
    which the inertia is measured too.
    """

    inertia: float
    variances: Sequence[np.ndarray]
    n: float
    centre: float = 0.0

    def allowance(self, sigma: np.ndarray, is_krylov: bool) -> np.ndarray:
        """Return the residual that each top mode may have, or 0 if it is clear of the noise."""
        (x, y), heights = self.variances, sigma - self.centre
        by_chance = x.sum() * y.sum() / self.n
        spread = np.sqrt(max(self.inertia - heights @ heights, 0) / by_chance)
        # The σ of noise lie in a band whose width is about twice the lesser of these.
        reach = [np.sqrt(by_chance) * np.linalg.norm(side) / side.sum() for side in (x, y)]
        edge, width = min(spread, _MOST_OVERDISPERSION) * np.array([self.edge, 2 * min(reach)])
        shortfall = _WELL_WITHIN * min(spread, 1) * np.sqrt(by_chance / len(x) / len(y))
        # In a flat spectrum, ACE's σ fall short by about their residual. After m steps, Lanczos'
        # fall short by width / m², with residuals of 1.5 width / m^1.5.
        residual = 1.5 * width**0.25 * shortfall**0.75 if is_krylov else shortfall
        return np.where(heights < edge + _CLEAR * width, residual, 0)

    @cached_property
    def edge(self) -> float:
        """The σ₁ of such noise, which is (√rows + √columns) / √n for equal variances.

        By the equations of a large random matrix's resolvent, n σ₁² is the least u / (s t) for
        which Σ vs / (1 - vs) over the rows and Σ vt / (1 - vt) over the columns both equal u.
        """
        u = np.geomspace(1, sum(map(len, self.variances)), 500)
        s, t = (_solve_resolvent(side, u) for side in self.variances)
        return float(np.sqrt(np.min(u / (s * t)) / self.n))


def _solve_resolvent(variances: np.ndarray, u: np.ndarray) -> np.ndarray:
    """Return the s for which Σ vs / (1 - vs) equals each `u`."""
    # The sum is nearly proportional to its largest term, so a coarse grid of that term will do.
    terms, largest = np.geomspace(1 / len(variances), u[-1], 24), variances.max()
    sums = [np.sum(variances / (largest * (1 + 1 / term) - variances)) for term in terms]
    term = np.exp(np.interp(np.log(u), np.log(sums), np.log(terms)))
    return term / (1 + term) / largest
