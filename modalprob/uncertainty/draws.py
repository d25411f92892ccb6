"""Draws of the modes, from the Dirichlet posterior and from the bootstrap."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

import numpy as np
import xarray as xr

from ..core.arguments import NumberOrPair, Seed, as_generator, as_integer, as_number
from ..core.messages import plural, warns_once
from ..core.options import check_dense
from ..core.progress import Progress
from ..inference.bootstrap import resample_fit
from ..inference.design import FEW_UNITS, Design, Sampling
from ..inference.labelling import Correction, Noise, label_draws, recentred
from ..inference.replay import Drawn
from ..inference.study import Study, read_study, sample_size_of
from ..inputs.sample import SampleSize
from ..inputs.variables import Missing
from ..methods.additive.inference import bootstrap_additive, read_additive_study
from ..methods.additive.result import ACE
from ..methods.cca.fit import CCAFit
from ..methods.layers.tools import for_each_layer, in_pooled_order
from ..methods.pair.batched import Replicates, batch_sizes, blas_for_batches, decompose_all
from ..methods.pair.fit import ModesFit
from ..methods.pair.sources import as_free_crosstab, fit_behind, modes_fit
from ..methods.pair.tables import TableRecipe, count_table_modes
from ..methods.pair.units import TableUnits
from ..methods.result import Result
from ..solvers.solve import Settings
from ..sums.crosstab import Crosstab
from .floors import is_sparse, noise_floor_of

# Past this many cells a table is never made dense.
_MOST_DENSE_CELLS = 40_000
_FEWEST_RECORDS_PER_CELL = 3
# Modes after the kept ones that are followed too, since a tie may reach into them.
_SPARE_MODES = 3
_DEFAULT_MODES = 2


@warns_once
@for_each_layer
@in_pooled_order
def posterior(
    joint: Any,
    *,
    n_modes: int | None = None,
    draws: int = 1000,
    prior: float | None = None,
    n: SampleSize = None,
    debias: bool = True,
    seed: Seed = 0,
) -> xr.Dataset:
    """Draw tables from the conjugate Dirichlet posterior, and return their modes.

    Parameters
    ----------
    joint : Joint, Modes, Layers or table
    n_modes : int, optional
        By default, as many modes as were given, or else two.
    draws : int
    prior : float, optional
        The prior count of each cell. By default there is one record for each cell, shared out as
        PxPy. A prior that holds over a third as many records as the data is refused.
    n : float or "effective", optional
        The sample size, which a table of weights or probabilities needs.
    debias : bool
        Whether to centre the draws of σ and information on a bias-corrected estimate. Noise
        inflates both in the data and again in each draw, so plain quantiles lie too high.
        Correcting also undoes the prior's pull.
    seed : int or Generator

    Returns
    -------
    Dataset
        ``sigma``, ``f``, ``g`` and ``information`` over ``chain`` (just one) and ``draw``, which
        ArviZ reads. Features have the signs of `modalprob.decompose`, and tied ones are rotated
        towards its features. ``attrs`` has the ``noise_floor``, and for each mode its plain
        ``estimate`` of σ, whether it is ``tied``, and whether its interval is ``reliable``.

    Warns
    -----
    ApproximationWarning
        If a mode is tied with another within the noise, is under twice the noise floor, or rests on
        very rare labels; and if the table is too sparse for its information to be estimated.

    Examples
    --------
    >>> draws = mp.posterior(mp.datasets.caith(), n_modes=2)
    >>> mp.uncertainty.intervals(draws).sigma.sel(mode=1).values.round(2)
    array([0.43, 0.47])
    """
    table = _plain_table(joint)
    if n_modes is None and fit_behind(joint):
        n_modes = joint.n_modes
    size, rng = sample_size_of(table, n), as_generator(seed)
    n_cells = int(np.prod([len(symbols) for symbols in table.table.support]))
    strength = n_cells * (1 if prior is None else as_number("prior", prior, positive=True))
    if size < _FEWEST_RECORDS_PER_CELL * max(strength, n_cells / 3):
        raise ValueError(
            f"The table has {size:,.0f} records in {n_cells:,} cells, which is too few: a "
            f"prior of {strength:,.0f} records, or the empty cells, would swamp them. Use "
            "mp.bootstrap, or pool rare labels."
        )
    modes, k = _estimate(table, n_modes, draws, (0.0, 0.0))
    check_dense("The posterior", (8, n_cells), "Use mp.bootstrap")
    p = table.table.without_empty_symbols().to_dense() / table.total
    shares = np.outer(p.sum(axis=1), p.sum(axis=0)) if prior is None else 1 / n_cells
    alpha = size * p + strength * shares
    found = _decompose_dense(modes, draws, lambda m: rng.standard_gamma(alpha, (m, *p.shape)))
    centre = decompose_all(alpha[None], modes.n_modes, (0.0, 0.0))
    correction = (centre.sigma[0], centre.information[0], 1 + strength / size) if debias else None
    floor = noise_floor_of(table, size, (0.0, 0.0), rng)
    return _label_table(found, modes, k, Noise(size, floor), correction, "posterior")


def _plain_table(source: Any) -> Crosstab:
    """Return the table of a fit that has no basis or penalty, or point to the bootstrap."""
    if not isinstance(source, Result):
        return as_free_crosstab(source, "The posterior")
    try:
        table = as_free_crosstab(source, "The posterior")
        modes_fit(source).require_unregularised("The posterior")
    except (TypeError, ValueError) as error:
        raise type(error)(f"{error} For the fit as it is, use mp.bootstrap.") from None
    return table


@warns_once
@for_each_layer
@in_pooled_order
def bootstrap(
    x: Any,
    y: Any = None,
    *,
    n_modes: int | None = None,
    draws: int = 1000,
    regularize: NumberOrPair | None = None,
    groups: Any = None,
    strata: Any = None,
    weights: Any = None,
    block: int | None = None,
    data: Any = None,
    n: SampleSize = None,
    missing: Missing = "drop",
    debias: bool = True,
    seed: Seed = 0,
    progress: bool | None = None,
) -> xr.Dataset:
    """Resample the records, and replay the fit on each resample.

    Parameters
    ----------
    x, y : Modes, Layers, CCA, ManyModes, ACE, Joint or table; or values for each record
        A fit keeps its bases, penalty and marginals. A large sparse table stays sparse. Layers are
        resampled one by one, and their draws are joined along their dimension.
    n_modes, draws, debias, seed
        As for `posterior`.
    regularize : float or (float, float), optional
        As for `modalprob.decompose`; by default that of the modes given, or else 0.
    groups : labels, optional
        Each record's cluster, such as its respondent or school. Whole groups are resampled.
    strata : labels, optional
        Each record's stratum. Resampling stays inside strata, and so do the groups' labels.
    weights : array-like, optional
        Survey weights, which stay with their records, and whose scale does not matter. For counts
        of repeats, pass a table. A fit that was made without weights is made again with these.
    block : int, optional
        For a series: runs of at least this many consecutive steps are resampled whole. It should
        be several times as long as the series' memory. If the records are labelled by time, each
        distinct time is a step.
    data : frame, (x, y) or table, optional
        The records of a fit that does not have them, as after `modalprob.load` or on Dask. With a
        frame, `groups`, `strata` and `weights` may be the names of its columns. An additive fit
        takes a frame that has its target, or (predictors, target), in memory.
    n : float or "effective", optional
        The sample size, which a table of weights or probabilities needs.
    missing : {"drop", "raise", "category"}
        For x and y; see `modalprob.count`.
    progress : bool, optional
        Whether to show a progress bar once a run has taken two seconds.

    Returns
    -------
    Dataset
        As from `posterior`. A label that a draw lacks has f = 0 there, and only a plain table has
        ``information``. A CCA also has ``x_patterns`` and ``y_patterns``. Many variables have
        ``inertia``, and the features of each variable as ``f_<name>``. An additive fit has
        ``sigma``, ``importance``, ``gaps``, each term as ``f_<name>``, and the target's ``g``.

    Warns
    -----
    ApproximationWarning
        As `posterior` does; if there are few groups or blocks; and if a CCA has more features than
        samples, or is of autocorrelated series in memory, but no `block` or `groups` is given.

    Examples
    --------
    >>> draws = mp.bootstrap(mp.datasets.caith(), n_modes=2, draws=200)
    >>> draws.f.dims
    ('chain', 'draw', 'eye', 'mode')
    >>> draws.sigma.std("draw").values.round(2)
    array([[0.01, 0.01]])
    """
    sampling = Sampling(weights, groups, strata, block)
    draws, rng = as_integer("draws", draws, least=2), as_generator(seed)
    if isinstance(x, ACE):
        unused = {"y": y, "regularize": regularize, "n": n}
        additive = read_additive_study("The bootstrap", x, sampling, data, n_modes, **unused)
        with Progress("modalprob bootstrap", None, progress) as bar:
            return bootstrap_additive(additive, draws, debias, rng, bar)
    study = read_study("The bootstrap", x, y, sampling, data=data, n=n, missing=missing)
    study = study.regularised(regularize)
    n_modes = study.fitted_modes if n_modes is None else as_integer("n_modes", n_modes)
    with Progress("modalprob bootstrap", None, progress) as bar:
        resample = _bootstrap_table if study.is_table else _bootstrap_fit
        return resample(study, n_modes, draws, debias, rng, bar).assign_attrs(study.attrs)


def _bootstrap_table(
    study: Study,
    n_modes: int | None,
    draws: int,
    debias: bool,
    rng: np.random.Generator,
    progress: Progress,
) -> xr.Dataset:
    units, amounts = TableUnits.of(study, rng), cast(TableRecipe, study.recipe).regularize
    modes, k = _estimate(units.joint, n_modes, draws, amounts)
    table = units.joint.table.without_empty_symbols()
    n_cells = table.shape[0] * table.shape[1]
    if n_cells <= _MOST_DENSE_CELLS:
        places = np.ravel_multi_index(table.cells()[:2], table.shape)

        def tables(count: int) -> np.ndarray:
            dense = np.zeros((count, n_cells))
            dense[:, places] = units.resample(count, rng)
            return dense.reshape(count, *table.shape)

        found = _decompose_dense(modes, draws, tables, len(units.design))
    else:
        found = _decompose_sparse(modes, draws, units, rng, progress)

    size = units.effective_size(rng)
    floor = noise_floor_of(units.joint, units.n, amounts, rng) * np.sqrt(units.n / size)
    correction = (modes.sigma, table.mutual_information(), 1.0) if debias else None
    noise = Noise(size, floor, _doubts(study, units.design, modes))
    return _label_table(found, modes, k, noise, correction, "bootstrap")


def _bootstrap_fit(
    study: Study,
    n_modes: int | None,
    draws: int,
    debias: bool,
    rng: np.random.Generator,
    progress: Progress,
) -> xr.Dataset:
    fit = study.fit((n_modes or _DEFAULT_MODES) + _SPARE_MODES)
    k = min(_DEFAULT_MODES, fit.n_modes) if n_modes is None else study.require_modes(n_modes, fit)
    found, design, floor = resample_fit(study, fit, draws, rng, progress)
    noise = Noise(study.n, floor, _doubts(study, design, fit))
    correction = Correction(fit.sigma, is_by_fisher=True) if debias else None
    return label_draws(found, fit, k, noise, correction, "bootstrap")


def _doubts(study: Study, design: Design, fit: Any) -> list[str]:
    """Say what is wrong with the design, for all modes alike."""
    reasons = [study.unheeded_memory(fit)]
    if design.kind != "record" and design.degrees_of_freedom < FEW_UNITS:
        reasons.append(f"{plural(design.n_filled, design.kind)} are too few to resample")
    if isinstance(fit, CCAFit) and sum(fit.pair.cross.shape) >= round(fit.total):
        reasons.append("there are more features than samples, which makes them too short")
    return [f"any mode, since {reason}" for reason in reasons if reason]


def _estimate(
    joint: Crosstab, n_modes: int | None, draws: int, regularize: tuple[float, float]
) -> tuple[ModesFit, int]:
    """Return the observed table's modes, with a few to spare, and the number asked for."""
    most = joint.table.most_modes
    n_modes = min(_DEFAULT_MODES, max(most, 1)) if n_modes is None else n_modes
    k = count_table_modes(joint, as_integer("n_modes", n_modes))
    followed = min(k + _SPARE_MODES, most)
    # The features are held twice: as they are found, and once they are aligned.
    shape = 2, as_integer("draws", draws, least=2), sum(joint.table.shape), followed
    check_dense("The draws", shape, "Take fewer draws or modes, or prune rare labels")
    return TableRecipe(n_modes=followed, regularize=regularize).solve(joint), k


