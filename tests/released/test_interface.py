"""Calls that worked with a release still work.

``interface.txt`` lists what has been released. To record a new release, run

    python tests/released/test_interface.py > tests/released/interface.txt
"""

import inspect
from importlib import import_module
from inspect import Parameter, Signature
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import modalprob as mp

SUBPACKAGES = ["bases", "datasets", "gaussian", "learn", "local", "models", "uncertainty"]
OPERATORS = {"__add__", "__radd__", "__enter__", "__exit__"}
# Users call these classes. Other constructors are internal.
CONSTRUCTED = {
    *("Bins", "Linear", "Periodic", "SideInformation", "Spline"),
    *("ACERegressor", "ManyModesEncoder", "ModalEncoder", "Recommender"),
    "set_options",
}
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def signature(function, skip=0):
    parameters = list(inspect.signature(function).parameters.values())[skip:]
    return Signature([p.replace(annotation=p.empty) for p in parameters])


def members(path, cls, foreign):
    names = {
        name
        for base in cls.__mro__
        if foreign or base.__module__.startswith("modalprob.")
        for name in [*vars(base), *inspect.get_annotations(base)]
        if not name.startswith("_") or name in OPERATORS
    }
    for name in names:
        member = inspect.getattr_static(cls, name, None)
        if name in OPERATORS:
            yield f"{path}.{name}", ("operator", None)
        elif isinstance(member, staticmethod | classmethod):
            yield f"{path}.{name}", ("function", signature(getattr(cls, name)))
        elif inspect.isfunction(member):
            yield f"{path}.{name}", ("method", signature(member, skip=1))
        else:
            yield f"{path}.{name}", ("attribute", None)


def accessors():
    x, y = np.random.default_rng(0).integers(3, size=(2, 200))
    columns = {"x": x, "y": y, "z": x + y}
    return {
        "modalprob.Modes.plot": mp.decompose(mp.datasets.caith()).plot,
        "modalprob.CCA.plot": mp.cca(*mp.datasets.linnerud()).plot,
        "modalprob.ManyModes.plot": mp.decompose_many(columns).plot,
        "modalprob.PairModes.plot": mp.decompose_many(columns, method="pairs").plot,
        "modalprob.Layers.plot": mp.decompose(mp.datasets.mobility(), by="country").plot,
        "modalprob.ACE.plot": mp.ace(mp.datasets.airquality(), "Temp").plot,
        "xarray.DataArray.modal": xr.DataArray().modal,
        "xarray.Dataset.modal": xr.Dataset().modal,
    }


def interface(foreign=False):
    """The kind and signature of each name; with `foreign`, of other libraries' members too."""
    found = {}
    for module in [mp, *(import_module(f"modalprob.{name}") for name in SUBPACKAGES)]:
        for name in module.__all__:
            path, thing = f"{module.__name__}.{name}", getattr(module, name)
            if inspect.isclass(thing):
                found[path] = "class", signature(thing) if name in CONSTRUCTED else None
                found.update(members(path, thing, foreign))
            elif callable(thing):
                found[path] = "function", signature(thing)
            else:
                found[path] = "module" if inspect.ismodule(thing) else "attribute", None
    for path, accessor in accessors().items():
        found.update(members(path, type(accessor), foreign))
    return found


def as_lines(found):
    return [f"{path}: {kind}{call or ''}" for path, (kind, call) in sorted(found.items())]


def from_lines(lines):
    found = {}
    for line in lines:
        path, rest = line.split(": ", 1)
        kind, bracket, parameters = rest.partition("(")
        found[path] = kind, signature(eval(f"lambda {parameters[:-1]}: 0")) if bracket else None
    return found


def keeps_parameter(old, position, call):
    """Whether `call` takes the argument in every way that `old` did, with the same default."""
    parameters = list(call.parameters.values())
    if old.kind is old.VAR_KEYWORD:
        return any(p.kind is old.kind for p in parameters)
    if old.kind is old.KEYWORD_ONLY:
        new = call.parameters.get(old.name)
    else:
        new = parameters[position] if position < len(parameters) else None
    if new is None or old.kind is old.VAR_POSITIONAL:
        return new is not None and new.kind is old.kind
    return (
        new.kind in (old.kind, new.POSITIONAL_OR_KEYWORD)
        and (new.name == old.name or old.kind is old.POSITIONAL_ONLY)
        and (old.default is old.empty or new.default == old.default)
    )


def keeps_call(old, new):
    if old is None or new is None:
        return old is None
    required = [
        [p for p in call.parameters.values() if p.default is p.empty and p.kind not in VARIADIC]
        for call in (old, new)
    ]
    return {p.name for p in required[1]} <= {p.name for p in required[0]} and all(
        keeps_parameter(p, position, new) for position, p in enumerate(old.parameters.values())
    )


def breaks(released, current):
    """Describe each released thing that a caller can no longer use as before."""
    found = []
    for path, (kind, call) in released.items():
        new_kind, new_call = current.get(path, ("nothing", None))
        if new_kind != kind or not keeps_call(call, new_call):
            found.append(f"{path} was {kind}{call or ''} and is {new_kind}{new_call or ''}")
    return found


def test_the_released_interface_is_kept():
    lines = Path(__file__).with_name("interface.txt").read_text("utf-8").splitlines()
    assert lines
    broken = breaks(from_lines(lines), interface(foreign=True))
    assert not broken, "\n".join(broken)


@pytest.mark.parametrize("name", SUBPACKAGES)
def test_subpackages_import_by_path(name):
    assert import_module(f"modalprob.{name}") is getattr(mp, name)


def test_names_import_from_subpackages():
    import modalprob.bases
    from modalprob.gaussian import Covariance

    assert modalprob.bases.Bins is mp.bases.Bins
    assert Covariance is mp.gaussian.Covariance


@pytest.mark.parametrize(
    ("line", "is_broken"),
    [
        pytest.param("f: function(x, y, *, n=1)", False, id="unchanged"),
        pytest.param("f: function(x, y, *, new=0, n=1)", False, id="new option"),
        pytest.param("f: function(x, y=None, *, n=1)", False, id="made optional"),
        pytest.param("g: function(x, y, *, n=1)", True, id="name removed"),
        pytest.param("f: function(x, z, *, n=1)", True, id="argument renamed"),
        pytest.param("f: function(x, y, *, m=1)", True, id="option renamed"),
        pytest.param("f: function(x, y, *, n=2)", True, id="default changed"),
        pytest.param("f: function(x, y, *, n)", True, id="default removed"),
        pytest.param("f: function(y, x, *, n=1)", True, id="reordered"),
        pytest.param("f: function(x, *, y, n=1)", True, id="made keyword-only"),
        pytest.param("f: function(x, /, y, *, n=1)", True, id="made positional-only"),
        pytest.param("f: function(x, y, *, new, n=1)", True, id="new required argument"),
        pytest.param("f: attribute", True, id="no longer callable"),
    ],
)
def test_the_check_tells_growth_from_breakage(line, is_broken):
    released = from_lines(["f: function(x, y, *, n=1)"])
    assert bool(breaks(released, from_lines([line, "added: attribute"]))) == is_broken


if __name__ == "__main__":
    print(*as_lines(interface()), sep="\n")
