"""The order of labels, and checks on a set of them."""

import os
import threading
import unicodedata
from collections import defaultdict
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..core.messages import DataWarning, listing, quote, warn
from .text import arrow_text, may_look_alike

_TOTALS = frozenset({"all", "(all)", "total", "totals", "grand total", "sum", "overall"})
_MOST_LABELS_WITH_TOTALS = 10_000
_FEW_LABELS = 1000

# pandas fills an index's hash table on first use, and other threads can see it half full.
_hashing = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_hashing.acquire, after_in_parent=_hashing.release, after_in_child=_hashing.release
    )


def sort_key(label: Any) -> tuple[str, Any]:
    """Order any two labels: numbers by value, and then the rest by type and text."""
    if isinstance(label, Real):
        return ("", label) if label == label else ("nan", "")
    return ("str" if isinstance(label, str) else type(label).__name__, str(label))


def sorting_order(labels: pd.Index) -> np.ndarray:
    """Return the permutation that sorts `labels`, with a missing label last."""
    absent = is_missing(labels)
    present = np.flatnonzero(~absent)
    try:
        order = labels[present].argsort()
    except TypeError:  # types that do not compare, such as 1 and "a"
        keys = [sort_key(label) for label in labels[present]]
        order = np.array(sorted(range(len(keys)), key=keys.__getitem__))
    return np.concatenate([present[order], np.flatnonzero(absent)])


def is_missing(labels: pd.Index) -> np.ndarray:
    """Mark NaN, None, NaT and NA, and rows of a MultiIndex that hold one."""
    if isinstance(labels, pd.MultiIndex):
        return np.any([codes < 0 for codes in labels.codes], axis=0)
    return np.asarray(labels.isna())


def with_missing_label(labels: pd.Index) -> pd.Index:
    """Append a label that stands for missing values."""
    if isinstance(labels, pd.MultiIndex):
        return labels.insert(len(labels), (np.nan,) * labels.nlevels)
    if isinstance(labels.dtype, np.dtype) and labels.dtype.kind in "iub":
        labels = labels.astype(object)  # as floats, long identifiers would run together
    elif getattr(labels.dtype, "na_value", None) is pd.NA:
        labels = labels.astype(object)  # xarray cannot compare NA
    if labels.dtype == object:  # pandas 2 would infer a new type on inserting
        return pd.Index(np.append(labels.to_numpy(), np.nan), dtype=object, name=labels.name)
    return labels.insert(len(labels), np.nan)


def with_label(labels: pd.Index, label: str) -> pd.Index:
    """Append a text label to labels of any type."""
    if isinstance(labels, pd.CategoricalIndex):
        return labels.add_categories([label]).insert(len(labels), label)
    if labels.inferred_type != "string":
        labels = labels.to_flat_index().astype(object)
    return labels.append(pd.Index([label], dtype=labels.dtype))


def union(first: pd.Index, second: pd.Index) -> pd.Index:
    """Merge two alphabets: sorted if both are, and otherwise in order of appearance."""
    extra = second[lookup(first, second) < 0]
    if extra.empty:
        return first
    merged = appended(first, extra)
    sorts = not isinstance(first, pd.CategoricalIndex) and _is_sorted(first) and _is_sorted(second)
    return merged[sorting_order(merged)] if sorts else merged


def appended(labels: pd.Index, extra: pd.Index) -> pd.Index:
    """Add new labels at the end."""
    if isinstance(labels, pd.CategoricalIndex):
        merged = labels.astype(object).append(extra.astype(object))
        if extra.dropna().astype(object).isin(labels.categories).all():  # its order still holds
            return pd.CategoricalIndex(merged, dtype=labels.dtype)
        return pd.CategoricalIndex(merged, categories=merged.dropna().infer_objects())
    merged = labels.append(extra)
    are_floats = [index.dtype.kind == "f" for index in (labels, extra)]
    if merged.dtype.kind != "f" or all(are_floats):
        return merged
    # Integers beside NaN, floats or uint64 have become floats, and long ones are rounded.
    exact = pd.Index([*labels, *extra], dtype=object)
    return merged if any(are_floats) and exact.equals(merged.astype(object)) else exact


