"""Draw whole tables, by the bootstrap or from the Dirichlet posterior, and decompose them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np
import xarray as xr

from ...core.arguments import as_integer, as_number
from ...core.options import check_dense
from ...inference.design import Design
from ...inference.labelling import Correction, Noise, recentred
from ...inference.modal import DEFAULT_DRAWN_MODES, SPARE_MODES
from ...inference.resampling import DrawOptions, as_one_draw, resample_and_solve
from ...inference.study import Study
from ...solvers.solve import Settings
from ...sums.crosstab import Crosstab
from .batched import blas_for_batches, decompose_all, tables_per_batch
from .draws import PairLabeller
from .fit import ModesFit
from .floors import is_sparse, noise_floor_of
from .tables import TableRecipe, count_table_modes
from .units import TableUnits

# Past this many cells a table is never made dense.
_MOST_DENSE_CELLS = 40_000
_FEWEST_RECORDS_PER_CELL = 3


class _Bias(NamedTuple):
    """The σ and information that the draws scatter about, and how much a prior has diluted them."""

    sigma: np.ndarray
    information: float
    dilution: float = 1.0


def bootstrap_table(
    study: Study, options: DrawOptions, doubts: Callable[[ModesFit, Design], list[str]]
) -> xr.Dataset:
    """Resample the units behind a table. A large one stays sparse."""
    n_modes, n_draws, debias, rng, progress = options
    units, amounts = TableUnits.of(study, rng), cast(TableRecipe, study.recipe).regularize
    modes, k = _estimate(units.joint, n_modes, n_draws, amounts)
    table, resample = units.joint.table.without_empty_labels(), partial(units.resample, rng=rng)
    if (n_cells := table.shape[0] * table.shape[1]) <= _MOST_DENSE_CELLS:
        places = np.ravel_multi_index(table.cells()[:2], table.shape)

        def tables(count: int) -> np.ndarray:
            cells = np.zeros((count, n_cells))
            cells[:, places] = resample(count)
            return cells.reshape(count, *table.shape)

        drawn = _decompose_dense(modes, n_draws, tables, len(units.design))
    else:
        # The error of σ is about the square of the tolerance, far below its spread.
        settings = Settings(tol=1e-3, seed=rng, progress=False)
        solve = partial(_decompose_sparse, modes, units, settings)
        drawn = resample_and_solve(resample, solve, n_draws, 1, progress)
    size = units.effective_size(rng)
    floor = noise_floor_of(units.joint, units.n, amounts, rng) * np.sqrt(units.n / size)
    bias = _Bias(modes.sigma, table.mutual_information()) if debias else None
    noise = Noise(size, floor, doubts(modes, units.design))
    return _label(drawn, modes, k, noise, bias, "bootstrap")


def draw_posterior(
    joint: Crosstab, size: float, prior: float | None, options: DrawOptions
) -> xr.Dataset:
    """Draw tables from the posterior, for `size` records and a `prior` count in each cell."""
    n_modes, n_draws, debias, rng, _ = options
    n_cells = int(np.prod([len(labels) for labels in joint.table.support]))
    strength = n_cells * (1 if prior is None else as_number("prior", prior, positive=True))
    if size < _FEWEST_RECORDS_PER_CELL * max(strength, n_cells / 3):
        raise ValueError(
            f"The table has {size:,.0f} records in {n_cells:,} cells, which is too few: a "
            f"prior of {strength:,.0f} records, or the empty cells, would swamp them. Use "
            "mp.bootstrap, or pool rare labels."
        )
    modes, k = _estimate(joint, n_modes, n_draws, (0.0, 0.0))
    check_dense("The posterior", (8, n_cells), "Use mp.bootstrap")
    p = joint.table.without_empty_labels().to_dense() / joint.total
    shares = np.outer(p.sum(axis=1), p.sum(axis=0)) if prior is None else 1 / n_cells
    alpha = size * p + strength * shares
    drawn = _decompose_dense(modes, n_draws, lambda m: rng.standard_gamma(alpha, (m, *p.shape)))
    centre = decompose_all(alpha[None], modes.n_modes, (0.0, 0.0))
    bias = _Bias(centre.sigma[0], centre.information[0], 1 + strength / size) if debias else None
    noise = Noise(size, noise_floor_of(joint, size, (0.0, 0.0), rng))
    return _label(drawn, modes, k, noise, bias, "posterior")


def _estimate(
    joint: Crosstab, n_modes: int | None, draws: int, regularize: tuple[float, float]
) -> tuple[ModesFit, int]:
    """Return the observed table's modes, with a few to spare, and the number asked for."""
    most = joint.table.most_modes
    n_modes = min(DEFAULT_DRAWN_MODES, max(most, 1)) if n_modes is None else n_modes
    k = count_table_modes(joint, as_integer("n_modes", n_modes))
    followed = min(k + SPARE_MODES, most)
    # The features are held twice: as they are found, and once they are aligned.
    shape = 2, as_integer("draws", draws, least=2), sum(joint.table.shape), followed
    check_dense("The draws", shape, "Take fewer draws or modes, or prune rare labels")
    return TableRecipe(n_modes=followed, regularize=regularize).solve(joint), k


