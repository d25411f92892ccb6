"""Public data sets, each with its source in ``attrs``. The three large ones are downloaded."""

from ._downloads import mnist, movielens, uk_temperature
from ._records import airquality, austen, austen_pairs, life_cycle_savings, linnerud, penguins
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
    "mnist",
    "movielens",
    "occupational_status",
    "penguins",
    "uk_temperature",
]
