"""Read ``data=``: the records of a fit that does not have them, in the fit's own bases."""

from collections.abc import Hashable, Sequence
from typing import Any

from ..core.containers import as_known, is_chunked
from ..fit.controls import raw_columns_of
from ..fit.pipeline import Fit
from ..fit.sides import Side
from ..inputs import again
from ..inputs.controls import named_controls
from ..inputs.frames import columns_of, frame_inputs, read_frame, require_names
from ..inputs.pairs import pair_inputs, read_pair
from ..inputs.records import ChunkedRecords
from ..inputs.variables import Input, Missing
from ..methods.cca.fit import CCAFit
from ..methods.many.fit import FrameFit
from ..methods.pair.fit import ModesFit
from .design import Sampling


def as_data(data: Any) -> Any:
    """Make a tuple of a list of two columns."""
    is_pair = isinstance(data, list) and len(data) == 2 and not isinstance(data[0], list)
    return tuple(data) if is_pair else as_known(data)


def is_table(data: Any, fit: ModesFit) -> bool:
    """Tell a table from records, which are a tuple or have the variables' names."""
    if isinstance(data, tuple) or fit.controls or any(side.curves for side in fit.sides):
        return False
    names = getattr(data, "column_names", getattr(data, "columns", None))
    names = getattr(data, "variables", data if isinstance(data, dict) else names)
    return names is None or set(fit.dims).isdisjoint(map(str, names))


def with_columns_named(sampling: Sampling, data: Any) -> Sampling:
    """Take the columns that ``weights=``, ``groups=`` and ``strata=`` name."""
    given = sampling._replace(block=None)._asdict()
    names = {role: name for role, name in given.items() if isinstance(name, str | int)}
    if not names or isinstance(data, tuple):
        return sampling
    columns = columns_of(data)
    if not hasattr(data, "coords"):  # which may be named too
        for role, name in names.items():
            require_names([name], columns, f"{role}=")
    return sampling._replace(**{k: columns[v] for k, v in names.items() if v in columns})


def read_again(what: str, fit: Fit[Any], data: Any, sampling: Sampling) -> Any:
    """Read the records. Those in Dask are followed by their groups and strata."""
    if isinstance(fit, CCAFit):
        return _read_fields(what, fit, data, sampling)
    sides: list[Side] = list(fit.sides)
    if isinstance(fit, FrameFit):
        columns = columns_of(data)
        require_names(fit.names, columns, "The fit")
        supplementary = getattr(fit.recipe, "supplementary", ())
        inputs = frame_inputs({name: columns[name] for name in fit.names}, None, supplementary)
    else:
        x, y, controls = _pair_and_controls(fit, data)
        inputs = pair_inputs(x, y, allows_curves=True)
        if fit.controls is not None:
            inputs += named_controls(controls, None, ()).values()
            sides += fit.controls.effects[0]
    quiet: Any = {"warns_of_gaps": False, "warns_of_totals": False}
    inputs = [
        given._replace(basis=again.basis_like(side.alphabet, side.curves), **quiet)
        for given, side in zip(inputs, sides, strict=True)
    ]
    missing = again.missing_like([side.alphabet for side in sides])
    if isinstance(fit, FrameFit):
        return read_frame(inputs + _design_inputs(inputs, sampling), sampling.weights, missing)
    return as_fitted(fit, read_pair_with_design(inputs, sampling, missing))


def as_fitted(fit: Fit[Any], records: Any) -> Any:
    """Give a pair the labels of its fit."""
    return again.in_alphabets(records, fit.alphabets) if isinstance(fit, ModesFit) else records


def read_pair_with_design(inputs: list[Input], sampling: Sampling, missing: Missing) -> Any:
    """Read x, y and any controls. Those in Dask are followed by their groups and strata."""
    return read_pair(inputs + _design_inputs(inputs, sampling), sampling.weights, missing)


def _read_fields(what: str, fit: CCAFit, data: Any, sampling: Sampling) -> Any:
    x, y, controls = _pair_and_controls(fit, data)
    columns = None if fit.controls is None else raw_columns_of(controls, fit.controls.variables)
    samples = again.read_samples_like(x, y, [side.field.grid for side in fit.sides], columns)
    if isinstance(samples, ChunkedRecords) and set(sampling.given) - {"block"}:
        raise ValueError(samples.too_large_to_load(f"With {sampling.given[0]}=, {what.lower()}"))
    return samples


def _pair_and_controls(fit: Fit[Any], data: Any) -> tuple[Any, Any, dict[Hashable, Any]]:
    if isinstance(fit, ModesFit) and not isinstance(data, tuple):
        columns = {str(name): column for name, column in columns_of(data).items()}
        require_names(fit.dims, columns, "The fit")
        x, y = (columns[name] for name in fit.dims)
        given = {name: columns[str(name)] for name in fit.recipe.given if str(name) in columns}
        data = (x, y, given) if given else (x, y)
    lengths = (2,) if fit.controls is None else (2, 3)
    if not (isinstance(data, tuple | list) and len(data) in lengths):
        expected = "the pair (x, y)" if fit.controls is None else "(x, y, given)"
        raise TypeError(f"data= must be {expected}; got a {type(data).__name__}.")
    x, y, *rest = data
    if fit.controls is None:
        return x, y, {}
    return x, y, fit.controls.values_in(rest[0] if rest else None, x, y)


def _design_inputs(inputs: Sequence[Input], sampling: Sampling) -> list[Input]:
    """Describe groups and strata as further variables, if they must be cut into chunks too."""
    if not is_chunked(sampling.weights, *(given.data for given in inputs)):
        return []
    return [
        Input(getattr(sampling, role), role, role, optional=True, warns_of_totals=False)
        for role in sampling.labels
    ]
