"""Scales and ticks for the axis of a skewed quantity."""

from collections.abc import Callable

import numpy as np
from matplotlib.axis import Axis, XAxis
from matplotlib.ticker import FixedLocator, NullLocator

# An axis is left alone if the middle 80% of the records take up this share of it.
_ENOUGH_ROOM = 0.25
# A log scale must give them this share of the axis, and so many times the room that they had.
_LEAST_ROOM, _LEAST_GAIN = 0.15, 1.5
# Outliers are left out of view if the middle 98% of the records take up less than this share.
_OUTLYING = 1 / 3
_MOST_TICKS = 9


def fit_scale(axis: Axis, values: np.ndarray, mass: np.ndarray) -> str:
    """Suit an axis to rising `values` that have this `mass`, and return a note for its title.

    A long tail gets a log scale, which is linear near zero unless all values are positive. Where
    that does not help, the limits leave out the outliers.
    """
    mass = np.where(mass > mass.sum() / 2, 0, mass)  # no scale can spread a heap, such as of zeros
    if np.count_nonzero(mass) < 3:
        return ""
    shares = np.cumsum(mass) / mass.sum()
    lowest, low, high, highest = values[np.searchsorted(shares, [0.01, 0.1, 0.9, 0.99])]

    def room(scale: Callable[[np.ndarray], np.ndarray]) -> float:
        start, bulk_start, bulk_end, end = scale(np.array([values[0], low, high, values[-1]]))
        return (bulk_end - bulk_start) / (end - start)

    if (linear_room := room(np.asarray)) >= _ENOUGH_ROOM:
        return ""
    ax, is_across = axis.axes, isinstance(axis, XAxis)
    set_scale, set_limits = (
        (ax.set_xscale, ax.set_xlim) if is_across else (ax.set_yscale, ax.set_ylim)
    )
    needed = max(_LEAST_ROOM, _LEAST_GAIN * linear_room)
    if values[0] > 0 and room(np.log) >= needed:
        set_scale("log")
        _set_round_ticks(axis, values[0], values[-1], values[0])
        return " (log scale)"
    width = np.quantile(np.abs(values[values != 0]), 0.25)
    if values[0] <= 0 and room(lambda v: np.arcsinh(v / width)) >= needed:
        set_scale("asinh", linear_width=width)
        _set_round_ticks(axis, values[0], values[-1], 0.8 * width)
        return " (asinh scale)"
    if 0 < (reach := highest - lowest) < _OUTLYING * (values[-1] - values[0]):
        start, end = np.clip([lowest - reach / 4, highest + reach / 4], values[0], values[-1])
        set_limits(start - reach / 25, end + reach / 25)
        return " (outliers not shown)"
    return ""


def _set_round_ticks(axis: Axis, low: float, high: float, smallest: float) -> None:
    """Put ticks at a few round numbers, written in full. None but 0 is under `smallest` in size."""
    first, last = np.floor(np.log10([smallest, max(-low, high)])).astype(int)
    choices = [((1, 2, 5), 1), ((1, 3), 1), *(((1,), step) for step in range(1, last - first + 2))]
    for digits, step in choices:
        sizes = np.outer(10.0 ** np.arange(last, first - 1, -step), digits).ravel()
        sizes = sizes[sizes >= smallest]
        ticks = np.sort(np.concatenate([-sizes, [0], sizes]))
        ticks = ticks[(ticks >= low) & (ticks <= high)]
        if len(ticks) <= _MOST_TICKS and _stand_apart(axis, ticks, low, high):
            break
    axis.set_major_locator(FixedLocator(ticks.tolist()))
    axis.set_major_formatter(_in_full)
    axis.set_minor_locator(NullLocator())


def _stand_apart(axis: Axis, ticks: np.ndarray, low: float, high: float) -> bool:
    """Say whether the ticks' labels have room, on an axis that runs from `low` to `high`."""
    start, end, *places = axis.get_transform().transform(np.append([low, high], ticks))
    # Matplotlib's tick space is the axis's length in units of 3 ems across, or 2 ems up.
    gaps = np.diff(places) / (end - start) * axis.get_tick_space()
    if not isinstance(axis, XAxis):
        return bool((gaps >= 1).all())
    widths = np.array([0.6 * len(_in_full(tick)) + 0.5 for tick in ticks]) / 3
    return bool((gaps >= (widths[1:] + widths[:-1]) / 2).all())


def _in_full(value: float, _position: float | None = None) -> str:
    return f"{value:,.8g}".replace("-", "−")
