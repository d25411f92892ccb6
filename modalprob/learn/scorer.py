"""A recommender's arithmetic, on positions instead of labels."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from ..core.arguments import as_integer
from ..core.arrays import ratio
from ..core.blas import single_threaded_blas
from ..core.deferred import kernels, sparse
from ..core.options import check_dense, n_threads
from ..labels.alphabet import POOL_LABEL, Alphabet
from ..methods.pair.fit import ModesFit

Score = Literal["conditional", "attribute"]

_FEWER_USERS = "Ask for fewer users at a time"


@dataclass(frozen=True, eq=False)
class Scorer:
    """Scores as ``(1, taste) @ (baseline, slopes)``. A history is a sparse row over the items."""

    fit: ModesFit
    score: Score
    taper: bool

    @property
    def users(self) -> Alphabet:
        """The users."""
        return self.fit.alphabets[0]

    @property
    def items(self) -> Alphabet:
        """The items."""
        return self.fit.alphabets[1]

    @cached_property
    def offered(self) -> np.ndarray:
        """The items to recommend from: all but the pool of rare ones and the missing label."""
        placeholders = [self.items.position_of_missing]
        if self.items.pooled is not None:
            placeholders.append(self.items.labels.get_loc(POOL_LABEL))
        return np.setdiff1d(np.arange(len(self.items)), placeholders)

    def histories(self, users: np.ndarray) -> sparse.csr_array:
        """Return these users' records. Position −1 has none."""
        n_cells = int(np.diff(self._records.indptr)[users].sum())
        check_dense("The users' records", (n_cells,), _FEWER_USERS)
        return self._records[users]

    def top(
        self, histories: sparse.csr_array, n: int, candidates: np.ndarray, include_seen: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each history's best items and their scores, or −1 and NaN past the last."""
        check_dense("The tastes", (2, histories.shape[0], self.fit.n_modes), _FEWER_USERS)
        sizes = histories.sum(axis=1)[:, None]
        tastes = np.hstack([np.ones_like(sizes), ratio(histories @ self._centred, sizes)])
        if self.score == "attribute":
            tastes[sizes[:, 0] == 0] = np.nan  # all items would tie
        barred = sparse.csr_array(histories.shape) if include_seen else histories
        return _top_items(tastes, self._coefficients, barred, candidates, n)

    def similar(self, item: int, n: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the other items that have the largest cosines with one, and those cosines."""
        others, none = self.offered[self.offered != item], sparse.csr_array((1, len(self.items)))
        best, cosines = _top_items(self._directions[[item]], self._directions, none, others, n)
        return best[0], cosines[0]

    def parts(self, history: sparse.csr_array, item: int) -> tuple[np.ndarray, float]:
        """Return what each cell of one history adds to an item's score, and the baseline."""
        baseline, *slopes = self._coefficients[item]
        shares = history.data / history.sum()
        return shares * (self._centred[history.indices] @ slopes), float(baseline)

    @cached_property
    def _records(self) -> sparse.csr_array:
        table = self.fit.require_joint("A recommender").table
        return table.resized((table.shape[0] + 1, table.shape[1])).to_scipy()

    @cached_property
    def _centred(self) -> np.ndarray:
        items = self.fit.sides[1]
        return items.features - items.marginal @ items.features

    @cached_property
    def _coefficients(self) -> np.ndarray:
        items, k = self.fit.sides[1], self.fit.n_modes
        slopes = items.features * (1 - self.taper * np.arange(k) / k)
        if self.score == "attribute":
            return np.column_stack([np.zeros(len(self.items)), slopes])
        return np.column_stack([items.marginal, items.metric[:, None] * slopes])

    @cached_property
    def _directions(self) -> np.ndarray:
        points = self.fit.sides[1].features * self.fit.sigma
        return ratio(points, np.linalg.norm(points, axis=1, keepdims=True))


def _top_items(
    left: np.ndarray, right: np.ndarray, barred: sparse.csr_array, candidates: np.ndarray, n: int
) -> tuple[np.ndarray, np.ndarray]:
    check_dense("The lists", (3, len(left), as_integer("n", n)), "Ask for fewer users or items")
    if len(candidates) < len(right):
        right, barred = right[candidates], barred[:, candidates]
    barred = barred.sorted_indices()
    cells = barred.indptr.astype(np.int64), barred.indices.astype(np.int32)
    with single_threaded_blas():
        best, scores = kernels.ranking.top_products(left, right, cells, n, n_threads())
    scores[best < 0] = np.nan
    return np.append(candidates, -1)[best], scores
