"""Sum records by their independent units, a chunk or a batch at a time."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from ..core.deferred import sparse
from ..core.options import check_dense
from ..inputs.again import first_variables
from ..inputs.design import Design, Sampling, blocks_of, require_labels
from ..inputs.fields import Field
from ..inputs.records import ChunkedRecords, Records
from ..inputs.samples import complete_samples
from ..labels.encoding import Encoded

# Given records, the unit of each and the number of units, it returns a row of sums for each unit.
UnitTask = Callable[[Records[Any], np.ndarray, int], Any]

# Independent records, or blocks, are dealt at random into about this many units.
N_POOLS = 512
_FEWEST_POOLS_IN_STRATUM = 8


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
        adder = sparse.csr_array((np.ones(len(row)), (row, np.arange(len(row)))))
        if all(isinstance(block, np.ndarray) for block in blocks):
            return cls(keys, adder @ np.vstack(blocks))
        return cls(keys, adder @ sparse.vstack([sparse.csr_array(block) for block in blocks]))

    def __add__(self, other: Self) -> Self:
        return self.merge([self, other])


def sum_chunks_by_unit(
    records: ChunkedRecords[Any], sampling: Sampling, task: UnitTask, rng: np.random.Generator
) -> tuple[Design, Any]:
    """Run `task` on each chunk of records, which end with any groups and strata."""
    has_strata = sampling.strata is not None
    strata = records.variables[-1].alphabet.labels if has_strata else None
    if sampling.kind == "group":
        n_keys = len(records.variables[-1 - has_strata].alphabet)
    else:
        n_keys = max(N_POOLS // (1 if strata is None else len(strata)), _FEWEST_POOLS_IN_STRATUM)
    seed = int(rng.integers(2**32))
    found = records.add_up(partial(_sum_chunk, sampling.labels, sampling.block, n_keys, seed, task))
    assert found is not None
    codes, keys = np.divmod(found.keys, n_keys)
    return Design.of(
        sampling.kind, keys, Encoded(codes, strata) if has_strata else None
    ), found.sums


def _sum_chunk(
    roles: list[str],
    block: int | None,
    n_keys: int,
    seed: int,
    task: UnitTask,
    records: Records[Any],
) -> KeyedSums | None:
    if isinstance(records.variables[0], Field) and not len(records := complete_samples(records)):
        return None
    n_variables = len(records.variables) - len(roles)
    codes = {role: v.values for role, v in zip(roles, records.variables[n_variables:], strict=True)}
    for role, values in codes.items():
        require_labels(values, role)
    keys = codes["groups"] if "groups" in codes else _deal(records, block, n_keys, seed)
    keys, unit = np.unique(np.int64(n_keys) * codes.get("strata", 0) + keys, return_inverse=True)
    return KeyedSums(keys, task(first_variables(records, n_variables), unit, len(keys)))


def _deal(records: Records[Any], block: int | None, n_pools: int, seed: int) -> np.ndarray:
    """Put each record, or each block of a chunk, into a pool at random."""
    pieces = np.arange(len(records))
    if block and records.origin is not None:
        if len(records.origin.shape) > 1:
            raise ValueError(
                f"With Dask, block= needs records along one dimension, but this chunk has the "
                f"shape {records.origin.shape}. Call .compute() on them, or pass groups=."
            )
        steps = records.origin.steps()
        if block > 4 * records.origin.shape[0]:
            raise ValueError(
                f"block={block} is much longer than this chunk of {records.origin.shape[0]}, and "
                "blocks end with their chunks. Make the chunks longer."
            )
        pieces = blocks_of(steps, min(block, int(np.ptp(steps)) + 1), 1)
    # A task does not know which chunk it has, so the values make each chunk's deal its own.
    rng = np.random.default_rng([seed, zlib.crc32(records.variables[0].values[:256].tobytes())])
    return rng.integers(n_pools, size=pieces.max() + 1)[pieces]
