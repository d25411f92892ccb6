"""Local Wyner common information, and the variable W behind it (Proposition 38)."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..core.arguments import Seed, as_generator
from ..core.display import Described, Description
from ..core.messages import ApproximationWarning, plural, warn
from ..core.options import check_dense, fits_dense
from ..fit.tables import plain_modes
from ..labels.alphabet import Alphabet, axis_of, labelled, mode_axis, numbered
from ..results.modes import Modes
from ..sums.cdm import ratio
from . import states
from .groups import Groups, read_groups
from .numerics import entropy, log
from .results import TOLERANCE, as_modes, dataset, relative_gap, rms_gap, rounded_down, verdict
from .simulation import check_size, draw_tilted, simulated

# Finding every mode takes a dense SVD, which is a few seconds at this size.
_MOST_MODES = 2_000
_ZERO_SIGMA = 1e-12


def common_information(modes: Any, *, n_modes: int | None = None) -> "CommonInformation":
    """Return ν = Σσᵢ: about the least information in a W that makes X and Y independent.

    Parameters
    ----------
    modes : Modes, Joint or table
    n_modes : int, optional
        Describe the joint cut to this many modes. By default all of the table's modes count,
        whether or not they were kept.

    Returns
    -------
    CommonInformation

    Warns
    -----
    ApproximationWarning
        If the modes that were not kept cannot be found, so that ν is only a lower bound: the table
        was not saved with them, or both variables have more than 2,000 symbols.

    Examples
    --------
    >>> common = mp.local.common_information(mp.datasets.caith())
    >>> round(common.value, 3), common.exists, round(common.max_scale, 3)
    (0.649, False, 0.095)
    """
    modes = as_modes(modes, "Common information")
    n_all = _most_modes(modes)
    if n_modes is None and modes.n_modes < n_all:
        joint = modes.joint
        if joint is not None and n_all <= _MOST_MODES and fits_dense(5, *joint.shape):
            modes = plain_modes(joint, n_all)
        else:
            warn(
                f"Only {modes.n_modes} of the {n_all:,} modes are known, so this is a lower bound "
                f"on the local common information. Pass n_modes={modes.n_modes} to describe the "
                "joint cut to those modes.",
                ApproximationWarning,
            )
    k = modes._some_modes(n_modes, least=1)
    return CommonInformation(modes, np.where(modes._sigma > _ZERO_SIGMA, modes._sigma, 0)[:k])


def _most_modes(modes: Modes) -> int:
    return min(int(np.count_nonzero(side.marginal)) for side in modes._sides) - 1


@dataclass(frozen=True, eq=False, repr=False)
class CommonInformation(Described):
    """The local Wyner common information, from `common_information`.

    W takes the values ±1 … ±k, with P(w) = σ_|w| / 2ν and P(x|w) = P(x)(1 + sign(w) √ν f_|w|(x)),
    and likewise y with g. Given W, X and Y are independent, and the mixture is the joint. That
    needs weak dependence: see `exists`.
    """

    _modes: Modes
    _sigma: np.ndarray

    @property
    def value(self) -> float:
        """ν = Σσᵢ, in nats."""
        return float(self._sigma.sum())

    @property
    def n_modes(self) -> int:
        """The number of modes summed."""
        return len(self._sigma)

    @property
    def complete(self) -> bool:
        """Whether those are all of the table's modes. If not, its ν is at least `value`."""
        return self.n_modes == _most_modes(self._modes)

    @property
    def share(self) -> xr.DataArray:
        """Each mode's share of ν."""
        return labelled(self._shares, [mode_axis(self.n_modes)], "share", "share of ν")

    @property
    def bounds(self) -> tuple[float, float]:
        """Hard bounds on the table's exact common information: I(X;Y) and min(H(X), H(Y)).

        The first is 0 if the modes were saved without their table.
        """
        joint = self._modes.joint
        upper = min(float(entropy(side.marginal)) for side in self._modes._sides)
        return 0.0 if joint is None else min(joint._table.mutual_information(), upper), upper

    @property
    def max_scale(self) -> float:
        """The largest `scale_dependence` at which W exists."""
        return self._max_value(self._sigma > 0) / self.value if self.value else np.inf

    @property
    def exists(self) -> bool:
        """Whether P(x|w) and P(y|w) are distributions, which takes √ν max(|f|, |g|) ≤ 1."""
        return self.max_scale >= 1 - 1e-12

    @cached_property
    def information(self) -> float:
        """I(W; X,Y), exactly, or NaN if there is no W. With all modes it is an upper bound too."""
        if not self.exists:
            return np.nan
        x, y = self._conditional(0), self._conditional(1)
        check_dense("The mixture", (x.shape[1], y.shape[1]), "Prune rare symbols")
        given_w = self._prior @ (entropy(x, axis=1) + entropy(y, axis=1))
        return max(float(entropy(x.T * self._prior @ y) - given_w), 0.0)

    @property
    def applies(self) -> bool:
        """Whether W exists, and `value` is within 10% of its `information`."""
        return self.exists and bool(relative_gap(self.value, self.information) <= TOLERANCE)

    @property
    def pw(self) -> xr.DataArray:
        """P(w)."""
        self._require_w()
        return labelled(self._prior, [self._w_axis], "pw", "probability")

    def conditional(self, variable: str) -> xr.DataArray:
        """Return P(x|w) or P(y|w), over (``w``, `variable`), for a dimension's name, "x" or "y"."""
        self._require_w()
        axis = axis_of(variable, self._modes.dims)
        axes = self._w_axis, self._modes._alphabets[axis].avoiding({"w"}, "xy"[axis])
        name = f"p{'xy'[axis]}_given_w"
        return labelled(self._conditional(axis), axes, name, "conditional probability")

    def posterior(
        self, *, x: Any = None, y: Any = None, groups: Any = None, dim: Hashable | None = None
    ) -> xr.Dataset:
        """Infer each group's W, exactly and from R = S + T, the sum of its mean features.

        Parameters
        ----------
        x, y, groups, dim
            Records in groups, as for `Attributes`. Either variable may be left out.

        Returns
        -------
        Dataset
            Over the groups and ``w``: ``exact``; ``local``, which is P(w)(1 + m sign(w) √ν R_|w|)
            for m records and may be negative; and ``exponential``, which takes exp for 1 + and is
            a distribution and closer. ``r`` is R. ``relative_gap`` and ``applies`` compare how
            ``local`` and ``exact`` depart from P(w).
        """
        self._require_w()
        data = read_groups(self._modes._alphabets, x, y, groups, dim)
        exact, evidence = self._exact_posterior(data), self._evidence(data)
        local = self._prior * (1 + evidence)
        means = ratio(self._sums(data), data.sizes[:, None], np.nan)
        axes = data.axis, self._w_axis
        return dataset(
            labelled(exact, axes, "exact", "posterior"),
            labelled(local, axes, "local", "local posterior"),
            labelled(self._local_posterior(data), axes, "exponential", "local posterior"),
            labelled(means, [data.axis, mode_axis(self.n_modes)], "r", "mean of f + g"),
            *verdict(rms_gap(local - self._prior, exact - self._prior)),
        )

    def simulate(self, n_groups: int, size: int, *, seed: Seed = 0) -> xr.Dataset:
        """Draw groups of records (x, y), each group with a W of its own.

        Parameters
        ----------
        n_groups, size : int
            The number of groups, and of records in each.
        seed : int or Generator

        Returns
        -------
        Dataset
            The two variables over (``group``, ``sample``), and ``w`` over ``group``.
        """
        self._require_w()
        shape, rng = check_size(n_groups, size), as_generator(seed)
        w = rng.choice(len(self._prior), n_groups, p=self._prior)

        def draw(axis: int) -> np.ndarray:
            chances = (1 + self._tilts(axis)) / 2
            marginal = self._modes._sides[axis].marginal
            return draw_tilted(marginal, lambda group, at: chances[at, w[group]], shape, rng)

        values = self._w_axis.labels.to_numpy()[w]
        hidden = {"w": labelled(values, [numbered("group", n_groups)], "w", "common variable")}
        return simulated(self._modes._alphabets, [draw(0), draw(1)], hidden)

    def _require_w(self) -> None:
        if not self.exists:
            raise ValueError(
                f"The dependence is too strong for W to exist: ν = {self.value:.4g} makes a "
                f"probability negative, and {rounded_down(self.value * self.max_scale)} is the "
                "largest ν that would do. Use fewer modes with n_modes=, or weaken the table with "
                f"mp.local.scale_dependence(joint, {rounded_down(self.max_scale)})."
            )

    def _max_value(self, used: np.ndarray) -> float:
        return float(max(np.abs(self._features(axis)[:, used]).max() for axis in (0, 1)) ** -2)

    @property
    def _shares(self) -> np.ndarray:
        return self._sigma / self.value if self.value else np.full(self.n_modes, 1 / self.n_modes)

    @property
    def _prior(self) -> np.ndarray:
        return np.repeat(self._shares / 2, 2)

    @property
    def _w_axis(self) -> Alphabet:
        return Alphabet("w", pd.Index(both_signs(np.arange(1, self.n_modes + 1))))

    def _features(self, axis: int) -> np.ndarray:
        return self._modes._sides[axis].features[:, : self.n_modes]

    def _tilts(self, axis: int) -> np.ndarray:
        # A value of W that never occurs may have any distribution, so it gets the marginal.
        return np.sqrt(self.value) * both_signs(self._features(axis) * (self._sigma > 0))

    def _conditional(self, axis: int) -> np.ndarray:
        return self._modes._sides[axis].marginal * np.maximum(1 + self._tilts(axis).T, 0)

    def _sums(self, data: Groups) -> np.ndarray:
        return np.sum([data.counts[axis] @ self._features(axis) for axis in data.codes], axis=0)

    def _evidence(self, data: Groups) -> np.ndarray:
        return np.sqrt(self.value) * both_signs(self._sums(data))

    def _exact_posterior(self, data: Groups) -> np.ndarray:
        parts = (states.log_likelihoods(data.counts[i], self._tilts(i)) for i in data.codes)
        return states.posterior_of(sum(parts, log(self._prior)))

    def _local_posterior(self, data: Groups) -> np.ndarray:
        return states.posterior_of(log(self._prior) + self._evidence(data))

    def _describe(self) -> Description:
        lower, upper = self.bounds
        facts = {"value": f"{self.value:.4g} nats"}
        if not self.complete:
            facts["value"] += f", a lower bound from {plural(self.n_modes, 'mode')}"
        facts["hard bounds"] = f"{lower:.4g} to {upper:.4g}"
        if self.complete and not lower <= self.value + 1e-12 <= upper:
            facts["hard bounds"] += ", which the value breaks"
        facts["W"] = (
            f"exists, with I(W; X,Y) = {self.information:.4g}"
            if self.exists
            else f"does not exist; it would at {rounded_down(self.max_scale)} of the dependence"
        )
        facts["applies"] = "yes" if self.applies else "no"
        modes = pd.RangeIndex(1, self.n_modes + 1, name="mode")
        table = pd.DataFrame({"sigma": self._sigma, "share": self._shares}, modes)
        return Description(" × ".join(self._modes.dims), facts, table)


def both_signs(by_mode: np.ndarray) -> np.ndarray:
    """Turn a last axis over the modes into one over w = 1, −1, 2, −2, …."""
    return np.stack([by_mode, -by_mode], axis=-1).reshape(*by_mode.shape[:-1], -1)
