"""A signal and a noisy copy of it, whose modes are the principal components."""

import numpy as np
import xarray as xr

from ..core.arguments import as_n_modes, as_number
from ..core.options import check_dense
from ..core.types import FieldLike
from ..fit.sides import WhitenedField
from ..inputs.features import Dims, frame_of
from ..inputs.fields import Field, read_field
from ..inputs.records import Records
from ..inputs.sample import Sample
from ..inputs.samples import check_missing
from ..methods.cca.fit import CCARecipe, WhitenedPair
from ..methods.cca.result import CCA, on_samples
from ..sums.moments import CentredSamples


def pca(
    x: FieldLike, *, noise_variance: float, dim: Dims = None, n_modes: int | None = None
) -> CCA:
    """Return the modes of X and Y = X + white noise: Λx's eigenvectors, with σᵢ² = λᵢ/(λᵢ + s²).

    Parameters
    ----------
    x : DataArray, Dataset, DataFrame or array
        Samples of the clean signal.
    noise_variance : float
        s².
    dim : str or list of str, optional
        The dimensions of the samples; by default, the first.
    n_modes : int, optional
        As for `modalprob.cca`.

    Returns
    -------
    CCA
        Its ``predict(y=...)`` denoises new samples. Y is described within the signal's span.

    Examples
    --------
    >>> signal, _ = mp.datasets.linnerud()
    >>> mp.gaussian.pca(signal, noise_variance=100).sigma.values.round(3)
    array([0.991, 0.955, 0.354])
    """
    noise = as_number("noise_variance", noise_variance, positive=True)
    field = read_field(x, "x", dim).without_empty_features()
    mean, axes, variances = _components(field)
    spreads = np.sqrt([variances, variances + noise])
    fields = [WhitenedField(field.grid, mean, axes * spread, axes / spread) for spread in spreads]
    cross = np.diag(np.sqrt(variances / (variances + noise)))
    pair = WhitenedPair(fields, cross, Sample(None, None, False))
    return CCA(CCARecipe(n_modes=as_n_modes(n_modes)).solve(pair))


def denoise(
    y: FieldLike, *, noise_variance: float, dim: Dims = None, n_modes: int | None = None
) -> xr.DataArray:
    """Estimate X from samples of Y = X + white noise, by shrinking each component by λ/(λ + s²).

    Λx is taken to be the samples' covariance less the noise, and components below the noise are
    dropped. With few samples for each feature, some noise passes for signal: give `n_modes`.

    Parameters
    ----------
    y : DataArray, Dataset, DataFrame or array
    noise_variance : float
        s².
    dim : str or list of str, optional
        The dimensions of the samples; by default, the first.
    n_modes : int, optional
        The most components to keep.

    Returns
    -------
    DataArray
        Over the samples and the features. A sample with a gap is NaN.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> signal = rng.standard_normal((500, 1)) * np.ones(10)
    >>> noisy = signal + rng.standard_normal(signal.shape)
    >>> denoised = mp.gaussian.denoise(noisy, noise_variance=1, n_modes=1)
    >>> [round(float(np.var(estimate - signal)), 1) for estimate in (noisy, denoised.values)]
    [1.0, 0.1]
    """
    noise = as_number("noise_variance", noise_variance, positive=True)
    field = read_field(y, "y", dim).without_empty_features()
    mean, axes, variances = _components(field)
    kept = slice(as_n_modes(n_modes))
    axes, gains = axes[:, kept], np.maximum(1 - noise / variances[kept], 0)
    values = (axes * gains) @ ((field.take() - mean) @ axes).T + mean[:, None]
    result = on_samples(field.grid, values, frame_of(field.rows), "y").rename("denoised")
    result = result.assign_attrs(long_name="denoised signal", units="1")
    if isinstance(y, xr.DataArray) and set(y.dims) == set(result.dims):
        return result.transpose(*y.dims).assign_attrs(y.attrs)
    return result


def _components(field: Field) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mean, and the principal axes that have any variance, with those variances."""
    check_dense("Finding the components", (3, *field.values.shape), "Coarsen the grid")
    samples = Records([field])
    centred = CentredSamples.of(samples)
    check_missing(samples, centred.n, "drop", least=2)
    _, sizes, axes = np.linalg.svd(centred.rows, full_matrices=False)
    real = sizes > 1e-12 * sizes[0]
    return centred.mean, axes[real].T, sizes[real] ** 2 / (centred.n - 1)
