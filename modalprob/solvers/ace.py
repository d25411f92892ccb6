"""Alternating conditional expectations: Algorithm 1 of Huang, Makur, Wornell and Zheng."""

import numpy as np

from ..core.deferred import kernels
from .blocks import combine, distances, inner, prepare_to_whiten, whiten
from .operators import Operator
from .solution import Solution, Task, Triples, following, leading

# Below these masses, the error that each kind of solver leaves in √P·f would show in f.
LOW_MASS_FOR_ITERATION = 1e-9
LOW_MASS_FOR_LAPACK = 1e-20
_WEAKEST_SIGMA = 1e-4
_MOST_REFINING_SWEEPS = 100


def solve_ace(operator: Operator, task: Task) -> Solution:
    """Iterate from random features. The error shrinks by (σ_{width+1} / σ_k)² a sweep."""
    width = block_width(task.n_modes + 1, operator)
    start = task.start(operator.shape[1], width).astype(float)
    triples, history = iterate(operator, task, start, task.max_iter)
    k = task.n_modes
    return Solution(leading(triples, k), following(triples.sigma, k), tuple(history))


def block_width(n_features: int, operator: Operator) -> int:
    """Round up to whole vectors of the kernels, which costs nothing and speeds convergence."""
    return min(-(-n_features // kernels.simd.LANES) * kernels.simd.LANES, min(operator.shape) - 1)


def iterate(
    operator: Operator, task: Task, start: np.ndarray, most_sweeps: int
) -> tuple[Triples, list[float]]:
    """Sweep at least once, and until converged. Returns the modes, and E[fᵀg] after each sweep.

    `start` is overwritten.
    """
    history: list[float] = []
    x_constant, y_constant = operator.constants
    while True:
        g = whiten(start, y_constant, task.rng)
        f = operator.forward(g)
        # f is the longer block, so it is mixed only once, at the end.
        mix = prepare_to_whiten(f, x_constant, task.rng)
        start = operator.backward(f)

        # The SVD of E[f gᵀ] turns the two subspaces into modes.
        f_axes, sigma, g_axes = np.linalg.svd(mix.T @ inner(start, g))
        g, start = combine(g, g_axes.T), combine(start, mix @ f_axes)
        triples = Triples(sigma, f, g, distances(start, g, sigma))

        history.append(float(sigma[: task.n_modes].sum()))
        excess = task.excess(triples)
        task.count_step(excess)
        if excess <= 1 or task.exhausted or len(history) >= most_sweeps:
            return triples._replace(left=combine(f, mix @ f_axes)), history


def refine_low_mass_features(
    operator: Operator, task: Task, solution: Solution, low_mass: float
) -> Solution:
    """Sweep until E[f | y] = σ g holds at every label, and not only in the mean square.

    A solver bounds the error of √P·f, which says nothing of f where P is 10⁻²⁰, as in the tails of
    a tabulated density. Further sweeps mend that, since a conditional expectation is an average.
    """
    sigma = solution.triples.sigma
    is_fine = task.allowance(sigma) == task.fine_allowance(sigma)
    k = int(np.count_nonzero(is_fine & (sigma > _WEAKEST_SIGMA)))
    # A constant with a zero entry belongs to a basis, which has no labels to refine.
    if k == 0 or not 0 < min(root.min() for root in operator.constants) ** 2 < low_mass:
        return solution
    triples = leading(solution.triples, k)
    for sweep in range(_MOST_REFINING_SWEEPS):
        image = operator.backward(np.ascontiguousarray(triples.left))
        misfit = np.abs(image / triples.sigma - triples.right)
        allowed = task.tol * (np.abs(triples.right) + operator.constants[1])
        if sweep and (misfit <= allowed).all():
            break
        one_step = Task(k, task.tol, 1, task.rng, task.progress)
        triples, _ = iterate(operator, one_step, image, most_sweeps=1)
    parts = zip(triples, solution.triples, strict=True)
    merged = Triples(*(np.concatenate([new, old[..., k:]], axis=-1) for new, old in parts))
    return solution._replace(triples=merged)
