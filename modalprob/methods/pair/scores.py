"""Score the modes of two variables on other data."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ...core.options import check_dense
from ...fit.sides import Side
from ...fit.transform import features_of
from ...inference.folds import Scores, centred_in_new_labels, covariances_of_pair
from ...inference.trends import check_range
from ...inputs.again import missing_like
from ...inputs.columns import name_of
from ...inputs.pairs import pair_inputs, read_complete_pairs, read_pair
from ...inputs.records import AnyRecords, Records
from ...inputs.text import not_numbers, stray_text
from ...inputs.variables import Variable
from ...labels.alphabet import Alphabet, are_swapped
from ...sums.crosstab import Crosstab
from .fit import ModesFit
from .rereading import PairReader
from .sources import as_crosstab


def score_table(fit: ModesFit, test: Crosstab) -> Scores:
    """Score modes that have no controls under another joint."""
    return Scores.of_pair(fit.sigma, fitted_covariances(fit), covariances_under(fit, test))


def score_records(fit: ModesFit, records: AnyRecords, trends: Sequence[np.ndarray] = ()) -> Scores:
    """Score modes on records of x, y and any controls, with any `trends` held fixed."""
    held = covariances_of_pair(partial(residual_features, fit), records, trends)
    return Scores.of_pair(fit.sigma, fitted_covariances(fit), held)


def score_new_data(fit: ModesFit, x: Any, y: Any, given: Any, weights: Any) -> tuple[Scores, float]:
    """Score modes on a user's table or records. Also return the share that has a new label."""
    if fit.recipe.has_sampled_rows:
        raise ValueError(
            "held_out does not take a table's modes that have controls or batches. Use "
            "mp.uncertainty.cross_validate, which holds out whole rows."
        )
    counts_gaps = missing_like([side.alphabet for side in fit.all_sides]) == "category"
    if fit.controls is None and (y is None or not counts_gaps):
        test = read_test_table(fit, x, y, weights)
        return score_table(fit, test), _unseen_weight(fit, test.records()) / test.total
    if y is None:
        raise TypeError("Modes that have controls are scored on records: x, y and given=.")
    x, y = (y, x) if are_swapped([name_of(x), name_of(y)], fit.dims) else (x, y)
    inputs = PairReader(fit, "Scoring").inputs((x, y, given) if fit.controls else (x, y))
    if counts_gaps:
        records = read_pair(inputs, weights, "category")
    else:
        records = read_complete_pairs(inputs, weights)
    _require_known_labels(fit, [variable.alphabet for variable in records.variables])
    if isinstance(records, Records):
        for control, variable in zip(fit.all_sides[2:], records.variables[2:], strict=True):
            check_range(control, variable.values)
    return score_records(fit, records), records.add_up(partial(_unseen_weight, fit)) / records.total


def read_test_table(fit: ModesFit, x: Any, y: Any, weights: Any) -> Crosstab:
    """Read a table, or count records. Each value of a continuous variable is a label here."""
    if y is not None:
        joint = Crosstab.of(read_complete_pairs(pair_inputs(x, y, ("categorical",) * 2), weights))
    elif weights is not None:
        raise TypeError("weights= can only be used with records: a table holds its own.")
    else:
        joint = as_crosstab(x, "Scoring")
    joint = joint.transpose() if are_swapped(joint.dims, fit.dims) else joint
    _require_known_labels(fit, joint.alphabets)
    return joint


def features_under(fit: ModesFit, joint: Crosstab, axis: int) -> np.ndarray:
    """Return the features of x or y at the labels of another joint, with 0 for new ones."""
    return np.nan_to_num(features_of(joint.alphabets[axis].labels, fit.sides[axis], "zero").values)


def covariances_under(fit: ModesFit, joint: Crosstab) -> list[np.ndarray]:
    """Return Cov(f), Cov(g) and Cov(f, g) under another joint."""
    px, py = joint.marginal(0), joint.marginal(1)
    f, g = features_under(fit, joint, 0), features_under(fit, joint, 1)
    f, g = f - px @ f, g - py @ g
    return [f.T * px @ f, g.T * py @ g, f.T @ (joint.block(0, 1) @ g)]


def fitted_covariances(fit: ModesFit) -> list[np.ndarray]:
    """Return Cov(f) and Cov(g) on the fit's own records: the identity, less what a penalty adds."""
    covariances = [np.eye(fit.n_modes), np.eye(fit.n_modes)]
    for covariance, side in zip(covariances, fit.sides, strict=True):
        if side.regularize:
            f, mean = side.features, side.marginal @ side.features
            if fit.controls is None or fit.recipe.has_sampled_rows:
                covariance[:] = np.cov(f.T, aweights=side.marginal, ddof=0)
            else:
                covariance -= f.T * (side.metric - side.marginal) @ f + np.outer(mean, mean)
    return covariances


def residual_features(fit: ModesFit, records: Records[Variable], axis: int) -> np.ndarray:
    """Return the features of x or y for some records, less what any controls predict."""
    check_dense("Scoring", (2, len(records), fit.n_modes), "Ask for fewer modes")
    effects = fit.controls.effects[axis] if fit.controls else ()
    predicted = sum(map(_features_at, effects, records.variables[2:]))
    features = _features_at(fit.sides[axis], records.variables[axis]) - predicted
    for control, variable in zip(effects, records.variables[2:], strict=False):
        if not control.is_smooth:
            codes = control.alphabet.find(variable.alphabet.labels)[variable.values]
            features = centred_in_new_labels(features, control, codes, records.masses)
    return features


def _features_at(side: Side, variable: Variable) -> np.ndarray:
    if side.is_smooth:
        return side.at(variable.values)
    return side.at(side.alphabet.find(variable.alphabet.labels), gap=0)[variable.values]


def _unseen_weight(fit: ModesFit, records: Records[Variable]) -> float:
    is_known = np.ones(len(records), bool)
    for side, variable in zip(fit.all_sides, records.variables, strict=True):
        if not side.is_smooth:
            positions = side.alphabet.find(variable.alphabet.labels)
            has_features = (side.marginal[positions] > 0) | (side.formula is not None)
            is_known &= ((positions >= 0) & has_features)[variable.values]
    return float(records.masses[~is_known].sum())


def _require_known_labels(fit: ModesFit, alphabets: Sequence[Alphabet]) -> None:
    """Raise if x or y has none of the fit's labels, or text where it had numbers."""
    for side, new in zip(fit.sides, alphabets, strict=False):
        if not side.is_smooth and (side.alphabet.find(new.labels) < 0).all():
            side.alphabet.require(new.labels)
        has_no_bin = side.alphabet.bins is not None and (side.alphabet.find(new.labels) < 0).any()
        if has_no_bin and stray_text(new.labels):
            raise not_numbers(repr(side.alphabet.name), new.labels)
