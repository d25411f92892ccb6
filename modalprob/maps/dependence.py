"""Maximal correlation and mutual information, broadcast like ``xr.corr``."""

import math
from typing import Any, Literal

import numpy as np
import xarray as xr

from ..bases.builtin import Bins
from ..bases.distribution import default_bins
from ..core.arguments import Seed, as_generator, as_integer
from ..core.options import check_dense, n_threads
from ..inputs.columns import as_column, describe_position
from ..inputs.features import Dims
from ..labels.alphabet import mode_axis
from .cells import Cells, InfiniteValues, Job, measure
from .inputs import PAIR_DIMS, Inputs, read_all, read_pair

MapBasis = Literal["categorical", "bins"] | Bins | None

_MOST_MODES = 255
_DESCRIPTIONS = {
    "sigma": ("maximal correlation", "1"),
    "information": ("mutual information", "nat"),
    "n": ("number of complete pairs", "1"),
    "p_value": ("permutation p-value of σ₁", "1"),
    "noise_floor": ("95th percentile of σ₁ under permutation", "1"),
    "block": ("length of the permuted blocks", "1"),
}


def maximal_correlation(
    x: Any,
    y: Any = None,
    dim: Dims = None,
    *,
    weights: Any = None,
    x_basis: MapBasis = None,
    y_basis: MapBasis = None,
) -> xr.DataArray:
    """Return σ₁, the most that any function of x correlates with any function of y.

    **It is well above zero for short independent series**: up to about 2√((bins − 1) / n), which
    is 0.4 for 100 samples and 0.19 for 1,000. `dependence` gives a p-value and a noise floor.

    Parameters
    ----------
    x, y : DataArray, Series or one-dimensional array
        They broadcast by dimension name, and their indexes must agree. Dask arrays stay lazy. A
        Dataset or DataFrame alone gives every pair of its variables, over ``variable`` and
        ``variable_2``.
    dim : str or list of str, optional
        The dimensions to reduce. By default, all that x and y share.
    weights : DataArray, Series or array, optional
        Finite and not negative. With a Dataset or DataFrame it may be a variable's name.
    x_basis, y_basis : {"categorical", "bins"} or modalprob.bases.Bins, optional
        By default, floats get quantile bins in each cell, as many as the cube root of its number
        of pairs, from 2 to 32. Anything else is categorical, as is a series of at most 12
        different whole floats. A series may have up to 256 labels or bins.

    Returns
    -------
    DataArray
        Over the other dimensions. Pairs with a missing value are dropped cell by cell. A cell that
        is empty, or in which either series is constant, is NaN.

    Examples
    --------
    >>> import numpy as np
    >>> x = np.linspace(-1, 1, 1000)
    >>> round(mp.maximal_correlation(x, x**2).item(), 2)
    1.0
    """
    inputs = _read(x, y, weights, dim, x_basis, y_basis)
    sigma = _apply(inputs, n_modes=1, with_information=False)["sigma"]
    return sigma.isel(mode=0, drop=True).rename("maximal_correlation")


