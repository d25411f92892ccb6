"""Average the features of one variable over the counts of each label of the other."""

from typing import Any

import numpy as np

from ...core.arrays import ratio
from .fit import ModesFit


def average_features(
    fit: ModesFit,
    axis: int,
    counts: Any,
    positions: np.ndarray,
    batches: np.ndarray | None = None,
    features: np.ndarray | None = None,
) -> np.ndarray:
    """Return E[g(Y) | x] less its mean, for labels of x; or on `axis` 1 the reverse.

    `counts` is sparse, with a row for each label to place. Its columns are at these `positions`
    among the fit's, or at −1 to be left out. A fit that has batches needs those of the rows. Other
    `features` may stand in for the fit's own.
    """
    placed, other = fit.sides[axis], fit.sides[1 - axis]
    scores, metric = other.features if features is None else features, other.metric
    prior_count = fit.total * placed.regularize / np.count_nonzero(placed.marginal)

    def average(rows: Any, profile: np.ndarray) -> np.ndarray:
        stretch = np.sqrt(ratio(metric, profile + (metric - other.marginal)))
        own = scores * stretch[:, None]
        # A label that had no mass in the fit has no place, so its counts cannot pull either.
        has_place = (positions >= 0) & (stretch[positions] > 0)
        centred = (own[positions] - profile @ own) * has_place[:, None]
        return ratio(rows @ centred, (rows @ has_place.astype(float) + prior_count)[:, None])

    if fit.batch_profiles is None or batches is None:
        return average(counts, other.marginal)
    counts, averages = counts.tocsr(), np.zeros((counts.shape[0], scores.shape[1]))
    for batch in np.unique(batches[batches >= 0]):
        rows = np.flatnonzero(batches == batch)
        averages[rows] = average(counts[rows], fit.batch_profiles[batch])
    return averages
