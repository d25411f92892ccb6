"""The checks of `characterize`. The groups are the labels of y, and x is what is described."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

import modalprob as mp

from .links import Sample
from .trials import Check, Method, test

_MOST_COLUMNS = 6


def _checks(sample: Sample, rng: np.random.Generator) -> Iterator[Check]:
    labels, numbers = sample.labels()[1], sample.numbers()[1]
    by = labels.iloc[:, 0] if labels.size else pd.cut(numbers.iloc[:, 0].rank(), 3, labels=False)
    describe = partial(mp.characterize, sample.x.iloc[:, :_MOST_COLUMNS], by=by, **sample.design)
    yield test("characterize: one row", lambda: rng.choice(describe()["p_value"].dropna()))
    yield test("characterize: any q-value", lambda: describe()["q_value"].min())


METHODS = [Method(_checks)]
