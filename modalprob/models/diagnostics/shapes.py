"""What a check computes of continuous data: the shape of each column, and of each pair."""

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations, permutations
from typing import Any

import numpy as np

from ...core.arrays import ratio
from .checks import CheckFamily

QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)

# Takes the data or a replicate, and returns a matrix over (record, column).
Selection = Callable[[np.ndarray], np.ndarray]


def shape_families(labels: Sequence[Any], groups: Mapping[str, Selection]) -> list[CheckFamily]:
    """Return the statistics of columns with these labels, in groups of records by their title.

    A normal model fits the means and correlations by construction, but nothing else here.
    """

    def family(name: str, names: list[str], compute: Selection, size: int) -> CheckFamily:
        def in_each_group(values: np.ndarray, _: int) -> np.ndarray:
            return np.concatenate([compute(select(values)) for select in groups.values()])

        names = [title + name for title in groups for name in names]
        return CheckFamily(name, names, in_each_group, np.arange(len(names)) // size)

    quantiles = [f"{label}, {share:.0%} quantile" for label in labels for share in QUANTILES]
    moments = [f"{label}, {name}" for label in labels for name in ("skewness", "kurtosis")]
    linear = [f"correlation of {a} and {b}" for a, b in combinations(labels, 2)]
    curved = [f"correlation of {a} and the square of {b}" for a, b in permutations(labels, 2)]
    curved += [f"correlation of the squares of {a} and {b}" for a, b in combinations(labels, 2)]
    return [
        family("quantiles", quantiles, _quantiles, len(QUANTILES)),
        family("correlations", linear, _correlations, 1),
        family("skewness and kurtosis", moments, _moments, 1),
        family("curvature in pairs of columns", curved, _curvature, 1),
    ]


def _standardised(rows: np.ndarray) -> np.ndarray:
    centred = rows - rows.mean(axis=0)
    spread = np.sqrt(np.mean(centred * centred, axis=0))
    return ratio(centred, spread * (spread > 1e-12 * np.abs(rows[0])))


def _quantiles(rows: np.ndarray) -> np.ndarray:
    return np.quantile(rows, QUANTILES, axis=0).T.ravel()


def _correlations(rows: np.ndarray) -> np.ndarray:
    scores = _standardised(rows)
    return (scores.T @ scores / len(rows))[np.triu_indices(rows.shape[1], 1)]


def _moments(rows: np.ndarray) -> np.ndarray:
    scores = _standardised(rows)
    cubes = scores * scores * scores
    return np.column_stack([cubes.mean(axis=0), (cubes * scores).mean(axis=0)]).ravel()


def _curvature(rows: np.ndarray) -> np.ndarray:
    scores = _standardised(rows)
    mixed = scores.T @ _standardised(scores**2) / len(rows)
    return np.append(mixed[~np.eye(len(mixed), dtype=bool)], _correlations(scores**2))
