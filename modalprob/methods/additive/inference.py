"""Inference for an additive fit."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from itertools import product
from typing import Any, Self, cast

import numpy as np
import xarray as xr

from ...core.blas import blas_for_matrices
from ...core.deferred import scipy
from ...core.options import check_dense
from ...fit.pipeline import Recipe
from ...inference.design import Sampling, check_enough_units
from ...inference.flips import Null
from ...inference.folds import Scores
from ...inference.labelling import draw_axes, recentred, warn_of_intervals
from ...inference.protocol import Inference
from ...inference.rereading import Agreement, Reader, in_fitted_basis
from ...inference.resampling import DrawOptions, resample_and_solve, resample_units
from ...inference.study import Study, require_modes
from ...inference.tidy import DrawnEstimate
from ...inputs.frames import columns_of, require_names
from ...inputs.records import ChunkedRecords, Records
from ...inputs.variables import Variable
from ...labels.alphabet import mode_axis
from ...labels.arrays import dataset, labelled
from .draws import check_drawn, names_of_draws
from .fit import AdditiveFit, AdditiveRecipe, weight_of_a_record
from .flips import AdditiveFlips
from .gram import Levels
from .inputs import additive_inputs, read_additive, with_alphabets
from .labelling import axes_of_term, on_axes
from .predictions import each_term, logits_of, term_axis, units_of
from .products import with_pairs
from .replay import Replay
from .search import Candidates
from .terms import tabulate


class AdditiveReader(Reader[AdditiveFit]):
    """``data=`` is a frame that has the target, or (predictors, target), in memory."""

    def frame_in(self, data: Any) -> Any:
        return data[0] if isinstance(data, tuple) and len(data) == 2 else data

    def recipe_for(self, study: Study) -> Recipe:
        """A study rescales the weights, and so the weight of one record."""
        records, fit = study.records, self.fit
        is_newly_weighted = records.is_weighted and not fit.is_weighted
        weight = weight_of_a_record(records) if is_newly_weighted else records.total / fit.n
        return replace(fit.recipe, record_weight=weight)

    def agreement(self, study: Study) -> Agreement:
        """The fit's residual is not an error of its σ."""
        return super().agreement(study)._replace(tolerance=1e-7)

    def read(self, data: Any, sampling: Sampling) -> Any:
        fit, recipe, frame = self.fit, self.fit.recipe, self.frame_in(data)
        columns, name = columns_of(frame), recipe.target_name
        if frame is data and (name not in columns or name in recipe.names):
            raise ValueError(
                f"data= has no column for the target {name!r}. Pass (predictors, target)."
            )
        # A column that was left out may still have dropped records.
        names = [*recipe.names, *(recipe.left_out if recipe.missing == "drop" else ())]
        require_names(names, columns, "The fit")
        predictors = {n: columns[n] for n in names}
        target = columns[name] if frame is data else data[1]
        inputs = additive_inputs(predictors, target, name, "categorical", "categorical")
        sides = dict(enumerate(fit.sides[: len(recipe.names)])) | {len(names): fit.target}
        for i, side in sides.items():
            inputs[i] = in_fitted_basis(inputs[i], side)
        records = read_additive(inputs, sampling.weights, recipe.missing)
        if isinstance(records, ChunkedRecords):
            raise ValueError(records.too_large_to_load(f"{self.what} of an additive fit"))
        records = with_alphabets(records, {i: side.alphabet for i, side in sides.items()})
        pairs = zip(records.variables, recipe.bases, strict=True)
        return replace(records, variables=[replace(v, basis=basis) for v, basis in pairs])


