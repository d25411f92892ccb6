"""Run the in-memory code on each chunk of Dask collections. Dask is imported on first use."""

import operator
import sys
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from functools import partial, reduce
from itertools import product
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import xarray as xr

from ..core.arrays import runs
from ..core.blas import single_threaded_blas
from ..core.containers import (
    Positions,
    as_known,
    index_of_records,
    is_dask_frame,
    unmasked,
)
from ..core.deferred import dask
from ..core.options import single_threaded_kernels
from ..labels.alphabet import check_mode_is_free, mode_axis
from .columns import as_column, name_of
from .layout import blanks_without, broadcast_sizes, check_alignment, check_pairing
from .partitions import Inputs, Partitions

T = TypeVar("T")

# A merge holds this many results at once.
FAN_IN = 4


class Chunks:
    """Inputs that describe the same records, cut at the same places.

    With `along`, only those dimensions are cut, or the first axis of a plain array.
    """

    def __init__(self, inputs: Inputs, along: Sequence[Hashable] | None = None) -> None:
        if any(map(is_dask_frame, inputs.values())):
            partitions = Partitions(inputs, along).to_delayed()
            self._pieces = {f"partition {i}": piece for i, piece in enumerate(partitions)}
        else:
            self._pieces = _blocks(inputs, along)

    def map(self, task: Callable[[Inputs], Any]) -> list[Any]:
        """Delay `task` for each chunk; None for a chunk without records."""
        job, shared_task = dask.delayed(_on_chunk), shared_in_graph(task)
        return [job(shared_task, where, piece) for where, piece in self._pieces.items()]

    def map_numbered(self, task: Callable[[Inputs, int], Any]) -> list[Any]:
        """Do as `map`, and give the task each chunk's number too."""
        job, shared_task = dask.delayed(_on_chunk), shared_in_graph(task)
        return [job(shared_task, *piece, i) for i, piece in enumerate(self._pieces.items())]


def sum_delayed(results: list[Any], add: Callable[[Any, Any], Any] = operator.add) -> Any:
    """Compute the sum of the chunks' results."""
    (total,) = compute([merge_in_tree(partial(reduce, add), results)])
    if total is None:
        raise ValueError("Nothing is left to count: every chunk is empty.")
    return total


def shared_in_graph(value: Any) -> Any:
    """Put a value in the graph once for many tasks. Dask neither hashes nor traverses it."""
    return dask.delayed(partial(_identity, value), pure=False)()


def merge_in_tree(merge: Callable[[list[Any]], Any], results: list[Any]) -> Any:
    """Delay merges of a few neighbours at a time, passing over None."""
    while len(results) > 1:
        results = merge_neighbours(merge, results)
    return results[0]


def merge_neighbours(merge: Callable[[list[Any]], Any], results: list[Any]) -> list[Any]:
    """Delay one round of those merges."""
    groups = (results[start : start + FAN_IN] for start in range(0, len(results), FAN_IN))
    return [dask.delayed(_merge)(merge, *group) for group in groups]


def compute(results: list[Any], *, keep: bool = False) -> Sequence[Any]:
    """Compute on the user's scheduler, and with `keep` leave the results on its workers."""
    # Labels and blocks of features travel in the graph, where a worker's death cannot lose them.
    quiet = {"distributed.admin.large-graph-warning-threshold": "1PB"}
    # If the key is set before distributed is imported, restoring it deletes distributed's defaults.
    with dask.config.set(quiet if "distributed" in sys.modules else {}):
        return (dask.persist if keep else dask.compute)(*results)


def run_on_one_core(task: Callable[..., T], *arguments: Any) -> T:
    """Run a task on one core, since Dask has shared the cores out already."""
    with single_threaded_kernels(), single_threaded_blas():
        return task(*arguments)


