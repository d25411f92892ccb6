"""The result of a decomposition."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from ..core.arguments import check_choice, one_side, some_modes
from ..core.display import Described, Description
from ..core.messages import plural
from ..files import storage
from ..fit.sides import Side, Whole
from ..fit.transform import Unseen, features_of
from ..labels.alphabet import Alphabet, axis_of, labelled, mode_axis, read_only
from ..solvers.solve import Report, Solved
from ..sums.cdm import Cdm
from . import inertia, neighbours, projection, reconstruction
from .joint import Joint, marginal_array

if TYPE_CHECKING:
    from ..plot.modes import ModesPlot

Scaling = Literal["standard", "principal"]


@dataclass(frozen=True, eq=False, repr=False)
class Modes(Solved, Described):
    """The modes (σ, f, g) of a pair of variables, from `modalprob.decompose`.

    The features of each variable have mean 0 and identity covariance, E[fᵢ gⱼ] = σᵢ δᵢⱼ, and with
    all modes P(x,y) = P(x)P(y)(1 + Σ σᵢ fᵢ(x) gᵢ(y)). Each mode is positive at the symbol that
    contributes most to it. A symbol with no mass has f = 0.

    Under ``regularize``, the weights Q = P + regularize × mean(P) take the place of the marginals:
    features are centred and orthonormal under Q, σᵢ is the covariance of fᵢ and gᵢ, and
    P(x,y) = P(x)P(y) + Q(x)Q(y) Σ σᵢ fᵢ(x) gᵢ(y).

    For a continuous variable, `f` holds the features on a grid of its quantiles, and `px` the mass
    nearest to each; `transform` gives them at any value. With bins, the grid is the bins' medians.

    A method's `variable` is a dimension's name, "x" or "y".
    """

    _sigma: np.ndarray
    _tied: np.ndarray
    _sides: tuple[Side, Side]
    _report: Report
    _joint: Joint | None
    _known_whole: Whole | None = None

    @property
    def sigma(self) -> xr.DataArray:
        """σ, over ``mode``, in falling order."""
        meaning = "regularised modal covariance" if any(self.regularize) else "modal correlation"
        return self._by_mode(self._sigma, "sigma", meaning)

    @property
    def f(self) -> xr.DataArray:
        """The features of x, over (x, ``mode``)."""
        return self.coordinates(self.dims[0])

    @property
    def g(self) -> xr.DataArray:
        """The features of y, over (y, ``mode``)."""
        return self.coordinates(self.dims[1])

    @property
    def px(self) -> xr.DataArray:
        """The marginal distribution of x."""
        return marginal_array(read_only(self._sides[0].marginal), self._alphabets, 0)

    @property
    def py(self) -> xr.DataArray:
        """The marginal distribution of y."""
        return marginal_array(read_only(self._sides[1].marginal), self._alphabets, 1)

    @property
    def tied(self) -> xr.DataArray:
        """Whether each σ equals another, kept or not. Only the span of tied modes has meaning."""
        return self._by_mode(self._tied, "tied", "σ equals that of another mode")

    @property
    def total_inertia(self) -> float:
        """Σσ² over all modes, however many were kept."""
        return float(self._whole.inertias[0].sum())

    @property
    def inertia_share(self) -> xr.DataArray:
        """σ² as a share of `total_inertia`; NaN for an independent table."""
        shares = inertia.shares(self._sigma**2, self.total_inertia)
        return self._by_mode(shares, "inertia_share", "share of the total inertia")

    @property
    def dims(self) -> tuple[str, str]:
        """The names of x and y."""
        return self._sides[0].alphabet.name, self._sides[1].alphabet.name

    @property
    def n_modes(self) -> int:
        """The number of modes kept."""
        return len(self._sigma)

    @property
    def regularize(self) -> tuple[float, float]:
        """The regularisation of x and of y."""
        return self._sides[0].regularize, self._sides[1].regularize

    @property
    def joint(self) -> Joint | None:
        """The joint that was decomposed, or None if the modes have no table of their own."""
        return self._joint

    @property
    def plot(self) -> ModesPlot:
        """Pictures: ``spectrum``, ``biplot``, ``features`` and ``table``."""
        from ..plot.modes import ModesPlot

        return ModesPlot(self)

    def coordinates(self, variable: str, *, scaling: Scaling = "standard") -> xr.DataArray:
        """Return the position of each symbol on each mode.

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
        axis = axis_of(variable, self.dims)
        return self._by_symbol(self._scaled(axis, scaling), axis, *self._naming(axis, scaling))

    def contributions(self, variable: str) -> xr.DataArray:
        """Return each symbol's share of each mode, P f². A mode's shares sum to 1."""
        axis = axis_of(variable, self.dims)
        shares = self._sides[axis].contributions()
        return self._by_symbol(shares, axis, "contribution", "contribution to the mode")

    def squared_correlations(self, variable: str) -> xr.DataArray:
        """Return each mode's share of each symbol's squared χ² distance from the mean (cos²).

        Over all modes a symbol's shares sum to 1. They are NaN for a symbol at the origin.
        """
        axis = axis_of(variable, self.dims)
        side, inertias = self._sides[axis], self._whole.inertias[axis]
        shares = inertia.squared_correlations(side, self._sigma, inertias)
        return self._by_symbol(shares, axis, "squared_correlation", "squared correlation")

    def hgr_correlation(self, *, n_modes: int | None = None) -> float:
        """Return the Hirschfeld-Gebelein-Rényi correlation of k features, σ₁ + … + σ_k.

        Parameters
        ----------
        n_modes : int, optional
            k; by default, all kept modes. With 1 this is the classical maximal correlation.

        Returns
        -------
        float
        """
        self._require_unregularised("The HGR correlation")
        return float(self._sigma[: self._some_modes(n_modes, least=1)].sum())

    def transform(
        self,
        *,
        x: Any = None,
        y: Any = None,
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
        check_choice("scaling", scaling, ("standard", "principal"))
        factors = self._sigma if scaling == "principal" else np.ones(self.n_modes)
        like = self._by_mode(factors, *self._naming(axis, scaling))
        return features_of(labels, self._sides[axis], unseen, like)

    def project(
        self,
        *,
        x: Any = None,
        y: Any = None,
        scaling: Scaling = "standard",
        unseen: Literal["raise", "ignore"] = "raise",
    ) -> xr.DataArray:
        """Place supplementary symbols from their counts, by f(x) = E[g(Y) | x] / σ.

        Parameters
        ----------
        x, y : DataArray, DataFrame, Series, dict, Joint, array or SciPy sparse matrix
            For ``x=``, the counts of new symbols of x over the fitted symbols of y; for ``y=``,
            the reverse. They match by label, and a label left out counts as zero. An array without
            labels is laid out like the fitted table. Under ``regularize`` the size of the counts
            matters, as it did in the fit: few records stay near the origin.
        scaling : {"standard", "principal"}
            See `coordinates`. Standard coordinates are NaN on a mode with σ = 0.
        unseen : {"raise", "ignore"}
            What to do with counts under labels that the fit did not have.

        Returns
        -------
        DataArray
            Over the new symbols and ``mode``. A symbol with no counts is at the origin.

        Examples
        --------
        >>> modes = mp.decompose(mp.datasets.caith(), n_modes=2)
        >>> modes.project(x={"dark": 30, "black": 10}).values.round(2)
        array([ 3.59, -4.97])
        """
        check_choice("scaling", scaling, ("standard", "principal"))
        axis, profiles = one_side(x, y)
        self._require_symbols("project")
        if self._sides[axis].formula is not None:
            raise ValueError("New symbols are placed by their side information: use transform.")
        total = (self._joint or self._whole).total
        result = projection.principal_coordinates(profiles, axis, self._sides, total, unseen)
        if scaling == "standard":
            result /= np.where(self._sigma > inertia.ZERO_SIGMA, self._sigma, np.nan)
        name, long_name = self._naming(axis, scaling)
        return result.rename(name).assign_attrs(long_name=long_name, units="1")

    def reconstruct(
        self, *, n_modes: int | None = None, given: str | None = None, x: Any = None, y: Any = None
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
        self._require_symbols("reconstruct")
        sigma = self._sigma[: self._some_modes(n_modes, least=0)]
        given_axis = None if given is None else axis_of(given, self.dims)
        return reconstruction.reconstruct(sigma, self._sides, (x, y), given_axis)

    def nearest(
        self, *, x: Any = None, y: Any = None, n: int = 10, metric: neighbours.Metric = "euclidean"
    ) -> xr.DataArray:
        """Find the symbols of the same variable that are most like one symbol.

        Parameters
        ----------
        x, y : label
            One symbol of one of the variables.
        n : int
            The most neighbours to return.
        metric : {"euclidean", "cosine"}
            The distance between principal coordinates, or one minus the cosine of their angle.
            The cosine ignores how far out a symbol lies, which suits words and sparse tables.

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
        self._require_symbols("nearest", axis)
        return neighbours.nearest(label, self._sides[axis], self._sigma, n, metric)

    def summary(self, variable: str | None = None) -> pd.DataFrame:
        """Tabulate the modes or, given a variable, its symbols.

        Parameters
        ----------
        variable : str, optional

        Returns
        -------
        DataFrame
            By mode: σ, its inertia σ², its share, the running share, and whether it is tied. By
            symbol: mass, share of the inertia, quality (the sum of its squared correlations), and
            for each mode the principal coordinate, contribution and squared correlation.
        """
        if variable is None:
            return inertia.by_mode(self._sigma, self._tied, self.total_inertia)
        axis = axis_of(variable, self.dims)
        side, inertias = self._sides[axis], self._whole.inertias[axis]
        return inertia.by_symbol(side, self._sigma, inertias, self.total_inertia)

    def to_dataset(self) -> xr.Dataset:
        """Return `sigma`, `tied`, `f`, `g`, `px` and `py` in one Dataset."""
        arrays = self.sigma, self.tied, self.f, self.g, self.px, self.py
        attrs = {"total_inertia": self.total_inertia, "regularize": list(self.regularize)}
        return xr.Dataset({array.name: array for array in arrays}, attrs=attrs)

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
        from ..files.modes import to_groups

        storage.write(path, "Modes", to_groups(self, with_joint=joint))

    @cached_property
    def _whole(self) -> Whole:
        if self._known_whole is not None:
            return self._known_whole
        joint = self._require_joint("The inertia")
        return Whole(joint.total, Cdm(joint._table, self.regularize).inertias(), joint._sample)

    @property
    def _alphabets(self) -> tuple[Alphabet, Alphabet]:
        return self._sides[0].alphabet, self._sides[1].alphabet

    def _require_symbols(self, what: str, *axes: int) -> None:
        for side in (self._sides[axis] for axis in axes or (0, 1)):
            if side.curves is not None:
                raise ValueError(
                    f"{what} needs symbols, but {side.alphabet.name!r} is continuous. Fit again "
                    "with the basis 'bins'."
                )

    def _require_plain(self, what: str) -> None:
        self._require_free_features(what)
        self._require_unregularised(what)

    def _require_free_features(self, what: str) -> None:
        self._require_symbols(what)
        if any(side.formula for side in self._sides):
            raise ValueError(
                f"{what} cannot honour the side information that these modes are held to. To ask "
                "about the table without it, pass modes.joint."
            )

    def _require_unregularised(self, what: str) -> None:
        if any(self.regularize):
            raise ValueError(
                f"{what} needs the plain modes, but these were fitted with "
                f"regularize={self.regularize}, which shrinks σ and the features. Fit again "
                "without it: mp.decompose(modes.joint, n_modes=...)."
            )

    def _require_joint(self, what: str) -> Joint:
        if self.joint is None:
            self._require_symbols(what)
            raise ValueError(
                f"{what} needs the table, but these modes have none: they were saved with "
                "joint=False, or come from a stream, from partitions= or from known marginals."
            )
        return self.joint

    def _some_modes(self, n_modes: int | None, least: int) -> int:
        return some_modes(n_modes, self.n_modes, least)

    def _scaled(self, axis: int, scaling: Scaling) -> np.ndarray:
        check_choice("scaling", scaling, ("standard", "principal"))
        features = self._sides[axis].features
        return read_only(features) if scaling == "standard" else features * self._sigma

    def _naming(self, axis: int, scaling: Scaling) -> tuple[str, str]:
        return "fg"[axis], f"{scaling} coordinate of {self.dims[axis]}"

    def _by_mode(self, values: np.ndarray, name: str, long_name: str) -> xr.DataArray:
        return labelled(read_only(values), [mode_axis(self.n_modes)], name, long_name)

    def _by_symbol(self, values: np.ndarray, axis: int, name: str, long_name: str) -> xr.DataArray:
        return labelled(values, [self._alphabets[axis], mode_axis(self.n_modes)], name, long_name)

    def _describe(self) -> Description:
        facts = {"x": self._sides[0].describe(), "y": self._sides[1].describe()}
        if self._whole.sample is not None:
            facts["records"] = self._whole.sample.describe(self._whole.total)
        if any(self.regularize):
            facts["regularize"] = "x {:g}, y {:g}: σ is a shrunken covariance".format(
                *self.regularize
            )
        facts["solver"] = self._report.describe()
        facts["total inertia"] = f"{self.total_inertia:.4g}"
        table = self.summary()
        title = f"{plural(self.n_modes, 'mode')} of {' × '.join(self.dims)}"
        return Description(title, facts, table if self._tied.any() else table.drop(columns="tied"))
