"""The arguments of a call about vectors: which variables are vectors, and with which bases."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from ...bases.builtin import Linear, as_basis, kind_of, names_learned_basis
from ...bases.learned import Kernel
from ...core.arguments import as_list
from ...core.containers import as_known
from ...core.messages import listing, quote
from ...inputs.columns import name_of
from ...inputs.controls import named_controls
from ...inputs.features import Dims
from ...inputs.frames import require_names
from ...inputs.variables import Input


def are_vectors(views: Sequence[Any], bases: Sequence[Any], dim: Dims = None) -> bool:
    """Say whether a call has a frame for a view, or names a way to read a vector."""
    return dim is not None or any(map(names_learned_basis, bases)) or any(map(_is_frame, views))


@dataclass(frozen=True, eq=False)
class Views:
    """The `views` and `controls` as they were given, of which those at `vectors` are vectors.

    Records run along `dims`. With a `joint` kernel, the controls also act together.
    """

    views: Mapping[Hashable, Input]
    vectors: Sequence[int]
    controls: Mapping[Hashable, Input]
    joint: Kernel | None
    dims: list[Hashable]

    @classmethod
    def of_pair(
        cls, x: Any, y: Any, bases: Sequence[Any], dim: Dims = None, given: Any = None
    ) -> Views:
        """Describe x and y. The `bases` are theirs, and then that of the controls."""
        x_basis, y_basis, given_basis = bases
        views = {"x": _view(x, "x", x_basis, "x_basis="), "y": _view(y, "y", y_basis, "y_basis=")}
        return cls._of(views, dim, given, given_basis)

    @classmethod
    def of_many(
        cls, data: Mapping[Hashable, Any], bases: Any, dim: Dims, given: Any, given_basis: Any
    ) -> Views:
        """Describe views by name. One basis for all is for those that have columns, if any do."""
        if len(data) < 2:
            raise ValueError(f"decompose_many needs two views or more; got {listing(list(data))}.")
        if not isinstance(bases, Mapping):
            dims = [] if dim is None else as_list(dim)
            wide = [name for name in data if _has_columns(data[name], dims)]
            bases = dict.fromkeys(wide or data, bases)
        require_names(bases, data, "bases=")
        views = {}
        for name, own in data.items():
            view = _view(own, f"view {quote(name)}", bases.get(name), "bases=")
            views[name] = view._replace(title=str(name), option=(f"bases={{{quote(name)}: ", "}"))
        return cls._of(views, dim, given, given_basis)

    @classmethod
    def _of(cls, views: Mapping[Any, Input], dim: Dims, given: Any, given_basis: Any) -> Views:
        dims, joint = _record_dims(list(views.values()), dim), None
        views = {name: _with_basis(view, dims) for name, view in views.items()}
        vectors = [
            position
            for position, view in enumerate(views.values())
            if kind_of(view.basis) == "learned" or _has_columns(view.data, dims)
        ]
        is_joint = given_basis == "kernel" or isinstance(given_basis, Kernel)
        if is_joint and given is not None:
            joint, given_basis = as_basis("given_basis", given_basis, allows_learned=True), None
        controls = named_controls(given, given_basis, [view.data for view in views.values()])
        return cls(views, vectors, controls, joint if controls else None, dims)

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


def _view(data: Any, role: str, basis: Any, option: str) -> Input:
    data, basis = as_known(data), as_basis(option[:-1], basis, allows_learned=True)
    title = role if name_of(data) is None else str(name_of(data))
    return Input(
        data, role, title, basis, (option, ""), warns_of_totals=False, prefers_quantity=True
    )


def _is_frame(data: Any) -> bool:
    """Look for the columns in its type, since a lazy frame would work to find its columns."""
    has_columns = hasattr(type(data), "columns") and getattr(data, "ndim", 2) == 2
    return has_columns or isinstance(data, xr.Dataset)


def _has_columns(data: Any, dims: Sequence[Hashable]) -> bool:
    """Say whether data holds more than one value for each record."""
    if isinstance(data, xr.DataArray):
        return not set(data.dims) <= set(dims or data.dims[:1])
    if isinstance(data, list):
        return bool(data) and isinstance(data[0], list | np.ndarray)
    return _is_frame(data) or getattr(data, "ndim", 1) > 1


def _record_dims(views: Sequence[Input], dim: Dims) -> list[Hashable]:
    """Return `dim`, or else the one dimension that the views share, or a lone field's first."""
    fields = [view for view in views if isinstance(view.data, xr.DataArray | xr.Dataset)]
    if dim is not None and not fields:
        raise TypeError("dim= is for xarray. Other data has a row for each record.")
    if dim is not None or not fields:
        return ["record"] if dim is None else as_list(dim)
    first, *others = (list(view.data.dims) for view in fields)
    shared = [name for name in first if all(name in dims for dims in others)]
    if others and len(shared) != 1:
        found = " and ".join(f"{view.role} has {tuple(view.data.dims)}" for view in fields)
        raise ValueError(f"Name the dimension of the records with dim=: {found}.")
    return shared[:1]


def _with_basis(view: Input, dims: Sequence[Hashable]) -> Input:
    """Give a vector its default basis, and refuse one that does not suit the view."""
    if kind_of(view.basis) == "side information":
        raise TypeError(
            "Side information cannot be used beside a vector. Look up its columns for each record, "
            "and pass them as a frame."
        )
    if not _has_columns(view.data, dims):
        return view
    if view.basis is None or view.basis == "dtype":
        return view._replace(basis=Kernel())
    if kind_of(view.basis) != "learned" and not isinstance(view.basis, Linear):
        raise TypeError(
            f"{view.role} is a vector, so its basis must be 'kernel', 'network' or 'linear', as in "
            f"{view.format_basis_argument('kernel')}."
        )
    return view
