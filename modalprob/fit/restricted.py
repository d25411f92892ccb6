"""Modes whose features are held to a basis: the CCA of the two variables' bases."""

from __future__ import annotations

from dataclasses import dataclass
from operator import add
from typing import Any

import numpy as np

from ..core.messages import DegenerateModesWarning, plural, warn
from ..core.options import check_dense
from ..inputs.records import ChunkedRecords, Records
from ..inputs.sample import Sample
from ..results.joint import Joint
from ..results.modes import Modes
from ..solvers.operators import MatrixOperator
from ..solvers.signs import canonical_signs, tied_modes
from ..solvers.solve import Settings, solve
from ..sums.cdm import ratio
from .sides import Whole
from .spaces import Space, curve_space, symbol_space

_CHUNK = 2**18
_MOST_DEFAULT_MODES = 100
_FEW_RECORDS = 3


def fit_table(
    joint: Joint,
    bases: tuple[Any, Any],
    n_modes: int | None,
    regularize: tuple[float, float],
    settings: Settings,
) -> Modes:
    """Decompose a table, one or both of whose variables have side information."""
    x, y = (
        symbol_space(alphabet, margin / joint.total, basis, amount)
        for alphabet, margin, basis, amount in zip(
            joint._alphabets, joint._table.margins, bases, regularize, strict=True
        )
    )
    table = joint._table.resized((len(x.alphabet), len(y.alphabet)))
    joint = Joint((x.alphabet, y.alphabet), table, joint._sample)
    return _solve(
        (x, y), table.to_scipy() / joint.total, n_modes, settings, joint, joint.total, joint._sample
    )


def fit_records(
    records: Records | ChunkedRecords,
    bases: tuple[Any, Any],
    n_modes: int | None,
    regularize: tuple[float, float],
    settings: Settings,
    *,
    at_most: bool = False,
) -> Modes:
    """Decompose records that have a continuous variable, into `n_modes` modes or `at_most` that."""
    sums = records.add_up(_Sums.of)
    x, y = (
        symbol_space(alphabet, second.diagonal() / sums.total, basis, amount)
        if continuous is None
        else curve_space(alphabet, *continuous, second.toarray() / sums.total)
        for alphabet, continuous, second, basis, amount in zip(
            records.alphabets, records.continuous, sums.moments[:2], bases, regularize, strict=True
        )
    )
    if at_most and n_modes:
        n_modes = min(n_modes, x.rank, y.rank)
    cross = sums.moments[2] / sums.total
    cross.resize(len(x.means), len(y.means))
    modes = _solve((x, y), cross, n_modes, settings, None, sums.total, records.sample)
    if x.rank + y.rank >= sums.n_positive:
        warn(
            f"With {plural(sums.n_positive, 'record')} for {x.rank} and {y.rank} features, σ₁ is 1 "
            "whatever the data. Use fewer knots, or 'linear'.",
            DegenerateModesWarning,
        )
    _warn_of_outliers(modes, sums)
    return modes


@dataclass(frozen=True, eq=False)
class _Sums:
    """All that a fit needs of some records. Those of chunks add up."""

    moments: list[Any]  # of the raw columns: xx, yy and xy
    ends: list[np.ndarray]  # each variable's least and greatest values, over their weights
    total: float
    n_positive: int

    @classmethod
    def of(cls, records: Records) -> _Sums:
        from scipy import sparse

        n, values = len(records.x), (records.x, records.y)
        weights = np.ones(n) if records.weights is None else records.weights

        def raw(axis: int, at: slice) -> sparse.csr_array:
            root, continuous = np.sqrt(weights[at]), records.continuous[axis]
            if continuous is None:
                parts = root, values[axis][at], np.arange(len(root) + 1)
                return sparse.csr_array(parts, (len(root), len(records.alphabets[axis])))
            if len(root) == 0:
                return sparse.csr_array((0, len(continuous.curves)))
            columns = continuous.curves.design(values[axis][at])
            columns.data *= np.repeat(root, np.diff(columns.indptr))
            return columns

        moments: list[Any] = [0, 0, 0]
        for at in (slice(start, start + _CHUNK) for start in range(0, max(n, 1), _CHUNK)):
            x, y = raw(0, at), raw(1, at)
            moments = list(map(add, moments, (x.T @ x, y.T @ y, x.T @ y)))
        ends = [_ends(own, weights) for own in values]
        n_positive = int(np.count_nonzero(weights))
        return cls(moments, ends, float(weights.sum()), n_positive)

    def __add__(self, other: _Sums) -> _Sums:
        return _Sums(
            list(map(add, self.moments, other.moments)),
            [_ends(*np.hstack(pair)) for pair in zip(self.ends, other.ends, strict=True)],
            self.total + other.total,
            self.n_positive + other.n_positive,
        )


