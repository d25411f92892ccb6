"""A term of the user's own in the logits of a softmax: in the model, and at prediction."""

from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pytensor.graph import Variable, ancestors
from pytensor.raise_op import CheckAndRaise

from ...core.containers import as_pandas
from ...core.messages import listing
from ...core.types import FieldLike
from ...inputs.features import Rows
from ...inputs.layout import check_alignment
from ...labels.alphabet import Alphabet
from ..building.builder import Builder, Tensor
from ..building.priors import plain_labels
from ..building.tensors import has_dims
from ..sampling.draws import Draws

OffsetLike: TypeAlias = Tensor | FieldLike | float


def read_offset(offset: Any, rows: Rows | None, classes: Alphabet) -> Tensor:
    """Return the offset over (row, class). It needs as many rows as `rows`, if that is given."""
    if has_dims(offset):
        _check_rows(offset, rows)
        offset = _by_class(offset, classes)
    elif isinstance(offset, Variable):
        _check_order(offset, classes)
    else:
        offset = _numbers(offset, rows, classes)
    tensor = pt.as_tensor(offset).astype("float64")
    shape = tuple(map(int, tensor.shape.eval(mode="FAST_COMPILE")))
    _check_shape(shape, shape[0] if rows is None else rows.size, classes)
    return tensor if tensor.ndim == 2 else tensor[:, None] * np.array([0.0, 1.0])


def add_offset(builder: Builder, offset: Tensor, axis: str) -> Tensor:
    """Return the offset of each row of the likelihood, with a check that their lengths agree."""
    rows, length = builder.data("offset_rows", axis), builder.data("offset_length")
    message = (
        f"The offset of {builder.name!r} needs a row for each record. Update the offset's own data "
        "too, with pm.set_data."
    )
    offset = CheckAndRaise(ValueError, message)(offset, pt.eq(offset.shape[0], length))
    return offset[builder.checked(rows, length)]


def new_offset(offset: Any, rows: Rows, classes: Alphabet, draws: Draws) -> np.ndarray:
    """Return the offset of new rows, over (draw, row, class)."""
    if isinstance(offset, Variable):
        with draws.model:
            tensor = read_offset(offset, rows, classes)
        return np.array([values for (values,) in draws.evaluate([tensor])])
    if {"chain", "draw"} <= set(getattr(offset, "dims", ())):
        offset = offset.sel({axis.name: axis.labels for axis in draws.axes})
        values = _numbers(offset.transpose("chain", "draw", ...), None, classes)
        values = values.reshape(len(draws), *values.shape[2:])
        values = values[:, None] if values.shape[1:] == (len(classes),) != rows.shape else values
    else:
        values = _numbers(offset, rows, classes)[None]
    if values.ndim > 1:  # one number shifts every class alike
        _check_shape(values.shape[1:], 1 if values.shape[1] == 1 else rows.size, classes)
    values = values[..., None] * [0, 1] if values.ndim == 2 else values
    values = values[:, None, None] if values.ndim == 1 else values
    return np.broadcast_to(values, (len(draws), rows.size, len(classes)))


def _numbers(offset: Any, rows: Rows | None, classes: Alphabet) -> np.ndarray:
    """Put the classes last and in order, if they are labelled."""
    offset, wanted = as_pandas(offset), plain_labels(classes.labels)
    if isinstance(offset, pd.Series | pd.DataFrame):
        check_alignment({"features": rows, "offset": offset})
        has_classes = offset.ndim == 2 and not isinstance(offset.columns, pd.RangeIndex)
        offset = xr.DataArray(offset) if has_classes else offset.to_numpy(float)
    if isinstance(offset, xr.DataArray):
        own = [dim for dim in offset.dims if dim not in ("chain", "draw")]
        labels = {dim: plain_labels(offset.indexes[dim]) for dim in own if dim in offset.indexes}
        if matches := [dim for dim in labels if set(labels[dim]) == set(wanted)]:
            order = [labels[matches[-1]].index(label) for label in wanted]
            offset = offset.isel({matches[-1]: order}).transpose(..., matches[-1])
        elif len(own) > 1 and own[-1] in labels:
            raise ValueError(
                f"offset has the labels {listing(labels[own[-1]])}, but the classes are "
                f"{listing(wanted)}."
            )
    values = np.asarray(offset, float)
    if not np.isfinite(values).all():
        raise ValueError("offset must be finite, with no missing values.")
    return values


def _check_rows(offset: Any, rows: Rows | None) -> None:
    """Raise if a ``pymc.dims`` tensor has the labels of the rows in another order."""
    if rows is None or isinstance(rows, np.ndarray) or rows.ndim != 1:
        return
    index = rows.index if isinstance(rows, pd.Series) else rows.get_index(rows.dims[0])
    wanted = plain_labels(index)
    for dim in offset.dims:
        labels = _labels_of(pm.modelcontext(None), dim)
        if set(labels) == set(wanted) and labels != wanted:
            raise ValueError(
                f"The offset's dimension {dim!r} runs {listing(labels)}, but the features' rows "
                f"run {listing(wanted)}. Give them the same order."
            )


def _by_class(offset: Any, classes: Alphabet) -> Tensor:
    """Put the classes of a ``pymc.dims`` tensor last, and in order."""
    model, wanted = pm.modelcontext(None), plain_labels(classes.labels)
    for dim in reversed(offset.dims if offset.ndim == 2 else ()):
        labels = _labels_of(model, dim)
        if set(labels) == set(wanted):
            return offset.transpose(..., dim).values[:, list(map(labels.index, wanted))]
    if offset.ndim == 2:
        raise ValueError(
            f"The offset is over {offset.dims}, and the model gives neither dimension the labels "
            f"of the classes, {listing(wanted)}."
        )
    return offset.values


def _check_shape(shape: tuple[int, ...], n_rows: int, classes: Alphabet) -> None:
    if shape != (n_rows, len(classes)) and (shape != (n_rows,) or len(classes) != 2):
        raise ValueError(
            f"offset must have the shape {(n_rows, len(classes))}: a row for each record, and a "
            f"column for each of {listing(classes.labels)}; got {shape}. With two classes it may "
            "instead be the log-odds of the second."
        )


def _check_order(offset: Variable, classes: Alphabet) -> None:
    """Raise if a term's variables have the classes in another order: a tensor has no labels."""
    model, wanted = pm.Model.get_context(error_if_none=False), plain_labels(classes.labels)
    for variable in ancestors([offset]) if model is not None else ():
        for dim in model.root.named_vars_to_dims.get(variable.name, ()):
            labels = _labels_of(model, dim)
            if set(labels) == set(wanted) and labels != wanted:
                raise ValueError(
                    f"The offset's dimension {dim!r} runs {listing(labels)}, but the classes run "
                    f"{listing(wanted)}. Give it their order, or make the labels a categorical in "
                    "its order."
                )


def _labels_of(model: pm.Model, dim: str) -> tuple[Any, ...]:
    return plain_labels(pd.Index(list(model.coords.get(dim) or ())))
