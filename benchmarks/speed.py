"""Time modalprob beside its fastest peer and its last release, and print a table of all targets.

Each peer gets the loosest setting that keeps every σ within 1e-6. Compilation is timed apart.
"""

import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from dask.callbacks import Callback
from threadpoolctl import threadpool_limits

import everyday
import harness
import modalprob as mp
import peers
import release
import workloads
from contests import FORK, Contest, choose_contest, notes

FIRST_DATA = (
    "import timeit, modalprob as mp; table, birds = mp.datasets.caith(), mp.datasets.penguins()"
)
FIRST_CALLS = {
    "`bootstrap`": "mp.bootstrap(table, n_modes=2)",
    "map": "mp.maximal_correlation(birds[['bill_length_mm', 'bill_depth_mm', 'species']])",
}
Job = Callable[[], Any]


def report(work: str, against: str, ours: str, theirs: str, ratio: str, target: str = "") -> None:
    """Print a row."""
    harness.print_row([work, against, ours, theirs, ratio, target])


def race(work: str, against: str, ours: Job, theirs: Job, target: str = "") -> None:
    """Time both sides."""
    ours()
    mine, peer = harness.best_times({"ours": ours, "theirs": theirs}, OPTIONS.repeats).values()
    report(work, against, f"{mine:.3g} s", f"{peer:.3g} s", f"{peer / mine:.1f}×", target)


def race_records(title: str, x: Any, y: Any, contest: Contest) -> None:
    """Time the whole pipeline."""
    ours, theirs = partial(contest.ours, x, y), partial(contest.pipeline, x, y)
    race(f"{title} to {contest.n_modes} modes", f"pandas, {contest.name}", ours, theirs)


def race_tuned_peer(title: str, x: Any, y: Any, contest: Contest) -> None:
    """Hold the peer's BLAS to one thread, which on a small table is faster than its default."""
    with threadpool_limits(1):
        theirs = harness.best_times({"": partial(contest.pipeline, x, y)}, OPTIONS.repeats)[""]
    mine = harness.best_times({"": partial(contest.ours, x, y)}, OPTIONS.repeats)[""]
    figures = f"{mine:.3g} s", f"{theirs:.3g} s", f"{theirs / mine:.1f}×"
    report(f"{title} to {contest.n_modes} modes", "the same on one BLAS thread", *figures)


def race_table(title: str, x: Any, y: Any, target: str) -> None:
    """Time the solvers alone."""
    contest = choose_contest(title, peers.scipy_count(x, y), 64)
    ours = partial(contest.ours, mp.count(x, y))
    theirs = partial(contest.peer, peers.scipy_count(x, y))
    race(f"{title}, table to 64 modes", contest.name, ours, theirs, target)


def race_cells() -> None:
    """Time 50 modes of cells by genes. The peer takes minutes, so it runs only to be tuned."""
    counts = workloads.cells(int(50_000 * OPTIONS.scale))
    title = "{:,} × {:,}".format(*counts.shape)
    contest = choose_contest(title, counts, 50, is_huge=True)
    jobs = {tol: partial(mp.decompose, counts, n_modes=50, tol=tol) for tol in (1e-5, "sampling")}
    times, theirs = harness.best_times(jobs, OPTIONS.repeats).values(), contest.seconds
    works = f"50 modes of {title}", 'The same with `tol="sampling"`'
    for work, mine, target in zip(works, times, ("6×", "15×"), strict=True):
        report(
            work, contest.name, f"{mine:.3g} s", f"{theirs:.3g} s", f"{theirs / mine:.1f}×", target
        )
    (peak, fine), rough = harness.peak_memory(jobs[1e-5]), jobs["sampling"]()
    size = (counts.data.nbytes + counts.indices.nbytes) / 1e6
    figures = f"{peak:,.0f} MB", f"{size:,.0f} MB", f"{peak / size:.2f}"
    report("Its peak memory above the input", "the input", *figures, "≤ 3")
    error = float(abs(fine.sigma - rough.sigma).max()) * fine.joint.total**0.5
    notes.append(
        f"It takes {fine.n_iter} steps, or {rough.n_iter} with {rough.rough.sum().item()} rough "
        f"modes, whose σ are within {error:.2f} / √n."
    )
    counts = workloads.cells(counts.shape[0], 2000)
    pca = partial(peers.scanpy_pca, peers.dtm(counts, np.float32), 50)
    name, job = fastest({solver: partial(pca, solver) for solver in ("covariance_eigh", "arpack")})
    ours = partial(mp.decompose, counts, n_modes=50)
    race("The same on 2,000 columns", f"scanpy, {name}", ours, job, "5×")


def race_codes(title: str, x: np.ndarray, y: np.ndarray, contest: Contest) -> None:
    """Time integers, and categoricals that have text for their categories."""
    race_records(f"{title} integers", x, y, contest)
    names = workloads.words(max(x.max(), y.max()) + 1, 5, 40)
    pair = (pd.Categorical(v).rename_categories(names[np.unique(v)]) for v in (x, y))
    race_records(f"{title} categoricals", *pair, contest)


