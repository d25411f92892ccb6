"""What a solver is asked for, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..core.progress import Progress

# A residual this small is rounding error, whatever the tolerance.
_ROUNDING = 1e-13
# A mode weaker than this share of the first is held to the tolerance of one that strong.
_WEAKEST = 1e-2
_NOISE = 0.03


class Triples(NamedTuple):
    """Singular values in falling order, unit vectors as columns, and ‖B̃ᵀu − σv‖ for each."""

    sigma: np.ndarray
    left: np.ndarray
    right: np.ndarray
    residuals: np.ndarray


class Solution(NamedTuple):
    """The modes asked for, and an estimate of the next σ (−inf if there is none)."""

    triples: Triples
    next_sigma: float
    history: tuple[float, ...] | None = None


@dataclass
class Task:
    """One fit: its settings, and the steps that it has used.

    `rough_allowance` maps the top σ to larger residuals, for the modes that may stay rough.
    """

    n_modes: int
    tol: float
    max_iter: int
    rng: np.random.Generator
    progress: Progress
    guess: np.ndarray | None = None
    rough_allowance: Callable[[np.ndarray], np.ndarray] = np.zeros_like
    n_iter: int = 0

    def start(self, length: int, width: int) -> np.ndarray:
        """Return a first block of right vectors: random, or near the guess if there is one."""
        block = self.rng.random((length, width), np.float32) - np.float32(0.5)
        if self.guess is None:
            return block
        # Some noise stays, so that a mode which the guess has no part of is still found.
        mix = self.rng.standard_normal((self.guess.shape[1], width))
        return (self.guess @ mix + block * (_NOISE / np.sqrt(length))).astype(np.float32)

    @property
    def exhausted(self) -> bool:
        """Whether the steps have run out."""
        return self.n_iter >= self.max_iter

    def fine_allowance(self, sigma: np.ndarray) -> np.ndarray:
        """Return the residual that `tol` allows each mode."""
        return self.tol * np.maximum(sigma[: self.n_modes], _WEAKEST * sigma[0]) + _ROUNDING

    def allowance(self, sigma: np.ndarray) -> np.ndarray:
        """Return the residual that each mode may have."""
        return np.maximum(self.fine_allowance(sigma), self.rough_allowance(sigma[: self.n_modes]))

    def excess(self, triples: Triples) -> float:
        """Return the largest ratio of a residual to its allowance; at most 1 is converged."""
        return float(np.max(triples.residuals[: self.n_modes] / self.allowance(triples.sigma)))

    def count_step(self, excess: float) -> None:
        """Record one power step."""
        self.n_iter += 1
        self.progress.step(excess * self.tol)


def leading(triples: Triples, n_modes: int) -> Triples:
    """Keep the first `n_modes`."""
    return Triples(*(array[..., :n_modes] for array in triples))


def following(sigma: np.ndarray, n_modes: int) -> float:
    """Return the σ after the first `n_modes`."""
    return float(sigma[n_modes]) if len(sigma) > n_modes else -np.inf
