"""Say when a σ or an amount of information is mostly what independent data would show too."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from ..core.deferred import scipy
from ..core.messages import ApproximationWarning, warn
from ..inputs.sample import Sample
from ..solvers.noise import SamplingNoise
from .sides import Side
from .spaces import Space

# A first mode this strong is overwhelming, unless chance would come near it.
_OVERWHELMING = 0.95
# Less information than this is exact independence, which claims nothing.
_NOTHING = 1e-14
_REMEDY = "Use more records or fewer labels or features, or test it with mp.independence_test."


class Chance(NamedTuple):
    """Independent variables with `p` and `q` features, in `n` records. All three may be arrays.

    One rule serves every method: information is mostly noise if chance gives half of it, or if it
    is within two standard deviations of chance. A σ is judged by its information, −½ log(1 − σ²).
    """

    p: Any
    q: Any
    n: Any

    @classmethod
    def of(
        cls,
        sample: Sample | None,
        total: float,
        p: int,
        q: int,
        n_controls: int = 0,
        *,
        n_cells: float = 0,
    ) -> Self | None:
        """Take the effective size of a sample. An exact distribution has none, and gives None.

        Whole weights are the counts of a table in long form, if each of the records can have one
        of the `n_cells` to itself.
        """
        if sample is None or not sample.n_records or not p * q:
            return None
        squares = sample.sum_squared_weights
        if not (squares and np.isfinite(squares)):
            n = float(sample.n_records)
        elif total % 1 == squares % 1 == 0 and sample.n_records <= min(total, n_cells):
            n = total
        else:
            n = sample.size(total, "effective")
        return cls(p, q, max(n - n_controls, 2))

    @property
    def inertia(self) -> Any:
        """The mean of Σσ²."""
        return self.p * self.q / np.maximum(self.n - 1, 1)

    @property
    def sigma(self) -> Any:
        """About σ₁: the upper edge of Wachter's law, or for few features the root of `inertia`."""
        a, b = (np.minimum(rank / np.maximum(self.n - 1, 1), 1) for rank in (self.p, self.q))
        edge = np.where(a + b < 1, np.sqrt(a * (1 - b)) + np.sqrt(b * (1 - a)), 1)
        return np.minimum(edge, np.sqrt(self.inertia))

    @property
    def gaussian_information(self) -> float:
        """The mean of −½Σ log(1 − σ²), from the beta factors of Wilks's Λ."""
        if self.p + self.q > self.n - 1:
            return np.inf
        spare, digamma = self.n - 1 - np.arange(self.p), scipy.special.digamma
        return float(np.sum(digamma(spare / 2) - digamma((spare - self.q) / 2)) / 2)

    def explains_sigma(self, sigma: Any) -> Any:
        """Say whether a σ₁ is mostly noise."""
        return self._explains(_information(sigma), _information(self.sigma))

    def explains_inertia(self, inertia: float) -> bool:
        """Say whether a Σσ² is mostly noise."""
        return bool(self._explains(inertia, self.inertia))

    def describe(self, sigma: float | None, inertia: float | None) -> dict[str, str]:
        """Give the line of a repr, if σ₁ or else the total inertia is mostly noise."""
        if sigma is not None and self.explains_sigma(sigma):
            what, typical = "σ₁", self.sigma
        elif inertia is not None and self.explains_inertia(inertia):
            what, typical = "the total inertia", self.inertia
        else:
            return {}
        return {"noise": f"{what} is mostly noise: independent data would give about {typical:.2g}"}

    def check_sigma(self, what: str, sigma: float) -> None:
        """Warn if a result rests on modes whose σ₁ is mostly noise."""
        if self.explains_sigma(sigma):
            self._warn(what, f"σ₁ is {sigma:.2g}", self.sigma)

    def check_inertia(self, what: str, inertia: float) -> None:
        """Warn if a result rests on a Σσ² that is mostly noise."""
        if self.explains_inertia(inertia):
            self._warn(what, f"½Σσ² is {inertia / 2:.2g} nats", self.inertia / 2)

    def check_gaussian(self, what: str, spectrum: np.ndarray) -> None:
        """Warn if a result rests on a Gaussian pair whose information is mostly noise."""
        if spectrum[0] >= _OVERWHELMING and not self.explains_sigma(spectrum[0]):
            return
        found, typical = _information(spectrum).sum(), self.gaussian_information
        if self._explains(found, typical):
            self._warn(what, f"the information is {found:.2g} nats", typical)

    def _explains(self, found: Any, typical: Any) -> Any:
        relative_spread = np.sqrt(2 / np.maximum(self.p * self.q, 1))  # that of χ²
        return (found > _NOTHING) & (found <= typical * np.maximum(2, 1 + 2 * relative_spread))

    def _warn(self, what: str, found: str, typical: float) -> None:
        warn(
            f"{what} is mostly noise: {found}, and {self.n:,.0f} records of independent variables "
            f"would give about {typical:.2g}. {_REMEDY}",
            ApproximationWarning,
        )


def effective_size(sums: Any) -> float | None:
    """Return the number of independent records that some sums are worth, if that is known."""
    chance = Chance.of(sums.sample, sums.total, 1, 1, n_cells=math.inf)
    return None if chance is None else chance.n


def noise_of(matrix: Any, spaces: Sequence[Space], sums: Any) -> Callable[[], SamplingNoise]:
    """Return what measures the noise in a matrix between two spaces, which takes a pass over it."""

    def measure() -> SamplingNoise:
        n = effective_size(sums) or matrix.cost  # each cell holds one record at least
        return SamplingNoise(matrix.inertias()[0].sum(), [space.variances for space in spaces], n)

    return measure


def count_cells(sides: Iterable[Side]) -> int:
    """Return the number of combinations of labels. Quantities have no cells."""
    return math.prod(0 if side.is_smooth else len(side.alphabet) for side in sides)


def _information(sigma: Any) -> Any:
    with np.errstate(divide="ignore"):
        return -np.log1p(-(np.minimum(sigma, 1) ** 2)) / 2
