"""One column of labels to integer codes."""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ..core.arrays import is_small, recoding
from ..core.deferred import kernels
from ..core.options import n_threads
from .alphabet import Alphabet
from .indexes import is_missing, sorting_order
from .text import arrow_text, encode_text

# A flat run of values: an ndarray, a pandas extension array or a MultiIndex.
Values = Any

MISSING = -1
UNSEEN = -2


class Encoded(NamedTuple):
    """Distinct labels, and the position of each value among them, or −1 if it is missing."""

    codes: np.ndarray
    labels: pd.Index

    def without_unused_labels(self) -> Self:
        """Drop the labels that no value has."""
        used = np.flatnonzero(np.bincount(self.codes + 1, minlength=len(self.labels) + 1)[1:])
        return self if len(used) == len(self.labels) else self.keeping(used)

    def keeping(self, positions: np.ndarray) -> Self:
        """Keep the labels at `positions`, in that order; values of the others become missing."""
        codes = recoding(positions, len(self.labels) + 1)  # the spare place takes −1 to −1
        return type(self)(codes[self.codes], self.labels[positions])


def encode(values: Values, name: str) -> Encoded:
    """Encode labels in a categorical's own order, or else sorted."""
    if isinstance(values, pd.Categorical):
        labels = pd.CategoricalIndex(values.categories, dtype=values.dtype)
        return Encoded(values.codes.astype(np.int32, copy=False), labels)
    if isinstance(values, np.ndarray) and not is_small(len(values)):
        kind = values.dtype.kind
        if kind in "iu" and (result := kernels.encode.encode_integers(values, n_threads())):
            return Encoded(result[0], pd.Index(result[1]))
        fills_a_word = kind in "iufO" and values.itemsize == 8
        if fills_a_word and (result := kernels.encode.deduplicate(values, n_threads())):
            table, labels = _encode_by_value(result[1], name)
            codes = kernels.encode.look_up(result[0], np.int32(0), table, n_threads())
            return Encoded(codes, labels)
    if not is_small(len(values)) and arrow_text(values) is not None:
        return Encoded(*encode_text(values))
    return _encode_by_value(values, name)


def positions_in(alphabet: Alphabet, values: Values, remedy: str | None) -> np.ndarray:
    """Return each value's position in `alphabet`, or `MISSING` or `UNSEEN`.

    Given a `remedy` to suggest, unseen labels are an error.
    """
    codes, labels = encode(values, alphabet.name).without_unused_labels()
    positions = alphabet.find(labels) if remedy is None else alphabet.require(labels, remedy)
    positions[positions < 0] = UNSEEN
    return np.append(positions, alphabet.position_of_missing)[codes]


def _encode_by_value(values: Values, name: str) -> Encoded:
    codes, labels = _factorize(values, name)
    order = sorting_order(labels)
    return Encoded(codes, labels).keeping(order[~is_missing(labels)[order]])


def _factorize(values: Values, name: str) -> tuple[np.ndarray, pd.Index]:
    if isinstance(values, pd.MultiIndex):
        codes, labels = values.factorize()
        return codes, labels.set_names(values.names)
    if values.dtype.kind in "cV":
        raise TypeError(f"{name!r} has values of type {values.dtype}, which cannot be labels.")
    if isinstance(values, np.ndarray) and values.dtype.kind in "STU":
        values = values.astype(object)
    try:
        codes, labels = pd.factorize(values)
    except TypeError as error:
        raise TypeError(
            f"The values of {name!r} cannot be labels ({error}). If a record holds a list of "
            "labels, give each its own record with explode()."
        ) from None
    return codes, index_of(labels)


def index_of(labels: Values) -> pd.Index:
    """Return labels as an index of the plainest type that holds them."""
    if labels.dtype == np.float16:
        labels = labels.astype(np.float32)
    return pd.Index(labels, tupleize_cols=False).infer_objects()
