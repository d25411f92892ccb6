"""The bootstrap, the rank test and cross-validation of an additive fit."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from ...core.blas import single_threaded_blas
from ...core.deferred import scipy, sparse
from ...core.messages import ApproximationWarning, byte_size, plural, warn
from ...core.options import check_dense, fits_dense
from ...core.progress import Progress
from ...inference.design import FEW_UNITS, Design, Sampling, check_enough_units, read_design
from ...inference.flips import stretch_for_neighbours
from ...inference.labelling import recentred
from ...inputs.again import basis_like
from ...inputs.frames import columns_of, require_names
from ...inputs.records import MOST_BYTES_KEPT, ChunkedRecords, Records
from ...inputs.variables import Input, Variable, fit_basis
from ...labels.alphabet import mode_axis, numbered
from ...labels.arrays import dataset, labelled, scalar
from ...uncertainty.floors import FLOOR_QUANTILE
from ..pair.units import resample_units
from ..result import fit_of
from .draws import names_of_draws
from .fit import AdditiveFit, AdditiveRecipe, raw_coefficients, tabulate, weight_of_a_record
from .gram import Gram, Levels, sum_products
from .inputs import PREDICTOR_SPLINE, TARGET_SPLINE, additive_inputs, read_additive, with_alphabets
from .predictions import effects_at, term_axis, units_of
from .priors import Prior, roughness
from .result import ACE
from .smoothing import Problem, Smoothness

# With so few records, one product of their dense columns is quicker than a table for each pair.
_FEW_RECORDS = 4096
# The rank test shrinks each feature as if by this many records, and takes so many of the target's.
_TEST_RIDGE, _MOST_TARGET_FEATURES = 20.0, 16
# More independent units than this are pooled before their signs are flipped.
_MOST_UNITS = 1000
_FLIPS_AT_ONCE, _FLOOR_DRAWS = 100, 100


@dataclass(frozen=True, eq=False)
class AdditiveStudy:
    """A fit, the recipe to replay, the records to replay it on, and how those were sampled."""

    fit: AdditiveFit
    recipe: AdditiveRecipe
    records: Records[Variable]
    design: Design
    attrs: dict[str, str]

    @cached_property
    def weights(self) -> np.ndarray:
        """The weight of each record."""
        return np.ones(len(self.records)) if self.records.weights is None else self.records.weights

    @cached_property
    def sums(self) -> Gram:
        """All that the recipe needs of the records."""
        return self.recipe.sums(self.records)

    @cached_property
    def levels(self) -> list[Levels]:
        """The raw columns of each variable."""
        return list(map(Levels.of, self.records.variables))


def read_additive_study(
    what: str, result: ACE, sampling: Sampling, data: Any, n_modes: int | None, **unused: Any
) -> AdditiveStudy:
    """Attach a design to a fit's records. `unused` are the options that must be None."""
    if given := [f"{name}=" for name, value in unused.items() if value is not None]:
        raise TypeError(
            f"{what} of an additive fit takes no {' or '.join(given)}: the fit has its own "
            "records, bases and penalties."
        )
    if n_modes not in (None, 1):
        raise ValueError(f"n_modes can be at most 1, which is all that ACE fits; got {n_modes}.")
    sampling.check()
    fit = fit_of(result)
    if data is not None:
        records, sampling = _read_again(what, fit, data, sampling)
    elif fit.kept_records is not None:
        records = fit.kept_records
    else:
        raise ValueError(
            f"{what} needs the records of this fit, which does not have them: it was loaded or "
            "pickled, was made by ACERegressor or from Dask, or they took over "
            f"{byte_size(MOST_BYTES_KEPT)}. Pass them as data=."
        )
    is_newly_weighted = sampling.weights is not None and not records.is_weighted
    records, design = read_design(records, sampling)
    weight = weight_of_a_record(records) if is_newly_weighted else records.total / fit.n
    recipe = replace(fit.recipe, record_weight=weight)
    return AdditiveStudy(fit, recipe, records, design, sampling.describe(records.is_weighted))


