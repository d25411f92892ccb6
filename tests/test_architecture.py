"""Packages meet through declared interfaces. import-linter checks their layers and cycles."""

import ast
from collections import defaultdict

from tests.support import ROOT

OF_NAMED_TUPLES = {"_replace", "_asdict", "_fields"}


def private_attributes(source):
    """The underscored attributes that code defines, and those that it uses on other objects."""
    defined, used = set(), []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ClassDef):
            for member in node.body:
                targets = [member, getattr(member, "target", None), *getattr(member, "targets", ())]
                defined |= {getattr(t, "name", None) or getattr(t, "id", None) for t in targets}
        elif isinstance(node, ast.Attribute) and node.attr[0] == "_" and node.attr[1] != "_":
            if getattr(node.value, "id", None) not in ("self", "cls"):
                used.append(node.attr)
            elif isinstance(node.ctx, ast.Store):
                defined.add(node.attr)
    return defined, used


def crossings(sources):
    defined, used = defaultdict(set), defaultdict(list)
    for package, source in sources:
        names, uses = private_attributes(source)
        defined[package] |= names
        used[package] += uses
    ours = set().union(*defined.values()) - OF_NAMED_TUPLES
    return [(p, name) for p, names in used.items() for name in names if name in ours - defined[p]]


def test_no_package_uses_the_underscored_attributes_of_another():
    folder = ROOT / "modalprob"
    files = folder.rglob("*.py")
    assert crossings((f.relative_to(folder).parts[0], f.read_text("utf-8")) for f in files) == []


def test_a_crossing_is_found():
    sources = [("a", "class A:\n    _x: int\nA()._x"), ("b", "a._x; a._replace()")]
    assert crossings(sources) == [("b", "_x")]


def test_a_class_name_has_one_meaning():
    homes = defaultdict(list)
    for file in (ROOT / "modalprob").rglob("*.py"):
        for node in ast.parse(file.read_text("utf-8")).body:
            if isinstance(node, ast.ClassDef):
                homes[node.name].append(file.name)
    # That name was released in both mp.local and mp.gaussian, for the same quantity.
    assert {name for name, files in homes.items() if len(files) > 1} == {"CommonInformation"}
