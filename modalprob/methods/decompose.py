"""The main entry point: records or a table to modes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..bases.builtin import BasisArgument, as_basis, kind_of
from ..core.arguments import NumberOrPair, Seed, as_integer, as_n_modes, as_pair
from ..core.containers import is_chunked
from ..core.messages import warns_once
from ..fit.degeneracy import (
    check_controls,
    check_empty_lines,
    check_known_marginals,
    check_smooth_modes,
    check_table_modes,
)
from ..inputs.again import first_variables
from ..inputs.controls import named_controls
from ..inputs.features import read_side_information
from ..inputs.pairs import pair_inputs, read_pair
from ..inputs.records import AnyRecords, ChunkedRecords
from ..inputs.variables import Missing
from ..labels.alphabet import Alphabet
from ..solvers.solve import Settings, Solver
from ..sums.burt import Burt
from ..sums.crosstab import Crosstab, without_rare_symbols
from ..sums.pruning import Rare, read_pruning
from ..sums.totals import Totals
from .layers.entry import check_layer_count, fit_layers, layer_input, read_three_way
from .layers.fit import LayersFit, LayersRecipe
from .layers.result import Layers
from .pair.count import count_records
from .pair.fit import ModesFit
from .pair.joint import Joint
from .pair.marginals import KnownMarginalsRecipe, read_known_marginal
from .pair.restricted import BasisRecipe
from .pair.result import Modes
from .pair.sources import as_crosstab, modes_fit
from .pair.tables import TableRecipe

# A table keeps up to this many records, for a design to be given later. More would cost time.
_MOST_RECORDS_KEPT = 1_000_000


@warns_once
def decompose(
    x: Any,
    y: Any = None,
    *,
    n_modes: int | None = None,
    given: Any = None,
    given_basis: Any = None,
    by: Any = None,
    regularize: NumberOrPair = 0.0,
    min_count: NumberOrPair = 0,
    rare: Rare = "drop",
    weights: Any = None,
    missing: Missing = "drop",
    x_basis: BasisArgument = None,
    y_basis: BasisArgument = None,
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
) -> Any:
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
        By default, all modes if either variable has at most 100 labels, and otherwise 16. With
        a smooth variable or side information, all modes up to 100.
    given : values, frame, str or list of str, optional
        For records: controls to hold fixed. Text names a coordinate of x or y, such as
        ``"time.month"``. The result has the partial modes, which are those of what the controls,
        entering additively, leave of the features. They are an average over the controls' values.
    given_basis : dict or basis, optional
        A basis for some controls by name, or one for all. By default ``"dtype"``, except that a
        part of a date which `given` names is categorical.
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
        For records only. See `count`.
    x_basis, y_basis : {"categorical", "bins", "spline", "linear", "dtype"} or a basis, optional
        What the features may be; see `modalprob.bases`. By default, floats get cubic splines and
        anything else is categorical. Floats that are all whole are taken for labels if they have
        at most 12 levels; with more, a basis must be given. Under ``"dtype"``, all numbers, dates
        and durations get splines. A table takes side information only.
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
    Modes or Layers

    Warns
    -----
    ConvergenceWarning
        If `max_iter` steps do not reach `tol`.
    DataWarning
        If the input is doubtful: labels with few records each, most records dropped, totals, or an
        empty row or column. One warning gives all findings of a call.
    DegenerateModesWarning
        If the top modes sit on a few rare labels, or on unconnected groups.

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
    recipe = TableRecipe(
        n_modes=as_n_modes(n_modes),
        settings=Settings(solver, tol, max_iter, seed, progress),
        regularize=as_pair("regularize", regularize),
    )
    min_counts = read_pruning(min_count, rare)
    bases = as_basis("x_basis", x_basis), as_basis("y_basis", y_basis)
    earlier = None if start is None else modes_fit(start, "start")
    kinds = {"x_basis": kind_of(bases[0]), "y_basis": kind_of(bases[1])}
    with_side_information = [name for name, kind in kinds.items() if kind == "side information"]
    known, controls = _given(px=px, py=py), named_controls(given, given_basis, [x, y])
    if by is not None:
        _refuse(known + _given(start=start, partitions=partitions), "cannot be combined with by=")
    if partitions is not None:
        as_integer("partitions", partitions)
        if y is None or not is_chunked(x, y, weights):
            _refuse(["partitions"], "can only be used with records that Dask holds")
        _refuse(known + with_side_information, "cannot be combined with partitions=")
        if rare == "drop" and any(min_counts):
            raise ValueError("With partitions=, min_count needs rare='pool'.")

    kept = None
    if y is None:
        for_records = [name for name, kind in kinds.items() if kind in ("bins", "curves")]
        for_records += _given(weights=weights) + ["missing"] * (missing != "drop")
        for_records += ["given"] * bool(controls)
        _refuse(for_records, "can only be used with records (x and y)")
        if by is not None:
            _refuse(with_side_information, "can be combined with by= only for records")
            return Layers(fit_layers(recipe, read_three_way(x, by, totals, min_counts, rare)))
        crosstab = _read_table(x, totals).pruned(min_counts, rare)
        if not (isinstance(x, Joint) or hasattr(x, "tocoo") or known or with_side_information):
            check_empty_lines(crosstab)
    else:
        _refuse(["totals"] * (totals != "raise"), "can only be used with a table")
        # Whoever shrinks or prunes rare labels knows that there are some.
        is_checked = not any(recipe.regularize + min_counts)
        inputs = pair_inputs(x, y, bases, allows_curves=True)
        inputs = [variable._replace(is_checked=is_checked) for variable in inputs]
        layer = [] if by is None else [layer_input(by, [x, y])]
        records = read_pair([*inputs, *controls.values(), *layer], weights, missing)
        if layer or controls or any(variable.curves for variable in records.variables):
            unusable = known + _given(start=start, partitions=partitions)
            _refuse(unusable if controls else [], "cannot be combined with given=")
            _refuse(unusable, "can only be used with categorical or binned variables")
            _check_options_for_symbols(records, regularize=regularize, min_count=min_count)
            records = without_rare_symbols(records, min_counts, rare)
            recipe = replace(recipe, given=tuple(controls))
            if layer:
                return Layers(_fit_layers_of_records(records, recipe, bases))
            return Modes(fit_smooth_pair(records, recipe, bases))
        if partitions and isinstance(records, ChunkedRecords):
            fit = recipe.solve_partitioned(records, partitions, min_counts, earlier)
            check_table_modes(fit)
            return Modes(fit)
        crosstab = count_records(records, min_counts, rare)
        kept = records.to_keep() if len(records) <= _MOST_RECORDS_KEPT else None
        del records  # the codes take more memory than the solver does

    if with_side_information:
        _refuse(known + _given(start=start), "cannot be combined with side information")
        restricted, cells = _hold_to_bases(recipe, bases, crosstab.records())
        x_alphabet, y_alphabet = (variable.alphabet for variable in cells.variables)
        fit = restricted.solve(crosstab.extended(x_alphabet, y_alphabet))
    elif known:
        unusable = ["regularize"] * any(recipe.regularize) + _given(start=start)
        _refuse(unusable, "cannot be combined with px or py")
        fit = _fit_known_marginals(crosstab, recipe, px, py)
    else:
        fit = recipe.solve(crosstab, earlier)
        check_table_modes(fit)
        if isinstance(x, Joint) and not any(min_counts):
            return Modes(fit, x)
    return Modes(fit if kept is None else replace(fit, kept_records=kept))


def fit_smooth_pair(records: AnyRecords, options: TableRecipe, bases: Sequence[Any]) -> ModesFit:
    """Decompose two variables that have curves or controls."""
    recipe, records = _hold_to_bases(options, bases, records)
    burt = Burt.of(records)
    fit = recipe.solve(burt)
    if recipe.given:
        check_controls(burt, records, recipe.given)
    check_smooth_modes(fit, burt)
    return fit.keeping(records)


def _fit_layers_of_records(
    records: AnyRecords, options: TableRecipe, bases: Sequence[Any]
) -> LayersFit:
    check_layer_count(records.variables[-1].alphabet)
    restricted, records = _hold_to_bases(options, bases, records)
    is_smooth = any(variable.curves for variable in records.variables)
    recipe = restricted if is_smooth or options.given or any(restricted.side_columns) else options
    sums = LayersRecipe.of(recipe).sums(records)
    fit = fit_layers(recipe, sums)
    if isinstance(sums.pooled, Burt):
        if recipe.given:
            check_controls(sums.pooled, first_variables(records, -1), recipe.given)
        check_smooth_modes(fit.pooled, sums.pooled)
    elif recipe is options:
        check_table_modes(fit.pooled)
    return fit.keeping(records) if len(records) <= _MOST_RECORDS_KEPT else fit


def _hold_to_bases(
    options: TableRecipe, bases: Sequence[Any], records: AnyRecords
) -> tuple[BasisRecipe, AnyRecords]:
    """Read any side information. The labels that only it has join the records' alphabets."""
    columns: list[Alphabet | None] = [None, None]
    rows: list[np.ndarray | None] = [None, None]
    for axis, basis in enumerate(bases):
        if kind_of(basis) == "side information":
            alphabet, mass = records.variables[axis].alphabet, records.summary(axis).mass
            alphabet, columns[axis], rows[axis] = read_side_information(basis, alphabet, mass)
            records = records.recoded(axis, alphabet)
    return BasisRecipe(**vars(options), side_columns=tuple(columns), side_rows=tuple(rows)), records


