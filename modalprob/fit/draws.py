"""Line draws up with the fit that they were taken of, and refuse those of another."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr

from ..core.arrays import ratio
from ..labels.alphabet import Alphabet
from ..methods.cca.fit import CCAFit
from ..methods.many.fit import ManyFit
from ..methods.pair.fit import ModesFit
from .pipeline import Fit
from .regions import DRAW_DIMS, check_draws, note_of

_FOREIGN = "The draws are not of these modes: {}."


def drawn_strengths(fit: Fit[Any], draws: xr.Dataset) -> xr.DataArray:
    """Return the draws of σ, or of the inertias of many variables, for the modes that both have."""
    check_draws(draws)
    name = "inertia" if isinstance(fit, ManyFit) else "sigma"
    if name not in draws.data_vars or ("x_patterns" in draws.data_vars) != isinstance(fit, CCAFit):
        raise ValueError(_FOREIGN.format("they are of another kind of fit"))
    if draws[name].ndim > len(DRAW_DIMS) + 1:
        raise ValueError(_FOREIGN.format("they are of several layers, of which sel chooses one"))
    estimate = note_of(draws, "estimate")[: fit.n_modes]
    if not np.allclose(estimate, fit.sigma[: len(estimate)], rtol=1e-4, atol=1e-7):
        raise ValueError(_FOREIGN.format("their data or regularize differ, or their weights"))
    return draws[name][..., : fit.n_modes]


def drawn_features(fit: ModesFit, draws: xr.Dataset, axis: int, chosen: list[int]) -> xr.DataArray:
    """Return the draws of x's or y's features, over (chain, draw, label, chosen mode)."""
    _require_modes(fit, draws, chosen)
    side = fit.sides[axis]
    drawn = _in_order([draws["f"], draws["g"]], side.alphabet)[..., chosen]
    _require_overlap(side.metric @ (_mean(drawn) * side.features[:, chosen]), draws, chosen)
    return drawn


def drawn_variable(
    fit: ManyFit, draws: xr.Dataset, name: Hashable, chosen: list[int]
) -> xr.DataArray:
    """Return the same for one of many variables."""
    _require_modes(fit, draws, chosen)
    alphabet, drawn = fit.side(name).alphabet, draws.data_vars.get(f"f_{name}")
    arrays = [] if drawn is None else [drawn.rename({drawn.dims[2]: alphabet.name})]
    return _in_order(arrays, alphabet)[..., chosen]


def drawn_field(
    fit: CCAFit, draws: xr.Dataset, axis: int, chosen: list[int], *, of_weights: bool = False
) -> xr.DataArray:
    """Return the draws of x's or y's patterns or weights, on the grid of the fit's own."""
    _require_modes(fit, draws, chosen)
    own, letter = fit.labelled_patterns(axis), "xy"[axis]
    grid = fit.distinct_grid(axis).suffixed(set(DRAW_DIMS), letter).template
    patterns = draws[f"{letter}_patterns"][..., chosen]
    if patterns.dims[2:-1] != grid.dims or not all(
        patterns.get_index(dim).equals(grid.get_index(dim)) for dim in grid.dims
    ):
        raise ValueError(_FOREIGN.format(f"{letter} is on another grid"))
    mean, estimate = (
        np.nan_to_num(values).reshape(-1, len(chosen))
        for values in (_mean(patterns), own.values[..., chosen])
    )
    lengths = np.linalg.norm(mean, axis=0) * np.linalg.norm(estimate, axis=0)
    _require_overlap(ratio(np.sum(mean * estimate, axis=0), lengths), draws, chosen)
    return draws["fg"[axis]][..., chosen] if of_weights else patterns


def _require_modes(fit: Fit[Any], draws: xr.Dataset, chosen: list[int]) -> None:
    if max(chosen) >= (n_drawn := drawn_strengths(fit, draws).sizes["mode"]):
        raise ValueError(f"The draws have only {n_drawn} of the modes.")


def _in_order(arrays: list[xr.DataArray], alphabet: Alphabet) -> xr.DataArray:
    for array in arrays:
        if alphabet.name in array.dims:
            rows = Alphabet(alphabet.name, array.get_index(alphabet.name)).require(alphabet.labels)
            return array.isel({alphabet.name: rows})
    raise ValueError(f"The draws have no variable {alphabet.name!r}.")


def _mean(drawn: xr.DataArray) -> np.ndarray:
    return drawn.values.mean(axis=(0, 1))


def _require_overlap(overlap: np.ndarray, draws: xr.Dataset, chosen: list[int]) -> None:
    if (overlap[note_of(draws, "reliable")[chosen] == 1] < 0.5).any():
        raise ValueError(_FOREIGN.format("their features differ"))
