"""What the models of groups with a hidden state share."""

from abc import abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from itertools import starmap
from typing import NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

from ...core.messages import listing
from ...core.options import check_dense
from ...core.types import ColumnLike
from ...labels.alphabet import Alphabet, numbered
from ...local.groups import Groups, read_groups
from ...local.numerics import normalised_exp
from ...local.types import JointLike
from ...methods.pair.fit import ModesFit
from ..building.builder import Builder, Tensor
from ..diagnostics.checks import CheckFamily, Statistics
from ..diagnostics.loo import Pointwise
from ..diagnostics.shapes import shape_families
from ..part import Part
from ..sampling.draws import Draws, DrawsLike
from ..saving import State

_MOST_SHAPED = 12


class Outcomes(NamedTuple):
    """The labels, or pairs of labels, that a record can have, and each group's counts of them.

    `positions` gives the position of each outcome's label, for each variable that is observed.
    """

    axis: Alphabet
    counts: np.ndarray
    positions: list[np.ndarray]


class StateMixture(NamedTuple):
    """The probability of each state, and the probabilities over (state, outcome)."""

    prior: Tensor
    probabilities: Tensor


@dataclass(frozen=True, eq=False, repr=False)
class GroupsPart(Part):
    """A part whose groups each have a hidden state, which the model sums out.

    `loo` predicts each record from all others, those of its own group included, and lists the
    records by group and outcome. `check` counts each outcome, and takes the standard deviation of
    its share among the groups, which is what shows the hidden states. Of the twelve commonest
    outcomes it also takes the shape of the shares, singly and in pairs.
    """

    _data: Groups
    _mixture: StateMixture
    _count: Callable[[Groups], Outcomes]

    def posterior(self, idata: DrawsLike) -> xr.Dataset:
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
        data = self._builder.records or self._builder.current_records()
        return self._label(data, self._probability(Draws(idata, self._builder), data))

    def set_data(
        self,
        *,
        x: JointLike | None = None,
        y: JointLike | None = None,
        groups: ColumnLike | None = None,
        dim: Hashable | None = None,
    ) -> None:
        """Give the model other groups, as they are given to the adapter."""
        self._require_model()
        data = read_groups(self._data.alphabets, x, y, groups, dim)
        if list(data.codes) != list(self._data.codes):
            wanted = " and ".join("xy"[axis] + "=" for axis in self._data.codes)
            raise TypeError(
                f"The model was built on records of {wanted}, so pass the same arguments here."
            )
        self._builder.set_data({"counts": self._count(data).counts}, data, data.axis)

    def predict(
        self,
        idata: DrawsLike,
        *,
        x: JointLike | None = None,
        y: JointLike | None = None,
        groups: ColumnLike | None = None,
        dim: Hashable | None = None,
    ) -> xr.Dataset:
        """Return `posterior` for new groups, which are given as to the adapter."""
        data = read_groups(self._data.alphabets, x, y, groups, dim)
        return self._label(data, self._probability(Draws(idata, self._builder), data))

    def _pointwise(self, draws: Draws, records: Groups, conditional: bool) -> Pointwise:
        counts = self._count(records).counts
        groups, outcomes = np.nonzero(counts)

        def logs(prior: np.ndarray, chances: np.ndarray) -> np.ndarray:
            chances = np.maximum(chances, 1e-300)
            states = normalised_exp(counts @ np.log(chances).T + np.log(prior))
            # Dividing a group's posterior by a record's probability takes that record out of it.
            return -np.log((states @ (1 / chances))[groups, outcomes])

        by_draw = starmap(logs, draws.evaluate(self._mixture))
        return Pointwise.collect(draws, by_draw, counts[groups, outcomes], [outcomes])

    def _replicate(self, draws: Draws, records: Groups, rng: np.random.Generator) -> Statistics:
        axis, counts, _ = self._count(records)
        sizes = counts.sum(axis=1)

        def shares(table: np.ndarray) -> np.ndarray:
            return table[sizes > 0] / sizes[sizes > 0, None]

        def replicate(prior: np.ndarray, chances: np.ndarray) -> np.ndarray:
            chances = chances[rng.choice(len(prior), len(sizes), p=prior / prior.sum())].clip(0)
            return rng.multinomial(sizes, chances / chances.sum(1)[:, None])

        totals, spreads = (
            [f"{s} {at}" for at in axis.labels] for s in ("count of", "sd of share of")
        )
        common = np.sort(np.argsort(-counts.sum(axis=0), kind="stable")[:_MOST_SHAPED])
        names = [f"share of {label}" for label in axis.labels[common]]
        families = [
            CheckFamily("outcomes", totals, lambda table, _: table.sum(axis=0), are_counts=True),
            CheckFamily("spread among groups", spreads, lambda table, _: shares(table).std(axis=0)),
            *shape_families(names, {"": lambda table: shares(table[:, common])}),
        ]
        return Statistics(families, counts, starmap(replicate, draws.evaluate(self._mixture)))

    def _state(self) -> State:
        return {"given": list(self._data.codes), "group": self._data.axis.name}

    @abstractmethod
    def _probability(self, draws: Draws, data: Groups) -> np.ndarray: ...

    @abstractmethod
    def _label(self, data: Groups, probability: np.ndarray) -> xr.Dataset: ...


def no_groups(state: State) -> Groups:
    """Return one group without records, for a part that is loaded."""
    none = np.zeros(0, int)
    codes = dict.fromkeys(state["given"], none)
    return Groups(numbered(state["group"], 1), none, np.zeros(0), codes, state["fit"].alphabets)


def label_codes(data: Groups, fit: ModesFit, axis: int) -> tuple[np.ndarray, np.ndarray]:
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
    data: Groups, positions: list[np.ndarray], codes: np.ndarray, n_states: int
) -> Outcomes:
    """Count each group's outcomes, whose labels of each observed variable are at `positions`."""
    shape = len(data.axis) + n_states, len(positions[0]) + n_states
    check_dense("The model", shape, "Use fewer modes, labels or groups")
    axes = [data.alphabets[i].take(kept) for i, kept in zip(data.codes, positions, strict=True)]
    pairs = pd.Index(list(zip(*(axis.labels for axis in axes), strict=True)), tupleize_cols=False)
    axis = axes[0] if len(axes) == 1 else Alphabet("pair", pairs)
    counts = data.tally(codes, len(axis)).toarray().astype(np.int32)
    return Outcomes(axis.renamed_to_avoid({data.axis.name}, "x"), counts, positions)


def observe_groups(builder: Builder, group: Alphabet, outcome: Alphabet, mix: StateMixture) -> None:
    """Observe each group's counts as a mixture of multinomials."""
    observed = builder.data("counts", group, outcome, grows=True)

    def make(name: str, **options: object) -> Tensor:
        return pm.CustomDist(name, *mix, observed.sum(axis=-1), **options)

    options = {"dist": _draw, "logp": _logp, "signature": "(s),(s,o),()->(o)"}
    builder.observe("observed", make, observed, group, outcome, **options)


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
