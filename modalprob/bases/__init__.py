"""Bases for ``x_basis=``, ``y_basis=`` and ``bases=``, which restrict a variable's features."""

from .builtin import Bins, Linear, Periodic, SideInformation, Spline
from .learned import Kernel, Network
from .protocol import Basis, FittedBasis

__all__ = [
    "Basis",
    "Bins",
    "FittedBasis",
    "Kernel",
    "Linear",
    "Network",
    "Periodic",
    "SideInformation",
    "Spline",
]
