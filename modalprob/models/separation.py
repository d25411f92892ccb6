"""Find classes that the features separate, for which no finite weights are best."""

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from ..sums.table import Table

# Past this many weights the linear programme could take longer than the sampling.
_MOST_WEIGHTS = 600
_MOST_ROUNDS = 50
_SLACK = 1e-6


def separated_pairs(whitened: np.ndarray, table: Table) -> list[tuple[int, int]]:
    """Return the pairs of classes between which some direction of the weights can grow for ever.

    Along such a direction no record's own class loses to another, and some gain. A linear programme
    looks for one, taking in records only as they contradict its last answer.
    """
    design = np.column_stack([whitened, np.ones(len(whitened))])
    rows, own, _ = table.cells()
    n_classes, width = table.shape[1], design.shape[1]
    if n_classes * width > _MOST_WEIGHTS:
        return []
    points = design[rows]
    sums = sparse.csr_array((np.ones(len(own)), (own, np.arange(len(own))))) @ points
    total_gain = (n_classes * sums - sums.sum(axis=0)).ravel() / len(points)
    constraints = np.zeros((0, n_classes * width))
    for _ in range(_MOST_ROUNDS):
        best = linprog(
            -total_gain, sparse.csr_array(constraints), np.zeros(len(constraints)), bounds=(-1, 1)
        )
        if not best.success or -best.fun < _SLACK / len(points):
            return []
        logits = points @ best.x.reshape(n_classes, width).T
        margins = logits[np.arange(len(own)), own, None] - logits
        if margins.min() > -_SLACK:
            cells, rivals = np.nonzero(margins > 100 * _SLACK)
            pairs = np.unique(
                np.minimum(own[cells], rivals) * n_classes + np.maximum(own[cells], rivals)
            )
            return [divmod(int(pair), n_classes) for pair in pairs]
        broken = np.flatnonzero(margins < -_SLACK)
        broken = broken[np.argsort(margins.flat[broken])]
        cells, rivals = np.divmod(
            broken[:: max(len(broken) // (8 * len(total_gain)), 1)], n_classes
        )
        new = np.zeros((len(cells), n_classes, width))
        new[np.arange(len(cells)), rivals] = points[cells]
        new[np.arange(len(cells)), own[cells]] = -points[cells]
        constraints = np.vstack([constraints, new.reshape(len(cells), -1)])
    return []
