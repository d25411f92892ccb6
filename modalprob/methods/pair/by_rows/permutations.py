"""Test what the rows' side information explains, by giving it to other rows.

What the controls leave of the side information is permuted, and regressed on them again. That holds
its level when the rows' totals are uneven, where permuting the table's residuals does not (ter
Braak and te Beest, 2022).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ....core.arrays import batch_counts
from ....inference.flips import DRAWS_PER_STEP, FLOOR_DRAWS, FLOOR_QUANTILE, Null
from ....solvers.whitening import square_whiteners
from .exchanges import Exchanges
from .units import SampledRows

_CELLS_PER_STEP = 2**22
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class RowPermutations(Null):
    """A mode's statistic is its inertia over what all the side information leaves, as in vegan."""

    rows: SampledRows

    def exceedances(self, rank: int, n_draws: int) -> Iterator[np.ndarray]:
        """See `Null`. The earlier modes are held fixed, as further controls."""
        observed = self._inertias[rank:]
        total = max(self._total - self._inertias[:rank].sum(), 0)
        for drawn in self._draw(rank, n_draws):
            # The two ratios are multiplied out, since nothing may be left over.
            as_drawn = drawn[:, 0] * (total - observed.sum())
            yield as_drawn >= observed[0] * (total - drawn.sum(axis=1)) - _ROUNDING * total**2

    @property
    def constrained_inertia(self) -> float:
        """Σσ² over all the modes of the side information."""
        return float(self._inertias.sum())

    def overall_exceedances(self, n_draws: int) -> Iterator[np.ndarray]:
        """Yield, in batches, whether each draw explains as much of the inertia."""
        for drawn in self._draw(0, n_draws):
            yield drawn.sum(axis=1) >= self.constrained_inertia - _ROUNDING * self._total

    def noise_floor(self) -> float:
        """See `Null`."""
        first = np.concatenate([drawn[:, 0] for drawn in self._draw(0, FLOOR_DRAWS)])
        return float(np.sqrt(np.quantile(first, FLOOR_QUANTILE)))

    def _draw(self, rank: int, n_draws: int) -> Iterator[np.ndarray]:
        """Yield the inertias of each draw's modes, over (draw, mode)."""
        table, features = self.rows.table, self._features
        x, earlier, later = table.spaces[0], features[:, :rank], features[:, rank:]
        size = _CELLS_PER_STEP // (max(self.rows.crosstab.table.shape) * later.shape[1])
        for count in batch_counts(n_draws, min(size, DRAWS_PER_STEP)):
            drawn = np.zeros((len(features), count, later.shape[1]))
            drawn[x.support] = self.exchanges.draw(later[x.support], count, self.rng)
            left = table.regression.residuals(drawn.reshape(len(features), -1))
            left -= earlier @ ((x.root**2 * earlier).T @ left)
            vectors = (x.root * left)[x.support]
            own, images = (_grams(v, count) for v in (vectors, self._onto_columns(vectors)))
            whiteners = square_whiteners(own)
            yield np.linalg.eigvalsh(whiteners.mT @ images @ whiteners)[:, ::-1].clip(0)

    @cached_property
    def exchanges(self) -> Exchanges:
        """The ways in which the side information is given to other rows."""
        return Exchanges(self.rows, self._features[self.rows.table.spaces[0].support])

    def _onto_columns(self, vectors: np.ndarray) -> np.ndarray:
        """Apply the table to vectors that are free of the controls, which it then need not be."""
        images = self.rows.table.centred.backward(vectors)
        return images if self._column_features is None else self._column_features.T @ images

    @cached_property
    def _column_features(self) -> np.ndarray | None:
        _, y = self.rows.recipe.spaces(self.rows.table)
        return None if y.mix is None else y.on_labels()

    @cached_property
    def _total(self) -> float:
        remainder = self.rows.table.remainder
        if self._column_features is None:
            return float(remainder.inertias()[0].sum())
        return float(np.sum(remainder.forward(self._column_features) ** 2))

    @cached_property
    def _modes(self) -> tuple[np.ndarray, np.ndarray]:
        """All features of the side information, with their inertias, whatever the fit has kept."""
        x, _ = self.rows.recipe.spaces(self.rows.table)
        images = self._onto_columns(x.on_labels())
        inertias, axes = np.linalg.eigh(images.T @ images)
        return x.mix @ axes[:, ::-1], inertias[::-1].clip(0)

    @property
    def _features(self) -> np.ndarray:
        return self._modes[0]

    @property
    def _inertias(self) -> np.ndarray:
        return self._modes[1]


def _grams(columns: np.ndarray, n_draws: int) -> np.ndarray:
    """Multiply each draw's columns, which lie side by side, with themselves."""
    by_draw = columns.reshape(len(columns), n_draws, -1).swapaxes(0, 1)
    return by_draw.mT @ by_draw
