"""Read paired samples of two vector variables."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, get_args

import numpy as np
import xarray as xr

from ..core.arguments import as_list, check_choice
from ..core.containers import as_known, is_chunked, is_dask_frame
from ..core.messages import DataWarning, listing, plural, quote, warn
from ..core.options import check_dense
from .chunks import Chunks, Inputs
from .controls import coordinate_named, is_coordinate
from .features import Dims, frame_of, record_dims, rows_like, shaped_like
from .fields import Field, read_field, stack_variables
from .layout import Layout, check_alignment
from .origin import Origin
from .reader import take_census
from .records import AnySamples, ChunkedRecords, Records

SampleMissing = Literal["drop", "raise"]

_CONTROLS = "given"


def read_samples(
    x: Any, y: Any, dim: Dims, controls: Any = None, weights: Any = None
) -> AnySamples:
    """Read two fields, and any values of `controls`. They stay with Dask if it holds any.

    Only then do they get their `weights` here, since they must be cut into the same chunks.
    """
    if not is_chunked(x, y, controls):
        samples = read_samples_in_memory(x, y, dim, weights)
        return samples if controls is None else with_controls(samples, controls)
    x, y = as_known(x), as_known(y)
    dim = _sample_dims(x, y, dim)
    x, y = (stack_variables(v, dim) if isinstance(v, xr.Dataset) else v for v in (x, y))
    along = ["record"] if dim is None else as_list(dim)
    for title, data in (("y", y), ("x", x)):
        if isinstance(data, xr.DataArray):
            along = record_dims(data, title, dim)
    data = {"x": x, "y": y}
    if controls is not None:
        data[_CONTROLS] = _along(controls, along)
    if weights is not None:
        is_name = isinstance(weights, str)
        data["weights"] = coordinate_named(weights, [x, y], "weights") if is_name else weights
    chunks, read = Chunks(data, along), partial(_read_fields, along)
    census = take_census(chunks, read)
    if census.total == 0:
        raise ValueError("Nothing is left to count: every complete record has weight zero.")
    fields = [gaps.field.without_features(gaps.is_empty) for gaps in census.summaries]
    return ChunkedRecords(fields, census, chunks, partial(_load_chunk, read, fields))


def read_samples_in_memory(x: Any, y: Any, dim: Dims, weights: Any = None) -> Records[Field]:
    """Read two fields, and leave out their features that are NaN in all samples with weight."""
    x, y = as_known(x), as_known(y)
    samples = _read_fields(_sample_dims(x, y, dim), {"x": x, "y": y})
    masses = _weights_of(samples, weights)
    return replace(samples, variables=[f.without_empty_features(masses) for f in samples.variables])


def with_controls(samples: Records[Field], controls: xr.DataArray) -> Records[Field]:
    """Add the values of the controls, over (their records, ``column``), as a third field."""
    rows = samples.variables[0].rows
    frame = frame_of(rows)
    controls = _along(controls, frame.dims)
    check_alignment({"x": frame, _CONTROLS: controls})
    shape = dict(frame.sizes) | {"column": controls.sizes["column"]}
    check_dense(
        "The controls",
        (2, *shape.values()),
        "Use fewer samples or features, or chunk the samples with Dask",
    )
    spread = xr.DataArray(controls.variable.set_dims(shape), {"column": controls["column"]})
    field = replace(read_field(spread, _CONTROLS, list(frame.dims)), rows=rows)
    return replace(samples, variables=[*samples.variables, field])


def complete_samples(samples: Records[Field]) -> Records[Field]:
    """Leave out the samples that have a gap."""
    is_kept = is_complete(samples)
    return samples if is_kept.all() else samples.select(is_kept)


def only_counted(samples: Records[Field]) -> Records[Field]:
    """Leave out the samples that have a gap or no weight."""
    is_kept = is_complete(samples) & (samples.masses > 0)
    return samples if is_kept.all() else samples.select(is_kept)


def mark_counted(samples: Records[Field], weights: Any) -> Any:
    """Give 1 to each sample that is complete and has weight, and 0 to the others, as laid out."""
    masses, is_kept = _weights_of(samples, weights), is_complete(samples)
    is_kept = is_kept if masses is None else is_kept & (masses > 0)
    rows = samples.variables[0].rows
    return shaped_like(rows, is_kept.astype(float).reshape(rows.shape))


def is_complete(samples: Records[Field]) -> np.ndarray:
    """Mark the samples that have no gap."""
    has_gap = np.zeros(len(samples), bool)
    for field in samples.variables:
        if (gaps := np.isnan(field.take())).any():  # which is far faster than a look at each row
            has_gap |= gaps.any(axis=1)
    return ~has_gap


def check_missing(samples: AnySamples, n_kept: float, missing: str, least: int = 1) -> None:
    """Raise if too few samples are complete, or if `missing` says so. Warn if most are not."""
    check_choice("missing", missing, get_args(SampleMissing))
    n_given = len(samples)
    is_refused = n_kept < least or (n_kept < n_given and missing == "raise")
    if not is_refused and 2 * n_kept >= n_given:
        return
    if n_kept == n_given:
        raise ValueError(f"This needs at least {least} samples; got {n_given}.")
    worst = []
    for position, field in enumerate(samples.variables):
        counts = samples.summary(position).counts[field.grid.used]
        worst.append((counts.max(), quote(field.grid.labels[np.argmax(counts)]), field.title))
    n_gaps, feature, title = max(worst)
    finding = (
        f"Only {n_kept:,} of {plural(n_given, 'sample')} are complete: the feature {feature} of "
        f"{title} is NaN in {n_gaps:,}. Fill its gaps, or make it NaN throughout to leave it out."
    )
    if is_refused:
        raise ValueError(finding)
    warn(finding, DataWarning)


def _weights_of(samples: Records[Field], weights: Any) -> np.ndarray | None:
    """Return the weight of each sample, or None for weights that the design will refuse."""
    if weights is None or samples.origin is None:
        return None
    rows = rows_like(samples.origin.template, samples.origin.shape)
    if isinstance(weights, str) and is_coordinate(weights, [rows]):
        weights = coordinate_named(weights, [rows], "weights")
    layout = Layout({"the data": rows, "weights": weights})
    masses = layout.weights()
    return masses if layout.shape == samples.origin.shape and np.any(masses) else None


def _sample_dims(x: Any, y: Any, dim: Dims) -> Dims:
    """Return `dim`, or else the one dimension that two xarray objects share."""
    if dim is None and all(isinstance(data, xr.DataArray | xr.Dataset) for data in (x, y)):
        dim = [name for name in x.dims if name in y.dims]
        if len(dim) != 1:
            raise ValueError(
                f"x has the dimensions {tuple(x.dims)} and y has {tuple(y.dims)}. Name the "
                "dimension of the samples with dim=."
            )
    return dim


def _along(controls: Any, dims: Sequence[Hashable]) -> Any:
    """Put the controls on the samples' dimensions. A single dimension is renamed to match."""
    if is_dask_frame(controls):
        return controls
    controls = xr.DataArray(controls)
    if controls.ndim == 2 and len(dims) == 1:
        controls = controls.rename({controls.dims[0]: dims[0]})
    if extra := [dim for dim in controls.dims[:-1] if dim not in dims]:
        raise ValueError(
            f"given= runs along {listing(extra)}, but the samples run along {listing(dims)}."
        )
    return controls


def _read_fields(dim: Dims, data: Inputs) -> Records[Field]:
    fields = [read_field(data[title], title, dim) for title in data if title != "weights"]
    rows = {field.title: field.rows for field in fields}
    layout = Layout(rows | {"weights": data.get("weights")})  # checks that the samples agree
    return Records(fields, layout.weights(), origin=Origin(layout.template(), layout.shape))


def _load_chunk(read: Callable[[Inputs], Any], fitted: Sequence[Field], chunk: Inputs) -> Any:
    pairs = zip((samples := read(chunk)).variables, fitted, strict=True)
    return replace(samples, variables=[replace(field, grid=whole.grid) for field, whole in pairs])
