"""The null distribution of one cell's σ₁: x and y are independent, given the controls."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, pairwise
from typing import ClassVar, Self

import numpy as np

from modalprob_kernels.threads import batches

from ...core.arrays import ratio
from ...core.deferred import kernels
from ...core.options import check_dense
from ...solvers.whitening import square_whiteners
from ..features.orthonormal import CellFeatures, Group, singular_values
from .exchanges import draw_donors
from .weights import factors_of_levels

# A kernel cannot be interrupted, so one call visits only about this many records.
_RECORDS_PER_CALL = 2**22
# Exchanges are whitened together, in batches of this many numbers.
_EXCHANGED_AT_ONCE = 2**16
# With this many products in a block, one BLAS call for each block is faster.
_LONG_BLOCK = 2**11
# A group's mean keeps at least this share of its variance, unless the controls remove it whole.
_LEAST_KEPT = 0.05
# Flips need this many records in each combination, if a side has so few features, and each has a
# level with under this part of an even share.
_FEWEST_EXPECTED, _FEW_FEATURES, _UNEVEN = 10, 2, 0.75


@dataclass
class CellNull:
    """Randomises blocks of one cell's complete `records`, in arrays of about `room` numbers.

    A shuffle would separate y from its controls, or from weights that vary. Such a cell
    `is_flipped`: each block's products of residuals get a random sign, which keeps their variances.
    With `groups`, which are codes of the whole series, each group is one step.
    """

    features: CellFeatures
    cell: int
    records: np.ndarray
    stride: int
    room: int
    is_flipped: bool
    seed: int
    groups: np.ndarray | None = None

    # Independent steps may share signs. This many give the same floor as one for each step.
    most_signs: ClassVar[float] = 4096

    def __post_init__(self) -> None:
        if self.groups is None:
            self.steps = self.records // self.stride
        else:
            self.records = self.records[np.argsort(self.groups[self.records], kind="stable")]
            self.steps, self.stride, self.is_flipped = self.groups[self.records], 1, True
        weights = self.features.functions.weights
        self._weights = weights[self.cell % len(weights)].take(self.records)

    @cached_property
    def occupied_steps(self) -> np.ndarray:
        """Each record's step, counting only the steps that have a record."""
        return np.cumsum(np.diff(self.steps, prepend=self.steps[0]) > 0)

    def singly(self) -> Self:
        """Return the null under which each record, or each group, is independent of all others."""
        is_flipped = bool(self.features.functions.controls or np.ptp(self._weights))
        return replace(self, stride=1, is_flipped=is_flipped)

    def shuffle(self, blocks: np.ndarray, orders: np.ndarray) -> np.ndarray:
        """Return σ₁ for each order of the blocks. `blocks` numbers each record's, rising."""
        x_firsts, x_curves, n_x = self._functions_of_x()
        y = self.features.functions.sides[1].at(self.cell, self.records)
        y_coef = self.features.coefficients(self.cell, Group.Y)
        starts = np.append(0, np.cumsum(np.bincount(blocks)))
        n_y = y_coef.shape[1]
        step = max(min(self.room // (n_x * n_y), _RECORDS_PER_CALL // len(blocks)), 1)
        sigma = np.empty(len(orders))
        for draws in batches(0, len(orders), step):
            sums = np.zeros((draws.stop - draws.start, n_x, n_y))
            kernels.moments.sum_shuffled_products(
                x_firsts, x_curves, *y, self._weights, starts, orders[draws], sums
            )
            half = (sums.reshape(-1, n_y) @ y_coef.T).reshape(len(sums), n_x, -1)
            sigma[draws] = singular_values(self._whiten_x(half))[:, 0]
        return sigma

    def flip(self, blocks: np.ndarray, signs: np.ndarray) -> np.ndarray:
        """Return σ₁ for each row of the blocks' signs. `blocks` numbers each record's, rising.

        If there are fewer signs than blocks, neighbours share one.
        Flips miss the variance of a combination that is absent by chance, which matters where a
        few blocks hold a level. There each draw is raised to the draw of the same rank among
        exchanges of y between the blocks. So p-values and floors are the larger of the two.
        """
        sigma = self._flip(blocks * signs.shape[1] // max(blocks[-1] + 1, signs.shape[1]), signs)
        if self._needs_exchange:
            donors = draw_donors(blocks, len(signs), np.random.default_rng(self.seed))
            ranks = np.argsort(sigma)
            sigma[ranks] = np.maximum(sigma[ranks], np.sort(self._exchange(donors)))
        return sigma

    @cached_property
    def _needs_exchange(self) -> bool:
        """Whether there are groups, or a few combinations of rare levels make the variance."""
        fewest_features = self.features.ranks[self.cell, [Group.X, Group.Y]].min()
        if self.groups is not None or fewest_features > _FEW_FEATURES:
            return self.groups is not None
        functions = self.features.functions.sides[:2]
        sides = [side.at(self.cell, self.records) for side in functions]
        counts = [np.unique_counts(firsts).counts for firsts, curves in sides if not len(curves)]
        # A line may have a long tail, which acts as a rare level. Splines trim theirs.
        n_lines = sum(int(side.degrees[self.cell % len(side.degrees)] == 1) for side in functions)
        shares = [c.min() / c.sum() for c in counts if c.min() < _UNEVEN * c.mean()]
        is_uneven = bool(shares) and len(shares) + n_lines == 2
        return is_uneven and len(self.records) * math.prod(shares) / 2**n_lines < _FEWEST_EXPECTED

    def _functions_of_x(self) -> tuple[np.ndarray, np.ndarray, int]:
        """Return x's functions at the records, and their number."""
        side = self.features.functions.sides[0]
        return *side.at(self.cell, self.records), side.size

    def _whiten_x(self, sums: np.ndarray) -> np.ndarray:
        """Turn sums over x's functions into sums over its features."""
        return self.features.coefficients(self.cell, Group.X) @ sums

    def _exchange(self, draws: Iterable[np.ndarray]) -> np.ndarray:
        """Return σ₁ for each draw of the records that give the others their y."""
        if not (self.features.functions.controls or np.ptp(self._weights)):
            singly = np.arange(len(self.records))
            return np.concatenate([self.shuffle(singly, donors[None]) for donors in draws])
        (x, y), factors, found = self._evaluate(), self._y_factors, []
        rest, draws = self._weights / factors, iter(draws)
        step = max(min(self.room, _EXCHANGED_AT_ONCE) // (x.size + y.size), 1)
        while donors := list(islice(draws, step)):
            weights = (rest * factors[donors if np.ptp(factors) else None])[..., None]
            products = (_whitened(x, weights) * weights).mT @ _whitened(y[donors], weights)
            found.append(singular_values(products)[:, 0])
        return np.concatenate(found)

    @cached_property
    def _y_factors(self) -> np.ndarray:
        """The part of each record's weight that goes with its y."""
        levels = np.unique(self._y_levels(), return_inverse=True)[1]
        return factors_of_levels(levels, self._weights)[levels]

    def _y_levels(self) -> np.ndarray:
        """Return each record's level of y, or its piece of a spline."""
        return self.features.functions.sides[1].at(self.cell, self.records)[0]

    def _flip(self, blocks: np.ndarray, signs: np.ndarray) -> np.ndarray:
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
        (x, y), records, weights = self._evaluate(), self.records, self._weights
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

    def _evaluate(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the features of x and y. Groups' means get back what regression took of them."""
        features, cell, records = self.features, self.cell, self.records
        sides = [Group.X, Group.Y, *[Group.CONTROLS] * (self.groups is not None)]
        shape = 2 + self._needs_exchange, len(records), int(features.ranks[cell, sides].sum())
        check_dense("Flipping signs", shape, "Use smaller bases or shorter series")
        x, y, *controls = (features.evaluate(cell, side, records) for side in sides)
        if controls:
            own, weights = self.occupied_steps, self._weights[:, None]
            starts = np.flatnonzero(np.diff(own, prepend=-1))
            masses = np.add.reduceat(weights, starts)
            sums = np.add.reduceat(weights * controls[0], starts)
            kept = 1 - np.sum(sums**2, axis=1, keepdims=True) / masses
            gains = kept.clip(_LEAST_KEPT) ** -0.25 - 1  # for each side, so half of the root
            for side in x, y:
                side += (gains * np.add.reduceat(weights * side, starts) / masses)[own]
        return x, y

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


def _whitened(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return columns of the same span, centred and orthonormal under each draw's weights."""
    centred = values - weights.mT @ values / weights.sum(axis=1, keepdims=True)
    return centred @ square_whiteners((centred * weights).mT @ centred)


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
