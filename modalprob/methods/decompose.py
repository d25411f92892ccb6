"""The main entry point: records or a table to modes."""

from typing import TypedDict, Unpack, overload

from ..bases.builtin import BasesArgument, BasisArgument, LearnedBasis, as_basis
from ..core.arguments import NumberOrPair, Seed, as_n_modes, as_pair
from ..core.messages import warns_once
from ..core.types import ColumnLike, ColumnOrName, ControlsLike, FieldLike, TableLike
from ..inference.design import Sampling
from ..inputs.features import Dims
from ..inputs.variables import Missing
from ..solvers.solve import Settings, Solver, Tolerance
from ..sums.pruning import Rare
from ..sums.totals import Totals
from .layers.result import Layers
from .pair.joint import Joint
from .pair.result import Modes
from .pair.sources import modes_fit
from .pair.tables import TableRecipe
from .request import Request
from .vectors.entry import fit_vectors, refuse_with_vectors, refuse_without_vectors
from .vectors.result import VectorModes
from .vectors.views import Views, are_vectors


class _SharedOptions(TypedDict, total=False):
    n_modes: int | None
    given: ControlsLike | None
    given_basis: BasesArgument
    missing: Missing
    seed: Seed
    progress: bool | None


class _VectorOptions(_SharedOptions, total=False):
    weights: ColumnOrName | None
    groups: ColumnOrName | None
    block: int | None


class _DecomposeOptions(_SharedOptions, total=False):
    batch: ColumnLike | str | None
    regularize: NumberOrPair
    min_count: NumberOrPair
    rare: Rare
    weights: ColumnLike | None
    x_basis: BasisArgument
    y_basis: BasisArgument
    totals: Totals
    px: ColumnLike | None
    py: ColumnLike | None
    start: Modes | None
    partitions: int | None
    solver: Solver
    tol: Tolerance
    max_iter: int


