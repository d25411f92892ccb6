"""Set the conditional test beside causal-learn's KCI and RCIT. Needs the extra `bench`."""

import time
import warnings
from collections.abc import Callable
from itertools import product

import numpy as np
import pandas as pd
from causallearn.utils.cit import CIT
from joblib import Parallel, delayed

import confounded
import harness
import modalprob as mp

Test = Callable[[np.ndarray, np.ndarray, pd.DataFrame], float]


def ours(x: np.ndarray, y: np.ndarray, z: pd.DataFrame) -> float:
    """Return modalprob's p-value."""
    return mp.independence_test(x, y, given=z).p_value.item()


def peer(method: str) -> Test:
    """Return one of causal-learn's tests, at its defaults."""
    return lambda x, y, z: CIT(np.column_stack([x, y, z]), method)(0, 1, range(2, 2 + z.shape[1]))


TESTS = {"modalprob": ours, "KCI": peer("kci"), "RCIT": peer("rcit")}


def rejections(test: str, name: str, n: int, d: int, n_runs: int) -> list[float]:
    """Return the shares of false alarms, and of links found, at level 5%."""
    np.random.seed(0)  # noqa: NPY002, since RCIT draws from the global generator
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [
            np.mean([TESTS[test](*confounded.draw(name, n, d, link, i)) <= 0.05 for i in range(k)])
            for link, k in [(False, n_runs), (True, n_runs // 2)]
        ]


def errors(scale: float) -> None:
    """Print false alarms and power. The slower tests get fewer runs, and KCI only short data."""
    for n, d, runs in [
        (500, 1, {"modalprob": 200, "KCI": 40, "RCIT": 100}),
        (500, 3, {"modalprob": 200, "KCI": 40, "RCIT": 100}),
        (5000, 3, {"modalprob": 60, "RCIT": 60}),
    ]:
        found = Parallel(n_jobs=-1)(
            delayed(rejections)(test, name, n, d, int(runs[test] * scale))
            for name, test in product(confounded.MODELS, runs)
        )
        shares = np.reshape(found, (len(confounded.MODELS), len(runs), 2))
        harness.print_header(f"n = {n:,}, {d} continuous controls", *runs)
        for name, row in [*zip(confounded.MODELS, shares, strict=True), ("mean", shares.mean(0))]:
            harness.print_row([name, *(f"{alarms:.1%} / {power:.0%}" for alarms, power in row)])


def speed(scale: float) -> None:
    """Time one test with three controls."""
    data = confounded.draw("additive", 500, 3, True, 0)
    jobs = {name: lambda t=test: [t(*data) for _ in range(10)] for name, test in TESTS.items()}
    harness.print_header("Test", "Records", "ms")
    for name, seconds in harness.best_times(jobs, 5).items():
        harness.print_row([name, "500", f"{100 * seconds:.1f}"])
    for n in 10**4, 10**5, int(10**6 * scale):
        data, start = confounded.draw("additive", n, 3, False, 0), time.perf_counter()
        p_value = ours(*data)
        elapsed = time.perf_counter() - start
        harness.print_row(["modalprob", f"{n:,}", f"{1000 * elapsed:,.0f} (p = {p_value:.2f})"])


if __name__ == "__main__":
    options = harness.arguments(__doc__)
    harness.print_machine("numpy", "causal-learn")
    speed(options.scale)
    errors(options.scale)
