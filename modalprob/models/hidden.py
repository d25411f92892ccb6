"""What the models of groups with a hidden state share."""

from abc import abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

from ..core.messages import listing, plural
from ..core.options import check_dense
from ..fit.modes import ModesFit
from ..labels.alphabet import Alphabet
from ..local.groups import Groups, read_groups
from .builder import Builder, Tensor
from .draws import Draws
from .part import Part

KEYS = ("counts", "observed")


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


def count_outcomes(data: Groups, codes: np.ndarray, n_outcomes: int, n_states: int) -> np.ndarray:
    """Count each group's outcomes, or refuse a model that would not fit in memory."""
    shape = len(data.axis) + n_states, n_outcomes + n_states
    check_dense("The model", shape, "Use fewer modes, symbols or groups")
    return data.tally(codes, n_outcomes).toarray().astype(np.int32)


def observe_groups(
    builder: Builder,
    data: Groups,
    symbols: list[np.ndarray],
    counts: np.ndarray,
    prior: Tensor,
    probabilities: Tensor,
) -> None:
    """Observe each group's counts as a mixture of multinomials, over (state, outcome).

    An outcome is a symbol or a pair; `symbols` gives it for each variable that is observed.
    """
    axes = [data.alphabets[axis].take(at) for axis, at in zip(data.codes, symbols, strict=True)]
    pairs = pd.Index(list(zip(*(axis.labels for axis in axes), strict=True)), tupleize_cols=False)
    outcome = (axes[0] if len(axes) == 1 else Alphabet("pair", pairs)).renamed_to_avoid(
        {data.axis.name}, "x"
    )
    observed = builder.data("counts", counts, data.axis, outcome)

    def make(name: str, **options: object) -> Tensor:
        parameters = prior, probabilities, observed.sum(axis=-1)
        signature = "(s),(s,o),()->(o)"
        return pm.CustomDist(
            name, *parameters, dist=_draw, logp=_logp, signature=signature, **options
        )

    builder.observe("observed", make, observed, data.axis, outcome)


def describe_groups(data: Groups) -> str:
    """Say how much data a model stands on."""
    return f"{data.sizes.sum():,.0f} in {plural(len(data.axis), 'group')}"


def mean_over(posterior: Callable[[np.ndarray], np.ndarray], draws: np.ndarray) -> np.ndarray:
    """Average a posterior over the draws of its parameters."""
    return sum(map(posterior, draws[1:]), posterior(draws[0])) / len(draws)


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
