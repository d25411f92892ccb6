"""The cells of a table in layers: which are modelled, which are excluded, and which are free."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from ...core.containers import as_pandas
from ...core.messages import listing, plural, quote
from ...core.options import check_dense
from ...inputs.sample import Sample, SampleSize
from ...labels.alphabet import Alphabet
from ..building.builder import Arrays
from ..categorical import Counted
from ..saving import State
from .entries import MODEL_NAME, Entries

# Each gradient multiplies by a complete basis of each variable.
MOST_DENSE_LABELS = 2_000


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
        cells = np.ravel_multi_index(entries.codes_in(self.axes), self.shape)
        kept = ~self.excluded.ravel()[cells]
        _check_counts(entries.take(kept))
        rows = np.arange(self.shape[0] * self.shape[1])
        return Counted.of(rows, self.shape[2], cells[kept], entries.weights[kept])

    def shaped(self, outcomes: Arrays) -> Arrays:
        """Give any counts among the model's data the dimensions of the table."""
        shape = self.shape[not self.is_layered :]
        return {"counts": outcomes["counts"].reshape(shape)} if "counts" in outcomes else outcomes

    def state(self) -> State:
        """Return what a file holds of the layout."""
        axes = dict(zip(("layers", "x", "y"), self.axes, strict=True))
        marks = {"is_layered": self.is_layered, "diagonal": self.diagonal.tolist()}
        return {**axes, **marks, "excluded": self.excluded}

    @classmethod
    def restore(cls, state: State) -> Self:
        """Undo `state`."""
        axes, diagonal = (state["layers"], state["x"], state["y"]), np.array(state["diagonal"], int)
        return cls(axes, state["is_layered"], state["excluded"], diagonal)


def lay_out(
    entries: Entries, is_layered: bool, exclude: Any, frees_diagonal: bool, n: SampleSize
) -> tuple[CellLayout, Counted]:
    """Drop labels and layers that have no records, and scale the rest to the sample size."""
    used = entries.used()
    if max(shape := (len(used[1]), len(used[2]))) > MOST_DENSE_LABELS:
        raise ValueError(
            f"{MODEL_NAME} takes up to {MOST_DENSE_LABELS:,} labels of each variable; got {shape}. "
            "Prune the joint. Only form='sparse' takes more, without by, exclude, diagonal or "
            "per_record."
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
    factor = entries.scale_to(n, total, sample)
    return cells, counted._replace(counts=counted.counts * factor, repeats=counted.repeats * factor)


def _check_counts(entries: Entries) -> None:
    if (is_bad := ~(np.isfinite(entries.weights) & (entries.weights >= 0))).any():
        first = np.argmax(is_bad)
        pairs = zip(entries.axes, entries.codes, strict=True)
        where = [f"{a.name} {quote(a.labels[codes[first]])}" for a, codes in pairs if len(a) > 1]
        raise ValueError(
            f"The table has {plural(int(is_bad.sum()), 'cell')} with no valid count, the first "
            f"{entries.weights[first]:g} at {', '.join(where)}. Correct them, or mark them in "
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
