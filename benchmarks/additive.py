"""Additive ACE beside mgcv's bam, pyGAM and EBM; the coverage of its bands; its test's level.

bam needs `Rscript` on the path, with mgcv. Times are CPU seconds on one thread.
"""

import argparse
import math
import os
import subprocess
import tempfile
import time
import warnings
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor
from pygam import LinearGAM, f, s
from pygam.terms import TermList
from sklearn.metrics import log_loss
from threadpoolctl import threadpool_limits

import modalprob as mp
from harness import DATA, print_header, print_machine, print_row

# Each file's target, and whether its logarithm is taken.
FILES = {
    "diamonds.csv.gz": ("price", True),
    "ames.csv.gz": ("Sale_Price", True),
    "concrete.csv": ("compressive_strength", False),
}

CLASSIFIED = {"churn.csv.gz": "churn", "jobs.csv.gz": "class"}

# Labels are random effects, since fixed ones cannot predict for a label that the fit lacked.
BAM = """
suppressMessages(library(mgcv))
folder <- commandArgs(TRUE)[1]
data <- read.csv(file.path(folder, "data.csv"), stringsAsFactors = TRUE)
train <- data[!is.na(data$target), ]
term <- function(name) {
  n <- length(unique(train[[name]]))
  if (n < 2) NULL
  else if (is.factor(train[[name]])) sprintf("s(%s, bs = 're')", name)
  else if (n < 5) name
  else sprintf("s(%s, bs = 'cr', k = %d)", name, min(20, n - 1))
}
formula <- reformulate(unlist(lapply(setdiff(names(data), "target"), term)), "target")
invisible(bam(y ~ s(x), data = data.frame(x = 1:99, y = sin(1:99)), discrete = TRUE))  # warms up
seconds <- system.time(
  fit <- bam(formula, data = train, discrete = TRUE, drop.unused.levels = FALSE))
predicted <- predict(fit, data[is.na(data$target), ], discrete = FALSE)
writeLines(format(c(sum(seconds[1:2]), predicted), digits = 12), file.path(folder, "out.txt"))
"""

# The seconds that fitting took, and the predictions.
Outcome = tuple[float, np.ndarray]


def timed(job: Callable[[], Any]) -> tuple[float, Any]:
    """Return a job's CPU seconds and its result."""
    start = time.process_time()
    result = job()
    return time.process_time() - start, result


def with_bam(train: pd.DataFrame, y: np.ndarray, test: pd.DataFrame) -> Outcome:
    """Fit cubic splines of 20 knots. R times the fit alone."""
    with tempfile.TemporaryDirectory() as folder:
        pd.concat([train.assign(target=y), test]).to_csv(f"{folder}/data.csv", index=False)
        Path(folder, "bam.R").write_text(BAM)
        command, one = ["Rscript", f"{folder}/bam.R", folder], {"OMP_NUM_THREADS": "1"}
        subprocess.run(command, check=True, capture_output=True, env=os.environ | one)
        seconds, *predicted = np.loadtxt(f"{folder}/out.txt")
    return seconds, np.array(predicted)


def with_ace(train: pd.DataFrame, y: np.ndarray, test: pd.DataFrame) -> Outcome:
    """Fit the raw frame, so that the time includes the encoding of its text."""
    seconds, fit = timed(lambda: mp.ace(train, y, y_basis="linear"))
    return seconds, fit.predict(test).values


def with_pygam(train: pd.DataFrame, y: np.ndarray, test: pd.DataFrame) -> Outcome:
    """Fit at the defaults. It refuses new labels, so those become the commonest one."""
    train, test, terms = train.copy(), test.copy(), []
    for i, name in enumerate(train):
        is_text = train[name].dtype.kind == "O"
        terms.append(f(i) if is_text else s(i))
        if is_text:
            labels = train[name].fillna("").value_counts().index
            for frame in train, test:
                frame[name] = labels.get_indexer(frame[name].fillna("")).clip(0)
    seconds, fit = timed(lambda: LinearGAM(TermList(*terms)).fit(train.to_numpy(float), y))
    return seconds, fit.predict(test.to_numpy(float))


