"""Choose the ridge of a CCA by the correlations of held-out samples."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ...core.arrays import ratio
from ...core.options import check_dense
from ...inference.design import Design, Sampling, read_design
from ...inference.folds import score_folds
from ...inputs.fields import Field
from ...inputs.records import Records
from ...inputs.samples import complete_samples
from ...solvers.regression import Regression
from ...solvers.solve import DEFAULT_SETTINGS, solve_dense
from ...solvers.whitening import COLLINEAR, whitener

N_FOLDS = 5
# The ridges that are tried, as multiples of each field's greatest variance in any direction.
_MULTIPLES = np.r_[0, 10 ** np.arange(-6, 1.1, 0.5)]
_MODES_JUDGED = 3
# The largest ridge is taken whose score is within this share of the best.
_AS_GOOD = 1e-3
# Samples count as independent at the lag where their autocorrelation falls below this.
_LOW_AUTOCORRELATION = 0.2


class ChosenRidge(NamedTuple):
    """The ridge of x and of y, and each mode's held-out correlation under it."""

    ridge: tuple[float, float]
    correlation: np.ndarray


def choose_ridge(
    samples: Records[Field],
    areas: Sequence[np.ndarray | None],
    n_modes: int,
    sampling: Sampling,
    rng: np.random.Generator,
) -> ChosenRidge:
    """Try a range of ridges, and keep the one whose first modes correlate most when held out.

    Samples are held out by their groups or else in runs, as befits a series.
    """
    samples = complete_samples(samples)
    if len(samples) < 4 * N_FOLDS:
        raise ValueError(f"ridge='cv' needs {4 * N_FOLDS} complete samples; got {len(samples)}.")
    width = sum(len(field.grid.used) for field in samples.variables)
    check_dense("ridge='cv'", (4, len(samples), width), "Choose it on some of the samples")
    weights = samples.masses
    controls = samples.variables[2].take() if len(samples.variables) > 2 else None
    fields = [
        _components(_residuals(field.take().astype(float), controls, weights), area)
        for field, area in zip(samples.variables, areas, strict=False)
    ]
    greatest = [float(np.cov(field[:, 0], aweights=weights)) for field in fields]
    design = _design(samples, sampling, fields)
    n_modes = min(n_modes, len(samples), width)

    def score(train: np.ndarray, test: np.ndarray) -> np.ndarray:
        if np.count_nonzero(train) <= 2:
            return np.zeros((len(_MULTIPLES), 3, n_modes))
        left = [_residuals(field, controls, train) for field in fields]
        return _held_out_sums(left, train, test, np.outer(_MULTIPLES, greatest), n_modes)

    # Over (ridge, st or ss or tt, mode), summed over the held-out samples of all folds.
    weigh = partial(design.weigh, samples)
    sums = np.sum(score_folds(design, weigh, score, N_FOLDS, rng, least=0), axis=0)
    correlations = ratio(sums[:, 0], np.sqrt(sums[:, 1] * sums[:, 2]))
    judged = correlations[:, :_MODES_JUDGED]
    scores = np.sum(judged.clip(0) ** 2, axis=1)
    n_taken = 1 if controls is None else np.linalg.matrix_rank(controls)
    if sum(field.shape[1] for field in fields) >= len(samples) - n_taken:
        scores[0] = -1  # without ridge, some correlations must be 1
    best = len(scores) - 1 - np.argmax(scores[::-1] >= scores.max() * (1 - _AS_GOOD))
    x, y = _MULTIPLES[best] * np.array(greatest)
    return ChosenRidge((float(x), float(y)), correlations[best])


def _residuals(rows: np.ndarray, controls: np.ndarray | None, weights: np.ndarray) -> np.ndarray:
    """Take away the mean, and what any controls predict, as they are under these weights."""
    rows = rows - np.average(rows, 0, weights)
    if controls is None:
        return rows
    weighted = controls * weights[:, None]
    root, _ = whitener(controls.T @ weighted, rtol=COLLINEAR)
    return Regression.of(rows.T @ weighted, root).residuals(rows, controls)


def _components(rows: np.ndarray, areas: np.ndarray | None) -> np.ndarray:
    """Return the samples on their principal axes, where a ridge means what it does on the grid."""
    left, sizes, _ = np.linalg.svd(rows if areas is None else rows * np.sqrt(areas), False)
    kept = max(np.count_nonzero(sizes > 1e-13 * sizes[0]), 1)
    return left[:, :kept] * sizes[:kept]


def _design(samples: Records[Field], sampling: Sampling, fields: list[np.ndarray]) -> Design:
    if sampling.groups is None and sampling.block is None:
        origin = samples.origin
        if origin is not None and np.ptp(origin.steps()) >= 2 * N_FOLDS:
            lags = [_decorrelation_lag(field, origin.steps()) for field in fields]
            sampling = Sampling(block=min(lags))
    return read_design(samples, sampling)[1]


def _decorrelation_lag(field: np.ndarray, steps: np.ndarray) -> int:
    """Return the lag by which a field's first components all have a low autocorrelation."""
    steps, first = steps - steps.min(), field[:, :_MODES_JUDGED]
    series = np.column_stack([np.bincount(steps, component) for component in first.T])
    spectrum = np.abs(np.fft.rfft(series, 2 * len(series), axis=0)) ** 2
    covariances = np.fft.irfft(spectrum, axis=0)[: max(len(series) // (4 * N_FOLDS), 1) + 1]
    is_low = covariances <= _LOW_AUTOCORRELATION * covariances[0]
    is_low[-1] = True
    return max(int(is_low.argmax(axis=0).max()), 1)


def _held_out_sums(
    fields: list[np.ndarray], train: np.ndarray, test: np.ndarray, ridges: np.ndarray, n_modes: int
) -> np.ndarray:
    """Fit under the weights `train`, and sum the features' products under the weights `test`."""
    axes, variances, tested = [], [], []
    for centred in fields:
        rows = centred[train > 0] * np.sqrt(train[train > 0] / (train.sum() - 1))[:, None]
        left, sizes, right = np.linalg.svd(rows, full_matrices=False)
        is_real = sizes > 1e-12 * sizes[0]
        axes.append(left[:, is_real])
        variances.append(sizes[is_real, None] ** 2)
        rows = centred[test > 0] * np.sqrt(test[test > 0])[:, None]
        tested.append(rows @ right[is_real].T / sizes[is_real])
    cross, sums = axes[0].T @ axes[1], np.zeros((len(ridges), 3, n_modes))
    for out, ridge in zip(sums, ridges if (k := min(n_modes, *cross.shape)) else [], strict=False):
        shrinks = [np.sqrt(v / (v + amount)) for v, amount in zip(variances, ridge, strict=True)]
        found = solve_dense(shrinks[0] * cross * shrinks[1].T, k, DEFAULT_SETTINGS)
        slopes = map(np.multiply, shrinks, found.vectors)
        s, t = (r @ w / np.linalg.norm(w, axis=0) for r, w in zip(tested, slopes, strict=True))
        out[:, :k] = np.sum([s * t, s * s, t * t], axis=1)
    return sums
