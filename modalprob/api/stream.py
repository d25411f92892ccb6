"""Minibatch ACE, on records that are never held whole."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..core.arguments import NumberOrPair, Seed, as_generator, as_integer, as_number, as_pair
from ..core.blas import single_threaded_blas
from ..core.messages import ConvergenceWarning, warn
from ..core.options import check_dense
from ..core.progress import Progress
from ..fit.sides import Whole, sides_of
from ..fit.tables import settle_on_support
from ..inputs.census import Tally
from ..inputs.records import read_or_survey
from ..inputs.sample import Sample
from ..labels.alphabet import Alphabet
from ..results.joint import Joint
from ..results.modes import Modes
from ..solvers.signs import tied_modes
from ..solvers.solution import following
from ..solvers.solve import Report
from ..sums.cdm import ratio, smoothed
from .count import count_records

# The running averages come to span this many passes by the last one.
_FINAL_MEMORY = 1.0


class _Census(NamedTuple):
    alphabets: list[Alphabet]
    margins: list[np.ndarray]
    sample: Sample
    n_batches: int

    def merged(self, other: "_Census") -> "_Census":
        alphabets, margins = [], []
        for axis, alphabet in enumerate(self.alphabets):
            mine, theirs = (Tally(c.alphabets[axis].labels, c.margins[axis]) for c in (self, other))
            labels, margin = mine.merged(theirs)
            alphabets.append(replace(alphabet, labels=labels))
            margins.append(margin)
        n_batches = self.n_batches + other.n_batches
        return _Census(alphabets, margins, self.sample + other.sample, n_batches)


def decompose_stream(
    batches: Iterable[Any] | Callable[[], Iterable[Any]],
    *,
    n_modes: int,
    n_passes: int = 20,
    regularize: NumberOrPair = 0.0,
    tol: float = 0.1,
    seed: Seed = 0,
    progress: bool | None = None,
) -> Modes:
    """Find the top modes by minibatch ACE, holding only one batch of records at a time.

    If the non-zero cells fit in memory, ``decompose(sum(count(x, y) for x, y in batches))`` is
    exact and takes one pass. This is for when they do not.

    Parameters
    ----------
    batches : list, or function that returns an iterator
        Each batch is (x, y), (x, y, weights) or a Joint, of categorical variables. Every pass must
        give the same records, and each batch should be a random share of them.
    n_modes : int
    n_passes : int
        The first finds the labels and marginals, and the last two refine the features exactly.
    regularize : float or (float, float)
        As for `decompose`.
    tol : float
        A residual above this share of σ₁ gets a warning. The error of σ is about its square.
    seed : int or Generator
    progress : bool, optional
        Whether to show a progress bar once a fit has taken two seconds.

    Returns
    -------
    Modes
        Without a joint, so the total inertia and its shares are NaN.

    Examples
    --------
    >>> birds = mp.datasets.penguins()
    >>> batches = [(birds.species[i::4], birds.island[i::4]) for i in range(4)]
    >>> mp.decompose_stream(batches, n_modes=2, n_passes=5).sigma.values.round(2)
    array([0.81, 0.46])
    """
    k, n_passes = as_integer("n_modes", n_modes), as_integer("n_passes", n_passes, least=4)
    amounts, rng, tol = as_pair("regularize", regularize), as_generator(seed), as_number("tol", tol)
    if isinstance(batches, Iterator):
        raise TypeError(
            "An iterator gives one pass only. Pass a list, or a function that makes one."
        )
    census = _take_census(batches)
    support = [np.flatnonzero(margin) for margin in census.margins]
    settle_on_support(census.alphabets, support, k)
    most = min(map(len, support)) - 1
    width, total = min(max(2 * k, 8), most), float(census.margins[0].sum())
    check_dense("The fit", (4, sum(map(len, census.alphabets)), width), "Ask for fewer modes")
    stream = _Stream(batches, census, amounts)
    averages = [rng.standard_normal((len(p), width)) * (p > 0)[:, None] for p in census.margins]
    vectors = [stream.whiten(average, axis) for axis, average in enumerate(averages)]

    with single_threaded_blas(), Progress("modalprob minibatch", None, progress) as bar:
        averages, seen = [1e-3 * v for v in vectors], 0.0
        for batch in (batch for _ in range(n_passes - 3) for batch in stream):
            seen += batch.share
            step = batch.share / (batch.share + _FINAL_MEMORY * seen / (n_passes - 3))
            for axis in (0, 1):
                averages[axis] += step * (
                    stream.expect(batch, vectors, axis) / batch.share - averages[axis]
                )
                vectors[axis] = stream.whiten(averages[axis], axis)
            bar.step()
        # The exact images show the error that sampling has left, so they join the search.
        images = stream.expect_all(vectors)
        vectors = [stream.widen(vectors[axis], images[axis], axis) for axis in (0, 1)]
        images = stream.expect_all(vectors)

    left, sigma, right = np.linalg.svd(vectors[0].T @ images[0])
    u, v = vectors[0] @ left[:, :k], vectors[1] @ right[:k].T
    misfits = images[0] @ right[:k].T - u * sigma[:k], images[1] @ left[:, :k] - v * sigma[:k]
    residual = max(float(np.linalg.norm(misfit, axis=0).max()) for misfit in misfits)
    report = Report(
        "minibatch", residual, residual <= tol * sigma[0] + 1e-12, n_passes * census.n_batches, None
    )
    if not report.converged:
        warn(
            f"After {n_passes} passes the residual is {residual:.2g}, so σ may be too small and "
            "the features mixed. Raise n_passes, or shuffle the records.",
            ConvergenceWarning,
        )
    marginals = [margin / total for margin in census.margins]
    sides = sides_of((u[support[0]], v[support[1]]), census.alphabets, marginals, amounts)
    whole = Whole(total, (marginals[0] * np.nan, marginals[1] * np.nan), census.sample)
    top = np.minimum(sigma[:k], 1)
    return Modes(top, tied_modes(top, following(sigma, k)), sides, report, None, whole)


class _Batch(NamedTuple):
    """A batch's table, the places of its symbols among all, and its share of the weight."""

    joint: Joint
    places: list[np.ndarray]
    share: float


