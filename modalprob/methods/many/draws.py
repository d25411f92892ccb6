"""Label the bootstrap draws of a fit of many variables, and look up one variable's draws."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import xarray as xr

from ...fit.draws import in_order_of, require_drawn_modes
from ...inference.labelling import Labeller, label_side, rare_share
from ...labels.alphabet import Alphabet
from .fit import ManyFit


class ManyLabeller(Labeller[ManyFit]):
    """The features of each variable are ``f_<name>``."""

    meaning, are_correlations = "indicator inertia", False

    @property
    def chance(self) -> float:
        return 1 / len(self.fit.ranks)

    def targets(self) -> list[np.ndarray]:
        """Only the active variables are used to align the draws."""
        pairs = zip(self.fit.names, self.fit.sides, strict=True)
        return [s.metric[:, None] * s.features * (name in self.fit.ranks) for name, s in pairs]

    def label_features(
        self, features: list[np.ndarray], lead: list[Alphabet], mode: Alphabet
    ) -> list[xr.DataArray]:
        names, arrays = [f"f_{name}" for name in self.fit.names], []
        for name, values, side in zip(names, features, self.fit.sides, strict=True):
            axis = side.alphabet
            if axis.name in ("inertia", *names):
                axis = replace(axis, name=f"{axis.name}_x")
            arrays.append(label_side(name, values, lead, axis, mode))
        return arrays

    def rare_shares(self, n: float) -> np.ndarray:
        return np.mean([rare_share(self.fit.shaping_side(name), n) for name in self.fit.ranks], 0)


def drawn_variable(
    fit: ManyFit, draws: xr.Dataset, name: Hashable, chosen: list[int]
) -> xr.DataArray:
    """Return the draws of one variable's features, over (chain, draw, label, chosen mode)."""
    require_drawn_modes(fit, draws, chosen)
    alphabet, drawn = fit.side(name).alphabet, draws.data_vars.get(f"f_{name}")
    arrays = [] if drawn is None else [drawn.rename({drawn.dims[2]: alphabet.name})]
    return in_order_of(arrays, alphabet)[..., chosen]
