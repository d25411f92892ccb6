"""What a map shows beside the labels: arrows, centroids, averaged scores and colours."""

from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd
import xarray as xr

from ...core.arrays import ratio
from ...inputs.columns import name_of
from ...inputs.rows import TableRows
from ...inputs.side_information import indicator_names, levels_of
from ...labels.alphabet import Alphabet
from ...plot.clouds import Cloud
from ...plot.colors import Coloring
from ...plot.names import in_full
from .arrows import correlations, side_rows_of
from .fit import ModesFit
from .rows.recipe import RowsRecipe
from .rows.variables import row_variables
from .whole import ZERO_SIGMA, unit_vectors

_MOST_ARROWS = 15


def side_information_clouds(
    fit: ModesFit, axis: int, points: xr.DataArray, stretch: np.ndarray
) -> list[Cloud]:
    """Return the side information of one variable, as arrows and centroids.

    A numeric column is an arrow, and a level of a categorical one is the centroid of its `points`.
    Only the strongest are kept. `stretch` is the factor from features to `points` on each mode.
    """
    side = fit.sides[axis]
    if (rows := side_rows_of(fit, axis)) is None:
        return []
    columns, chosen = cast(Alphabet, side.side_columns), points["mode"].values - 1
    captions = {
        column: f"{own.name}: {in_full(label)}"
        for own in levels_of(columns)
        for column, label in zip(indicator_names(own), own.labels, strict=True)
    }
    is_level = columns.labels.isin(list(captions))
    arrows = np.nan_to_num(correlations(rows, side.features[:, chosen], side.metric)) * stretch
    lengths = np.linalg.norm(arrows, axis=1)
    weights = rows.T * side.marginal * is_level[:, None]
    centroids = ratio(weights @ points.values, weights.sum(axis=1, keepdims=True))
    clouds = []
    for kind, tips, is_kind in ("variable", arrows, ~is_level), ("centroid", centroids, is_level):
        name = f"{side.alphabet.name} {kind}"
        kept = np.flatnonzero(is_kind & (lengths > 0))
        if len(kept := kept[np.argsort(-lengths[kept], kind="stable")[:_MOST_ARROWS]]):
            labels = [captions.get(column, column) for column in columns.labels[kept]]
            coords = {name: pd.Index(labels, name=name, tupleize_cols=False)}
            array = xr.DataArray(tips[kept], coords, (name, "mode"))
            clouds.append(Cloud(array, lengths[kept], is_key=True, are_arrows=tips is arrows))
    return clouds


def averaged_scores(fit: ModesFit) -> np.ndarray:
    """Place each row of the table by its own counts, in standard coordinates."""
    if fit.crosstab is None:
        raise ValueError(
            "scores='averaged' needs the table of counts, but these modes have none. "
            "Pass scores='fitted'."
        )
    table, (x, y) = RowsRecipe.like(fit.recipe).table(fit.crosstab), fit.sides
    scores = np.zeros_like(x.features)
    scores[x.marginal > 0] = table.remainder.forward(unit_vectors(y))
    return ratio(scores, np.sqrt(x.metric)[:, None] * fit.sigma * (fit.sigma > ZERO_SIGMA))


def coloring_of(fit: ModesFit, color: Any) -> Coloring:
    """Return the colour that ``color=`` gives to each label of x that has records."""
    fit.require_categorical("color=", 0)
    x, given = fit.sides[0], None if fit.crosstab is None else fit.crosstab.given_rows
    rows = TableRows(x.alphabet, np.flatnonzero(x.marginal), allows_gaps=True)
    if isinstance(color, str):
        rows = replace(rows, variables=row_variables(fit))
    elif given is not None:
        rows = replace(rows, are_labelled=given.has_labels[0])
    column = rows.named(color, "color") if isinstance(color, str) else color
    title = "" if (name := name_of(column)) is None else str(name)
    return Coloring.of(rows.values(column, "color="), title)
