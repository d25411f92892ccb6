"""What independent records would show, for a table or for the modes of two variables."""

import math

import numpy as np

from ...fit.chance import Chance, count_cells
from ...fit.sides import Side
from ...inputs.counts import are_counts
from ...sums.cdm import Cdm
from ...sums.crosstab import Crosstab
from .fit import ModesFit


def chance_of_table(joint: Crosstab) -> Chance | None:
    """Return None for probabilities and for expected counts, which have no noise."""
    if not joint.sample.weighted and (joint.table.csr.values % 1).any():
        return None
    p, q = (len(labels) - 1 for labels in joint.table.support)
    return Chance.of(joint.sample, joint.total, p, q, n_cells=cells_of_table(joint))


def cells_of_table(joint: Crosstab) -> int:
    """Return the number of cells that a long form would list: all, or only those that are used."""
    n_all = math.prod(joint.table.shape)
    return (
        n_all if joint.sample.n_records == n_all else int(np.count_nonzero(joint.table.csr.values))
    )


def chance_of_modes(fit: ModesFit) -> Chance | None:
    """Return None also where noise has no closed form: a penalty, known marginals, sampled rows."""
    if fit.is_penalised or fit.recipe.has_known_marginals or fit.recipe.has_sampled_rows:
        return None
    if fit.crosstab is not None and chance_of_table(fit.crosstab) is None:
        return None
    p, q = map(_count_features, fit.sides)
    rank, controls = (fit.controls.rank, fit.controls.effects[0]) if fit.controls else (0, ())
    n_cells = count_cells([*fit.sides, *controls])
    if fit.crosstab is not None and not controls:
        n_cells = cells_of_table(fit.crosstab)
    if fit.kept_records is not None and are_counts(fit.kept_records):
        n_cells = len(fit.kept_records)  # the table may have further variables
    return Chance.of(fit.sample, fit.total, p, q, rank, n_cells=n_cells)


def check_top_mode(fit: ModesFit, what: str) -> None:
    """Warn if a result rests on modes of which even the strongest is mostly noise."""
    if chance := chance_of_modes(fit):
        chance.check_sigma(what, fit.sigma.max())


def check_all_modes(source: ModesFit | Crosstab, what: str) -> None:
    """Warn if a result rests on the whole dependence, and that is mostly noise."""
    if isinstance(source, ModesFit):
        if chance := chance_of_modes(source):
            chance.check_inertia(what, source.total_inertia)
    elif chance := chance_of_table(source):
        chance.check_inertia(what, Cdm(source.table).total_inertia())


def _count_features(side: Side) -> int:
    n_labels = int((side.marginal > 0).sum())
    if side.formula is None:
        return n_labels - 1
    return min(side.formula.basis.width - side.formula.basis.sum_to_one, n_labels - 1)
