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
        """Draw σ of the first three modes, or others, by layer. The pooled σ is a dashed line."""
        fit, n_modes = self._fit, self._fit.n_modes
        if draws is not None:
            fit.check_drawn(draws)
            n_modes = min(n_modes, draws.sizes["mode"])
        chosen = choose_modes(modes, n_modes, default=3)
        ax = axes(ax, figsize=(7.5, 4.5))
        places = self._place_layers(ax)
        lines = ax.plot(places, fit.strengths()[:, chosen], marker="o", ms=5)
        for line, mode in zip(lines, chosen, strict=True):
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
            A dimension's name, "x" or "y".
        modes : int or (int, int), optional
            By default the first, which is drawn against the layers. On two, each path starts at a
            hollow mark and ends at its label.
        n_labels : int
            With more labels than this, only those that contribute most are shown. A continuous
            variable is shown at so many quantiles.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        fit, chosen = self._fit, self._choose_modes(modes, default=1)
        if len(chosen) > 2:
            raise ValueError(f"Paths are drawn on one mode or two; got modes={modes!r}.")
        axis = axis_of(variable, fit.pooled.dims)
        shown = self._labels_to_show(axis, chosen, as_integer("n_labels", n_labels))
        points = (fit.features(axis) * fit.strengths()[:, None])[:, shown][..., chosen]
        points[fit.marginals(axis)[:, shown] == 0] = np.nan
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
        for label, path in zip(labels, points.swapaxes(0, 1), strict=True):
            if len(known := path[~np.isnan(path).any(axis=1)]):
                (line,) = ax.plot(*path.T, marker=".", lw=1.2)
                ax.plot(*known[0], "o", color=line.get_color(), mfc="white", ms=6)
                captions.append(Caption(label, tuple(known[-1]), to_hex(line.get_color())))
        ax.margins(0.15 if len(chosen) == 1 else 0.1, 0.08)
        annotate(ax, captions, most=len(captions), keep_all=True)
        return ax

    def _place_layers(self, ax: Axes) -> np.ndarray:
        """Put the layers along the horizontal axis: numbers to scale, and other labels evenly."""
        labels = self._fit.axis.labels
        ax.set_xlabel(self._fit.axis.name, **PLAIN)
        if labels.dtype.kind in "iuf" and labels.is_monotonic_increasing:
            if len(labels) <= 12:
                ax.set_xticks(labels.to_numpy(float), map(short, labels))
            return labels.to_numpy(float)
        label_some_ticks(ax.xaxis, labels)
        return np.arange(len(labels), dtype=float)

    def _labels_to_show(self, axis: int, chosen: list[int], most: int) -> np.ndarray:
        side = self._fit.sides[axis]
        if side.is_smooth:
            levels = (np.arange(most) + 0.5) / most
            return np.unique(np.searchsorted(np.cumsum(side.marginal), levels))
        importance = side.contributions(chosen) @ self._fit.sigma[chosen] ** 2
        return np.sort(np.argsort(-importance, kind="stable")[:most])
