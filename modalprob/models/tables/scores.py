"""The identified form of an association of rank k: the SVD of its logits under the marginals."""

from collections.abc import Sequence

import numpy as np

from ...labels.alphabet import Alphabet, mode_axis
from ..sampling.draws import Draws, Quantity


def canonical_scores(
    draws: Draws,
    axes: Sequence[Alphabet],
    marginals: Sequence[np.ndarray],
    features: Sequence[np.ndarray],
    sigma: np.ndarray,
) -> dict[str, Quantity]:
    """Return φ and the scores of ``raw_x`` and ``raw_y``, with the signs of the `features`."""
    x, y = draws["raw_x"], draws["raw_y"]
    x_mix, y_mix = map(_mixing, (x, y), marginals)
    x_turn, phi, y_turn = np.linalg.svd(x_mix @ y_mix.mT)
    x, y = x @ np.linalg.solve(x_mix, x_turn), y @ np.linalg.solve(y_mix, y_turn.mT)

    def turn_towards(references: Sequence[np.ndarray]) -> None:
        sides = zip((x, y), marginals, references, strict=True)
        overlap = sum(np.diagonal(other.T * p @ own, 0, 1, 2) for own, p, other in sides)
        for draw, mode in np.argwhere(overlap < 0):
            x[draw, :, mode] *= -1
            y[draw, :, mode] *= -1

    turn_towards(features)
    turn_towards([x.mean(axis=0), y.mean(axis=0)])  # a weak mode may lie far from the features
    mode = mode_axis(len(sigma))
    return {
        "phi": Quantity(phi, [mode], "intrinsic association", sigma),
        "x_scores": Quantity(x, [axes[0], mode], "score", features[0]),
        "y_scores": Quantity(y, [axes[1], mode], "score", features[1]),
    }


def _mixing(factors: np.ndarray, marginal: np.ndarray) -> np.ndarray:
    """Return R for each draw, such that the factors are orthonormal scores times R."""
    grams = np.array([draw.T * marginal @ draw for draw in factors])
    ridge = 1e-14 * grams + 1e-300  # a mode may have been set to 0
    return np.linalg.cholesky(grams + ridge * np.eye(grams.shape[1]), upper=True)
