"""``modes.plot``: pictures of the modes of two variables, and of their table."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from ...core.arguments import as_integer, check_choice
from ...core.options import check_dense
from ...core.types import ColumnOrName
from ...fit.sides import Side
from ...labels.alphabet import Alphabet, axis_of
from ...labels.arrays import labelled
from ...plot.base import Plot
from ...plot.biplot import biplot
from ...plot.clouds import Cloud, outlines
from ...plot.profiles import draw_features
from ...plot.spectrum import percent, spectrum
from ...plot.text import PLAIN, axes, label_some_ticks
from .clouds import averaged_scores, coloring_of, side_information_clouds
from .draws import drawn_features
from .fit import ModesFit

MapScaling = Literal["symmetric", "row_principal", "column_principal", "contribution"]

# The power of σ by which x's and y's features are multiplied.
_POWERS = {
    "symmetric": (1, 1),
    "row_principal": (1, 0),
    "column_principal": (0, 1),
    "contribution": (1, 0),
}
_MOST_DOUBLINGS = 4
# A label of x stands out if it contributes this share of what the first label of y does.
_STANDS_OUT = 1 / 3


class ModesPlot(Plot[ModesFit]):
    """Pictures of modes. Each draws on `ax`, or on a new figure, and returns the axes.

    Modes count from 1. Labels with no records are left out. `draws` come from `posterior` or
    `bootstrap` of the same data, and `prob` is the mass of each interval or ellipse.
    """

    def spectrum(
        self, *, draws: xr.Dataset | None = None, prob: float = 0.9, ax: Axes | None = None
    ) -> Axes:
        """Draw σ for each mode. `draws` add intervals and the noise floor."""
        sigma = self._fit.labelled_sigma()
        shares = self._fit.table_shares()
        return spectrum(self._fit, sigma, shares, draws, prob, ax, whole=self._whole)

    def biplot(
        self,
        *,
        modes: int | Sequence[int] | None = None,
        scaling: MapScaling = "symmetric",
        n_labels: int = 50,
        color: ColumnOrName | None = None,
        text: str | None = None,
        draws: xr.Dataset | None = None,
        prob: float = 0.9,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw the labels of both variables on one map.

        Each axis gives its mode's share of the whole table's inertia. Side information is drawn as
        in `triplot`.

        Parameters
        ----------
        modes : int or (int, int), optional
            By default the first two. One mode is drawn as two strips.
        scaling : {"symmetric", "row_principal", "column_principal", "contribution"}
            The coordinates of x and y are, in that order, (σf, σg), (σf, g), (f, σg) or
            (σf, √Py g). With "contribution", the squared coordinate of a label of y is its
            contribution to that mode.
        n_labels : int
            The most labels to write. Those that contribute most come first. Text keeps off the
            points, with a leader line if need be, and a label that finds no room is left out. Over
            200 points of a variable are drawn faintly, and text may cover the unnamed ones.
        color : values or str, optional
            Colours the points of x. Pass a category or a number for each label of x, or the name
            of a coordinate of the table's rows, or of a column of an AnnData's ``obs``.
        text : str, optional
            The variable whose labels are written, or ``"both"``. The default is both, with one
            exception. If x has over 200 labels, they are not written when none of them stands out,
            or when they look like samples. Samples are rows that are coloured, or that came with
            ``obs``, coordinates, controls or batches.
        draws, prob
            Add confidence ellipses, or bars on one mode, to at most `n_labels` labels of each
            variable.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        features = self._fit.coordinates(0)
        return self._map(features, modes, scaling, n_labels, color, text, draws, prob, ax)

    def triplot(
        self,
        *,
        modes: int | Sequence[int] | None = None,
        scaling: MapScaling = "column_principal",
        scores: Literal["averaged", "fitted"] = "averaged",
        n_labels: int = 50,
        color: ColumnOrName | None = None,
        text: str | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw sites, species and side information, by default as vegan does.

        A numeric column of the side information is an arrow, with the direction and relative
        length of `Modes.arrows`. A level of a categorical column is a hollow mark at the centroid
        of its sites. The 15 strongest arrows and the 15 strongest levels are drawn.

        Parameters
        ----------
        modes, scaling, n_labels, color, text, ax
            As for `biplot`. vegan's scalings 1 and 2 are "row_principal" and "column_principal".
        scores : {"averaged", "fitted"}
            "averaged" places each label of x by its own counts, as `Modes.project` does. "fitted"
            places it by its side information, as `Modes.f` does. vegan calls these "wa" and "lc".

        Returns
        -------
        Axes
        """
        check_choice("scores", scores, ("averaged", "fitted"))
        if not self._fit.has_side_information:
            raise ValueError("A triplot needs side information. Without it, use biplot.")
        features = self._fit.coordinates(0)
        if scores == "averaged" and self._fit.sides[0].side_columns:
            features = features.copy(data=averaged_scores(self._fit))
        return self._map(features, modes, scaling, n_labels, color, text, None, 0.9, ax)

    def features(
        self,
        variable: str = "x",
        *,
        modes: int | Sequence[int] | None = None,
        n_labels: int = 30,
        draws: xr.Dataset | None = None,
        prob: float = 0.9,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw the features of one variable over its labels, or as curves if it is continuous.

        A skewed variable gets a log or asinh scale, or limits that leave out its outliers. The
        title of the axis says which.

        Parameters
        ----------
        variable : str
            The name of a variable, or "x" or "y".
        modes : int or sequence of int, optional
            By default the first three.
        n_labels : int
            With more labels than this, only those that contribute most are shown.
        draws, prob
            Add a confidence band to each feature.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        axis = axis_of(variable, self._fit.dims)
        side, chosen = self._fit.sides[axis], self._choose_modes(modes, default=3, draws=draws)
        drawn = None if draws is None else drawn_features(self._fit, draws, axis, chosen)
        features = self._fit.coordinates(axis)[:, chosen]
        importance = self._importance(side, chosen)
        return draw_features(side, features, importance, n_labels, drawn, prob, ax)

    def table(self, *, mode: int = 1, max_size: int = 60, ax: Axes | None = None) -> Axes:
        """Shade each cell by its count over the count that independence would give.

        Rows and columns are sorted by their features on one `mode`.

        Parameters
        ----------
        mode : int
        max_size : int
            The most rows or columns to draw. If there are more, neighbours are merged into groups
            of about equal mass. Each group is named after its most frequent label.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        joint = self._fit.require_joint("This plot")
        chosen = self._choose_mode(mode)
        max_size = as_integer("max_size", max_size, least=2)
        rows, x, x_title = _group_in_order(self._fit.sides[0], chosen, max_size)
        columns, y, y_title = _group_in_order(self._fit.sides[1], chosen, max_size)
        check_dense("The plot", (4, len(x), len(y)), "Lower max_size")
        p = joint.table.recode(rows, columns).to_dense() / joint.total
        lift = p / p.sum(axis=1, keepdims=True) / p.sum(axis=0)
        return _draw_lift(labelled(lift, [x, y], "lift", "lift"), [x_title, y_title], ax)

    def _map(
        self,
        f: xr.DataArray,
        modes: int | Sequence[int] | None,
        scaling: MapScaling,
        n_labels: int,
        color: Any,
        text: str | None,
        draws: xr.Dataset | None,
        prob: float,
        ax: Axes | None,
    ) -> Axes:
        check_choice("scaling", scaling, tuple(_POWERS))
        n_labels = as_integer("n_labels", n_labels, least=0)
        fit, chosen = self._fit, self._choose_modes(modes, default=2)
        if len(chosen) > 2:
            raise ValueError(f"A biplot shows one mode or two; got modes={modes!r}.")
        sigma = fit.sigma[chosen]
        clouds, keys = [], []
        for axis, (side, features) in enumerate(
            zip(fit.sides, (f, fit.coordinates(1)), strict=True)
        ):
            present, power = side.marginal > 0, _POWERS[scaling][axis]
            scale = np.sqrt(side.metric)[:, None] if scaling == "contribution" and axis == 1 else 1
            points = features[:, chosen] * sigma**power * scale
            outline = None
            if draws is not None:
                drawn = drawn_features(fit, draws, axis, chosen)
                drawn = drawn * draws["sigma"][..., chosen] ** power * scale
                outline = outlines(drawn[:, :, present], prob)
            clouds.append(Cloud(points[present], self._importance(side, chosen)[present], outline))
            keys += side_information_clouds(fit, axis, points, sigma**power)
        x, y = clouds
        x = x._replace(coloring=None if color is None else coloring_of(fit, color))
        named = self._named_axes(text, x, y)
        clouds = [cloud._replace(has_text=axis in named) for axis, cloud in enumerate((x, y))]
        titles = []
        for i, value, share in zip(chosen, sigma, fit.table_shares()[chosen], strict=True):
            note = "" if np.isnan(share) else f", {percent(share)} of {self._whole}"
            titles.append(f"mode {i + 1} (σ = {value:.3g}{note})")
        return biplot(clouds + keys, titles, n_labels, ax)

    def _named_axes(self, text: str | None, x: Cloud, y: Cloud) -> tuple[int, ...]:
        """Return the variables whose labels are written. A crowd of samples stays unnamed."""
        if text is not None:
            return (0, 1) if text == "both" else (axis_of(text, self._fit.dims),)
        are_alike = x.importance.max() < _STANDS_OUT * y.importance.max()
        table = self._fit.crosstab
        has_variables = table is not None and table.row_variables is not None
        are_samples = x.coloring or has_variables or self._fit.recipe.has_sampled_rows
        return (1,) if x.is_crowd and (are_samples or are_alike) else (0, 1)

    @property
    def _whole(self) -> str:
        """The total that the modes' shares refer to, in words."""
        fit = self._fit
        is_part = fit.has_side_information or fit.recipe.has_sampled_rows
        return "the whole table's inertia" if is_part else "the inertia"

    def _importance(self, side: Side, chosen: list[int]) -> np.ndarray:
        return side.contributions(chosen) @ self._fit.sigma[chosen] ** 2


def _group_in_order(side: Side, mode: int, max_size: int) -> tuple[np.ndarray, Alphabet, str]:
    """Return each label's row in the picture, the rows' labels, and a title for the axis."""
    present = np.flatnonzero(side.marginal)
    order = present[np.argsort(side.features[present, mode], kind="stable")]
    mass, rows = side.marginal[order], np.arange(len(order))
    title = f"{side.alphabet.name}, ordered by mode {mode + 1}"
    if len(order) > max_size:
        midpoints = np.cumsum(mass) - mass / 2
        rows = np.unique(np.minimum(midpoints * max_size, max_size - 1).astype(int), False, True)[1]
        title += f" ({len(order):,} in {rows[-1] + 1} groups)"
    codes = np.full(len(side.alphabet), -1)
    codes[order] = rows
    heaviest_first = np.lexsort((-mass, rows))
    heads = order[heaviest_first[np.unique(rows, return_index=True)[1]]]
    return codes, side.alphabet.take(heads), title


def _draw_lift(lift: xr.DataArray, titles: Sequence[str], ax: Axes | None) -> Axes:
    """Draw P(x,y) / P(x)P(y) on a logarithmic scale, with x down and y across."""
    ax = axes(ax, figsize=(7.5, 6))
    with np.errstate(divide="ignore"):
        doublings = np.log2(lift.values)
    limit = np.clip(np.abs(doublings[np.isfinite(doublings)]).max(), 0.01, _MOST_DOUBLINGS)
    shades = np.maximum(doublings, -2 * limit)  # an empty cell takes the darkest blue
    image = ax.imshow(shades, "RdBu_r", aspect="auto", interpolation="nearest")
    image.set_clim(-limit, limit)
    extend = (("neither", "max"), ("min", "both"))[int(doublings.min() < -limit)]
    bar = ax.figure.colorbar(image, ax=ax, extend=extend[int(doublings.max() > limit)])
    ticks = np.linspace(-limit, limit, 5)
    bar.set_ticks(ticks.tolist(), labels=[f"{2**tick:.3g}" for tick in ticks])
    bar.set_label("observed / expected under independence")
    for axis, dim, title in zip((ax.yaxis, ax.xaxis), lift.dims, titles, strict=True):
        label_some_ticks(axis, lift.get_index(dim))
        axis.set_label_text(title, **PLAIN)
    return ax
