"""Measure what batches and controls cost on a large table, and how well a batch is removed.

The table has 50,000 cells of 30 types in 20 batches, and 80 million non-zero counts of 20,000
genes. Each fit runs in a process of its own. Memory is the peak above that of the input. The
plain fit has 48 real modes, of which 19 are the batches'. Once those are removed, a call for 50
reaches further into the flat spectrum of the noise, which takes more steps. Batches that are dealt
at random have no effect, and so show the cost of the options alone.

For the removal, the blood cells are dealt into two batches, and each gene is thinned by
exp(−|0.8 z|) in each. A cell's 15 nearest neighbours in 15 modes then vote on its batch and type.
"""

import multiprocessing
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

import harness
import modalprob as mp

N_CELLS, N_GENES, N_TYPES, N_BATCHES, DEPTH = 50_000, 20_000, 30, 20, 2_100
N_PLANTINGS, N_NEIGHBOURS = 20, 15


def large_table(n_cells: int) -> tuple[sparse.csr_array, np.ndarray]:
    """Draw the counts, and each cell's batch."""
    rng = np.random.default_rng(0)
    by_type = rng.lognormal(0, 1.5, N_GENES) * rng.lognormal(0, 0.5, (N_TYPES, N_GENES))
    by_batch, batch = (
        rng.lognormal(0, 0.3, (N_BATCHES, N_GENES)),
        rng.integers(N_BATCHES, size=n_cells),
    )
    blocks = []
    for own in np.array_split(batch, max(n_cells // 1000, 1)):
        rates = by_type[rng.integers(N_TYPES, size=len(own))] * by_batch[own]
        rates *= (DEPTH * rng.lognormal(0, 0.3, len(own)) / rates.sum(axis=1))[:, None]
        blocks.append(sparse.csr_array(rng.poisson(rates).astype(np.float32)))
    return sparse.vstack(blocks, format="csr"), batch


def measure(path: Path, n_modes: int, options: dict[str, Any]) -> tuple[float, float, int]:
    """Return the seconds, megabytes and steps of one fit."""
    table = sparse.load_npz(path)
    few = {name: values[:600] for name, values in options.items()}
    mp.decompose(table[:600], n_modes=2, regularize=1, progress=False, **few)  # loads the kernels

    def fit() -> tuple[float, int]:
        start = time.perf_counter()
        modes = mp.decompose(table, n_modes=n_modes, progress=False, **options)
        return time.perf_counter() - start, modes.n_iter

    megabytes, (seconds, n_steps) = harness.peak_memory(fit)
    return seconds, megabytes, n_steps


def compare_costs(n_cells: int, repeats: int) -> None:
    """Print the time and memory of each kind of fit, beside those of the plain one."""
    table, batch = large_table(n_cells)
    print(f"{table.shape[0]:,} × {table.shape[1]:,}, {table.nnz:,} non-zero cells")
    others = np.random.default_rng(0).permutation(batch)
    kinds = {"plain": {}}
    for name, labels in ("", batch), (", without effect", others):
        kinds |= {
            f"batch={name}": {"batch": labels},
            f"given={name}": {"given": labels.astype(str)},
        }
    harness.print_header("modes", "fit", "seconds", "ratio", "MB", "ratio", "steps")
    with tempfile.TemporaryDirectory() as folder:
        sparse.save_npz(path := Path(folder, "table.npz"), table, compressed=False)
        for n_modes in 16, 50:
            jobs = [(path, n_modes, options) for options in kinds.values()] * repeats
            with multiprocessing.Pool(1, maxtasksperchild=1) as pool:
                found = np.reshape(pool.starmap(measure, jobs, chunksize=1), (repeats, -1, 3))
            best = found.min(axis=0)
            for kind, (seconds, size, n_steps) in zip(kinds, best, strict=True):
                times = [f"{seconds:.1f}", f"{seconds / best[0, 0]:.2f}"]
                sizes = [f"{size:,.0f}", f"{size / best[0, 1]:.2f}"]
                harness.print_row([str(n_modes), kind, *times, *sizes, f"{n_steps:.0f}"])


def accuracy(points: np.ndarray, labels: np.ndarray) -> float:
    """Return the share of the points whose nearest neighbours vote for their own label."""
    neighbours = NearestNeighbors(n_neighbors=N_NEIGHBOURS).fit(points).kneighbors()[1]
    votes = [np.bincount(own).argmax() for own in labels[neighbours]]
    return float(np.mean(votes == labels))


def compare_removal() -> None:
    """Print the mean and the range of both accuracies, over many plantings."""
    counts, cells = mp.datasets.pbmc()
    rows = []
    for rng in map(np.random.default_rng, range(N_PLANTINGS)):
        batch = rng.integers(2, size=len(counts))
        kept = np.exp(-abs(0.8 * rng.normal(size=(2, counts.shape[1]))))
        table = rng.binomial(counts.to_numpy(), kept[batch])
        kinds = {"plain": {}, "given=": {"given": batch == 1}, "batch=": {"batch": batch}}
        for kind, options in kinds.items():
            modes = mp.decompose(sparse.csr_array(table), n_modes=15, **options)
            points = modes.coordinates("x", scaling="principal").values
            rows.append(
                (kind, accuracy(points, batch), accuracy(points, cells.type.cat.codes.values))
            )
    harness.print_header("fit", "batch", "type")
    for kind, found in pd.DataFrame(rows).set_index(0).groupby(0, sort=False):
        figures = (f"{v.mean():.3f} ({v.min():.2f} to {v.max():.2f})" for _, v in found.items())
        harness.print_row([kind, *figures])


if __name__ == "__main__":
    arguments = harness.arguments(__doc__)
    harness.print_machine("modalprob", "numba")
    compare_costs(int(N_CELLS * arguments.scale), arguments.repeats)
    compare_removal()
