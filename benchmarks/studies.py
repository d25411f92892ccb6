"""Seeded simulations of how well the inference holds. The tests run small versions of them."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

import modalprob as mp


def planted(sigma: tuple[float, ...], shape: tuple[int, int], *, zipf: bool = False) -> np.ndarray:
    """Return a joint with exactly these σ, of which there may be three.

    The symbols of each variable fall into four groups of equal mass, and the features are ±1 on the
    groups. Inside a group the masses are uneven by a factor of two, or else follow Zipf's law.
    """
    signs = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]])[:, : len(sigma)]
    sides = []
    for size in shape:
        mass = 1 / np.arange(1, size + 1) if zipf else np.linspace(1, 2, size)
        group = np.arange(size) % 4
        sides.append((mass / np.bincount(group, mass)[group] / 4, signs[group]))
    (px, f), (py, g) = sides
    return np.outer(px, py) * (1 + (f * sigma) @ g.T)


def draw(p: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
    """Return a table of n records."""
    return rng.multinomial(n, p.ravel() / p.sum()).reshape(p.shape)


def coverage(
    method: Callable[..., Any], p: np.ndarray, n: int, n_modes: int, n_tables: int, **options: Any
) -> tuple[pd.DataFrame, float]:
    """Return how often each mode's 90% interval covers and warns, and the ellipses cover."""
    rng, truth = np.random.default_rng(0), mp.decompose(p, n_modes=max(n_modes, 2), totals="keep")
    covered, warned, inside = [], [], []
    for _ in range(n_tables):
        fit = mp.decompose(draw(p, n, rng), n_modes=truth.n_modes, totals="keep")
        with warnings.catch_warnings(action="ignore", category=mp.ApproximationWarning):
            draws = method(fit, seed=rng, **options)
        lower, upper = mp.uncertainty.intervals(draws[["sigma", "f", "g"]]).sigma.values.T
        covered.append((lower <= truth.sigma.values) & (truth.sigma.values <= upper))
        warned.append(np.logical_not(draws.reliable))
        signs = np.sign((truth.px.values * truth.f.values.T) @ fit.f.values).diagonal()[:2]
        for side in "xy":
            ours, true = (
                m.coordinates(side, scaling="principal").values[:, :2] for m in (fit, truth)
            )
            ellipses = mp.uncertainty.ellipses(draws, side)
            miss = (true * signs - ours) @ [1, 1j] * np.exp(-1j * np.radians(ellipses.angle.values))
            inside += list(
                np.hypot(miss.real / ellipses.major.values, miss.imag / ellipses.minor.values) <= 1
            )
    table = {"sigma": truth.sigma, "covered": np.mean(covered, 0), "warned": np.mean(warned, 0)}
    return pd.DataFrame(table)[:n_modes], float(np.mean(inside))


def ranks_found(p: np.ndarray, n: int, n_tables: int, most: int) -> np.ndarray:
    """Return the number of modes that the rank test finds in each table, up to `most`."""
    rng = np.random.default_rng(0)
    tables = (mp.Joint.from_table(draw(p, n, rng), totals="keep") for _ in range(n_tables))
    return np.array([mp.rank_test(t, n_modes=most, seed=rng).n_significant.item() for t in tables])


def quasi_errors(p: np.ndarray, n: int, k: int, n_tables: int) -> dict[str, np.ndarray]:
    """Return the three errors that the paper bounds, from NumPy's SVD of the quasi-CDM."""
    p = p / p.sum()
    independent = np.outer(p.sum(axis=1), p.sum(axis=0))
    tables = np.random.default_rng(0).multinomial(n, p.ravel(), n_tables).reshape(-1, *p.shape) / n
    cdm = (p - independent) / np.sqrt(independent)
    left, found, _ = np.linalg.svd((tables - independent) / np.sqrt(independent))
    sigma, found = np.linalg.svd(cdm, compute_uv=False)[:k], found[:, :k]
    return {
        "sigma": np.abs(found - sigma).sum(axis=1),
        "features": sigma @ sigma - np.sum((left[..., :k].mT @ cdm) ** 2, axis=(1, 2)),
        "information": np.abs(np.sum(found**2, axis=1) - sigma @ sigma) / 2,
    }


def closest_to_a_bound(p: np.ndarray, n: int, k: int, n_tables: int) -> float:
    """Return the largest ratio of a simulated chance or mean square to its bound."""
    errors, ratios = quasi_errors(p, n, k, n_tables), []
    for of, error in errors.items():
        for delta in np.geomspace(np.median(np.abs(error)), 1, 12):
            bound = mp.uncertainty.tail_bound(
                p, delta=delta, n=n, n_modes=k, of=of
            ).probability.item()
            if bound < 1 and (chance := np.mean(error >= delta)):
                ratios.append(chance / bound)
        if of != "information":
            bound = mp.uncertainty.mean_square_bound(p, n=n, n_modes=k, of=of)
            ratios.append(np.mean(error**2) / bound)
    return max(ratios)


def error_slope(p: np.ndarray, sizes: list[int], n_tables: int) -> float:
    """Return the slope of the log error of σ₁ against log n."""
    rng, sigma = np.random.default_rng(0), mp.decompose(p).sigma.values[0]
    found = [
        [mp.decompose(draw(p, n, rng)).sigma.values[0] for _ in range(n_tables)] for n in sizes
    ]
    return np.polyfit(
        np.log(sizes), np.log(np.mean((np.array(found) - sigma) ** 2, axis=1)) / 2, 1
    )[0]
