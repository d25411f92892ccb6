"""Rank the columns of a frame by their dependence on one target."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from .batches.memory import check_joined
from .labelled import measure_map
from .reading.doubts import Doubts
from .reading.inputs import PAIR_DIMS, MapInputs
from .reading.lags import are_times
from .reading.variables import Name

_DIM = PAIR_DIMS[0]
# Below this product of two autocorrelations, the noise floor is at most a fifth too low.
_LEAST_SHARED_MEMORY = 0.2


def rank_columns(
    columns: Iterable[tuple[Name, MapInputs | str]],
    n_columns: int,
    doubts: Doubts,
    prepare: Callable[[MapInputs], dict[str, Any]],
    times: pd.Index | None,
    **options: Any,
) -> tuple[xr.Dataset, xr.Variable]:
    """Measure one column at a time, and put the best first unless the result is lazy or a grid.

    Return the field's extremes too. `prepare` gives a column's lags and the options of its tests.
    `times` is the time index of pandas input.
    """
    extremes = []
    results: dict[Name, xr.Dataset | None] = {}
    for name, inputs in columns:
        if isinstance(inputs, str):
            doubts.unusable[name], results[name] = inputs, None
            continue
        own = prepare(inputs)
        if not inputs.is_lazy:
            shape = n_columns, *inputs.map_shape, *own["lags"].shape
            check_joined("The ranking", shape, options["n_modes"])
        result, largest = measure_map(inputs, doubts, **own, **options)
        extremes.append(largest)
        if not inputs.is_lazy and np.isnan(result["score"].values).all():
            doubts.add_without_modes(name, result["n"].values, has_target=True)
        is_series = are_times(inputs.y.values.indexes.get(inputs.dims[0], times))
        if is_series and own["permutations"] is None and _may_score_by_memory(inputs, result):
            doubts.persistent.append(name)
        results[name] = result

    usable = [result for result in results.values() if result is not None]
    if not usable:
        raise ValueError(f"No column can be ranked. {' '.join(doubts.unusable.values())}")
    blank = xr.full_like(usable[0], dict.fromkeys(usable[0], np.nan) | {"n": 0})
    ranking = xr.concat(
        [blank if result is None else result for result in results.values()],
        _DIM,
        data_vars="all",
        coords="minimal",
        compat="override",
        join="exact",
    )
    labels = pd.Index([name.title for name in results], tupleize_cols=False)
    ranking = ranking.assign_coords({_DIM: labels}).transpose(_DIM, ..., "mode")
    ranking["noise_floor"].attrs["long_name"] = "90th percentile of σ₁ under independence"
    ranking["sigma"].attrs["comment"] = "It grows with a column's labels and gaps. Compare scores."
    return _best_first(ranking), xr.Variable.concat(extremes, _DIM).max(_DIM, skipna=False)


def _may_score_by_memory(inputs: MapInputs, result: xr.Dataset) -> bool:
    """Say whether a lone series passes a floor that autocorrelation might raise above its σ₁."""
    is_plain = not (inputs.is_lazy or inputs.controls) and inputs.groups is None
    if not (is_plain and len(inputs.dims) == result["score"].size == 1 and result["score"] > 0):
        return False
    series = {side: getattr(inputs, side).values.values.ravel() for side in "xy"}
    ranks = pd.DataFrame(series).dropna().rank()
    with np.errstate(invalid="ignore", divide="ignore"):
        shared = min(ranks["x"].autocorr() * ranks["y"].autocorr(), 0.999)
    floor = result["noise_floor"].item() * np.sqrt((1 + shared) / (1 - shared))
    return bool(shared > _LEAST_SHARED_MEMORY and result["sigma"].values.flat[0] < floor)


def _best_first(ranking: xr.Dataset) -> xr.Dataset:
    if ranking["score"].ndim > 1 or ranking["score"].chunks is not None:
        return ranking
    # Columns under their floors all score zero; the nearest to its floor comes first.
    shortfall = (ranking["noise_floor"] / ranking["sigma"][:, 0].clip(1e-300)).values
    is_discounted = (shortfall < 1 + 1e-7) & (ranking["score"].values == 0)
    order = np.lexsort((np.where(is_discounted, np.inf, shortfall), -ranking["score"].values))
    return ranking.isel({_DIM: order})
