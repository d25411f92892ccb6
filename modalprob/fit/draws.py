"""Line draws up with the fit that they were taken of, and refuse those of another."""

from typing import Any

import numpy as np
import xarray as xr

from ..labels.alphabet import Alphabet
from .pipeline import Fit
from .regions import DRAW_DIMS, check_draws, note_of

FOREIGN_DRAWS = "The draws are not of these modes: {}."


def drawn_strengths(fit: Fit[Any], draws: xr.Dataset) -> xr.DataArray:
    """Return the draws of σ, or of the inertias of many variables, for the modes that both have."""
    check_draws(draws)
    name = fit.strength_name
    if name not in draws.data_vars or ("x_patterns" in draws.data_vars) != fit.has_patterns:
        raise ValueError(FOREIGN_DRAWS.format("they are of another kind of fit"))
    if draws[name].ndim > len(DRAW_DIMS) + 1:
        raise ValueError(
            FOREIGN_DRAWS.format("they are of several layers. Choose one with draws.sel")
        )
    estimate = note_of(draws, "estimate")[: fit.n_modes]
    if not np.allclose(estimate, fit.estimate[: len(estimate)], rtol=1e-4, atol=1e-7):
        raise ValueError(
            FOREIGN_DRAWS.format("they were made with other data, weights or regularize=")
        )
    return draws[name][..., : fit.n_modes]


def require_drawn_modes(fit: Fit[Any], draws: xr.Dataset, chosen: list[int]) -> None:
    """Raise if the draws are of another fit, or lack one of the chosen modes."""
    if max(chosen) >= (n_drawn := drawn_strengths(fit, draws).sizes["mode"]):
        raise ValueError(f"The draws have only {n_drawn} of the modes.")


def in_order_of(arrays: list[xr.DataArray], alphabet: Alphabet) -> xr.DataArray:
    """Return the one of `arrays` that is over this variable, in the order of its labels."""
    for array in arrays:
        if alphabet.name in array.dims:
            rows = Alphabet(alphabet.name, array.get_index(alphabet.name)).require(alphabet.labels)
            return array.isel({alphabet.name: rows})
    raise ValueError(f"The draws have no variable {alphabet.name!r}.")


def mean_draw(drawn: xr.DataArray) -> np.ndarray:
    """Average over the chains and draws."""
    return drawn.values.mean(axis=(0, 1))


def require_overlap(overlap: np.ndarray, draws: xr.Dataset, chosen: list[int]) -> None:
    """Raise if the mean draw of a reliable mode has little `overlap` with the fit's own."""
    if (overlap[note_of(draws, "reliable")[chosen] == 1] < 0.5).any():
        raise ValueError(FOREIGN_DRAWS.format("their features differ"))
