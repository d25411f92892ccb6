"""The result of decomposing each group or wave."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from ...core.arguments import Seed, as_generator, as_integer, one_side
from ...core.containers import is_dask_frame
from ...core.display import Description
from ...core.messages import listing, plural, warns_once
from ...core.options import check_dense
from ...core.types import ColumnOrName, ControlsLike, FrameLike
from ...fit.transform import Scaling, Unseen, ValuesLike
from ...inference.design import Lonely, Sampling
from ...inputs.sample import SampleSize
from ...labels.alphabet import mode_axis
from ...labels.arrays import dataset, labelled
from ..pair.result import Modes
from ..result import Result
from .file import layers_groups
from .fit import LayersFit

if TYPE_CHECKING:
    from .plot import LayersPlot

_COORDS_BY_LAYER = "estimate", "tied", "reliable", "noise_floor", "regularize_x", "regularize_y"


@dataclass(frozen=True, eq=False, repr=False)
class Layers(Result[LayersFit]):
    """The modes of each group or wave, from ``decompose(x, y, by=...)``.

    All layers have the labels and bases of the `pooled` fit. Each pooled mode is matched with the
    mode of the layer that is most like it, and gives that its number and sign, so a layer's σ need
    not fall. A label that a layer lacks has f = 0 there, and a mode that it lacks is NaN.

    σ depends on a layer's margins, and noise inflates that of a small layer. So to ask whether the
    association has changed, use `change_test`.
    """

    _to_groups = layers_groups

    @property
    def dims(self) -> tuple[str, str, str]:
        """The names of the layers, of x and of y."""
        return self._fit.axis.name, *self._fit.pooled.dims

    @property
    def pooled(self) -> Modes:
        """The modes of all records together."""
        return Modes(self._fit.pooled)

    @property
    def sigma(self) -> xr.DataArray:
        """σ, over (layer, ``mode``)."""
        meaning = self._fit.pooled.labelled_sigma().attrs["long_name"]
        return self._by_layer(self._fit.strengths(), "sigma", meaning)

    @property
    def rough(self) -> xr.DataArray:
        """Whether each mode is only rough, over (layer, mode). See `Modes.rough`."""
        marks = self._fit.stack({i: fit.rough for i, fit in self._fit.layers.items()}) > 0
        return self._by_layer(marks, "rough", "mode is only roughly solved")

    @property
    def f(self) -> xr.DataArray:
        """The features of x, over (layer, x, ``mode``)."""
        return self._features(0)

    @property
    def g(self) -> xr.DataArray:
        """The features of y, over (layer, y, ``mode``)."""
        return self._features(1)

    @property
    def px(self) -> xr.DataArray:
        """The marginal distribution of x, over (layer, x)."""
        return self._marginal(0)

    @property
    def py(self) -> xr.DataArray:
        """The marginal distribution of y, over (layer, y)."""
        return self._marginal(1)

    @property
    def similarity(self) -> xr.DataArray:
        """The correlation of f with the pooled f, times that of g, over (layer, ``mode``).

        It is 1 for the pooled mode itself, near 0 for another, and −1 for the same one reversed.
        """
        return self._by_layer(self._fit.similarities(), "similarity", "likeness to the pooled mode")

    @property
    def plot(self) -> LayersPlot:
        """Pictures: ``sigma`` and ``paths``."""
        from .plot import LayersPlot

        return LayersPlot(self._fit)

    def sel(self, /, **layer: Any) -> Modes:
        """Return the modes of one layer, as in ``layers.sel(wave=2018)``.

        They have the order and signs of the pooled modes, as do their draws.
        """
        axis = self._fit.axis
        if list(layer) != [axis.name]:
            found = listing(list(layer)) or "nothing"
            raise TypeError(f"Choose one layer by its label, with {axis.name}=; got {found}.")
        (position,) = axis.require(pd.Index([layer[axis.name]], tupleize_cols=False))
        return Modes(self._fit.layer(int(position)))

    def transform(
        self,
        *,
        x: ValuesLike = None,
        y: ValuesLike = None,
        given: ControlsLike | None = None,
        scaling: Scaling = "standard",
        unseen: Unseen = "raise",
    ) -> xr.DataArray:
        """Replace labels by their features in every layer. See `Modes.transform`.

        Returns
        -------
        DataArray
            Over the layers, the input's dimensions and ``mode``. For the features in each record's
            own layer, select along the first with a DataArray of the records' layers.
        """
        axis, (_, data) = self._fit.axis, one_side(x, y)
        if is_dask_frame(data):
            raise TypeError(
                "A Dask DataFrame has no room for a dimension of layers. Choose one layer with "
                "layers.sel, and use its transform."
            )
        options: Any = {"x": x, "y": y, "given": given, "scaling": scaling, "unseen": unseen}
        arrays = {}
        for position, layer in self._fit.layers.items():
            array = Modes(layer).transform(**options)
            if axis.name in array.dims:
                raise ValueError(
                    f"The input has the dimension {axis.name!r}, which is also that of the layers. "
                    "Rename it."
                )
            if array.chunks is None:
                shape = len(axis), *array.shape[:-1], self.n_modes
                check_dense("Transforming in every layer", shape, "Transform the records in pieces")
            arrays[position] = array.drop_vars(axis.name, errors="ignore")
        return stack_layers(self._fit, arrays)

    @warns_once
    def change_test(
        self,
        *,
        draws: int = 999,
        weights: ColumnOrName | None = None,
        groups: ColumnOrName | None = None,
        strata: ColumnOrName | None = None,
        block: int | None = None,
        lonely: Lonely = "raise",
        data: FrameLike | None = None,
        n: SampleSize = None,
        seed: Seed = 0,
    ) -> xr.Dataset:
        """Test whether all layers have the same odds ratios. Their margins may differ.

        Pearson's χ² is taken against the model with no three-way interaction. For independent
        records, tables are drawn from that model. Under survey weights or a design, the signs of
        each record's, group's or block's part in the residuals are flipped instead. x and y must
        be categorical or binned, with a million cells at most.

        Parameters
        ----------
        draws : int
            The least p-value is 1 / (draws + 1).
        weights, groups, strata, block, lonely
            How the records were sampled. See `modalprob.bootstrap`. For a panel, pass the
            respondents as `groups`.
        data : DataFrame or Dataset, optional
            The records, with their layers, if the fit does not have them, as after
            `modalprob.load` or on Dask. The design may then name its columns.
        n : float or "effective", optional
            The sample size of all layers together, which tables of weights need.
        seed : int or Generator

        Returns
        -------
        Dataset
            ``chi2`` and its ``p_value``. Over ``mode``, ``mode_p_value`` tests only whether the
            association along that pooled mode changes, and has more power to see it do so.

        Warns
        -----
        ApproximationWarning
            If the records are an autocorrelated series with a time index and no `block`, or drift.

        Examples
        --------
        >>> birds = mp.datasets.penguins()
        >>> layers = mp.decompose(birds.species, birds.island, by=birds.year, n_modes=1)
        >>> layers.change_test().p_value.item() > 0.05
        True
        """
        from .change import run_change_test

        sampling = Sampling(weights, groups, strata, block, lonely)
        draws = as_integer("draws", draws)
        return run_change_test(self._fit, sampling, data, n, draws, as_generator(seed))

    def summary(self) -> pd.DataFrame:
        """Return a row for each layer: its ``weight``, which counts its records, and each σ."""
        fit = self._fit
        names = [f"sigma_{mode}" for mode in range(1, fit.n_modes + 1)]
        table = pd.DataFrame(fit.strengths(), fit.axis.coords.indexes[fit.axis.name], names)
        totals = {i: part.total for i, part in {**fit.spare_tables, **fit.layers}.items()}
        table.insert(0, "weight", [totals.get(i, np.nan) for i in range(len(table))])
        return table

    def to_dataset(self) -> xr.Dataset:
        """Return `sigma`, `similarity`, `f`, `g`, `px`, `py` and any `rough` in one Dataset."""
        rough = [self.rough] if self._fit.may_be_rough else []
        return dataset(self.sigma, self.similarity, self.f, self.g, self.px, self.py, *rough)

    def _by_layer(self, values: np.ndarray, name: str, long_name: str) -> xr.DataArray:
        return labelled(values, [self._fit.axis, mode_axis(self.n_modes)], name, long_name)

    def _features(self, axis: int) -> xr.DataArray:
        alphabet = self._fit.sides[axis].alphabet
        axes, meaning = [self._fit.axis, alphabet, mode_axis(self.n_modes)], "standard coordinate"
        return labelled(self._fit.features(axis), axes, "fg"[axis], f"{meaning} of {alphabet.name}")

    def _marginal(self, axis: int) -> xr.DataArray:
        axes = [self._fit.axis, self._fit.sides[axis].alphabet]
        return labelled(self._fit.marginals(axis), axes, ("px", "py")[axis], "marginal probability")

    def _describe(self) -> Description:
        fit, (by, x, y) = self._fit, self.dims
        facts = {"x": fit.sides[0].describe(), "y": fit.sides[1].describe()} | self._data_facts()
        facts["pooled σ"] = listing([float(f"{value:.4g}") for value in fit.sigma])
        if n_rough := int(self.rough.sum()):
            facts["rough"] = f"the layers have {plural(n_rough, 'unfinished mode')}; see .rough"
        title = f"{plural(fit.n_modes, 'mode')} of {x} × {y}, by {by}"
        return Description(title, facts, self.summary())


def stack_layers(fit: LayersFit, results: dict[int, Any]) -> Any:
    """Join a DataArray or Dataset of each fitted layer, with NaN for any layer or mode lacking."""
    first = next(iter(results.values()))
    taken = {*first.dims, *first.coords, *getattr(first, "data_vars", ())}
    axis = fit.axis.renamed_to_avoid(taken, "by")
    name = axis.name
    varying = [key for key in _COORDS_BY_LAYER if key in first.coords and key not in first.dims]
    parts = list(results.values())
    joined = xr.concat(parts, name, join="outer", coords=varying, compat="override")
    joined = joined.assign_coords({name: list(results)}).reindex({name: range(len(axis))})
    return joined.drop_vars(name).assign_coords(axis.coords)
