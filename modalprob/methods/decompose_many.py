"""The entry point for many variables."""

from collections.abc import Collection, Hashable, Mapping
from typing import Any, Literal, TypedDict, Unpack, cast, get_args, overload

import pandas as pd

from ..bases.builtin import BasesArgument
from ..core.arguments import Seed, as_integer, as_n_modes, check_choice
from ..core.messages import listing, warns_once
from ..core.types import ColumnOrName, ControlsLike, FieldLike, FrameLike
from ..inference.design import Sampling
from ..inputs.features import Dims
from ..inputs.frames import as_names, frame_inputs, read_frame, require_names, split_weights
from ..inputs.variables import Missing, Variable
from ..solvers.solve import Settings, Solver, Tolerance
from .many.fit import ManyRecipe, PairsRecipe
from .many.result import ManyModes, PairModes
from .vectors.entry import fit_vectors, refuse_with_vectors, refuse_without_vectors
from .vectors.result import ViewModes
from .vectors.views import Views, are_vectors

_DEFAULT_SCORED_MODES = 2


class _ManyOptions(TypedDict, total=False):
    n_modes: int | None
    per_pair: int | None
    supplementary: Hashable | Collection[Hashable]
    passive: Collection[Hashable] | None
    bases: BasesArgument
    weights: ColumnOrName | None
    missing: Missing | Literal["passive"]
    solver: Solver
    tol: Tolerance
    max_iter: int
    seed: Seed
    progress: bool | None


class _ViewOptions(_ManyOptions, total=False):
    given: ControlsLike | None
    given_basis: BasesArgument
    groups: ColumnOrName | None
    block: int | None


@overload
def decompose_many(
    data: FrameLike, *, method: Literal["joint"] = ..., **options: Unpack[_ManyOptions]
) -> ManyModes: ...
@overload
def decompose_many(
    data: FrameLike, *, method: Literal["pairs"], **options: Unpack[_ManyOptions]
) -> PairModes: ...
@overload
def decompose_many(
    data: Mapping[Any, FieldLike], *, dim: Dims = ..., **options: Unpack[_ViewOptions]
) -> ViewModes: ...
@warns_once
def decompose_many(
    data: FrameLike,
    *,
    dim: Dims = None,
    n_modes: int | None = None,
    method: Literal["joint", "pairs"] = "joint",
    per_pair: int | None = None,
    supplementary: Hashable | Collection[Hashable] = None,
    passive: Collection[Hashable] | None = None,
    bases: BasesArgument = None,
    given: ControlsLike | None = None,
    given_basis: BasesArgument = None,
    weights: ColumnOrName | None = None,
    groups: ColumnOrName | None = None,
    block: int | None = None,
    missing: Missing | Literal["passive"] = "drop",
    solver: Solver = "auto",
    tol: Tolerance = 1e-5,
    max_iter: int = 2000,
    seed: Seed = 0,
    progress: bool | None = None,
) -> ManyModes | PairModes | ViewModes:
    """Find the features that carry the dependence among many variables.

    Parameters
    ----------
    data : DataFrame, Dataset, dict of columns, or matrix
        Two or more variables. A matrix has a row for each record. What Dask holds is counted
        chunk by chunk. In a dict, a variable may be a vector, as in `decompose`. The variables are
        then views of the same records, and the result is `ViewModes`.
    dim, given, given_basis, groups, block
        For views only; see `decompose`.
    n_modes : int, optional
        By default, all modes if there are under 100, and otherwise 16. With ordinal variables the
        default is 2, and their scorings are the best for this number of modes.
    method : {"joint", "pairs"}
        ``"joint"`` is multiple correspondence analysis: each mode has a feature of every variable.
        ``"pairs"`` decomposes every pair of variables, and keeps the strongest modes of them all.
    per_pair : int, optional
        For ``"pairs"``, the most modes that one pair may give.
    supplementary : name or list of names, optional
        For ``"joint"``, variables that are placed on the modes without shaping them. Their missing
        values do not cause a record to be dropped.
    passive : dict or list, optional
        For ``"joint"``, labels that are placed on the modes but add nothing to a record's score,
        such as "Don't know". Give one list for all variables, or a dict of lists. This is specific
        MCA. Records with many passive answers can still make a mode, by lacking the other labels.
    bases : dict or basis, optional
        A basis for some variables by name, or one for all. See ``x_basis`` of `decompose`, whose
        defaults hold: floats get splines, and anything else is categorical. For a raw frame, pass
        ``"dtype"``, which gives splines to all numbers, dates and durations. For ``"joint"``, an
        ``"ordinal"`` variable gets one monotone scoring, which all modes share, as in PRINCALS. Its
        labels must be numbers, dates or an ordered categorical. For views, a single basis applies
        only to the variables that are vectors.
    weights : array-like or str, optional
        A weight for each record, or the name of the column that holds them.
    missing : {"drop", "raise", "category", "passive"}
        Whether a record that misses any value is left out, is an error, or counts under a label of
        its own, which may be passive. A continuous variable has no such label.
    solver, tol, max_iter, seed, progress
        See `decompose`.

    Returns
    -------
    ManyModes, PairModes or ViewModes

    Warns
    -----
    DataWarning
        If two variables repeat each other.
    DegenerateModesWarning
        If a few records make most of a leading mode, or if the pattern of passive answers does.

    Examples
    --------
    >>> penguins = mp.datasets.penguins()[["species", "island", "sex"]]
    >>> modes = mp.decompose_many(penguins, n_modes=2)
    >>> modes.inertia.values.round(3)
    array([0.604, 0.482])
    >>> modes.features["island"].sel(mode=1).round(2).to_series().to_dict()
    {'Biscoe': 1.21, 'Dream': -1.42, 'Torgersen': -0.5}
    """
    check_choice("method", method, ("joint", "pairs"))
    check_choice("missing", missing, (*get_args(Missing), "passive"))
    columns, weights = split_weights(data, weights)
    settings = Settings(solver, tol, max_iter, seed, progress)
    if are_vectors(list(columns.values()), [bases, given_basis], dim):
        refuse_with_vectors(per_pair=per_pair, supplementary=supplementary, passive=passive)
        refuse_with_vectors(method=method != "joint")
        check_choice("missing", missing, get_args(Missing))
        groups = columns.pop(groups, groups) if isinstance(groups, str) else groups
        views = Views.of_many(columns, bases, dim, given, given_basis)
        sampling, gaps = Sampling(weights, groups, block=block), cast(Missing, missing)
        return ViewModes(fit_vectors(views, sampling, gaps, as_n_modes(n_modes), settings))
    refuse_without_vectors(given=given, given_basis=given_basis, groups=groups, block=block)
    aside = () if supplementary is None else tuple(as_names(supplementary, columns))
    require_names(aside, columns, "supplementary=")
    if len(active := [name for name in columns if name not in aside]) < 2:
        found = listing(active) or "none"
        raise ValueError(f"decompose_many needs two active variables or more; got {found}.")
    bases, ordinal = _split_ordinal(bases, active)
    for option, is_given, needed in [
        ("supplementary=", aside, "joint"),
        ("passive=", passive is not None, "joint"),
        ("missing='passive'", missing == "passive", "joint"),
        ("The basis 'ordinal'", ordinal, "joint"),
        ("per_pair=", per_pair is not None, "pairs"),
    ]:
        if is_given and method != needed:
            raise TypeError(f"{option} cannot be used with method={method!r}.")
    options: Any = {"n_modes": as_n_modes(n_modes), "settings": settings, "names": tuple(columns)}
    per_pair = None if per_pair is None else as_integer("per_pair", per_pair)

    gaps = "category" if missing == "passive" else missing
    records = read_frame(frame_inputs(columns, bases, aside), weights, gaps)
    if method == "pairs":
        return PairModes(PairsRecipe(**options, per_pair=per_pair).fit(records))
    variables = {n: v for n, v in zip(columns, records.variables, strict=True) if n in active}
    options |= {"passive": _read_passive(passive, variables), "are_gaps_passive": missing != gaps}
    if ordinal:
        n_scored = options["n_modes"] or _DEFAULT_SCORED_MODES
        options |= {"ordinal": ordinal, "n_scored": n_scored, "n_modes": n_scored}
        options["allows_fewer_modes"] = n_modes is None
    return ManyModes(ManyRecipe(**options, supplementary=aside).fit(records))