class AdditiveInference(Inference):
    """Inference is for the first mode. Sums that are counted from levels need their own replay."""

    reader, fewest_in_fold = AdditiveReader, 2

    @cached_property
    def levels(self) -> list[Levels]:
        """The raw columns of each term, and of the target."""
        pairs = cast(AdditiveRecipe, self.study.recipe).pairs
        return list(map(Levels.of, with_pairs(self.study.records, pairs).variables))

    @classmethod
    def estimates(cls, fit: AdditiveFit, draws: xr.Dataset) -> Iterator[DrawnEstimate]:
        check_drawn(fit, draws)
        yield DrawnEstimate("sigma", None, [None], fit.sigma[None], draws["sigma"])
        names, keys = [*fit.names, fit.recipe.target_name], names_of_draws(fit)
        draws = draws.drop_dims("mode").expand_dims("mode", -1)
        for i, (name, side, key) in enumerate(zip(names, fit.sides, keys, strict=True)):
            values = np.where((side.marginal[:, None] > 0) | side.is_smooth, side.features, np.nan)
            lists = [axis.labels.to_list() for axis in axes_of_term(fit, i)]
            labels = lists[0] if len(lists) == 1 else list(product(*lists))
            yield DrawnEstimate("g" if key == "g" else "term", name, labels, values, draws[key])
            if key != "g":
                term, drawn = fit.terms[i], draws.isel(term=i)
                gap = np.array([[term.gap_effect if term.gap_share else np.nan]])
                importance = np.array([[term.importance]])
                yield DrawnEstimate("gap", name, [None], gap, drawn["gaps"])
                yield DrawnEstimate("importance", name, [None], importance, drawn["importance"])

    @classmethod
    def score(cls, fit: AdditiveFit, records: Records[Variable]) -> Scores:
        """The scores of a constant are 0."""
        total, transformed = _sum_and_target(fit, records)
        target, pair = records.variables[-1].values, np.array([total, transformed]) / fit.scale
        (of_terms, covariance), (_, of_target) = np.cov(pair, aweights=records.weights, bias=True)
        spread = of_terms * of_target
        correlation = covariance / np.sqrt(spread) if spread > 1e-24 else 0.0
        scores = Scores(np.array([correlation]), np.array([covariance - spread / 2]))
        if not fit.target.is_smooth:
            return scores._replace(of_target=_score_classes(fit, records))
        variance = np.cov(target, aweights=records.weights, bias=True)
        squares = np.average((target - fit.outcomes(total)) ** 2, weights=records.weights)
        r_squared = 1 - squares / variance if np.ptp(target) else 0.0
        return scores._replace(of_target={"r_squared": r_squared})

    def tuned(self, recipe: Recipe, train: Records[Any], rng: np.random.Generator) -> Recipe:
        return cast(AdditiveRecipe, recipe).with_pairs_chosen(train)

    def first_features(self, records: Records[Variable]) -> list[np.ndarray]:
        pair = _sum_and_target(self.study.fitted, records)
        return [values - np.average(values, weights=records.weights) for values in pair]

    def count_modes(self, n_modes: int | None) -> int:
        return require_modes(n_modes or 1, self.study.fitted)

    def null(self, n_modes: int | None, level: float, rng: np.random.Generator) -> Null:
        self.count_modes(n_modes)
        check_enough_units(self.study.design, level)
        tested = self._with_every_listed_pair()
        return AdditiveFlips.of(tested.study, tested.levels, rng)

    def bootstrap(self, options: DrawOptions) -> xr.Dataset:
        n_modes, n_draws, debias, rng, progress = options
        self.count_modes(n_modes)
        study, sides, width = self.study, self.study.fitted.sides, len(self.study.sums.products)
        shape = 3, n_draws, sum(len(side.alphabet) for side in sides) + width
        check_dense("The draws", shape, "Take fewer draws")
        resample = partial(resample_units, study.design, rng=rng)
        with blas_for_matrices(width):
            fit = (replay := Replay(study, self.levels, rng)).fit
            drawn = resample_and_solve(resample, replay.solve, n_draws, 1, progress)
        sigma, importance, *coefs = drawn
        # A fit's σ is about as far above the true one as its score on new records is below it.
        z, tested = np.hsplit(_fisher(sigma), 2)
        bias, note = (z.mean() - tested.mean()) / 2, ", bias-corrected" * debias
        usual_bias = sum(term.freedom for term in fit.terms) / (2 * fit.n * max(fit.sigma[0], 1e-9))
        warn_of_intervals(doubts := self._doubts(bias > max(z.std(), 2 * usual_bias), rng))
        sigma = np.tanh(_fisher(fit.sigma) - bias + z - z.mean() if debias else z).clip(0)
        if debias:
            estimate = np.array([term.importance for term in fit.terms])
            importance = recentred(importance, estimate, estimate, 1).clip(0)

        lead, units = draw_axes(n_draws), units_of(fit)
        by_term, names = [*lead, term_axis(fit)], names_of_draws(fit)
        curves = [tabulate(side, coef.T) for side, coef in zip(sides, coefs, strict=True)]
        gaps = np.transpose([curve[-1] for curve in curves[:-1]])
        titles = [*(f"term of {name}" for name in fit.names), "transformed target"]
        arrays = [
            labelled(sigma[None], [*lead, mode_axis(1)], "sigma", f"multiple correlation{note}"),
            labelled(importance[None], by_term, "importance", f"relative spread of the term{note}"),
            labelled(gaps[None], by_term, "gaps", "term of a missing value", units),
        ]
        for i, (curve, name, title) in enumerate(zip(curves, names, titles, strict=True)):
            axes = [*lead, *axes_of_term(study.fitted, i, among_others=True)]
            arrays.append(on_axes(curve[:-1].T, axes, name, title, units))
        attrs = {"method": f"bootstrap{note}", "estimate": fit.sigma.tolist()}
        return dataset(*arrays).assign_attrs(attrs, reliable=[int(not doubts)])

    def _with_every_listed_pair(self) -> Self:
        """Keeping only the pairs that suited the target would flatter a test."""
        study, recipe = self.study, cast(AdditiveRecipe, self.study.recipe)
        if not recipe.interactions:
            return self
        if isinstance(recipe.interactions, int):
            raise ValueError(
                f"A fit with interactions={recipe.interactions} cannot be tested on the records "
                "in which its pairs were found. Test a fit without pairs, or with a list of pairs "
                "that you chose beforehand; or use mp.uncertainty.cross_validate."
            )
        candidates = Candidates(study.records, study.sums, recipe.names)
        recipe = replace(recipe, pairs=tuple(candidates.every(recipe.interactions)))
        return replace(self, study=replace(study, recipe=recipe))

    def _doubts(self, is_overfitted: bool, rng: np.random.Generator) -> list[str]:
        design, flips = self.study.design, AdditiveFlips.of(self.study, self.levels, rng)
        if doubts := self.doubts(self.study.fitted, design):
            return doubts
        if design.kind != "record" and is_overfitted:
            return [
                f"the curves follow single {design.kind}s, because the fit chose their smoothness "
                "as if all records were independent. Use fewer knots, or the basis 'linear'"
            ]
        return ["the fit is hardly stronger than noise. Use mp.rank_test"] * flips.is_near_noise()


def _sum_and_target(fit: AdditiveFit, records: Records[Variable]) -> list[np.ndarray]:
    """Return the sum of the terms, and the transformed target."""
    *columns, target = (variable.values for variable in records.variables)
    total = sum(each_term(fit, fit.raw, columns, "zero"), np.zeros(1))
    return [total[:, 0], fit.target.at(target)[:, 0]]


def _score_classes(fit: AdditiveFit, records: Records[Variable]) -> dict[str, float]:
    """A class that the fit has never seen counts as having the probability of one record."""
    *columns, target = (variable.values for variable in records.variables)
    logits, shares = logits_of(fit, columns, "zero"), fit.target.marginal[target]
    own = scipy.special.log_softmax(logits, axis=1)[np.arange(len(target)), target]
    baseline = -np.log(np.where(shares > 0, shares, 1 / (fit.n + 1)))
    scores = {
        "log_loss": np.where(shares > 0, -own, baseline),
        "baseline_log_loss": baseline,
        "accuracy": logits.argmax(axis=1) == target,
    }
    return {name: np.average(values, weights=records.weights) for name, values in scores.items()}


def _fisher(correlations: np.ndarray) -> np.ndarray:
    return np.arctanh(correlations.clip(0, 1 - 1e-12))
