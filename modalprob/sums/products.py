"""Products of a table whose rows and columns are scaled: from its rows, or from tiles."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from modalprob_kernels.csr import Csr, Scales

from ..core.deferred import kernels
from ..core.options import n_threads
from .table import Table

if TYPE_CHECKING:
    from modalprob_kernels.tiles import Tiles

# The features in one step: half a cache line of float32 beside its sums, or a whole line.
NARROW, WIDE = 8, 16
# A tile is the smallest that gives a label this many cells in it, on average. With fewer than the
# second number, most of its chunks would be filling.
_CELLS_IN_TILE, _FEWEST_IN_TILE = 12, 8
_SMALLEST_TILE = 1024
_FEWEST_CELLS = 1_000_000


class ScaledTable:
    """``diag(scales[0]) @ table @ diag(scales[1])`` or, if it `is_transposed`, its transpose."""

    def __init__(self, table: Table, scales: Scales, is_transposed: bool = False) -> None:
        self._table, self._scales, self._is_transposed = table, scales, is_transposed
        self._tiled: TiledTable | None = None

    def prepare(self, n_modes: int) -> int:
        """See `LinearMap`."""
        table = self._table
        if self._tiled is None and (
            tiles_pay(table.shape, table.n_cells, n_modes) or _tiles_always_pay(table)
        ):
            tiled = TiledTable.of(table, self._scales)
            self._tiled = tiled.transposed() if self._is_transposed else tiled
        return NARROW if self._tiled is None else WIDE

    def forward(self, block: np.ndarray) -> np.ndarray:
        """Return ``matrix @ block``, in float64."""
        if self._tiled is not None and self._tiled.is_exact:
            return self._tiled.forward(block)
        return self._from_rows(block, self._is_transposed)

    def backward(self, block: np.ndarray) -> np.ndarray:
        """Return ``matrix.T @ block``, in float64."""
        if self._tiled is not None and self._tiled.is_exact:
            return self._tiled.transposed().forward(block)
        return self._from_rows(block, not self._is_transposed)

    def round_trip(self, block: np.ndarray) -> np.ndarray:
        """Return ``matrix.T @ matrix @ block``, in float32."""
        return (self._tiled or self._rounded).round_trip(block)

    def _from_rows(self, block: np.ndarray, is_backward: bool) -> np.ndarray:
        row_scale, column_scale = self._scales
        if not is_backward:
            return self._table.forward(row_scale, block * column_scale[:, None])
        sums = self._table.backward(row_scale, block)
        sums *= column_scale[:, None]
        return sums

    @cached_property
    def _rounded(self) -> RoundedTable:
        if self._is_transposed:
            return RoundedTable.of(self._table.transpose(), self._scales[::-1])
        return RoundedTable.of(self._table, self._scales)


class RoundedTable(NamedTuple):
    """A scaled table in float32, for the narrow step."""

    csr: Csr

    @classmethod
    def of(cls, table: Table, scales: Scales) -> RoundedTable:
        """Scale and round the cells."""
        return cls(kernels.cdm.scale_to_float32(table.csr, *scales, n_threads()))

    def round_trip(self, block: np.ndarray) -> np.ndarray:
        """See `ScaledTable`."""
        return kernels.power.round_trip(self.csr, block, n_threads())


class TiledTable(NamedTuple):
    """A scaled table in tiles for both directions, for the wide step.

    Counts are kept as they are, in a byte or two, and the features are scaled instead. Such a table
    `is_exact`, and serves float64 too. Any other is scaled and rounded to float32.
    """

    tiles: tuple[Tiles, Tiles]
    scales: Scales
    is_exact: bool

    @classmethod
    def of(cls, table: Table, scales: Scales) -> TiledTable:
        """Cut the table up."""
        cells = kernels.tiles.Cells(table.csr, table.shape[1], np.float32, scales)
        if is_exact := _has_small_counts(table):
            dtype = np.min_scalar_type(int(table.largest_count)).type
            cells = cells._replace(dtype=dtype, scales=None)
        else:
            scales = np.ones(table.shape[0]), np.ones(table.shape[1])
        layout = cells, _tile_size(table.shape, table.n_cells), n_threads()
        tiles = kernels.tiles.cut_columns(*layout), kernels.tiles.cut_rows(*layout)
        return cls(tiles, scales, is_exact)

    def transposed(self) -> TiledTable:
        """Swap x and y."""
        return self._replace(tiles=self.tiles[::-1], scales=self.scales[::-1])

    def forward(self, block: np.ndarray) -> np.ndarray:
        """See `ScaledTable`."""
        steps = [(self.tiles[0], self.scales[0])]
        return kernels.tiles.product(steps, self.scales[1], block, n_threads())

    def round_trip(self, block: np.ndarray) -> np.ndarray:
        """See `ScaledTable`."""
        steps = [(self.tiles[0], self.scales[0] ** 2), (self.tiles[1], self.scales[1])]
        return kernels.tiles.product(steps, self.scales[1], block, n_threads())


def tiles_pay(shape: tuple[int, int], n_cells: int, n_modes: int) -> bool:
    """Say whether the search for so many modes repays the cutting, which costs five narrow steps.

    For each feature the wide step is three or four times as fast on a well-filled table, and twice
    on a very sparse one. But a wide block needs more features in all.
    """
    filled = n_cells / (shape[0] * shape[1])
    if n_cells < _FEWEST_CELLS or n_modes < (32 if filled >= 0.01 else 48):
        return False
    most_in_tile = filled * min(*shape, kernels.tiles.LARGEST_TILE)
    return most_in_tile >= _FEWEST_IN_TILE and kernels.simd.has_long_vectors()


def _tiles_always_pay(table: Table) -> bool:
    """Say whether they do for any number of modes, and on any processor."""
    filled = table.n_cells / (table.shape[0] * table.shape[1])
    is_large = (
        table.n_cells >= 8 * _FEWEST_CELLS and filled * min(table.shape) >= 2 * _CELLS_IN_TILE
    )
    return is_large and filled >= 0.04 and _has_small_counts(table)


def _has_small_counts(table: Table) -> bool:
    return table.largest_count < 2**16


def _tile_size(shape: tuple[int, int], n_cells: int) -> int:
    wanted = _CELLS_IN_TILE * shape[0] * shape[1] // max(n_cells, 1)
    return min(max(1 << wanted.bit_length(), _SMALLEST_TILE), kernels.tiles.LARGEST_TILE)
