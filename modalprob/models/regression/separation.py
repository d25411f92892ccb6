"""Find classes that a softmax can separate, so that its weights have no finite optimum."""

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from ...core.messages import quote
from ...core.options import fits_dense
from ...local.examples import Examples
from ...local.moments import ClassMoments
from ...sums.table import Table

# Past this many weights the linear programme could take longer than the sampling.
_MOST_WEIGHTS = 600
_MOST_ROUNDS = 50
_SLACK = 1e-6


def separation(examples: Examples, moments: ClassMoments) -> tuple[str, ...]:
    """Name the classes that the features separate, if any."""
    pairs = _separated_pairs(moments.whitening.apply(examples.rows), examples.table)
    if not pairs:
        return ()
    labels = examples.classes.labels
    named = ", ".join(f"{quote(labels[a])} from {quote(labels[b])}" for a, b in pairs[:3])
    return (
        f"The classes are separable: the features separate {named}"
        f"{' and more' if len(pairs) > 3 else ''}, so only the prior keeps the weights finite.",
    )


def _separated_pairs(whitened: np.ndarray, table: Table) -> list[tuple[int, int]]:
    """Return the pairs of classes between which some direction of the weights can grow for ever.

    Along such a direction no record's own class loses to another, and some gain. A linear programme
    looks for one, taking in records only as they contradict its last answer.
    """
    design = np.column_stack([whitened, np.ones(len(whitened))])
    rows, labels, _ = table.cells()
    n_classes, width = table.shape[1], design.shape[1]
    if n_classes * width > _MOST_WEIGHTS:
        return []
    points = design[rows]
    sums = sparse.csr_array((np.ones(len(labels)), (labels, np.arange(len(labels))))) @ points
    total_gain = (n_classes * sums - sums.sum(axis=0)).ravel() / len(points)
    constraints = np.zeros((0, n_classes * width))
    for _ in range(_MOST_ROUNDS):
        limits = np.zeros(len(constraints))
        best = linprog(-total_gain, sparse.csr_array(constraints), limits, bounds=(-1, 1))
        if not best.success or -best.fun < _SLACK / len(points):
            return []
        logits = points @ best.x.reshape(n_classes, width).T
        margins = logits[np.arange(len(labels)), labels, None] - logits
        if margins.min() > -_SLACK:
            cells, rivals = np.nonzero(margins > 100 * _SLACK)
            low, high = np.sort([labels[cells], rivals], axis=0)
            return [divmod(int(pair), n_classes) for pair in np.unique(low * n_classes + high)]
        broken = np.flatnonzero(margins < -_SLACK)
        broken = broken[np.argsort(margins.flat[broken])]
        stride = max(len(broken) // (8 * len(total_gain)), 1)
        cells, rivals = np.divmod(broken[::stride], n_classes)
        if not fits_dense(3, len(constraints) + len(cells), n_classes * width):
            break  # the search only serves a warning
        new = np.zeros((len(cells), n_classes, width))
        new[np.arange(len(cells)), rivals] = points[cells]
        new[np.arange(len(cells)), labels[cells]] = -points[cells]
        constraints = np.vstack([constraints, new.reshape(len(cells), -1)])
    return []
