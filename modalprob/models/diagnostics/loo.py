"""Leave-one-out cross-validation, in which records that are alike are computed once."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import arviz as az
import numpy as np
import xarray as xr
from scipy.special import logsumexp

from ...core.options import check_dense
from ..sampling.draws import Draws, as_idata


class Pointwise(NamedTuple):
    """The log-likelihood of one record in each cell, over (draw, cell).

    The records come in runs: `repeats` of them in each of `cells`.
    """

    log_likelihood: np.ndarray
    cells: np.ndarray
    repeats: np.ndarray

    @classmethod
    def collect(cls, draws: Draws, logs: Iterable[np.ndarray], repeats: np.ndarray) -> Self:
        """Gather each draw's log-likelihoods, of cells that have one run of records each."""
        check_room(draws, n_cells := len(repeats))
        return cls(np.fromiter(logs, (float, (n_cells,)), len(draws)), np.arange(n_cells), repeats)


def check_room(draws: Draws, n_cells: int) -> None:
    """Raise for a log-likelihood that would not fit in memory, beside ArviZ's copies of it."""
    check_dense("Leaving one out", (4, len(draws), n_cells), "Thin the draws")


def leave_one_out(pointwise: Pointwise, draws: Draws) -> Any:
    """Let ArviZ smooth the weights of each cell, and count the result once for each record."""
    logs, cells, repeats = pointwise
    if (repeats % 1).any():
        raise ValueError("loo leaves out one record, so it needs whole counts, not weights.")
    check_dense("A result for each record", (3, int(repeats.sum())), "Use fewer records")
    by_cell = xr.Dataset({"cell": (("chain", "draw", "cells"), logs.reshape(*draws.shape, -1))})
    groups = {"log_likelihood": by_cell, "posterior": draws.posterior}
    result = az.loo(as_idata(groups), pointwise=True, reff=_relative_efficiency(draws))

    is_old = hasattr(result, "loo_i")
    names = ("elpd_loo", "p_loo", "loo_i") if is_old else ("elpd", "p", "elpd_i")
    records = np.repeat(cells, repeats.astype(int))
    scores, shapes = (result[name].values[records] for name in (names[2], "pareto_k"))
    fitted = (logsumexp(logs, axis=0) - np.log(len(logs)))[records]
    factor = {"log": 1, "negative_log": -1, "deviance": -2}[result["scale"]]
    result[names[0]], result[names[1]] = scores.sum(), np.sum(fitted - scores / factor)
    result[names[2]] = xr.DataArray(scores, dims="record", name=names[2])
    result["pareto_k"] = xr.DataArray(shapes, dims="record", name="pareto_k")
    result["se"] = np.sqrt(len(scores) * scores.var(ddof=0 if is_old else 1))
    result["n_data_points"] = len(scores)
    if not is_old:
        result["log_weights"] = None  # they are by cell
    return result


def _relative_efficiency(draws: Draws) -> float:
    """Return the mean effective sample size for each draw, as ArviZ takes it for PSIS."""
    if draws.shape[0] == 1:
        return 1.0
    with np.errstate(divide="ignore", invalid="ignore"):
        sizes = az.ess(draws.posterior, method="mean").values()
    return float(np.nanmean(np.concatenate([np.ravel(size) for size in sizes]))) / len(draws)
