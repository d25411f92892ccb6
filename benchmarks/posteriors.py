"""How long a PyMC modeller waits, and how near `approximate` comes to NUTS.

Each part of the benchmark runs in a new process, with an empty cache of compiled code. Memory is
the peak of that whole process, imports and data included.

cold: the softmax of the vote on all other columns of the Chile survey, at the defaults.
parts: the canonical quantities of each kind of part, against four chains of 4,000 draws.
pooled: three numbers and a column of 2,000 levels, beside the same model written by hand.
large: a simulated table, beside the same rounds on a dense table in NumPy.
"""

import logging
import multiprocessing
import os
import resource
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy import sparse, special

import harness
import modalprob as mp


def timed(job: Callable[[], Any]) -> tuple[float, Any]:
    """Return a job's seconds and its result."""
    start, result = time.perf_counter(), job()
    return time.perf_counter() - start, result


def gigabytes() -> str:
    """Return the peak memory of this process."""
    return f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.2f}"


def gaps(part: Any, approximate: Any, exact: Any) -> list[str]:
    """Return the worst gap of a mean, in standard deviations, and the range of the sds' ratios."""

    def columns(idata: Any) -> np.ndarray:
        arrays = [array.values for array in part.canonical(idata).values()]
        return np.hstack([array.reshape(np.prod(array.shape[:2]), -1) for array in arrays])

    found, exact = columns(approximate), columns(exact)
    found, exact = (values[:, exact.std(axis=0) > 1e-10] for values in (found, exact))
    shifts = np.abs(found.mean(axis=0) - exact.mean(axis=0)) / exact.std(axis=0)
    ratios = found.std(axis=0) / exact.std(axis=0)
    return [f"{shifts.max():.2f}", f"{ratios.min():.2f} to {ratios.max():.2f}"]


def cold(data: Path, _: float) -> None:
    """Time the first calls, and the later ones."""
    survey = pd.read_csv(data / "surveys/chile.csv").dropna()
    part = mp.models.softmax(survey.drop(columns="vote"), survey.vote)
    seconds, approximate = timed(part.approximate)
    harness.print_header("call", "seconds", "of which sampling", "means, sd", "ratios of sds")
    first, exact = timed(part.sample)
    harness.print_row(["approximate", f"{seconds:.2f}", "", *gaps(part, approximate, exact)])
    runs = {"first sample": (first, exact), "second sample": timed(part.sample)}
    part.set_data(survey.drop(columns="vote")[::2], survey.vote[::2])
    runs["sample after set_data"] = timed(part.sample)
    for name, (total, idata) in runs.items():
        harness.print_row([name, f"{total:.2f}", f"{idata.posterior.sampling_time:.2f}", "", ""])
    print(f"approximate is {first / seconds:.0f} times as fast as the first sample")


def every_part(data: Path) -> Iterator[tuple[str, Any]]:
    """Build a part of each kind."""
    import pymc as pm

    survey = pd.read_csv(data / "surveys/chile.csv").dropna()
    yield (
        "softmax, pooled",
        mp.models.softmax(
            survey.drop(columns="vote"), survey.vote, pooled=["region", "population"]
        ),
    )
    yield "association", mp.models.association(mp.datasets.caith())
    yield "association, a weak mode", mp.models.association(mp.datasets.mental_health())
    mobility = partial(mp.models.association, mp.datasets.mobility(), by="country")
    yield "RC-L, free diagonal", mobility(diagonal="free")
    yield "UNIDIFF", mobility(layers="unidiff")
    birds = mp.datasets.penguins()
    mixture = partial(mp.models.gaussian_mixture, birds[["bill_length_mm", "bill_depth_mm"]])
    yield "mixture", mixture(birds.species)
    yield "mixture, a tenth labelled", mixture(birds.species.where(birds.penguin % 10 == 0))
    yield "cca", mp.models.cca(*mp.datasets.life_cycle_savings())
    modes = mp.decompose(mp.datasets.caith(), n_modes=1)
    families = mp.local.attributes(modes, epsilon=0.2).simulate(200, 10)
    yield "attributes", mp.models.attributes(modes, x=families.eye)
    weak = mp.local.scale_dependence(mp.datasets.caith(), 0.05)
    families = mp.local.common_information(weak).simulate(200, 10)
    yield "common_information", mp.models.common_information(weak, x=families.eye, y=families.hair)
    houses = pd.read_csv(data / "regression/ames.csv.gz")
    modes = mp.decompose(houses.Neighborhood, houses.MS_SubClass, n_modes=4)
    with pm.Model():
        price = np.log(houses.Sale_Price)
        part = mp.models.effect(modes, x=houses.Neighborhood, residual=True, response=price)
        pm.Normal("price", pm.Normal("mean", 12) + part.value, pm.HalfNormal("sd"), observed=price)
    yield "effect", part


