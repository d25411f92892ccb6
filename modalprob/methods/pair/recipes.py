"""Choose the recipe that suits two variables' bases, controls and marginals."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...bases.builtin import kind_of
from ...fit.pipeline import Recipe
from ...inputs.records import AnyRecords
from ...inputs.rows import read_row_controls
from ...inputs.side_information import read_side_information
from ...labels.alphabet import Alphabet
from ...sums.crosstab import Crosstab
from .marginals import KnownMarginalsRecipe, read_known_marginal
from .restricted import BasisRecipe
from .rows.recipe import RowsRecipe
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


def with_row_controls(
    recipe: Recipe, as_given: Crosstab, table: Crosstab, given: Any, basis: Any, batch: Any
) -> Recipe:
    """Read the controls and batches of a `table`'s rows, which may have been pruned."""
    has_mass = table.table.margins[0] > 0
    if table.alphabets[0].pooled is not None:
        raise ValueError(
            "Pooled rows have no controls or batch. Pool only the columns, with min_count=(0, ...)."
        )
    rows = as_given.rows(as_given.alphabets[0].find(table.alphabets[0].labels[has_mass]))
    names = list(controls := read_row_controls(rows, given, basis, batch, has_mass))
    batch_name = None if batch is None else names.pop()
    recipe = RowsRecipe.like(recipe, controls=controls, given=tuple(names), batch=batch_name)
    x_rows, y_rows = recipe.side_rows  # a label that only those have has no controls
    return replace(recipe, side_rows=(None if x_rows is None else x_rows[: len(has_mass)], y_rows))