def lookup(labels: pd.Index, wanted: pd.Index) -> np.ndarray:
    """Find the position of each of `wanted` in `labels`, or −1. All missing values are equal."""
    if labels.dtype != wanted.dtype or labels.nlevels != wanted.nlevels:
        # Between types pandas would be lenient, and find 1 in (0, 1] or 2⁶⁰ + 1 at 2.0⁶⁰.
        labels, wanted = (index.to_flat_index().astype(object) for index in (labels, wanted))
    elif isinstance(labels, pd.IntervalIndex):
        labels, wanted = labels.astype(object), wanted.astype(object)  # they may overlap
    with _hashing:
        positions = np.array(labels.get_indexer(wanted))
    missing_label = np.flatnonzero(is_missing(labels))
    if len(missing_label):
        positions[(positions < 0) & is_missing(wanted)] = missing_label[0]
    return positions


def check_unique(labels: pd.Index, name: str) -> None:
    """Raise if a label occurs twice."""
    if not labels.is_unique:
        raise ValueError(
            f"{name!r} has duplicate labels: {listing(labels[labels.duplicated()].unique())}. "
            "Rename them, or add them up with groupby(...).sum()."
        )


def warn_of_lookalikes(labels: pd.Index, name: str) -> None:
    """Warn of labels that differ only in case, outer spaces, Unicode form or type."""
    if isinstance(labels, pd.MultiIndex):
        for level in labels.remove_unused_levels().levels:
            warn_of_lookalikes(level, name)
        return
    if isinstance(labels, pd.CategoricalIndex):
        labels = labels.categories
    if labels.dtype.kind not in "OU" or isinstance(labels, pd.IntervalIndex | pd.PeriodIndex):
        return
    text = arrow_text(labels.array)
    if text is not None and len(text) > _FEW_LABELS and not may_look_alike(text):
        return
    originals = labels.dropna().tolist()
    texts = list(map(str, originals))
    if not "".join(texts).isascii():
        texts = [unicodedata.normalize("NFKC", text) for text in texts]
    plain = list(map(str.casefold, map(str.strip, texts)))
    if len(set(plain)) == len(plain):
        return
    spellings = defaultdict(list)
    for key, label in zip(plain, originals, strict=True):
        spellings[key].append(label)
    clashes = [group for group in spellings.values() if len(group) > 1]
    shown = "; ".join(" and ".join(_spell_out(group[:3])) for group in clashes[:3])
    more = f"; and {len(clashes) - 3:,} more" if len(clashes) > 3 else ""
    warn(
        f"Labels of {name!r} differ only in case, outer spaces, Unicode form or type, and stay "
        f"distinct: {shown}{more}. If they are the same, clean them first, for example with "
        ".str.normalize('NFKC').str.strip().str.lower().",
        DataWarning,
    )


def _spell_out(labels: list[Any]) -> list[str]:
    """Quote labels, with escapes if they would otherwise print alike."""
    quoted = [quote(label) for label in labels]
    alike = len({unicodedata.normalize("NFKC", text) for text in quoted}) < len(quoted)
    return [ascii(label) for label in labels] if alike else quoted


def _is_sorted(labels: pd.Index) -> bool:
    return np.array_equal(sorting_order(labels), np.arange(len(labels)))


def named_like_totals(labels: pd.Index) -> np.ndarray:
    """Return the positions of the labels that pandas, R and spreadsheets give to totals."""
    if labels.dtype.kind not in "OU" or len(labels) > _MOST_LABELS_WITH_TOTALS:
        return np.empty(0, int)
    return np.flatnonzero([isinstance(s, str) and s.strip().lower() in _TOTALS for s in labels])
