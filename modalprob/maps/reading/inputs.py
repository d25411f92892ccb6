"""Line up the variables of a map: two of them, all pairs of a frame, or a frame and a target."""

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ...core.arguments import as_list
from ...core.containers import as_pandas, index_of_records
from ...core.messages import listing, plural, quote
from ...core.options import check_dense
from ...inputs.columns import as_column, name_of
from ...inputs.controls import coordinate_named, is_coordinate, named_controls
from ...inputs.features import Dims
from ...inputs.frames import columns_of, is_tuple_name, require_names, split_weights
from ...inputs.layout import broadcast_sizes, check_alignment
from ...inputs.variables import Input
from ...labels.encoding import encode
from .rules import Choice, Rule, read_basis
from .variables import MapVariable, Name, RawVariable, read_variable, read_weights

PAIR_DIMS = "variable", "variable_2"
_RESULTS = ("mode", "sigma", "information", "n", "p_value", "noise_floor", "block", PAIR_DIMS[1])
_RANKING_RESULTS = ("score", PAIR_DIMS[0])


@dataclass(frozen=True)
class MapArguments:
    """The arguments of a call that describe its variables, as they were given."""

    x: Any
    y: Any
    dim: Dims
    weights: Any
    x_basis: Any
    y_basis: Any
    bases: Any
    given: Any
    given_basis: Any
    groups: Any = None

    @cached_property
    def control_columns(self) -> list[Hashable]:
        """The columns of the frame x that `given` names."""
        names = as_list(self.given)
        are_names = is_frame(self.x) and all(isinstance(name, str) for name in names)
        return [name for name in names if name in columns_of(self.x)] if are_names else []

    @cached_property
    def controls(self) -> dict[Hashable, Input]:
        """Each control, by name."""
        x, given, columns, holders = self.x, self.given, self.control_columns, self._holders
        if columns:
            given = {
                name: x[name] if name in columns else coordinate_named(name, holders, "given")
                for name in as_list(given)
            }
        return named_controls(as_pandas(given), self.given_basis, holders)

    @cached_property
    def design_columns(self) -> list[Hashable]:
        """The columns of the frame x that are controls or groups, and so are not measured."""
        return [*self.control_columns, *[self.groups] * isinstance(self.groups, str | int)]

    @cached_property
    def group_labels(self) -> Any:
        """Each record's group. Text names a column, a coordinate or a part of a date."""
        if not isinstance(name := self.groups, str | int):
            return as_pandas(self.groups)
        if is_frame(self.x) and not is_coordinate(name, self._holders):
            require_names([name], list(columns_of(self.x)), "groups=")
            return as_pandas(self.x[name])
        return coordinate_named(str(name), self._holders, "groups")

    @property
    def _holders(self) -> list[Any]:
        """All that may have coordinates."""
        return [self.x, self.y, *(self.x.values() if isinstance(self.x, dict) else ())]

    def basis_of(self, name: Hashable, option: str, default: str | None = None) -> Choice:
        """Return a variable's basis. The `option`, "x_basis" or "y_basis", overrides ``bases``."""
        shared = self.bases.get(name) if isinstance(self.bases, Mapping) else self.bases
        return read_basis(option, getattr(self, option)) or read_basis("bases", shared) or default

    def check_bases(self, names: list[Hashable]) -> None:
        """Raise if ``bases`` names an unknown variable, or is given together with ``x_basis``."""
        if self.x_basis is not None and self.bases is not None:
            raise TypeError("Give bases= or x_basis=, not both.")
        if isinstance(self.bases, Mapping):
            require_names(self.bases, names, "bases=")


class MapInputs(NamedTuple):
    """Two aligned variables, any weights and controls, and the dimensions to reduce.

    The controls come last among the `names`. `groups` has a code for each record of a series.
    """

    x: MapVariable
    y: MapVariable
    weights: list[xr.DataArray]
    dims: list[Hashable]
    names: tuple[Name, ...]
    controls: tuple[MapVariable, ...] = ()
    groups: np.ndarray | None = None

    @property
    def arrays(self) -> list[xr.DataArray]:
        """x, y, the controls and the weights."""
        return [variable.values for variable in (self.x, self.y, *self.controls)] + self.weights

    @property
    def is_lazy(self) -> bool:
        """Whether Dask holds any of the arrays."""
        return any(array.chunks is not None for array in self.arrays)

    @property
    def map_shape(self) -> tuple[int, ...]:
        """The sizes of the dimensions that are not reduced."""
        sizes = {name: size for array in self.arrays for name, size in array.sizes.items()}
        return tuple(size for name, size in sizes.items() if name not in self.dims)


