"""Draw one term of an additive fit: as curves, as points, or for a pair as a surface."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from ...core.deferred import scipy
from ...core.messages import plural
from ...fit.sides import Side
from ...labels.days import are_times, from_days
from ...plot.names import short, short_names
from ...plot.profiles import band_around, follow_records, points_along
from ...plot.text import PLAIN, label_ticks, unit_of_axis, wrapped_title
from .products import Pair, cells_of
from .terms import evaluate, tabulate

N_COLORS = 10
_CURVE_POINTS, _SURFACE_POINTS = 300, 70
_LONGEST_TITLE = 36
# So few labels keep their own order, which is then the same in every panel.
_FEW_LABELS = 5


class DrawnTerm(NamedTuple):
    """Versions of a term, with `raw` coefficients over (raw column, version).

    A lone version may have a `band`, over (label, bound), whose last row is for a gap.
    """

    side: Side
    raw: np.ndarray
    band: np.ndarray | None = None


class Parent(NamedTuple):
    """One of the two predictors of a pair."""

    side: Side
    name: Hashable


def draw_term(ax: Axes, term: DrawnTerm, name: Hashable, n_labels: int) -> None:
    """Draw the term of one predictor. A quantity's has marks at its percentiles."""
    side, raw, band = term
    if not side.is_smooth:
        importance = side.marginal * np.sum(raw[:-1] ** 2, axis=1)
        shown = _lay_out_labels(ax, Parent(side, name), importance, raw[:, 0], n_labels)
        for i, effects in enumerate(raw.T):
            _draw_points(ax, effects[shown], None if band is None else band[shown], i, len(raw.T))
        _draw_zero(ax)
        return
    points = _lay_out_quantity(ax.xaxis, Parent(side, name), _CURVE_POINTS)
    across, effects = _as_drawn(points, side), evaluate(side, raw, points)
    for i, curve in enumerate(effects.T):
        ax.plot(across, curve, color=f"C{i}")
    if band is not None:
        low, high = band_around(effects[:, 0], points, side, 0, band[: len(side.alphabet)])
        ax.fill_between(across, low, high, color="C0", alpha=0.2, lw=0)
    marks = _as_drawn(_wrapped(side.alphabet.numbers(), side)[side.marginal > 0], side)
    ax.plot(marks, np.zeros(len(marks)), "|", color="0.4", ms=7, transform=ax.get_xaxis_transform())
    _draw_zero(ax)


def draw_gap(ax: Axes, term: DrawnTerm) -> None:
    """Draw the term of a missing value just outside the right edge."""
    style: Any = {"transform": ax.get_yaxis_transform(), "clip_on": False}
    effects = term.raw[-1]
    colors = ["C1"] if len(effects) == 1 else [f"C{i}" for i in range(len(effects))]
    if term.band is not None:
        ax.plot([1.04, 1.04], term.band[-1], color="C1", alpha=0.5, lw=2, **style)
    for effect, color in zip(effects, colors, strict=True):
        ax.plot(1.04, effect, "o", color=color, ms=4, **style)
    color = "C1" if len(effects) == 1 else "0.3"
    ax.text(
        1.07,
        effects.mean(),
        "missing",
        size="small",
        rotation=90,
        va="center",
        color=color,
        **style,
    )


def draw_levels(ax: Axes, term: DrawnTerm, parents: Sequence[Parent], n_labels: int) -> None:
    """Draw a pair along its quantity or its longer list of labels, with a colour for each level."""
    pair: Any = term.side.columns
    sizes = [(side.is_smooth, np.count_nonzero(side.marginal)) for side, _ in parents]
    axis = int(sizes[1] > sizes[0])
    (side, _), (of_levels, name) = parents[axis], parents[1 - axis]
    mass = np.moveaxis(pair.mass, axis, 0)
    levels = np.argsort(-mass.sum(axis=0), kind="stable")[:N_COLORS]
    levels = np.sort(levels[mass.any(axis=0)[levels]])
    reach = None
    if term.band is not None:  # the distances from the term, over (point, level, bound)
        reach = (term.band[:-1] - term.side.features).reshape(*pair.mass.shape, 2)
        reach = np.moveaxis(reach, axis, 0)

    def term_at(points: np.ndarray, level: int) -> np.ndarray:
        cells = cells_of(points, np.array([level]))[:, :: 1 - 2 * axis]
        return evaluate(term.side, term.raw, cells)[:, 0]

    if side.is_smooth:
        grid = pair.margins[axis].points
        points = _lay_out_quantity(ax.xaxis, parents[axis], _CURVE_POINTS)
    else:
        points = _lay_out_labels(ax, parents[axis], side.marginal, None, n_labels)
    for i, level in enumerate(levels):
        effects, has_records = term_at(points, level), mass[:, level] > 0
        if not side.is_smooth:
            effects[~has_records[points]] = np.nan
            band = None if reach is None else effects[:, None] + reach[points, level]
            _draw_points(ax, effects, band, i, len(levels))
            continue
        if not side.period:
            low, high = np.flatnonzero(has_records)[[0, -1]]
            effects[(points < grid[low]) | (points > grid[high])] = np.nan
        ax.plot(across := _as_drawn(points, side), effects, color=f"C{i}")
        if reach is not None:
            bounds = (np.interp(points, grid, own, period=side.period) for own in reach[:, level].T)
            ax.fill_between(
                across, *(effects + own for own in bounds), color=f"C{i}", alpha=0.2, lw=0
            )
    _draw_zero(ax)
    draw_key(ax, name, of_levels.alphabet.labels[levels])


