"""Place supplementary labels from their counts, by E[g(Y) | x] = σ f(x)."""

import math
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...core.arguments import check_choice
from ...core.containers import as_pandas, is_anndata
from ...core.messages import DataWarning, warn
from ...core.options import check_dense
from ...fit.sides import Side
from ...fit.transform import on_frame
from ...inputs.rows import TableRows
from ...labels.alphabet import Alphabet, check_mode_is_free, free_axis, mode_axis
from ...labels.arrays import labelled
from ...sums.matrices import Matrix, read_matrix
from .averages import average_features
from .fit import ModesFit
from .joint import Joint
from .rows.new_rows import NewRows, check_arguments

_MOST_LACKING = 0.1


def principal_coordinates(
    fit: ModesFit, axis: int, profiles: Any, unseen: str, given: Any, batch: Any
) -> xr.DataArray:
    """Return σ f for new labels of the variable on `axis`. Rows may have controls and a batch."""
    check_choice("unseen", unseen, ("raise", "ignore"))
    _check_can_place(fit, axis, given, batch)
    placed, other, n_modes = fit.sides[axis], fit.sides[1 - axis], fit.n_modes
    profiles = profiles if is_anndata(profiles) else as_pandas(profiles)
    place = partial(_place, fit, axis, unseen, given, batch)
    if isinstance(profiles, xr.DataArray) and profiles.ndim != 2:
        check_mode_is_free(profiles)
        if (dim := other.alphabet.name) not in profiles.dims:
            raise ValueError(f"The counts need the dimension {dim!r}; they have {profiles.dims}.")
        rest = profiles.isel({dim: 0}, drop=True)
        stacked = profiles.transpose(*rest.dims, ...).values.reshape(math.prod(rest.shape), -1)
        frame = pd.DataFrame(stacked, columns=profiles.indexes.get(dim))
        if rest.ndim > 1 and axis == 0 and fit.controls is not None:
            raise ValueError("Rows that have controls or batches must lie along one dimension.")
        matrix = read_matrix(frame if dim in profiles.indexes else stacked)
        values = place(matrix._replace(labels=(None, matrix.labels[1])), 1)
        return on_frame(values, rest, [mode_axis(n_modes)], "", "")
    if _is_one_profile(profiles, other):
        is_labelled = isinstance(profiles, dict | pd.Series)
        row = pd.Series(profiles).to_frame().T if is_labelled else np.asanyarray(profiles)[None]
        matrix = read_matrix(row)
        values = place(matrix._replace(labels=(None, matrix.labels[1])), 1)[0]
        return labelled(values, [mode_axis(n_modes)], "", "")

    if isinstance(profiles, Joint):
        sums = profiles._sums
        matrix = Matrix(
            sums.table, sums.dims, [a.labels for a in sums.alphabets], sums.row_variables
        )
    else:
        matrix = read_matrix(profiles)
    known_axis = _known_axis(matrix, other.alphabet, usual=1 - axis)
    values = place(matrix, known_axis)
    new_axis = 1 - known_axis
    new = free_axis(matrix.names[new_axis], matrix.labels_of(new_axis), placed.alphabet.name)
    return labelled(values, [new, mode_axis(n_modes)], "", "")


def _check_can_place(fit: ModesFit, axis: int, given: Any, batch: Any) -> None:
    if not fit.recipe.has_sampled_rows:
        fit.require_no_controls("project")
    fit.require_categorical("project")
    check_arguments(fit, given, batch)
    if axis == 1 and fit.batch_profiles is not None:
        raise ValueError(
            "These modes have batches, so project places only new rows (x=), and not new columns."
        )
    if axis == 1 and given is not None:
        raise TypeError("given= is for new rows. New columns need no controls.")


def _is_one_profile(profiles: Any, known: Side) -> bool:
    """Tell one row of counts from a table, which a Series with two index levels may also be."""
    if isinstance(profiles, pd.Series) and profiles.index.nlevels == 2:
        return known.alphabet.labels.nlevels == 2
    return isinstance(profiles, dict) or (not is_anndata(profiles) and np.ndim(profiles) == 1)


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
    fit: ModesFit, axis: int, unseen: str, given: Any, batch: Any, matrix: Matrix, known_axis: int
) -> np.ndarray:
    shape = 2, matrix.table.shape[1 - known_axis], fit.n_modes
    check_dense("The projection", shape, "Project in pieces")
    counts = matrix.table.to_scipy()
    counts = counts if known_axis == 1 else counts.T
    labels, alphabet = matrix.labels[known_axis], fit.alphabets[1 - axis]
    # A frame may list only what was seen, but a container that describes its rows lists it all.
    other, is_whole_table = fit.sides[1 - axis], matrix.row_variables is not None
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
        if (
            is_whole_table
            and (share := 1 - other.marginal[np.unique(positions[positions >= 0])].sum())
            > _MOST_LACKING
        ):
            warn(
                f"The new rows lack labels of {alphabet.name!r} that had {share:.0%} of the fit's "
                "counts. Those count as zero, which moves every row. If they were not measured, "
                "fit again on the labels that both have.",
                DataWarning,
            )
    if fit.controls is None or axis == 1:
        return average_features(fit, axis, counts, positions)
    new = NewRows.read(fit, _rows_of(matrix, 1 - known_axis, fit.dims[0]), given, batch)
    return average_features(fit, axis, counts, positions, new.batches) - new.predicted


def _rows_of(matrix: Matrix, axis: int, name: str) -> TableRows:
    alphabet, used = Alphabet(name, matrix.labels_of(axis)), matrix.table.support[axis]
    variables = matrix.row_variables if axis == 0 else None
    return TableRows(alphabet, used, variables, are_labelled=matrix.labels[axis] is not None)
