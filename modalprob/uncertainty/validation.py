"""Cross-validation: fit on some of the units, and score the modes on the others."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd
import xarray as xr

from ..core.arguments import Seed, as_generator, as_integer, as_n_modes, as_number
from ..core.arrays import ratio
from ..core.messages import warns_once
from ..core.options import check_dense
from ..fit.pipeline import Fit, Recipe
from ..fit.sides import Side
from ..inference.design import Design, Sampling
from ..inference.study import Study, has_survey_records, read_study
from ..inputs.records import Records
from ..inputs.variables import Input, Missing, Variable, fit_basis
from ..labels.alphabet import Alphabet, mode_axis
from ..labels.arrays import dataset, labelled, scalar
from ..methods.additive.inference import cross_validate_additive, read_additive_study
from ..methods.additive.result import ACE
from ..methods.cca.fit import CCAFit, CCARecipe
from ..methods.layers.tools import for_each_layer, in_own_order
from ..methods.many.fit import ManyFit
from ..methods.pair.batched import check_drawable
from ..methods.pair.sources import as_crosstab, fit_behind
from ..methods.pair.tables import TableRecipe, count_table_modes
from ..methods.pair.units import TableUnits
from ..methods.result import Result
from ..solvers.solve import Settings
from .scoring import scores_of_moments, scores_on_table

_USUAL_AMOUNTS = (0, 0.3, 1, 3, 10)

# For each value of the penalty, each mode's held-out correlation and H-score.
FoldScores = list[tuple[np.ndarray, np.ndarray]]


@warns_once
@for_each_layer
@in_own_order
def cross_validate(
    x: Any,
    y: Any = None,
    *,
    n_modes: int | None = None,
    regularize: Any = _USUAL_AMOUNTS,
    ridge: Any = None,
    n_folds: int = 5,
    groups: Any = None,
    strata: Any = None,
    weights: Any = None,
    block: int | None = None,
    data: Any = None,
    missing: Missing = "drop",
    seed: Seed = 0,
) -> xr.Dataset:
    """Choose `n_modes` and a penalty by the `held_out` H-score.

    Each fold places its own knots and, for ``ridge="cv"``, chooses its own ridge. An additive fit
    chooses its own smoothness in each.

    Parameters
    ----------
    x, y : Modes, Layers, CCA, ManyModes, ACE, Joint or table of counts; or values for each record
    n_modes : int, optional
        The most modes to try. For a table, the default is that of `modalprob.decompose`, and
        otherwise the fit's own number.
    regularize : float or list of float
        The values to try, if there are two variables and one has labels that can be shrunk. None
        keeps the fit's own.
    ridge : float or list of float, optional
        The values to try, for a CCA. By default, its own.
    n_folds : int
    groups : labels, optional
        Records that are not independent, such as one person's, and so stay in one fold.
    strata : labels, optional
        Each stratum's groups or blocks are shared evenly among the folds.
    block : int, optional
        For a series: the folds are runs of it, and this many steps on either side are not fitted.
    weights, data, missing
        See `modalprob.bootstrap`.
    seed : int or Generator

    Returns
    -------
    Dataset
        Over ``mode``, and ``regularize`` or ``ridge`` if they were tried: the folds' mean
        ``correlation`` and ``h_score``, and the standard error ``h_score_se``. The highest score
        is at ``best_n_modes``, which is 0 if no score is positive, and at ``best_regularize`` or
        ``best_ridge``. For many variables, both scores are averages over their pairs. An additive
        fit of a quantity also has ``r_squared`` on the target's own scale, and ``r_squared_se``.

    Examples
    --------
    >>> scores = mp.uncertainty.cross_validate(mp.datasets.caith(), regularize=0)
    >>> scores.correlation.values.round(1)
    array([[0.4, 0.2, 0. ]])
    """
    sampling, rng = Sampling(weights, groups, strata, block), as_generator(seed)
    if isinstance(x, ACE):
        tried = None if regularize is _USUAL_AMOUNTS else regularize
        unused = {"y": y, "regularize": tried, "ridge": ridge}
        additive = read_additive_study("Cross-validation", x, sampling, data, n_modes, **unused)
        return cross_validate_additive(additive, as_integer("n_folds", n_folds, least=2), rng)
    if y is None and data is None and not sampling.given:
        _require_whole_counts(x)
    study = read_study("Cross-validation", x, y, sampling, data=data, missing=missing)
    n_folds, n_modes = as_integer("n_folds", n_folds, least=2), as_n_modes(n_modes)
    name, amounts = _read_penalties(study, regularize, ridge)
    if study.is_table and study.table is not None:
        k = count_table_modes(study.table, n_modes)
    else:
        fit = study.fit(n_modes or study.fitted_modes)
        k = study.require_modes(n_modes or fit.n_modes, fit)
    shape = 2, n_folds, len(amounts) or 1, k
    check_dense("Cross-validation", shape, "Use fewer folds, modes or values of regularize")

    score_folds = _score_tables if study.is_table else _score_fits
    scores = np.zeros(shape)
    for fold, found in enumerate(score_folds(study, name, amounts, k, n_folds, rng)):
        for i, (correlation, h_score) in enumerate(found):  # a mode that a fold lacks adds nothing
            scores[0, fold, i, : len(correlation)] = np.nan_to_num(correlation)
            scores[1, fold, i] = np.pad(h_score, (0, k - len(h_score)), "edge")
    return _label_scores(scores, name, amounts).assign_attrs(study.attrs)


def _require_whole_counts(source: Any) -> None:
    if (fit := fit_behind(source)) is not None:
        table = None if has_survey_records(fit) else fit.crosstab
    else:
        table = None if isinstance(source, Result) else as_crosstab(source, "Cross-validation")
    if table is not None and table.sample.weighted:
        raise ValueError("Cross-validation needs records, or a table of whole counts.")


def _read_penalties(study: Study, regularize: Any, ridge: Any) -> tuple[str, list[float]]:
    """Return the name of the penalty that varies, and its values; none if the fit's own stays."""
    if ridge is not None and not isinstance(study.recipe, CCARecipe):
        raise TypeError("ridge= is for a CCA.")
    name, values = ("regularize", regularize) if study.has_symbols else ("ridge", ridge)
    if not study.has_symbols and regularize is not _USUAL_AMOUNTS:
        study.regularised(float(np.max(regularize, initial=0)))  # refuses anything but 0
    if values is None:
        return name, []
    if not (
        amounts := list(
            dict.fromkeys(as_number(name, value) for value in np.ravel(values).tolist())
        )
    ):
        raise ValueError(f"{name} is empty. Pass at least one value to try.")
    return name, amounts


