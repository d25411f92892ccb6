"""The checks of `dependence`: rankings, and the tests of each cell and of a whole map."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import modalprob as mp

from .links import Sample
from .trials import Check, Method, floor, once, test

_PERMUTATIONS = 39
_MOST_CELLS = 6
_MOST_TABLE_LABELS = 256
# With more labels for each record than this, a column is an identifier.
_MOST_SHARE_OF_LABELS = 0.9


def _checks_of_map(kind: str, x: pd.DataFrame, y: pd.Series, **options: Any) -> Iterator[Check]:
    """Make a cell of each column. Check the first, which is the hardest, and all together."""
    values = [column.cat.codes if column.dtype == "category" else column for _, column in x.items()]
    field = xr.DataArray(np.array(values), dims=["cell", "record"])
    if (x.dtypes == "category").all():
        options["x_basis"] = "categorical"
    tested = once(partial(mp.dependence, field, y, "record", permutations=_PERMUTATIONS, **options))
    yield test(f"dependence p_value, {kind}", lambda: tested().p_value[0])
    if len(field) > 1:
        yield test(f"dependence q_value, {kind}", lambda: tested().q_value.min())
        yield test(f"dependence field_p_value, {kind}", lambda: tested().field_p_value)


def _check_of_score(kind: str, x: pd.DataFrame, y: pd.Series, **options: Any) -> Check:
    """Check that the first column scores above zero no more often than its floor allows."""
    rank = partial(mp.dependence, x.iloc[:, :1], y, **options)
    return floor(f"dependence score, {kind}", lambda: rank().score.item() > 0)


def _options(sample: Sample, rng: np.random.Generator) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the options of a map and of a ranking. A series gets the default blocks."""
    options = sample.design | {"seed": rng, "given": sample.control}
    is_series = bool(options.pop("block", None))
    return options, options | {"permutations": _PERMUTATIONS * is_series}


def _tables(sample: Sample, rng: np.random.Generator) -> Iterator[Check]:
    kind = "tables" if sample.control is None else "a control"
    (x_labels, _), y = sample.labels(), sample.y.iloc[:, 0]
    x = (x_labels if x_labels.size else sample.x).iloc[:, :_MOST_CELLS]
    of_map, of_ranking = _options(sample, rng)
    yield from _checks_of_map(kind, x, y, **of_map)
    yield _check_of_score(kind, x, y, **of_ranking)


def _splines(sample: Sample, rng: np.random.Generator) -> Iterator[Check]:
    x, y = sample.numbers()
    if x.size and y.size:
        options = _options(sample, rng)[0] | {"bases": "spline"}
        yield from _checks_of_map("splines", x.iloc[:, :1], y.iloc[:, 0], **options)


def _many_labels(sample: Sample, rng: np.random.Generator) -> Iterator[Check]:
    """Make a label of each combination of x's columns."""
    labels = sample.x.groupby(list(sample.x), observed=True).ngroup().to_frame("combined")
    if _MOST_TABLE_LABELS < labels.nunique().item() < _MOST_SHARE_OF_LABELS * len(labels):
        options = _options(sample, rng)[1] | {"x_basis": "categorical"}
        yield _check_of_score("many labels", labels, sample.y.iloc[:, 0], **options)


METHODS = [
    Method(_tables),
    Method(_tables, is_controlled=True),
    Method(_splines),
    Method(_many_labels),
]
