"""Read ``by=``: the layer of each record, or the layers of a three-way table."""

from dataclasses import replace
from typing import Any

import xarray as xr

from ...core.messages import about, quote
from ...inputs.again import in_alphabets
from ...inputs.three_way import layers_first
from ...labels.alphabet import Alphabet
from ...labels.indexes import named_like_totals
from ...sums.crosstab import Crosstab
from ...sums.pruning import Rare
from ...sums.totals import Totals
from ..pair.joint import Joint
from ..pair.sources import as_crosstab
from .sums import Layered

MOST_LAYERS = 1000


def check_layer_count(axis: Alphabet) -> None:
    """Raise if there are over 1,000 layers."""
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
            "With by=, give the records of x and y, or a DataArray of three dimensions. For a "
            "DataArray, by= names the dimension of the layers."
        )
    table = layers_first(table, by)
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
        crosstab = crosstabs.get(label)
        if crosstab is not None and len(in_alphabets(crosstab.records(), pooled.alphabets)):
            tables[position] = crosstab.in_alphabets(pooled.alphabets)
    return Layered.of_tables(replace(axis, name=by), tables)


def _read_table(table: xr.DataArray, totals: Totals) -> Crosstab:
    return as_crosstab(Joint.from_table(table, totals=totals), "decompose")
