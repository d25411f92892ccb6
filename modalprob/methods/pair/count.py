"""From records to a joint."""

from ...bases.builtin import BasisArgument
from ...core.arguments import NumberOrPair
from ...core.messages import warns_once
from ...core.types import ColumnLike
from ...inputs.pairs import pair_inputs, read_pair
from ...inputs.variables import Missing
from ...sums.crosstab import count_records
from ...sums.pruning import Rare, read_pruning
from .joint import Joint


@warns_once
def count(
    x: ColumnLike,
    y: ColumnLike,
    *,
    weights: ColumnLike | None = None,
    missing: Missing = "drop",
    min_count: NumberOrPair = 0,
    rare: Rare = "drop",
    x_basis: BasisArgument = None,
    y_basis: BasisArgument = None,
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
        The least count, or total weight, of a label. See `Joint.prune`.
    rare : {"drop", "pool"}
        What becomes of the labels below `min_count`.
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
    min_counts = read_pruning(min_count, rare)
    records = read_pair(pair_inputs(x, y, (x_basis, y_basis)), weights, missing)
    return Joint(count_records(records, min_counts, rare))
