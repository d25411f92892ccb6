"""How many modes are real."""

from typing import Any

import numpy as np
import xarray as xr

from ..bases.builtin import BasisArgument
from ..core.arguments import (
    NumberOrPair,
    Seed,
    as_generator,
    as_integer,
    as_n_modes,
    as_probability,
    x_or_joint,
)
from ..core.messages import ApproximationWarning, warn, warns_once
from ..core.options import check_dense
from ..core.progress import Progress
from ..core.types import ColumnLike, ColumnOrName, RecordsLike
from ..inference.design import Lonely, Sampling
from ..inference.flips import sequential_p_value
from ..inference.modal import MOST_TESTED_MODES
from ..inputs.sample import SampleSize
from ..inputs.variables import Missing
from ..labels.arrays import by_mode, dataset, scalar
from ..methods.layers.tools import for_each_layer, in_pooled_order
from ..methods.pair.joint import Joint
from .misfit import check_fit_of_controls
from .studies import Subject, read_inference

_FEWEST_MODES = 3


@warns_once
@for_each_layer
@in_pooled_order
def rank_test(
    joint: Subject | None = None,
    y: ColumnLike | None = None,
    *,
    x: Subject | None = None,
    n_modes: int | None = None,
    level: float = 0.05,
    draws: int = 199,
    regularize: NumberOrPair | None = None,
    weights: ColumnOrName | None = None,
    groups: ColumnOrName | None = None,
    strata: ColumnOrName | None = None,
    block: int | None = None,
    lonely: Lonely = "raise",
    data: RecordsLike | Joint | None = None,
    n: SampleSize = None,
    missing: Missing = "drop",
    x_basis: BasisArgument = None,
    y_basis: BasisArgument = None,
    seed: Seed = 0,
    progress: bool | None = None,
) -> xr.Dataset:
    """Test the modes in turn, setting σ_{r+1} beside what it would be with only r modes.

    For a table of independent records, tables are drawn from the joint cut to r modes. That holds
    its level on sparse tables and beyond the first mode, where χ² tests do not. For any other fit
    or design, what is left after r modes is summed by record, group or block, and the signs of
    those sums are flipped. For many variables, a mode is real if its inertia is above 1/Q. An
    additive fit has one mode, which is tested under a fixed ridge, since its own smoothness was
    chosen to suit the target.

    If a table's rows are the `groups`, their side information is permuted among them. Free modes
    are then counted by flipping the signs of single cells, which allows for any overdispersion.

    The modes of vectors are tested on their held-out records alone, under the fit's own design.
    ``sigma`` is then the held-out correlation.

    Parameters
    ----------
    x, y : Modes, Layers, CCA, ManyModes, ACE, VectorModes, ViewModes, Joint, table or records
        For a table, |X| × |Y| × the smaller may be at most 5 × 10⁹. Otherwise there may be 2,500
        labels or features in all. Past that, use `modalprob.uncertainty.cross_validate`.
    n_modes : int, optional
        How many modes to test. By default at least three, and on until one fails, up to 32.
    level : float
    draws : int
        The most draws for each mode. The least p-value is 1 / (draws + 1).
    regularize : float or (float, float), optional
        For the σ that is tested. By default that of the modes given, unless it is 0. Otherwise 1 on
        a sparse table, where rare labels would drown real modes, and 0 on other tables.
    weights, groups, strata, block, lonely, data, n
        How the records were sampled. See `modalprob.bootstrap`.
    missing, x_basis, y_basis
        For records; see `modalprob.decompose`.
    seed : int or Generator
    progress : bool, optional
        Whether to show a progress bar once a run has taken two seconds.
    joint
        Another name for `x`.

    Returns
    -------
    Dataset
        ``n_significant``; over ``mode``, the ``sigma`` tested and its ``p_value``, which is never
        below an earlier one; and the ``noise_floor``. Many variables have ``inertia`` for σ.

    Warns
    -----
    ApproximationWarning
        If there are few groups or blocks. If records in memory are an autocorrelated series with a
        time index and no `block`, or drift from block to block. If a table's rows vary like
        samples, and are not the `groups`.

    Examples
    --------
    >>> mp.rank_test(mp.datasets.caith()).n_significant.item()
    2
    """
    sampling, rng = Sampling(weights, groups, strata, block, lonely), as_generator(seed)
    if (as_integer("draws", draws) + 1) * as_probability("level", level) < 1:
        raise ValueError(
            f"At level {level:g}, no mode can pass with fewer than {1 / level - 1:.0f} draws."
        )
    check_dense("The rank test", (draws,), "Take fewer draws")
    n_modes = as_n_modes(n_modes)
    options: Any = {"data": data, "n": n, "missing": missing, "bases": (x_basis, y_basis)}
    inference = read_inference(
        "The rank test", x_or_joint(x, joint), y, sampling, seed=seed, **options
    )
    regularize = inference.default_test_regularize() if regularize is None else regularize
    null = inference.regularised(regularize).null(n_modes, level, rng)

    most, p_values = n_modes or min(null.fit.n_modes, MOST_TESTED_MODES), [0.0]
    with Progress("modalprob rank test", None, progress) as bar:
        for rank in range(most):
            if n_modes is None and rank >= _FEWEST_MODES and p_values[-1] > level:
                break
            drawn, stops_early = null.exceedances(rank, draws), null.stops_early
            p_value = sequential_p_value(drawn, draws, level, bar.step, stops_early=stops_early)
            p_values.append(max(p_values[-1], p_value))
    found = np.array(p_values[1:])
    if doubt := null.doubt(int(np.sum(found <= level))):
        warn(doubt, ApproximationWarning)
    if found[0] <= level:
        inference.check_design()
        check_fit_of_controls(inference.study, level)
    if (found[0] <= level or not block) and (reason := inference.autocorrelation_warning()):
        warn(f"The test finds too many modes, since {reason}.", ApproximationWarning)
    if n_modes is None and found[-1] <= level and most < null.fit.n_modes:
        warn(f"All {most} modes tested are real. Pass n_modes= to test more.", ApproximationWarning)
    strengths = null.strengths[: len(found)].copy()
    first = "σ₁" if strengths.name == "sigma" else f"first {strengths.name}"
    return dataset(
        scalar(np.sum(found <= level), "n_significant", f"modes that are real at level {level:g}"),
        by_mode(found, "p_value", f"p-value of there being {null.hypothesis}").copy(),
        strengths,
        scalar(null.noise_floor(), "noise_floor", f"{first} of independent records"),
    ).assign_attrs(null.fit.penalties | inference.study.attrs)
