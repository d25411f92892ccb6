"""Read paired samples of two vector variables."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, get_args

import numpy as np
import xarray as xr

from ..core.arguments import as_list, check_choice
from ..core.containers import as_known, is_chunked
from ..core.messages import DataWarning, plural, quote, warn
from .chunks import Chunks, Inputs
from .features import Dims, record_dims
from .fields import Field, read_field, stack_variables
from .layout import Layout
from .origin import Origin
from .reader import take_census
from .records import AnySamples, ChunkedRecords, Records

SampleMissing = Literal["drop", "raise"]


def read_samples(x: Any, y: Any, dim: Dims) -> AnySamples:
    """Read two fields, leaving them with Dask if it holds any."""
    if not is_chunked(x, y):
        return read_samples_in_memory(x, y, dim)
    x, y = as_known(x), as_known(y)
    dim = _sample_dims(x, y, dim)
    x, y = (stack_variables(v, dim) if isinstance(v, xr.Dataset) else v for v in (x, y))
    along = ["record"] if dim is None else as_list(dim)
    for title, data in (("y", y), ("x", x)):
        if isinstance(data, xr.DataArray):
            along = record_dims(data, title, dim)
    chunks, read = Chunks({"x": x, "y": y}, along), partial(_read_fields, along)
    census = take_census(chunks, read)
    fields = [g.field.without_empty_features(g.counts == census.total) for g in census.summaries]
    return ChunkedRecords(fields, census, chunks, partial(_load_chunk, read, fields))


def read_samples_in_memory(x: Any, y: Any, dim: Dims) -> Records[Field]:
    """Read two fields, and pass over their features that are all NaN."""
    x, y = as_known(x), as_known(y)
    samples = _read_fields(_sample_dims(x, y, dim), {"x": x, "y": y})
    return replace(samples, variables=[f.without_empty_features() for f in samples.variables])


def complete_samples(samples: Records[Field]) -> Records[Field]:
    """Leave out the samples that have a gap."""
    gaps = np.any([np.isnan(field.take()).any(axis=1) for field in samples.variables], axis=0)
    return samples.select(~gaps) if gaps.any() else samples


def check_missing(samples: AnySamples, n_kept: float, missing: str, least: int = 1) -> None:
    """Refuse too few complete samples, or any incomplete one if so asked; warn if most are lost."""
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


def _sample_dims(x: Any, y: Any, dim: Dims) -> Dims:
    """Return `dim`, or else the one dimension that two xarray objects share."""
    if dim is None and all(isinstance(data, xr.DataArray | xr.Dataset) for data in (x, y)):
        dim = [name for name in x.dims if name in y.dims]
        if len(dim) != 1:
            raise ValueError(
                f"x has the dimensions {tuple(x.dims)} and y has {tuple(y.dims)}. Say along which "
                "the samples run, with dim=."
            )
    return dim


def _read_fields(dim: Dims, data: Inputs) -> Records[Field]:
    fields = [read_field(data[title], title, dim) for title in "xy"]
    layout = Layout({field.title: field.rows for field in fields})  # checks that the samples agree
    return Records(fields, origin=Origin(layout.template(), layout.shape))


def _load_chunk(read: Callable[[Inputs], Any], fitted: Sequence[Field], chunk: Inputs) -> Any:
    pairs = zip((samples := read(chunk)).variables, fitted, strict=True)
    return replace(samples, variables=[replace(field, grid=whole.grid) for field, whole in pairs])