class _Aligner:
    """Puts the variables of one call on common dimensions.

    The first DataArray among the `candidates` is the template. If there is none, the `series` and
    the controls are paired by position, and their indexes must agree.
    """

    def __init__(
        self, arguments: MapArguments, series: dict[str, Any], candidates: Iterable[Any]
    ) -> None:
        self._controls, self.dim = arguments.controls, arguments.dim
        self._groups = arguments.group_labels
        arrays = (data for data in candidates if isinstance(data, xr.DataArray) and data.ndim)
        self._template = next(arrays, None)
        if self._template is None:
            series = series | ({} if self._groups is None else {"groups": self._groups})
            check_alignment(series | {c.role: as_pandas(c.data) for c in self._controls.values()})
            self.dim = self.dim or "record"

    def with_dims(self, data: Any, role: str) -> RawVariable:
        """Give a plain series the dimension that it must run along."""
        data, template, dim = as_pandas(data), self._template, self.dim
        if isinstance(data, xr.DataArray):  # it may have a scalar coordinate, such as its mode
            scalars = [name for name, c in data.coords.items() if name in _RESULTS and not c.ndim]
            return RawVariable(data.drop_vars(scalars))
        values, shape = as_column(data, role)
        if dim is None and template is not None and template.ndim == 1:
            dim = template.dims[0]
        if len(shape) != 1 or not isinstance(dim, str):
            raise TypeError(
                f"{role} must be a DataArray, or one series along a single dim=; it has shape "
                f"{shape}."
            )
        index = index_of_records(data)
        coords = None if index is None or template is None else {dim: index}
        if isinstance(values, np.ndarray) and values.dtype.kind in "iufb":
            return RawVariable(xr.DataArray(values, coords, [dim]))
        if isinstance(values, pd.MultiIndex):
            values = values.to_numpy()
        return RawVariable(xr.DataArray(np.broadcast_to(0.0, shape), coords, [dim]), values)

    def read_weights(self, given: Any) -> list[xr.DataArray]:
        """Return a list that holds the weights, or is empty."""
        return [] if given is None else [read_weights(self.with_dims(given, "weights"), given)]

    def with_controls(self, inputs: MapInputs) -> MapInputs:
        """Add the controls and the groups to the inputs, and broadcast them all."""
        dims, names = inputs.dims, [Name(title, "given_basis") for title in self._controls]
        others = dict(zip(("x", "y", "weights"), inputs.arrays, strict=False))
        controls: list[MapVariable] = []
        for name, control in zip(names, self._controls.values(), strict=True):
            raw = self.with_dims(control.data, control.role)
            check_alignment(others | {control.role: raw.array})
            if set(dims).isdisjoint(raw.array.dims):
                raise ValueError(
                    f"The control {name} has the dimensions {raw.array.dims}, so it does not "
                    f"vary along {listing(dims)}."
                )
            check_free_names(f"The control {name}", raw.array, dims, _RESULTS)
            basis = read_basis("given_basis", control.basis)
            number = len(inputs.names) + len(controls)
            controls.append(read_variable(raw, name, basis, dims, number))
        inputs = _broadcast(
            inputs._replace(names=(*inputs.names, *names), controls=tuple(controls))
        )
        if self._groups is None:
            return inputs
        check_alignment(others | {"groups": self._group_codes})
        sizes = {name: inputs.x.values.sizes[name] for name in dims}
        if further := [name for name in self._group_codes.dims if name not in sizes]:
            raise ValueError(
                f"groups must be the same in every cell, but varies along {listing(further)}. It "
                f"may only have the dimensions that are reduced: {listing(dims)}."
            )
        return inputs._replace(groups=self._group_codes.variable.set_dims(sizes).values.ravel())

    @cached_property
    def _group_codes(self) -> xr.DataArray:
        array, values = self.with_dims(self._groups, "groups")
        flat = as_column(array.compute(), "groups").values if values is None else values
        codes, labels = encode(flat, "groups")
        if len(labels) < 2:
            raise ValueError(
                f"groups has {plural(len(labels), 'label')}, but estimating a variance needs two."
            )
        return array.copy(data=codes.astype(np.int64).reshape(array.shape))


