"""Wyner's common information of a Gaussian pair, and the variable W (Propositions 87 to 90)."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from ..core.arguments import Seed, as_generator, as_integer
from ..core.display import Described, Description
from ..core.options import check_dense
from ..core.types import FieldLike
from ..fit.transform import field_features
from ..inputs.layout import check_alignment
from ..labels.alphabet import mode_axis
from ..labels.arrays import by_mode, dataset
from ..local.groups import given_sides
from ..methods.cca.fit import CCAFit, CCARecipe
from ..methods.cca.result import CCA, on_samples
from ..methods.result import fit_of
from .closed_forms import check_noise, spectrum_of


def common_information(fit: CCA, *, n_modes: int | None = None) -> "CommonInformation":
    """Return ½Σ log((1 + σᵢ)/(1 − σᵢ)): the least information in a W that separates X and Y.

    Parameters
    ----------
    fit : CCA
    n_modes : int, optional
        Describe the pair cut to this many modes. By default all modes count, kept or not.

    Returns
    -------
    CommonInformation

    Examples
    --------
    >>> fit = mp.cca(*mp.datasets.life_cycle_savings())
    >>> round(mp.gaussian.common_information(fit).value, 3)
    1.555
    """
    n_all = len(spectrum_of(fit, "Common information"))
    k = n_all if n_modes is None else as_integer("n_modes", n_modes)
    kept = fit_of(fit)
    check_noise(fit, "The common information", of_all=n_modes is None)
    return CommonInformation(kept if k == fit.n_modes else CCARecipe(n_modes=k).solve(kept.pair))


@dataclass(frozen=True, eq=False, repr=False)
class CommonInformation(Described):
    """The common information of a Gaussian pair, from `common_information`.

    W is standard normal, with a component for each mode. Given W, x and y are independent, and
    their means move by the loadings.
    """

    _fit: CCAFit

    @property
    def value(self) -> float:
        """The common information, in nats."""
        return float(self.by_mode.sum())

    @property
    def local(self) -> float:
        """Its local form, Σσᵢ, which is a lower bound."""
        return float(self._fit.sigma.sum())

    @property
    def by_mode(self) -> xr.DataArray:
        """Each mode's part of `value`."""
        with np.errstate(divide="ignore"):
            each = np.arctanh(np.minimum(self._fit.sigma, 1))
        return by_mode(each, "by_mode", "common information").assign_attrs(units="nat")

    @property
    def x_loadings(self) -> xr.DataArray:
        """Cov(x, W) = Λx F Σ^½, over x's features and ``mode``."""
        return self._loadings(0)

    @property
    def y_loadings(self) -> xr.DataArray:
        """Cov(y, W) = Λy G Σ^½, over y's features and ``mode``."""
        return self._loadings(1)

    def posterior(self, *, x: FieldLike | None = None, y: FieldLike | None = None) -> xr.Dataset:
        """Infer each sample's W, exactly. From both variables, its mean is Σ^½(I + Σ)⁻¹(S + T).

        Parameters
        ----------
        x, y : samples
            As for `CCA.transform`. Either may be left out.

        Returns
        -------
        Dataset
            The mean ``w``, over the samples and ``mode``, and its ``variance`` over ``mode``.
        """
        given = given_sides(x, y, "samples")
        sides, sigma = self._fit.sides, self._fit.sigma
        features = {"xy"[i]: field_features(data, sides[i], i) for i, data in given.items()}
        mean, gain = paired_sum(features), 1 + sigma * (len(given) - 1)
        mean = (mean * (np.sqrt(sigma) / gain)).rename("w")
        return dataset(
            mean.assign_attrs(long_name="posterior mean of W", units="1"),
            by_mode((1 - sigma) / gain, "variance", "posterior variance of W"),
        )

    def simulate(self, size: int, *, seed: Seed = 0) -> xr.Dataset:
        """Draw W, and then x and y independently given it.

        Parameters
        ----------
        size : int
        seed : int or Generator

        Returns
        -------
        Dataset
            ``x``, ``y`` and ``w`` over ``sample``. Names that x and y both have get a suffix.
        """
        fit, rng = self._fit, as_generator(seed)
        width = fit.n_modes + sum(side.field.grid.template.size for side in fit.sides)
        check_dense("The simulation", (as_integer("size", size), width), "Draw fewer samples")
        frame = xr.DataArray(np.zeros(size), dims="sample")
        w, arrays = rng.standard_normal((fit.n_modes, size)), {}
        for axis, side in enumerate(fit.sides):
            field, grid = side.field, fit.distinct_grid(axis)
            noise, directions = rng.standard_normal((field.rank, size)), side.whitened
            shrinkage = (np.sqrt(1 - fit.sigma) - 1)[:, None] * (directions.T @ noise)
            noise += directions @ (np.sqrt(fit.sigma)[:, None] * w + shrinkage)
            values = field.mean[:, None] + field.loadings @ noise
            arrays["xy"[axis]] = on_samples(grid, values, frame, "xy"[axis])
        arrays["w"] = xr.DataArray(w.T, mode_axis(fit.n_modes).coords, ("sample", "mode"))
        return dataset(*(array.rename(name) for name, array in arrays.items()))

    def _loadings(self, axis: int) -> xr.DataArray:
        side, name = self._fit.sides[axis], f"{'xy'[axis]}_loadings"
        loadings = side.patterns * np.sqrt(self._fit.sigma)
        return side.on_grid(loadings, name, "covariance with W", "{}")

    def _describe(self) -> Description:
        table = self._fit.labelled_sigma().to_dataframe().assign(nats=self.by_mode.values)
        facts = {"value": f"{self.value:.4g} nats", "local": f"{self.local:.4g}"}
        return Description("of a Gaussian pair", facts, table)


def paired_sum(features: dict[str, xr.DataArray]) -> xr.DataArray:
    """Add the features of x and y, which must be of the same samples."""
    check_alignment(features)
    first, *others = features.values()
    if any(set(other.dims) != set(first.dims) for other in others):
        raise ValueError(f"The samples of x run along {first.dims[:-1]}, but not those of y.")
    return sum(others, first)
