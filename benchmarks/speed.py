"""Time modalprob beside its fastest peer, at equal accuracy, and print a table of all targets.

Each solver, ours too, gets the loosest setting that keeps every σ within 1e-6 of ARPACK's at a
strict one. Ratios at our defaults stand beside those. Compilation is timed apart.
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import harness
import modalprob as mp
import peers
import workloads
from modalprob_kernels.threads import run, split_evenly

ACCURACY = 1e-6
Job = Callable[[], Any]
notes: list[str] = []


class Contest(NamedTuple):
    """The fastest accurate peer on one table, and our loosest accurate tolerance."""

    n_modes: int
    name: str
    peer: Callable[[Any], np.ndarray]
    tol: float

    def ours(self, *data: Any, **options: Any) -> np.ndarray:
        """Return our σ."""
        return mp.decompose(*data, n_modes=self.n_modes, **options).sigma.values

    def pipeline(self, x: Any, y: Any) -> np.ndarray:
        """Return the peer's σ, from records."""
        return self.peer(peers.scipy_count(x, y))


def loosest(
    fit: Callable[[Any], np.ndarray], settings: Iterable[Any], exact: np.ndarray, limit: float
) -> tuple[Any, float]:
    """Return the first accurate setting and its time, or None once a try takes over `limit`."""
    for setting in settings:
        start = time.perf_counter()
        error = np.abs(fit(setting) - exact).max()
        seconds = time.perf_counter() - start
        if error <= ACCURACY:
            return setting, seconds
        if seconds > limit:
            break
    return None, seconds


def choose_contest(title: str, x: Any, y: Any, n_modes: int) -> Contest:
    """Tune every solver on the table of these records."""
    counts, joint = peers.scipy_count(x, y), mp.count(x, y)
    exact = peers.scipy_sigma(counts, n_modes, 1e-4, "arpack")  # svds squares this tolerance
    best, tried = (np.inf, "", None), []
    for name, (solve, settings) in peers.SOLVERS.items():
        setting, seconds = loosest(partial(solve, counts, n_modes), settings, exact, best[0])
        found = "still inaccurate after" if setting is None else f"({setting:g})"
        tried.append(f"{name} {found} {seconds:.3g} s")
        best = best if setting is None else min(best, (seconds, name, setting))
    _, name, setting = best

    def ours(tol: float) -> np.ndarray:
        return mp.decompose(joint, n_modes=n_modes, tol=tol).sigma.values

    tol, _ = loosest(ours, peers.TOLERANCES[2:], exact, np.inf)
    error = np.abs(mp.decompose(joint, n_modes=n_modes).sigma.values - exact).max()
    notes.append(
        f"{title}, {n_modes} modes: {'; '.join(tried)}. Ours: tol={tol:g}; "
        f"error {error:.0e} at the defaults."
    )
    return Contest(
        n_modes, name, lambda table: peers.SOLVERS[name][0](table, n_modes, setting), tol
    )


def report(work: str, against: str, ours: str, theirs: str, ratio: str, target: str = "") -> None:
    """Print a row."""
    harness.print_row([work, against, ours, theirs, ratio, target])


def race(
    work: str, against: str, ours: Job, theirs: Job, target: str, *, tol: float | None = None
) -> None:
    """Time both sides. With `tol`, `ours` runs with that and without it."""
    jobs = {"default": ours, "theirs": theirs} | ({"ours": partial(ours, tol=tol)} if tol else {})
    ours()
    times = harness.best_times(jobs, OPTIONS.repeats)
    mine, peer = times.get("ours", times["default"]), times["theirs"]
    ratio = f"{peer / mine:.1f}×" + (f" ({peer / times['default']:.1f}×)" if tol else "")
    report(work, against, f"{mine:.3g} s", f"{peer:.3g} s", ratio, target)


def race_records(title: str, x: Any, y: Any, contest: Contest, target: str = "") -> None:
    """Time the whole pipeline."""
    ours, theirs = partial(contest.ours, x, y), partial(contest.pipeline, x, y)
    work = f"{title} to {contest.n_modes} modes"
    race(work, f"pandas, {contest.name}", ours, theirs, target, tol=contest.tol)


def race_table(title: str, x: Any, y: Any) -> None:
    """Time the solvers alone."""
    contest = choose_contest(title, x, y, 64)
    ours = partial(contest.ours, mp.count(x, y))
    theirs = partial(contest.peer, peers.scipy_count(x, y))
    race(f"{title}, table to 64 modes", contest.name, ours, theirs, "5×", tol=contest.tol)


def race_labels(x: np.ndarray, y: np.ndarray, contest: Contest) -> None:
    """Time the same records under three kinds of label."""
    names = np.array([f"symbol {i}" for i in range(max(x.max(), y.max()) + 1)], object)
    kinds: dict[str, tuple[Callable[[np.ndarray], Any], str]] = {
        "categoricals": (lambda v: pd.Categorical(v).rename_categories(names[np.unique(v)]), "6×"),
        "Arrow strings": (lambda v: pd.array(names, "string[pyarrow]").take(v), "2×"),
        "Python strings": (names.take, "1.5×"),
    }
    for kind, (label, target) in kinds.items():
        race_records(f"Synthetic {kind}", label(x), label(y), contest, target)


