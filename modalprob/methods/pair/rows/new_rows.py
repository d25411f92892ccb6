"""Find the controls and batches of rows that a fit did not have."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any, NamedTuple, Self, cast

import numpy as np
import pandas as pd
import xarray as xr

from ....core.messages import listing, quote
from ....fit.controls import Controls, may_be_the_same
from ....fit.sides import Side
from ....fit.transform import Unseen, features_of, holds_side_information, subtract_by_record
from ....inputs.columns import read_quantities_like
from ....inputs.rows import TableRows
from ....labels.encoding import Values, positions_in
from ..fit import ModesFit

_UNSEEN_BATCH = (
    "A row is compared with its own batch, so the fit must have had that batch: fit again with "
    "its rows included."
)
_UNSEEN_LEVEL = "The fit has no effect for such a level: fit again with those rows included."


class NewRows(NamedTuple):
    """Each new row's batch, and the part of its position that its controls predict."""

    batches: np.ndarray | None
    predicted: np.ndarray

    @classmethod
    def read(cls, fit: ModesFit, rows: TableRows, given: Any, batch: Any) -> Self:
        """Take what the arguments leave out from the variables that came with the rows."""
        controls, names = cast(Controls, fit.controls), fit.recipe.given
        check_arguments(fit, given, batch)
        columns = _controls_of(rows, given, names)
        predicted, batches = np.zeros((len(rows.alphabet), fit.n_modes)), None
        for name, side in zip(controls.names, controls.effects[1], strict=True):
            if name in names:
                values = _values_of(rows, columns[name], f"The control {quote(name)}")
                codes = _coded(values, side, _UNSEEN_LEVEL)
            else:
                values = _values_of(rows, _batch_of(rows, batch, name, side), "batch=")
                batches = np.full(len(rows.alphabet), -1)
                batches[rows.used] = codes = _coded(values, side, _UNSEEN_BATCH)
            predicted[rows.used] += side.at(codes)
        return cls(batches, predicted)


def check_arguments(fit: ModesFit, given: Any, batch: Any) -> None:
    """Raise for controls or a batch that the fit has no use for."""
    if given is not None and not fit.recipe.given:
        raise TypeError("given= is for modes that were fitted with controls.")
    if batch is not None and fit.batch_profiles is None:
        raise TypeError("batch= is for modes that were fitted with batches.")


def features_of_rows(
    fit: ModesFit, data: Any, given: Any, unseen: Unseen, like: xr.DataArray
) -> xr.DataArray:
    """Return the features of fitted rows, or of new side information less its controls' part."""
    side, controls = fit.sides[0], cast(Controls, fit.controls)
    features = features_of(data, side, unseen, like)
    if holds_side_information(data, side):
        if _has_rows_of(given, data):
            given = given.loc[data.index]
        values = controls.values_in(data if given is None else given, data)
        return subtract_by_record(features, controls.predicted(0, values, like))
    if given is not None:
        raise TypeError(
            "The features of a table's own rows are free of their controls already, so leave "
            "given= out. To place new rows from their counts, use project."
        )
    return features


def _has_rows_of(given: Any, data: Any) -> bool:
    if not (isinstance(given, pd.DataFrame | pd.Series) and isinstance(data, pd.DataFrame)):
        return False
    return bool(given.index.is_unique and data.index.isin(given.index).all())


def _controls_of(rows: TableRows, given: Any, names: tuple[Hashable, ...]) -> dict[Hashable, Any]:
    if isinstance(given, pd.Series) and len(rows.alphabet) == 1 and set(names) <= set(given.index):
        given = given.to_dict()  # one row of a frame
    columns = {} if given is None else rows.columns(given, "given")
    if len(columns) == len(names) == 1 and may_be_the_same([*columns, *names]):
        return dict(zip(names, columns.values(), strict=True))
    if lacking := [name for name in names if name not in columns and not rows.knows(name)]:
        raise ValueError(
            f"This fit holds {listing(lacking)} fixed, so it needs their values for the new rows "
            "too. Pass them as given=."
        )
    return {n: columns[n] if n in columns else rows.named(str(n), "given") for n in names}


def _batch_of(rows: TableRows, batch: Any, name: Hashable, side: Side) -> Any:
    """Text is the name of a variable of the rows, or else the batch of them all."""
    if rows.knows(wanted := name if batch is None else batch):
        return rows.named(str(wanted), "batch")
    if batch is None:
        raise ValueError(
            "This fit compares each row with its batch, so it needs the batches of the new rows "
            f"too. Pass batch=, with labels among {listing(side.alphabet.labels)}."
        )
    return batch


def _values_of(rows: TableRows, column: Any, title: str) -> Values:
    """One value stands for all rows."""
    if pd.api.types.is_scalar(column) or getattr(column, "ndim", None) == 0:
        value = column.values[()] if isinstance(column, xr.DataArray) else column
        column = pd.Series([value] * len(rows.alphabet))
        return replace(rows, are_labelled=False).values(column, title)
    return rows.values(column, title)


def _coded(values: Values, side: Side, remedy: str) -> np.ndarray:
    if side.is_smooth:
        return read_quantities_like(values, side.alphabet)
    return positions_in(side.alphabet, values, remedy)
