"""Modes whose features are held to a basis: the CCA of the two variables' bases."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from ..core.messages import DegenerateModesWarning, plural, warn
from ..core.options import check_dense
from ..data.cdm import ratio
from ..data.joint import Joint
from ..data.records import Records
from ..data.sample import Sample
from ..solvers.operators import MatrixOperator
from ..solvers.signs import canonical_signs, tied_modes
from ..solvers.solve import Settings, solve
from .parts import Whole
from .result import Modes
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
    records: Records,
    bases: tuple[Any, Any],
    n_modes: int | None,
    regularize: tuple[float, float],
    settings: Settings,
    *,
    at_most: bool = False,
) -> Modes:
    """Decompose records that have a continuous variable, into `n_modes` modes or `at_most` that."""
    from scipy import sparse

    n, values = len(records.x), (records.x, records.y)
    weights = np.ones(n) if records.weights is None else records.weights
    total = float(weights.sum())

    def raw(axis: int, at: slice) -> sparse.csr_array:
        root = np.sqrt(weights[at] / total)
        if (continuous := records.continuous[axis]) is not None:
            columns = continuous.curves.design(values[axis][at])
            columns.data *= np.repeat(root, np.diff(columns.indptr))
            return columns
        parts = root, values[axis][at], np.arange(len(root) + 1)
        return sparse.csr_array(parts, (len(root), len(records.alphabets[axis])))

    moments: list[Any] = [0, 0, 0]
    for at in (slice(start, start + _CHUNK) for start in range(0, n, _CHUNK)):
        x, y = raw(0, at), raw(1, at)
        moments = [old + a.T @ b for old, a, b in zip(moments, (x, y, x), (x, y, y), strict=True)]

    spaces = []
    for axis, (alphabet, continuous) in enumerate(
        zip(records.alphabets, records.continuous, strict=True)
    ):
        if continuous is None:
            marginal = np.bincount(values[axis], weights, len(alphabet)) / total
            spaces.append(symbol_space(alphabet, marginal, bases[axis], regularize[axis]))
        else:
            spaces.append(curve_space(alphabet, *continuous, moments[axis].toarray()))
    if at_most and n_modes:
        n_modes = min(n_modes, *(space.rank for space in spaces))
    cross = moments[2]
    cross.resize(len(spaces[0].means), len(spaces[1].means))
    sample = replace(Sample.of_records(n, records.weights), n_missing=records.n_missing)
    modes = _solve((spaces[0], spaces[1]), cross, n_modes, settings, None, total, sample)
    if spaces[0].rank + spaces[1].rank >= np.count_nonzero(weights):
        warn(
            f"With {plural(np.count_nonzero(weights), 'record')} for {spaces[0].rank} and "
            f"{spaces[1].rank} features, σ₁ is 1 whatever the data. Use fewer knots, or 'linear'.",
            DegenerateModesWarning,
        )
    _warn_of_outliers(modes, values, weights / total)
    return modes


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


def _warn_of_outliers(modes: Modes, values: tuple[np.ndarray, ...], mass: np.ndarray) -> None:
    if len(mass) < 10 * _FEW_RECORDS:
        return
    for side, own in zip(modes._sides, values, strict=True):
        if side.curves is not None and side.formula is not None and modes._sigma[0] > 1e-9:
            ends = np.argpartition(own, [_FEW_RECORDS, -_FEW_RECORDS])
            ends = ends[np.r_[:_FEW_RECORDS, -_FEW_RECORDS:0]]
            shares = mass[ends] * side.formula.apply(own[ends])[:, 0] ** 2
            if (share := np.sort(shares)[-_FEW_RECORDS:].sum()) > 0.5 and mass[ends].sum() <= 0.2:
                warn(
                    f"Mode 1 sits on outliers of {side.alphabet.name!r}: {share:.0%} of it is "
                    f"{plural(_FEW_RECORDS, 'record')}, such as {own[ends[np.argmax(shares)]]:g}. "
                    "Use the basis 'bins', or take logarithms or ranks first.",
                    DegenerateModesWarning,
                )
                return
