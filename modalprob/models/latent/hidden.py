"""What the models of groups with a hidden state share."""

from abc import abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

from ...core.messages import listing
from ...core.options import check_dense
from ...fit.modes import ModesFit
from ...labels.alphabet import Alphabet, numbered
from ...local.groups import Groups, read_groups
from ...local.numerics import normalised_exp
from ..building.builder import Builder, Tensor
from ..diagnostics.checks import Statistics
from ..diagnostics.loo import Pointwise, check_room
from ..part import Part
from ..sampling.draws import Draws
from ..saving import NOT_SAVED, State

KEYS = ("counts", "observed")
# The outcomes, which are labels or pairs of them, and each group's counts of them.
Outcomes = tuple[Alphabet, np.ndarray]


class StateMixture(NamedTuple):
    """The outcomes, the probability of each state, and theirs over (state, outcome)."""

    outcome: Alphabet
    prior: Tensor
    probabilities: Tensor


@dataclass(frozen=True, eq=False, repr=False)
class GroupsPart(Part):
    """A part whose groups each have a hidden state, which the model sums out.

    `loo` predicts each record from all others, those of its own group included, and lists the
    records by group and outcome. `check` counts each outcome, and takes the standard deviation of
    its share among the groups, which is what shows the hidden states.
    """

    _data: Groups
    _mixture: StateMixture

    def posterior(self, idata: Any) -> xr.Dataset:
        """Return the posterior of each held group's state, with the parameters averaged over.

        Parameters
        ----------
        idata : InferenceData, DataTree or Dataset

        Returns
        -------
        Dataset
            The ``probability`` of each value; for attributes, also the mean of each sign, as ``u``
            or ``v``.
        """
        data, _ = self._builder.records or self._builder.current_records()
        return self._label(data, self._probability(Draws(idata, self._builder), data))

    def set_data(
        self, *, x: Any = None, y: Any = None, groups: Any = None, dim: Hashable | None = None
    ) -> None:
        """Give the model other groups, as they are given to the adapter."""
        self._require_model()
        data = read_groups(self._data.alphabets, x, y, groups, dim)
        if list(data.codes) != list(self._data.codes):
            wanted = " and ".join("xy"[axis] + "=" for axis in self._data.codes)
            raise TypeError(f"The model was built on records of {wanted}, so give just that.")
        _, counts = self._outcomes(data)
        self._builder.set_data({"counts": counts}, (data, counts), data.axis)

    def predict(
        self,
        idata: Any,
        *,
        x: Any = None,
        y: Any = None,
        groups: Any = None,
        dim: Hashable | None = None,
    ) -> xr.Dataset:
        """Return `posterior` for new groups, which are given as to the adapter."""
        data = read_groups(self._data.alphabets, x, y, groups, dim)
        return self._label(data, self._probability(Draws(idata, self._builder), data))

    def _pointwise(self, draws: Draws, records: tuple[Groups, np.ndarray]) -> Pointwise:
        _, counts = records
        groups, outcomes = np.nonzero(counts)
        check_room(draws, len(groups))
        logs = np.empty((len(draws), len(groups)))
        for each, (prior, chances) in zip(logs, draws.evaluate(self._mixture[1:]), strict=True):
            chances = np.maximum(chances, 1e-300)
            states = normalised_exp(counts @ np.log(chances).T + np.log(prior))
            # Dividing a group's posterior by a record's chance takes that record out of it.
            each[:] = -np.log((states @ (1 / chances))[groups, outcomes])
        return Pointwise(logs, np.arange(len(groups)), counts[groups, outcomes])

    def _replicate(
        self, draws: Draws, records: tuple[Groups, np.ndarray], rng: np.random.Generator
    ) -> Statistics:
        _, counts = records
        sizes, replicated = counts.sum(axis=1), []

        def statistics(table: np.ndarray) -> np.ndarray:
            shares = table[sizes > 0] / sizes[sizes > 0, None]
            return np.concatenate([table.sum(axis=0), shares.std(axis=0)])

        for prior, chances in draws.evaluate(self._mixture[1:]):
            chances = chances[rng.choice(len(prior), len(sizes), p=prior / prior.sum())].clip(0)
            replicated.append(statistics(rng.multinomial(sizes, chances / chances.sum(1)[:, None])))
        labels = self._mixture.outcome.labels
        names = [f"{kind} {label}" for kind in ("count of", "sd of share of") for label in labels]
        subject = "the outcomes and their spread among groups"
        return Statistics(subject, names, statistics(counts), np.array(replicated))

    def _state(self) -> State:
        return {"given": list(self._data.codes), "group": self._data.axis.name}

    @abstractmethod
    def _outcomes(self, data: Groups) -> Outcomes: ...

    @abstractmethod
    def _probability(self, draws: Draws, data: Groups) -> np.ndarray: ...

    @abstractmethod
    def _label(self, data: Groups, probability: np.ndarray) -> xr.Dataset: ...


