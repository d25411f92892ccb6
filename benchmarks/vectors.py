"""Nonlinear modes of vectors, beside a fixed kernel, cca-zoo, HSIC and distance correlation.

Every method makes its choices on the training records, and is scored on others.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.spatial.distance import pdist, squareform
from sklearn.kernel_approximation import Nystroem

import modalprob as mp
from harness import arguments, peak_memory, print_header, print_machine, print_row

Pair = tuple[np.ndarray, np.ndarray]
# Takes training records and a number of modes, and returns what transforms a pair.
Learner = Callable[[Pair, int], Callable[[Pair], Any]]
LEVEL, PERMUTATIONS = 0.05, 199


def ours(basis: str, train: Pair, n_modes: int) -> Callable[[Pair], Any]:
    """Fit at the defaults."""
    fit = mp.decompose(*train, x_basis=basis, y_basis=basis, n_modes=n_modes, progress=False)
    return lambda pair: (fit.transform(x=pair[0]).values, fit.transform(y=pair[1]).values)


def fixed_kernel(train: Pair, n_modes: int) -> Callable[[Pair], Any]:
    """Glue scikit-learn's Nystroem, of median width, to a CCA whose ridge a fifth chooses."""
    maps = [
        Nystroem(
            gamma=1 / np.median(pdist(v[:500], "sqeuclidean")), n_components=1000, random_state=0
        ).fit(v)
        for v in train
    ]
    x, y = (own.transform(view) for own, view in zip(maps, train, strict=True))
    cut, sums = len(x) // 5, mp.gaussian.covariance(x[len(x) // 5 :], y[len(x) // 5 :])
    fits = [mp.cca(sums, ridge=10.0**-power, n_modes=n_modes) for power in range(3, 8)]
    scores = [mp.uncertainty.held_out(fit, x[:cut], y[:cut]).correlation.sum() for fit in fits]
    fit = mp.cca(x, y, ridge=fits[np.argmax(scores)].ridge, n_modes=n_modes)
    return lambda pair: (
        fit.transform(x=maps[0].transform(pair[0])).values,
        fit.transform(y=maps[1].transform(pair[1])).values,
    )


def deep_cca(train: Pair, n_modes: int) -> Callable[[Pair], Any]:
    """Train cca-zoo's DCCA with our layers, stop it by 4,000 records, and end in a CCA."""
    import lightning
    import torch
    from cca_zoo.deep import DCCA, MultiviewDataset
    from lightning.pytorch.callbacks import EarlyStopping
    from torch import nn
    from torch.utils.data import DataLoader

    torch.manual_seed(0)
    sizes = [(view.shape[1], 512, 512) for view in train]
    encoders = [
        nn.Sequential(nn.Linear(p, a), nn.GELU(), nn.Linear(a, b), nn.GELU(), nn.Linear(b, n_modes))
        for p, a, b in sizes
    ]
    fitting, validating = (
        DataLoader(MultiviewDataset([v[rows].astype(np.float32) for v in train]), 1000, is_shuffled)
        for rows, is_shuffled in [(slice(4000, None), True), (slice(4000), False)]
    )
    quiet: Any = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar"], False)
    quiet["enable_model_summary"] = False
    stop = EarlyStopping("val/objective", patience=5)
    trainer = lightning.Trainer(max_epochs=200, max_time={"minutes": 5}, callbacks=[stop], **quiet)
    trainer.fit(DCCA(n_modes, encoders), fitting, validating)

    def encode(pair: Pair) -> list[np.ndarray]:
        with torch.no_grad():
            return [
                e(torch.tensor(v).float()).double().numpy()
                for e, v in zip(encoders, pair, strict=True)
            ]

    fit = mp.cca(*encode(train), n_modes=n_modes)
    return lambda pair: [
        fit.transform(**{k: v}).values for k, v in zip("xy", encode(pair), strict=True)
    ]


def tuned_kernel_cca(train: Pair, n_modes: int) -> Callable[[Pair], Any]:
    """Tune cca-zoo's KCCA over units, three widths and three shrinkages, on a fifth."""
    from cca_zoo.nonparametric import KCCA

    def fitted(views: Any, is_scaled: bool, factor: float, shrinkage: float) -> Any:
        scales = [view.std(axis=0) if is_scaled else 1 for view in views]
        views = [view / scale for view, scale in zip(views, scales, strict=True)]
        gamma = [factor / np.median(pdist(view[:500], "sqeuclidean")) for view in views]
        model = KCCA(n_modes, kernel="rbf", gamma=gamma, shrinkage=shrinkage).fit(views)
        return lambda pair: model.transform([v / s for v, s in zip(pair, scales, strict=True)])

    cut, grid = len(train[0]) // 5, list(product([False, True], [0.5, 1, 2], [1e-4, 1e-3, 1e-2]))
    rest, fifth = [view[cut:] for view in train], [view[:cut] for view in train]
    return fitted(train, *max(grid, key=lambda own: total(*fitted(rest, *own)(fifth))))


