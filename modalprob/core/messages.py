"""Warnings, and the wording that errors share."""

import sys
import warnings
from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from itertools import islice
from types import FrameType
from typing import Any, NamedTuple, ParamSpec, TypeVar

import numpy as np


class ModalprobWarning(UserWarning):
    """Base class of the library's warnings."""


class DataWarning(ModalprobWarning):
    """The input looks like a mistake, but could be meant."""


class ConvergenceWarning(ModalprobWarning):
    """An iteration stopped before it reached its tolerance."""


class DegenerateModesWarning(ModalprobWarning):
    """The top modes describe a few rare labels or unconnected groups, not the bulk of the data."""


class ApproximationWarning(ModalprobWarning):
    """An approximation is used where it does not hold."""


class _Finding(NamedTuple):
    """A warning that waits for the end of its call. `source` is the line of code that found it."""

    message: str
    category: type[Warning]
    subjects: tuple[str, ...]
    source: Hashable

    @property
    def text(self) -> str:
        return ": ".join([*self.subjects, self.message])


P = ParamSpec("P")
T = TypeVar("T")

_MOST_FINDINGS, _MOST_SUBJECTS = 12, 3
_findings: ContextVar[list[_Finding] | None] = ContextVar("findings", default=None)
_subjects: ContextVar[tuple[str, ...]] = ContextVar("subjects", default=())


def warns_once(function: Callable[P, T]) -> Callable[P, T]:
    """Gather all that a call finds doubtful into one warning, with a line for each finding."""

    @wraps(function)
    def gathering(*args: P.args, **kwargs: P.kwargs) -> T:
        if _findings.get() is not None:  # an outer call gathers
            return function(*args, **kwargs)
        found: list[_Finding] = []
        try:
            with _setting(_findings, found):
                return function(*args, **kwargs)
        finally:
            _warn_of_all(found)

    return gathering


def quietly() -> AbstractContextManager[None]:
    """Drop the findings of a side calculation, which the user did not ask for."""
    return _setting(_findings, [])


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Begin the warnings and errors of one part of a call with the part that they concern."""
    try:
        with _setting(_subjects, (*_subjects.get(), subject)):
            yield
    except ValueError as error:
        raise ValueError(f"{subject}: {error}") from None


def warn(message: str, category: type[Warning]) -> None:
    """Warn, pointing at the first caller outside this library. See also `warns_once`."""
    caller = sys._getframe(1)
    finding = _Finding(message, category, _subjects.get(), (caller.f_code, caller.f_lineno))
    if (found := _findings.get()) is None:
        _warn_of_all([finding])
    else:
        found.append(finding)


@contextmanager
def _setting(variable: ContextVar[Any], value: Any) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def _warn_of_all(found: list[_Finding]) -> None:
    if not (found := _not_ignored(found)):
        return
    lines = list(dict.fromkeys(_merged(found)))
    if (n_more := len(lines) - _MOST_FINDINGS) > 0:
        lines[_MOST_FINDINGS:] = [f"There are {n_more} more findings."]
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "modalprob":
        frame, level = frame.f_back, level + 1
    category = _all_of(frozenset(finding.category for finding in found))
    warnings.warn("\n".join(lines), category, stacklevel=level)


def _not_ignored(found: list[_Finding]) -> list[_Finding]:
    """Apply the user's filters to each finding, so that ignoring one does not hide the others.

    Those about the input and its modes share their causes, so a filter for either hides both.
    """
    alike = [each for each in found if each.category in (DataWarning, DegenerateModesWarning)]
    hidden = alike if alike and _is_ignored(alike) else []
    return [each for each in found if each not in hidden and not _is_ignored([each])]


def _is_ignored(found: list[_Finding]) -> bool:
    for action, message, category, module, _ in warnings.filters:
        is_of_kind = any(issubclass(each.category, category) for each in found)
        if is_of_kind and module is None and (message is None or message.match(found[0].text)):
            return action == "ignore"
    return False


def _merged(found: list[_Finding]) -> Iterator[str]:
    """Word each kind of finding for the first layer or fold that has it, and name the others."""
    kinds: dict[Hashable, dict[tuple[str, ...], list[_Finding]]] = {}
    for finding in found:
        kind = finding.source if finding.subjects else finding.message
        kinds.setdefault(kind, {}).setdefault(finding.subjects[:1], []).append(finding)
    for by_subject in kinds.values():
        first, *others = by_subject
        *lines, last = (finding.text for finding in by_subject[first])
        yield from lines
        yield last + _likewise([subject.removeprefix("In ") for (subject,) in others])


def _likewise(others: list[str]) -> str:
    n_more = len(others) - _MOST_SUBJECTS
    named = ", ".join(others[:_MOST_SUBJECTS]) + f" and {n_more} more" * (n_more > 0)
    return f" There are similar findings in {named}." if others else ""


@cache
def _all_of(categories: frozenset[type[Warning]]) -> type[Warning]:
    """Return a category that a filter for any of these applies to."""
    bases = sorted(categories, key=lambda category: (-len(category.__mro__), category.__name__))
    name = "And".join(base.__name__.removesuffix("Warning") for base in bases) + "Warning"
    return bases[0] if len(bases) == 1 else type(name, tuple(bases), {"__module__": __name__})


def __getattr__(name: str) -> type[Warning]:
    """Find a joint category by its name, as `pickle` does."""
    parts = [globals().get(f"{part}Warning") for part in name.removesuffix("Warning").split("And")]
    if len(parts) < 2 or None in parts:
        raise AttributeError(name)
    return _all_of(frozenset(parts))


def quote(label: Any) -> str:
    """Show a label as the user would type it."""
    if isinstance(label, tuple):
        return f"({', '.join(map(quote, label))})"
    return repr(str(label)) if isinstance(label, str) else str(label)


def listing(labels: Collection[Any], most: int = 5) -> str:
    """Show the first few labels and say how many more there are."""
    shown = ", ".join(map(quote, islice(labels, most)))
    return shown if len(labels) <= most else f"{shown} and {len(labels) - most:,} more"


def plural(number: int | np.integer, noun: str) -> str:
    """Write '1 record' or '2,000 records'."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def byte_size(n_bytes: float) -> str:
    """Write a size in decimal units."""
    n_bytes = float(f"{n_bytes:.3g}")  # rounded first, since that may reach the next unit
    power = int(np.clip(np.log10(max(n_bytes, 1)) // 3, 0, 5))
    return f"{n_bytes / 1000**power:.3g} {('B', 'kB', 'MB', 'GB', 'TB', 'PB')[power]}"
