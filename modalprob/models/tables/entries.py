"""Read records or a table, with or without layers, as a list of weighted cells."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr

from ...core.containers import as_pandas
from ...core.messages import listing, quote
from ...inputs.doubts import check_classes
from ...inputs.pairs import pair_inputs, with_pair_names
from ...inputs.reader import read_in_memory
from ...inputs.sample import Sample, SampleSize
from ...inputs.three_way import layer_input, layers_first
from ...inputs.variables import Missing
from ...labels.alphabet import Alphabet, free_axis, numbered
from ...labels.indexes import check_unique
from ...methods.pair.sources import as_free_crosstab
from ...sums.crosstab import count_records
from ..categorical import are_counts

MODEL_NAME = "The association model"


class Entries(NamedTuple):
    """The layer, x, y and weight of each record or cell. Without layers, there is one."""

    axes: tuple[Alphabet, Alphabet, Alphabet]
    codes: tuple[np.ndarray, ...]
    weights: np.ndarray
    sample: Sample
    are_repeats: bool = False  # whether the weights of records count them

    def oriented(self, x: Alphabet, y: Alphabet) -> Self:
        """Swap the two variables if they have the names of `x` and `y` the other way round."""
        (layers, rows, columns), codes = self.axes, self.codes
        if (rows.name, columns.name) != (y.name, x.name):
            return self
        return self._replace(axes=(layers, columns, rows), codes=(codes[0], codes[2], codes[1]))

    def used(self) -> list[np.ndarray]:
        """Return the positions along each axis that have any records."""
        return [np.flatnonzero(np.bincount(codes[self.weights != 0])) for codes in self.codes]

    def codes_in(self, axes: Sequence[Alphabet]) -> list[np.ndarray]:
        """Return the entries' positions along other axes, which must have their labels."""
        found = []
        for fitted, given, codes, used in zip(
            axes, self.axes, self.codes, self.used(), strict=True
        ):
            places = np.zeros(len(given), int)
            places[used] = fitted.require(given.labels[used])
            found.append(places[codes])
        return found

    def scale_to(self, n: SampleSize, total: float, sample: Sample) -> float:
        """Return the factor that turns the `total` weight into the sample size."""
        return 1 if self.are_repeats and n is None else sample.size(total, n) / total

    def take(self, kept: np.ndarray) -> Self:
        """Keep some of the entries."""
        return self._replace(codes=tuple(c[kept] for c in self.codes), weights=self.weights[kept])


def read_entries(
    x: Any, y: Any, by: Any, weights: Any, missing: Missing, has_gaps: bool
) -> Entries:
    """Read records, or a table. One that `has_gaps` may hold NaN, in cells to be excluded."""
    if y is not None:
        return _from_records(x, y, by, weights, missing)
    if weights is not None:
        raise TypeError("weights= can only be used with records: a table holds its own.")
    x = as_pandas(x)
    if by is not None:
        return _from_array(*_stacked(x, by))
    if has_gaps and isinstance(x, np.ndarray | list | pd.DataFrame | xr.DataArray):
        return _from_array(numbered("layer", 1), x, _as_floats(x)[None])
    joint = as_free_crosstab(x, MODEL_NAME)
    rows, columns, values = joint.table.cells()
    axes = numbered("layer", 1), *joint.alphabets
    return Entries(axes, (np.zeros_like(rows), rows, columns), values, joint.sample)


def _from_records(x: Any, y: Any, by: Any, weights: Any, missing: Missing) -> Entries:
    inputs = pair_inputs(x, y)
    if by is not None:
        inputs.append(layer_input(as_pandas(by), [x, y]))
    records = with_pair_names(read_in_memory(inputs, weights, missing))
    rows, columns, *others = records.variables
    if weights is None:  # weights may count repeats of a record
        for variable in (rows, columns):
            check_classes(variable.alphabet.name, variable.alphabet.labels, len(records))
    sample = count_records(records, (0, 0), "drop").sample
    layers, codes = numbered("layer", 1), np.zeros(len(records), np.int32)
    if others:
        layers, codes = others[0].alphabet, others[0].values
    axes = _with_layers(layers.name, layers.labels, rows.alphabet, columns.alphabet)
    mass = records.masses
    are_repeats = weights is not None and are_counts(mass)
    return Entries(axes, (codes, rows.values, columns.values), mass, sample, are_repeats)


