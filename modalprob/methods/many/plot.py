"""``many_modes.plot``: pictures of the modes of many variables, and of their pairs."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.lines import Line2D

from ...core.arguments import as_integer, check_choice
from ...core.containers import as_pandas
from ...core.messages import listing, plural
from ...core.types import ColumnOrName, FrameLike
from ...fit.transform import Scaling
from ...inputs.frames import as_names, columns_of, is_tuple_name, require_names
from ...inputs.layout import Layout
from ...labels.arrays import by_mode
from ...labels.indexes import is_missing
from ...plot.base import Plot
from ...plot.biplot import Cloud, biplot, item_map, outlines, shared_answers
from ...plot.colors import Coloring
from ...plot.matrices import matrix_of_pairs, shaded_table
from ...plot.names import rounded
from ...plot.profiles import draw_features
from ...plot.spectrum import percent, spectrum
from ...plot.text import (
    MOST_TICKS,
    PLAIN,
    Caption,
    annotate,
    axes,
    label_some_ticks,
    label_ticks,
    legend,
    short,
)
from .draws import drawn_variable
from .fit import FrameFit, Inertia, ManyFit
from .ordinal import levels_of

# A continuous variable is mapped as a path through these quantiles.
_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
_FEWEST_ITEMS = 5
# With more marks than this, they are rasterised in vector output.
_CROWD = 2000
# The areas of marks in square points: of the largest, of a lone record's at most, and of all.
_LARGEST_MARK, _SINGLE_MARK, _ALL_MARKS = 600, 14, 20_000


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

    `draws` come from `bootstrap` of the same fit, and `prob` is each interval's confidence level.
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
            See `ManyModes.coordinates`. The axes quote shares of this kind of inertia.
        n_labels : int
            The most labels to write, as far as they fit. Active labels come first, then
            supplementary ones, and then passive ones. Within each kind, those that contribute most
            come first.
        draws, prob
            Add confidence ellipses, or bars if there is one mode. At most `n_labels` labels of each
            variable get one.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        chosen = self._choose_modes(modes, default=2, draws=draws)
        if len(chosen) > 2:
            raise ValueError(f"A map shows one mode or two; got modes={modes!r}.")
        if variables is None:
            variables = [name for name in self._fit.names if self._fit.side(name).marginal.any()]
        names = as_names(variables, self._fit.names)
        if not names:
            raise ValueError(f"variables is empty; choose among {listing(self._fit.names)}.")
        clouds = [self._cloud(name, chosen, scaling, inertia, draws, prob) for name in names]
        titles = self._titles(chosen, inertia)
        n_active = sum(not cloud.is_hollow for cloud in clouds)
        are_items = len(chosen) == 2 and n_active >= _FEWEST_ITEMS and len(shared_answers(clouds))
        draw = item_map if are_items else biplot
        return draw(clouds, titles, as_integer("n_labels", n_labels, least=0), ax)

    def records(
        self,
        data: FrameLike,
        *,
        color: ColumnOrName | None = None,
        modes: Sequence[int] = (1, 2),
        scaling: Scaling = "principal",
        ax: Axes | None = None,
    ) -> Axes:
        """Draw records on the map of two modes.

        Records in the same place share one mark, which has a ring for each colour. Its area grows
        with their number, as a key shows. Weights are not shown, and records that have no score are
        left out.

        Parameters
        ----------
        data : DataFrame, Dataset, dict of columns, or matrix
            With every active variable. What Dask holds is loaded.
        color : array-like or str, optional
            A label or number for each record, such as its type, or the name of a column.
        modes : (int, int)
        scaling : {"principal", "standard"}
            See `ManyModes.transform`.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        check_choice("scaling", scaling, ("standard", "principal"))
        if len(chosen := self._choose_modes(modes, default=2)) != 2:
            raise ValueError(f"A map of records shows two modes; got modes={modes!r}.")
        scores = self._fit.scores(data := as_pandas(data), "raise", np.nan, scaling)
        scores, coloring = scores[..., chosen].compute(), None
        is_placed = scores[..., 0].notnull().values.ravel()
        if color is not None:
            coloring = _coloring(color, data, scores[..., 0], is_placed)
        ax = axes(ax, figsize=(7.5, 6))
        _scatter(ax, scores.values.reshape(-1, 2)[is_placed], coloring)
        _frame(ax, self._titles(chosen, "indicator"))
        if coloring:
            coloring.draw_key(ax)
        return ax

    def path(
        self, means: xr.Dataset, *, modes: int | Sequence[int] = 1, ax: Axes | None = None
    ) -> Axes:
        """Draw how the mean score moves from wave to wave, with its intervals.

        Parameters
        ----------
        means : Dataset
            From `ManyModes.mean_scores`. The waves are joined in the order of their labels.
        modes : int or (int, int)
            One mode is drawn against the waves. On two, the path starts at a hollow mark.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        if not (isinstance(means, xr.Dataset) and {"estimate", "lower", "upper"} <= set(means)):
            raise TypeError("means must come from mean_scores, as in survey.mean_scores('year').")
        if len(numbers := [i + 1 for i in self._choose_modes(modes, default=1)]) > 2:
            raise ValueError(f"A path shows one mode or two; got modes={modes!r}.")
        means = means.sel(mode=numbers).transpose("mode", ...)
        middle, lower, upper = (means[name].values for name in ("estimate", "lower", "upper"))
        waves, ax = means.get_index(dim := means["estimate"].dims[1]), axes(ax)
        titles = [f"mode {i}: {means['estimate'].attrs.get('long_name', '')}" for i in numbers]
        level = f"{100 * means.attrs['prob']:g}% " if "prob" in means.attrs else ""
        bar = Line2D([], [], color="C0", alpha=0.4, lw=3)
        legend(ax, [bar], [f"{level}confidence interval"])
        if len(numbers) == 2:
            ax.hlines(middle[1], lower[0], upper[0], color="C0", alpha=0.3)
            ax.vlines(middle[0], lower[1], upper[1], color="C0", alpha=0.3)
            ax.plot(*middle, "o-", ms=5)
            ax.plot(*middle[:, 0], "o", color="C0", ms=7, mfc=ax.get_facecolor())
            _frame(ax, titles)
            captions = (
                Caption(w, tuple(xy), "0.1", False) for w, xy in zip(waves, middle.T, strict=True)
            )
            annotate(ax, captions, most=MOST_TICKS, keep_all=len(waves) <= MOST_TICKS)
            return ax
        is_scale = waves.dtype.kind in "iufM"
        places = waves.to_numpy() if is_scale else np.arange(len(waves))
        ax.axhline(0, color="0.8", lw=0.8)
        ax.vlines(places, lower[0], upper[0], color="C0", alpha=0.4, lw=3)
        ax.plot(places, middle[0], "o-", ms=5)
        if not is_scale:
            label_some_ticks(ax.xaxis, waves)
        elif waves.dtype.kind != "M" and len(waves) <= MOST_TICKS:
            label_ticks(ax.xaxis, places, waves)
        ax.set_xlabel(short(dim), **PLAIN)
        ax.set_ylabel(titles[0], **PLAIN)
        return ax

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
        self._fit.require_values(variable)
        side, chosen = self._fit.side(variable), self._choose_modes(modes, default=3, draws=draws)
        drawn = None if draws is None else drawn_variable(self._fit, draws, variable, chosen)
        features = self._fit.coordinates(variable, "standard", "indicator")[:, chosen]
        importance = side.contributions(chosen).sum(axis=1)
        return draw_features(side, features, importance, n_labels, drawn, prob, ax)

    def _titles(self, chosen: list[int], kind: Inertia) -> list[str]:
        titles = []
        for i, share in zip(chosen, self._fit.shares(kind)[chosen], strict=True):
            note = "" if np.isnan(share) else f" ({percent(share)} of the {kind} inertia)"
            titles.append(f"mode {i + 1}{note}")
        return titles

    def _cloud(
        self,
        name: Hashable,
        chosen: list[int],
        scaling: Scaling,
        kind: Inertia,
        draws: xr.Dataset | None,
        prob: float,
    ) -> Cloud:
        self._fit.require_values(name)
        side, points = self._fit.side(name), self._fit.coordinates(name, scaling, kind)
        shown = np.flatnonzero(side.marginal)
        is_passive, is_ordinal = self._fit.is_passive(name), self._fit.is_ordinal(name)
        if is_ordinal:
            shown = shown[np.argsort(levels_of(side.alphabet, is_passive)[shown], kind="stable")]
        if side.is_smooth:
            shown = np.unique(np.searchsorted(np.cumsum(side.marginal), _QUANTILES))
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
        points = points[shown, chosen]
        if side.is_smooth and side.alphabet.labels.dtype.kind == "f":
            values = rounded(side.alphabet.labels[shown].to_numpy())
            points = points.assign_coords({side.alphabet.name: values})
        cloud = Cloud(points, importance, outline, is_hollow, is_path, is_off_path)
        return cloud._replace(is_quantity=side.is_smooth or side.alphabet.bins is not None)


def _coloring(color: Any, data: Any, records: xr.DataArray, is_placed: np.ndarray) -> Coloring:
    """Line `color` up with the `records`, and colour those that are on the map."""
    title = getattr(color, "attrs", {}).get("long_name") or getattr(color, "name", None) or ""
    if isinstance(color, str) or is_tuple_name(color, columns_of(data)):
        require_names([color], columns := columns_of(data), "color=")
        title, color = color, columns[color]
    if isinstance(color, xr.DataArray) and color.ndim == records.ndim == 1:
        color = color.rename({color.dims[0]: records.dims[0]})  # their indexes must still agree
    layout = Layout({"the data": records, "color": color})
    if layout.shape != records.shape:
        raise ValueError("color= has a dimension that the records lack.")
    values = layout.columns["color"].values
    return Coloring.of(
        values[layout.spread("color", np.arange(len(values)))[is_placed]], str(title)
    )


def _scatter(ax: Axes, points: np.ndarray, coloring: Coloring | None) -> None:
    """Draw a disc for each place and colour, round the discs of that place's earlier colours."""
    marks = pd.DataFrame(points.round(9), columns=["x", "y"])
    marks[list("rgba")] = coloring.colors if coloring else to_rgba("C0")
    counts = marks.value_counts(sort=False).groupby(["x", "y"]).cumsum()
    counts = counts.sort_values(ascending=False, kind="stable")  # large discs hide no others
    x, y, *colors = counts.index.to_frame().to_numpy().T
    sizes = counts.to_numpy()
    most, single = (
        int(sizes.max(initial=1)),
        np.clip(_ALL_MARKS / max(len(sizes), 1), 2, _SINGLE_MARK),
    )
    step = min(single, _ALL_MARKS / max(len(points), 1), _LARGEST_MARK / most)
    style: Any = {"alpha": 0.85, "lw": 0, "rasterized": len(sizes) > _CROWD}
    ax.scatter(x, y, single + step * (sizes - 1), color=np.transpose(colors), **style)
    if most > 1:
        _add_key_of_sizes(ax, most, single, step)


def _add_key_of_sizes(ax: Axes, most: int, single: float, step: float) -> None:
    """Show the marks of one record, and of round numbers up to the `most` in one place."""
    power = 10 ** int(np.log10(most))
    counts = sorted({1, max(most // power * power // 10, 1), most // power * power})
    style: Any = {"marker": "o", "color": "0.6", "ls": "none", "mew": 0}
    marks = [Line2D([], [], ms=np.sqrt(single + step * (n - 1)), **style) for n in counts]
    legend(ax, marks, [plural(n, "record") for n in counts], mark_size=marks[-1].get_markersize())


def _frame(ax: Axes, titles: Sequence[str]) -> None:
    """Give a map its axes, at equal scale."""
    ax.axhline(0, color="0.8", lw=0.8, zorder=0)
    ax.axvline(0, color="0.8", lw=0.8, zorder=0)
    ax.set_xlabel(titles[0], **PLAIN)
    ax.set_ylabel(titles[1], **PLAIN)
    ax.set_aspect("equal", adjustable="datalim")
