"""Leave-one-out cross-validation, in which records that are alike are computed once."""

import warnings
import zlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Self

import arviz as az
import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import logsumexp

from ...core.options import check_dense
from ..sampling.draws import Draws, batches
from ..sampling.results import IS_ARVIZ_0, as_idata

# Of a posterior with more elements than this, some stand for all in its efficiency.
_MOST_FOR_EFFICIENCY = 2_000


class Pointwise(NamedTuple):
    """The log-likelihood of one record in some cells, over (draw, cell).

    The records come in runs: `repeats` of them in each of `cells`. `outcomes` holds what is
    predicted of each run, with an array for each variable.
    """

    log_likelihood: Callable[[slice], np.ndarray]
    cells: np.ndarray
    repeats: np.ndarray
    outcomes: Sequence[np.ndarray]

    @classmethod
    def collect(
        cls,
        draws: Draws,
        logs: Iterable[np.ndarray],
        repeats: np.ndarray,
        outcomes: Iterable[np.ndarray],
    ) -> Self:
        """Gather each draw's log-likelihoods, of cells that have one run of records each."""
        check_room(draws, n_cells := len(repeats))
        held = np.fromiter(logs, (float, (n_cells,)), len(draws))
        return cls(lambda cells: held[:, cells], np.arange(n_cells), repeats, list(outcomes))


class _Tagged(str):
    """A word in ArviZ's result, which also holds a checksum of each variable that was predicted.

    ``az.compare`` pairs records by position and trusts that they match. All that it compares first
    is one word of each result, so this is the only place where a mismatch can be refused.
    """

    checksums: tuple[int, ...] = ()
    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _Tagged) or other.checksums == self.checksums:
            return super().__eq__(other)
        if len(other.checksums) != len(self.checksums):
            raise ValueError(
                "These results of loo cannot be compared: one scores the joint density of more "
                "variables than the other. To score only y given x, pass conditional=True to loo."
            )
        raise ValueError(
            "These results of loo cannot be compared record by record. One model may have dropped "
            "records with gaps, or have its records in another order, as a model of a table does. "
            "Build both on the same table, or on the same complete records in the same order."
        )

    def __ne__(self, other: object) -> bool:
        return not self == other


def check_room(draws: Draws, n_cells: int) -> None:
    """Raise for a log-likelihood that would not fit in memory."""
    check_dense("Leaving one out", (len(draws), n_cells), "Thin the draws")


def leave_one_out(pointwise: Pointwise, draws: Draws) -> Any:
    """Let ArviZ smooth the weights of each cell, and count the result once for each record."""
    log_likelihood, cells, repeats, outcomes = pointwise
    if (repeats % 1).any():
        raise ValueError("loo leaves out one record, so it needs whole counts, not weights.")
    check_dense("A result for each record", (3, int(repeats.sum())), "Use fewer records")
    efficiency = _relative_efficiency(draws)
    pieces: list[list[np.ndarray]] = []
    has_warned = False
    names = ("elpd_loo", "p_loo", "loo_i") if IS_ARVIZ_0 else ("elpd", "p", "elpd_i")
    for some in batches(cells.max() + 1, len(draws)):
        logs = _untied(log_likelihood(some))
        by_cell = xr.Dataset({"cell": (("chain", "draw", "cells"), logs.reshape(*draws.shape, -1))})
        groups = {"log_likelihood": by_cell, "posterior": draws.posterior}
        with warnings.catch_warnings():
            if has_warned:
                warnings.filterwarnings("ignore", "Estimated shape parameter of Pareto")
            result = az.loo(as_idata(groups), pointwise=True, reff=efficiency)
        has_warned |= bool(result["warning"])
        fitted = logsumexp(logs, axis=0) - np.log(len(logs))
        pieces.append([result[names[2]].values, result["pareto_k"].values, fitted])

    repeats = repeats.astype(int)
    scores, shapes, fitted = np.hstack(pieces)[:, np.repeat(cells, repeats)]
    factor = {"log": 1, "negative_log": -1, "deviance": -2}[result["scale"]]
    result[names[0]], result[names[1]] = scores.sum(), np.sum(fitted - scores / factor)
    result[names[2]] = xr.DataArray(scores, dims="record", name=names[2])
    result["pareto_k"] = xr.DataArray(shapes, dims="record", name="pareto_k")
    result["se"] = np.sqrt(len(scores) * scores.var(ddof=0 if IS_ARVIZ_0 else 1))
    result["n_data_points"], result["warning"] = len(scores), has_warned
    if not IS_ARVIZ_0:
        for name in ("log_weights", "p_loo_i", "influence_pareto_k", "n_eff_i"):
            result[name] = None  # they are by cell
    word = "scale" if IS_ARVIZ_0 else "_kind" if hasattr(result, "_kind") else "kind"
    tagged = _Tagged(result[word])
    tagged.checksums = tuple(sorted(_checksum(values, repeats) for values in outcomes))
    result[word] = tagged
    return result


def _untied(logs: np.ndarray) -> np.ndarray:
    """Spread a cell's likelihood a little if its lowest values tie: they have no tail to fit."""
    tail = min(len(logs) // 5, int(3 * np.sqrt(len(logs))), len(logs) - 1)
    is_tied = np.sum(logs <= logs.min(axis=0) + 1e-13, axis=0) >= max(tail - 1, 2)
    return logs + np.outer(np.linspace(-1e-9, 1e-9, len(logs)), is_tied)


def _checksum(values: np.ndarray, repeats: np.ndarray) -> int:
    """Hash one outcome of the records. A run of whole numbers may be classes, in any order."""
    codes, distinct = pd.factorize(values := values.astype(float))
    values = codes if np.ptp(distinct) + 1 == len(distinct) and not (distinct % 1).any() else values
    return zlib.crc32(np.repeat(values.astype("<f4"), repeats).tobytes())


def _relative_efficiency(draws: Draws) -> float:
    """Return the mean effective sample size for each draw, as ArviZ takes it for PSIS."""
    if draws.shape[0] == 1:
        return 1.0
    arrays = [draws.flatten(array).reshape(len(draws), -1) for array in draws.posterior.values()]
    step = sum(array.shape[1] for array in arrays) // _MOST_FOR_EFFICIENCY + 1
    values = np.hstack([array[:, ::step] for array in arrays]).reshape(*draws.shape, -1)
    with np.errstate(divide="ignore", invalid="ignore"):
        sizes = az.ess(xr.Dataset({"all": (("chain", "draw", "element"), values)}), method="mean")
    return float(np.nanmean(sizes["all"])) / len(draws)
