"""The CDMs of all pairs of variables as one block matrix, and its two decompositions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import runs
from ...core.blas import single_threaded_blas
from ...core.deferred import sparse
from ...fit.spaces import Space
from ...solvers.noise import SamplingNoise
from ...solvers.operators import SparseOperator
from ...solvers.solve import Decomposition, Report, Settings, solve
from ...sums.burt import Burt

# A pair's σ come from its dense Gram matrix if its CDM has at most this many cells.
_MOST_DENSE_CELLS = 10**6


class PairMode(NamedTuple):
    """One mode of one pair of variables, with its unit vectors."""

    sigma: float
    pair: tuple[int, int]
    vectors: tuple[np.ndarray, np.ndarray]
    report: Report
    is_rough: bool


@dataclass(frozen=True, eq=False)
class Blocks:
    """``matrix - outer(root, root)`` has a pair's CDM in each block; `places` are the blocks."""

    matrix: sparse.csr_array
    root: np.ndarray
    places: list[slice]
    ranks: list[int]

    @classmethod
    def of(cls, burt: Burt, positions: Sequence[int], spaces: Sequence[Space]) -> Blocks:
        """Whiten the Burt matrix, for the variables at these positions."""
        whiteners = [sparse.coo_array(space.whitener) for space in spaces]
        blocks = sparse.block_diag(whiteners, "coo")
        rows = np.r_[tuple(burt.columns[i] for i in positions)][blocks.row]
        shape = burt.moments.shape[0], blocks.shape[1]
        whitener = sparse.csr_array((blocks.data, (rows, blocks.col)), shape)
        means, places = burt.sums / burt.total, runs(block.shape[1] for block in whiteners)
        matrix = (whitener.T @ burt.moments @ whitener).tocsr()
        return cls(matrix, means @ whitener, places, [space.rank for space in spaces])

    def squared_norms(self) -> np.ndarray:
        """Return the sum of the squares of each CDM, over (variable, variable)."""
        size, widths = len(self.root), [rows.stop - rows.start for rows in self.places]
        owners, shape = np.repeat(np.arange(len(widths)), widths), (size, len(widths))
        ones, roots = (
            sparse.csr_array((values, owners, np.arange(size + 1)), shape)
            for values in (np.ones(size), self.root)
        )
        squares = ones.T @ (self.matrix.power(2) @ ones) - 2 * roots.T @ (self.matrix @ roots)
        masses = self.root**2 @ ones
        return (squares.toarray() + np.outer(masses, masses)).clip(0)

    def trace(self) -> float:
        """Return the sum of all eigenvalues."""
        return float(self.matrix.trace() - self.root @ self.root)

    def to_dense(self) -> np.ndarray:
        """Return the whole matrix."""
        return self.matrix.toarray() - np.outer(self.root, self.root)

    def reduced(self, scorings: np.ndarray, is_ordinal: Sequence[bool]) -> Blocks:
        """Keep one coordinate of each ordinal variable, which is its scoring."""
        mix = sparse.csr_array(scorings)
        widths = np.where(is_ordinal, 1, [rows.stop - rows.start for rows in self.places])
        places = runs(widths)
        varies = [bool(scorings[:, columns].any()) for columns in places]
        ranks = np.where(is_ordinal, varies, self.ranks).tolist()
        return Blocks((mix.T @ self.matrix @ mix).tocsr(), self.root @ mix, places, ranks)

    def joint_modes(self, n_modes: int, settings: Settings, n: float | None) -> Decomposition:
        """Return the top eigenvalues and vectors of the whole matrix. `n` is the sample size."""

        def noise() -> SamplingNoise:  # independent variables leave only the identity
            norms, ones = self.squared_norms(), np.ones(sum(self.ranks))
            return SamplingNoise(
                norms.sum() - norms.trace(), (ones, ones), n or self.matrix.nnz, centre=1
            )

        operator = SparseOperator(self.matrix, (self.root, self.root))
        return solve(operator, n_modes, settings, noise=noise)

    def most_by_pair(self, per_pair: int) -> np.ndarray:
        """Return how many modes each pair can give, over (first, second)."""
        return np.triu(np.minimum.outer(self.ranks, self.ranks).clip(max=per_pair), 1)

    def pair_modes(self, n_modes: int, per_pair: int, settings: Settings) -> list[PairMode]:
        """Return the strongest modes over all pairs. Vectors are found for those pairs alone."""
        most = self.most_by_pair(min(per_pair, n_modes))
        candidates: list[tuple[float, int, int]] = []
        with single_threaded_blas():  # the matrices are small
            for a in np.flatnonzero(most.any(axis=1)).tolist():
                strip = self.matrix[self.places[a]].tocsc()
                for b in np.flatnonzero(most[a]).tolist():
                    sigma = self._screen(strip[:, self.places[b]], a, b, most[a, b], settings)
                    candidates += [(-round(value, 12), a, b) for value in sigma]
            winners = Counter((a, b) for _, a, b in sorted(candidates)[:n_modes])
            found = [m for (a, b), k in winners.items() for m in self._modes(a, b, k, settings)]
        return sorted(found, key=lambda mode: -round(mode.sigma, 12))

    def _roots(self, a: int, b: int) -> tuple[np.ndarray, np.ndarray]:
        return self.root[self.places[a]], self.root[self.places[b]]

    def _screen(self, block: Any, a: int, b: int, k: int, settings: Settings) -> np.ndarray:
        """Estimate σ quickly, only to rank the pairs. Those that win are then solved."""
        if block.shape[0] * block.shape[1] > _MOST_DENSE_CELLS:
            return solve(SparseOperator(block, self._roots(a, b)), k, settings).sigma
        cdm = block.toarray() - np.outer(*self._roots(a, b))
        gram = cdm @ cdm.T if cdm.shape[0] < cdm.shape[1] else cdm.T @ cdm
        return np.sqrt(np.linalg.eigvalsh(gram)[: -k - 1 : -1].clip(0))

    def _modes(self, a: int, b: int, k: int, settings: Settings) -> list[PairMode]:
        operator = SparseOperator(self.matrix[self.places[a], self.places[b]], self._roots(a, b))
        sigma, (left, right), _, report, rough = solve(operator, k, settings)
        return [
            PairMode(sigma[i], (a, b), (left[:, i], right[:, i]), report, rough[i])
            for i in range(k)
        ]
