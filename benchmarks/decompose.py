"""Time records to modes beside SciPy and prince, at equal accuracy.

Each peer gets the loosest setting that still has every σ within 1e-6. modalprob runs with its
defaults. Compilation is not timed.
"""

import warnings
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

import harness
import modalprob as mp
import peers
import workloads

ACCURACY = 1e-6
TOLERANCES = [1e-1, 3e-2, 1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 1e-5, 1e-6, 0]

Job = Callable[[], np.ndarray]


def loosest(fit: Callable[[Any], np.ndarray], settings: Iterable[Any], exact: np.ndarray) -> Any:
    """Return the first setting that is accurate enough."""
    return next(s for s in settings if np.abs(fit(s) - exact).max() <= ACCURACY)


def scipy_jobs(x: Any, y: Any, n_modes: int) -> tuple[dict[str, Job], np.ndarray]:
    """Return the tuned SciPy pipelines, and σ from ARPACK at full precision."""
    counts = peers.scipy_count(x, y)
    exact = peers.scipy_sigma(counts, n_modes, "arpack", 0)

    def pipeline(solver: str, tol: float) -> np.ndarray:
        return peers.scipy_sigma(peers.scipy_count(x, y), n_modes, solver, tol)

    jobs: dict[str, Job] = {}
    for solver in ("arpack", "propack"):
        tol = loosest(partial(peers.scipy_sigma, counts, n_modes, solver), TOLERANCES, exact)
        jobs[f"SciPy, {solver.upper()}, tol {tol:g}"] = partial(pipeline, solver, tol)
    return jobs, exact


def compare(title: str, x: Any, y: Any, n_modes: int, repeats: int, *, prince: bool) -> None:
    """Print a row for modalprob and one for each peer."""
    jobs, exact = scipy_jobs(x, y, n_modes)
    jobs = {"modalprob": lambda: mp.decompose(x, y, n_modes=n_modes).sigma.values, **jobs}
    if prince:
        fit = partial(peers.prince_sigma, x, y, n_modes)
        for n_iter in sorted({10, loosest(fit, range(10, 200, 5), exact)}):
            jobs[f"crosstab, prince, n_iter {n_iter}"] = partial(fit, n_iter)
    errors = {name: np.abs(job() - exact).max() for name, job in jobs.items()}
    times = harness.best_times(jobs, repeats)
    for name, seconds in times.items():
        ratio = f"{seconds / times['modalprob']:.1f}×"
        harness.print_row([title, name, f"{seconds:.3g}", ratio, f"{errors[name]:.0e}"])
        title = ""


def main() -> None:
    """Run the three workloads."""
    options = harness.arguments(__doc__)
    mp.set_options(progress=False)
    warnings.simplefilter("ignore", mp.DegenerateModesWarning)  # the peers fit plain modes too
    harness.print_machine("numpy", "scipy", "numba", "pandas", "prince")
    harness.print_header("records to 16 modes", "method", "seconds", "ratio", "error of σ")
    shape = int(200_000 * options.scale), int(50_000 * options.scale)
    records = workloads.planted(int(20_000_000 * options.scale), shape)
    compare("synthetic", *records, 16, options.repeats, prince=False)
    compare("Austen", *workloads.austen(), 16, options.repeats, prince=False)
    ratings = workloads.movielens(options.data)
    compare("MovieLens", ratings.userId, ratings.movieId, 16, options.repeats, prince=True)


if __name__ == "__main__":
    main()
