"""Distributions near a posterior, from which importance sampling draws."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
import pymc as pm
from pytensor.graph import ancestors
from scipy.linalg import cho_solve, cholesky, solve_triangular

from ..building.builder import Chart, Pool
from .density import Density
from .laplace import Loss, Peak, find_peak, symmetric

_CLIMBS = 4
_TAIL = 3.5  # standard deviations, at which the tails are measured
_MOST_STRETCH = 2.5
_MOST_ROUNDS = 8
_SETTLED = 0.3  # a step of the scales, in their standard deviations
_GRID = 48
_NEGLIGIBLE = 9.0  # a fall of the log-density
_REACH = 12.0  # of the search for a scale, on PyMC's unconstrained scale


class NoMode(ValueError):
    """The density has no peak that a normal distribution could match."""


class Normal:
    """The Laplace approximation, with a longer tail for each variable that has one."""

    n_scales = 0

    def __init__(self, density: Density, start: np.ndarray) -> None:
        peak = _require_peak(density.loss_and_slope, start)
        self.optimum, self._mean, self._root = peak.mode, peak.mean, symmetric(peak.root)
        ways = _TAIL * np.array([self._root.T, -self._root.T])
        falls = np.apply_along_axis(density.loss, 2, peak.mean + ways) - density.loss(peak.mean)
        # Past one standard deviation, a side is stretched until it falls as the density does.
        reached = np.sqrt(2 * np.nan_to_num(falls).clip(0))
        self._slopes = (_TAIL - 1) / (reached - 1).clip((_TAIL - 1) / _MOST_STRETCH, _TAIL - 1)

    def lengthen_tails(self, standard: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Stretch standard variates. Also returns the log Jacobian of each row."""
        inner = standard.clip(-1, 1)
        slopes = np.where(inner == standard, 1, np.where(standard > 0, *self._slopes))
        return inner + slopes * (standard - inner), np.log(slopes).sum(axis=1)

    def place(self, _: np.ndarray, standard: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Turn standard variates into points. Also returns the log Jacobian, up to a constant."""
        return self._mean + standard @ self._root.T, np.zeros(len(standard))


class _Grid(NamedTuple):
    """A density of one scale that is constant in each of some equal steps."""

    edges: np.ndarray
    masses: np.ndarray

    @classmethod
    def of(cls, log_density: Callable[[float], float], near: float) -> Self:
        """Narrow a wide range round `near` to where the density lies."""
        low, high = near - _REACH, near + _REACH / 2
        for _ in range(4):
            edges = np.linspace(low, high, _GRID + 1)
            logs = np.array([log_density(value) for value in (edges[1:] + edges[:-1]) / 2])
            first, last = np.flatnonzero(logs >= logs.max() - _NEGLIGIBLE)[[0, -1]]
            if last - first > _GRID // 2:
                break
            low, high = edges[max(first - 1, 0)], edges[min(last + 2, _GRID)]
        masses = np.exp(logs - logs.max()) + 1e-6
        return cls(edges, masses / masses.sum())

    def quantiles(self, shares: np.ndarray) -> np.ndarray:
        return np.interp(shares, np.append(0, np.cumsum(self.masses)), self.edges)

    def log_density(self, values: np.ndarray) -> np.ndarray:
        return np.log(self.masses[np.searchsorted(self.edges[1:-1], values)])


class Nested:
    """Scales from their marginal posterior, and the other variables from a normal given those.

    The joint mode of a scale and its effects is far from the posterior's mass, if it exists. So the
    likelihood is matched by a normal in the effects, which are then integrated out in closed form.
    """

    def __init__(
        self,
        density: Density,
        start: np.ndarray,
        is_scale: np.ndarray,
        pools: Sequence[tuple[Pool, np.ndarray]],
    ) -> None:
        self._density, self._is_scale, self.n_scales = density, is_scale, int(is_scale.sum())
        self._pools = [(pool, members[~is_scale]) for pool, members in pools]
        self._sizes = density.function([pool.scale for pool, _ in pools])
        scales, rest = start[is_scale], start[~is_scale]
        for _ in range(_MOST_ROUNDS):
            peak = _require_peak(self._loss_given(scales), rest)
            self.optimum = self._joined(scales, peak.mode)
            self._match(scales, peak)
            previous, self._grids = scales.copy(), []
            for i in range(self.n_scales):
                self._grids.append(_Grid.of(self._marginal_along(scales, i), scales[i]))
                scales[i] = self._grids[i].quantiles(np.array(0.5))
            widths = [np.ptp(grid.quantiles(np.array([0.16, 0.84]))) / 2 for grid in self._grids]
            if (np.abs(scales - previous) < _SETTLED * np.array(widths)).all():
                return
            rest = self._conditional(scales)[0] / self._prior(scales)[1]
        raise NoMode("its scales do not settle")

    def lengthen_tails(self, standard: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Leave the variates as they are. The scales, which have the long tails, are on a grid."""
        return standard, np.zeros(len(standard))

    def place(self, shares: np.ndarray, standard: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """See `Normal.place`. The scales are the quantiles of uniform `shares`."""
        scales = list(map(_Grid.quantiles, self._grids, shares.T))
        jacobian, points = -np.sum(list(map(_Grid.log_density, self._grids, scales)), axis=0), []
        for i, own in enumerate(np.transpose(scales)):
            (mean, root), (_, stretch) = self._conditional(own), self._prior(own)
            effects = mean + solve_triangular(root, standard[i], check_finite=False)
            points.append(self._joined(own, effects / stretch))
            jacobian[i] -= np.log(np.diag(root) * stretch).sum()
        return np.array(points), jacobian

    def _joined(self, scales: np.ndarray, rest: np.ndarray) -> np.ndarray:
        flat = np.empty(len(self._is_scale))
        flat[self._is_scale], flat[~self._is_scale] = scales, rest
        return flat

    def _loss_given(self, scales: np.ndarray) -> Loss:
        def loss(rest: np.ndarray) -> tuple[float, np.ndarray]:
            value, slope = self._density.loss_and_slope(self._joined(scales, rest))
            return value, slope[~self._is_scale]

        return loss

    def _prior(self, scales: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the precision that pooling gives each effect, and the effect over its variable."""
        n_rest = len(self._is_scale) - self.n_scales
        precision, stretch = np.zeros(n_rest), np.ones(n_rest)
        sizes = self._sizes(self._joined(scales, np.zeros(n_rest)))
        for (pool, members), size in zip(self._pools, sizes, strict=True):
            precision[members], stretch[members] = size**-2, size if pool.is_standard else 1
        return precision, stretch

    def _match(self, scales: np.ndarray, peak: Peak) -> None:
        """Take the normal at a peak, less the pooling, for the likelihood of the effects."""
        pooling, stretch = self._prior(scales)
        inverse = np.linalg.inv(stretch[:, None] * peak.root)
        values, axes = np.linalg.eigh(inverse.T @ inverse - np.diag(pooling))
        self._information = axes * np.maximum(values, 0) @ axes.T
        self._natural_mean = (self._information + np.diag(pooling)) @ (stretch * peak.mean)
        self._without_effects = peak.mode * (pooling == 0)

    def _conditional(self, scales: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean of the effects, and the upper Cholesky factor of their precision."""
        root = cholesky(self._information + np.diag(self._prior(scales)[0]), check_finite=False)
        return cho_solve((root, False), self._natural_mean, check_finite=False), root

    def _marginal_along(self, scales: np.ndarray, i: int) -> Callable[[float], float]:
        def log_density(value: float) -> float:
            own = np.where(np.arange(len(scales)) == i, value, scales)
            try:
                mean, root = self._conditional(own)
            except np.linalg.LinAlgError:  # the effects are then as free as the intercept
                return -np.inf
            # With no effects, the density depends on the scales through the priors alone.
            priors = -self._density.loss(self._joined(own, self._without_effects))
            return (
                priors
                + self._natural_mean @ mean / 2
                - np.log(np.diag(root) * self._prior(own)[1]).sum()
            )

        return log_density


def proposal_for(
    model: pm.Model, density: Density, charts: Sequence[Chart], pools: Sequence[Pool]
) -> Normal | Nested:
    """Match a density whose first chart has the variables themselves, or raise `NoMode`."""
    starts = [np.ravel(start) for chart in charts for start in chart.start]
    names, free = list(charts[0].named), set(model.free_RVs)
    owner = np.repeat(np.arange(len(starts)), list(map(len, starts)))
    start, pooled = np.concatenate(starts), {pool.name for pool in pools}
    places = {name: owner == i for i, name in enumerate(names) if name not in pooled}
    pools = [*pools, *_pools_written_by_hand(model, density, start, places)]
    parents = {v.name for v in ancestors([pool.scale for pool in pools]) if v in free}
    is_scale = np.isin(owner, [i for i, name in enumerate(names) if name in parents])
    if not is_scale.any():
        return Normal(density, start)
    members = [(pool, owner == names.index(pool.name)) for pool in pools]
    return Nested(density, start, is_scale, members)


def _pools_written_by_hand(
    model: pm.Model, density: Density, start: np.ndarray, places: dict[str, np.ndarray]
) -> Iterator[Pool]:
    """Find standard normal variables that enter the model only as multiples of one scale.

    A graph can say that in many ways, so this tests it: with the variable's own prior taken out,
    its effect on the density must be the same when it is halved and the scale is doubled.
    """
    transforms = {v.name: getattr(t, "name", None) for v, t in model.rvs_to_transforms.items()}
    scales = [name for name in places if places[name].sum() == 1 and transforms[name] == "log"]
    trial = np.cos(np.arange(len(start)) ** 2)

    def effect(name: str, scale: str, factor: float) -> float:
        point, own = start + np.log(factor) * places[scale], places[name]
        moved, at_zero = (density.loss(np.where(own, v, point)) for v in (trial / factor, 0))
        return moved - at_zero - np.sum((trial[own] / factor) ** 2) / 2

    for name in (name for name in places if places[name].sum() > 1):
        for scale in scales:
            once, doubled = effect(name, scale, 1), effect(name, scale, 2)
            if abs(doubled - once) < 1e-7 * abs(once):
                yield Pool(name, model[scale], is_standard=True)
                break


def _require_peak(loss: Loss, start: np.ndarray) -> Peak:
    try:
        peak = find_peak(loss, start, _CLIMBS)
    except FloatingPointError:
        raise NoMode("its density is not finite around the best point") from None
    if not peak.is_clear:
        raise NoMode("its density is flat, or keeps rising, in some direction")
    return peak
