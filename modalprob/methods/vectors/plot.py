"""``modes.plot`` for vectors: the strength of the modes, and what they mean."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from ...core.arguments import as_integer
from ...labels.arrays import by_mode
from ...plot.base import Plot
from ...plot.colors import Coloring
from ...plot.fields import draw_field, draw_scores
from ...plot.names import MISSING
from ...plot.spectrum import spectrum
from ...plot.text import PLAIN, axes, label_some_ticks, label_ticks, short
from . import meaning
from .fit import VectorFit

_MOST_COLORS = 60


class VectorPlot(Plot[VectorFit]):
    """Pictures of the modes of vectors. Each draws on `ax` or a new figure, and returns the axes.

    A `view` is "x", "y", or the name of one of many views. Inputs that have names are drawn as
    bars, and only the `top` largest are shown. Inputs on a grid are drawn as a map or a line.
    """

    def spectrum(
        self, *, draws: xr.Dataset | None = None, prob: float = 0.9, ax: Axes | None = None
    ) -> Axes:
        """Draw each mode's held-out correlation. `draws` from `bootstrap` add intervals."""
        held_out = by_mode(self._fit.estimate, "held_out_correlation", "held-out correlation")
        return spectrum(self._fit, held_out, None, draws, prob, ax)

    def relevance(
        self,
        view: Hashable = "x",
        *,
        mode: int | None = None,
        top: int = 20,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw the relevance of each input to one `mode`, or by default to all modes."""
        ax = _draw(meaning.relevance(self._fit, view, mode), top, ax)
        modes = "all modes" if mode is None else f"mode {mode}"
        ax.set_title(f"inputs of {short(view)}, for {modes}", loc="left", **PLAIN)
        return ax

    def pattern(
        self, view: Hashable = "x", *, mode: int = 1, top: int = 20, ax: Axes | None = None
    ) -> Axes:
        """Draw one mode's pattern. Named inputs may differ in units, so correlations are drawn."""
        index = self._choose_mode(mode)
        patterns = meaning.patterns(self._fit, view, as_correlations=False)
        if _has_names(patterns[..., 0]):
            patterns = meaning.patterns(self._fit, view, as_correlations=True)
        ax = _draw(patterns.isel(mode=index, drop=True), top, ax)
        note = f"held-out correlation {self._fit.estimate[index]:.2f}"
        title = f"pattern {mode} of {short(view)} ({note})"
        ax.set_title(title, loc="left", **PLAIN)
        return ax

    def scores(
        self, *, mode: int = 1, views: Sequence[Hashable] | None = None, ax: Axes | None = None
    ) -> Axes:
        """Draw one view's feature against another's, for the held-out records.

        `views` names the two views, and is by default the first two.
        """
        names = self._fit.recipe.names[:2] if views is None else views
        if len(names) != 2:
            raise ValueError(f"views must name two views; got {views!r}.")
        scores = self._fit.held_out.scores[..., self._choose_mode(mode)]
        positions = [meaning.position_of(self._fit, name) for name in names]
        ax = draw_scores(
            scores[positions[0]], scores[positions[1]], mode, ax, list(map(short, names))
        )
        for axis, position in enumerate(positions):
            if (labels := self._labels(position)) is not None:
                _spread_by_label(ax, axis, labels, scores[position])
        return ax

    def records(
        self, view: Hashable = "x", *, modes: Sequence[int] = (1, 2), ax: Axes | None = None
    ) -> Axes:
        """Map the held-out records on two modes of a view.

        If one of the views holds labels, such as classes, they colour the records.
        """
        if len(chosen := self._choose_modes(modes, 2)) != 2:
            raise ValueError(f"modes must be two mode numbers, such as (1, 2); got {modes!r}.")
        points = self._fit.held_out.scores[meaning.position_of(self._fit, view)][:, chosen]
        ax = axes(ax)
        colors: Any = "C0"
        for labels in map(self._labels, range(len(self._fit.sides))):
            if labels is not None and labels.nunique() <= _MOST_COLORS:
                (coloring := Coloring.of(labels.array, str(labels.name))).draw_key(ax)
                colors = coloring.colors
                break
        is_crowded = len(points) > 2000
        size = 5 if is_crowded else 14
        ax.scatter(points[:, 0], points[:, 1], size, color=colors, lw=0, rasterized=is_crowded)
        ax.set(xlabel=f"mode {chosen[0] + 1}", ylabel=f"mode {chosen[1] + 1}")
        ax.set_title(f"held-out records of {short(view)}", loc="left", **PLAIN)
        return ax

    def _labels(self, position: int) -> pd.Series | None:
        """Return the held-out records' labels, if the view has any."""
        if (codes := self._fit.held_out.codes[position]).min() < 0:
            return None
        alphabet = self._fit.sides[position].alphabet
        labels = alphabet.labels.to_flat_index().astype(object)
        labels = labels.fillna(f"({MISSING})" if MISSING in labels else MISSING)
        return pd.Series(pd.Categorical.from_codes(codes, labels), name=alphabet.name)


def _spread_by_label(ax: Axes, axis: int, labels: pd.Series, scores: np.ndarray) -> None:
    """Give each label a strip of its own, in the order of its feature."""
    means = pd.Series(scores).groupby(labels, observed=True).mean()
    order = means.sort_values().index.astype(object)
    jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(labels))
    places = order.get_indexer(labels.astype(object)) + jitter
    (ax.lines[-1].set_xdata, ax.lines[-1].set_ydata)[axis](places)
    ruler = (ax.xaxis, ax.yaxis)[axis]
    label_some_ticks(ruler, order)
    ruler.set_label_text(short(labels.name), **PLAIN)
    (ax.set_xlim, ax.set_ylim)[axis](-0.6, len(order) - 0.4)


def _has_names(values: xr.DataArray) -> bool:
    return values.ndim == 1 and values.get_index(values.dims[0]).dtype.kind not in "iufmM"


def _draw(values: xr.DataArray, top: int, ax: Axes | None) -> Axes:
    as_integer("top", top)
    if not _has_names(values):
        ax = draw_field(values, None, 0, ax)
        is_image = values.squeeze().ndim == 2 and not values.indexes
        if is_image:  # its first row is at the top
            ax.set(aspect="equal", ylim=sorted(ax.get_ylim(), reverse=True))
        return ax
    ax, series = axes(ax), values.to_series().dropna()
    shown = series.iloc[np.argsort(-series.abs().to_numpy(), kind="stable")[:top][::-1]]
    ax.barh(range(len(shown)), shown.to_numpy())
    label_ticks(ax.yaxis, range(len(shown)), shown.index)
    ax.axvline(0, color="0.6", lw=0.8)
    part = f" (the largest {len(shown)} of {len(series):,})" * (len(shown) < len(series))
    ax.set_xlabel(values.attrs["long_name"] + part)
    return ax
