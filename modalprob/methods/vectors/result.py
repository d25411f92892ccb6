"""The modes of vectors: of x and y, or of many views."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import pandas as pd
import xarray as xr

from ...core.arguments import one_side
from ...core.arrays import read_only
from ...core.display import Description
from ...core.messages import plural
from ...core.types import ControlsLike, FieldLike
from ...fit.transform import Unseen
from ...labels.arrays import by_mode
from ..result import Result
from . import meaning
from .file import vector_groups
from .fit import VectorFit
from .sides import VectorSide
from .transform import features_of_view, mean_over_views

if TYPE_CHECKING:
    from .plot import VectorPlot


@dataclass(frozen=True, eq=False, repr=False)
class LearnedModes(Result[VectorFit]):
    """What `VectorModes` and `ViewModes` share."""

    _to_groups = vector_groups

    @property
    def held_out_correlation(self) -> xr.DataArray:
        """Each mode's correlation on the records that nothing was learned or chosen on.

        This is the honest strength of these features. For many views it is the mean over their
        pairs, and with controls it is a partial correlation.
        """
        return by_mode(self._fit.estimate, "held_out_correlation", "held-out correlation")

    @property
    def correlation(self) -> xr.DataArray:
        """The same on the records that the features were learned from, where it is too high."""
        return by_mode(self._fit.correlation, "correlation", "correlation on the learning records")

    @property
    def sigma(self) -> xr.DataArray:
        """σ of the learning records, which the ridges shrink. It sets the modes' order."""
        return self._fit.labelled_sigma()

    @property
    def features(self) -> Mapping[Hashable, xr.DataArray]:
        """The features of each view that is one label or number, over (its values, ``mode``)."""
        return MappingProxyType(
            {
                name: side.by_label(read_only(side.features), "f", "standard coordinate")
                for name, side in zip(self._fit.recipe.names, self._fit.sides, strict=True)
                if not isinstance(side, VectorSide)
            }
        )

    @property
    def given(self) -> tuple[Hashable, ...]:
        """The names of the controls that were held fixed."""
        return self._fit.recipe.given

    @property
    def n_held_out(self) -> int:
        """The number of records that were kept apart, to judge the modes by."""
        return len(self._fit.held_out.weights)

    @property
    def plot(self) -> VectorPlot:
        """Pictures: ``spectrum``, ``relevance``, ``pattern``, ``scores`` and ``records``."""
        from .plot import VectorPlot

        return VectorPlot(self._fit)

    def relevance(self, view: Hashable = "x", *, mode: int | None = None) -> xr.DataArray:
        """Say how much the features depend on each input of a vector, linearly or not.

        It is the input's share of a feature's mean squared gradient, with each input measured in
        its standard deviations. For a label, the change when it is swapped between records stands
        in. Inputs that repeat each other split their share.

        Parameters
        ----------
        view : str
            "x", "y", or the name of one of many views.
        mode : int, optional
            By default all modes count, each by its squared held-out correlation.

        Returns
        -------
        DataArray
            On the vector's own labels or grid. It sums to 1.
        """
        return meaning.relevance(self._fit, view, mode)

    def patterns(self, view: Hashable = "x", *, as_correlations: bool = False) -> xr.DataArray:
        """Return the covariance of each input of a vector with each of its features.

        That is the typical difference between records that score high and low. An input that acts
        through its square, or only together with another, has no pattern: see `relevance`.

        Parameters
        ----------
        view : str
            "x", "y", or the name of one of many views.
        as_correlations : bool
            Whether to divide by each input's standard deviation, as suits unlike units.

        Returns
        -------
        DataArray
            Over the vector's own labels or grid, and ``mode``. A column of labels has a row for
            each, such as ``"island[Dream]"``, and a named input with gaps has ``"age[missing]"``.
        """
        return meaning.patterns(self._fit, view, as_correlations=as_correlations)

    def summary(self) -> pd.DataFrame:
        """Return a row for each mode: its held-out correlation, and then the fitted ones."""
        arrays = self.held_out_correlation, self.correlation, self.sigma
        return xr.merge(arrays, combine_attrs="drop").to_dataframe()

    def _describe(self) -> Description:
        fit, held_out = self._fit, self._fit.held_out
        first = ", ".join(f"{value:.3f}" for value in fit.estimate[:3]) + ", …" * (self.n_modes > 3)
        units = f" in {plural(len(held_out.design), held_out.kind)}" * (held_out.kind != "record")
        facts = {"held-out correlation": f"{first} on {plural(self.n_held_out, 'record')}{units}"}
        for name, side in zip(fit.recipe.names, fit.sides, strict=True):
            facts[f"view {name}" if len(fit.sides) > 2 else str(name)] = side.describe()
        if fit.controls is not None:
            facts["given"] = fit.controls.describe() + "; and a kernel of them all" * bool(
                fit.joint
            )
        assert fit.sample is not None
        notes = [f"{fit.sample.n_records:,}", *["weighted"] * fit.sample.weighted]
        notes += [f"{fit.sample.n_missing:,} dropped for missing values"] * bool(
            fit.sample.n_missing
        )
        facts["records"] = "; ".join([*notes, f"learned from {fit.n_learned:,}"])
        return Description(plural(self.n_modes, "mode"), facts, self.summary())


