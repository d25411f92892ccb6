"""``many_modes.plot``: choose what to draw, and hand it to the pictures."""

from collections.abc import Hashable, Sequence
from typing import Any, cast

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from ..core.arguments import as_integer
from ..core.messages import listing
from ..fit.draws import drawn_strengths, drawn_variable
from ..fit.many import Inertia, ManyFit
from ..fit.modes import Scaling
from ..inputs.frames import as_names
from ..labels.arrays import by_mode
from .biplot import Cloud, biplot, outlines
from .modes import choose_drawn_modes
from .profiles import features_of_side
from .spectrum import add_intervals, percent, spectrum
from .text import legend

# A continuous variable is mapped as a path through these quantiles.
_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
_MOST_IN_LEGEND = 12


class ManyModesPlot:
    """Pictures of the modes of many variables. Each draws on `ax`, and returns the axes.

    `draws` come from `bootstrap` of the same fit, and `prob` is the mass of each interval.
    """

    def __init__(self, fit: ManyFit) -> None:
        self._fit = fit

    def spectrum(
        self,
        *,
        inertia: Inertia = "indicator",
        draws: xr.Dataset | None = None,
        prob: float = 0.9,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw each mode's inertia, of the kind that `ManyModes` describes.

        With `draws`, also draw their intervals and the noise floor.
        """
        fit = self._fit
        heights = by_mode(fit.inertias(inertia)[0], "inertia", f"{inertia} inertia")
        ax = spectrum(heights, fit.shares(inertia), ax, annotate=draws is None)
        if draws is not None:
            drawn = drawn_strengths(fit, draws)
            drawn = drawn.copy(data=fit.convert(drawn.values, inertia))
            add_intervals(ax, drawn, fit.convert(draws.attrs["noise_floor"], inertia), prob)
        return ax

    def categories(
        self,
        variables: Hashable | Sequence[Hashable] | None = None,
        *,
        modes: int | Sequence[int] | None = None,
        scaling: Scaling = "principal",
        inertia: Inertia = "indicator",
        n_labels: int = 50,
        draws: xr.Dataset | None = None,
        prob: float = 0.9,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw the symbols of the variables on one map.

        Supplementary variables have hollow marks. A continuous one is a path through its 5th,
        25th, 50th, 75th and 95th percentiles. Of more than 12 variables, the legend names those
        that matter most to the modes shown.

        Parameters
        ----------
        variables : name or list of names, optional
            By default, all.
        modes : int or (int, int), optional
            By default the first two. One mode is drawn as a strip for each variable.
        scaling, inertia
            See `ManyModes.coordinates`.
        n_labels : int
            The most labels to write. Those that contribute most come first, as far as they fit.
        draws, prob
            For confidence ellipses, or bars on one mode, round up to `n_labels` symbols of each
            variable.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        chosen = choose_drawn_modes(modes, self._fit, draws, default=2)
        if len(chosen) > 2:
            raise ValueError(f"A map shows one mode or two; got modes={modes!r}.")
        names = self._fit.names if variables is None else as_names(variables)
        if not names:
            raise ValueError(f"variables is empty; choose among {listing(self._fit.names)}.")
        clouds = [self._cloud(name, chosen, scaling, inertia, draws, prob) for name in names]
        titles = [
            f"mode {i + 1}"
            + ("" if np.isnan(share) else f" ({percent(share)} of the {inertia} inertia)")
            for i, share in zip(chosen, self._fit.shares(inertia)[chosen], strict=True)
        ]
        ax = biplot(clouds, titles, as_integer("n_labels", n_labels, least=0), ax)
        if len(chosen) == 2 and len(clouds) > _MOST_IN_LEGEND:
            _shorten_legend(ax, clouds)
        return ax

    def features(
        self,
        variable: Hashable,
        *,
        modes: int | Sequence[int] | None = None,
        n_labels: int = 30,
        draws: xr.Dataset | None = None,
        prob: float = 0.9,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw one variable's features, as ``plot.features`` of `Modes` does."""
        side, chosen = self._fit.side(variable), choose_drawn_modes(modes, self._fit, draws, 3)
        drawn = None if draws is None else drawn_variable(self._fit, draws, variable, chosen)
        features = self._fit.coordinates(variable, "standard", "indicator")[:, chosen]
        importance = side.contributions(chosen).sum(axis=1)
        return features_of_side(side, features, importance, n_labels, drawn, prob, ax)

    def _cloud(
        self,
        name: Hashable,
        chosen: list[int],
        scaling: Scaling,
        kind: Inertia,
        draws: xr.Dataset | None,
        prob: float,
    ) -> Cloud:
        side, points = self._fit.side(name), self._fit.coordinates(name, scaling, kind)
        shown = np.flatnonzero(side.marginal)
        if side.curves is not None:
            shown = np.unique(np.searchsorted(np.cumsum(side.marginal), _QUANTILES))
            labels = [f"{v:.4g}" if isinstance(v, float) else str(v) for v in side.alphabet.labels]
            points = points.assign_coords({side.alphabet.name: labels})
        importance = side.contributions(chosen)[shown] @ self._fit.sigma[chosen]
        is_path = side.curves is not None or side.alphabet.bins is not None
        is_hollow, outline = name not in self._fit.ranks, None
        if draws is not None:
            drawn = drawn_variable(self._fit, draws, name, chosen)[:, :, shown]
            if scaling == "principal":
                inertias = self._fit.convert(draws["inertia"].values[:, :, None, chosen], kind)
                drawn = drawn * np.sqrt(inertias)
            outline = outlines(drawn, prob)
        return Cloud(points[shown, chosen], importance, outline, is_hollow, is_path)


def _shorten_legend(ax: Axes, clouds: list[Cloud]) -> None:
    """Name only the most important clouds, lest the legend squeeze the map away."""
    importance = np.array([cloud.importance.sum() for cloud in clouds])
    kept = np.sort(np.argsort(-importance, kind="stable")[:_MOST_IN_LEGEND])
    handles = cast(Any, ax.get_legend()).legend_handles
    legend(ax, [handles[i] for i in kept], [clouds[i].points.dims[0] for i in kept])
    cast(Any, ax.get_legend()).set_title(f"{len(kept)} of {len(clouds):,} variables")
