"""Test whether layers have the same odds ratios, whatever their margins.

That is the log-linear model with no three-way interaction. Tables are over (…, layer, x, y).
"""

from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ...core.arrays import batch_counts, ratio
from ...core.deferred import sparse
from ...core.messages import ApproximationWarning, warn
from ...core.options import check_dense, fits_dense
from ...inference.chunked import MOST_UNITS
from ...inference.design import USUAL_LEVEL, Sampling, check_enough_units
from ...inference.flips import flip
from ...inference.series import describe_memory
from ...inference.study import Study, sample_size_of
from ...inputs.records import AnyRecords, Records
from ...inputs.sample import SampleSize
from ...labels.arrays import by_mode, dataset, scalar
from ..pair.scores import residual_features
from .fit import LayersFit
from .rereading import LayersReader

_MOST_SWEEPS, _TOLERANCE = 100, 1e-5
_BATCH = 2**17
_MOST_CELLS = 10**6
# A cell is well filled if it expects so many records, or the weight of so many units.
_WELL_FILLED = 5
_DEALS, _MOST_DEALT = (10, 100), 2**22


class Change(NamedTuple):
    """Pearson's χ² and then the statistic of each mode, as observed and over the null's draws."""

    observed: np.ndarray
    drawn: np.ndarray

    @property
    def p_values(self) -> np.ndarray:
        """The share of the draws, with the data among them, that are at least as large."""
        n_as_large = np.sum(self.drawn >= self.observed * (1 - 1e-7) - 1e-9, axis=0)
        return (1 + n_as_large) / (1 + len(self.drawn))


def run_change_test(
    fit: LayersFit,
    sampling: Sampling,
    data: Any,
    n: SampleSize,
    n_draws: int,
    rng: np.random.Generator,
) -> xr.Dataset:
    """Draw tables if the records are independent, and otherwise flip signs."""
    check_dense("The test of change", (2, n_draws, 1 + fit.n_modes), "Take fewer draws")
    tables, study = tables_of(fit), None
    is_dimension = isinstance(sampling.groups, str) and sampling.groups in fit.pooled.dims
    if is_dimension and data is None and fit.kept_records is None:
        raise TypeError(
            "The test of change cannot take whole rows as groups=, since it compares each row's "
            "own odds ratios across the layers. Stack the layers into one table, with the layer as "
            "side information and the row's label as given=, and use mp.independence_test."
        )
    if n is not None and (sampling.given or data is not None):
        raise ValueError(
            f"{[*sampling.given, 'data'][0]}= takes no n=, since the sample size is the number of "
            "records. Leave n= out."
        )
    has_kept_weights = fit.is_weighted and fit.kept_records is not None
    if sampling.given or data is not None or (has_kept_weights and n is None):
        study = LayersReader(fit, "The test of change").study(sampling, data)
    if study is not None and (sampling.given or fit.is_weighted):
        if sampling.weights is not None and not fit.is_weighted:  # it is made again with these
            fit = study.fit(fit.n_modes)
        found = change_under_design(fit, study, n_draws, rng)
        attrs = {"method": "flips of signs"} | study.attrs
    else:
        assert fit.sample is not None
        counts = tables * (sample_size_of(fit.sample, fit.total, n) / fit.total)
        found = change_in_counts(fit, counts, n_draws, rng)
        attrs = {"method": "tables drawn without a three-way interaction"}
    is_significant = found.p_values.min() <= USUAL_LEVEL
    if sampling.kind == "record" or (sampling.kind == "block" and is_significant):
        records = fit.kept_records if study is None else study.raw or study.counted
        _warn_of_memory(fit, records, sampling.block)
    return dataset(
        scalar(found.p_values[0], "p_value", "p-value of the odds ratios being the same"),
        scalar(found.observed[0], "chi2", "Pearson's χ² of the three-way interaction"),
        by_mode(found.p_values[1:], "mode_p_value", "p-value of no change along the mode").copy(),
    ).assign_attrs(attrs)


def _warn_of_memory(fit: LayersFit, records: AnyRecords | None, block: int | None) -> None:
    def first_features(records: Records[Any]) -> list[np.ndarray]:
        # The layers' margins may differ, so their means are no memory.
        layer, masses = records.variables[-1].values, records.masses
        sides = [residual_features(fit.pooled, records, axis)[:, 0] for axis in (0, 1)]
        totals = np.bincount(layer, masses)
        return [side - ratio(np.bincount(layer, side * masses), totals)[layer] for side in sides]

    if not (isinstance(records, Records) and fits_dense(2, len(records), fit.n_modes)):
        return
    if (why := describe_memory(records, first_features, block)) and _lie_in_runs(records):
        warn(f"The p-values are too small, since {why}.", ApproximationWarning)


