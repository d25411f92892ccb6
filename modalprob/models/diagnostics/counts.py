"""What a check computes of a table over (row, class): its counts in groups of rows or of cells."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import combinations
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.linalg import orth
from scipy.special import logit

from ...core.arrays import ratio
from ...sums.table import Table
from .checks import CheckFamily

_BANDS = 5
_PAIRED_BANDS = 3
_PAIRED_LEVELS = 6
_PROBABILITY_BANDS = 8
_MOST_SCORE = 3  # in standard deviations; an outlier would decide a product alone
# More classes than this share their bands of probability.
_MOST_CALIBRATED = 10
# Limits on the number of pairs of columns, times that of the rows and that of the classes.
_MOST_PAIRED_ROWS = 4_000_000
_MOST_PAIRED_CLASSES = 2_000


class Grouping(NamedTuple):
    """Each row's group by one column, and the groups' names. No group is empty."""

    codes: np.ndarray
    names: list[str]
    is_ordered: bool = False

    @classmethod
    def of_levels(cls, codes: np.ndarray, names: Sequence[Any], is_ordered: bool = False) -> Self:
        """Group rows by their position among `names`."""
        used, codes = np.unique(codes, return_inverse=True)
        return cls(codes, [str(names[i]) for i in used], is_ordered)

    @classmethod
    def of_numbers(cls, numbers: np.ndarray, label: Any, n_bands: int = _BANDS) -> Self:
        """Group rows by value or, if the values are many, into bands of about equal size."""
        values, codes = np.unique(numbers, return_inverse=True)
        if len(values) <= n_bands:
            return cls(codes, [f"{label} = {value:.4g}" for value in values], True)
        shares = np.arange(1, n_bands + 1) / n_bands
        tops = np.unique(np.quantile(numbers, shares, method="inverted_cdf"))
        if len(tops) == 1:  # nearly all have the largest value
            tops = values[-2:]
        bottoms = values[np.searchsorted(values, [-np.inf, *tops[:-1]], "right")]
        names = [f"{label} {a:.4g} to {b:.4g}" for a, b in zip(bottoms, tops, strict=True)]
        return cls(np.searchsorted(tops, numbers), names, True)

    def coarsened(self, sizes: np.ndarray) -> Self:
        """Merge neighbouring groups, or else the smallest, given each row's number of records."""
        if len(self.names) <= _PAIRED_LEVELS:
            return self
        if self.is_ordered:
            merged = np.arange(len(self.names)) * _PAIRED_LEVELS // len(self.names)
            pieces = np.split(np.array(self.names), np.flatnonzero(np.diff(merged)) + 1)
            return self._replace(codes=merged[self.codes], names=list(map(" or ".join, pieces)))
        largest = np.argsort(-np.bincount(self.codes, sizes), kind="stable")[: _PAIRED_LEVELS - 1]
        merged = np.full(len(self.names), len(largest))
        merged[largest] = np.arange(len(largest))
        names = [*(self.names[i] for i in largest), "other levels"]
        return self._replace(codes=merged[self.codes], names=names)


class Predictions(NamedTuple):
    """The probabilities over (row, class): their posterior `mean`, and those `of` a draw.

    The mean has seen the records that it was fitted to, so against it they look too predictable.
    Those are compared with each draw instead. For other records, `of` is None.
    """

    mean: np.ndarray
    of: Callable[[int], np.ndarray] | None


def by_column(groupings: Sequence[Grouping], classes: Sequence[Any]) -> CheckFamily:
    """Count each class in each group of each column."""
    return _grouped("single columns", groupings, classes)


def by_pair(
    groupings: Sequence[Grouping], classes: Sequence[Any], sizes: np.ndarray
) -> CheckFamily:
    """Count each class in the cells of pairs of columns; of many columns, only the first ones."""
    columns = [grouping.coarsened(sizes) for grouping in groupings if len(grouping.names) > 1]
    n_columns = _paired_columns(len(sizes), len(classes))
    crossed, contrasts = [], []
    for first, second in combinations(columns[:n_columns], 2):
        used, codes = np.unique(first.codes * len(second.names) + second.codes, return_inverse=True)
        i, j = np.divmod(used, len(second.names))
        names = [f"{first.names[a]}, {second.names[b]}" for a, b in zip(i, j, strict=True)]
        crossed.append(Grouping(codes, names))
        margins = np.hstack([np.eye(len(first.names))[i], np.eye(len(second.names))[j]])
        interaction = _without(margins, np.bincount(codes, sizes))
        contrasts.append(sparse.kron(sparse.csr_array(interaction), sparse.eye_array(len(classes))))
    family = _grouped("pairs of columns", crossed, classes)
    return family._replace(contrasts=sparse.block_diag(contrasts, "csr") if crossed else None)


