"""Warnings, and the wording that errors share."""

import sys
import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from itertools import islice
from types import FrameType
from typing import Any, ParamSpec, TypeVar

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


class DataAndModesWarning(DataWarning, DegenerateModesWarning):
    """Findings of both kinds in one warning, so that a filter for either still applies."""


P = ParamSpec("P")
T = TypeVar("T")

_MOST_FINDINGS = 12
_findings: ContextVar[dict[str, type[Warning]] | None] = ContextVar("findings", default=None)
_subject: ContextVar[str] = ContextVar("subject", default="")


def warns_once(function: Callable[P, T]) -> Callable[P, T]:
    """Gather all that a call finds doubtful in its input and its modes into one warning."""

    @wraps(function)
    def gathering(*args: P.args, **kwargs: P.kwargs) -> T:
        if _findings.get() is not None:  # an outer call gathers
            return function(*args, **kwargs)
        found: dict[str, type[Warning]] = {}
        token = _findings.set(found)
        try:
            return function(*args, **kwargs)
        finally:
            _findings.reset(token)
            if found:
                _warn_of_all(found)

    return gathering


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Begin the warnings and errors of one part of a call with the part that they concern."""
    token = _subject.set(f"{subject}: ")
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{subject}: {error}") from None
    finally:
        _subject.reset(token)


def _warn_of_all(found: dict[str, type[Warning]]) -> None:
    lines, categories = list(found), set(found.values())
    if (n_more := len(lines) - _MOST_FINDINGS) > 0:
        lines[_MOST_FINDINGS:] = [f"There are {n_more} more findings."]
    warn("\n".join(lines), categories.pop() if len(categories) == 1 else DataAndModesWarning)


def warn(message: str, category: type[Warning]) -> None:
    """Warn, pointing at the first caller outside this library. See also `warns_once`."""
    message = _subject.get() + message.removeprefix(_subject.get())
    if category in (DataWarning, DegenerateModesWarning) and (found := _findings.get()) is not None:
        found[message] = category
        return
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "modalprob":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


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
