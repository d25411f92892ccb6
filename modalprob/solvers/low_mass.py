"""Make the features of symbols with next to no mass as exact as the others.

A solver bounds the error of √P·f, which says nothing of f where P is 10⁻²⁰, as in the tails of a
tabulated density. Further sweeps mend that, since a conditional expectation is an average.
"""

import numpy as np

from . import ace
from .operators import Operator
from .solution import Solution, Task, Triples, leading

# Below these masses, the error that each kind of solver leaves in √P·f would show in f.
LOW_MASS_FOR_ITERATION = 1e-9
LOW_MASS_FOR_LAPACK = 1e-20
_WEAKEST_SIGMA = 1e-4
_MOST_SWEEPS = 100


def refine_low_mass_features(
    operator: Operator, task: Task, solution: Solution, low_mass: float
) -> Solution:
    """Sweep until E[f | y] = σ g holds at every symbol, and not only in the mean square."""
    k = int(np.count_nonzero(solution.triples.sigma > _WEAKEST_SIGMA))
    # A root of zero belongs to a basis, which has no symbols.
    if k == 0 or not 0 < min(root.min() for root in operator.constants) ** 2 < low_mass:
        return solution
    triples = leading(solution.triples, k)
    for sweep in range(_MOST_SWEEPS):
        image = operator.backward(np.ascontiguousarray(triples.left))
        misfit = np.abs(image / triples.sigma - triples.right)
        allowed = task.tol * (np.abs(triples.right) + operator.constants[1])
        if sweep and (misfit <= allowed).all():
            break
        spare = Task(k, task.tol, 1, task.rng, task.progress)
        triples, _ = ace.iterate(operator, spare, image, most_sweeps=1)
    parts = zip(triples, solution.triples, strict=True)
    merged = Triples(*(np.concatenate([new, old[..., k:]], axis=-1) for new, old in parts))
    return solution._replace(triples=merged)
