"""From records to a joint."""

from dataclasses import replace
from typing import Any

from ..bases.builtin import Basis
from ..core.arguments import NumberOrPair
from ..inputs.records import ChunkedRecords, Records, read_or_survey
from ..inputs.variables import Missing
from ..results.joint import Joint
from ..sums.pruning import Rare, keep_symbols, read_pruning


def count(
    x: Any,
    y: Any,
    *,
    weights: Any = None,
    missing: Missing = "drop",
    min_count: NumberOrPair = 0,
    rare: Rare = "drop",
    x_basis: Basis = None,
    y_basis: Basis = None,
) -> Joint:
    """Count how often each pair of labels occurs.

    Parameters
    ----------
    x, y : DataArray, Series, categorical, array or list
        A label for each record. DataArrays may have any shape and broadcast by dimension name.
        Indexes must agree. The variables' names become the dimensions of every result. Dask's
        arrays and Series are counted chunk by chunk.
    weights : array-like, optional
        A finite, non-negative weight for each record.
    missing : {"drop", "raise", "category"}
        Whether a record with a missing label is left out, is an error, or counts under a label of
        its own, NaN.
    min_count : float or (float, float), optional
        The least count, or total weight, of a symbol. See `Joint.prune`.
    rare : {"drop", "pool"}
        What becomes of the symbols below `min_count`.
    x_basis, y_basis : {"categorical", "bins"} or modalprob.bases.Bins, optional
        Take each value for a label, or count it in a bin. Without either, floats must be whole.

    Returns
    -------
    Joint
        Its labels are in a categorical's own order, or else sorted.

    Examples
    --------
    >>> joint = mp.count(["a", "b", "a", None], [1, 2, 2, 1])
    >>> joint.counts().values
    array([[1., 1.],
           [0., 1.]])
    >>> joint.n_records, joint.n_missing
    (3, 1)
    """
    read_pruning(min_count, rare)  # refuses bad options before the records are counted
    records = read_or_survey(x, y, weights=weights, missing=missing, bases=(x_basis, y_basis))
    return count_records(records, min_count, rare)


def count_records(records: Records | ChunkedRecords, min_count: NumberOrPair, rare: Rare) -> Joint:
    """Count encoded records, and prune the result."""
    (x, y), table = records.alphabets, records.table()
    if isinstance(records, Records) and records.has_gaps:
        (x, y), table = map(keep_symbols, (x, y), table.support), table.without_empty_symbols()
    joint = Joint((x, y), table, records.sample).prune(min_count, rare=rare)
    if joint.n_records is not None:
        return joint
    for axis, (new, old) in enumerate(zip(joint._alphabets, records.alphabets, strict=True)):
        records = records.recoded(axis, new, new.find(old.labels))  # pruning weights loses track
    return replace(
        joint, _sample=replace(records.sample, pruned_weight=joint._sample.pruned_weight)
    )
