"""Read side information: numbers, or labels that stand for the indicators of their levels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..bases.builtin import SideInformation
from ..core.containers import Positions, as_pandas, index_of_records
from ..core.messages import DataWarning, listing, quote, warn
from ..core.options import check_dense
from ..labels.alphabet import Alphabet
from ..labels.encoding import encode, positions_in
from ..labels.indexes import check_unique
from .columns import as_column
from .features import Features, by_label, on_support, read_features, read_like
from .text import look_like_numbers, not_numbers, stray_text
from .variables import MOST_FLOAT_LEVELS

_ROLE = "The side information"


@dataclass(frozen=True, eq=False)
class SideColumns(Alphabet):
    """The columns of side information, and the `levels` of each variable that had labels."""

    levels: tuple[Alphabet, ...] = ()


def levels_of(columns: Alphabet) -> tuple[Alphabet, ...]:
    """Return the levels of the variables that had labels."""
    return columns.levels if isinstance(columns, SideColumns) else ()


def indicator_names(levels: Alphabet) -> list[str]:
    """Name the column of each level."""
    return [f"{levels.name}[{label}]" for label in levels.labels]


def read_side_information(
    basis: SideInformation, alphabet: Alphabet, mass: np.ndarray
) -> tuple[Alphabet, Alphabet, np.ndarray]:
    """Return the alphabet, with the labels that only `basis` has; its columns; and its rows.

    A label that has no `mass` may lack a row, and then has NaN.
    """
    matrix = as_pandas(basis.matrix)
    levels: tuple[Alphabet, ...] = ()
    if (frame := _frame_with_labels(matrix)) is not None:
        levels = _levels_in(frame, alphabet, mass)
        matrix = _with_indicators(frame, levels, None)
    has_dim = alphabet.name in getattr(matrix, "dims", ())
    known = read_features(matrix, _ROLE, alphabet.name if has_dim else None)
    if (labels := known.row_axis[1]) is not None:
        alphabet = alphabet.extended(labels[~np.isnan(known.values).any(axis=1)])
    on_support(known, alphabet, np.pad(mass, (0, len(alphabet) - len(mass))), _ROLE)
    columns = SideColumns(known.columns.name, known.columns.labels, levels=levels)
    return alphabet, columns, np.array(by_label(known, alphabet, _ROLE))


def read_new_rows(data: Any, columns: Alphabet) -> Features:
    """Read further rows of the side information that a fit had."""
    if levels := levels_of(columns):
        frame = _as_frame(data)
        if lacking := [own.name for own in levels if own.name not in map(str, frame.columns)]:
            raise ValueError(f"{_ROLE} lacks {listing(lacking)}, which the fit had.")
        data = _with_indicators(
            frame, levels, "The side information of the fit did not have these levels."
        )
    return read_like(data, columns, _ROLE)


def _frame_with_labels(matrix: Any) -> pd.DataFrame | None:
    """Return side information as a frame, if it has any column of labels."""
    if isinstance(matrix, xr.Dataset | xr.DataArray):
        is_flat = len(matrix.dims) == 1
    else:
        is_flat = isinstance(matrix, pd.DataFrame) or np.ndim(matrix) == 1
    if not (is_flat or isinstance(matrix, dict)):
        return None
    frame = _as_frame(matrix)
    return frame if any(_holds_labels(name, column) for name, column in frame.items()) else None


def _as_frame(data: Any) -> pd.DataFrame:
    """Make a frame. Rows that came without labels still pair with any by position."""
    if isinstance(data, xr.DataArray):
        data = data.to_dataset(name="feature" if data.name is None else data.name)
    if isinstance(data, xr.Dataset):
        frame = data.reset_coords(drop=True).to_dataframe()[list(data)]
        return frame if data.indexes else frame.set_axis(Positions(len(frame)))
    if isinstance(data, pd.DataFrame):
        return data
    if not isinstance(data, pd.Series | dict):
        data = pd.Series(data, Positions(len(data)))
    column = pd.Series(data) if isinstance(data, dict) else data
    return column.to_frame("feature" if column.name is None else column.name)


def _holds_labels(name: Any, column: pd.Series) -> bool:
    """Text that is mostly numbers is neither, and is refused."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return True
    if column.dtype.kind in "biufmM":
        return False
    values = as_column(column, str(name)).values
    if pd.api.types.infer_dtype(values) not in ("string", "categorical"):
        return False
    if stray_text(values) or look_like_numbers(values[~pd.isna(values)]):
        error = not_numbers(f"Column {quote(name)} of the side information", values)
        raise TypeError(f"{error} If labels are meant, make it a categorical.")
    return True


def _levels_in(frame: pd.DataFrame, alphabet: Alphabet, mass: np.ndarray) -> tuple[Alphabet, ...]:
    """Find the levels that the labels with any mass have. Nothing is known of others."""
    check_unique(frame.columns, _ROLE)
    is_counted: Any = mass > 0 if len(frame) == len(mass) else slice(None)
    if (index := index_of_records(frame)) is not None:
        is_counted = np.append(mass, 0)[alphabet.find(index)] > 0
    levels = []
    for name, column in frame.items():
        if _holds_labels(name, column):
            encoded = encode(as_column(column, str(name)).values[is_counted], str(name))
            levels.append(own := Alphabet(str(name), encoded.without_unused_labels().labels))
            if len(own) == len(encoded.codes) > MOST_FLOAT_LEVELS:
                warn(
                    f"Column {quote(name)} of the side information has a level for each label of "
                    f"{alphabet.name!r}, and so explains everything. Leave an identifier out.",
                    DataWarning,
                )
    return tuple(levels)


def _with_indicators(
    frame: pd.DataFrame, levels: Sequence[Alphabet], remedy: str | None
) -> pd.DataFrame:
    """Expand the columns that have `levels`. A new level is a gap or, with a `remedy`, an error."""
    check_dense(_ROLE, (3, len(frame), sum(map(len, levels))), "Pool its rare levels")
    by_name, parts = {own.name: own for own in levels}, []
    for name, column in frame.items():
        if (own := by_name.get(str(name))) is not None and len(own):
            codes = positions_in(own, as_column(column, own.name).values, remedy)[:, None]
            indicators = np.where(codes < 0, np.nan, codes == np.arange(len(own)))
            column = pd.DataFrame(indicators, columns=indicator_names(own))
        elif own is not None:  # no row is of a label of the variable, which is then reported
            column = pd.Series(np.full(len(frame), np.nan), name=name)
        parts.append(column.reset_index(drop=True))
    return pd.concat(parts, axis=1).set_axis(frame.index)