def bootstrap_additive(
    study: AdditiveStudy, n_draws: int, debias: bool, rng: np.random.Generator, progress: Progress
) -> xr.Dataset:
    """Resample the units, and solve each resample with the smoothness of all the records."""
    fit, problem, smoothness = study.recipe.solve_in_full(study.sums)
    sides = study.fit.sides
    shape = 3, n_draws, sum(len(side.alphabet) for side in sides) + len(study.sums.products)
    check_dense("The draws", shape, "Take fewer draws")
    sigma, importance = np.zeros((n_draws, 2)), np.zeros((n_draws, len(fit.terms)))
    coefs = [np.zeros((levels.width, n_draws)) for levels in study.levels]
    replay = _Replay(study, fit, problem, smoothness)
    with single_threaded_blas():  # its threads would wait for each other at every small matrix
        for i in range(n_draws):
            times = study.design.by_record(resample_units(study.design, 1, rng)[0])
            if (drawn := replay.draw(times * study.weights, rng)) is not None:
                sigma[i], importance[i], raw = drawn
                for out, values in zip(coefs, raw, strict=True):
                    out[:, i] = values
            progress.step()
    # A fit's σ is about as far above the true one as its score on new records is below it.
    z, tested = np.hsplit(_fisher(sigma), 2)
    bias, note = (z.mean() - tested.mean()) / 2, ", bias-corrected" * debias
    usual_bias = sum(term.freedom for term in fit.terms) / (2 * fit.n * max(fit.sigma[0], 1e-9))
    is_reliable = _judge(study, bias > max(z.std(), 2 * usual_bias), rng)
    sigma = np.tanh(_fisher(fit.sigma) - bias + z - z.mean() if debias else z).clip(0)
    if debias:
        estimate = np.array([term.importance for term in fit.terms])
        importance = recentred(importance, estimate, estimate, 1).clip(0)

    lead, units = [numbered("chain", 1), numbered("draw", n_draws)], units_of(fit)
    by_term, curves = [*lead, term_axis(fit)], list(map(tabulate, sides, coefs))
    gaps = np.transpose([curve[-1] for curve in curves[:-1]])
    titles = [*(f"term of {name}" for name in fit.names), "transformed target"]
    arrays = [
        labelled(sigma[None], [*lead, mode_axis(1)], "sigma", f"multiple correlation{note}"),
        labelled(importance[None], by_term, "importance", f"relative spread of the term{note}"),
        labelled(gaps[None], by_term, "gaps", "term of a missing value", units),
    ]
    for side, curve, name, title in zip(sides, curves, names_of_draws(fit), titles, strict=True):
        arrays.append(labelled(curve[:-1].T[None], [*lead, side.alphabet], name, title, units))
    attrs = {"method": f"bootstrap{note}", "estimate": fit.sigma.tolist()}
    attrs |= {"reliable": [int(is_reliable)]}
    return dataset(*arrays).assign_attrs(attrs | study.attrs)


def rank_test_additive(
    study: AdditiveStudy, n_draws: int, level: float, rng: np.random.Generator
) -> xr.Dataset:
    """Test whether the target depends on any sum of terms."""
    check_enough_units(study.design, level)
    flips = _Flips.of(study, rng)
    n_stronger = np.count_nonzero(flips.null(n_draws, rng) >= flips.observed * (1 - 1e-9))
    p_value, mode = np.array([(n_stronger + 1) / (n_draws + 1)]), [mode_axis(1)]
    return dataset(
        scalar(
            np.sum(p_value <= level), "n_significant", f"modes that are real at level {level:g}"
        ),
        labelled(p_value, mode, "p_value", "p-value of there being no dependence"),
        labelled([flips.observed], mode, "sigma", "regularised σ"),
        scalar(flips.noise_floor(rng), "noise_floor", "σ₁ of independent records"),
    ).assign_attrs(study.attrs)


