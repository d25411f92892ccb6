"""Read the records of a fit again, in the bases that it was fitted with."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from ..bases.curves import Curves
from ..core.messages import listing
from ..labels.alphabet import Alphabet, Binning
from ..labels.grid import Grid
from .fields import Field, read_on_grid
from .layout import Layout
from .origin import Origin
from .records import AnyRecords, AnySamples, Records
from .samples import read_samples, with_controls
from .variables import Missing


@dataclass(frozen=True, eq=False)
class _Chosen:
    """A basis that has been fitted already."""

    fitted: Curves | Binning

    @property
    def _kind(self) -> str:
        return "bins" if isinstance(self.fitted, Binning) else "curves"

    def fit(self, values: np.ndarray, weights: np.ndarray) -> Any:
        return self.fitted


def basis_like(alphabet: Alphabet, curves: Curves | None) -> Any:
    """Return the basis under which a variable is read as a fit read it."""
    fitted = curves or alphabet.bins
    return "categorical" if fitted is None else _Chosen(fitted)


def missing_like(alphabets: Sequence[Alphabet]) -> Missing:
    """Say what a fit with these labels did with missing values."""
    return "category" if any(a.position_of_missing >= 0 for a in alphabets) else "drop"


def in_alphabets(records: AnyRecords, alphabets: Sequence[Alphabet]) -> AnyRecords:
    """Take the names and labels of a fit, which may have pruned, pooled or added some."""
    for axis, alphabet in enumerate(alphabets):
        variables = list(records.variables)
        if variables[axis].is_smooth:
            renamed = replace(variables[axis].alphabet, name=alphabet.name)
            variables[axis] = replace(variables[axis], alphabet=renamed)
            records = replace(records, variables=variables)
        elif variables[axis].alphabet is not alphabet:
            records = records.recoded(axis, alphabet)
    return replace(records, has_unused_codes=False) if isinstance(records, Records) else records


def read_samples_like(
    x: Any, y: Any, grids: Sequence[Grid], controls: Any, weights: Any
) -> AnySamples:
    """Read two fields, whose samples run along the dimensions that a fit's `grids` lack."""
    dims = None
    for data, grid in zip((x, y), grids, strict=True):
        if isinstance(data, xr.DataArray | xr.Dataset):
            dims = [dim for dim in data.dims if dim not in grid.dims]
    samples = read_samples(x, y, dims, controls, weights)
    for field, grid in zip(samples.variables[:2], grids, strict=True):
        if not np.array_equal(field.grid.labels, grid.labels):
            raise ValueError(
                f"{field.title} must have the features of the fit, in their order: "
                f"{grid.describe()}, with {listing(grid.labels)}. It has {field.grid.describe()}, "
                f"with {listing(field.grid.labels)}."
            )
    return samples


def read_samples_on_grids(x: Any, y: Any, grids: Sequence[Grid], controls: Any) -> Records[Field]:
    """Read new samples in memory, and match their features with a fit's `grids` by label."""
    if all(isinstance(data, xr.DataArray | xr.Dataset) for data in (x, y)):
        along = [dim for dim in x.dims if dim in y.dims]
        x, y = x.transpose(*along, ...), y.transpose(*along, ...)
    fields = list(map(read_on_grid, (x, y), grids, "xy"))
    for field in fields:
        field.refuse_infinities()
    layout = Layout({field.title: field.rows for field in fields})  # checks that the samples agree
    samples = Records(fields, origin=Origin(layout.template(), layout.shape))
    return samples if controls is None else with_controls(samples, controls)
