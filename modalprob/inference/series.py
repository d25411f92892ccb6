"""Notice records that are taken for independent, but are a series with a memory."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.arrays import ratio
from ..core.options import fits_dense
from ..inputs.records import Records

# Two series with this lag-one correlation add a fifth to the variance of their covariance.
_LEAST_AUTOCORRELATION = 0.3
_FEWEST_STEPS = 20


def describe_autocorrelation(
    records: Records[Any], features: Callable[[Records[Any]], list[np.ndarray]]
) -> str | None:
    """Give the reason for ``block=``, if the records are dated and two `features` have a memory."""
    origin = records.origin
    if origin is None or not origin.has_times or not fits_dense(4, len(records)):
        return None
    if (n_steps := np.count_nonzero(np.bincount(steps := origin.steps()))) <= _FEWEST_STEPS:
        return None
    series = np.array([np.bincount(steps, each * records.masses) for each in features(records)])
    correlations = ratio(np.sum(series[:, 1:] * series[:, :-1], 1), np.sum(series**2, 1))
    correlations = correlations[np.sort(np.argsort(correlations)[-2:])]
    if correlations.min() < max(_LEAST_AUTOCORRELATION, 3 / np.sqrt(n_steps)):
        return None
    return (
        "the records are a series, and the first features have the lag-one correlations "
        "{:.2f} and {:.2f}, which call for block=".format(*correlations)
    )
