"""The variables of a fit's rows that an argument may name."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ....inputs.side_information import indicator_names, levels_of
from ....labels.alphabet import Alphabet
from ....sums.crosstab import Crosstab
from ..fit import ModesFit
from .recipe import RowsRecipe


def row_variables(fit: ModesFit) -> pd.DataFrame:
    """Return those that came with the table, and the fit's side information, controls and batch."""
    x, columns = fit.sides[0], {}
    if (names := x.side_columns) and (rows := RowsRecipe.like(fit.recipe).side_rows[0]) is not None:
        columns = dict(zip(names.labels, rows.T, strict=True))
        for levels in levels_of(names):
            indicators = np.column_stack([columns.pop(name) for name in indicator_names(levels)])
            codes = np.where(np.isnan(indicators[:, 0]), -1, indicators.argmax(axis=1))
            columns[levels.name] = _labels(levels, codes)
    for name, own in fit.recipe.controls.items() if isinstance(fit.recipe, RowsRecipe) else ():
        columns[name] = own.values if own.is_quantity else _labels(own.alphabet, own.values)
    known = pd.DataFrame(columns, x.alphabet.labels)
    if fit.crosstab is None or (given := fit.crosstab.row_variables) is None:
        return known
    given = given.reindex(known.index)
    return pd.concat([given, known.drop(columns=known.columns.intersection(given.columns))], axis=1)


def with_row_variables(fit: ModesFit, table: Crosstab) -> Crosstab:
    """Let a design name them."""
    if table.given_rows is None:
        return table
    variables = row_variables(replace(fit, crosstab=table))
    return replace(table, given_rows=table.given_rows._replace(variables=variables))


def _labels(alphabet: Alphabet, codes: np.ndarray) -> Any:
    return pd.Categorical.from_codes(codes, pd.Index(list(alphabet.labels), tupleize_cols=False))