def _read_table(table: Any, totals: Totals) -> Crosstab:
    if not isinstance(table, Joint):
        table = Joint.from_table(table, totals=totals)
    elif totals not in ("raise", "keep"):
        raise TypeError("totals= can only be used with a table, as in Joint.from_table.")
    return as_crosstab(table, "decompose")


def _fit_known_marginals(crosstab: Crosstab, options: TableRecipe, px: Any, py: Any) -> ModesFit:
    (x, px), (y, py) = read_known_marginal(px, crosstab, 0), read_known_marginal(py, crosstab, 1)
    recipe = KnownMarginalsRecipe(**vars(options), marginals=(px, py))
    fit = recipe.solve(crosstab.extended(x, y))
    check_known_marginals(fit)
    return fit


def _given(**options: Any) -> list[str]:
    return [name for name, value in options.items() if value is not None]


def _refuse(options: list[str], reason: str) -> None:
    if options:
        raise TypeError(f"{' and '.join(f'{name}=' for name in options)} {reason}.")


def _check_options_for_symbols(records: AnyRecords, **options: NumberOrPair) -> None:
    """Refuse an option that was meant for a smooth variable, on which it has no effect."""
    pair = records.variables[:2]
    are_all_smooth = all(variable.curves for variable in pair)
    for name, value in options.items():
        for amount, variable in zip(as_pair(name, value), pair, strict=True):
            if amount and variable.curves and (are_all_smooth or isinstance(value, tuple | list)):
                raise ValueError(
                    f"{name}= is for labels, but {variable.alphabet.name!r} is continuous. To "
                    "smooth its features, use fewer knots."
                )
