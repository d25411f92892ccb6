"""Warn when held-out records are not as new as they seem, or a mode is not about their bulk."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...core.arrays import ratio
from ...core.messages import ApproximationWarning, DegenerateModesWarning, listing, warn
from ...fit.determined import is_determined, warn_of_determined
from ...inference.design import USUAL_LEVEL
from ...inference.folds import LEAST_CLAIMED
from ...inference.series import describe_chance_in_folds, describe_memory
from ...inputs.records import Records
from ...inputs.variables import Variable
from ...inputs.vectors import Vector
from ...labels.alphabet import numbered
from .fit import VectorFit
from .learning import joint_columns
from .reading import joined
from .ridge import mean_correlations, mean_products
from .scores import ControlSpan, HeldOutScores

# A few inputs are examined, if the controls leave less than this share of them.
_SUSPECT, _INPUTS_EXAMINED, _RECORDS_EXAMINED = 0.75, 3, 2000
# A mode rests on outliers if it loses half, and this much, without a few records or 1% of them.
_LEAST_FALL, _OUTLIERS, _FEWEST_FOR_OUTLIERS = 0.4, 3, 50


def check_series(fit: VectorFit, records: Records[Any], held_rows: np.ndarray) -> str | None:
    """Warn if a series' memory may have made the correlation. Return any doubt about tests."""
    held_out, block = fit.held_out, fit.recipe.block
    is_dated = held_out.kind == "record" and records.origin and records.origin.has_times
    if not (block or is_dated):
        return None
    judged = records.select(np.sort(held_rows)) if block else records
    reason = doubt = describe_memory(judged, fit.first_features, block)
    if block:
        first = held_out.correlations[0]
        reason = describe_chance_in_folds(judged, fit.first_features, first, block)
    if reason and held_out.correlations[0] > LEAST_CLAIMED:
        warn(f"The held-out correlations may be too high, since {reason}.", ApproximationWarning)
    return doubt


def check_outliers(fit: VectorFit) -> None:
    """Warn of a first mode whose held-out correlation a few records make."""
    held_out = fit.held_out
    if len(held_out.weights) < _FEWEST_FOR_OUTLIERS:
        return
    scores, n_left_out = held_out.scores[..., :1], max(_OUTLIERS, len(held_out.weights) // 100)
    rest = np.argsort(-mean_products(scores)[:, 0] * held_out.weights)[n_left_out:]
    others = mean_correlations(scores[:, rest], held_out.weights[rest]).item()
    if others < min(fit.estimate[0] / 2, fit.estimate[0] - _LEAST_FALL):
        warn(
            f"Mode 1 is dominated by outliers or rare labels: without {n_left_out} of the held-out "
            f"records, its correlation falls from {fit.estimate[0]:.2f} to {others:.2f}. If they "
            "hold fill values, make those NaN. Otherwise read the later modes, or take logarithms "
            "or ranks first.",
            DegenerateModesWarning,
        )


def check_fit_of_controls(fit: VectorFit, held: Records[Any]) -> str | None:
    """Warn of a first mode that a kernel of the controls takes away, and return that doubt.

    Effects that add up in a vector do not add up in a curved function of it.
    """
    controls, scores = held.variables[len(fit.sides) :], fit.held_out
    is_exact = len(controls) == 1 and not controls[0].is_smooth
    if fit.joint or is_exact or scores.first_p_value() > USUAL_LEVEL:
        return None
    bumps = joint_columns(together := joined(controls), held.masses, len(held))
    columns = [*fit.columns[len(fit.sides) :], bumps]
    span = ControlSpan.of(columns, replace(held, variables=[*controls, together]))
    finer = HeldOutScores.of(scores.scores, span, scores.unit, scores.kind).correlations[0]
    if finer > fit.estimate[0] / 2:
        return None
    doubt = (
        f"the additive fit of {listing(fit.recipe.given)} leaves some of their effect. When the "
        f"controls may interact, the correlation of mode 1 falls from {fit.estimate[0]:.2f} to "
        f"{finer:.2f}. Pass given_basis='kernel'"
    )
    warn(f"The held-out correlations may be too high, since {doubt}.", ApproximationWarning)
    return doubt


def check_determined_inputs(fit: VectorFit, records: Records[Any]) -> None:
    """Warn of a number that the controls determine, although their curves leave some of it."""
    records, n_views = records.head(_RECORDS_EXAMINED), len(fit.sides)
    span, controls = fit.control_span(records), records.variables[n_views:][: len(fit.recipe.given)]
    for view in records.variables[:n_views]:
        if not isinstance(view, Vector):
            if view.is_quantity and is_determined(view, controls):
                warn_of_determined(view.alphabet.name, fit.recipe.given)
            continue
        complete = view.numeric[~np.isnan(view.values[:, view.numeric]).any(axis=0)]
        numbers = view.values[:, complete].astype(float)
        numbers -= numbers[0]
        left = ratio(span.residuals(numbers).var(axis=0), numbers.var(axis=0), 1.0)
        for i in np.argsort(left)[:_INPUTS_EXAMINED]:
            variable = Variable(view.values[:, complete[i]].astype(float), numbered("input", 0))
            if left[i] < _SUSPECT and is_determined(variable, controls):
                warn_of_determined(view.name_of(complete[i]), fit.recipe.given)