def cross_validate_additive(
    study: AdditiveStudy, n_folds: int, rng: np.random.Generator
) -> xr.Dataset:
    """Fit each fold from the start, with its own knots and smoothness, and score the others."""
    scores = np.array([_score(study, *fold) for fold in _folds(study, n_folds, rng)])
    correlation, h_score, r_squared = scores.mean(axis=0)
    _, h_error, r_error = scores.std(axis=0, ddof=1) / np.sqrt(n_folds)
    mode = [mode_axis(1)]
    arrays = [
        labelled([correlation], mode, "correlation", "held-out correlation"),
        labelled([h_score], mode, "h_score", "held-out H-score of the modes so far", "nat"),
        labelled([h_error], mode, "h_score_se", "standard error of the H-score", "nat"),
        scalar(int(h_score > 0), "best_n_modes", "n_modes of the highest score"),
    ]
    if study.fit.target.curves is not None:
        arrays += [
            scalar(r_squared, "r_squared", "held-out R², on the target's own scale"),
            scalar(r_error, "r_squared_se", "standard error of R²"),
        ]
    return dataset(*arrays).assign_attrs(study.attrs)


def _read_again(
    what: str, fit: AdditiveFit, data: Any, sampling: Sampling
) -> tuple[Records[Variable], Sampling]:
    """Read ``data=`` in the fit's bases, and look up the columns that the design names."""
    recipe, is_pair = fit.recipe, isinstance(data, tuple) and len(data) == 2
    columns = columns_of(data[0] if is_pair else data)
    if not is_pair and (recipe.target_name not in columns or recipe.target_name in fit.names):
        raise ValueError(
            f"data= has no column for the target {recipe.target_name!r}. Pass (predictors, target)."
        )
    # A column that was left out may still have dropped records.
    names = [*fit.names, *(recipe.left_out if recipe.missing == "drop" else ())]
    require_names(names, columns, "The fit")
    for role in set(sampling.given) - {"block"}:
        if isinstance(name := getattr(sampling, role), str | int) and name in columns:
            sampling = sampling._replace(**{role: columns[name]})
    target = data[1] if is_pair else columns[recipe.target_name]
    predictors = {name: columns[name] for name in names}
    inputs = additive_inputs(predictors, target, recipe.target_name, "categorical", "categorical")
    sides = dict(zip([*range(len(fit.names)), len(names)], fit.sides, strict=True))
    for i, side in sides.items():
        basis = basis_like(side.alphabet, side.curves)
        inputs[i] = inputs[i]._replace(basis=basis, warns_of_gaps=False, warns_of_totals=False)
    was_weighted = fit.sample is not None and fit.sample.weighted
    if was_weighted and sampling.weights is None:
        raise ValueError("This fit was made with weights, so pass weights= beside data=.")
    records: Any = read_additive(inputs, sampling.weights if was_weighted else None, recipe.missing)
    if isinstance(records, ChunkedRecords):
        raise ValueError(records.too_large_to_load(f"{what} of an additive fit"))
    records = with_alphabets(records, {i: side.alphabet for i, side in sides.items()})
    found = (
        replace(recipe, record_weight=records.total / fit.n).solve(recipe.sums(records)).sigma[0]
    )
    if abs(found - fit.sigma[0]) > 1e-7:
        raise ValueError(
            f"data= is not the data of this fit: it gives σ = {found:.8g}, and the fit has "
            f"{fit.sigma[0]:.8g}."
        )
    return records, sampling


class _Replay:
    """Solves the records under other weights, in the features and penalties of the fit."""

    def __init__(
        self, study: AdditiveStudy, fit: AdditiveFit, problem: Problem, smoothness: Smoothness
    ) -> None:
        self._problem, self._smoothness, self._levels = problem, smoothness, study.levels
        self._is_linear, self._columns = fit.calibration is None, study.sums.columns
        self._rough = roughness(fit.target.curves, study.levels[-1].width)
        self._target = problem.features[-1] @ problem.solve(smoothness).target * fit.scale
        self._to_target_features = problem.features[-1].T @ study.sums.block(-1, -1)
        self._has_effect = [features.any(axis=1) for features in problem.features]
        n, width = len(study.records), len(study.sums.products)
        if n <= _FEW_RECORDS and fits_dense(2, n, width):
            rows = np.hstack([levels.apply(np.eye(levels.width)) for levels in study.levels])
            self._levels = [Levels(None, rows, width)]

    def draw(
        self, weights: np.ndarray, rng: np.random.Generator
    ) -> tuple[list[float], np.ndarray, list[np.ndarray]] | None:
        """Return σ in the draw and in all the records, the importances, and the raw coefficients.

        Return None if the draw's target is constant.
        """
        moments, last = sum_products(self._levels, weights) / weights.sum(), self._columns[-1]
        problem = Problem.of(moments, self._problem.features[:-1], self._rough)
        if not problem.cross.size:
            return None
        overlaps = problem.features[-1].T @ moments[last, last] @ self._target
        found = replace(problem, direction=overlaps).solve(self._smoothness)
        # Every resample is smoothed alike, so their spread leaves out what smoothing gets wrong.
        # Shrinking each towards its own draw from the prior puts that back.
        pull = np.sqrt(self._smoothness.noise * self._smoothness.penalties)
        pull = scipy.linalg.cho_solve((found.factor, True), pull * rng.standard_normal(len(pull)))
        scale = overlaps @ found.target if self._is_linear else 1
        raw = raw_coefficients(problem, (found.coef + pull) * scale, found.target * scale)
        mass = moments[:, last].sum(axis=1)
        for coef, columns, has_effect in zip(raw, self._columns, self._has_effect, strict=True):
            coef -= has_effect * (mass[columns] @ coef)
        target = self._to_target_features @ raw[-1]
        tested = self._problem.sigma(found._replace(target=target / np.linalg.norm(target)))
        return [problem.sigma(found), tested], problem.importances(found.coef), raw


