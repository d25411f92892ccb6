"""Draw records whose distribution is a table's, tilted by a hidden attribute."""

from collections.abc import Callable

import numpy as np
import xarray as xr

from ..core.arguments import as_integer
from ..core.options import check_dense
from ..labels.alphabet import Alphabet


def check_size(n_groups: int, size: int) -> tuple[int, int]:
    """Require a number of groups, and of records in each, that fit in memory."""
    shape = as_integer("n_groups", n_groups), as_integer("size", size)
    check_dense("The simulation", (8, *shape), "Simulate fewer records")
    return shape


def draw_tilted(
    mass: np.ndarray,
    chance: Callable[[np.ndarray, np.ndarray], np.ndarray],
    shape: tuple[int, int],
    rng: np.random.Generator,
) -> np.ndarray:
    """Draw outcomes over (group, sample), in proportion to ``mass × chance(group, outcome)``.

    Rejection needs no table of groups by outcomes, which could be far larger than the result.
    """
    cumulative = np.cumsum(mass)
    outcomes = np.empty(shape[0] * shape[1], np.intp)
    pending = np.arange(len(outcomes))
    while len(pending):
        offers = np.searchsorted(cumulative, rng.random(len(pending)) * cumulative[-1], "right")
        outcomes[pending] = offers
        pending = pending[rng.random(len(pending)) >= chance(pending // shape[1], offers)]
    return outcomes.reshape(shape)


def simulated(
    alphabets: tuple[Alphabet, Alphabet], codes: list[np.ndarray], hidden: dict[str, xr.DataArray]
) -> xr.Dataset:
    """Label records over (group, sample), beside the hidden values behind them."""
    taken = {"group", "sample", *hidden}
    records = {
        alphabet.renamed_to_avoid(taken, side).name: (
            ("group", "sample"),
            alphabet.labels.to_numpy()[at],
        )
        for side, alphabet, at in zip("xy", alphabets, codes, strict=True)
    }
    return xr.Dataset({**records, **hidden})
