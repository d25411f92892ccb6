"""Count the free modes of overdispersed counts, by flipping the sign of each cell's residual.

Without a further mode the cells are independent, and each may vary as much as it likes. A column
that varies a lot then makes a strong mode by itself, and moves the rows' totals, and so all other
columns. Scaling rows and columns does not change the rank. So the test is of the table in which all
vary alike, after Landa, Zhang and Kluger (2022), whose centring is then led by the steady columns.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ....core.arrays import batch_counts, ratio
from ....core.deferred import scipy
from ....core.messages import listing, plural
from ....core.options import check_dense, fits_dense
from ....inference.flips import DRAWS_PER_STEP, FLOOR_DRAWS, FLOOR_QUANTILE, Null, spectral_norms
from ....solvers.linear_maps import DenseMap
from ....solvers.solve import Settings, solve_map
from ....sums.table import Table
from ..rows.table import RowTable
from ..whole import ZERO_SIGMA, unit_vectors
from .units import SampledRows

MOST_CELLS = 50_000_000
_COPIES = 6
# The norms of a table with more cells than this lie close together. Once so many have been drawn,
# the rest are spared for a mode that is this many standard deviations above them.
_COSTLY_CELLS, _PILOT_DRAWS, _OUT_OF_REACH = 100_000, 20, 8
_CELLS_PER_STEP = 2**21
# Up to this many rows or columns, a norm comes from all eigenvalues. Past it, from Lanczos.
_MOST_FOR_EIGENVALUES = 150
_BALANCING_SWEEPS = 4
# A row or column with less of its variance left than this has none, and is not scaled up.
_LEAST_LEFT = 1e-6
# A mode of the fit is among the real patterns if this share of it lies in their span. That
# has a few patterns to spare, since those of like strength mix.
_LEAST_SHARED, _SPARE_PATTERNS = 0.25, 2


class Residuals(NamedTuple):
    """A dense table of `cells` less their means.

    Dividing by a row's total has taken out its `directions`, a unit vector along the row's fitted
    profile. The controls have taken the rows' `leverages`. `row_scale` has the rows' factors.
    """

    cells: np.ndarray
    directions: np.ndarray
    leverages: np.ndarray
    row_scale: np.ndarray

    @classmethod
    def of(cls, table: RowTable, n_sweeps: int = 0) -> Self:
        """In each sweep, scale the columns and then the rows to equal variance, and recentre."""
        cells, removed = table.remainder.to_dense(), table.regression.unit_vectors()
        directions, row_scale = _unit_rows(_fitted_profiles(table, cells)), np.ones(len(cells))
        thin_rows, thin_columns = _thin_labels(table.counts)
        for _ in range(n_sweeps):
            squares = np.einsum("ij,ij->j", cells, cells)
            cells *= (scale := _scale(squares, np.mean(directions**2, axis=0), thin_columns))
            directions = _unit_rows(directions * scale)
            cells -= np.sum(cells * directions, axis=1, keepdims=True) * directions
            scale = _scale(
                np.einsum("ij,ij->i", cells, cells), np.sum(removed**2, axis=1), thin_rows
            )
            cells *= scale[:, None]
            removed, row_scale = np.linalg.qr(removed * scale[:, None])[0], row_scale * scale
            cells -= removed @ (removed.T @ cells)
        return cls(cells, directions, np.sum(removed**2, axis=1), row_scale)

    def after(self, sigma: np.ndarray, u: np.ndarray, v: np.ndarray) -> np.ndarray:
        """Take out some modes, and give each cell back the variance that fitting has taken."""
        cells = (self.cells - u * sigma @ v.T).astype(np.float32)
        cells *= _restoring(self.leverages + np.sum(u**2, axis=1))[:, None]
        cells *= _restoring(self.directions**2 + np.sum(v**2, axis=1))
        return cells


def _fitted_profiles(table: RowTable, remainder: np.ndarray) -> np.ndarray:
    """Return the profile that each row is expected to have, on the CDM's scale; or one for all."""
    x, y = table.spaces
    profiles = np.sqrt(y.marginal[None, y.support])
    if table.batch is not None and table.batch_profiles is not None:
        profiles = np.sqrt(table.batch_profiles[:, y.support])[table.batch.values[x.support]]
    if table.remainder is table.centred:
        return profiles
    return profiles + (table.centred.to_dense() - remainder) / x.root[x.support]


