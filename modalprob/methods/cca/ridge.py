"""Choose the ridge of a CCA by the correlations of held-out samples."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations
from typing import Any, NamedTuple, Self

import numpy as np

from ...core.arrays import ratio
from ...core.blas import blas_for_matrices
from ...core.deferred import scipy
from ...core.options import check_dense
from ...inference.design import Design, Sampling, read_design
from ...inference.folds import score_folds
from ...inputs.fields import Field
from ...inputs.origin import Origin
from ...inputs.records import Records
from ...inputs.samples import only_counted
from ...solvers.direct import top_eigenpairs
from ...solvers.whitening import COLLINEAR, whitener
from .controls import ControlColumns

N_FOLDS = 5
# The ridges that are tried, as multiples of each field's greatest variance in any direction.
_MULTIPLES = 10 ** np.arange(-6, 1.1, 0.5)
# Beside a feature with the first of these multiples of the median spread, the ridges of a typical
# field are tried too. Past the second, only those are.
_OTHER_UNITS, _FAR_UNITS = 1e2, 1e5
_MODES_JUDGED = 3
# The largest ridge is taken whose score is within this share of the best.
_AS_GOOD = 1e-3
# Samples count as independent at the lag where their autocorrelation falls below this.
_LOW_AUTOCORRELATION = 0.2
# A regression that leaves less than this share of a column's spread leaves only rounding error.
_NOTHING_LEFT = 1e-10
_QR_BLOCK = 32


class _Fold(NamedTuple):
    """The weight of each sample in fitting, and in scoring."""

    train: np.ndarray
    test: np.ndarray


@dataclass(frozen=True, eq=False)
class RidgeSearch:
    """Both `fields` on their principal axes, the sparse columns of any `controls`, and the folds.

    `ridges` has the candidates, over (candidate, x or y), from the weakest to the strongest.
    """

    fields: Sequence[np.ndarray]
    controls: Any
    folds: Sequence[_Fold]
    ridges: np.ndarray

    @classmethod
    def of(
        cls,
        samples: Records[Field],
        columns: ControlColumns,
        areas: Sequence[np.ndarray | None],
        sampling: Sampling,
        rng: np.random.Generator,
    ) -> Self:
        """Hold the samples out by their groups or else in runs, as befits a series."""
        samples = only_counted(samples)
        if (n := len(samples)) < 4 * N_FOLDS:
            raise ValueError(f"ridge='cv' needs {4 * N_FOLDS} complete samples; got {n}.")
        width = sum(len(field.grid.used) for field in samples.variables)
        check_dense("ridge='cv'", (5, n, width), "Choose the ridge on some of the samples")
        controls = columns.rows(samples.variables[2].values) if columns.variables else None
        regression = _Regression(controls, samples.masses)
        fields, scales = zip(
            *(
                _components(regression.residuals(field.take().astype(float)), area, samples.masses)
                for field, area in zip(samples.variables, areas, strict=False)
            ),
            strict=True,
        )
        ladders = np.unique(np.transpose(scales), axis=0)
        ridges = np.vstack([[0, 0], *(np.outer(_MULTIPLES, ladder) for ladder in ladders)])
        if sum(field.shape[1] for field in fields) >= n - regression.rank:
            ridges = ridges[1:]  # without ridge, some correlations must be 1
        design = _design(samples, sampling, fields)
        folds = score_folds(design, partial(design.weigh, samples), _Fold, N_FOLDS, rng, least=0)
        return cls(fields, controls, folds, ridges)

    @cached_property
    def best(self) -> tuple[float, float]:
        """The ridge of x and of y under which the first modes correlate most when held out."""
        with blas_for_matrices(min(self._side_by_side.shape)):
            scores = [self._score(train, [test], self.ridges)[0] for train, test in self.folds]
        x, y = self.ridges[_best(scores, self._masses)]
        return float(x), float(y)

    def held_out_correlations(self, n_modes: int) -> np.ndarray:
        """Score each fold under the ridge that the others choose, and average the folds.

        Under `best`, which the same samples chose, even unrelated fields would correlate.
        """
        inner = np.zeros((N_FOLDS, N_FOLDS, len(self.ridges), _MODES_JUDGED))
        with blas_for_matrices(min(self._side_by_side.shape)):
            for (i, first), (j, second) in combinations(enumerate(self.folds), 2):
                train = np.minimum(first.train, second.train)
                tests = np.minimum(second.test, first.train), np.minimum(first.test, second.train)
                inner[i, j], inner[j, i] = self._score(train, tests, self.ridges)
            ridges = (self.ridges[[_best(scores, self._masses)]] for scores in inner)
            found = [
                self._score(train, [test], ridge, n_modes)[0, 0]
                for (train, test), ridge in zip(self.folds, ridges, strict=True)
            ]
        return np.average(found, 0, self._masses)

    @cached_property
    def _masses(self) -> list[float]:
        return [fold.test.sum() for fold in self.folds]

    def _score(
        self,
        train: np.ndarray,
        tests: Sequence[np.ndarray],
        ridges: np.ndarray,
        n_modes: int = _MODES_JUDGED,
    ) -> np.ndarray:
        """Fit under the weights `train`. Return the correlations over (test, ridge, mode)."""
        correlations = np.zeros((len(tests), len(ridges), n_modes))
        if np.count_nonzero(train) <= 2:
            return correlations
        rows = _Regression(self.controls, train).residuals(self._side_by_side)
        (x, x_sizes, x_axes), (y, y_sizes, y_axes) = map(
            _principal_axes, self._condensed(rows[train > 0], train[train > 0])
        )
        if not (k := min(n_modes, len(x_sizes), len(y_sizes))):
            return correlations
        slopes = list(_slopes(x.T @ y, x_sizes, y_sizes, ridges, k))
        for out, test in zip(correlations, tests, strict=True):
            if np.count_nonzero(test) > 2:
                own = self._own_regression(train, test)
                s, t = self._condensed(own.residuals(rows[test > 0]), own.weights)
                s, t = s @ (x_axes.T / x_sizes), t @ (y_axes.T / y_sizes)
                out[:, :k] = [_cosines(s @ f, t @ g) for f, g in slopes]
        return correlations

    @cached_property
    def _side_by_side(self) -> np.ndarray:
        return np.hstack(self.fields)

    def _condensed(self, rows: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
        """Return x and y in no more rows than both have columns, with the same mean products."""
        rows = rows * np.sqrt(weights / weights.sum())[:, None]
        if len(rows) > (width := rows.shape[1]):  # this QR takes half of the time of NumPy's
            rows = np.triu(scipy.linalg.lapack.dgeqrt(min(width, _QR_BLOCK), rows)[0][:width])
        return np.hsplit(rows, [self.fields[0].shape[1]])

    def _own_regression(self, train: np.ndarray, test: np.ndarray) -> "_Regression":
        """Centre held-out samples on their own mean, and on their own controls if they allow it.

        What is left of a trend, or of a shift between groups, would otherwise move both features.
        """
        if self.controls is None:
            return _Regression(None, test[test > 0])
        is_used = abs(self.controls).T @ test > 0
        if 2 * np.count_nonzero(is_used) > np.count_nonzero(test):
            is_used &= abs(self.controls).T @ train == 0
        return _Regression(self.controls[test > 0][:, is_used], test[test > 0])


@dataclass(frozen=True, eq=False)
class _Regression:
    """Least squares on a constant and the sparse columns of any `controls`, under `weights`."""

    controls: Any
    weights: np.ndarray

    @property
    def rank(self) -> int:
        return 1 if self.controls is None else 1 + self._root.shape[1]

    def residuals(self, rows: np.ndarray) -> np.ndarray:
        left = rows - rows[self.weights.argmax()]  # which makes a constant exactly zero
        left -= self._shares @ left
        if self.controls is None:
            return left
        before = self._shares @ left**2
        cross = self.controls.T @ (left * self._shares[:, None])
        left -= self.controls @ (self._root @ (self._root.T @ cross))
        left -= self._shares @ left
        return left * (self._shares @ left**2 > _NOTHING_LEFT**2 * before)

    @cached_property
    def _shares(self) -> np.ndarray:
        return self.weights / self.weights.sum()

    @cached_property
    def _root(self) -> np.ndarray:
        weighted = self.controls.T * self._shares
        means = weighted.sum(axis=1)
        covariance = (weighted @ self.controls).toarray() - np.outer(means, means)
        return whitener(covariance, atol=COLLINEAR)[0]


def _components(
    rows: np.ndarray, areas: np.ndarray | None, weights: np.ndarray
) -> tuple[np.ndarray, tuple[float, float]]:
    """Return centred samples on their principal axes, where a ridge means what it does on the grid.

    Also return a typical and the greatest variance, whose multiples are worth trying as ridges.
    """
    rows = rows if areas is None else rows * np.sqrt(areas)
    spread = np.sqrt(weights @ rows**2 / (weights.sum() - 1))
    rows, spread = rows[:, spread > 0], spread[spread > 0]
    if not len(spread):
        return np.zeros((len(rows), 1)), (0.0, 0.0)
    # This is the median, unless more features are large than could go without a ridge.
    usual = np.sort(spread)[max((len(spread) - 1) // 2, len(spread) - 1 - len(rows) // 10)]
    # The ridges spare such features wholly, or remove them wholly, so their units can be tamed.
    tamed = spread.clip(usual / _FAR_UNITS, usual * _FAR_UNITS)
    left, sizes, _ = _principal_axes(rows * (tamed / spread))
    greatest = typical = float(np.cov(left[:, 0] * sizes[0], aweights=weights))
    if spread.max() > _OTHER_UNITS * usual:
        typical = float(np.sum(spread.clip(0, usual) ** 2))
    return left * sizes, (typical, typical if spread.max() > tamed.max() else greatest)


def _principal_axes(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    left, sizes, right = np.linalg.svd(rows, full_matrices=False)
    rank = np.count_nonzero(sizes > 1e-13 * sizes[0])
    return left[:, :rank], sizes[:rank], right[:rank]


def _best(by_fold: Any, masses: Sequence[float]) -> int:
    """Choose a ridge from correlations over (fold, ridge, mode)."""
    scores = np.sum(np.average(by_fold, 0, masses).clip(0) ** 2, axis=1)
    return int(np.flatnonzero(scores >= scores.max() * (1 - _AS_GOOD))[-1])


def _slopes(
    cross: np.ndarray, x_sizes: np.ndarray, y_sizes: np.ndarray, ridges: np.ndarray, n_modes: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield, for each ridge, the first modes as combinations of the whitened principal axes."""
    for x_ridge, y_ridge in ridges:
        x, y = (
            (sizes / np.hypot(sizes, np.sqrt(ridge)))[:, None]
            for sizes, ridge in [(x_sizes, x_ridge), (y_sizes, y_ridge)]
        )
        shrunk = x * cross * y.T
        tall = shrunk.T if (is_wide := len(x) < len(y)) else shrunk
        short = top_eigenpairs((tall.T @ tall)[None], n_modes)[1][0]
        f, g = (short, tall @ short) if is_wide else (tall @ short, short)
        yield x * f, y * g


