"""The noise floor of a table: the σ₁ of independent records with its marginals."""

from dataclasses import replace

import numpy as np

from ...core.deferred import scipy
from ...core.options import check_dense, fits_dense
from ...inference.flips import FLOOR_QUANTILE
from ...inference.resampling import check_drawable, multinomial
from ...solvers.solve import Settings
from ...sums.cdm import noise_edge
from ...sums.crosstab import Crosstab
from ...sums.table import Table
from .tables import TableRecipe

_SHUFFLES = 9


def is_sparse(table: Table, n: float) -> bool:
    """Apply Cochran's rule to a table with no empty label, without forming its cells."""
    px, py = (np.sort(margin) / table.total for margin in table.margins)
    n_under_five = np.searchsorted(py, 5 / (n * px)).sum()
    return bool(least_expected(table, n) < 1 or n_under_five > len(px) * len(py) / 5)


def least_expected(table: Table, n: float) -> float:
    """Return the least count that a cell expects under independence."""
    return float(n * np.prod([margin.min() / table.total for margin in table.margins]))


def noise_floor_of(
    joint: Crosstab,
    n: float,
    regularize: tuple[float, float],
    rng: np.random.Generator,
    permutations: int | None = None,
) -> float:
    """Return the noise floor, by the formula or by pairing the records at random."""
    table = joint.table.without_empty_labels()
    if permutations is None:
        permutations = _SHUFFLES if any(regularize) or least_expected(table, n) < 1 else 0
    if permutations == 0:
        return noise_edge((table.shape[0] - 1, table.shape[1] - 1), n)

    check_dense("The noise floor", (permutations,), "Use fewer permutations")
    check_drawable(n)
    x, y = whole_margins(joint.table, n)
    top_sigmas, settings = [], Settings(tol=1e-2, seed=rng, progress=False)
    recipe = TableRecipe(n_modes=1, settings=settings, regularize=regularize)
    for _ in range(permutations):
        shuffled = replace(joint, table=_paired_at_random(x, y, rng))
        top_sigmas.append(recipe.solve(shuffled).sigma[0] if shuffled.table.most_modes else 0)
    return float(np.quantile(top_sigmas, FLOOR_QUANTILE))


def whole_margins(table: Table, n: float) -> list[np.ndarray]:
    """Round the margins to `n` whole records, which changes nothing for a table of counts."""
    ends = (np.rint(np.cumsum(margin) * (round(n) / table.total)) for margin in table.margins)
    return [np.diff(end, prepend=0).astype(np.int64) for end in ends]


def _paired_at_random(x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> Table:
    if len(x) * len(y) < x.sum() < 2**31:  # then drawing cells is quicker than shuffling records
        return Table.from_dense(scipy.stats.random_table(x, y).rvs(random_state=rng).astype(float))
    if x.sum() >= 2**31 and fits_dense(3, len(x), len(y)):
        # SciPy cannot draw so many, and the margins would hardly vary anyway.
        return Table.from_dense(multinomial(x.sum(), np.outer(x / x.sum(), y), 1, rng)[0])
    check_dense("Shuffling the records", (int(x.sum()),), "Use a sample of them")
    rows, columns = (np.repeat(np.arange(len(m), dtype=np.int32), m) for m in (x, y))
    return Table.from_codes(rows, rng.permutation(columns), None, (len(x), len(y)))
