"""Sum records by their independent units, a chunk or a batch at a time."""

import operator
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from ..core.arrays import adder
from ..core.deferred import sparse
from ..core.options import check_dense
from ..inputs.fields import Field
from ..inputs.records import ChunkedRecords, Records
from ..inputs.samples import complete_samples
from ..labels.encoding import Encoded
from .design import Design, Sampling, blocks_of, check_span, require_labels

# Given records, the unit of each and the number of units, it returns a row of sums for each unit.
UnitTask = Callable[[Records[Any], np.ndarray, int], Any]

# Past this many, units are pooled at random. That changes a standard error by about 1%.
MOST_UNITS = 4096
# On Dask, where each chunk has sums for every pool, there are about this many pools.
N_POOLS = 512
_FEWEST_POOLS_IN_STRATUM = 8
# A short last chunk is tolerated.
_SHORTEST_MEAN_BLOCK = 0.8


@dataclass(frozen=True, eq=False)
class KeyedSums:
    """A dense or sparse row of `sums` for each of the rising `keys`. They add."""

    keys: np.ndarray
    sums: Any

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        """Add up the rows that share a key."""
        if len(parts) == 1:
            return parts[0]
        keys, row = np.unique(np.concatenate([part.keys for part in parts]), return_inverse=True)
        blocks = [part.sums for part in parts]
        size = sum(block.size for block in blocks)
        check_dense("The sums of the groups", (3, size), "Use fewer and larger groups")
        by_key = adder(row, np.ones(len(row)), len(keys)).tocsr()
        if all(isinstance(block, np.ndarray) for block in blocks):
            return cls(keys, by_key @ np.vstack(blocks))
        return cls(keys, by_key @ sparse.vstack([sparse.csr_array(block) for block in blocks]))

    def __add__(self, other: Self) -> Self:
        return self.merge([self, other])


@dataclass(frozen=True, eq=False)
class _ChunkSums:
    """The sums of some chunks' units, and how many steps and blocks those chunks have."""

    units: KeyedSums
    n_steps: int
    n_blocks: int

    def __add__(self, other: Self) -> Self:
        return type(self)(*map(operator.add, vars(self).values(), vars(other).values()))


def sum_chunks_by_unit(
    records: ChunkedRecords[Any], sampling: Sampling, task: UnitTask, rng: np.random.Generator
) -> tuple[Design, Any]:
    """Run `task` on each chunk of records, which end with any groups and strata."""
    has_strata = sampling.strata is not None
    strata = records.variables[-1].alphabet.labels if has_strata else None
    if sampling.kind == "group":
        n_keys = len(records.variables[-1 - has_strata].alphabet)
    elif len(records) <= MOST_UNITS * (sampling.block or 1):
        n_keys = 2**40  # so that each has a pool to itself
    else:
        n_keys = max(N_POOLS // (1 if strata is None else len(strata)), _FEWEST_POOLS_IN_STRATUM)
    seed = 0 if sampling.kind == "group" else int(rng.integers(2**32))  # groups are not dealt
    found = records.add_up(partial(_sum_chunk, sampling.labels, sampling.block, n_keys, seed, task))
    assert found is not None
    if sampling.block:
        _check_blocks(found, sampling.block)
    codes, keys = np.divmod(found.units.keys, n_keys)
    design = Design.of(sampling, keys, Encoded(codes, strata) if has_strata else None)
    return design.where(abs(found.units.sums).sum(axis=1) > 0), found.units.sums


def _check_blocks(found: _ChunkSums, block: int) -> None:
    check_span(found.n_steps, block)
    if (length := found.n_steps / found.n_blocks) < _SHORTEST_MEAN_BLOCK * block:
        raise ValueError(
            f"Blocks cannot cross Dask chunks, so they are {length:.0f} steps long on average, not "
            f"block={block}. Make the chunks longer."
        )


def _sum_chunk(
    roles: list[str],
    block: int | None,
    n_keys: int,
    seed: int,
    task: UnitTask,
    records: Records[Any],
) -> _ChunkSums | None:
    if isinstance(records.variables[0], Field) and not len(records := complete_samples(records)):
        return None
    n_variables = len(records.variables) - len(roles)
    codes = {role: v.values for role, v in zip(roles, records.variables[n_variables:], strict=True)}
    for role, values in codes.items():
        require_labels(values, role)
    steps = _steps(records) if block else np.arange(len(records))
    pieces = blocks_of(steps, block or 1)
    stratum = codes.get("strata", np.zeros(len(records))).astype(np.int64)
    if (keys := codes.get("groups")) is None:
        # A task does not know which chunk it has, so the values make each chunk's deal its own.
        digests = [zlib.crc32(v.values.tobytes()) for v in records.variables]
        keys = _deal(pieces, stratum, n_keys, np.random.default_rng([seed, *digests]))
    keys, unit = np.unique(n_keys * stratum + keys, return_inverse=True)
    sums = KeyedSums(keys, task(records.first_variables(n_variables), unit, len(keys)))
    return _ChunkSums(sums, int(np.ptp(steps)) + 1, int(pieces.max()) + 1)


def _steps(records: Records[Any]) -> np.ndarray:
    origin = records.origin
    assert origin is not None
    if len(origin.shape) > 1:
        raise ValueError(
            f"With Dask, block= needs records along one dimension, but this chunk has the shape "
            f"{origin.shape}. Call .compute() on them, or pass groups=."
        )
    if not origin.is_in_time_order:
        raise ValueError("With Dask, block= needs the records in the order of time. Sort them.")
    return origin.steps()


def _deal(
    pieces: np.ndarray, stratum: np.ndarray, n_pools: int, rng: np.random.Generator
) -> np.ndarray:
    """Shuffle each stratum's records or blocks, and deal them into the pools in turn."""
    shuffled = rng.permutation(n_pieces := pieces.max() + 1)[pieces]
    turn = np.unique(stratum * n_pieces + shuffled, return_inverse=True)[1]
    return (turn + rng.integers(n_pools)) % n_pools
