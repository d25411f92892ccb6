"""Whether vectors are independent: a fixed kernel on all records, and learned modes on halves."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from ..bases.learned import Kernel
from ..core.messages import ApproximationWarning, warn
from ..inference.design import USUAL_LEVEL, Sampling, check_enough_units
from ..inference.flips import block_correction
from ..inference.series import describe_memory
from ..inputs.records import Records
from ..inputs.variables import Missing
from ..labels.arrays import dataset, scalar
from ..methods.vectors.checks import check_determined_inputs
from ..methods.vectors.entry import VectorRecords
from ..methods.vectors.fit import VectorRecipe
from ..methods.vectors.learning import control_columns, examples, first_choices
from ..methods.vectors.parts import Shuffled
from ..methods.vectors.ridge import leading_components
from ..methods.vectors.scores import ControlSpan
from ..methods.vectors.views import Views
from ..solvers.solve import Settings
from .quadratic import tail_of_flips

# The fixed kernel has so many centres and components, and its units are pooled into so many.
_CENTRES, _COMPONENTS, _POOLS = 200, 48, 1000
_MOST_RECORDS = 100_000
# It gets this share of the level.
_FIXED_SHARE = 0.75


def independence_of_vectors(
    views: Views, sampling: Sampling, missing: Missing, rng: np.random.Generator
) -> xr.Dataset:
    """Share the level out between a fixed kernel and the two halves of the records.

    A learned mode finds a strong link in a few directions. It misses a weak and simple one, which
    needs all the records, and most of the level.
    """
    options: Any = {"n_modes": 1, "settings": Settings(progress=False)}
    if views.controls and views.joint is None:  # as in the test of single variables
        views = replace(views, joint=Kernel())
    data = VectorRecords.read(views, sampling, missing, rng, **options).without_chunks()
    records, design = data.records, data.design
    shuffled = Shuffled.of(records, design, rng)
    check_enough_units(design, USUAL_LEVEL)
    fits = [data.fit(parts, rng) for parts in shuffled.halves()]
    fixed = _test_fixed_kernel(data.recipe, records, shuffled, rng)
    learned = min(2 * min(fit.held_out.first_p_value() for fit in fits), 1)
    p_value = min(fixed / _FIXED_SHARE, learned / (1 - _FIXED_SHARE), 1)
    if fits[0].controls is not None:
        check_determined_inputs(fits[0], examples(records, shuffled.rows))
    may_matter = design.kind != "group" and (p_value <= USUAL_LEVEL or not sampling.block)
    if may_matter and (reason := describe_memory(records, fits[0].first_features, sampling.block)):
        warn(f"The p-value is too small, since {reason}.", ApproximationWarning)
    correlation = np.mean([fit.estimate[0] for fit in fits])
    return dataset(
        scalar(float(p_value), "p_value", "p-value of independence"),
        scalar(fixed, "kernel_p_value", "p-value of the fixed kernel alone"),
        scalar(float(learned), "learned_p_value", "p-value of the learned modes alone"),
        scalar(correlation, "held_out_correlation", "first mode's correlation on the other half"),
    ).assign_attrs(
        {"method": "fixed kernel, and modes learned on each half", "n_records": len(shuffled.rows)}
        | sampling.describe(records.is_weighted)
    )


def _test_fixed_kernel(
    recipe: VectorRecipe, records: Records[Any], shuffled: Shuffled, rng: np.random.Generator
) -> float:
    """Test the squared covariances of the views' leading components, much as HSIC does."""
    records, rank = records.select(shuffled.rows[:_MOST_RECORDS]), shuffled.rank[:_MOST_RECORDS]
    controls = control_columns(recipe, records, len(records) // 2)
    span, shares = ControlSpan.of(controls, records), records.masses / records.total
    scores = []
    for i, basis in enumerate(recipe.bases):
        some = examples(records, rng.permutation(len(records)))  # each view has centres of its own
        columns = first_choices(some.variables[i], basis, _CENTRES, some.masses)[0]
        scores.append(span.residuals(leading_components(columns, records, i, _COMPONENTS)))
    x, y = scores
    statistic = np.sum((x.T * shares @ y) ** 2)
    unit = np.unique(rank, return_inverse=True)[1]
    pools = unit * min(_POOLS, unit.max() + 1) // (unit.max() + 1)
    left = np.maximum(1 - span.leverages, 0.05)
    weighted = x * (shares / np.sqrt(left))[:, None]
    members = np.split(np.argsort(pools, kind="stable"), np.cumsum(np.bincount(pools))[:-1])
    sums = np.array([(weighted[own].T @ y[own]).ravel() for own in members])
    if shuffled.kind != "record":
        sums *= np.sqrt(len(sums) / (len(sums) - 1))
    if shuffled.kind == "block":
        sums *= block_correction(sums)
    return tail_of_flips(statistic, sums)
