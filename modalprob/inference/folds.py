"""The one loop over folds, and the scores of modes on records that they were not fitted to."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
import xarray as xr

from ..bases.columns import Indicators, is_gap
from ..core.arrays import ratio
from ..core.messages import about
from ..fit.sides import Side
from ..inputs.records import Records
from ..inputs.variables import Input, Variable, fit_basis
from ..labels.alphabet import Alphabet
from ..labels.arrays import labelled
from ..sums.moments import SampleMoments
from .design import Design
from .resampling import check_drawable
from .trends import without_trends

T = TypeVar("T")

# A mode that is weaker than this has arbitrary features, and so no correlation.
_NO_MODE = 1e-10
# A lower held-out correlation claims too little to be worth a warning.
LEAST_CLAIMED = 0.2
NEEDS_COUNTS = (
    "Cross-validation needs records, or a table of whole counts. For a weighted fit, pass its "
    "records as data=, with weights=. If a table's rows are samples, name them with groups=."
)


class Scores(NamedTuple):
    """Each mode's held-out correlation, and the H-score of the modes so far.

    A fit that predicts a target also has scores `of_target`, by name.
    """

    correlation: np.ndarray
    h_score: np.ndarray
    of_target: dict[str, float] | None = None

    @classmethod
    def of_pair(
        cls, sigma: np.ndarray, fitted: Sequence[np.ndarray], held: Sequence[np.ndarray]
    ) -> Self:
        """Score two variables' features. `held` is Cov(f), Cov(g) and Cov(f, g) on other records.

        `fitted` is Cov(f) and Cov(g) on the fit's own records, which a penalty shrinks.
        """
        (ff, gg, fg), h_score = held, np.empty(len(sigma))
        for k in range(1, len(sigma) + 1):
            top = slice(k), slice(k)
            core = np.linalg.solve(fitted[0][top], np.diag(sigma[:k]))
            core = np.linalg.solve(fitted[1][top], core.T).T
            h_score[k - 1] = np.sum(core * fg[top]) - np.sum(ff[top] @ core * (core @ gg[top])) / 2
        scales = np.sqrt(np.diag(ff) * np.diag(gg)) * (sigma > _NO_MODE)
        return cls(ratio(np.diag(fg), scales, np.nan), h_score)

    def labelled(self, axes: Sequence[Alphabet]) -> list[xr.DataArray]:
        """Label the correlations and the H-scores."""
        return [
            labelled(self.correlation, axes, "correlation", "held-out correlation"),
            labelled(self.h_score, axes, "h_score", "held-out H-score of the modes so far", "nat"),
        ]


def score_folds(
    design: Design,
    weigh: Callable[[np.ndarray], np.ndarray],
    score: Callable[[np.ndarray, np.ndarray], T],
    n_folds: int,
    rng: np.random.Generator,
    *,
    least: int = 1,
) -> list[T]:
    """Call `score` on the weights to fit with and those to hold out, for each fold of the units.

    `weigh` turns how often each unit is taken into weights of records or cells. Both parts of a
    fold must have at `least` so many that are not zero.
    """
    check_drawable(design.counts.sum())
    if not np.allclose(design.counts, np.rint(design.counts), rtol=1e-12, atol=1e-6):
        raise ValueError(NEEDS_COUNTS)
    scores = []
    for fold, times in enumerate(design.folds(n_folds, rng), 1):
        train, test = map(weigh, times)
        if (fewest := min(np.count_nonzero(train), np.count_nonzero(test))) < least:
            raise ValueError(
                f"There are too few records for {n_folds} folds: one has {fewest or 'none'} with "
                "weight."
            )
        with about(f"In fold {fold} of cross-validation"):
            scores.append(score(train, test))
    return scores


def with_own_bases(records: Records[Any]) -> Records[Any]:
    """Fit the bases of the continuous variables again, to these records alone."""
    variables = list(records.variables)
    for i, variable in enumerate(variables):
        has_basis = isinstance(variable, Variable) and variable.basis is not None
        if has_basis and len((data := records.summary(i)).values) > 1:
            given = Input(None, "", variable.alphabet.name, variable.basis)
            variables[i] = fit_basis(given, data).with_values(variable.values)
    return replace(records, variables=variables)


def covariances_of_pair(
    features: Callable[[Records[Any], int], np.ndarray],
    records: Any,
    trends: Sequence[np.ndarray] = (),
) -> list[np.ndarray]:
    """Return Cov(f), Cov(g) and Cov(f, g), given the `features` of x and y for some records.

    Any `trends` are columns, over records in memory, that are held fixed.
    """
    moments = records.add_up(partial(_sum_features, features, trends))
    if not moments.n:
        raise ValueError("Nothing is left to score: no record is complete and has weight.")
    (ff, fg), (_, gg) = (np.hsplit(half, 2) for half in np.vsplit(moments.products / moments.n, 2))
    return [ff, gg, fg]


def centred_in_new_labels(
    features: np.ndarray, control: Side, codes: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Centre each label of a control that a fold's fit lacked, whose effect moves both x and y."""
    if control.marginal.all():
        return features
    is_new = np.isin(codes, np.flatnonzero(control.marginal == 0))
    labels = Indicators(len(control.marginal)).rows(np.where(is_new, codes, -1).astype(int))
    weighted = labels.T * weights
    return features - labels @ ratio(weighted @ features, weighted.sum(axis=1)[:, None])


def _sum_features(
    features: Callable[[Records[Any], int], np.ndarray],
    trends: Sequence[np.ndarray],
    records: Records[Any],
) -> SampleMoments:
    rows = np.hstack([features(records, axis) for axis in (0, 1)])
    is_complete = ~is_gap(rows)
    rows, weights = rows[is_complete], records.masses[is_complete]
    if trends:
        rows = without_trends(rows, np.hstack(trends)[is_complete], weights)
    rows -= (mean := weights @ rows / (weights.sum() or 1))
    return SampleMoments(weights.sum(), mean, rows.T * weights @ rows)
