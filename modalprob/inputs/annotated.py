"""Take the counts and the labels out of an AnnData."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..core.containers import is_chunked
from ..core.messages import DataWarning, listing, warn

# AnnData's own words, "obs" and "var", would not do: ``var`` is a method of every DataArray.
_DEFAULT_NAMES = "cell", "gene"
_VALUES_EXAMINED = 100_000


def unpack_anndata(
    data: Any, layer: str | None
) -> tuple[Any, Sequence[Hashable], Sequence[pd.Index | None]]:
    """Return ``X`` or a layer, the names of its two variables, and their labels."""
    if data.isbacked:
        raise ValueError("This AnnData is backed by a file. Load it first, with adata.to_memory().")
    if layer is not None and layer not in _layers_of(data):
        raise ValueError(f"The AnnData has no layer {layer!r}.{describe_layers(data)}")
    if (values := data.X if layer is None else data.layers[layer]) is None:
        raise ValueError(f"The AnnData has no X.{describe_layers(data)}")
    values = values.compute() if is_chunked(values) else values
    labels = [data.obs_names, data.var_names]
    for index, axis in zip(labels, ("obs", "var"), strict=True):
        if index.has_duplicates:
            raise ValueError(
                f"The AnnData repeats the names {listing(index[index.duplicated()].unique())}. "
                f"Call adata.{axis}_names_make_unique()."
            )
    if layer is None and "log1p" in data.uns and _has_fractions(values):
        warn(
            "The X of this AnnData has been logged, as its uns['log1p'] shows, but the modes are "
            f"meant for raw counts.{describe_layers(data)}",
            DataWarning,
        )
    names = [
        default if index.name in (None, "", "index", "_index") else index.name
        for index, default in zip(labels, _DEFAULT_NAMES, strict=True)
    ]
    return values, names, labels


def describe_layers(data: Any) -> str:
    """Give a sentence on where else an AnnData may keep its counts, with a space before it."""
    if layers := _layers_of(data):
        return f" Its layers are {listing(layers)}: read one with Joint.from_table(adata, layer=)."
    return " They may be in adata.raw.to_adata()." if data.raw is not None else ""


def _layers_of(data: Any) -> list[str]:
    return [name for name in data.layers if name is not None]


def _has_fractions(values: Any) -> bool:
    some = values.data if hasattr(values, "tocoo") else np.ravel(values[:100])
    return bool(np.any(some[:_VALUES_EXAMINED] % 1))
