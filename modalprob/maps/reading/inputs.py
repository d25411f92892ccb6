"""Line up the variables of a map: two of them, all pairs of a frame, or a frame and a target."""

import math
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ...core.arguments import as_list
from ...core.containers import as_pandas, index_of_records
from ...core.messages import listing, quote
from ...core.options import check_dense
from ...inputs.columns import as_column, name_of
from ...inputs.controls import coordinate_named, named_controls
from ...inputs.features import Dims
from ...inputs.frames import columns_of, require_names, split_weights
from ...inputs.layout import broadcast_sizes, check_alignment
from .rules import Choice, read_basis
from .variables import MapVariable, Name, RawVariable, read_variable, read_weights

PAIR_DIMS = "variable", "variable_2"
_RESULTS = ("mode", "sigma", "information", "n", "p_value", "noise_floor", "block", PAIR_DIMS[1])
_RANKING_RESULTS = ("score", PAIR_DIMS[0])


class BasisArguments(NamedTuple):
    """The arguments ``x_basis``, ``y_basis`` and ``bases``, as given."""

    x: Any
    y: Any
    by_column: Any

    def of_column(self, name: Hashable, default: str | None = None) -> Choice:
        """Return the basis of x, or of one of a frame's columns."""
        return read_basis("x_basis", self.x) or self._from_bases(name) or default

    def of_y(self, name: Hashable, default: str | None = None) -> Choice:
        """Return the basis of y, or of the target."""
        return read_basis("y_basis", self.y) or self._from_bases(name) or default

    def _from_bases(self, name: Hashable) -> Choice:
        basis = self.by_column.get(name) if isinstance(self.by_column, Mapping) else self.by_column
        return read_basis("bases", basis)

    def check_names(self, names: list[Hashable]) -> None:
        """Refuse names that no variable has, and two arguments for the same variables."""
        if self.x is not None and self.by_column is not None:
            raise TypeError("Give bases= or x_basis=, not both.")
        if isinstance(self.by_column, Mapping):
            require_names(self.by_column, names, "bases=")


class MapInputs(NamedTuple):
    """Two aligned variables, any weights and controls, and the dimensions to reduce.

    The controls come last among the `names`.
    """

    x: MapVariable
    y: MapVariable
    weights: list[xr.DataArray]
    dims: list[Hashable]
    names: tuple[Name, ...]
    controls: tuple[MapVariable, ...] = ()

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


class ControlArguments:
    """The arguments ``given`` and ``given_basis``. Text may name a column of the frame x."""

    def __init__(self, given: Any, basis: Any, x: Any, y: Any) -> None:
        holders = [x, y, *(x.values() if isinstance(x, dict) else ())]
        names = given if isinstance(given, list | tuple) else [given]
        self._columns: list[Hashable] = []
        if is_frame(x) and names and all(isinstance(name, str) for name in names):
            self._columns = [name for name in names if name in list(columns_of(x))]
        if self._columns:
            given = {
                name: x[name] if name in self._columns else coordinate_named(name, holders, "given")
                for name in names
            }
        self._inputs = named_controls(as_pandas(given), basis, holders)

    def check_pairing(self, columns: dict[str, Any]) -> None:
        """Require the lengths and indexes of columns that are no DataArrays to agree with ours."""
        check_alignment(columns | {c.role: as_pandas(c.data) for c in self._inputs.values()})

    def leave_out_of(self, columns: dict[Hashable, Any]) -> None:
        """Remove the columns that were named as controls."""
        for name in self._columns:
            columns.pop(name, None)

    def add_to(self, inputs: MapInputs, template: xr.DataArray | None, dim: Dims) -> MapInputs:
        """Return the inputs with the controls, and all of them broadcast."""
        dims, names = inputs.dims, [Name(title, "given_basis") for title in self._inputs]
        controls: list[MapVariable] = []
        for name, control in zip(names, self._inputs.values(), strict=True):
            source = _as_source(control.data, control.role, template, dim)
            others = dict(zip(("x", "y", "weights"), inputs.arrays, strict=False))
            check_alignment(others | {control.role: source.array})
            if set(dims).isdisjoint(source.array.dims):
                raise ValueError(
                    f"The control {name} has the dimensions {source.array.dims}, so it does not "
                    f"vary along {listing(dims)}."
                )
            check_free_names(f"The control {name}", source.array, dims, _RESULTS)
            basis = read_basis("given_basis", control.basis)
            number = len(inputs.names) + len(controls)
            controls.append(read_variable(source, name, basis, dims, number))
        return _broadcast(inputs._replace(names=(*inputs.names, *names), controls=tuple(controls)))


def is_frame(data: Any) -> bool:
    """Say whether this holds several named variables."""
    return isinstance(data, pd.DataFrame | Mapping)


