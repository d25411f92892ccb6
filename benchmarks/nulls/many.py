"""The checks of many variables. Each run takes labels, curves or ordinal scales.

Only the link between x and y is broken, so a fit takes one column of each. Where the records are
independent, it also takes a second column of y, which is shuffled once more.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd

import modalprob as mp

from .links import Sample
from .pairs import checks_of_fit
from .trials import Check, Method

_N_LEVELS = 6


def fits_of(sample: Sample, rng: np.random.Generator) -> dict[str, Callable[[], mp.ManyModes]]:
    """Return the fits that a sample allows, by their basis."""
    fit, fits = partial(mp.decompose_many, weights=sample.weights, n_modes=1, tol=1e-3), {}
    for basis, (x, y) in {"categorical": sample.labels(), "spline": sample.numbers()}.items():
        if x.size and y.size:
            frame = pd.DataFrame({"x": x.iloc[:, 0], "y": y.iloc[:, 0]})
            if not sample.units:
                frame["z"] = y.iloc[:, -1].array[rng.permutation(len(y))]
            fits[basis] = partial(fit, frame, bases=basis)
            if basis == "spline":
                fits["ordinal"] = partial(fit, frame.apply(_as_scale), bases="ordinal")
    return fits


def _checks(sample: Sample, rng: np.random.Generator) -> Iterator[Check]:
    fits = fits_of(sample, rng)
    yield from checks_of_fit("many variables", fits[rng.choice(list(fits))](), sample, rng)


def _as_scale(values: pd.Series) -> pd.Series:
    """Cut a quantity into ranges of equal width, whose outer ones are then rare."""
    return pd.cut(values.clip(*values.quantile([0.005, 0.995])), _N_LEVELS, labels=False)


METHODS = [Method(_checks)]
