"""Learn the views' bases: fit on some records, and keep what raises the score of others."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ...bases.columns import Columns
from ...core.arrays import dense
from ...core.progress import Progress
from ...inputs.records import Records
from .bumps import Bumps
from .ridge import RidgeProblem, mean_products, sum_columns
from .scores import ControlSpan
from .sides import VectorColumns

# Ridges are 10 to the power of minus a half, minus one, down to minus seven.
_RIDGES = 10 ** (-np.arange(1, 15) / 2)
_FIRST_RUNG = 4
_WIDER = 1.6
# A step counts as progress if it raises the score by this share, and so many may fail in a row.
_LEAST_GAIN, _PATIENCE = 0.003, 2
# A faint link may take several updates to stand out by so many standard errors.
_PATIENCE_WITHOUT_SIGNAL, _CLEAR = 5, 4
_LEAST_GAIN_BY_RIDGE = 0.001
_RECORDS_FOR_GRADIENTS = 2000
# Features are judged within so many deviations, and lose if they keep less of their variance there.
_FURTHEST, _LEAST_VARIANCE = 4.0, 0.5


class Trial(NamedTuple):
    """Some `columns`, their best rungs on the ladder of ridges, and the features that they give."""

    columns: list[Columns]
    rungs: tuple[int, ...]
    coefs: list[np.ndarray]
    correlations: np.ndarray

    @property
    def score(self) -> float:
        """The sum of the squared correlations. A negative one is noise, and costs only a little."""
        return float(np.where(self.correlations > 0, 1, -0.1) @ self.correlations**2)

    @property
    def ridges(self) -> np.ndarray:
        """The ridge of each view."""
        return _RIDGES[list(self.rungs)]


@dataclass(frozen=True, eq=False)
class Search:
    """Records to `train` on, and others to `validate` on. Both start with `n_views` views.

    The `span` of the controls is that of the second.
    """

    train: Records[Any]
    validate: Records[Any]
    span: ControlSpan
    n_views: int
    n_modes: int
    progress: Progress

    def trial(self, columns: Sequence[Columns], start: Trial | None = None) -> Trial:
        """Fit the columns under the ridges that do best, which are sought from those of `start`."""
        self.progress.step()
        problem = RidgeProblem.of(columns, self.n_views, sum_columns(columns, self.train))
        rungs = start.rungs if start else tuple(map(self._first_rung, columns[: self.n_views]))
        if not (n_modes := min(self.n_modes, problem.n_available)):
            no_features = [np.zeros((own.width, 0)) for own in columns]
            return Trial(list(columns), rungs, no_features, np.zeros(0))
        views = zip(columns, self.validate.variables, problem.views, strict=False)
        held = [self.span.residuals(dense(c.rows(v.values)) @ own.axes) for c, v, own in views]

        @cache
        def under(rungs: tuple[int, ...]) -> Trial:
            _, features = problem.solve(_RIDGES[list(rungs)], n_modes)
            scores = np.array(list(map(np.matmul, held, features)))
            coefs = [view.axes @ own for view, own in zip(problem.views, features, strict=True)]
            found = _bulk_correlations(scores, self.validate.masses)
            return Trial(list(columns), rungs, coefs, found)

        kinds = [type(own) if isinstance(own, VectorColumns) else None for own in columns]
        return _climb(under, rungs, kinds[: self.n_views])

    def best_of(self, choices: Sequence[Sequence[Columns]]) -> Trial:
        """Choose among each variable's columns, one variable at a time."""
        best = self.trial([own[0] for own in choices])
        for i, (_, *others) in enumerate(choices):
            for other in others:
                changed = self.trial([*best.columns[:i], other, *best.columns[i + 1 :]], best)
                best = max(best, changed, key=_score)
        return best

    def refined(self, best: Trial, n_updates: Sequence[int]) -> Trial:
        """Update each kernel's metric up to so many times, and then choose the bumps' width."""
        latest, n_failures = best, 0
        for update in range(max(n_updates)):
            latest = self.trial(self._updated(latest, [update < n for n in n_updates]), latest)
            n_failures = 0 if _is_progress(latest, best) else n_failures + 1
            best = max(best, latest, key=_score)
            has_signal = best.score > (_CLEAR * self._chance) ** 2
            if n_failures >= (_PATIENCE if has_signal else _PATIENCE_WITHOUT_SIGNAL):
                break
        return self._of_best_width(best)

    @property
    def _chance(self) -> float:
        """The standard error of a validation correlation of zero."""
        return len(self.validate) ** -0.5

    def _first_rung(self, columns: Columns) -> int:
        """Give one label or number a lasting ridge of two records, which tames only rare labels."""
        if isinstance(columns, VectorColumns):
            return _FIRST_RUNG
        return int(np.argmin(np.abs(np.log(_RIDGES * len(self.train) / 2))))

    def _updated(self, trial: Trial, is_due: Sequence[bool]) -> list[Columns]:
        """Refit the metrics, for which each mode counts by its squared validation correlation."""
        columns, strengths = list(trial.columns), trial.correlations.clip(self._chance)
        is_used, some = strengths > strengths.max(initial=0) / 10, slice(_RECORDS_FOR_GRADIENTS)
        for i in np.flatnonzero(is_due).tolist():
            if isinstance(own := columns[i], Bumps) and is_used.any():
                values, coef = self.train.variables[i].values[some], trial.coefs[i] * strengths
                columns[i] = own.refitted(values, self.train.masses[some], coef[:, is_used])
        return columns

    def _of_best_width(self, best: Trial) -> Trial:
        views = range(self.n_views)
        if not (chosen := [i for i in views if isinstance(best.columns[i], Bumps)]):
            return best
        for factor in 1 / _WIDER, _WIDER:
            start = best
            for _ in range(4):
                columns: list[Any] = best.columns
                wider = [c.widened(factor) if i in chosen else c for i, c in enumerate(columns)]
                if not _is_progress(latest := self.trial(wider, best), best):
                    break
                best = latest
            if best is not start:
                break
        return best


def _bulk_correlations(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Correlate features so that one which lives on a few extreme records does badly.

    Such features often correlate best, and would otherwise make every choice.
    """
    shares, bulk = weights / weights.sum(), scores.clip(-_FURTHEST, _FURTHEST)
    bulk -= (shares @ bulk)[:, None]
    bulk /= np.sqrt(np.maximum(shares @ bulk**2, _LEAST_VARIANCE))[:, None]
    return shares @ mean_products(bulk)


def _climb(
    under: Callable[[tuple[int, ...]], Trial], rungs: tuple[int, ...], kinds: list[Any]
) -> Trial:
    """Move the ridges while the score rises. Views with one kind of basis move together."""
    best = under(rungs)
    for kind in dict.fromkeys(filter(None, kinds)):
        moves = np.array([own is kind for own in kinds])
        for step in 1, -1:
            while (moved := best.rungs + step * moves).min() >= 0 and moved.max() < len(_RIDGES):
                latest = under(tuple(moved.tolist()))
                if not latest.score > best.score + _LEAST_GAIN_BY_RIDGE * abs(best.score):
                    break
                best = latest
    return best


def _score(trial: Trial) -> float:
    return trial.score


def _is_progress(latest: Trial, best: Trial) -> bool:
    return latest.score > best.score + _LEAST_GAIN * abs(best.score)
