"""The results of decomposing many variables."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import pandas as pd
import xarray as xr

from ...core.arguments import check_choice
from ...core.arrays import read_only
from ...core.display import Description
from ...core.messages import ApproximationWarning, listing, plural, quote, warn, warns_once
from ...core.types import ColumnOrName, FrameLike
from ...fit.transform import Scaling, Unseen
from ...inference.design import Lonely, Sampling
from ...labels.alphabet import mode_axis
from ...labels.arrays import by_mode, labelled
from ..result import Result
from .file import many_groups, pairs_groups
from .fit import FrameFit, Inertia, ManyFit, PairsFit, odds
from .means import mean_scores
from .table import category_table

if TYPE_CHECKING:
    from .plot import ManyModesPlot, PairModesPlot

F = TypeVar("F", bound=FrameFit)

_MOST_VARIABLES_SHOWN = 8


@dataclass(frozen=True, eq=False, repr=False)
class _FrameResult(Result[F]):
    @property
    def variables(self) -> tuple[Hashable, ...]:
        """The names of the variables."""
        return self._fit.names

    @property
    def features(self) -> Mapping[Hashable, xr.DataArray]:
        """Each variable's features, over (its labels, ``mode``); on a grid if it is continuous."""
        sides = self._fit.sides
        arrays = [s.by_label(read_only(s.features), "f", "standard coordinate") for s in sides]
        return MappingProxyType(dict(zip(self.variables, arrays, strict=True)))

    @property
    def associations(self) -> xr.DataArray:
        """How strongly each pair of active variables is associated: the root mean square of its σ.

        For two categorical variables without passive labels, that is Cramér's V. For two ordinal
        ones, it is the absolute correlation of their scorings. ``long_name`` says what it is here.
        """
        return self._fit.labelled_associations()

    def _facts(self, names: list[Hashable]) -> dict[str, str]:
        shown = names[:_MOST_VARIABLES_SHOWN]
        facts = {f"variable {i + 1}": self._describe_variable(v) for i, v in enumerate(shown)}
        if rest := names[len(shown) :]:
            facts["and"] = listing(rest)
        return facts | self._data_facts() | self._fit.describe_solver()

    def _describe_variable(self, name: Hashable) -> str:
        return self._fit.side(name).describe()


