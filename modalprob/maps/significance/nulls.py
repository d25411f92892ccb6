"""The null distribution of one cell's σ₁: x and y are independent, given the controls."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from modalprob_kernels.threads import batches

from ...core.arrays import ratio
from ...core.deferred import kernels
from ...core.options import check_dense
from ..features.orthonormal import CellFeatures, Group, singular_values

# A kernel cannot be interrupted, so one call visits only about this many records.
_RECORDS_PER_CALL = 2**22
# With this many products in a block, one BLAS call for each block is faster.
_LONG_BLOCK = 2**11


@dataclass
class CellNull:
    """Randomises blocks of one cell's complete `records`, in arrays of about `room` numbers.

    A shuffle would separate y from its controls, or from weights that vary. Such a cell
    `is_flipped`: each block's products of residuals get a random sign, which keeps their variances.
    """

    features: CellFeatures
    cell: int
    records: np.ndarray
    stride: int
    room: int
    is_flipped: bool

    def __post_init__(self) -> None:
        weights = self.features.functions.weights
        self._weights = weights[self.cell % len(weights)].take(self.records)
        self.steps = self.records // self.stride

    @cached_property
    def occupied_steps(self) -> np.ndarray:
        """Each record's step, counting only the steps that have a record."""
        return np.cumsum(np.diff(self.steps, prepend=self.steps[0]) > 0)

    def shuffle(self, blocks: np.ndarray, orders: np.ndarray) -> np.ndarray:
        """Return σ₁ for each order of the blocks. `blocks` numbers each record's, rising."""
        x, y = (side.at(self.cell, self.records) for side in self.features.functions.sides[:2])
        x_coef, y_coef = (
            self.features.coefficients(self.cell, side) for side in (Group.X, Group.Y)
        )
        starts = np.searchsorted(blocks, np.arange(blocks[-1] + 2))
        n_x, n_y = x_coef.shape[1], y_coef.shape[1]
        step = max(min(self.room // (n_x * n_y), _RECORDS_PER_CALL // len(blocks)), 1)
        sigma = np.empty(len(orders))
        for draws in batches(0, len(orders), step):
            sums = np.zeros((draws.stop - draws.start, n_x, n_y))
            kernels.moments.sum_shuffled_products(
                *x, *y, self._weights, starts, orders[draws], sums
            )
            half = (sums.reshape(-1, n_y) @ y_coef.T).reshape(len(sums), n_x, -1)
            sigma[draws] = singular_values(x_coef @ half)[:, 0]
        return sigma

    def flip(self, blocks: np.ndarray, signs: np.ndarray) -> np.ndarray:
        """Return σ₁ for each row of the blocks' signs. `blocks` numbers each record's, rising."""
        x, y, between_tracks = self._residuals
        step, sigma = max(self.room // between_tracks.size, 1), np.empty(len(signs))
        for draws in batches(0, len(signs), step):
            sums = np.tile(between_tracks.ravel(), (draws.stop - draws.start, 1))
            for numbers, products in _sum_by_block(x, y, blocks, step):
                sums += signs[draws, numbers].astype(float) @ products.reshape(len(numbers), -1)
            sigma[draws] = singular_values(sums.reshape(-1, *between_tracks.shape))[:, 0]
        return sigma

    @cached_property
    def _residuals(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return x's weighted features, y's, and the part of their products that is not flipped.

        That part is the covariance of the tracks' means, which a shuffle would also keep.
        """
        features, cell, records, weights = self.features, self.cell, self.records, self._weights
        shape = 2, len(records), int(features.ranks[cell, [Group.X, Group.Y]].sum())
        check_dense("Flipping signs", shape, "Use smaller bases or shorter series")
        x, y = (features.evaluate(cell, side, records) for side in (Group.X, Group.Y))
        between_tracks = np.zeros((x.shape[1], y.shape[1]))
        if self.stride > 1:
            tracks = records % self.stride
            masses = np.bincount(tracks, weights)[:, None]
            x_means, y_means = (
                ratio(np.column_stack([np.bincount(tracks, weights * f) for f in side.T]), masses)
                for side in (x, y)
            )
            x, y = x - x_means[tracks], y - y_means[tracks]
            between_tracks = (masses * x_means).T @ y_means
        return x * (weights / np.sqrt(self._variances_kept()))[:, None], y, between_tracks

    def _variances_kept(self) -> np.ndarray:
        """Return the share of white noise's variance that each record's residual has.

        With equal weights, this is 1 − leverage.
        """
        weights, rank = self._weights, self.features.ranks[self.cell, Group.CONTROLS]
        parts = list(batches(0, len(weights), max(self.room // rank, 1)))

        def controls_at(part: slice) -> np.ndarray:
            return self.features.evaluate(self.cell, Group.CONTROLS, self.records[part])

        # The covariance of the coefficients, which equal weights make a multiple of the identity.
        covariance, is_weighted = np.zeros((rank, rank)), np.ptp(weights) > 0
        for part in parts if is_weighted else ():
            weighted = controls_at(part) * weights[part, None]
            covariance += weighted.T @ weighted
        kept = np.empty(len(weights))
        for part in parts:
            values = controls_at(part)
            leverages = weights[part] * np.vecdot(values, values)
            of_fit = np.vecdot(values @ covariance, values) if is_weighted else leverages
            kept[part] = 1 - 2 * leverages + of_fit
        return np.maximum(kept, 1e-6)


def _sum_by_block(
    x: np.ndarray, y: np.ndarray, blocks: np.ndarray, step: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield up to `step` blocks' numbers, and sums of their products. A block may come in parts."""
    if len(blocks) * x.shape[1] * y.shape[1] < _LONG_BLOCK * (blocks[-1] + 1):
        for part in batches(0, len(blocks), step):
            numbers, starts = np.unique(blocks[part], return_index=True)
            products = np.einsum("ti,tj->tij", x[part], y[part])
            if len(starts) < len(products):
                products = np.add.reduceat(products, starts)
            yield numbers, products
        return
    numbers, starts = np.unique(blocks, return_index=True)
    spans = [slice(*ends) for ends in pairwise([*starts, len(blocks)])]
    for part in batches(0, len(spans), step):
        yield numbers[part], np.array([x[span].T @ y[span] for span in spans[part]])