def with_ebm(train: pd.DataFrame, y: np.ndarray, test: pd.DataFrame) -> Outcome:
    """Fit an explainable boosting machine without pairs."""
    model = ExplainableBoostingRegressor(interactions=0, n_jobs=1)
    return timed(lambda: model.fit(train, y))[0], model.predict(test)


METHODS = {"mp.ace": with_ace, "bam": with_bam, "pyGAM": with_pygam, "EBM": with_ebm}


def r_squared(y: np.ndarray, predicted: np.ndarray) -> float:
    """Return the share of the variance that is predicted."""
    return 1 - np.mean((y - predicted) ** 2) / y.var()


def accuracy(options: argparse.Namespace) -> None:
    """Hold out a random quarter of each data set, several times."""
    print_header("Mean R² (least), median seconds", *options.methods)
    for file, (target, takes_log) in FILES.items():
        frame = pd.read_csv(options.data / "regression" / file)
        y = (np.log if takes_log else np.asarray)(frame.pop(target).to_numpy(float))
        found = defaultdict(list)
        for seed in range(options.splits):
            held = np.random.default_rng(seed).permutation(len(y)) < len(y) // 4
            for name in options.methods:
                seconds, predicted = METHODS[name](frame[~held], y[~held], frame[held])
                found[name].append((r_squared(y[held], predicted), seconds))
        cells = [
            f"{scores.mean():.4f} ({scores.min():.3f}), {np.median(seconds):.3g} s"
            for scores, seconds in map(np.transpose, found.values())
        ]
        print_row([file.partition(".")[0], *cells])


def long_data(options: argparse.Namespace) -> None:
    """Time a million records of 10 correlated quantities, and of 7 with 3 columns of text."""
    print_header("A million records: R², seconds", "mp.ace", "bam", "Ratio")
    rng, n, n_test = np.random.default_rng(0), 1_000_000, 20_000
    x = rng.standard_normal((10, n + n_test)) + 0.5 * rng.standard_normal(n + n_test)
    shapes = np.sin, np.tanh, np.abs, np.square, np.negative
    y = sum(shape(v) for shape, v in zip(shapes * 2, x, strict=True)) + rng.normal(0, 2, n + n_test)
    numbers = pd.DataFrame(x.T).add_prefix("x")
    text = {name: "q" + (4 * numbers[name]).round().astype(str) for name in ("x7", "x8", "x9")}
    for title, frame in ("10 quantities", numbers), ("7, and 3 of text", numbers.assign(**text)):
        train, test = frame[:n], frame[n:]
        runs = [[method(train, y[:n], test) for _ in range(2)] for method in (with_ace, with_bam)]
        ours, theirs = best = [min(pair, key=lambda outcome: outcome[0]) for pair in runs]
        cells = [
            f"{r_squared(y[n:], predicted):.4f}, {seconds:.2f} s" for seconds, predicted in best
        ]
        print_row([title, *cells, f"{theirs[0] / ours[0]:.1f}×"])


def classes(options: argparse.Namespace) -> None:
    """Hold out every fourth record. Each time is the best of three."""
    print_header("Log loss, accuracy, seconds", "Pairs", "mp.ace", "EBM", "Ratio")
    for file, target in CLASSIFIED.items():
        frame = pd.read_csv(options.data / "labelled" / file)
        y, held = frame.pop(target), frame.index % 4 == 0
        for n_pairs in 0, 10:
            ebm = ExplainableBoostingClassifier(outer_bags=4, n_jobs=1, interactions=n_pairs)
            cells, times = [], []
            for model in mp.learn.ACEClassifier(interactions=n_pairs), ebm:
                fit = partial(model.fit, frame[~held], y[~held])
                times.append(min(timed(fit)[0] for _ in range(3)))
                loss = log_loss(y[held], model.predict_proba(frame[held]))
                cells.append(
                    f"{loss:.4f}, {model.score(frame[held], y[held]):.3f}, {times[-1]:.2f}"
                )
            print_row([file.partition(".")[0], str(n_pairs), *cells, f"{times[1] / times[0]:.1f}×"])


