"""``ace_fit.plot``: each term as a curve or as points, with its band."""

from collections.abc import Hashable, Sequence
from statistics import NormalDist
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from ...core.arguments import as_integer, as_probability
from ...core.messages import listing, plural
from ...fit.regions import interval_of
from ...fit.sides import Side
from ...inputs.frames import as_names, require_names
from ...labels.days import are_times, from_days
from ...plot.base import Plot
from ...plot.profiles import band_around
from ...plot.text import PLAIN, axes, label_ticks, short, unit_of_axis
from .draws import check_drawn, names_of_draws
from .fit import AdditiveFit

_MOST_PANELS, _PANEL_SIZE = 12, (3.2, 2.7)
_GAP_COLOR = "C1"
_HEADROOM = 2.0


class ACEPlot(Plot[AdditiveFit]):
    """Pictures of an additive fit.

    `draws` come from `bootstrap` of the same fit, and `prob` is the mass of each interval.
    """

    def terms(
        self,
        variables: Hashable | Sequence[Hashable] | None = None,
        *,
        n_labels: int = 15,
        sharey: bool = True,
        draws: xr.Dataset | None = None,
        prob: float = 0.9,
        ax: Axes | Sequence[Axes] | np.ndarray | None = None,
    ) -> np.ndarray:
        """Draw a panel for each term, with its band, and in orange the term of a missing value.

        Marks along the foot of a curve are the predictor's percentiles.

        Parameters
        ----------
        variables : name or list of names, optional
            By default the 12 most important, in that order.
        n_labels : int
            The most labels in a panel. Those that contribute most are shown.
        sharey : bool
            Whether new panels have one scale, on which the terms' sizes can be compared. It
            suits the bulk of the records, so a curve may leave it in a thin tail.
        draws, prob
            Without `draws`, the bands are the fit's own.
        ax : Axes or array of Axes, optional
            One for each term.

        Returns
        -------
        array of Axes
        """
        fit, chosen = self._fit, self._choose_terms(variables)
        n_labels = as_integer("n_labels", n_labels)
        bands = [self._band(i, draws, prob) for i in chosen]
        panels = _new_panels(len(chosen), sharey) if ax is None else np.asarray(ax).ravel()
        if len(panels) != len(chosen):
            raise ValueError(
                f"ax must hold {len(chosen)} Axes, one for each term; got {len(panels)}."
            )
        for i, band, panel in zip(chosen, bands, panels, strict=True):
            term = fit.terms[i]
            _draw(panel, fit.sides[i], fit.names[i], band[:-1], n_labels)
            if term.gap_share:
                _draw_gap(panel, term.gap_effect, band[-1])
            panel.set_title(f"importance {term.importance:.2f}", size="small", loc="right")
            if (place := panel.get_subplotspec()) is None or place.is_first_col():
                name = short(fit.recipe.target_name)
                target = f"g({name})" if fit.calibration else name
                panel.set_ylabel(f"effect on {target}", **PLAIN)
        if ax is None and sharey:  # a thin tail can swing far, and would flatten all the rest
            reach = _HEADROOM * max(_height_of_bulk(fit.sides[i]) for i in chosen)
            reach = max(reach, *(1.2 * abs(fit.terms[i].gap_effect) for i in chosen))
            reach = max(reach, *(2 * np.median(np.abs(band)) for band in bands))
            panels[0].set_ylim(*np.clip(panels[0].get_ylim(), -reach, reach))
        return panels

    def target(
        self,
        *,
        n_labels: int = 30,
        draws: xr.Dataset | None = None,
        prob: float = 0.9,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw the target's transformation g; with `draws`, in a band. Returns the axes."""
        fit, band = self._fit, np.repeat(self._fit.target.features, 2, axis=1)
        if draws is not None:
            check_drawn(fit, draws)
            band = interval_of(draws["g"], prob).values
        n_labels, ax = as_integer("n_labels", n_labels), axes(ax)
        _draw(ax, fit.target, fit.recipe.target_name, band, n_labels)
        ax.set_ylabel("transformed target")
        return ax

    def _choose_terms(self, variables: Any) -> list[int]:
        fit = self._fit
        if variables is None:
            order = np.argsort([-term.importance for term in fit.terms], kind="stable")
            return order[:_MOST_PANELS].tolist()
        is_one = isinstance(variables, tuple) and variables in fit.names
        if not (names := [variables] if is_one else as_names(variables)):
            raise ValueError(f"variables is empty; choose among {listing(fit.names)}.")
        require_names(names, fit.names, "variables")
        return list(map(fit.names.index, names))

    def _band(self, position: int, draws: xr.Dataset | None, prob: float) -> np.ndarray:
        """Return the interval at each label and then at a gap, over (point, bound)."""
        fit, term = self._fit, self._fit.terms[position]
        if draws is not None:
            check_drawn(fit, draws)
            drawn = draws[names_of_draws(fit)[position]], draws["gaps"][..., position]
            return np.vstack([interval_of(array, prob).values for array in drawn])
        reach = NormalDist().inv_cdf((1 + as_probability("prob", prob)) / 2)
        effects = np.append(fit.sides[position].features, term.gap_effect)
        return effects[:, None] + np.outer(np.append(term.errors, term.gap_error), [-reach, reach])


def _new_panels(count: int, sharey: bool) -> np.ndarray:
    n_columns = min(count, 3 if count in (5, 6, 9) else 4)
    n_rows = -(-count // n_columns)
    size = np.maximum(np.multiply(_PANEL_SIZE, (n_columns, n_rows)), (5, 3.5))
    options: Any = {"sharey": sharey, "squeeze": False, "layout": "constrained"}
    panels = plt.subplots(n_rows, n_columns, figsize=tuple(size), **options)[1].ravel()
    for spare in panels[count:]:
        spare.remove()
    return panels[:count]


def _height_of_bulk(side: Side) -> float:
    """Return a term's largest size over all labels, or over the middle 96% of a quantity."""
    shares = np.cumsum(side.marginal) / side.marginal.sum()
    low, high = np.searchsorted(shares, [0.02, 0.98]) if side.is_smooth else (0, len(shares))
    return float(np.abs(side.features[low : high + 1]).max())


def _draw(ax: Axes, side: Side, name: Hashable, band: np.ndarray, n_labels: int) -> None:
    note = _draw_curve(ax, side, band) if side.is_smooth else _draw_points(ax, side, band, n_labels)
    ax.axhline(0, color="0.6", lw=0.8, zorder=0)
    ax.set_xlabel(short(name) + note, **PLAIN)


def _draw_curve(ax: Axes, side: Side, band: np.ndarray) -> str:
    """Draw a term over marks where the data lie. Return a note for the axis."""
    grid, period, labels = side.alphabet.numbers(), side.period, side.alphabet.labels
    ends, marks = (grid[[0, -1]], grid) if period is None else ((0, period), grid % period)
    points, marks = np.union1d(np.linspace(ends[0], ends[1], 300), marks), marks[side.marginal > 0]
    curve = side.at(points)[:, 0]
    low, high = band_around(curve, points, side, 0, band)
    if labels.dtype.kind == "M" and period is None:
        points, marks = from_days(points, labels), from_days(marks, labels)
        ax.xaxis.set_major_locator(ticks := AutoDateLocator(minticks=3, maxticks=7))
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ticks))
    else:
        ax.locator_params(axis="x", nbins=5, integer=not (grid % 1).any())
    ax.plot(points, curve, color="C0")
    ax.fill_between(points, low, high, color="C0", alpha=0.2, lw=0)
    ax.plot(marks, np.zeros(len(marks)), "|", color="0.4", ms=7, transform=ax.get_xaxis_transform())
    return " (days)" if period and are_times(labels) else unit_of_axis(labels)