def total(f: np.ndarray, g: np.ndarray) -> float:
    """Sum the correlations of the pairs of features."""
    return sum(np.corrcoef(a, b)[0, 1] for a, b in zip(f.T, g.T, strict=True))


def contest(name: str, train: Pair, test: Pair, n_modes: int, learners: dict[str, Learner]) -> None:
    """Print each method's sum of test correlations, and its time."""
    for method, learn in learners.items():
        start = time.perf_counter()
        transform = learn(train, n_modes)
        seconds = time.perf_counter() - start
        print_row([name, method, f"{total(*transform(test)):.2f}", f"{seconds:.1f}"])


OURS: dict[str, Learner] = {basis: partial(ours, basis) for basis in ("kernel", "network")}
HEADER = "Data", "Method", "Sum of test correlations", "Seconds"


def mnist(options: argparse.Namespace) -> None:
    """Relate the left half of each image to the right."""
    images = mp.datasets.mnist(folder=options.data / "mnist").image.values / 255
    halves = [half.reshape(len(images), -1) for half in np.split(images, 2, axis=2)]
    train, test = (
        (halves[0][rows], halves[1][rows]) for rows in (slice(60_000), slice(60_000, None))
    )
    print_header(*HEADER)
    peers = {"fixed kernel": fixed_kernel, "cca-zoo, deep CCA": deep_cca}
    contest("MNIST, 50 modes", train, test, 50, OURS | peers)


def hidden_pair(n_records: int, width: int, seed: int) -> Pair:
    """Hide a product and a square in randomly rotated noise."""
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(2, n_records, width))
    y[:, 0] = 0.8 * x[:, 0] * x[:, 1] + 0.6 * y[:, 0]
    y[:, 1] = 0.6 * (x[:, 2] ** 2 - 1) / np.sqrt(2) + 0.8 * y[:, 1]
    left, right = np.linalg.qr(rng.normal(size=(2, width, width)))[0]
    return x @ left, y @ right


def hidden(options: argparse.Namespace) -> None:
    """Find three modes among 50 + 50 columns, in 10,000 records."""
    print_header(*HEADER)
    for seed in range(100, 100 + options.repeats):
        x, y = hidden_pair(20_000, 50, seed)
        train, test = (x[:10_000], y[:10_000]), (x[10_000:], y[10_000:])
        contest("Hidden, 3 modes", train, test, 3, OURS | {"fixed kernel": fixed_kernel})


def views(options: argparse.Namespace) -> None:
    """Relate each two descriptions of 1,500 digits, and test on 500."""
    digits = pd.read_csv(options.data / "views/digit_views.csv.gz").sample(frac=1, random_state=0)
    print_header(*HEADER)
    for names in ("fou", "kar"), ("fou", "zer"), ("kar", "zer"):
        x, y = (digits.filter(like=name).to_numpy() for name in names)
        learners = {"kernel": OURS["kernel"], "cca-zoo, tuned kernel CCA": tuned_kernel_cca}
        contest(
            f"{' and '.join(names)}, 10 modes",
            (x[:1500], y[:1500]),
            (x[1500:], y[1500:]),
            10,
            learners,
        )


