"""The result of a canonical correlation analysis."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd
import xarray as xr

from ...core.arguments import check_choice, one_side
from ...core.arrays import ratio
from ...core.display import Description
from ...core.messages import plural
from ...core.options import check_dense
from ...core.types import ControlsLike, FieldLike
from ...fit.transform import read_centred
from ...inputs.features import frame_of
from ...labels.arrays import by_mode, dataset
from ...labels.grid import Grid
from ..result import TwoSidedResult
from .covariance import describe_samples
from .file import cca_groups
from .fit import CCAFit
from .wilks import wilks_tests

if TYPE_CHECKING:
    from .plot import CCAPlot


@dataclass(frozen=True, eq=False, repr=False)
class CCA(TwoSidedResult[CCAFit]):
    """The linear modes of two vector variables, from `modalprob.cca`.

    The features S = Fᵀ(x − mean) and T = Gᵀ(y − mean) are white, and Cov(Sᵢ, Tⱼ) = σᵢ δᵢⱼ, with
    n − 1 for the divisor. Under ridge, Fᵀ(Λx + ridge)F = I instead. Each mode is positive at the
    variable that correlates most with it. Features that were all NaN are NaN in every array.

    With controls, x and y stand throughout for what the controls leave of them.
    """

    _to_groups = cca_groups

    @property
    def sigma(self) -> xr.DataArray:
        """σ, over ``mode``, in falling order."""
        return self._fit.labelled_sigma()

    @property
    def correlation(self) -> xr.DataArray:
        """The correlation of each pair of features, which is σ unless there is ridge."""
        x, y = (np.linalg.norm(side.whitened, axis=0) for side in self._fit.sides)
        return by_mode(ratio(self._fit.sigma, x * y), "correlation", "correlation of the features")

    @property
    def held_out_correlation(self) -> xr.DataArray | None:
        """The correlations on held-out samples under ``ridge="cv"``, and otherwise None.

        Each is a mean over five folds. A fold is centred on its own mean, and is scored under the
        ridge that the other four choose.
        """
        if self._fit.held_out is None:
            return None
        return by_mode(self._fit.held_out, "held_out_correlation", "held-out correlation")

    @property
    def f(self) -> xr.DataArray:
        """The weights F, over x's features and ``mode``."""
        return self._weights(0)

    @property
    def g(self) -> xr.DataArray:
        """The weights G, over y's features and ``mode``."""
        return self._weights(1)

    @property
    def x_patterns(self) -> xr.DataArray:
        """Λx F, the covariance of x with each feature. These, not the weights, are the maps."""
        return self._fit.labelled_patterns(0)

    @property
    def y_patterns(self) -> xr.DataArray:
        """Λy G, the covariance of y with each feature."""
        return self._fit.labelled_patterns(1)

    @property
    def n_samples(self) -> int | None:
        """The number of complete samples, if it is known."""
        return self._fit.pair.sample.n_records

    @property
    def ridge(self) -> tuple[float, float]:
        """The ridge of x and of y."""
        return self._fit.ridge

    @property
    def plot(self) -> CCAPlot:
        """Pictures: ``spectrum``, ``pattern`` and ``scores``."""
        from .plot import CCAPlot

        return CCAPlot(self._fit)

    def transform(
        self,
        *,
        x: FieldLike | None = None,
        y: FieldLike | None = None,
        given: ControlsLike | None = None,
    ) -> xr.DataArray:
        """Return the features, S or T, of new samples.

        Parameters
        ----------
        x, y : DataArray, Dataset, DataFrame, Series or array
            Samples of one of the variables, matched by label. One with a gap gives NaN.
        given : values, frame or str, optional
            For a fit with controls, those of the same samples. Controls that are coordinates, such
            as ``"time.month"``, are found without it.

        Returns
        -------
        DataArray
            Over the samples' dimensions and ``mode``.
            What Dask holds stays lazy; its DataFrames give one with a column for each mode.
        """
        axis, data = one_side(x, y)
        return self._fit.transform(axis, data, given)

    def predict(
        self,
        *,
        x: FieldLike | None = None,
        y: FieldLike | None = None,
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
        fit, (axis, data) = self._fit, one_side(x, y)
        fit.require_no_controls("A prediction")
        known, wanted, k = fit.sides[axis], fit.sides[1 - axis], fit.count_leading(n_modes)
        slopes = wanted.field.loadings @ (fit.pair.cross if axis else fit.pair.cross.T)
        if method == "modes":
            inward, outward = known.weights[:, :k], slopes @ known.whitened[:, :k]
        else:
            fit.require_no_ridge("Rank-k least squares")
            outward = np.linalg.svd(slopes, full_matrices=False)[0][:, :k]
            inward = known.field.whitener @ (slopes.T @ outward)
        centred, rows = read_centred(data, known.field.grid, known.field.mean, "xy"[axis])
        shape = len(centred), wanted.field.grid.template.size
        check_dense("The prediction", shape, "Predict in pieces")
        values = outward @ (centred @ inward).T + wanted.field.mean[:, None]
        result = on_samples(wanted.field.grid, values, frame_of(rows), "yx"[axis])
        return result.rename("prediction").assign_attrs(long_name="prediction", units=wanted.units)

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
        fit = self._fit
        fit.require_no_ridge("The rank-k covariance")
        k, (x, y) = fit.count_leading(n_modes, least=0), fit.sides
        x_grid, y_grid = fit.distinct_grid(0), fit.distinct_grid(1)
        shape = x_grid.template.size, y_grid.template.size
        check_dense("The covariance", shape, "Use the patterns")
        right = y_grid.spread(y.patterns, self.sigma).values.reshape(-1, self.n_modes)
        values = (x.patterns * fit.sigma)[:, :k] @ right[:, :k].T
        values[:, np.isnan(right[:, 0])] = np.nan  # with no modes, the product has no NaN
        result = x_grid.spread(values, y_grid.template).rename("covariance")
        return result.assign_attrs(long_name="cross-covariance", units=f"{x.units} {y.units}")

    def wilks_test(self) -> xr.Dataset:
        """Test, for each mode, that it and all later ones have σ = 0.

        The samples must be independent, Gaussian and of equal weight. Count modes until the first
        p-value that is too large; those after it mean nothing.

        Returns
        -------
        Dataset
            Over every mode, kept or not: Wilks's ``wilks_lambda``, Rao's ``f_statistic`` with its
            degrees of freedom ``df1`` and ``df2``, and the ``p_value``.

        Warns
        -----
        ApproximationWarning
            If a mode is significant at 5%, but the weights are uneven, or the samples that the fit
            has kept are a dated, autocorrelated series or have tails that could give it by chance.
        """
        return wilks_tests(self._fit)

    def summary(self) -> pd.DataFrame:
        """Return a row for each mode: σ, the features' correlations, and whether it is tied."""
        return xr.merge(self._by_mode(), combine_attrs="drop").to_dataframe()

    def to_dataset(self) -> xr.Dataset:
        """Return σ, weights and patterns. Names that x and y both have get ``_x`` and ``_y``."""
        arrays = self._by_mode()
        for axis, side in enumerate("xy"):
            names = {name: f"{name}_{side}" for name in self._fit.shared_names}
            weights, patterns = self._weights(axis), self._fit.labelled_patterns(axis)
            arrays += [weights.rename(names), patterns.rename(names)]
        return dataset(*arrays).assign_attrs(ridge=list(self.ridge))

    def _by_mode(self) -> list[xr.DataArray]:
        arrays = self.sigma, self.correlation, self.held_out_correlation, self.tied
        return [array for array in arrays if array is not None]

    def _weights(self, axis: int) -> xr.DataArray:
        side = self._fit.sides[axis]
        return side.on_grid(side.weights, "fg"[axis], "canonical weight", "1/({})")

    def _describe(self) -> Description:
        pair, table = self._fit.pair, self.summary()
        facts = describe_samples([field.grid for field in pair.fields], pair.sample)
        if self._fit.controls is not None:
            facts["given"] = self._fit.controls.describe()
        facts["rank"] = "x {:,}, y {:,}".format(*pair.cross.shape)
        if self._fit.is_penalised:
            facts["ridge"] = "x {:g}, y {:g}: σ is a shrunken covariance".format(*self.ridge)
        if self._fit.held_out is not None:
            facts["ridge"] = "cross-validated; " + facts.get("ridge", "none")
        facts |= self._fit.describe_solver()
        if chance := self._fit.chance:
            facts |= chance.describe(self._fit.sigma[0], None)
        is_shown = {"correlation": self._fit.is_penalised, "tied": self._fit.tied.any()}
        hidden = [name for name in is_shown if not is_shown[name]]
        return Description(plural(self.n_modes, "mode"), facts, table.drop(columns=hidden))


def on_samples(grid: Grid, values: np.ndarray, frame: xr.DataArray, side: str) -> xr.DataArray:
    """Lay values over (feature, sample) out with the samples' dimensions first."""
    frame = frame.drop_vars([n for n, c in frame.coords.items() if n in grid.dims and not c.ndim])
    grid = grid.suffixed({*frame.dims, *frame.coords}, side)
    return grid.spread(values, frame).transpose(*frame.dims, ...)
