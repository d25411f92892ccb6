"""Classify MNIST from few labels, with features that were learnt from unlabelled images.

Run as ``python benchmarks/mnist.py paper fuller baselines``. Each part has its own process, whose
peak memory it reports. The classifier is a linear SVM; its C is chosen on the last 10,000 training
images, and the test images are used once for each figure.
"""

import argparse
import resource
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.preprocessing import OneHotEncoder, normalize

import modalprob as mp
import svm
from harness import DATA, print_header, print_machine, print_row

N_TRAIN, N_VALIDATION = 60_000, 10_000
DRAWS = {100: 10, 1_000: 5, 10_000: 2, N_TRAIN: 1}
STRIDE, GRID = 3, 8
CHUNK = 5_000
Stages = Iterator[tuple[str, Any]]


def patch(images: np.ndarray, position: int, size: int) -> np.ndarray:
    """Cut the patch at one place of the grid out of each image."""
    top, left = (STRIDE * at for at in divmod(position, GRID))
    return images[:, top : top + size, left : left + size].reshape(len(images), -1)


def quantized(images: np.ndarray, size: int, radius: float) -> tuple[list[Any], pd.DataFrame]:
    """Return a codebook for each patch of the training images, and the codes of all images."""
    places = range(GRID**2)
    books = [mp.learn.quantize(patch(images[:N_TRAIN], at, size), radius=radius) for at in places]
    return books, pd.DataFrame({at: books[at].transform(patch(images, at, size)) for at in places})


def paper(images: np.ndarray) -> Stages:
    """Take the 500 strongest modes over all pairs of patches."""
    for radius in (443, 355):
        codes = quantized(images, 6, radius)[1]
        modes = mp.decompose_many(codes[:N_TRAIN], method="pairs", n_modes=500, per_pair=16)
        yield f"Paper, radius {radius}", modes.transform(codes, unseen="zero").values


def baselines(images: np.ndarray) -> Stages:
    """Take the pixels, their principal components, the codes alone, and their joint modes."""
    pixels = images.reshape(len(images), -1).astype(np.float32)
    yield "Pixels", pixels
    components = PCA(50, random_state=0).fit(pixels[:N_TRAIN]).transform(pixels)
    yield "PCA", components
    yield "Graph on that PCA", graph_features(components, 20)
    codes = quantized(images, 6, 355)[1]
    yield (
        "One-hot codes",
        sparse.csr_array(
            OneHotEncoder(handle_unknown="ignore").fit(codes[:N_TRAIN]).transform(codes)
        ),
    )
    modes = mp.decompose_many(codes[:N_TRAIN], n_modes=500, tol=1e-3, progress=False)
    yield "Joint modes", modes.transform(codes, unseen="zero", scaling="principal").values


def fuller(images: np.ndarray) -> Stages:
    """Add context, soft codes, invariance to shifts, and a graph of neighbours, in turn."""
    books, codes = quantized(images, 7, 440)
    tables, strengths = zip(*(context_features(codes[:N_TRAIN], at) for at in codes), strict=True)
    strongest = np.argsort(-np.concatenate(strengths))[:1500]

    def soft(batch: np.ndarray) -> np.ndarray:
        shares = (book.memberships(patch(batch, at, 7), width=240) for at, book in enumerate(books))
        parts = [share.values @ table for share, table in zip(shares, tables, strict=True)]
        return np.hstack(parts, dtype=np.float32)[:, strongest]

    def in_chunks(features_of: Any) -> np.ndarray:
        return np.vstack(
            [features_of(images[at : at + CHUNK]) for at in range(0, len(images), CHUNK)]
        )

    yield "Context, soft codes", in_chunks(lambda batch: soft(batch)[:, :500].copy())
    fit = mp.cca(shift_covariance(images[:N_TRAIN], soft), n_modes=500)
    stable = in_chunks(
        lambda batch: (fit.transform(x=soft(batch)) * fit.sigma**2).values.astype("f4")
    )
    stable = normalize(stable, copy=False)
    yield "… and shifts", stable
    yield "… and graph", np.hstack([stable, graph_features(stable[:, :150], 12)], dtype=np.float32)


def context_features(codes: pd.DataFrame, position: int) -> tuple[np.ndarray, np.ndarray]:
    """Decompose a patch against a random neighbour; return its features and their sizes."""
    distances = np.abs(np.array(np.divmod(codes.columns, GRID)).T - divmod(position, GRID)).max(
        axis=1
    )
    around, n_codes = codes.loc[:, (distances > 0) & (distances <= 2)], codes[position].max() + 1
    if n_codes == 1:
        return np.zeros((1, 0)), np.zeros(0)
    symbols = around.to_numpy() * GRID**2 + around.columns.to_numpy()
    joint = mp.count(np.repeat(codes[position].to_numpy(), around.shape[1]), symbols.ravel())
    with warnings.catch_warnings(action="ignore", category=mp.DegenerateModesWarning):
        modes = mp.decompose(joint, n_modes=min(48, min(joint.shape) - 1))
    sizes = modes.sigma * np.sqrt(around.shape[1])
    return (modes.f * sizes).reindex(x=range(n_codes), fill_value=0).values, sizes.values