def parts(data: Path, scale: float) -> None:
    """Compare each kind of part's approximation with NUTS."""
    harness.print_header("part", "seconds", "Pareto k", "warns", "means, sd", "ratios of sds")
    for name, part in every_part(data):
        seconds, found = timed(part.approximate)
        notes = f"{found.attrs['pareto_k']:.2f}", "yes" if found.attrs["problem"] else "no"
        exact = part.sample(draws=int(4000 * scale))
        harness.print_row([name, f"{seconds:.1f}", *notes, *gaps(part, found, exact)])


def pooled(_: Path, scale: float, n_classes: int) -> None:
    """Time a gradient of a pooled softmax, and sample a small one."""
    import pymc as pm

    def simulate(n_rows: int, n_levels: int) -> tuple[pd.DataFrame, np.ndarray]:
        numbers, level = rng.normal(size=(n_rows, 3)), rng.integers(n_levels, size=n_rows)
        logits = (
            numbers @ rng.normal(size=(3, n_classes))
            + rng.normal(size=(n_levels, n_classes))[level]
        )
        labels = np.argmax(logits / 2 + rng.gumbel(size=logits.shape), axis=1)
        return pd.DataFrame(numbers, columns=list("abc")).assign(level=level), labels

    def gradients(model: Any) -> Callable[[], Any]:
        function = model.logp_dlogp_function(ravel_inputs=True)
        function.set_extra_values({})
        point = rng.normal(0, 0.5, sum(value.size for value in model.initial_point().values()))
        function(point)
        return lambda: [function(point) for _ in range(20)]

    rng = np.random.default_rng(0)
    frame, labels = simulate(int(200_000 * scale), 2_000)
    ours, memory = gradients(mp.models.softmax(frame, labels, pooled=["level"]).model), gigabytes()
    with pm.Model() as by_hand:
        logits = frame[list("abc")].to_numpy() @ pm.ZeroSumNormal("w", 2.5, shape=(3, n_classes))
        effects = pm.HalfNormal("s") * pm.ZeroSumNormal("z", shape=(2_000, n_classes))
        logits += pm.ZeroSumNormal("b", 2.5, shape=n_classes) + effects[frame.level.to_numpy()]
        pm.Categorical("y", logit_p=logits, observed=labels)
    times = harness.best_times({"ours": ours, "by hand": gradients(by_hand)}, 10)
    small = mp.models.softmax(*simulate(2_000, 50), pooled=["level"]).sample()
    harness.print_header("classes", "GB", "ms a gradient", "by hand", "divergences, 2,000 rows")
    figures = [f"{1000 * seconds / 20:.1f}" for seconds in times.values()]
    divergences = int(small.sample_stats["diverging"].sum())
    harness.print_row([str(n_classes), memory, *figures, str(divergences)])


def dense_expectations(dtype: Any, *arrays: np.ndarray, threads: int) -> Any:
    """Do the kernel's job on the whole table, in place: in a `dtype`, or else in the kernel's."""
    left, right, values, *factors = (array.astype(dtype or array.dtype) for array in arrays)
    weights = left @ right.T
    peaks = weights.max(axis=1, keepdims=True)
    totals = np.exp(np.subtract(weights, peaks, out=weights), out=weights).sum(axis=1)
    if factors:
        weights *= factors[0] @ factors[1].T
    return peaks[:, 0] + np.log(totals), weights @ values / totals[:, None]


def explained(truth: np.ndarray, scores: np.ndarray) -> str:
    """Return the R² of each true score on all the estimated ones."""
    residuals = np.linalg.lstsq(np.column_stack([scores, np.ones(len(scores))]), truth)[1]
    return ", ".join(f"{r:.2f}" for r in 1 - residuals / len(truth) / truth.var(axis=0))