def by_product(numbers: np.ndarray, labels: Sequence[Any], classes: Sequence[Any]) -> CheckFamily:
    """Sum the products of two numeric columns over each class, and the squares of each column.

    For a smooth interaction or bend, this one number says more than all the cells of the pair.
    """
    n_columns = _paired_columns(len(numbers), len(classes))
    centred = numbers[:, :n_columns] - numbers[:, :n_columns].mean(axis=0)
    scores = ratio(centred, centred.std(axis=0)).clip(-_MOST_SCORE, _MOST_SCORE)
    i, j = np.triu_indices(scores.shape[1])
    products = scores[:, i] * scores[:, j]
    linear = orth(np.column_stack([scores, np.ones(len(scores))]))
    products -= linear @ (linear.T @ products)  # the model fits the linear part by construction
    kept = np.flatnonzero(products.std(axis=0) > 1e-8)
    names = [
        f"standardised {labels[i[k]]} × {labels[j[k]]}: {label}" for k in kept for label in classes
    ]
    products, blocks = products[:, kept].T, np.arange(len(names)) // len(classes)
    return CheckFamily("products of columns", names, lambda t, _: (products @ t).ravel(), blocks)


def paired_bands(numbers: np.ndarray, label: Any) -> Grouping:
    """Group rows by a number, coarsely enough to cross it with another column."""
    return Grouping.of_numbers(numbers, label, _PAIRED_BANDS)


def calibration(predictions: Predictions, classes: Sequence[Any], sizes: np.ndarray) -> CheckFamily:
    """Count the records in bands of the probability of their class or, of many, of its lift."""
    mean, of_draw = predictions
    is_pooled = len(classes) > _MOST_CALIBRATED

    def banded(chances: np.ndarray) -> np.ndarray:
        """Return what is banded, with a row for each set of bands."""
        return (
            ratio(chances, sizes @ chances / sizes.sum()).reshape(1, -1) if is_pooled else chances.T
        )

    typical = mean if of_draw is None else of_draw(0)
    values, variances = banded(typical), sizes[:, None] * typical * (1 - typical)
    if is_pooled:
        edges = [band_edges(values[0], (sizes[:, None] * typical).ravel())]
        names, links = [lift_names(edges[0])], np.log(values.clip(1e-12))
    else:
        edges = [band_edges(own, sizes) for own in values]
        names, links = list(map(band_names, classes, edges)), logit(values.clip(1e-12, 1 - 1e-12))
    lengths = list(map(len, names))

    @lru_cache(maxsize=1)
    def bands(draw: int) -> np.ndarray:
        own = values if of_draw is None else banded(of_draw(draw))
        within = np.column_stack(list(map(np.searchsorted, edges, own)))
        return (within + np.cumsum([0, *lengths[:-1]])).ravel()

    def compute(table: np.ndarray, draw: int) -> np.ndarray:
        return np.bincount(bands(draw if of_draw else 0), table.ravel(), sum(lengths))

    labels = [name for own in names for name in own]
    family = CheckFamily("calibration", labels, compute, np.repeat(np.arange(len(names)), lengths))
    if of_draw is None:
        return family._replace(are_counts=True)
    sums = compute(variances, 0), compute(variances * links.T.reshape(variances.shape), 0)
    pieces = (np.split(own, np.cumsum(lengths[:-1], dtype=int)) for own in sums)
    blocks = [sparse.csr_array(block) for block in map(without_trend, *pieces)]
    contrasts = sparse.block_diag(blocks, "csr")
    return family._replace(contrasts=contrasts, are_counts=True, uses_draw=True)


