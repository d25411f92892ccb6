"""The result of additive ACE."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from ...core.arrays import read_only
from ...core.containers import is_dask_frame
from ...core.display import Description
from ...core.messages import listing, plural
from ...core.types import FrameLike
from ...fit.sides import Side
from ...fit.transform import Unseen, ValuesLike, features_of
from ...labels.arrays import by_mode, labelled
from ..result import Result
from .file import additive_groups
from .fit import AdditiveFit
from .labelling import all_modes, axes_of_term, logit_terms, on_axes, with_band
from .predictions import (
    class_axis,
    ones_by_mode,
    predictions_of,
    probabilities_of,
    term_axis,
    terms_of,
    units_of,
)
from .products import Pair

if TYPE_CHECKING:
    from .plot import ACEPlot


@dataclass(frozen=True, eq=False, repr=False)
class ACE(Result[AdditiveFit]):
    """An additive fit g(target) ≈ Σ fⱼ(xⱼ), from `modalprob.ace`.

    The terms fⱼ and the transformed target g have mean 0. The variance of g is 1, unless the target
    is linear: then g is the target less its mean, and the terms are in the target's units.

    A target of K classes has K − 1 modes. `sigma`, `terms`, `importance`, `g` and `transform`
    describe the first, and `modes` has them all. The classes' probabilities come from a softmax
    with terms of its own: see `predict_proba`, `logit_terms` and `logit_importance`.
    """

    _to_groups = additive_groups

    @property
    def sigma(self) -> xr.DataArray:
        """The correlation of g with the sum of the terms in the fitted records, over one ``mode``.

        For what new records would give, see `modalprob.uncertainty.cross_validate`.
        """
        return by_mode(self._fit.sigma, "sigma", "multiple correlation")

    @property
    def terms(self) -> Mapping[Hashable, xr.DataArray]:
        """Each predictor's term, over its labels or a grid of its values; a pair's is over two.

        The coordinates ``lower`` and ``upper`` are a pointwise 90% band, and ``se`` is the standard
        error. They assume independent records of equal noise; otherwise use `modalprob.bootstrap`.
        """
        fit, arrays = self._fit, []
        for i, (name, term) in enumerate(zip(fit.names, fit.terms, strict=True)):
            values, axes = read_only(fit.sides[i].features), axes_of_term(fit, i)
            effect = on_axes(values, axes, "effect", f"term of {name}", units_of(fit))
            arrays.append(with_band(effect, term.errors))
        return MappingProxyType(dict(zip(fit.names, arrays, strict=True)))

    @property
    def gaps(self) -> xr.DataArray:
        """The term of a missing value, over ``term``, with a band. It is 0 where none was seen."""
        effects, errors = np.transpose([(t.gap_effect, t.gap_error) for t in self._fit.terms])
        axes, units = [term_axis(self._fit)], units_of(self._fit)
        return with_band(labelled(effects, axes, "gaps", "term of a missing value", units), errors)

    @property
    def importance(self) -> xr.DataArray:
        """The standard deviation of each ``term``, as a multiple of that of g."""
        values = np.array([term.importance for term in self._fit.terms])
        return labelled(values, [term_axis(self._fit)], "importance", "relative spread of the term")

    @property
    def g(self) -> xr.DataArray:
        """The transformed target, over its labels or a grid of its values."""
        side, units = self._fit.target, units_of(self._fit)
        values = read_only(side.features[:, 0])
        return labelled(values, [side.alphabet], "g", "transformed target", units)

    @property
    def interactions(self) -> tuple[tuple[Hashable, Hashable], ...]:
        """The pairs of columns that have a term, which is named ``"first:second"``."""
        names, pairs = self._fit.names, self._fit.recipe.pairs
        return tuple((names[pair.positions[0]], names[pair.positions[1]]) for pair in pairs)

    @property
    def modes(self) -> xr.Dataset:
        """All K − 1 modes of a target of classes, along ``mode``.

        The variables are ``sigma``, the classes' scores ``g``, which are uncorrelated between
        modes, each term's ``importance`` and ``gaps``, and the terms themselves as ``f_<name>``.
        """
        return all_modes(self._fit)

    @property
    def logit_terms(self) -> Mapping[Hashable, xr.DataArray]:
        """What each term adds to the logit of each ``class``, over its labels or grid.

        The difference between two classes is the term's effect on their log odds. With only two,
        the first class has zeros, and the second has a band as `terms` do. With more, a term sums
        to zero over the classes. The coordinate ``gap`` is the term of a missing value.
        """
        return MappingProxyType(logit_terms(self._fit))

    @property
    def logit_importance(self) -> xr.DataArray:
        """The standard deviation of each of the `logit_terms`, over (``term``, ``class``).

        To rank the terms, take the largest over the classes, as the repr does.
        """
        fit = self._fit
        values = read_only(fit.require_classes("logit_importance").logits.importance)
        axes = term_axis(fit), class_axis(fit)
        return labelled(values, axes, "logit_importance", "spread of the term in the logit")

    @property
    def residual(self) -> float:
        """The most that a term's degrees of freedom moved in the last choice of smoothness."""
        return self._fit.report.residual

    @property
    def n_iter(self) -> int:
        """The number of steps taken to choose the smoothness."""
        return self._fit.report.n_iter

    @property
    def plot(self) -> ACEPlot:
        """Pictures: ``terms``, ``target`` and, for classes, ``logit_terms``."""
        from .plot import ACEPlot

        return ACEPlot(self._fit)

    def predict(self, data: FrameLike, *, unseen: Unseen = "zero") -> xr.DataArray:
        """Predict the target on its own scale: its mean, or its likeliest class.

        Parameters
        ----------
        data : DataFrame, Dataset, dict of columns, or matrix
            With every predictor. A spline keeps its last value outside the fitted range, and a
            missing value gets the term in `gaps`.
        unseen : {"zero", "nan", "raise"}
            What a label gives that the fit did not have. Zero is the mean of every term.

        Returns
        -------
        DataArray
            Over the records' own dimensions (``record``, if they have none). What Dask holds stays
            lazy; its DataFrames give a Series.
        """
        return predictions_of(self._fit, data, unseen)

    def predict_proba(self, data: FrameLike, *, unseen: Unseen = "zero") -> xr.DataArray:
        """Return the probability of each class. The arguments are those of `predict`.

        Returns
        -------
        DataArray
            Over the records' own dimensions and ``class``. Dask's DataFrames give one with a column
            for each class.

        Examples
        --------
        >>> voters = mp.datasets.anes96()
        >>> fit = mp.ace(voters[["selfLR", "age"]], voters["vote"], y_basis="categorical")
        >>> fit.predict_proba({"selfLR": [2, 6], "age": [40, 40]}).values.round(1)
        array([[1. , 0. ],
               [0.2, 0.8]])
        """
        return probabilities_of(self._fit, data, unseen)

    def transform(self, data: FrameLike, *, unseen: Unseen = "zero") -> xr.DataArray:
        """Return each record's terms, whose sum estimates g. The arguments are those of `predict`.

        Returns
        -------
        DataArray
            Over the records' own dimensions and ``term``. Dask's DataFrames give one with a column
            for each term.
        """
        return terms_of(self._fit, data, unseen)

    def transform_target(self, values: ValuesLike, *, unseen: Unseen = "raise") -> xr.DataArray:
        """Return g at values of the target, in the shape that they came in. A gap gives NaN."""
        like = ones_by_mode(1, "g", "transformed target", units_of(self._fit))
        found = features_of(values, self._fit.target, unseen, like)
        return found[1].rename("g") if is_dask_frame(found) else found.isel(mode=0, drop=True)

    def summary(self) -> pd.DataFrame:
        """Tabulate the terms, in falling order of importance.

        Returns
        -------
        DataFrame
            Each term's ``basis`` and `importance`; as ``unique``, the share of the variance of g
            that the other terms could not make up without it; its effective degrees of freedom
            ``edf``; and the share of records in which it is ``missing``.
        """
        fit = self._fit
        rows = [
            (_describe_basis(side), term.importance, term.unique, term.freedom, term.gap_share)
            for side, term in zip(fit.sides, fit.terms, strict=False)
        ]
        names = ["basis", "importance", "unique", "edf", "missing"]
        table = pd.DataFrame(rows, term_axis(fit).labels.rename("term"), names)
        return table.sort_values("importance", ascending=False, kind="stable")

    def _describe(self) -> Description:
        fit, table = self._fit, self.summary().round({"importance": 3, "unique": 4, "edf": 1})
        facts = {
            "target": f"{fit.recipe.target_name}, {_describe_basis(fit.target)}",
            "sigma": f"{fit.sigma[0]:.4f}",
            "records": fit.sample.describe(fit.total) if fit.sample else "unknown",
        }
        if fit.classes is not None:
            facts["sigma"] = listing(fit.classes.sigma.round(4).tolist())
            spread = self.logit_importance.max("class").to_series().round(3)
            table = table.assign(logit_importance=spread)
            table = table.sort_values("logit_importance", ascending=False, kind="stable")
        elif not fit.target.is_smooth:
            facts["classes"] = "saved with one score and no probabilities: fit again to get them"
        if isinstance(asked := fit.recipe.interactions, tuple) or asked:
            count = asked if isinstance(asked, int) else len(asked)
            facts["pairs"] = f"{len(fit.recipe.pairs)} kept, of {count} asked for"
        if fit.is_mostly_noise:
            facts["noise"] = "σ is mostly noise: mp.rank_test says whether any of it is real"
        if fit.recipe.left_out:
            facts["left out"] = listing(fit.recipe.left_out)
        if not fit.report.converged:
            facts["smoothness"] = "NOT CONVERGED"
        shown = table if table["missing"].any() else table.drop(columns="missing")
        return Description(plural(len(fit.terms), "term"), facts, shown)


def _describe_basis(side: Side) -> str:
    if isinstance(side.columns, Pair):
        return "pair"
    if side.curves:
        return side.curves.kind
    return plural(np.count_nonzero(side.marginal), "bin" if side.alphabet.bins else "label")
