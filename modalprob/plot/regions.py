"""Reduce draws of modes to intervals and ellipses."""

from typing import Any

import numpy as np
import xarray as xr

from ..core.arguments import as_probability

_DRAWS = ("chain", "draw")


def check_draws(draws: Any, variables: tuple[str, ...] = ("sigma", "f", "g")) -> None:
    """Require the result of `posterior` or `bootstrap`."""
    if not (isinstance(draws, xr.Dataset) and {*variables, *_DRAWS} <= {*draws, *draws.dims}):
        raise TypeError("draws must come from mp.posterior or mp.bootstrap.")


def interval_of(draws: xr.DataArray, prob: float) -> xr.DataArray:
    """Return the equal-tailed interval, along a last dimension ``bound``."""
    tail = (1 - as_probability("prob", prob)) / 2
    dim = "bound_" if "bound" in draws.dims else "bound"
    ends = xr.apply_ufunc(
        lambda values: np.moveaxis(np.quantile(values, [tail, 1 - tail], axis=(-2, -1)), 0, -1),
        draws,
        input_core_dims=[_DRAWS],
        output_core_dims=[[dim]],
        keep_attrs=True,
    )
    return ends.assign_coords({dim: ["lower", "upper"]})


def ellipse_arrays(points: xr.DataArray, prob: float) -> list[xr.DataArray]:
    """Return the half-axes and angle of the normal ellipse of each symbol's draws on two modes."""
    values = points.transpose(*_DRAWS, ..., "mode").values
    values = values.reshape(-1, *values.shape[2:])
    values = values - values.mean(axis=0)
    variances, axes = np.linalg.eigh(np.einsum("dsi,dsj->sij", values, values) / (len(values) - 1))
    radii = np.sqrt(-2 * np.log1p(-as_probability("prob", prob)) * np.maximum(variances, 0))
    angle = np.degrees(np.arctan2(axes[:, 1, 1], axes[:, 0, 1])) % 180
    frame = points.isel(dict.fromkeys((*_DRAWS, "mode"), 0), drop=True)
    described = (
        ("major", radii[:, 1], "longer half-axis", "1"),
        ("minor", radii[:, 0], "shorter half-axis", "1"),
        ("angle", angle, "angle of the longer axis", "degree"),
    )
    return [
        xr.DataArray(data, frame.coords, frame.dims, name, {"long_name": title, "units": units})
        for name, data, title, units in described
    ]
