"""The gap of a closed form against the strength of the dependence."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from ..core.arguments import as_number
from ..core.display import Described, Description
from ..labels.alphabet import Alphabet
from ..labels.arrays import dataset, labelled
from ..local.results import TOLERANCE
from .part import Part, check_part

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def sweep(part: Part, *, scales: Any = None) -> Sweep:
    """Weaken a part's dependence step by step, and measure the gap of its closed form at each.

    Nothing is sampled. For classes, the table moves towards independence as in
    `modalprob.local.scale_dependence`, and the maximum-likelihood fit stands for the posterior. For
    hidden attributes, ε or √ν is scaled, and the groups' exact posteriors are computed.

    Parameters
    ----------
    part : Part
        Any but an effect or a CCA.
    scales : list of float, optional
        Shares of the data's own dependence, above 0 and at most 1. By default, 13 from 1/64 to 1.

    Returns
    -------
    Sweep

    Examples
    --------
    >>> modes = mp.decompose(mp.datasets.caith(), n_modes=2)
    >>> part = mp.models.softmax(modes.f, modes.joint)
    >>> mp.models.sweep(part, scales=[0.25, 1]).to_dataset().gap.values.round(2)
    array([0.05, 0.21])
    """
    check_part(part)
    scales = np.geomspace(1 / 64, 1, 13) if scales is None else np.ravel(scales)
    steps = np.unique([as_number("scales", scale, positive=True) for scale in scales])
    if len(steps) == 0 or steps[-1] > 1:
        raise ValueError(f"scales must be some shares of the dependence, up to 1; got {scales}.")
    axes = [Alphabet("scale", pd.Index(steps))]
    gap = labelled([part._gap_at(step) for step in steps], axes, "gap", "relative gap")
    dependence = labelled(steps * part._dependence, axes, "dependence", "size of the dependence")
    return Sweep(part.name, dataset(dependence, gap))


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(Described):
    """The gap of a closed form at several strengths of dependence, from `sweep`."""

    _name: str
    _table: xr.Dataset

    def to_dataset(self) -> xr.Dataset:
        """Return ``dependence`` and ``gap``, as in a `Comparison`, over ``scale``."""
        return self._table.copy(deep=True)

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw the gap against the dependence, on logarithmic axes, and return them."""
        from ..plot.comparison import gap_curve

        return gap_curve(self._table, self._name, TOLERANCE, ax)

    def _describe(self) -> Description:
        is_small = (self._table["gap"] <= TOLERANCE).values
        reach = self._table["scale"].values[np.logical_and.accumulate(is_small)]
        fact = f"up to {reach[-1]:.3g} of the dependence" if len(reach) else "at none of the scales"
        return Description(self._name, {"serves": fact}, self._table.to_dataframe())
