"""The results of decomposing many variables."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ..core.arguments import check_choice
from ..core.display import Described, Description
from ..core.messages import listing, plural, quote
from ..files import storage
from ..fit.scores import sum_of_features
from ..fit.sides import Side
from ..fit.transform import Unseen
from ..inputs.sample import Sample
from ..labels.alphabet import labelled, mode_axis, read_only
from ..solvers.solve import Report, Solved
from ..sums.cdm import ratio
from .modes import Scaling

if TYPE_CHECKING:
    from ..plot.many import ManyModesPlot

Inertia = Literal["indicator", "burt", "adjusted"]

_MOST_VARIABLES_SHOWN = 8


class Fit(NamedTuple):
    """Each variable's features, and the total weight and number of the records."""

    sides: dict[Hashable, Side]
    total: float
    sample: Sample


@dataclass(frozen=True, eq=False, repr=False)
class _OfMany(Solved, Described):
    _fit: Fit
    _report: Report

    @property
    def variables(self) -> tuple[Hashable, ...]:
        """The names of the variables."""
        return tuple(self._fit.sides)

    @property
    def n_modes(self) -> int:
        """The number of modes kept."""
        return next(iter(self._fit.sides.values())).features.shape[1]

    @property
    def features(self) -> Mapping[Hashable, xr.DataArray]:
        """Each variable's features, over (its labels, ``mode``); on a grid if it is continuous."""
        return MappingProxyType(
            {
                name: self._by_symbol(read_only(side.features), side, "f", "standard coordinate")
                for name, side in self._fit.sides.items()
            }
        )

    def save(self, path: storage.PathLike) -> None:
        """Write a netCDF-4 file that `modalprob.load` reads.

        Parameters
        ----------
        path : str or path-like
            A file that is there already is replaced only once the new one is complete.
        """
        from ..files.many import to_groups

        storage.write(path, type(self).__name__, to_groups(self))

    def _side(self, variable: Hashable) -> Side:
        if variable not in self._fit.sides:
            raise ValueError(f"The variables are {listing(self.variables)}; got {quote(variable)}.")
        return self._fit.sides[variable]

    def _by_mode(self, values: np.ndarray, name: str, long_name: str) -> xr.DataArray:
        return labelled(read_only(values), [mode_axis(self.n_modes)], name, long_name)

    def _by_symbol(self, values: np.ndarray, side: Side, name: str, long_name: str) -> xr.DataArray:
        return labelled(values, [side.alphabet, mode_axis(self.n_modes)], name, long_name)

    def _facts(self, names: list[Hashable]) -> dict[str, str]:
        shown = names[:_MOST_VARIABLES_SHOWN]
        facts = {f"variable {i}": self._side(name).describe() for i, name in enumerate(shown, 1)}
        if rest := names[len(shown) :]:
            facts["and"] = listing(rest)
        facts["records"] = self._fit.sample.describe(self._fit.total)
        return facts | {"solver": self._report.describe()}