def no_groups(state: State) -> Groups:
    """Return one group without records, for a part that is loaded."""
    none = np.zeros(0, int)
    codes = dict.fromkeys(state["given"], none)
    return Groups(numbered(state["group"], 1), none, np.zeros(0), codes, state["fit"].alphabets)


def symbol_codes(data: Groups, fit: ModesFit, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the labels that the model can produce, and each record's place among them."""
    side = fit.sides[axis]
    impossible = np.unique(data.codes[axis][side.marginal[data.codes[axis]] == 0])
    if len(impossible):
        raise ValueError(
            f"The records have labels of {side.alphabet.name!r} that have no mass in the modes: "
            f"{listing(side.alphabet.labels[impossible])}. Leave those records out."
        )
    support = np.flatnonzero(side.marginal)
    return support, np.searchsorted(support, data.codes[axis])


def count_outcomes(
    data: Groups, symbols: list[np.ndarray], codes: np.ndarray, n_states: int
) -> Outcomes:
    """Count each group's outcomes, given their `labels` of each variable that is observed."""
    shape = len(data.axis) + n_states, len(symbols[0]) + n_states
    check_dense("The model", shape, "Use fewer modes, labels or groups")
    axes = [data.alphabets[i].take(kept) for i, kept in zip(data.codes, symbols, strict=True)]
    pairs = pd.Index(list(zip(*(axis.labels for axis in axes), strict=True)), tupleize_cols=False)
    axis = axes[0] if len(axes) == 1 else Alphabet("pair", pairs)
    counts = data.tally(codes, len(axis)).toarray().astype(np.int32)
    return axis.renamed_to_avoid({data.axis.name}, "x"), counts


def observe_groups(
    builder: Builder, data: Groups, outcomes: Outcomes, prior: Tensor, probabilities: Tensor
) -> StateMixture:
    """Observe each group's counts as a mixture of multinomials, over (state, outcome)."""
    axis, counts = outcomes
    observed = builder.data("counts", counts, data.axis, axis, grows=True)
    builder.records = (data, counts) if counts.any() else None
    builder.lacks_outcomes = builder.records is None

    def make(name: str, **options: object) -> Tensor:
        return pm.CustomDist(name, prior, probabilities, observed.sum(axis=-1), **options)

    options = {"dist": _draw, "logp": _logp, "signature": "(s),(s,o),()->(o)"}
    builder.observe("observed", make, observed, data.axis, axis, **options)
    return StateMixture(axis, prior, probabilities)


def describe(data: Groups) -> str:
    """Say how many records a part stands on."""
    return data.describe() if len(data.group) else NOT_SAVED


def _draw(prior: Tensor, probabilities: Tensor, n: Tensor, size: Tensor) -> Tensor:
    state = pm.Categorical.dist(_core(prior, 1), shape=n.shape)
    return pm.Multinomial.dist(n, _core(probabilities, 2)[state])


def _logp(counts: Tensor, prior: Tensor, probabilities: Tensor, n: Tensor) -> Tensor:
    # One matrix product, where pm.Mixture would form groups × states × outcomes.
    prior, probabilities = _core(prior, 1), _core(probabilities, 2)
    by_state = counts @ pt.log(pt.maximum(probabilities, 1e-300)).T + pt.log(prior)
    orderings = pt.gammaln(n + 1.0) - pt.gammaln(counts + 1.0).sum(axis=-1)
    is_valid = pt.all(probabilities > -1e-12)
    return pt.switch(is_valid, pt.logsumexp(by_state, axis=-1) + orderings, -np.inf)


def _core(parameter: Tensor, ndim: int) -> Tensor:
    """Drop the leading axes of length 1 that PyMC adds for broadcasting."""
    return parameter[(0,) * (parameter.ndim - ndim)]
