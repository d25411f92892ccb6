"""Time the closed forms, and the adapters beside the models that one would first write.

The records are drawn from the Caithness table. ESS is the least bulk ESS of the cell probabilities
P(y|x), which mean the same in every parameterisation. Time is that of tuning and drawing, on one
core, without compilation.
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

    def __call__(self, **_: Any) -> None:
        """Note the time of a draw."""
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
    """Sample a Categorical for each record, with plain Normal weights, and factors if no `f`."""
    watch = Stopwatch()
    with pm.Model():
        scores = pm.Normal("scores", shape=(4, 2)) if f is None else f
        weights, bias = pm.Normal("weights", shape=(2, 5)), pm.Normal("bias", shape=5)
        pm.Deterministic("logits", pm.math.dot(scores, weights) + bias)
        pm.Categorical("y", logit_p=pm.math.dot(scores[x], weights) + bias, observed=y)
        options = {"nuts_sampler": "pymc", "compute_convergence_checks": False}
        idata = pm.sample(**SAMPLING, **options, random_seed=0, callback=watch)
    return softmax(idata.posterior["logits"].values, axis=-1), watch.seconds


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
        "local.softmax, 2 features": lambda: mp.local.softmax(f[x], y),
        "local.softmax, 64 features": lambda: mp.local.softmax(embedding, y),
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