def dependence(
    x: Any,
    y: Any = None,
    dim: Dims = None,
    *,
    n_modes: int = 3,
    weights: Any = None,
    x_basis: MapBasis = None,
    y_basis: MapBasis = None,
    permutations: int = 0,
    block: int | None = None,
    seed: Seed = 0,
) -> xr.Dataset:
    """Return the top σ and the mutual information in each cell and, on request, their noise.

    **Both are well above zero for short independent series.** Pass `permutations` to see by how
    much.

    Parameters
    ----------
    x, y, dim, weights, x_basis, y_basis
        See `maximal_correlation`.
    n_modes : int
        A mode that a cell's table is too small to have is NaN.
    permutations : int
        How many times to shuffle y against x. The least p-value is 1 / (permutations + 1).
    block : int, optional
        The length of the runs that are shuffled whole, along the first of `dim` that both
        have. Other dimensions move together. By default each cell's autocorrelation decides, up
        to a sixth of the series. For a cycle, such as the hour, avoid multiples of its period.
    seed : int or Generator

    Returns
    -------
    Dataset
        ``sigma``, with ``mode`` last; ``information``, the plug-in estimate from the bins; and
        ``n``, the number of complete pairs. With `permutations`, also the ``p_value`` of σ₁; the
        ``noise_floor`` that σ₁ passes in 5% of the shuffles; and each cell's ``block``.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> x = rng.standard_normal(1000)
    >>> result = mp.dependence(x, x**2 + rng.standard_normal(1000), permutations=99)
    >>> round(result.sigma.sel(mode=1).item(), 1), result.p_value.item()
    (0.7, 0.01)
    """
    if as_integer("n_modes", n_modes) > _MOST_MODES:
        raise ValueError(f"n_modes can be at most {_MOST_MODES}; got {n_modes}.")
    inputs, rng = _read(x, y, weights, dim, x_basis, y_basis), as_generator(seed)
    n_steps, orders = inputs.x.values.sizes[inputs.dims[0]], None
    if block is not None and not (permutations and as_integer("block", block) <= n_steps // 2):
        raise ValueError(
            f"block= needs permutations=, and can be at most {n_steps // 2}; got {block}."
        )
    if as_integer("permutations", permutations, least=0):
        check_dense("The permutations", (permutations, n_steps), "Use fewer")
        orders = rng.permuted(np.tile(np.arange(n_steps), (permutations, 1)), axis=1)
    result = _apply(inputs, n_modes=n_modes, with_information=True, orders=orders, block=block)
    if orders is None:
        return result[["sigma", "information", "n"]]
    if y is None:  # a pair is tested once, whichever way round it is read
        first, second = (xr.DataArray(np.arange(result.sizes[d]), dims=d) for d in PAIR_DIMS)
        mirror = result.rename(dict(zip(PAIR_DIMS, PAIR_DIMS[::-1], strict=True)))
        result = result.where(first <= second, mirror)
    return result


def _read(x: Any, y: Any, weights: Any, dim: Dims, x_basis: Any, y_basis: Any) -> Inputs:
    if y is not None:
        return read_pair(x, y, weights, dim, (x_basis, y_basis))
    if y_basis not in (None, x_basis):
        raise TypeError("For all pairs, x_basis= alone gives the basis of every variable.")
    return read_all(x, weights, dim, x_basis)


def _apply(inputs: Inputs, *, n_modes: int, **options: Any) -> xr.Dataset:
    x, y, weights, dims = inputs
    if x.values.size < y.values.size and options.get("orders") is None:
        x, y = y, x  # a lone series is binned only once as y; the results are symmetric
    series = [x.values, y.values, *weights]
    is_lazy = any(array.chunks is not None for array in series)
    job = Job(
        (x.title, y.title), len(dims), n_modes, threads=1 if is_lazy else n_threads(), **options
    )
    try:
        arrays = xr.apply_ufunc(
            measure,
            *(x.values, y.values, x.bins, y.bins, *weights),
            kwargs={"job": job},
            input_core_dims=[dims, dims, [], [], *([dims] * len(weights))],
            output_core_dims=[["mode"], *[[]] * (len(Cells._fields) - 1)],
            dask="parallelized",
            output_dtypes=[float] * len(Cells._fields),
            dask_gufunc_kwargs={"output_sizes": {"mode": n_modes}},
            keep_attrs="override",  # for the coordinates; the results get attributes of their own
        )
    except InfiniteValues:
        culprit = x if np.isinf(x.values).any() else y
        column = as_column(culprit.values, culprit.title)
        where = describe_position(culprit.values, np.argmax(np.isinf(column.values)))
        raise InfiniteValues(culprit.title, f", the first at {where}") from None

    by_name = dict(zip(Cells._fields, arrays, strict=True))
    result = xr.Dataset(by_name | {"n": by_name["n"].astype(np.int64)})
    for name, (long_name, units) in _DESCRIPTIONS.items():
        result[name].attrs = {"long_name": long_name, "units": units}
    n = math.prod(x.values.sizes[name] for name in dims)
    floor = min(2 * np.sqrt((default_bins(n) - 1) / n), 1)
    result["sigma"].attrs["comment"] = (
        f"Independent series of {n:,} floats give up to about {floor:.2f} with the default bins; "
        "more with autocorrelation, more bins or gaps. mp.dependence(permutations=...) tests it."
    )
    order = dict.fromkeys([*inputs.x.values.dims, *inputs.y.values.dims, ..., "mode"])
    result = result.transpose(*(name for name in order if name not in dims))
    return result.assign_coords(mode_axis(n_modes).coords)
