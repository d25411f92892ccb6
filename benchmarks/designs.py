"""The level, power and coverage of every kind of fit, under each design of sampling."""

import warnings
from collections.abc import Callable
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import ndtr

import modalprob as mp

DESIGNS = "independent", "weighted", "clustered", "serial"
# For each true rank, the mean of every variable in each of some equally likely hidden classes.
CLASS_MEANS = [0.0], [-0.6, 0.6], [-2.0, 0.0, 2.0]
# For each true rank, the loadings of the two factors that x and y of a CCA share.
LOADINGS = (0, 0), (0.4, 0), (1.0, 0.5)
EDGES = -1.8, -0.6, 0.0, 0.6, 1.8
KNOTS = mp.bases.Spline(knots=[-0.7, 0.7], trim=0.03)
POPULATION = 1_000_000


class Kind(NamedTuple):
    """How to fit normal noise that has so many `columns`, given the true rank and any weights."""

    fit: Callable[[np.ndarray, int, Any], Any]
    columns: int = 3
    n: int = 1000
    group: int = 20
    block: int = 25


class Outcome(NamedTuple):
    """Shares of the runs. The first two are over the true rank, and the others over the mode."""

    too_many: np.ndarray
    too_few: np.ndarray
    covered: np.ndarray
    warned: np.ndarray


def sample(design: str, kind: Kind, rng: np.random.Generator) -> tuple[np.ndarray, dict[str, Any]]:
    """Draw standard normal noise, over (record, column), and the arguments for its design."""
    n, shape = kind.n, (kind.n, kind.columns)
    if design == "weighted":  # the chance of being sampled goes with x, with y, and with the pair
        noise = rng.standard_normal((6 * n, kind.columns))
        x, y = noise[:, -2], noise[:, -1]
        chance = np.where(x * y > 0, 1, 0.4) * np.where(y > -1, 1, 0.4)
        taken = np.flatnonzero(rng.random(6 * n) < chance)[:n]
        return noise[taken], {"weights": 1 / chance[taken]}
    if design == "clustered":  # a quarter of each column's variance belongs to the group
        groups = np.arange(n) // kind.group
        shared = rng.standard_normal((groups[-1] + 1, kind.columns))[groups]
        return 0.5 * shared + 0.75**0.5 * rng.standard_normal(shape), {"groups": groups}
    if design == "serial":
        series = lfilter([0.8], [1, -0.6], rng.standard_normal((n + 50, kind.columns)), axis=0)
        return series[50:], {"block": kind.block}
    return rng.standard_normal(shape), {}


def quantities(noise: np.ndarray, rank: int) -> np.ndarray:
    """Return variables that are independent given a class, so that any basis has this rank."""
    means = np.array(CLASS_MEANS[rank])
    return (means[(ndtr(noise[:, :1]) * len(means)).astype(int)] + noise[:, 1:]).T


def labels(noise: np.ndarray, rank: int) -> np.ndarray:
    """Cut the quantities into six labels."""
    return np.digitize(quantities(noise, rank), EDGES)


def _table(noise: np.ndarray, rank: int, weights: Any, **options: Any) -> mp.Modes:
    return mp.decompose(*labels(noise, rank), weights=weights, **options)


def _curves(basis: Any) -> Callable[[np.ndarray, int, Any], mp.Modes]:
    return lambda noise, rank, weights: mp.decompose(
        *quantities(noise, rank), weights=weights, x_basis=basis, y_basis=basis
    )


def _side_information(noise: np.ndarray, rank: int, weights: Any) -> mp.Modes:
    powers = pd.DataFrame(np.vander(np.arange(6.0), 4)[:, :3])
    return _table(noise, rank, weights, x_basis=mp.bases.SideInformation(powers))


def _known_marginals(noise: np.ndarray, rank: int, weights: Any) -> mp.Modes:
    below = ndtr(np.subtract.outer([-np.inf, *EDGES, np.inf], CLASS_MEANS[rank])).mean(axis=1)
    return _table(noise, rank, weights, px=np.diff(below), py=np.diff(below))


def _many(noise: np.ndarray, rank: int, weights: Any) -> mp.ManyModes:
    return mp.decompose_many(labels(noise, rank).T, weights=weights, n_modes=3)


def _cca(ridge: Any) -> Callable[[np.ndarray, int, Any], mp.CCA]:
    def fit(noise: np.ndarray, rank: int, weights: Any) -> mp.CCA:
        x, y = noise[:, 2::2], noise[:, 3::2]
        patterns = np.stack([np.ones(x.shape[1]), (-1) ** np.arange(x.shape[1])])
        shared = noise[:, :2] * LOADINGS[rank] @ patterns
        return mp.cca(x + shared, y + shared, ridge=ridge, weights=weights, n_modes=3)

    return fit


KINDS = {
    "Table": Kind(_table),
    "Bins": Kind(_curves(mp.bases.Bins(edges=[-np.inf, *EDGES, np.inf]))),
    "Splines": Kind(_curves(KNOTS)),
    "Side information": Kind(_side_information),
    "Known marginals": Kind(_known_marginals),
    "Many variables": Kind(_many, columns=5),
    "CCA": Kind(_cca(0), columns=10),
    "Ridge CCA": Kind(_cca(2), columns=22),
    "Wide CCA": Kind(_cca(50), columns=162, n=60, group=2, block=4),
}


@cache
def true_strengths(name: str) -> np.ndarray:
    """Return the first two σ, or inertias, of a very large sample at rank 2."""
    kind = KINDS[name]
    size = POPULATION if kind.columns < 50 else POPULATION // 5
    fit = kind.fit(np.random.default_rng(0).standard_normal((size, kind.columns)), 2, None)
    return (fit.inertia if isinstance(fit, mp.ManyModes) else fit.sigma).values[:2]


def study(name: str, design: str, n_runs: int, draws: int = 199) -> Outcome:
    """Test at level 5% for the true ranks 0, 1 and 2, and take 90% intervals at rank 2."""
    kind, truth = KINDS[name], true_strengths(name)
    found, covered, warned = np.zeros((n_runs, 3)), np.zeros((n_runs, 2)), np.zeros((n_runs, 2))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", mp.ModalprobWarning)
        for run, rank in product(range(n_runs), range(3)):
            rng = np.random.default_rng([run, rank, DESIGNS.index(design)])
            noise, options = sample(design, kind, rng)
            fit = kind.fit(noise, rank, options.get("weights"))
            test = mp.rank_test(fit, n_modes=rank + 1, draws=draws, seed=rng, **options)
            found[run, rank] = test.n_significant.item() - rank
            if rank == 2:
                drawn = mp.bootstrap(fit, n_modes=2, draws=draws, seed=rng, **options)
                values = drawn["inertia" if "inertia" in drawn else "sigma"].values[0]
                lower, upper = np.quantile(values, [0.05, 0.95], axis=0)
                covered[run] = (lower <= truth) & (truth <= upper)
                warned[run] = np.logical_not(drawn.attrs["reliable"])
    return Outcome(*(a.mean(axis=0) for a in (found > 0, found < 0, covered, warned)))
