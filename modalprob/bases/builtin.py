"""The bases that come with the library, and the reading of a basis argument."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, Literal

import numpy as np

from ..core.arguments import as_integer, as_number, check_choice
from ..labels.alphabet import Binning
from ..labels.days import as_days, calendar_of
from .curves import BSplines
from .distribution import Distribution, default_bins
from .heaps import merge_heaps
from .learned import Kernel, Network
from .protocol import Basis, FittedBasis

MOST_KNOTS = 500
_LEARNED = {"kernel": Kernel, "network": Network}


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
    _kind = "bins"

    def __post_init__(self) -> None:
        _check_count_or_points(self, "n_bins", "edges", least=2, fewest_points=3)

    def fit(self, values: np.ndarray, weights: np.ndarray) -> Binning:
        """Place the edges, and label each bin. See `Basis.fit`."""
        data = Distribution.of_counts(values, weights)
        values, cumulative = data.values, np.cumsum(data.mass)
        if self.edges is None:
            # Equal values go where the middle of their weight falls, so that none is split.
            n_bins = self.n_bins or default_bins(data.n_records)
            heaps = Distribution.of_counts(merge_heaps(values, data.n_records), data.mass)
            middles = np.cumsum(heaps.mass) - heaps.mass / 2
            bins = np.floor(middles * n_bins / cumulative[-1] + 1e-9)
            edges = np.concatenate([values[:1], heaps.values[:-1][np.diff(bins) > 0], values[-1:]])
        else:
            edges = np.array(self.edges)
            if values[0] < edges[0] or values[-1] > edges[-1]:
                raise ValueError(
                    f"The variable runs from {values[0]:g} to {values[-1]:g}, past the edges "
                    f"{edges[0]:g} and {edges[-1]:g}. Widen them; they may be infinite."
                )
        stops = np.append(0, cumulative)[np.searchsorted(values, edges[1:], "right")]
        starts = np.append(0, stops[:-1])
        medians = values[np.searchsorted(cumulative, (starts + stops) / 2 * (1 - 1e-13))]
        # An empty bin has no median, so it takes a point that is inside it.
        inside = np.where(np.isfinite(edges[1:]), edges[1:], np.nextafter(edges[:-1], np.inf))
        return Binning(edges, np.where(stops > starts, medians, inside))


@dataclass(frozen=True, kw_only=True)
class Spline:
    """Cubic splines. Outside the fitted range, each feature keeps its value at the nearer end.

    Parameters
    ----------
    n_knots : int, optional
        The number of inner knots, at quantiles. By default, half the cube root of the number of
        records, from 1 to 10. With 0, the features are cubic polynomials.
    knots : list of float, dates or durations, optional
        The inner knots, in place of `n_knots`. Those outside the range are left out. Dates and
        durations become days, and a date without a time zone is taken to be in UTC.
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
        _check_count_or_points(self, "n_knots", "knots", least=0, fewest_points=0)

    def fit(self, values: np.ndarray, weights: np.ndarray) -> FittedBasis:
        """Place the knots. See `Basis.fit`."""
        data = Distribution.of_counts(values, weights)
        n_knots = _default_knots(data.n_records) if self.n_knots is None else self.n_knots
        levels = np.arange(1, n_knots + 1) / (n_knots + 1)
        inner = data.quantiles(levels) if self.knots is None else np.array(self.knots)
        ends = data.values[[0, -1]]
        trim = min(data.n_records ** (-2 / 3), 0.1) if self.trim is None else self.trim
        if trim and len(bulk := data.quantiles(np.array([trim, 1 - trim]))) == 2:
            ends = bulk
        return BSplines("spline", np.union1d(ends, np.clip(inner, *ends)))


@dataclass(frozen=True)
class Periodic:
    """Cubic splines that repeat, for an angle, an hour of the day or a day of the year.

    Parameters
    ----------
    period : float or duration
        A duration becomes days, the unit of dates.
    n_knots : int, optional
        The number of evenly spaced knots in a period. By default, 3 more than `Spline` has.
    """

    period: Any
    n_knots: int | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if isinstance(self.period, timedelta | np.timedelta64):
            object.__setattr__(self, "period", as_days([self.period]).item())
        as_number("period", self.period, positive=True)
        if self.n_knots is not None:
            _check_count("n_knots", self.n_knots, least=3)

    def fit(self, values: np.ndarray, weights: np.ndarray) -> FittedBasis:
        """Place the knots. See `Basis.fit`."""
        n_knots = self.n_knots or _default_knots(round(weights.sum())) + 3
        return BSplines("periodic", np.linspace(0, self.period, n_knots + 1))


@dataclass(frozen=True)
class Linear:
    """The variable itself, standardised. The line goes on outside the fitted range."""

    def fit(self, values: np.ndarray, weights: np.ndarray) -> FittedBasis:
        """Find the range. See `Basis.fit`."""
        return BSplines("linear", np.array([values.min(), values.max()]))