def _in_first(link: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Callable[..., Pair]:
    return lambda x, y, rng: (x, np.column_stack([link(x.T, y[:, 0]), y[:, 1:]]))


def _shared(mix: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Callable[..., Pair]:
    return lambda x, y, rng: (mix(x, z := rng.normal(size=(len(x), 1))), mix(y, z))


LINKS = {
    "0.2 x₁": _in_first(lambda x, e: 0.2 * x[0] + e),
    "0.5 x₁²": _in_first(lambda x, e: 0.5 * x[0] ** 2 + e),
    "0.8 x₁x₂": _in_first(lambda x, e: 0.8 * x[0] * x[1] + e),
    "Spread x₁e": _in_first(lambda x, e: x[0] * e),
    "1.5 cos 2x₁": _in_first(lambda x, e: 1.5 * np.cos(2 * x[0]) + e),
    "0.06 xⱼ in every column": lambda x, y, rng: (x, y + 0.06 * x),
    "0.15 xⱼ² in every column": lambda x, y, rng: (x, y + 0.15 * x**2),
    "A shared scale": _shared(lambda v, z: v * np.exp(0.12 * z)),
    "Two shared clusters": _shared(lambda v, z: v + 0.15 * np.sign(z)),
    "A step in x₁ + x₂, Student's t noise": lambda x, y, rng: (
        x,
        rng.standard_t(3, y.shape) + 0.4 * np.eye(1, 10) * np.sign(x[:, :1] + x[:, 1:2]),
    ),
}
NULLS = {
    "None": lambda x, y, rng: (x, y),
    "None, log-normal": lambda x, y, rng: (np.exp(x), np.exp(y)),
    "None, rare indicators": lambda x, y, rng: (1.0 * (x > 2), 1.0 * (y > 2)),
}


def permutation_test(first: np.ndarray, second: np.ndarray, rng: np.random.Generator) -> float:
    """Test the product of two doubly centred matrices: HSIC of kernels, or dCov of distances."""
    first = first - first.mean(axis=0) - first.mean(axis=1)[:, None] + first.mean()
    orders = (rng.permutation(len(first)) for _ in range(PERMUTATIONS))
    drawn = np.array([np.vdot(first, second[order].take(order, 1)) for order in orders])
    return (1 + np.sum(drawn >= np.vdot(first, second))) / (1 + PERMUTATIONS)


def _rejections(link: str, seed: int) -> list[bool]:
    rng = np.random.default_rng([seed, 1])
    x, y = (LINKS | NULLS)[link](*rng.normal(size=(2, 1000, 10)), rng)
    distances = [pdist(view) for view in (x, y)]
    kernels = [
        squareform(np.exp(-((d / np.median(d[d > 0])) ** 2) / 2)) + np.eye(1000) for d in distances
    ]
    p_values = [
        mp.independence_test(x, y, x_basis="kernel", seed=seed).p_value.item(),
        permutation_test(*kernels, rng),
        permutation_test(*map(squareform, distances), rng),
    ]
    return [p_value <= LEVEL for p_value in p_values]


def power(options: argparse.Namespace) -> None:
    """Count the rejections at 5%, in 1,000 records of 10 + 10 columns."""
    print_header("Link", "modalprob", "HSIC", "Distance correlation")
    shares = {}
    for link in LINKS | NULLS:
        runs = range(round(options.scale * (100 if link in LINKS else 200)))
        shares[link] = np.mean(Parallel(-1)(delayed(_rejections)(link, seed) for seed in runs), 0)
        print_row([link, *(f"{share:.2f}" for share in shares[link])])
    print_row(["Mean power", *(f"{v:.2f}" for v in np.mean([shares[k] for k in LINKS], axis=0))])


def _covered(n_records: int, seed: int) -> np.ndarray:
    rng, few = np.random.default_rng(seed), mp.bases.Kernel(n_centres=60, n_updates=3)
    x, y = rng.normal(size=(2, n_records + 40_000, 2))
    y[:, 0] = 0.9 * x[:, 0] + np.sqrt(1 - 0.9**2) * y[:, 0]
    with warnings.catch_warnings(action="ignore"):
        fit = mp.decompose(x[:n_records], y[:n_records], x_basis=few, y_basis=few, n_modes=5)
        lower, upper = mp.uncertainty.intervals(mp.bootstrap(fit, draws=400)).sigma.values.T
    truth = mp.uncertainty.held_out(fit, x[n_records:], y[n_records:]).correlation.values
    return (lower < truth) & (truth < upper)


def coverage(options: argparse.Namespace) -> None:
    """Count how often a 90% interval holds the correlation of 40,000 further Gaussian records."""
    print_header("Records", *(f"Mode {mode}" for mode in range(1, 6)))
    for n in 1000, 5000:
        runs = Parallel(-1)(
            delayed(_covered)(n, seed) for seed in range(round(300 * options.scale))
        )
        print_row([f"{n:,}", *(f"{share:.0%}" for share in np.mean(runs, axis=0))])


def scale(options: argparse.Namespace) -> None:
    """Fit a million records of 20 + 20 columns, and a tenth of them."""
    x, y = hidden_pair(round(1e6 * options.scale), 20, 0)
    print_header("Records", "Seconds", "MB above the input", "First three held-out correlations")
    for n in len(x) // 10, len(x):
        start = time.perf_counter()
        megabytes, fit = peak_memory(
            partial(mp.decompose, x[:n], y[:n], x_basis="kernel", progress=False)
        )
        found = ", ".join(f"{value:.2f}" for value in fit.held_out_correlation.values[:3])
        print_row([f"{n:,}", f"{time.perf_counter() - start:.1f}", f"{megabytes:.0f}", found])


PARTS = {part.__name__: part for part in (mnist, hidden, views, power, coverage, scale)}

if __name__ == "__main__":
    chosen = arguments(__doc__, list(PARTS))
    print_machine("numpy", "torch", "cca-zoo", "scikit-learn")
    for name in chosen.only:
        PARTS[name](chosen)
