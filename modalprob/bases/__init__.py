"""Bases for ``x_basis=`` and ``y_basis=``, which restrict the features of a variable."""

from .builtin import Bins, Linear, Periodic, SideInformation, Spline

__all__ = ["Bins", "Linear", "Periodic", "SideInformation", "Spline"]
