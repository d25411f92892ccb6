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
_RECORDS_FOR_SLOPES = 2000


@dataclass(frozen=True, eq=False)
class Meaning:
    """How the features relate to the inputs.

    `sensitivity` is the mean squared change of a feature for a standard deviation of each input.
    The `covariances` and `spreads` are of each number, and then of each indicator of a label.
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
        """Find the `meaning` from some records, whose centred `features` are less any controls."""
        shares, plain = weights / weights.sum(), self.encoding.unscaled()
        rows = plain.rows(values)
        rows -= shares @ rows
        known = np.ones(plain.width)
        known[: len(plain.numeric)] = shares @ ~np.isnan(values)[:, plain.numeric]
        spreads = np.sqrt(ratio(shares @ rows**2, known))
        covariances = ratio(rows.T @ (features * shares[:, None]), known[:, None])
        some, encoded = slice(_RECORDS_FOR_SLOPES), self.encoding.rows(values)
        variances = shares @ (encoded - shares @ encoded) ** 2
        if isinstance(self.columns, Encoding):
            slopes = self.coef**2
        else:
            slopes = self.columns.squared_slopes(values[some], shares[some], self.coef)
        sensitivity = np.zeros((values.shape[1], features.shape[1]))
        np.add.at(sensitivity, self.encoding.owners, slopes * variances[:, None])
        return replace(self, meaning=Meaning(sensitivity, covariances, spreads))

    def pattern_grid(self) -> tuple[Grid, np.ndarray]:
        """Return where the patterns lie, and their order there. A label gets "input[label]"."""
        encoding, vector = self.encoding.unscaled(), self.vector
        if not vector.levels:
            return vector.grid, np.arange(encoding.width)
        names: list[Any] = vector.grid.labels[encoding.numeric].tolist()
        for i, code in zip(encoding.labelled, encoding.codes, strict=True):
            names.append(f"{vector.grid.labels[i]}[{vector.levels[i].labels[code]}]")
        order, dim = np.argsort(encoding.owners, kind="stable"), vector.grid.dims[0]
        labels = pd.Index(names, tupleize_cols=False)[order]
        return Grid(xr.DataArray(np.ones(len(order), bool), {dim: labels}, [dim])), order

    def describe(self) -> str:
        """Give the line of a repr that introduces the variable."""
        columns, notes = self.columns, [self.vector.grid.describe()]
        if n_gappy := len(self.encoding.gappy):
            notes.append(f"{n_gappy:,} with gaps")
        if isinstance(columns, Bumps):
            notes.append(f"kernel, {plural(columns.width, 'centre')}")
        elif isinstance(columns, Outputs):
            notes.append(f"network, {plural(columns.width, 'output')}")
        else:
            notes.append("linear")
        return "; ".join(notes)
