"""A variable's name and labels, and the arrays that carry them."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr

from ..core.messages import listing, plural
from .days import are_times, to_days
from .indexes import appended, is_missing, lookup

POOL_LABEL = "(other)"

# Results use these for their own variables and dimensions.
RESERVED_NAMES = frozenset(
    {"mode", "chain", "draw", "sigma", "f", "g", "px", "py", "tied", "information"}
)
_UNSUFFIXED = {f"{name}_{side}": name for name in RESERVED_NAMES for side in "xy"}
_MAY_HOLD_NUMBERS = "mixed", "mixed-integer", "mixed-integer-float", "decimal", "string"


class Binning(NamedTuple):
    """The edges of bins that are closed on the right, and a point in each as its label."""

    edges: np.ndarray
    labels: np.ndarray

    def codes(self, values: np.ndarray) -> np.ndarray:
        """Return each value's bin. The end bins reach to infinity."""
        return np.searchsorted(self.edges[1:-1], values).astype(np.int32)

    def evaluate(self, values: np.ndarray) -> np.ndarray:
        """Return each bin's indicator, over (value, bin). Fits count the `codes` instead."""
        return np.eye(len(self.labels))[self.codes(values)]

    def to_dataset(self) -> xr.Dataset:
        """Store the edges and labels."""
        return xr.Dataset({"bin_edges": ("edge", self.edges), "bin_labels": ("bin", self.labels)})

    @classmethod
    def from_dataset(cls, dataset: xr.Dataset) -> Self:
        """Undo `to_dataset`."""
        return cls(dataset["bin_edges"].values, dataset["bin_labels"].values)


@dataclass(frozen=True, eq=False)
class Alphabet:
    """The labels of one variable, in order.

    `pooled` holds the labels that ``min_count`` merged into `POOL_LABEL`. With `bins`, any
    number stands for the label of its bin.
    """

    name: str
    labels: pd.Index
    pooled: pd.Index | None = None
    bins: Binning | None = None

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def coords(self) -> xr.Coordinates:
        """The labels as an xarray index."""
        if isinstance(self.labels, pd.MultiIndex):
            return xr.Coordinates.from_pandas_multiindex(self.labels, self.name)
        labels = self.labels
        if isinstance(labels, pd.CategoricalIndex):  # xarray can neither align nor write those
            labels = labels.astype(object) if labels.hasnans else labels.categories[labels.codes]
        return xr.Coordinates({self.name: labels.to_flat_index().rename(self.name)})

    @property
    def position_of_missing(self) -> int:
        """The label that missing values were counted under, or −1 if they were not."""
        if self.pooled is not None and is_missing(self.pooled).any():
            return self.labels.get_loc(POOL_LABEL)
        return int(next(iter(np.flatnonzero(is_missing(self.labels))), -1))

    def describe(self) -> str:
        """Give the line of a repr that introduces the variable."""
        if self.bins is not None:
            low, high = self.bins.edges[[0, -1]]
            return f"{self.name}, {plural(len(self), 'bin')}, from {low:g} to {high:g}"
        shown = f"{plural(len(self), 'label')}: {listing(self.labels, 4)}"
        note = "" if self.pooled is None else f" ({len(self.pooled):,} pooled)"
        return f"{self.name}, categorical, {shown}{note}"

    def numbers(self) -> np.ndarray:
        """Return the grid of a continuous variable as the numbers that its curves take."""
        return to_days(self.labels) if are_times(self.labels) else self.labels.to_numpy()

    def extended(self, labels: pd.Index) -> Self:
        """Add those of `labels` that are new, at the end."""
        extra = labels[self.find(labels) < 0]
        return replace(self, labels=appended(self.labels, extra)) if len(extra) else self

    def take(self, positions: np.ndarray) -> Self:
        """Keep the labels at `positions`."""
        return replace(self, labels=self.labels[positions])

    def labels_at(self, positions: np.ndarray) -> np.ndarray:
        """Return the labels at `positions`, in their shape, with NaN for −1."""
        labels = self.labels.to_flat_index()
        if (positions >= 0).all():
            return labels.to_numpy()[positions]
        return np.append(labels.astype(object), np.nan)[positions]

    def renamed_to_avoid(self, names: Collection[Hashable], suffix: str) -> Self:
        """Add `suffix` to the name if a result needs that name for something else."""
        name = self.name
        while name in names:
            name = f"{name}_{suffix}"
        return self if name == self.name else replace(self, name=name)

    def as_second_axis(self) -> Self:
        """Return the same labels under another name, for the columns of a square matrix."""
        return replace(self, name=f"{self.name}_2", labels=self.labels.to_flat_index())

    def wrap_tuple_label(self, data: Any) -> Any:
        """Wrap a tuple that is one of these labels, so that it is not read as several."""
        if not (isinstance(data, tuple) and any(isinstance(s, tuple) for s in self.labels[:1])):
            return data
        box = np.empty((), object)
        box[()] = data
        return data if all(isinstance(part, tuple) for part in data) else box

    def find(self, labels: pd.Index) -> np.ndarray:
        """Return the position of each label, or −1 where it has none."""
        if self.bins is not None and pd.api.types.is_numeric_dtype(labels):
            values = labels.to_numpy(float, na_value=np.nan)
            binned = self.bins.labels[self.bins.codes(values)]
            return lookup(self.labels, pd.Index(np.where(np.isfinite(values), binned, np.nan)))
        if self.bins is not None and labels.inferred_type in _MAY_HOLD_NUMBERS:
            numbers = pd.Index(pd.to_numeric(labels.to_numpy(object), errors="coerce"), float)
            return np.where(numbers.isna(), lookup(self.labels, labels), self.find(numbers))
        if len(self) == 1 and self.labels.dtype.kind == "M" and isinstance(labels, pd.PeriodIndex):
            labels = labels.to_timestamp()  # a constant period was read as its start
        if isinstance(self.labels, pd.DatetimeIndex | pd.PeriodIndex):  # text can name a date
            if isinstance(self.labels, pd.PeriodIndex) and labels.inferred_type == "string":
                return lookup(self.labels.astype(str), labels)
            return np.array(self.labels.get_indexer(labels))
        positions = lookup(self.labels, labels)
        if self.pooled is not None:
            positions[lookup(self.pooled, labels) >= 0] = self.labels.get_loc(POOL_LABEL)
        return positions

    def require(self, labels: pd.Index, remedy: str = "") -> np.ndarray:
        """Return the position of each label, or name those that have none."""
        positions = self.find(labels)
        if (positions < 0).any():
            raise ValueError(
                f"Unknown labels of {self.name!r}: {listing(labels[positions < 0].unique())}. "
                f"Its labels are {listing(self.labels, 3)}. {remedy}".rstrip()
            )
        return positions


