"""The records that the benchmarks time."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import modalprob as mp


def planted(
    n_records: int = 20_000_000,
    shape: tuple[int, int] = (200_000, 50_000),
    n_groups: int = 40,
    seed: int = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """Draw integer records with Zipf marginals and planted groups.

    Each symbol belongs to one group. With a chance that runs from 0.3 to 0.7 over the groups,
    y comes from the group of x; otherwise it comes from the whole alphabet. Labels are shuffled,
    so that neither frequency nor group can be read from them.
    """
    rng = np.random.default_rng(seed)
    n_x, n_y = shape
    x = _zipf(rng, n_x, n_records)
    y = _zipf(rng, n_y, n_records)
    group = x % n_groups
    loyal = rng.random(n_records) < np.linspace(0.3, 0.7, n_groups)[group]
    y[loyal] = np.minimum(y - y % n_groups + group, n_y - 1)[loyal]
    shuffle = np.random.default_rng(0).permutation  # the same for every seed
    return shuffle(n_x)[x], shuffle(n_y)[y]


def scaled(
    scale: float, shape: tuple[int, int] = (200_000, 50_000), n_groups: int = 40
) -> tuple[np.ndarray, np.ndarray]:
    """Draw `planted` records, with their number and both alphabets scaled alike."""
    return planted(
        int(20_000_000 * scale), (int(shape[0] * scale), int(shape[1] * scale)), n_groups
    )


def words(n_labels: int, shortest: int, longest: int) -> np.ndarray:
    """Draw distinct labels of lower-case letters, whose lengths are spread evenly between two."""
    rng = np.random.default_rng(n_labels)
    letters = rng.integers(ord("a"), ord("z") + 1, (2 * n_labels, longest), np.uint8)
    letters[np.arange(longest) >= rng.integers(shortest, longest + 1, (len(letters), 1))] = 0
    return pd.unique(letters.view(f"S{longest}")[:, 0].astype(str).astype(object))[:n_labels]


def dense(size: int) -> pd.DataFrame:
    """Draw a square table of counts, five to a cell, whose logarithms have rank 20."""
    rng = np.random.default_rng(0)
    left, right = rng.normal(size=(2, size, 20)) * np.sqrt(np.linspace(0.2, 0.05, 20))
    return pd.DataFrame(rng.poisson(5 * np.exp(left @ right.T)))


def _zipf(rng: np.random.Generator, n_symbols: int, size: int) -> np.ndarray:
    mass = 1 / (np.arange(n_symbols) + 10)
    return rng.permutation(
        np.repeat(np.arange(n_symbols), rng.multinomial(size, mass / mass.sum()))
    )


def austen() -> tuple[np.ndarray, np.ndarray]:
    """Return Austen's pairs of words within three of each other, as Python strings."""
    pairs = mp.datasets.austen_pairs(window=3)
    return pairs["word"].values, pairs["context"].values


def movielens(data: Path) -> pd.DataFrame:
    """Read MovieLens ratings from ``movielens/ratings.csv.gz`` under `data`."""
    return pd.read_csv(data / "movielens/ratings.csv.gz")


def cells(n_cells: int = 50_000, n_genes: int = 20_000, n_types: int = 30) -> sparse.csr_array:
    """Draw counts of genes in cells of several types, 8% filled, in float32 as AnnData has them.

    The types give one mode fewer than their number. All further modes are noise.
    """
    rng = np.random.default_rng(0)
    by_type = rng.lognormal(0, 1.5, n_genes) * rng.lognormal(0, 0.5, (n_types, n_genes))
    by_type *= 0.105 * n_genes / by_type.sum(axis=1, keepdims=True)
    blocks = []
    for types in np.array_split(rng.integers(n_types, size=n_cells), max(n_cells // 1000, 1)):
        rates = by_type[types] * rng.lognormal(0, 0.3, (len(types), 1))
        blocks.append(sparse.csr_array(rng.poisson(rates).astype(np.float32)))
    return sparse.vstack(blocks, format="csr")
