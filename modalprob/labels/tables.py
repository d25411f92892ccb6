"""Lay out numbers as a DataFrame with a row for each label of a variable."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import pandas as pd


def label_rows(name: Hashable, labels: Sequence[Any], columns: Mapping[str, Any]) -> pd.DataFrame:
    """Put ``variable`` and ``label`` before the `columns`. Names and labels keep their types."""
    keys = {
        "variable": pd.Series([name] * len(labels), dtype=object),
        "label": pd.Series(labels, dtype=object),
    }
    return pd.DataFrame({**keys, **columns})
