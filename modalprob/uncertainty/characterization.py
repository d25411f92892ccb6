"""Find the labels and quantities that mark each group of records, or each row of a table."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from ..bases.builtin import BasesArgument
from ..core.arrays import ratio
from ..core.deferred import scipy, sparse
from ..core.messages import quote, warns_once
from ..core.options import check_dense
from ..core.types import ColumnOrName, FrameLike, TableLike
from ..inference.design import (
    USUAL_LEVEL,
    Design,
    Lonely,
    Sampling,
    check_enough_units,
    read_design,
)
from ..inference.means import association_scores, indicators
from ..inputs.counts import warn_of_counts
from ..inputs.frames import columns_of, frame_inputs, is_tuple_name, require_names
from ..inputs.reader import read_in_memory
from ..inputs.variables import Input, Missing, Variable
from ..labels.encoding import Encoded
from ..labels.indexes import with_missing_label
from ..labels.tables import label_rows
from ..methods.pair.joint import Joint
from ..methods.pair.sources import as_crosstab
from ..methods.result import Result
from .hypergeometric import cell_scores

# Under a design, each group takes a pass over the records. More groups than the first limit are
# refused if the groups times the records exceed the second.
_MOST_GROUPS, _MOST_WORK = 300, 10**8


@warns_once
def characterize(
    data: FrameLike | TableLike | Joint,
    *,
    by: ColumnOrName | None = None,
    bases: BasesArgument = None,
    weights: ColumnOrName | None = None,
    groups: ColumnOrName | None = None,
    strata: ColumnOrName | None = None,
    block: int | None = None,
    lonely: Lonely = "raise",
    missing: Missing = "drop",
) -> pd.DataFrame:
    """Find the labels and quantities that mark each group, by comparing it with the other records.

    Without a design, the tests are those of FactoMineR's ``catdes``: hypergeometric with a mid-p
    for labels, and normal for means. For a table they are those of ``descfreq``. With a design,
    they are t tests of the covariance with the group's indicator, and are cautious for rare labels.

    If a variable helped to make the groups, as in `modalprob.learn.typology`, its tests are only
    descriptive: they rank its labels, but their p-values are far too small.

    Parameters
    ----------
    data : DataFrame, Dataset, dict of columns, or table of counts
        What Dask holds is loaded.
    by : labels or str, optional
        Each record's group, or the name of that column. Without it, `data` is a table of counts,
        and each row is a group.
    bases : dict or basis, optional
        By default, floats are quantities and anything else has labels. With ``"dtype"``, integers
        and dates are quantities too. ``"bins"`` turns a quantity into labels.
    weights, groups, strata, block, lonely
        How the records were sampled; see `modalprob.bootstrap`. So `groups` are the clusters of
        the sample. Columns that these arguments name are not described. With any of them, `by` may
        have over 300 groups only if its groups times the records are at most 10⁸.
    missing : {"drop", "raise", "category"}
        Whether a missing value is left out, is an error, or counts as a label. A record that is
        left out for one variable still counts for the others. A quantity has no such label.

    Returns
    -------
    DataFrame
        A row for each ``group`` and each ``label`` of each ``variable``. A quantity has one row,
        without a label. ``in_group`` and ``overall`` are the label's shares, or the quantity's
        means; those of dates are in days since 1970. ``of_label`` is the share of the label's
        records that are in the group. ``test_value`` is the signed normal score of the two-sided
        ``p_value``, and orders each group's rows. ``q_value`` is Benjamini and Hochberg's false
        discovery rate, over all rows. What does not vary has NaN for its test.

    Examples
    --------
    >>> penguins = mp.datasets.penguins()[["species", "island", "body_mass_g"]]
    >>> marks = mp.characterize(penguins, by="species", bases="dtype")
    >>> marks.groupby("group").head(1)[["group", "label", "in_group", "overall"]].round(2)
           group      label  in_group  overall
    0     Adelie  Torgersen      0.34     0.15
    4  Chinstrap      Dream      1.00     0.36
    8     Gentoo     Biscoe      1.00     0.49
    """
    sampling = Sampling(weights, groups, strata, block, lonely)
    sampling.check()
    if by is not None:
        labels, parts, attrs = _of_records(data, by, bases, sampling, missing)
    else:
        _refuse_options_of_records(sampling, bases, missing)
        labels, parts, attrs = *_of_table(data), {}
    table = pd.concat(parts, ignore_index=True)
    table = table.iloc[np.lexsort((-table["test_value"].round(9), table["group"]))]
    table = table.reset_index(drop=True)
    table["group"] = labels.to_flat_index()[table["group"]]
    table["p_value"] = 2 * scipy.special.ndtr(-abs(table["test_value"]))
    tested = table["p_value"].dropna()
    table["q_value"] = pd.Series(scipy.stats.false_discovery_control(tested), tested.index)
    table.attrs.update(attrs.items())
    return table


def _refuse_options_of_records(sampling: Sampling, bases: Any, missing: Missing) -> None:
    """Raise for an option that means nothing for a table of counts."""
    given = sampling.given
    if bases is not None:
        given.append("bases")
    if missing != "drop":
        given.append("missing")
    if given:
        raise TypeError(f"{given[0]}= is for records, so by= must give each record's group.")


def _of_table(data: Any) -> tuple[pd.Index, list[pd.DataFrame]]:
    if isinstance(data, Result):
        raise TypeError(
            f"characterize takes records or counts, not a fit; got {type(data).__name__}."
        )
    try:
        table = as_crosstab(data, "characterize")
    except (TypeError, ValueError) as error:
        raise type(error)(f"Without by=, the data must be a table of counts. {error}") from None
    if table.sample.weighted:
        raise ValueError(
            "characterize needs a table of counts, but this one holds weights or shares. Pass the "
            "records themselves, with by= and weights=."
        )
    check_dense("The result", (30, *table.table.shape), "Leave out rare rows or columns")
    (rows, columns), counts = table.alphabets, table.table.to_dense().astype(float)
    scores = cell_scores(counts, is_mid_p=False)
    return rows.labels, [_rows_of_labels(columns.name, columns.labels, counts, scores)]


def _of_records(
    data: Any, by: Any, bases: Any, sampling: Sampling, missing: Missing
) -> tuple[pd.Index, list[pd.DataFrame], dict[str, str]]:
    columns, given = columns_of(data), {"by": by} | sampling._asdict()
    names = {
        role: given[role]
        for role in ("by", "weights", "groups", "strata")
        if np.isscalar(given[role]) or is_tuple_name(given[role], columns)
    }
    for role, name in names.items():
        require_names([name], [*columns, *getattr(data, "coords", ())], f"{role}=")
        given[role] = columns[name] if name in columns else data[name]
    by, sampling = given.pop("by"), Sampling(**given)
    if not (columns := {k: v for k, v in columns.items() if k not in names.values()}):
        raise ValueError("The data has no column to describe, apart from by= and the design.")
    options: Any = {"stays_raw": True, "prefers_quantity": True, "may_be_blank": True}
    inputs = frame_inputs(columns, bases, () if missing == "raise" else columns)
    inputs = [
        Input(by, "by", str(names.get("by", "by")), None, allows_curves=False),
        *(i._replace(**options) for i in inputs),
    ]
    records, design = read_in_memory(inputs, sampling.weights, missing), None
    grouping, *variables = records.variables
    if np.count_nonzero(records.summary(0).mass) < 2:
        raise ValueError(
            "by= has only one group, so there are no other records to compare it with."
        )
    if sampling.given:
        _check_work(len(grouping.alphabet), len(records))
        if sampling.kind == "record":
            warn_of_counts(records)
        records, design = read_design(records, sampling._replace(weights=None))
        check_enough_units(design, USUAL_LEVEL)
    parts = [
        _describe(name, _with_plain_labels(v, missing), grouping, records.masses, design)
        for name, v in zip(columns, variables, strict=True)
    ]
    return grouping.alphabet.labels, parts, sampling.describe(records.is_weighted)


def _check_work(n_groups: int, n_records: int) -> None:
    """Raise if the tests under a design would take too long."""
    if n_groups > (most := max(_MOST_GROUPS, _MOST_WORK // n_records)):
        raise ValueError(
            f"by= has {n_groups:,} groups, but under a design {n_records:,} records can have at "
            f"most {most:,}, because each group takes a pass over all of them. Merge the groups "
            "that are not of interest into one, which does not change the others' p-values."
        )


def _with_plain_labels(variable: Variable, missing: Missing) -> Variable:
    """Label bins by their edges, and give missing values a label if that was asked for."""
    if variable.is_quantity:
        return variable
    codes, labels = variable.values, variable.alphabet.labels
    if bins := variable.alphabet.bins:
        labels = pd.IntervalIndex.from_breaks([-np.inf, *bins.edges[1:-1], np.inf])
    if missing == "category":
        codes, labels = np.where(codes < 0, len(labels), codes), with_missing_label(labels)
    return variable.with_labels(Encoded(codes, labels))


def _describe(
    name: Hashable, variable: Variable, by: Variable, weights: np.ndarray, design: Design | None
) -> pd.DataFrame:
    """Compare the groups on one variable, among the records that have a value of it."""
    if variable.curves and variable.curves.period:
        raise ValueError(f"{quote(name)} is periodic, so it has no mean. Give it the basis 'bins'.")
    gaps, n_groups = variable.gaps(), len(by.alphabet)
    weights = weights if gaps is None else weights * ~gaps
    members = (by.values == group for group in range(n_groups))
    if not variable.is_quantity:
        labels = variable.alphabet.labels
        check_dense("The result", (30, n_groups, len(labels)), f"Leave {quote(name)} out")
        columns = indicators(variable.values, len(labels))
        counts = (indicators(by.values, n_groups).T * weights @ columns).toarray()
        if design is None:
            return _rows_of_labels(name, labels, counts, cell_scores(counts, is_mid_p=True))
        scores = association_scores(members, columns, weights, design)
        return _rows_of_labels(name, labels, counts, scores)
    sizes, origin = np.bincount(by.values, weights, n_groups), variable.values[weights.argmax()]
    values = np.where(weights > 0, variable.values - origin, 0)  # a constant is exactly zero
    sums = np.bincount(by.values, weights * values, n_groups)[:, None]
    mean = ratio(sums.sum(), sizes.sum(keepdims=True))
    if design is None:
        scores = _scores_of_means(
            sums - sizes[:, None] * mean, sizes, weights @ (values - mean) ** 2
        )
    else:
        centred = sparse.csr_array(values[:, None] - mean)
        scores = association_scores(members, centred, weights, design)
    means = {"in_group": origin + ratio(sums, sizes[:, None]), "overall": origin + mean}
    return _rows(name, [None], sizes[:, None] > 0, **means, of_label=np.nan, test_value=scores)


def _scores_of_means(excess: np.ndarray, sizes: np.ndarray, squares: float) -> np.ndarray:
    """Standardise each group's sum of deviations from the mean, as in sampling without replacement.

    For k of n records, its variance is k (n − k) / (n (n − 1)) times the sum of all `squares`.
    """
    n = sizes.sum()
    variances = sizes * (n - sizes) * squares / max(n * (n - 1), 1)
    return ratio(excess, np.sqrt(variances)[:, None], np.nan)


def _rows_of_labels(
    name: Hashable, labels: pd.Index, counts: np.ndarray, scores: np.ndarray
) -> pd.DataFrame:
    sizes, totals = counts.sum(axis=1, keepdims=True), counts.sum(axis=0)
    return _rows(
        name,
        labels.to_list(),
        (sizes > 0) & (totals > 0),
        in_group=ratio(counts, sizes),
        overall=ratio(totals, totals.sum(keepdims=True)),
        of_label=ratio(counts, totals),
        test_value=scores,
    )


def _rows(name: Hashable, labels: list[Any], is_shown: np.ndarray, **values: Any) -> pd.DataFrame:
    """Lay out arrays over (group, label). The groups are given by position."""
    group, label = np.nonzero(is_shown)
    numbers = {key: np.broadcast_to(v, is_shown.shape)[is_shown] for key, v in values.items()}
    table = label_rows(name, [labels[i] for i in label], numbers)
    table.insert(0, "group", group)
    return table
