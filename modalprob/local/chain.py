"""The chain U – X – Y – V of ±1 attributes, on plain arrays."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import xarray as xr

from ..core.arguments import NumberOrPair, as_pair, check_choice
from ..core.messages import plural
from ..core.options import check_dense
from ..labels.alphabet import Alphabet, mode_axis
from ..labels.arrays import labelled
from ..methods.pair.fit import ModesFit
from ..methods.pair.sources import as_plain_fit
from .groups import Groups
from .numerics import log_likelihoods, posterior_of
from .results import rounded_down

Which = Literal["u", "v", "uv"]

_MOST_SIGNS = 12


@dataclass(frozen=True, eq=False)
class Chain:
    """Attributes of `n_modes` signs, with the strengths `epsilon`. U is attribute 0, and V is 1."""

    fit: ModesFit
    n_modes: int
    epsilon: tuple[float, float]

    @classmethod
    def strongest(cls, modes: Any, n_modes: int | None) -> Self:
        """Return the chain of the largest strengths that give distributions."""
        fit = as_plain_fit(modes, "An attribute")
        chain = cls(fit, fit.count_leading(n_modes), (0.0, 0.0))
        return replace(chain, epsilon=chain.max_epsilon)

    @property
    def max_epsilon(self) -> tuple[float, float]:
        """The largest εₓ and ε_y that give distributions."""
        x, y = (float(1 / np.abs(self.features(axis)).sum(axis=1).max()) for axis in (0, 1))
        return x, y

    def with_epsilon(self, epsilon: NumberOrPair) -> Self:
        """Return the chain of other strengths, which must give distributions."""
        pair, limits = as_pair("epsilon", epsilon), self.max_epsilon
        for value, limit, dim in zip(pair, limits, self.fit.dims, strict=True):
            check_epsilon(value, limit, dim, self.n_modes)
        return replace(self, epsilon=(min(pair[0], limits[0]), min(pair[1], limits[1])))

    def draw_signs(self, n_groups: int, of: Which, rng: np.random.Generator) -> np.ndarray:
        """Draw each group's u and v, over (attribute, group, mode)."""
        signs = np.empty((2, n_groups, self.n_modes), int)
        pending = np.arange(n_groups)
        while len(pending):
            u, v = signs[:, pending] = rng.choice([1, -1], (2, len(pending), self.n_modes))
            coupling = self.epsilon[1] * (u * v) @ self.slopes(0, 1) if of == "uv" else 1
            pending = pending[rng.random(len(pending)) >= (1 + coupling) / 2]
        return signs

    def features(self, axis: int) -> np.ndarray:
        """Return f or g."""
        return self.fit.sides[axis].features[:, : self.n_modes]

    def slopes(self, attribute: int, axis: int) -> np.ndarray:
        """Return how much each sign of an attribute tilts a variable along its feature."""
        sigma = self.fit.sigma[: self.n_modes]
        return self.epsilon[attribute] * (np.ones_like(sigma) if attribute == axis else sigma)

    def tilts(self, attribute: int, axis: int) -> np.ndarray:
        """Return P(label | attribute) / P(label) − 1, over (label, value of the attribute)."""
        signs, features = all_signs(self.n_modes), self.features(axis)
        check_dense("The attribute's table", (len(features), len(signs)), "Use fewer modes")
        return features @ (signs * self.slopes(attribute, axis)).T

    def coupling(self) -> np.ndarray:
        """Return P(u,v) / P(u)P(v) − 1."""
        signs = all_signs(self.n_modes, n_attributes=2)
        return self.epsilon[1] * (signs * self.slopes(0, 1)) @ signs.T

    def sums(self, data: Groups, axis: int) -> np.ndarray:
        """Return each group's sum of f or of g."""
        shape = 2, len(data.axis), self.n_modes
        check_dense("The statistics", shape, "Use fewer modes or groups")
        return data.counts[axis] @ self.features(axis)

    def exact_posterior(self, data: Groups, of: Which) -> np.ndarray:
        """Return the probability of each value of the attributes, over (group, u[, v])."""
        all_signs(self.n_modes, n_attributes=len(of))
        shape = len(data.axis), 2 ** (len(of) * self.n_modes)
        check_dense("The exact posterior", shape, "Use fewer modes or groups")
        likelihoods = [
            log_likelihoods(data.counts[axis], self.tilts(attribute, axis))
            for attribute, axis in _evidence(data, of)
        ]
        if of != "uv":
            return posterior_of(likelihoods[0])
        # Each record is drawn from P(x,y | u,v) = P(x,y) P(u|x) P(v|y) / P(u,v).
        (u, v), coupling = likelihoods, self.coupling()
        is_possible = coupling > -1
        log_joint = u[:, :, None] + v[:, None, :]
        log_joint += (1 - data.sizes[:, None, None]) * np.log1p(np.where(is_possible, coupling, 0))
        log_joint[:, ~is_possible] = -np.inf
        return posterior_of(log_joint.reshape(shape)).reshape(log_joint.shape)

    def posterior_arrays(
        self, data: Groups, of: Which, probability: np.ndarray
    ) -> list[xr.DataArray]:
        """Label a posterior, and the means of its signs."""
        means, axes = sign_means(probability, self.n_modes), (data.axis, mode_axis(self.n_modes))
        values = [sign_axis(f"{name}_value", self.n_modes) for name in of]
        arrays = [labelled(means[i], axes, name, "posterior mean") for i, name in enumerate(of)]
        return [*arrays, labelled(probability, [data.axis, *values], "probability", "posterior")]

    def local_means(self, data: Groups, of: Which) -> np.ndarray:
        """Return the closed form of each sign's mean, over (attribute, group, mode)."""
        pairs = _evidence(data, of)
        return np.tanh([self.slopes(a, axis) * self.sums(data, axis) for a, axis in pairs])