def lazy_features(
    task: Callable[[Inputs], xr.DataArray],
    inputs: Inputs,
    like: xr.DataArray,
    across: Collection[Hashable] = (),
) -> Any:
    """Apply `task`, which gives features over (…, mode), chunk by chunk when the result is wanted.

    The result has the name, attributes and modes of `like`. The dimensions `across` are used up.
    Dask DataFrames give one with a column for each mode.
    """
    modes = mode_axis(like.sizes["mode"])
    if any(map(is_dask_frame, inputs.values())):
        from dask.dataframe.utils import make_meta

        index = make_meta(next(filter(is_dask_frame, inputs.values()))).index
        blank = pd.DataFrame(index=index, columns=modes.labels.rename("mode"), dtype=float)
        return Partitions(inputs).map(partial(_frame_of_features, task, blank), blank)
    arrays = _as_arrays(inputs, None if not across else ["record"], across)
    chunked = {role: _whole_along(array, across) for role, array in arrays.items()}
    for array in chunked.values():
        check_mode_is_free(blanks_without(array, across))
    cores = {role: _blanks_along(array, across) for role, array in chunked.items()}
    result = xr.apply_ufunc(
        partial(run_on_one_core, _block_of_features, task, cores),
        *xr.unify_chunks(*chunked.values()),
        input_core_dims=[core.dims for core in cores.values()],
        output_core_dims=[["mode"]],
        dask="parallelized",
        dask_gufunc_kwargs={"output_sizes": {"mode": len(modes)}, "meta": np.empty(0)},
        keep_attrs="override",  # for the coordinates
    )
    result.name, result.attrs = like.name, dict(like.attrs)
    dims = [dim for dim in broadcast_sizes(chunked) if dim not in across]
    return result.transpose(*dims, "mode").assign_coords(modes.coords)


def _whole_along(array: xr.DataArray, dims: Collection[Hashable]) -> xr.DataArray:
    """Return a Dask array with one chunk along each of `dims`."""
    whole = [dim for dim in array.dims if dim in dims]
    if array.chunks is None:
        if not isinstance(array.dtype, np.dtype):
            array = array.copy(data=np.asarray(array.data, object))
        return array.chunk(dict.fromkeys(whole, -1))
    # Asked to rechunk objects, xarray computes a chunk to see whether they are cftime dates.
    data = array.data.rechunk(dict.fromkeys(array.get_axis_num(whole), -1))
    return array.copy(deep=False, data=data)


def _identity(value: T) -> T:
    return value


def _merge(merge: Callable[[list[Any]], Any], *results: Any) -> Any:
    present = [result for result in results if result is not None]
    return run_on_one_core(merge, present) if present else None


def _on_chunk(task: Callable[..., Any], where: str, inputs: Inputs, *further: Any) -> Any:
    if not any(np.size(data) for data in inputs.values()):
        return None
    try:
        return run_on_one_core(task, inputs, *further)
    except ValueError as error:  # its counts and positions are those of this chunk alone
        raise ValueError(f"In {where}: {error}") from None


def _frame_of_features(task: Callable[[Inputs], Any], blank: Any, inputs: Inputs) -> pd.DataFrame:
    index = next(v.index for v in inputs.values() if index_of_records(v) is not None)
    if not len(index):
        return blank
    return pd.DataFrame(run_on_one_core(task, inputs).values, index, blank.columns)


def _block_of_features(
    task: Callable[[Inputs], Any], cores: Mapping[Any, xr.DataArray], *blocks: np.ndarray
) -> np.ndarray:
    pairs = list(zip(blocks, cores.values(), strict=True))
    shape = np.broadcast_shapes(*(block.shape[: block.ndim - core.ndim] for block, core in pairs))
    inputs = {}
    for role, (block, core) in zip(cores, pairs, strict=True):
        rows = np.broadcast_to(block, shape + core.shape).reshape(-1, *core.shape)
        inputs[role] = xr.DataArray(rows, core.coords, ("record", *core.dims))
    features = task(inputs).values
    return features.reshape(*shape, features.shape[-1])


