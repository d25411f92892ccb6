"""Measure the coverage, error rates and speed of the inference. All of it takes two hours."""

import sys
import warnings
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import designs
import harness
import modalprob as mp
import studies
import workloads

CAITH = mp.datasets.caith().values


def speed(scale: float) -> None:
    """Time 4,000 draws on Caithness, beside a loop over NumPy's SVD."""
    modes = mp.decompose(CAITH, n_modes=2)
    px, py, f, g = (a.values for a in (modes.px, modes.py, modes.f, modes.g))
    alpha = CAITH + CAITH.size * np.outer(px, py)

    def loop() -> list[tuple[np.ndarray, ...]]:
        draws = []
        for p in np.random.default_rng(0).dirichlet(alpha.ravel(), 4000).reshape(-1, 4, 5):
            independent = np.outer(x := p.sum(axis=1), y := p.sum(axis=0))
            left, sigma, right = np.linalg.svd((p - independent) / np.sqrt(independent), False)
            new_f, new_g = left[:, :2] / np.sqrt(x)[:, None], right[:2].T / np.sqrt(y)[:, None]
            signs = np.sign(px @ (new_f * f) + py @ (new_g * g))
            draws.append(
                (sigma[:2], new_f * signs, new_g * signs, np.sum(p * np.log(p / independent)))
            )
        return draws

    jobs = {
        "posterior": lambda: mp.posterior(CAITH, n_modes=2, draws=4000),
        "bootstrap": lambda: mp.bootstrap(CAITH, n_modes=2, draws=4000),
        "loop over numpy.linalg.svd": loop,
    }
    jobs["posterior"]()
    times = harness.best_times(jobs, 7)
    harness.print_header("4,000 draws", "seconds", "the loop's time over this")
    for name, seconds in times.items():
        harness.print_row([name, f"{seconds:.3g}", f"{max(times.values()) / seconds:.1f}×"])


def replay(scale: float) -> None:
    """Time 1,000 draws of an MCA and of a CCA, beside a loop that resamples and fits again."""
    rng, n_draws = np.random.default_rng(0), int(1000 * scale)
    items = pd.read_csv(harness.DATA / "surveys/bfi.csv").iloc[:, :25].dropna().astype(int)
    common = rng.standard_normal((10_000, 2)) * [1, 0.3]
    x, y = (common @ rng.standard_normal((2, 20)) + rng.normal(0, 3, (10_000, 20)) for _ in "xy")
    fits: dict[str, tuple[Callable[[Any], Any], int]] = {
        "MCA of bfi": (lambda rows: mp.decompose_many(items.iloc[rows], n_modes=2), len(items)),
        "CCA of 10,000 × (20 + 20)": (lambda rows: mp.cca(x[rows], y[rows], n_modes=2), len(x)),
    }
    harness.print_header(f"{n_draws:,} draws", "bootstrap, seconds", "loop", "share of its time")
    for title, (fit, n) in fits.items():
        jobs = {
            "bootstrap": lambda fit=fit: mp.bootstrap(fit(slice(None)), draws=n_draws),
            "loop": lambda fit=fit, n=n: [fit(rng.integers(n, size=n)) for _ in range(n_draws)],
        }
        jobs["bootstrap"]()
        ours, loop = harness.best_times(jobs, 1).values()
        harness.print_row([title, f"{ours:.3g}", f"{loop:.3g}", f"{ours / loop:.3f}"])


def coverage(scale: float) -> None:
    """Count how often 90% intervals and ellipses hold the truth."""
    harness.print_header("table", "n", "method", "σ", "covered", "warned", "ellipses")
    for title, p, n in [
        ("Caithness", CAITH, 5387),
        ("30 × 20", studies.planted((0.3, 0.2, 0.15), (30, 20)), 20_000),
        ("30 × 20, tied and weak", studies.planted((0.25, 0.25, 0.04), (30, 20)), 20_000),
    ]:
        for name, method, options in [
            ("posterior", mp.posterior, {}),
            ("bootstrap", mp.bootstrap, {}),
            ("bootstrap, plain", mp.bootstrap, {"debias": False}),
        ]:
            table, inside = studies.coverage(method, p, n, 3, int(500 * scale), **options)
            columns = [
                ", ".join(f"{v:{form}}" for v in table[key])
                for key, form in zip(table, (".2f", ".0%", ".0%"), strict=True)
            ]
            harness.print_row([title, f"{n:,}", name, *columns, f"{inside:.0%}"])


