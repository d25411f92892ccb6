"""Wyner's common variable W, on plain arrays."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from ..core.messages import ApproximationWarning, warn
from ..core.options import fits_dense
from ..fit.modes import ModesFit
from ..fit.tables import plain_modes
from ..labels.alphabet import Alphabet
from ..results.sources import as_plain_fit
from . import states
from .groups import Groups
from .numerics import log
from .results import rounded_down

# Finding every mode takes a dense SVD, which is a few seconds at this size.
_MOST_MODES = 2_000

_ZERO_SIGMA = 1e-12


@dataclass(frozen=True, eq=False)
class CommonVariable:
    """The W of a fit's features, with these `sigma` for its first modes."""

    fit: ModesFit
    sigma: np.ndarray

    @classmethod
    def of(cls, modes: Any, n_modes: int | None) -> Self:
        """Take `n_modes` modes or, by default, all that the table has."""
        fit = as_plain_fit(modes, "Common information")
        n_all, joint = most_modes(fit), fit.joint
        if n_modes is None and fit.n_modes < n_all:
            if joint is not None and n_all <= _MOST_MODES and fits_dense(5, *joint.table.shape):
                fit = plain_modes(joint, n_all)
            else:
                warn(
                    f"Only {fit.n_modes} of the {n_all:,} modes are known, so this is a lower "
                    f"bound on the local common information. Pass n_modes={fit.n_modes} to "
                    "describe the joint cut to those modes.",
                    ApproximationWarning,
                )
        sigma = fit.sigma[: fit.count_leading(n_modes)]
        return cls(fit, np.where(sigma > _ZERO_SIGMA, sigma, 0))

    @property
    def value(self) -> float:
        """ν = Σσᵢ."""
        return float(self.sigma.sum())

    @property
    def max_scale(self) -> float:
        """The most that every σ can be multiplied by, with no probability negative."""
        if not self.value:
            return np.inf
        largest = max(np.abs(self.features(axis)[:, self.sigma > 0]).max() for axis in (0, 1))
        return float(largest**-2) / self.value

    @property
    def exists(self) -> bool:
        """Whether no probability is negative."""
        return self.max_scale >= 1 - 1e-12

    def require_w(self) -> None:
        """Refuse a dependence that is too strong for W to exist."""
        if not self.exists:
            raise ValueError(
                f"The dependence is too strong for W to exist: ν = {self.value:.4g} makes a "
                f"probability negative, and {rounded_down(self.value * self.max_scale)} is the "
                "largest ν that would do. Use fewer modes with n_modes=, or weaken the table with "
                f"mp.local.scale_dependence(joint, {rounded_down(self.max_scale)})."
            )

    @property
    def shares(self) -> np.ndarray:
        """Each mode's share of ν."""
        return (
            self.sigma / self.value if self.value else np.full(len(self.sigma), 1 / len(self.sigma))
        )

    @property
    def prior(self) -> np.ndarray:
        """P(w)."""
        return np.repeat(self.shares / 2, 2)

    @property
    def w_axis(self) -> Alphabet:
        """The values of W."""
        return Alphabet("w", pd.Index(both_signs(np.arange(1, len(self.sigma) + 1))))

    def features(self, axis: int) -> np.ndarray:
        """Return f or g."""
        return self.fit.sides[axis].features[:, : len(self.sigma)]

    def tilts(self, axis: int) -> np.ndarray:
        """Return P(symbol | w) / P(symbol) − 1, over (symbol, w)."""
        # A value of W that never occurs may have any distribution, so it gets the marginal.
        return np.sqrt(self.value) * both_signs(self.features(axis) * (self.sigma > 0))

    def conditional(self, axis: int) -> np.ndarray:
        """Return P(symbol | w), over (w, symbol)."""
        return self.fit.sides[axis].marginal * np.maximum(1 + self.tilts(axis).T, 0)

    def sums(self, data: Groups) -> np.ndarray:
        """Return each group's sum of f + g."""
        return np.sum([data.counts[axis] @ self.features(axis) for axis in data.codes], axis=0)

    def evidence(self, data: Groups) -> np.ndarray:
        """Return each group's local log-likelihood of each w."""
        return np.sqrt(self.value) * both_signs(self.sums(data))

    def exact_posterior(self, data: Groups) -> np.ndarray:
        """Return P(w | group)."""
        parts = (states.log_likelihoods(data.counts[i], self.tilts(i)) for i in data.codes)
        return states.posterior_of(sum(parts, log(self.prior)))

    def local_posterior(self, data: Groups) -> np.ndarray:
        """Return the closed form of P(w | group), as an exponential."""
        return states.posterior_of(log(self.prior) + self.evidence(data))


def most_modes(fit: ModesFit) -> int:
    """Return the number of modes that a fit's table has."""
    return min(int(np.count_nonzero(side.marginal)) for side in fit.sides) - 1


def both_signs(by_mode: np.ndarray) -> np.ndarray:
    """Turn a last axis over the modes into one over w = 1, −1, 2, −2, …."""
    return np.stack([by_mode, -by_mode], axis=-1).reshape(*by_mode.shape[:-1], -1)
