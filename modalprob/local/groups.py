"""Read and simulate records in groups, each of which shares one hidden attribute."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from ..core.arguments import as_integer
from ..core.deferred import sparse
from ..core.messages import plural
from ..core.options import check_dense
from ..inputs.columns import name_of
from ..inputs.layout import Layout
from ..labels.alphabet import Alphabet, free_axis, numbered
from ..labels.encoding import encode, positions_in
from ..methods.pair.joint import Joint
from ..methods.pair.sources import as_crosstab
from ..sums.crosstab import Crosstab

# What results by group call their own variables.
_TAKEN = ("u", "v", "w", "s", "t", "u_local", "v_local", "state", "probability", "exact", "local")


@dataclass(frozen=True, eq=False)
class Groups:
    """For each record: its group, its count, and its labels of the variables that were given."""

    axis: Alphabet
    group: np.ndarray
    weights: np.ndarray
    codes: dict[int, np.ndarray]
    alphabets: tuple[Alphabet, Alphabet]

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of records in each group."""
        return np.bincount(self.group, self.weights, len(self.axis))

    @cached_property
    def counts(self) -> dict[int, sparse.csr_array]:
        """Each variable's labels, counted in each group."""
        return {i: self.tally(codes, len(self.alphabets[i])) for i, codes in self.codes.items()}

    def describe(self) -> str:
        """Say how many records and groups there are."""
        return f"{self.sizes.sum():,.0f} in {plural(len(self.axis), 'group')}"

    def tally(self, codes: np.ndarray, n_codes: int) -> sparse.csr_array:
        """Count any code of the records in each group."""
        return sparse.csr_array((self.weights, (self.group, codes)), (len(self.axis), n_codes))


def given_sides(x: Any, y: Any, what: str) -> dict[int, Any]:
    """Return whichever of ``x=`` and ``y=`` were given, by axis."""
    if x is None and y is None:
        raise TypeError(f"Give {what} as x=, as y=, or as both.")
    return {axis: data for axis, data in enumerate((x, y)) if data is not None}


def read_groups(
    alphabets: tuple[Alphabet, Alphabet], x: Any, y: Any, groups: Any, dim: Hashable | None
) -> Groups:
    """Read labels of x, of y or of both. A record with a missing value is left out.

    Groups are given by a label for each record, by the rows of a two-dimensional array, or by the
    rows of a Joint. Otherwise all records are one group.
    """
    given = given_sides(x, y, "the labels")
    if any(isinstance(data, Joint) for data in given.values()):
        if len(given) > 1 or groups is not None:
            raise TypeError(
                "A Joint of groups and labels must be the only data. Leave out groups= and the "
                "other variable."
            )
        side, joint = given.popitem()
        return _from_joint(alphabets, side, as_crosstab(joint, "Groups"))

    inputs = {"xy"[side]: data for side, data in given.items()}
    inputs |= {} if groups is None else {"groups": groups}
    layout = Layout(inputs)
    if groups is None:
        axis, group = _rows_as_groups(list(given.values()), layout.shape, dim)
    else:
        group, labels = encode(layout.columns["groups"].values, "groups")
        axis, group = free_axis(name_of(groups), labels, "group"), layout.spread("groups", group)
    codes = {
        side: layout.spread(role, positions_in(alphabets[side], layout.columns[role].values, ""))
        for side, role in zip(given, inputs, strict=False)
    }
    kept = np.all([column >= 0 for column in (group, *codes.values())], axis=0)
    if not kept.any():
        raise ValueError("Nothing is left to count: every record has a missing value.")
    codes = {side: column[kept] for side, column in codes.items()}
    axis = axis.renamed_to_avoid(_TAKEN, "group")
    return Groups(axis, group[kept], np.ones(kept.sum()), codes, alphabets)


def _rows_as_groups(
    given: list[Any], shape: tuple[int, ...], dim: Hashable | None
) -> tuple[Alphabet, np.ndarray]:
    if len(shape) > 2:
        raise ValueError(
            f"Labels of shape {shape} do not say which records form a group. Give them two "
            "dimensions, groups and samples, or give each record's group as groups=."
        )
    array = next((a for a in given if isinstance(a, xr.DataArray) and a.ndim == len(shape)), None)
    dims = () if array is None else array.dims
    if dim is not None and dim not in dims:
        raise ValueError(f"The labels have no dimension {dim!r}; they have {dims}.")
    if len(shape) == 1:
        return numbered("group", 1), np.zeros(shape, int)
    across = int(bool(dims) and dims[0] == (dim or "sample"))
    axis = numbered("group", shape[0])
    if array is not None:
        axis = free_axis(dims[across], array.get_index(dims[across]), "group")
    return axis, np.indices(shape, sparse=False)[across].reshape(-1)


def _from_joint(alphabets: tuple[Alphabet, Alphabet], side: int, joint: Crosstab) -> Groups:
    if joint.dims[0] == alphabets[side].name:
        joint = joint.transpose()
    group, label, counts = joint.table.cells()
    if joint.sample.weighted or (counts % 1).any():
        raise ValueError("A Joint of groups and labels must hold counts of records, not weights.")
    used = joint.table.support[1]
    positions = alphabets[side].require(joint.alphabets[1].labels[used])
    codes = {side: positions[np.searchsorted(used, label)]}
    axis = joint.alphabets[0].renamed_to_avoid(_TAKEN, "group")
    return Groups(axis, group, counts, codes, alphabets)


def check_size(n_groups: int, size: int) -> tuple[int, int]:
    """Require a number of groups, and of records in each, that fit in memory."""
    shape = as_integer("n_groups", n_groups), as_integer("size", size)
    check_dense("The simulation", (8, *shape), "Simulate fewer records")
    return shape


def draw_tilted(
    mass: np.ndarray,
    chance: Callable[[np.ndarray, np.ndarray], np.ndarray],
    shape: tuple[int, int],
    rng: np.random.Generator,
) -> np.ndarray:
    """Draw outcomes over (group, sample), in proportion to ``mass × chance(group, outcome)``.

    Rejection needs no table of groups by outcomes, which could be far larger than the result.
    """
    cumulative = np.cumsum(mass)
    outcomes = np.empty(shape[0] * shape[1], np.intp)
    pending = np.arange(len(outcomes))
    while len(pending):
        offers = np.searchsorted(cumulative, rng.random(len(pending)) * cumulative[-1], "right")
        outcomes[pending] = offers
        pending = pending[rng.random(len(pending)) >= chance(pending // shape[1], offers)]
    return outcomes.reshape(shape)


def simulated(
    alphabets: tuple[Alphabet, Alphabet], codes: list[np.ndarray], hidden: dict[str, xr.DataArray]
) -> xr.Dataset:
    """Label records over (group, sample), beside the hidden values behind them."""
    dims, records = ("group", "sample"), {}
    for side, alphabet, positions in zip("xy", alphabets, codes, strict=True):
        name = alphabet.renamed_to_avoid({*dims, *hidden}, side).name
        records[name] = dims, alphabet.labels.to_numpy()[positions]
    return xr.Dataset({**records, **hidden})
