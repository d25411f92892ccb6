"""What a variable expands to. Sums, fits and inference need to know nothing more of a basis."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from ..core.deferred import sparse
from ..labels.alphabet import Alphabet


class Columns(Protocol):
    """Functions of one variable. A feature is a constant plus a combination of them.

    A variable's values may be codes, numbers or vectors, and the constant is a column of its own.
    Columns that `sum_to_one` can also express the constant, and those that `are_indicators` are
    counted instead of being multiplied.
    """

    sum_to_one: ClassVar[bool] = False
    are_indicators: ClassVar[bool] = False

    @property
    def width(self) -> int:
        """The number of columns."""

    def rows(self, values: np.ndarray) -> Any:
        """Return a dense or sparse row for each value, with zeros for a missing one."""

    def grid(self, alphabet: Alphabet) -> np.ndarray:
        """Return the value that each label stands for. Results give the features at these."""
        return alphabet.numbers()


@dataclass(frozen=True)
class Indicators(Columns):
    """A column for each label of a categorical variable, whose values are codes."""

    n_labels: int

    sum_to_one = are_indicators = True

    @property
    def width(self) -> int:
        """See `Columns`."""
        return self.n_labels

    def rows(self, values: np.ndarray) -> sparse.csr_array:
        """See `Columns`."""
        codes = values[values >= 0]
        cells = np.ones(len(codes)), codes, np.arange(len(codes) + 1)
        return with_empty_rows(sparse.csr_array(cells, (len(codes), self.width)), values >= 0)

    def grid(self, alphabet: Alphabet) -> np.ndarray:
        """See `Columns`."""
        return np.arange(self.width)


@dataclass(frozen=True, eq=False)
class LinearColumns(Columns):
    """The entries of a vector, which have these `names`. Side information takes this form."""

    names: Alphabet

    @property
    def width(self) -> int:
        """See `Columns`."""
        return len(self.names)

    def rows(self, values: np.ndarray) -> np.ndarray:
        """See `Columns`."""
        return np.where(is_gap(values)[:, None], 0, values)


def is_gap(values: np.ndarray) -> np.ndarray:
    """Mark the missing values: the code −1, NaN, or a vector that holds a NaN."""
    if values.dtype.kind != "f":
        return values < 0
    return np.isnan(values) if values.ndim == 1 else np.isnan(values).any(axis=1)


def with_empty_rows(rows: sparse.csr_array, is_known: np.ndarray) -> sparse.csr_array:
    """Put the `rows` of the known values in their places among all values."""
    if rows.shape[0] == len(is_known):
        return rows
    cells = rows.data, rows.indices, rows.indptr[np.append(0, np.cumsum(is_known))]
    return sparse.csr_array(cells, (len(is_known), rows.shape[1]))
