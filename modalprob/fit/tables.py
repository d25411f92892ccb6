"""From a table whose arguments have been checked to its modes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..core.messages import listing
from ..core.options import check_dense
from ..inputs.records import ChunkedRecords
from ..labels.alphabet import Alphabet
from ..results.joint import Joint
from ..results.modes import Modes
from ..solvers.operators import TableOperator
from ..solvers.signs import tied_modes
from ..solvers.solve import Settings, solve
from ..sums.cdm import Cdm
from ..sums.partitions import PartitionedTable
from ..sums.pruning import pool
from ..sums.table import recoding
from .sides import Whole, sides_of

_MANY_MODES = 100
_A_FEW_MODES = 16


def default_n_modes(most: int) -> int:
    """Keep all modes if there are not many, and otherwise a few."""
    return most if most < _MANY_MODES else _A_FEW_MODES


def settle_n_modes(joint: Joint, n_modes: int | None) -> int:
    """Choose the number of modes, or check that the table has so many."""
    return settle_on_support(joint._alphabets, joint._table.support, n_modes)


def plain_modes(joint: Joint, n_modes: int | None) -> Modes:
    """Fit up to `n_modes` modes for the library's own use, without remarks on the data."""
    if n_modes is not None:
        n_modes = min(n_modes, joint._table.most_modes)
    return fit_joint(joint, settle_n_modes(joint, n_modes), (0.0, 0.0), Settings())


def fit_joint(
    joint: Joint,
    n_modes: int,
    regularize: tuple[float, float],
    settings: Settings,
    *,
    start: Modes | None = None,
) -> Modes:
    """Decompose a joint."""
    table = joint._table.without_empty_symbols()
    is_flipped = (
        settings.choose(table.shape, n_modes) != "direct" and table.shape[0] < table.shape[1]
    )
    cdm = Cdm(table.transpose(), regularize[::-1]) if is_flipped else Cdm(table, regularize)
    marginals = Cdm(joint._table).marginals
    modes = _fit(cdm, is_flipped, joint._alphabets, marginals, n_modes, settings, start)
    return replace(modes, _joint=joint)


def fit_partitioned(
    records: ChunkedRecords,
    n_parts: int,
    min_counts: tuple[float, float],
    n_modes: int | None,
    regularize: tuple[float, float],
    settings: Settings,
    start: Modes | None,
) -> Modes:
    """Decompose a table that stays on Dask's workers. Rare symbols are pooled."""
    census = records.census
    alphabets, codes = zip(*map(pool, records.alphabets, census.masses, min_counts), strict=True)
    marginals = [
        np.bincount(c, m) / census.total for c, m in zip(codes, census.masses, strict=True)
    ]
    support = [np.flatnonzero(marginal) for marginal in marginals]
    n_modes = settle_on_support(alphabets, support, n_modes)
    is_flipped = len(support[0]) < len(support[1])
    order = slice(None, None, -1 if is_flipped else 1)
    compact = [recoding(support[axis], len(alphabets[axis]))[codes[axis]] for axis in (0, 1)]
    cdm = Cdm(
        PartitionedTable.count(census, compact, int(is_flipped), n_parts),
        (regularize[is_flipped], regularize[not is_flipped]),
    )
    modes = _fit(cdm, is_flipped, alphabets, marginals, n_modes, settings, start)
    x, y = map(np.bincount, support, cdm.inertias()[order], map(len, alphabets))
    return replace(modes, _known_whole=Whole(census.total, (x, y), census.sample))


def _fit(
    cdm: Cdm,
    is_flipped: bool,
    alphabets: Sequence[Alphabet],
    marginals: list[np.ndarray],
    n_modes: int,
    settings: Settings,
    start: Modes | None,
) -> Modes:
    """Solve a CDM that has no empty symbols, and whose rows are y if it `is_flipped`."""
    solver, guess = settings.choose(cdm.table.shape, n_modes), None
    dims = alphabets[0].name, alphabets[1].name
    if start is not None and start.dims != dims:
        raise ValueError(f"start has the variables {start.dims}, but the data has {dims}.")
    if start is not None and solver != "direct":
        axis = int(not is_flipped)
        at = start._alphabets[axis].find(alphabets[axis].labels[marginals[axis] > 0])
        root = np.sqrt(cdm.metrics[1]) * (at >= 0)
        guess = start._sides[axis].features[at, :n_modes] * root[:, None]
    (triples, next_sigma, _), report = solve(TableOperator(cdm), n_modes, solver, settings, guess)

    vectors, amounts = (triples.left, triples.right), cdm.regularize
    if is_flipped:
        vectors, amounts = vectors[::-1], amounts[::-1]
    sides = sides_of(vectors, alphabets, marginals, amounts)
    sigma = np.minimum(triples.sigma, 1)
    return Modes(sigma, tied_modes(sigma, next_sigma), sides, report, None)


def settle_on_support(
    alphabets: Sequence[Alphabet], support: Sequence[np.ndarray], n_modes: int | None
) -> int:
    """Do as `settle_n_modes`, given only the positions of the symbols that have any records."""
    for alphabet, present in zip(alphabets, support, strict=True):
        if len(present) == 1:
            raise ValueError(
                f"{alphabet.name!r} has only one symbol with any records, "
                f"{listing(alphabet.labels[present])}, so nothing can depend on it. It needs two."
            )
    n_symbols = min(map(len, support))
    n_modes = default_n_modes(n_symbols - 1) if n_modes is None else n_modes
    if n_modes >= n_symbols:
        raise ValueError(
            f"n_modes can be at most {n_symbols - 1}, one less than the smaller number of symbols "
            f"with any records ({len(support[0]):,} × {len(support[1]):,}); got {n_modes}."
        )
    check_dense(
        "The result", (sum(map(len, alphabets)), n_modes), "Ask for fewer modes with n_modes="
    )
    return n_modes
