"""A progress bar that appears only once a fit has proved long."""

import time
from typing import Any, Self

from .options import shows_progress

PATIENCE_SECONDS = 2.0


class Progress:
    """Counts a solver's steps and shows its residual if there is a tolerance."""

    def __init__(self, title: str, tol: float | None, show: bool | None) -> None:
        self._title, self._tol = title, tol
        self._show = shows_progress() if show is None else show
        self._started = time.monotonic()
        self._steps = 0
        self._bar: Any = None

    def step(self, error: float = 0.0) -> None:
        """Record one step, after which the relative residual is `error`."""
        self._steps += 1
        if not self._show or time.monotonic() - self._started < PATIENCE_SECONDS:
            return
        if self._bar is None:
            from tqdm import tqdm

            self._bar = tqdm(desc=self._title, initial=self._steps - 1, unit=" steps", leave=False)
        if self._tol is not None:
            self._bar.set_postfix_str(f"residual {error:.1e}, aim {self._tol:.0e}", refresh=False)
        self._bar.update()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
