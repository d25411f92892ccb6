"""Attach dimensions and labels to the terms of an additive fit, whether of one column or a pair."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from statistics import NormalDist

import numpy as np
import xarray as xr

from ...core.arguments import as_probability
from ...labels.alphabet import Alphabet, mode_axis
from ...labels.arrays import by_mode, dataset, labelled
from .draws import names_of_draws
from .fit import AdditiveFit
from .predictions import class_axis, term_axis
from .products import Pair
from .terms import tabulate


def axes_of_term(fit: AdditiveFit, position: int, *, among_others: bool = False) -> list[Alphabet]:
    """Return a term's dimension, or the two of a pair.

    A pair's grid is coarser than those of its columns, so `among_others` it needs its own names.
    """
    side = fit.sides[position]
    if not isinstance(pair := side.columns, Pair):
        return [side.alphabet]
    suffix = f"_in_{pair.name}" * among_others
    names = (fit.sides[i].alphabet.name + suffix for i in pair.positions)
    return [replace(m.grid, name=name) for m, name in zip(pair.margins, names, strict=True)]


def on_axes(
    values: np.ndarray, axes: Sequence[Alphabet], name: str, long_name: str, units: str = "1"
) -> xr.DataArray:
    """Label values in which a pair's cells lie along one axis."""
    return labelled(values.reshape(list(map(len, axes))), axes, name, long_name, units)


def all_modes(fit: AdditiveFit) -> xr.Dataset:
    """Gather the modes of a target of classes, under the names that draws have."""
    classes = fit.require_classes("modes")
    mode = mode_axis(len(classes.sigma))
    by_term, gaps = [term_axis(fit), mode], np.array([raw[-1] for raw in classes.modes.raw])
    arrays = [
        by_mode(classes.sigma, "sigma", "multiple correlation"),
        labelled(classes.scores.copy(), [fit.target.alphabet, mode], "g", "score of the class"),
        labelled(classes.modes.importance.copy(), by_term, "importance", "spread of the term"),
        labelled(gaps, by_term, "gaps", "term of a missing value"),
    ]
    for i, (raw, key) in enumerate(zip(classes.modes.raw, names_of_draws(fit), strict=False)):
        axes = [*axes_of_term(fit, i, among_others=True), mode]
        arrays.append(
            on_axes(tabulate(fit.sides[i], raw)[:-1], axes, key, f"term of {fit.names[i]}")
        )
    return dataset(*arrays)


def logit_terms(fit: AdditiveFit) -> dict[Hashable, xr.DataArray]:
    """Return each term of the softmax, with its value at a gap as the coordinate ``gap``."""
    classes, terms = fit.require_classes("logit_terms"), {}
    is_second = np.arange(len(classes.intercepts)) == np.flatnonzero(fit.target.marginal)[-1]
    for i, raw in enumerate(classes.logits.raw):
        axes = [axis.renamed_to_avoid({"class", "gap"}, "x") for axis in axes_of_term(fit, i)]
        values, title = tabulate(fit.sides[i], raw), f"term of {fit.names[i]} in the logit"
        term = on_axes(values[:-1], [*axes, class_axis(fit)], "logit", title)
        if classes.errors is not None:
            term = with_band(term, np.outer(classes.errors[i][:-1], is_second))
        terms[fit.names[i]] = term.assign_coords(gap=("class", values[-1]))
    return terms


def with_band(effect: xr.DataArray, errors: np.ndarray) -> xr.DataArray:
    """Add standard errors and a 90% band as coordinates."""
    errors = errors.reshape(effect.shape)
    lower, upper = np.moveaxis(normal_band(effect.values, errors), -1, 0)
    band = {"se": errors.copy(), "lower": lower, "upper": upper}
    return effect.assign_coords({name: (effect.dims, array) for name, array in band.items()})


def normal_band(effects: np.ndarray, errors: np.ndarray, prob: float = 0.9) -> np.ndarray:
    """Return the normal interval round each effect, along a last axis of its two bounds."""
    reach = NormalDist().inv_cdf((1 + as_probability("prob", prob)) / 2)
    return effects[..., None] + errors[..., None] * [-reach, reach]
