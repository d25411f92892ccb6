"""``ace_fit.plot``: each term as a curve or as points, with its band."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from ...core.arguments import as_integer
from ...core.messages import listing
from ...fit.regions import interval_of
from ...inputs.frames import as_names, require_names
from ...plot.base import Plot
from ...plot.names import short
from ...plot.text import PLAIN, axes, wrapped_title
from .draws import check_drawn, names_of_draws
from .fit import AdditiveFit
from .labelling import normal_band
from .panels import (
    N_COLORS,
    DrawnTerm,
    Parent,
    draw_gap,
    draw_key,
    draw_levels,
    draw_surface,
    draw_term,
    height_of_bulk,
)
from .products import Pair
from .terms import is_linear, tabulate

_MOST_PANELS, _PANEL_SIZE = 12, (3.4, 2.8)
_KEY_WIDTH, _LABEL_HEIGHT = 1.0, 0.5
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

        Marks along the foot of a curve are the predictor's percentiles. A pair of quantities is a
        surface, which is blank where no record lies near. Any other pair has a curve for each of
        the ten commonest labels, over the range of that label's records.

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
        fit, raw = self._fit, self._fit.raw
        chosen = self._choose_terms(variables, np.array([term.importance for term in fit.terms]))
        drawn = [DrawnTerm(fit.sides[i], raw[i], self._band(i, draws, prob)) for i in chosen]
        name = short(fit.recipe.target_name)
        title = f"effect on {name}" if is_linear(fit.target) else f"effect on g({name})"
        panels = self._draw_terms(chosen, drawn, title, n_labels, sharey, ax)
        for i, panel in zip(chosen, panels, strict=True):
            panel.set_title(f"importance {fit.terms[i].importance:.2f}", size="small", loc="right")
        return panels

    def logit_terms(
        self,
        variables: Hashable | Sequence[Hashable] | None = None,
        *,
        classes: Hashable | Sequence[Hashable] | None = None,
        n_labels: int = 15,
        sharey: bool = True,
        ax: Axes | Sequence[Axes] | np.ndarray | None = None,
    ) -> np.ndarray:
        """Draw a panel for each term of the softmax, with a colour for each class.

        With only two classes, the panels show the log odds of one against the other, with a
        pointwise 90% band that assumes independent records.

        Parameters
        ----------
        classes : label or list of labels, optional
            By default the ten commonest, or the second of two. The panel of a pair shows only the
            one that it moves most, and names it.
        variables, n_labels, sharey, ax
            See `terms`.

        Returns
        -------
        array of Axes
        """
        fit, softmax = self._fit, self._fit.require_classes("plot.logit_terms")
        logits, errors, shown = softmax.logits, softmax.errors, self._choose_classes(classes)
        labels, importance = fit.target.alphabet.labels[shown], logits.importance[:, shown]
        chosen = self._choose_terms(
            variables, (importance if errors is None else logits.importance).max(axis=1)
        )
        drawn = []
        for i in chosen:
            side, raw, band = fit.sides[i], logits.raw[i][:, shown], None
            if errors is not None:  # take away the other class's logit
                raw = 2 * raw - logits.raw[i].sum(axis=1, keepdims=True)
                effects = tabulate(side, raw)
                side = replace(side, features=effects[:-1])  # which the band is drawn round
                band = normal_band(effects[:, 0], errors[i])
            drawn.append(DrawnTerm(side, raw, band if len(shown) == 1 else None))
        is_pair = [isinstance(own.side.columns, Pair) for own in drawn]
        for k in np.flatnonzero(is_pair):
            drawn[k] = drawn[k]._replace(raw=drawn[k].raw[:, [importance[chosen[k]].argmax()]])
        title = "logit" if errors is None else "log odds"
        title += f" of {short(labels[0])}" * (len(labels) == 1)
        panels = self._draw_terms(chosen, drawn, title, n_labels, sharey, ax)
        if len(labels) > 1:
            for k in np.flatnonzero(is_pair):
                name = short(labels[importance[chosen[k]].argmax()])
                panels[k].set_title(f"class {name}", size="small", loc="right", **PLAIN)
            if not all(is_pair):
                draw_key(panels[is_pair.index(False)], fit.recipe.target_name, labels)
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
        fit, band = self._fit, None
        if draws is not None:
            check_drawn(fit, draws)
            band = interval_of(draws["g"], prob).values
        n_labels, ax = as_integer("n_labels", n_labels), axes(ax)
        drawn = DrawnTerm(fit.target, np.vstack([fit.target.coefficients, 0]), band)
        draw_term(ax, drawn, fit.recipe.target_name, n_labels)
        ax.set_ylabel("transformed target")
        return ax

    def _draw_terms(
        self,
        chosen: list[int],
        drawn: list[DrawnTerm],
        title: str,
        n_labels: int,
        sharey: bool,
        ax: Any,
    ) -> np.ndarray:
        fit, n_labels = self._fit, as_integer("n_labels", n_labels)
        panels, upright, heights = _panels(ax, drawn), [], []
        for i, own, panel in zip(chosen, drawn, panels, strict=True):
            if not isinstance(pair := own.side.columns, Pair):
                draw_term(panel, own, fit.names[i], n_labels)
                if fit.terms[i].gap_share:
                    draw_gap(panel, own)
                    heights.append(1.2 * np.abs(own.raw[-1]).max())
            else:
                parents = [Parent(fit.sides[j], fit.names[j]) for j in pair.positions]
                if all(parent.side.is_smooth for parent in parents):
                    draw_surface(panel, own, parents, title)
                    continue
                draw_levels(panel, own, parents, n_labels)
            upright.append(panel)
            heights.append(
                _HEADROOM * height_of_bulk(own, 0.99 if isinstance(pair, Pair) else 0.96)
            )
            heights.append(0 if own.band is None else 2 * np.median(np.abs(own.band)))
        if ax is None and len(chosen) == _MOST_PANELS < len(fit.terms):
            note = f"{len(chosen)} of {len(fit.terms):,} terms"
            panels[0].figure.suptitle(note, size="small", x=0.99, ha="right")
        # A thin tail can swing far, and would flatten all the rest.
        _title_axes(upright, title, max(heights) if upright and ax is None and sharey else None)
        return panels

    def _choose_classes(self, classes: Any) -> np.ndarray:
        alphabet, mass = self._fit.target.alphabet, self._fit.target.marginal
        if classes is None:
            present = np.sort(
                np.argsort(-mass, kind="stable")[: min(np.count_nonzero(mass), N_COLORS)]
            )
            return present[1:] if len(present) == 2 else present
        labels = pd.Index(as_names(alphabet.wrap_tuple_label(classes)), tupleize_cols=False)
        if not 0 < len(labels) <= N_COLORS:
            raise ValueError(f"classes must name 1 to {N_COLORS} classes; got {len(labels)}.")
        return alphabet.require(labels)

    def _choose_terms(self, variables: Any, importance: np.ndarray) -> list[int]:
        fit = self._fit
        if variables is None:
            return np.argsort(-importance, kind="stable")[:_MOST_PANELS].tolist()
        if not (names := as_names(variables, fit.names)):
            raise ValueError(f"variables is empty; choose among {listing(fit.names)}.")
        require_names(names, fit.names, "variables")
        return list(map(fit.names.index, names))

    def _band(self, position: int, draws: xr.Dataset | None, prob: float) -> np.ndarray:
        """Return the interval at each label and then at a gap, over (point, bound)."""
        fit, term = self._fit, self._fit.terms[position]
        if draws is not None:
            check_drawn(fit, draws)
            drawn = draws[names_of_draws(fit)[position]], draws["gaps"][..., position]
            return np.vstack([interval_of(array, prob).values.reshape(-1, 2) for array in drawn])
        effects = np.append(fit.sides[position].features, term.gap_effect)
        return normal_band(effects, np.append(term.errors, term.gap_error), prob)


def _panels(ax: Any, drawn: Sequence[DrawnTerm]) -> np.ndarray:
    """Return the user's axes, or new ones with room for keys and for slanted labels."""
    count = len(drawn)
    if ax is not None:
        if len(panels := np.asarray(ax).ravel()) != count:
            raise ValueError(f"ax must hold {count} Axes, one for each term; got {len(panels)}.")
        return panels
    has_keys = any(isinstance(c.side.columns, Pair) or c.raw.shape[1] > 1 for c in drawn)
    has_labels = not all(c.side.is_smooth for c in drawn)
    n_columns = min(count, 3 if has_keys or count in (5, 6, 9) else 4)
    n_rows = -(-count // n_columns)
    each = np.add(_PANEL_SIZE, (_KEY_WIDTH * has_keys, _LABEL_HEIGHT * has_labels))
    size = np.maximum(np.multiply(each, (n_columns, n_rows)), (5, 3.5))
    options: Any = {"squeeze": False, "layout": "constrained"}
    panels = plt.subplots(n_rows, n_columns, figsize=tuple(size), **options)[1].ravel()
    for spare in panels[count:]:
        spare.remove()
    return panels[:count]


def _title_axes(panels: Sequence[Axes], title: str, reach: float | None) -> None:
    """Title the vertical axes. With a `reach`, give them one scale that goes no further."""
    limits = np.array([panel.get_ylim() for panel in panels])
    for panel in panels:
        if reach is not None:
            if panel is not panels[0]:
                panel.sharey(panels[0])
            panel.set_ylim(max(limits.min(), -reach), min(limits.max(), reach))
        if (place := panel.get_subplotspec()) is None or place.is_first_col() or panel is panels[0]:
            panel.set_ylabel(wrapped_title(title, panel), **PLAIN)