def race_prince(title: str, data: Sequence[Any], n_modes: int, target: str) -> None:
    """Time a dense table, or two columns of records."""
    ours = partial(mp.decompose, *data, n_modes=n_modes)
    theirs = partial(peers.prince_sigma, data, n_modes)
    exact = ours(solver="direct").sigma.values
    errors = (np.abs(sigma - exact).max() for sigma in (ours().sigma.values, theirs()))
    notes.append("{}: σ is off by {:.0e}, and prince's by {:.0e}.".format(title, *errors))
    against = "prince" if len(data) == 1 else "`pd.crosstab`, prince"
    race(f"{title}, {n_modes} modes", against, ours, theirs, target)


def on_threads(threads: int, job: Job) -> None:
    """Run a job on so many threads."""
    with mp.set_options(threads=threads):
        job()


def compare_with_itself(x: np.ndarray, y: np.ndarray, contest: Contest) -> None:
    """Measure the gain from threads, the memory, and the growth of both with the records."""
    whole, tenth = partial(contest.ours, x, y), workloads.scaled(OPTIONS.scale / 10)

    race("Two threads", "one thread", *(partial(on_threads, n, whole) for n in (2, 1)), "1.7×")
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
    """Time the import, a first small fit, and the compilation for a first large one."""
    programs = {
        "xarray": "import xarray",
        "Import": "import modalprob",
        "Import and a small fit": "import modalprob as mp; mp.decompose(mp.datasets.caith())",
    }
    jobs = {name: partial(in_new_process, code) for name, code in programs.items()}
    times = harness.best_times(jobs, 2 * OPTIONS.repeats)
    base = times.pop("xarray")
    for (name, own), target in zip(times.items(), ("≤ 1.5", "≤ 3"), strict=True):
        report(
            name, "`import xarray`", f"{own:.2f} s", f"{base:.2f} s", f"{own / base:.2f}", target
        )
    fit = "mp.decompose(pairs.word, pairs.context, regularize=1, progress=False)"
    seconds = in_new_process(
        "import timeit, modalprob as mp; pairs = mp.datasets.austen_pairs();"
        f"first, second = timeit.repeat(lambda: {fit}, number=1, repeat=2); print(first - second)"
    )
    report("Compiling for a first large fit", "", f"{float(seconds):.1f} s", "", "", "≤ 15 s")


def measure_bandwidth(x: np.ndarray, y: np.ndarray) -> None:
    """Compare the rate at which the power step reads its table with that of a plain scan."""
    table = mp.count(x, y)._sums.table
    table = table.in_single_precision(*(margin**-0.5 for margin in table.margins))
    block, large = np.ones((table.shape[1], 8), "f4", order="F"), np.ones(1 << 28, np.uint32)
    parts = split_evenly(len(large), os.cpu_count() or 1)
    jobs = {
        "step": partial(table.round_trip, block),
        "alone": partial(on_threads, 1, partial(table.round_trip, block)),
        "scan": partial(run, lambda part: large[part.span].max(), parts),
    }
    times = harness.best_times(jobs, 3 * OPTIONS.repeats)
    step = sum(array.nbytes for array in table.csr) / times["step"] / 1e9
    scan = large.nbytes / times["scan"] / 1e9
    report(
        "Power step", "a scan of 1 GB", f"{step:.1f} GB/s", f"{scan:.1f} GB/s", f"{step / scan:.2f}"
    )
    notes.append(
        f"A power step on eight features takes {1e3 * times['step']:.1f} ms, and "
        f"{1e3 * times['alone']:.1f} on one thread."
    )


def main() -> None:
    """Print the table, and then what each solver needed."""
    mp.set_options(progress=False)
    warnings.simplefilter("ignore", mp.DegenerateModesWarning)  # the peers fit plain modes too
    harness.print_machine("numpy", "scipy", "numba", "pandas", "scikit-learn", "prince")
    harness.print_header("Work", "Against", "Ours", "Theirs", "Ratio", "Target")
    x, y = workloads.scaled(OPTIONS.scale)
    contest = choose_contest("Synthetic", x, y, 16)
    race_records("Synthetic integers", x, y, contest, "6×")
    race_labels(x, y, contest)
    counts = partial(mp.count, x, y), partial(peers.scipy_count, x, y)
    race("Synthetic, counting alone", "pandas, COO to CSR", *counts, "6×")
    race_table("Synthetic", x, y)
    race_table("Austen", *workloads.austen())
    ratings = workloads.movielens(OPTIONS.data)
    real = {"Austen": workloads.austen(), "MovieLens": (ratings.userId, ratings.movieId)}
    for title, records in real.items():
        race_records(f"{title} records", *records, choose_contest(title, *records, 16))
    race_prince("MovieLens records", real["MovieLens"], 16, "20×")
    race_prince("Dense 2,000 × 2,000", [workloads.dense(2000)], 10, "3×")
    race_prince("Caithness", [mp.datasets.caith().to_pandas()], 3, "2×")
    compare_with_itself(x, y, contest)
    time_first_use()
    measure_bandwidth(x, y)
    print("", *(f"- {note}" for note in notes), sep="\n")


if __name__ == "__main__":
    OPTIONS = harness.arguments(__doc__)
    main()
