"""Posterior predictive checks: statistics of the data, beside those of replicated data."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ...core.arrays import ratio
from ...core.display import Described, Description
from ...labels.alphabet import Alphabet
from ...labels.arrays import dataset, labelled, scalar
from ..sampling.draws import interval_ends

if TYPE_CHECKING:
    from matplotlib.axes import Axes

QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
_LEVEL = 0.05


class Statistics(NamedTuple):
    """What a check compares. `compute` gives the named statistics of the data or of a replicate."""

    subject: str
    names: Sequence[str]
    compute: Callable[[np.ndarray], np.ndarray]
    data: np.ndarray
    replicates: Iterable[np.ndarray]


@dataclass(frozen=True, eq=False, repr=False)
class Check(Described):
    """The data beside data that the posterior predicts, from `Part.check`."""

    _name: str
    _subject: str
    _table: xr.Dataset
    _p_value: float

    @property
    def p_value(self) -> float:
        """The share of replicates whose statistics lie as far out as those of the data.

        The distance is the sum of squared z-scores. As the data were also used to fit the model,
        this errs towards one half.
        """
        return self._p_value

    @property
    def verdict(self) -> str:
        """Whether the model reproduces the data, and where it is furthest off, in words."""
        worst = self._table.isel(statistic=np.argmax(np.abs(self._table["z_score"].values)))
        finding = "reproduces" if self.p_value >= _LEVEL else "does not reproduce"
        return (
            f"The model {finding} {self._subject} (p = {self.p_value:.2g}). Furthest off is "
            f"{worst['statistic'].item()}: {worst['observed'].item():.4g} observed, against "
            f"{worst['expected'].item():.4g} ± {worst['expected_sd'].item():.2g}."
        )

    def to_dataset(self) -> xr.Dataset:
        """Return each statistic beside its replicates.

        Returns
        -------
        Dataset
            Over ``statistic``: ``observed``, ``expected``, ``expected_sd``, ``lower``, ``upper``
            and ``z_score``. Then the overall ``p_value``.
        """
        overall = scalar(self.p_value, "p_value", "posterior predictive p-value")
        return self._table.copy(deep=True).assign(p_value=overall)

    def summary(self) -> pd.DataFrame:
        """Return a row for each statistic, with the columns of `to_dataset`."""
        return self._table.to_dataframe()

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw each statistic against its predictive interval; of over 30, the furthest off."""
        from ...plot.models import predictive_check

        return predictive_check(self._table, ax)

    def _describe(self) -> Description:
        verdict = textwrap.fill(self.verdict, 88, subsequent_indent=" " * len("verdict  "))
        return Description(self._name, {"verdict": verdict}, self.summary())


def run_check(name: str, statistics: Statistics, prob: float) -> Check:
    """Compare the statistics of the data with those of their replicates."""
    subject, names, compute, data, replicates = statistics
    observed, replicated = compute(data), np.array(list(map(compute, replicates)))
    # The data are scaled with the rest, so that they rank fairly, and a rare count has a spread.
    everything = np.vstack([observed, replicated])
    distances = np.sum(ratio(everything - everything.mean(axis=0), everything.std(axis=0)) ** 2, 1)
    mean, sd = replicated.mean(axis=0), replicated.std(axis=0)
    z_scores = ratio(observed - mean, np.where(sd > 0, sd, everything.std(axis=0)))
    described = {
        "observed": (observed, "statistic of the data"),
        "expected": (mean, "mean of the replicates"),
        "expected_sd": (sd, "standard deviation of the replicates"),
        **interval_ends(replicated, prob),
        "z_score": (z_scores, "misfit in standard deviations"),
    }
    axes = [Alphabet("statistic", pd.Index(names))]
    table = dataset(*(labelled(v, axes, key, title) for key, (v, title) in described.items()))
    p_value = float(np.mean(distances >= distances[0]))
    return Check(name, subject, table.assign_attrs(prob=prob), p_value)


def shape_names(labels: Sequence[object]) -> list[str]:
    """Name the statistics of `shape_of`, for columns with these labels."""
    quantiles = [f"{label}, {share:.0%} quantile" for label in labels for share in QUANTILES]
    return quantiles + [f"correlation of {a} and {b}" for a, b in combinations(labels, 2)]


def shape_of(rows: np.ndarray) -> np.ndarray:
    """Return quantiles of each column, and the correlations between them."""
    centred = rows - rows.mean(axis=0)
    unit = ratio(centred, np.linalg.norm(centred, axis=0))
    correlations = (unit.T @ unit)[np.triu_indices(rows.shape[1], 1)]
    return np.concatenate([np.quantile(rows, QUANTILES, axis=0).T.ravel(), correlations])
