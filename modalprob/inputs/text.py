"""Find the text that keeps a column from being numbers, so that messages can show it."""

import re
from numbers import Real

import numpy as np
import pandas as pd

from ..core.messages import listing
from ..labels.encoding import Values

FIX_STRAY_TEXT = "Correct it, or make it missing with pd.to_numeric(..., errors='coerce')"
_CONVERT_TEXT = (
    "Convert the text with pd.to_numeric, or read the file again with decimal= or thousands=."
)

_LABELS_EXAMINED = 200
_GAPS = {"", "-", ".", "?", "#n/a", "n/a", "na", "nan", "null"}
_NUMBER_AS_TEXT = re.compile(r"\s*[-+−]?[$€£]?\s?\d[\d.,' \xa0]*(e[-+]?\d+)?\s?[%$€£]?\s*", re.I)


def stray_text(values: Values) -> list[str]:
    """Return the distinct texts that are no numbers, provided that half of the values are."""
    cells = pd.Series(np.asarray(values, object).ravel(), dtype=object).dropna()
    others = cells[pd.to_numeric(cells, errors="coerce").isna().to_numpy()]
    if 2 * len(others) > len(cells):
        return []
    return list(dict.fromkeys(cell for cell in others if isinstance(cell, str)))


def words_for_gaps(labels: pd.Index) -> list[str]:
    """Return the stray text among a few codes that most likely stands for a missing value."""
    if labels.inferred_type not in ("string", "mixed", "mixed-integer") or len(labels) < 3:
        return []
    words = [text for text in labels if isinstance(text, str) and text.strip().lower() in _GAPS]
    return words if words and words == stray_text(labels) else []


def not_numbers(subject: str, values: Values, remedy: str = "") -> TypeError:
    """Return the error for `values` that must be numbers. `remedy` is for those that are labels."""
    if stray := stray_text(values):
        are_numbers = all(map(_NUMBER_AS_TEXT.fullmatch, stray))  # which coercing would lose
        return TypeError(
            f"{subject} must hold numbers, but has the text {listing(stray, 3)} among them. "
            + (_CONVERT_TEXT if are_numbers else f"{FIX_STRAY_TEXT}.")
        )
    known = values if isinstance(values, pd.MultiIndex) else values[~pd.isna(values)]
    if look_like_numbers(known):
        remedy = _CONVERT_TEXT
    return TypeError(f"{subject} must hold numbers; got {listing(known, 3)}. {remedy}".rstrip())


def look_like_numbers(labels: Values) -> bool:
    """Say whether labels have text, and most are numbers or read like "1,250" or "12 %"."""
    if pd.api.types.infer_dtype(labels) not in ("string", "mixed", "mixed-integer", "categorical"):
        return False
    some = list(labels[:: len(labels) // _LABELS_EXAMINED + 1])
    n_texts = sum(isinstance(s, str) and bool(_NUMBER_AS_TEXT.fullmatch(s)) for s in some)
    n_numbers = 0 if labels.dtype == "category" else sum(isinstance(s, Real) for s in some)
    return n_texts + n_numbers >= 0.8 * len(some) > 0
