"""Match what is known of a variable's symbols to its alphabet."""

import numpy as np

from ..bases.builtin import SideInformation
from ..labels.alphabet import Alphabet
from .features import by_symbol, on_support, read_features

_ROLE = "The side information"


def read_side_information(
    basis: SideInformation, alphabet: Alphabet, mass: np.ndarray
) -> tuple[Alphabet, Alphabet, np.ndarray]:
    """Return the alphabet, with the symbols that only `basis` has; its columns; and its rows.

    A symbol that has no `mass` may lack a row, and then has NaN.
    """
    has_dim = alphabet.name in getattr(basis.matrix, "dims", ())
    known = read_features(basis.matrix, _ROLE, alphabet.name if has_dim else None)
    if (labels := known.row_axis[1]) is not None:
        alphabet = alphabet.extended(labels[~np.isnan(known.values).any(axis=1)])
    on_support(known, alphabet, np.pad(mass, (0, len(alphabet) - len(mass))), _ROLE)
    return alphabet, known.columns, np.array(by_symbol(known, alphabet, _ROLE))
