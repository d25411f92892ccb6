"""Checks on the arguments that many functions take."""

import math
from collections.abc import Collection, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from .messages import listing

NumberOrPair = float | Sequence[float]
Seed = int | np.random.Generator


def check_choice(name: str, value: Any, choices: Collection[str | None]) -> None:
    """Require `value` to be one of `choices`."""
    if not (isinstance(value, str | None) and value in choices):
        raise ValueError(f"{name} must be one of {listing(choices, len(choices))}; got {value!r}.")


def as_integer(name: str, value: Any, *, least: int = 1) -> int:
    """Require a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer; got {value!r}.")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}; got {value}.")
    return int(value)


def as_number(name: str, value: Any, *, positive: bool = False) -> float:
    """Require a finite number that is not negative."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number; got {value!r}.")
    if not math.isfinite(value) or value < 0 or (positive and value == 0):
        sign = "positive" if positive else "not negative"
        raise ValueError(f"{name} must be finite and {sign}; got {value}.")
    return float(value)


def as_probability(name: str, value: Any) -> float:
    """Require a number strictly between 0 and 1."""
    if as_number(name, value) in (0, 1) or value > 1:
        raise ValueError(f"{name} must be between 0 and 1; got {value}.")
    return float(value)


def as_pair(name: str, value: Any) -> tuple[float, float]:
    """Read one number for both variables, or an (x, y) pair."""
    if not isinstance(value, tuple | list):
        value = value, value
    if len(value) != 2:
        raise ValueError(f"{name} must be one number or an (x, y) pair; got {value!r}.")
    return as_number(name, value[0]), as_number(name, value[1])


def as_generator(seed: Any) -> np.random.Generator:
    """Require a seed or a generator."""
    if isinstance(seed, np.random.Generator):
        return seed
    return np.random.default_rng(as_integer("seed", seed, least=0))


def as_n_modes(n_modes: Any) -> int | None:
    """Require a number of modes, or None for the default."""
    return None if n_modes is None else as_integer("n_modes", n_modes)


def as_list(names: Any) -> list[Any]:
    """Take one dimension's name, or several."""
    return list(names) if isinstance(names, list | tuple) else [names]


def one_side(x: Any, y: Any) -> tuple[int, Any]:
    """Return the axis and the value of whichever of ``x=`` and ``y=`` was given."""
    if (x is None) == (y is None):
        raise TypeError("Give exactly one of x= and y=.")
    return (0, x) if y is None else (1, y)


def x_or_joint(x: Any, joint: Any) -> Any:
    """Return a first argument that may be given under either name."""
    if x is None and joint is None:
        raise TypeError("The first argument, x, is missing.")
    if x is not None and joint is not None:
        raise TypeError("The first argument, x, was given twice: joint= is another name for it.")
    return joint if x is None else x