def _split_ordinal(bases: Any, active: list[Hashable]) -> tuple[Any, tuple[Hashable, ...]]:
    """Return `bases` with "categorical" for "ordinal", and the active ordinal variables."""
    if isinstance(bases, str) and bases == "ordinal":
        bases = dict.fromkeys(active, "ordinal")
    if not isinstance(bases, Mapping):
        return bases, ()
    named = [name for name, basis in bases.items() if isinstance(basis, str) and basis == "ordinal"]
    return {**bases, **dict.fromkeys(named, "categorical")}, tuple(n for n in active if n in named)


def _read_passive(
    passive: Any, variables: Mapping[Hashable, Variable]
) -> dict[Hashable, list[Any]]:
    """Return each active variable's passive labels. Raise for a label that no variable has."""
    labelled = {name: v.alphabet for name, v in variables.items() if not v.is_smooth}
    if not isinstance(passive, Mapping):
        passive = {} if passive is None else dict.fromkeys(labelled, passive)
    if others := [name for name in passive if name not in labelled]:
        raise ValueError(
            f"passive= names {listing(others)}, but only active variables with labels can have "
            f"passive ones. Those are {listing(list(labelled), 10)}."
        )
    found, is_known = {}, dict[Any, bool]()
    for name, labels in passive.items():
        asked = pd.Index(as_names(labels), tupleize_cols=False)
        positions = labelled[name].find(asked)
        for label, position in zip(asked, positions, strict=True):
            is_known[label] = is_known.get(label, False) or position >= 0
        if (positions >= 0).any():
            found[name] = labelled[name].labels[positions[positions >= 0]].tolist()
    if unknown := [label for label in is_known if not is_known[label]]:
        raise ValueError(
            f"passive= names {listing(unknown)}, which no record has. For missing values, pass "
            "missing='passive'."
        )
    return found