@dataclass(frozen=True, eq=False)
class SideInformation:
    """Features of a categorical variable that are linear in what else is known of its labels.

    Parameters
    ----------
    matrix : DataFrame, DataArray, Dataset, Series or array
        A row for each label, matched by label. A column of text or categories stands for the
        indicators of its levels, such as ``"soil[peat]"``. Labels that have a row and no records
        get features too. ``transform`` takes their labels, or a DataFrame of new rows.
    """

    matrix: Any
    _kind = "side information"


BasisArgument = (
    Literal["categorical", "bins", "spline", "linear", "dtype"] | Basis | SideInformation | None
)
LearnedBasis = Literal["kernel", "network"] | Kernel | Network

# A basis for some variables by name, or one for all.
BasesArgument = BasisArgument | LearnedBasis | str | Mapping[Any, Any]


def names_learned_basis(bases: Any) -> bool:
    """Say whether a basis, or any in a mapping of them, is a kernel or a network."""
    if isinstance(bases, Mapping):
        return any(map(names_learned_basis, bases.values()))
    return bases in _LEARNED if isinstance(bases, str) else isinstance(bases, Kernel | Network)


def refuse_learned_basis(name: str, bases: Any) -> None:
    """Raise for a kernel or a network, in a call that does not take them."""
    if names_learned_basis(bases):
        raise ValueError(
            f"{name} cannot be a kernel or a network here. Only mp.decompose, mp.decompose_many "
            "and mp.independence_test take those bases. For controls, they take "
            "given_basis='kernel', which is one kernel of all the controls."
        )


def as_basis(name: str, basis: Any, *, allows_learned: bool = False) -> Any:
    """Return a basis object, "categorical", "dtype", or None for the default."""
    if allows_learned and names_learned_basis(basis) and not isinstance(basis, Mapping):
        return _LEARNED[basis]() if isinstance(basis, str) else basis
    refuse_learned_basis(name, basis)
    if isinstance(basis, str | None):
        if basis == "ordinal":
            raise ValueError(
                f"{name} cannot be 'ordinal' here. That basis is for mp.decompose_many, which "
                "takes two variables or more."
            )
        usual = None, "categorical", "bins", "spline", "linear", "dtype"
        check_choice(name, basis, (*usual, *_LEARNED) if allows_learned else usual)
        kind = {"bins": Bins, "spline": Spline, "linear": Linear}.get(basis or "")
        return kind() if kind else basis
    if isinstance(basis, type) or not isinstance(basis, Basis | SideInformation):
        raise TypeError(
            f"{name} must be a name, or an instance of a mp.bases.Basis; got a "
            f"{type(basis).__name__}. Wrap a matrix in mp.bases.SideInformation, edges in "
            "mp.bases.Bins(edges=...), and a PyTorch module in mp.bases.Network."
        )
    return basis


def kind_of(basis: Any) -> str:
    """Say how a basis is summed: as "labels", "side information", "bins", "curves" or "learned"."""
    return "labels" if isinstance(basis, str | None) else getattr(basis, "_kind", "curves")


def check_calendar(basis: Any, times: Any, title: str) -> None:
    """Raise if a basis has dates in another calendar than the `times`: their days would differ."""
    own, other = getattr(basis, "_calendar", None), calendar_of(times)
    if own and other and own != other:
        raise ValueError(
            f"The basis of {title} has dates in the calendar {own!r}, but the variable's are in "
            f"{other!r}. Give them in the variable's calendar."
        )


def _default_knots(n_records: int) -> int:
    return int(np.clip(np.cbrt(n_records) / 2, 1, 10))


def _check_count(name: str, count: Any, least: int) -> None:
    if as_integer(name, count, least=least) > MOST_KNOTS and name == "n_knots":
        raise ValueError(f"n_knots can be at most {MOST_KNOTS}; got {count}.")


def _check_count_or_points(
    basis: Any, count: str, points: str, *, least: int, fewest_points: int
) -> None:
    """Check a number of points, or the points themselves, which become a tuple."""
    if getattr(basis, count) is not None:
        _check_count(count, getattr(basis, count), least)
    if getattr(basis, points) is None:
        return
    if getattr(basis, count) is not None:
        raise TypeError(f"Give {count}= or {points}=, not both.")
    values = as_days(getattr(basis, points))
    if values.ndim != 1 or len(values) < fewest_points or not (values[1:] > values[:-1]).all():
        raise ValueError(f"{points} must be {fewest_points} or more rising numbers; got {values}.")
    _check_count(count, len(values), 0)
    object.__setattr__(basis, "_calendar", calendar_of(getattr(basis, points)))
    object.__setattr__(basis, points, tuple(values.tolist()))
