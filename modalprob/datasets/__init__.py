"""Small public data sets that come with the library. Each names its source in ``attrs``."""

from ._records import austen, austen_pairs, penguins
from ._tables import caith, children, hair_eye, housetasks, mental_health, occupational_status

__all__ = [
    "austen",
    "austen_pairs",
    "caith",
    "children",
    "hair_eye",
    "housetasks",
    "mental_health",
    "occupational_status",
    "penguins",
]
