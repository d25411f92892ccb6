"""Thick-restart block Lanczos on ACE's power step.

ACE keeps only its last block of features. Keeping them all, and choosing the best combination,
converges on flat spectra where ACE crawls. The search runs in float32, which halves the memory
traffic; the result is then checked, and if need be continued, in float64.
"""

import numpy as np

from ..core.options import check_dense, fits_dense
from ..sums.products import NARROW
from . import ace
from .blocks import combine, copy_into, inner, project_out, whiten
from .operators import Operator
from .solution import Solution, Task, following, leading

# The search aims below the tolerance, to leave room for its own rounding.
_MARGIN = 0.7
# Modes closer than this many allowances may be copies of one σ.
_CLUSTER = 10
_FINE = 1e-5


def solve_krylov(operator: Operator, task: Task) -> Solution:
    """Search with one step's features, and again with more if ties may have hidden modes."""
    width = ace.block_width(operator.prepare(task.n_modes), operator)
    solution = _solve(operator, task, width)
    if _may_lack_copies(solution.triples.sigma, width, task) and not task.exhausted:
        solution = _solve(operator, task, ace.block_width(task.n_modes + 1, operator))
    return solution


def _solve(operator: Operator, task: Task, width: int) -> Solution:
    k = task.n_modes
    start = task.start(operator.shape[1], width)
    sigma, vectors = _search(operator, task, start)
    vectors = vectors.astype(float, order="C")  # which also frees the search's basis
    triples, _ = ace.iterate(operator, task, vectors, most_sweeps=2)
    if task.excess(triples) > 1 and not task.exhausted:
        spare = task.rng.standard_normal((len(start), ace.block_width(k + 1, operator) - k))
        sigma, vectors = _search(operator, task, np.hstack([triples.right, spare]))
        triples, _ = ace.iterate(operator, task, vectors.copy(), task.max_iter)
    return Solution(leading(triples, k), following(sigma, k))


def _may_lack_copies(sigma: np.ndarray, width: int, task: Task) -> bool:
    """Look for `width` equal σ with a smaller one after them: a block finds no more than that."""
    # The error of a σ is about its residual squared, so loose fits tell σ apart finely too.
    closeness = _CLUSTER * task.fine_allowance(sigma) * min(1, max(task.tol, _FINE / task.tol))
    first = np.arange(len(sigma) - width)
    is_full = sigma[first] - sigma[first + width - 1] <= closeness[first]
    return bool(np.any(is_full & (sigma[first] - sigma[-1] > closeness[first] / _CLUSTER)))


def _search(operator: Operator, task: Task, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return estimates of σ, and the top right vectors, as well as `start`'s precision allows."""
    k, width = task.n_modes, start.shape[1]
    space = _Space(operator, k, width, start.dtype)
    block = whiten(start, space.with_constant, task.rng)
    excess, work, eps = np.inf, 0.0, np.finfo(start.dtype).eps
    while True:
        space.append(block)
        image = operator.round_trip(block)
        space.absorb(image)
        task.count_step(excess)

        # The small eigenproblem is not worth solving after every step of a cheap operator, least of
        # all far from the goal.
        work += NARROW * operator.cost + width * len(block) * space.size / 8
        is_worth_looking = work > 4 * space.size**3 * np.log(min(excess, 50) + 1)
        if space.size >= k and (space.is_full or task.exhausted or is_worth_looking):
            work = 0
            squares, axes = space.ritz_pairs()
            sigma = np.sqrt(np.maximum(squares, 0))
            tips, covariance = axes[-block.shape[1] :, :k], inner(image, image).astype(float)
            misfits = np.sqrt(np.abs(np.sum(tips * (covariance @ tips), axis=0)))
            # Strong modes are in the basis early, so they add little to a weak one's rounding.
            rounding = eps * np.maximum(sigma[0] * sigma[:k], eps)
            allowed = np.maximum(_MARGIN * task.allowance(sigma) * sigma[:k], rounding)
            excess = np.max(misfits / allowed)
            if excess <= 1 or space.room == 0 or task.exhausted:
                return sigma, combine(space.basis, axes[:, :k])
        block = whiten(image[:, : space.room], space.with_constant, task.rng)
        if space.is_full:
            space.restart(squares, axes)


class _Space:
    """An orthonormal basis of a Krylov space, and B̃ᵀB̃ in that basis."""

    def __init__(self, operator: Operator, n_modes: int, width: int, dtype: np.dtype) -> None:
        self._dimension = operator.shape[1] - 1
        self._width = width
        self._n_kept = n_modes + max(n_modes // 2, 2 * width)
        self._capacity = self._n_kept + max(n_modes, 8 * width)
        # Restarts slow a flat spectrum down. Where a product costs far more than keeping a long
        # basis orthogonal, as for full rows, they are put off.
        longer = min(operator.cost // (8 * operator.shape[1]), 10 * n_modes)
        if longer > self._capacity and fits_dense(max(operator.shape[1], 4 * longer), 2 * longer):
            self._capacity = longer
        if self._capacity + width >= self._dimension:  # then fill the whole space: it is exact
            self._capacity = self._dimension
        # Single precision takes half the room. The projection is held again for its eigenvectors.
        length = max(operator.shape[1] * dtype.itemsize // 8, 3 * self._capacity)
        remedy = "Ask for fewer modes, prune rare labels, or use solver='ace'"
        check_dense("The Krylov solver", (length, self._capacity), remedy)
        self._columns = np.empty((operator.shape[1], 1 + self._capacity), dtype, order="F")
        self._columns[:, :1] = operator.constants[1]
        self._projection = np.zeros((self._capacity, self._capacity))
        self.size = 0
        self._newest = 0  # where the newest block starts
        self._coupled = 0  # where the columns start that its image has any share of

    @property
    def basis(self) -> np.ndarray:
        return self._columns[:, 1 : 1 + self.size]

    @property
    def with_constant(self) -> np.ndarray:
        return self._columns[:, : 1 + self.size]

    @property
    def room(self) -> int:
        return self._dimension - self.size

    @property
    def is_full(self) -> bool:
        return self.size + min(self._width, max(self.room, 1)) > self._capacity

    def append(self, block: np.ndarray) -> None:
        self._coupled, self._newest = self._newest, self.size
        self.size += block.shape[1]
        copy_into(self.basis[:, self._newest :], block)

    def absorb(self, image: np.ndarray) -> None:
        """Record the newest block's image, and leave in it only what is outside the space."""
        coupled, newest = slice(self._coupled, self.size), slice(self._newest, self.size)
        self._projection[coupled, newest] = project_out(image, self.basis[:, coupled])

    def ritz_pairs(self) -> tuple[np.ndarray, np.ndarray]:
        squares, axes = np.linalg.eigh(self._projection[: self.size, : self.size], UPLO="U")
        return squares[::-1], axes[:, ::-1]

    def restart(self, squares: np.ndarray, axes: np.ndarray) -> None:
        """Shrink to the best vectors so far."""
        kept = self._n_kept
        combine(self.basis, axes[:, :kept])
        self._projection[:] = 0
        self._projection[:kept, :kept] = np.diag(squares[:kept])
        self.size, self._newest = kept, 0
