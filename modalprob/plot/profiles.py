"""The features of one variable, drawn over its labels or as curves."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis

from ..core.arguments import as_integer
from ..fit.regions import interval_of
from ..fit.sides import Side
from ..fit.transform import features_of
from ..labels.days import are_times, from_days
from ..labels.indexes import is_missing
from .scales import fit_scale
from .text import PLAIN, axes, label_ticks, legend, short, unit_of_axis, wrapped_title


def draw_features(
    side: Side,
    features: xr.DataArray,
    importance: np.ndarray,
    n_labels: int,
    drawn: xr.DataArray | None,
    prob: float,
    ax: Axes | None,
) -> Axes:
    """Draw `features` as curves or by label. Their draws, `drawn`, give them intervals.

    If there are more than `n_labels` labels, show the most important, sorted by the first mode.
    """
    bands = None if drawn is None else interval_of(drawn, prob).values
    note = "" if drawn is None else f"\n(with {prob:.0%} intervals)"
    if side.is_smooth or (side.alphabet.bins is not None and bands is None):
        return _curves(side, list(features["mode"].values - 1), bands, note, ax)
    shown, n_labels = np.flatnonzero(side.marginal > 0), as_integer("n_labels", n_labels)
    dim = title = str(features.dims[0])
    if is_selection := len(shown) > n_labels:
        title = f"{dim}: the {n_labels} of {len(shown):,} that contribute most"
        shown = shown[np.argsort(-importance[shown], kind="stable")[:n_labels]]
        shown = shown[np.argsort(features.values[shown, 0])]

    labels, values = features.get_index(dim)[shown], features.values[shown]
    longest = max(len(short(label)) for label in labels)
    ax, positions = axes(ax, figsize=(7.5, 4.2 + 0.05 * longest)), np.arange(len(shown))
    is_gap = is_missing(labels)  # a gap has no place in the order, so no line leads to it
    is_apart = is_gap | is_selection
    lines = ax.plot(
        np.where(is_gap[:, None], np.nan, values), "o-", ms=5, lw=0 if is_selection else 1
    )
    for i, line in enumerate(lines):
        color = line.get_color()
        if is_gap.any():
            ax.plot(positions[is_gap], values[is_gap, i], "o", ms=5, color=color)
        if bands is not None:
            low, high = bands[shown, i].T
            if not is_apart.all():
                ax.fill_between(positions, low, high, ~is_apart, color=color, alpha=0.2, lw=0)
            if is_apart.any():
                ax.vlines(
                    positions[is_apart], low[is_apart], high[is_apart], color=color, alpha=0.5
                )
    ax.axhline(0, color="0.6", lw=0.8, zorder=0)
    ax.grid(axis="x", color="0.92")
    ax.set_axisbelow(True)
    label_ticks(ax.xaxis, positions, labels)
    ax.set_xlabel(title, **PLAIN)
    ax.set_ylabel(wrapped_title(features.attrs["long_name"], ax) + note, **PLAIN)
    legend(ax, lines, [f"mode {mode}" for mode in features["mode"].values])
    return ax


def _curves(
    side: Side, chosen: list[int], bands: np.ndarray | None, note: str, ax: Axes | None
) -> Axes:
    """Draw the features of a continuous variable, with a rug of its quantiles or bin edges."""
    grid, labels = side.alphabet.numbers(), side.alphabet.labels
    marks = side.alphabet.bins.edges if side.alphabet.bins else grid
    marks = marks[np.isfinite(marks)]
    ends = np.concatenate([grid, marks])
    if side.period:
        ends, marks = np.array([0, side.period]), grid % side.period
    ax = axes(ax)
    scale = follow_records(ax.xaxis, side)
    points = points_along(ax.xaxis, ends.min(), ends.max(), 600)
    features = side.at(points) if side.is_smooth else features_of(points, side, "nan").values
    features, shown, ticks = features[:, chosen], points, marks
    if labels.dtype.kind == "M":
        shown, ticks = from_days(points, labels), from_days(marks, labels)

    lines = ax.plot(shown, features)
    if bands is not None:
        for i, mode in enumerate(chosen):
            low, high = band_around(features[:, i], points, side, mode, bands[:, i])
            ax.fill_between(shown, low, high, color=lines[i].get_color(), alpha=0.2, lw=0)
    ax.plot(ticks, np.zeros(len(marks)), "|", color="0.4", ms=9, transform=ax.get_xaxis_transform())
    ax.axhline(0, color="0.6", lw=0.8, zorder=0)
    if side.is_smooth:  # thin tails can swing far, and would flatten the rest
        low, high = np.quantile(marks, [0.01, 0.99])
        bulk = features[(points >= low) & (points <= high)]
        reach = 1.5 * max(np.nanmax(np.abs(bulk), initial=0), 2)
        ax.set_ylim(*np.clip(ax.get_ylim(), -reach, reach))
    ax.set_xlabel(side.alphabet.name + unit_of_axis(labels) + scale, **PLAIN)
    ax.set_ylabel(f"feature{note}")
    legend(ax, lines, [f"mode {i + 1}" for i in chosen])
    return ax


def follow_records(axis: Axis, side: Side) -> str:
    """Give the axis of a skewed quantity a scale, or limits, that spread its records out.

    Return a note for the axis's title, such as " (log scale)". The note is empty, and the axis is
    left alone, if the variable is unskewed, categorical, periodic or a time.
    """
    alphabet = side.alphabet
    if not (side.is_smooth or alphabet.bins) or side.period or are_times(alphabet.labels):
        return ""
    values, mass = np.asarray(alphabet.numbers(), float), side.marginal
    if alphabet.bins:  # the end bins reach beyond their labels
        values, mass = np.append(values, alphabet.bins.edges[[0, -1]]), np.append(mass, [0, 0])
    order = np.argsort(values)
    order = order[np.isfinite(values[order])]
    return fit_scale(axis, values[order], mass[order])


def points_along(axis: Axis, low: float, high: float, count: int) -> np.ndarray:
    """Return values from `low` to `high` at which to sample a curve, after `follow_records`.

    They are evenly spaced on the axis's scale. Fixed limits get `count` more between them.
    """
    scale = axis.get_transform()
    start, end = scale.transform(np.array([low, high]))
    points = scale.inverted().transform(np.linspace(start, end, count))
    points[[0, -1]] = low, high
    if axis.axes.get_autoscalex_on() if isinstance(axis, XAxis) else axis.axes.get_autoscaley_on():
        return points
    start, end = np.clip(axis.get_view_interval(), low, high)
    return np.union1d(points, np.linspace(start, end, count))


def band_around(
    curve: np.ndarray, points: np.ndarray, side: Side, mode: int, bounds: np.ndarray
) -> list[np.ndarray]:
    """Interpolate `bounds`, over (label, bound), to the `points` at which a `curve` is drawn."""
    # Only the distances from the curve are interpolated, so that the band is as smooth as it.
    grid, distances = side.alphabet.numbers(), bounds.T - side.features[:, mode]
    return [curve + np.interp(points, grid, row, period=side.period) for row in distances]
