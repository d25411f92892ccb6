"""The exact test of each cell of a table against its margins."""

import numpy as np

from ..core.deferred import scipy


def cell_scores(counts: np.ndarray, *, is_mid_p: bool) -> np.ndarray:
    """Return normal scores for the hypergeometric tails. A cell that cannot vary gets NaN.

    With `is_mid_p`, only half the chance of the observed count is in its tail. Tails are summed in
    logarithms, since those of large tables underflow.
    """
    rows, columns, n = counts.sum(axis=1, keepdims=True), counts.sum(axis=0), counts.sum()
    signs = np.sign(counts * n - rows * columns)
    cells = np.array([counts, rows - counts, columns - counts, n - rows - columns + counts])
    # With the columns of its 2 × 2 table exchanged, a count that is too low is too high.
    a, b, c, d = np.where(signs < 0, cells[[1, 0, 3, 2]], cells).reshape(4, -1)
    log_chance = _log_choose(a, b) + _log_choose(c, d) - _log_choose(a + c, b + d)
    tail = np.full(a.shape, 0.5 if is_mid_p else 1.0)
    todo, term, step = np.arange(len(a)), np.ones(len(a)), 0
    while len(todo):
        term *= (b[todo] - step) * (c[todo] - step) / ((a[todo] + step + 1) * (d[todo] + step + 1))
        tail[todo] += term
        goes_on = term > 1e-17 * tail[todo]
        todo, term, step = todo[goes_on], term[goes_on], step + 1
    scores = -scipy.special.ndtri_exp(np.minimum(log_chance + np.log(tail), 0))
    sizes = (abs(scores) if is_mid_p else scores.clip(0)).reshape(counts.shape)
    varies = (rows > 0) & (rows < n) & (columns > 0) & (columns < n)
    return np.where(varies, signs * sizes, np.nan)


def _log_choose(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the logarithm of the number of ways to split into parts of these sizes."""
    return -np.log1p(first + second) - scipy.special.betaln(first + 1, second + 1)
