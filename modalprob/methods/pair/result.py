"""The result of a decomposition."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd
import xarray as xr

from ...core.arguments import one_side
from ...core.arrays import read_only
from ...core.display import Description
from ...core.messages import plural
from ...core.types import Annotated, ColumnOrName, ControlsLike, TableLike
from ...files import storage
from ...fit.transform import Scaling, Unseen, ValuesLike, features_of
from ...labels.alphabet import axis_of
from ...labels.arrays import by_mode, dataset, marginal_array
from ..result import TwoSidedResult
from . import neighbours, projection, reconstruction
from .annotate import annotate
from .arrows import arrows
from .chance import chance_of_modes, check_top_mode
from .file import modes_groups
from .fit import ModesFit
from .joint import Joint
from .neighbours import Metric, OneLabel
from .rows.new_rows import features_of_rows
from .whole import ZERO_SIGMA

if TYPE_CHECKING:
    from .plot import ModesPlot


@dataclass(frozen=True, eq=False, repr=False)
class Modes(TwoSidedResult[ModesFit]):
    """The modes (σ, f, g) of a pair of variables, from `modalprob.decompose`.

    The features of each variable have mean 0 and identity covariance, E[fᵢ gⱼ] = σᵢ δᵢⱼ, and with
    all modes P(x,y) = P(x)P(y)(1 + Σ σᵢ fᵢ(x) gᵢ(y)). Each mode is positive at the label that
    contributes most to it. A label with no mass has f = 0.

    Under ``regularize``, the weights Q = P + regularize × mean(P) take the place of the marginals:
    features are centred and orthonormal under Q, σᵢ is the covariance of fᵢ and gᵢ, and
    P(x,y) = P(x)P(y) + Q(x)Q(y) Σ σᵢ fᵢ(x) gᵢ(y).

    For a continuous variable, `f` holds the features on a grid of its quantiles, and `px` the mass
    nearest to each; `transform` gives them at any value. With bins, the grid is the bins' medians.

    With controls of records, it is the features less what the controls predict of them that have
    unit variance and the correlations σ. `transform` gives those when it is `given` the controls.
    With controls of a table's rows, `f` is free of them already, and `g` keeps unit variance. With
    batches, g·√Py are the right singular vectors of (N − E) / √(nE), and g is only nearly centred.

    A method's `variable` is a dimension's name, "x" or "y".
    """

    _given_joint: Joint | None = None

    @property
    def sigma(self) -> xr.DataArray:
        """σ, over ``mode``, in falling order unless these are one of some `Layers`."""
        return self._fit.labelled_sigma()

    @property
    def f(self) -> xr.DataArray:
        """The features of x, over (x, ``mode``)."""
        return self._fit.coordinates(0)

    @property
    def g(self) -> xr.DataArray:
        """The features of y, over (y, ``mode``)."""
        return self._fit.coordinates(1)

    @property
    def px(self) -> xr.DataArray:
        """The marginal distribution of x."""
        return marginal_array(read_only(self._fit.sides[0].marginal), self._fit.alphabets, 0)

    @property
    def py(self) -> xr.DataArray:
        """The marginal distribution of y."""
        return marginal_array(read_only(self._fit.sides[1].marginal), self._fit.alphabets, 1)

    @property
    def total_inertia(self) -> float:
        """Σσ² over all modes that the bases and controls allow, however many were kept.

        Under side information that is the constrained inertia. See `inertia_parts` for the rest.
        """
        return self._fit.total_inertia

    @property
    def inertia_share(self) -> xr.DataArray:
        """σ² as a share of `total_inertia`; NaN for an independent table.

        The share of the whole table's inertia is ``table_share`` in `summary`.
        """
        shares = self._fit.inertia_shares(self._fit.sigma**2)
        return by_mode(shares, "inertia_share", "share of the total inertia")

    @property
    def inertia_parts(self) -> xr.DataArray:
        """The table's inertia χ²/n, over ``part``: "conditioned", "constrained" and "residual".

        The first is what controls and batches explain, and the second what side information
        explains beyond them. Free modes share the third, though with batches they measure it on
        each batch's own scale. Under ``regularize`` all three are of the shrunken table.
        """
        return self._fit.inertia_parts()

    @property
    def arrows(self) -> xr.DataArray:
        """The correlation of each column of the side information with its variable's features."""
        return arrows(self._fit)

    @property
    def dims(self) -> tuple[str, str]:
        """The names of x and y."""
        return self._fit.dims

    @property
    def regularize(self) -> tuple[float, float]:
        """The regularisation of x and of y."""
        return self._fit.regularize

    @cached_property
    def joint(self) -> Joint | None:
        """The joint that was decomposed, or None if the modes have no table of their own."""
        return self._given_joint or (None if self._fit.joint is None else Joint(self._fit.joint))

    @property
    def plot(self) -> ModesPlot:
        """Pictures: ``spectrum``, ``biplot``, ``triplot``, ``features`` and ``table``."""
        from .plot import ModesPlot

        return ModesPlot(self._fit)

    def coordinates(self, variable: str, *, scaling: Scaling = "standard") -> xr.DataArray:
        """Return the position of each label on each mode.

        Parameters
        ----------
        variable : str
        scaling : {"standard", "principal"}
            Standard coordinates are the features. Principal ones are σ times those, and with all
            modes their distances are the χ² distances between profiles.

        Returns
        -------
        DataArray
            Over (`variable`, ``mode``).
        """
        return self._fit.coordinates(axis_of(variable, self.dims), scaling)

    def contributions(self, variable: str) -> xr.DataArray:
        """Return each label's share of each mode, P f². A mode's shares sum to 1."""
        axis = axis_of(variable, self.dims)
        shares = self._fit.contributions(axis)
        return self._fit.sides[axis].by_label(shares, "contribution", "contribution to the mode")

    def squared_correlations(self, variable: str) -> xr.DataArray:
        """Return each mode's share of each label's squared χ² distance from the mean (cos²).

        Over all free modes a label's shares sum to 1. Modes that are held to side information sum
        to the part of the whole distance that they show. Under a table's controls, a column's
        distance is still its whole one, and a row's is what they leave. With batches, the mean is
        that of each batch. Shares are NaN for a label at the origin.
        """
        axis = axis_of(variable, self.dims)
        shares = self._fit.squared_correlations(axis)
        return self._fit.sides[axis].by_label(shares, "squared_correlation", "squared correlation")

    def hgr_correlation(self, *, n_modes: int | None = None) -> float:
        """Return the Hirschfeld-Gebelein-Rényi correlation of k features, σ₁ + … + σ_k.

        Parameters
        ----------
        n_modes : int, optional
            k; by default, all kept modes. With 1 this is the classical maximal correlation.

        Returns
        -------
        float

        Warns
        -----
        ApproximationWarning
            If σ₁ is mostly noise.
        """
        self._fit.require_unregularised("The HGR correlation")
        self._fit.require_top_modes("The HGR correlation")
        n_modes = self._fit.count_leading(n_modes)
        check_top_mode(self._fit, "The HGR correlation")
        return float(self._fit.sigma[:n_modes].sum())

    def transform(
        self,
        *,
        x: ValuesLike = None,
        y: ValuesLike = None,
        given: ControlsLike | None = None,
        scaling: Scaling = "standard",
        unseen: Unseen = "raise",
    ) -> xr.DataArray:
        """Replace labels by their features.

        Parameters
        ----------
        x, y : DataArray, Series, array, list or one label
            Labels or values of one of the variables. A missing value gives NaN, unless it was
            counted as a category. A variable with side information also takes a DataFrame or
            Dataset of new rows of it. For values outside the fitted range, see `modalprob.bases`.
        given : values, frame or str, optional
            For modes with controls, those of the same records. What they predict of each feature
            is then subtracted. New side information of a table's rows needs their controls and
            batch here, unless they are among its own columns.
        scaling : {"standard", "principal"}
            See `coordinates`.
        unseen : {"raise", "zero", "nan"}
            What a label gives that the fit did not have. Zero is the mean of every feature.

        Returns
        -------
        DataArray
            With the input's dimensions and coordinates (``record``, if it has none) and ``mode``.
            What Dask holds stays lazy; its Series give a DataFrame of the modes.

        Examples
        --------
        >>> modes = mp.decompose(mp.datasets.caith(), n_modes=1)
        >>> modes.transform(y=["black", "fair", "grey"], unseen="zero").values.round(2)
        array([[ 2.45],
               [-1.22],
               [ 0.  ]])
        """
        axis, labels = one_side(x, y)
        factors = self._fit.scale_factors(axis, scaling)
        side, controls = self._fit.sides[axis], self._fit.controls
        if axis == 0 and self._fit.recipe.has_sampled_rows:
            return features_of_rows(self._fit, labels, given, unseen, factors)
        if given is None:
            return features_of(labels, side, unseen, factors)
        if controls is None:
            raise TypeError("given= is for modes that were fitted with controls.")
        return controls.residual_features(axis, side, labels, given, unseen, factors)

    def project(
        self,
        *,
        x: Joint | TableLike | None = None,
        y: Joint | TableLike | None = None,
        given: ControlsLike | None = None,
        batch: ColumnOrName | None = None,
        scaling: Scaling = "standard",
        unseen: Literal["raise", "ignore"] = "raise",
    ) -> xr.DataArray:
        """Place supplementary labels from their counts, by f(x) = E[g(Y) | x] / σ.

        Under side information these are the weighted averages that ecologists draw for sites,
        while `f` and `transform` give the fitted scores.

        Parameters
        ----------
        x, y : DataArray, DataFrame, Series, dict, Joint, AnnData, array or SciPy sparse matrix
            For ``x=``, the counts of new labels of x over the fitted labels of y; for ``y=``,
            the reverse. They match by label, and a label left out counts as zero. An array without
            labels is laid out like the fitted table. Under ``regularize`` the size of the counts
            matters, as it did in the fit: few records stay near the origin.
        given, batch : optional
            For a table's modes that have controls or batches, those of the new rows. One value
            stands for all. By default they are the rows' own coordinates, or columns of ``obs``.
        scaling : {"standard", "principal"}
            See `coordinates`. Standard coordinates are NaN on a mode with σ = 0.
        unseen : {"raise", "ignore"}
            What to do with counts under labels that the fit did not have.

        Returns
        -------
        DataArray
            Over the new labels and ``mode``. A label with no counts is at the origin.

        Examples
        --------
        >>> modes = mp.decompose(mp.datasets.caith(), n_modes=2)
        >>> modes.project(x={"dark": 30, "black": 10}).values.round(2)
        array([ 3.59, -4.97])
        """
        fit, (axis, profiles) = self._fit, one_side(x, y)
        factors = fit.scale_factors(axis, scaling)
        result = projection.principal_coordinates(fit, axis, profiles, unseen, given, batch)
        if scaling == "standard":
            result /= np.where(fit.sigma > ZERO_SIGMA, fit.sigma, np.nan)
        return result.rename(factors.name).assign_attrs(factors.attrs)

    def annotate(self, adata: Annotated, *, key: str = "modal") -> None:
        """Write the modes into an AnnData, for ``scanpy.pp.neighbors(adata, use_rep="X_modal")``.

        Parameters
        ----------
        adata : AnnData
            Its rows and columns are matched by name. The fit must have all its rows.
        key : str
            ``obsm["X_" + key]`` gets the rows' principal coordinates, and ``varm[key]`` the
            columns' standard ones, with zeros for those that the fit lacks. ``uns[key]`` gets
            ``sigma`` and ``table_share``.
        """
        annotate(self._fit, adata, key)

    def reconstruct(
        self,
        *,
        n_modes: int | None = None,
        given: str | None = None,
        x: ValuesLike = None,
        y: ValuesLike = None,
    ) -> xr.DataArray:
        """Return the distribution that the first modes describe. It keeps both marginals.

        Parameters
        ----------
        n_modes : int, optional
            By default, all kept modes. With 0, the variables are independent.
        given : str, optional
            The variable to condition on. By default the result is the joint, P(x,y).
        x, y : labels, optional
            Compute only these rows or columns. One label, not in a list, drops its dimension.

        Returns
        -------
        DataArray
            Over (x, y).

        Warns
        -----
        ApproximationWarning
            If some cells are negative, as they can be under strong dependence.
        """
        self._fit.require_no_controls("reconstruct")
        self._fit.require_categorical("reconstruct")
        sigma = self._fit.sigma[: self._fit.count_leading(n_modes, least=0)]
        given_axis = None if given is None else axis_of(given, self.dims)
        return reconstruction.reconstruct(sigma, self._fit.sides, (x, y), given_axis)

    def nearest(
        self, *, x: OneLabel = None, y: OneLabel = None, n: int = 10, metric: Metric = "euclidean"
    ) -> xr.DataArray:
        """Find the labels of the same variable that are most like one label.

        Parameters
        ----------
        x, y : label
            One label of one of the variables.
        n : int
            The most neighbours to return.
        metric : {"euclidean", "cosine"}
            The distance between principal coordinates, or one minus the cosine of their angle.
            The cosine ignores how far out a label lies, which suits words and sparse tables.

        Returns
        -------
        DataArray
            Distances, nearest first, labelled by the neighbours.

        Examples
        --------
        >>> mp.decompose(mp.datasets.caith()).nearest(x="blue", n=2).eye.values.tolist()
        ['light', 'medium']
        """
        axis, label = one_side(x, y)
        self._fit.require_categorical("nearest", axis)
        return neighbours.nearest(label, self._fit.sides[axis], self._fit.sigma, n, metric)

    def summary(self, variable: str | None = None) -> pd.DataFrame:
        """Tabulate the modes or, given a variable, its labels.

        Parameters
        ----------
        variable : str, optional

        Returns
        -------
        DataFrame
            By mode: σ, its inertia σ², its ``share`` of `total_inertia`, the running share,
            whether it is tied, and its ``table_share``. That is of the inertia without any side
            information, batches or controls of rows. By label: mass, share of `total_inertia`,
            quality (the sum of its squared correlations), and for each mode the principal
            coordinate, contribution and squared correlation.
        """
        if variable is None:
            return self._fit.table_of_modes()
        return self._fit.table_of_labels(axis_of(variable, self.dims))

    def to_dataset(self) -> xr.Dataset:
        """Return `sigma`, `tied`, `f`, `g`, `px` and `py` in one Dataset.

        Under ``tol="sampling"`` it has `rough` too, as does `summary`.
        """
        arrays = [self.sigma, self.tied, self.f, self.g, self.px, self.py]
        arrays += [self.rough] * self._fit.may_be_rough
        attrs = {"total_inertia": self.total_inertia, "regularize": list(self.regularize)}
        return dataset(*arrays).assign_attrs(attrs)

    def save(self, path: storage.PathLike, *, joint: bool = True) -> None:
        """Write a netCDF-4 file that `modalprob.load` reads.

        Parameters
        ----------
        path : str or path-like
            A file that is there already is replaced only once the new one is complete.
        joint : bool
            Whether to include the table of counts. Without it the file is smaller, and only what
            needs the cells themselves is lost.
        """
        fit = replace(self._fit, known_inertias=self._fit.inertias, known_whole=self._fit.whole)
        storage.write(path, "Modes", modes_groups(fit if joint else replace(fit, crosstab=None)))

    def _describe(self) -> Description:
        x, y = self._fit.sides
        facts = {"x": x.describe(), "y": y.describe()} | self._data_facts()
        if self._fit.batch_profiles is not None:  # the batch is the last of the controls
            given, _, facts["batch"] = facts.pop("given").rpartition("; ")
            facts |= {"given": given} if given else {}
        if self._fit.is_penalised:
            amounts = f"x {x.regularize:g}, y {y.regularize:g}"
            facts["regularize"] = f"{amounts}: σ is a shrunken covariance"
        facts |= self._fit.describe_solver()
        facts["total inertia"] = f"{self.total_inertia:.4g}"
        whole = self._fit.whole
        if is_part := whole is not None and whole.inertia > self.total_inertia * (1 + 1e-9):
            facts["total inertia"] += f", of {whole.inertia:.4g} in the whole table"
        if chance := chance_of_modes(self._fit):
            top = self._fit.sigma.max() if self._fit.has_top_modes else None
            facts |= chance.describe(top, self.total_inertia)
        unneeded = ["tied"] * (not self._fit.tied.any()) + ["table_share"] * (not is_part)
        table = self.summary().drop(columns=unneeded)
        title = f"{plural(self.n_modes, 'mode')} of {' × '.join(self.dims)}"
        return Description(title, facts, table)