@overload
def decompose(
    x: Joint | TableLike,
    y: ColumnLike | None = ...,
    *,
    by: None = ...,
    **options: Unpack[_DecomposeOptions],
) -> Modes: ...
@overload
def decompose(
    x: Joint | TableLike,
    y: ColumnLike | None = ...,
    *,
    by: ColumnLike | str,
    **options: Unpack[_DecomposeOptions],
) -> Layers: ...
# A type checker knows of vectors only by these keywords, since it may not know the data's types.
@overload
def decompose(
    x: FieldLike,
    y: FieldLike,
    *,
    dim: Dims = ...,
    x_basis: LearnedBasis,
    y_basis: BasisArgument | LearnedBasis = ...,
    **options: Unpack[_VectorOptions],
) -> VectorModes: ...
@overload
def decompose(
    x: FieldLike,
    y: FieldLike,
    *,
    dim: Dims = ...,
    x_basis: BasisArgument = ...,
    y_basis: LearnedBasis,
    **options: Unpack[_VectorOptions],
) -> VectorModes: ...
@overload
def decompose(
    x: FieldLike,
    y: FieldLike,
    *,
    dim: Dims,
    x_basis: BasisArgument = ...,
    y_basis: BasisArgument = ...,
    **options: Unpack[_VectorOptions],
) -> VectorModes: ...
@warns_once
def decompose(
    x: Joint | TableLike | FieldLike,
    y: FieldLike | None = None,
    *,
    dim: Dims = None,
    n_modes: int | None = None,
    given: ControlsLike | None = None,
    given_basis: BasesArgument = None,
    batch: ColumnLike | str | None = None,
    by: ColumnLike | str | None = None,
    regularize: NumberOrPair = 0.0,
    min_count: NumberOrPair = 0,
    rare: Rare = "drop",
    weights: ColumnOrName | None = None,
    groups: ColumnOrName | None = None,
    block: int | None = None,
    missing: Missing = "drop",
    x_basis: BasisArgument | LearnedBasis = None,
    y_basis: BasisArgument | LearnedBasis = None,
    totals: Totals = "raise",
    px: ColumnLike | None = None,
    py: ColumnLike | None = None,
    start: Modes | None = None,
    partitions: int | None = None,
    solver: Solver = "auto",
    tol: Tolerance = 1e-5,
    max_iter: int = 2000,
    seed: Seed = 0,
    progress: bool | None = None,
) -> Modes | Layers | VectorModes:
    """Find the features that carry the dependence: P(x,y) = P(x)P(y)(1 + Σ σᵢ fᵢ(x) gᵢ(y)).

    For labels this is correspondence analysis, with f and g the standard coordinates. For vectors
    it is a nonlinear canonical correlation analysis.

    Parameters
    ----------
    x : Joint, table, labels or vectors
        Alone: a `Joint`, or anything that `Joint.from_table` reads. With `y`: a label for each
        record, as for `count`, or a vector. That is a frame, a DataArray with `dim`, or any array
        with a row for each record in a call that names a kernel or a network.
    y : labels or vectors, optional
        The second variable of each record.
    dim : str or list of str, optional
        For vectors that are DataArrays or Datasets, the dimensions of the records.
    n_modes : int, optional
        By default, all modes if either variable has at most 100 labels, and otherwise 16. With
        a smooth variable or side information, all modes up to 100. With a vector, up to 16.
    given : values, frame, str or list of str, optional
        Controls to hold fixed, which enter additively. Text names a coordinate, such as
        ``"time.month"``, or a column of an AnnData's ``obs``. For records, the result has the
        partial modes: those of what the controls leave of the features of x and of y. For a table,
        each row has controls, matched by label. They are regressed out of the rows' profiles, as
        by ``Condition`` in vegan, and the columns keep their scale.
    given_basis : dict or basis, optional
        A basis for some controls by name, or one for all. By default ``"dtype"``, except that a
        part of a date which `given` names is categorical. vegan's is ``"linear"``. With
        ``"kernel"``, the controls of records may act jointly, and the fit is one of vectors.
    batch : labels or str, optional
        For a table: each row's batch, matched by label, or the name of a coordinate or a column of
        ``obs``. Each row is then compared with the column margin of its own batch. That removes a
        factor on each column in each batch, as a change of chemistry or of observer gives.
    by : labels or str, optional
        Each record's group or wave, or the name of a coordinate of x or y that holds it. For a
        DataArray of three dimensions, the name of the layers' one. The result is then `Layers`:
        the modes of each, lined up with those of all together.
    regularize : float or (float, float)
        Adds this multiple of the mean marginal to each marginal in the denominator of the CDM,
        which shrinks the features of rare labels. Try 1 on sparse data. σ is then a covariance
        of shrunken features, not a correlation; see `Modes`.
    min_count, rare
        Drop or pool rare labels first. See `Joint.prune`.
    weights, missing
        For records only. See `count`. A vector may have gaps, unless `missing` is ``"raise"``.
    groups : labels, optional
        For vectors: records that are not independent, and so are held out together.
    block : int, optional
        For vectors in a series: its end is held out, after a gap of at least this many steps.
    x_basis, y_basis : {"categorical", "bins", "spline", "linear", "dtype"} or a basis, optional
        What the features may be; see `modalprob.bases`. By default, floats get cubic splines and
        anything else is categorical. Floats that are all whole are taken for labels if they have
        at most 12 levels; with more, a basis must be given. Under ``"dtype"``, all numbers, dates
        and durations get splines. A table takes side information only.
        `regularize` and `min_count` leave a smooth variable alone, and `missing` cannot make a
        category of its NaN. A vector takes ``"kernel"``, which is its default, ``"network"`` or
        ``"linear"``.
    totals : {"raise", "drop", "keep"}
        For a table only. See `Joint.from_table`.
    px, py : DataArray, Series, dict or array, optional
        Marginals known from unpaired data, to stand in the CDM beside the counted joint. The
        features are centred under them, σ can pass 1, and the modes keep no joint. See also
        `Joint.with_marginals`.
    start : Modes, optional
        Earlier modes of the same variables, from which the iterative solvers need fewer steps.
    partitions : int, optional
        For records that Dask holds: keep the table on its workers, in this many ranges of rows,
        instead of fetching it. The modes then keep no joint, and `min_count` can only pool.
    solver : {"auto", "direct", "krylov", "ace"}
        ``"direct"`` is LAPACK's SVD of the dense CDM. ``"krylov"`` and ``"ace"`` touch only the
        non-zero cells. ``"auto"`` takes the first for small tables and the second for large ones.
    tol : float or "sampling"
        The iterative solvers stop when each mode's residual is below ``tol`` times its σ. The
        error of σ is then about the residual squared, over the gap to the nearest other σ.
        ``"sampling"`` holds only the modes that are clear of the noise to the default. For the
        rest it stops once σ is well within its sampling error, and `Modes.rough` marks
        them. That saves about half of the steps where the last modes lie in a flat spectrum.
    max_iter : int
        The most power steps to take.
    seed : int or Generator
        For the iterative solvers' starting features, and for all that a vector's fit draws.
    progress : bool, optional
        Whether to show a progress bar once a fit has taken two seconds. See `set_options`.

    Returns
    -------
    Modes, Layers or VectorModes

    Warns
    -----
    ConvergenceWarning
        If `max_iter` steps do not reach `tol`.
    DataWarning
        If the input is doubtful: labels with few records each, most records dropped, totals, or an
        empty row or column. One warning gives all findings of a call.
    DegenerateModesWarning
        If the top modes are dominated by a few rare labels, or by unconnected groups.

    References
    ----------
    Huang, Makur, Wornell and Zheng, *On Universal Features for High-Dimensional Learning and
    Inference*, arXiv:1911.09105, sections II and VI.

    Examples
    --------
    >>> modes = mp.decompose(mp.datasets.caith())
    >>> modes.sigma.values.round(4)
    array([0.4464, 0.1735, 0.0293])
    >>> modes.f.sel(mode=1).round(2).to_series().to_dict()
    {'blue': -0.9, 'light': -0.99, 'medium': 0.08, 'dark': 1.57}
    """
    settings = Settings(solver, tol, max_iter, seed, progress)
    if y is not None and are_vectors([x, y], bases := (x_basis, y_basis, given_basis), dim):
        refuse_with_vectors(batch=batch, by=by, px=px, py=py, start=start, partitions=partitions)
        refuse_with_vectors(
            regularize=any(as_pair("regularize", regularize)),
            min_count=any(as_pair("min_count", min_count)),
            totals=totals != "raise",
        )
        views = Views.of_pair(x, y, bases, dim, given)
        sampling = Sampling(weights, groups, block=block)
        return VectorModes(fit_vectors(views, sampling, missing, as_n_modes(n_modes), settings))
    refuse_without_vectors(dim=dim, groups=groups, block=block)
    request = Request(
        bases=(as_basis("x_basis", x_basis), as_basis("y_basis", y_basis)),
        given=given,
        given_basis=given_basis,
        batch=batch,
        by=by,
        regularize=regularize,
        min_count=min_count,
        rare=rare,
        weights=weights,
        missing=missing,
        totals=totals,
        px=px,
        py=py,
        start=None if start is None else modes_fit(start, "start"),
        partitions=partitions,
    )
    options = TableRecipe(
        n_modes=as_n_modes(n_modes),
        settings=settings,
        regularize=as_pair("regularize", regularize),
    )
    request.check(x, y)
    fit = request.fit_table(options, x) if y is None else request.fit_records(options, x, y)
    if by is not None:
        return Layers(fit)
    is_unchanged = fit.recipe is options and not any(request.min_counts)
    return Modes(fit, x if isinstance(x, Joint) and is_unchanged else None)
