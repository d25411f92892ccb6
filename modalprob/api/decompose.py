"""The main entry point: records or a table to modes."""

from typing import Any

from ..bases.builtin import Basis, SideInformation, as_basis
from ..core.arguments import NumberOrPair, Seed, as_integer, as_pair
from ..core.lazy import is_chunked
from ..fit import marginals as quasi
from ..fit import restricted
from ..fit.degeneracy import warn_if_degenerate
from ..fit.tables import fit_joint, fit_partitioned, settle_n_modes
from ..inputs.records import ChunkedRecords, Records, read_or_survey
from ..inputs.sample import Sample
from ..inputs.variables import Missing
from ..labels.alphabet import numbered
from ..results.joint import Joint
from ..results.modes import Modes
from ..solvers.solve import Settings, Solver
from ..sums.pruning import Rare, read_pruning
from ..sums.table import Table
from ..sums.totals import Totals
from .count import count_records


def decompose(
    x: Any,
    y: Any = None,
    *,
    n_modes: int | None = None,
    regularize: NumberOrPair = 0.0,
    min_count: NumberOrPair = 0,
    rare: Rare = "drop",
    weights: Any = None,
    missing: Missing = "drop",
    x_basis: Basis = None,
    y_basis: Basis = None,
    totals: Totals = "raise",
    px: Any = None,
    py: Any = None,
    start: Modes | None = None,
    partitions: int | None = None,
    solver: Solver = "auto",
    tol: float = 1e-5,
    max_iter: int = 2000,
    seed: Seed = 0,
    progress: bool | None = None,
) -> Modes:
    """Find the features that carry the dependence: P(x,y) = P(x)P(y)(1 + Σ σᵢ fᵢ(x) gᵢ(y)).

    This is correspondence analysis, with f and g the standard coordinates.

    Parameters
    ----------
    x : Joint, table or labels
        Alone: a `Joint`, or anything that `Joint.from_table` reads. With `y`: a label for each
        record, as for `count`.
    y : labels, optional
        The second label of each record.
    n_modes : int, optional
        By default, all modes if either variable has at most 100 symbols, and otherwise 16. With
        a smooth variable or side information, all modes up to 100.
    regularize : float or (float, float)
        Adds this multiple of the mean marginal to each marginal in the denominator of the CDM,
        which shrinks the features of rare symbols. Try 1 on sparse data. σ is then a covariance
        of shrunken features, not a correlation; see `Modes`.
    min_count, rare
        Drop or pool rare symbols first. See `Joint.prune`.
    weights, missing
        For records only. See `count`.
    x_basis, y_basis : {"categorical", "bins", "spline", "linear"} or a basis, optional
        What the features may be; see `modalprob.bases`. By default, floats get cubic splines and
        anything else is categorical. Floats that are all whole are taken for labels if they have
        at most 12 levels; with more, a basis must be given. A table takes side information only.
        `regularize` and `min_count` leave a smooth variable alone, and `missing` cannot make a
        category of its NaN.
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
    tol : float
        The iterative solvers stop when each mode's residual is below ``tol`` times its σ. The
        error of σ is then about the residual squared, over the gap to the nearest other σ.
    max_iter : int
        The most power steps to take.
    seed : int or Generator
        For the iterative solvers' starting features.
    progress : bool, optional
        Whether to show a progress bar once a fit has taken two seconds. See `set_options`.

    Returns
    -------
    Modes

    Warns
    -----
    ConvergenceWarning
        If `max_iter` steps do not reach `tol`.
    DegenerateModesWarning
        If the top modes sit on a few rare symbols, or on unconnected groups.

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
    amounts = as_pair("regularize", regularize)
    n_modes = None if n_modes is None else as_integer("n_modes", n_modes)
    min_counts = read_pruning(min_count, rare)
    bases = as_basis("x_basis", x_basis), as_basis("y_basis", y_basis)
    if start is not None and not isinstance(start, Modes):
        raise TypeError(f"start must come from mp.decompose; got a {type(start).__name__}.")
    plain_only = {"px": px is not None, "py": py is not None, "start": start is not None}
    if partitions is not None:
        as_integer("partitions", partitions)
        _refuse_unused(
            "records that Dask holds", partitions=y is None or not is_chunked(x, y, weights)
        )
        _refuse_unused(
            "a table in memory, not with partitions=",
            px=px is not None,
            py=py is not None,
            x_basis=isinstance(bases[0], SideInformation),
            y_basis=isinstance(bases[1], SideInformation),
        )
        if rare == "drop" and any(min_counts):
            raise ValueError("With partitions=, min_count needs rare='pool'.")
    if y is not None:
        _refuse_unused("a table", totals=totals != "raise")
        records = read_or_survey(x, y, weights=weights, missing=missing, bases=bases, smooth=True)
        if any(records.continuous):
            _refuse_unused(
                "categorical or binned variables", **plain_only, partitions=bool(partitions)
            )
            _check_symbol_options(records, regularize=regularize, min_count=min_count)
            records = _without_rare_symbols(records, min_counts, rare)
            return restricted.fit_records(records, bases, n_modes, amounts, settings)
        if partitions and isinstance(records, ChunkedRecords):
            modes = fit_partitioned(
                records, partitions, min_counts, n_modes, amounts, settings, start
            )
            warn_if_degenerate(modes)
            return modes
        joint = count_records(records, min_count, rare)
        del records  # the codes take more memory than the solver does
    else:
        _refuse_unused(
            "records (x and y)",
            weights=weights is not None,
            missing=missing != "drop",
            x_basis=not isinstance(bases[0], str | SideInformation | None),
            y_basis=not isinstance(bases[1], str | SideInformation | None),
        )
        if isinstance(x, Joint):
            _refuse_unused(
                "a table, as in Joint.from_table", totals=totals not in ("raise", "keep")
            )
        joint = x if isinstance(x, Joint) else Joint.from_table(x, totals=totals)
        joint = joint.prune(min_count, rare=rare)
    if any(isinstance(basis, SideInformation) for basis in bases):
        _refuse_unused("variables that have no side information", **plain_only)
        return restricted.fit_table(joint, bases, n_modes, amounts, settings)
    if px is not None or py is not None:
        _refuse_unused(
            "the table's own marginals", regularize=any(amounts), start=start is not None
        )
        return quasi.fit(joint, (px, py), settle_n_modes(joint, n_modes), settings)
    modes = fit_joint(joint, settle_n_modes(joint, n_modes), amounts, settings, start=start)
    warn_if_degenerate(modes)
    return modes


def _refuse_unused(kind: str, **given: bool) -> None:
    if unused := [f"{name}=" for name, is_given in given.items() if is_given]:
        raise TypeError(f"{' and '.join(unused)} can only be used with {kind}.")


def _check_symbol_options(records: Records | ChunkedRecords, **options: NumberOrPair) -> None:
    """Refuse an option that was meant for a smooth variable, on which it has no effect."""
    for name, value in options.items():
        if isinstance(value, tuple | list) or all(records.continuous):
            for amount, alphabet, continuous in zip(
                as_pair(name, value), records.alphabets, records.continuous, strict=True
            ):
                if amount and continuous:
                    raise ValueError(
                        f"{name}= is for symbols, but {alphabet.name!r} is continuous. To smooth "
                        "its features, use fewer knots."
                    )


def _without_rare_symbols(
    records: Records | ChunkedRecords, min_counts: tuple[float, float], rare: Rare
) -> Records | ChunkedRecords:
    """Prune the categorical variable that stands beside a continuous one."""
    axis = int(records.continuous[1] is None)
    least = min_counts[axis]
    if not least:
        return records
    old, table = records.alphabets[axis], Table.from_dense(records.margin(axis)[:, None])
    alone = Joint((old, numbered("all", 1)), table, Sample.of_table(table))
    new = alone.prune((least, 0), rare=rare)._alphabets[0]
    return records.recoded(axis, new, new.find(old.labels))
