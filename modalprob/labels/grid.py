"""Where the features of a vector variable lie."""

from __future__ import annotations

import json
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from .alphabet import Alphabet
from .codec import decode_labels, encode_labels


@dataclass(frozen=True, eq=False)
class Grid:
    """Where a variable's features lie. `template` is True at those that are not all NaN."""

    template: xr.DataArray
    units: str | None = None
    singles: np.ndarray | None = None  # for each cell, whether its samples were in float32

    @property
    def dims(self) -> tuple[Hashable, ...]:
        """The features' dimensions."""
        return self.template.dims

    @property
    def used(self) -> np.ndarray:
        """The flat positions of the features that have values."""
        return np.flatnonzero(self.template.values)

    @property
    def labels(self) -> pd.Index:
        """A label for each used feature: a tuple, if there are several dimensions."""
        indexes = [self.template.get_index(dim).to_flat_index() for dim in self.dims]
        return (indexes[0] if len(indexes) == 1 else pd.MultiIndex.from_product(indexes))[self.used]

    def describe(self) -> str:
        """Give the line of a repr that introduces the variable."""
        shape = " × ".join(f"{dim} ({size:,})" for dim, size in self.template.sizes.items())
        n_empty = self.template.size - len(self.used)
        return f"{shape}; {n_empty:,} all NaN" if n_empty else shape

    def using(self, positions: np.ndarray) -> Grid:
        """Mark the features at these flat positions as used, and no others."""
        mask = np.zeros(self.template.size, bool)
        mask[positions] = True
        return replace(self, template=self.template.copy(data=mask.reshape(self.template.shape)))

    def suffixed(self, clashes: Any, suffix: str) -> Grid:
        """Rename the dimensions and coordinates that are among `clashes`."""
        names = {*self.dims, *self.template.coords}
        renamed = {name: f"{name}_{suffix}" for name in names if name in clashes}
        return replace(self, template=self.template.rename(renamed))

    def spread(self, values: np.ndarray, across: xr.DataArray | None = None) -> xr.DataArray:
        """Lay values over (used feature, …) out on the grid, then along the dims of `across`."""
        across = xr.DataArray(0) if across is None else across
        full = np.full((self.template.size, across.size), np.nan)
        full[self.used] = values.reshape(len(values), -1)
        shape, dims = self.template.shape + across.shape, self.dims + across.dims
        array = xr.DataArray(full.reshape(shape), dims=dims)
        return array.assign_coords(self.template.coords).assign_coords(across.coords)

    def to_group(self, title: str) -> xr.Dataset:
        """Store the grid, with its coordinates of any type."""
        variables: dict[str, Any] = {"used": ("cell", self.template.values.ravel().astype(np.int8))}
        layout: list[dict[str, Any]] = []
        for name, coord in self.template.coords.items():
            if name in self.dims or name not in self.template.indexes:  # levels go with their index
                labels = coord.to_index() if name in self.dims else pd.Index(coord.values.ravel())
                variables |= encode_labels(labels, f"coord_{len(layout)}", f"{title}'s {name}")
                layout.append({"name": str(name), "dims": list(map(str, coord.dims))})
        texts = {
            str(name): {str(k): v for k, v in coord.attrs.items() if isinstance(v, str)}
            for name, coord in self.template.coords.items()
        }
        sizes = {str(dim): size for dim, size in self.template.sizes.items()}
        description = {"sizes": sizes, "coords": layout, "attrs": texts, "units": self.units}
        return xr.Dataset(variables, attrs={"grid": json.dumps(description)})

    @classmethod
    def from_group(cls, group: xr.Dataset) -> Grid:
        """Undo `to_group`."""
        layout = json.loads(group.attrs["grid"])
        sizes = layout["sizes"]
        template = xr.DataArray(group["used"].values.reshape([*sizes.values()]) > 0, dims=[*sizes])
        for i, coord in enumerate(layout["coords"]):
            name, labels = coord["name"], decode_labels(group, f"coord_{i}")
            if name in sizes:
                template = template.assign_coords(Alphabet(name, labels).coords)
            else:
                shape = [sizes[dim] for dim in coord["dims"]]
                template[name] = coord["dims"], labels.to_numpy().reshape(shape)
        for name, attrs in layout["attrs"].items():
            template[name].attrs.update(attrs)
        return cls(template, layout["units"])
