"""Turn raw draws into a result: align them, correct their bias, judge them and label them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ..core.messages import ApproximationWarning, listing, warn
from ..fit.degeneracy import SCANT_COUNT
from ..fit.pipeline import Fit
from ..labels.alphabet import Alphabet, mode_axis, numbered
from ..labels.arrays import dataset, labelled
from ..methods.cca.fit import CCAFit
from ..methods.many.fit import ManyFit
from .expansion import grid_space
from .replay import Drawn

# Equal σ are estimated less than this many standard errors apart 98% of the time.
_TIE_ERRORS = 4.0
# A draw closer to 1 than this would rule the mean of Fisher's z.
_MOST_FOR_FISHER = 0.9999


class Noise(NamedTuple):
    """The effective number of records, the noise floor, and any doubts about all the draws."""

    n: float
    floor: float
    doubts: Sequence[str] = ()


class Correction(NamedTuple):
    """The σ that the draws scatter about, and the factor by which a prior has narrowed them.

    With `is_by_fisher`, correlations are corrected as Fisher's z, whose spread is more even.
    """

    centre: np.ndarray
    stretch: float = 1.0
    is_by_fisher: bool = False


def label_draws(
    found: Drawn,
    fit: Fit[Any],
    k: int,
    noise: Noise,
    correction: Correction | None,
    method: str,
    information: tuple[np.ndarray, bool] | None = None,
) -> xr.Dataset:
    """Return the first `k` modes. A table has its `information` too, and whether it is inflated."""
    edges = _edges_of_ties(fit, found.sigma.std(axis=0), noise.n)
    rotation = _rotation(found, fit, edges, k)
    features = [drawn @ rotation for drawn in found.features]
    sigma, note = found.sigma, ""
    if correction is not None:
        sigma, note = _corrected(sigma, fit, correction), ", bias-corrected"

    lead, mode = [numbered("chain", 1), numbered("draw", len(sigma))], mode_axis(k)
    name, meaning = strength_of(fit)
    arrays = [labelled(sigma[None, :, :k], [*lead, mode], name, meaning + note)]
    label = _label_fields if isinstance(fit, CCAFit) else _label_symbols
    arrays += label(fit, features, lead, mode)
    if information is not None:
        title = f"mutual information{note}"
        arrays.append(labelled(information[0][None], lead, "information", title, "nat"))

    is_tied = np.repeat(np.diff(edges) > 1, np.diff(edges))[:k]
    is_reliable = _judge(fit, is_tied, noise, information is not None and information[1])
    attrs = {
        "method": method + note,
        "noise_floor": noise.floor,
        "estimate": fit.sigma[:k].tolist(),
        "tied": is_tied.astype(int).tolist(),
        "reliable": is_reliable.astype(int).tolist(),
    }
    return dataset(*arrays).assign_attrs(attrs | penalty_of(fit))


def strength_of(fit: Any) -> tuple[str, str]:
    """Return the name and the meaning of a fit's σ."""
    if isinstance(fit, ManyFit):
        return "inertia", "indicator inertia"
    if isinstance(fit, CCAFit):
        return "sigma", fit.labelled_sigma().attrs["long_name"]
    return "sigma", "modal covariance" if any(fit.regularize) else "modal correlation"


def penalty_of(fit: Any) -> dict[str, list[float]]:
    """Record a fit's ``regularize`` or ``ridge``."""
    return {
        name: list(getattr(fit, name)) for name in ("regularize", "ridge") if hasattr(fit, name)
    }


def recentred(draws: np.ndarray, estimate: Any, centre: Any, stretch: float) -> np.ndarray:
    """Correct for bias, which is estimated by how far the mean draw lies above `centre`."""
    mean = draws.mean(axis=0)
    return estimate - (mean - centre) + stretch * (draws - mean)


def _corrected(sigma: np.ndarray, fit: Fit[Any], correction: Correction) -> np.ndarray:
    centre, stretch, is_by_fisher = correction
    corrected = recentred(sigma, fit.sigma, centre, stretch)
    if _may_pass_one(fit):
        return corrected.clip(0)
    if is_by_fisher and _are_correlations(fit):
        modes = np.vstack([sigma, fit.sigma]).max(axis=0) < _MOST_FOR_FISHER
        z, estimate, centre = (np.arctanh(a[..., modes]) for a in (sigma, fit.sigma, centre))
        corrected[:, modes] = np.tanh(recentred(z, estimate, centre, stretch))
    return corrected.clip(0, 1)


def _are_correlations(fit: Fit[Any]) -> bool:
    return not isinstance(fit, ManyFit) and not np.any([*penalty_of(fit).values()])


def _may_pass_one(fit: Fit[Any]) -> bool:
    return (
        fit.pair.has_known_marginal if isinstance(fit, CCAFit) else fit.recipe.has_known_marginals
    )


def _edges_of_ties(fit: Fit[Any], spread: np.ndarray, n: float) -> np.ndarray:
    """Return the edges of the runs of modes whose σ the data cannot tell apart."""
    # Sorting narrows the spread of σ that are close, so the error of a correlation is a floor.
    errors = np.maximum(spread, _are_correlations(fit) * (1 - fit.sigma**2) / np.sqrt(n))
    is_apart = -np.diff(fit.sigma) > _TIE_ERRORS * np.maximum(errors[:-1], errors[1:]) + 1e-12
    return np.flatnonzero([True, *is_apart, True])


