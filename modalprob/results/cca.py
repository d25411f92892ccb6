"""The result of a canonical correlation analysis."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from ..core.arguments import check_choice, one_side, some_modes
from ..core.display import Described, Description
from ..core.lazy import is_chunked
from ..core.messages import plural
from ..core.options import check_dense
from ..files import storage
from ..fit.grids import Space
from ..fit.transform import by_record
from ..inputs.chunks import lazy_features
from ..inputs.features import frame_of
from ..inputs.fields import Grid, read_on_grid, stacked_variables
from ..labels.alphabet import labelled, mode_axis, read_only
from ..local.results import dataset
from ..solvers.solve import Report, Solved
from ..sums.cdm import ratio
from ..sums.moments import describe
from .wilks import wilks_tests

if TYPE_CHECKING:
    from ..plot.cca import CCAPlot


@dataclass(frozen=True, eq=False)
class Pair:
    """Two variables, and the covariance of their whitened forms: the CCM."""

    spaces: tuple[Space, Space]
    cross: np.ndarray
    n_samples: int | None
    n_missing: int = 0
    has_known_marginal: bool = False

    @cached_property
    def spectrum(self) -> np.ndarray:
        """Every σ, without ridge. What is 1 but for rounding is 1."""
        sigma = np.linalg.svd(self.cross, compute_uv=False)
        return np.where(np.abs(sigma - 1) < 1e-13, 1.0, sigma)


@dataclass(frozen=True, eq=False, repr=False)
class CCA(Solved, Described):
    """The linear modes of two vector variables, from `modalprob.cca`.

    The features S = Fᵀ(x − mean) and T = Gᵀ(y − mean) are white, and Cov(Sᵢ, Tⱼ) = σᵢ δᵢⱼ, with
    n − 1 for the divisor. Under ridge, Fᵀ(Λx + ridge)F = I instead. Each mode is positive at the
    variable that correlates most with it. Features that were all NaN are NaN in every array.
    """

    _pair: Pair
    _sigma: np.ndarray
    _tied: np.ndarray
    _weights: tuple[np.ndarray, np.ndarray]
    _ridge: tuple[float, float]
    _report: Report

    @property
    def sigma(self) -> xr.DataArray:
        """σ, over ``mode``, in falling order."""
        meaning = "regularised canonical covariance" if any(self.ridge) else "canonical correlation"
        return self._by_mode(self._sigma, "sigma", meaning)

    @property
    def correlation(self) -> xr.DataArray:
        """The correlation of each pair of features, which is σ unless there is ridge."""
        sizes = np.prod([np.linalg.norm(self._whitened(axis), axis=0) for axis in (0, 1)], axis=0)
        return self._by_mode(
            ratio(self._sigma, sizes), "correlation", "correlation of the features"
        )

    @property
    def tied(self) -> xr.DataArray:
        """Whether each σ equals another, kept or not. Only the span of tied modes has meaning."""
        return self._by_mode(self._tied, "tied", "σ equals that of another mode")

    @property
    def f(self) -> xr.DataArray:
        """The weights F, over x's features and ``mode``."""
        return self._on_grid(0, self._weights[0], "f", "canonical weight", "1/({})")

    @property
    def g(self) -> xr.DataArray:
        """The weights G, over y's features and ``mode``."""
        return self._on_grid(1, self._weights[1], "g", "canonical weight", "1/({})")

    @property
    def x_patterns(self) -> xr.DataArray:
        """Λx F, the covariance of x with each feature. These, not the weights, are the maps."""
        return self._on_grid(0, self._patterns(0), "x_patterns", "canonical pattern", "{}")

    @property
    def y_patterns(self) -> xr.DataArray:
        """Λy G, the covariance of y with each feature."""
        return self._on_grid(1, self._patterns(1), "y_patterns", "canonical pattern", "{}")

    @property
    def n_modes(self) -> int:
        """The number of modes kept."""
        return len(self._sigma)

    @property
    def n_samples(self) -> int | None:
        """The number of complete samples, if it is known."""
        return self._pair.n_samples

    @property
    def ridge(self) -> tuple[float, float]:
        """The ridge of x and of y."""
        return self._ridge

    @property
    def plot(self) -> CCAPlot:
        """Pictures: ``spectrum``, ``pattern`` and ``scores``."""
        from ..plot.cca import CCAPlot

        return CCAPlot(self)

    def transform(self, *, x: Any = None, y: Any = None) -> xr.DataArray:
        """Return the features, S or T, of new samples.

        Parameters
        ----------
        x, y : DataArray, Dataset, DataFrame, Series or array
            Samples of one of the variables, matched by label. One with a gap gives NaN.

        Returns
        -------
        DataArray
            Over the samples' dimensions and ``mode``.
            What Dask holds stays lazy; its DataFrames give one with a column for each mode.
        """
        axis, data = one_side(x, y)
        space, title = self._pair.spaces[axis], f"canonical feature of {'xy'[axis]}"
        like = labelled(np.ones(self.n_modes), [mode_axis(self.n_modes)], "st"[axis], title)
        task = partial(_features_of, space.grid, space.mean, self._weights[axis], like)
        if not is_chunked(data):
            return task({"xy"[axis]: data})
        if isinstance(data, xr.Dataset):
            data = stacked_variables(data, space.grid)
        return lazy_features(task, {"xy"[axis]: data}, like, space.grid.dims)

    def predict(
        self,
        *,
        x: Any = None,
        y: Any = None,
        n_modes: int | None = None,
        method: Literal["modes", "least_squares"] = "modes",
    ) -> xr.DataArray:
        """Predict one variable from the other, by a regression of rank k.

        Parameters
        ----------
        x, y : DataArray, Dataset, DataFrame, Series or array
            Samples of the variable that is known.
        n_modes : int, optional
            k; by default, all kept modes.
        method : {"modes", "least_squares"}
            ``"modes"`` is attribute matching, ŷ = Λyx F Fᵀx, which is Λy G Σ Fᵀx without ridge.
            ``"least_squares"`` has the least squared error of any rank k, in y's own units. It
            takes no ridge.

        Returns
        -------
        DataArray
            Over the samples' dimensions and the other variable's features.
        """
        check_choice("method", method, ("modes", "least_squares"))
        (axis, data), k = one_side(x, y), self._some_modes(n_modes)
        known, wanted = self._pair.spaces[axis], self._pair.spaces[1 - axis]
        slopes = wanted.loadings @ (self._pair.cross if axis else self._pair.cross.T)
        if method == "modes":
            inward, outward = self._weights[axis][:, :k], slopes @ self._whitened(axis)[:, :k]
        else:
            self._require_plain("Rank-k least squares")
            outward = np.linalg.svd(slopes, full_matrices=False)[0][:, :k]
            inward = known.whitener @ (slopes.T @ outward)
        centred, frame = self._centred(axis, data)
        shape = len(centred), wanted.grid.template.size
        check_dense("The prediction", shape, "Predict in pieces")
        values = outward @ (centred @ inward).T + wanted.mean[:, None]
        result = on_samples(wanted.grid, values, frame, "xy"[1 - axis])
        return result.rename("prediction").assign_attrs(
            long_name="prediction", units=self._units(1 - axis)
        )

    def reconstruct(self, *, n_modes: int | None = None) -> xr.DataArray:
        """Return Λxy cut to k modes, Λx F Σ Gᵀ Λy. With Λx and Λy it is always a valid Gaussian.

        Parameters
        ----------
        n_modes : int, optional
            k; by default, all kept modes.

        Returns
        -------
        DataArray
            Over x's and y's features. Names that both have get ``_x`` and ``_y``.
        """
        self._require_plain("The rank-k covariance")
        k, (x, y) = self._some_modes(n_modes, least=0), self._distinct_grids()
        check_dense("The covariance", (x.template.size, y.template.size), "Use the patterns")
        right = y.spread(self._patterns(1), self.sigma).values.reshape(-1, self.n_modes)
        values = (self._patterns(0) * self._sigma)[:, :k] @ right[:, :k].T
        values[:, np.isnan(right[:, 0])] = np.nan  # with no modes, the product has no NaN
        result = x.spread(values, y.template).rename("covariance")
        return result.assign_attrs(
            long_name="cross-covariance", units=f"{self._units(0)} {self._units(1)}"
        )

    def wilks_test(self) -> xr.Dataset:
        """Test, for each mode, that it and all later ones have σ = 0.

        The samples must be independent and Gaussian. Count modes until the first p-value that is
        too large; those after it mean nothing.

        Returns
        -------
        Dataset
            Over every mode, kept or not: Wilks's ``wilks_lambda``, Rao's ``f_statistic`` with its
            degrees of freedom ``df1`` and ``df2``, and the ``p_value``.
        """
        self._require_plain("Wilks's test")
        pair = self._pair
        if (
            pair.n_samples is None
            or pair.has_known_marginal
            or sum(pair.cross.shape) >= pair.n_samples
        ):
            raise ValueError(
                "Wilks's test needs the samples' own covariances, and more samples than features: "
                f"x and y have {sum(pair.cross.shape):,} independent ones; n is {pair.n_samples}."
            )
        columns = wilks_tests(pair.spectrum, pair.cross.shape, pair.n_samples)
        axes = [mode_axis(len(pair.spectrum))]
        return dataset(*(labelled(v, axes, name, title) for name, (v, title) in columns.items()))

    def summary(self) -> pd.DataFrame:
        """Return a row for each mode: σ, the features' correlation, and whether it is tied."""
        return xr.merge(
            [self.sigma, self.correlation, self.tied], combine_attrs="drop"
        ).to_dataframe()

    def to_dataset(self) -> xr.Dataset:
        """Return σ, weights and patterns. Names that x and y both have get ``_x`` and ``_y``."""
        arrays = [self.sigma, self.correlation, self.tied]
        sides = (self.f, self.x_patterns), (self.g, self.y_patterns)
        for side, pair in zip("xy", sides, strict=True):
            arrays += [
                a.rename({name: f"{name}_{side}" for name in self._shared_names}) for a in pair
            ]
        return dataset(*arrays).assign_attrs(ridge=list(self.ridge))

    def save(self, path: storage.PathLike) -> None:
        """Write a netCDF-4 file that `modalprob.load` reads.

        Parameters
        ----------
        path : str or path-like
            A file that is there already is replaced only once the new one is complete.
        """
        from ..files.cca import to_groups

        storage.write(path, "CCA", to_groups(self))

    def _whitened(self, axis: int) -> np.ndarray:
        """Return the features as combinations of the whitened variable."""
        return self._pair.spaces[axis].loadings.T @ self._weights[axis]

    def _patterns(self, axis: int) -> np.ndarray:
        return self._pair.spaces[axis].loadings @ self._whitened(axis)

    def _centred(self, axis: int, data: Any) -> tuple[np.ndarray, xr.DataArray]:
        space = self._pair.spaces[axis]
        field = read_on_grid(data, space.grid, "xy"[axis])
        field.refuse_infinities()
        return field.take(slice(None)) - space.mean, frame_of(field.rows)

    @property
    def _shared_names(self) -> set[Any]:
        x, y = ({*s.grid.dims, *s.grid.template.coords} for s in self._pair.spaces)
        return x & y

    def _distinct_grids(self) -> list[Grid]:
        spaces = zip(self._pair.spaces, "xy", strict=True)
        return [space.grid.suffixed(self._shared_names, side) for space, side in spaces]

    def _require_plain(self, what: str) -> None:
        if any(self.ridge):
            raise ValueError(f"{what} needs a fit without ridge; this has ridge={self.ridge}.")

    def _some_modes(self, n_modes: int | None, least: int = 1) -> int:
        return some_modes(n_modes, self.n_modes, least)

    def _by_mode(self, values: np.ndarray, name: str, long_name: str) -> xr.DataArray:
        return labelled(read_only(values), [mode_axis(len(values))], name, long_name)

    def _on_grid(
        self, axis: int, values: np.ndarray, name: str, long_name: str, units: str
    ) -> xr.DataArray:
        modes = self._by_mode(values[0], "", "")
        array = self._pair.spaces[axis].grid.spread(values, modes).rename(name)
        return array.assign_attrs(long_name=long_name, units=units.format(self._units(axis)))

    def _units(self, axis: int) -> str:
        return self._pair.spaces[axis].grid.units or "1"

    def _describe(self) -> Description:
        pair, table = self._pair, self.summary()
        facts = describe((pair.spaces[0].grid, pair.spaces[1].grid), pair.n_samples, pair.n_missing)
        facts["rank"] = "x {:,}, y {:,}".format(*pair.cross.shape)
        if any(self.ridge):
            facts["ridge"] = "x {:g}, y {:g}: σ is a shrunken covariance".format(*self.ridge)
        facts["solver"] = self._report.describe()
        dull = ["correlation"] * (not any(self.ridge)) + ["tied"] * (not self._tied.any())
        return Description(plural(self.n_modes, "mode"), facts, table.drop(columns=dull))


def on_samples(grid: Grid, values: np.ndarray, frame: xr.DataArray, side: str) -> xr.DataArray:
    """Lay values over (feature, sample) out with the samples' dimensions first."""
    frame = frame.drop_vars([n for n, c in frame.coords.items() if n in grid.dims and not c.ndim])
    grid = grid.suffixed({*frame.dims, *frame.coords}, side)
    return grid.spread(values, frame).transpose(*frame.dims, ...)


def _features_of(
    grid: Grid, mean: np.ndarray, weights: np.ndarray, like: xr.DataArray, given: Any
) -> xr.DataArray:
    ((title, data),) = given.items()
    field = read_on_grid(data, grid, title)
    field.refuse_infinities()
    return by_record((field.take(slice(None)) - mean) @ weights, field.rows, like)