def race_text(x: np.ndarray, y: np.ndarray, contest: Contest, lengths: tuple[int, int]) -> None:
    """Time text in each container, beside the fastest of all ways to count that container."""
    names = pa.array(workloads.words(max(x.max(), y.max()) + 1, *lengths), pa.large_string())
    table, title = (
        pa.table({"x": names.take(x), "y": names.take(y)}),
        "{} to {} bytes".format(*lengths),
    )
    frames = {"pandas": table.to_pandas(), "Polars": pl.from_arrow(table), "Arrow": table}
    for library, frame in frames.items():
        name, count = fastest({k: partial(job, frame) for k, job in peers.TEXT_TO_TABLE.items()})
        ours = partial(contest.ours, frame["x"], frame["y"])
        work, against = f"Text of {title} in {library} to 16 modes", f"{name}, {contest.name}"
        race(work, against, ours, lambda count=count: contest.peer(count()))
    frame = frames["Polars"]
    name, theirs = fastest({k: partial(job, frame) for k, job in peers.GROUP_BY.items()})
    race(f"Counting text of {title}", name, partial(mp.count, frame["x"], frame["y"]), theirs)


def fastest(jobs: dict[str, Job]) -> tuple[str, Job]:
    """Try each job once."""
    times = harness.best_times(jobs, 1)
    return (name := min(times, key=times.__getitem__)), jobs[name]


def race_prince(title: str, data: Sequence[Any], n_modes: int) -> None:
    """Time a dense table, or two columns of records."""
    ours = partial(mp.decompose, *data, n_modes=n_modes)
    theirs = partial(peers.prince_sigma, data, n_modes)
    exact = ours(solver="direct").sigma.values
    errors = (np.abs(sigma - exact).max() for sigma in (ours().sigma.values, theirs()))
    notes.append("{}: σ is off by {:.0e}, and prince's by {:.0e}.".format(title, *errors))
    against = "prince" if len(data) == 1 else "`pd.crosstab`, prince"
    race(f"{title}, {n_modes} modes", against, ours, theirs)


def on_threads(threads: int, job: Job) -> None:
    """Run a job on so many threads."""
    with mp.set_options(threads=threads):
        job()


def race_threads(whole: Job) -> None:
    """Set the gain from a second thread beside that from a second process, which shares nothing."""

    def in_processes(n_processes: int) -> float:
        together, results = FORK.Barrier(n_processes), FORK.SimpleQueue()

        def time_one() -> None:
            on_threads(1, whole)  # a forked child's first pass over its pages is slow
            together.wait()
            results.put(harness.best_times({"": partial(on_threads, 1, whole)}, 3)[""])

        for _ in range(n_processes):
            FORK.Process(target=time_one).start()
        return float(np.mean([results.get() for _ in range(n_processes)]))

    times = harness.best_times(
        {n: partial(on_threads, n, whole) for n in (1, 2)}, 2 * OPTIONS.repeats
    )
    ours, theirs = times[1] / times[2], 2 * in_processes(1) / in_processes(2)
    gains = f"{ours:.2f}×", f"{theirs:.2f}×", f"{ours / theirs:.0%}"
    report("Gain from two threads", "two processes", *gains)


def count_tasks(n_files: int, n_partitions: int) -> int:
    """Count the tasks that Dask runs for a whole fit."""
    tasks, records = [], workloads.planted(2000 * n_files, (2000, 50), 5)
    with Callback(pretask=lambda key, *_: tasks.append(key)):
        mp.decompose(*(da.from_array(v, 2000) for v in records), n_modes=2, partitions=n_partitions)
    return len(tasks)


def compare_with_itself(x: np.ndarray, y: np.ndarray, contest: Contest) -> None:
    """Measure the gain from threads, the memory, and the growth of both with the records."""
    whole, tenth = partial(contest.ours, x, y), workloads.scaled(OPTIONS.scale / 10)
    race_threads(whole)
    many, few = count_tasks(1000, 320), count_tasks(100, 32)
    counts = f"{many:,} tasks", f"{few:,}", f"{many / few:.1f}"
    report("Dask, 1,000 files and 320 partitions", "a tenth", *counts, "≤ 15")
    jobs = {"whole": whole, "tenth": partial(contest.ours, *tenth)}
    memory = {name: harness.peak_memory(job)[0] for name, job in jobs.items()}
    peer = harness.peak_memory(partial(contest.pipeline, x, y))[0]
    sizes = f"{memory['whole']:.0f} MB", f"{peer:.0f} MB", f"{memory['whole'] / peer:.2f}"
    report("Peak memory above the input", f"pandas, {contest.name}", *sizes, "≤ 0.5")
    for unit, own in (("s", harness.best_times(jobs, OPTIONS.repeats)), ("MB", memory)):
        figures = [f"{own[name]:.3g} {unit}" for name in jobs]
        report(
            "Ten times the records",
            "a tenth",
            *figures,
            f"{own['whole'] / own['tenth']:.1f}",
            "≤ 12",
        )
    notes.append(f"Cells: {mp.count(x, y).n_cells:,}, and {mp.count(*tenth).n_cells:,} in a tenth.")