class VectorModes(LearnedModes):
    """The nonlinear modes of x and y, of which one or both are vectors, from `modalprob.decompose`.

    On the records that they were learned from, each variable's features have mean 0 and variance 1,
    and are uncorrelated with each other. With controls, that holds of what the controls leave.
    """

    @property
    def f(self) -> xr.DataArray:
        """The features of x, over (x, ``mode``), if it is one label or number."""
        return self._tabulated("x")

    @property
    def g(self) -> xr.DataArray:
        """The features of y, over (y, ``mode``), if it is one label or number."""
        return self._tabulated("y").rename("g")

    def transform(
        self,
        *,
        x: FieldLike | None = None,
        y: FieldLike | None = None,
        given: ControlsLike | None = None,
        unseen: Unseen = "raise",
    ) -> xr.DataArray:
        """Return the features of new records.

        Parameters
        ----------
        x, y : frame, DataArray, array or values
            Records of one of the variables. Inputs are matched by label, and gaps are filled as in
            the fit. A record that has no value at all gives NaN.
        given : values, frame or str, optional
            For a fit with controls, those of the same records.
        unseen : {"raise", "zero", "nan"}
            What a new label gives. With "zero", it counts as none of the known ones.

        Returns
        -------
        DataArray
            Over the records' dimensions and ``mode``.
            What Dask holds stays lazy; its DataFrames give one with a column for each mode.
        """
        return features_of_view(self._fit, *one_side(x, y), given, unseen)

    def _tabulated(self, view: str) -> xr.DataArray:
        if view not in self.features:
            raise AttributeError(
                f"{view} is a vector, so its features cannot be listed. Use transform({view}=...), "
                f"relevance({view!r}) or patterns({view!r}). A frame of one column is a vector "
                "too, unlike the column itself."
            )
        return self.features[view]


class ViewModes(LearnedModes):
    """The nonlinear modes that several views share, from `modalprob.decompose_many`.

    Each mode has a feature of every view, with variance 1 on the records that it was learned from.
    """

    @property
    def variables(self) -> tuple[Hashable, ...]:
        """The names of the views."""
        return self._fit.recipe.names

    def transform(
        self,
        data: Mapping[Any, FieldLike],
        *,
        given: ControlsLike | None = None,
        unseen: Unseen = "raise",
    ) -> xr.DataArray:
        """Return the features of new records, averaged over the views that are given.

        Parameters
        ----------
        data : dict
            Records of one view or more, by name.
        given, unseen
            As for `VectorModes.transform`.

        Returns
        -------
        DataArray
            Over the records' dimensions and ``mode``.
        """
        views = dict(data.items()) if hasattr(data, "items") else {}
        if not views:
            raise TypeError("data must be a dict that has records of one view or more, by name.")
        found = {}
        for name, own in views.items():
            position = meaning.position_of(self._fit, name)
            found[f"view {name!r}"] = features_of_view(self._fit, position, own, given, unseen)
        return mean_over_views(found)
