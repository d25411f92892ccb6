"""The checks of additive ACE. Each run takes a target of labels, a transformed or a linear one."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import modalprob as mp

from .links import Sample
from .pairs import checks_of_fit
from .trials import Check, Method

_MOST_PREDICTORS = 4


def fits_of(sample: Sample) -> dict[str, Callable[[], mp.ACE]]:
    """Return the fits that a sample allows, by the basis of the target."""
    labels, numbers = sample.labels()[1], sample.numbers()[1]
    fit = partial(mp.ace, sample.x.iloc[:, :_MOST_PREDICTORS], weights=sample.weights)
    targets = {"categorical": labels, "spline": numbers, "linear": numbers}
    return {
        basis: partial(fit, columns.iloc[:, 0], y_basis=basis)
        for basis, columns in targets.items()
        if columns.size
    }


def _checks(sample: Sample, rng: np.random.Generator) -> Iterator[Check]:
    fits = fits_of(sample)
    yield from checks_of_fit("ace", fits[rng.choice(list(fits))](), sample, rng)


METHODS = [Method(_checks)]
