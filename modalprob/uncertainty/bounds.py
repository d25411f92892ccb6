"""The paper's guarantees on the sample complexity, beside what simulation says.

They are for the quasi-CDM, with p₀ the least marginal and d = |X| + |Y|. The errors are those of
"sigma", Σ|σ̂ᵢ − σᵢ|; of "features", the loss μ; and of "information", ½|Σσ̂ᵢ² − Σσᵢ²|.
"""

from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ..core.arguments import Seed, as_generator, as_integer, as_number, as_probability, check_choice
from ..core.arrays import batch_counts, ratio
from ..core.options import check_dense
from ..inference.resampling import multinomial
from ..labels.alphabet import Alphabet, mode_axis
from ..labels.arrays import dataset, labelled, scalar
from ..local.types import JointLike
from ..methods.pair.batched import decompose_all, tables_per_batch
from ..methods.pair.fit import ModesFit
from ..methods.pair.sources import as_crosstab, as_free_crosstab, as_plain_fit
from ..methods.pair.tables import TableRecipe, count_table_modes
from ..solvers.solve import Settings
from ..sums.cdm import Cdm
from ..sums.crosstab import Crosstab
from ..sums.table import Table
from .floors import read_regularize

Error = Literal["sigma", "features", "information"]

_MOST_SIMULATED_CELLS = 10_000
_MOST_RECORDS = 1e17


class _Tail(NamedTuple):
    """P(error ≥ δ) ≤ factor × exp(−rate δ² n), for δ up to `max_delta`."""

    factor: float
    rate: float
    max_delta: float


def tail_bound(
    joint: JointLike,
    *,
    delta: float,
    n: float,
    n_modes: int = 1,
    of: Error = "sigma",
    inequality: Literal["vector", "matrix"] | None = None,
) -> xr.Dataset:
    """Bound the chance that the error of k modes from n records is δ or more.

    These are Propositions 43, 47, 49 and 50, and Corollary 46. They are very loose.

    Parameters
    ----------
    joint : Joint, Modes or table
        Only its marginals matter.
    delta, n : float
    n_modes : int
    of : {"sigma", "features", "information"}
        The error: Σ|σ̂ᵢ − σᵢ|, the ``loss`` of `feature_quality`, or ½|Σσ̂ᵢ² − Σσᵢ²|.
    inequality : {"vector", "matrix"}, optional
        Which of Bernstein's to use. By default each whose range holds δ.

    Returns
    -------
    Dataset
        The least bound as ``probability``; and over ``inequality``, each ``bound`` (NaN out of its
        range) and its ``max_delta``.

    Examples
    --------
    >>> bound = mp.uncertainty.tail_bound(mp.datasets.caith(), delta=0.1, n=100_000)
    >>> round(bound.probability.item(), 3)
    0.038
    """
    tails = _tails(_read_table(joint, n_modes), n_modes, of, delta, inequality)
    n = as_number("n", n, positive=True)
    bounds = [
        min(t.factor * np.exp(-t.rate * delta**2 * n), 1) if delta <= t.max_delta else np.nan
        for t in tails.values()
    ]
    axes = [Alphabet("inequality", pd.Index(list(tails)))]
    return dataset(
        scalar(np.nanmin(bounds), "probability", "bound on the chance of an error of δ"),
        labelled(bounds, axes, "bound", "bound on the chance of an error of δ"),
        labelled([t.max_delta for t in tails.values()], axes, "max_delta", "largest valid δ"),
    )


def mean_square_bound(
    joint: JointLike, *, n: float, n_modes: int = 1, of: Literal["sigma", "features"] = "sigma"
) -> float:
    """Bound the mean square error of k modes from n records (Corollaries 44 and 48).

    Parameters
    ----------
    joint, n, n_modes
        As for `tail_bound`. An n outside the bound's range is an error.
    of : {"sigma", "features"}
        The error, as for `tail_bound`.

    Returns
    -------
    float

    Examples
    --------
    >>> round(mp.uncertainty.mean_square_bound(mp.datasets.caith(), n=1e8), 4)
    0.0032
    """
    check_choice("of", of, ("sigma", "features"))
    table, n, k = _read_table(joint, n_modes), as_number("n", n, positive=True), n_modes
    least, d = _least_marginal(table), sum(table.shape)
    if of == "sigma":
        if n < max(16 * np.log(4 * k * n), 1):
            raise ValueError(f"The bound holds for n ≥ 16 log(4kn), but n={n:g} is smaller.")
        return float((6 * k + 8 * k * np.log(n * k)) / (least**2 * n))
    if not 0 <= np.log(least * n * d / 64) <= least * n / 4:
        raise ValueError(
            f"The bound holds for 0 ≤ log(p₀nd / 64) ≤ p₀n / 4, where the least marginal p₀ is "
            f"{least:.3g} and d is {d}. It takes more records than n={n:g}."
        )
    return float(64 * k**2 * (np.log(least * n * d) - 3) / (least * n))


def deviation_exponent(modes: JointLike, *, relative_error: float) -> xr.DataArray:
    """Return γ²σ² / 2Var(fg), the exponent with which errors of a share γ in σ die out (Lemma 52).

    The chance that the mean of fᵢgᵢ over n records is that far from σᵢ is about exp(−n × this).

    Parameters
    ----------
    modes : Modes, Joint or table
    relative_error : float
        γ, which should be small.

    Returns
    -------
    DataArray
        Over ``mode``.

    Examples
    --------
    >>> modes = mp.decompose(mp.datasets.caith(), n_modes=2)
    >>> mp.uncertainty.deviation_exponent(modes, relative_error=0.1).values.round(5)
    array([0.00098, 0.00015])
    """
    fit, gamma = as_plain_fit(modes, "The exponent"), as_number("relative_error", relative_error)
    table = fit.require_joint("The exponent").table
    f, g = (side.features**2 for side in fit.sides)
    variance = np.sum(f * (table.to_scipy() @ g), axis=0) / table.total - fit.sigma**2
    exponent = ratio((gamma * fit.sigma) ** 2 / 2, variance * (variance > 1e-14), np.inf)
    return labelled(exponent, [mode_axis(fit.n_modes)], "exponent", "error exponent", "nat")