def is_frame(data: Any) -> bool:
    """Say whether this holds several named variables."""
    return isinstance(data, pd.DataFrame | Mapping)


def read_pair(arguments: MapArguments) -> MapInputs:
    """Read two variables, each of which has some of the dimensions to reduce."""
    given = {"x": arguments.x, "y": arguments.y, "weights": arguments.weights}
    given = {role: as_pandas(data) for role, data in given.items() if data is not None}
    if is_frame(given["y"]):
        raise TypeError("y must be one variable. To rank a frame's columns, pass the frame first.")
    aligner = _Aligner(arguments, given, given.values())
    raw = {role: aligner.with_dims(data, role) for role, data in given.items()}
    check_alignment({role: variable.array for role, variable in raw.items()})
    dims = _dims_to_reduce(aligner.dim, [(role, raw[role].array) for role in "xy"])

    x_name = Name(name_of(given["x"]) or "x", "x_basis" if arguments.bases is None else "bases")
    y_name = Name(name_of(given["y"]) or "y", "y_basis")
    arguments.check_bases([x_name.title, y_name.title])
    x = read_variable(raw["x"], x_name, arguments.basis_of(x_name.title, "x_basis"), dims, 0)
    y = read_variable(raw["y"], y_name, arguments.basis_of(y_name.title, "y_basis"), dims, 1)
    weights = aligner.read_weights(given.get("weights"))
    return aligner.with_controls(MapInputs(x, y, weights, dims, (x_name, y_name)))


def read_all_pairs(arguments: MapArguments) -> tuple[MapInputs, dict[Name, str]]:
    """Read every variable of a Dataset or DataFrame, against every other.

    A variable that cannot be used is read as all missing. The reasons for those are returned too.
    """
    if not is_frame(arguments.x):
        raise TypeError("Give two variables, or a Dataset or DataFrame for all of its pairs.")
    if arguments.y_basis not in (None, arguments.x_basis):
        raise TypeError(
            "y_basis= cannot be used for all pairs. Give the bases as bases= or x_basis=."
        )
    arguments.check_bases(list(columns_of(arguments.x)))
    columns, weights = split_weights(arguments.x, as_pandas(arguments.weights))
    columns = {key: c for key, c in columns.items() if key not in arguments.design_columns}
    if len(columns) < 2:
        raise ValueError(f"Pairs need two variables; got {listing(columns) or 'none'}.")
    with_records = (c for c in columns.values() if not _is_scalar_array(c))
    first_column = as_pandas(next(with_records, next(iter(columns.values()))))
    check_alignment({"x": first_column} | ({} if weights is None else {"weights": weights}))
    aligner = _Aligner(arguments, {"x": first_column}, [first_column])
    names = tuple(Name(title, "bases") for title in columns)
    raw = {name: aligner.with_dims(columns[name.title], str(name)) for name in names}
    arrays = _along_reduced(aligner.dim, [(str(name), own.array) for name, own in raw.items()])
    dims = _dims_to_reduce(aligner.dim, arrays)
    if all(array.chunks is None for _, array in arrays):
        size = math.prod(broadcast_sizes(dict(arrays)).values())
        # Each variable is held twice: as floats, and in the stack.
        remedy = "Use fewer variables, or chunk them with Dask"
        check_dense("Stacking the variables for all pairs", (2, len(names), size), remedy)

    variables, unusable = _read_columns(arguments, raw, dims)
    labels = pd.Index(list(columns), tupleize_cols=False)
    stack = xr.concat(xr.broadcast(*(v.values for v in variables)), PAIR_DIMS[0], coords="minimal")
    rules = np.array([variable.rule for variable in variables])

    def along(name: str) -> MapVariable:
        return MapVariable(
            stack.rename({PAIR_DIMS[0]: name}).assign_coords({name: labels}),
            xr.DataArray(rules, dims=name),
            xr.DataArray(np.arange(len(names)), dims=name),
            tuple(variable.curves[0] for variable in variables),
        )

    x, y = map(along, PAIR_DIMS)
    inputs = MapInputs(x, y, aligner.read_weights(weights), dims, names)
    return aligner.with_controls(inputs), unusable


