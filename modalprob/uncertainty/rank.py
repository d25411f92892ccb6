"""How many modes are real."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, cast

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
)
from ..core.messages import ApproximationWarning, warn, warns_once
from ..core.options import check_dense
from ..core.progress import Progress
from ..inference.design import Sampling, check_enough_units
from ..inference.flips import Flips
from ..inference.labelling import penalty_of, strength_of
from ..inference.study import Study, read_study
from ..inputs.sample import SampleSize
from ..inputs.variables import Missing
from ..labels.alphabet import mode_axis
from ..labels.arrays import dataset, labelled, scalar
from ..methods.additive.inference import rank_test_additive, read_additive_study
from ..methods.additive.result import ACE
from ..methods.layers.tools import for_each_layer, in_pooled_order
from ..methods.pair.batched import batch_sizes, count_modes_above, multinomial
from ..methods.pair.tables import TableRecipe, count_table_modes
from ..solvers.solve import Settings
from .floors import is_sparse, noise_floor_of
from .misfit import check_fit_of_controls

# |X| × |Y| × the smaller, which is the work of one simulated table: about a fifth of a second.
_MOST_WORK = 5e9
# The independent and null tables, and a simulated one as counts, as a CDM and as its Gram matrix.
_COPIES = 5
_FEWEST_MODES, _MOST_MODES = 3, 32
# Once this many simulated σ pass the observed one, its p-value is known to about a quarter.
_ENOUGH_HITS = 16


@warns_once
@for_each_layer
@in_pooled_order
def rank_test(
    joint: Any,
    y: Any = None,
    *,
    n_modes: int | None = None,
    level: float = 0.05,
    draws: int = 199,
    regularize: NumberOrPair | None = None,
    weights: Any = None,
    groups: Any = None,
    strata: Any = None,
    block: int | None = None,
    data: Any = None,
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

    Parameters
    ----------
    joint, y : Modes, Layers, CCA, ManyModes, ACE, Joint or table; or the records of x and of y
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
    weights, groups, strata, block, data, n
        How the records were sampled. See `modalprob.bootstrap`.
    missing, x_basis, y_basis
        For records; see `modalprob.decompose`.
    seed : int or Generator
    progress : bool, optional
        Whether to show a progress bar once a run has taken two seconds.

    Returns
    -------
    Dataset
        ``n_significant``; over ``mode``, the ``sigma`` tested and its ``p_value``, which is never
        below an earlier one; and the ``noise_floor``. Many variables have ``inertia`` for σ.

    Warns
    -----
    ApproximationWarning
        If there are few groups or blocks, and if the samples of a CCA are an autocorrelated series
        in memory, but no `block` or `groups` is given.

    Examples
    --------
    >>> mp.rank_test(mp.datasets.caith()).n_significant.item()
    2
    """
    sampling, rng = Sampling(weights, groups, strata, block), as_generator(seed)
    if (as_integer("draws", draws) + 1) * as_probability("level", level) < 1:
        raise ValueError(
            f"At level {level:g}, no mode can pass with fewer than {1 / level - 1:.0f} draws."
        )
    check_dense("The rank test", (draws,), "Take fewer draws")
    n_modes = as_n_modes(n_modes)
    if isinstance(joint, ACE):
        unused = {"y": y, "regularize": regularize, "n": n, "x_basis": x_basis, "y_basis": y_basis}
        additive = read_additive_study("The rank test", joint, sampling, data, n_modes, **unused)
        return rank_test_additive(additive, draws, level, rng)
    options: Any = {"data": data, "n": n, "missing": missing, "bases": (x_basis, y_basis)}
    study = read_study("The rank test", joint, y, sampling, **options)
    if study.is_table and study.table is not None:
        count_table_modes(study.table, n_modes or 1)
        if regularize is None and not any(cast(TableRecipe, study.recipe).regularize):
            regularize = int(is_sparse(study.table.table.without_empty_symbols(), study.n))
    study = study.regularised(regularize)

    null: _SimulatedTables | Flips
    if study.is_table and study.raw is None:
        null = _SimulatedTables(study, n_modes or _MOST_MODES + 1, rng)
        fit = null.fit
    else:
        fit = study.fit(n_modes or _MOST_MODES + 1)
        study.require_modes(n_modes or 1, fit)
        null = Flips.of(study, fit, rng, "The rank test")
        check_enough_units(null.design, level)
        if reason := study.unheeded_memory(fit):
            warn(f"The test finds too many modes, since {reason}.", ApproximationWarning)

    most, p_values = n_modes or min(fit.n_modes, _MOST_MODES), [0.0]
    enough = max(_ENOUGH_HITS, int(np.ceil(level * (draws + 1))))
    with Progress("modalprob rank test", None, progress) as bar:
        for r in range(most):
            if n_modes is None and r >= _FEWEST_MODES and p_values[-1] > level:
                break
            exceeds = np.zeros(0, bool)
            for batch in null.exceedances(r, draws):
                exceeds = np.append(exceeds, batch)
                bar.step()
                if exceeds.sum() >= enough:
                    break
            p_values.append(max(p_values[-1], _p_value(exceeds, draws, enough)))

    found = np.array(p_values[1:])
    if found[0] <= level:
        check_fit_of_controls(study, level)
    if n_modes is None and found[-1] <= level and most < fit.n_modes:
        warn(f"All {most} modes tested are real. Pass n_modes= to test more.", ApproximationWarning)
    axes, penalty = [mode_axis(len(found))], penalty_of(fit)
    name, meaning = strength_of(fit)
    floor = "σ₁" if name == "sigma" else "first inertia"
    if name == "sigma":
        meaning = "regularised σ" if np.any([*penalty.values()]) else "σ"
    return dataset(
        scalar(np.sum(found <= level), "n_significant", f"modes that are real at level {level:g}"),
        labelled(found, axes, "p_value", "p-value of there being fewer modes"),
        labelled(fit.sigma[: len(found)].copy(), axes, name, meaning),
        scalar(null.noise_floor(), "noise_floor", f"{floor} of independent records"),
    ).assign_attrs(penalty | study.attrs)


