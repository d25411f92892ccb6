"""Read ``by=``, and fit each layer."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from ...core.containers import as_known
from ...core.messages import DataWarning, about, listing, quote, warn
from ...fit.pipeline import Recipe
from ...inputs import again
from ...inputs.columns import name_of
from ...inputs.controls import coordinate_named
from ...inputs.variables import Input
from ...labels.alphabet import RESERVED_NAMES, Alphabet
from ...labels.indexes import named_like_totals
from ...sums.cdm import noise_edge
from ...sums.crosstab import Crosstab
from ...sums.pruning import Rare
from ...sums.totals import Totals
from ..pair.joint import Joint
from ..pair.sources import as_crosstab
from .fit import LayersFit, LayersRecipe
from .sums import Layered

MOST_LAYERS = 1000
# A layer is too small if independent records would give it a σ₁ as large as this.
_MOST_NOISE = 0.5


def layer_input(by: Any, pair: Sequence[Any]) -> Input:
    """Describe each record's layer. Text names a coordinate of x or y, such as "time.season"."""
    data = coordinate_named(by, pair, "by") if isinstance(by, str) else as_known(by)
    if getattr(data, "ndim", 1) == 2 and hasattr(data, "columns"):
        raise TypeError("by= takes one variable. Combine several into one label for each record.")
    title = "layer" if name_of(data) is None else str(name_of(data))
    return Input(data, "by", title, None, allows_curves=False)


def check_layer_count(axis: Alphabet) -> None:
    """Refuse what is no grouping."""
    if len(axis) > MOST_LAYERS:
        raise ValueError(
            f"by= takes at most {MOST_LAYERS:,} layers, but {axis.name!r} has {len(axis):,} "
            "labels. Coarsen it, or hold it fixed with given=."
        )


def read_three_way(
    table: Any, by: Any, totals: Totals, min_counts: tuple[float, float], rare: Rare
) -> Layered:
    """Read a DataArray over the layers, x and y."""
    if not (isinstance(table, xr.DataArray) and table.ndim == 3 and isinstance(by, str)):
        raise TypeError(
            "With by=, give the records of x and y, or a DataArray of three dimensions and the "
            "name of the layers' one."
        )
    if by not in table.dims:
        raise ValueError(f"by= names {by!r}, but the table has the dimensions {table.dims}.")
    table = table.transpose(by, ...).compute()
    check_layer_count(Alphabet(by, labels := table.get_index(by)))
    crosstabs = {}
    for label, layer in zip(labels, table, strict=True):
        if (layer != 0).any():
            with about(f"In {by} {quote(label)}"):
                crosstabs[label] = _read_table(layer, "keep")
    axis = Alphabet(by, labels)
    if len(named_like_totals(labels)):
        cells = xr.DataArray(table.values.reshape(len(table), -1), {by: labels}, [by, f"{by} cell"])
        axis = _read_table(cells, totals).alphabets[0]
        if not any(len(named_like_totals(table.get_index(dim))) for dim in table.dims[1:]):
            totals = "raise" if totals == "drop" else totals  # there is nothing more to drop
    pooled = _read_table(table[labels.isin(axis.labels)].sum(by), totals).pruned(min_counts, rare)
    tables = {}
    for position, label in enumerate(axis.labels):
        if (crosstab := crosstabs.get(label)) is not None:
            records = again.in_alphabets(crosstab.records(), pooled.alphabets)
            if len(records):
                counted = Crosstab.of(records)
                tables[position] = replace(counted, sample=crosstab.sample_with(counted.table))
    return Layered.of_tables(replace(axis, name=by), tables)


def fit_layers(each: Recipe, sums: Layered) -> LayersFit:
    """Fit every layer, and name those that are too small."""
    fit = LayersRecipe.of(each).solve(sums)
    taken = {*fit.pooled.dims, *RESERVED_NAMES, "similarity", "weight"}
    fit = replace(fit, axis=fit.axis.renamed_to_avoid(taken, "by"))
    name, labels = fit.axis.name, fit.axis.labels
    if unfitted := [i for i in range(len(labels)) if i not in fit.layers]:
        reason = fit.failures.get(unfitted[0], "It has no records.")
        warn(
            f"The layers {listing(labels[unfitted])} of {name!r} are too small to fit, so their "
            f"modes are NaN. In the first: {reason}",
            DataWarning,
        )
    ranks = fit.sides[0].rank, fit.sides[1].rank
    sizes = {i: layer.sample and layer.sample.n_records for i, layer in fit.layers.items()}
    small = [i for i, n in sizes.items() if n and noise_edge(ranks, n) > _MOST_NOISE]
    if small and not any(fit.pooled.regularize):
        warn(
            f"The layers {listing(labels[small])} of {name!r} are too small for their σ to mean "
            f"much: with {np.max([sizes[i] for i in small]):,} records or fewer, noise alone gives "
            f"about {_MOST_NOISE} or more. Merge layers, pool labels, or pass regularize=.",
            DataWarning,
        )
    return fit


def _read_table(table: xr.DataArray, totals: Totals) -> Crosstab:
    return as_crosstab(Joint.from_table(table, totals=totals), "decompose")
