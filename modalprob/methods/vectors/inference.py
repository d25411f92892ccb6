"""Tests and intervals for learned features, from their held-out records alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from ...core.arrays import batch_counts
from ...core.messages import about
from ...inference.design import USUAL_LEVEL, Sampling, check_enough_units
from ...inference.flips import DRAWS_PER_STEP, Null, flip
from ...inference.folds import Scores
from ...inference.protocol import Inference
from ...inference.resampling import DrawOptions
from ...inference.tidy import DrawnEstimate
from ...inputs.records import Records
from ...inputs.vectors import Vector
from ...labels.arrays import by_mode, dataset, scalar
from ...labels.encoding import UNSEEN
from .draws import MEANING, draw_correlations
from .fit import VectorFit
from .rereading import VectorReader
from .scores import HeldOutScores


class HeldOutFlips(Null):
    """The features are fixed, so only the signs of each unit's sum of products need flipping."""

    @property
    def strengths(self) -> xr.DataArray:
        return by_mode(self.fit.estimate, "sigma", MEANING)

    def exceedances(self, rank: int, n_draws: int) -> Iterator[np.ndarray]:
        observed, terms = self.fit.held_out.evidence(rank)
        batches = batch_counts(n_draws, DRAWS_PER_STEP)
        for drawn in flip(self.fit.held_out.design, terms.__rmatmul__, batches, self.rng):
            yield (drawn >= observed * (1 - 1e-9)) | (observed < 1e-9)

    def noise_floor(self) -> float:
        return self.fit.held_out.noise_floor()


@dataclass(frozen=True, eq=False)
class ViewInference(Inference):
    """Nothing is fitted again: the answers are for the features that the fit has."""

    reader = VectorReader

    @property
    def scores(self) -> HeldOutScores:
        return self.study.fitted.held_out

    def null(self, n_modes: int | None, level: float, rng: np.random.Generator) -> Null:
        self.study.fitted.count_leading(n_modes)
        with about("In the held-out part of the records"):
            check_enough_units(self.scores.design, level)
        return HeldOutFlips(self.study.fitted, rng)

    def bootstrap(self, options: DrawOptions) -> xr.Dataset:
        n_modes = self.study.fitted.count_leading(options.n_modes)
        return draw_correlations(self.scores, n_modes, options)

    def autocorrelation_warning(self, *, held_out: float | None = None) -> str | None:
        return self.scores.doubt or None

    def first_features(self, records: Records[Any]) -> list[np.ndarray]:
        return self.study.fitted.first_features(records)

    def count_modes(self, n_modes: int | None) -> int:
        raise TypeError(
            "Cross-validation is not for vectors, whose fit has chosen its own ridge. Read its "
            "held_out_correlation, and count its modes with mp.rank_test."
        )

    @classmethod
    def estimates(cls, fit: VectorFit, draws: xr.Dataset) -> Iterator[DrawnEstimate]:
        yield DrawnEstimate.of_strengths(fit, draws)

    @classmethod
    def score(cls, fit: VectorFit, records: Records[Any]) -> Scores:
        """Score the first two views. Their features are white, and any controls are fitted anew."""
        (span := fit.control_span(records)).require_room(fit.recipe.given, "to be scored")
        f, g, *_ = span.residuals(fit.features(records))
        shares = records.masses / records.total
        held = [a.T * shares @ b for a, b in [(f, f), (g, g), (f, g)]]
        return Scores.of_pair(fit.sigma, [np.eye(fit.n_modes)] * 2, held)


class VectorInference(ViewInference):
    """Two variables can also be tested for independence, and scored on a user's records."""

    is_pairwise = True

    def own_test(self) -> xr.Dataset:
        with about("In the held-out part of the records"):
            check_enough_units(self.scores.design, USUAL_LEVEL)
        return dataset(
            scalar(self.scores.first_p_value(), "p_value", "p-value of independence"),
            scalar(self.scores.correlations[0], "held_out_correlation", MEANING),
        ).assign_attrs(method="first mode on held-out records")

    @classmethod
    def held_out(
        cls, fit: VectorFit, x: Any, y: Any, given: Any, weights: Any
    ) -> tuple[Scores, float]:
        if y is None:
            raise TypeError("The modes of vectors are scored on records: give both x and y.")
        records = VectorReader(fit, "Scoring").read((x, y, given), Sampling(weights))
        if np.count_nonzero(records.masses) < 2:
            raise ValueError("Scoring needs two records that are complete and have weight.")
        records = records.select(records.masses > 0)
        is_new = np.any([_has_new_label(variable) for variable in records.variables], axis=0)
        return cls.score(fit, records), records.masses @ is_new / records.total


def _has_new_label(variable: Any) -> np.ndarray:
    if isinstance(variable, Vector):
        return variable.has_new_label()
    return (variable.values == UNSEEN) & (not variable.is_quantity)
