"""The strength of each mode, as bars."""

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ..fit.draws import drawn_strengths
from ..fit.pipeline import Fit
from ..fit.regions import interval_of, note_of
from .text import axes, legend

_MOST_ANNOTATED = 12


def spectrum(
    fit: Fit[Any],
    sigma: xr.DataArray,
    share: np.ndarray | None,
    draws: xr.Dataset | None,
    prob: float,
    ax: Axes | None,
    convert: Callable[[Any], Any] = np.asarray,
    whole: str = "the inertia",
) -> Axes:
    """Draw σ by mode, and write each mode's `share` of the `whole` above its bar.

    With `draws`, intervals and the noise floor replace the shares.
    `convert` takes the drawn strengths and the floor to the scale of `sigma`.
    """
    if draws is None:
        return _bars(sigma, share, whole, ax)
    drawn, floor = drawn_strengths(fit, draws), convert(note_of(draws, "noise_floor")).item()
    bounds = interval_of(drawn.copy(data=convert(drawn.values)), prob)
    ax = _bars(sigma, None, whole, ax)
    bars = ax.vlines(bounds["mode"], *bounds.values.T, color="k", lw=2)
    line = ax.axhline(floor, color="C3", ls="--", lw=1)
    ax.set_ylim(0, max(ax.get_ylim()[1], 1.05 * floor, 1.05 * float(bounds.max())))
    note = ", debiased" if "corrected" in bounds.attrs["long_name"] else ""
    legend(ax, [bars, line], [f"{prob:.0%} interval{note}", "noise floor"])
    return ax


def _bars(sigma: xr.DataArray, share: np.ndarray | None, whole: str, ax: Axes | None) -> Axes:
    ax = axes(ax)
    modes = sigma["mode"].values
    bars = ax.bar(modes, sigma.values, width=0.7 if len(modes) <= 60 else 1)
    if share is not None and len(modes) <= _MOST_ANNOTATED and not np.isnan(share).any():
        ax.bar_label(bars, [percent(s) for s in share], padding=2, size=9)
        ax.set_xlabel(f"mode (above each bar, its share of {whole})")
    else:
        ax.set_xlabel("mode")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    margin = 0.7 if len(modes) > 1 else 0.99  # one bar would otherwise fill the axes
    ax.set_xlim(1 - margin, len(modes) + margin)
    ax.set_ylim(0, 1.1 * top if (top := sigma.values.max()) > 1e-12 else 1)
    title = sigma.attrs["long_name"]
    ax.set_ylabel(f"σ ({title})" if sigma.name == "sigma" else title)
    return ax


def percent(share: float) -> str:
    """Write a share with about as many digits as matter."""
    return f"{share:.1%}" if share >= 0.01 or share < 1e-6 else f"{100 * share:.2g}%"
