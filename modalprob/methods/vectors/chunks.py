"""Vectors that Dask holds: a sample comes into memory to learn on, and all chunks are summed."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...core.containers import index_of_records, is_chunked, is_dask_frame
from ...core.messages import listing
from ...inputs.chunks import Chunks, compute, sum_delayed
from ...inputs.columns import as_column, name_of
from ...inputs.fields import stack_variables
from ...inputs.layout import check_alignment
from ...inputs.sample import Sample
from ...labels.days import is_timeline
from .fit import LearnedSums, VectorRecipe
from .reading import read_again

# The sample has at most so many records, and fewer of a wide field.
MOST_LOADED, _FEWEST_LOADED, _NUMBERS_LOADED = 100_000, 5000, 2**26
RECORD, TICKET, _TIME = "record", "ticket", "time"


def load_if_few(data: Mapping[str, Any], dims: list[Hashable]) -> dict[str, Any] | float:
    """Return the data in memory if a sample would have all of it, or else the share to sample."""
    first = next(own for own in data.values() if is_chunked(own))
    if isinstance(first, xr.DataArray | xr.Dataset):
        n_records = math.prod(first.sizes.get(dim, 1) for dim in dims)
    else:
        n_records = len(first) if is_dask_frame(first) else first.shape[0]
    if np.isnan(n_records):
        raise ValueError("The records have chunks of unknown size. Call compute_chunk_sizes().")
    width = sum(_count_inputs(own, dims) for own in data.values())
    if n_records > (most := min(max(_NUMBERS_LOADED // width, _FEWEST_LOADED), MOST_LOADED)):
        return float(most / n_records)
    lazy = {role: own for role, own in data.items() if is_chunked(own)}
    return {**data, **dict(zip(lazy, compute(list(lazy.values())), strict=True))}


@dataclass(frozen=True, eq=False)
class SampledChunks:
    """The `chunks` of all inputs, and what lays each chunk out."""

    chunks: Chunks
    layout: ChunkLayout

    @classmethod
    def of(
        cls, data: Mapping[str, Any], dims: list[Hashable], rng: np.random.Generator
    ) -> SampledChunks:
        """Cut all inputs at the same places."""
        frames: dict[str, Any] = {}
        if not any(map(is_dask_frame, data.values())):
            frames = {k: v for k, v in data.items() if isinstance(v, pd.DataFrame | pd.Series)}
            data = {role: _for_blocks(own, dims) for role, own in data.items()} | _times(data, dims)
        return cls(Chunks(dict(data), dims), ChunkLayout(dims, frames, int(rng.integers(2**63))))

    def sample(self, share: float) -> dict[str, Any]:
        """Load a random `share` of the records, along ``record``, with their tickets."""
        pieces = sum_delayed(self.chunks.map_numbered(partial(_take, self.layout, share)))
        return {role: _concatenated([piece[role] for piece in pieces]) for role in pieces[0]}

    def sums(
        self, recipe: VectorRecipe, held: pd.Series, missing: str
    ) -> tuple[LearnedSums, Sample]:
        """Sum up the records whose ticket or group is not among those `held` out, and count all."""
        task = partial(_sum_chunk, self.layout, recipe, held, missing)
        moments, n, sample = sum_delayed(self.chunks.map_numbered(task), _add_parts)
        return LearnedSums(recipe.learned, moments, n), sample


@dataclass(frozen=True, eq=False)
class ChunkLayout:
    """Records run along `dims`. Dask's arrays cannot hold the `frames`, only their row numbers."""

    dims: list[Hashable]
    frames: Mapping[str, Any]
    seed: int

    def by_record(self, chunk: Mapping[str, Any], number: int) -> dict[str, Any]:
        """Lay the inputs out along one dimension, which keeps any times.

        Each record also draws a ticket between 0 and 1, the same in every pass.
        """
        chunk = {
            role: self.frames[role].iloc[data.values] if role in self.frames else data
            for role, data in chunk.items()
        }
        indexed = {k: v for k, v in chunk.items() if index_of_records(v) is not None}
        check_alignment(indexed)
        times = pd.Index(np.ravel(chunk.pop(_TIME))) if _TIME in chunk else None
        index = next((own.index for own in indexed.values()), times)
        flat = {role: self._flat(role, data) for role, data in chunk.items()}
        check_alignment({role: np.empty(len(data)) for role, data in flat.items()})
        size = len(next(iter(flat.values())))
        flat[TICKET] = pd.Series(np.random.default_rng([self.seed, number]).random(size))
        index = pd.RangeIndex(size) if index is None else index
        return {role: _with_index(data, index) for role, data in flat.items()}

    def _flat(self, role: str, data: Any) -> Any:
        if isinstance(data, pd.DataFrame | pd.Series):
            return data
        if isinstance(data, xr.DataArray) and (
            rest := [d for d in data.dims if d not in self.dims]
        ):
            values = data.transpose(..., *rest).values.reshape(-1, *(data.sizes[d] for d in rest))
            coords = {k: c for k, c in data.coords.items() if set(c.dims) <= set(rest)}
            return xr.DataArray(values, coords, [RECORD, *rest], data.name, data.attrs)
        if isinstance(data, np.ndarray) and data.ndim > 1:
            return xr.DataArray(data, dims=[RECORD, "feature"])
        return pd.Series(as_column(data, role).values, name=name_of(data))


