"""What a check of a softmax computes along the columns of its features."""

import numpy as np

from ..categorical import Counted
from ..classifier import Training
from ..diagnostics.checks import CheckFamily
from ..diagnostics.counts import Grouping, by_column, by_pair, by_product, paired_bands
from .pooling import Pooling
from .terms import Terms, has_order


def column_families(counted: Counted, training: Training, terms: Terms | None) -> list[CheckFamily]:
    """Return the statistics of single columns and of pairs, of which the strongest come first."""
    labels, classes, moments = training.features.labels, training.classes.labels, training.moments
    terms = terms or Terms({}, Pooling({}))
    (rows, positions), blocks = terms.pooling.split(counted.rows), terms.blocks
    numeric = np.setdiff1d(np.arange(len(labels)), [i for block in blocks.values() for i in block])
    levels = [
        Grouping.of_levels(
            rows[:, block].argmax(axis=1), labels[block], has_order(terms.sides[key])
        )
        for key, block in blocks.items()
    ]
    fine = levels + [Grouping.of_numbers(rows[:, i], labels[i]) for i in numeric]
    coarse = levels + [paired_bands(rows[:, i], labels[i]) for i in numeric]

    coef, places = moments.softmax().coef, np.arange(len(labels))[:, None]
    strengths = [moments.size(coef * np.isin(places, own)) for own in (*blocks.values(), *numeric)]
    order, pooled = (
        np.argsort(-np.array(strengths), kind="stable"),
        terms.pooling.groupings(positions),
    )
    numeric = numeric[order[order >= len(levels)] - len(levels)]
    return [
        by_column(fine + pooled, classes),
        by_pair(pooled + [coarse[i] for i in order], classes, counted.counts.sum(axis=1)),
        by_product(rows[:, numeric], labels[numeric], classes),
    ]
