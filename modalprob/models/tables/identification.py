"""Whether the cells that are neither excluded nor free identify a model of association."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.linalg import pinvh

from ...core.options import check_dense
from .cells import CellLayout


def check_scores_identified(cells: CellLayout, k: int) -> None:
    """Raise unless the modelled cells identify the scores and strengths of k modes."""
    (n_layers, n_x, n_y), rng = cells.shape, np.random.default_rng(0)
    if cells.modelled.all():
        return
    size = k * (n_x + n_y + n_layers)
    check_dense("Checking that the model is identified", (6, size, size), "Use fewer modes")
    f, g, phi = (rng.standard_normal((length, k)) for length in (n_x, n_y, n_layers))
    products = (f[:, None] * g).reshape(-1, k)

    def slopes(layer: int) -> sparse.csr_array:
        by_f = sparse.kron(sparse.eye_array(n_x), g * phi[layer])
        identity = sparse.eye_array(n_y)
        by_g = [sparse.kron(column[:, None], identity) for column in (f * phi[layer]).T]
        by_phi = sparse.kron(sparse.eye_array(1, n_layers, k=layer), products)
        return sparse.hstack([by_f, *by_g, by_phi], format="csr")

    _check_rank(cells, slopes, np.ones(cells.shape[1:]), ", or fit fewer modes" if k > 1 else "")


def check_pattern_identified(cells: CellLayout) -> None:
    """Raise unless the modelled cells identify a shared pattern and its strengths."""
    n_layers, used = cells.shape[0], np.logical_or.reduce(cells.modelled)
    pattern = np.random.default_rng(0).standard_normal((used.size, 1))

    def slopes(layer: int) -> sparse.csr_array:
        by_strength = sparse.kron(sparse.eye_array(1, n_layers, k=layer), pattern)
        return sparse.hstack([sparse.eye_array(used.size), by_strength], format="csr")

    _check_rank(cells, slopes, used, "")


def _check_rank(
    cells: CellLayout, slopes: Callable[[int], sparse.csr_array], whole: np.ndarray, remedy: str
) -> None:
    """Compare the rank of the information, at a generic point, with that of a `whole` table."""
    found, needed, modelled = 0, 0, cells.modelled
    for layer, columns in enumerate(map(slopes, range(cells.shape[0]))):
        found += _information(columns, modelled[layer])
        needed += _information(columns, whole)
    found, needed = (int(np.sum(np.linalg.eigvalsh(m) > 1e-8)) for m in (found, needed))
    if found < needed or needed == 0:
        share = f"only {found} of the {needed} parameters" if found else "nothing"
        raise ValueError(
            f"The model is not identified: the cells that are neither excluded nor free determine "
            f"{share} of its association. Leave out fewer cells{remedy}."
        )


def _information(columns: sparse.csr_array, weights: np.ndarray) -> np.ndarray:
    """Return the information matrix of one layer, with its row and column effects removed."""
    mass, effects = sparse.diags_array(weights.ravel().astype(float)), indicators(weights.shape)
    cross, gram = (effects.T @ mass @ columns).toarray(), (effects.T @ mass @ effects).toarray()
    return (columns.T @ mass @ columns).toarray() - cross.T @ pinvh(gram, rtol=1e-11) @ cross


def indicators(shape: tuple[int, ...]) -> sparse.csr_array:
    """Mark each cell's row and column, over (cell, row or column)."""
    rows = sparse.kron(sparse.eye_array(shape[0]), np.ones((shape[1], 1)))
    columns = sparse.kron(np.ones((shape[0], 1)), sparse.eye_array(shape[1]))
    return sparse.csr_array(sparse.hstack([rows, columns]))