def _draw_points(ax: Axes, side: Side, band: np.ndarray, n_labels: int) -> str:
    """Draw a point for each label, with text sorted by effect. Return a note for the axis."""
    labels, effects = side.alphabet.labels, side.features[:, 0]
    shown = present = np.flatnonzero(side.marginal)
    if len(present) > n_labels:
        shown = np.sort(np.argsort(-side.contributions()[:, 0], kind="stable")[:n_labels])
    if labels.inferred_type == "string":
        shown = shown[np.argsort(effects[shown], kind="stable")]
    positions = np.arange(len(shown))
    ax.vlines(positions, *band[shown].T, color="C0", alpha=0.5, lw=2)
    ax.plot(positions, effects[shown], "o", color="C0", ms=4)
    ax.set_xlim(-0.6, len(shown) - 0.4)
    label_ticks(ax.xaxis, positions, labels[shown], longest=16)
    ax.tick_params(axis="x", labelsize="small")
    if sum(len(tick.get_text()) + 2 for tick in ax.get_xticklabels()) > 28:  # panels are narrow
        plt.setp(ax.get_xticklabels(), rotation=55, ha="right", rotation_mode="anchor")
    return f" ({n_labels} of {plural(len(present), 'label')})" if len(present) > n_labels else ""


def _draw_gap(ax: Axes, effect: float, interval: np.ndarray) -> None:
    """Draw the term of a missing value just outside the right edge."""
    style: Any = {"color": _GAP_COLOR, "transform": ax.get_yaxis_transform(), "clip_on": False}
    ax.plot([1.04, 1.04], interval, alpha=0.5, lw=2, **style)
    ax.plot(1.04, effect, "o", ms=4, **style)
    ax.text(1.07, effect, "missing", size="small", rotation=90, va="center", **style)
