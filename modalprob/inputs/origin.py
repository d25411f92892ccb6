"""Where records stood in the input, so that a design given later can be lined up with them."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from ..core.containers import index_of_records
from ..core.messages import plural
from ..labels.days import as_timeline, is_timeline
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
    def has_times(self) -> bool:
        """Whether all records have a time, such as a date or a year."""
        found = self._times()
        return found is not None and not found[1].hasnans

    @property
    def is_in_time_order(self) -> bool:
        """Whether the times, if there are any, rise or fall throughout."""
        changes = np.diff(self.steps())
        return bool((changes >= 0).all() or (changes <= 0).all())

    def steps(self) -> np.ndarray:
        """Return the rank of each kept record's time, or else its place along the first axis."""
        places = np.unravel_index(self.positions, self.shape)
        if (found := self._times()) is None:
            return places[0]
        axis, times = found
        is_text = times.inferred_type == "string"  # which does not sort as time does
        steps = pd.factorize(times, sort=not is_text)[0][places[axis]]
        if n_gaps := np.count_nonzero(steps < 0):
            raise ValueError(f"The time is missing for {plural(n_gaps, 'complete record')}.")
        return steps

    def select(self, rows: np.ndarray) -> Self:
        """Keep some of the records."""
        return replace(self, selections=(*self.selections, rows))

    def detached(self) -> Self:
        """Keep the input's labels, and drop the reference to its values."""
        return replace(self, template=rows_like(self.template, self.shape))

    def _times(self) -> tuple[int, pd.Index] | None:
        if isinstance(self.template, xr.DataArray):
            indexes = [self.template.get_index(dim) for dim in self.template.dims]
        else:
            indexes = [] if index_of_records(self.template) is None else [self.template.index]
        levels = [
            (axis, index.get_level_values(i))
            for axis, index in enumerate(indexes)
            for i in range(index.nlevels)
        ]
        # Years and text only stand in for a timeline, and only along the first axis.
        timelines = [(axis, level) for axis, level in levels if is_timeline(level)]
        for axis, level in timelines or levels:
            if (timelines or axis == 0) and (times := as_timeline(level)) is not None:
                return axis, times
        return None
