"""What the models of groups with a hidden state share."""

from abc import abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

from ..core.messages import listing
from ..core.options import check_dense
from ..fit.modes import ModesFit
from ..labels.alphabet import Alphabet
from ..local.groups import Groups, read_groups
from .builder import Builder, Tensor
from .draws import Draws
from .part import Part

KEYS = ("counts", "observed")
# The labels of the outcomes, which are symbols or pairs, and each group's counts of them.
Outcomes = tuple[Alphabet, np.ndarray]


@dataclass(frozen=True, eq=False, repr=False)
class GroupsPart(Part):
    """A part whose groups each have a hidden state, which the model sums out."""

    _data: Groups

    def posterior(self, idata: Any) -> xr.Dataset:
        """Return the posterior of each fitted group's state, with the parameters averaged over.

        Parameters
        ----------
        idata : InferenceData, DataTree or Dataset

        Returns
        -------
        Dataset
            The ``probability`` of each value; for attributes, also the mean of each sign, as ``u``
            or ``v``.
        """
        return self._label(self._data, self._probability(Draws(idata, self._builder), self._data))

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

    @abstractmethod
    def _probability(self, draws: Draws, data: Groups) -> np.ndarray: ...

    @abstractmethod
    def _label(self, data: Groups, probability: np.ndarray) -> xr.Dataset: ...


def symbol_codes(data: Groups, fit: ModesFit, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the symbols that the model can produce, and each record's place among them."""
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
    """Count each group's outcomes, given their `symbols` of each variable that is observed."""
    shape = len(data.axis) + n_states, len(symbols[0]) + n_states
    check_dense("The model", shape, "Use fewer modes, symbols or groups")
    axes = [data.alphabets[i].take(kept) for i, kept in zip(data.codes, symbols, strict=True)]
    pairs = pd.Index(list(zip(*(axis.labels for axis in axes), strict=True)), tupleize_cols=False)
    axis = axes[0] if len(axes) == 1 else Alphabet("pair", pairs)
    counts = data.tally(codes, len(axis)).toarray().astype(np.int32)
    return axis.renamed_to_avoid({data.axis.name}, "x"), counts


def observe_groups(
    builder: Builder, data: Groups, outcomes: Outcomes, prior: Tensor, probabilities: Tensor
) -> None:
    """Observe each group's counts as a mixture of multinomials, over (state, outcome)."""
    axis, counts = outcomes
    observed = builder.data("counts", counts, data.axis, axis)

    def make(name: str, **options: object) -> Tensor:
        return pm.CustomDist(name, prior, probabilities, observed.sum(axis=-1), **options)

    options = {"dist": _draw, "logp": _logp, "signature": "(s),(s,o),()->(o)"}
    builder.observe("observed", make, observed, data.axis, axis, **options)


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
