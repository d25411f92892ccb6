"""Time the closed forms, and the adapters beside the models that one would first write.

The records are drawn from the Caithness table. ESS is the least bulk ESS of the cell probabilities
P(y|x), which mean the same in every parameterisation. Time is that of tuning and drawing, on one
core, without compilation.

A full run with a Categorical per record would take hours. Its chains are those of the same priors
on counts, since the two log-densities differ by a constant. So that model gives the ESS and the
number of gradients, and a short run on the records gives the time of each.
"""

import logging
import time
from typing import Any

import arviz as az
import numpy as np
import pymc as pm
import xarray as xr
from scipy.special import softmax

import harness
import modalprob as mp

SAMPLING = {"draws": 500, "tune": 500, "chains": 2, "cores": 1, "progressbar": False}


class Stopwatch:
    """A callback for pm.sample that times from the first draw to the last."""

    def __init__(self) -> None:
        self.times: list[float] = []
        self.n_gradients = 0

    def __call__(self, draw: Any, **_: Any) -> None:
        """Note the time and the work of a draw."""
        self.n_gradients += draw.stats[0]["tree_size"] if self.times else 0
        self.times.append(time.perf_counter())

    @property
    def seconds(self) -> float:
        """The time taken."""
        return self.times[-1] - self.times[0]


def records(n: int) -> tuple[np.ndarray, np.ndarray]:
    """Draw codes of eye and hair colour."""
    p = mp.datasets.caith().values.ravel() / 5387
    return np.divmod(np.random.default_rng(0).choice(20, n, p=p), 5)


def first_attempt(x: np.ndarray, y: np.ndarray, f: np.ndarray | None) -> tuple[np.ndarray, float]:
    """Sample plain Normal weights, and factors if there is no `f`, on the records."""

    def run(per_record: bool, **options: Any) -> tuple[Any, Stopwatch]:
        watch = Stopwatch()
        with pm.Model():
            scores = pm.Normal("scores", shape=(4, 2)) if f is None else f
            weights, bias = pm.Normal("weights", shape=(2, 5)), pm.Normal("bias", shape=5)
            logits = pm.Deterministic("logits", pm.math.dot(scores, weights) + bias)
            if per_record:
                pm.Categorical("y", logit_p=pm.math.dot(scores[x], weights) + bias, observed=y)
            else:
                counts = mp.count(x, y).counts().values.astype(int)
                pm.Multinomial(
                    "y", counts.sum(axis=1), pm.math.softmax(logits, -1), observed=counts
                )
            options |= {"nuts_sampler": "pymc", "compute_convergence_checks": False}
            return pm.sample(**SAMPLING | options, random_seed=0, callback=watch), watch

    idata, whole = run(False)
    _, short = run(True, draws=1, tune=25, chains=1)
    seconds = whole.n_gradients * short.seconds / short.n_gradients
    return softmax(idata.posterior["logits"].values, axis=-1), seconds


def adapter(part: Any, rows: Any) -> tuple[np.ndarray, float]:
    """Sample a part with its defaults."""
    watch = Stopwatch()
    idata = part.sample(**SAMPLING, nuts_sampler="pymc", callback=watch)
    return part.predict(idata, rows).values, watch.seconds


def report(n: int, model: str, form: str, probabilities: np.ndarray, seconds: float) -> None:
    """Print one row."""
    draws = xr.Dataset({"p": (("chain", "draw", "x", "y"), probabilities)})
    ess = float(az.ess(draws)["p"].min())
    harness.print_row(
        [f"{n:,}", model, form, f"{seconds:.3g}", f"{ess:.0f}", f"{ess / seconds:.3g}"]
    )


def main() -> None:
    """Print the cost of the closed forms, and then ESS per second."""
    options = harness.arguments(__doc__)
    logging.getLogger("pymc").setLevel(logging.ERROR)
    harness.print_machine("pymc", "pytensor")
    n = int(100_000 * options.scale)
    x, y = records(n)
    f = mp.decompose(mp.datasets.caith(), n_modes=2).f.values
    embedding = np.random.default_rng(0).standard_normal((n, 64))
    jobs = {
        "decompose, 2 modes": lambda: mp.decompose(x, y, n_modes=2),
        "local.softmax, 2 features": lambda: mp.local.softmax(f[x], y, check=False),
        "the same, checked by an exact fit": lambda: mp.local.softmax(f[x], y),
        "local.softmax, 64 features": lambda: mp.local.softmax(embedding, y, check=False),
    }
    harness.print_header(f"closed form, {n:,} records", "seconds")
    for name, seconds in harness.best_times(jobs, options.repeats).items():
        harness.print_row([name, f"{seconds:.2g}"])

    harness.print_header("records", "model", "form", "seconds", "ESS", "ESS/s")
    for size in (n // 100, n, 10 * n):
        x, y = records(size)
        report(size, "softmax", "adapter", *adapter(mp.models.softmax(f[x], y), f))
        report(size, "association", "adapter", *adapter(mp.models.association(x, y), range(4)))
    x, y = records(n)
    shrunk = mp.models.association(x, y, form="shrinkage")
    report(n, "association", "adapter, shrinkage", *adapter(shrunk, range(4)))
    report(n, "softmax", "first attempt", *first_attempt(x, y, f))
    report(n, "association", "first attempt", *first_attempt(x, y, None))


if __name__ == "__main__":
    main()
