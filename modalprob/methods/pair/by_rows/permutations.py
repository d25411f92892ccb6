"""Test what the rows' side information explains, by giving it to other rows.

What the controls leave of the side information is permuted, and regressed on them again (ter Braak
and te Beest, 2022). That is exact if it has nothing to do with the rows. But a variable that picks
out heavy or noisy rows, as their depth does, explains more by chance. Such a one must also pass by
a studentised statistic: its inertia over what its own rows would give if they shared nothing. That
has less power, and so is not used for all.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ....core.arrays import batch_counts, ratio
from ....inference.flips import DRAWS_PER_STEP, FLOOR_DRAWS, FLOOR_QUANTILE, Null
from ....solvers.linear_maps import DenseMap, LabelMap
from ....solvers.whitening import square_whiteners
from .exchanges import Exchanges
from .units import SampledRows

_CELLS_PER_STEP = 2**22
_ROUNDING = 1e-9
# Of a row's variance, at least this share is taken to be left by the controls.
_LEAST_LEFT = 0.05
# Features pick out heavy rows, or noisy ones, if they lean on them more than these shares of the
# draws do, and by this factor. Real modes add to the residuals, so noise needs more evidence.
_HEAVY, _NOISY, _LEAST_EXCESS = 0.8, 0.998, 1.05
# That takes this many draws, or fewer where they would pass so many values.
_NOISE_DRAWS, _FEWEST_NOISE_DRAWS, _MOST_NOISE_VALUES = 1000, 100, 2**22

# From what some features explain, and what their rows would by chance, over (draw, feature,
# feature): the inertia that is tested, and its part of the second.
_Statistic = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True, eq=False)
class RowPermutations(Null):
    """The statistic is an inertia over what all the side information leaves, as in vegan."""

    rows: SampledRows

    def exceedances(self, rank: int, n_draws: int) -> Iterator[np.ndarray]:
        """See `Null`. The earlier modes are held fixed, as further controls."""
        return self._exceedances(rank, n_draws, _of_first_mode)

    def overall_exceedances(self, n_draws: int) -> Iterator[np.ndarray]:
        """Yield, in batches, whether each draw explains as much with all its features."""
        return self._exceedances(0, n_draws, _of_all_modes)

    def noise_floor(self) -> float:
        """See `Null`."""
        explained = np.concatenate([*map(self._explained, self._draw(0, FLOOR_DRAWS, self.rng))])
        first = np.linalg.eigvalsh(explained)[:, -1].clip(0)
        return float(np.sqrt(np.quantile(first, FLOOR_QUANTILE)))

    @cached_property
    def exchanges(self) -> Exchanges:
        """The ways in which the side information is given to other rows."""
        return Exchanges(self.rows, self._vectors / self._roots)

    def _exceedances(self, rank: int, n_draws: int, statistic: _Statistic) -> Iterator[np.ndarray]:
        total, variances = self._left_after(rank)

        def ratios(vectors: np.ndarray) -> np.ndarray:
            explained = self._explained(vectors)
            inertia, own = statistic(explained, vectors.mT * variances @ vectors)
            residual = np.maximum(total - _traces(explained), _ROUNDING * total)
            return np.stack([ratio(inertia, residual), ratio(inertia, own)])

        observed = (
            ratios(self._vectors[None, :, rank:]) * (1 - 1e-6) * (self.fit.sigma[rank] > 1e-7)
        )
        is_studentised = self._picks_out_rows(rank)
        for drawn in self._draw(rank, n_draws, self.rng):
            plain, studentised = ratios(drawn) >= observed
            yield plain | (studentised & is_studentised)

    def _picks_out_rows(self, rank: int) -> bool:
        """Say whether any later feature leans on heavy rows, or on those with large residuals."""
        vectors, (_, variances) = self._vectors[:, rank:], self._left_after(self._vectors.shape[1])
        sizes = np.stack([self._roots[:, 0] ** 2, variances])[:, None, None]

        def leanings(vectors: np.ndarray) -> np.ndarray:
            return np.linalg.eigvalsh(vectors.mT * sizes @ vectors)[..., -1]

        n_draws = np.clip(_MOST_NOISE_VALUES // vectors.size, _FEWEST_NOISE_DRAWS, _NOISE_DRAWS)
        rng = np.random.default_rng(0)  # the choice of test must not depend on the seed
        drawn = np.hstack([*map(leanings, self._draw(rank, n_draws, rng))])
        shares = np.mean(drawn * _LEAST_EXCESS < leanings(vectors[None]), axis=1)
        return bool((shares > [_HEAVY, _NOISY]).any())

    def _draw(self, rank: int, n_draws: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Yield orthonormal vectors over (draw, row, feature), free of all that is held fixed."""
        table, x = self.rows.table, self.rows.table.spaces[0]
        earlier, later = self._vectors[:, :rank], self._vectors[:, rank:] / self._roots
        size = _CELLS_PER_STEP // (max(self.rows.crosstab.table.shape) * later.shape[1])
        for count in batch_counts(n_draws, min(size, DRAWS_PER_STEP)):
            drawn = np.zeros((len(x.alphabet), count * later.shape[1]))
            drawn[x.support] = self.exchanges.draw(later, count, rng).reshape(len(later), -1)
            left = self._roots * table.regression.residuals(drawn)[x.support]
            vectors = _by_draw(left - earlier @ (earlier.T @ left), count)
            yield vectors @ square_whiteners(vectors.mT @ vectors)

    def _explained(self, vectors: np.ndarray) -> np.ndarray:
        """Return the table's inertia along each draw's vectors, over (draw, feature, feature)."""
        images = _by_draw(self._matrix.backward(np.hstack([*vectors])), len(vectors))
        return images.mT @ images

    def _left_after(self, rank: int) -> tuple[float, np.ndarray]:
        """Return the inertia that the first modes leave, and the variance of each row's noise."""
        earlier, squares = self._vectors[:, :rank], self._matrix.inertias()[0]
        if rank:
            images = self._matrix.backward(earlier)
            change = earlier @ (images.T @ images) - 2 * self._matrix.forward(images)
            squares = (squares + np.sum(earlier * change, axis=1)).clip(0)
        left = 1 - self.rows.table.regression.leverages() - np.sum(earlier**2, axis=1)
        return float(squares.sum()), squares / np.maximum(left, _LEAST_LEFT)

    @cached_property
    def _matrix(self) -> LabelMap:
        """What the controls leave of the table, along any side information of its columns."""
        (_, y), remainder = self.rows.recipe.spaces(self.rows.table), self.rows.table.remainder
        return remainder if y.mix is None else DenseMap(remainder.forward(y.on_labels()))

    @cached_property
    def _vectors(self) -> np.ndarray:
        """√Q·f for all modes of the side information, however many the fit has kept."""
        vectors = self.rows.recipe.spaces(self.rows.table)[0].on_labels()
        return vectors @ np.linalg.eigh(self._explained(vectors[None])[0])[1][:, ::-1]

    @cached_property
    def _roots(self) -> np.ndarray:
        x = self.rows.table.spaces[0]
        return x.root[x.support]


def _of_first_mode(explained: np.ndarray, by_chance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    inertias, axes = np.linalg.eigh(explained)
    return inertias[:, -1], np.einsum("di,dij,dj->d", axes[..., -1], by_chance, axes[..., -1])


def _of_all_modes(explained: np.ndarray, by_chance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return _traces(explained), _traces(by_chance)


def _traces(matrices: np.ndarray) -> np.ndarray:
    return np.trace(matrices, axis1=1, axis2=2)


def _by_draw(columns: np.ndarray, n_draws: int) -> np.ndarray:
    """Put each draw's columns, which lie side by side, on an axis of their own."""
    return columns.reshape(len(columns), n_draws, -1).swapaxes(0, 1)