def read_against_target(arguments: MapArguments) -> Iterator[tuple[Name, MapInputs | str]]:
    """Yield each column as x with the target as y, or else the reason why it cannot be used."""
    titles = list(columns_of(arguments.x))
    columns, weights = split_weights(arguments.x, as_pandas(arguments.weights))
    title, target = _take_target(arguments.x, columns, as_pandas(arguments.y))
    columns = {key: c for key, c in columns.items() if key not in arguments.design_columns}
    arguments.check_bases(titles if title in titles else [*titles, title])
    if not columns:
        raise ValueError(f"There is no column to rank beside the target {quote(title)}.")

    given = {"target": target, "frame": as_pandas(next(iter(columns.values())))}
    given |= {} if weights is None else {"weights": weights}
    aligner = _Aligner(arguments, given, [target, *columns.values(), weights])
    target = aligner.with_dims(target, "target")
    raw = {key: aligner.with_dims(column, quote(key)) for key, column in columns.items()}
    weights = aligner.read_weights(weights)
    for column in raw.values():
        arrays = {"target": target.array, "frame": column.array}
        check_alignment(arrays | ({"weights": weights[0]} if weights else {}))
    wanted = _dims_of_ranking(aligner.dim, target.array, [c.array for c in raw.values()])

    target_name = Name(title, "y_basis")
    y = read_variable(target, target_name, arguments.basis_of(title, "y_basis", "dtype"), wanted, 1)
    if y.values.chunks is None and not (y.values.count() and y.values.min() < y.values.max()):
        raise ValueError(f"The target {target_name} must vary, but it is constant or all missing.")
    for key, column in raw.items():
        name, basis = Name(key, "bases"), arguments.basis_of(key, "x_basis", "dtype")
        try:
            dims = _dims_to_reduce(wanted, [(str(name), column.array), ("The target", y.values)])
            x = read_variable(column, name, basis, dims, 0)
        except _UNUSABLE as error:
            yield name, str(error)
        else:
            yield name, aligner.with_controls(MapInputs(x, y, weights, dims, (name, target_name)))


class _LacksDimension(ValueError):
    """A variable does not run along the dimensions to reduce."""


# The errors for which a frame's column is passed over, in a ranking and among all pairs.
_UNUSABLE = TypeError, _LacksDimension


def _is_scalar_array(column: Any) -> bool:
    return isinstance(column, xr.DataArray) and not column.ndim


def _read_columns(
    arguments: MapArguments, raw: dict[Name, RawVariable], dims: list[Hashable]
) -> tuple[list[MapVariable], dict[Name, str]]:
    """Read the columns for all pairs, with NaN for the unusable ones. Raise unless two are left."""
    read: dict[Name, MapVariable] = {}
    errors: dict[Name, Exception] = {}
    for number, (name, column) in enumerate(raw.items()):
        basis = arguments.basis_of(name.title, "x_basis")
        try:
            _check_dims(str(name), column.array, dims)
            read[name] = read_variable(column, name, basis, dims, number)
        except _UNUSABLE as error:
            errors[name] = error
    if len(read) < 2:
        raise next(iter(errors.values()))
    usable = next(iter(read.values()))
    missing = xr.full_like(usable.values, np.nan) if errors else usable.values
    blank = usable._replace(values=missing, rule=xr.DataArray(int(Rule.BINS)), curves=(None,))
    return [read.get(name, blank) for name in raw], {name: str(e) for name, e in errors.items()}


def _take_target(data: Any, columns: dict[Hashable, Any], target: Any) -> tuple[Hashable, Any]:
    """Return the target's name and values, and remove it from `columns` if it is one of them."""
    if is_frame(target):
        raise TypeError("The target must be one column, or a column's name; got a whole frame.")
    if np.isscalar(target) or is_tuple_name(target, columns):
        if target in getattr(data, "coords", ()):
            return target, data[target]
        require_names([target], columns, "The target")
        return target, as_pandas(columns.pop(target))
    title = name_of(target)
    if title is not None and title in columns and _is_same(as_pandas(columns[title]), target):
        del columns[title]
    return "target" if title is None else title, target


