"""Hidden states, and the exact posterior over them, on plain arrays."""

from typing import Any

import numpy as np
import pandas as pd

from ..labels.alphabet import Alphabet
from .numerics import log, normalised_exp

_MOST_SIGNS = 12


def all_signs(n_modes: int, *, n_attributes: int = 1) -> np.ndarray:
    """Return every vector in {±1}ᵏ as a row, or refuse if there are too many to sum over."""
    if n_attributes * n_modes > _MOST_SIGNS:
        raise ValueError(
            f"The attributes have 2^{n_attributes * n_modes} values, and at most 2^{_MOST_SIGNS} "
            f"can be summed over. Pass n_modes={_MOST_SIGNS // n_attributes} or fewer."
        )
    return 1.0 - 2 * (np.arange(2**n_modes)[:, None] >> np.arange(n_modes)[::-1] & 1)


def sign_axis(name: str, n_modes: int) -> Alphabet:
    """Label the rows of `all_signs`: "++", "+-", "-+", "--"."""
    texts = ["".join(row) for row in np.where(all_signs(n_modes) > 0, "+", "-")]
    return Alphabet(name, pd.Index(texts))


def log_likelihoods(counts: Any, tilts: np.ndarray) -> np.ndarray:
    """Return Σ log(1 + tilt) over each group's records, given tilts over (symbol, state).

    `counts` must be sparse, so that a symbol that a state rules out counts only where it occurs.
    """
    return counts @ log(1 + tilts)


def posterior_of(log_joint: np.ndarray) -> np.ndarray:
    """Normalise over the states. A group that no state can produce gets NaN."""
    with np.errstate(invalid="ignore"):
        return normalised_exp(log_joint)


def pair_posterior(
    u_likelihoods: np.ndarray, v_likelihoods: np.ndarray, coupling: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """Return P(u, v | records) over (group, u, v), where 4ᵏ P(u,v) = 1 + `coupling`.

    Each record is drawn from P(x,y | u,v) = P(x,y) P(u|x) P(v|y) / P(u,v).
    """
    is_possible = coupling > -1
    log_joint = u_likelihoods[:, :, None] + v_likelihoods[:, None, :]
    log_joint += (1 - sizes[:, None, None]) * np.log1p(np.where(is_possible, coupling, 0))
    log_joint[:, ~is_possible] = -np.inf
    return posterior_of(log_joint.reshape(len(sizes), -1)).reshape(log_joint.shape)
