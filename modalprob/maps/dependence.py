"""Maximal correlation and mutual information, broadcast like ``xr.corr``."""

import math
from collections.abc import Hashable, Mapping, Sequence
from copy import deepcopy
from functools import lru_cache
from typing import Any, Literal

import numpy as np
import xarray as xr

from ..bases.builtin import Bins, Linear, Spline
from ..core.arguments import Seed, as_generator, as_integer
from ..core.containers import as_pandas
from ..core.messages import warns_once
from ..core.types import ColumnOrName, ControlsLike, FieldLike
from ..inference.design import Sampling
from ..inputs.features import Dims
from .batches.memory import check_joined, check_permutations
from .labelled import measure_map, note_unusable_in_pairs
from .ranking import rank_columns
from .reading.doubts import Doubts
from .reading.inputs import (
    PAIR_DIMS,
    MapArguments,
    MapInputs,
    is_frame,
    read_against_target,
    read_all_pairs,
    read_pair,
)
from .reading.lags import describe_uneven_steps, index_of_times, read_lags
from .significance.field import FieldDraws, add_field_tests
from .significance.permutations import Permutations

MapBasis = (
    Literal["categorical", "bins", "spline", "linear", "dtype"] | Bins | Spline | Linear | None
)
MapBases = MapBasis | Mapping[Hashable, MapBasis]
Lags = int | Sequence[int] | np.ndarray | None

_MOST_MODES = 255


def maximal_correlation(
    x: FieldLike,
    y: ColumnOrName | None = None,
    dim: Dims = None,
    *,
    weights: ColumnOrName | None = None,
    x_basis: MapBasis = None,
    y_basis: MapBasis = None,
    bases: MapBases = None,
    given: ControlsLike | None = None,
    given_basis: MapBases = None,
    lags: Lags = None,
) -> xr.DataArray:
    """Return σ₁, the most that any function of x correlates with any function of y.

    **It is well above zero for short independent series**: up to about 2√((bins − 1) / n), which
    is 0.4 for 100 samples and 0.19 for 1,000. `dependence` gives a p-value and a noise floor.

    Parameters
    ----------
    x, y : DataArray, Series or one-dimensional array
        They broadcast by dimension name, and their indexes must agree. Dask arrays stay lazy. A
        Dataset or DataFrame alone gives every pair of its variables, over ``variable`` and
        ``variable_2``. With a y, which may then be a variable's name, its variables are ranked
        against that target, over ``variable``.
    dim : str or list of str, optional
        The dimensions to reduce. By default, all that x and y share.
    weights : DataArray, Series or array, optional
        Finite and not negative. With a frame it may be a variable's name.
    x_basis, y_basis : {"categorical", "bins", "spline", "linear", "dtype"} or basis, optional
        A basis is a `Bins`, `Spline` or `Linear` of `modalprob.bases`, and is fitted in each cell.
        By default, floats get quantile bins in each cell, as many as the cube root of its number
        of pairs, from 2 to 32. Anything else is categorical, as is a series of at most 12
        different whole floats. Dates and durations are binned where too few records share each
        value. A series may have up to 256 labels or bins.
    bases : dict, basis or "dtype", optional
        A basis for some variables by name, or one for all. Under "dtype", numbers, dates and
        durations are quantities, and text, categoricals and booleans are labels. That is the
        default of a ranking, where `y_basis` may give the target's.
    given : variable, frame, str or list of str, optional
        Controls, which are regressed out of both sides' bases, additively. Text names a coordinate,
        a part of a date such as "time.month", or a variable of the frame x. A control may be a
        field, and broadcasts like x and y.
    given_basis : dict or basis, optional
        By default numbers and dates get splines. Text, categoricals, booleans and a part of a date
        that is named as text are labels, of which a control may have 1,000.
    lags : int or list of int, optional
        At lag k, x at step t + k is paired with y, the controls and the weights at step t, so a
        positive lag means that y leads. The steps are those of the first of `dim` that both have.
        The result gains the dimension ``lag``.

    Returns
    -------
    DataArray
        Over the other dimensions. Pairs with a missing value are dropped cell by cell. A cell that
        is empty, or in which either series is constant, is NaN. A ranking holds σ₁ too, in the
        order of the ``score`` of `dependence`, with that and ``noise_floor`` as coordinates.

    Warns
    -----
    DataWarning
        Once, naming the variables with too few records for each label, with a σ₁ that a few
        records make, with gaps that cost over half of the records, that the controls determine, or
        that cannot be used in a ranking or among all pairs, and so are NaN; and times that do not
        rise evenly, under `lags`.
    ApproximationWarning
        If a table has so few records for its levels that σ₁ is mostly noise.

    Examples
    --------
    >>> import numpy as np
    >>> x = np.linspace(-1, 1, 1000)
    >>> round(mp.maximal_correlation(x, x**2).item(), 2)
    1.0
    """
    x = as_pandas(x)
    arguments = MapArguments(x, y, dim, weights, x_basis, y_basis, bases, given, given_basis)
    result = _measure(arguments, lags, n_modes=1, with_information=False)
    sigma = result["sigma"].isel(mode=0, drop=True).rename("maximal_correlation")
    if "score" in result.data_vars:
        return sigma.assign_coords(score=result["score"], noise_floor=result["noise_floor"])
    return sigma


