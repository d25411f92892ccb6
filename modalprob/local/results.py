"""What the closed forms share: their sources, and how they report."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from ..fit.tables import plain_modes
from ..labels.alphabet import Alphabet, labelled
from ..results.joint import Joint
from ..results.modes import Modes
from ..sums.cdm import ratio

# A local result applies if it is within this share of the exact one.
TOLERANCE = 0.1
# Information below this is rounding error.
_NO_INFORMATION = 1e-14


def as_joint(source: Any, what: str) -> Joint:
    """Return the joint of modes, a joint or a table."""
    if isinstance(source, Modes):
        return source._require_joint(what)
    return source if isinstance(source, Joint) else Joint.from_table(source)


def as_modes(source: Any, what: str) -> Modes:
    """Return plain modes as they are, and decompose a joint or a table."""
    if not isinstance(source, Modes):
        return plain_modes(as_joint(source, what), None)
    source._require_plain(what)
    return source


def dataset(*arrays: xr.DataArray) -> xr.Dataset:
    """Gather named arrays. A dimension that has the name of one of them gets a suffix."""
    names = {array.name for array in arrays}
    return xr.Dataset(
        {a.name: a.rename({dim: f"{dim}_" for dim in a.dims if dim in names}) for a in arrays}
    )


def scalar(value: Any, name: str, long_name: str, units: str = "1") -> xr.DataArray:
    """Describe one number."""
    return labelled(value, [], name, long_name, units)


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


def as_free_joint(source: Any, what: str) -> Joint:
    """Do as `as_joint` for a method that fits the table anew, without side information."""
    if isinstance(source, Modes):
        source._require_free_features(what)
    return as_joint(source, what)
