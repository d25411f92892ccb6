"""Measure the level and the power of a map's tests under controls, and of its test as a whole."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from scipy.ndimage import gaussian_filter

import harness
import modalprob as mp
from permutations import CORRELATION, N_CALLS, red

N_STEPS = 480
MONTH = xr.DataArray((np.arange(N_STEPS) % 12).astype(str), dims="time")
CYCLE = xr.DataArray(np.cos(np.arange(N_STEPS) * np.pi / 6), dims="time")
TREND = xr.DataArray(np.linspace(-2, 2, N_STEPS), dims="time")
SIDE, PATCH = 8, 3

# Each makes x, y and the options of a call from two noises and a third series.
Setting = Callable[[Any, Any, Any], tuple[Any, Any, dict[str, Any]]]


def seasonal(mean: float, *, has_trend: bool = False) -> Setting:
    """Give both noises a seasonal variance, and a seasonal mean of this amplitude."""
    level, spread = mean * CYCLE + has_trend * TREND, 1 + CYCLE / 2
    given = {"trend": TREND, "month": MONTH} if has_trend else MONTH
    return lambda e, h, z: (level + spread * e, level + spread * h, {"given": given})


def plain(e: Any, h: Any, z: Any) -> tuple[Any, Any, dict[str, Any]]:
    """Leave the noises as they are."""
    return e, h, {}


CONTROLS: dict[str, tuple[float, Setting]] = {
    "No control": (0, plain),
    "No control, AR(0.9)": (0.9, plain),
    "Month; seasonal variance": (0, seasonal(0)),
    "Month; seasonal mean and variance, AR(0.5)": (0.5, seasonal(2)),
    "Month; the same, AR(0.9)": (0.9, seasonal(2)),
    "Time; a trend, AR(0.7)": (0.7, lambda e, h, z: (TREND + e, TREND + h, {"given": TREND})),
    "z; sin 2z and z²": (0, lambda e, h, z: (np.sin(2 * z) + e / 2, z**2 + h / 2, {"given": z})),
    "z; noise that grows with z": (
        0,
        lambda e, h, z: (z + np.exp(0.4 * z) * e, abs(z) + np.exp(0.4 * z) * h, {"given": z}),
    ),
    "z and month; AR(0.5)": (
        0.5,
        lambda e, h, z: (z + CYCLE + e, z - CYCLE + h, {"given": {"z": z, "month": MONTH}}),
    ),
    "Time and month; a trend, seasonal mean and variance": (0, seasonal(2, has_trend=True)),
    "z; weights exp(z)": (0, lambda e, h, z: (z + e, z + h, {"given": z, "weights": np.exp(z)})),
}


class Field(NamedTuple):
    """A smooth field, against an index or a second field. `link` is the correlation in a patch."""

    memory: float
    link: float
    setting: Setting = plain
    options: dict[str, Any] | None = None
    has_two_fields: bool = False
    missing: float = 0


FIELDS = {
    "White": Field(0, 0.3),
    "AR(0.9)": Field(0.9, 0.6),
    "AR(0.9), splines": Field(0.9, 0.6, options={"bases": "spline"}),
    "AR(0.7), two fields": Field(0.7, 0.4, has_two_fields=True),
    "AR(0.7), three lags, a fifth missing": Field(
        0.7, 0.4, plain, {"lags": [0, 1, 2]}, missing=0.2
    ),
    "AR(0.5), seasonal, given the month": Field(0.5, 0.4, seasonal(2)),
    "AR(0.9), the same, splines": Field(0.9, 0.6, seasonal(2), {"bases": "spline"}),
}


def cell_rejections(case: tuple[float, Setting], basis: str, n_pairs: int, link: float) -> float:
    """Return the share of p-values of 0.05 or less."""
    (memory, setting), rng, shares = case, np.random.default_rng(10), []
    shape = max(n_pairs // N_CALLS, 1), N_STEPS
    for _ in range(N_CALLS):
        e, h, z = (xr.DataArray(red(memory)(rng, shape), dims=["cell", "time"]) for _ in range(3))
        x, y, options = setting(e, link * e + np.sqrt(1 - link**2) * h, z)
        result = mp.dependence(x, y, "time", bases=basis, permutations=99, seed=rng, **options)
        shares.append((result.p_value <= 0.05).mean().item())
    return float(np.mean(shares))


def smooth_field(rng: np.random.Generator, memory: float) -> xr.DataArray:
    """Make AR(1) series of unit variance, whose neighbours correlate at about 0.8."""
    noise = red(memory)(rng, (SIDE**2, N_STEPS)).reshape(SIDE, SIDE, N_STEPS)
    smooth = gaussian_filter(noise, (1, 1, 0), mode="wrap")
    return xr.DataArray(smooth / smooth.std(), dims=["lat", "lon", "time"])


def field_rejections(case: Field, n_runs: int, link: float) -> tuple[float, float]:
    """Return how often the field's p-value is 0.05 or less, and how often any cell's is."""
    rng, found = np.random.default_rng(10), []
    for _ in range(n_runs):
        e, h = smooth_field(rng, case.memory), smooth_field(rng, case.memory)
        h = h if case.has_two_fields else h[0, 0]
        own = link * ((e.lat < PATCH) & (e.lon < PATCH))
        x, y, options = case.setting(np.sqrt(1 - own**2) * e + own * h, h, None)
        x = x.where(rng.random(x.shape) >= case.missing)
        result = mp.dependence(
            x, y, "time", permutations=39, seed=rng, **options, **case.options or {}
        )
        found.append([result.field_p_value.item(), result.p_value.min().item()])
    return tuple(np.mean(np.array(found) <= 0.05, axis=0))


def main() -> None:
    """Run 2,000 pairs of series and 400 fields for each level, and a fifth of those for power."""
    scale = harness.arguments(__doc__).scale
    warnings.simplefilter("ignore", mp.ApproximationWarning)
    harness.print_machine("numpy", "numba")
    harness.print_header("Control; its effect", "Bins", "Splines")
    for title, case in CONTROLS.items():
        cells = [
            f"{cell_rejections(case, basis, int(2000 * scale), 0):.1%}, "
            f"{cell_rejections(case, basis, int(400 * scale), CORRELATION):.0%}"
            for basis in ("bins", "spline")
        ]
        harness.print_row([title, *cells])
    harness.print_header("Field", "Any `p_value`", "`field_p_value`", "Correlation", "Power")
    for title, field in FIELDS.items():
        level, of_any = field_rejections(field, max(int(400 * scale), 1), 0)
        power, _ = field_rejections(field, max(int(80 * scale), 1), field.link)
        harness.print_row([title, f"{of_any:.0%}", f"{level:.1%}", str(field.link), f"{power:.0%}"])


if __name__ == "__main__":
    main()
