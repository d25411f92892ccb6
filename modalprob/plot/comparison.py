"""Pictures that compare a closed form with the posterior."""

import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter

from .models import MOST_ROWS, label_rows, rows_to_show, size_for_rows
from .text import axes, legend


def intervals(table: xr.Dataset, title: str, ax: Axes | None) -> Axes:
    """Draw a row for each quantity of one parameter: its interval, mean and closed form."""
    prefix = f"{table['parameter'].values[0]}["
    if (n_quantities := table.sizes["quantity"]) > MOST_ROWS:
        title = f"{title}\n(the {MOST_ROWS} of {n_quantities:,} with the largest z-scores)"
    table, rows = rows_to_show(table)
    names = [name.removeprefix(prefix).removesuffix("]") for name in table["quantity"].values]
    ax = axes(ax, figsize=size_for_rows(names))
    bars = ax.hlines(rows, table["lower"], table["upper"], color="C0", lw=2)
    ax.plot(table["posterior_mean"], rows, "o", color="C0", ms=5)
    (crosses,) = ax.plot(table["closed_form"], rows, "x", color="C1", ms=7, mew=2)
    label_rows(ax, names, title)
    legend(ax, [bars, crosses], [f"posterior, {table.attrs['prob']:.0%} interval", "closed form"])
    return ax


def gap_curve(table: xr.Dataset, name: str, tolerance: float, ax: Axes | None) -> Axes:
    """Draw the relative gap against the dependence. Several curves may share the axes."""
    ax = axes(ax)
    ax.plot(table["dependence"], table["gap"], "o-", ms=4, label=name, gid="gap")
    ax.axhline(tolerance, color="0.6", lw=0.8, ls="--")
    if ((table["gap"] > 0) & (table["dependence"] > 0)).any():
        ax.set(xscale="log", yscale="log")
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    ax.xaxis.set(major_formatter="{x:g}", minor_formatter=NullFormatter())
    ax.yaxis.set(major_formatter=lambda gap, _: f"{100 * gap:g}%", minor_formatter=NullFormatter())
    ax.set_xlabel("size of the dependence")
    ax.set_ylabel(f"gap of the closed form (dashed: {tolerance:.0%})")
    curves = [line for line in ax.lines if line.get_gid() == "gap"]
    legend(ax, curves, [curve.get_label() for curve in curves])
    return ax
