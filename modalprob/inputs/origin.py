"""Where records stood in the input, so that a design given later can be lined up with them."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from ..core.containers import index_of_records
from .features import rows_like


@dataclass(frozen=True, eq=False)
class Origin:
    """Records of this `shape`, labelled as `template` is, of which `selections` were kept."""

    template: Any
    shape: tuple[int, ...]
    selections: tuple[np.ndarray, ...] = ()

    @property
    def positions(self) -> np.ndarray:
        """The flat position of each record that was kept."""
        positions = np.arange(math.prod(self.shape))
        for rows in self.selections:
            positions = positions[rows]
        return positions

    @property
    def time_axis(self) -> int | None:
        """The first axis that is labelled by dates or durations, or is called time."""
        for axis, index in enumerate(self._indexes()):
            is_calendar = isinstance(index, pd.PeriodIndex | xr.CFTimeIndex)
            if is_calendar or index.dtype.kind in "mM" or index.name == "time":
                return axis
        return None

    @property
    def is_in_time_order(self) -> bool:
        """Whether the times, if there are any, rise or fall throughout."""
        if self.time_axis is None:
            return True
        times = self._indexes()[self.time_axis]
        return bool(times.is_monotonic_increasing or times.is_monotonic_decreasing)

    def steps(self) -> np.ndarray:
        """Return each kept record's place along the axis of time, or else along the first."""
        return np.unravel_index(self.positions, self.shape)[self.time_axis or 0]

    def select(self, rows: np.ndarray) -> Self:
        """Keep some of the records."""
        return replace(self, selections=(*self.selections, rows))

    def detached(self) -> Self:
        """Let go of the input's values, and keep its labels."""
        return replace(self, template=rows_like(self.template, self.shape))

    def _indexes(self) -> list[pd.Index]:
        if isinstance(self.template, xr.DataArray):
            return [self.template.get_index(dim) for dim in self.template.dims]
        index = index_of_records(self.template)
        return [] if index is None else [index]
