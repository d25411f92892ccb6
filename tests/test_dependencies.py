"""What the source imports is declared, and public."""

import ast
import re
import sys
import tomllib

import pytest

from tests.support import ROOT

SOURCES = sorted(path for top in ("modalprob", "kernels") for path in (ROOT / top).rglob("*.py"))
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
OURS = {"modalprob", "modalprob_kernels"}


def import_names(requirements):
    names = {re.match(r"[\w.-]+", requirement)[0] for requirement in requirements}
    return {"sklearn" if name == "scikit-learn" else name for name in names}


def imports(node, *, in_functions):
    """Yield the dotted name of everything that is imported from another package."""
    if isinstance(node, ast.Import):
        names = [alias.name for alias in node.names]
    elif isinstance(node, ast.ImportFrom) and node.level == 0:
        names = [f"{node.module}.{alias.name}" for alias in node.names]
    else:
        names = []
    yield from (name for name in names if name.partition(".")[0] not in OURS)
    is_for_types = isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
    if in_functions or not (isinstance(node, ast.FunctionDef) or is_for_types):
        for child in ast.iter_child_nodes(node):
            yield from imports(child, in_functions=in_functions)


def all_imports(*, in_functions):
    return [
        (path.relative_to(ROOT).as_posix(), name)
        for path in SOURCES
        for name in imports(ast.parse(path.read_text("utf-8")), in_functions=in_functions)
    ]


@pytest.mark.parametrize("in_functions", [False, True])
def test_every_import_is_declared(in_functions):
    declared = import_names(PROJECT["dependencies"]) | sys.stdlib_module_names
    if in_functions:  # only there, and for types, can a package be optional
        extras = PROJECT["optional-dependencies"]
        declared |= import_names([*extras["dask"], *extras["test"]])
    found = all_imports(in_functions=in_functions)
    assert ("kernels/modalprob_kernels/jit.py", "numba") in found
    assert [(file, name) for file, name in found if name.partition(".")[0] not in declared] == []


def test_no_private_name_of_another_package_is_imported():
    found = all_imports(in_functions=True)
    assert [(file, name) for file, name in found if re.search(r"(^|\.)_(?!_)", name)] == []