def coverage(truth: np.ndarray, draws: np.ndarray, shares: np.ndarray) -> str:
    """Return how often 90% intervals hold the truth, standardised and rotated to the estimate."""
    truth = truth - shares @ truth
    truth = truth @ np.linalg.inv(np.linalg.cholesky(truth.T * shares @ truth)).T
    left, _, right = np.linalg.svd(truth.T * shares @ draws.mean(axis=0))
    (lower, upper), truth = np.quantile(draws, [0.05, 0.95], axis=0), truth @ left @ right
    return ", ".join(f"{share:.0%}" for share in np.mean((lower < truth) & (truth < upper), axis=0))


def large(_: Path, scale: float) -> None:
    """Approximate an association of 10,000 × 3,000 labels, with lognormal marginals."""
    rng, phi = np.random.default_rng(0), np.array([0.6, 0.45, 0.3, 0.15])
    truths = x, y = [rng.normal(size=(int(n * scale), len(phi))) for n in (10_000, 3_000)]
    intercept, shares = rng.normal(size=len(y)), special.softmax(rng.normal(size=len(x)))
    pieces = zip(
        np.array_split(rng.multinomial(2e6 * scale, shares), 50), np.array_split(x, 50), strict=True
    )
    table = sparse.vstack(
        [
            sparse.csr_array(
                rng.multinomial(sizes, special.softmax(rows * phi @ y.T + intercept, 1))
            )
            for sizes, rows in pieces
        ]
    )
    part = mp.models.association(table, n_modes=len(phi), form="sparse")
    approximate = partial(part.approximate, draws=200)
    first, memory = timed(approximate)[0], gigabytes()

    def densely(dtype: Any) -> None:
        with (
            patch("modalprob_kernels.association.expectations", partial(dense_expectations, dtype)),
            patch("modalprob.models.tables.labelwise.single_threaded_blas", nullcontext),
        ):
            approximate()

    peers = {"double": partial(densely, np.float64), "single": partial(densely, None)}
    times = harness.best_times({"ours": approximate, **peers}, 3)
    harness.print_header("GB", "first call, s", "later, s", "dense NumPy, s", "the same in float32")
    harness.print_row([memory, f"{first:.1f}", *(f"{seconds:.1f}" for seconds in times.values())])
    harness.print_header("scores", "R², closed form", "regularised", "model", "coverage")
    posterior = approximate().posterior
    fits = [mp.decompose(table, n_modes=len(phi), regularize=amount) for amount in (0, 1)]
    for axis, (side, name) in enumerate(zip("xy", "fg", strict=True)):
        draws, used = posterior[f"association_{side}_scores"].values[0], posterior[side].values
        truth, sizes = truths[axis][used], table.sum(axis=1 - axis)[used]
        estimates = [*(getattr(fit, name).values[used] for fit in fits), draws.mean(axis=0)]
        shares = coverage(truth, draws, sizes / sizes.sum())
        harness.print_row([side, *(explained(truth, scores) for scores in estimates), shares])


PARTS = {"cold": [cold], "parts": [parts], "large": [large]}
PARTS["pooled"] = [partial(pooled, n_classes=n_classes) for n_classes in (2, 4)]


def quietly(job: Callable[..., None], *arguments: Any) -> None:
    """Run a job without PyMC's messages or any warnings, which the tables report."""
    warnings.simplefilter("ignore")
    assert mp.models  # imports PyMC, which sets its own level of logging
    logging.getLogger("pymc").setLevel(logging.ERROR)
    job(*arguments)


def main() -> None:
    """Run each part in a process of its own."""
    options = harness.arguments(__doc__, list(PARTS))
    harness.print_machine("pymc", "pytensor")
    for job in (job for name in options.only for job in PARTS[name]):
        with tempfile.TemporaryDirectory() as cache:
            os.environ.update(PYTENSOR_FLAGS=f"base_compiledir={cache}", NUMBA_CACHE_DIR=cache)
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                process.submit(quietly, job, options.data, options.scale).result()


if __name__ == "__main__":
    main()
