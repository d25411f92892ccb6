"""Local Wyner common information, and the variable W behind it (Proposition 38)."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from ..core.arguments import Seed, as_generator
from ..core.arrays import ratio
from ..core.display import Described, Description
from ..core.messages import ApproximationWarning, plural, warn, warns_once
from ..core.options import check_dense, fits_dense
from ..core.types import ColumnLike
from ..labels.alphabet import Alphabet, axis_of, mode_axis, numbered
from ..labels.arrays import dataset, labelled
from ..methods.pair.chance import check_all_modes, check_top_mode
from ..methods.pair.fit import ModesFit
from ..methods.pair.sources import as_plain_fit
from ..methods.pair.tables import plain_modes
from .groups import Groups, check_size, draw_tilted, read_groups, simulated
from .numerics import entropy, log, log_likelihoods, posterior_of
from .results import TOLERANCE, relative_gap, rms_gap, rounded_down, verdict
from .types import GroupedLabels, JointLike

# Finding every mode takes a dense SVD, which is a few seconds at this size.
_MOST_MODES = 2_000

_ZERO_SIGMA = 1e-12


@warns_once
def common_information(modes: JointLike, *, n_modes: int | None = None) -> "CommonInformation":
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
        was not saved with them, or both variables have more than 2,000 labels.

    Examples
    --------
    >>> common = mp.local.common_information(mp.datasets.caith())
    >>> round(common.value, 3), common.exists, round(common.max_scale, 3)
    (0.649, False, 0.095)
    """
    w = CommonVariable.of(modes, n_modes)
    (check_all_modes if n_modes is None else check_top_mode)(w.fit, "The common information")
    return CommonInformation(w)


