"""The ``.modal`` accessor on Datasets and DataArrays."""

from collections.abc import Hashable
from typing import Any

import xarray as xr

from .core.messages import listing
from .core.types import ColumnOrName
from .maps.dependence import dependence, maximal_correlation
from .methods.decompose import decompose
from .methods.decompose_many import decompose_many
from .methods.layers.result import Layers
from .methods.many.result import ManyModes, PairModes
from .methods.pair.count import count
from .methods.pair.joint import Joint
from .methods.pair.result import Modes


@xr.register_dataset_accessor("modal")
class RecordsAccessor:
    """``ds.modal``: a Dataset's variables or coordinates as records.

    Examples
    --------
    >>> mp.datasets.penguins().modal.count("species", "island").shape
    (3, 3)
    """

    def __init__(self, dataset: xr.Dataset) -> None:
        self._dataset = dataset

    def count(
        self, x: Hashable, y: Hashable, *, weights: ColumnOrName = None, **options: Any
    ) -> Joint:
        """Call `modalprob.count` on the variables so named. `weights` may be a name too."""
        return count(self._get(x), self._get(y), weights=self._weights(weights), **options)

    def decompose(
        self, x: Hashable, y: Hashable, *, weights: ColumnOrName = None, **options: Any
    ) -> Modes | Layers:
        """Call `modalprob.decompose` on named variables, with names for weights, given and by."""
        if isinstance(by := options.get("by"), str):
            options["by"] = self._get(by)
        return decompose(self._get(x), self._get(y), **self._look_up(weights, **options))

    def decompose_many(
        self, *names: Hashable, weights: ColumnOrName = None, **options: Any
    ) -> ManyModes | PairModes:
        """Call `modalprob.decompose_many` on the variables so named, or on all data variables."""
        if not names:
            return decompose_many(self._dataset, weights=weights, **options)
        columns = {name: self._get(name) for name in names}
        return decompose_many(columns, weights=self._weights(weights), **options)

    def dependence(self, x: Hashable, y: Hashable, **options: Any) -> xr.Dataset:
        """Call `modalprob.dependence` on named variables. Controls and the design may be names."""
        return dependence(self._get(x), self._get(y), **self._look_up(**options))

    def maximal_correlation(self, x: Hashable, y: Hashable, **options: Any) -> xr.DataArray:
        """Call `modalprob.maximal_correlation` on named variables, as `dependence` takes them."""
        return maximal_correlation(self._get(x), self._get(y), **self._look_up(**options))

    def _look_up(self, weights: Any = None, given: Any = None, **options: Any) -> dict[str, Any]:
        """Return the options, with variables in place of names of weights, controls or groups."""
        if isinstance(groups := options.get("groups"), str):
            options["groups"] = self._get(groups)
        names = given if isinstance(given, list | tuple) else [given]
        if all(isinstance(name, str) for name in names):
            given = {name: self._get(name) for name in names}
        return options | {"weights": self._weights(weights), "given": given}

    def _weights(self, weights: Any) -> Any:
        return self._get(weights) if isinstance(weights, str) else weights

    def _get(self, name: Hashable) -> xr.DataArray:
        try:
            return self._dataset[name]
        except KeyError:
            known = listing(list(self._dataset.variables), 10)
            raise ValueError(f"The Dataset has no variable {name!r}; it has {known}.") from None


@xr.register_dataarray_accessor("modal")
class TableAccessor:
    """``table.modal``: a two-dimensional DataArray as a contingency table.

    Examples
    --------
    >>> mp.datasets.caith().modal.decompose(n_modes=2).dims
    ('eye', 'hair')
    """

    def __init__(self, table: xr.DataArray) -> None:
        self._table = table

    def to_joint(self, **options: Any) -> Joint:
        """Call `Joint.from_table` on the table."""
        return Joint.from_table(self._table, **options)

    def decompose(self, **options: Any) -> Modes | Layers:
        """Call `modalprob.decompose` on the table."""
        return decompose(self._table, **options)
