"""Small public data sets that come with the library. Each names its source in ``attrs``."""

from ._measurements import airquality, life_cycle_savings, linnerud
from ._records import austen, austen_pairs, penguins
from ._tables import caith, children, hair_eye, housetasks, mental_health, occupational_status

__all__ = [
    "airquality",
    "austen",
    "austen_pairs",
    "caith",
    "children",
    "hair_eye",
    "housetasks",
    "life_cycle_savings",
    "linnerud",
    "mental_health",
    "occupational_status",
    "penguins",
]