@dataclass(frozen=True, eq=False)
class CellFlips(Null):
    """Rows of one group share their sign in each column."""

    rows: SampledRows
    # For each mode that was drawn for, a norm that none of its draws reaches.
    _highest: list[float] = field(default_factory=list, init=False)

    def exceedances(self, rank: int, n_draws: int) -> Iterator[np.ndarray]:
        """See `Null`. A mode that beats every draw of an earlier one needs none of its own."""
        if self.fit.sigma[rank] < 1e-7:
            yield np.ones(n_draws, bool)
            return
        residuals, sigma, u, v = self._tested
        if self._highest and sigma[rank] > self._highest[-1]:
            yield np.zeros(n_draws, bool)
            return
        cells, drawn = residuals.after(sigma[:rank], u[:, :rank], v[:, :rank]), np.zeros(0)
        for norms in self._norms(cells, n_draws):
            drawn = np.append(drawn, norms)
            yield norms >= sigma[rank] * (1 - 1e-4)
            is_costly = cells.size > _COSTLY_CELLS and len(drawn) >= _PILOT_DRAWS
            if is_costly and sigma[rank] > (reach := drawn.mean() + _OUT_OF_REACH * drawn.std()):
                self._highest.append(reach)
                yield np.zeros(n_draws - len(drawn), bool)
                return
        self._highest.append(drawn.max())

    def noise_floor(self) -> float:
        """See `Null`. It is of the table as it was fitted, without the scaling.

        Past the limit of size, it is a bound from the longest row and the longest column.
        """
        table = self.rows.table
        n_rows, n_columns = table.remainder.shape
        if n_rows * n_columns > MOST_CELLS or not fits_dense(_COPIES, n_rows, n_columns):
            return min(float(sum(np.sqrt(own.max()) for own in table.remainder.inertias())), 1.0)
        cells = Residuals.of(table).after(
            np.zeros(0), np.zeros((n_rows, 0)), np.zeros((n_columns, 0))
        )
        n_draws = FLOOR_DRAWS if cells.size <= _COSTLY_CELLS else _PILOT_DRAWS
        norms = np.concatenate(list(self._norms(cells, n_draws)))
        return min(float(np.quantile(norms, FLOOR_QUANTILE)), 1.0)

    def doubt(self, n_real: int) -> str | None:
        """See `Null`."""
        if not n_real:
            return None
        residuals, _, u, _ = self._tested
        side, _ = self.rows.in_fitted_order(self.fit.sides)
        own = unit_vectors(side)[:, :n_real] * residuals.row_scale[:, None]
        shared = np.sum((u[:, : n_real + _SPARE_PATTERNS].T @ own) ** 2, axis=0) / np.sum(
            own**2, axis=0
        )
        if not len(apart := np.flatnonzero(shared < _LEAST_SHARED) + 1):
            return None
        return (
            f"The table has {plural(n_real, 'real pattern')}, but mode {listing(apart, 10)} of the "
            "fit is not among them, and may be only the noise of a few labels. Look at its "
            "contributions, and try regularize= or min_count=."
        )

    @cached_property
    def _column_features(self) -> np.ndarray | None:
        _, y = self.rows.recipe.spaces(self.rows.table)
        return None if y.mix is None else y.on_labels()

    @cached_property
    def _tested(self) -> tuple[Residuals, np.ndarray, np.ndarray, np.ndarray]:
        """The table that is tested, and its modes. Side information rules out any scaling."""
        table = self.rows.table
        _check_size(table)
        if self._column_features is not None:
            u, v = map(unit_vectors, self.rows.in_fitted_order(self.fit.sides))
            return Residuals.of(table), self.fit.sigma, u, v
        plain = RowTable(table.crosstab, (0.0, 0.0), table.controls, table.has_batch)
        residuals = Residuals.of(plain, _BALANCING_SWEEPS)
        settings = Settings(tol=1e-4, seed=self.rng, progress=False)
        n_patterns = min(self.fit.n_modes + _SPARE_PATTERNS, *residuals.cells.shape)
        found = solve_map(DenseMap(residuals.cells), n_patterns, settings)
        return residuals, found.sigma, found.vectors[0], found.vectors[1]

    def _norms(self, cells: np.ndarray, n_draws: int) -> Iterator[np.ndarray]:
        design = self.rows.design
        for count in batch_counts(n_draws, min(_CELLS_PER_STEP // cells.size, DRAWS_PER_STEP)):
            signs = _random_signs((count, len(design), cells.shape[1]), self.rng)
            flipped = cells * (signs[:, design.unit] if self.rows.are_clustered else signs)
            if self._column_features is not None:
                flipped = flipped @ self._column_features
            if min(flipped.shape[1:]) <= _MOST_FOR_EIGENVALUES:
                yield spectral_norms(flipped)
            else:
                yield np.array([_top_norm(matrix, self.rng) for matrix in flipped])


def _check_size(table: RowTable) -> None:
    n_rows, n_columns = shape = table.remainder.shape
    remedy = (
        "Test a sample of the rows or the commoner columns, or use mp.uncertainty.cross_validate"
    )
    if n_rows * n_columns > MOST_CELLS:
        raise ValueError(
            f"The test of free modes by rows takes at most {MOST_CELLS:,} cells, empty or not, but "
            f"the table has {n_rows:,} × {n_columns:,}. {remedy}."
        )
    check_dense("The test of free modes", (_COPIES, *shape), remedy)


def _thin_labels(counts: Table) -> tuple[np.ndarray, np.ndarray]:
    """Mark the rows and the columns that have too few non-zero cells for a scale of their own.

    A scale that rests on k cells biases them by about 1/k, and over m such labels that adds up to
    √m / k. A row's total rests on the same cells, so rows need k ≥ √m. In simulations, columns made
    false modes only where they far outnumbered the rows, so for them m is that ratio.
    """
    (n_rows, n_columns), (rows, columns, _) = counts.shape, counts.cells()
    return np.bincount(rows) < np.sqrt(n_rows), np.bincount(columns) < np.sqrt(n_columns / n_rows)


def _scale(squares: np.ndarray, leverages: np.ndarray, is_thin: np.ndarray) -> np.ndarray:
    """Return what gives the rows, or the columns, equal variances.

    Thin ones share one scale, and one that has nothing left stays as it is.
    """
    has_any = (leverages < 1 - _LEAST_LEFT) & (squares > ZERO_SIGMA * squares.mean())
    variances = np.where(has_any, squares / np.maximum(1 - leverages, _LEAST_LEFT), 0)
    is_thin = is_thin & has_any
    variances[is_thin] = variances[is_thin].sum() / max(is_thin.sum(), 1)
    return np.sqrt(ratio(variances.mean(), variances, 1.0))


def _restoring(leverages: np.ndarray) -> np.ndarray:
    return np.maximum(1 - leverages, _LEAST_LEFT) ** -0.5


def _unit_rows(rows: np.ndarray) -> np.ndarray:
    return ratio(rows, np.linalg.norm(rows, axis=1, keepdims=True))


def _random_signs(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Draw ±1 from single bits, since there is one for every cell."""
    size = int(np.prod(shape))
    bits = np.unpackbits(np.frombuffer(rng.bytes(-(-size // 8)), np.uint8), count=size)
    return (2 * bits.view(np.int8) - 1).reshape(shape)


def _top_norm(matrix: np.ndarray, rng: np.random.Generator) -> float:
    tall = matrix if len(matrix) >= matrix.shape[1] else matrix.T
    size = tall.shape[1]
    gram = scipy.sparse.linalg.LinearOperator((size, size), lambda v: tall @ v @ tall, dtype="f4")
    start = rng.standard_normal(size, np.float32)
    (square,) = scipy.sparse.linalg.eigsh(gram, 1, v0=start, tol=3e-3, return_eigenvectors=False)
    return float(np.sqrt(square))
