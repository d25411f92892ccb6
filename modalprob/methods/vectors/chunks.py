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

from ...core.containers import as_known, is_chunked, is_dask_frame
from ...inputs.chunks import Chunks, compute, sum_delayed
from ...inputs.columns import as_column, name_of
from ...inputs.fields import stack_variables
from ...inputs.sample import Sample
from .fit import LearnedSums, VectorRecipe
from .reading import read_again

# The sample has at most so many records, and fewer of a wide field.
MOST_LOADED, _FEWEST_LOADED, _NUMBERS_LOADED = 100_000, 5000, 2**26
RECORD, TICKET = "record", "ticket"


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
    """Each record of the `chunks` draws a ticket between 0 and 1, the same in every pass."""

    chunks: Chunks
    dims: list[Hashable]
    seed: int

    @classmethod
    def of(
        cls, data: Mapping[str, Any], dims: list[Hashable], rng: np.random.Generator
    ) -> SampledChunks:
        """Cut all inputs at the same places."""
        has_frames = any(map(is_dask_frame, data.values()))
        ready = {role: own if has_frames else _for_blocks(own, dims) for role, own in data.items()}
        return cls(Chunks(ready, dims), dims, int(rng.integers(2**63)))

    def sample(self, share: float) -> dict[str, Any]:
        """Load a random `share` of the records, along ``record``, with their tickets."""
        pieces = sum_delayed(self.chunks.map_numbered(partial(_take, self.dims, self.seed, share)))
        return {role: _concatenated([piece[role] for piece in pieces]) for role in pieces[0]}

    def sums(
        self, recipe: VectorRecipe, held: pd.Series, missing: str
    ) -> tuple[LearnedSums, Sample]:
        """Sum up the records whose ticket or group is not among those `held` out, and count all."""
        task = partial(_sum_chunk, self.dims, self.seed, recipe, held, missing)
        moments, n, sample = sum_delayed(self.chunks.map_numbered(task), _add_parts)
        return LearnedSums(recipe.learned, moments, n), sample


def _count_inputs(data: Any, dims: list[Hashable]) -> int:
    if isinstance(data, xr.Dataset):
        return sum(_count_inputs(own, dims) for own in data.values())
    if isinstance(data, xr.DataArray):
        return int(np.prod([size for dim, size in data.sizes.items() if dim not in dims]))
    return int(np.prod(getattr(data, "shape", (0,))[1:]))


def _for_blocks(data: Any, dims: list[Hashable]) -> Any:
    """Bring data into a form that can be cut into blocks of records."""
    if isinstance(data := as_known(data), xr.Dataset):
        return stack_variables(data, dims)
    if isinstance(getattr(data, "dtype", None), pd.CategoricalDtype):
        return data.astype(object)
    if not isinstance(data, xr.DataArray) and getattr(data, "ndim", 1) > 2:
        return xr.DataArray(data, dims=[dims[0], *(f"axis_{i}" for i in range(1, data.ndim))])
    return data


def _by_record(
    dims: list[Hashable], seed: int, chunk: Mapping[str, Any], number: int
) -> dict[str, Any]:
    """Lay a chunk's inputs out along one dimension without labels, and add their tickets."""
    flat = {}
    for role, data in chunk.items():
        if isinstance(data, pd.DataFrame | pd.Series):
            flat[role] = data.reset_index(drop=True)
        elif isinstance(data, xr.DataArray) and (rest := [d for d in data.dims if d not in dims]):
            values = data.transpose(..., *rest).values.reshape(-1, *(data.sizes[d] for d in rest))
            coords = {k: c for k, c in data.coords.items() if set(c.dims) <= set(rest)}
            flat[role] = xr.DataArray(values, coords, [RECORD, *rest], data.name, data.attrs)
        elif isinstance(data, np.ndarray) and data.ndim > 1:
            flat[role] = xr.DataArray(data, dims=[RECORD, "feature"])
        else:
            flat[role] = pd.Series(as_column(data, role).values, name=name_of(data))
    tickets = np.random.default_rng([seed, number]).random(len(next(iter(flat.values()))))
    return flat | {TICKET: pd.Series(tickets, name=TICKET)}


def _take(
    dims: list[Hashable], seed: int, share: float, chunk: Mapping[str, Any], number: int
) -> list[dict[str, Any]]:
    flat = _by_record(dims, seed, chunk, number)
    is_taken = flat[TICKET].to_numpy() < share
    return [{role: data[is_taken] for role, data in flat.items()}]


def _concatenated(pieces: list[Any]) -> Any:
    if isinstance(pieces[0], xr.DataArray):
        return xr.concat(pieces, RECORD, coords="minimal", compat="override", join="override")
    return pd.concat([own for own in pieces if len(own)] or pieces, ignore_index=True)


def _sum_chunk(
    dims: list[Hashable],
    seed: int,
    recipe: VectorRecipe,
    held: pd.Series,
    missing: str,
    chunk: Mapping[str, Any],
    number: int,
) -> tuple[Any, int, Sample]:
    flat = _by_record(dims, seed, chunk, number)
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
