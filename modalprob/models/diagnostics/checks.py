"""Posterior predictive checks: statistics of the data, beside those of replicated data."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse
from scipy.stats import rankdata

from ...core.arrays import ratio
from ...core.display import Described, Description
from ...core.options import check_dense
from ...labels.alphabet import Alphabet
from ...labels.arrays import dataset, labelled, scalar
from ..sampling.draws import interval_ends

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LEVEL = 0.05
# Added to the variance of a count, so that one record in a rare cell is not a large misfit.
_COUNT_VARIANCE = 0.25


class CheckFamily(NamedTuple):
    """Statistics that share a p-value. `compute` takes data, and the number of a draw.

    Only a family that `uses_draw` may depend on that number. Statistics with the same number in
    `blocks` are also tested on their own, so that the others cannot hide their misfit. `contrasts`
    removes from the test what the model fits by construction.
    """

    name: str
    labels: Sequence[str]
    compute: Callable[[np.ndarray, int], np.ndarray]
    blocks: np.ndarray | None = None
    contrasts: sparse.sparray | None = None
    are_counts: bool = False
    uses_draw: bool = False
    is_distance: bool = False  # so that only a large value is a misfit


class Statistics(NamedTuple):
    """What a check compares: the data, and one replicate for each draw."""

    families: Sequence[CheckFamily]
    data: np.ndarray
    replicates: Iterable[np.ndarray]


@dataclass(frozen=True, eq=False, repr=False)
class Check(Described):
    """The data beside data that the posterior predicts, from `Part.check`."""

    _name: str
    _table: xr.Dataset
    _p_values: dict[str, float]  # the worst family first
    _p_value: float

    @property
    def p_value(self) -> float:
        """The share of replicates whose smallest p-value is as small as that of the data.

        This allows for the number of families. As the data were also used to fit the model, it
        errs towards accepting the model.
        """
        return self._p_value

    @property
    def p_values(self) -> pd.Series:
        """For each family, the share of replicates that lie as far out as the data; worst first."""
        return pd.Series(self._p_values, name="p_value").rename_axis("family")

    @property
    def verdict(self) -> str:
        """Whether the model reproduces the data, which families fail, and where, in words."""
        weakest = next(iter(self._p_values))
        rows = self._table.isel(statistic=self._table["family"].values == weakest)
        worst = rows.isel(statistic=np.argmax(np.abs(rows["z_score"].values)))
        named = [f"{name} (p = {p:.2g})" for name, p in self._p_values.items()]
        if self.p_value >= _LEVEL:
            finding = f"reproduces the data (p = {self.p_value:.2g}). It does worst on {named[0]}"
        else:
            n_failed = max(sum(p < _LEVEL for p in self._p_values.values()), 1)
            failed = ", and on ".join(named[:n_failed])
            finding = f"does not reproduce the data (p = {self.p_value:.2g}). It fails on {failed}"
        return (
            f"The model {finding}. Furthest off is {worst['statistic'].item()}: "
            f"{worst['observed'].item():.4g} observed, against {worst['expected'].item():.4g} ± "
            f"{worst['expected_sd'].item():.2g}."
        )

    def to_dataset(self) -> xr.Dataset:
        """Return each statistic beside its replicates.

        Returns
        -------
        Dataset
            Over ``statistic``, with its ``family`` as a coordinate: ``observed``, ``expected``,
            ``expected_sd``, ``lower``, ``upper`` and ``z_score``. Then the overall ``p_value``.
        """
        overall = scalar(self.p_value, "p_value", "posterior predictive p-value")
        return self._table.copy(deep=True).assign(p_value=overall)

    def summary(self) -> pd.DataFrame:
        """Return a row for each statistic, with the columns of `to_dataset`."""
        return self._table.to_dataframe()[[*self._table, "family"]]

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw each statistic against its predictive interval; of over 30, the furthest off."""
        from ...plot.models import predictive_check

        return predictive_check(self._table, ax)

    def _describe(self) -> Description:
        verdict = textwrap.fill(self.verdict, 88, subsequent_indent=" " * len("verdict  "))
        return Description(self._name, {"verdict": verdict}, self.p_values.to_frame())