def without_trend(weights: np.ndarray, link_sums: np.ndarray) -> np.ndarray:
    """Return the matrix that takes a straight line in the link out of deviations in some bands.

    A model fits that line by construction. What its own records show of one comes from its priors:
    from shrinkage if they are narrow, and from the noise of the draws if they are wide.
    """
    return _without(np.column_stack([np.ones(len(weights)), ratio(link_sums, weights)]), weights)


def dispersion(predictions: Predictions, sizes: np.ndarray) -> CheckFamily:
    """Measure the distance of all counts from the model's, if rows have several records each."""
    mean, of_draw = predictions

    def distance(table: np.ndarray, draw: int) -> np.ndarray:
        expected = sizes[:, None] * (mean if of_draw is None else of_draw(draw))
        return 4 * np.sum((np.sqrt(table) - np.sqrt(expected)) ** 2)

    if sizes.sum() < 2 * np.count_nonzero(sizes):
        return CheckFamily("dispersion", [], distance)
    if sizes.sum() < mean.size:  # that distance would mostly measure the empty cells
        return repeats(lambda counts: Table.from_dense(counts.astype(float)))
    labels = ["the Freeman–Tukey statistic"]
    return CheckFamily("dispersion", labels, distance, uses_draw=bool(of_draw), is_distance=True)


def repeats(as_table: Callable[[np.ndarray], Table]) -> CheckFamily:
    """Find how often records of one class are in the same row, whatever the class's total."""

    def compute(data: np.ndarray, _: int) -> np.ndarray:
        table = as_table(data)
        (columns, counts), totals = table.cells()[1:], table.margins[1]
        chances = ratio(counts - 1, totals[columns] - 1)
        return np.atleast_1d(counts @ chances / max(totals[totals > 1].sum(), 1))

    return CheckFamily(
        "dispersion", ["the chance that two records of a class share a row"], compute
    )


def band_edges(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the inner edges of bands of about equal weight. They lie between the values."""
    distinct, shares = np.unique(values), np.arange(1, _PROBABILITY_BANDS) / _PROBABILITY_BANDS
    tops = np.quantile(values, shares, weights=weights, method="inverted_cdf")
    above = np.unique(np.searchsorted(distinct, tops, "right"))
    above = above[above < len(distinct)]
    return (distinct[above - 1] + distinct[above]) / 2


def band_names(title: Any, edges: np.ndarray) -> list[str]:
    """Name the bands of probability between inner edges."""
    ends = zip([0, *edges], [*edges, 1], strict=True)
    return [f"{title} at a probability of {low:.3g} to {high:.3g}" for low, high in ends]


def lift_names(edges: np.ndarray) -> list[str]:
    """Name the bands of lift, which is a class's probability over its mean probability."""
    ends = zip([0, *edges], [*edges, np.inf], strict=True)
    return [f"records at a lift of {low:.3g} to {high:.3g}" for low, high in ends]


def _paired_columns(n_rows: int, n_classes: int) -> int:
    """Return the number of columns whose pairs are within the limits."""
    most_pairs = max(min(_MOST_PAIRED_ROWS // n_rows, _MOST_PAIRED_CLASSES // n_classes), 1)
    return int(np.sqrt(2 * most_pairs + 0.25) + 0.5)


def _grouped(name: str, groupings: Sequence[Grouping], classes: Sequence[Any]) -> CheckFamily:
    labels = [f"{group}: {label}" for g in groupings for group in g.names for label in classes]
    if not labels:
        return CheckFamily(name, labels, lambda table, _: table[:0])
    rows = np.arange(len(groupings[0].codes))
    members = sparse.vstack(
        [sparse.csr_array((np.ones(len(rows)), (g.codes, rows))) for g in groupings]
    )
    blocks = np.repeat(np.arange(len(groupings)), [len(g.names) * len(classes) for g in groupings])
    return CheckFamily(
        name, labels, lambda table, _: (members @ table).ravel(), blocks, are_counts=True
    )


def _without(design: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the matrix that removes, from deviations of counts, what a design of rates fits."""
    root = np.sqrt(np.maximum(sizes, 1e-6))[:, None]
    fitted = orth(root * design)
    return np.eye(len(design)) - fitted / root @ (fitted * root).T
