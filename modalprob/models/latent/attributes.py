"""Groups of records, each with unknown ±1 attributes."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

from ...core.messages import listing, plural
from ...core.types import ColumnLike
from ...labels.alphabet import Alphabet
from ...labels.arrays import dataset
from ...local.chain import Chain, Which, all_signs, check_epsilon, sign_means, which_attributes
from ...local.groups import Groups, read_groups
from ...local.results import rms_gap
from ...local.types import JointLike
from ..building.builder import Builder, PartOptions, Tensor
from ..building.priors import Priors, Slot
from ..categorical import divergences
from ..diagnostics.comparison import Assessment
from ..part import Part
from ..sampling.draws import Draws, Quantity
from ..saving import State
from . import hidden

_PAIR = Alphabet("attribute", pd.Index(["u", "v"]))


def attributes(
    modes: JointLike,
    *,
    x: JointLike | None = None,
    y: JointLike | None = None,
    groups: ColumnLike | None = None,
    dim: Hashable | None = None,
    n_modes: int | None = None,
    name: str = "attributes",
    priors: Priors = None,
) -> "AttributesPart":
    """Add a model of groups that each have hidden attributes, of unknown strength ε.

    The features are fixed, and the attributes are summed out, so that NUTS can run. Given x, each
    group has a U, with P(x|u) = P(x)(1 + ε Σ uᵢ fᵢ(x)). Given y it has a V, and given both, a pair
    (U, V). See `modalprob.local.Attributes`, whose ``simulate`` draws from these models.

    Parameters
    ----------
    modes : Modes, Joint or table
    x, y, groups, dim
        Records in groups, as for `modalprob.local.Attributes`.
    n_modes : int, optional
        The number of signs in each attribute; by default, one for each kept mode. There may be 12
        in all.
    name : str
        The prefix of the variables.
    priors : dict, optional
        For ``epsilon``, which has the dimension ``attribute`` for a pair. By default it is uniform
        up to `modalprob.local.max_epsilon`. A prior that reaches past that is refused.

    Returns
    -------
    AttributesPart

    Examples
    --------
    >>> modes = mp.decompose(mp.datasets.caith(), n_modes=1)
    >>> families = mp.local.attributes(modes, epsilon=0.4).simulate(200, 10)
    >>> part = mp.models.attributes(modes, x=families.eye)
    >>> round(part.initvals["attributes_epsilon"].item(), 1)
    0.4
    >>> part.posterior(part.sample())["u"]  # doctest: +SKIP
    """
    chain = Chain.strongest(modes, n_modes)
    data = read_groups(chain.fit.alphabets, x, y, groups, dim)
    if data.sizes.max() < 2:
        raise ValueError("Every group has one record. Estimating ε takes groups of two or more.")
    return _build(PartOptions(name, priors), chain, data, _moment_estimate(chain, data))


def _build(
    settings: PartOptions, chain: Chain, data: Groups, estimate: np.ndarray
) -> "AttributesPart":
    of = which_attributes(data, None)
    signs = all_signs(chain.n_modes, n_attributes=len(of))
    count = partial(_outcomes, chain)
    outcome, counts, positions = count(data)

    axes = list(data.codes)
    limits, check = np.array(chain.max_epsilon)[axes], partial(_check_epsilon, chain, axes)
    slot = Slot((_PAIR,) if of == "uv" else (), check, must_be_proper=True)
    builder = Builder(settings, {"epsilon": slot}, ["observed"], {"counts": counts}, data)
    estimate = np.minimum(estimate, limits)
    upper = limits.reshape(slot.shape)
    start = np.clip(estimate.reshape(slot.shape), 0.05 * upper, 0.95 * upper)
    epsilon = builder.prior("epsilon", pm.Uniform, lower=0, upper=upper, start=start)

    tilts = [signs @ chain.features(axis)[positions[i]].T for i, axis in enumerate(axes)]
    if of == "uv":
        table = chain.fit.require_joint("A pair of attributes").table
        mass = table.cells()[2] / table.total
        overlap = signs * chain.fit.sigma[: chain.n_modes] @ signs.T
        prior, probabilities = _pair(epsilon, tilts, overlap)
    else:
        mass = chain.fit.sides[axes[0]].marginal[positions[0]]
        prior = pt.as_tensor(np.full(len(signs), 1 / len(signs)))
        probabilities = 1 + epsilon * tilts[0]
    mixture = hidden.StateMixture(prior, mass * probabilities)
    hidden.observe_groups(builder, data.axis, outcome, mixture)
    model = f"{' and '.join(of)} of {plural(chain.n_modes, 'sign')}, by {data.axis.name}"
    facts = {"model": model, "records": data.describe()}
    strongest = float(estimate.max())
    return AttributesPart(builder, facts, strongest, data, mixture, count, of, chain, estimate)


@dataclass(frozen=True, eq=False, repr=False)
class AttributesPart(hidden.GroupsPart):
    """From `attributes`. Its canonical quantity is ``epsilon``.

    The closed form takes ε from the variance of S and T between groups, and each sign's mean from
    tanh(ε m S).
    """

    _of: Which
    _chain: Chain
    _estimate: np.ndarray

    def _state(self) -> State:
        chain = {"fit": self._chain.fit, "n_modes": self._chain.n_modes}
        return super()._state() | chain | {"epsilon": self._estimate}

    @classmethod
    def _restore(cls, state: State, settings: PartOptions) -> Part:
        chain = Chain(state["fit"], state["n_modes"], (0.0, 0.0))
        chain = replace(chain, epsilon=chain.max_epsilon)
        return _build(settings, chain, hidden.no_groups(state), state["epsilon"])

    def _chain_at(self, epsilon: np.ndarray) -> Chain:
        return replace(self._chain, epsilon=(epsilon.flat[0], epsilon.flat[-1]))

    def _probability(self, draws: Draws, data: Groups) -> Any:
        which_attributes(data, self._of)  # a pair needs both variables
        chains = map(self._chain_at, draws["epsilon"])
        return sum(chain.exact_posterior(data, self._of) for chain in chains) / len(draws)

    def _label(self, data: Groups, probability: np.ndarray) -> xr.Dataset:
        return dataset(*self._chain.posterior_arrays(data, self._of, probability))

    def _canonical(self, draws: Draws) -> dict[str, Quantity]:
        axes = [_PAIR] if self._of == "uv" else []
        epsilon = Quantity(draws["epsilon"], axes, "strength of the attribute", self._estimate)
        return {"epsilon": epsilon}

    def _assess(self, draws: Draws, quantities: dict[str, Quantity]) -> Assessment:
        exact = sign_means(self._probability(draws, self._data), self._chain.n_modes)
        means = self._chain_at(self._estimate).local_means(self._data, self._of)
        p, q = (np.stack([1 + m, 1 - m], axis=-1).clip(1e-16) / 2 for m in (exact, means))
        divergence = divergences(p, q).sum() / len(self._data.axis)
        caveats = tuple(
            f"The moments put the ε of {name} at 0, so the closed form sees no such attribute."
            for name, epsilon in zip(self._of, self._estimate, strict=True)
            if epsilon == 0
        )
        return Assessment("group posteriors", (), rms_gap(means, exact), float(divergence), caveats)

    def _gap_at(self, scale: float) -> float:
        self._require_first_records("sweep")
        chain = self._chain_at(scale * self._estimate)
        exact = sign_means(chain.exact_posterior(self._data, self._of), chain.n_modes)
        return rms_gap(chain.local_means(self._data, self._of), exact)


def _outcomes(chain: Chain, data: Groups) -> hidden.Outcomes:
    """Count each group's labels or, for a pair of attributes, its cells of the table."""
    n_states = 2 ** (chain.n_modes * len(data.codes))
    if len(data.codes) == 1:
        (axis,) = data.codes
        support, codes = hidden.label_codes(data, chain.fit, axis)
        return hidden.count_outcomes(data, [support], codes, n_states)
    table = chain.fit.require_joint("A pair of attributes").table
    codes = table.find_cells(data.codes[0], data.codes[1])
    if (codes < 0).any():
        x, y = (data.alphabets[axis].labels[data.codes[axis][codes < 0]] for axis in (0, 1))
        raise ValueError(
            f"The records have pairs that the table never has, and so the model cannot produce: "
            f"{listing(dict.fromkeys(zip(x, y, strict=True)))}. Count them into the table, or "
            "model x and y separately."
        )
    return hidden.count_outcomes(data, list(table.cells()[:2]), codes, n_states)