def rank(scale: float) -> None:
    """Count how often the rank test finds too many modes, and too few."""
    harness.print_header("table", "σ", "too many", "too few")
    for title, shape, n in [("dense", (30, 20), 20_000), ("sparse", (100, 80), 4000)]:
        for sigma in [(), (0.5,), (0.5, 0.3), (0.5, 0.3, 0.3)]:
            p = studies.planted(sigma, shape, zipf=title == "sparse")
            found = studies.ranks_found(
                p, n, int((500 if len(sigma) == 3 else 2000) * scale), len(sigma) + 1
            )
            rates = np.mean(found > len(sigma)), np.mean(found < len(sigma))
            harness.print_row([title, str(sigma), *(f"{rate:.1%}" for rate in rates)])


def sampling(scale: float) -> None:
    """Study every kind of fit under every design. Figures that miss their target are bold."""

    def shares(values: np.ndarray, low: float = 0, high: float = 1) -> str:
        return ", ".join(f"{v:.1%}" if low <= v <= high else f"**{v:.1%}**" for v in values)

    cells = list(product(designs.KINDS, designs.DESIGNS))
    outcomes = Parallel(n_jobs=-1, return_as="generator")(
        delayed(designs.study)(*cell, int(500 * scale)) for cell in cells
    )
    harness.print_header("Fit", "Design", "A mode too many", "Power", "Coverage", "Warned")
    for cell, (too_many, too_few, covered, warned) in zip(cells, outcomes, strict=True):
        columns = shares(too_many, high=0.07), shares(1 - too_few[1:]), shares(covered, 0.85, 0.95)
        harness.print_row([*cell, *columns, shares(warned)])


def bounds(scale: float) -> None:
    """Set simulated errors beside the bounds, and find how they fall with n."""
    tables = CAITH, np.array([[3, 2], [2, 3]]), studies.planted((0.3, 0.2), (8, 8))
    ratios = [
        studies.closest_to_a_bound(p, n, k, int(4000 * scale))
        for p in tables
        for n in (1000, 10**4, 10**5, 10**7)
        for k in range(1, min(3, min(p.shape)))
    ]
    print(f"\nThe largest ratio of a simulated value to its bound is {max(ratios):.2g}.")
    slope = studies.error_slope(CAITH, [10**3, 10**4, 10**5, 10**6], int(1000 * scale))
    print(f"The error of σ₁ falls as n to the power {slope:.3f}.")


def stream(scale: float) -> None:
    """Fit Austen's word pairs in 20 shuffled batches."""
    x, y = workloads.austen()
    parts = np.array_split(np.random.default_rng(0).permutation(len(x)), 20)
    batches = [mp.count(x[part], y[part]) for part in parts]
    harness.print_header("regularize", "E[fᵀg] after 20 passes", "of the optimum")
    for regularize in (0, 1):
        ours = mp.decompose_stream(batches, n_modes=8, regularize=regularize).sigma.values.sum()
        best = mp.decompose(sum(batches), n_modes=8, regularize=regularize).sigma.values.sum()
        harness.print_row([str(regularize), f"{ours:.4f}", f"{ours / best:.2%}"])


def main() -> None:
    """Run the parts that are named before any option, or else all."""
    functions = speed, replay, coverage, rank, sampling, bounds, stream
    parts = {function.__name__: function for function in functions}
    chosen = [sys.argv.pop(1) for name in sys.argv[1:] if name in parts]
    scale = harness.arguments(f"{__doc__} Parts: {', '.join(parts)}.").scale
    warnings.simplefilter("ignore", mp.DegenerateModesWarning)
    mp.set_options(progress=False)
    harness.print_machine("numpy", "numba")
    for name in chosen or parts:
        parts[name](scale)


if __name__ == "__main__":
    main()
