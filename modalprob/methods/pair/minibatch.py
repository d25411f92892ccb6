"""Minibatch ACE, on tables that are never held together."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ...core.arguments import as_generator
from ...core.arrays import ratio
from ...core.blas import single_threaded_blas
from ...core.messages import ConvergenceWarning, warn
from ...core.options import check_dense
from ...core.progress import Progress
from ...fit.pipeline import finish
from ...fit.spaces import Space
from ...inputs.records import Census
from ...inputs.variables import Tally
from ...labels.alphabet import Alphabet
from ...solvers.solve import DEFAULT_SETTINGS, Decomposition, Report, solve_dense
from ...solvers.whitening import symmetric_inverse_root
from ...sums.crosstab import Crosstab
from ...sums.table import Table
from .fit import ModesFit
from .tables import TableRecipe

# Each call starts a new pass over the same tables.
Batches = Callable[[], Iterable[Crosstab]]


def fit_stream(batches: Batches, recipe: TableRecipe, n_passes: int, tol: float) -> ModesFit:
    """Count the marginals, average noisy power steps, and refine the features in two passes."""
    census, n_batches = None, 0
    for batch in batches():
        tallies = list(map(Tally, (a.labels for a in batch.alphabets), batch.table.margins))
        counted = Census(tallies, batch.sample, batch.total)
        census, n_batches = counted if census is None else census + counted, n_batches + 1
    if census is None:
        raise ValueError("There are no batches.")
    alphabets = list(map(Alphabet, batch.dims, (tally.labels for tally in census.summaries)))
    spaces = recipe.spaces(alphabets, [tally.mass for tally in census.summaries])
    k, rng = recipe.count_modes(spaces), as_generator(recipe.settings.seed)
    width = min(max(2 * k, 8), *(space.rank for space in spaces))
    check_dense("The fit", (4, sum(map(len, alphabets)), width), "Ask for fewer modes")

    stream = _Stream(batches, spaces, census.total)
    starts = [rng.standard_normal((len(s.root), width)) * (s.root > 0) for s in spaces]
    vectors = [stream.whiten(start, axis) for axis, start in enumerate(starts)]
    averages, seen = [1e-3 * block for block in vectors], 0.0
    progress = Progress("modalprob minibatch", None, recipe.settings.progress)
    with single_threaded_blas(), progress:
        for part in (part for _ in range(n_passes - 3) for part in stream):
            seen += part.share
            # The running averages come to span one whole pass by the last one.
            step = part.share / (part.share + seen / (n_passes - 3))
            for axis in (0, 1):
                image = stream.expect(part, vectors, axis) / part.share
                averages[axis] += step * (image - averages[axis])
                vectors[axis] = stream.whiten(averages[axis], axis)
            progress.step()
        # The exact images show the error that sampling has left, so they join the search.
        images = stream.expect_all(vectors)
        vectors = [stream.widen(vectors[axis], images[axis], axis) for axis in (0, 1)]
        images = stream.expect_all(vectors)

    sigma, (left, right), next_sigma, *_ = solve_dense(
        vectors[0].T @ images[0], k, DEFAULT_SETTINGS
    )
    f, g = vectors[0] @ left, vectors[1] @ right
    misfits = images[0] @ right - f * sigma, images[1] @ left - g * sigma
    residual = max(float(np.linalg.norm(misfit, axis=0).max()) for misfit in misfits)
    converged = residual <= tol * sigma[0] + 1e-12
    if not converged:
        warn(
            f"After {n_passes} passes the residual is {residual:.2g}, so σ may be too small and "
            "the features mixed. Raise n_passes, or shuffle the records.",
            ConvergenceWarning,
        )
    report = Report("minibatch", residual, converged, n_passes * n_batches, None)
    features, rough = (f[spaces[0].support], g[spaces[1].support]), np.full(k, not converged)
    found = Decomposition(sigma, features, next_sigma, report, rough)
    unknown = tuple(space.marginal * np.nan for space in spaces)
    return finish(ModesFit, recipe, census, spaces, found, known_inertias=unknown)


class _Batch(NamedTuple):
    """A batch's table, the places of its labels among all, and its share of the weight."""

    table: Table
    places: list[np.ndarray]
    share: float


class _Stream:
    """The batches' parts of the CDM, under the marginals of all."""

    def __init__(self, batches: Batches, spaces: list[Space], total: float) -> None:
        self._batches, self._spaces, self._total = batches, spaces, total
        self._scales = [ratio(1.0, space.root) for space in spaces]

    def __iter__(self) -> Iterator[_Batch]:
        total = 0.0
        for batch in self._batches():
            places = [
                space.alphabet.require(
                    new.labels,
                    "The first pass over the batches did not have them. Every pass must give the "
                    "same records.",
                )
                for space, new in zip(self._spaces, batch.alphabets, strict=True)
            ]
            total += batch.total
            yield _Batch(batch.table, places, batch.total / self._total)
        if not np.isclose(total, self._total, rtol=1e-9):
            raise ValueError(
                "Every pass must give the same records, but the first had a total weight of "
                f"{self._total:g} and a later one {total:g}."
            )

    def expect(self, batch: _Batch, vectors: list[np.ndarray], axis: int) -> np.ndarray:
        """Return the batch's part of B̃ times the other variable's vectors."""
        other = 1 - axis
        features = vectors[other] * self._scales[other]
        features = features[batch.places[other]] - self._spaces[other].marginal @ features
        product = batch.table.backward if axis else batch.table.forward
        out = np.zeros((len(vectors[axis]), features.shape[1]))
        out[batch.places[axis]] = product(np.full(batch.table.shape[0], 1 / self._total), features)
        return out * self._scales[axis]

    def expect_all(self, vectors: list[np.ndarray]) -> list[Any]:
        """Return B̃ times y's vectors, and its transpose times x's, from one pass."""
        images: list[Any] = [0, 0]
        for batch in self:
            for axis in (0, 1):
                images[axis] += self.expect(batch, vectors, axis)
        return images

    def widen(self, vectors: np.ndarray, images: np.ndarray, axis: int) -> np.ndarray:
        """Return an orthonormal basis of the centred span of both blocks."""
        axes, sizes, _ = np.linalg.svd(self._centre(np.hstack([vectors, images]), axis), False)
        return axes[:, sizes > 1e-8]

    def whiten(self, block: np.ndarray, axis: int) -> np.ndarray:
        """Centre and whiten, so that columns keep their meaning from step to step."""
        block = self._centre(block, axis)
        return block @ symmetric_inverse_root(block.T @ block)

    def _centre(self, block: np.ndarray, axis: int) -> np.ndarray:
        constant = self._spaces[axis].root / np.linalg.norm(self._spaces[axis].root)
        return block - constant @ (constant.T @ block)
