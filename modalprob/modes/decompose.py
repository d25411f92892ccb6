"""The main entry point: records or a table to modes."""

from typing import Any

import numpy as np

from ..core.arguments import NumberOrPair, Seed, as_integer, as_pair
from ..core.messages import listing
from ..core.options import check_dense
from ..data.alphabet import numbered
from ..data.bases import Basis, SideInformation, as_basis
from ..data.cdm import Cdm
from ..data.counting import check_pruning, count_records
from ..data.joint import Joint
from ..data.pruning import Rare
from ..data.records import Records, read_records
from ..data.totals import Totals
from ..data.variables import Missing
from ..solvers.operators import TableOperator
from ..solvers.signs import tied_modes
from ..solvers.solve import Settings, Solver, solve
from . import quasi, restricted
from .degeneracy import warn_if_degenerate
from .parts import sides_of
from .result import Modes

_MANY_MODES = 100
_A_FEW_MODES = 16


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
        By default, all modes if either variable has at most 100 symbols, and otherwise 16.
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
    check_pruning(min_count, rare)
    bases = as_basis("x_basis", x_basis), as_basis("y_basis", y_basis)
    if start is not None and not isinstance(start, Modes):
        raise TypeError(f"start must come from mp.decompose; got a {type(start).__name__}.")
    plain_only = {"px": px is not None, "py": py is not None, "start": start is not None}
    if y is not None:
        _refuse_unused("a table", totals=totals != "raise")
        records = read_records(x, y, weights=weights, missing=missing, bases=bases, smooth=True)
        if any(records.continuous):
            _refuse_unused("categorical or binned variables", **plain_only)
            _check_symbol_options(records, regularize=regularize, min_count=min_count)
            records = _without_rare_symbols(records, min_count, rare)
            return restricted.fit_records(records, bases, n_modes, amounts, settings)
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
    if start is not None and start.dims != joint.dims:
        raise ValueError(f"start has the variables {start.dims}, but the data has {joint.dims}.")
    modes = fit_joint(joint, settle_n_modes(joint, n_modes), amounts, settings, start=start)
    warn_if_degenerate(modes._sides, modes._sigma, joint)
    return modes


def plain_modes(joint: Joint, n_modes: int | None) -> Modes:
    """Fit up to `n_modes` modes for the library's own use, without remarks on the data."""
    if n_modes is not None:
        n_modes = min(n_modes, joint._table.most_modes)
    return fit_joint(joint, settle_n_modes(joint, n_modes), (0.0, 0.0), Settings())


def _refuse_unused(kind: str, **given: bool) -> None:
    if unused := [f"{name}=" for name, is_given in given.items() if is_given]:
        raise TypeError(f"{' and '.join(unused)} can only be used with {kind}.")


def _check_symbol_options(records: Records, **options: NumberOrPair) -> None:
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


def _without_rare_symbols(records: Records, min_count: NumberOrPair, rare: Rare) -> Records:
    """Prune the categorical variable that stands beside a continuous one."""
    axis = int(records.continuous[1] is None)
    least = as_pair("min_count", min_count)[axis]
    if not least:
        return records
    old, values = records.alphabets[axis], [records.x, records.y]
    alone = Records(
        (old, numbered("all", 1)), values[axis], np.zeros_like(values[axis]), records.weights, 0
    )
    new = count_records(alone, (least, 0), rare)._alphabets[0]
    values[axis] = new.find(old.labels)[values[axis]]
    kept = values[axis] >= 0
    return records._replace(
        alphabets=(records.alphabets[0], new) if axis else (new, records.alphabets[1]),
        x=values[0][kept],
        y=values[1][kept],
        weights=None if records.weights is None else records.weights[kept],
    )


def default_n_modes(most: int) -> int:
    """Keep all modes if there are not many, and otherwise a few."""
    return most if most < _MANY_MODES else _A_FEW_MODES


def settle_n_modes(joint: Joint, n_modes: int | None) -> int:
    """Choose the number of modes, or check that the table has so many."""
    support = joint._table.support
    for alphabet, present in zip(joint._alphabets, support, strict=True):
        if len(present) == 1:
            raise ValueError(
                f"{alphabet.name!r} has only one symbol with any records, "
                f"{listing(alphabet.labels[present])}, so nothing can depend on it. It needs two."
            )
    n_symbols = min(map(len, support))
    n_modes = default_n_modes(n_symbols - 1) if n_modes is None else n_modes
    if n_modes >= n_symbols:
        raise ValueError(
            f"n_modes can be at most {n_symbols - 1}, one less than the smaller number of symbols "
            f"with any records ({len(support[0]):,} × {len(support[1]):,}); got {n_modes}."
        )
    check_dense("The result", (sum(joint.shape), n_modes), "Ask for fewer modes with n_modes=")
    return n_modes


def fit_joint(
    joint: Joint,
    n_modes: int,
    regularize: tuple[float, float],
    settings: Settings,
    *,
    start: Modes | None = None,
) -> Modes:
    """Decompose a joint whose arguments have been checked."""
    table = joint._table.without_empty_symbols()
    solver = settings.choose(table.shape, n_modes)
    is_flipped = solver != "direct" and table.shape[0] < table.shape[1]
    cdm = Cdm(table.transpose(), regularize[::-1]) if is_flipped else Cdm(table, regularize)
    guess = None
    if start is not None and solver != "direct":
        axis = int(not is_flipped)
        labels = joint._alphabets[axis].labels[joint._table.support[axis]]
        at, features = start._alphabets[axis].find(labels), start._sides[axis].features
        guess = features[at, :n_modes] * (np.sqrt(cdm.metrics[1]) * (at >= 0))[:, None]
    (triples, next_sigma, _), report = solve(TableOperator(cdm), n_modes, solver, settings, guess)

    vectors = (triples.right, triples.left) if is_flipped else (triples.left, triples.right)
    sides = sides_of(vectors, joint._alphabets, Cdm(joint._table).marginals, regularize)
    sigma = np.minimum(triples.sigma, 1)
    return Modes(sigma, tied_modes(sigma, next_sigma), sides, report, joint)
