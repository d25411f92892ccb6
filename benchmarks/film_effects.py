"""Predict films' mean ratings from who rated them, with mp.models.effect.

The ratings of a fifth of the films are hidden, all or all but three. The score is the RMSE of the
predicted mean of the hidden ratings, over the hidden films that have ten ratings or more.
"""

import logging
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

import harness
import modalprob as mp
import workloads

N_MODES = 32
N_SPLITS = 3
SAMPLING = {"draws": 1000, "tune": 500, "chains": 2, "progressbar": False}


def hide(ratings: pd.DataFrame, n_left: int, seed: int) -> tuple[pd.DataFrame, pd.Series]:
    """Return the visible ratings, and the means to predict."""
    films = np.random.default_rng(seed).permutation(ratings.movieId.unique())
    ratings = ratings.sample(frac=1, random_state=seed)
    by_film = ratings.groupby("movieId").rating
    hidden = ratings.movieId.isin(films[: len(films) // 5]) & (by_film.cumcount() >= n_left)
    scored = hidden & (by_film.transform("size") >= 10)
    return ratings[~hidden], ratings[scored].groupby("movieId").rating.mean()


def observe(visible: pd.DataFrame, effect: Any) -> None:
    """Add normal ratings around each film's effect, through each film's count, mean and scatter."""
    films = visible.groupby("movieId").rating
    sizes, noise = films.size().to_numpy(), pm.HalfNormal("noise")
    mean = pm.Normal("mean", 3.5) + effect
    pm.Normal("means", mean, noise / np.sqrt(sizes), observed=films.mean().to_numpy())
    scatter = ((visible.rating - films.transform("mean")) ** 2).sum()
    pm.Potential("scatter", -(sizes - 1).sum() * pm.math.log(noise) - scatter / (2 * noise**2))


def modal(visible: pd.DataFrame, wanted: pd.Index, modes: mp.Modes) -> np.ndarray:
    """Predict with a modal effect and a residual for each film."""
    with pm.Model():
        part = mp.models.effect(modes, y=np.unique(visible.movieId), residual=True)
        observe(visible, part.value)
    idata = part.sample(**SAMPLING)
    return float(idata.posterior["mean"].mean()) + part.predict(idata, wanted, average=True).values


def random_effect(visible: pd.DataFrame, wanted: pd.Index, covariates: pd.DataFrame) -> np.ndarray:
    """Predict with an exchangeable effect for each film, and a slope for any covariate."""
    films = np.unique(visible.movieId)
    design = ((covariates - covariates.mean()) / covariates.std()).assign(none=0.0)
    with pm.Model():
        slopes = pm.Normal("slopes", shape=design.shape[1])
        own = pm.HalfNormal("scale") * pm.Normal("standard", shape=len(films))
        observe(visible, pm.math.dot(design.loc[films].to_numpy(), slopes) + own)
        draws = pm.sample(**SAMPLING, random_seed=0, compute_convergence_checks=False).posterior
    mean, slopes, own = (
        array.mean(("chain", "draw")).values
        for array in (draws["mean"], draws["slopes"], draws["scale"] * draws["standard"])
    )
    own = pd.Series(own, films).reindex(wanted, fill_value=0)
    return mean + (design.loc[wanted] @ slopes + own).to_numpy()


def popularity_and_leniency(ratings: pd.DataFrame, visible: pd.DataFrame) -> pd.DataFrame:
    """Return each film's log number of raters, and how high those raters rate elsewhere."""
    by_user = visible.groupby("userId").rating
    own = visible.rating.reindex(ratings.index)
    total, size = (ratings.userId.map(part) for part in (by_user.sum(), by_user.size()))
    raters = ((total - own.fillna(0)) / (size - own.notna())).groupby(ratings.movieId)
    return pd.DataFrame({"popularity": np.log(raters.size()), "leniency": raters.mean()})


def rmse(predict: Callable[..., np.ndarray], split: tuple[Any, pd.Series], given: Any) -> float:
    """Score one method on one split."""
    visible, truth = split
    return float(np.sqrt(np.mean((predict(visible, truth.index, given) - truth) ** 2)))


def main() -> None:
    """Choose the regularisation on the visible films alone, and score each method."""
    ratings = workloads.movielens(harness.arguments(__doc__).data)
    logging.getLogger("pymc").setLevel(logging.ERROR)
    warnings.simplefilter("ignore", mp.DegenerateModesWarning)
    harness.print_machine("pymc")
    joint = mp.count(ratings.userId, ratings.movieId)
    candidates = {r: mp.decompose(joint, n_modes=N_MODES, regularize=r) for r in (0, 1, 3, 10)}
    chosen = []
    for seed in range(N_SPLITS):
        validation = hide(hide(ratings, 0, seed)[0], 0, 100 + seed)
        chosen.append(min(candidates, key=lambda r: rmse(modal, validation, candidates[r])))
    print(f"regularize, by split: {chosen}")

    harness.print_header("ratings left", "method", "RMSE", "gain", "gain by split")
    for n_left in (0, 3):
        scores = []
        for seed, regularize in enumerate(chosen):
            split = hide(ratings, n_left, seed)
            covariates = popularity_and_leniency(ratings, split[0])
            scores.append(
                {
                    "exchangeable": rmse(random_effect, split, covariates[[]]),
                    "popularity and leniency": rmse(random_effect, split, covariates),
                    "effect, plain modes": rmse(modal, split, candidates[0]),
                    "effect, regularised": rmse(modal, split, candidates[regularize]),
                }
            )
        table = pd.DataFrame(scores)
        for method, errors in table.items():
            gains = 1 - errors / table["exchangeable"]
            each = ", ".join(f"{gain:.0%}" for gain in gains)
            harness.print_row(
                [str(n_left), method, f"{errors.mean():.3f}", f"{gains.mean():.0%}", each]
            )


if __name__ == "__main__":
    main()
