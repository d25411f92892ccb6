"""Choose the pairs of predictors that improve an additive fit on held-out records.

The fit's residuals rank all pairs at once. The best one is fitted to them with each record left
out in turn, which a ridge gives in closed form. If it helps, it joins the fit, and the residuals
that remain rank the others again.
"""

from __future__ import annotations

import math
import zlib
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import TypeAlias

import numpy as np
import pandas as pd

from ...core.arrays import ratio
from ...core.messages import listing, quote
from ...core.options import check_dense
from ...inputs.records import AnyRecords, Records
from ...inputs.variables import Variable
from ...labels.alphabet import Alphabet
from .gram import MOST_COLUMNS, Gram
from .misfit import Misfit
from .priors import Prior
from .products import MOST_FEATURES, Margin, Pair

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
# It passes over two columns of labels that have more combinations than this.
_MOST_CELLS = 400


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
        pairs: list[Pair] = []
        for positions in filter(self._vary, listed):
            if (n_cells := self._count_cells(positions)) > MOST_FEATURES:
                raise ValueError(
                    f"The labels of {listing([self._names[i] for i in positions])} make "
                    f"{n_cells:,} combinations, and a pair may have {MOST_FEATURES:,}. Pool their "
                    "rare labels."
                )
            pairs.append(self._pair(positions, pairs))
        return pairs

    def helpful(self, listed: Sequence[Positions], misfits: list[Misfit]) -> list[Pair]:
        """Return those of the listed pairs that help, each judged alone."""
        return [pair for pair in self.every(listed) if self._add(pair, misfits, _LISTED_ERRORS)]

    def best(self, count: int, usable: Sequence[int], misfits: list[Misfit]) -> list[Pair]:
        """Find up to `count` pairs of the `usable` predictors, the most helpful first."""
        usable = [i for i in usable if self._vary([i])]
        leading, n_failed = self._leading_features(usable), 0
        cells = {(i, j): (usable[i], usable[j]) for i, j in combinations(range(len(usable)), 2)}
        untried = {k: own for k, own in cells.items() if self._count_cells(own) <= _MOST_CELLS}
        chosen: list[Pair] = []
        while untried and len(chosen) < count and n_failed < _PATIENCE:
            if not n_failed:
                evidence = _evidence(leading, misfits[0])
            pair = self._pair(untried.pop(max(untried, key=evidence.__getitem__)), chosen)
            has_room = self._width + sum(p.width + 1 for p in [*chosen, pair]) <= MOST_COLUMNS
            if has_room and (better := self._add(pair, misfits, _PICKED_ERRORS)):
                chosen, misfits, n_failed = [*chosen, pair], better, 0
            else:
                n_failed += 1
        return chosen

    def _add(self, pair: Pair, misfits: list[Misfit], n_errors: float) -> list[Misfit]:
        """Return the misfits with the pair added; or none, unless it helps each of them."""
        functions, improved = pair.functions(self._features_of(pair.positions)), []
        for misfit in misfits:
            if (better := misfit.improved(functions, n_errors)) is None:
                return []
            improved.append(better)
        return improved

    def _count_cells(self, positions: Positions) -> int:
        """Count the combinations of two predictors' labels. A quantity has none."""
        margins = (self._margins[i] for i in positions)
        return math.prod((len(m.spreads) + 1) * m.columns.are_indicators for m in margins)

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

    def _pair(self, positions: Positions, others: Sequence[Pair]) -> Pair:
        first, second = positions
        taken = [*self._names, *(pair.name for pair in others)]
        name = pair_name(self._names[first], self._names[second], taken)
        margins = self._margins[first], self._margins[second]
        return Pair.of(name, margins, self._features_of(positions), self._records)


def pair_name(first: Hashable, second: Hashable, taken: Sequence[Hashable]) -> str:
    """Name a pair as R's formulas do, with a suffix if that name is taken."""
    return Alphabet(f"{first}:{second}", pd.Index([])).renamed_to_avoid(taken, "x").name


def sample_in_memory(records: AnyRecords) -> Records[Variable]:
    """Return the records that have weight, or a random sample of them if they are many."""
    parts = records.add_up(partial(_sample, _MOST_RECORDS / records.add_up(_count_weighted)))
    variables = [
        replace(variable, values=np.concatenate([part.variables[i].values for part in parts]))
        for i, variable in enumerate(records.variables)
    ]
    return Records(variables, np.concatenate([part.masses for part in parts]))


def _count_weighted(records: Records[Variable]) -> int:
    return int(np.count_nonzero(records.masses))


def _sample(share: float, records: Records[Variable]) -> list[Records[Variable]]:
    """Seed each chunk by its own targets, or all chunks would give the same rows."""
    rng = np.random.default_rng(zlib.crc32(records.variables[-1].values.tobytes()))
    is_drawn = (rng.random(len(records)) < share) & (records.masses > 0)
    return [replace(records, origin=None).select(is_drawn)]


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