def _pair(epsilon: Tensor, tilts: list[np.ndarray], overlap: np.ndarray) -> tuple[Tensor, Tensor]:
    """Return P(u,v), and P(x,y | u,v) / P(x,y), with the pairs (u, v) along the first axis."""
    size = len(overlap)
    coupling = 1 + epsilon[0] * epsilon[1] * overlap.ravel()
    x = 1 + epsilon[0] * np.repeat(tilts[0], size, axis=0)
    y = 1 + epsilon[1] * np.tile(tilts[1], (size, 1))
    return coupling / size**2, x * y / coupling[:, None]


def _moment_estimate(chain: Chain, data: Groups) -> np.ndarray:
    """Estimate ε from the mean product of the features of two records in one group."""
    n_pairs, products = data.sizes @ (data.sizes - 1) * chain.n_modes, []
    for axis, counts in data.counts.items():
        features = chain.features(axis)
        products.append((np.sum((counts @ features) ** 2) - np.sum(counts @ features**2)) / n_pairs)
    if len(products) == 2:  # V shifts X too, by σ times as much as it shifts Y
        leak = np.mean(chain.fit.sigma[: chain.n_modes] ** 2)
        products = list(np.linalg.lstsq([[1, leak], [leak, 1]], products)[0])
    return np.sqrt(np.maximum(products, 0))


def _check_epsilon(chain: Chain, axes: list[int], key: str, draws: np.ndarray) -> None:
    if draws.min() < 0:
        raise ValueError(f"The prior for {key!r} must not reach below 0.")
    for axis, most in zip(axes, np.atleast_1d(draws.max(axis=0)), strict=True):
        check_epsilon(most, chain.max_epsilon[axis], chain.fit.dims[axis], chain.n_modes)