def pairs(options: argparse.Namespace) -> None:
    """Count the searches that keep a pair where the real columns act only additively.

    Each run draws a target from the additive fit: classes from its probabilities, and quantities
    by shuffling its residuals.
    """
    print_header(
        "Data", "Pairs to choose from", "Runs with a false pair", "Pairs of the real target"
    )
    files = {f"labelled/{file}": target for file, target in CLASSIFIED.items()}
    files |= {f"regression/{file}": target for file, (target, _) in FILES.items()}
    rng = np.random.default_rng(3)
    for file, target in files.items():
        frame = pd.read_csv(options.data / file)
        frame = frame.iloc[:: -(-len(frame) // 5000)]
        y, frame = frame.pop(target), frame.iloc[:, :30]
        is_class = y.dtype.kind == "O"
        y = y if is_class else np.log(y)
        fit = partial(mp.ace, frame, y_basis="categorical" if is_class else "linear")
        base = fit(y)
        fitted, found = (base.predict_proba if is_class else base.predict)(frame).values, []
        for _ in range(options.runs):
            if is_class:
                drawn = np.argmax(np.log(fitted) + rng.gumbel(size=fitted.shape), axis=1)
            else:
                drawn = fitted + rng.permutation(y - fitted)
            found.append(bool(fit(drawn, interactions=10).interactions))
        counts = math.comb(frame.shape[1], 2), len(fit(y, interactions=10).interactions)
        print_row([Path(file).name, str(counts[0]), f"{np.mean(found):.0%}", str(counts[1])])


def sample(n: int, rng: np.random.Generator) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Draw predictors and their true terms, whose population means are zero."""
    z = rng.standard_normal((2, n)) * 0.8 + 0.6 * rng.standard_normal(n)
    u, label = rng.random((3, n)), rng.integers(8, size=n)
    pairs = {
        "line": (z[0], 0.5 * z[0]),
        "log": (np.exp(z[1]), 0.5 * z[1]),
        "wave": (u[0], 0.7 * np.sin(4 * np.pi * u[0])),
        "faint": (u[1], 3 * np.cos(2 * np.pi * u[1]) / np.sqrt(n)),
        "none": (u[2], 0 * u[2]),
        "labels": (label.astype(str), 0.1 * (label - 3.5)),
    }
    frame, terms = (pd.DataFrame({name: pair[i] for name, pair in pairs.items()}) for i in (0, 1))
    return frame, terms


def share_covered(band: Any, values: pd.Series, truth: pd.Series) -> float:
    """Return the share of the records whose true term is in a band over (symbol, bound)."""
    grid = band.get_index(band.dims[0])
    if grid.dtype.kind == "f":
        lower, upper = (np.interp(values, grid, end) for end in band.values.T)
    else:
        lower, upper = band.values[grid.get_indexer(values)].T
    return np.mean((lower <= truth) & (truth <= upper))


def coverage_of_one(n: int, setting: str, rng: np.random.Generator) -> dict[str, list[float]]:
    """Return how much of each term, of σ and of the first importance each method covers."""
    frame, terms = sample(n, rng)
    noise, groups = rng.standard_normal(n), None
    if setting == "clusters":  # which share half of the noise, and the first three predictors
        groups, shared = np.arange(n) // 10, ["line", "log", "wave"]
        for table in frame, terms:
            table[shared] = table[shared].to_numpy()[10 * groups]
        noise = (noise + rng.standard_normal(n)[groups]) / np.sqrt(2)
    signal = 0.68 + 0.245 + 4.5 / n + 0.0525  # the variance of the sum of the terms
    y, spread = terms.sum(axis=1) + noise, np.sqrt(signal + 1)
    if setting == "transformed":
        fit, terms = mp.ace(frame, np.exp(y / 2)), terms / spread
    else:
        fit = mp.ace(frame, y, y_basis="linear")
    # The fit's own bands are for terms that are centred and scaled in the records at hand.
    in_sample = (terms - terms.mean()) * (spread / y.std() if setting == "transformed" else 1)
    bands = {k: t.reset_coords()[["lower", "upper"]].to_dataarray().T for k, t in fit.terms.items()}
    own = [share_covered(bands[name], frame[name], in_sample[name]) for name in frame]
    ends = mp.uncertainty.intervals(mp.bootstrap(fit, groups=groups, draws=200, seed=rng))
    drawn = [share_covered(ends[f"f_{name}"], frame[name], terms[name]) for name in frame]
    for (lower, upper), truth in (ends.sigma[0], signal**0.5), (ends.importance[0], 0.5):
        drawn.append(float(lower <= truth / spread <= upper))
    return {"own": own, "bootstrap": drawn}


def coverage(options: argparse.Namespace) -> None:
    """Measure the 90% bands, averaged over the records."""
    rng = np.random.default_rng(1)
    print_header("Setting", "Band", *sample(9, rng)[0], "σ", "Importance")
    for n, setting in (300, "linear"), (2000, "linear"), (500, "transformed"), (2000, "clusters"):
        runs = [coverage_of_one(n, setting, rng) for _ in range(options.runs)]
        for method in runs[0]:
            cells = [f"{share:.2f}" for share in np.mean([run[method] for run in runs], axis=0)]
            print_row([f"{setting}, {n:,}", method, *cells, *[""] * (8 - len(cells))])


def p_value_of_one(setting: str, strength: float, rng: np.random.Generator) -> float:
    """Test 400 records, in which the target follows a wave with this `strength`."""
    n, design, weights = 400, {}, None
    frame, noise = sample(n, rng)[0], rng.standard_normal(n)
    if setting == "40 clusters":
        groups = design["groups"] = np.arange(n) // 10
        frame["line"], noise = frame["line"].values[groups], (noise + noise[10 * groups]) / 1.6
    elif setting == "series, blocks of 20":
        design["block"], memory = 20, 0.8 ** np.arange(30) * 0.6
        frame["line"], noise = (np.convolve(rng.normal(size=n + 29), memory, "valid") for _ in "xy")
    elif setting == "weights":
        weights = np.exp(0.7 * frame["line"])
    y = strength * np.sin(2 * np.pi * frame["wave"]) + noise
    fit = mp.ace(
        frame, np.exp(y), weights=weights, y_basis="linear" if "linear" in setting else None
    )
    return mp.rank_test(fit, **design, seed=rng).p_value.item()


def level(options: argparse.Namespace) -> None:
    """Measure the rank test's false alarms and power, at the 5% level."""
    print_header("Log-normal target", "False alarms", "Power")
    rng, runs = np.random.default_rng(2), {0.0: 5 * options.runs, 0.4: options.runs}
    for setting in "independent", "linear target", "weights", "40 clusters", "series, blocks of 20":
        found = ([p_value_of_one(setting, k, rng) for _ in range(n)] for k, n in runs.items())
        print_row([setting, *(f"{np.mean(np.less_equal(p, 0.05)):.1%}" for p in found)])


def main() -> None:
    """Run the parts that are asked for."""
    parts = {part.__name__: part for part in (accuracy, long_data, classes, pairs, coverage, level)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--runs", type=int, default=100, help="of each simulation")
    options = parser.parse_args()
    print_machine("numpy", "pygam", "interpret-core")
    warnings.simplefilter("ignore")
    with threadpool_limits(1), mp.set_options(threads=1, progress=False):
        mp.ace(mp.datasets.penguins(), "body_mass_g")  # imports what a first fit needs
        for name in options.parts:
            parts[name](options)


if __name__ == "__main__":
    main()
