"""The entry point for many variables."""

from typing import Any, Literal

from ..core.arguments import Seed, as_integer, as_n_modes, check_choice
from ..core.messages import listing, warns_once
from ..fit.degeneracy import check_few_records
from ..fit.many import ManyRecipe, PairsRecipe
from ..inputs.frames import as_names, frame_inputs, read_frame, require_names, split_weights
from ..inputs.variables import Missing
from ..results.many import ManyModes, PairModes
from ..solvers.solve import Settings, Solver
from ..sums.burt import Burt


@warns_once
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
        defaults hold: floats get splines, and anything else is categorical. For a raw frame, pass
        ``"dtype"``, which gives splines to all numbers, dates and durations.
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
    check_choice("method", method, ("joint", "pairs"))
    columns, weights = split_weights(data, weights)
    passive = () if supplementary is None else tuple(as_names(supplementary))
    require_names(passive, columns, "supplementary=")
    if method == "pairs" and passive:
        raise TypeError("supplementary= cannot be used with method='pairs'.")
    if method == "joint" and per_pair is not None:
        raise TypeError("per_pair= cannot be used with method='joint'.")
    if len(active := [name for name in columns if name not in passive]) < 2:
        found = listing(active) or "none"
        raise ValueError(f"decompose_many needs two active variables or more; got {found}.")
    settings = Settings(solver, tol, max_iter, seed, progress)
    options: Any = {"n_modes": as_n_modes(n_modes), "settings": settings, "names": tuple(columns)}
    per_pair = None if per_pair is None else as_integer("per_pair", per_pair)

    records = read_frame(frame_inputs(columns, bases, passive), weights, missing)
    burt = Burt.of(records)
    if method == "pairs":
        pairs = PairsRecipe(**options, per_pair=per_pair).solve(burt)
        # Among the modes of many pairs a few accidents do no harm, unless they fill the top tenth.
        check_few_records(pairs, burt, range(len(columns)), pairs.n_modes // 10)
        return PairModes(pairs.keeping(records))
    fit = ManyRecipe(**options, supplementary=passive).solve(burt)
    check_few_records(fit, burt, [i for i, name in enumerate(columns) if name not in passive])
    return ManyModes(fit.keeping(records))
