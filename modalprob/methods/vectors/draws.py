"""The bootstrap of held-out correlations, for features that stay as they are."""

from functools import partial
from itertools import combinations

import numpy as np
import xarray as xr

from ...core.arrays import ratio
from ...core.messages import listing
from ...core.options import check_dense
from ...inference.labelling import draw_axes, too_few_units, warn_of_intervals
from ...inference.resampling import DrawOptions, resample_and_solve, resample_units
from ...labels.alphabet import mode_axis
from ...labels.arrays import dataset, labelled
from .ridge import mean_products
from .scores import HeldOutScores

MEANING = "held-out correlation of these features"
_NUMBERS_PER_BATCH = 2**22
_FEW_RECORDS, _LEAST_FREEDOM = 3, 3.0


def draw_correlations(held_out: HeldOutScores, n_modes: int, options: DrawOptions) -> xr.Dataset:
    """Resample the units, and widen the draws by how little those say of their own spread."""
    design, estimate = held_out.design, held_out.correlations[:n_modes]
    if len(design) < 2:
        raise ValueError(
            f"The fit held out only 1 {held_out.kind}, but estimating a variance needs two."
        )
    check_dense("The draws", (options.n_draws, n_modes), "Take fewer draws or modes")
    resample = partial(resample_units, design, rng=options.rng)
    solve = partial(_correlations, held_out, n_modes)
    size = max(_NUMBERS_PER_BATCH // len(held_out.unit), 1)
    (drawn,) = resample_and_solve(resample, solve, options.n_draws, size, options.progress)

    z, centre = (np.arctanh(own.clip(-1 + 1e-12, 1 - 1e-12)) for own in (drawn, estimate))
    freedom, mean = _degrees_of_freedom(held_out)[:n_modes], z.mean(axis=0)
    # The controls' regression is not repeated, so the draws also lack the spread that it takes up.
    squeeze = options.rng.chisquare(freedom, z.shape) / freedom * (1 - held_out.leverages.mean())
    drawn = np.tanh((centre if options.debias else mean) + (z - mean) / np.sqrt(squeeze))

    doubts = [*filter(None, [held_out.doubt]), *too_few_units(design)]
    is_thin = _rests_on_few(held_out)[:n_modes] & (estimate > held_out.noise_floor())
    finding = (
        f"Intervals are not reliable for mode {listing(np.flatnonzero(is_thin) + 1)}, because half "
        f"of the mode or more comes from {_FEW_RECORDS} held-out records. Look for rare labels and "
        "outliers."
    )
    warn_of_intervals(doubts, [finding] if is_thin.any() else [])
    axes = [*draw_axes(options.n_draws), mode_axis(n_modes)]
    return dataset(labelled(drawn[None], axes, "sigma", MEANING)).assign_attrs(
        method="bootstrap of the held-out records",
        noise_floor=held_out.noise_floor(),
        estimate=estimate.tolist(),
        tied=[0] * n_modes,
        reliable=(~is_thin & (not doubts)).astype(int).tolist(),
    )


def _degrees_of_freedom(held_out: HeldOutScores) -> np.ndarray:
    """Count the units that each correlation's variance rests on. Heavy tails leave few."""
    scores = held_out.scores
    influence = mean_products(scores) - held_out.correlations * np.mean(scores**2, axis=0)
    squares = held_out.by_unit(influence) ** 2
    found = ratio(squares.sum(axis=0) ** 2, np.sum(squares**2, axis=0))
    return np.maximum(found, _LEAST_FREEDOM)


def _rests_on_few(held_out: HeldOutScores) -> np.ndarray:
    """Mark the modes of which a few records make half, in every view."""
    shares = held_out.scores**2 * (held_out.weights / held_out.weights.sum())[:, None]
    return np.sort(shares, axis=1)[:, -_FEW_RECORDS:].sum(axis=1).min(axis=0) > 0.5


def _correlations(held_out: HeldOutScores, n_modes: int, times: np.ndarray) -> list[np.ndarray]:
    """Return each draw's correlations, given how many `times` it takes each unit."""
    scores, weights = held_out.scores[..., :n_modes], times[:, held_out.unit] * held_out.weights
    shares = weights / weights.sum(axis=1, keepdims=True)
    means = shares @ scores
    spreads = np.sqrt((shares @ scores**2 - means**2).clip(0))
    pairs = [
        ratio(shares @ (scores[a] * scores[b]) - means[a] * means[b], spreads[a] * spreads[b])
        for a, b in combinations(range(len(scores)), 2)
    ]
    return [np.mean(pairs, axis=0)]
