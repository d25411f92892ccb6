"""Records that the tests of vectors share."""

from functools import cache

import numpy as np
import pandas as pd

import modalprob as mp

DIGITS = mp.datasets.digit_views()
OUTLINE, PIXELS, MOMENTS = (DIGITS.filter(like=name) for name in ("fou", "kar", "zer"))
BIRDS = mp.datasets.penguins().to_dataframe()
BODY = BIRDS[["bill_length_mm", "island", "body_mass_g", "sex"]]


def squared_pair(n, seed=0, width=4):
    """Only x's first column matters, through its square. Uncapped, its tails would be a mode."""
    x, y = np.random.default_rng(seed).normal(size=(2, n, width))
    y[:, 0] = np.minimum(x[:, 0] ** 2, 4) + 0.4 * y[:, 0]
    return pd.DataFrame(x).add_prefix("x"), pd.DataFrame(y).add_prefix("y")


def noise(n, seed, width=4):
    return map(pd.DataFrame, np.random.default_rng(seed).normal(size=(2, n, width)))


def correlations(f, g, weights=None):
    pairs = zip(np.transpose(np.asarray(f)), np.transpose(np.asarray(g)), strict=True)
    covariances = [np.cov(a, b, aweights=weights) for a, b in pairs]
    return np.array([c[0, 1] / np.sqrt(c[0, 0] * c[1, 1]) for c in covariances])


def held_rows(modes):
    return mp.methods.result.fit_of(modes).kept_records.origin.positions


@cache
def digit_modes():
    return mp.decompose(OUTLINE, PIXELS, n_modes=4)
