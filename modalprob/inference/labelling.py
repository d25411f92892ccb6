"""Turn raw draws into a result: align them, correct their bias, judge them and label them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import xarray as xr

from ..core.messages import ApproximationWarning, listing, plural, warn
from ..fit.degeneracy import SCANT_COUNT
from ..fit.pipeline import Fit
from ..fit.sides import Side
from ..labels.alphabet import Alphabet, mode_axis, numbered
from ..labels.arrays import dataset, labelled
from .design import FEW_UNITS, Design

F = TypeVar("F", bound=Fit[Any])

# Equal σ are estimated less than this many standard errors apart 98% of the time.
_TIE_ERRORS = 4.0
# A draw closer to 1 than this would rule the mean of Fisher's z.
_MOST_FOR_FISHER = 0.9999


class Noise(NamedTuple):
    """The effective number of records, and the noise floor.

    `doubts` are reasons to distrust all intervals, and `notes` are further sentences to warn with.
    """

    n: float
    floor: float
    doubts: Sequence[str] = ()
    notes: Sequence[str] = ()


class Correction(NamedTuple):
    """The σ that the draws scatter about, and the factor by which a prior has narrowed them.

    With `is_by_fisher`, correlations are corrected as Fisher's z, whose spread is more even.
    """

    centre: np.ndarray
    stretch: float = 1.0
    is_by_fisher: bool = False


@dataclass(frozen=True, eq=False)
class Labeller(ABC, Generic[F]):
    """Labels the draws of a `fit`'s modes. A method says what is particular to its own."""

    fit: F

    @property
    @abstractmethod
    def meaning(self) -> str:
        """The long name of the fit's σ."""

    @abstractmethod
    def targets(self) -> list[np.ndarray]:
        """Return what each variable's drawn features are multiplied by, to see how they lie."""

    @abstractmethod
    def label_features(
        self, features: list[np.ndarray], lead: list[Alphabet], mode: Alphabet
    ) -> list[xr.DataArray]:
        """Label each variable's features, over (draw, label, mode). `lead` are chain and draw."""

    @property
    def are_correlations(self) -> bool:
        """Whether the σ are correlations."""
        return not self.fit.is_penalised

    @property
    def may_pass_one(self) -> bool:
        """Whether σ can be above 1."""
        return self.fit.recipe.has_known_marginals

    @property
    def chance(self) -> float:
        """The σ that independent variables have, given endless records."""
        return 0.0

    def rare_shares(self, n: float) -> np.ndarray:
        """Return the share of each mode that rests on labels with very few of `n` records."""
        return np.zeros(self.fit.n_modes)

    def label(
        self,
        drawn: Sequence[np.ndarray],
        k: int,
        noise: Noise,
        correction: Correction | None,
        method: str,
        **further: tuple[np.ndarray, str, str],
    ) -> xr.Dataset:
        """Return the first `k` modes of what was `drawn`: σ, and then each variable's features.

        `further` has any other statistic's value in each draw, with its long name and units.
        """
        fit, (sigma, *features) = self.fit, drawn
        edges = self._edges_of_ties(sigma.std(axis=0), noise.n)
        rotation = _rotation(features, self.targets(), edges, k)
        note = "" if correction is None else ", bias-corrected"
        sigma = sigma if correction is None else self._corrected(sigma, correction)
        lead, mode = draw_axes(len(sigma)), mode_axis(k)
        is_tied = np.repeat(np.diff(edges) > 1, np.diff(edges))[:k]
        attrs = {
            "method": method + note,
            "noise_floor": noise.floor,
            "estimate": fit.sigma[:k].tolist(),
            "tied": is_tied.astype(int).tolist(),
            "reliable": self._judge(is_tied, noise).astype(int).tolist(),
        }
        return dataset(
            labelled(sigma[None, :, :k], [*lead, mode], fit.strength_name, self.meaning + note),
            *self.label_features([values @ rotation for values in features], lead, mode),
            *(labelled(v[None], lead, name, *words) for name, (v, *words) in further.items()),
        ).assign_attrs(attrs | fit.penalties)

    def _corrected(self, sigma: np.ndarray, correction: Correction) -> np.ndarray:
        (centre, stretch, is_by_fisher), estimate = correction, self.fit.sigma
        corrected = recentred(sigma, estimate, centre, stretch)
        if self.may_pass_one:
            return corrected.clip(0)
        if is_by_fisher and self.are_correlations:
            modes = np.vstack([sigma, estimate]).max(axis=0) < _MOST_FOR_FISHER
            z, estimate, centre = (np.arctanh(a[..., modes]) for a in (sigma, estimate, centre))
            corrected[:, modes] = np.tanh(recentred(z, estimate, centre, stretch))
        return corrected.clip(0, 1)

    def _edges_of_ties(self, spread: np.ndarray, n: float) -> np.ndarray:
        """Return the edges of the runs of modes whose σ the data cannot tell apart."""
        # Sorting narrows the spread of σ that are close, so the error of a correlation is a floor.
        sigma = self.fit.sigma
        errors = np.maximum(spread, self.are_correlations * (1 - sigma**2) / np.sqrt(n))
        is_apart = -np.diff(sigma) > _TIE_ERRORS * np.maximum(errors[:-1], errors[1:]) + 1e-12
        return np.flatnonzero([True, *is_apart, True])

    def _judge(self, is_tied: np.ndarray, noise: Noise) -> np.ndarray:
        """Say whether each mode's interval is reliable, and warn of those that are not."""
        k = len(is_tied)
        is_weak = self._above_chance(self.fit.sigma[:k]) < 2 * self._above_chance(noise.floor)
        is_rare = self.rare_shares(noise.n)[:k] >= 0.5
        findings = []
        if len(tied := np.flatnonzero(is_tied & ~is_weak) + 1):
            findings.append(
                f"Intervals are not reliable for mode {listing(tied)}, because of a tie: "
                "neighbouring modes differ in strength by less than the noise. Interpret tied "
                "modes together, since only the span of their features is identified."
            )
        if is_weak.any():
            findings.append(
                f"Intervals are not reliable for mode {np.argmax(is_weak) + 1} and later, which "
                f"are close to the noise floor ({noise.floor:.3g}). Use mp.rank_test to see "
                "whether they are real."
            )
        if len(rare := np.flatnonzero(is_rare & ~is_weak) + 1):
            findings.append(
                f"Intervals are not reliable for mode {listing(rare)}, because half of the mode or "
                f"more comes from labels with under {SCANT_COUNT} records each. Pool or prune "
                "those labels."
            )
        warn_of_intervals(noise.doubts, [*findings, *noise.notes])
        return ~(is_tied | is_weak | is_rare | bool(noise.doubts))

    def _above_chance(self, strength: Any) -> Any:
        """Measure on Fisher's scale, where there is room for twice any floor."""
        share = (strength - self.chance) / (1 - self.chance)
        return share if self.may_pass_one else np.arctanh(np.clip(share, 0, _MOST_FOR_FISHER))