def dependence(
    x: FieldLike,
    y: ColumnOrName | None = None,
    dim: Dims = None,
    *,
    n_modes: int = 3,
    weights: ColumnOrName | None = None,
    x_basis: MapBasis = None,
    y_basis: MapBasis = None,
    bases: MapBases = None,
    given: ControlsLike | None = None,
    given_basis: MapBases = None,
    lags: Lags = None,
    permutations: int = 0,
    block: int | None = None,
    groups: ColumnOrName | None = None,
    seed: Seed = 0,
) -> xr.Dataset:
    """Return the top σ and the mutual information in each cell and, on request, their noise.

    **Both are well above zero for short independent series.** Pass `permutations` to see by how
    much.

    ``dependence(frame, target)`` ranks the columns of a DataFrame, Dataset or dict by the score
    (σ₁ − floor) / (1 − floor), or 0 if that is negative. Each column has its own floor, so that
    many labels or few records gain it nothing.

    Parameters
    ----------
    x, y, dim, weights, x_basis, y_basis, bases, given, given_basis, lags
        See `maximal_correlation`.
    n_modes : int
        A mode that a cell's bases are too small to have is NaN.
    permutations : int
        How many times to shuffle y against x. The least p-value is 1 / (permutations + 1). Where
        `weights` vary along the series, the signs of the weighted products are flipped instead,
        and a table's small p-value must also stand under a shuffle that leaves each variable its
        weights. Under `given`, the signs of the residuals' products are flipped.
    block : int, optional
        The length of the runs that are shuffled whole, along the first of `dim` that both
        have. Other dimensions move together. It counts valid samples, and is at most half of
        them. By default each cell's autocorrelation at all lags decides, up to a sixth of them.
        For a cycle, such as the hour, avoid multiples of its period.
    groups : labels or str, optional
        Each record's cluster, such as its respondent or school, or the name of a column, a
        coordinate or a part of a date. Noise floors, scores and p-values then take only whole
        groups to be independent. They may differ in size, and replace `block`.
    seed : int or Generator

    Returns
    -------
    Dataset
        ``sigma``, with ``mode`` last; ``information``, the plug-in estimate from the bins; and
        ``n``, the number of complete pairs. With `permutations`, also the ``p_value`` of σ₁; the
        ``noise_floor`` that σ₁ passes in 5% of the shuffles, which is the 95th percentile where
        the rest of the library gives the 90th; and each cell's ``block``, unless there are
        `groups`. ``information`` needs a table, so it is NaN with a spline or linear basis, and
        under `given`.

        With `permutations`, ``q_value`` is Benjamini and Hochberg's over all cells and lags, and
        ``field_p_value`` tests whether any of them shows more than chance. Both leave out the
        pairs of a variable with itself.

        A ranking always has ``score`` and ``noise_floor``, there the 90th percentile of σ₁ for
        independent records or groups or, if it is higher, under `permutations`. The best column
        comes first, unless the result is lazy or has other dimensions. A column may have any number
        of labels. One that cannot be used is NaN.

    Warns
    -----
    ApproximationWarning
        If the series vary too slowly for the longest default block, if time series are ranked
        without `permutations`, if there are under ten groups, or if a sparse table's results are
        mostly noise. Beside other findings, this is a line of the call's `DataWarning`.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> x = rng.standard_normal(1000)
    >>> result = mp.dependence(x, x**2 + rng.standard_normal(1000), permutations=99)
    >>> round(result.sigma.sel(mode=1).item(), 1), result.p_value.item()
    (0.7, 0.01)
    >>> ranking = mp.dependence(mp.datasets.penguins(), "body_mass_g")
    >>> ranking.score.to_series().head(2).round(1).to_dict()
    {'flipper_length_mm': 0.9, 'species': 0.8}
    """
    if as_integer("n_modes", n_modes) > _MOST_MODES:
        raise ValueError(f"n_modes can be at most {_MOST_MODES}; got {n_modes}.")
    as_integer("permutations", permutations, least=0)
    x = as_pandas(x)
    Sampling(groups=groups, block=block).check()
    if groups is not None and not (permutations or (y is not None and is_frame(x))):
        raise ValueError("groups= changes only noise floors and p-values. Pass permutations= too.")
    arguments = MapArguments(
        x, y, dim, weights, x_basis, y_basis, bases, given, given_basis, groups
    )
    return _measure(arguments, lags, n_modes, permutations=permutations, block=block, seed=seed)


