"""The fitted features of a vector, and what they say of its inputs."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...core.arrays import ratio
from ...core.messages import plural
from ...inputs.vectors import Vector
from ...labels.grid import Grid
from .bumps import Bumps
from .encoding import Encoding
from .outputs import Outputs
from .ridge import batches

VectorColumns = Encoding | Bumps | Outputs
_RECORDS_FOR_SLOPES = 1000
_MOST_SWAPPED = 100


@dataclass(frozen=True, eq=False)
class Meaning:
    """How the features relate to the inputs.

    `sensitivity` is the mean squared change of a feature for a standard deviation of each input.
    The `covariances` and `spreads` are of each number, and then of the marks of gaps and labels.
    """

    sensitivity: np.ndarray
    covariances: np.ndarray
    spreads: np.ndarray


@dataclass(frozen=True, eq=False)
class VectorSide:
    """The features of a `vector`, which has no values: ``columns.rows(values) @ coef - offset``."""

    vector: Vector
    columns: VectorColumns
    coef: np.ndarray
    offset: np.ndarray
    meaning: Meaning | None = None

    @property
    def encoding(self) -> Encoding:
        """How the inputs become numbers."""
        return self.columns if isinstance(self.columns, Encoding) else self.columns.encoding

    def at(self, values: np.ndarray) -> np.ndarray:
        """Return the features, over (record, mode). A record that has no value at all gets NaN."""
        features = np.empty((len(values), self.coef.shape[1]))
        for run in batches(len(values), max(self.columns.width, values.shape[1])):
            features[run] = self.columns.rows(values[run]) @ self.coef - self.offset
            features[run][np.isnan(values[run]).all(axis=1)] = np.nan
        return features

    def explained(
        self, values: np.ndarray, weights: np.ndarray, features: np.ndarray
    ) -> VectorSide:
        """Find the `meaning` from shuffled records, whose `features` are less any controls."""
        shares, plain = weights / weights.sum(), self._pattern_encoding
        rows = plain.rows(values)
        rows -= shares @ rows
        known = np.ones(plain.width)
        known[: len(plain.numeric)] = shares @ ~np.isnan(values)[:, plain.numeric]
        spreads = np.sqrt(ratio(shares @ rows**2, known))
        covariances = ratio(rows.T @ (features * shares[:, None]), known[:, None])
        some = slice(_RECORDS_FOR_SLOPES)
        sensitivity = self._sensitivity(values[some], shares[some] / shares[some].sum())
        return replace(self, meaning=Meaning(sensitivity, covariances, spreads))

    def pattern_grid(self) -> tuple[Grid, np.ndarray]:
        """Return where the patterns lie, and their order there. A label gets "input[label]"."""
        encoding, vector = self._pattern_encoding, self.vector
        if encoding.width == len(encoding.numeric) and not vector.levels:
            return vector.grid, np.arange(encoding.width)
        inputs = vector.grid.labels
        names: list[Any] = inputs[encoding.numeric].tolist()
        names += [f"{inputs[i]}[missing]" for i in encoding.gappy]
        for i, code in zip(encoding.labelled, encoding.codes, strict=True):
            names.append(f"{inputs[i]}[{vector.levels[i].labels[code]}]")
        order, dim = np.argsort(encoding.owners, kind="stable"), vector.grid.dims[0]
        labels = pd.Index(names, tupleize_cols=False)[order]
        return Grid(xr.DataArray(np.ones(len(order), bool), {dim: labels}, [dim])), order

    @property
    def _pattern_encoding(self) -> Encoding:
        """Inputs in their own units, and their gaps unless a grid has no place for those."""
        plain, grid = self.encoding.unscaled(), self.vector.grid
        has_names = len(grid.dims) == 1 and grid.labels.dtype.kind not in "iufmM"
        return replace(plain, gappy=self.encoding.gappy) if has_names else plain

    def _sensitivity(self, values: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Square the slopes of numbers. Swap labels between records, which agrees for a line."""
        encoded, sensitivity = (
            self.encoding.rows(values),
            np.zeros((values.shape[1], len(self.offset))),
        )
        if isinstance(self.columns, Encoding):
            slopes = self.coef**2
        else:
            slopes = self.columns.squared_slopes(values, shares, self.coef)
        variances = shares @ (encoded - shares @ encoded) ** 2
        np.add.at(sensitivity, self.encoding.owners, slopes * variances[:, None])
        features = self.at(values)
        for i in {*self.vector.levels, *_two_valued(values)}:
            swapped = values.copy()
            swapped[:, i] = np.roll(values[:, i], 1)
            sensitivity[i] = shares @ np.nan_to_num(self.at(swapped) - features) ** 2 / 2
        return sensitivity

    def describe(self) -> str:
        """Give the line of a repr that introduces the variable."""
        columns, notes = self.columns, [self.vector.grid.describe()]
        if n_gappy := len(self.encoding.gappy):
            notes.append(f"{n_gappy:,} with gaps")
        scales = self.encoding.scale[self.encoding.scale < np.inf]
        if len(scales) > 1 and np.ptp(scales) == 0:
            notes.append("in their shared unit")
        if isinstance(columns, Bumps):
            notes.append(f"kernel, {plural(columns.width, 'centre')}")
        elif isinstance(columns, Outputs):
            notes.append(f"network, {plural(columns.width, 'output')}")
        else:
            notes.append("linear")
        return "; ".join(notes)


def _two_valued(values: np.ndarray) -> list[int]:
    """Find the numbers that are labels in all but type, unless they are too many to swap."""
    is_inside = (np.fmin.reduce(values) < values) & (values < np.fmax.reduce(values))
    found = np.flatnonzero(~is_inside.any(axis=0))
    return found.tolist() if len(found) <= _MOST_SWAPPED else []
