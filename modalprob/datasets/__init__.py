"""Public data sets, each with its source in ``attrs``. The three large ones are downloaded."""

from ._counts import dune, pbmc, varespec
from ._downloads import mnist, movielens, uk_temperature
from ._frames import ames, anes96, digit_views, gss
from ._records import airquality, austen, austen_pairs, life_cycle_savings, linnerud, penguins
from ._tables import (
    caith,
    children,
    hair_eye,
    housetasks,
    mental_health,
    mobility,
    occupational_status,
)

__all__ = [
    "airquality",
    "ames",
    "anes96",
    "austen",
    "austen_pairs",
    "caith",
    "children",
    "digit_views",
    "dune",
    "gss",
    "hair_eye",
    "housetasks",
    "life_cycle_savings",
    "linnerud",
    "mental_health",
    "mnist",
    "mobility",
    "movielens",
    "occupational_status",
    "pbmc",
    "penguins",
    "uk_temperature",
    "varespec",
]