@dataclass(frozen=True, eq=False, repr=False)
class ManyModes(_FrameResult[ManyFit]):
    """Multiple correspondence analysis, from `modalprob.decompose_many`.

    Each mode has a feature of each of the Q active variables. They have mean 0, and variances that
    average 1. The variance of their mean is the mode's `inertia` L: 1/Q for independent variables,
    and 1 if they all agree. For two variables, L = (1 + σ)/2.

    Some methods take the option `inertia`. ``"indicator"`` gives L, and ``"burt"`` gives L².
    ``"adjusted"`` gives Greenacre's (Q/(Q − 1))² (L − 1/Q)², or zero if L is under 1/Q. It leaves
    out each variable's dependence on itself, so its shares are the ones to quote.

    An ordinal variable's features are multiples of its one scoring. A passive label is placed at
    the mean of its records, but its feature counts as 0 in scores and variances.
    """

    _to_groups = many_groups

    @property
    def inertia(self) -> xr.DataArray:
        """The indicator inertia L, over ``mode``, in falling order. `summary` has the others."""
        return by_mode(self._fit.sigma, "inertia", "indicator inertia")

    @property
    def total_inertia(self) -> float:
        """The sum of the inertias of all modes, including those that were not kept."""
        return self._fit.inertias("indicator")[1]

    @property
    def tied(self) -> xr.DataArray:
        """Whether each inertia equals another. Only the span of tied modes has meaning."""
        return by_mode(self._fit.tied, "tied", "inertia equals that of another mode")

    @property
    def supplementary(self) -> tuple[Hashable, ...]:
        """The names of the variables that did not shape the modes."""
        return tuple(name for name in self.variables if name not in self._fit.ranks)

    @property
    def correlation_ratios(self) -> xr.DataArray:
        """The share η² of each mode's variance that each variable explains, over (variable, mode).

        These are also called discrimination measures. Those of the active variables average to the
        inertia. For an ordinal variable the value is its squared loading, and for a continuous one
        the R² of its curve.

        With passive labels, the value is the variance of the variable's feature, which is 0 at
        those labels, times the inertia. That is its part in the inertia, and can be well below the
        η² of all its labels. A supplementary variable with gaps counts only the variance between
        its answers, as a share of the variance of all records.
        """
        return self._fit.correlation_ratios()

    @property
    def scorings(self) -> Mapping[Hashable, xr.DataArray]:
        """Each ordinal variable's rising scoring, of mean 0 and variance 1; NaN where passive."""
        fit = self._fit
        arrays = {
            name: labelled(fit.scoring(name), [fit.side(name).alphabet], "scoring", "scoring")
            for name in filter(fit.is_ordinal, self.variables)
        }
        return MappingProxyType(arrays)

    @property
    def plot(self) -> ManyModesPlot:
        """Pictures of the modes, such as ``spectrum``, ``categories``, ``records`` and ``path``."""
        from .plot import ManyModesPlot

        return ManyModesPlot(self._fit)

    def coordinates(
        self, variable: Hashable, *, scaling: Scaling = "standard", inertia: Inertia = "indicator"
    ) -> xr.DataArray:
        """Return the position of each label of a variable on each mode.

        Parameters
        ----------
        variable : name
        scaling : {"standard", "principal"}
            Standard coordinates are the features. Principal ones are those times the root of the
            inertia. With the indicator inertia, they are the mean standard scores of each label's
            records, unless the variable is ordinal.
        inertia : {"indicator", "burt", "adjusted"}

        Returns
        -------
        DataArray
            Over (`variable`, ``mode``).
        """
        return self._fit.coordinates(variable, scaling, inertia)

    def contributions(self, variable: Hashable) -> xr.DataArray:
        """Return each label's share of each mode. Over all active variables they sum to 1."""
        side, shares = self._fit.side(variable), self._fit.contributions(variable)
        return side.by_label(shares, "contribution", "contribution to the mode")

    def squared_correlations(self, variable: Hashable) -> xr.DataArray:
        """Return the squared correlation of each label's indicator with each mode (cos²).

        It is over all records, so a gap in a supplementary variable counts as another label.
        """
        side = self._fit.side(variable)
        if side.is_smooth:
            raise ValueError(
                f"{quote(variable)} is continuous, so it has no labels with a cos². See "
                "correlation_ratios."
            )
        if self._fit.is_ordinal(variable):
            raise ValueError(
                f"{quote(variable)} is ordinal, so its coordinates do not give its labels' cos². "
                "See category_table() for those, or correlation_ratios for the whole variable."
            )
        if np.isnan(mass := self._fit.masses(variable)).any():
            warn(
                f"The cos² of {quote(variable)} are NaN, because it has gaps, and this fit was "
                "saved by an early release that did not count them. Fit it again.",
                ApproximationWarning,
            )
        shares = odds(mass[:, None]) * side.features**2 * self._fit.sigma
        return side.by_label(shares, "squared_correlation", "squared correlation")

    def transform(
        self, data: FrameLike, *, scaling: Scaling = "standard", unseen: Unseen = "raise"
    ) -> xr.DataArray:
        """Place records on the modes.

        Parameters
        ----------
        data : DataFrame, Dataset, dict of columns, or matrix
            With every active variable. A missing value gives NaN, unless it was counted as a
            category or as passive.
        scaling : {"standard", "principal"}
            A record's principal coordinate is the mean of its features, with variance `inertia`.
            The standard one has variance 1.
        unseen : {"raise", "zero", "nan"}
            What to do with a label that the fit did not have: raise an error, give it the feature
            0, which is the mean, or give its record NaN.

        Returns
        -------
        DataArray
            Over the records' own dimensions (``record``, if they have none) and ``mode``.
            Dask input stays lazy. A Dask DataFrame gives another, with a column for each mode.
        """
        check_choice("scaling", scaling, ("standard", "principal"))
        return self._fit.scores(data, unseen, np.nan, scaling)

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
        (inertias, total), share = self._fit.inertias(inertia), self._fit.shares(inertia)
        columns = {"inertia": inertias, "share": share, "cumulative_share": np.cumsum(share)}
        table = pd.DataFrame(columns | {"tied": self._fit.tied}, mode_axis(self.n_modes).labels)
        if self._fit.may_be_rough:
            table["rough"] = self._fit.rough
        table.attrs["total_inertia"] = total
        return table.rename_axis("mode")

    @warns_once
    def category_table(
        self,
        *,
        n_modes: int | None = None,
        data: FrameLike | None = None,
        weights: ColumnOrName | None = None,
        groups: ColumnOrName | None = None,
        strata: ColumnOrName | None = None,
        lonely: Lonely = "raise",
    ) -> pd.DataFrame:
        """Tabulate each label's mass, coordinates, contributions, cos² and test values.

        A test value is a normal score for the difference between the mean score of a label's
        records and that of the others. With weights, groups or strata it follows the design, as in
        `modalprob.characterize`. It is a test only for supplementary variables. The others made
        the modes, so theirs are descriptive. As in FactoMineR, the gaps of a supplementary variable
        count as one more label, so each of its labels is compared with all other records.

        Parameters
        ----------
        n_modes : int, optional
            How many of the modes to show; by default, all.
        data, weights, groups, strata, lonely
            The records, if the fit has not kept them, and their design. See `modalprob.bootstrap`.

        Returns
        -------
        DataFrame
            A row has a ``variable``, a ``label``, its ``role`` ("active", "passive" or
            "supplementary"), and its ``mass``, which is its share of all records. Mode 1 has the
            principal ``coordinate_1``, ``contribution_1``, ``cos2_1`` and ``test_value_1``, and
            likewise for the other modes. A continuous variable has one row, with its whole
            contribution, and its R² as cos².

        Warns
        -----
        ApproximationWarning
            If test values are NaN because the fit lacks its records. Those are needed for weights
            and for ordinal variables.

        Examples
        --------
        >>> penguins = mp.datasets.penguins()[["species", "island", "sex"]]
        >>> table = mp.decompose_many(penguins, supplementary="sex").category_table()
        >>> table[["label", "mass", "coordinate_1", "test_value_1"]].round(2).head(3)
               label  mass  coordinate_1  test_value_1
        0     Adelie  0.44         -0.34         -5.62
        1  Chinstrap  0.20         -1.36        -12.52
        2     Gentoo  0.36          1.16         16.19
        """
        sampling = Sampling(weights, groups, strata, lonely=lonely)
        return category_table(self._fit, self._fit.count_leading(n_modes), sampling, data)

    @warns_once
    def mean_scores(
        self,
        variable: Hashable,
        *,
        baseline: Hashable = None,
        prob: float = 0.9,
        data: FrameLike | None = None,
        weights: ColumnOrName | None = None,
        groups: ColumnOrName | None = None,
        strata: ColumnOrName | None = None,
        lonely: Lonely = "raise",
    ) -> xr.Dataset:
        """Estimate the mean score of each label's records, such as those of each wave of a survey.

        The scores have variance 1 over all records. The intervals follow the design, and take the
        modes as a fixed scale. To include the uncertainty of the modes, use `modalprob.bootstrap`.

        Parameters
        ----------
        variable : name
            A variable of the fit that has labels, usually a supplementary one.
        baseline : label, optional
            Estimate the differences from this label's mean instead. Their intervals allow for
            groups that are in several waves, as in a panel.
        prob : float
            The confidence level of each interval.
        data, weights, groups, strata, lonely
            The records, if the fit has not kept them, and their design. See `modalprob.bootstrap`.

        Returns
        -------
        Dataset
            The ``estimate``, its standard error ``se``, and the ``lower`` and ``upper`` ends of its
            interval, over (`variable`, ``mode``). ``plot.path`` draws them.

        Examples
        --------
        >>> people = mp.datasets.gss()[["race", "marital", "relig", "year"]]
        >>> survey = mp.decompose_many(people, n_modes=1, supplementary="year")
        >>> change = survey.mean_scores("year", baseline=2000).sel(year=2014, mode=1)
        >>> {name: round(value.item(), 2) for name, value in change.items()}
        {'estimate': 0.17, 'se': 0.03, 'lower': 0.13, 'upper': 0.22}
        """
        sampling = Sampling(weights, groups, strata, lonely=lonely)
        return mean_scores(self._fit, variable, baseline, prob, sampling, data)

    def _describe_variable(self, name: Hashable) -> str:
        fit, alphabet = self._fit, self._fit.side(name).alphabet
        kind = "ordinal" if fit.is_ordinal(name) else "categorical"
        text = fit.side(name).describe().replace(", categorical, ", f", {kind}, ", 1)
        passive = alphabet.labels[fit.is_passive(name)]
        return f"{text}; passive: {listing(passive, 3)}" if len(passive) else text

    def _describe(self) -> Description:
        facts = self._facts(list(self._fit.ranks))
        if self.supplementary:
            facts["supplementary"] = listing(self.supplementary)
        if self._fit.are_mostly_noise[0]:
            typical = f"independent data would give about {self._fit.chance_inertia:.3g}"
            facts["noise"] = f"the first inertia is mostly noise: {typical}"
        table = self.summary()[["inertia", "share"]]
        table["adjusted_share"] = self._fit.shares("adjusted")
        if self._fit.tied.any():
            table["tied"] = self._fit.tied
        title = f"{plural(self.n_modes, 'mode')} of {len(self._fit.ranks)} variables"
        return Description(title, facts, table)