def in_new_process(code: str) -> str:
    """Run code with an empty Numba cache, and return what it prints."""
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        return subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)


def time_first_use() -> None:
    """Time the import, the first small jobs, and the compilation for a first large fit."""
    programs = {"xarray": "import xarray", "ours": "import modalprob"}
    jobs = {name: partial(in_new_process, code) for name, code in programs.items()}
    base, own = harness.best_times(jobs, 2 * OPTIONS.repeats).values()
    report(
        "Import", "`import xarray`", f"{own:.2f} s", f"{base:.2f} s", f"{own / base:.2f}", "≤ 1.5"
    )
    for name, call in FIRST_CALLS.items():
        code = f"{FIRST_DATA}; print(timeit.timeit(lambda: {call}, number=1))"
        own = min(float(in_new_process(code)) for _ in range(OPTIONS.repeats))
        figures = f"{own:.2f} s", f"{base:.2f} s", f"{own / base:.2f}"
        report(f"First {name}, empty cache", "`import xarray`", *figures, "≤ 1")
    for name, n_modes in ("a first large fit", 16), ("the same with tiles", 50):
        fit = f"mp.decompose(pairs.word, pairs.context, regularize=1, n_modes={n_modes})"
        seconds = in_new_process(
            "import timeit, modalprob as mp; pairs = mp.datasets.austen_pairs(window=5);"
            f"first, second = timeit.repeat(lambda: {fit}, number=1, repeat=2);"
            "print(first - second)"
        )
        report(f"Compiling for {name}", "", f"{float(seconds):.1f} s", "", "", "≤ 15 s")


def race_tables() -> None:
    """Time many modes of very sparse tables."""
    race_table("Synthetic A", *workloads.scaled(OPTIONS.scale), "6×")
    race_table("Synthetic B", *workloads.scaled(OPTIONS.scale, (150_000, 40_000), 25), "6×")
    race_table("Austen", *workloads.austen(), "3×")


def race_pipelines() -> None:
    """Time records to 16 modes, and small tables."""
    x, y = workloads.scaled(OPTIONS.scale)
    contest = choose_contest("Synthetic A", peers.scipy_count(x, y), 16)
    race_codes("Synthetic A", x, y, contest)
    other = workloads.scaled(OPTIONS.scale, (150_000, 40_000), 25)
    other_contest = choose_contest("Synthetic B", peers.scipy_count(*other), 16)
    race_codes("Synthetic B", *other, other_contest)
    for lengths in (5, 12), (5, 40):
        race_text(*other, other_contest, lengths)
    ratings = workloads.movielens(OPTIONS.data)
    real = {"Austen": workloads.austen(), "MovieLens": (ratings.userId, ratings.movieId)}
    for title, records in real.items():
        own_contest = choose_contest(title, peers.scipy_count(*records), 16)
        race_records(f"{title} records", *records, own_contest)
        race_tuned_peer(f"{title} records", *records, own_contest)
    race_prince("MovieLens records", real["MovieLens"], 16)
    race_prince("Dense 2,000 × 2,000", [workloads.dense(2000)], 10)
    race_prince("Caithness", [mp.datasets.caith().to_pandas()], 3)
    compare_with_itself(x, y, contest)


def race_release() -> None:
    """Time the same calls in the last release."""
    for work, (mine, theirs) in release.compare(OPTIONS.scale, OPTIONS.repeats).items():
        figures = f"{mine:.3g} s", f"{theirs:.3g} s", f"{theirs / mine:.2f}×"
        report(work, "the last release", *figures, "4×" if "ace" in work else "1.25×")


def race_one_thread() -> None:
    """Find the everyday call that gains least from the default threads."""
    calls = everyday.time_calls(OPTIONS.repeats)
    code, default, single = min(calls, key=lambda call: call.single / call.default)
    figures = f"{default:.3g} s", f"{single:.3g} s", f"{single / default:.2f}×"
    report(f"The worst of {len(calls)} everyday calls", "one thread", *figures, "0.9×")
    notes.append(f"That call is `{code}`.")
    for code, default, single in calls:
        if default > 1 or single < 0.9 * default:
            notes.append(f"`{code}` takes {default:.2f} s, or {single:.2f} s on one thread.")


PARTS = {
    "cells": race_cells,
    "tables": race_tables,
    "release": race_release,
    "threads": race_one_thread,
    "records": race_pipelines,
    "first": time_first_use,
}


def main() -> None:
    """Print the table, and then what each solver needed."""
    mp.set_options(progress=False)
    warnings.simplefilter("ignore", mp.DegenerateModesWarning)  # the peers fit plain modes too
    harness.print_machine("numpy", "scipy", "numba", "pandas", "polars", "duckdb", "prince")
    harness.print_header("Work", "Against", "Ours", "Theirs", "Ratio", "Target")
    for part in OPTIONS.only:
        PARTS[part]()
    print("", *(f"- {note}" for note in notes), sep="\n")


if __name__ == "__main__":
    OPTIONS = harness.arguments(__doc__, list(PARTS))
    main()
