"""Test whether layers have the same odds ratios, whatever their margins.

That is the log-linear model with no three-way interaction. Tables are over (…, layer, x, y).
"""

from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import ratio
from ...core.deferred import sparse
from ...core.options import check_dense
from ...inference.design import Design
from ...inputs.records import Records
from .fit import LayersFit

_MOST_SWEEPS, _TOLERANCE = 100, 1e-5
_BATCH = 2**17
_MOST_CELLS = 10**6
_MOST_UNITS = 4096
# Flips need no correction if every cell expects the weight of this many units.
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
    """Draw each layer's records from the model without change, and fit that model to each draw."""
    expected, sizes = fit_without_change(counts), counts.sum(axis=(1, 2))
    shares = ratio(expected, expected.sum(axis=(1, 2), keepdims=True)).reshape(len(counts), -1)

    def draw(count: int) -> np.ndarray:
        cells = rng.multinomial(np.rint(sizes).astype(np.int64), shares, (count, len(sizes)))
        tables = cells.reshape(count, *counts.shape).astype(float)
        fitted = fit_without_change(tables, expected)
        return _statistics(fit, tables - fitted, fitted)

    observed = _statistics(fit, counts - expected, expected)
    return Change(observed, np.concatenate([draw(n) for n in _batches(n_draws, counts.size)]))


def change_under_design(
    fit: LayersFit, records: Records[Any], design: Design, n_draws: int, rng: np.random.Generator
) -> Change:
    """Flip the sign of each unit's part in the residuals. The records end with their layer."""
    x, y, by = records.variables
    shape, design = (
        (len(by.alphabet), len(x.alphabet), len(y.alphabet)),
        design.pooled(_MOST_UNITS, rng),
    )
    weights = np.ones(len(records)) if records.weights is None else records.weights
    places = design.unit, np.ravel_multi_index((by.values, x.values, y.values), shape)
    by_unit = sparse.csr_array((weights, places), (len(design), int(np.prod(shape))))
    counts = by_unit.sum(axis=0).reshape(shape)
    expected = fit_without_change(counts)

    def draw(count: int) -> np.ndarray:
        signs = design.signs(count, rng)
        if len(design.strata) > 1:  # strata may differ from each other by design
            signs = design.centred(signs) + signs.mean(axis=1, keepdims=True)
        flipped = (signs @ by_unit).reshape(count, *shape)
        return _statistics(fit, _beyond_margins(flipped, expected), expected)

    observed = _statistics(fit, counts - expected, expected)
    drawn = np.concatenate([draw(n) for n in _batches(n_draws, counts.size + len(design))])
    drawn *= _shortfall_of_flips(by_unit, expected, rng)
    return Change(observed, drawn)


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
    step = max(_BATCH // size, 1)
    return [min(step, n_draws - start) for start in range(0, n_draws, step)]
