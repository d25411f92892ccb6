"""Choose the recipe that suits two variables' bases, controls and marginals."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...bases.builtin import kind_of
from ...fit.pipeline import Recipe
from ...inputs.features import read_side_information
from ...inputs.records import AnyRecords
from ...labels.alphabet import Alphabet
from ...sums.crosstab import Crosstab
from .marginals import KnownMarginalsRecipe, read_known_marginal
from .restricted import BasisRecipe
from .tables import TableRecipe


def recipe_for_records(
    options: TableRecipe, records: AnyRecords, bases: Sequence[Any]
) -> tuple[Recipe, AnyRecords]:
    """Read any side information. The labels that only it has join the records' alphabets."""
    columns: list[Alphabet | None] = [None, None]
    rows: list[np.ndarray | None] = [None, None]
    for axis, basis in enumerate(bases):
        if kind_of(basis) == "side information":
            alphabet, mass = records.variables[axis].alphabet, records.summary(axis).mass
            alphabet, columns[axis], rows[axis] = read_side_information(basis, alphabet, mass)
            records = records.recoded(axis, alphabet)
    recipe = BasisRecipe(**vars(options), side_columns=tuple(columns), side_rows=tuple(rows))
    return options if recipe.needs_only_table(records) and not any(columns) else recipe, records


def recipe_for_table(
    options: TableRecipe, table: Crosstab, bases: Sequence[Any], marginals: Sequence[Any]
) -> tuple[Recipe, Crosstab]:
    """Do the same for a table, or read its known marginals, which may add labels too."""
    if "side information" in map(kind_of, bases):
        recipe, cells = recipe_for_records(options, table.records(), bases)
        return recipe, table.extended(*(variable.alphabet for variable in cells.variables))
    if all(given is None for given in marginals):
        return options, table
    (x, px), (y, py) = (read_known_marginal(marginals[axis], table, axis) for axis in (0, 1))
    return KnownMarginalsRecipe(**vars(options), marginals=(px, py)), table.extended(x, y)