def _fisher(correlations: np.ndarray) -> np.ndarray:
    return np.arctanh(correlations.clip(0, 1 - 1e-12))


def _judge(study: AdditiveStudy, is_overfitted: bool, rng: np.random.Generator) -> bool:
    """Say whether the intervals are reliable, and warn if not."""
    design, flips = study.design, _Flips.of(study, rng)
    if design.kind != "record" and design.degrees_of_freedom < FEW_UNITS:
        reason = f"{plural(design.n_filled, design.kind)} are too few to resample"
    elif design.kind != "record" and is_overfitted:
        reason = (
            f"the curves follow single {design.kind}s, whose records were taken for independent "
            "when the smoothness was chosen: use fewer knots, or 'linear'"
        )
    elif flips.observed < np.quantile(flips.null(_FLOOR_DRAWS, rng), 0.99):
        reason = "the fit is hardly stronger than noise would be: ask mp.rank_test"
    else:
        return True
    warn(f"Intervals are not reliable, since {reason}.", ApproximationWarning)
    return False


@dataclass(frozen=True, eq=False)
class _Flips:
    """Each unit's share of the covariance of the predictors' features with the target's.

    The fit's smoothness was chosen to suit the target, so it would flatter the statistic. These
    features have a fixed ridge instead, which leaves more of each curve as the records grow.
    """

    design: Design
    shares: np.ndarray

    @classmethod
    def of(cls, study: AdditiveStudy, rng: np.random.Generator) -> _Flips:
        sums, levels, design = study.sums, study.levels, study.design
        design = design if design.kind == "block" else design.pooled(_MOST_UNITS, rng)
        *x, y = (
            Prior.of(v.curves, sums.block(i, i)).features for i, v in enumerate(sums.variables)
        )
        ridge = _TEST_RIDGE * study.recipe.record_weight / sums.total
        values, vectors = np.linalg.eigh(y.T @ sums.block(-1, -1) @ y)
        y = (y @ vectors / np.sqrt(values + ridge))[:, -_MOST_TARGET_FEATURES:]
        shape = len(design), y.shape[1], sum(features.shape[1] for features in x)
        check_dense("The rank test", (3, *shape), "Use longer blocks, or fewer strata")

        shares = np.empty(shape)
        for k, feature in enumerate(y.T):
            amounts = levels[-1].apply(feature) * study.weights / sums.total
            by_unit = [_sum_by_unit(v, amounts, design) for v in levels[:-1]]
            shares[:, k] = np.hstack(list(map(np.matmul, by_unit, x)))
        rough = np.empty((0, levels[-1].width))
        covariance = Problem.of(sums.products / sums.total, x, rough).covariance
        factor = np.linalg.cholesky(covariance + ridge * np.eye(len(covariance)))
        whitened = scipy.linalg.solve_triangular(factor, shares.reshape(-1, shape[2]).T, lower=True)
        return cls(design, whitened.T.reshape(shape))

    @cached_property
    def observed(self) -> float:
        """The largest singular value of the covariance."""
        return float(self._norms(np.ones((1, len(self.design))))[0])

    def null(self, n_draws: int, rng: np.random.Generator) -> np.ndarray:
        """Return that under random signs of the units."""
        design = self.design
        signs, stretch = design.signs(n_draws, rng), np.sqrt(len(design) / (len(design) - 1))
        if len(design.strata) > 1:  # strata may differ from each other by design
            signs = design.centred(signs) + signs.mean(axis=1, keepdims=True)
        if design.kind == "block":
            stretch *= stretch_for_neighbours(self.shares)
        return self._norms(signs) * stretch

    def noise_floor(self, rng: np.random.Generator) -> float:
        """Return what noise passes one time in ten. Centring takes any real dependence out."""
        signs = self.design.centred(self.design.signs(_FLOOR_DRAWS, rng))
        return float(np.quantile(self._norms(signs), FLOOR_QUANTILE))

    def _norms(self, signs: np.ndarray) -> np.ndarray:
        batches = np.array_split(signs, -(-len(signs) // _FLIPS_AT_ONCE))
        sums = (np.tensordot(batch, self.shares, 1) for batch in batches)
        return np.sqrt(np.concatenate([np.linalg.eigvalsh(s @ s.mT)[:, -1] for s in sums]).clip(0))


def _sum_by_unit(levels: Levels, amounts: np.ndarray, design: Design) -> np.ndarray:
    """Sum `amounts` times the raw columns, over (unit, raw column)."""
    if levels.codes is None:
        cells = amounts, (design.unit, np.arange(len(amounts)))
        return sparse.coo_array(cells, (len(design), len(amounts))) @ levels.rows
    size = levels.n_levels * len(design)
    table = np.bincount(design.unit * levels.n_levels + levels.codes, amounts, size)
    return levels.to_columns(table.reshape(len(design), -1).T).T


def _folds(
    study: AdditiveStudy, n_folds: int, rng: np.random.Generator
) -> Iterator[tuple[Records[Variable], Records[Variable]]]:
    for times in study.design.folds(n_folds, rng):
        fitted, held = (study.design.by_record(t) * study.weights for t in times)
        if min(np.count_nonzero(fitted), np.count_nonzero(held)) < 2:
            raise ValueError(
                f"There are too few records for {n_folds} folds: one has under two with weight."
            )
        train = replace(study.records, weights=fitted).select(fitted > 0)
        test = replace(study.records, weights=held).select(held > 0)
        yield _with_own_knots(train, study.recipe), test


def _with_own_knots(records: Records[Variable], recipe: AdditiveRecipe) -> Records[Variable]:
    variables, splines = list(records.variables), [PREDICTOR_SPLINE] * len(recipe.names)
    for i, spline in enumerate([*splines, TARGET_SPLINE]):
        if recipe.places_knots[i] and len((data := records.summary(i)).values) > 1:
            given = Input(None, "", variables[i].alphabet.name, spline)
            variables[i] = fit_basis(given, data).with_values(variables[i].values)
    return replace(records, variables=variables)


def _score(
    study: AdditiveStudy, train: Records[Variable], test: Records[Variable]
) -> tuple[float, float, float]:
    """Return the held-out correlation, H-score and R². Those of a constant are 0."""
    try:
        fit = study.recipe.solve(study.recipe.sums(train)).calibrated(train)
    except ValueError as error:
        raise ValueError(f"In a fold of cross-validation: {error}") from None
    *columns, target = (variable.values for variable in test.variables)
    gaps = (term.gap_effect for term in fit.terms)
    total = np.sum(list(map(effects_at, fit.sides, gaps, columns)), axis=0)
    pair = np.array([total, effects_at(fit.target, np.nan, target)]) / fit.scale
    (of_terms, covariance), (_, of_target) = np.cov(pair, aweights=test.weights, bias=True)
    spread = of_terms * of_target
    variance = np.cov(target, aweights=test.weights, bias=True)
    squares = np.average((target - fit.outcomes(total)) ** 2, weights=test.weights)
    correlation = covariance / np.sqrt(spread) if spread > 1e-24 else 0.0
    return correlation, covariance - spread / 2, 1 - squares / variance if np.ptp(target) else 0.0
