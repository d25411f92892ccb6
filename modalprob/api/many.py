"""The entry point for many variables."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from ..core.arguments import Seed, as_integer, check_choice
from ..core.lazy import is_chunked
from ..core.messages import listing
from ..core.options import check_dense
from ..fit.blocks import Blocks
from ..fit.sides import Formula, Side
from ..fit.spaces import Space
from ..fit.tables import default_n_modes
from ..inputs.census import take_census
from ..inputs.frames import as_names, columns_of, inputs_of, named, require_names
from ..inputs.sample import Sample
from ..inputs.variables import Input, Missing, read_variables
from ..results.many import Fit, ManyModes, PairModes
from ..solvers.signs import canonical_signs, tied_modes
from ..solvers.solve import Settings, Solver
from ..sums.burt import Burt, upper_sums
from ..sums.cdm import ratio

# A mode weaker than this is rounding error, and has no features of its own.
_NOTHING = 1e-9


def decompose_many(
    data: Any,
    *,
    n_modes: int | None = None,
    method: Literal["joint", "pairs"] = "joint",
    per_pair: int | None = None,
    supplementary: Any = None,
    bases: Any = None,
    weights: Any = None,
    missing: Missing = "drop",
    solver: Solver = "auto",
    tol: float = 1e-5,
    max_iter: int = 2000,
    seed: Seed = 0,
    progress: bool | None = None,
) -> Any:
    """Find the features that carry the dependence among many variables.

    Parameters
    ----------
    data : DataFrame, Dataset, dict of columns, or matrix
        Two or more variables. A matrix has a row for each record. What Dask holds is counted
        chunk by chunk.
    n_modes : int, optional
        By default, all modes if there are under 100, and otherwise 16.
    method : {"joint", "pairs"}
        ``"joint"`` is multiple correspondence analysis: each mode has a feature of every variable.
        ``"pairs"`` decomposes every pair of variables, and keeps the strongest modes of them all.
    per_pair : int, optional
        For ``"pairs"``, the most modes that one pair may give.
    supplementary : name or list of names, optional
        For ``"joint"``, variables that are placed on the modes without shaping them. Their missing
        values drop no record.
    bases : dict or basis, optional
        A basis for some variables by name, or one for all. See ``x_basis`` of `decompose`, whose
        defaults hold: floats get splines, and anything else is categorical.
    weights : array-like or str, optional
        A weight for each record, or the name of the column that holds them.
    missing : {"drop", "raise", "category"}
        Whether a record that misses any value is left out, is an error, or counts under a label of
        its own. A continuous variable has no such label.
    solver, tol, max_iter, seed, progress
        See `decompose`.

    Returns
    -------
    ManyModes or PairModes

    Examples
    --------
    >>> penguins = mp.datasets.penguins()[["species", "island", "sex"]]
    >>> modes = mp.decompose_many(penguins, n_modes=2)
    >>> modes.inertia.values.round(3)
    array([0.604, 0.482])
    >>> modes.features["island"].sel(mode=1).round(2).to_series().to_dict()
    {'Biscoe': 1.21, 'Dream': -1.42, 'Torgersen': -0.5}
    """
    settings = Settings(solver, tol, max_iter, seed, progress)
    check_choice("method", method, ("joint", "pairs"))
    n_modes = None if n_modes is None else as_integer("n_modes", n_modes)
    columns = columns_of(data)
    if isinstance(weights, str):
        require_names([weights], [*columns, *getattr(data, "coords", ())], "weights=")
        weights = columns.pop(weights) if weights in columns else data[weights]
    passive = [] if supplementary is None else as_names(supplementary)
    require_names(passive, columns, "supplementary=")
    if method == "pairs" and passive:
        raise TypeError("supplementary= cannot be used with method='pairs'.")
    if method == "joint" and per_pair is not None:
        raise TypeError("per_pair= cannot be used with method='joint'.")
    per_pair = np.iinfo(np.int32).max if per_pair is None else as_integer("per_pair", per_pair)
    names = list(columns)
    active = [i for i, name in enumerate(names) if name not in passive]
    if len(active) < 2:
        found = listing([names[i] for i in active]) or "none"
        raise ValueError(f"decompose_many needs two active variables or more; got {found}.")

    burt, total, sample = _count(inputs_of(columns, bases, passive), weights, missing)
    spaces = burt.spaces()
    if sum(spaces[i].rank > 0 for i in active) < 2:
        constant = listing([names[i] for i in active if spaces[i].rank == 0])
        raise ValueError(f"Two variables must vary, but there is only one symbol of {constant}.")
    if method == "pairs":
        return _fit_pairs(burt, spaces, names, n_modes, per_pair, settings, (total, sample))
    return _fit_joint(burt, spaces, names, active, n_modes, settings, (total, sample))


def _count(inputs: list[Input], weights: Any, missing: Missing) -> tuple[Burt, float, Sample]:
    if is_chunked(weights, *(own.data for own in inputs)):
        census = take_census(inputs, weights, missing, smooth=True)
        variables, total, sample = census.variables, census.total, census.sample
        upper = census.add_up(upper_sums)
    else:
        records = read_variables(inputs, weights, missing, smooth=True)
        variables, weights, n_missing = records
        sample = Sample.of_records(len(variables[0].values), weights, n_missing)
        total = float(len(variables[0].values) if weights is None else weights.sum())
        upper = upper_sums(records)
    n = sample.n_records or 0
    described = [
        v._replace(
            values=np.empty(0),
            alphabet=named(v.alphabet, n, is_active=not (own.optional or v.continuous)),
        )
        for v, own in zip(variables, inputs, strict=True)
    ]
    return Burt.of_sums(described, upper, total), total, sample


def _settle_n_modes(n_modes: int | None, most: int, blocks: Blocks) -> int:
    if n_modes is not None and n_modes > most:
        raise ValueError(f"n_modes can be at most {most:,} for these variables; got {n_modes}.")
    n_modes = n_modes or default_n_modes(most)
    check_dense("The result", (len(blocks.root), n_modes), "Ask for fewer modes with n_modes=")
    return n_modes


def _n_real(strengths: np.ndarray, n_modes: int | None) -> int:
    n_real = int(np.count_nonzero(strengths > _NOTHING))
    if n_real == 0:
        raise ValueError("Every pair of variables is exactly independent, so there is no mode.")
    if n_modes is not None and n_real < n_modes:
        raise ValueError(
            f"n_modes can be at most {n_real:,}, since all further modes of these records are "
            f"zero; got {n_modes}."
        )
    return n_real


def _signed_sides(spaces: Sequence[Space], vectors: Sequence[np.ndarray]) -> list[Side]:
    signs = canonical_signs(
        [space.root * space.tabulate(v) for space, v in zip(spaces, vectors, strict=True)],
        [space.alphabet.labels for space in spaces],
    )
    return [space.side(v * signs) for space, v in zip(spaces, vectors, strict=True)]


def _fit_joint(
    burt: Burt,
    spaces: list[Space],
    names: list[Hashable],
    active: list[int],
    n_modes: int | None,
    settings: Settings,
    records: tuple[float, Sample],
) -> ManyModes:
    own, n_active = [spaces[i] for i in active], len(active)
    blocks = Blocks.of(burt, own, burt.whitener(spaces, active))
    solution, report = blocks.joint_modes(
        _settle_n_modes(n_modes, sum(blocks.ranks), blocks), settings
    )
    inertia = np.minimum(solution.triples.sigma / n_active, 1)
    tied = tied_modes(inertia, solution.next_sigma / n_active)
    k = _n_real(inertia, n_modes)
    vectors = solution.triples.left[:, :k] * np.sqrt(n_active)
    sides = dict(
        zip(active, _signed_sides(own, [vectors[at] for at in blocks.places]), strict=True)
    )

    places, coefficients = burt.raw_columns(), np.zeros((burt.moments.shape[0], k))
    for i, side in sides.items():
        coefficients[places[i]] = side.features if side.formula is None else side.formula.coef
    for i in set(range(len(names))) - set(active):
        sums = burt.moments[places[i]] @ coefficients / (n_active * inertia[:k])
        sides[i] = _supplementary(spaces[i], burt.moments[places[i], places[i]], sums)
    fit = Fit({name: sides[i] for i, name in enumerate(names)}, *records)
    return ManyModes(
        fit,
        replace(report, residual=report.residual / n_active),
        inertia[:k],
        tied[:k],
        {names[i]: spaces[i].rank for i in active},
        blocks.squared_norm() / n_active**2,
    )


def _supplementary(space: Space, second: Any, sums: np.ndarray) -> Side:
    """Regress the records' features on a variable, given the sums of their products."""
    marginal = ratio(space.marginal, space.marginal.sum(keepdims=True))
    if space.formula is None:
        return Side(space.alphabet, ratio(sums, space.marginal[:, None]), marginal, 0.0)
    coef = np.linalg.lstsq(second.toarray(), sums, rcond=1e-12)[0]
    formula = Formula(space.formula.basis, coef, space.formula.centre)
    return Side(
        space.alphabet, formula.apply(space.alphabet.labels.to_numpy()), marginal, 0.0, formula
    )


def _fit_pairs(
    burt: Burt,
    spaces: list[Space],
    names: list[Hashable],
    n_modes: int | None,
    per_pair: int,
    settings: Settings,
    records: tuple[float, Sample],
) -> PairModes:
    blocks = Blocks.of(burt, spaces, burt.whitener(spaces, range(len(spaces))))
    k = _settle_n_modes(n_modes, int(blocks.most_by_pair(per_pair).sum()), blocks)
    found = blocks.pair_modes(k, per_pair, settings)
    found = found[: _n_real(np.array([mode.sigma for mode in found]), n_modes)]
    vectors = np.zeros((len(blocks.root), len(found)))
    for i, mode in enumerate(found):
        for variable, vector in zip(mode.pair, mode.vectors, strict=True):
            vectors[blocks.places[variable], i] = vector
    sides = _signed_sides(spaces, [vectors[at] for at in blocks.places])
    return PairModes(
        Fit(dict(zip(names, sides, strict=True)), *records),
        max((mode.report for mode in found), key=lambda r: (not r.converged, r.residual)),
        np.minimum([mode.sigma for mode in found], 1),
        np.array([mode.pair for mode in found]),
    )
