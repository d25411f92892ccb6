"""Groups of records, each with an unknown value of Wyner's common variable W."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

from ...core.messages import plural
from ...core.types import ColumnLike
from ...labels.alphabet import mode_axis
from ...labels.arrays import dataset, labelled
from ...local.groups import Groups, read_groups
from ...local.results import rms_gap, rounded_down
from ...local.types import JointLike
from ...local.wyner import CommonVariable, both_signs
from ..building.builder import Builder, PartOptions
from ..building.priors import Priors, Slot, check_simplex
from ..categorical import divergences
from ..diagnostics.comparison import Assessment
from ..part import Part
from ..sampling.draws import Draws, Quantity
from ..saving import State
from . import hidden


def common_information(
    modes: JointLike,
    *,
    x: JointLike | None = None,
    y: JointLike | None = None,
    groups: ColumnLike | None = None,
    dim: Hashable | None = None,
    n_modes: int | None = None,
    name: str = "common",
    priors: Priors = None,
) -> "CommonInformationPart":
    """Add a model of groups that each have a hidden W, given which x and y are independent.

    The features are fixed, ν and its shares are learned, and W is summed out. See
    `modalprob.local.CommonInformation`, whose ``simulate`` draws from this model.

    Parameters
    ----------
    modes : Modes, Joint or table
        Its dependence must be weak enough for W to exist.
    x, y, groups, dim
        Records in groups, as for `modalprob.local.Attributes`. Either variable may be left out.
    n_modes : int, optional
        By default, all of the table's modes whose σ is not 0.
    name : str
        The prefix of the variables.
    priors : dict, optional
        For ``nu`` and its ``share`` by mode. By default √ν is uniform up to the most that gives a
        distribution, and the shares are Dirichlet(1). A prior that reaches past that is refused.

    Returns
    -------
    CommonInformationPart

    Examples
    --------
    >>> weak = mp.local.scale_dependence(mp.datasets.caith(), 0.05)
    >>> families = mp.local.common_information(weak).simulate(200, 10)
    >>> part = mp.models.common_information(weak, x=families.eye, y=families.hair)
    >>> part.initvals["common_share"].round(2)
    array([0.69, 0.27, 0.05])
    >>> part.posterior(part.sample())["probability"]  # doctest: +SKIP
    """
    common = CommonVariable.of(modes, n_modes)
    common.require_w()
    if common.value == 0:
        raise ValueError("The variables are independent, so there is no W to model.")
    common = replace(common, sigma=common.sigma[common.sigma > 0])
    data = read_groups(common.fit.alphabets, x, y, groups, dim)
    return _build(PartOptions(name, priors), common, data)


def _outcomes(common: CommonVariable, data: Groups) -> hidden.Outcomes:
    """Count each group's labels, or pairs of labels."""
    by_variable = [hidden.label_codes(data, common.fit, axis) for axis in data.codes]
    supports, codes = zip(*by_variable, strict=True)
    cells = np.asarray(np.ravel_multi_index(codes, tuple(map(len, supports))))
    positions = [grid.ravel() for grid in np.meshgrid(*supports, indexing="ij")]
    return hidden.count_outcomes(data, positions, cells, 2 * len(common.sigma))


def _build(settings: PartOptions, common: CommonVariable, data: Groups) -> "CommonInformationPart":
    count, k = partial(_outcomes, common), len(common.sigma)
    outcome, counts, positions = count(data)
    limit, mode = common.value * common.max_scale, mode_axis(k)
    nu_slot = Slot((), partial(_check_nu, limit), must_be_proper=True)
    slots = {"nu": nu_slot, "share": Slot((mode,), check_simplex)}
    builder = Builder(settings, slots, ["root_nu", "sigma", "observed"], {"counts": counts}, data)
    start = min(common.value, 0.95 * limit)
    if "nu" in builder.priors:
        nu = builder.given("nu", start)
    else:
        root = builder.random("root_nu", pm.Uniform, lower=0, upper=limit**0.5, start=start**0.5)
        nu = builder.derived("nu", root**2)
    if k == 1:
        share = builder.derived("share", pt.ones(1), mode)
    else:
        share = builder.prior("share", pm.Dirichlet, a=np.ones(k), start=common.shares)
    sigma = builder.derived("sigma", nu * share, mode)

    root, share, probabilities = pt.sqrt(sigma.sum()), sigma / sigma.sum(), 1.0
    for axis, kept in zip(data.codes, positions, strict=True):
        tilts = both_signs(common.features(axis)[kept]).T
        probabilities *= common.fit.sides[axis].marginal[kept] * (1 + root * tilts)
    mixture = hidden.StateMixture(share[np.arange(2 * k) // 2] / 2, probabilities)
    hidden.observe_groups(builder, data.axis, outcome, mixture)
    model = f"w, with {plural(k, 'mode')}, for each {data.axis.name}"
    facts = {"model": model, "records": data.describe()}
    return CommonInformationPart(
        builder, facts, math.sqrt(common.value), data, mixture, count, common
    )


@dataclass(frozen=True, eq=False, repr=False)
class CommonInformationPart(hidden.GroupsPart):
    """From `common_information`. Its canonical quantities are ``nu`` and ``sigma``.

    The closed form takes both from the modes, and each group's posterior from R in the
    exponential form.
    """

    _common: CommonVariable

    def _state(self) -> State:
        return super()._state() | {"fit": self._common.fit, "sigma": self._common.sigma}

    @classmethod
    def _restore(cls, state: State, settings: PartOptions) -> Part:
        common = CommonVariable(state["fit"], state["sigma"])
        return _build(settings, common, hidden.no_groups(state))

    def _probability(self, draws: Draws, data: Groups) -> Any:
        variables = (replace(self._common, sigma=sigma) for sigma in draws["sigma"])
        return sum(common.exact_posterior(data) for common in variables) / len(draws)

    def _label(self, data: Groups, probability: np.ndarray) -> xr.Dataset:
        axes = data.axis, self._common.w_axis
        return dataset(labelled(probability, axes, "probability", "posterior"))

    def _canonical(self, draws: Draws) -> dict[str, Quantity]:
        mode = mode_axis(len(self._common.sigma))
        return {
            "nu": Quantity(draws["nu"], [], "local common information", self._common.value),
            "sigma": Quantity(draws["sigma"], [mode], "modal correlation", self._common.sigma),
        }

    def _assess(self, draws: Draws, quantities: dict[str, Quantity]) -> Assessment:
        exact = self._probability(draws, self._data)
        local = self._common.local_posterior(self._data)
        gap = rms_gap(local - self._common.prior, exact - self._common.prior)
        return Assessment("group posteriors", (), gap, float(divergences(exact, local).mean()))

    def _gap_at(self, scale: float) -> float:
        self._require_first_records("sweep")
        common = replace(self._common, sigma=scale**2 * self._common.sigma)
        exact, local = common.exact_posterior(self._data), common.local_posterior(self._data)
        return rms_gap(local - common.prior, exact - common.prior)


def _check_nu(limit: float, key: str, draws: np.ndarray) -> None:
    if draws.min() < 0 or draws.max() > limit * (1 + 1e-12):
        raise ValueError(
            f"The prior for {key!r} runs from {draws.min():.4g} to {draws.max():.4g}, but only a ν "
            f"from 0 to {rounded_down(limit)} gives a distribution."
        )