def run_check(name: str, statistics: Statistics, n_draws: int, prob: float) -> Check:
    """Compare the statistics of the data with those of their replicates."""
    families = [family for family in statistics.families if len(family.labels)]
    labels = [label for family in families for label in family.labels]
    check_dense("The check", (4, n_draws, len(labels)), "Use fewer replicates")
    by_family = _compute(families, statistics, n_draws)

    misfits = np.array(list(map(_misfit, families, by_family)))
    p_values = rankdata(-misfits, "max", axis=1) / (n_draws + 1)
    # Several replicates may have the smallest p-value that there is. The misfit breaks their tie.
    least, most = p_values.min(axis=0), misfits.max(axis=0)
    overall = np.mean((least < least[0]) | ((least == least[0]) & (most >= most[0])))
    order = np.lexsort([-misfits[:, 0], p_values[:, 0]])

    table = _tabulate(np.hstack(by_family), Alphabet("statistic", pd.Index(labels)), prob)
    names = [family.name for family in families for _ in family.labels]
    table = table.assign_coords(family=("statistic", np.array(names, object)))
    own = {families[i].name: float(p_values[i, 0]) for i in order}
    return Check(name, table, own, float(overall))


def _compute(
    families: Sequence[CheckFamily], statistics: Statistics, n_draws: int
) -> list[np.ndarray]:
    """Return each family's statistics: in the first row those of the data, then the replicates'.

    Where they depend on the draw, a replicate is compared with the data under the same draw. The
    data's statistics are then averaged, and each replicate keeps its distance from them.
    """
    found = [np.zeros((n_draws + 1, len(family.labels))) for family in families]
    for draw, replicate in enumerate(statistics.replicates):
        for family, values in zip(families, found, strict=True):
            values[draw + 1] = family.compute(replicate, draw)
            if family.uses_draw:
                observed = family.compute(statistics.data, draw)
                values[0] += observed / n_draws
                values[draw + 1] -= observed
    for family, values in zip(families, found, strict=True):
        if family.uses_draw:
            values[1:] += values[0]
        else:
            values[0] = family.compute(statistics.data, 0)
    return found


def _misfit(family: CheckFamily, values: np.ndarray) -> np.ndarray:
    """Return how far out each row lies: as a whole or in its worst block, in standard deviations.

    The data are scaled together with the replicates, so that they rank fairly among them.
    """
    deviations = values - values.mean(axis=0)
    if family.is_distance:
        return ratio(deviations, values.std(axis=0)).max(axis=1)
    if family.contrasts is not None:
        deviations = deviations @ family.contrasts
    rounding = (1e-10 * np.abs(values).max(axis=0)) ** 2
    variances = deviations.var(axis=0) + (_COUNT_VARIANCE if family.are_counts else rounding)
    squares = ratio(deviations**2, variances)
    sums = squares.sum(axis=1, keepdims=True)
    if (blocks := family.blocks) is not None:
        members = sparse.csr_array((np.ones(len(blocks)), (np.arange(len(blocks)), blocks)))
        sums = np.hstack([sums, squares @ members])
    roots = np.cbrt(sums)  # the cube root of a χ² is nearly normal
    return ratio(roots - roots.mean(axis=0), roots.std(axis=0) + 1e-6).max(axis=1)


def _tabulate(values: np.ndarray, axis: Alphabet, prob: float) -> xr.Dataset:
    observed, replicated = values[0], values[1:]
    mean, sd = replicated.mean(axis=0), replicated.std(axis=0)
    z_scores = ratio(observed - mean, np.where(sd > 0, sd, values.std(axis=0)))
    described = {
        "observed": (observed, "statistic of the data"),
        "expected": (mean, "mean of the replicates"),
        "expected_sd": (sd, "standard deviation of the replicates"),
        **interval_ends(replicated, prob),
        "z_score": (z_scores, "misfit in standard deviations"),
    }
    table = dataset(*(labelled(v, [axis], key, title) for key, (v, title) in described.items()))
    return table.assign_attrs(prob=prob)