def _as_arrays(
    inputs: Inputs, along: Sequence[Hashable] | None, across: Collection[Hashable] = ("feature",)
) -> dict[Any, xr.DataArray]:
    """Give plain arrays the dimensions of the DataArrays beside them."""
    labelled = [data for data in inputs.values() if isinstance(data, xr.DataArray)]
    arrays = {}
    for role, data in inputs.items():
        if not isinstance(data, xr.DataArray):
            name, data = name_of(data), unmasked(as_known(data))
            is_by_position = isinstance(getattr(data, "index", None), Positions)
            if isinstance(data, list | tuple) and along is None:
                values, shape = as_column(data, role)  # xarray would change the labels' types
                data = values.reshape(shape)
            elif isinstance(data, tuple):  # xarray would take it for one value
                data = list(data)
            elif _has_zone(data):  # xarray would drop it
                data = data.astype(object)
            if is_by_position and data.ndim == 1:
                data = data.array
            ndim = np.ndim(data)
            if np.isnan(np.shape(data)).any():
                raise ValueError(f"{role} has chunks of unknown size. Call compute_chunk_sizes().")
            if along is not None:
                dims: Any = [*along, *across][:ndim]
            else:
                dims = next((a.dims for a in labelled if a.ndim == ndim), None)
                dims = dims or (["record"] if ndim == 1 else None)
            data = xr.DataArray(data, dims=dims, name=name)
            if is_by_position:
                data = data.drop_vars(data.dims[:1], errors="ignore")
        arrays[role] = data
    records = arrays if along is None else {k: _blanks_along(a, along) for k, a in arrays.items()}
    check_alignment(records)
    check_pairing(records)
    return arrays


def _blanks_along(array: xr.DataArray, dims: Collection[Hashable]) -> xr.DataArray:
    return blanks_without(array, set(array.dims) - set(dims))


def _has_zone(data: Any) -> bool:
    dtype = getattr(data, "dtype", None)
    return getattr(getattr(dtype, "pyarrow_dtype", dtype), "tz", None) is not None


def _blocks(inputs: Inputs, along: Sequence[Hashable] | None) -> dict[str, Any]:
    arrays = _as_arrays(inputs, along)
    cut = list(along or dict.fromkeys(dim for array in arrays.values() for dim in array.dims))
    templates = {role: blanks_without(array, cut).compute() for role, array in arrays.items()}
    sizes = {dim: array.sizes[dim] for array in arrays.values() for dim in cut if dim in array.dims}
    bare: list[Any] = []
    for role, array in arrays.items():
        rest = dict.fromkeys(templates[role].dims, -1)
        variable = _chunked(role, array.variable)
        if any(len(variable.chunksizes[dim]) > 1 for dim in rest):
            variable = variable.chunk(rest | dict.fromkeys(cut, "auto"))
        variable = variable.set_dims(sizes | dict(templates[role].sizes))
        bare.append(xr.DataArray(variable).rename({dim: f"{role} {dim}" for dim in rest}))
    bare = list(xr.unify_chunks(*bare))
    grids = [array.data.to_delayed().ravel() for array in bare]
    ranges = [
        [f"{dim}={run.start}:{run.stop}" for run in runs(lengths)]
        for dim, lengths in zip(cut, bare[0].data.chunks, strict=False)
    ]
    categories = {k: a.dtype for k, a in arrays.items() if isinstance(a.dtype, pd.CategoricalDtype)}
    shared = shared_in_graph((templates, cut, categories))
    return {
        f"chunk {i}, at {', '.join(where)}": dask.delayed(_labelled)(shared, *blocks)
        for i, (where, *blocks) in enumerate(zip(product(*ranges), *grids, strict=True))
    }


def _chunked(role: Any, variable: xr.Variable) -> xr.Variable:
    if isinstance(variable.dtype, pd.CategoricalDtype):  # Dask's arrays can hold only its codes
        codes = pd.Categorical(as_column(variable.data, role).values).codes
        variable = xr.Variable(variable.dims, codes)
    if not isinstance(variable.dtype, np.dtype):
        objects = np.asarray(variable.data, object)
        variable = xr.Variable(variable.dims, objects, variable.attrs, fastpath=True)
    if variable.chunks is not None:  # see _whole_along
        return variable
    return variable.to_base_variable().chunk()  # an index would stay in memory


def _labelled(shared: tuple[Inputs, list[Hashable], Inputs], *blocks: np.ndarray) -> Inputs:
    templates, cut, categories = shared
    inputs: Inputs = dict(zip(templates, blocks, strict=True))
    if categories:  # a categorical has one dimension, so the chunk's records are flattened
        flat = {role: np.ravel(block) for role, block in inputs.items()}
        decoded = {k: pd.Categorical.from_codes(flat[k], dtype=v) for k, v in categories.items()}
        return flat | decoded
    for role, template in templates.items():
        variable = xr.Variable((*cut, *template.dims), inputs[role], template.attrs, fastpath=True)
        inputs[role] = xr.DataArray(variable, template.coords, name=template.name)
    return inputs
