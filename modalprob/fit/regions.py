"""Reduce draws of modes to intervals and ellipses, for the user and for the pictures."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import xarray as xr

from ..core.arguments import as_probability
from ..core.messages import listing, quote
from ..labels.alphabet import axis_of
from ..labels.arrays import dataset
from .transform import on_frame

DRAW_DIMS = ("chain", "draw")


def intervals(draws: xr.Dataset, *, prob: float = 0.9) -> xr.Dataset:
    """Return equal-tailed intervals. For σ and information they are bias-corrected by default.

    Parameters
    ----------
    draws : Dataset
        From `modalprob.posterior` or `modalprob.bootstrap`.
    prob : float

    Returns
    -------
    Dataset
        Each array of the draws, over ``bound``: "lower" and "upper". For a table of them, see
        `interval_table`.

    Examples
    --------
    >>> draws = mp.posterior(mp.datasets.caith(), n_modes=2)
    >>> mp.uncertainty.intervals(draws, prob=0.8).sigma.sel(mode=1).values.round(2)
    array([0.43, 0.46])
    """
    check_draws(draws)
    bounds = dataset(*(interval_of(array, prob) for array in draws.values()))
    return bounds.assign_attrs(draws.attrs, prob=prob)


def ellipses(
    draws: xr.Dataset,
    variable: Hashable,
    *,
    modes: Sequence[int] | np.ndarray = (1, 2),
    prob: float = 0.9,
) -> xr.Dataset:
    """Return a confidence ellipse for each label's principal coordinates on two modes.

    Each has the covariance of the draws, and belongs around the label's estimate.

    Parameters
    ----------
    draws : Dataset
        From `modalprob.posterior` or `modalprob.bootstrap`.
    variable : str
        A dimension's name, "x" or "y"; or the name of one of many variables.
    modes : (int, int)
    prob : float

    Returns
    -------
    Dataset
        The half-axes ``major`` and ``minor``, and the ``angle`` of the first from the first mode.

    Examples
    --------
    The rarest hair colour has the least certain place:

    >>> draws = mp.posterior(mp.datasets.caith(), n_modes=2)
    >>> mp.uncertainty.ellipses(draws, "hair").major.to_series().idxmax()
    'black'
    """
    check_draws(draws)
    n_drawn = draws.sizes["mode"]
    if np.shape(modes) != (2,) or not set(modes) <= set(draws["mode"].values):
        raise ValueError(f"modes must be two of those drawn, 1 to {n_drawn}; got {modes}.")
    return dataset(*ellipse_arrays(_principal(draws, variable).sel(mode=list(modes)), prob))


def _principal(draws: xr.Dataset, variable: Hashable) -> xr.DataArray:
    if "inertia" in draws.data_vars:
        names = [str(key)[2:] for key in draws if key != "inertia"]
        if str(variable) not in names:
            raise ValueError(f"The variables are {listing(names)}; got {quote(variable)}.")
        return draws[f"f_{variable}"] * draws["inertia"] ** 0.5
    if "x_patterns" in draws.data_vars or not {"sigma", "f", "g"} <= set(draws):
        raise TypeError("draws must come from mp.posterior or mp.bootstrap, of modes with labels.")
    dims = str(draws["f"].dims[-2]), str(draws["g"].dims[-2])
    return draws["fg"[axis_of(variable, dims)]] * draws["sigma"]


def check_draws(draws: Any) -> None:
    """Require the result of `posterior` or `bootstrap`."""
    if not (isinstance(draws, xr.Dataset) and set(DRAW_DIMS) <= set(draws.dims)):
        raise TypeError("draws must come from mp.posterior or mp.bootstrap.")


def interval_of(draws: xr.DataArray, prob: float) -> xr.DataArray:
    """Return the equal-tailed interval, along a last dimension ``bound``."""
    tail = (1 - as_probability("prob", prob)) / 2
    dim = "bound_" if "bound" in draws.dims else "bound"
    ends = xr.apply_ufunc(
        lambda values: np.moveaxis(np.quantile(values, [tail, 1 - tail], axis=(-2, -1)), 0, -1),
        draws,
        input_core_dims=[DRAW_DIMS],
        output_core_dims=[[dim]],
        keep_attrs=True,
    )
    return ends.assign_coords({dim: ["lower", "upper"]})


def note_of(draws: xr.Dataset, name: str) -> np.ndarray:
    """Return an attribute of draws, or NaN. In the draws of layers it is a coordinate."""
    is_coordinate = name in draws.coords and name not in draws.dims
    return np.ravel(draws[name] if is_coordinate else draws.attrs.get(name, np.nan))


def ellipse_arrays(points: xr.DataArray, prob: float) -> list[xr.DataArray]:
    """Return the half-axes and angle of the normal ellipse of each label's draws on two modes."""
    values = points.transpose(*DRAW_DIMS, ..., "mode").values
    values = values.reshape(values.shape[0] * values.shape[1], -1, 2)
    is_lacking = np.isnan(values[0]).any(axis=1)
    values = np.nan_to_num(values - values.mean(axis=0))
    variances, axes = np.linalg.eigh(np.einsum("dsi,dsj->sij", values, values) / (len(values) - 1))
    variances[is_lacking] = axes[is_lacking] = np.nan
    radii = np.sqrt(-2 * np.log1p(-as_probability("prob", prob)) * np.maximum(variances, 0))
    angle = np.degrees(np.arctan2(axes[:, 1, 1], axes[:, 0, 1])) % 180
    frame = points.isel(dict.fromkeys((*DRAW_DIMS, "mode"), 0), drop=True)
    major = on_frame(radii[:, 1], frame, [], "major", "longer half-axis")
    minor = on_frame(radii[:, 0], frame, [], "minor", "shorter half-axis")
    direction = on_frame(angle, frame, [], "angle", "angle of the longer axis")
    return [major, minor, direction.assign_attrs(units="degree")]