def shift_covariance(images: np.ndarray, features_of: Any) -> Any:
    """Return the moments of an image's features and a shifted copy's, in either order."""
    rng, total, own, cross = np.random.default_rng(0), 0, 0, 0
    for batch in np.split(images, len(images) // CHUNK):
        padded = np.pad(batch, [(0, 0), (2, 2), (2, 2)])
        windows = np.lib.stride_tricks.sliding_window_view(padded, batch.shape[1:], (1, 2))
        shifted = windows[np.arange(len(batch)), *rng.integers(5, size=(2, len(batch)))]
        x, y = features_of(batch).astype(float), features_of(shifted).astype(float)
        total, own, cross = total + np.sum(x + y, axis=0), own + x.T @ x + y.T @ y, cross + x.T @ y
    n = 2 * len(images)
    mean = total / n
    own, cross = own / n - np.outer(mean, mean), (cross + cross.T) / n - np.outer(mean, mean)
    return mp.gaussian.Covariance.from_matrices(own, own, cross, x_mean=mean, y_mean=mean)


def graph_features(points: np.ndarray, n_modes: int) -> np.ndarray:
    """Link each image to its 10 nearest training images, and average the modes over them."""
    points, nearest = normalize(points), []
    for start in range(0, len(points), 250):
        cosines = points[start : start + 250] @ points[:N_TRAIN].T
        np.fill_diagonal(cosines[:, start:], -1)
        nearest.append(np.argpartition(cosines, -10)[:, -10:].copy())
    neighbours = np.vstack(nearest)
    ends = np.stack([np.repeat(np.arange(N_TRAIN), 10), neighbours[:N_TRAIN].ravel()])
    modes = mp.decompose(ends, ends[::-1], n_modes=n_modes, progress=False)
    return normalize(modes.transform(x=neighbours).values.mean(axis=1))


def errors(features: Any, digits: np.ndarray, n_labels: int) -> tuple[float, float]:
    """Return the validation error at the best C, and the mean test error over draws of labels."""

    def error(c: float, pool: int, scored: slice) -> float:
        rows: Any = slice(pool)
        if n_labels < pool:
            by_digit = (np.flatnonzero(digits[:pool] == digit) for digit in range(10))
            rows = np.concatenate([rng.choice(own, n_labels // 10, False) for own in by_digit])
        guesses = svm.decisions(features[rows], digits[rows], features[scored], c).argmax(axis=1)
        return 100 * np.mean(guesses != digits[scored])

    pool, draws, best = N_TRAIN - N_VALIDATION, range(DRAWS[n_labels]), (np.inf, 0.0)
    for c in (0.3, 1.5, 7.5, 37.5, 187.5):
        rng = np.random.default_rng(0)  # the same labels for each C
        validation = float(np.mean([error(c, pool, slice(pool, N_TRAIN)) for _ in draws]))
        if validation >= best[0]:
            break
        best = validation, c
    rng = np.random.default_rng(1)
    return best[0], float(np.mean([error(best[1], N_TRAIN, slice(N_TRAIN, None)) for _ in draws]))


def report(part: str, folder: Path) -> None:
    """Print a row for each set of features of one part."""
    data, start = mp.datasets.mnist(folder=folder), time.perf_counter()
    for name, features in PARTS[part](data["image"].values):
        seconds = time.perf_counter() - start
        validation, test = zip(
            *(errors(features, data["digit"].values, n) for n in DRAWS), strict=True
        )
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        figures = [f"{error:.2f}" for error in (*test, validation[-1])]
        print_row([name, f"{features.shape[1]:,}", *figures, f"{seconds:.0f}", f"{peak:.1f}"])
        del features
        start = time.perf_counter()


PARTS = {"paper": paper, "fuller": fuller, "baselines": baselines}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=list(PARTS))
    parser.add_argument("--data", type=Path, default=DATA)
    options = parser.parse_args()
    print_machine("modalprob", "scikit-learn")
    print_header("features", "number", *(f"{n:,}" for n in DRAWS), "validation", "s", "GB")
    for part in options.parts:
        with ProcessPoolExecutor(1) as own_process:
            own_process.submit(report, part, options.data / "mnist").result()
