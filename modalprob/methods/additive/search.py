"""Choose the pairs of predictors that improve an additive fit on held-out records.

The fit's residuals rank all pairs at once. The best one is fitted to them with each record left
out in turn, which a ridge gives in closed form. If it helps, it joins the fit, and the residuals
that remain rank the others again.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import TypeAlias

import numpy as np
import pandas as pd

from ...core.arrays import ratio
from ...core.messages import quote
from ...core.options import check_dense
from ...inputs.records import AnyRecords, Records
from ...inputs.variables import Variable
from ...labels.alphabet import Alphabet
from .gram import MOST_COLUMNS, Gram
from .misfit import Misfit
from .priors import Prior
from .products import Margin, Pair

Positions: TypeAlias = tuple[int, int]

# Pairs are chosen on a random sample of about this many records, if there are more.
_MOST_RECORDS = 100_000
# The ranking uses this many features of each predictor, and the residuals of this many classes.
_RANKING_FEATURES, _RANKING_CLASSES = 4, 8
# A pair must lower the held-out loss by this many standard errors. One that was picked from many
# needs more.
_LISTED_ERRORS, _PICKED_ERRORS = 1.0, 2.0
# The search ends when this many pairs in a row have not helped.
_PATIENCE = 8


class Candidates:
    """The pairs that can be made of the predictors of some records, which have these `names`."""

    def __init__(self, records: Records[Variable], sums: Gram, names: Sequence[Hashable]) -> None:
        self._records, self._names, self._width = records, names, len(sums.products)
        self._margins = [
            Margin.of(i, v, Prior.of(v.columns, sums.block(i, i)).features, sums.block(i, i))
            for i, v in enumerate(records.variables[:-1])
        ]
        self._features: dict[int, np.ndarray] = {}

    def every(self, listed: Sequence[Positions]) -> list[Pair]:
        """Return the pairs that are listed, whether or not they help."""
        return [self._pair(positions) for positions in listed if self._vary(positions)]

    def helpful(self, listed: Sequence[Positions], misfit: Misfit) -> list[Pair]:
        """Return those of the listed pairs that help, each judged alone."""
        pairs = self.every(listed)
        return [pair for pair in pairs if misfit.improved(self._functions(pair), _LISTED_ERRORS)]

    def best(self, count: int, usable: Sequence[int], misfit: Misfit) -> list[Pair]:
        """Find up to `count` pairs of the `usable` predictors, the most helpful first."""
        usable = [i for i in usable if self._vary([i])]
        leading = self._leading_features(usable)
        untried, n_failed = set(combinations(range(len(usable)), 2)), 0
        chosen: list[Pair] = []
        while untried and len(chosen) < count and n_failed < _PATIENCE:
            if not n_failed:
                evidence = _evidence(leading, misfit)
            untried.remove(cell := max(sorted(untried), key=evidence.__getitem__))
            pair = self._pair((usable[cell[0]], usable[cell[1]]))
            has_room = self._width + sum(p.width + 1 for p in [*chosen, pair]) <= MOST_COLUMNS
            if has_room and (better := misfit.improved(self._functions(pair), _PICKED_ERRORS)):
                chosen, misfit, n_failed = [*chosen, pair], better, 0
            else:
                n_failed += 1
        return chosen

    def _leading_features(self, positions: Sequence[int]) -> np.ndarray:
        """Return the smoothest features over (record, predictor, feature), with zeros for gaps."""
        shape = len(self._records), len(positions), _RANKING_FEATURES
        check_dense("The search for pairs", (3, *shape), "Use fewer predictors")
        leading = np.zeros(shape)
        for column, margin in enumerate(self._margins[i] for i in positions):
            first = margin._replace(features=margin.features[:, :_RANKING_FEATURES])
            features = first.at(self._records.variables[margin.position].values)
            leading[:, column, : features.shape[1]] = np.nan_to_num(features)
        return leading

    def _vary(self, positions: Sequence[int]) -> bool:
        return all(len(self._margins[i].spreads) for i in positions)

    def _features_of(self, positions: Positions) -> list[np.ndarray]:
        for i in set(positions) - set(self._features):
            shape = 3, len(self._records), len(self._margins[i].spreads)
            remedy = f"Pool the rare labels of {quote(self._names[i])}"
            check_dense("A pair of predictors", shape, remedy)
            self._features[i] = self._margins[i].at(self._records.variables[i].values)
        return [self._features[i] for i in positions]

    def _pair(self, positions: Positions) -> Pair:
        name = pair_name(self._names[positions[0]], self._names[positions[1]], self._names)
        margins = self._margins[positions[0]], self._margins[positions[1]]
        return Pair.of(name, margins, self._features_of(positions), self._records)

    def _functions(self, pair: Pair) -> np.ndarray:
        return pair.functions(self._features_of(pair.positions))


def pair_name(first: Hashable, second: Hashable, taken: Sequence[Hashable]) -> str:
    """Name a pair as R's formulas do, with a suffix if a column has that name."""
    return Alphabet(f"{first}:{second}", pd.Index([])).renamed_to_avoid(taken, "x").name


def sample_in_memory(records: AnyRecords) -> Records[Variable]:
    """Return the records that have weight, or a random sample of them if they are many."""
    parts = records.add_up(partial(_sample, _MOST_RECORDS / len(records)))
    columns = zip(
        *([variable.values for variable in part.variables] for part in parts), strict=True
    )
    variables = [
        replace(v, values=np.concatenate(c))
        for v, c in zip(records.variables, columns, strict=True)
    ]
    return Records(variables, np.concatenate([part.masses for part in parts]))


def _sample(share: float, records: Records[Variable]) -> list[Records[Variable]]:
    is_drawn = np.random.default_rng(0).random(len(records)) < share
    return [replace(records, origin=None).select(is_drawn & (records.masses > 0))]


def _evidence(leading: np.ndarray, misfit: Misfit) -> np.ndarray:
    """Sum the squared score tests of each pair's products, beyond what chance would give.

    `leading` is over (record, predictor, feature).
    """
    n_records, n_predictors, n_features = leading.shape
    features, total = leading.reshape(n_records, -1), np.zeros((n_predictors * n_features,) * 2)
    squares, n_classes = features**2, misfit.pulls.shape[1]
    for pulls in misfit.pulls.T[: 1 if n_classes == 2 else _RANKING_CLASSES]:
        variances = squares.T * pulls**2 @ squares
        total += np.maximum(ratio((features.T * pulls @ features) ** 2, variances) - 1, 0)
    return total.reshape(n_predictors, n_features, n_predictors, n_features).sum(axis=(1, 3))