def _lie_in_runs(records: Records[Any]) -> bool:
    """Say whether layers last for several steps. Those that alternate share the same spells."""
    assert records.origin is not None
    steps, layers = records.origin.steps(), records.variables[-1].values.astype(np.int64)
    return bool(np.mean(np.diff(np.unique(layers * (steps.max() + 2) + steps)) == 1) > 0.5)


def tables_of(fit: LayersFit) -> np.ndarray:
    """Return the table of every layer, with zeros for one that has no records."""
    what = "The test of change"
    fit.pooled.require_free_features(what)
    shape = len(fit.axis), *fit.pooled.require_joint(what).table.shape
    if np.prod(shape, dtype=float) > _MOST_CELLS:
        raise ValueError(
            f"{what} takes at most {_MOST_CELLS:,} cells, but the layers have "
            f"{' × '.join(f'{size:,}' for size in shape)}. Pool rare labels with min_count=."
        )
    check_dense(what, (8, *shape), "Pool rare labels with min_count=")
    tables = np.zeros(shape)
    crosstabs = {i: layer.require_joint(what) for i, layer in fit.layers.items()}
    for position, crosstab in {**crosstabs, **fit.spare_tables}.items():
        tables[position] = crosstab.table.to_dense()
    if np.count_nonzero(tables.any(axis=(1, 2))) < 2:
        raise ValueError(f"{what} needs two layers of {fit.axis.name!r} that have records.")
    return tables


def change_in_counts(
    fit: LayersFit, counts: np.ndarray, n_draws: int, rng: np.random.Generator
) -> Change:
    """Draw tables from the model without change, and fit that model to each draw.

    Draws of a sparse table have more empty margins than it has, and so fewer degrees of freedom.
    So where whole counts have rare cells, the draws keep the pooled table, and their χ² is made up
    for the margins that they still lose.
    """
    expected, pooled = fit_without_change(counts), counts.sum(axis=0)
    is_sparse = (
        np.allclose(counts, np.rint(counts)) and pooled[pooled > 0].min() < _WELL_FILLED - 0.5
    )

    def draw(count: int) -> np.ndarray:
        tables = _draw_tables(expected, count, rng, by_cell=is_sparse)
        fitted = fit_without_change(tables, expected)
        statistics = _statistics(fit, tables - fitted, fitted)
        if is_sparse:
            statistics[:, 0] += _degrees_of_freedom(expected) - _degrees_of_freedom(fitted)
        return statistics

    observed = _statistics(fit, counts - expected, expected)
    return Change(observed, np.concatenate([draw(n) for n in _batches(n_draws, counts.size)]))


def _draw_tables(
    expected: np.ndarray, count: int, rng: np.random.Generator, *, by_cell: bool
) -> np.ndarray:
    """Deal each layer's records to its cells, or else each pooled cell's records to the layers."""
    means = expected.reshape(len(expected), -1)
    sizes = (means := means.T if by_cell else means).sum(axis=1)
    shares = ratio(means, sizes[:, None])
    cells = rng.multinomial(np.rint(sizes).astype(np.int64), shares, (count, len(sizes)))
    return (cells.mT if by_cell else cells).reshape(count, *expected.shape).astype(float)


def _degrees_of_freedom(fitted: np.ndarray) -> np.ndarray:
    """Count the cells that can have records, less the model's parameters for them."""
    counts = [
        (-1) ** n * np.count_nonzero(fitted.sum(axes, keepdims=True), axis=(-3, -2, -1))
        for n in range(4)
        for axes in combinations((-3, -2, -1), n)
    ]
    return np.sum(counts, axis=0)


def change_under_design(
    fit: LayersFit, study: Study, n_draws: int, rng: np.random.Generator
) -> Change:
    """Flip the sign of each unit's part in the residuals. The records end with their layer."""
    shape = len(fit.axis), *(len(side.alphabet) for side in fit.sides)
    pooled = None if study.is_chunked else study.design.pooled(MOST_UNITS, rng)
    design, by_unit = study.sum_by_unit(partial(_sum_cells, shape), rng, pooled)
    check_enough_units(design, USUAL_LEVEL)
    # χ² is for weights whose mean is 1, which those that Dask holds do not have yet.
    by_unit = sparse.csr_array(by_unit) * (study.records.add_up(_count_weighted) / by_unit.sum())
    counts = by_unit.sum(axis=0).reshape(shape)
    expected = fit_without_change(counts)

    def statistics(signs: np.ndarray) -> np.ndarray:
        flipped = (signs @ by_unit).reshape(len(signs), *shape)
        return _statistics(fit, _beyond_margins(flipped, expected), expected)

    batches = _batches(n_draws, counts.size + len(design))
    drawn = np.concatenate(list(flip(design, statistics, batches, rng)))
    drawn *= _shortfall_of_flips(by_unit, expected, rng)
    return Change(_statistics(fit, counts - expected, expected), drawn)


