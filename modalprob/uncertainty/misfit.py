"""Warn when partial modes may be only what the controls' curves and their sum fail to fit."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..core.messages import ApproximationWarning, listing, warn
from ..inference.study import Study
from ..inputs.fields import Field
from .conditional import conditional_test


def check_fit_of_controls(study: Study, level: float) -> None:
    """Put a significant partial mode to the conditional test, which fits the controls far better.

    Effects that add up in x do not add up in a curved function of x. So two strong controls leave
    real partial modes between variables that are independent given them.
    """
    if not study.recipe.given or study.recipe.has_sampled_rows:
        return  # a table's controls are regressed out of its rows, with no claim beyond that
    if study.is_held_out:
        return  # such a study has only the scores of its records
    if isinstance(study.records.variables[0], Field):
        return  # the features of a field are linear, so their effects do add up
    _, _, *controls = variables = study.records.variables
    if len(controls) == 1 and not controls[0].is_smooth:  # its indicators fit any effect
        return
    found = "On Dask, that is not checked"
    if not study.is_chunked:
        raw = [replace(variable, curves=None, grid_mass=None) for variable in variables]
        records, p_value = replace(study.records, variables=raw), 1.0
        with suppress(ValueError):  # the finer fit leaves nothing to test
            p_value = conditional_test(
                records, study.design, np.random.default_rng(0), study.sampling.block
            ).p_value.item()
        if p_value <= level:
            return
        found = (
            "mp.independence_test(x, y, given=...), which fits the controls more flexibly, gives p "
            f"= {p_value:.2g}"
        )
    warn(
        f"The partial modes may be only an effect of {listing(study.recipe.given)} that their "
        f"additive fit misses. {found}. Give the controls more knots with given_basis=, or one "
        "label for each of their combinations.",
        ApproximationWarning,
    )