def _decompose_dense(
    modes: ModesFit, n_draws: int, tables: Callable[[int], np.ndarray], n_units: int = 0
) -> list[np.ndarray]:
    """Return σ, f, g and the information of `tables`, which have only the labels with records."""
    x, y = supports = [np.flatnonzero(side.marginal) for side in modes.sides]
    k, regularize = modes.n_modes, modes.regularize
    solve = partial(decompose_all, n_modes=k, regularize=regularize, n_in_job=n_draws)
    batch_size = tables_per_batch(max(len(x) * len(y), n_units // 16))
    with blas_for_batches((len(x), len(y))):
        drawn = resample_and_solve(tables, solve, n_draws, batch_size)
    for i, (side, support) in enumerate(zip(modes.sides, supports, strict=True), start=1):
        if len(support) < len(side.alphabet):  # labels without records keep f = 0
            found, drawn[i] = drawn[i], np.zeros((n_draws, *side.features.shape))
            drawn[i][:, support] = found
    return drawn


def _decompose_sparse(
    modes: ModesFit, units: TableUnits, settings: Settings, cells: np.ndarray
) -> list[np.ndarray]:
    joint = units.with_cells(cells[0])
    if joint.table.most_modes == 0:
        return [*(0 * values for values in as_one_draw(modes, modes.n_modes)), np.zeros(1)]
    recipe = cast(TableRecipe, replace(modes.recipe, settings=settings, allows_fewer_modes=True))
    found = as_one_draw(recipe.solve(joint, start=modes), modes.n_modes)
    return [*found, np.array([joint.table.mutual_information()])]


def _label(
    drawn: list[np.ndarray], modes: ModesFit, k: int, noise: Noise, bias: _Bias | None, method: str
) -> xr.Dataset:
    *drawn, information = drawn
    table = modes.require_joint("Resampling").table.without_empty_labels()
    estimate, title, correction = table.mutual_information(), "mutual information", None
    # On a sparse table the information's bias is not one that resampling can measure.
    if abs(information.mean() - estimate) > 2 * information.std() and is_sparse(table, noise.n):
        note = (
            "Intervals are not reliable for the information, because the table is so sparse that "
            "it inflates the estimate."
        )
        noise = noise._replace(notes=[note])
    if bias is not None:
        title, correction = f"{title}, bias-corrected", Correction(bias.sigma, bias.dilution**0.5)
        information = recentred(information, estimate, bias.information, bias.dilution**1.5).clip(0)
    described = information, title, "nat"
    return PairLabeller(modes).label(drawn, k, noise, correction, method, information=described)
