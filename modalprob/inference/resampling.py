"""The bootstrap's one loop: resample the independent units, and solve each resample."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..core.arrays import batch_counts, random_signs, runs
from ..core.deferred import kernels
from ..core.options import check_dense
from ..core.progress import Progress
from ..fit.pipeline import Fit
from ..fit.sides import Side
from .design import Design

_MOST_RECORDS = 2**63 - 1
_MOST_SEARCHED = 2**19


class DrawOptions(NamedTuple):
    """What the caller of `modalprob.bootstrap` or `modalprob.posterior` asked for."""

    n_modes: int | None
    n_draws: int
    debias: bool
    rng: np.random.Generator
    progress: Progress | None = None


def resample_and_solve(
    resample: Callable[[int], np.ndarray],
    solve: Callable[[np.ndarray], Sequence[np.ndarray]],
    n_draws: int,
    batch_size: int,
    progress: Progress | None = None,
) -> list[np.ndarray]:
    """Return the arrays that `solve` gives, for all draws. Each has the draws on its first axis.

    `resample` makes so many resamples at once, which `solve` then takes together.
    """
    if n_draws <= batch_size:
        return list(solve(resample(n_draws)))
    results: list[np.ndarray] = []
    for batch in runs(batch_counts(n_draws, batch_size)):
        found = solve(resample(batch.stop - batch.start))
        results = results or [np.empty((n_draws, *values.shape[1:])) for values in found]
        for result, values in zip(results, found, strict=True):
            result[batch] = values
        if progress is not None:
            progress.step()
    return results


def as_one_draw(fit: Fit[Side], n_modes: int) -> list[np.ndarray]:
    """Return a fit's σ and features as a batch of one draw, with zeros for the modes it lacks."""
    arrays = fit.sigma, *(side.features for side in fit.sides)
    padded = [np.zeros((1, *values.shape[:-1], n_modes)) for values in arrays]
    for out, values in zip(padded, arrays, strict=True):
        out[..., : fit.n_modes] = values
    return padded


def resample_units(design: Design, n_draws: int, rng: np.random.Generator) -> np.ndarray:
    """Return how many times each bootstrap draw takes each unit, over (draw, unit)."""
    # Rao and Wu: one unit fewer than a stratum has, scaled up, gives an unbiased variance.
    check_dense("Resampling", (2, n_draws, len(design)), "Use fewer and larger groups")
    times = np.empty((n_draws, len(design)))
    for stratum in design.strata:
        n = round(design.counts[stratum].sum())
        if n > 1:
            taken = multinomial(n - 1, design.counts[stratum], n_draws, rng)
            times[:, stratum] = taken * (n / (n - 1))
        else:  # left out or taken twice, unless it is certain
            times[:, stratum] = (
                1 + random_signs(rng, (n_draws, 1)) * design.variance_factors[stratum]
            )
    if not design.is_filled.all() and (is_empty := times @ design.is_filled == 0).any():
        times[is_empty] = resample_units(design, int(is_empty.sum()), rng)
    return times


def multinomial(n: int, p: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Draw counts of `n` records, over (draw, *p.shape)."""
    check_drawable(n)
    flat = p.ravel() / p.sum()
    if n >= len(flat):
        return rng.multinomial(n, flat, size).reshape(size, *p.shape).astype(float)
    cumulative, counts = np.cumsum(flat), np.zeros((size, len(flat)))
    cumulative, uniforms = cumulative / cumulative[-1], rng.random((size, n))
    if uniforms.size > _MOST_SEARCHED:
        kernels.sampling.tally(cumulative, uniforms, counts)
    else:  # sorted numbers are found several times as quickly
        found = np.searchsorted(cumulative, np.sort(uniforms), "right")
        for row, cells in zip(counts, found, strict=True):
            row[:] = np.bincount(cells, minlength=len(flat))
    return counts.reshape(size, *p.shape)


def check_drawable(n: float) -> None:
    """Raise for a number of records that NumPy's generators cannot count."""
    if n > _MOST_RECORDS:
        raise ValueError(
            f"At most {_MOST_RECORDS:.3g} records can be drawn at random, but there are {n:.3g}. "
            "Scale the table down, or pass a smaller n=."
        )
