"""The recipe for a table under marginals that are known from other data: the quasi-CDM."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...core.deferred import sparse
from ...core.messages import DegenerateModesWarning, listing, warn
from ...fit.chance import noise_of
from ...fit.pipeline import finish
from ...fit.spaces import Space
from ...labels.alphabet import Alphabet
from ...solvers.operators import Operator
from ...solvers.solve import solve
from ...sums.crosstab import Crosstab
from ...sums.raking import read_marginal
from .fit import ModesFit
from .tables import TableRecipe

# A label that is expected this often in the records does not go unseen by chance.
_SURELY_SEEN = 15


@dataclass(frozen=True, eq=False, kw_only=True)
class KnownMarginalsRecipe(TableRecipe):
    """`marginals` holds Px and Py over the table's labels, or None to take the table's own."""

    marginals: tuple[np.ndarray | None, ...] = (None, None)
    has_known_marginals, saved_arrays = True, ("marginals",)

    def solve(self, sums: Crosstab, start: ModesFit | None = None) -> ModesFit:
        """Decompose the table among the features that are centred under the marginals."""
        counted = self.spaces(sums.alphabets, sums.table.margins)
        x, y = spaces = [
            space if known is None else replace(space, marginal=known)
            for space, known in zip(counted, self.marginals, strict=True)
        ]
        rows, columns, values = sums.table.cells()
        values = values / sums.total / np.sqrt(x.marginal[rows] * y.marginal[columns])
        cells = np.searchsorted(x.support, rows), np.searchsorted(y.support, columns)
        dtm = sparse.csr_array((values, cells), (len(x.support), len(y.support)))
        quasi_cdm = _QuasiOperator(dtm, (x.root[x.support], y.root[y.support]))
        noise = noise_of(quasi_cdm, spaces, sums)
        found = solve(quasi_cdm, self.count_modes(counted), self.settings, noise=noise)
        fit = finish(ModesFit, self, sums, spaces, found, may_pass_one=True, crosstab=sums)
        return replace(fit, known_inertias=tuple(map(Space.spread, spaces, quasi_cdm.inertias())))

    def check(self, fit: ModesFit, sums: Any, records: Any) -> None:
        """Warn of marginals that do not suit the records."""
        if fit.sigma[0] > 1 + 1e-9:
            warn(
                f"σ₁ is {fit.sigma[0]:.3g}, above 1: the records are far from the known marginals. "
                "Fit the table to them first, with joint.with_marginals().",
                DegenerateModesWarning,
            )


def read_known_marginal(
    given: Any, crosstab: Crosstab, axis: int
) -> tuple[Alphabet, np.ndarray | None]:
    """Read ``px=`` or ``py=``, and refuse one that the records rule out."""
    if given is None:
        return crosstab.alphabets[axis], None
    role, margin = ("px", "py")[axis], crosstab.table.margins[axis]
    alphabet, marginal = read_marginal(given, crosstab.alphabets[axis], margin, role)
    is_seen = np.pad(margin, (0, len(marginal) - len(margin))) > 0
    if (is_ruled_out := is_seen & (marginal == 0)).any():
        raise ValueError(
            f"{role} is zero at {listing(alphabet.labels[is_ruled_out])}, which have records."
        )
    expected = marginal * (crosstab.sample.n_records or 1e3)
    if (is_absent := ~is_seen & (expected > _SURELY_SEEN)).any():
        raise ValueError(
            f"{role} gives {marginal[is_absent].sum():.0%} of the mass to "
            f"{listing(alphabet.labels[is_absent])}, which no record has. That would "
            "inflate σ. Leave out totals, and labels that records cannot have."
        )
    return alphabet, marginal


class _QuasiOperator(Operator):
    """P̂ / √(Px Py), with the constant features projected out on both sides."""

    def __init__(self, dtm: Any, roots: tuple[np.ndarray, np.ndarray]) -> None:
        self._dtm, self.constants = dtm, roots
        self.shape, self.cost = dtm.shape, dtm.nnz

    def _centre(self, block: np.ndarray, axis: int) -> np.ndarray:
        return block - self.constants[axis] @ (self.constants[axis].T @ block)

    def forward(self, block: np.ndarray) -> np.ndarray:
        return self._centre(self._dtm @ self._centre(block, 1), 0)

    def backward(self, block: np.ndarray) -> np.ndarray:
        return self._centre(self._dtm.T @ self._centre(block, 0), 1)

    def to_dense(self) -> np.ndarray:
        return self._centre(self._centre(self._dtm.toarray(), 0).T, 1).T

    def inertias(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the squared norm of each row, and of each column."""
        return self._inertias_along(0), self._inertias_along(1)

    def _inertias_along(self, axis: int) -> np.ndarray:
        matrix = self._dtm.T if axis else self._dtm
        root, other_root = self.constants[axis][:, 0], self.constants[1 - axis][:, 0]
        mean = self._centre((root @ matrix)[:, None], 1 - axis)[:, 0]
        squares = matrix.power(2).sum(axis=1) - (matrix @ other_root) ** 2
        return np.maximum(squares - 2 * root * (matrix @ mean) + root**2 * (mean @ mean), 0)
