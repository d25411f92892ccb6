"""Read a table in layers, some of whose cells are left out or have a parameter of their own."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr

from ...api.count import count_records
from ...core.containers import as_pandas
from ...core.messages import listing, plural, quote
from ...core.options import check_dense
from ...inputs.columns import name_of
from ...inputs.controls import coordinate_named
from ...inputs.doubts import check_classes
from ...inputs.pairs import pair_inputs, with_pair_names
from ...inputs.reader import read_in_memory
from ...inputs.sample import Sample, SampleSize
from ...inputs.variables import Input, Missing
from ...labels.alphabet import Alphabet, free_axis, numbered
from ...labels.indexes import check_unique
from ...results.sources import as_free_crosstab
from ..classes import Counted, are_counts
from ..saving import State

_MODEL = "The association model"
# Each gradient multiplies by a complete basis of each variable.
_MOST_SYMBOLS = 2_000


class Entries(NamedTuple):
    """The layer, x, y and weight of each record or cell. Without layers, there is one."""

    axes: tuple[Alphabet, Alphabet, Alphabet]
    codes: tuple[np.ndarray, ...]
    weights: np.ndarray
    sample: Sample
    are_repeats: bool = False  # whether the weights of records count them

    def transposed(self) -> Self:
        """Swap x and y."""
        (layers, x, y), codes = self.axes, self.codes
        return self._replace(axes=(layers, y, x), codes=(codes[0], codes[2], codes[1]))

    def take(self, kept: np.ndarray) -> Self:
        """Keep some of the entries."""
        return self._replace(codes=tuple(c[kept] for c in self.codes), weights=self.weights[kept])


@dataclass(frozen=True, eq=False)
class CellLayout:
    """The layout of a table. `diagonal` has the x and the y of each cell that is set free."""

    axes: tuple[Alphabet, Alphabet, Alphabet]
    is_layered: bool
    excluded: np.ndarray
    diagonal: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        """The numbers of layers, rows and columns."""
        return self.excluded.shape

    @property
    def layers(self) -> tuple[Alphabet, ...]:
        """The axis of the layers, if there is one."""
        return self.axes[:1] if self.is_layered else ()

    @property
    def diagonal_axis(self) -> Alphabet:
        """The labels that x and y share."""
        x = self.axes[1]
        is_all = len(self.diagonal[0]) == len(x)
        return x if is_all else Alphabet(f"{x.name}_diagonal", x.labels[self.diagonal[0]])

    @property
    def modelled(self) -> np.ndarray:
        """Mark the cells that the association has to explain."""
        modelled = ~self.excluded
        modelled[:, *self.diagonal] = False
        return modelled

    def count(self, entries: Entries) -> Counted:
        """Match entries to the cells by label, and add up those that are not excluded."""
        entries = entries.take(entries.weights != 0)
        codes = []
        for fitted, given, positions in zip(self.axes, entries.axes, entries.codes, strict=True):
            used, places = np.flatnonzero(np.bincount(positions)), np.zeros(len(given), int)
            places[used] = fitted.require(given.labels[used])
            codes.append(places[positions])
        cells = np.ravel_multi_index(codes, self.shape)
        kept = ~self.excluded.ravel()[cells]
        _check_counts(entries.take(kept))
        rows = np.arange(self.shape[0] * self.shape[1])
        return Counted.of(rows, self.shape[2], cells[kept], entries.weights[kept])

    def state(self) -> State:
        """Lay the layout out for a file."""
        axes = dict(zip(("layers", "x", "y"), self.axes, strict=True))
        marks = {"is_layered": self.is_layered, "diagonal": self.diagonal.tolist()}
        return {**axes, **marks, "excluded": self.excluded}

    @classmethod
    def restore(cls, state: State) -> Self:
        """Undo `state`."""
        axes, diagonal = (state["layers"], state["x"], state["y"]), np.array(state["diagonal"], int)
        return cls(axes, state["is_layered"], state["excluded"], diagonal)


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
    joint = as_free_crosstab(x, _MODEL)
    rows, columns, values = joint.table.cells()
    axes = numbered("layer", 1), *joint.alphabets
    return Entries(axes, (np.zeros_like(rows), rows, columns), values, joint.sample)


def lay_out(
    entries: Entries, is_layered: bool, exclude: Any, frees_diagonal: bool, n: SampleSize
) -> tuple[CellLayout, Counted]:
    """Drop labels and layers that have no records, and scale the rest to the sample size."""
    present = entries.take(entries.weights != 0)
    used = [np.flatnonzero(np.bincount(codes)) for codes in present.codes]
    if max(shape := (len(used[1]), len(used[2]))) > _MOST_SYMBOLS:
        raise ValueError(
            f"{_MODEL} takes up to {_MOST_SYMBOLS:,} labels of each variable; got {shape}. Prune "
            "the joint, or use softmax(modes.f, joint)."
        )
    # Each variable gets a complete basis.
    check_dense("The model", (2 + len(used[0]), max(shape), max(shape)), "Prune rare labels")
    layers, x, y = map(Alphabet.take, entries.axes, used)
    excluded = np.zeros((len(layers), *shape), bool)
    if exclude is not None:
        excluded |= _read_mask(exclude, entries.axes, is_layered)[np.ix_(*used)]
    diagonal = _diagonal(x, y) if frees_diagonal else np.zeros((2, 0), int)
    cells = CellLayout((layers, x, y), is_layered, excluded, diagonal)
    counted = cells.count(entries)

    counts = counted.counts.reshape(cells.shape)
    for axis, others in zip(cells.axes, [(1, 2), (0, 2), (0, 1)], strict=True):
        if (is_empty := counts.sum(axis=others) == 0).any():
            raise ValueError(
                f"exclude leaves no records of {listing(axis.labels[is_empty])} in {axis.name!r}, "
                "so the model is not identified. Drop those from the table."
            )
    total, sample = float(counts.sum()), entries.sample
    if exclude is not None and sample.weighted and sample.sum_squared_weights:
        sample = Sample.of_records(len(counted.repeats), counted.repeats)
    factor = 1 if entries.are_repeats and n is None else sample.size(total, n) / total
    return cells, counted._replace(counts=counted.counts * factor, repeats=counted.repeats * factor)


def _from_records(x: Any, y: Any, by: Any, weights: Any, missing: Missing) -> Entries:
    inputs = pair_inputs(x, y)
    if by is not None:
        by = coordinate_named(by, [x, y], "by") if isinstance(by, str) else as_pandas(by)
        title = "layer" if name_of(by) is None else str(name_of(by))
        inputs.append(Input(by, "by", title, None, allows_curves=False))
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
    mass = np.ones(len(records)) if records.weights is None else records.weights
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
    if by not in table.dims:
        raise ValueError(f"by={by!r} is no dimension of the table, which has {table.dims}.")
    table = table.transpose(by, ...)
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
    pooled = known.sum(axis=0)
    if isinstance(layer, pd.DataFrame):
        pooled = pd.DataFrame(pooled, *layer.axes)
    elif isinstance(layer, xr.DataArray):
        pooled = layer.copy(data=pooled)
    joint = as_free_crosstab(pooled, _MODEL)
    axes = _with_layers(layers.name, layers.labels, *joint.alphabets)
    is_weighted = joint.sample.weighted or bool((known % 1).any())
    sample = replace(joint.sample, weighted=True, n_records=None, sum_squared_weights=None)
    codes = np.nonzero(values != 0)
    return Entries(axes, codes, values[codes], sample if is_weighted else joint.sample)


def _with_layers(
    name: str, labels: pd.Index, x: Alphabet, y: Alphabet
) -> tuple[Alphabet, Alphabet, Alphabet]:
    return free_axis(name, labels, "layer").renamed_to_avoid({x.name, y.name}, "layer"), x, y


def _check_counts(entries: Entries) -> None:
    if (is_bad := ~(np.isfinite(entries.weights) & (entries.weights >= 0))).any():
        first = np.argmax(is_bad)
        pairs = zip(entries.axes, entries.codes, strict=True)
        where = [f"{a.name} {quote(a.labels[codes[first]])}" for a, codes in pairs if len(a) > 1]
        raise ValueError(
            f"The table has {plural(int(is_bad.sum()), 'cell')} with no valid count, the first "
            f"{entries.weights[first]:g} at {', '.join(where)}. Mend them, or mark them in "
            "exclude=."
        )


def _read_mask(exclude: Any, axes: tuple[Alphabet, ...], is_layered: bool) -> np.ndarray:
    """Return the mask over (layer, x, y). Labels are matched, and those that it lacks are kept."""
    exclude, shape = as_pandas(exclude), tuple(map(len, axes))
    values = np.asarray(exclude)
    if values.dtype != bool:
        raise TypeError(
            f"exclude must hold True or False for each cell; got values of type {values.dtype}."
        )
    places, given = list(range(3 - values.ndim, 3)), [None] * values.ndim
    if isinstance(exclude, pd.DataFrame):
        is_turned = [axis.name for axis in exclude.axes] == [axes[2].name, axes[1].name]
        places, given = places[::-1] if is_turned else places, exclude.axes
    elif isinstance(exclude, xr.DataArray):
        given, names = [exclude.indexes.get(dim) for dim in exclude.dims], [a.name for a in axes]
        if unknown := [dim for dim in exclude.dims if dim not in names]:
            raise ValueError(
                f"exclude has the dimensions {listing(unknown)}, but the table has "
                f"{listing(names[not is_layered :])}."
            )
        places = [names.index(str(dim)) for dim in exclude.dims]
    elif values.ndim not in (2, 2 + is_layered):
        raise ValueError(f"exclude must be over (x, y), or (layer, x, y); got {values.shape}.")
    positions = [np.arange(size) for size in shape]
    for place, labels, size in zip(places, given, values.shape, strict=True):
        if labels is not None:
            positions[place] = axes[place].require(labels, "They are in exclude=.")
        elif size != shape[place]:
            raise ValueError(
                f"exclude has the shape {values.shape}, but the table has "
                f"{shape[not is_layered :]}."
            )
    mask = np.zeros(shape, bool)
    lacking = tuple(place for place in range(3) if place not in places)
    mask[np.ix_(*positions)] = np.expand_dims(values.transpose(np.argsort(places)), lacking)
    return mask


def _diagonal(x: Alphabet, y: Alphabet) -> np.ndarray:
    columns = y.find(x.labels)
    if (columns < 0).all():
        raise ValueError(
            f"diagonal='free' is for the cells where {x.name!r} and {y.name!r} have the same "
            f"label, and they share none: {listing(x.labels, 3)} against {listing(y.labels, 3)}."
        )
    return np.array([np.flatnonzero(columns >= 0), columns[columns >= 0]])