def read_pair(
    x: Any, y: Any, weights: Any, dim: Dims, bases: BasisArguments, controls: ControlArguments
) -> MapInputs:
    """Read two variables, each of which has some of the dimensions to reduce."""
    given = {
        role: as_pandas(data)
        for role, data in {"x": x, "y": y, "weights": weights}.items()
        if data is not None
    }
    if is_frame(given["y"]):
        raise TypeError("y must be one variable. To rank a frame's columns, pass the frame first.")
    template = _first_array(given.values())
    if template is None:
        controls.check_pairing(given)
        dim = dim or "record"
    sources = {role: _as_source(data, role, template, dim) for role, data in given.items()}
    check_alignment({role: source.array for role, source in sources.items()})
    dims = _dims_to_reduce(dim, [(role, sources[role].array) for role in "xy"])

    x_option = "x_basis" if bases.by_column is None else "bases"
    x_name = Name(name_of(given["x"]) or "x", x_option)
    y_name = Name(name_of(given["y"]) or "y", "y_basis")
    bases.check_names([x_name.title, y_name.title])
    first = read_variable(sources["x"], x_name, bases.of_column(x_name.title), dims, 0)
    second = read_variable(sources["y"], y_name, bases.of_y(y_name.title), dims, 1)
    weights = _read_weights(given.get("weights"), template, dim)
    return controls.add_to(MapInputs(first, second, weights, dims, (x_name, y_name)), template, dim)


def read_all_pairs(
    data: Any, weights: Any, dim: Dims, bases: BasisArguments, controls: ControlArguments
) -> MapInputs:
    """Read every variable of a Dataset or DataFrame, against every other."""
    if not is_frame(data):
        raise TypeError("Give two variables, or a Dataset or DataFrame for all of its pairs.")
    if bases.y not in (None, bases.x):
        raise TypeError("For all pairs, bases= or x_basis= gives the bases, and not y_basis=.")
    bases.check_names(list(columns_of(data)))
    columns, weights = split_weights(data, as_pandas(weights))
    controls.leave_out_of(columns)
    if len(columns) < 2:
        raise ValueError(f"Pairs need two variables; got {listing(columns) or 'none'}.")
    first_column = as_pandas(next(iter(columns.values())))
    check_alignment({"x": first_column} | ({} if weights is None else {"weights": weights}))
    template = _first_array([first_column])
    if template is None:
        controls.check_pairing({"x": first_column})
        dim = dim or "record"
    names = tuple(Name(title, "bases") for title in columns)
    sources = [_as_source(columns[name.title], str(name), template, dim) for name in names]
    arrays = [(str(name), source.array) for name, source in zip(names, sources, strict=True)]
    dims = _dims_to_reduce(dim, arrays)
    if all(array.chunks is None for _, array in arrays):
        size = math.prod(broadcast_sizes(dict(arrays)).values())
        # Each variable is held twice: as floats, and in the stack.
        remedy = "Use fewer variables, or chunk them with Dask"
        check_dense("Stacking the variables for all pairs", (2, len(names), size), remedy)

    variables = [
        read_variable(source, name, bases.of_column(name.title), dims, number)
        for number, (source, name) in enumerate(zip(sources, names, strict=True))
    ]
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

    weights = _read_weights(weights, template, dim)
    inputs = MapInputs(along(PAIR_DIMS[0]), along(PAIR_DIMS[1]), weights, dims, names)
    return controls.add_to(inputs, template, dim)


def read_against_target(
    data: Any,
    target: Any,
    weights: Any,
    dim: Dims,
    bases: BasisArguments,
    controls: ControlArguments,
) -> Iterator[tuple[Name, MapInputs | str]]:
    """Yield each column as x, with the target as y; or else what is wrong with the column."""
    titles, target = list(columns_of(data)), as_pandas(target)
    columns, weights = split_weights(data, as_pandas(weights))
    title, target = _take_target(data, columns, target)
    controls.leave_out_of(columns)
    bases.check_names(titles if title in titles else [*titles, title])
    if not columns:
        raise ValueError(f"There is no column to rank beside the target {quote(title)}.")

    given = {"target": target, "frame": as_pandas(next(iter(columns.values())))}
    given |= {} if weights is None else {"weights": weights}
    template = _first_array([target, *columns.values(), weights])
    if template is None:
        controls.check_pairing(given)
        dim = dim or "record"
    source = _as_source(target, "target", template, dim)
    sources = {key: _as_source(c, quote(key), template, dim) for key, c in columns.items()}
    weights = _read_weights(weights, template, dim)
    for other in sources.values():
        arrays = {"target": source.array, "frame": other.array}
        check_alignment(arrays | ({"weights": weights[0]} if weights else {}))
    wanted = _dims_of_ranking(dim, source.array, [other.array for other in sources.values()])

    target_name = Name(title, "y_basis")
    y = read_variable(source, target_name, bases.of_y(title, "dtype"), wanted, 1)
    if y.values.chunks is None and not (y.values.count() and y.values.min() < y.values.max()):
        raise ValueError(f"The target {target_name} must vary, but it is constant or all missing.")
    for key, other in sources.items():
        name, basis = Name(key, "bases"), bases.of_column(key, "dtype")
        try:
            dims = _dims_to_reduce(wanted, [(str(name), other.array), ("The target", y.values)])
            x = read_variable(other, name, basis, dims, 0)
        except (TypeError, _LacksDimension) as error:
            yield name, str(error)
        else:
            inputs = MapInputs(x, y, weights, dims, (name, target_name))
            yield name, controls.add_to(inputs, template, dim)