def _folds(
    design: Design, n_folds: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    check_drawable(design.counts.sum())
    if not np.allclose(design.counts, np.rint(design.counts), rtol=1e-12, atol=1e-6):
        raise ValueError("Cross-validation needs records, or a table of whole counts.")
    return design.folds(n_folds, rng)


def _require_both(fitted: np.ndarray, tested: np.ndarray, n_folds: int) -> None:
    if not (fitted.any() and tested.any()):
        raise ValueError(
            f"There are too few records for {n_folds} folds: one has none with weight."
        )


def _score_tables(
    study: Study, name: str, amounts: list[float], k: int, n_folds: int, rng: np.random.Generator
) -> Iterator[FoldScores]:
    if study.sampling.block:
        study.require_in_memory("Cross-validation by blocks")
    units, settings = TableUnits.of(study, rng), Settings(tol=1e-3, seed=rng)
    pairs = [(a, a) for a in amounts] or [cast(TableRecipe, study.recipe).regularize]
    for times in _folds(units.design, n_folds, rng):
        fitted, tested = map(units.cells_of, times)
        _require_both(fitted, tested, n_folds)
        train, test = units.with_cells(fitted), units.with_cells(tested)
        n_found = min(k, train.table.most_modes)
        recipes = [TableRecipe(n_modes=n_found, settings=settings, regularize=p) for p in pairs]
        yield [scores_on_table(recipe.solve(train), test) for recipe in recipes if n_found]


def _score_fits(
    study: Study, name: str, amounts: list[float], k: int, n_folds: int, rng: np.random.Generator
) -> Iterator[FoldScores]:
    study.require_in_memory("Cross-validation of this fit")
    design, records, recipe = study.design, study.records, study.recipe_for(k)
    for times in _folds(design, n_folds, rng):
        weights = [
            design.by_record(t) * (1 if records.weights is None else records.weights) for t in times
        ]
        _require_both(weights[0], weights[1], n_folds)
        train, test = (replace(records, weights=w).select(w > 0) for w in weights)
        train = _with_own_bases(train)
        changes: list[Any] = [{name: (amount, amount)} for amount in amounts]
        recipes = [replace(recipe, **change) for change in changes] or [
            _own(recipe, train, study, rng)
        ]
        sums = recipe.sums(train)
        yield [_score_records(recipe.solve(sums), train, test) for recipe in recipes]


def _own(recipe: Recipe, train: Records[Any], study: Study, rng: np.random.Generator) -> Recipe:
    """Choose a fold's ridge as the fit chose its own."""
    if isinstance(recipe, CCARecipe) and recipe.chooses_ridge:
        sampling = study.sampling._replace(weights=None, strata=None)
        return recipe.with_chosen_ridge(train, sampling, rng)[0]
    return recipe


def _with_own_bases(records: Records[Any]) -> Records[Any]:
    """Fit the bases of the continuous variables again, to these records alone."""
    variables = list(records.variables)
    for i, variable in enumerate(variables):
        if isinstance(variable, Variable) and variable.curves is not None:
            data = variable.summary(records.weights)
            if len(data.values) > 1:
                given = Input(None, "", variable.alphabet.name, variable.basis)
                variables[i] = fit_basis(given, data).with_values(variable.values)
    return replace(records, variables=variables)


def _score_records(
    fit: Fit[Any], train: Records[Any], test: Records[Any]
) -> tuple[np.ndarray, np.ndarray]:
    features = _centred_features(fit, test)
    if isinstance(fit, ManyFit):
        return _scores_of_many(fit, features)
    f, g = features
    fitted = [np.eye(fit.n_modes)] * 2
    if isinstance(fit, CCAFit):
        fitted = [side.whitened.T @ side.whitened for side in fit.sides]
    elif not fit.recipe.has_known_marginals:
        fitted = [part.T @ part for part in _centred_features(fit, train)]
    return scores_of_moments(fit.sigma, fitted, f.T @ f, g.T @ g, f.T @ g)


def _centred_features(fit: Fit[Any], records: Records[Any]) -> list[np.ndarray]:
    """Return the active variables' features, such that their products are covariances."""
    weights = cast(np.ndarray, records.weights) / records.total
    active = range(2) if not isinstance(fit, ManyFit) else map(fit.names.index, fit.ranks)
    check_dense("Scoring", (len(fit.sides), len(records), fit.n_modes), "Ask for fewer modes")
    features = (_features(fit, i, records) for i in active)
    return [(values - weights @ values) * np.sqrt(weights)[:, None] for values in features]


def _features(fit: Fit[Any], position: int, records: Records[Any]) -> np.ndarray:
    if isinstance(fit, CCAFit):
        return fit.scores(records, position)
    if isinstance(fit, ManyFit):
        return _features_of_side(fit.shaping_side(fit.names[position]), records.variables[position])
    effects = fit.controls.effects[position] if fit.controls else ()
    predicted = sum(map(_features_of_side, effects, records.variables[2:]))
    return _features_of_side(fit.sides[position], records.variables[position]) - predicted


def _features_of_side(side: Side, variable: Variable) -> np.ndarray:
    if side.formula is not None and side.curves is not None:
        return side.formula.apply(variable.values)
    return side.features[variable.values]


def _scores_of_many(fit: ManyFit, features: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Average over the pairs, each of which the fit models with Greenacre's adjusted σ."""
    n_pairs, sigma = len(features) * (len(features) - 1), np.sqrt(fit.inertias("adjusted")[0])
    own = np.array([values.T @ values for values in features])
    variances = np.diag(own.sum(axis=0))
    covariance = (np.sum(np.sum(features, axis=0) ** 2, axis=0) - variances) / n_pairs
    spread = (own.sum(axis=0) ** 2 - np.sum(own**2, axis=0)) * np.outer(sigma, sigma) / n_pairs
    h_score = np.cumsum(sigma * covariance) - np.diag(spread.cumsum(axis=0).cumsum(axis=1)) / 2
    return ratio(covariance, variances / len(features), np.nan), h_score


def _label_scores(scores: np.ndarray, name: str, amounts: list[float]) -> xr.Dataset:
    correlation, h_score = scores.mean(axis=1)
    # With all modes the penalty changes nothing, so the first of equal scores is taken.
    is_best = np.isclose(h_score, h_score.max(), rtol=1e-9, atol=0)
    row, column = np.unravel_index(np.argmax(is_best), h_score.shape)
    axes = Alphabet(name, pd.Index(amounts or [0.0])), mode_axis(scores.shape[-1])
    error = scores[1].std(axis=0, ddof=1) / np.sqrt(scores.shape[1])
    result = dataset(
        labelled(correlation, axes, "correlation", "held-out correlation"),
        labelled(h_score, axes, "h_score", "held-out H-score of the modes so far", "nat"),
        labelled(error, axes, "h_score_se", "standard error of the H-score", "nat"),
        scalar(axes[0].labels[row], f"best_{name}", f"{name} of the highest score"),
        scalar((column + 1) * (h_score.max() > 0), "best_n_modes", "n_modes of the highest score"),
    )
    return result if amounts else result.squeeze(name, drop=True).drop_vars(f"best_{name}")
