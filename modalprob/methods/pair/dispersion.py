"""Warn when a table's rows vary more than counts of independent records would."""

from dataclasses import replace

from ...core.deferred import scipy
from ...core.messages import ApproximationWarning, quietly, warn
from ...fit.pipeline import Recipe
from ...solvers.solve import Settings
from ...sums.cdm import Cdm
from ...sums.crosstab import Crosstab
from .restricted import BasisRecipe
from .tables import TableRecipe

# A smaller table than this is one of classes, not of samples.
_FEWEST_ROWS, _FEWEST_ON_LONGER_SIDE = 6, 15
# Up to a third of the free modes may be real, and no more than this many are looked for.
_MOST_REAL_MODES = 16
# What they leave is clearly too much if its χ² passes its mean by this factor, and by this chance.
_CLEARLY_MORE, _CHANCE = 1.2, 1e-4


def check_dispersion(crosstab: Crosstab, n: float, recipe: Recipe | None = None) -> None:
    """Set what a fit's side information, or else the top modes, leave beside χ² for `n` records.

    A table that was counted from records is taken at their word.
    """
    if crosstab.given_rows is None or (recipe is not None and recipe.has_known_marginals):
        return
    sizes = [len(labels) for labels in crosstab.table.support]
    columns = recipe.side_columns if isinstance(recipe, BasisRecipe) else (None, None)
    axis = int(columns[0] is None and columns[1] is not None)
    if sizes[axis] < _FEWEST_ROWS or max(sizes) < _FEWEST_ON_LONGER_SIDE or min(sizes) < 2:
        return
    inertia, df = Cdm(crosstab.table).total_inertia(), (sizes[0] - 1) * (sizes[1] - 1)
    if not _is_too_much(n * inertia, df):
        return
    settings = Settings(tol=3e-2, progress=False)
    if isinstance(recipe, BasisRecipe) and any(columns):
        plain = replace(recipe, n_modes=1, regularize=(0.0, 0.0), settings=settings)
        fit, source = plain.solve(crosstab), "the side information"
        inertia, df = inertia - fit.total_inertia, df - fit.sides[0].rank * fit.sides[1].rank
    elif (k := min((min(sizes) + 1) // 3 + 1, _MOST_REAL_MODES)) < min(sizes) - 1:
        with quietly():
            sigma = TableRecipe(n_modes=k, settings=settings).solve(crosstab).sigma
        inertia, source = inertia - sigma @ sigma, f"the first {k} modes"
        df = (sizes[0] - 1 - k) * (sizes[1] - 1 - k)
    else:
        return
    if df > 0 and _is_too_much(n * inertia, df):
        dim = crosstab.dims[axis]
        warn(
            f"After allowing for {source}, the labels of {dim!r} vary {n * inertia / df:,.1f} "
            "times as much as counts of independent records would. If each is a sample, such as a "
            f"site, a cell or a document, this result overstates the evidence: pass groups={dim!r} "
            "to rank_test, bootstrap or another tool that takes it. If they are classes of "
            "independent records, ignore this warning.",
            ApproximationWarning,
        )


def _is_too_much(chi2: float, df: int) -> bool:
    return bool(chi2 > _CLEARLY_MORE * df and scipy.special.chdtrc(df, chi2) < _CHANCE)
