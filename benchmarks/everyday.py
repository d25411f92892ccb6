"""Time every entry point on the bundled data with the default threads, and with one.

The calls are the statements of the manual's examples, but for those that sample, and `FURTHER`,
which takes the largest bundled frames through the tools. Set no environment variables.
"""

import ast
import contextlib
import io
import re
import tempfile
import time
import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt
from threadpoolctl import threadpool_limits

import harness
import modalprob as mp

ROOT = Path(__file__).parents[1]
FURTHER = """
import modalprob as mp
houses, people = mp.datasets.ames().drop(columns="BsmtFin_SF_1"), mp.datasets.gss()
X, price = houses.drop(columns="Sale_Price"), houses["Sale_Price"]
fit = mp.ace(houses, "Sale_Price")
repr(fit), fit.predict(houses), fit.importance
mp.rank_test(fit)
mp.bootstrap(fit, draws=40)
mp.uncertainty.cross_validate(fit)
mp.learn.ACERegressor().fit(X, price)
mp.learn.ModalEncoder().fit_transform(X, price)
mp.learn.ManyModesEncoder().fit_transform(X.select_dtypes(exclude="number"))
mp.dependence(houses, bases="dtype")
mp.maximal_correlation(houses, bases="dtype")
many = mp.decompose_many(houses, bases="dtype", n_modes=5)
mp.rank_test(many)
mp.bootstrap(many)
mp.uncertainty.cross_validate(many)
numbers = houses.select_dtypes("number").astype(float)
pair = mp.cca(numbers.iloc[:, :14], numbers.iloc[:, 14:])
mp.rank_test(pair)
mp.bootstrap(pair)
held = mp.decompose(houses["Neighborhood"], price * 1.0, y_basis="spline", given=X.iloc[:, :8])
mp.rank_test(held)
mp.bootstrap(held)
mp.independence_test(X["Lot_Area"] * 1.0, price * 1.0, given=X[["Year_Built", "Neighborhood"]])
counts, cells = mp.datasets.pbmc()
genes = mp.decompose(counts, n_modes=50)
mp.decompose(counts, n_modes=50, batch=cells["type"])
mp.rank_test(genes, n_modes=5, groups=genes.dims[0])
mp.bootstrap(genes, n_modes=2, draws=100)
mp.uncertainty.cross_validate(genes)
mp.uncertainty.noise_floor(genes)
mp.learn.cluster(genes, "x", n_clusters=10)
mp.learn.quantize(genes.coordinates("x").values, radius=8)
mp.local.softmax(numbers, houses["Neighborhood"]), mp.local.h_score(numbers, houses["Neighborhood"])
mp.local.softmax(genes.coordinates("x").values, cells["type"].values)
mp.local.gaussian_mixture(numbers, houses["Neighborhood"])
mp.gaussian.pca(counts, noise_variance=1.0), mp.gaussian.denoise(counts, noise_variance=1.0)
mp.cca(counts.iloc[:, :300], counts.iloc[:, 300:], ridge="cv", n_modes=5)
joint = mp.count(people["denom"], people["rincome"])
mp.local.bottleneck_curve(joint, beta=[20, 50, 100])
mp.local.common_information(mp.decompose(joint, n_modes=2)), mp.posterior(joint, n_modes=2)
mp.independence_test(joint)
pairs = mp.datasets.austen_pairs()
words = mp.decompose(pairs.word, pairs.context, n_modes=64, regularize=1)
mp.learn.Recommender().fit(pairs.word, pairs.context).recommend()
mp.models.softmax(X.iloc[:, :8].dropna(axis=1), houses["Sale_Condition"])
mp.models.association(joint, n_modes=2)
"""
# Shorter calls than this are within the noise of the clock, and nobody waits for them.
SHORTEST = 0.1


class Call(NamedTuple):
    """One statement, with its best times in seconds."""

    code: str
    default: float
    single: float


def scripts() -> Iterator[str]:
    """Yield the code of each page."""
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]:
        code = "".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
        if not ("mp.models" in code and ".sample(" in code):
            yield code
    yield FURTHER


def time_statements(script: str) -> list[float]:
    """Run a script, a statement at a time."""
    names, seconds = {}, []
    for statement in ast.parse(script).body:
        start = time.perf_counter()
        exec(compile(ast.Module([statement], []), "<manual>", "exec"), names)
        seconds.append(time.perf_counter() - start)
    plt.close("all")
    return seconds


def time_calls(repeats: int) -> list[Call]:
    """Run each script in both ways, in turn."""
    calls = []
    plt.switch_backend("agg")
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        contextlib.redirect_stdout(io.StringIO()),
        warnings.catch_warnings(action="ignore"),
    ):
        for script in scripts():
            times = defaultdict(list)
            for _ in range(repeats):
                times["default"].append(time_statements(script))
                with threadpool_limits(1), mp.set_options(threads=1):
                    times["single"].append(time_statements(script))
            best = (map(min, zip(*runs, strict=True)) for runs in times.values())
            calls += map(Call, map(ast.unparse, ast.parse(script).body), *best)
    return [call for call in calls if max(call.default, call.single) >= SHORTEST]


if __name__ == "__main__":
    repeats = harness.arguments(__doc__).repeats
    harness.print_machine("modalprob", "numpy", "scipy")
    harness.print_header("Call", "Default threads, s", "One thread, s", "Ratio")
    for code, default, single in sorted(time_calls(repeats), key=lambda call: -call.default):
        figures = f"{default:.2f}", f"{single:.2f}", f"{single / default:.2f}"
        harness.print_row([f"`{code.splitlines()[0][:90]}`", *figures])