def _count_inputs(data: Any, dims: list[Hashable]) -> int:
    if isinstance(data, xr.Dataset):
        return sum(_count_inputs(own, dims) for own in data.values())
    if isinstance(data, xr.DataArray):
        return int(np.prod([size for dim, size in data.sizes.items() if dim not in dims]))
    return int(np.prod(getattr(data, "shape", (0,))[1:]))


def _for_blocks(data: Any, dims: list[Hashable]) -> Any:
    """Bring data into a form that can be cut into blocks of records."""
    if isinstance(data, pd.DataFrame | pd.Series):
        return pd.Series(np.arange(len(data)), data.index)
    if isinstance(data, xr.Dataset):
        if others := [name for name, own in data.items() if own.dtype.kind not in "biuf"]:
            raise TypeError(
                f"A Dataset this long can hold only numbers on Dask, unlike {listing(others)}. "
                "Convert it with to_dask_dataframe(), or load it."
            )
        return stack_variables(data, dims)
    if isinstance(getattr(data, "dtype", None), pd.CategoricalDtype):
        return data.astype(object)
    if not isinstance(data, xr.DataArray) and getattr(data, "ndim", 1) > 2:
        return xr.DataArray(data, dims=[dims[0], *(f"axis_{i}" for i in range(1, data.ndim))])
    return data


def _times(data: Mapping[str, Any], dims: list[Hashable]) -> dict[str, xr.DataArray]:
    """Return stand-ins for the records' dates, which the blocks of arrays would lose."""
    for own in data.values():
        for dim, index in getattr(own, "indexes", {}).items():
            if dim in dims and is_timeline(index):
                steps = pd.factorize(index, sort=True)[0].astype("datetime64[s]")
                return {_TIME: xr.DataArray(steps, dims=[dim])}
    return {}


def _with_index(data: Any, index: pd.Index) -> Any:
    if not isinstance(data, xr.DataArray):
        return data.set_axis(index)
    return data.assign_coords({RECORD: index.rename(None)}) if is_timeline(index) else data


def _take(
    layout: ChunkLayout, share: float, chunk: Mapping[str, Any], number: int
) -> list[dict[str, Any]]:
    flat = layout.by_record(chunk, number)
    is_taken = flat[TICKET].to_numpy() < share
    return [{role: data[is_taken] for role, data in flat.items()}]


def _concatenated(pieces: list[Any]) -> Any:
    if isinstance(pieces[0], xr.DataArray):
        return xr.concat(pieces, RECORD, coords="minimal", compat="override", join="override")
    return pd.concat([own for own in pieces if len(own)] or pieces)


def _sum_chunk(
    layout: ChunkLayout,
    recipe: VectorRecipe,
    held: pd.Series,
    missing: str,
    chunk: Mapping[str, Any],
    number: int,
) -> tuple[Any, int, Sample]:
    flat = layout.by_record(chunk, number)
    tickets, groups, weights = flat.pop(TICKET), flat.pop("groups", None), flat.pop("weights", None)
    records = read_again(recipe.learned.variables, flat, weights, missing)
    assert records.origin is not None
    is_held = (tickets if groups is None else groups).isin(held).to_numpy()
    rows = np.flatnonzero(~is_held[records.origin.positions] & (records.masses > 0))
    sample = replace(records.sample, n_records=int(np.count_nonzero(records.masses)))
    return recipe.sums(records, rows).moments if len(rows) else None, len(rows), sample


def _add_parts(first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(
        b if a is None else a if b is None else a + b for a, b in zip(first, second, strict=True)
    )