def _ends(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    at: Any = slice(None)
    if len(values) > 2 * _FEW_RECORDS:
        order = np.argpartition(values, [_FEW_RECORDS, -_FEW_RECORDS])
        at = order[np.r_[:_FEW_RECORDS, -_FEW_RECORDS:0]]
    return np.stack([values[at], weights[at]])


def _solve(
    spaces: tuple[Space, Space],
    cross: Any,
    n_modes: int | None,
    settings: Settings,
    joint: Joint | None,
    total: float,
    sample: Sample,
) -> Modes:
    k = _settle_n_modes(spaces, n_modes)
    x, y = spaces
    # A restricted side goes first, so that the sparse moments never become dense.
    matrix = y.whiten(x.whiten(cross).T).T if x.mix is not None else x.whiten(y.whiten(cross.T).T)
    matrix -= x.whiten(x.means[:, None]) @ y.whiten(y.means[:, None]).T
    operator = MatrixOperator(matrix, (x.constant, y.constant))
    solver = "direct" if settings.solver == "auto" else settings.solver
    (triples, next_sigma, _), report = solve(operator, k, solver, settings)
    vectors = operator.unpadded(triples)

    signs = canonical_signs(
        [space.root * space.tabulate(v) for space, v in zip(spaces, vectors, strict=True)],
        [x.alphabet.labels, y.alphabet.labels],
    )
    sigma, sides = (
        np.minimum(triples.sigma, 1),
        (x.side(vectors[0] * signs), y.side(vectors[1] * signs)),
    )
    whole = Whole(total, (_inertias(x, matrix), _inertias(y, matrix.T)), sample)
    return Modes(sigma, tied_modes(sigma, next_sigma), sides, report, joint, whole)


def _settle_n_modes(spaces: tuple[Space, Space], n_modes: int | None) -> int:
    for space in spaces:
        if space.rank == 0:
            raise ValueError(
                f"{space.alphabet.name!r} has only one symbol, or a basis that is constant over "
                "its records, so nothing can depend on it."
            )
    most = min(space.rank for space in spaces)
    if n_modes is not None and n_modes > most:
        raise ValueError(
            f"n_modes can be at most {most}, since the two variables have {spaces[0].rank:,} and "
            f"{spaces[1].rank:,} independent features; got {n_modes}."
        )
    check_dense("The fit", (5, max(len(s.alphabet) for s in spaces), most), "Use a smaller basis")
    return n_modes or min(most, _MOST_DEFAULT_MODES)


def _inertias(space: Space, matrix: np.ndarray) -> np.ndarray:
    """Share the total inertia among the symbols, or roughly among the grid points."""
    axes, sizes, _ = np.linalg.svd(matrix, full_matrices=False)
    thin = axes * sizes
    shares = np.sum((space.root * space.tabulate(thin)) ** 2, axis=1)
    return ratio(shares * np.sum(matrix**2), shares.sum(keepdims=True))


def _warn_of_outliers(modes: Modes, sums: _Sums) -> None:
    if sums.n_positive < 10 * _FEW_RECORDS:
        return
    for side, (values, weights) in zip(modes._sides, sums.ends, strict=True):
        if side.curves is not None and side.formula is not None and modes._sigma[0] > 1e-9:
            mass = weights / sums.total
            shares = mass * side.formula.apply(values)[:, 0] ** 2
            if (share := np.sort(shares)[-_FEW_RECORDS:].sum()) > 0.5 and mass.sum() <= 0.2:
                warn(
                    f"Mode 1 sits on outliers of {side.alphabet.name!r}: {share:.0%} of it is "
                    f"{plural(_FEW_RECORDS, 'record')}, such as {values[np.argmax(shares)]:g}. "
                    "Use the basis 'bins', or take logarithms or ranks first.",
                    DegenerateModesWarning,
                )
                return
