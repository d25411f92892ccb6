"""Decode the Arrow types that pandas misreads or refuses. pyarrow is imported on first use."""

from typing import Any

import numpy as np
import pandas as pd


def is_encoded(arrow_type: Any) -> bool:
    """Say whether this is the type of a dictionary, of run-end encoding or of UUIDs."""
    return str(arrow_type).startswith(("dictionary<", "run_end_encoded<", "extension<arrow.uuid"))


def without_runs(column: Any) -> Any:
    """Repeat each value of a run-end encoded chunked array. Pass any other on."""
    import pyarrow as pa

    if not pa.types.is_run_end_encoded(column.type):
        return column
    # pyarrow's own decoder has no kernel for dictionaries, views or UUIDs.
    chunks = []
    for chunk in column.chunks:
        ends = np.clip(chunk.run_ends.to_numpy().astype(np.int64) - chunk.offset, 0, len(chunk))
        runs = np.repeat(np.arange(len(ends)), np.diff(ends, prepend=0))
        chunks.append(_without_views(chunk.values).take(runs))
    return pa.chunked_array(chunks, None if chunks else column.type.value_type)


def as_categorical(column: Any) -> pd.Categorical:
    """Read a chunked dictionary. Repeated entries are one category, and null or NaN is a gap."""
    import pyarrow as pa

    dictionaries: list[Any] = []
    positions, start = [np.empty(0, np.int32)], 0
    for chunk in column.chunks:
        if not (dictionaries and chunk.dictionary.equals(dictionaries[-1])):
            start += len(dictionaries[-1]) if dictionaries else 0
            dictionaries.append(chunk.dictionary)
        indices = chunk.indices.cast(pa.int32()).fill_null(-1 - start)
        positions.append(indices.to_numpy() + start)
    entries = _without_views(pa.chunked_array(dictionaries, column.type.value_type))
    known = entries.drop_null()  # beside a null, pandas would turn integers into floats
    table = np.full(len(entries) + 1, -1, np.int32)  # the spare place takes −1 to −1
    table[:-1][entries.is_valid().to_numpy()], categories = pd.factorize(
        pd.Index(as_uuids(known) if is_encoded(known.type) else known.to_pandas().array)
    )
    codes = table[np.concatenate(positions)]
    return pd.Categorical.from_codes(codes, categories, column.type.ordered)


def as_uuids(column: Any) -> np.ndarray:
    """Return Python's UUIDs, with None for nulls. Each distinct one is made once."""
    encoded = column.combine_chunks().storage.dictionary_encode()
    distinct = np.array([*encoded.dictionary.cast(column.type).to_pylist(), None], object)
    return distinct[encoded.indices.fill_null(-1).to_numpy()]


def _without_views(array: Any) -> Any:
    plain = {"string_view": "large_string", "binary_view": "large_binary"}.get(str(array.type))
    return array.cast(plain) if plain else array
