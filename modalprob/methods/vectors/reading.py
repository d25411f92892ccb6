"""Read the records of views and controls: for a fit, or as a fit read them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import xarray as xr

from ...bases.builtin import Spline
from ...core.messages import listing, plural, quote
from ...inputs.columns import describe_position, read_quantities_like
from ...inputs.features import shaped_like
from ...inputs.layout import Layout
from ...inputs.origin import Origin
from ...inputs.reader import read_in_memory
from ...inputs.records import Records
from ...inputs.text import look_like_numbers, not_numbers, stray_text
from ...inputs.variables import MOST_FLOAT_LEVELS, Input, Missing, Variable, with_basis_by_dtype
from ...inputs.vectors import Vector, read_vector, read_vector_like
from ...labels.alphabet import free_axis
from ...labels.encoding import MISSING, Values, positions_in
from ...labels.grid import Grid
from .views import Views

# A view or a control. One that is not a vector has a single number or label for each record.
AnyVariable: TypeAlias = Vector | Variable


def read_views(views: Views, weights: Any, missing: Missing) -> Records[Any]:
    """Read the views, and then the controls.

    A record is dropped if it lacks a whole view or a control. It stays if a vector has gaps.
    """
    inputs, vectors = dict(enumerate(views.inputs)), {}
    for i in views.vectors:  # the usual reader lines up a mark of each vector with the rest
        vectors[i], rows = read_vector(inputs[i].data, inputs[i].role, views.dims)
        if missing == "raise":
            _refuse_gaps(vectors[i], rows)
        marks = np.where(_is_blank(vectors[i].values), np.nan, 0.0).reshape(rows.shape)
        inputs[i] = inputs[i]._replace(data=shaped_like(rows, marks), basis="categorical")
    inputs |= {i: _untrimmed(inputs[i]) for i in range(len(views.views), len(inputs))}
    order = [*vectors, *(i for i in inputs if i not in vectors)]  # the first sets the layout
    records = read_in_memory([inputs[i] for i in order], weights, missing)
    read = dict(zip(order, records.variables, strict=True))
    for i, variable in read.items():
        if inputs[i].basis in (None, "dtype") and not variable.is_smooth:
            _refuse_spoiled_numbers(variable)
    variables: list[Any] = [
        _kept_part(vectors[i], records, views) if i in vectors else _named_for_results(read[i])
        for i in inputs
    ]
    return replace(records, variables=variables)


def read_again(
    fitted: Sequence[AnyVariable], data: Mapping[str, Any], weights: Any, missing: str = "drop"
) -> Records[Any]:
    """Read other records of the `fitted` variables, whose `data` is by role. Labels may be new.

    A last variable that has no data is the vector of the controls.
    """
    by_role, given, matrices = dict(zip(data, fitted, strict=False)), dict(data), {}
    for role, variable in by_role.items():
        if isinstance(variable, Vector):  # its row numbers stand in for it
            matrices[role], given[role] = read_vector_like(data[role], variable, None)
            if missing == "raise":
                _refuse_gaps(variable.with_values(matrices[role]), given[role])
    layout, variables = Layout(given | {"weights": weights}), list[Any]()
    is_kept = np.ones(np.prod(layout.shape), bool)
    for role, variable in by_role.items():
        column = layout.columns[role].values
        if isinstance(variable, Vector):
            values = matrices[role][layout.spread(role, column)]
        else:
            values = layout.spread(role, values_like(column, variable))
        if (is_blank := _is_blank(values)).any() and missing == "raise":
            raise ValueError(f"{role} has {plural(is_blank.sum(), 'missing value')}.")
        is_kept &= ~is_blank
        variables.append(replace(variable, values=values))
    if len(fitted) > len(data):
        variables.append(joined(variables[-fitted[-1].values.shape[1] :]))
    origin = Origin(layout.template(), layout.shape)
    records = Records(variables, layout.weights(), int(np.sum(~is_kept)), origin=origin)
    return records if is_kept.all() else records.select(is_kept)


def joined(controls: Sequence[Variable]) -> Vector:
    """Take the controls for one vector."""
    values = np.column_stack([own.values for own in controls]).astype(float)
    levels = {i: own.alphabet for i, own in enumerate(controls) if not own.is_smooth}
    grid = Grid(xr.DataArray(np.ones(len(controls), bool), dims="control"))
    return Vector(values, grid, "given", levels)


def values_like(values: Values, fitted: Variable) -> np.ndarray:
    """Read quantities, or the codes of labels. That of a new label is negative."""
    if fitted.is_smooth:
        return read_quantities_like(values, fitted.alphabet)
    return positions_in(fitted.alphabet, values, None)


def _untrimmed(control: Input) -> Input:
    """Fit the tails too by default, since learned features would seek out what is left there."""
    if control.basis == "dtype" and with_basis_by_dtype(control).basis is not None:
        return control._replace(basis=Spline(trim=0))
    return control


def _is_blank(values: np.ndarray) -> np.ndarray:
    """Mark the records that have no value at all."""
    if values.dtype.kind != "f":
        return values == MISSING
    if values.ndim == 1:
        return np.isnan(values)
    is_blank = np.isnan(values[:, 0])
    is_blank[is_blank] = np.isnan(values[is_blank]).all(axis=1)
    return is_blank


def _refuse_gaps(vector: Vector, rows: Any) -> None:
    if len(gaps := np.argwhere(np.isnan(vector.values))):
        raise ValueError(
            f"{vector.title} has {plural(len(gaps), 'missing value')}, the first at "
            f"{describe_position(rows, gaps[0, 0])} in {quote(vector.name_of(gaps[0, 1]))}. Leave "
            "missing= out to fit with the gaps."
        )


def _refuse_spoiled_numbers(variable: Variable) -> None:
    labels = variable.alphabet.labels
    if len(labels) > MOST_FLOAT_LEVELS and look_like_numbers(labels) and stray_text(labels):
        raise not_numbers(repr(variable.alphabet.name), labels)


def _named_for_results(variable: Variable) -> Variable:
    own = variable.alphabet
    return replace(variable, alphabet=replace(free_axis(own.name, own.labels, "x"), bins=own.bins))


def _kept_part(vector: Vector, records: Records[Any], views: Views) -> Vector:
    assert records.origin is not None
    if len(vector.values) != np.prod(records.origin.shape):
        raise ValueError(
            f"The records of {vector.title} run along {listing(views.dims)}, but another input has "
            "a further dimension. Name all of the records' dimensions in dim=."
        )
    is_whole = len(records) == len(vector.values)
    return vector if is_whole else vector.with_values(vector.values[records.origin.positions])