def _rotation(found: Drawn, fit: Fit[Any], edges: np.ndarray, k: int) -> np.ndarray:
    """Return what turns each draw towards the estimate: signs, or in a tie a rotation."""
    if isinstance(fit, CCAFit):
        targets = [np.vstack([side.whitened, 0 * side.whitened]) for side in fit.sides]
    else:
        targets = [side.metric[:, None] * side.features for side in fit.sides]
    if isinstance(fit, ManyFit):
        targets = [t * (name in fit.ranks) for name, t in zip(fit.names, targets, strict=True)]
    overlaps = np.sum([f.mT @ t for f, t in zip(found.features, targets, strict=True)], axis=0)
    rotation = np.zeros_like(overlaps)
    for run in map(slice, edges[edges < k], edges[1:]):
        if run.stop - run.start == 1:
            rotation[:, run, run] = np.where(overlaps[:, run, run] < 0, -1, 1)
        else:  # Procrustes
            left, _, right = np.linalg.svd(overlaps[:, run, run])
            rotation[:, run, run] = left @ right
    return rotation[..., :k].copy()


def _label_symbols(
    fit: Any, features: list[np.ndarray], lead: list[Alphabet], mode: Alphabet
) -> list[xr.DataArray]:
    alphabets = [side.alphabet for side in fit.sides]
    names = ["f", "g"]
    if isinstance(fit, ManyFit):
        names = [f"f_{name}" for name in fit.names]
        taken = {"inertia", *names}
        alphabets = [replace(a, name=f"{a.name}_x") if a.name in taken else a for a in alphabets]
    return [
        labelled(values[None], [*lead, axis, mode], name, f"standard coordinate of {axis.name}")
        for name, axis, values in zip(names, alphabets, features, strict=True)
    ]


def _label_fields(
    fit: Any, features: list[np.ndarray], lead: list[Alphabet], mode: Alphabet
) -> list[xr.DataArray]:
    arrays = []
    for axis, (side, drawn) in enumerate(zip(fit.sides, features, strict=True)):
        slopes, patterns = np.split(drawn, 2, axis=1)
        whitener = grid_space(fit, axis).whitener
        if side.ridge:  # of the weights that give a feature, a ridge takes the least
            whitener = whitener @ np.linalg.pinv(side.field.loadings.T @ whitener)
        grid = fit.distinct_grid(axis).suffixed({"chain", "draw"}, "xy"[axis])
        described = {
            "fg"[axis]: (whitener @ slopes, "canonical weight", f"1/({side.units})"),
            f"{'xy'[axis]}_patterns": (
                side.field.loadings @ patterns,
                "canonical pattern",
                side.units,
            ),
        }
        across = labelled(np.zeros((1, len(drawn), len(mode))), [*lead, mode], "", "")
        for name, (values, title, units) in described.items():
            array = grid.spread(values.swapaxes(0, 1), across).transpose("chain", "draw", ...)
            arrays.append(array.rename(name).assign_attrs(long_name=title, units=units))
    return arrays


def _judge(fit: Fit[Any], is_tied: np.ndarray, noise: Noise, is_inflated: bool) -> np.ndarray:
    """Say whether each mode's interval is reliable, and warn of those that are not."""
    k, findings = len(is_tied), list(noise.doubts)
    chance = 1 / len(fit.ranks) if isinstance(fit, ManyFit) else 0
    is_weak = fit.sigma[:k] - chance < 2 * (noise.floor - chance)
    is_rare = _shares_of_rare_symbols(fit, noise.n)[:k] >= 0.5
    if len(tied := np.flatnonzero(is_tied & ~is_weak) + 1):
        findings.append(
            f"mode {listing(tied)}, tied with another within the noise: only the span of tied "
            "features means anything, so their draws are rotated, and their σ repel each other"
        )
    if is_weak.any():
        reach = f"twice as far above 1/{round(1 / chance)} as" if chance else "twice"
        ties = ", and tied, so that their draws are rotated" if (is_tied & is_weak).any() else ""
        findings.append(
            f"mode {np.argmax(is_weak) + 1} and later, under {reach} the noise floor of "
            f"{noise.floor:.3g}{ties}: even pure noise has such intervals, so ask mp.rank_test"
        )
    if len(rare := np.flatnonzero(is_rare & ~is_weak) + 1):
        findings.append(f"mode {listing(rare)}, on labels with under {SCANT_COUNT} records each")
    if is_inflated:
        findings.append("the information, which so sparse a table inflates beyond correction")
    if findings:
        warn(f"Intervals are not reliable for {'; nor for '.join(findings)}.", ApproximationWarning)
    return ~(is_tied | is_weak | is_rare | bool(noise.doubts))


def _shares_of_rare_symbols(fit: Fit[Any], n: float) -> np.ndarray:
    sides = () if isinstance(fit, CCAFit) else fit.sides
    if isinstance(fit, ManyFit):
        sides = tuple(map(fit.shaping_side, fit.ranks))
    shares = np.zeros((1 + len(sides), fit.n_modes))
    for row, side in zip(shares, sides, strict=False):
        if side.formula is None:
            row[:] = side.contributions()[side.marginal * n < SCANT_COUNT].sum(axis=0)
    return shares.sum(axis=0) / len(sides) if isinstance(fit, ManyFit) else shares.max(axis=0)