def _sum_cells(
    shape: tuple[int, ...], records: Records[Any], unit: np.ndarray, n_units: int
) -> Any:
    x, y, by = records.variables
    cells = np.ravel_multi_index((by.values, x.values, y.values), shape)
    return sparse.csr_array((records.masses, (unit, cells)), (n_units, int(np.prod(shape))))


def _count_weighted(records: Records[Any]) -> int:
    return int(np.count_nonzero(records.masses))


def fit_without_change(tables: np.ndarray, start: np.ndarray | None = None) -> np.ndarray:
    """Match all three two-way margins by iterative proportional fitting."""
    fitted = np.ones(tables.shape) * (1 if start is None else start)
    margins = {axis: _margin(tables, axis) for axis in (-1, -2, -3)}
    for _ in range(_MOST_SWEEPS):
        worst = 0.0
        for axis, margin in margins.items():
            found = _margin(fitted, axis)
            worst = max(worst, np.max((found - margin) ** 2 / np.maximum(margin, 1)))
            fitted *= ratio(margin, found)
        if worst < _TOLERANCE**2:
            break
    return fitted


def _shortfall_of_flips(by_unit: Any, expected: np.ndarray, rng: np.random.Generator) -> float:
    """Return how many times larger χ² is than its flips, when nothing has changed.

    In a sparse table, the fit follows each unit's weight in a cell, and so hides some of its
    spread. To measure that, those weights are dealt out again among the cells of their layers.
    """
    n_cells, sizes = expected[0].size, by_unit.data
    if expected[expected > 0].min() * sizes.sum() >= _WELL_FILLED * np.sum(sizes**2):
        return 1.0
    n_deals = int(np.clip(_MOST_DEALT // max(len(sizes), expected.size), *_DEALS))
    cumulative = np.cumsum(expected)
    ends, layer = np.append(0, cumulative[n_cells - 1 :: n_cells]), by_unit.indices // n_cells
    sums = np.zeros(2)
    for count in _batches(n_deals, expected.size + len(sizes)):
        places = rng.uniform(ends[layer], ends[layer + 1], (count, len(sizes)))
        cells = np.searchsorted(cumulative[:-1], places, "right")
        tables, flipped = (
            np.reshape(
                [np.bincount(row, w, expected.size) for row in cells], (count, *expected.shape)
            )
            for w in (sizes, sizes * rng.choice([-1, 1], len(sizes)))
        )
        fitted = fit_without_change(tables, expected)
        residuals = tables - fitted, _beyond_margins(flipped, fitted)
        sums += [ratio(part**2, fitted).sum() for part in residuals]
    return max(sums[0] / sums[1], 1.0) if sums[1] > 1e-9 else 1.0


def _beyond_margins(changes: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Return the residuals that small changes to the cells would give. They are overwritten."""
    shares = {axis: ratio(expected, _margin(expected, axis)) for axis in (-1, -2, -3)}
    for _ in range(_MOST_SWEEPS):
        worst = 0.0
        for axis, share in shares.items():
            worst = max(worst, np.abs(margin := _margin(changes, axis)).max())
            changes -= share * margin
        if worst < _TOLERANCE * np.sqrt(expected.max()):
            break
    return changes


def _margin(tables: np.ndarray, axis: int) -> np.ndarray:
    """Sum over one axis, and keep it. `einsum` is several times as quick on short axes."""
    kept = "lxy".replace("lxy"[axis], "")
    return np.expand_dims(np.einsum(f"...lxy->...{kept}", tables), axis)


def _statistics(fit: LayersFit, residuals: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Return Pearson's χ², and the layers' squared residual covariances along each pooled mode."""
    f, g = (side.features for side in fit.sides)
    chi2 = ratio(residuals**2, expected).sum(axis=(-3, -2, -1))
    along_modes = np.sum(residuals @ g * f, axis=-2) ** 2
    sizes = expected.sum(axis=(-2, -1))[..., None]
    return np.concatenate([chi2[..., None], ratio(along_modes, sizes).sum(axis=-2)], axis=-1)


def _batches(n_draws: int, size: int) -> list[int]:
    return batch_counts(n_draws, _BATCH // size)
