"""Text that Arrow holds, as pandas 3 and Polars do. pyarrow is there whenever such text is."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from modalprob_kernels.threads import Part, run, split_evenly, worthwhile

from ..core.containers import plain_text
from ..core.deferred import kernels
from ..core.options import n_threads

# The bytes of each entry, for the types that the kernel reads.
_WIDTHS = {"string": 4, "large_string": 8, "string_view": 16}
# The kernel returns after this many labels, so that Ctrl-C can interrupt it.
_STEP = 2**22


def arrow_text(values: Any) -> Any:
    """Return the chunked array behind a pandas array of text, or None if Arrow does not hold it."""
    is_in_arrow = getattr(values.dtype, "storage", None) == "pyarrow"
    if not (is_in_arrow and hasattr(values, "__arrow_array__")):
        return None
    text = values.__arrow_array__()
    return text if str(text.type) in _WIDTHS else None


def encode_text(values: Any) -> tuple[np.ndarray, pd.Index]:
    """Return the codes, with −1 for nulls, and the sorted labels of any `arrow_text`."""
    import pyarrow as pa
    import pyarrow.compute as pc

    def encode_part(part: Part) -> Any:
        steps = (text.slice(rows.start, rows.stop - rows.start) for rows in part.batches(_STEP))
        return _distinct(steps, codes[part.span])

    def recode(part: Part) -> None:
        table = np.append(ranks[starts[part.number] : starts[part.number + 1]], np.int32(-1))
        kernels.encode.recode(codes[part.span], table)

    text, codes = arrow_text(values), np.empty(len(values), np.int32)
    parts = split_evenly(len(codes), worthwhile(n_threads(), len(codes)))
    found = run(encode_part, parts)
    starts = np.cumsum([0, *map(len, found)])
    merged = np.empty(starts[-1], np.int32)
    labels = _distinct(iter([pa.chunked_array(found)]), merged)
    order = pc.sort_indices(labels).to_numpy()
    rank_of = np.empty(len(order), np.int32)
    rank_of[order] = np.arange(len(order))
    ranks, labels = rank_of[merged], labels.take(order)
    run(recode, parts)
    if str(text.type) == "string_view":
        return codes, pd.Index(plain_text(labels))
    return codes, pd.Index(pd.array(labels.cast(text.type), values.dtype))


def may_look_alike(text: Any) -> bool:
    """Say quickly whether distinct labels may differ only in case, outer spaces or Unicode form."""
    import pyarrow.compute as pc

    if not pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        return True
    plain = pc.ascii_lower(pc.utf8_trim_whitespace(text))
    return not plain.equals(text) and len(pc.unique(plain)) < len(text)


def _distinct(pieces: Iterator[Any], codes: np.ndarray) -> Any:
    """Fill the codes of consecutive chunked arrays, and return the labels that they stand for."""
    import pyarrow as pa

    dictionary = kernels.text.Dictionary()
    chunks = (_chunk(array) for piece in pieces for array in piece.chunks if len(array))
    dictionary.encode(chunks, codes)
    offsets, data = dictionary.labels()
    return pa.LargeStringArray.from_buffers(len(offsets) - 1, *map(pa.py_buffer, (offsets, data)))


def _chunk(array: Any) -> Any:
    validity, entries, *data = array.buffers()
    spans = [(0, 0) if b is None else (b.address, b.address + b.size) for b in data] or [(0, 0)]
    layout = len(array), array.offset, _WIDTHS[str(array.type)]
    nulls = validity.address if array.null_count else 0
    return kernels.text.Chunk(*layout, nulls, entries.address, np.array(spans, np.int64))
