"""The terms and predictions of new records, in the shape and coordinates that they came in."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, get_args

import numpy as np
import pandas as pd
import xarray as xr

from ...core.arguments import check_choice
from ...core.containers import is_chunked, is_dask_frame
from ...core.messages import DataWarning, listing, quote, warn
from ...core.options import check_dense
from ...fit.sides import Side
from ...fit.transform import Unseen, by_record
from ...inputs.chunks import lazy_features
from ...inputs.columns import read_quantities_like
from ...inputs.features import rows_like
from ...inputs.frames import columns_of
from ...inputs.layout import Layout
from ...labels.alphabet import Alphabet
from ...labels.days import are_times, from_days
from ...labels.encoding import UNSEEN, Values, positions_in
from .fit import AdditiveFit

# With this many records, new labels in most of them suggest a column that was read differently.
_ENOUGH_RECORDS = 20


def term_axis(fit: AdditiveFit) -> Alphabet:
    """Return the dimension ``term``, whose labels are the predictors' names."""
    return Alphabet("term", pd.Index(list(fit.names), tupleize_cols=False))


def units_of(fit: AdditiveFit) -> str:
    """Return the units of the terms and of the transformed target."""
    return "1" if fit.calibration else f"those of {fit.recipe.target_name}"


def terms_of(fit: AdditiveFit, data: Any, unseen: Unseen) -> Any:
    """Return each record's terms, along a last dimension ``term``."""
    axis = term_axis(fit)
    like = _like(len(axis), "effect", "term of the additive fit", units_of(fit))
    terms = _apply(_stacked, fit, data, unseen, like)
    if is_dask_frame(terms):
        return terms.rename(columns=dict(enumerate(fit.names, 1)))
    if "term" in terms.coords or "term" in terms.dims:
        raise ValueError(
            "The input has a dimension or coordinate 'term', as results do. Rename it."
        )
    return terms.drop_vars("mode").rename(mode="term").assign_coords(axis.coords)


def predictions_of(fit: AdditiveFit, data: Any, unseen: Unseen) -> Any:
    """Return each record's prediction, of the type that the target had."""
    name = fit.recipe.target_name
    like = _like(1, str(name), f"prediction of {name}", f"those of {name}")
    outcomes, convert = _apply(_outcomes, fit, data, unseen, like), partial(_as_target, fit.target)
    dtype = convert(np.zeros(1)).dtype
    if is_dask_frame(outcomes):
        return outcomes[1].map_partitions(partial(_as_series, convert, name), meta=(name, dtype))
    options: Any = {"dask": "parallelized", "output_dtypes": [dtype], "keep_attrs": True}
    return xr.apply_ufunc(convert, outcomes.isel(mode=0, drop=True), **options)


def _like(size: int, name: str, long_name: str, units: str) -> xr.DataArray:
    attrs = {"long_name": long_name, "units": units}
    return xr.DataArray(np.ones(size), dims="mode", name=name, attrs=attrs)


def _apply(
    combine: Callable[[AdditiveFit, Iterator[np.ndarray]], np.ndarray],
    fit: AdditiveFit,
    data: Any,
    unseen: Unseen,
    like: xr.DataArray,
) -> Any:
    check_choice("unseen", unseen, get_args(Unseen))
    columns = columns_of(data)
    if lacking := [name for name in fit.names if name not in columns]:
        raise ValueError(
            f"The data lacks the predictors {listing(lacking)}; it has {listing(list(columns))}."
        )
    given = {f"variable {quote(name)}": columns[name] for name in fit.names}
    task = partial(_on_records, combine, fit, unseen, like)
    return lazy_features(task, given, like) if is_chunked(*given.values()) else task(given)


def _on_records(
    combine: Callable[[AdditiveFit, Iterator[np.ndarray]], np.ndarray],
    fit: AdditiveFit,
    unseen: Unseen,
    like: xr.DataArray,
    given: dict[str, Any],
) -> xr.DataArray:
    layout = Layout(given)
    check_dense("The transformed records", (2, *layout.shape, like.size), "Take them in pieces")
    effects = (
        layout.spread(role, _effects(side, term.gap_effect, layout.columns[role].values, unseen))
        for role, side, term in zip(given, fit.sides[:-1], fit.terms, strict=True)
    )
    return by_record(combine(fit, effects), rows_like(layout.template(), layout.shape), like)


def _stacked(fit: AdditiveFit, effects: Iterator[np.ndarray]) -> np.ndarray:
    return np.array(list(effects)).T


def _outcomes(fit: AdditiveFit, effects: Iterator[np.ndarray]) -> np.ndarray:
    return fit.outcomes(sum(effects, np.zeros(1)))[:, None]


def _effects(side: Side, gap_effect: float, values: Values, unseen: Unseen) -> np.ndarray:
    if side.is_smooth:
        return side.at(read_quantities_like(values, side.alphabet), gap_effect)[:, 0]
    remedy = "Pass unseen='zero' to give them the average effect." if unseen == "raise" else None
    positions = positions_in(side.alphabet, values, remedy)
    is_new = positions == UNSEEN
    if len(values) >= _ENOUGH_RECORDS and is_new.all() and len(side.alphabet) > 1:
        warn(
            f"No label of {side.alphabet.name!r} is one that the fit had: got {listing(values, 3)}"
            f", and expected such as {listing(side.alphabet.labels, 3)}.",
            DataWarning,
        )
    known = side.at(positions, gap_effect)[:, 0]
    return np.where(is_new, np.nan if unseen == "nan" else 0, known)


def _as_target(target: Side, outcomes: np.ndarray) -> np.ndarray:
    labels, is_gap = target.alphabet.labels, np.isnan(outcomes)
    if not target.is_smooth:
        return target.alphabet.labels_at(np.where(is_gap, -1, outcomes).astype(int))
    if not are_times(labels):
        return outcomes
    times = from_days(np.nan_to_num(outcomes).ravel(), labels).where(~is_gap.ravel())
    return times.to_numpy().reshape(outcomes.shape)


def _as_series(convert: Callable[[np.ndarray], np.ndarray], name: Any, part: pd.Series) -> Any:
    return pd.Series(convert(part.to_numpy()), part.index, name=name)
