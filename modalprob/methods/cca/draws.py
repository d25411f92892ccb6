"""Label the draws of a CCA, and find their weights and patterns again."""

import numpy as np
import xarray as xr

from ...core.arrays import ratio
from ...fit.draws import FOREIGN_DRAWS, mean_draw, require_drawn_modes, require_overlap
from ...fit.regions import DRAW_DIMS
from ...inference.labelling import Labeller
from ...labels.alphabet import Alphabet
from ...labels.arrays import labelled
from .fit import CCAFit


class CCALabeller(Labeller[CCAFit]):
    """The drawn features of a field are its whitened weights, and then its whitened patterns."""

    @property
    def meaning(self) -> str:
        return self.fit.labelled_sigma().attrs["long_name"]

    @property
    def may_pass_one(self) -> bool:
        return self.fit.pair.has_known_marginal

    def targets(self) -> list[np.ndarray]:
        return [np.vstack([side.whitened, 0 * side.whitened]) for side in self.fit.sides]

    def label_features(
        self, features: list[np.ndarray], lead: list[Alphabet], mode: Alphabet
    ) -> list[xr.DataArray]:
        across, arrays = labelled(np.zeros((1, len(lead[1]), len(mode))), [*lead, mode], "", ""), []
        for axis, (side, drawn) in enumerate(zip(self.fit.sides, features, strict=True)):
            (slopes, patterns), loadings = np.split(drawn, 2, axis=1), side.field.loadings
            whitener = self.fit.space(axis).whitener
            if side.ridge:  # of the weights that give a feature, a ridge takes the least
                whitener = whitener @ np.linalg.pinv(loadings.T @ whitener)
            grid = self.fit.distinct_grid(axis).suffixed(set(DRAW_DIMS), "xy"[axis])
            described = {
                "fg"[axis]: (whitener @ slopes, "canonical weight", f"1/({side.units})"),
                f"{'xy'[axis]}_patterns": (loadings @ patterns, "canonical pattern", side.units),
            }
            for name, (values, title, units) in described.items():
                array = grid.spread(values.swapaxes(0, 1), across).transpose(*DRAW_DIMS, ...)
                arrays.append(array.rename(name).assign_attrs(long_name=title, units=units))
        return arrays


def drawn_field(
    fit: CCAFit, draws: xr.Dataset, axis: int, chosen: list[int], *, of_weights: bool = False
) -> xr.DataArray:
    """Return the draws of x's or y's patterns or weights, on the grid of the fit's own."""
    require_drawn_modes(fit, draws, chosen)
    own, letter = fit.labelled_patterns(axis), "xy"[axis]
    grid = fit.distinct_grid(axis).suffixed(set(DRAW_DIMS), letter).template
    patterns = draws[f"{letter}_patterns"][..., chosen]
    if patterns.dims[2:-1] != grid.dims or not all(
        patterns.get_index(dim).equals(grid.get_index(dim)) for dim in grid.dims
    ):
        raise ValueError(FOREIGN_DRAWS.format(f"{letter} is on another grid"))
    mean, estimate = (
        np.nan_to_num(values).reshape(-1, len(chosen))
        for values in (mean_draw(patterns), own.values[..., chosen])
    )
    lengths = np.linalg.norm(mean, axis=0) * np.linalg.norm(estimate, axis=0)
    require_overlap(ratio(np.sum(mean * estimate, axis=0), lengths), draws, chosen)
    return draws["fg"[axis]][..., chosen] if of_weights else patterns
