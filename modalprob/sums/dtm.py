"""A joint distribution back from its divergence transfer matrix."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..core.messages import listing
from ..core.options import check_dense
from ..labels.indexes import lookup
from .matrices import Matrix

_TOLERANCE = 1e-8


def probabilities_from_dtm(matrix: Matrix, px: Any) -> np.ndarray:
    """Return P = √Px B √Py, where (1, √Px, √Py) is the top singular triple of B."""
    check_dense("The DTM", (4, *matrix.table.shape), "Keep the joint itself")
    dtm = matrix.table.to_dense()
    left, sigma, _ = np.linalg.svd(dtm, full_matrices=False)
    if abs(sigma[0] - 1) > _TOLERANCE:
        raise ValueError(f"This is not a DTM: its norm is {sigma[0]:.10g}, and must be 1.")
    top = left[:, sigma > 1 - _TOLERANCE]

    # A group of symbols with a smaller norm would end up with no mass, although it has cells.
    stranded = (np.linalg.norm(top, axis=1) < 1e-13) & dtm.any(axis=1)
    if stranded.any():
        raise ValueError(
            "This is not a DTM: no singular vector for the value 1 is positive at "
            f"{listing(matrix.labels_of(0)[stranded])}."
        )
    if px is not None:
        root_x = _root_of_marginal(px, matrix)
        strays = np.linalg.norm(root_x - top @ (top.T @ root_x)) > _TOLERANCE**0.5
        if strays or not root_x[dtm.any(axis=1)].all():
            raise ValueError("px is not a marginal of any joint with this DTM.")
    elif top.shape[1] > 1:
        raise ValueError(
            f"The symbols fall into {top.shape[1]} unconnected groups, and a DTM does not hold "
            "their masses. Pass px=."
        )
    else:
        root_x = np.abs(top[:, 0])
    return root_x[:, None] * dtm * (root_x @ dtm)


def _root_of_marginal(px: Any, matrix: Matrix) -> np.ndarray:
    px = px.to_series() if isinstance(px, xr.DataArray) else px
    px = pd.Series(px) if isinstance(px, dict) else px
    values = np.asarray(px, float)
    if values.shape != matrix.table.shape[:1] or not (values >= 0).all() or not values.any():
        raise ValueError(f"px must hold {matrix.table.shape[0]} probabilities, one for each row.")
    if isinstance(px, pd.Series) and matrix.labels[0] is not None:
        positions = lookup(px.index, matrix.labels_of(0))
        if (positions < 0).any():
            raise ValueError(f"px lacks the labels {listing(matrix.labels_of(0)[positions < 0])}.")
        values = values[positions]
    return np.sqrt(values / values.sum())
