"""Measure the error of a closed form: against the posterior, and as the dependence is weakened."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..core.arguments import as_number, as_probability
from ..core.messages import ConvergenceWarning, warn
from ..labels.alphabet import Alphabet
from ..labels.arrays import dataset, labelled
from ..local.results import TOLERANCE
from .diagnostics.comparison import Comparison, Sweep, tabulate
from .diagnostics.convergence import describe_problems
from .likelihood import likelihoods_of
from .part import Part
from .sampling.draws import Draws, DrawsLike


def compare(
    part: Part, idata: DrawsLike, *, prob: float = 0.9, tolerance: float = TOLERANCE
) -> Comparison:
    """Say how far a part's closed form is from its posterior, and whether it is accurate enough.

    Parameters
    ----------
    part : Part
    idata : InferenceData, DataTree or Dataset
        Draws from the part's model, on the data that it was built with. Those of a prior are
        refused. With those of `Part.approximate`, the exact optimum is shown too.
    prob : float
        The mass of the equal-tailed intervals.
    tolerance : float
        The relative gap up to which the closed form counts as accurate.

    Returns
    -------
    Comparison

    Warns
    -----
    ConvergenceWarning
        If the chains have not converged, or an approximation cannot be trusted. The comparison then
        gives no verdict.

    Examples
    --------
    >>> modes = mp.decompose(mp.datasets.caith(), n_modes=2)
    >>> part = mp.models.softmax(modes.f, modes.joint)
    >>> report = mp.models.compare(part, part.sample())  # doctest: +SKIP
    >>> report.serves  # doctest: +SKIP
    False
    """
    _check_part(part)
    prob, tolerance = as_probability("prob", prob), as_number("tolerance", tolerance)
    draws = Draws(idata, part._builder)
    draws.require_posterior("compare")
    quantities = part._canonical(draws)
    part._require_first_records("compare")
    assessment = part._assess(draws, quantities)  # refuses a part that has no closed form
    ending = "than the part was built with, so they cannot be compared with its closed form."
    draws.check_data(part._builder.first_arrays, f"{ending} Build the part again on the new data.")
    is_fed = likelihoods_of(part._builder.model, list(part._builder.variables.values()))
    if not is_fed and hasattr(idata, "posterior") and not hasattr(idata, "observed_data"):
        raise ValueError(
            f"No likelihood depends on {part.name!r}, so these draws are from its prior. Add a "
            "likelihood, and sample again."
        )
    best = part._canonical(Draws(idata.optimum, part._builder)) if hasattr(idata, "optimum") else {}
    table, problems = tabulate(quantities, best, draws, prob)
    if problem := describe_problems(draws, problems):
        warn(f"The {problem}.", ConvergenceWarning)
    if left_out := draws.notes.get("leave_out"):
        caveats = *assessment.caveats, f"The intervals leave out {left_out}."
        assessment = assessment._replace(caveats=caveats)
    return Comparison(part.name, table, assessment, part._size_of_dependence(), tolerance, problem)


def sweep(part: Part, *, scales: ArrayLike | None = None) -> Sweep:
    """Weaken a part's dependence step by step, and measure the gap of its closed form at each.

    Nothing is sampled. For classes, the table moves towards independence as in
    `modalprob.local.scale_dependence`, and the maximum-likelihood fit stands for the posterior. For
    hidden attributes, ε or √ν is scaled, and the groups' exact posteriors are computed.

    Parameters
    ----------
    part : Part
        Any but an effect, a CCA, a softmax with an offset or pooled columns, or an association
        that is sparse, has layers or has cells left out.
    scales : list of float, optional
        Shares of the data's own dependence, above 0 and at most 1. By default, 13 from 1/64 to 1.

    Returns
    -------
    Sweep

    Examples
    --------
    >>> modes = mp.decompose(mp.datasets.caith(), n_modes=2)
    >>> part = mp.models.softmax(modes.f, modes.joint)
    >>> mp.models.sweep(part, scales=[0.25, 1]).to_dataset().gap.values.round(2)
    array([0.05, 0.21])
    """
    _check_part(part)
    scales = np.geomspace(1 / 64, 1, 13) if scales is None else np.ravel(scales)
    steps = np.unique([as_number("scales", scale, positive=True) for scale in scales])
    if len(steps) == 0 or steps[-1] > 1:
        raise ValueError(
            "scales must be one or more fractions of the dependence, above 0 and up to 1; got "
            f"{scales}."
        )
    axes = [Alphabet("scale", pd.Index(steps))]
    gap = labelled([part._gap_at(step) for step in steps], axes, "gap", "relative gap")
    dependence = labelled(steps * part._dependence, axes, "dependence", "size of the dependence")
    return Sweep(part.name, dataset(dependence, gap))


def _check_part(part: object) -> None:
    """Require the result of an adapter."""
    if not isinstance(part, Part):
        raise TypeError(f"part must come from an adapter in mp.models; got {type(part).__name__}.")
