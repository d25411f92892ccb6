"""Features with class labels, from records or from the rows of a table."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from modalprob_kernels.csr import Csr, offsets

from ..core.arguments import check_choice
from ..core.arrays import recoding
from ..core.containers import as_pandas
from ..core.messages import listing, plural
from ..inputs.columns import as_floats, describe_position, name_of
from ..inputs.doubts import check_classes, check_gaps
from ..inputs.features import Dims, Features, on_support, read_features
from ..inputs.layout import Layout
from ..inputs.sample import Sample
from ..labels.alphabet import Alphabet, alphabet_pair
from ..labels.encoding import Encoded, encode
from ..labels.indexes import warn_of_lookalikes
from ..methods.pair.joint import Joint
from ..methods.pair.result import Modes
from ..methods.pair.sources import as_crosstab
from ..sums.crosstab import Crosstab
from ..sums.table import Table

_TABLES = Modes | Joint | Crosstab | pd.DataFrame


@dataclass(frozen=True, eq=False)
class Examples:
    """Rows of features, and each row's weight in each class and in none.

    `joint` is the table whose rows they are, if there is one.
    """

    rows: np.ndarray
    table: Table
    unlabelled: np.ndarray
    features: Alphabet
    classes: Alphabet
    sample: Sample
    joint: Crosstab | None = None

    @property
    def mass(self) -> np.ndarray:
        """The weight of each row."""
        return self.table.margins[0] + self.unlabelled

    def distinct(self) -> Self:
        """Merge equal rows, and drop those that have no weight."""
        used = np.flatnonzero(self.mass)
        codes = np.full(len(self.rows), -1, np.int32)
        frame = pd.DataFrame(self.rows[used])
        codes[used] = frame.groupby(list(frame), sort=False).ngroup()
        n_distinct = int(codes.max()) + 1
        rows = np.empty((n_distinct, self.rows.shape[1]))
        rows[codes[used]] = self.rows[used]
        table = self.table.recode(codes, np.arange(len(self.classes)))
        unlabelled = np.bincount(codes[used], self.unlabelled[used], n_distinct)
        return replace(self, rows=rows, table=table, unlabelled=unlabelled)

    def without_empty_classes(self) -> Self:
        """Drop the classes that no row is in."""
        kept = self.table.support[1]
        table = self.table.recode(np.arange(len(self.rows)), recoding(kept, len(self.classes)))
        return replace(self, table=table, classes=self.classes.take(kept))

    def scaled(self, factor: float) -> Self:
        """Multiply every weight."""
        if factor == 1:
            return self
        table = self.table.with_values(self.table.csr.values * factor)
        return replace(self, table=table, unlabelled=self.unlabelled * factor)


def read_examples(
    features: Any,
    labels: Any,
    dim: Dims = None,
    weights: Any = None,
    missing: str = "drop",
    keep_unlabelled: bool = False,
) -> Examples:
    """Pair features with a label for each record, or with a table that has a row for each."""
    check_choice("missing", missing, ("drop", "raise"))
    features, labels, weights = map(as_pandas, (features, labels, weights))
    if isinstance(labels, pd.DataFrame) and labels.shape[1] == 1:
        labels = labels.iloc[:, 0]
    if _is_table(features, labels):
        if weights is not None:
            raise TypeError("weights= can only be used with records: a table holds its own.")
        examples = _from_table(features, as_crosstab(labels, "A classifier"), dim)
    else:
        matrix = read_features_along(features, labels, dim)
        examples = _from_records(matrix, labels, weights, missing, keep_unlabelled)
    present = examples.classes.labels[examples.table.support[1]]
    if len(present) < 2 and not examples.unlabelled.any():
        raise ValueError(
            f"{examples.classes.name!r} has only one class with any records, {listing(present)}. "
            "It needs two."
        )
    classes = examples.classes.renamed_to_avoid({examples.features.name}, "y")
    return replace(examples, classes=classes)


def read_features_along(features: Any, labels: Any, dim: Dims) -> Features:
    """Read features whose records run along `dim`, or else along the dimensions of the `labels`."""
    if dim is None and isinstance(labels, xr.DataArray):
        dim = [name for name in labels.dims if name in getattr(features, "dims", ())] or None
    return read_features(features, "features", dim)


def _is_table(features: Any, labels: Any) -> bool:
    if isinstance(labels, xr.DataArray) and labels.ndim == 2:
        return len(set(labels.dims) & set(getattr(features, "dims", labels.dims[:1]))) == 1
    is_matrix = isinstance(labels, np.ndarray) and labels.ndim == 2 and labels.shape[1] > 1
    return is_matrix or isinstance(labels, _TABLES) or hasattr(labels, "tocoo")


def _from_table(features: Any, joint: Crosstab, dim: Dims) -> Examples:
    dim = dim or next((name for name in joint.dims if name in getattr(features, "dims", ())), None)
    matrix = read_features(features, "features", dim)
    if matrix.row_axis[0] == joint.dims[1]:
        joint = joint.transpose()
    row_labels, classes = joint.alphabets
    rows = on_support(matrix, row_labels, joint.table.margins[0], "features")
    none = np.zeros(len(rows))
    return Examples(rows, joint.table, none, matrix.columns, classes, joint.sample, joint)


def _from_records(
    matrix: Features, labels: Any, weights: Any, missing: str, keep_unlabelled: bool
) -> Examples:
    given = {"features": matrix.rows} | ({} if labels is None else {"labels": labels})
    layout = Layout(given | {"weights": weights})
    order, weights = layout.spread("features", layout.columns["features"].values), layout.weights()
    codes, classes = np.full(len(order), -1, np.int32), pd.Index([])
    if labels is not None:
        codes, classes = encode(layout.columns["labels"].values, "labels")
        codes = layout.spread("labels", codes)
        _refuse_quantities(classes)

    complete = ~np.isnan(matrix.values).any(axis=1)[order] & (keep_unlabelled | (codes >= 0))
    n_missing = len(complete) - int(complete.sum())
    if n_missing and missing == "raise":
        where = describe_position(matrix.rows, order[np.argmin(complete)])
        raise ValueError(
            f"A feature or the label is missing in {plural(n_missing, 'record')}, the first at "
            f"{where}. Pass missing='drop' to leave those out."
        )
    kept = complete if weights is None else complete & (weights > 0)
    if not kept.any():
        raise ValueError("Nothing is left to count: every record has a missing value or no weight.")
    title = name_of(labels) or "labels"
    if n_missing:
        n_gaps = np.isnan(matrix.values)[order].sum(axis=0)
        gaps = [*zip(matrix.columns.labels, n_gaps, strict=True)]
        gaps += [] if keep_unlabelled else [(title, np.sum(codes < 0))]
        check_gaps(gaps, len(complete) - n_missing, n_missing)
    order, codes, weights = order[kept], codes[kept], None if weights is None else weights[kept]
    if not isinstance(classes, pd.CategoricalIndex):
        codes, classes = Encoded(codes, classes).without_unused_labels()
    if weights is None and not keep_unlabelled:  # weights may count repeats of a record
        check_classes(title, classes, len(order))

    mass, known = np.ones(len(order)) if weights is None else weights, codes >= 0
    csr = Csr(offsets(known), codes[known].astype(np.uint32), mass[known])
    alphabet = alphabet_pair(["", name_of(labels)], [classes[:0].to_flat_index(), classes])[1]
    warn_of_lookalikes(classes, alphabet.name)
    in_order = np.array_equal(order, np.arange(len(matrix.values)))
    rows = matrix.values if in_order else matrix.values[order]
    table = Table(csr, (len(order), len(classes)))
    sample = Sample.of_records(len(order), weights, n_missing)
    return Examples(rows, table, mass * ~known, matrix.columns, alphabet, sample)


def _refuse_quantities(classes: pd.Index) -> None:
    if classes.inferred_type in ("floating", "mixed-integer-float"):
        numbers = as_floats(classes.array)
        if len(odd := numbers[~np.isfinite(numbers) | (np.floor(numbers) < numbers)]):
            raise ValueError(
                f"labels must be classes, but has values such as {odd[0]:g}. Bin it, for example "
                "with pd.qcut, or make it a categorical if each value is a class."
            )
