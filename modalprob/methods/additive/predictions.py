"""The terms and predictions of new records, in the shape and coordinates that they came in."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, get_args

import numpy as np
import pandas as pd
import xarray as xr

from ...core.arguments import check_choice
from ...core.containers import is_dask_frame
from ...core.deferred import scipy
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
from .terms import evaluate, is_linear

# With this many records, new labels in most of them suggest a column that was read differently.
_ENOUGH_RECORDS = 20


def term_axis(fit: AdditiveFit) -> Alphabet:
    """Return the dimension ``term``, whose labels are the names of the predictors and pairs."""
    return Alphabet("term", pd.Index(list(fit.names), tupleize_cols=False))


def class_axis(fit: AdditiveFit) -> Alphabet:
    """Return the dimension ``class``, whose labels are the target's."""
    return replace(fit.target.alphabet, name="class")


def units_of(fit: AdditiveFit) -> str:
    """Return the units of the terms and of the transformed target."""
    return f"those of {fit.recipe.target_name}" if is_linear(fit.target) else "1"


def terms_of(fit: AdditiveFit, data: Any, unseen: Unseen) -> Any:
    """Return each record's terms, along a last dimension ``term``."""
    like = ones_by_mode(len(fit.terms), "effect", "term of the additive fit", units_of(fit))
    return _along(term_axis(fit), _apply(_all_terms, fit, data, unseen, like))


def probabilities_of(fit: AdditiveFit, data: Any, unseen: Unseen) -> Any:
    """Return each record's probabilities, along a last dimension ``class``."""
    n_classes = len(fit.require_classes("predict_proba").intercepts)
    like = ones_by_mode(n_classes, "probability", "probability of the class", "1")
    return _along(class_axis(fit), _apply(_probabilities, fit, data, unseen, like))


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


def each_term(
    fit: AdditiveFit, raw: Sequence[np.ndarray], columns: Sequence[np.ndarray], unseen: Unseen
) -> Iterator[np.ndarray]:
    """Yield each term, over (record, sum), given the predictors' codes or quantities."""
    pairs = fit.recipe.pairs
    is_new = [
        not side.is_smooth and own == UNSEEN for side, own in zip(fit.sides, columns, strict=False)
    ]
    is_new += [is_new[first] | is_new[second] for first, second in (p.positions for p in pairs)]
    columns = [*columns, *(pair.values(columns) for pair in pairs)]
    for side, coef, values, new in zip(fit.sides, raw, columns, is_new, strict=False):
        effects = evaluate(side, coef, values)
        effects[new] = np.nan if unseen == "nan" else 0
        yield effects


def logits_of(fit: AdditiveFit, columns: Sequence[np.ndarray], unseen: Unseen) -> np.ndarray:
    """Return the softmax's logits, over (record, class)."""
    classes = fit.require_classes("Predicting")
    return sum(each_term(fit, classes.logits.raw, columns, unseen), classes.intercepts)


def _apply(
    compute: Callable[..., Any], fit: AdditiveFit, data: Any, unseen: Unseen, like: xr.DataArray
) -> Any:
    check_choice("unseen", unseen, get_args(Unseen))
    task = partial(compute, fit, unseen)
    return apply_to_columns(task, data, fit.recipe.names, like, "the predictors {}")


def _along(axis: Alphabet, by_mode: Any) -> Any:
    """Put `axis` in the place of the dimension ``mode``, or of a Dask frame's columns."""
    if is_dask_frame(by_mode):
        return by_mode.rename(columns=dict(enumerate(axis.labels, 1)))
    if axis.name in by_mode.coords or axis.name in by_mode.dims:
        raise ValueError(
            f"The input has a dimension or coordinate {axis.name!r}, as the result does. Rename it."
        )
    return by_mode.drop_vars("mode").rename(mode=axis.name).assign_coords(axis.coords)


def _all_terms(fit: AdditiveFit, unseen: Unseen, layout: Layout) -> np.ndarray:
    columns = _read(fit, unseen, layout, len(fit.terms))
    return np.hstack(list(each_term(fit, fit.raw, columns, unseen)))


def _probabilities(fit: AdditiveFit, unseen: Unseen, layout: Layout) -> np.ndarray:
    logits = logits_of(fit, _read(fit, unseen, layout, len(fit.target.alphabet)), unseen)
    return scipy.special.softmax(logits, axis=1)


def _outcomes(fit: AdditiveFit, unseen: Unseen, layout: Layout) -> np.ndarray:
    if fit.classes is None:
        terms = each_term(fit, fit.raw, _read(fit, unseen, layout, 1), unseen)
        return fit.outcomes(sum(terms, np.zeros(1)))
    logits = logits_of(fit, _read(fit, unseen, layout, len(fit.target.alphabet)), unseen)
    return np.where(np.isnan(logits[:, 0]), np.nan, logits.argmax(axis=1))[:, None]


def _read(fit: AdditiveFit, unseen: Unseen, layout: Layout, width: int) -> list[np.ndarray]:
    """Return each predictor's codes or quantities, for a result with `width` numbers a record."""
    width = max([width, *(pair.width for pair in fit.recipe.pairs)])
    check_dense("The transformed records", (2, *layout.shape, width), "Take them in pieces")
    return [
        layout.spread(role, _read_column(side, column.values, unseen))
        for (role, column), side in zip(layout.columns.items(), fit.sides, strict=False)
    ]


def _read_column(side: Side, values: Values, unseen: Unseen) -> np.ndarray:
    if side.is_smooth:
        return read_quantities_like(values, side.alphabet)
    remedy = "Pass unseen='zero' to give them the average effect." if unseen == "raise" else None
    positions = positions_in(side.alphabet, values, remedy)
    if len(values) >= _ENOUGH_RECORDS and (positions == UNSEEN).all() and len(side.alphabet) > 1:
        warn(
            f"Every label of {side.alphabet.name!r} is new to the fit. The data has "
            f"{listing(values, 3)}, but the fit had {listing(side.alphabet.labels, 3)}.",
            DataWarning,
        )
    return positions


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
