"""Draws of the modes, from the Dirichlet posterior and from the bootstrap."""

from typing import Any

import xarray as xr

from ..core.arguments import NumberOrPair, Seed, as_generator, as_integer, as_n_modes, x_or_joint
from ..core.messages import warns_once
from ..core.progress import Progress
from ..core.types import ColumnLike, ColumnOrName, RecordsLike
from ..inference.design import Lonely, Sampling
from ..inference.resampling import DrawOptions
from ..inference.study import sample_size_of
from ..inputs.sample import SampleSize
from ..inputs.variables import Missing
from ..methods.layers.tools import for_each_layer, in_pooled_order
from ..methods.pair.dispersion import check_dispersion
from ..methods.pair.joint import Joint
from ..methods.pair.sources import as_free_crosstab, fit_behind, modes_fit
from ..methods.pair.table_draws import draw_posterior
from ..methods.result import Result
from ..sums.crosstab import Crosstab
from .studies import Subject, read_inference


@warns_once
@for_each_layer
@in_pooled_order
def posterior(
    joint: Subject | None = None,
    *,
    x: Subject | None = None,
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
    x : Joint, Modes, Layers or table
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
    joint
        Another name for `x`.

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
        If a mode is tied with another within the noise, is close to the noise floor, or rests on
        very rare labels; and if the table is too sparse for its information to be estimated.

    Examples
    --------
    >>> draws = mp.posterior(mp.datasets.caith(), n_modes=2)
    >>> mp.uncertainty.intervals(draws).sigma.sel(mode=1).values.round(2)
    array([0.43, 0.47])
    """
    table = _plain_table(x := x_or_joint(x, joint))
    if n_modes is None and fit_behind(x):
        n_modes = x.n_modes
    size, rng = sample_size_of(table.sample, table.total, n), as_generator(seed)
    found = draw_posterior(table, size, prior, DrawOptions(n_modes, draws, debias, rng))
    check_dispersion(table, size)
    return found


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
    x: Subject,
    y: ColumnLike | None = None,
    *,
    n_modes: int | None = None,
    draws: int = 1000,
    regularize: NumberOrPair | None = None,
    groups: ColumnOrName | None = None,
    strata: ColumnOrName | None = None,
    weights: ColumnOrName | None = None,
    block: int | None = None,
    lonely: Lonely = "raise",
    data: RecordsLike | Joint | None = None,
    n: SampleSize = None,
    missing: Missing = "drop",
    debias: bool = True,
    seed: Seed = 0,
    progress: bool | None = None,
) -> xr.Dataset:
    """Resample the records, and replay the fit on each resample.

    The features of vectors are not learned again. Their held-out records are resampled, so
    ``sigma`` is the correlation of these very features, which is at most the true σ.

    Parameters
    ----------
    x, y : Modes, Layers, CCA, ManyModes, ACE, VectorModes, ViewModes, Joint, table or records
        A fit keeps its bases, penalty and marginals. A large sparse table stays sparse. Layers are
        resampled one by one, and their draws are joined along their dimension.
    n_modes, draws, debias, seed
        As for `posterior`.
    regularize : float or (float, float), optional
        As for `modalprob.decompose`; by default that of the modes given, or else 0.
    groups : labels, optional
        Each record's cluster, such as its respondent or school. Whole groups are resampled.
        For a table whose rows are samples, such as sites or cells: the name of their dimension, or
        else each row's cluster. That is the default for a fit with `given` or `batch` of rows.
    strata : labels, optional
        Each record's stratum. Resampling stays inside strata, and so do the groups' labels.
    weights : array-like, optional
        Survey weights, which stay with their records, and whose scale does not matter. For counts
        of repeats, pass a table. A fit that was made without weights is made again with these.
    block : int, optional
        For a series: runs of at least this many consecutive steps are resampled whole. It should
        be several times as long as the series' memory. If the records are labelled by time, each
        distinct time is a step.
    lonely : {"raise", "adjust", "certainty"}
        What to do with a stratum that has only one group, as ``survey.lonely.psu`` says in R.
        "adjust" compares that group with the mean of all, which errs on the safe side. With
        "certainty" it adds no variance.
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
        As `posterior` and `rank_test` do, and if a CCA has more features than samples.

    Examples
    --------
    >>> draws = mp.bootstrap(mp.datasets.caith(), n_modes=2, draws=200)
    >>> draws.f.dims
    ('chain', 'draw', 'eye', 'mode')
    >>> draws.sigma.std("draw").values.round(2)
    array([[0.01, 0.01]])
    """
    sampling = Sampling(weights, groups, strata, block, lonely)
    draws, rng = as_integer("draws", draws, least=2), as_generator(seed)
    options: Any = {"data": data, "n": n, "missing": missing, "seed": seed}
    inference = read_inference("The bootstrap", x, y, sampling, **options)
    inference, study = inference.regularised(regularize), inference.study
    n_modes = as_n_modes(n_modes) or (study.fitted and study.fitted.n_modes)
    with Progress("modalprob bootstrap", None, progress) as bar:
        found = inference.bootstrap(DrawOptions(n_modes, draws, debias, rng, bar))
    inference.check_design()
    return found.assign_attrs(study.attrs)