def _is_same(column: Any, target: Any) -> bool:
    """Compare values, without computing lazy ones."""
    if any(getattr(data, "chunks", None) is not None for data in (column, target)):
        keys = [getattr(getattr(data, "data", None), "name", None) for data in (column, target)]
        return keys[0] == keys[1]
    first, second = (pd.Series(as_column(data, "target").values) for data in (column, target))
    return bool(first.equals(second))


def _chosen_dims(dim: Dims, default: list[Hashable]) -> list[Hashable]:
    return default if dim is None or dim is Ellipsis else list(dict.fromkeys(as_list(dim)))


def _along_reduced(
    dim: Dims, arrays: list[tuple[str, xr.DataArray]]
) -> list[tuple[str, xr.DataArray]]:
    """Return the arrays that have a dimension to reduce, or all of them if none has."""
    dims = _chosen_dims(dim, [name for _, array in arrays for name in array.dims])
    return [(role, array) for role, array in arrays if set(dims) & set(array.dims)] or arrays


def _check_dims(role: str, array: xr.DataArray, dims: list[Hashable]) -> None:
    if set(dims).isdisjoint(array.dims):
        lacking = f"{listing(dims)} to reduce over" if dims else "one that all the others have"
        advice = "" if dims else " Name the dimension to reduce over with dim=."
        raise _LacksDimension(
            f"{role} has the dimensions {array.dims}, and lacks {lacking}.{advice}"
        )


def _dims_to_reduce(dim: Dims, arrays: list[tuple[str, xr.DataArray]]) -> list[Hashable]:
    all_dims = [array.dims for _, array in arrays]
    dims = _chosen_dims(dim, [name for name in all_dims[0] if all(name in d for d in all_dims)])
    absent = [name for name in dims if not any(name in own for own in all_dims)]
    for role, array in arrays:
        _check_dims(role, array, absent or dims)
        if any(array.sizes.get(name) == 0 for name in dims):
            raise ValueError(f"{role} is empty along {listing(dims)}.")
        check_free_names(role, array, dims, _RESULTS)
    # Permutations run along the first, which must be one that both variables vary along.
    return sorted(dims, key=lambda name: any(name not in own for own in all_dims))


def _dims_of_ranking(
    dim: Dims, target: xr.DataArray, columns: list[xr.DataArray]
) -> list[Hashable]:
    """Return the dimensions to reduce: by default, those of the target that any column has."""
    in_frame = list(dict.fromkeys(name for column in columns for name in column.dims))
    dims = _chosen_dims(dim, [name for name in target.dims if name in in_frame])
    if set(dims).isdisjoint(target.dims) or not set(dims) <= {*in_frame, *target.dims}:
        raise ValueError(
            f"The target has the dimensions {target.dims} and the frame has {tuple(in_frame)}, "
            f"so they do not share {listing(dims) or 'any'} to reduce over."
        )
    if any(target.sizes.get(name) == 0 for name in dims):
        raise ValueError(f"The target is empty along {listing(dims)}.")
    for array in (target, *columns):
        check_free_names("The frame or target", array, dims, _RANKING_RESULTS)
    return dims


def check_free_names(
    role: str, array: xr.DataArray, dims: list[Hashable], reserved: tuple[str, ...]
) -> None:
    """Raise if a dimension or coordinate that the result keeps has a `reserved` name."""
    kept = {name for name, c in array.coords.items() if not set(c.dims) & set(dims)}
    if clash := set(reserved) & {*array.dims, *kept} - set(dims):
        raise ValueError(
            f"{role} has {listing(clash)}, which results use as a name of their own. Rename it."
        )


def _broadcast(inputs: MapInputs) -> MapInputs:
    """Give every array all the dimensions to reduce, as a view."""
    x, y, weights, dims, names, controls, _ = inputs
    sizes = {name: (dict(x.values.sizes) | dict(y.values.sizes))[name] for name in dims}

    def expand(array: xr.DataArray) -> xr.DataArray:
        array = array.expand_dims({name: n for name, n in sizes.items() if name not in array.dims})
        return array if array.chunks is None else array.chunk(dict.fromkeys(dims, -1))

    x, y, *rest = (v._replace(values=expand(v.values)) for v in (x, y, *controls))
    return MapInputs(x, y, [expand(array) for array in weights], dims, names, tuple(rest))