@dataclass(frozen=True, eq=False, repr=False)
class CommonInformation(Described):
    """The local Wyner common information, from `common_information`.

    W takes the values ±1 … ±k, with P(w) = σ_|w| / 2ν and P(x|w) = P(x)(1 + sign(w) √ν f_|w|(x)),
    and likewise y with g. Given W, X and Y are independent, and the mixture is the joint. That
    needs weak dependence: see `exists`.
    """

    _w: "CommonVariable"

    @property
    def value(self) -> float:
        """ν = Σσᵢ, in nats."""
        return self._w.value

    @property
    def n_modes(self) -> int:
        """The number of modes summed."""
        return len(self._w.sigma)

    @property
    def complete(self) -> bool:
        """Whether those are all of the table's modes. If not, its ν is at least `value`."""
        return self.n_modes == _most_modes(self._w.fit)

    @property
    def share(self) -> xr.DataArray:
        """Each mode's share of ν."""
        return labelled(self._w.shares, [mode_axis(self.n_modes)], "share", "share of ν")

    @property
    def bounds(self) -> tuple[float, float]:
        """Hard bounds on the table's exact common information: I(X;Y) and min(H(X), H(Y)).

        The first is 0 if the modes were saved without their table.
        """
        joint = self._w.fit.joint
        upper = min(float(entropy(side.marginal)) for side in self._w.fit.sides)
        return 0.0 if joint is None else min(joint.table.mutual_information(), upper), upper

    @property
    def max_scale(self) -> float:
        """The largest `scale_dependence` at which W exists."""
        return self._w.max_scale

    @property
    def exists(self) -> bool:
        """Whether P(x|w) and P(y|w) are distributions, which takes √ν max(|f|, |g|) ≤ 1."""
        return self._w.exists

    @cached_property
    def information(self) -> float:
        """I(W; X,Y), exactly, or NaN if there is no W. With all modes it is an upper bound too."""
        if not self.exists:
            return np.nan
        x, y = self._w.conditional(0), self._w.conditional(1)
        check_dense("The mixture", (x.shape[1], y.shape[1]), "Prune rare labels")
        given_w = self._w.prior @ (entropy(x, axis=1) + entropy(y, axis=1))
        return max(float(entropy(x.T * self._w.prior @ y) - given_w), 0.0)

    @property
    def applies(self) -> bool:
        """Whether W exists, and `value` is within 10% of its `information`."""
        return self.exists and bool(relative_gap(self.value, self.information) <= TOLERANCE)

    @property
    def pw(self) -> xr.DataArray:
        """P(w)."""
        self._w.require_w()
        return labelled(self._w.prior, [self._w.w_axis], "pw", "probability")

    def conditional(self, variable: str) -> xr.DataArray:
        """Return P(x|w) or P(y|w), over (``w``, `variable`), for a dimension's name, "x" or "y"."""
        self._w.require_w()
        axis = axis_of(variable, self._w.fit.dims)
        axes = self._w.w_axis, self._w.fit.alphabets[axis].renamed_to_avoid({"w"}, "xy"[axis])
        name = f"p{'xy'[axis]}_given_w"
        return labelled(self._w.conditional(axis), axes, name, "conditional probability")

    def posterior(
        self,
        *,
        x: GroupedLabels = None,
        y: GroupedLabels = None,
        groups: ColumnLike | None = None,
        dim: Hashable | None = None,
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
        self._w.require_w()
        data = read_groups(self._w.fit.alphabets, x, y, groups, dim)
        exact, evidence = self._w.exact_posterior(data), self._w.evidence(data)
        local = self._w.prior * (1 + evidence)
        means = ratio(self._w.sums(data), data.sizes[:, None], np.nan)
        axes = data.axis, self._w.w_axis
        return dataset(
            labelled(exact, axes, "exact", "posterior"),
            labelled(local, axes, "local", "local posterior"),
            labelled(self._w.local_posterior(data), axes, "exponential", "local posterior"),
            labelled(means, [data.axis, mode_axis(self.n_modes)], "r", "mean of f + g"),
            *verdict(rms_gap(local - self._w.prior, exact - self._w.prior)),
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
        self._w.require_w()
        shape, rng = check_size(n_groups, size), as_generator(seed)
        w = rng.choice(len(self._w.prior), n_groups, p=self._w.prior)

        def draw(axis: int) -> np.ndarray:
            chances = (1 + self._w.tilts(axis)) / 2
            marginal = self._w.fit.sides[axis].marginal
            return draw_tilted(marginal, lambda group, code: chances[code, w[group]], shape, rng)

        values = self._w.w_axis.labels.to_numpy()[w]
        hidden = {"w": labelled(values, [numbered("group", n_groups)], "w", "common variable")}
        return simulated(self._w.fit.alphabets, [draw(0), draw(1)], hidden)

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
        table = pd.DataFrame({"sigma": self._w.sigma, "share": self._w.shares}, modes)
        return Description(" × ".join(self._w.fit.dims), facts, table)


@dataclass(frozen=True, eq=False)
class CommonVariable:
    """W on plain arrays, built from a fit's first features and these `sigma`."""

    fit: ModesFit
    sigma: np.ndarray

    @classmethod
    def of(cls, modes: Any, n_modes: int | None) -> Self:
        """Take `n_modes` modes or, by default, all that the table has."""
        fit = as_plain_fit(modes, "Common information")
        n_all, joint = _most_modes(fit), fit.joint
        if n_modes is None and fit.n_modes < n_all:
            if joint is not None and n_all <= _MOST_MODES and fits_dense(5, *joint.table.shape):
                fit = plain_modes(joint, n_all)
            else:
                warn(
                    f"Only {fit.n_modes} of the {n_all:,} modes are known, so this is a lower "
                    f"bound on the local common information. Pass n_modes={fit.n_modes} to get the "
                    "value for the joint truncated to those modes.",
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
        """Raise if the dependence is too strong for W to exist."""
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
        return ratio(self.sigma, self.sigma.sum(), 1 / len(self.sigma))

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
        """Return P(label | w) / P(label) − 1, over (label, w)."""
        # A value of W that never occurs may have any distribution, so it gets the marginal.
        return np.sqrt(self.value) * both_signs(self.features(axis) * (self.sigma > 0))

    def conditional(self, axis: int) -> np.ndarray:
        """Return P(label | w), over (w, label)."""
        return self.fit.sides[axis].marginal * np.maximum(1 + self.tilts(axis).T, 0)

    def sums(self, data: Groups) -> np.ndarray:
        """Return each group's sum of f + g."""
        return np.sum([data.counts[axis] @ self.features(axis) for axis in data.codes], axis=0)

    def evidence(self, data: Groups) -> np.ndarray:
        """Return each group's local log-likelihood of each w."""
        return np.sqrt(self.value) * both_signs(self.sums(data))

    def exact_posterior(self, data: Groups) -> np.ndarray:
        """Return P(w | group)."""
        shape = 4, len(data.axis), len(self.prior)
        check_dense("The exact posterior", shape, "Use fewer modes or groups")
        parts = (log_likelihoods(data.counts[i], self.tilts(i)) for i in data.codes)
        return posterior_of(sum(parts, log(self.prior)))

    def local_posterior(self, data: Groups) -> np.ndarray:
        """Return the closed form of P(w | group), as an exponential."""
        return posterior_of(log(self.prior) + self.evidence(data))


def _most_modes(fit: ModesFit) -> int:
    """Return the number of modes that a fit's table has."""
    return min(int(np.count_nonzero(side.marginal)) for side in fit.sides) - 1


def both_signs(by_mode: np.ndarray) -> np.ndarray:
    """Turn a last axis over the modes into one over w = 1, −1, 2, −2, …."""
    return np.stack([by_mode, -by_mode], axis=-1).reshape(*by_mode.shape[:-1], -1)
