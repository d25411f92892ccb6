"""Place supplementary labels from their counts, by E[g(Y) | x] = σ f(x)."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...core.arguments import check_choice
from ...core.arrays import ratio
from ...core.containers import as_pandas
from ...core.options import check_dense
from ...fit.sides import Side
from ...fit.transform import on_frame
from ...labels.alphabet import Alphabet, check_mode_is_free, free_axis, mode_axis
from ...labels.arrays import labelled
from ...sums.matrices import Matrix, read_matrix
from .joint import Joint


def principal_coordinates(
    profiles: Any, axis: int, sides: Sequence[Side], total: float, unseen: str
) -> xr.DataArray:
    """Return σ f for new labels of the variable on `axis`, fitted on a table of this `total`."""
    check_choice("unseen", unseen, ("raise", "ignore"))
    placed, other, profiles = sides[axis], sides[1 - axis], as_pandas(profiles)
    n_modes = placed.features.shape[1]
    if isinstance(profiles, xr.DataArray) and profiles.ndim != 2:
        check_mode_is_free(profiles)
        if (dim := other.alphabet.name) not in profiles.dims:
            raise ValueError(f"The counts need the dimension {dim!r}; they have {profiles.dims}.")
        rest = profiles.isel({dim: 0}, drop=True)
        stacked = profiles.transpose(*rest.dims, ...).values.reshape(math.prod(rest.shape), -1)
        frame = pd.DataFrame(stacked, columns=profiles.indexes.get(dim))
        matrix = read_matrix(frame if dim in profiles.indexes else stacked)
        values = _place(matrix, 1, placed, other, total, unseen)
        return on_frame(values, rest, [mode_axis(n_modes)], "", "")
    if _is_one_profile(profiles, other):
        is_labelled = isinstance(profiles, dict | pd.Series)
        row = pd.Series(profiles).to_frame().T if is_labelled else np.asanyarray(profiles)[None]
        values = _place(read_matrix(row), 1, placed, other, total, unseen)[0]
        return labelled(values, [mode_axis(n_modes)], "", "")

    if isinstance(profiles, Joint):
        sums = profiles._sums
        matrix = Matrix(sums.table, sums.dims, [a.labels for a in sums.alphabets])
    else:
        matrix = read_matrix(profiles)
    known_axis = _known_axis(matrix, other.alphabet, usual=1 - axis)
    values = _place(matrix, known_axis, placed, other, total, unseen)
    new_axis = 1 - known_axis
    new = free_axis(matrix.names[new_axis], matrix.labels_of(new_axis), placed.alphabet.name)
    return labelled(values, [new, mode_axis(n_modes)], "", "")


def _is_one_profile(profiles: Any, known: Side) -> bool:
    """Tell one row of counts from a table, which a Series with two index levels may also be."""
    if isinstance(profiles, pd.Series) and profiles.index.nlevels == 2:
        return known.alphabet.labels.nlevels == 2
    return isinstance(profiles, dict) or np.ndim(profiles) == 1


def _known_axis(matrix: Matrix, known: Alphabet, usual: int) -> int:
    """Find the axis of the fitted variable: by name, by its labels, or as in the fit."""
    names = [str(name) for name in matrix.names]
    if names.count(known.name) == 1:
        return names.index(known.name)
    if any(index is None for index in matrix.labels):
        return usual
    found = [known.find(matrix.labels_of(axis)) >= 0 for axis in (0, 1)]
    covers = [is_known.sum() >= len(known) for is_known in found]
    is_clear = not found[usual].any() or (covers[1 - usual] and not covers[usual])
    return 1 - usual if is_clear and found[1 - usual].all() and not found[usual].all() else usual


def _place(
    matrix: Matrix, known_axis: int, placed: Side, other: Side, total: float, unseen: str
) -> np.ndarray:
    shape = 2, matrix.table.shape[1 - known_axis], placed.features.shape[1]
    check_dense("The projection", shape, "Project in pieces")
    counts = matrix.table.to_scipy()
    counts = counts if known_axis == 1 else counts.T
    labels, alphabet = matrix.labels[known_axis], other.alphabet
    if labels is None:
        if counts.shape[1] != len(alphabet):
            raise ValueError(
                f"Counts without labels need one {('row', 'column')[known_axis]} for each of the "
                f"{len(alphabet):,} labels of {alphabet.name!r}; got {counts.shape[1]:,}."
            )
        positions = np.arange(len(alphabet))
    else:
        positions = alphabet.find(labels)
        if unseen == "raise" or (positions < 0).all():
            is_used = matrix.table.margins[known_axis] > 0
            remedy = "Pass unseen='ignore' to leave their counts out." if unseen == "raise" else ""
            alphabet.require(labels[is_used], remedy)

    # A label that had no mass in the fit has no place, so its counts cannot pull either.
    has_place = (positions >= 0) & (other.marginal[positions] > 0)
    centred = other.features[positions] - other.marginal @ other.features
    prior_count = total * placed.regularize / np.count_nonzero(placed.marginal)
    sizes = counts @ has_place.astype(float) + prior_count
    return ratio(counts @ (centred * has_place[:, None]), sizes[:, None])
