"""Find the records of layers: all together, or those of one layer."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ...core.containers import as_known, as_pandas, is_dask_frame
from ...fit.sides import Side
from ...inference.design import Sampling
from ...inference.rereading import Agreement, PartOfData, Reader, with_design_inputs
from ...inference.study import Study
from ...inputs.again import in_alphabets, missing_like
from ...inputs.columns import as_column
from ...inputs.layout import check_alignment
from ...inputs.pairs import read_pair
from ...inputs.records import AnyRecords, Census, Records
from ...inputs.variables import Input, Variable
from ...labels.alphabet import Alphabet
from ...labels.encoding import positions_in
from ..pair.rereading import PairReader
from .fit import LayersFit


class LayersReader(Reader[LayersFit]):
    """``data=`` is a frame or Dataset that has x, y and the layers. The records end with those."""

    def read(self, data: Any, sampling: Sampling) -> Any:
        fit = self.fit
        layer = Input(_layer_column(fit, data), "by", fit.axis.name, warns_of_gaps=False)
        inputs = PairReader(fit.pooled, self.what).inputs(data)
        numeric = [i for i, given in enumerate(inputs) if given.basis != "categorical"]
        if numeric and hasattr(data, "columns"):
            is_counted = _is_in_a_layer(fit, data)
            for i in numeric:
                inputs[i] = inputs[i]._replace(data=inputs[i].data.where(is_counted))
        alphabets = [*(side.alphabet for side in fit.pooled.all_sides), fit.axis]
        inputs, missing = with_design_inputs([*inputs, layer], sampling), missing_like(alphabets)
        return in_alphabets(read_pair(inputs, sampling.weights, missing), alphabets)

    def open(self, data: Any, sampling: Sampling) -> tuple[Callable[[Sampling], Any], Sampling]:
        read, sampling = super().open(data := as_known(data), sampling)
        if hasattr(data, "columns") and sampling.weights is not None:
            weights = _zero_unless(_is_in_a_layer(self.fit, data), sampling.weights)
            sampling = sampling._replace(weights=weights)
        return read, sampling

    def agreement(self, study: Study) -> Agreement:
        """The pooled σ ignores the layers, so that of each is compared too."""
        fit, again = self.fit, study.fit(self.fit.n_modes)
        if lacking := [i for i in fit.layers if i not in again.layers]:
            raise ValueError(
                f"data= is not the data of this fit: it has too few records of "
                f"{fit.describe_layer(lacking[0])}."
            )
        firsts = [np.append(each.sigma[0], each.strengths()[:, 0]) for each in (again, fit)]
        found, fitted = np.nan_to_num(firsts)
        worst = np.argmax(np.abs(found - fitted))
        residual = max(own.report.residual for own in (fit, *fit.layers.values()))
        return Agreement(found[worst], fitted[worst], 1e-6 + 2 * residual)

    def split(self, data: Any, sampling: Sampling) -> tuple[dict[int, PartOfData], Sampling]:
        """Read `data` once, and return each fitted layer's part of it, and the design."""
        read, sampling = self.open(data, sampling)
        is_reweighted = sampling.weights is not None and not self.fit.is_weighted
        records = read(sampling)
        plain = read(Sampling()) if is_reweighted else records  # to see that they give the fit

        def read_layer(position: int, design: Sampling) -> AnyRecords:
            return _records_of_layer(self.fit, position, records if design.given else plain)

        return {i: PartOfData(partial(read_layer, i)) for i in self.fit.layers}, sampling


def _layer_column(fit: LayersFit, data: Any) -> Any:
    """Find each record's layer: a column, a coordinate, or a part of a date such as its season."""
    keys = data if isinstance(data, dict) else getattr(data, "columns", ())
    names = {str(key): key for key in getattr(data, "variables", keys)}
    # Of several dates, that of a dimension is the likeliest to be meant.
    coordinates = sorted(getattr(data, "coords", {}).values(), key=lambda c: c.name not in c.dims)
    for name in fit.axis.name, fit.axis.name.removesuffix("_by"):
        if name in names:
            return data[names[name]]
        for coordinate in coordinates:
            if hasattr(getattr(coordinate, "dt", None), name):
                return getattr(coordinate.dt, name)
    raise TypeError(
        f"For layers, data= must be a DataFrame or Dataset with the column {fit.axis.name!r}. "
        "Otherwise choose one layer with sel, and pass its own records."
    )


def _is_in_a_layer(fit: LayersFit, frame: Any) -> Any:
    """Mark the rows that are in the fit's layers. The numbers in the others need not be valid."""
    layer, is_known = _layer_column(fit, frame), partial(_is_known, fit.axis)
    if is_dask_frame(layer):
        return layer.map_partitions(is_known, meta=(None, bool))
    return is_known(layer)


def _is_known(axis: Alphabet, layer: pd.Series) -> pd.Series:
    return pd.Series(positions_in(axis, as_column(layer, "by").values, None) >= 0, layer.index)


def _zero_unless(is_counted: Any, weights: Any) -> Any:
    if is_dask_frame(weights := as_known(weights)):
        return weights.where(is_counted, 0)
    if np.ndim(weights) != 1 or (is_counted := as_pandas(is_counted)).all():
        return weights
    check_alignment({"data": is_counted, "weights": weights})
    return np.where(is_counted, as_column(weights, "weights").values, 0)


def _records_of_layer(fit: LayersFit, position: int, records: AnyRecords) -> AnyRecords:
    """Select one layer's records. They keep their places in the whole series."""
    select = partial(_select, fit.layers[position].all_sides, position)
    if isinstance(records, Records):
        own: AnyRecords = select(records)
    else:
        own = records.then(select, variables=select(Records(records.variables)).variables)
        own = replace(own, census=own.add_up(Census.of), is_recoded=False)
    if not own.total:
        raise ValueError("data= has no record of this layer that has any weight.")
    return own


def _select(sides: Sequence[Side], position: int, records: Records[Variable]) -> Records[Variable]:
    """Keep a layer's records. The layer follows the variables that have `sides`, and is dropped."""
    own = records.select(records.variables[len(sides)].values == position)
    variables = [*own.variables[: len(sides)], *own.variables[len(sides) + 1 :]]
    for i, side in enumerate(sides):
        if side.is_smooth:  # the layer has its own weight on the pooled grid
            variables[i] = replace(variables[i], alphabet=side.alphabet, grid_mass=side.marginal)
    return replace(own, variables=variables, n_missing=0)