def all_signs(n_modes: int, *, n_attributes: int = 1) -> np.ndarray:
    """Return every vector in {±1}ᵏ as a row, or raise if there are too many to sum over."""
    if n_attributes * n_modes > _MOST_SIGNS:
        raise ValueError(
            f"The attributes have 2^{n_attributes * n_modes} values, and at most 2^{_MOST_SIGNS} "
            f"can be summed over. Pass n_modes={_MOST_SIGNS // n_attributes} or fewer."
        )
    return 1.0 - 2 * (np.arange(2**n_modes)[:, None] >> np.arange(n_modes)[::-1] & 1)


def sign_axis(name: str, n_modes: int) -> Alphabet:
    """Label the rows of `all_signs`: "++", "+-", "-+", "--"."""
    texts = ["".join(row) for row in np.where(all_signs(n_modes) > 0, "+", "-")]
    return Alphabet(name, pd.Index(texts))


def check_epsilon(epsilon: float, limit: float, dim: str, n_modes: int) -> None:
    """Raise if ε makes a probability negative."""
    if epsilon > limit * (1 + 1e-12):
        raise ValueError(
            f"epsilon={epsilon:.4g} makes a probability of {dim!r} negative. With "
            f"{plural(n_modes, 'mode')}, the largest that gives a distribution is "
            f"{rounded_down(limit)}; fewer modes allow more."
        )


def which_attributes(data: Groups, of: Which | None) -> Which:
    """Choose what the groups share: by default, the attribute of each variable that was given."""
    check_choice("of", of, (None, "u", "v", "uv"))
    if of == "uv" and len(data.codes) == 1:
        raise TypeError("of='uv' needs both x= and y=.")
    return of or ("uv" if len(data.codes) == 2 else "u" if 0 in data.codes else "v")


def sign_means(probability: np.ndarray, n_modes: int) -> np.ndarray:
    """Turn a posterior over (group, u[, v]) into means over (attribute, group, mode)."""
    margins = [probability] if probability.ndim == 2 else [probability.sum(2), probability.sum(1)]
    return np.array(margins) @ all_signs(n_modes)


def _evidence(data: Groups, of: Which) -> list[tuple[int, int]]:
    """Pair each attribute with its own variable if that was given, and else with the other."""
    return [(a, a if a in data.codes else 1 - a) for a in map("uv".index, of)]
