"""Products and whitening of tall, thin blocks, split by rows over threads."""

from collections.abc import Callable

import numpy as np

from modalprob_kernels.threads import Part, run, split_evenly

from ..core.arrays import is_small
from ..core.deferred import kernels
from ..core.options import threads_for

# Whitening is accurate in one pass if no direction of the block shrinks below this, squared.
_WELL_CONDITIONED = 0.1
_MOST_PASSES = 20
_TILE_BYTES = 1 << 21
_LEAST_TILE = 1024


def inner(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return ``a.T @ b``, where `b` is the thinner."""
    if _suits_kernels(b, a):
        return kernels.basis.inner(a, b, len(_parts(a)))
    return np.sum(run(lambda part: b[part.span].T @ a[part.span], _parts(a)), axis=0).T


def combine(a: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """Put ``a @ coefficients`` in the first columns of `a`, and return those."""
    coefficients = coefficients.astype(a.dtype)
    out = a[:, : coefficients.shape[1]]

    def mix(rows: slice) -> None:
        out[rows] = _product(a[rows], coefficients, out)

    _by_tiles(mix, a)
    return out


def copy_into(out: np.ndarray, block: np.ndarray) -> None:
    """Set ``out[:] = block``, where one may be stored by rows and the other by columns."""

    def copy(part: Part) -> None:
        for rows in part.batches(_LEAST_TILE // 2):  # which the nearest cache holds
            out[rows] = block[rows]

    run(copy, _parts(block))


def project_out(block: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Remove the span of an orthonormal `basis` from `block`, in place; return the coefficients."""
    coefficients = inner(basis, block)
    subtract(block, basis, coefficients)
    return coefficients


def subtract(block: np.ndarray, basis: np.ndarray, coefficients: np.ndarray) -> None:
    """Take ``basis @ coefficients`` from `block`, in place."""
    larger = basis if basis.size > block.size else block
    if _suits_kernels(block, basis):
        kernels.basis.subtract(block, basis, coefficients, len(_parts(larger)))
        return

    def take(rows: slice) -> None:
        block[rows] -= _product(basis[rows], coefficients, block)

    _by_tiles(take, larger)


def whiten(block: np.ndarray, against: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return orthonormal columns that span `block` less `against`. `block` is overwritten."""
    return combine(block, prepare_to_whiten(block, against, rng))


def prepare_to_whiten(
    block: np.ndarray, against: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Do as `whiten`, in place, but return the last matrix to multiply by instead of applying it.

    This is ACE's centring and whitening. It uses eigenvectors of the covariance, not its Cholesky
    factor, which does not exist when there are more features than modes: directions that have
    vanished are replaced by random ones.
    """
    eps = np.finfo(block.dtype).eps
    for attempt in range(_MOST_PASSES):
        removed = project_out(block, against).astype(float)
        covariance = inner(block, block).astype(float)
        lengths = np.sqrt(np.diag(covariance) + np.sum(removed**2, axis=0))
        lengths[lengths == 0] = 1
        variances, axes = np.linalg.eigh(covariance / np.outer(lengths, lengths))
        mix = axes / lengths[:, None] / np.sqrt(np.maximum(variances, eps))
        if variances[0] > _WELL_CONDITIONED:
            return mix
        combine(block, mix)
        if attempt % 2:  # a direction that is still tiny after two passes has vanished
            vanished = variances < np.sqrt(eps)
            block[:, vanished] = rng.standard_normal((len(block), np.count_nonzero(vanished)))
    raise np.linalg.LinAlgError("A block of features could not be whitened.")


def distances(a: np.ndarray, b: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Return the length of each column of ``a - b * factors``."""

    def squares(part: Part) -> np.ndarray:
        gaps = (a[rows] - b[rows] * factors for rows in part.batches(_LEAST_TILE))
        return sum((np.einsum("ij,ij->j", gap, gap) for gap in gaps), np.zeros(len(factors)))

    return np.sqrt(np.sum(run(squares, _parts(a)), axis=0))


def _suits_kernels(block: np.ndarray, basis: np.ndarray) -> bool:
    if is_small(block.size) or not block.dtype == basis.dtype == np.float32:
        return False
    return block.flags.c_contiguous and block.shape[1] in kernels.basis.WIDTHS


def _product(a: np.ndarray, b: np.ndarray, like: np.ndarray) -> np.ndarray:
    """Return ``a @ b``, stored by rows or by columns as `like` is."""
    multiply = np.multiply if len(b) == 1 else np.matmul  # matmul has no fast outer product
    return multiply(b.T, a.T).T if like.strides[0] < like.strides[1] else multiply(a, b)


def _by_tiles(task: Callable[[slice], None], a: np.ndarray) -> None:
    """Visit the rows in runs so short that a temporary array stays in the cache."""
    height = max(_TILE_BYTES // (a.shape[1] * a.itemsize), _LEAST_TILE)

    def visit(part: Part) -> None:
        for rows in part.batches(height):
            task(rows)

    run(visit, _parts(a))


def _parts(a: np.ndarray) -> list[Part]:
    return split_evenly(len(a), threads_for(a.size // 4))
