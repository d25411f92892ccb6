"""Measure the level and the power of the permutation test of a dependence map."""

import warnings
from collections.abc import Callable

import numpy as np
import xarray as xr
from scipy.signal import lfilter

import harness
import modalprob as mp

Shape = tuple[int, int]
Draw = Callable[[np.random.Generator, Shape], np.ndarray]
Weigh = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]

LENGTHS = 100, 500, 2000
# The cells of one call share their permutations, so several calls are averaged.
N_CALLS = 5
CORRELATION = 0.3


def red(memory: float, white: float = 0) -> Draw:
    """Make AR(1) series of unit variance, plus `white` times white noise."""

    def draw(rng: np.random.Generator, shape: Shape) -> np.ndarray:
        shocks = rng.standard_normal(shape)
        shocks[:, 1:] *= np.sqrt(1 - memory**2)
        return lfilter([1], [1, -memory], shocks) + white * rng.standard_normal(shape)

    return draw


def with_gaps(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    """Make AR(0.9) series that lack a fifth of their values."""
    return np.where(rng.random(shape) < 0.2, np.nan, red(0.9)(rng, shape))


def lasting_labels(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    """Make series of five labels, which are drawn anew at a tenth of the steps."""
    drawn_at = np.where(rng.random(shape) < 0.1, np.arange(shape[1]), 0)
    return np.take_along_axis(rng.integers(5, size=shape), np.maximum.accumulate(drawn_at, 1), 1)


CASES: dict[str, tuple[Draw, Weigh | None]] = {
    "White noise": (red(0), None),
    "AR(0.5)": (red(0.5), None),
    "AR(0.9)": (red(0.9), None),
    "AR(0.98)": (red(0.98), None),
    "AR(0.98) plus equal white noise": (red(0.98, white=1), None),
    "AR(0.9), a fifth of each missing": (with_gaps, None),
    "Five labels, redrawn at 10% of steps": (lasting_labels, None),
    "White, weight 5 on the lowest 5% of y": (red(0), lambda x, y, z: 1 + 4.0 * (y < -1.645)),
    "White, weights exp(0.7 y)": (red(0), lambda x, y, z: np.exp(0.7 * y)),
    "White, weights exp((x + y) / 2)": (red(0), lambda x, y, z: np.exp((x + y) / 2)),
    "White, unrelated log-normal weights": (red(0), lambda x, y, z: np.exp(z)),
    "AR(0.5), weights exp(0.7 y)": (red(0.5), lambda x, y, z: np.exp(0.7 * y)),
}


def rejections(
    draw: Draw, weigh: Weigh | None, shape: Shape, correlation: float
) -> tuple[float, bool]:
    """Return the share of p-values of 0.05 or less, and whether most calls warn of the memory."""
    rng, shares, n_warned = np.random.default_rng(0), [], 0
    for _ in range(N_CALLS):
        x, y = draw(rng, shape), draw(rng, shape)
        if x.dtype.kind == "f":
            y = correlation * x + np.sqrt(1 - correlation**2) * y
        else:
            y = np.where(rng.random(shape) < correlation, x, y)
        x, y, z = (xr.DataArray(a, dims=["cell", "time"]) for a in (x, y, red(0)(rng, shape)))
        weights = weigh(x, y, z) if weigh else None
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            result = mp.dependence(x, y, "time", weights=weights, permutations=99, seed=rng)
        shares.append((result.p_value <= 0.05).mean().item())
        n_warned += any("too slowly" in str(warning.message) for warning in caught)
    return float(np.mean(shares)), n_warned > N_CALLS / 2


def levels_and_power(n_pairs: int) -> None:
    """Print the false alarms at each length, and the power at the middle one."""
    harness.print_header("Series", *(f"{n:,} samples" for n in LENGTHS), f"Power at {LENGTHS[1]}")
    n_cells = max(n_pairs // N_CALLS, 1)
    for title, (draw, weigh) in CASES.items():
        levels = [rejections(draw, weigh, (n_cells, n), 0) for n in LENGTHS]
        power, _ = rejections(draw, weigh, (n_cells, LENGTHS[1]), CORRELATION)
        shown = [f"{share:.1%}{' †' if is_warned else ''}" for share, is_warned in levels]
        harness.print_row([title, *shown, f"{power:.0%}"])


def main() -> None:
    """Run it on 2,000 pairs of series for each figure."""
    options = harness.arguments(__doc__)
    harness.print_machine("numpy", "numba")
    levels_and_power(int(2000 * options.scale))


if __name__ == "__main__":
    main()