def draw_surface(ax: Axes, term: DrawnTerm, parents: Sequence[Parent], title: str) -> None:
    """Draw a pair of quantities in colour, and blank where no record lies near."""
    pair = term.side.columns
    assert isinstance(pair, Pair)
    points = list(map(_lay_out_quantity, (ax.xaxis, ax.yaxis), parents, [_SURFACE_POINTS] * 2))
    effects = evaluate(term.side, term.raw, cells_of(*points)).reshape(len(points[0]), -1)
    nearest = [
        np.abs(own[:, None] - _wrapped(margin.points, side)).argmin(axis=1)
        for own, margin, (side, _) in zip(points, pair.margins, parents, strict=True)
    ]
    is_near = scipy.ndimage.binary_closing(np.pad(pair.mass > 0, 1, "edge"), np.ones((3, 3)))
    is_near = is_near[1:-1, 1:-1][np.ix_(*nearest)]
    reach = max(height_of_bulk(term, 0.99), 1e-12)
    x, y = (_as_drawn(own, side) for own, (side, _) in zip(points, parents, strict=True))
    levels = MaxNLocator(12, symmetric=True).tick_values(-reach, reach)
    shown = np.ma.array(effects, mask=~is_near).T
    shades = ax.contourf(x, y, shown, levels, cmap="RdBu_r", extend="both")
    ax.set_ylabel(wrapped_title(ax.get_ylabel(), ax), **PLAIN)
    beside, ticks = ax.inset_axes((1.04, 0, 0.05, 1)), levels[len(levels) // 2 % 2 :: 2]
    bar = ax.figure.colorbar(shades, cax=beside, ticks=ticks)
    bar.set_label(wrapped_title(title, ax), size="small", **PLAIN)


def draw_key(ax: Axes, title: Hashable, labels: Sequence[Any]) -> None:
    """Name the colours in a legend beside the panel."""
    handles = [Line2D([], [], color=f"C{i}", lw=2) for i in range(len(labels))]
    texts, title = short_names(labels, 18), short(title, 24)
    style: Any = {"frameon": False, "handlelength": 1, "columnspacing": 1, "borderaxespad": 0.2}
    box = ax.legend(handles, texts, title=title, loc="upper left", bbox_to_anchor=(1, 1), **style)
    for text in box.get_title(), *box.get_texts():
        text.set(size="small", **PLAIN)


def height_of_bulk(term: DrawnTerm, share: float) -> float:
    """Return a term's largest size over all labels, or over a `share` of the records."""
    side, sizes = term.side, np.abs(tabulate(term.side, term.raw)[:-1]).max(axis=1)
    if not side.is_smooth:
        return float(sizes.max())
    order = np.argsort(sizes)
    shares = np.cumsum(side.marginal[order])
    return float(sizes[order[np.searchsorted(shares, share * shares[-1])]])


def _lay_out_quantity(axis: Axis, parent: Parent, count: int) -> np.ndarray:
    """Scale and title the axis, and return the values at which to draw."""
    side, name = parent
    grid, labels = _wrapped(side.alphabet.numbers(), side), side.alphabet.labels
    if labels.dtype.kind == "M" and side.period is None:
        axis.set_major_locator(ticks := AutoDateLocator(minticks=3, maxticks=7))
        axis.set_major_formatter(ConciseDateFormatter(ticks))
    else:
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=not (grid % 1).any()))
    unit = " (days)" if side.period and are_times(labels) else unit_of_axis(labels)
    if scale := follow_records(axis, side):
        axis.set_tick_params(labelsize="small")  # its round numbers are written in full
    axis.set_label_text(short(name, _LONGEST_TITLE) + unit + scale, **PLAIN)
    low, high = grid[[0, -1]] if side.period is None else (0, side.period)
    return np.union1d(points_along(axis, low, high, count), grid if count > len(grid) else [])


def _lay_out_labels(
    ax: Axes, parent: Parent, importance: np.ndarray, effects: np.ndarray | None, n_labels: int
) -> np.ndarray:
    """Put the most important labels on the axis, and return them. Long lists follow `effects`."""
    side, name = parent
    shown = present = np.flatnonzero(side.marginal)
    if len(present) > n_labels:
        shown = np.sort(np.argsort(-importance, kind="stable")[:n_labels])
    is_long_text = side.alphabet.labels.inferred_type == "string" and len(shown) > _FEW_LABELS
    if effects is not None and is_long_text:
        shown = shown[np.argsort(effects[shown], kind="stable")]
    ax.set_xlim(-0.6, len(shown) - 0.4)
    label_ticks(ax.xaxis, range(len(shown)), side.alphabet.labels[shown], longest=22)
    ax.tick_params(axis="x", labelsize="small")
    note = f" ({n_labels} of {plural(len(present), 'label')})" * (len(present) > n_labels)
    ax.set_xlabel(short(name, _LONGEST_TITLE) + note, **PLAIN)
    return shown


def _draw_points(ax: Axes, effects: np.ndarray, band: Any, number: int, count: int) -> None:
    """Draw the version that has this `number`, beside the others of the `count`."""
    positions = np.arange(len(effects)) + 0.6 * ((number + 0.5) / count - 0.5)
    if band is not None:
        ax.vlines(positions, *band.T, color=f"C{number}", alpha=0.5, lw=2)
    ax.plot(positions, effects, "o", color=f"C{number}", ms=4)


def _draw_zero(ax: Axes) -> None:
    ax.axhline(0, color="0.6", lw=0.8, zorder=0)


def _wrapped(values: np.ndarray, side: Side) -> np.ndarray:
    return values if side.period is None else values % side.period


def _as_drawn(values: np.ndarray, side: Side) -> Any:
    """Turn days into dates, where Matplotlib has an axis for them."""
    labels = side.alphabet.labels
    return from_days(values, labels) if labels.dtype.kind == "M" and not side.period else values