class _LacksDimension(ValueError):
    """A variable does not run along the dimensions to reduce."""


def _take_target(data: Any, columns: dict[Hashable, Any], target: Any) -> tuple[Hashable, Any]:
    """Return the target's name and values, and remove it from `columns` if it is one of them."""
    if is_frame(target):
        raise TypeError("The target must be one column, or a column's name; got a whole frame.")
    is_tuple_name = isinstance(target, tuple) and target in columns
    if np.isscalar(target) or is_tuple_name:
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


def _first_array(inputs: Any) -> xr.DataArray | None:
    return next((data for data in inputs if isinstance(data, xr.DataArray) and data.ndim), None)


def _as_source(data: Any, role: str, template: xr.DataArray | None, dim: Dims) -> RawVariable:
    """Give a lone series the dimension that it must run along."""
    data = as_pandas(data)
    if isinstance(data, xr.DataArray):  # such as the mode that scores were selected at
        scalars = [name for name, c in data.coords.items() if name in _RESULTS and not c.ndim]
        return RawVariable(data.drop_vars(scalars))
    values, shape = as_column(data, role)
    name = dim if dim is not None or template is None or template.ndim != 1 else template.dims[0]
    if len(shape) != 1 or not isinstance(name, str):
        raise TypeError(
            f"{role} must be a DataArray, or one series along a single dim=; it has shape {shape}."
        )
    index = index_of_records(data)
    coords = None if index is None or template is None else {name: index}
    if isinstance(values, np.ndarray) and values.dtype.kind in "iufb":
        return RawVariable(xr.DataArray(values, coords, [name]))
    if isinstance(values, pd.MultiIndex):
        values = values.to_numpy()
    return RawVariable(xr.DataArray(np.broadcast_to(0.0, shape), coords, [name]), values)


def _read_weights(weights: Any, template: xr.DataArray | None, dim: Dims) -> list[xr.DataArray]:
    if weights is None:
        return []
    return [read_weights(_as_source(weights, "weights", template, dim), weights)]


def _dims_to_reduce(dim: Dims, arrays: list[tuple[str, xr.DataArray]]) -> list[Hashable]:
    all_dims = [array.dims for _, array in arrays]
    if dim is None or dim is Ellipsis:
        dims = [name for name in all_dims[0] if all(name in own for own in all_dims)]
    else:
        dims = list(dict.fromkeys(as_list(dim)))
    absent = [name for name in dims if not any(name in own for own in all_dims)]
    for role, array in arrays:
        if absent or not set(dims) & set(array.dims):
            raise _LacksDimension(
                f"{role} has the dimensions {array.dims}, and lacks "
                f"{listing(absent or dims) or 'any that the others have'} to reduce over."
            )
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
    if dim is None or dim is Ellipsis:
        dims = [name for name in target.dims if name in in_frame]
    else:
        dims = list(dict.fromkeys(as_list(dim)))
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
    """Refuse dimensions and coordinates that would meet a result of the same name."""
    kept = {name for name, c in array.coords.items() if not set(c.dims) & set(dims)}
    if clash := set(reserved) & {*array.dims, *kept} - set(dims):
        raise ValueError(f"{role} has {listing(clash)}, which results use. Rename it.")


def _broadcast(inputs: MapInputs) -> MapInputs:
    """Give every array all the dimensions to reduce, as a view."""
    x, y, weights, dims, names, controls = inputs
    sizes = {name: (dict(x.values.sizes) | dict(y.values.sizes))[name] for name in dims}

    def expand(array: xr.DataArray) -> xr.DataArray:
        array = array.expand_dims({name: n for name, n in sizes.items() if name not in array.dims})
        return array if array.chunks is None else array.chunk(dict.fromkeys(dims, -1))

    x, y, *rest = (v._replace(values=expand(v.values)) for v in (x, y, *controls))
    return MapInputs(x, y, [expand(array) for array in weights], dims, names, tuple(rest))