def draw_axes(n_draws: int) -> list[Alphabet]:
    """Return the dimensions ``chain`` and ``draw``."""
    return [numbered("chain", 1), numbered("draw", n_draws)]


def label_side(
    name: str, values: np.ndarray, lead: list[Alphabet], axis: Alphabet, mode: Alphabet
) -> xr.DataArray:
    """Label the draws of the features of a variable that has labels or a grid."""
    return labelled(values[None], [*lead, axis, mode], name, f"standard coordinate of {axis.name}")


def rare_share(side: Side, n: float) -> np.ndarray:
    """Return the share of a variable's part in each mode that its rarest labels make."""
    is_rare = (side.marginal * n < SCANT_COUNT) & (side.formula is None)
    return side.contributions()[is_rare].sum(axis=0)


def too_few_units(design: Design) -> list[str]:
    """Return the doubt that there are too few groups or blocks, if there are."""
    is_few = design.kind != "record" and design.degrees_of_freedom < FEW_UNITS
    return [f"{plural(design.n_filled, design.kind)} are too few to resample"] * is_few


def warn_of_intervals(doubts: Sequence[str], findings: Sequence[str] = ()) -> None:
    """Give one warning, with the `doubts` about all intervals and then any further sentences."""
    general = [f"Intervals are not reliable for any mode, since {reason}." for reason in doubts]
    if sentences := [*general, *findings]:
        warn(" ".join(sentences), ApproximationWarning)


def recentred(draws: np.ndarray, estimate: Any, centre: Any, stretch: float) -> np.ndarray:
    """Correct for bias, which is estimated by how far the mean draw lies above `centre`."""
    mean = draws.mean(axis=0)
    return estimate - (mean - centre) + stretch * (draws - mean)


def _rotation(
    features: list[np.ndarray], targets: list[np.ndarray], edges: np.ndarray, k: int
) -> np.ndarray:
    """Return what turns each draw towards the estimate: signs, or in a tie a rotation."""
    overlaps = np.sum([f.mT @ t for f, t in zip(features, targets, strict=True)], axis=0)
    rotation = np.zeros_like(overlaps)
    for run in map(slice, edges[edges < k], edges[1:]):
        if run.stop - run.start == 1:
            rotation[:, run, run] = np.where(overlaps[:, run, run] < 0, -1, 1)
        else:  # Procrustes
            left, _, right = np.linalg.svd(overlaps[:, run, run])
            rotation[:, run, run] = left @ right
    return rotation[..., :k].copy()
