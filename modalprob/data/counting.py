"""From records to a joint."""

from dataclasses import replace
from typing import Any

from ..core.arguments import NumberOrPair, as_pair, check_choice
from .bases import Basis
from .joint import Joint
from .pruning import Rare
from .records import Records, read_records
from .sample import Sample
from .table import Table
from .variables import Missing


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
        Indexes must agree. The variables' names become the dimensions of every result.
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
    check_pruning(min_count, rare)
    records = read_records(x, y, weights=weights, missing=missing, bases=(x_basis, y_basis))
    return count_records(records, min_count, rare)


def check_pruning(min_count: NumberOrPair, rare: Rare) -> None:
    """Refuse bad options before the records are counted."""
    as_pair("min_count", min_count)
    check_choice("rare", rare, ("drop", "pool"))


def count_records(records: Records, min_count: NumberOrPair, rare: Rare) -> Joint:
    """Count encoded records, and prune the result."""
    alphabets, x, y, weights, n_missing, *_ = records
    table = Table.from_codes(x, y, weights, (len(alphabets[0]), len(alphabets[1])))
    sample = replace(Sample.of_records(len(x), weights), n_missing=n_missing)
    joint = Joint(alphabets, table, sample).prune(min_count, rare=rare)
    if weights is not None and joint.n_records is None:  # pruning lost track, but we can recount
        x_kept, y_kept = (
            new.find(old.labels) >= 0 for new, old in zip(joint._alphabets, alphabets, strict=True)
        )
        weights = weights[x_kept[x] & y_kept[y]]
        sample = replace(
            Sample.of_records(len(weights), weights),
            n_missing=n_missing,
            pruned_weight=joint._sample.pruned_weight,
        )
        joint = replace(joint, _sample=sample)
    return joint
