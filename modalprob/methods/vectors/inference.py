"""Tests and intervals for learned features, from their held-out records alone."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...core.arrays import batch_counts, ratio
from ...core.containers import is_chunked
from ...core.deferred import scipy
from ...core.messages import about
from ...core.options import check_dense
from ...inference.design import USUAL_LEVEL, Sampling, check_enough_units, read_design
from ...inference.flips import DRAWS_PER_STEP, Null, flip
from ...inference.folds import Scores
from ...inference.labelling import draw_axes, too_few_units, warn_of_intervals
from ...inference.protocol import Inference
from ...inference.rereading import Reader
from ...inference.resampling import DrawOptions, resample_and_solve, resample_units
from ...inference.study import Study
from ...inference.tidy import DrawnEstimate
from ...inputs.records import Records
from ...inputs.sample import SampleSize
from ...inputs.vectors import Vector
from ...labels.alphabet import mode_axis
from ...labels.arrays import by_mode, dataset, labelled, scalar
from ...labels.encoding import UNSEEN
from .fit import VectorFit
from .reading import read_again
from .scores import HeldOutScores

_MEANING = "held-out correlation of these features"
_NUMBERS_PER_BATCH = 2**22


class HeldOutStudy(Study):
    """The held-out records of a fit, under the design that the fit was made with."""

    is_held_out = True

    @property
    def attrs(self) -> dict[str, Any]:
        note = (
            f"This is for these features, on {self.n:,.0f} records that they were not learned or "
            "chosen on. Other records would teach other features, and the true σ may be higher."
        )
        return self.sampling.describe(self.fitted.is_weighted) | {"note": note}


class VectorReader(Reader[VectorFit]):
    """A fit has all that its tools need. Arguments that repeat its own are only checked."""

    def read(self, data: Any, sampling: Sampling) -> Records[Any]:
        """`data` is (x, y) or (x, y, given), or a dict of the views and any controls."""
        names, controls = self.fit.recipe.names, self.fit.controls
        if isinstance(data, Mapping) and all(name in data for name in names):
            views, given = (
                [data[name] for name in names],
                {k: data[k] for k in data if k not in names},
            )
        elif isinstance(data, tuple | list) and len(data) - len(names) in (0, 1):
            views, given = list(data[: len(names)]), data[-1] if len(data) > len(names) else None
        else:
            raise TypeError(
                f"data= must hold the records of each view; got a {type(data).__name__}."
            )
        by_role = {str(name): view for name, view in zip(names, views, strict=True)}
        if controls is not None:
            values = controls.values_in(
                given if not isinstance(given, dict) or given else None, *views
            )
            by_role |= {f"the control {name!r}": own for name, own in values.items()}
        if is_chunked(*by_role.values()):
            raise ValueError(
                f"{self.what} needs any records in memory, but Dask holds them. Call .compute() on "
                "them, or on a sample. Tests and intervals of vectors need no data= at all."
            )
        return read_again(self.fit.variables, by_role, sampling.weights)

    def study(self, sampling: Sampling, data: Any = None, n: SampleSize = None) -> Study:
        fit, held_out = self.fit, self.fit.held_out
        if n is not None:
            raise TypeError("n= is for a table. Records are their own sample.")
        for name in sampling.given:
            if not self._is_own(name, getattr(sampling, name)):
                raise ValueError(
                    f"{self.what} uses the held-out records and the design of the fit, and cannot "
                    f"take this {name}=. Leave it out"
                    + f", or fit again with this {name}=" * (name != "strata")
                    + "."
                )
        if data is not None:
            found = fit.features(self.read(data, Sampling()))[..., 0].T
            if not np.isclose(found, held_out.probe, 1e-4, 1e-5).all(axis=1).any():
                raise ValueError(
                    "data= is not the data of this fit, which needs none: it has kept the scores "
                    "of its held-out records. For other records, use mp.uncertainty.held_out."
                )
        own = Sampling(
            groups=held_out.unit if held_out.kind == "group" else None, block=fit.recipe.block
        )
        return HeldOutStudy(
            fit.recipe, own, len(held_out.unit), known_design=held_out.design, fitted=fit
        )

    def _is_own(self, name: str, value: Any) -> bool:
        """Say whether a part of a design is known to be the one that the fit was made with."""
        fit, kept = self.fit, self.fit.kept_records
        if name == "block":
            return value == fit.recipe.block
        if kept is None or name == "strata":
            return False
        records, design = read_design(replace(kept, weights=None), Sampling(**{name: value}))
        if name == "weights":
            return np.allclose(records.masses, fit.held_out.weights, 1e-6, 0)
        is_same = np.array_equal(pd.factorize(design.unit)[0], fit.held_out.unit)
        return is_same and fit.held_out.kind == "group"


class HeldOutFlips(Null):
    """The features are fixed, so only the signs of each unit's sum of products need flipping."""

    @property
    def strengths(self) -> xr.DataArray:
        return by_mode(self.fit.estimate, "sigma", _MEANING)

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
        held_out, k = self.scores, self.study.fitted.count_leading(options.n_modes)
        if len(design := held_out.design) < 2:
            raise ValueError(f"The fit held out only 1 {held_out.kind}, but a variance takes two.")
        check_dense("The draws", (options.n_draws, k), "Take fewer draws or modes")
        resample = partial(resample_units, design, rng=options.rng)
        solve, size = (
            partial(_correlations, held_out, k),
            max(_NUMBERS_PER_BATCH // len(held_out.unit), 1),
        )
        (drawn,) = resample_and_solve(resample, solve, options.n_draws, size, options.progress)
        estimate = held_out.correlations[:k]
        # The controls' regression is not repeated, so the draws lack the spread that it takes up.
        stretch = (1 - held_out.leverages.mean()) ** -0.5
        z, centre = (np.arctanh(own.clip(-1 + 1e-12, 1 - 1e-12)) for own in (drawn, estimate))
        drawn = np.tanh(
            (centre if options.debias else z.mean(axis=0)) + stretch * (z - z.mean(axis=0))
        )
        warn_of_intervals(doubts := [*filter(None, [held_out.doubt]), *too_few_units(design)])
        axes = [*draw_axes(options.n_draws), mode_axis(k)]
        return dataset(labelled(drawn[None], axes, "sigma", _MEANING)).assign_attrs(
            method="bootstrap of the held-out records",
            noise_floor=held_out.noise_floor(),
            estimate=estimate.tolist(),
            tied=[0] * k,
            reliable=[int(not doubts)] * k,
        )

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
        features = np.hstack(fit.control_span(records).residuals(fit.features(records))[:2])
        moments = features.T * (records.masses / records.total) @ features
        (ff, fg), (_, gg) = (np.hsplit(half, 2) for half in np.vsplit(moments, 2))
        return Scores.of_pair(fit.sigma, [np.eye(fit.n_modes)] * 2, [ff, gg, fg])


class VectorInference(ViewInference):
    """Two variables can also be tested for independence, and scored on a user's records."""

    is_pairwise = True

    def own_test(self) -> xr.Dataset:
        with about("In the held-out part of the records"):
            check_enough_units(self.scores.design, USUAL_LEVEL)
        return dataset(
            scalar(first_p_value(self.scores), "p_value", "p-value of independence"),
            scalar(self.scores.correlations[0], "held_out_correlation", _MEANING),
        ).assign_attrs(method="first mode on held-out records")

    @classmethod
    def held_out(
        cls, fit: VectorFit, x: Any, y: Any, given: Any, weights: Any
    ) -> tuple[Scores, float]:
        if y is None:
            raise TypeError("The modes of vectors are scored on records: give both x and y.")
        records = VectorReader(fit, "Scoring").read((x, y, given), Sampling(weights))
        if np.count_nonzero(records.masses) < 2:
            raise ValueError(
                "Nothing is left to score: under two records are complete and have weight."
            )
        records = records.select(records.masses > 0)
        is_new = np.any([_has_new_label(variable) for variable in records.variables], axis=0)
        return cls.score(fit, records), records.masses @ is_new / records.total


def first_p_value(held_out: HeldOutScores) -> float:
    """Test the first mode, with a normal tail in place of the flips."""
    observed, terms = held_out.evidence(0)
    return float(scipy.special.ndtr(-observed / np.linalg.norm(terms))) if terms.any() else 1.0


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


def _has_new_label(variable: Any) -> np.ndarray:
    if isinstance(variable, Vector):
        return np.any(variable.values[:, list(variable.levels)] == UNSEEN, axis=1)
    return (variable.values == UNSEEN) & (not variable.is_quantity)
