"""Posterior predictive checks, and the strengths of layers."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from ..core.arrays import ratio
from ..labels.alphabet import Alphabet
from .text import PLAIN, axes, label_some_ticks, label_ticks, legend, short, wrapped_title

MOST_ROWS = 30
_LONGEST_ROW = 64


def predictive_check(table: xr.Dataset, ax: Axes | None) -> Axes:
    """Draw a row for each statistic, in standard deviations of its replicates."""
    title = "standard deviations from the prediction"
    if (n_statistics := table.sizes["statistic"]) > MOST_ROWS:
        title = f"{title}\n(the {MOST_ROWS} furthest of {n_statistics:,} statistics)"
    table, rows = rows_to_show(table)
    names = table["statistic"].values.tolist()
    ax = axes(ax, figsize=size_for_rows(names))
    mean, sd = table["expected"].values, table["expected_sd"].values
    lower, upper = (ratio(table[end].values - mean, sd) for end in ("lower", "upper"))
    bars = ax.hlines(rows, lower, upper, color="C0", lw=5, alpha=0.4)
    (points,) = ax.plot(table["z_score"], rows, "o", color="C1", ms=5)
    ax.axvline(0, color="0.6", lw=0.8)
    label_rows(ax, names, title)
    legend(ax, [bars, points], [f"{table.attrs['prob']:.0%} of replicates", "observed"])
    return ax


def rows_to_show(table: xr.Dataset) -> tuple[xr.Dataset, np.ndarray]:
    """Return the rows with the largest z-scores, in the table's order, and a position for each."""
    largest = np.sort(np.argsort(-np.abs(table["z_score"].values))[:MOST_ROWS])
    return table.isel({table["z_score"].dims[0]: largest}), np.arange(len(largest))


def size_for_rows(names: list[str]) -> tuple[float, float]:
    """Return the size of a figure that has a row for each name."""
    longest = min(max(map(len, names), default=0), _LONGEST_ROW)
    return 4.8 + 0.065 * longest, 1.5 + 0.23 * len(names)


def label_rows(ax: Axes, names: list[str], title: str) -> None:
    """Name the rows from the top down, and give the horizontal axis its title."""
    label_ticks(ax.yaxis, range(len(names)), names, longest=_LONGEST_ROW)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.grid(axis="y", color="0.92")
    ax.set_axisbelow(True)
    ax.set_xlabel(title, **PLAIN)


def layer_strengths(
    draws: np.ndarray, layers: Alphabet, is_relative: bool, prob: float, ax: Axes | None
) -> Axes:
    """Draw the median and two intervals of draws over (draw, layer, mode)."""
    ax, (_, n_layers, n_modes) = axes(ax), draws.shape
    shares, points = [(1 - prob) / 2, 0.25, 0.5, 0.75, (1 + prob) / 2], []
    for mode in range(n_modes):
        lowest, low, median, high, highest = np.quantile(draws[..., mode], shares, axis=0)
        places = np.arange(n_layers) + 0.3 * (mode - (n_modes - 1) / 2) / n_modes
        ax.vlines(places, lowest, highest, color=f"C{mode}", lw=1.2)
        ax.vlines(places, low, high, color=f"C{mode}", lw=4)
        points += ax.plot(places, median, "o", color=f"C{mode}", mfc="white", ms=6)
    ax.axhline(1 if is_relative else 0, color="0.6", lw=0.8, ls="--")
    label_some_ticks(ax.xaxis, layers.labels)
    ax.set_xlim(-0.5, n_layers - 0.5)
    ax.set_xlabel(layers.name, **PLAIN)
    subject = f"strength relative to {short(layers.labels[0])}" if is_relative else "association φ"
    ax.set_ylabel(wrapped_title(f"{subject} (50% and {prob:.0%} intervals)", ax), **PLAIN)
    if n_modes > 1:
        legend(ax, points, [f"mode {mode + 1}" for mode in range(n_modes)])
    return ax