def mode_axis(n_modes: int) -> Alphabet:
    """Return the dimension ``mode``, which counts from 1."""
    return numbered("mode", n_modes, first=1)


def check_mode_is_free(data: xr.DataArray) -> None:
    """Raise if the input has a ``mode`` of its own, which would clash with that of the result."""
    if "mode" in data.dims or "mode" in data.coords:
        raise ValueError(
            "The input has a dimension or coordinate 'mode', as results do. Rename it."
        )


def numbered(name: str, length: int, *, first: int = 0) -> Alphabet:
    """Return a dimension whose labels are consecutive integers."""
    return Alphabet(name, pd.Index(np.arange(first, first + length)))


def are_swapped(names: Sequence[Hashable], dims: Sequence[str]) -> bool:
    """Say whether two variables have the names of the `dims` of a pair, the other way round."""
    x, y = map(str, names)
    if (y, x) == tuple(dims):
        return True
    first, second, x, y = (_UNSUFFIXED.get(name, name) for name in (*dims, x, y))
    return (y, x) == (first, second) and x != y


def name_in_data(dim: str, columns: Collection[Hashable]) -> str:
    """Return the column that a dimension is named after, such as "mode" for "mode_x"."""
    return dim if dim in columns else _UNSUFFIXED.get(dim, dim)


def alphabet_pair(
    names: Sequence[Hashable], labels: Sequence[pd.Index]
) -> tuple[Alphabet, Alphabet]:
    """Name two variables so that their dimensions and levels can share a Dataset with results."""
    dims = [side if name is None else str(name) for name, side in zip(names, "xy", strict=True)]
    levels = list(map(_level_names, dims, labels))
    wanted = [*dims, *levels[0], *levels[1]]
    taken = set(RESERVED_NAMES).union(wanted)

    def unclashed(name: str, side: str) -> str:
        if name in RESERVED_NAMES or wanted.count(name) > 1:
            while name in taken:
                name = f"{name}_{side}"
            taken.add(name)
        return name

    def named(axis: int, side: str) -> Alphabet:
        name = unclashed(dims[axis], side)
        renamed = [unclashed(level, side) for level in levels[axis]]
        return Alphabet(name, labels[axis].set_names(renamed) if renamed else labels[axis])

    return named(0, "x"), named(1, "y")


def _level_names(dim: str, labels: pd.Index) -> list[str]:
    names = labels.names if isinstance(labels, pd.MultiIndex) else []
    return [f"{dim}_level_{i}" if name is None else str(name) for i, name in enumerate(names)]


def free_axis(name: Any, labels: pd.Index, default: str) -> Alphabet:
    """Name a pandas index so that it can be a dimension beside ``mode``."""
    name = default if name is None else str(name)
    if isinstance(labels, pd.MultiIndex):
        levels = [f"{name}_level_{i}" if n is None else n for i, n in enumerate(labels.names)]
        labels = labels.set_names([f"{n}_" if n in ("mode", name) else n for n in levels])
    return Alphabet(f"{name}_{default}" if name in RESERVED_NAMES else name, labels)


def axis_of(variable: Any, dims: tuple[str, str]) -> int:
    """Return 0 or 1 for a variable given by its dimension's name, or else as "x" or "y"."""
    for names in (dims, ("x", "y")):
        if isinstance(variable, str) and variable in names:
            return names.index(variable)
    raise ValueError(f"The variables are {dims[0]!r} (x) and {dims[1]!r} (y); got {variable!r}.")
