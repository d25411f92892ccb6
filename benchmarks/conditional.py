"""Set the conditional test beside causal-learn's KCI and RCIT. Needs the extra `bench`."""

import time
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from timeit import Timer

import numpy as np
import pandas as pd
from causallearn.search.ConstraintBased.PC import pc
from causallearn.utils.cit import CIT, CIT_Base, register_ci_test

import confounded
import designs
import harness
import modalprob as mp

Test = Callable[[np.ndarray, np.ndarray, pd.DataFrame], float]


def ours(x: np.ndarray, y: np.ndarray, z: pd.DataFrame | np.ndarray) -> float:
    """Return modalprob's p-value."""
    return mp.independence_test(x, y, given=z).p_value.item()


class Modal(CIT_Base):
    """The manual's adapter for causal-learn."""

    method = "modalprob"

    def __call__(self, i: int, j: int, controls: Sequence[int] | None = None) -> float:
        """Return the p-value of two columns, given some others."""
        return ours(self.data[:, i], self.data[:, j], self.data[:, list(controls or ())])


def peer(method: str) -> Test:
    """Return one of causal-learn's tests, at its defaults."""
    return lambda x, y, z: CIT(np.column_stack([x, y, z]), method)(0, 1, range(2, 2 + z.shape[1]))


TESTS = {"modalprob": ours, "KCI": peer("kci"), "RCIT": peer("rcit")}


def p_values(test: str, name: str, n: int, d: int, is_linked: bool, n_runs: float) -> np.ndarray:
    """Run a test on the first draws of a setting, which are the same for every test."""
    np.random.seed(0)  # noqa: NPY002, since RCIT draws from the global generator
    seeds = range(max(round(n_runs), 1))
    return np.array([TESTS[test](*confounded.draw(name, n, d, is_linked, i)) for i in seeds])


def errors(n: int, d: int, n_null: float, n_linked: dict[str, float]) -> None:
    """Print our false alarms, and each test's power, at level 5%."""
    harness.print_header(f"n = {n:,}, {d} continuous controls", "False alarms", *n_linked)
    jobs = [("modalprob", False, n_null), *((test, True, k) for test, k in n_linked.items())]
    rows = []
    for name in confounded.MODELS:
        found = (p_values(test, name, n, d, is_linked, k) for test, is_linked, k in jobs)
        rows.append([np.mean(p <= 0.05) for p in found])
        harness.print_row([name, *(f"{share:.1%}" for share in rows[-1])])
    harness.print_row(["mean", *(f"{share:.1%}" for share in np.mean(rows, axis=0))])


def long_data(n: int, n_runs: int) -> None:
    """Print p-values without a link. Any effect that the fit leaves would drive them to zero."""
    harness.print_header(f"n = {n:,}, 3 continuous controls", "p-values")
    for name in "additive", *confounded.HELD_OUT:
        found = np.sort(p_values("modalprob", name, n, 3, False, n_runs))
        harness.print_row([name, ", ".join(f"{p:.2g}" for p in found)])


def under_designs(n_runs: int) -> None:
    """Print false alarms on 500 weighted, clustered or autocorrelated records."""
    harness.print_header("Design", "False alarms")
    for design, block in ("weighted", 0), ("clustered", 0), ("serial", 25), ("serial", 5):
        rng, found = np.random.default_rng(0), []
        for _ in range(n_runs):
            noise, options = designs.sample(design, designs.Kind(None, 3, 500, 10, block), rng)
            z, e, h = noise.T
            found.append(mp.independence_test(np.sin(z) + e, z + h, given=z, **options).p_value)
        name = f"{design}, blocks of {block}" if block else design
        harness.print_row([name, f"{np.mean(np.array(found) <= 0.05):.1%}"])


def graphs(n_runs: int) -> None:
    """Print what the PC algorithm recovers of a nonlinear graph of five edges, from 500 records."""
    register_ci_test("modalprob", Modal)
    truth = np.zeros((5, 5), int)
    for cause, effect in (0, 2), (1, 2), (2, 3), (1, 4), (3, 4):
        truth[cause, effect], truth[effect, cause] = -1, 1
    harness.print_header(
        "Test", "Edges found", "False edges", "Exact skeletons", "Exact graphs", "s"
    )
    for test in "modalprob", "kci", "fisherz":
        start, data = time.process_time(), (confounded.graph(500, i) for i in range(n_runs))
        found = np.array([pc(m, indep_test=test, show_progress=False).G.graph for m in data])
        seconds, is_edge = (time.process_time() - start) / n_runs, found != 0
        edges = (np.sum(is_edge & kind) / 2 / n_runs for kind in (truth != 0, truth == 0))
        exact = (same.all(axis=(1, 2)).sum() for same in (is_edge == (truth != 0), found == truth))
        cells = *(f"{k:.1f}" for k in edges), *(f"{k} of {n_runs}" for k in exact)
        harness.print_row([test, *cells, f"{seconds:.2f}"])


def speed(scale: float) -> None:
    """Time one test."""
    harness.print_header("ms for 500 records", *TESTS)
    for name, d in ("additive", 1), ("additive", 3), ("mixed controls", 3):
        data = confounded.draw(name, 500, d, True, 0)
        timers = [Timer(partial(test, *data), timer=time.process_time) for test in TESTS.values()]
        seconds = np.min([[timer.timeit(10) for timer in timers] for _ in range(5)], axis=0)
        harness.print_row([f"{name}, {d}", *(f"{100 * each:.1f}" for each in seconds)])
    harness.print_header("Records, with 3 controls", "s")
    for n in 10**4, 10**5, int(10**6 * scale):
        data, start = confounded.draw("additive", n, 3, False, 0), time.process_time()
        ours(*data)
        harness.print_row([f"{n:,}", f"{time.process_time() - start:.2f}"])


if __name__ == "__main__":
    scale = harness.arguments(__doc__).scale
    warnings.simplefilter("ignore")
    harness.print_machine("numpy", "causal-learn")
    speed(scale)
    for d in 1, 3:
        errors(500, d, 2000 * scale, dict.fromkeys(TESTS, 100 * scale))
    errors(5000, 3, 600 * scale, {"modalprob": 50 * scale, "RCIT": 50 * scale})
    long_data(int(10**6 * scale), 1)
    under_designs(int(1500 * scale))
    graphs(max(int(6 * scale), 1))
