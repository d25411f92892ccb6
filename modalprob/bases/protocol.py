"""What a class must offer to be the basis of a continuous variable."""

from typing import Any, Protocol, Self, runtime_checkable

import numpy as np
import xarray as xr


class FittedBasis(Protocol):
    """Functions of one variable. A feature is a constant plus any linear combination of them.

    Only saving needs `to_dataset`, and only loading needs `from_dataset`.
    """

    def evaluate(self, values: np.ndarray) -> Any:
        """Return a dense or SciPy sparse matrix over (value, function), for any finite values."""

    def to_dataset(self) -> xr.Dataset:
        """Return all that `evaluate` depends on, as numbers and text."""

    @classmethod
    def from_dataset(cls, dataset: xr.Dataset) -> Self:
        """Undo `to_dataset`. `modalprob.load` calls this for the classes in its ``bases=``."""


@runtime_checkable
class Basis(Protocol):
    """A rule that chooses functions to suit a variable. It may be its own `FittedBasis`."""

    def fit(self, values: np.ndarray, weights: np.ndarray) -> FittedBasis:
        """Choose the functions. This is called on a copy, so it may change and return `self`.

        Parameters
        ----------
        values : array
            The distinct values, rising. Of chunked data with over 65,536, as many quantiles.
        weights : array
            The weight of each value, scaled so that they sum to the number of records.
        """