class _SimulatedTables:
    """The null of a table of independent records: tables drawn from the joint cut to r modes."""

    def __init__(self, study: Study, n_modes: int, rng: np.random.Generator) -> None:
        assert study.table is not None
        joint = study.table.without_empty_symbols()
        shape = joint.table.shape
        if shape[0] * shape[1] * min(shape) > _MOST_WORK:
            raise ValueError(
                f"A table of {shape[0]:,} × {shape[1]:,} labels is too large for the rank test. "
                "Prune rare labels, or use mp.uncertainty.cross_validate."
            )
        check_dense("The rank test", (_COPIES, *shape), "Prune rare labels")
        self.fit: Any = replace(study.recipe_for(n_modes), settings=Settings("direct")).solve(joint)
        self._joint, self._n, self._rng = study.table, study.n, rng

    def exceedances(self, rank: int, n_draws: int) -> Iterator[np.ndarray]:
        """Yield, in batches, whether each table has as strong a mode after the first `rank`."""
        (x, y), sigma = self.fit.sides, self.fit.sigma
        left, right = (side.metric[:, None] * side.features[:, :rank] for side in (x, y))
        null = np.maximum(np.outer(x.marginal, y.marginal) + left * sigma[:rank] @ right.T, 0)
        for count in batch_sizes(n_draws, null.size, most=2 * _ENOUGH_HITS):
            tables = multinomial(round(self._n), null, count, self._rng)
            n_stronger = count_modes_above(tables, sigma[rank] * (1 - 1e-9), self.fit.regularize)
            yield (n_stronger > rank) | (sigma[rank] < 1e-7)

    def noise_floor(self) -> float:
        """Return the σ₁ that independent records pass one time in ten."""
        return noise_floor_of(self._joint, self._n, self.fit.regularize, self._rng)


def _p_value(exceeds: np.ndarray, draws: int, enough: int) -> float:
    """Return Besag and Clifford's p-value, which allows for having stopped early."""
    hits = np.flatnonzero(exceeds)
    return enough / (hits[enough - 1] + 1) if len(hits) >= enough else (len(hits) + 1) / (draws + 1)
