"""The bootstrap of any fit but a plain table's."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..core.blas import single_threaded_blas
from ..core.options import check_dense
from ..core.progress import Progress
from ..fit.pipeline import Fit
from ..methods.cca.fit import CCAFit
from ..methods.many.fit import ManyFit
from ..methods.pair.fit import ModesFit
from ..methods.pair.units import resample_units
from ..sums.cdm import noise_edge
from .design import Design
from .expansion import count_columns
from .flips import Flips
from .products import batch_counts
from .replay import Drawn, replay
from .study import Study

# With more labels than this, a sparse fit of each draw is quicker than their dense moments.
_MOST_DENSE_COLUMNS = 400


def resample_fit(
    study: Study, fit: Fit[Any], n_draws: int, rng: np.random.Generator, progress: Progress
) -> tuple[Drawn, Design, float]:
    """Return the draws of `fit`'s modes, the units that were resampled, and the noise floor."""
    if isinstance(fit, CCAFit):
        sizes = [2 * side.field.rank for side in fit.sides]
        n_rows = sum(sizes) + 2 * sum(side.field.grid.template.size for side in fit.sides)
    else:
        n_rows = sum(sizes := [len(side.alphabet) for side in fit.sides])
    check_dense("The draws", (2, n_draws, n_rows, fit.n_modes), "Take fewer draws or modes")
    features = [np.zeros((n_draws, size, fit.n_modes)) for size in sizes]
    found = Drawn(np.zeros((n_draws, fit.n_modes)), features)
    if isinstance(fit, CCAFit) or study.is_chunked or count_columns(fit) <= _MOST_DENSE_COLUMNS:
        flips = Flips.of(study, fit, rng, "The bootstrap")
        _replay_in_batches(found, fit, flips, progress)
        return found, flips.design, flips.noise_floor()
    _refit_in_turn(found, fit, study, rng, progress)
    return found, study.design, _rough_noise_floor(fit, study.n)


def _replay_in_batches(found: Drawn, fit: Fit[Any], flips: Flips, progress: Progress) -> None:
    start, design = 0, flips.design
    for count in batch_counts(len(found.sigma), flips.expansion.width**2 + len(design)):
        moments = flips.products.moments(resample_units(design, count, flips.rng))
        with single_threaded_blas():  # its threads would wait for each other at every small matrix
            sigma, features = replay(fit, flips.expansion, moments)
        for out, values in zip([found.sigma, *found.features], [sigma, *features], strict=True):
            out[start : start + count] = values
        start += count
        progress.step()


def _refit_in_turn(
    found: Drawn, fit: Fit[Any], study: Study, rng: np.random.Generator, progress: Progress
) -> None:
    fit = replace(fit, kept_records=study.records)
    if isinstance(fit, ModesFit):  # so that its records are the study's, and not its cells
        fit = replace(fit, crosstab=None)
    for i in range(len(found.sigma)):
        drawn = fit.refit(study.design.by_record(resample_units(study.design, 1, rng)[0]))
        found.sigma[i, : drawn.n_modes] = drawn.sigma
        for out, side in zip(found.features, drawn.sides, strict=True):
            out[i, :, : drawn.n_modes] = side.features
        progress.step()


def _rough_noise_floor(fit: Fit[Any], n: float) -> float:
    """Return the edge of the spectrum of independent records."""
    if isinstance(fit, ManyFit):
        return float(1 + np.sqrt(sum(fit.ranks.values()) / n)) ** 2 / len(fit.ranks)
    return noise_edge((fit.sides[0].rank, fit.sides[1].rank), n)
