"""Label the draws of two variables' modes, and find their features again."""

import numpy as np
import xarray as xr

from ...fit.draws import in_order_of, mean_draw, require_drawn_modes, require_overlap
from ...inference.labelling import Labeller, label_side, rare_share
from ...labels.alphabet import Alphabet
from .fit import ModesFit


class PairLabeller(Labeller[ModesFit]):
    """The features of x are ``f``, and those of y are ``g``."""

    @property
    def meaning(self) -> str:
        return "modal covariance" if self.fit.is_penalised else "modal correlation"

    def targets(self) -> list[np.ndarray]:
        return [side.metric[:, None] * side.features for side in self.fit.sides]

    def label_features(
        self, features: list[np.ndarray], lead: list[Alphabet], mode: Alphabet
    ) -> list[xr.DataArray]:
        named = zip("fg", features, self.fit.alphabets, strict=True)
        return [label_side(name, values, lead, axis, mode) for name, values, axis in named]

    def rare_shares(self, n: float) -> np.ndarray:
        return np.max([rare_share(side, n) for side in self.fit.sides], axis=0)


def drawn_features(fit: ModesFit, draws: xr.Dataset, axis: int, chosen: list[int]) -> xr.DataArray:
    """Return the draws of x's or y's features, over (chain, draw, label, chosen mode)."""
    require_drawn_modes(fit, draws, chosen)
    side = fit.sides[axis]
    drawn = in_order_of([draws["f"], draws["g"]], side.alphabet)[..., chosen]
    require_overlap(side.metric @ (mean_draw(drawn) * side.features[:, chosen]), draws, chosen)
    return drawn
