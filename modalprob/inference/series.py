"""Notice series whose autocorrelation lasts longer than a test or a fold allows for."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.arrays import ratio
from ..core.options import fits_dense
from ..inputs.records import Records
from .design import blocks_of

Features = Callable[[Records[Any]], list[np.ndarray]]

# Two series with this lag-one correlation add a fifth to the variance of their covariance.
_LEAST_AUTOCORRELATION = 0.3
# The means of adjacent blocks correlate this much only if the memory is about as long as they are.
_LEAST_BETWEEN_BLOCKS = 0.5
_STANDARD_ERRORS = 3
_FEWEST_STEPS = 20
_DETREND = "Remove trends and cycles, or take differences"


def describe_memory(records: Records[Any], features: Features, block: int | None) -> str | None:
    """Give the reason, if two `features` have a longer memory than any `block` allows for."""
    if block:
        return _describe_drift(records, features, block)
    if records.origin is None or not records.origin.has_times:
        return None
    if (n_steps := np.count_nonzero(np.bincount(steps := records.origin.steps()))) <= _FEWEST_STEPS:
        return None
    found = _lag_one(_slowest_series(records, features, steps))
    if found.min() < max(_LEAST_AUTOCORRELATION, 3 / np.sqrt(n_steps)):
        return None
    return (
        "the records are an autocorrelated series: the first features have the lag-one "
        f"correlations {found[0]:.2f} and {found[1]:.2f}. To allow for that, pass block="
    )


def describe_chance_in_folds(
    records: Records[Any], features: Features, correlation: float, block: int | None
) -> str | None:
    """Give the reason, if unrelated series could have this correlation in runs that are held out.

    Series that both drift could, and so could strongly autocorrelated ones of a similar pace.
    """
    if (reason := _describe_drift(records, features, None)) or records.origin is None:
        return reason
    series = _slowest_series(records, features, steps := records.origin.steps())
    if (n_steps := len(np.unique(steps))) <= _FEWEST_STEPS:
        return None
    if _lag_one(series).min() < _LEAST_AUTOCORRELATION:
        return None
    # Bartlett's formula for the variance of a correlation, summed to the lag that gives the most.
    spectra = np.abs(np.fft.rfft(series, 2 * series.shape[1])) ** 2
    shared = np.fft.irfft(spectra)[:, : series.shape[1] // 4].prod(axis=0)
    n_samples = n_steps / (2 * shared.cumsum().max() / shared[0] - 1)
    if correlation > (reach := np.tanh(_STANDARD_ERRORS / np.sqrt(n_samples))):
        return None
    blocks = "the same blocks" if block else "block="
    return (
        f"the series are so autocorrelated that they are worth only about {n_samples:.0f} "
        f"independent samples, and unrelated series of that kind correlate by up to {reach:.2f}. "
        f"Test the link with mp.rank_test and {blocks}"
    )


def _describe_drift(records: Records[Any], features: Features, block: int | None) -> str | None:
    """Say whether two `features` drift from block to block. By default there are twenty blocks."""
    if records.origin is None or (span := int(np.ptp(steps := records.origin.steps())) + 1) < 40:
        return None
    blocks = blocks_of(steps, length := block or span // _FEWEST_STEPS)
    found = _lag_one(_slowest_series(records, features, blocks))
    # What their covariance gains from the drift goes with the product of the two.
    least = max(_LEAST_BETWEEN_BLOCKS, 2 / np.sqrt(blocks.max() + 1))
    if found.min() < _LEAST_AUTOCORRELATION or found.prod() < least**2:
        return None
    return (
        f"the first features both drift: their means over adjacent runs of {length} steps have the "
        f"correlations {found[0]:.2f} and {found[1]:.2f}. {_DETREND}"
        + ", or use longer blocks"
        * bool(block)
    )


def _slowest_series(records: Records[Any], features: Features, steps: np.ndarray) -> np.ndarray:
    """Sum each feature by step, and return the two with the most memory, in the features' order."""
    if not fits_dense(4, len(records)):
        return np.zeros((2, 2))
    series = np.array([np.bincount(steps, each * records.masses) for each in features(records)])
    return series[np.sort(np.argsort(_lag_one(series))[-2:])]


def _lag_one(series: np.ndarray) -> np.ndarray:
    return ratio(np.sum(series[:, 1:] * series[:, :-1], axis=1), np.sum(series**2, axis=1))
