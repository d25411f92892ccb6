"""Label what the modes of a vector mean: the relevance of its inputs, and their patterns."""

from collections.abc import Hashable

import numpy as np
import xarray as xr

from ...core.arguments import as_integer
from ...core.arrays import ratio
from ...core.messages import listing, quote
from ...labels.arrays import by_mode
from .fit import VectorFit
from .sides import Meaning, VectorSide


def position_of(fit: VectorFit, view: Hashable) -> int:
    """Find a view by its name."""
    if not isinstance(view, Hashable) or view not in fit.recipe.names:
        raise ValueError(f"The views are {listing(fit.recipe.names, 10)}; got {quote(view)}.")
    return fit.recipe.names.index(view)


def relevance(fit: VectorFit, view: Hashable, mode: int | None) -> xr.DataArray:
    """Return each input's share of the sensitivity of one feature, or of all by their strength."""
    side, meaning = _vector_side(fit, view)
    strengths = fit.estimate.clip(0) ** 2 if fit.estimate.max() > 0 else np.ones(fit.n_modes)
    if mode is not None:
        if as_integer("mode", mode) > fit.n_modes:
            raise ValueError(f"The modes are numbered 1 to {fit.n_modes}; got {mode}.")
        strengths = np.eye(fit.n_modes)[mode - 1]
    # A rough feature has steep slopes, and must not count for more than a smooth one.
    shares = ratio(meaning.sensitivity, meaning.sensitivity.sum(axis=0)) @ strengths
    found = side.vector.grid.spread(ratio(shares, shares.sum(keepdims=True)))
    return found.rename("relevance").assign_attrs(long_name="relevance", units="1")


def patterns(fit: VectorFit, view: Hashable, *, as_correlations: bool) -> xr.DataArray:
    """Return the covariance or correlation of each input with each feature."""
    side, meaning = _vector_side(fit, view)
    (grid, order), values = side.pattern_grid(), meaning.covariances
    attrs = {"long_name": "covariance with the feature", "units": grid.units or "1"}
    if as_correlations:
        values = ratio(values, meaning.spreads[:, None]).clip(-1, 1)
        attrs = {"long_name": "correlation with the feature", "units": "1"}
    return (
        grid.spread(values[order], by_mode(fit.sigma, "", ""))
        .rename("patterns")
        .assign_attrs(attrs)
    )


def _vector_side(fit: VectorFit, view: Hashable) -> tuple[VectorSide, Meaning]:
    side = fit.sides[position_of(fit, view)]
    if not isinstance(side, VectorSide):
        raise ValueError(
            f"{quote(view)} is one variable, and not a vector of several inputs. Its features are "
            f"in modes.features[{quote(view)}]."
        )
    assert side.meaning is not None
    return side, side.meaning