def _zero_replicates(modes: ModesFit, draws: int) -> Replicates:
    f, g = (np.zeros((draws, *side.features.shape)) for side in modes.sides)
    return Replicates(np.zeros((draws, modes.n_modes)), f, g, np.zeros(draws))


def _decompose_dense(
    modes: ModesFit, draws: int, tables: Callable[[int], np.ndarray], work: int = 0
) -> Replicates:
    x, y = (np.flatnonzero(side.marginal) for side in modes.sides)
    counts = batch_sizes(draws, max(len(x) * len(y), work // 16))
    with blas_for_batches((len(x), len(y))):
        batches = [decompose_all(tables(n), modes.n_modes, modes.regularize, draws) for n in counts]
    found = Replicates(*map(np.concatenate, zip(*batches, strict=True)))
    if (len(x), len(y)) == tuple(map(len, modes.alphabets)):
        return found
    padded = _zero_replicates(modes, draws)  # labels without records keep f = 0
    padded.f[:, x], padded.g[:, y] = found.f, found.g
    return found._replace(f=padded.f, g=padded.g)


def _decompose_sparse(
    modes: ModesFit, draws: int, units: TableUnits, rng: np.random.Generator, progress: Progress
) -> Replicates:
    # The error of σ is about the square of the tolerance, far below its spread.
    found, settings = _zero_replicates(modes, draws), Settings(tol=1e-3, seed=rng, progress=False)
    recipe = cast(TableRecipe, replace(modes.recipe, settings=settings, allows_fewer_modes=True))
    for i in range(draws):
        joint = units.with_cells(units.resample(1, rng)[0])
        if joint.table.most_modes > 0:
            fit = recipe.solve(joint, start=modes)
            found.sigma[i, : (k := fit.n_modes)] = fit.sigma
            found.information[i] = joint.table.mutual_information()
            found.f[i, :, :k], found.g[i, :, :k] = (side.features for side in fit.sides)
        progress.step()
    return found


def _label_table(
    found: Replicates,
    modes: ModesFit,
    k: int,
    noise: Noise,
    correction: tuple[np.ndarray, float, float] | None,
    method: str,
) -> xr.Dataset:
    """`correction` has the σ and information that the draws scatter about, and their dilution."""
    table = modes.require_joint("Resampling").table.without_empty_symbols()
    estimate, information, of_sigma = table.mutual_information(), found.information, None
    # On a sparse table the information's bias is not one that resampling can measure.
    is_biased = bool(abs(information.mean() - estimate) > 2 * information.std())
    if correction is not None:
        sigma_centre, information_centre, dilution = correction
        of_sigma = Correction(sigma_centre, dilution**0.5)
        information = recentred(information, estimate, information_centre, dilution**1.5).clip(0)
    judged = information, is_biased and is_sparse(table, noise.n)
    drawn = Drawn(found.sigma, [found.f, found.g])
    return label_draws(drawn, modes, k, noise, of_sigma, method, judged)
