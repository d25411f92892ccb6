"""Attach labels and descriptions to arrays."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import xarray as xr

from ..core.arrays import read_only
from .alphabet import Alphabet, mode_axis


def labelled(
    values: Any, axes: Sequence[Alphabet], name: str, long_name: str, units: str = "1"
) -> xr.DataArray:
    """Attach dimensions, labels and a description to an array."""
    dims, attrs = [axis.name for axis in axes], {"long_name": long_name, "units": units}
    return xr.DataArray(values, coordinates(axes), dims, name, attrs)


def coordinates(axes: Sequence[Alphabet]) -> xr.Coordinates:
    """Gather the labels of some dimensions."""
    variables: dict[Hashable, Any] = {}
    indexes: dict[Hashable, Any] = {}
    for axis in axes:
        variables.update(axis.coords.variables)
        indexes.update(axis.coords.xindexes)
    return xr.Coordinates(variables, indexes)


def by_mode(values: np.ndarray, name: str, long_name: str) -> xr.DataArray:
    """Label a number for each mode. The array cannot be changed through the result."""
    return labelled(read_only(values), [mode_axis(len(values))], name, long_name)


def scalar(value: Any, name: str, long_name: str, units: str = "1") -> xr.DataArray:
    """Describe one number."""
    return labelled(value, [], name, long_name, units)


def dataset(*arrays: xr.DataArray) -> xr.Dataset:
    """Gather named arrays. A dimension that has the name of one of them gets a suffix."""
    names = {array.name for array in arrays}
    return xr.Dataset(
        {a.name: a.rename({dim: f"{dim}_" for dim in a.dims if dim in names}) for a in arrays}
    )


def marginal_array(
    values: np.ndarray, alphabets: tuple[Alphabet, Alphabet], axis: int
) -> xr.DataArray:
    """Label Px or Py."""
    return labelled(values, [alphabets[axis]], ("px", "py")[axis], "marginal probability")


def probability_array(
    values: np.ndarray, alphabets: tuple[Alphabet, Alphabet], given_axis: int | None
) -> xr.DataArray:
    """Label a joint or a conditional distribution."""
    kind = "joint" if given_axis is None else "conditional"
    name = {None: "pxy", 0: "py_given_x", 1: "px_given_y"}[given_axis]
    return labelled(values, alphabets, name, f"{kind} probability")
