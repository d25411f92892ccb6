"""Modes under marginals that are known from other data: the quasi-CDM."""

from typing import Any

import numpy as np

from ..core.messages import DegenerateModesWarning, listing, warn
from ..results.joint import Joint
from ..results.modes import Modes
from ..solvers.signs import tied_modes
from ..solvers.solve import Settings, solve
from ..sums.raking import read_marginal
from .sides import Whole, sides_of

# A symbol that is expected this often in the records does not go unseen by chance.
_SURELY_SEEN = 15


class _QuasiOperator:
    """P̂ / √(Px Py), with the constant features projected out on both sides."""

    def __init__(self, dtm: Any, roots: list[np.ndarray]) -> None:
        self._dtm, self.shape, self.cost = dtm, dtm.shape, dtm.nnz
        self.constants = roots[0][:, None], roots[1][:, None]

    def _centre(self, block: np.ndarray, axis: int) -> np.ndarray:
        return block - self.constants[axis] @ (self.constants[axis].T @ block)

    def forward(self, block: np.ndarray) -> np.ndarray:
        return self._centre(self._dtm @ self._centre(block, 1), 0)

    def backward(self, block: np.ndarray) -> np.ndarray:
        return self._centre(self._dtm.T @ self._centre(block, 0), 1)

    def round_trip(self, block: np.ndarray) -> np.ndarray:
        return self.backward(self.forward(block)).astype(block.dtype)

    def to_dense(self) -> np.ndarray:
        return self._centre(self._centre(self._dtm.toarray(), 0).T, 1).T

    def inertias(self, axis: int) -> np.ndarray:
        matrix = self._dtm.T if axis else self._dtm
        own, other = self.constants[axis][:, 0], self.constants[1 - axis][:, 0]
        mean = self._centre((own @ matrix)[:, None], 1 - axis)[:, 0]
        squares = matrix.power(2).sum(axis=1) - (matrix @ other) ** 2
        return np.maximum(squares - 2 * own * (matrix @ mean) + own**2 * (mean @ mean), 0)


def fit(joint: Joint, known: tuple[Any, Any], n_modes: int, settings: Settings) -> Modes:
    """Decompose a table under known marginals; one that is None is the table's own."""
    from scipy import sparse

    alphabets, marginals = [], []
    for role, given, old, own in zip(
        ("px", "py"), known, joint._alphabets, joint._table.margins, strict=True
    ):
        alphabet, marginal = read_marginal(given, old, own, role)
        if (is_ruled_out := (own > 0) & (marginal[: len(own)] == 0)).any():
            raise ValueError(
                f"{role} is zero at {listing(old.labels[is_ruled_out])}, which have records."
            )
        expected = (
            marginal * (np.pad(own, (0, len(marginal) - len(own))) == 0) * (joint.n_records or 1e3)
        )
        if (is_absent := expected > _SURELY_SEEN).any():
            raise ValueError(
                f"{role} gives {marginal[is_absent].sum():.0%} of the mass to "
                f"{listing(alphabet.labels[is_absent])}, which no record has. That would "
                "inflate σ. Leave out totals, and labels that records cannot have."
            )
        alphabets.append(alphabet)
        marginals.append(marginal)
    support = [np.flatnonzero(marginal) for marginal in marginals]
    *codes, values = joint._table.cells()
    values = values / joint.total / np.sqrt(marginals[0][codes[0]] * marginals[1][codes[1]])
    dtm = sparse.csr_array(
        (values, tuple(map(np.searchsorted, support, codes))), tuple(map(len, support))
    )
    operator = _QuasiOperator(dtm, [np.sqrt(p[p > 0]) for p in marginals])
    (triples, next_sigma, _), report = solve(
        operator, n_modes, settings.choose(dtm.shape, n_modes), settings
    )

    if triples.sigma[0] > 1 + 1e-9:
        warn(
            f"σ₁ is {triples.sigma[0]:.3g}, above 1: the records are far from the known marginals. "
            "Fit the table to them first, with joint.with_marginals().",
            DegenerateModesWarning,
        )
    inertias = np.zeros(len(marginals[0])), np.zeros(len(marginals[1]))
    for axis, at in enumerate(support):
        inertias[axis][at] = operator.inertias(axis)
    sides = sides_of((triples.left, triples.right), alphabets, marginals, (0.0, 0.0))
    whole = Whole(joint.total, inertias, joint._sample)
    return Modes(triples.sigma, tied_modes(triples.sigma, next_sigma), sides, report, None, whole)