def _cosines(s: np.ndarray, t: np.ndarray) -> np.ndarray:
    return ratio(np.sum(s * t, axis=0), np.linalg.norm(s, axis=0) * np.linalg.norm(t, axis=0))


def _design(samples: Records[Field], sampling: Sampling, fields: Sequence[np.ndarray]) -> Design:
    origin = samples.origin
    if sampling.groups is None and origin is not None:
        if len(origin.shape) == 1 and not origin.has_times:  # rows that were left out leave no hole
            samples = replace(samples, origin=(origin := Origin(None, (len(samples),))))
        if sampling.block is None and np.ptp(steps := origin.steps()) >= 2 * N_FOLDS:
            sampling = Sampling(block=min(_decorrelation_lag(field, steps) for field in fields))
    return read_design(samples, sampling)[1]


def _decorrelation_lag(field: np.ndarray, steps: np.ndarray) -> int:
    """Return the lag by which a field's first components all have a low autocorrelation."""
    steps, first = steps - steps.min(), field[:, :_MODES_JUDGED]
    series = np.column_stack([np.bincount(steps, component) for component in first.T])
    series = ratio(series, np.abs(series).max(axis=0, keepdims=True))  # or squares may overflow
    spectrum = np.abs(np.fft.rfft(series, 2 * len(series), axis=0)) ** 2
    covariances = np.fft.irfft(spectrum, axis=0)[: max(len(series) // (4 * N_FOLDS), 1) + 1]
    is_low = covariances <= _LOW_AUTOCORRELATION * covariances[0]
    is_low[-1] = True
    return max(int(is_low.argmax(axis=0).max()), 1)