@dataclass(frozen=True, eq=False, repr=False)
class ManyModes(_OfMany):
    """Multiple correspondence analysis, from `modalprob.decompose_many`.

    Each mode has a feature of each of the Q active variables. They have mean 0, and variances that
    average 1. The variance of their mean is the mode's `inertia` L: 1/Q for independent variables,
    and 1 if they all agree. For two variables, L = (1 + σ)/2.

    A method's `inertia` says which matrix is taken to be decomposed. ``"indicator"`` gives L, and
    ``"burt"`` L². ``"adjusted"`` is Greenacre's (Q/(Q − 1))² (L − 1/Q)², and zero for L under 1/Q:
    it leaves out each variable's dependence on itself, so its shares are the ones to quote.
    """

    _inertia: np.ndarray
    _tied: np.ndarray
    _ranks: dict[Hashable, int]
    _total_burt_inertia: float

    @property
    def inertia(self) -> xr.DataArray:
        """The indicator inertia L, over ``mode``, in falling order. `summary` has the others."""
        return self._by_mode(self._inertia, "inertia", "indicator inertia")

    @property
    def total_inertia(self) -> float:
        """ΣL over all modes, however many were kept."""
        return self._inertias("indicator")[1]

    @property
    def tied(self) -> xr.DataArray:
        """Whether each inertia equals another. Only the span of tied modes has meaning."""
        return self._by_mode(self._tied, "tied", "inertia equals that of another mode")

    @property
    def supplementary(self) -> tuple[Hashable, ...]:
        """The names of the variables that did not shape the modes."""
        return tuple(name for name in self.variables if name not in self._ranks)

    @property
    def plot(self) -> ManyModesPlot:
        """Pictures: ``spectrum``, ``categories`` and ``features``."""
        from ..plot.many import ManyModesPlot

        return ManyModesPlot(self)

    def coordinates(
        self, variable: Hashable, *, scaling: Scaling = "standard", inertia: Inertia = "indicator"
    ) -> xr.DataArray:
        """Return the position of each symbol of a variable on each mode.

        Parameters
        ----------
        variable : name
        scaling : {"standard", "principal"}
            Standard coordinates are the features. Principal ones are those times the root of the
            inertia; by default, that puts each symbol at the mean of its records.
        inertia : {"indicator", "burt", "adjusted"}

        Returns
        -------
        DataArray
            Over (`variable`, ``mode``).
        """
        check_choice("scaling", scaling, ("standard", "principal"))
        side, scale = self._side(variable), np.sqrt(self._inertias(inertia)[0])
        values = side.features * (scale if scaling == "principal" else 1)
        return self._by_symbol(values, side, "f", f"{scaling} coordinate")

    def contributions(self, variable: Hashable) -> xr.DataArray:
        """Return each symbol's share of each mode. Over all active variables they sum to 1."""
        side = self._side(variable)
        shares = side.contributions() / len(self._ranks) * (variable in self._ranks)
        return self._by_symbol(shares, side, "contribution", "contribution to the mode")

    def squared_correlations(self, variable: Hashable) -> xr.DataArray:
        """Return the squared correlation of each symbol's indicator with each mode (cos²)."""
        side = self._side(variable)
        if side.curves is not None:
            raise ValueError(f"{quote(variable)} is continuous, so it has no indicators.")
        mass = side.marginal[:, None]
        shares = ratio(mass * side.features**2 * self._inertia, (1 - mass) * (mass > 0), np.nan)
        return self._by_symbol(shares, side, "squared_correlation", "squared correlation")

    def transform(
        self, data: Any, *, scaling: Scaling = "standard", unseen: Unseen = "raise"
    ) -> xr.DataArray:
        """Place records on the modes.

        Parameters
        ----------
        data : DataFrame, Dataset, dict of columns, or matrix
            With every active variable. A missing value gives NaN, unless it was counted as a
            category.
        scaling : {"standard", "principal"}
            A record's principal coordinate is the mean of its features, with variance `inertia`.
            The standard one has variance 1.
        unseen : {"raise", "zero", "nan"}
            What a label gives that the fit did not have. Zero is the mean of every feature.

        Returns
        -------
        DataArray
            Over the records' own dimensions (``record``, if they have none) and ``mode``.
            What Dask holds stays lazy; its DataFrames give one with a column for each mode.
        """
        check_choice("scaling", scaling, ("standard", "principal"))
        return self._scores(data, unseen, np.nan, scaling)

    def summary(self, *, inertia: Inertia = "indicator") -> pd.DataFrame:
        """Tabulate each mode's inertia, its share, the running share, and whether it is tied.

        Parameters
        ----------
        inertia : {"indicator", "burt", "adjusted"}
            Adjusted shares sum to less than 1, even over all modes.

        Returns
        -------
        DataFrame
            Its ``attrs`` have the ``total_inertia`` of that kind.
        """
        inertias, total = self._inertias(inertia)
        share = inertias / (total if total > 1e-12 else np.nan)
        columns = {"inertia": inertias, "share": share, "cumulative_share": np.cumsum(share)}
        table = pd.DataFrame(columns | {"tied": self._tied}, mode_axis(self.n_modes).labels)
        table.attrs["total_inertia"] = total
        return table.rename_axis("mode")

    def _scores(self, data: Any, unseen: Unseen, missing: float, scaling: str = "standard") -> Any:
        sides = {name: self._side(name) for name in self._ranks}
        factors = self._inertia ** (-0.5 if scaling == "standard" else 0) / len(sides)
        like = self._by_mode(factors, "f", f"{scaling} coordinate of the record")
        return sum_of_features(data, sides, unseen, missing, like)

    def _inertias(self, kind: Inertia) -> tuple[np.ndarray, float]:
        check_choice("inertia", kind, ("indicator", "burt", "adjusted"))
        n, rank = len(self._ranks), sum(self._ranks.values())
        if kind == "indicator":
            return self._inertia, rank / n
        if kind == "burt":
            return self._inertia**2, self._total_burt_inertia
        excess = np.maximum(self._inertia - 1 / n, 0)
        return (excess * n / (n - 1)) ** 2, (self._total_burt_inertia - rank / n**2) * n / (n - 1)

    def _describe(self) -> Description:
        facts = self._facts(list(self._ranks))
        if self.supplementary:
            facts["supplementary"] = listing(self.supplementary)
        table = self.summary()[["inertia", "share"]]
        table["adjusted_share"] = self.summary(inertia="adjusted")["share"]
        title = f"{plural(self.n_modes, 'mode')} of {len(self._ranks)} variables"
        return Description(
            title, facts, table.assign(tied=self._tied) if self._tied.any() else table
        )


@dataclass(frozen=True, eq=False, repr=False)
class PairModes(_OfMany):
    """The strongest modes over all pairs of variables, from ``decompose_many(method="pairs")``.

    Each mode is a (σ, f, g) of one pair, as `modalprob.decompose` gives it. In `features`, the
    other variables have zeros. Modes of different pairs may be correlated.
    """

    _sigma: np.ndarray
    _pairs: np.ndarray

    @property
    def sigma(self) -> xr.DataArray:
        """σ, over ``mode``, in falling order."""
        return self._by_mode(self._sigma, "sigma", "modal correlation")

    def transform(self, data: Any, *, unseen: Unseen = "raise") -> xr.DataArray:
        """Return f + g of each mode for each record. See `ManyModes.transform`."""
        return self._scores(data, unseen, np.nan)

    def summary(self) -> pd.DataFrame:
        """Tabulate each mode's σ, and its two variables as ``x`` and ``y``."""
        x, y = ([self.variables[i] for i in column] for column in self._pairs.T)
        modes = mode_axis(self.n_modes).labels.rename("mode")
        return pd.DataFrame({"sigma": self._sigma, "x": x, "y": y}, modes)

    def _scores(self, data: Any, unseen: Unseen, missing: float) -> Any:
        like = self._by_mode(np.ones(self.n_modes), "f", "sum of the pair's features")
        return sum_of_features(data, self._fit.sides, unseen, missing, like)

    def _describe(self) -> Description:
        title = f"{plural(self.n_modes, 'mode')} of pairs among {len(self.variables)} variables"
        return Description(title, self._facts(list(self.variables)), self.summary())
