"""``many_modes.plot``: pictures of the modes of many variables, and of their pairs."""

from collections.abc import Hashable, Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from ...core.arguments import as_integer
from ...core.messages import listing
from ...fit.transform import Scaling
from ...inputs.frames import as_names
from ...labels.arrays import by_mode
from ...labels.indexes import is_missing
from ...plot.base import Plot
from ...plot.biplot import Cloud, biplot, item_map, outlines, shared_answers
from ...plot.matrices import matrix_of_pairs, shaded_table
from ...plot.profiles import draw_features
from ...plot.spectrum import percent, spectrum
from .draws import drawn_variable
from .fit import FrameFit, Inertia, ManyFit
from .ordinal import levels_of

# A continuous variable is mapped as a path through these quantiles.
_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
_FEWEST_ITEMS = 5


class PairModesPlot(Plot[FrameFit]):
    """A picture of the pairs among many variables. It draws on `ax`, and returns the axes."""

    def pairs(
        self, matrix: xr.DataArray | None = None, *, cluster: bool = True, ax: Axes | None = None
    ) -> Axes:
        """Draw how strongly each pair of variables is associated.

        Parameters
        ----------
        matrix : DataArray, optional
            By default, the fit's ``associations``. For σ₁, pass ``mp.maximal_correlation(frame)``.
        cluster : bool
            Whether to reorder the variables, so that those which go together stand together.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        if not isinstance(matrix, xr.DataArray | None):
            raise TypeError(f"matrix must be a DataArray; got a {type(matrix).__name__}.")
        values = self._fit.labelled_associations() if matrix is None else matrix
        return matrix_of_pairs(values, cluster, ax)


class ManyModesPlot(PairModesPlot):
    """Pictures of the modes of many variables. Each draws on `ax`, and returns the axes.

    `draws` come from `bootstrap` of the same fit, and `prob` is the mass of each interval.
    """

    _fit: ManyFit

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
        shares = fit.shares(inertia)
        return spectrum(fit, heights, shares, draws, prob, ax, lambda v: fit.convert(v, inertia))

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
        """Draw the labels of the variables on one map.

        Supplementary variables and passive labels have hollow marks. An ordinal variable is a
        path, and so is a continuous one, through its 5th, 25th, 50th, 75th and 95th percentiles.
        Where five variables or more share their labels, as the items of a questionnaire do, the
        colours stand for those answers, and the text names the items.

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
            For confidence ellipses, or bars on one mode, round up to `n_labels` labels of each
            variable.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        chosen = self._choose_modes(modes, default=2, draws=draws)
        if len(chosen) > 2:
            raise ValueError(f"A map shows one mode or two; got modes={modes!r}.")
        names = self._fit.names if variables is None else as_names(variables)
        if not names:
            raise ValueError(f"variables is empty; choose among {listing(self._fit.names)}.")
        clouds = [self._cloud(name, chosen, scaling, inertia, draws, prob) for name in names]
        titles = []
        for i, share in zip(chosen, self._fit.shares(inertia)[chosen], strict=True):
            note = "" if np.isnan(share) else f" ({percent(share)} of the {inertia} inertia)"
            titles.append(f"mode {i + 1}{note}")
        n_active = sum(not cloud.is_hollow for cloud in clouds)
        are_items = len(chosen) == 2 and n_active >= _FEWEST_ITEMS and len(shared_answers(clouds))
        draw = item_map if are_items else biplot
        return draw(clouds, titles, as_integer("n_labels", n_labels, least=0), ax)

    def variables(
        self, *, modes: int | Sequence[int] | None = None, ax: Axes | None = None
    ) -> Axes:
        """Draw the ``correlation_ratios`` of the variables with the first six modes, or others."""
        chosen = self._choose_modes(modes, default=6)
        ax = shaded_table(self._fit.correlation_ratios()[:, chosen], ax)
        ax.set_xlabel("mode")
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
        side, chosen = self._fit.side(variable), self._choose_modes(modes, default=3, draws=draws)
        drawn = None if draws is None else drawn_variable(self._fit, draws, variable, chosen)
        features = self._fit.coordinates(variable, "standard", "indicator")[:, chosen]
        importance = side.contributions(chosen).sum(axis=1)
        return draw_features(side, features, importance, n_labels, drawn, prob, ax)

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
        is_passive, is_ordinal = self._fit.is_passive(name), self._fit.is_ordinal(name)
        if is_ordinal:
            shown = shown[np.argsort(levels_of(side.alphabet, is_passive)[shown], kind="stable")]
        if side.is_smooth:
            shown = np.unique(np.searchsorted(np.cumsum(side.marginal), _QUANTILES))
            labels = [f"{v:.4g}" if isinstance(v, float) else str(v) for v in side.alphabet.labels]
            points = points.assign_coords({side.alphabet.name: labels})
        importance = side.contributions(chosen)[shown] @ self._fit.sigma[chosen]
        is_path = is_ordinal or side.is_smooth or side.alphabet.bins is not None
        is_hollow, outline = name not in self._fit.ranks, None
        if draws is not None:
            drawn = drawn_variable(self._fit, draws, name, chosen)[:, :, shown]
            if scaling == "principal":
                inertias = self._fit.convert(draws["inertia"].values[:, :, None, chosen], kind)
                drawn = drawn * np.sqrt(inertias)
            outline = outlines(drawn, prob)
        is_off_path = (is_passive | (is_path & is_missing(side.alphabet.labels)))[shown]
        return Cloud(points[shown, chosen], importance, outline, is_hollow, is_path, is_off_path)