def sample_size(
    joint: JointLike,
    *,
    delta: float,
    prob: float = 0.95,
    n_modes: int = 1,
    of: Error = "sigma",
    draws: int = 1000,
    seed: Seed = 0,
) -> xr.Dataset:
    """Say how many records keep the error of k modes below δ.

    Parameters
    ----------
    joint : Joint, Modes or table
        What the truth is taken to be, such as a pilot study.
    delta, n_modes, of
        As for `tail_bound`.
    prob : float
    draws : int
        The tables to simulate at each size that is tried.
    seed : int or Generator

    Returns
    -------
    Dataset
        ``guaranteed`` is enough for any table with these marginals, if they are known.
        ``simulated`` is enough for this table and `modalprob.decompose`, with the `regularize` of
        any modes given, to about a tenth; it is NaN past 10,000 cells.

    Examples
    --------
    >>> size = mp.uncertainty.sample_size(mp.datasets.caith(), delta=0.05)
    >>> round(size.guaranteed.item(), -4), round(size.simulated.item(), -3)
    (380000.0, 1000.0)
    """
    regularize, rng = read_regularize(None, joint), as_generator(seed)
    crosstab = as_free_crosstab(joint, "The sample size").without_empty_labels()
    table = _read_table(crosstab, n_modes)
    risk = 1 - as_probability("prob", prob)
    if as_integer("draws", draws) * risk < 5:
        raise ValueError(f"prob={prob:g} needs at least {5 / risk:.0f} draws. Raise draws=.")
    tails = [t for t in _tails(table, n_modes, of, delta, None).values() if delta <= t.max_delta]
    guaranteed = np.ceil(min(np.log(t.factor / risk) / (t.rate * delta**2) for t in tails))

    low, high = 1.0, min(guaranteed, _MOST_RECORDS)
    if table.shape[0] * table.shape[1] > _MOST_SIMULATED_CELLS:
        high = np.nan
    else:
        check_dense("The simulation", (6, draws), "Take fewer draws")
        recipe = TableRecipe(n_modes=n_modes, settings=Settings("direct"), regularize=regularize)
        truth = recipe.solve(crosstab)
    while high > 1.03 * low + 1:
        middle = round(np.sqrt(low * high) + 0.5)
        errors = _simulate_errors(truth, middle, draws, rng)[of]
        is_enough = np.mean(errors >= delta) <= risk
        low, high = (low, middle) if is_enough else (middle, high)
    return dataset(
        scalar(guaranteed, "guaranteed", "records that the bound needs"),
        scalar(float(high), "simulated", "records that simulation needs"),
    )


def _simulate_errors(
    fit: ModesFit, n: int, draws: int, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Return each error of the estimate of a fit's modes, from tables of n records."""
    cdm = Cdm(fit.require_joint("The simulation").table, fit.regularize)
    matrix, qx, p = cdm.to_dense(), cdm.metrics[0], cdm.table.to_dense()
    truth, k, parts = fit.sigma, fit.n_modes, []
    for count in batch_counts(draws, tables_per_batch(p.size)):
        tables = multinomial(n, p, count, rng)
        sigma, f, *_ = decompose_all(tables, k, cdm.regularize, 10 * draws)  # n is searched for
        vectors = np.sqrt(qx)[:, None] * (f - (qx @ f)[:, None] / qx.sum())
        axes, sizes, _ = np.linalg.svd(vectors, full_matrices=False)
        captured = np.sum((axes.mT @ matrix) ** 2 * (sizes > 1e-9)[..., None], axis=(1, 2))
        information_error = abs(np.sum(sigma**2, 1) - truth @ truth) / 2
        parts.append([np.abs(sigma - truth).sum(1), truth @ truth - captured, information_error])
    return dict(zip(("sigma", "features", "information"), np.hstack(parts), strict=True))


def _read_table(joint: JointLike | Crosstab, n_modes: int) -> Table:
    crosstab = as_crosstab(joint, "The bound")
    count_table_modes(crosstab, as_integer("n_modes", n_modes))
    return crosstab.table.without_empty_labels()


def _least_marginal(table: Table) -> float:
    return float(min(margin.min() for margin in table.margins) / table.total)


def _tails(
    table: Table, k: int, of: Error, delta: float, inequality: str | None
) -> dict[str, _Tail]:
    check_choice("of", of, ("sigma", "features", "information"))
    p, d, reach, factor = _least_marginal(table), sum(table.shape), np.sqrt(k / 2), np.exp(0.25)
    if of == "information":
        tails = {"vector": _Tail(factor, p**4 / (8 * k), reach / p**2)}
    else:
        c = 4 if of == "features" else 1  # the features' error obeys σ's bounds at δ / 4
        tails = {"vector": _Tail(factor, p**2 / (8 * c**2 * k), c * reach / p)}
        tails["matrix"] = _Tail(d, p / (4 * c**2 * k**2), c * k)
    check_choice("inequality", inequality, (None, *tails))
    tails = tails if inequality is None else {inequality: tails[inequality]}
    most = max(tail.max_delta for tail in tails.values())
    if as_number("delta", delta, positive=True) > most:
        raise ValueError(
            f"The bound holds for delta up to {most:.4g}, beyond which Bernstein's inequality is "
            f"no longer of this form; got {delta:g}."
        )
    return tails
