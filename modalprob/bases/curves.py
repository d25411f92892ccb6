"""The fitted bases of a quantity: B-splines, or a user's own functions."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xarray as xr

from ..core.arrays import read_only
from ..core.deferred import scipy, sparse
from ..core.messages import listing, plural
from ..core.options import check_dense
from .columns import Columns, with_empty_rows
from .distribution import Distribution
from .protocol import FittedBasis

# A user's functions are held as given, standardised, and as sparse cells with their positions.
_COPIES = 4


class Curves(Columns):
    """Functions of one quantity, which sum to 1."""

    sum_to_one = True
    kind: str

    @abstractmethod
    def evaluate(self, values: np.ndarray) -> sparse.csr_array:
        """Evaluate every curve at finite values, over (value, curve)."""

    @abstractmethod
    def describe(self) -> str:
        """Give the words for a repr."""

    @property
    def period(self) -> float | None:
        """The period, if the curves repeat."""
        return None

    def rows(self, values: np.ndarray) -> sparse.csr_array:
        """See `Columns`."""
        if (is_known := ~np.isnan(values)).all() and len(values):
            return self.evaluate(values)
        if not is_known.any():
            return sparse.csr_array((len(values), self.width))
        return with_empty_rows(self.evaluate(values[is_known]), is_known)

    def __len__(self) -> int:
        return self.width


@dataclass(frozen=True, eq=False)
class BSplines(Curves):
    """B-splines between `knots`. `kind` is "spline", "periodic" or "linear"."""

    kind: str
    knots: np.ndarray

    @property
    def width(self) -> int:
        """See `Columns`."""
        return len(self.knots) + {"spline": 2, "periodic": -1, "linear": 0}[self.kind]

    @property
    def period(self) -> float | None:
        """The period, if the curves repeat."""
        return self.knots[-1] if self.kind == "periodic" else None

    def evaluate(self, values: np.ndarray) -> sparse.csr_array:
        """Evaluate every curve at finite values, over (value, curve)."""
        origin, span = self.knots[0], self.knots[-1] - self.knots[0]
        places, knots = (values - origin) / span, (self.knots - origin) / span
        if self.kind == "linear":
            return sparse.csr_array(np.column_stack([1 - places, places]))
        # Values are put inside the knots, and "extrapolate" skips SciPy's slow check of that.
        design_matrix = scipy.interpolate.BSpline.design_matrix
        if self.kind == "spline":
            return design_matrix(places.clip(0, 1), np.pad(knots, 3, "edge"), 3, True)
        unrolled = design_matrix(places % 1, np.arange(-3, len(self) + 4) / len(self), 3, True)
        parts = unrolled.data, unrolled.indices % len(self), unrolled.indptr
        return sparse.csr_array(parts, (len(values), len(self)))

    def describe(self) -> str:
        """Give the words for a repr."""
        low, high = self.knots[[0, -1]]
        if self.kind == "periodic":
            return f"periodic spline, {len(self)} knots, period {high:g}"
        inner = f", {len(self.knots) - 2} inner knots" if self.kind == "spline" else ""
        return f"{self.kind}{inner}, from {low:g} to {high:g}"

    def to_dataset(self) -> xr.Dataset:
        """Store the knots."""
        return xr.Dataset({"knots": ("knot", self.knots)}, attrs={"basis": self.kind})

    @classmethod
    def from_dataset(cls, dataset: xr.Dataset) -> Self:
        """Undo `to_dataset`."""
        return cls(dataset.attrs["basis"], dataset["knots"].values)


@dataclass(frozen=True, eq=False)
class CustomCurves(Curves):
    """A user's functions, standardised, after a first one that brings their sum to 1."""

    kind: str  # the name of the user's class
    basis: Any
    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, basis: FittedBasis, data: Distribution) -> Self:
        """Standardise the functions, so that their moments lose no digits to offsets or units."""
        name, data = type(basis).__name__, data.coarsened()
        if not hasattr(basis, "evaluate"):
            raise TypeError(f"A basis's fit must return the fitted basis; got a {name}.")
        # Two values show how many functions there are, before all values are asked for.
        for width in np.shape(basis.evaluate(read_only(data.values[:2])))[1:2]:
            shape = _COPIES, max(len(data.values), width), width
            check_dense(f"The basis {name}", shape, "Use fewer functions")
        columns = _checked_columns(basis, name, data.values)
        mean = columns[0] + np.average(columns - columns[0], 0, data.mass)
        scale = np.sqrt(np.average((columns - mean) ** 2, 0, data.mass))
        # A function that is constant but for rounding must not be blown up into a feature.
        return cls(name, basis, mean, np.where(scale > 1e-13 * np.abs(mean), scale, np.inf))

    @property
    def width(self) -> int:
        """See `Columns`."""
        return len(self.mean) + 1

    def evaluate(self, values: np.ndarray) -> sparse.csr_array:
        """Evaluate every curve at finite values, over (value, curve)."""
        shape = _COPIES, len(values), len(self.mean)
        remedy = "Use fewer functions, or fewer records at once"
        check_dense(f"The basis {self.kind}", shape, remedy)
        columns = _checked_columns(self.basis, self.kind, values, len(self.mean))
        columns = (columns - self.mean) / self.scale
        return sparse.csr_array(np.column_stack([1 - columns.sum(axis=1), columns]))

    def describe(self) -> str:
        """Give the words for a repr."""
        return f"{self.kind}, {plural(len(self.mean), 'function')}"


def _checked_columns(basis: Any, name: str, values: np.ndarray, width: int = 0) -> np.ndarray:
    found = basis.evaluate(read_only(values))
    columns = np.asarray(found.toarray() if hasattr(found, "toarray") else found, float)
    if columns.ndim != 2 or columns.shape != (len(values), width or max(columns.shape[1], 1)):
        raise ValueError(
            f"{name}.evaluate must return a row for each of {plural(len(values), 'value')}, and "
            f"always the same number of columns; got the shape {columns.shape}."
        )
    if not (is_finite := np.isfinite(columns).all(axis=1)).all():
        raise ValueError(f"{name}.evaluate is not finite at {listing(values[~is_finite], 3)}.")
    return columns