class _Stream:
    """The batches' parts of the CDM, under the marginals of all."""

    def __init__(self, batches: Any, census: _Census, regularize: tuple[float, float]) -> None:
        self._batches, self._census, self._total = batches, census, census.margins[0].sum()
        self._marginals = [margin / self._total for margin in census.margins]
        self._roots = [
            np.sqrt(smoothed(*pair)) for pair in zip(self._marginals, regularize, strict=True)
        ]
        self._scales = [ratio(1.0, root) for root in self._roots]

    def __iter__(self) -> Iterator[_Batch]:
        total = 0.0
        for joint in _joints(self._batches):
            pairs = zip(self._census.alphabets, joint._alphabets, strict=True)
            places = [
                known.require(new.labels, "The first pass did not have them.")
                for known, new in pairs
            ]
            total += joint.total
            yield _Batch(joint, places, joint.total / self._total)
        if not np.isclose(total, self._total, rtol=1e-9):
            raise ValueError(
                f"Every pass must give the same records, but {total:g} followed {self._total:g}."
            )

    def expect(self, batch: _Batch, vectors: list[np.ndarray], axis: int) -> np.ndarray:
        """Return the batch's part of B̃ times the other variable's vectors."""
        features = vectors[1 - axis] * self._scales[1 - axis][:, None]
        features = features[batch.places[1 - axis]] - self._marginals[1 - axis] @ features
        table, out = batch.joint._table, np.zeros((len(vectors[axis]), features.shape[1]))
        unit = np.full(table.shape[0], 1 / self._total)
        if axis == 0:
            out[batch.places[0]] = table.forward(unit, features)
        else:
            out[batch.places[1]] = table.backward(unit, features)
        return out * self._scales[axis][:, None]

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

    def _centre(self, block: np.ndarray, axis: int) -> np.ndarray:
        constant = self._roots[axis] / np.linalg.norm(self._roots[axis])
        return block - np.outer(constant, constant @ block)

    def whiten(self, block: np.ndarray, axis: int) -> np.ndarray:
        """Centre and whiten by the symmetric root, so that columns keep their meaning."""
        block = self._centre(block, axis)
        variances, axes = np.linalg.eigh(block.T @ block)
        return block @ (
            axes / np.sqrt(np.maximum(variances, 1e-14 * variances[-1] + 1e-300)) @ axes.T
        )


def _joints(batches: Any) -> Iterator[Joint]:
    dims = None
    for batch in batches() if callable(batches) else batches:
        if isinstance(batch, tuple | list) and len(batch) in (2, 3):
            if np.size(batch[0]) == np.size(batch[1]) == 0:
                continue
            weights = batch[2] if len(batch) == 3 else None
            records = read_or_survey(batch[0], batch[1], weights=weights, missing="drop")
            batch = count_records(records, 0, "drop")
        if not isinstance(batch, Joint):
            raise TypeError(
                f"A batch must be (x, y), (x, y, weights) or a Joint; got a {type(batch).__name__}."
            )
        dims = dims or batch.dims
        if batch.dims != dims or any(a.pooled is not None or a.bins for a in batch._alphabets):
            raise ValueError(
                f"Every batch must have the variables {dims}, with no pooled or binned labels."
            )
        yield batch


def _take_census(batches: Any) -> _Census:
    census = None
    for joint in _joints(batches):
        own = _Census(list(joint._alphabets), list(joint._table.margins), joint._sample, 1)
        census = own if census is None else census.merged(own)
    if census is None:
        raise ValueError("There are no batches.")
    return census
