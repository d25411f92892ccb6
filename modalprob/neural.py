"""The H-score in PyTorch, for a training loop of your own. This needs the extra ``neural``."""

from typing import Any

from .core.deferred import import_torch

__all__ = ["h_score"]


def h_score(f: Any, g: Any, *, nested: bool = False, weights: Any = None) -> Any:
    """Return E[fᵀg] − ½ tr(Cov f Cov g) of a batch. The loss to minimise is its negative.

    The features are centred first. With k of them, the score is at most ½ (σ₁² + … + σₖ²), which it
    reaches when they span the first k modes. Unlike the loss of deep CCA, it inverts no matrix.

    Parameters
    ----------
    f, g : Tensor
        The features of x and of y, over (record, mode).
    nested : bool
        Whether to average the scores of the first feature, the first two, and so on. At the optimum
        each feature is then one mode, in order, and not a mixture of them.
    weights : Tensor, optional
        A weight for each record.

    Returns
    -------
    Tensor
        One number, which gradients pass through.
    """
    torch = import_torch()
    if not (isinstance(f, torch.Tensor) and isinstance(g, torch.Tensor)):
        raise TypeError(f"f and g must be tensors; got {type(f).__name__} and {type(g).__name__}.")
    if f.shape != g.shape or f.ndim != 2 or len(f) < 2:
        raise ValueError(
            "f and g must have one shape, (record, mode), with two records or more; got "
            f"{tuple(f.shape)} and {tuple(g.shape)}."
        )
    masses = f.new_ones(len(f)) if weights is None else torch.as_tensor(weights).to(f)
    if masses.shape != f.shape[:1]:
        raise ValueError(f"weights must have the shape ({len(f)},); got {tuple(masses.shape)}.")
    shares = masses / masses.sum()
    f, g = ((own - shares @ own) * shares.sqrt()[:, None] for own in (f, g))
    agreements, overlaps = (f * g).sum(dim=0), (f.T @ f) * (g.T @ g)
    if not nested:
        return agreements.sum() - overlaps.sum() / 2
    counts = torch.arange(f.shape[1], 0, -1).to(f) / f.shape[1]  # of the scores that have each mode
    return counts @ agreements - (torch.minimum(counts[:, None], counts) * overlaps).sum() / 2
