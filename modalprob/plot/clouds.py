"""The points of one variable on a map."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ..fit.regions import ellipse_arrays, interval_of
from .captions import CROWD
from .colors import Coloring


class Cloud(NamedTuple):
    """The points of one variable, over (label, mode).

    Active points are named first, then those of a supplementary variable, which `is_hollow`, and
    then passive ones. Within each kind, those with the most `importance` come first.

    The `outline` holds each point's interval on one mode, or the half-axes and angle of its ellipse
    on two. If the cloud `is_path`, a line joins the points that are not passive, in their order.

    A cloud that `is_key` holds side information, and is named in full before all others. If its
    points `are_arrows`, only their directions and relative lengths have a meaning.

    If the cloud `is_quantity`, its labels are values, which mean nothing without its name.
    """

    points: xr.DataArray
    importance: np.ndarray
    outline: np.ndarray | None = None
    is_hollow: bool = False
    is_path: bool = False
    is_passive: np.ndarray | None = None
    is_key: bool = False
    are_arrows: bool = False
    has_text: bool = True
    coloring: Coloring | None = None
    is_quantity: bool = False

    @property
    def is_crowd(self) -> bool:
        """Whether the points are so many that they are small, faint, and rasterised in a PDF."""
        return len(self.points) > CROWD

    @property
    def is_active(self) -> np.ndarray:
        """Whether each point is of a label that is not passive."""
        return np.ones(len(self.points), bool) if self.is_passive is None else ~self.is_passive

    @property
    def labels(self) -> pd.Index:
        """The label of each point."""
        return self.points.get_index(self.points.dims[0])

    @property
    def name(self) -> str:
        """The name of the variable."""
        return str(self.points.dims[0])

    @property
    def tiers(self) -> np.ndarray:
        """For each point, 0 if it is active, 1 if supplementary, and 2 if passive."""
        return np.where(self.is_active, int(self.is_hollow), 2)


def outlines(drawn: xr.DataArray, prob: float) -> np.ndarray:
    """Return the `outline` of a cloud, from draws of its points."""
    if drawn.sizes["mode"] == 1:
        return interval_of(drawn, prob).values[:, 0]
    return np.column_stack(ellipse_arrays(drawn, prob))
