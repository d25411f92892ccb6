"""The dependence of many pairs of series, on plain arrays, in batches that stay in the cache."""

import math
from contextlib import nullcontext

import numpy as np

from modalprob_kernels.levels import MOST_LEVELS
from modalprob_kernels.threads import Part, run, split_evenly

from ...bases.distribution import MOST_DEFAULT_BINS
from ...core.blas import single_threaded_blas
from ...core.options import threads_for
from ..reading.doubts import Doubts, Flag
from ..reading.rules import Rule
from .memory import MemoryDemand, copied_size, plan_batches
from .reader import BatchReader, CellInputs, DistinctSeries
from .worker import CellResults, Job, Worker, count_steps_and_tracks

# The adjustment sorts the p-values of all cells and lags, and holds each of its steps.
_Q_COPIES = 4


def measure(
    lags: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    x_rule: np.ndarray,
    y_rule: np.ndarray,
    x_number: np.ndarray,
    y_number: np.ndarray,
    *others: np.ndarray,
    job: Job,
) -> tuple[np.ndarray, ...]:
    """Reduce the last `n_core_dims` axes of the series. Other axes broadcast, with the rules.

    `others` are the controls, and then any weights. Return the fields of `CellResults`, and then
    the largest standardised σ₁ of the map in each randomisation, which is broadcast over the cells.
    """
    arrays, n_controls = (x, y, *others), len(job.control_rules)
    leads = [array.shape[: array.ndim - job.n_core_dims] for array in arrays]
    shape = np.broadcast_shapes(*leads, x_rule.shape, y_rule.shape, lags.shape)
    core, n_cells = x.shape[len(leads[0]) :], math.prod(shape)
    length = math.prod(core)
    demand = MemoryDemand(
        n_cells,
        # Beside the results there are the flags, `n` once more as integers, and any q-values.
        per_cell=job.n_modes + len(CellResults._fields) + 1 + _Q_COPIES * bool(job.permutations),
        length=length,
        n_copied=sum(copied_size(array, job.n_core_dims) for array in arrays),
        is_weighted=len(others) > n_controls,
        n_permutations=0 if job.permutations is None else len(job.permutations.orders),
        n_steps=core[0] if job.groups is None else int(job.groups.max()) + 1,
        n_controls=n_controls,
        has_curves=any(job.curves),
        has_field_test=job.field is not None,
        has_groups=job.groups is not None,
        n_levels=min(max(_most_levels(x, x_rule), _most_levels(y, y_rule)), length),
    )
    n_visits = n_cells * length * max(demand.n_permutations, 1)
    step, threads = plan_batches(demand, 1 if job.doubts is None else threads_for(n_visits))

    series = [
        DistinctSeries(
            array.reshape(math.prod(lead), length),
            np.broadcast_to(np.arange(math.prod(lead)).reshape(lead), shape),
        )
        for array, lead in zip(arrays, leads, strict=True)
    ]
    control_numbers = np.arange(len(job.names) - n_controls, len(job.names))
    rules = x_rule, y_rule, *np.array(job.control_rules)
    inputs = CellInputs(
        series[: 2 + n_controls],
        [np.broadcast_to(rule, shape) for rule in rules],
        [np.broadcast_to(number, shape) for number in (x_number, y_number, *control_numbers)],
        series[-1] if demand.is_weighted else None,
        np.broadcast_to(lags, shape),
        length // core[0],
        job.names,
        job.curves,
        demand.is_small,
    )
    out = CellResults(
        np.full((n_cells, job.n_modes), np.nan),
        *(np.full(n_cells, np.nan) for _ in CellResults._fields[1:]),
    )
    flags = np.zeros(n_cells, np.uint16)

    n_steps = _count_steps(inputs, job, step, threads) if job.has_blocks else None
    order = None
    if n_steps is not None and (n_steps < core[0]).any():
        step, threads = plan_batches(demand.with_gaps(), threads)
        # Orders are drawn for each number of occupied steps, so the cells are sorted by it.
        order = np.argsort(n_steps, kind="stable")
        inputs = inputs.reordered(order)

    def work(part: Part) -> np.ndarray:
        worker = Worker(inputs, job, step, out, flags)
        for cells in part.batches(step):
            worker.process(cells)
        return worker.extremes

    with single_threaded_blas() if demand.needs_features and threads > 1 else nullcontext():
        extremes = np.max(run(work, split_evenly(n_cells, threads)), axis=0)
    if order is not None:
        for array in (*out, flags):
            array[order] = array.copy()
    # A σ₁ under its own floor misleads nobody, whichever records make it.
    flags[out.sigma[:, 0] <= out.noise_floor + 1e-7] &= ~np.uint16(Flag.RARE_MODE)
    doubts = job.doubts or Doubts()
    n_tested = int(np.count_nonzero(~np.isnan(out.p_value)))
    if n_steps is not None:
        doubts.add_untested(flags, n_steps)
    doubts.controls = [job.names[number] for number in control_numbers]
    doubts.add_flags(flags.reshape(shape), x_number, y_number, job.names, n_tested)
    if job.doubts is None:
        doubts.warn()
    results = (array.reshape(shape + array.shape[1:]) for array in out)
    return *results, np.broadcast_to(extremes, shape + extremes.shape)


def _most_levels(values: np.ndarray, rules: np.ndarray) -> int:
    """Return a bound on the levels of any series. Labels and dates come as codes from 0."""
    most = int(rules.max(initial=MOST_DEFAULT_BINS))
    if np.isin(rules, [Rule.LABELS, Rule.LABELS_BY_DEFAULT, Rule.DATES_BY_DEFAULT]).any():
        return int(min(np.fmax.reduce(values, None, initial=most - 1) + 1, MOST_LEVELS))
    return most


def _count_steps(inputs: CellInputs, job: Job, step: int, threads: int) -> np.ndarray:
    """Return the number of steps at which each cell has a complete pair."""
    n_steps, flags = np.empty(inputs.lags.size, np.int64), np.zeros(inputs.lags.size, np.uint16)

    def work(part: Part) -> None:
        reader = BatchReader(inputs, flags, step, job.column_sides)
        for cells in part.batches(step):
            is_present = ~np.isnan(reader.gather(cells).values[0])
            n_steps[cells] = count_steps_and_tracks(is_present, inputs.stride)[0]

    run(work, split_evenly(len(n_steps), threads))
    return n_steps
