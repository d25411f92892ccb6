"""Products and whitening of tall, thin blocks, split by rows over threads."""

import numpy as np

from modalprob_kernels.threads import Part, run, split_evenly, worthwhile

from ..core.options import n_threads

# Whitening is accurate in one pass if no direction of the block shrinks below this, squared.
_WELL_CONDITIONED = 0.1
_MOST_PASSES = 20


def inner(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return ``a.T @ b``."""
    return np.sum(run(lambda part: a[part.span].T @ b[part.span], _parts(a)), axis=0)


def combine(a: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """Return ``a @ coefficients`` in the precision of `a`."""
    coefficients = coefficients.astype(a.dtype)
    out = np.empty((len(a), coefficients.shape[1]), a.dtype)
    run(lambda part: np.dot(a[part.span], coefficients, out=out[part.span]), _parts(a))
    return out


def project_out(block: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Remove the span of an orthonormal `basis` from `block`, in place; return the coefficients."""
    coefficients = inner(basis, block)

    def subtract(part: Part) -> None:
        block[part.span] -= basis[part.span] @ coefficients

    run(subtract, _parts(basis))
    return coefficients


def whiten(block: np.ndarray, against: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return orthonormal columns that span `block` less `against`. `block` is overwritten.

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
        block = combine(block, axes / lengths[:, None] / np.sqrt(np.maximum(variances, eps)))
        if variances[0] > _WELL_CONDITIONED:
            return block
        if attempt % 2:  # what two passes have not brought out is not there
            vanished = variances < np.sqrt(eps)
            block[:, vanished] = rng.standard_normal((len(block), np.count_nonzero(vanished)))
    raise np.linalg.LinAlgError("A block of features could not be whitened.")


def _parts(a: np.ndarray) -> list[Part]:
    return split_evenly(len(a), worthwhile(n_threads(), a.size // 4))
