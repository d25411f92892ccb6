"""How well ranked lists predict held-out records."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..core.messages import listing, quote
from ..core.types import ColumnLike
from ..inputs.columns import as_column
from ..inputs.pairs import pair_inputs, read_complete_pairs
from ..labels.alphabet import Alphabet
from ..labels.arrays import dataset, labelled
from ..labels.encoding import MISSING, positions_in
from ..labels.indexes import check_unique
from ..sums.crosstab import Crosstab, count_records


def ranking_metrics(
    recommended: xr.DataArray | pd.DataFrame, users: ColumnLike, items: ColumnLike
) -> xr.Dataset:
    """Score any recommender's lists against held-out records.

    Parameters
    ----------
    recommended : DataArray or DataFrame
        Items' labels, with a labelled row for each user and the best item first. NaN is a miss.
    users, items : labels
        The held-out records. Repeats count once. Every user in them needs a list.

    Returns
    -------
    Dataset
        For each of those users, at the length of the lists: ``ndcg``, ``precision``, ``recall``
        and ``reciprocal_rank``. Take its ``mean()``.

    Examples
    --------
    >>> import pandas as pd
    >>> lists = pd.DataFrame([["tea", "milk"]], index=["user 1"])
    >>> mp.learn.ranking_metrics(lists, ["user 1"], ["milk"])["ndcg"].values.round(3)
    array([0.631])
    """
    if not isinstance(recommended, xr.DataArray | pd.DataFrame) or recommended.ndim != 2:
        raise TypeError(
            "recommended must be a DataArray or DataFrame of items, with a row for each user. If "
            "you have a Dataset from recommend, pass its variable that holds the items."
        )
    held_out = count_choices(users, items)
    lists = xr.DataArray(recommended)
    rows = lists.get_index(lists.dims[0])
    check_unique(rows, "recommended")
    people, things = held_out.alphabets
    order = Alphabet(people.name, rows).require(people.labels, "Every held-out user needs a list.")
    chosen = lists.values[order]
    codes = np.sort(pd.factorize(chosen.ravel())[0].reshape(chosen.shape))
    repeats = ((codes[:, 1:] == codes[:, :-1]) & (codes[:, 1:] != MISSING)).any(axis=1)
    if repeats.any():
        raise ValueError(f"The list of {quote(people.labels[repeats.argmax()])} repeats an item.")
    positions = positions_in(things, as_column(chosen, "recommended").values, None)
    if (positions < 0).all():
        raise ValueError(
            f"No recommended item, such as {listing(chosen[0], 3)}, is in any held-out record, "
            f"whose items are {listing(things.labels, 3)}. Are their labels of the same kind?"
        )
    return score_lists(positions.reshape(chosen.shape), held_out)


def count_choices(users: Any, items: Any, weights: Any = None) -> Crosstab:
    """Count who chose what, leaving out the users and items that have no records."""
    records = read_complete_pairs(pair_inputs(users, items), weights)
    return count_records(records, (0, 0), "drop").without_empty_labels()


def score_lists(positions: np.ndarray, held_out: Crosstab) -> xr.Dataset:
    """Score a list for each row of `held_out`. Negative `positions` of items are misses."""
    table, n = held_out.table, positions.shape[1]
    hits = positions >= 0
    hits[hits] = table.find_cells(np.nonzero(hits)[0], positions[hits]) >= 0
    n_wanted, ranks = np.diff(table.csr.indptr), np.arange(1, n + 1)
    gains = 1 / np.log2(ranks + 1)
    ndcg = hits @ gains / np.cumsum(gains)[np.minimum(n_wanted, n) - 1]
    reciprocal = np.max(hits / ranks, axis=1)
    axes = held_out.alphabets[:1]
    return dataset(
        labelled(ndcg, axes, "ndcg", f"NDCG at {n}"),
        labelled(hits.mean(axis=1), axes, "precision", f"precision at {n}"),
        labelled(hits.sum(axis=1) / n_wanted, axes, "recall", f"recall at {n}"),
        labelled(reciprocal, axes, "reciprocal_rank", f"reciprocal rank of the first hit at {n}"),
    )