@dataclass(frozen=True, eq=False, repr=False)
class PairModes(_FrameResult[PairsFit]):
    """The strongest modes over all pairs of variables, from ``decompose_many(method="pairs")``.

    Each mode is a (σ, f, g) of one pair, as `modalprob.decompose` gives it. In `features`, the
    other variables have zeros. Modes of different pairs may be correlated.
    """

    _to_groups = pairs_groups

    @property
    def sigma(self) -> xr.DataArray:
        """σ, over ``mode``, in falling order."""
        return by_mode(self._fit.sigma, "sigma", "modal correlation")

    @property
    def plot(self) -> PairModesPlot:
        """A picture: ``pairs``."""
        from .plot import PairModesPlot

        return PairModesPlot(self._fit)

    def transform(self, data: FrameLike, *, unseen: Unseen = "raise") -> xr.DataArray:
        """Return f + g of each mode for each record. See `ManyModes.transform`."""
        return self._fit.scores(data, unseen, np.nan)

    def summary(self) -> pd.DataFrame:
        """Tabulate each mode's σ, and its two variables as ``x`` and ``y``."""
        x, y = ([self.variables[i] for i in column] for column in self._fit.pairs.T)
        modes = mode_axis(self.n_modes).labels.rename("mode")
        return pd.DataFrame({"sigma": self._fit.sigma, "x": x, "y": y}, modes)

    def _describe(self) -> Description:
        title = f"{plural(self.n_modes, 'mode')} of pairs among {len(self.variables)} variables"
        return Description(
            title, self._facts(list(self.variables)) | self._fit.noise, self.summary()
        )
