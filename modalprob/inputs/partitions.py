"""Pair the partitions of Dask DataFrames with each other, and with columns in memory.

Dask's optimiser makes that hard in two ways. It merges the files of a Parquet dataset if few of its
columns are read. And it renumbers the partitions when only some are wanted, as by ``tail``.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..core.containers import Positions, as_known, index_of_records, is_chunked, is_dask_frame
from ..core.deferred import dask
from .columns import are_views, as_column

Inputs = dict[Any, Any]

_NUMBER = (None, "int64")


class Partitions:
    """Inputs of the same records, of which some are Dask DataFrames or Series.

    With `along`, those in memory may be matrices or fields whose samples run along it.
    """

    def __init__(self, inputs: Inputs, along: Sequence[Hashable] | None = None) -> None:
        self._roles = list(inputs)
        self._lazy = {role: data for role, data in inputs.items() if is_chunked(data)}
        sizes = {k: v.npartitions if is_dask_frame(v) else 0 for k, v in self._lazy.items()}
        if len(set(sizes.values())) > 1:
            found = ", ".join(f"{role} has {size or 'none'}" for role, size in sizes.items())
            raise ValueError(
                f"The records must have the same partitions, but {found}. Take them all from one "
                "Dask DataFrame."
            )
        self._lead = next(iter(self._lazy.values()))
        # For each partition, its rows of the inputs that are in memory.
        self._pieces: list[Inputs] = []
        if held := {role: data for role, data in inputs.items() if role not in self._lazy}:
            lengths = dask.compute(*_unmerged(self._lead.map_partitions(_length, meta=_NUMBER)))
            ends = np.cumsum([0, *pd.concat(lengths)])
            cuts = [_cut(data, role, ends, along) for role, data in held.items()]
            self._pieces = [dict(zip(held, rows, strict=True)) for rows in zip(*cuts, strict=True)]

    def to_delayed(self) -> list[Any]:
        """Delay the inputs of each partition."""
        together = self._together()
        if not self._pieces:
            return together.to_delayed() if self._stays_paired(together) else _unmerged(together)
        pairs = zip(_unmerged(together), self._pieces, strict=True)
        return [dask.delayed(_Join(self._roles, [held]), pure=False)(lazy) for lazy, held in pairs]

    def map(self, task: Callable[[Inputs], Any], blank: pd.DataFrame) -> Any:
        """Return the Dask DataFrame, shaped like `blank`, that `task` makes of the partitions."""
        from dask.dataframe import from_delayed

        together, lead = self._together(), self._lead
        if not self._stays_paired(together) and not lead.known_divisions:  # the index may repeat
            together, lead = _with_all_columns(together), _with_all_columns(lead)
            if not self._stays_paired(together):
                raise ValueError(
                    "Dask merges these files, so its rows cannot be paired with the other inputs. "
                    "Call persist() on the frame, or read it without columns=."
                )
        if not self._stays_paired(together):
            parts = list(map(dask.delayed(task, pure=False), self.to_delayed()))
            divisions = self._lead.divisions if self._lead.known_divisions else None
            return from_delayed(parts, blank, divisions, verify_meta=False)
        # Dask assigns this to the inputs' frame by position, but the result above by index.
        if self._pieces:  # unlike partition_info, a running count survives the choice of a part
            counts = lead.map_partitions(_one, meta=_NUMBER).cumsum()
            together = _map_partitions(_Join(self._roles, self._pieces), together, counts)
        return _map_partitions(task, together, meta=blank)

    def _together(self) -> Any:
        """Take all columns in one expression, so that a shuffle cannot order them differently."""
        return _map_partitions(_Name(list(self._lazy)), *self._lazy.values())

    def _stays_paired(self, together: Any) -> bool:
        """Say whether all inputs have the same partitions once Dask has optimised them."""
        if len(self._roles) == 1:
            return True
        sizes = {part.npartitions for part in together.optimize(fuse=False).expr.dependencies()}
        return sizes == {len(self._pieces)} if self._pieces else len(sizes) == 1


@dataclass(frozen=True, eq=False)
class _Name:
    roles: list[Any]

    def __call__(self, *parts: Any) -> Inputs:
        return dict(zip(self.roles, parts, strict=True))


@dataclass(frozen=True, eq=False)
class _Join:
    """Add the rows in memory of the partition that has this `count`, from 1."""

    roles: list[Any]
    pieces: list[Inputs]

    def __call__(self, lazy: Inputs, count: pd.Series | None = None) -> Inputs:
        inputs = lazy | self.pieces[0 if count is None else count.item() - 1]
        return {role: inputs[role] for role in self.roles}


def _map_partitions(task: Callable[..., Any], *frames: Any, meta: Any = None) -> Any:
    from dask.dataframe import map_partitions

    meta = pd.DataFrame() if meta is None else meta
    return map_partitions(task, *frames, meta=meta, enforce_metadata=False, align_dataframes=False)


def _unmerged(frame: Any) -> list[Any]:
    """Delay the partitions as the user sees them. Only the columns in use are read."""
    return frame.simplify().to_delayed(optimize_graph=False)


def _with_all_columns(frame: Any) -> Any:
    """Hide from Dask which columns are in use, so that it reads whole files and merges none."""
    from dask.dataframe.dask_expr import new_collection
    from dask.dataframe.dask_expr.io.parquet import ReadParquet

    expr = frame.expr
    for read in list(expr.find_operations(ReadParquet)):
        whole = new_collection(read)
        expr = expr.substitute(read, _map_partitions(_same, whole, meta=whole._meta).expr)
    return new_collection(expr)


def _same(part: Any) -> Any:
    return part


def _length(part: Any) -> pd.Series:
    return pd.Series([len(part)])


def _one(_: Any) -> pd.Series:
    return pd.Series([1])


def _cut(data: Any, role: Any, ends: np.ndarray, along: Sequence[Hashable] | None) -> list[Any]:
    """Cut what is in memory where the partitions end: a column, or with `along` any samples."""
    data = as_known(data)
    if along is not None and isinstance(data, xr.DataArray) and data.ndim > 1:
        rows = data.transpose(*along, ...)
        shape = rows.shape[: len(along)]
    elif along is not None and np.ndim(data) > 1:
        rows, shape = data.iloc if isinstance(data, pd.DataFrame) else data, np.shape(data)[:1]
    else:
        values, shape = as_column(data, role)
        is_view = isinstance(data, pd.Series) and are_views(data)  # which pandas cannot take from
        data = pd.Series(values, data.index, name=data.name) if is_view else data
        rows = values if index_of_records(data) is None else data.iloc
    if shape != (ends[-1],):
        raise ValueError(
            f"The records must have equal lengths, but Dask holds {ends[-1]:,} and {role} has the "
            f"shape {shape}."
        )
    pieces = [rows[start:stop] for start, stop in pairwise(ends)]
    if isinstance(data, pd.DataFrame) and index_of_records(data) is None:
        return [piece.set_axis(Positions(len(piece))) for piece in pieces]
    return pieces
