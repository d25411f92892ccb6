"""Decide which variables are vectors, and read their records: for a fit, or as a fit read them."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import xarray as xr

from ...bases.builtin import Linear, as_basis, kind_of, names_learned_basis
from ...bases.learned import Kernel
from ...core.arguments import as_list, check_choice
from ...core.containers import as_known
from ...core.messages import listing, plural, quote
from ...inputs.columns import describe_position, name_of, read_quantities_like
from ...inputs.controls import named_controls
from ...inputs.features import Dims, shaped_like
from ...inputs.frames import require_names
from ...inputs.layout import Layout
from ...inputs.origin import Origin
from ...inputs.reader import read_in_memory
from ...inputs.records import Records
from ...inputs.variables import Input, Missing, Variable
from ...inputs.vectors import Vector, is_frame, read_vector, read_vector_like
from ...labels.alphabet import free_axis
from ...labels.encoding import MISSING, Values, positions_in
from ...labels.grid import Grid

# A view or a control. One that is not a vector has a single number or label for each record.
AnyVariable: TypeAlias = Vector | Variable


def are_vectors(views: Sequence[Any], bases: Sequence[Any], dim: Dims = None) -> bool:
    """Say whether a call has a frame for a view, or names a way to read a vector."""
    is_named = dim is not None or any(map(names_learned_basis, bases))
    return is_named or any(isinstance(v, xr.Dataset) or hasattr(type(v), "columns") for v in views)


@dataclass(frozen=True, eq=False)
class Views:
    """The `views` and `controls` as they were given. A vector has a learned or a linear basis.

    Records run along `dims`. With a `joint` kernel, the controls also act together.
    """

    views: Mapping[Hashable, Input]
    is_vector: Sequence[bool]
    controls: Mapping[Hashable, Input]
    joint: Kernel | None
    dims: list[Hashable]

    @classmethod
    def of(cls, views: Mapping[Hashable, Input], dim: Dims, given: Any, given_basis: Any) -> Views:
        """Settle each view's basis, and find the controls."""
        views = {name: view._replace(data=as_known(view.data)) for name, view in views.items()}
        dims = _record_dims(views, dim)
        settled = {name: _with_basis(view, dims) for name, view in views.items()}
        joint = None
        if given is not None and isinstance(given_basis, str | Kernel):
            basis = as_basis("given_basis", given_basis, allows_learned=given_basis != "network")
            joint, given_basis = (basis, None) if isinstance(basis, Kernel) else (None, given_basis)
        controls = named_controls(given, given_basis, [view.data for view in views.values()])
        is_vector = [
            kind_of(v.basis) == "learned" or has_columns(v.data, dims) for v in settled.values()
        ]
        return cls(settled, is_vector, controls, joint, dims)

    @property
    def inputs(self) -> list[Input]:
        """The views, and then the controls."""
        return [*self.views.values(), *self.controls.values()]

    def with_data(self, data: Mapping[str, Any], dims: list[Hashable]) -> Views:
        """Put other records in each role."""
        views, controls = (
            {name: given._replace(data=data[given.role]) for name, given in inputs.items()}
            for inputs in (self.views, self.controls)
        )
        return replace(self, views=views, controls=controls, dims=dims)

    def read(self, weights: Any, missing: Missing) -> Records[Any]:
        """Read the views, the controls, and any vector of all controls.

        A record is dropped if it lacks a whole view or a control. It stays if a vector has gaps.
        """
        inputs, vectors = self.inputs, {}
        for i in np.flatnonzero(self.is_vector):
            vectors[i], rows = read_vector(inputs[i].data, inputs[i].role, self.dims)
            if missing == "raise":
                _refuse_gaps(vectors[i], rows)
            marks = np.where(_is_blank(vectors[i].values), np.nan, 0.0).reshape(rows.shape)
            marker = shaped_like(rows, marks)
            inputs[i] = inputs[i]._replace(data=marker, basis="categorical", is_checked=False)
        order = sorted(range(len(inputs)), key=lambda i: i not in vectors)  # they set the layout
        records = read_in_memory([inputs[i] for i in order], weights, missing)
        origin = records.origin
        assert origin is not None
        variables: list[Any] = [
            _named_for_results(records.variables[order.index(i)]) for i in range(len(order))
        ]
        for i, vector in vectors.items():
            if len(vector.values) != np.prod(origin.shape):
                raise ValueError(
                    f"The records of {vector.title} run along {listing(self.dims)}, but another "
                    "input has a further dimension. Name all of the records' dimensions in dim=."
                )
            is_whole = len(records) == len(vector.values)
            variables[i] = (
                vector if is_whole else vector.with_values(vector.values[origin.positions])
            )
        if self.joint is not None:
            variables.append(joined(variables[len(self.views) :]))
        return replace(records, variables=variables)


def view_input(
    data: Any, role: str, basis: Any, option: tuple[str, str], name: Any = None
) -> Input:
    """Describe a view. `option` is the text round its basis in a call."""
    basis = as_basis(option[0].partition("=")[0], basis, allows_learned=True)
    title = str(next(own for own in (name, name_of(data), role) if own is not None))
    return Input(data, role, title, basis, option, warns_of_totals=False, prefers_quantity=True)


def pair_views(x: Any, y: Any, x_basis: Any, y_basis: Any) -> dict[Hashable, Input]:
    """Describe the arguments x and y."""
    given = {"x": (x, x_basis), "y": (y, y_basis)}
    return {
        k: view_input(data, k, basis, (f"{k}_basis=", "")) for k, (data, basis) in given.items()
    }


