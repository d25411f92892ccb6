"""Notice series whose memory is longer than a test or a fold allows for."""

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
_LEAST_BETWEEN_BLOCKS = 0.6
_FEWEST_STEPS = 20
_DETREND = "Remove trends and cycles, or take differences"


def describe_autocorrelation(records: Records[Any], features: Features) -> str | None:
    """Give the reason for ``block=``, if the records are dated and two `features` have a memory."""
    if records.origin is None or not records.origin.has_times:
        return None
    if (n_steps := np.count_nonzero(np.bincount(steps := records.origin.steps()))) <= _FEWEST_STEPS:
        return None
    found = _lag_one_correlations(records, features, steps)
    if found.min() < max(_LEAST_AUTOCORRELATION, 3 / np.sqrt(n_steps)):
        return None
    return (
        "the records are a series, and the first features have the lag-one correlations "
        "{:.2f} and {:.2f}, which call for block=".format(*found)
    )


def describe_drift(
    records: Records[Any], features: Features, block: int | None = None
) -> str | None:
    """Say whether two `features` drift from block to block. By default there are twenty blocks.

    Unrelated series that both drift correlate, even in a run that was held out.
    """
    if records.origin is None or (span := int(np.ptp(steps := records.origin.steps())) + 1) < 40:
        return None
    blocks = blocks_of(steps, length := block or span // _FEWEST_STEPS)
    found = _lag_one_correlations(records, features, blocks)
    if found.min() < max(_LEAST_BETWEEN_BLOCKS, 2.5 / np.sqrt(blocks.max() + 1)):
        return None
    return (
        f"the first features both drift: their means over adjacent runs of {length} steps have the "
        f"correlations {found[0]:.2f} and {found[1]:.2f}. {_DETREND}"
        + ", or use longer blocks"
        * bool(block)
    )


def _lag_one_correlations(
    records: Records[Any], features: Features, steps: np.ndarray
) -> np.ndarray:
    """Sum each feature by step, and return the two largest correlations, in the features' order."""
    if not fits_dense(4, len(records)):
        return np.zeros(2)
    series = np.array([np.bincount(steps, each * records.masses) for each in features(records)])
    found = ratio(np.sum(series[:, 1:] * series[:, :-1], axis=1), np.sum(series**2, axis=1))
    return found[np.sort(np.argsort(found)[-2:])]
