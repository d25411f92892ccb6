"""How the closed forms report their gap to the exact value."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from ..core.arrays import ratio
from ..labels.alphabet import Alphabet
from ..labels.arrays import labelled

# A local result applies if it is within this share of the exact one.
TOLERANCE = 0.1
# Information below this is rounding error.
_NO_INFORMATION = 1e-14


def side_by_side(
    local: Any, exact: Any, what: str, axes: Sequence[Alphabet] = ()
) -> list[xr.DataArray]:
    """Return ``local``, ``exact``, ``relative_gap`` and ``applies`` for an amount in nats."""
    return [
        labelled(local, axes, "local", f"local {what}", "nat"),
        labelled(exact, axes, "exact", what, "nat"),
        *verdict(relative_gap(local, exact), axes),
    ]


def relative_gap(local: Any, exact: Any) -> np.ndarray:
    """Return |local − exact| / exact: 0 where both vanish, and 1 where only `exact` is infinite."""
    local, exact = np.asarray(local, float), np.asarray(exact, float)
    gap = np.abs(ratio(local, exact, np.inf) - 1)
    return np.where(np.maximum(local, exact) < _NO_INFORMATION, 0.0, gap)


def rms_gap(local: np.ndarray, exact: np.ndarray) -> float:
    """Return ‖local − exact‖ / ‖exact‖, leaving out NaN; 0 where they agree to rounding."""
    error, size = np.nansum((local - exact) ** 2), np.nansum(exact**2)
    return 0.0 if error < 1e-24 else float(np.sqrt(error / size)) if size else np.inf


def verdict(gap: Any, axes: Sequence[Alphabet] = ()) -> list[xr.DataArray]:
    """Return ``relative_gap``, and whether it is small enough as ``applies``."""
    return [
        labelled(gap, axes, "relative_gap", "relative error of the local result"),
        labelled(gap <= TOLERANCE, axes, "applies", f"the gap is at most {TOLERANCE:.0%}"),
    ]


def rounded_down(limit: float) -> str:
    """Write an upper limit so that the number shown is itself allowed."""
    unit = 10 ** (np.floor(np.log10(limit)) - 3)
    return f"{np.floor(limit / unit) * unit:.4g}"
