"""Rank and cluster MovieLens films, beside implicit's ALS and other factorings.

Every rating is one record of interest. Each of five splits holds out a fifth of the records for
the test. Each method but modalprob's defaults is tuned on a fifth of the rest, and then refitted.
"""

import itertools
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from implicit.als import AlternatingLeastSquares
from scipy import sparse
from scipy.sparse.linalg import svds
from threadpoolctl import threadpool_limits

import harness
import modalprob as mp

N_SPLITS, LENGTH = 5, 10
RANKS = [8, 16, 24, 32, 48, 64]

Table = sparse.csr_matrix
Lists = Callable[[], np.ndarray]  # apart from the fit, so that the fit alone is timed


def modal(table: Table, **options: Any) -> Lists:
    """Fit a Recommender."""
    recommender = mp.learn.Recommender(**options).fit(table)
    users = np.arange(table.shape[0])
    return lambda: recommender.recommend(users, n=LENGTH, unseen="ignore")["item"].values


def top_unseen(table: Table, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Rank the products of two sets of factors."""
    return np.argsort(np.where(table.toarray(), np.inf, -left @ right.T))[:, :LENGTH]


def popularity(table: Table) -> Lists:
    """Rank by the number of records."""
    return partial(top_unseen, table, np.ones((table.shape[0], 1)), table.sum(axis=0).A.T)


def als(table: Table, **options: Any) -> Lists:
    """Fit implicit's ALS for its default 15 iterations, with BLAS on one thread as it asks."""
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(random_state=0, **options)
        model.fit(table, show_progress=False)
    return partial(top_unseen, table, model.user_factors, model.item_factors)


def factored(table: Table, k: int) -> Lists:
    """Take the SVD of the table itself."""
    u, s, vt = svds(table, k, rng=0)
    return partial(top_unseen, table, u * s, vt.T)


def factored_pmi(table: Table, k: int) -> Lists:
    """Take the SVD of the positive pointwise mutual information."""
    cells = table.tocoo(copy=True)
    expected = table.sum(axis=1).A1[cells.row] * table.sum(axis=0).A1[cells.col] / table.sum()
    cells.data = np.maximum(np.log(cells.data / expected), 0)
    u, s, vt = svds(cells.tocsr(), k, rng=0)
    return partial(top_unseen, table, u * s, vt.T)


METHODS: dict[str, tuple[Callable[..., Lists], dict[str, list[Any]]]] = {
    "modalprob, defaults": (modal, {}),
    "modalprob, one rank": (
        partial(modal, taper=False),
        {"n_modes": RANKS, "regularize": [(0, 1), (0, 2), (0, 3), (0, 5), (0.3, 3), (1, 3)]},
    ),
    "implicit's ALS": (
        als,
        {"factors": [32, 64, 128], "regularization": [10, 20, 30, 60], "alpha": [2, 4, 8]},
    ),
    "implicit's ALS, 32 factors": (
        partial(als, factors=32),
        {"regularization": [10, 20, 30, 60], "alpha": [2, 4, 8]},
    ),
    "SVD of P": (factored, {"k": RANKS}),
    "SVD of positive PMI": (factored_pmi, {"k": RANKS}),
    "Plain rank-k P(y given x)": (
        partial(modal, regularize=0, taper=False),
        {"n_modes": [1, 2, 4, *RANKS]},
    ),
    "Plain attribute matching": (
        partial(modal, regularize=0, taper=False, score="attribute"),
        {"n_modes": RANKS},
    ),
    "Popularity": (popularity, {}),
}


def split(records: pd.DataFrame, rng: np.random.Generator) -> tuple[Table, pd.DataFrame, Any]:
    """Return four fifths of the records as a table and as they are, and the other fifth."""
    held = rng.permutation(len(records)) < len(records) // 5
    kept, shape = records[~held], tuple(records.max() + 1)
    return Table((np.ones(len(kept)), (kept.user, kept.film)), shape), kept, records[held]


def ndcg(lists: Lists, held: pd.DataFrame) -> float:
    """Average over the users that have held-out records."""
    metrics = mp.learn.ranking_metrics(pd.DataFrame(lists()), held.user, held.film)
    return float(metrics["ndcg"].mean())


def tuned(fit: Callable[..., Lists], grid: dict[str, list[Any]], table: Table, held: Any) -> Any:
    """Return the settings that do best on validation records."""
    choices = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
    return max(choices, key=lambda choice: ndcg(fit(table, **choice), held))


def rank(ratings: xr.Dataset, repeats: int) -> None:
    """Print each method's test NDCG and fitting time."""
    records = pd.DataFrame(
        {name: pd.factorize(ratings[name].values)[0] for name in ("user", "film")}
    )
    rows = []
    for seed in range(N_SPLITS):
        rng = np.random.default_rng(seed)
        table, train, test = split(records, rng)
        inner, _, validation = split(train, rng)
        chosen = {name: tuned(*method, inner, validation) for name, method in METHODS.items()}
        jobs = {name: partial(METHODS[name][0], table, **chosen[name]) for name in METHODS}
        times = harness.best_times(jobs, repeats)
        rows += [(name, ndcg(jobs[name](), test), times[name], str(chosen[name])) for name in jobs]
    harness.print_header("method", "NDCG@10", "range", "fit, ms", "commonest settings")
    for name, own in pd.DataFrame(rows).groupby(0, sort=False):
        figures = f"{own[1].mean():.4f}", f"{own[1].min():.3f}–{own[1].max():.3f}"
        harness.print_row([name, *figures, f"{own[2].mean() * 1e3:.0f}", own[3].mode()[0]])


def genres(ratings: xr.Dataset, n_clusters: int = 20, least: int = 20) -> None:
    """Print I(cluster; genre) of the well-known films, and the same with clusters shuffled."""
    joint = mp.count(ratings["user"], ratings["film"], min_count=(0, least))
    modes = mp.learn.Recommender().fit(joint).modes
    tags = ratings[["film", "genres"]].to_dataframe().drop_duplicates().set_index("film")["genres"]
    tags = tags[modes.g["film"].values].str.split("|").explode()

    def information(labels: pd.Series) -> float:
        table = mp.count(labels[tags.index].values, tags.values)
        return float(mp.local.mutual_information(table)["exact"])

    harness.print_header("clusters", "films", "nats", "shuffled: mean", "most of 200")
    rng = np.random.default_rng(0)
    for method in ("kmeans", "mixture"):
        labels = mp.learn.cluster(modes, "film", n_clusters, method=method)["label"].to_series()
        shuffled = (pd.Series(rng.permutation(labels), labels.index) for _ in range(200))
        chance = list(map(information, shuffled))
        figures = information(labels), np.mean(chance), max(chance)
        harness.print_row([method, f"{len(labels):,}", *(f"{value:.3f}" for value in figures)])


if __name__ == "__main__":
    options = harness.arguments(__doc__)
    warnings.simplefilter("ignore", mp.DegenerateModesWarning)  # plain modes are shown to fail
    mp.set_options(progress=False)
    harness.print_machine("modalprob", "implicit", "scipy")
    ratings = mp.datasets.movielens(folder=options.data / "movielens")
    genres(ratings)
    rank(ratings, options.repeats)