def named_views(data: Mapping[Hashable, Any], bases: Any, dim: Dims) -> dict[Hashable, Input]:
    """Describe views by name. One basis for all is for those that have columns, if any do."""
    if len(data) < 2:
        raise ValueError(f"decompose_many needs two views or more; got {listing(list(data))}.")
    if not isinstance(bases, Mapping):
        dims = [] if dim is None else as_list(dim)
        bases = dict.fromkeys([k for k in data if has_columns(data[k], dims)] or data, bases)
    require_names(bases, data, "bases=")
    return {
        name: view_input(
            own, f"view {quote(name)}", bases.get(name), (f"bases={{{quote(name)}: ", "}"), name
        )
        for name, own in data.items()
    }


def has_columns(data: Any, dims: Sequence[Hashable] = ()) -> bool:
    """Say whether data holds more than one value for each record."""
    if isinstance(data, xr.DataArray):
        return not set(data.dims) <= set(dims or data.dims[:1])
    if isinstance(data, list):
        return bool(data) and isinstance(data[0], list | np.ndarray)
    return is_frame(data) or getattr(data, "ndim", 1) > 1


def joined(controls: Sequence[Variable]) -> Vector:
    """Take the controls for one vector."""
    levels = {i: own.alphabet for i, own in enumerate(controls) if not own.is_smooth}
    grid = Grid(xr.DataArray(np.ones(len(controls), bool), dims="control"))
    return Vector(
        np.column_stack([own.values for own in controls]).astype(float), grid, "given", levels
    )


def read_again(
    fitted: Sequence[AnyVariable], data: Mapping[str, Any], weights: Any, missing: str = "drop"
) -> Records[Any]:
    """Read other records of the `fitted` variables, whose `data` is by role. Labels may be new.

    A last variable that has no data is the vector of the controls, which follow the views.
    """
    check_choice("missing", missing, ("drop", "raise", "category"))
    given, matrices = dict(data), {}
    for role, variable in zip(data, fitted, strict=False):
        if isinstance(variable, Vector):
            matrices[role], given[role] = read_vector_like(data[role], variable, None)
            if missing == "raise":
                _refuse_gaps(variable.with_values(matrices[role]), given[role])
    layout, variables = Layout(given | {"weights": weights}), []
    is_kept = np.ones(np.prod(layout.shape), bool)
    for role, variable in zip(data, fitted, strict=False):
        if isinstance(variable, Vector):
            is_in_order = np.array_equal(
                rows := layout.spread(role, layout.columns[role].values),
                np.arange(len(matrices[role])),
            )
            values = matrices[role] if is_in_order else matrices[role][rows]
        else:
            values = layout.spread(role, values_like(layout.columns[role].values, variable))
        if (is_blank := _is_blank(values)).any() and missing == "raise":
            raise ValueError(f"{role} has {plural(is_blank.sum(), 'missing value')}.")
        is_kept &= ~is_blank
        variables.append(replace(variable, values=values))
    if len(fitted) > len(data):
        variables.append(joined(variables[-fitted[-1].values.shape[1] :]))
    origin = Origin(layout.template(), layout.shape)
    records = Records(variables, layout.weights(), int(np.sum(~is_kept)), origin=origin)
    return records if is_kept.all() else records.select(is_kept)


def values_like(values: Values, fitted: Variable) -> np.ndarray:
    """Read quantities, or the codes of labels. That of a new label is negative."""
    if fitted.is_smooth:
        return read_quantities_like(values, fitted.alphabet)
    return positions_in(fitted.alphabet, values, None)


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


def _named_for_results(variable: Variable) -> Variable:
    own = variable.alphabet
    return replace(variable, alphabet=replace(free_axis(own.name, own.labels, "x"), bins=own.bins))


def _record_dims(views: Mapping[Hashable, Input], dim: Dims) -> list[Hashable]:
    """Return `dim`, or else the one dimension that the views share, or the first of a lone field."""
    arrays = {
        v.role: v.data for v in views.values() if isinstance(v.data, xr.DataArray | xr.Dataset)
    }
    if dim is not None and not arrays:
        raise TypeError("dim= is for xarray. Other data has a row for each record.")
    if dim is not None or not arrays:
        return ["record"] if dim is None else as_list(dim)
    first, *others = (list(data.dims) for data in arrays.values())
    shared = (
        [name for name in first if all(name in dims for dims in others)] if others else first[:1]
    )
    if len(shared) != 1:
        found = " and ".join(f"{role} has {tuple(data.dims)}" for role, data in arrays.items())
        raise ValueError(f"Say along which dimension the records run, with dim=: {found}.")
    return shared


def _with_basis(view: Input, dims: Sequence[Hashable]) -> Input:
    """Give a vector its default basis, and refuse one that does not suit the view."""
    if kind_of(view.basis) == "side information":
        raise TypeError("Side information cannot be used beside a vector. Put it in a frame.")
    if not has_columns(view.data, dims):
        return view
    if view.basis is None or view.basis == "dtype":
        return view._replace(basis=Kernel())
    if kind_of(view.basis) != "learned" and not isinstance(view.basis, Linear):
        raise TypeError(
            f"{view.role} is a vector, so its basis must be 'kernel', 'network' or 'linear', as in "
            f"{view.format_basis_argument('kernel')}."
        )
    return view
