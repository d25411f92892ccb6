"""Time multiple correspondence analysis beside prince, and measure the memory of each.

A million records of 20 variables, each with 3 to 12 labels, share five hidden classes. Each method
finds ten modes, in a process of its own. Memory is the peak above that of the records.
"""

import multiprocessing
from typing import Any

import numpy as np
import pandas as pd
import prince

import harness
import modalprob as mp

N_VARIABLES, N_MODES = 20, 10
KINDS = {"categorical": "category", "integer": np.int64, "text": "str"}


def survey(n_records: int) -> pd.DataFrame:
    """Draw the answers, as small integers."""
    rng = np.random.default_rng(0)
    hidden, columns = rng.integers(5, size=n_records), {}
    for number in range(N_VARIABLES):
        edges = rng.dirichlet(np.full(3 + number % 10, 2.0), 5).cumsum(axis=1)[:, :-1]
        answers = (rng.random((n_records, 1)) > edges[hidden]).sum(axis=1, dtype=np.int8)
        columns[f"q{number}"] = answers
    return pd.DataFrame(columns)


def ours(records: pd.DataFrame) -> np.ndarray:
    """Return the inertias from modalprob."""
    return mp.decompose_many(records, n_modes=N_MODES).inertia.values


def theirs(records: pd.DataFrame) -> np.ndarray:
    """Return the inertias from prince, with its defaults."""
    return prince.MCA(N_MODES, random_state=0).fit(records).eigenvalues_


def measure(fit: Any, kind: str, n_records: int, repeats: int) -> tuple[float, float, np.ndarray]:
    """Return seconds, megabytes and inertias."""
    records = survey(n_records).astype(KINDS[kind])
    fit(records[:100_000])  # loads the kernels
    megabytes, inertia = harness.peak_memory(lambda: fit(records))
    return harness.best_times({"": lambda: fit(records)}, repeats)[""], megabytes, inertia


if __name__ == "__main__":
    options = harness.arguments(__doc__)
    harness.print_machine("modalprob", "prince", "pandas")
    harness.print_header("labels", "seconds", "prince", "ratio", "MB", "prince", "gap in inertia")
    for kind in KINDS:
        jobs = [(fit, kind, int(1e6 * options.scale), options.repeats) for fit in (ours, theirs)]
        with multiprocessing.Pool(1, maxtasksperchild=1) as pool:
            times, sizes, inertias = zip(*pool.starmap(measure, jobs, chunksize=1), strict=True)
        figures = [f"{t:.3g}" for t in times] + [f"{times[1] / times[0]:.0f}×"]
        gap = np.abs(np.subtract(*inertias)).max()
        harness.print_row([kind, *figures, *(f"{size:,.0f}" for size in sizes), f"{gap:.0e}"])
