"""Paired records: check them and encode them."""

from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from ..core.messages import plural
from .alphabet import Alphabet, alphabet_pair
from .bases import as_basis
from .encoding import Encoded
from .labels import warn_of_lookalikes
from .layout import name_of
from .variables import Continuous, Input, Missing, read_variables


class Records(NamedTuple):
    """Complete records, as codes into two alphabets.

    A variable that is `continuous` has its values in place of codes, and a grid for an alphabet.
    """

    alphabets: tuple[Alphabet, Alphabet]
    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None
    n_missing: int
    continuous: tuple[Continuous | None, ...] = (None, None)
    extras: Mapping[str, Encoded] = MappingProxyType({})


def read_records(
    x: Any,
    y: Any,
    *,
    weights: Any,
    missing: Missing,
    bases: tuple[Any, Any],
    smooth: bool = False,
    extras: Mapping[str, Any] | None = None,
) -> Records:
    """Read two variables; see `read_variables`. `extras` are further labels, never missing."""
    extras = extras or {}
    inputs = pair_inputs(x, y, bases) + [
        Input(data, role, role, "categorical", ("", ""), optional=True)
        for role, data in extras.items()
    ]
    (first, second, *rest), weights, n_missing = read_variables(
        inputs, weights, missing, smooth=smooth
    )
    alphabets = named_pair((name_of(x), name_of(y)), first.alphabet, second.alphabet)
    further = {}
    for role, (codes, alphabet, _) in zip(extras, rest, strict=True):
        if codes.min() < 0:
            raise ValueError(
                f"{role} is missing for {plural(np.count_nonzero(codes < 0), 'complete record')}."
            )
        further[role] = Encoded(codes, alphabet.labels)
    continuous = first.continuous, second.continuous
    return Records(alphabets, first.values, second.values, weights, n_missing, continuous, further)


def pair_inputs(x: Any, y: Any, bases: tuple[Any, Any]) -> list[Input]:
    """Describe the arguments x and y."""
    return [
        Input(
            data,
            side,
            side if name_of(data) is None else str(name_of(data)),
            as_basis(f"{side}_basis", basis),
            (f"{side}_basis=", ""),
        )
        for data, side, basis in zip((x, y), "xy", bases, strict=True)
    ]


def named_pair(names: tuple[Any, Any], x: Alphabet, y: Alphabet) -> tuple[Alphabet, Alphabet]:
    """Give two alphabets the names that results use, and look their labels over."""
    named = alphabet_pair(names, [x.labels, y.labels])
    for alphabet in named:
        warn_of_lookalikes(alphabet.labels, alphabet.name)
    return replace(named[0], bins=x.bins), replace(named[1], bins=y.bins)
