"""``layers.plot``: how the modes change from layer to layer."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import to_hex

from ...core.arguments import as_integer
from ...fit.regions import interval_of
from ...labels.alphabet import axis_of
from ...plot.base import Plot, choose_modes
from ...plot.names import rounded
from ...plot.text import PLAIN, Caption, annotate, axes, label_some_ticks, legend, short
from .fit import LayersFit


class LayersPlot(Plot[LayersFit]):
    """Pictures of layers. Each draws on `ax`, or on a new figure, and returns the axes.

    `draws` come from `bootstrap` or `posterior` of the layers, and `prob` is the mass of each
    interval.
    """

    def sigma(
        self,
        *,
        modes: int | Sequence[int] | None = None,
        draws: xr.Dataset | None = None,
        prob: float = 0.9,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw σ by layer, for the first three modes by default. Dashes mark the pooled σ."""
        fit, n_modes = self._fit, self._fit.n_modes
        if draws is not None:
            fit.check_drawn(draws)
            n_modes = min(n_modes, draws.sizes["mode"])
        chosen = choose_modes(modes, n_modes, default=3)
        ax = axes(ax, figsize=(7.5, 4.5))
        places = self._place_layers(ax)
        # Intervals stand side by side, so that none hides another.
        step = 0 if draws is None else 0.015 * np.ptp(places)
        across = places[:, None] + step * (np.arange(len(chosen)) - (len(chosen) - 1) / 2)
        lines = ax.plot(across, fit.strengths()[:, chosen], marker="o", ms=5)
        for line, mode, places in zip(lines, chosen, across.T, strict=True):
            ax.axhline(fit.sigma[mode], color=line.get_color(), ls="--", lw=0.8, alpha=0.6)
            if draws is not None:
                low, high = interval_of(draws["sigma"][..., mode], prob).values.T
                ax.vlines(places, low, high, color=line.get_color(), lw=4, alpha=0.35)
        ax.set_ylim(bottom=0)
        note = "" if draws is None else f", with {prob:.0%} intervals"
        ax.set_ylabel(f"σ{note} (dashed: pooled)")
        legend(ax, lines, [f"mode {mode + 1}" for mode in chosen])
        return ax

    def paths(
        self,
        variable: str = "x",
        *,
        modes: int | Sequence[int] | None = None,
        n_labels: int = 10,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw how each label's principal coordinates move through the layers.

        Parameters
        ----------
        variable : str
            The name of a variable, or "x" or "y".
        modes : int or (int, int), optional
            By default the first. One mode is drawn against the layers. Two are drawn as a map, on
            which each path starts at a hollow mark and ends at its name.
        n_labels : int
            The most paths to draw. They are the labels that contribute most, or evenly spaced
            quantiles of a continuous variable.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        fit, chosen = self._fit, self._choose_modes(modes, default=1)
        if len(chosen) > 2:
            raise ValueError(f"Paths can be drawn on only one mode or two; got modes={modes!r}.")
        axis = axis_of(variable, fit.pooled.dims)
        shown = self._labels_to_show(axis, chosen, as_integer("n_labels", n_labels))
        points = (fit.features(axis) * fit.strengths()[:, None])[:, shown][..., chosen]
        points[~self._has_records(axis)[:, shown]] = np.nan
        titles = [f"{fit.pooled.dims[axis]} on mode {mode + 1}" for mode in chosen]
        ax = axes(ax, figsize=(7.5, 5.5))
        ax.axhline(0, color="0.8", lw=0.8, zorder=0)
        ax.set_ylabel(titles[-1], **PLAIN)
        if len(chosen) == 1:
            across = np.broadcast_to(self._place_layers(ax)[:, None, None], points.shape)
            points = np.concatenate([across, points], axis=2)
        else:
            ends = " to ".join(map(short, fit.axis.labels[[0, -1]]))
            ax.set_xlabel(f"{titles[0]}, from {fit.axis.name} {ends}", **PLAIN)
            ax.axvline(0, color="0.8", lw=0.8, zorder=0)
            ax.set_aspect("equal", adjustable="datalim")
        labels, captions = fit.sides[axis].alphabet.labels[shown], []
        if fit.sides[axis].is_smooth and labels.dtype.kind == "f":
            labels = rounded(labels.to_numpy())
        for label, path in zip(labels, points.swapaxes(0, 1), strict=True):
            if len(known := path[~np.isnan(path).any(axis=1)]):
                (line,) = ax.plot(*path.T, marker=".", lw=1.2)
                color = to_hex(line.get_color())
                if len(chosen) == 2:
                    ax.plot(*known[0], "o", color=color, mfc="white", ms=6)
                captions.append(Caption(label, tuple(known[-1]), color, marks_point=False))
        ax.margins(0.05 if len(chosen) == 1 else 0.1, 0.08)
        if len(chosen) == 1:  # the names stand to the right of the paths
            left, right = ax.get_xlim()
            longest = max(len(short(label, 24)) for label in labels)
            ax.set_xlim(left, right + (right - left) * (0.03 + 0.015 * longest))
        annotate(ax, captions, most=len(captions), keep_all=True)
        return ax

    def _place_layers(self, ax: Axes) -> np.ndarray:
        """Put the layers along the horizontal axis: numbers to scale, and other labels evenly."""
        labels = self._fit.axis.labels
        ax.set_xlabel(self._fit.axis.name, **PLAIN)
        if labels.dtype.kind in "iuf" and labels.is_monotonic_increasing:
            if len(labels) <= 12:
                ax.set_xticks(labels.to_numpy(float), map(short, labels))
            elif not (labels.to_numpy(float) % 1).any():
                ax.locator_params(axis="x", integer=True)
            return labels.to_numpy(float)
        label_some_ticks(ax.xaxis, labels)
        return np.arange(len(labels), dtype=float)

    def _has_records(self, axis: int) -> np.ndarray:
        """Mark, over (layer, label), the labels that occur, or that lie in a quantity's range."""
        occurs = self._fit.marginals(axis) != 0
        if not self._fit.sides[axis].is_smooth:
            return occurs
        return (occurs.cumsum(axis=1) > 0) & (occurs[:, ::-1].cumsum(axis=1)[:, ::-1] > 0)

    def _labels_to_show(self, axis: int, chosen: list[int], most: int) -> np.ndarray:
        side = self._fit.sides[axis]
        if side.is_smooth:
            levels = (np.arange(most) + 0.5) / most
            return np.unique(np.searchsorted(np.cumsum(side.marginal), levels))
        importance = side.contributions(chosen) @ self._fit.sigma[chosen] ** 2
        return np.sort(np.argsort(-importance, kind="stable")[:most])
