"""``modes.plot`` for vectors: the strength of the modes, and what they mean."""

from collections.abc import Hashable, Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from ...core.arguments import as_integer
from ...labels.arrays import by_mode
from ...plot.base import Plot
from ...plot.fields import draw_field, draw_scores
from ...plot.spectrum import spectrum
from ...plot.text import PLAIN, axes, label_ticks, short
from . import meaning
from .fit import VectorFit


class VectorPlot(Plot[VectorFit]):
    """Pictures of the modes of vectors. Each draws on `ax`, or on a new figure, and returns it.

    A `view` is "x", "y", or the name of one of many views. Named inputs are drawn as bars, of which
    the `top` largest are shown, and a grid as a map or a line.
    """

    def spectrum(
        self, *, draws: xr.Dataset | None = None, prob: float = 0.9, ax: Axes | None = None
    ) -> Axes:
        """Draw the held-out correlations; with `draws` from `bootstrap`, also their intervals."""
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
        """Draw the relevance of each input, to one `mode` or to all."""
        ax = _draw(meaning.relevance(self._fit, view, mode), top, ax)
        modes = "all modes" if mode is None else f"mode {mode}"
        ax.set_title(f"inputs of {short(view)}, for {modes}", loc="left", **PLAIN)
        return ax

    def pattern(
        self, view: Hashable = "x", *, mode: int = 1, top: int = 20, ax: Axes | None = None
    ) -> Axes:
        """Draw one pattern. Named inputs may differ in units, so they get correlations."""
        index, patterns = (
            self._choose_mode(mode),
            meaning.patterns(self._fit, view, as_correlations=False),
        )
        if _has_names(patterns[..., 0]):
            patterns = meaning.patterns(self._fit, view, as_correlations=True)
        ax = _draw(patterns.isel(mode=index, drop=True), top, ax)
        title = f"pattern {mode} of {short(view)} (held out: {self._fit.estimate[index]:.2f})"
        ax.set_title(title, loc="left", **PLAIN)
        return ax

    def scores(
        self, *, mode: int = 1, views: Sequence[Hashable] | None = None, ax: Axes | None = None
    ) -> Axes:
        """Draw the held-out records' features in two `views`; by default, the first two."""
        names = self._fit.recipe.names[:2] if views is None else views
        if len(names) != 2:
            raise ValueError(f"views must name two views; got {views!r}.")
        scores = self._fit.held_out.scores[..., self._choose_mode(mode)]
        first, second = (scores[meaning.position_of(self._fit, name)] for name in names)
        return draw_scores(first, second, mode, ax, list(map(short, names)))


def _has_names(values: xr.DataArray) -> bool:
    return values.ndim == 1 and values.get_index(values.dims[0]).dtype.kind not in "iufmM"


def _draw(values: xr.DataArray, top: int, ax: Axes | None) -> Axes:
    as_integer("top", top)
    if not _has_names(values):
        ax = draw_field(values, None, 0, ax)
        if (
            values.squeeze().ndim == 2 and not values.indexes
        ):  # an image, whose first row is at the top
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
