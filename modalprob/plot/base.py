"""What the ``.plot`` of every result shares: its fit, and the choice of the modes to draw."""

from collections.abc import Sequence
from typing import Any, Generic, TypeVar

import numpy as np
import xarray as xr

from ..core.arguments import as_integer
from ..fit.draws import drawn_strengths
from ..fit.pipeline import Fit

F = TypeVar("F", bound=Fit[Any])


class Plot(Generic[F]):
    """The pictures of one fit."""

    def __init__(self, fit: F) -> None:
        self._fit = fit

    def _choose_modes(
        self, modes: int | Sequence[int] | None, default: int, draws: xr.Dataset | None = None
    ) -> list[int]:
        """Return the positions of the modes. By default, skip modes that the draws lack."""
        if draws is not None:
            default = min(default, drawn_strengths(self._fit, draws).sizes["mode"])
        return choose_modes(modes, self._fit.n_modes, default)

    def _choose_mode(self, mode: int) -> int:
        return self._choose_modes(as_integer("mode", mode), default=1)[0]


def choose_modes(modes: int | Sequence[int] | None, n_modes: int, default: int) -> list[int]:
    """Turn mode numbers, which count from 1, into positions. None means the first `default`."""
    if modes is None:
        return list(range(min(default, n_modes)))
    numbers = [as_integer("A mode", number) for number in np.atleast_1d(modes).tolist()]
    if not numbers or max(numbers) > n_modes:
        raise ValueError(f"The modes are numbered 1 to {n_modes}; got {modes!r}.")
    return [number - 1 for number in numbers]
