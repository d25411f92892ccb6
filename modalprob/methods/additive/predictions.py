"""The terms and predictions of new records, in the shape and coordinates that they came in."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, get_args

import numpy as np
import pandas as pd
import xarray as xr

from ...core.arguments import check_choice
from ...core.containers import is_dask_frame
from ...core.messages import DataWarning, listing, warn
from ...core.options import check_dense
from ...fit.sides import Side
from ...fit.transform import Unseen, apply_to_columns
from ...inputs.columns import read_quantities_like
from ...inputs.layout import Layout
from ...labels.alphabet import Alphabet, mode_axis
from ...labels.arrays import labelled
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
    like = ones_by_mode(len(axis), "effect", "term of the additive fit", units_of(fit))
    terms = _apply(_all_terms, fit, data, unseen, like)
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
    like = ones_by_mode(1, str(name), f"prediction of {name}", f"those of {name}")
    outcomes, convert = _apply(_outcomes, fit, data, unseen, like), partial(_as_target, fit.target)
    dtype = convert(np.zeros(1)).dtype
    if is_dask_frame(outcomes):
        return outcomes[1].map_partitions(partial(_as_series, convert, name), meta=(name, dtype))
    options: Any = {"dask": "parallelized", "output_dtypes": [dtype], "keep_attrs": True}
    return xr.apply_ufunc(convert, outcomes.isel(mode=0, drop=True), **options)


def ones_by_mode(size: int, name: str, long_name: str, units: str) -> xr.DataArray:
    """Return the ``like`` that gives transformed records a name and units, and scales nothing."""
    return labelled(np.ones(size), [mode_axis(size)], name, long_name, units)


def _apply(
    compute: Callable[..., Any], fit: AdditiveFit, data: Any, unseen: Unseen, like: xr.DataArray
) -> Any:
    check_choice("unseen", unseen, get_args(Unseen))
    task = partial(compute, fit, unseen)
    return apply_to_columns(task, data, fit.names, like, "the predictors {}")


def _all_terms(fit: AdditiveFit, unseen: Unseen, layout: Layout) -> np.ndarray:
    return np.array(list(_each_term(fit, unseen, layout, n_held=len(fit.terms)))).T


def _outcomes(fit: AdditiveFit, unseen: Unseen, layout: Layout) -> np.ndarray:
    return fit.outcomes(sum(_each_term(fit, unseen, layout, n_held=1), np.zeros(1)))[:, None]


def _each_term(fit: AdditiveFit, unseen: Unseen, layout: Layout, n_held: int) -> Iterator[Any]:
    """Yield each term of all records, for a caller that keeps `n_held` of them in memory."""
    check_dense("The transformed records", (2, *layout.shape, n_held), "Take them in pieces")
    for role, side, term in zip(layout.columns, fit.sides[:-1], fit.terms, strict=True):
        effects = _effects(side, term.gap_effect, layout.columns[role].values, unseen)
        yield layout.spread(role, effects)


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