@warns_once
def _measure(
    arguments: MapArguments,
    lags: Lags,
    n_modes: int,
    *,
    with_information: bool = True,
    permutations: int = 0,
    block: int | None = None,
    seed: Seed = 0,
) -> xr.Dataset:
    """Measure a pair, all pairs, or a frame against a target, and give the call's one warning."""
    x, y = arguments.x, arguments.y
    rng, doubts = as_generator(seed), Doubts()
    times = index_of_times(x, y)
    if lags is not None:
        doubts.add_remark(describe_uneven_steps(times))
    options: dict[str, Any] = {"with_information": with_information, "block": block}
    kept = ["sigma", "information", "n"]
    has_groups = arguments.groups is not None
    tests = ["p_value", "noise_floor", *["block"] * (not has_groups)] if permutations else []
    is_ranking = y is not None and is_frame(x)
    # A map's permutations must be the generator's first draws, or seeded results would change.
    options["seed"] = int((rng if is_ranking else deepcopy(rng)).integers(2**63))

    @lru_cache(maxsize=1)  # the columns of a ranking share their permutations
    def draw_for_length(n_steps: int, has_many_cells: bool) -> dict[str, Any]:
        drawn = _draw_permutations(permutations, n_steps, block, rng)
        field = (
            FieldDraws.like(drawn, 1 if has_groups else block) if drawn and has_many_cells else None
        )
        return {"permutations": drawn, "field": field}

    def prepare(inputs: MapInputs) -> dict[str, Any]:
        n_steps = inputs.x.values.sizes[inputs.dims[0]]
        steps = read_lags(lags, inputs.dims[0], n_steps)
        has_many_cells = is_ranking or math.prod(inputs.map_shape) * steps.size != 1
        n_units = n_steps if inputs.groups is None else int(inputs.groups.max()) + 1
        return draw_for_length(n_units, has_many_cells) | {"lags": steps}

    if is_ranking:
        columns = read_against_target(arguments)
        options |= {"n_modes": n_modes, "is_ranking": True}
        result, extremes = rank_columns(columns, len(x.keys()), doubts, prepare, times, **options)
        result = result[list(dict.fromkeys(["score", *kept, "noise_floor", *tests]))]
    else:
        inputs, unusable = read_all_pairs(arguments) if y is None else (read_pair(arguments), {})
        doubts.unusable |= unusable
        # With lags, the two orders of a pair are different questions.
        is_mirrored = y is None and permutations > 0 and lags is None
        if is_mirrored and not inputs.is_lazy:
            check_joined("Testing all pairs", inputs.map_shape, n_modes)
        result, extremes = measure_map(
            inputs, doubts, n_modes=n_modes, **prepare(inputs), **options
        )
        if y is None and not inputs.is_lazy:
            note_unusable_in_pairs(inputs, result, doubts)
        result = _mirror(result[kept + tests]) if is_mirrored else result[kept + tests]
    if permutations:
        is_counted = True if y is not None else inputs.x.number != inputs.y.number
        result = add_field_tests(result, extremes, is_counted)
    if block is not None:
        doubts.check_block(block)
    if arguments.weights is not None:
        doubts.add_totals(x, y, arguments.weights)
        if permutations or is_ranking:
            doubts.add_counts(x, y, arguments.weights)
    doubts.warn()
    return result


def _draw_permutations(
    n_permutations: int, n_steps: int, block: int | None, rng: np.random.Generator
) -> Permutations | None:
    if block is not None and not (n_permutations and as_integer("block", block) <= n_steps // 2):
        raise ValueError(
            f"block= needs permutations=, and can be at most {n_steps // 2}, which is half of the "
            f"series; got {block}."
        )
    if not n_permutations:
        return None
    check_permutations(n_permutations, n_steps)
    return Permutations.draw(n_permutations, n_steps, rng)


def _mirror(result: xr.Dataset) -> xr.Dataset:
    """Copy each pair's results to the reversed pair, so that both have the same test."""
    first, second = (xr.DataArray(np.arange(result.sizes[d]), dims=d) for d in PAIR_DIMS)
    mirror = result.rename(dict(zip(PAIR_DIMS, PAIR_DIMS[::-1], strict=True)))
    return result.where(first <= second, mirror)