def _stacked(table: Any, by: Hashable) -> tuple[Alphabet, Any, np.ndarray]:
    """Return the layers, one of them with its labels, and the values over (layer, x, y)."""
    if not isinstance(by, str):
        raise TypeError(
            "With a table, by= is the name of the dimension of its layers. With a label for each "
            "record, give x and y too."
        )
    if isinstance(table, Mapping):
        return _from_mapping(table, by)
    if np.ndim(table) != 3:
        raise ValueError(
            "With by=, the table needs three dimensions, or is a dict of tables by layer. For a "
            "table in long form, pass its columns as x, y, by= and weights=."
        )
    if not isinstance(table, xr.DataArray):
        values = _as_floats(table)
        return numbered(by, len(values)), values[0], values
    table = layers_first(table, by)
    check_unique(table.get_index(by), by)
    return Alphabet(by, table.get_index(by)), table.isel({by: 0}, drop=True), _as_floats(table)


def _from_mapping(tables: Mapping[Any, Any], by: str) -> tuple[Alphabet, Any, np.ndarray]:
    frames: list[pd.DataFrame] = []
    for key, table in tables.items():
        table = table.counts() if hasattr(table, "counts") else as_pandas(table)
        frame = table.to_pandas() if isinstance(table, xr.DataArray) else pd.DataFrame(table)
        first = frames[0] if frames else frame
        names = [axis.name for axis in frame.axes]
        if names[0] != names[1] and names[::-1] == [axis.name for axis in first.axes]:
            frame = frame.T
        for labels, wanted in zip(frame.axes, first.axes, strict=True):
            check_unique(labels, f"The layer {quote(key)}")
            if odd := list(set(labels) ^ set(wanted)):
                raise ValueError(
                    f"The layers {quote(next(iter(tables)))} and {quote(key)} disagree in their "
                    f"labels: only one has {listing(sorted(odd, key=str))}. Give each the same "
                    "labels, with zeros where it has no records."
                )
        frames.append(frame.reindex(index=first.index, columns=first.columns))
    if not frames:
        raise ValueError("The dict of layers is empty.")
    layers = Alphabet(by, pd.Index(list(tables), tupleize_cols=False))
    return layers, frames[0], np.array(list(map(_as_floats, frames)))


def _as_floats(table: Any) -> np.ndarray:
    if isinstance(table, pd.DataFrame):
        return table.to_numpy(float, na_value=np.nan)
    return np.ma.filled(np.ma.asarray(getattr(table, "values", table), float), np.nan)


def _from_array(layers: Alphabet, layer: Any, values: np.ndarray) -> Entries:
    """Read the values of a table whose every layer is labelled like `layer`."""
    known = np.where(np.isfinite(values), values, 0).clip(0)
    pooled: Any = known.sum(axis=0)
    if isinstance(layer, pd.DataFrame):
        pooled = pd.DataFrame(pooled, *layer.axes)
    elif isinstance(layer, xr.DataArray):
        pooled = layer.copy(data=pooled)
    joint = as_free_crosstab(pooled, MODEL_NAME)
    axes = _with_layers(layers.name, layers.labels, *joint.alphabets)
    is_weighted = joint.sample.weighted or bool((known % 1).any())
    sample = replace(joint.sample, weighted=True, n_records=None, sum_squared_weights=None)
    codes = np.nonzero(values != 0)
    return Entries(axes, codes, values[codes], sample if is_weighted else joint.sample)


def _with_layers(
    name: str, labels: pd.Index, x: Alphabet, y: Alphabet
) -> tuple[Alphabet, Alphabet, Alphabet]:
    return free_axis(name, labels, "layer").renamed_to_avoid({x.name, y.name}, "layer"), x, y
