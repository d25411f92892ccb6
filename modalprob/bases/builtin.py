"""What the features of a variable may be: the choices for ``x_basis=`` and ``y_basis=``."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from ..core.arguments import as_integer, as_number, check_choice
from ..inputs.features import Features, read_features

MOST_KNOTS = 500


@dataclass(frozen=True, kw_only=True)
class Bins:
    """Features that are constant on bins. Each bin is labelled by its median.

    Bins are closed on the right. New values past either end fall into the end bins.

    Parameters
    ----------
    n_bins : int, optional
        The number of bins of about equal weight. By default, the cube root of the number of
        records, from 2 to 32. Equal values share a bin, so there may be fewer.
    edges : list of float, optional
        The edges, in place of `n_bins`. The outer two must enclose the data, and may be infinite.
    """

    n_bins: int | None = None
    edges: Any = None

    def __post_init__(self) -> None:
        _settle(self, "n_bins", "edges", least=2, fewest_points=3)


@dataclass(frozen=True, kw_only=True)
class Spline:
    """Cubic splines. Outside the fitted range, each feature keeps its value at the nearer end.

    Parameters
    ----------
    n_knots : int, optional
        The number of inner knots, at quantiles. By default, half the cube root of the number of
        records, from 1 to 10. With 0, the features are cubic polynomials.
    knots : list of float, optional
        The inner knots, in place of `n_knots`. Those outside the range are left out.
    trim : float, optional
        The share of the records at each end that lies outside the fitted range. A cubic's free end
        would otherwise make a mode of one outlier. By default, the cube root of their number.
    """

    n_knots: int | None = None
    knots: Any = None
    trim: float | None = None

    def __post_init__(self) -> None:
        if self.trim is not None and as_number("trim", self.trim) >= 0.5:
            raise ValueError(f"trim must be below 0.5; got {self.trim}.")
        _settle(self, "n_knots", "knots", least=0, fewest_points=0)


@dataclass(frozen=True)
class Periodic:
    """Cubic splines that repeat, for an angle, an hour of the day or a day of the year.

    Parameters
    ----------
    period : float
    n_knots : int, optional
        The number of evenly spaced knots in a period. By default, 3 more than `Spline` has.
    """

    period: float
    n_knots: int | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        as_number("period", self.period, positive=True)
        if self.n_knots is not None:
            _check_count("n_knots", self.n_knots, least=3)


@dataclass(frozen=True)
class Linear:
    """The variable itself, standardised. The line goes on outside the fitted range."""


@dataclass(frozen=True, eq=False)
class SideInformation:
    """Features of a categorical variable that are linear in what else is known of its symbols.

    Parameters
    ----------
    matrix : DataFrame, DataArray, Dataset, Series or array
        A row of numbers for each symbol, matched by label. Symbols that have a row and no records
        get features too. ``transform`` takes their labels, or a DataFrame of new rows.
    """

    matrix: Any

    def _read(self, name: str) -> Features:
        has_dim = name in getattr(self.matrix, "dims", ())
        return read_features(self.matrix, "The side information", name if has_dim else None)


Smooth = Spline | Periodic | Linear
Basis = Literal["categorical", "bins", "spline", "linear"] | Bins | Smooth | SideInformation | None


def as_basis(name: str, basis: Any) -> Any:
    """Return a basis object, "categorical", or None for the default."""
    if isinstance(basis, Bins | Smooth | SideInformation):
        return basis
    if not isinstance(basis, str | None):
        raise TypeError(
            f"{name} must be a name or an object from mp.bases; got a {type(basis).__name__}. Wrap "
            "a matrix in mp.bases.SideInformation, and edges in mp.bases.Bins(edges=...)."
        )
    check_choice(name, basis, (None, "categorical", "bins", "spline", "linear"))
    return {"bins": Bins(), "spline": Spline(), "linear": Linear()}.get(basis or "", basis)


def _check_count(name: str, count: Any, least: int) -> None:
    if as_integer(name, count, least=least) > MOST_KNOTS and name == "n_knots":
        raise ValueError(f"n_knots can be at most {MOST_KNOTS}; got {count}.")


def _settle(basis: Any, count: str, points: str, *, least: int, fewest_points: int) -> None:
    """Check a number of points, or the points themselves, which become a tuple."""
    if getattr(basis, count) is not None:
        _check_count(count, getattr(basis, count), least)
    if getattr(basis, points) is None:
        return
    if getattr(basis, count) is not None:
        raise TypeError(f"Give {count}= or {points}=, not both.")
    values = np.asarray(getattr(basis, points), float)
    if values.ndim != 1 or len(values) < fewest_points or not (values[1:] > values[:-1]).all():
        raise ValueError(f"{points} must be {fewest_points} or more rising numbers; got {values}.")
    _check_count(count, len(values), 0)
    object.__setattr__(basis, points, tuple(values.tolist()))
