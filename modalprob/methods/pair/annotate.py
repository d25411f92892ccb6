"""Write modes into an AnnData, where scanpy looks for coordinates."""

from typing import Any

import numpy as np

from ...core.containers import is_anndata
from ...core.messages import listing, plural
from .fit import ModesFit


def annotate(fit: ModesFit, data: Any, key: str) -> None:
    """Fill ``obsm``, ``varm`` and ``uns``, or raise before any of them is changed."""
    if not is_anndata(data):
        raise TypeError(f"annotate writes into an AnnData; got a {type(data).__name__}.")
    fit.require_categorical("annotate")
    x, y = fit.sides
    rows, columns = x.alphabet.find(data.obs_names), y.alphabet.find(data.var_names)
    if (rows < 0).any():
        raise ValueError(
            f"The fit lacks {plural(np.count_nonzero(rows < 0), 'row')} of the AnnData: "
            f"{listing(data.obs_names[rows < 0])}. The fit's rows are "
            f"{listing(x.alphabet.labels, 3)}. Annotate only the rows that were fitted, or place "
            "the others with project."
        )
    if (columns < 0).all():
        y.alphabet.require(data.var_names)
    data.obsm[f"X_{key}"] = x.features[rows] * fit.sigma
    data.varm[key] = y.features[columns] * (columns >= 0)[:, None]
    data.uns[key] = {"sigma": fit.sigma.copy(), "table_share": fit.table_shares()}
