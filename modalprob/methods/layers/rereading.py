"""Find the records of layers: all together, or those of one layer."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...fit.sides import Side
from ...inference.design import Sampling
from ...inference.rereading import Agreement, PartOfData, Reader, with_design_inputs
from ...inference.study import Study
from ...inputs.again import in_alphabets, missing_like
from ...inputs.pairs import read_pair
from ...inputs.records import AnyRecords, Census, Records
from ...inputs.variables import Input, Variable
from ..pair.rereading import PairReader
from .fit import LayersFit


class LayersReader(Reader[LayersFit]):
    """``data=`` is a frame or Dataset that has x, y and the layers. The records end with those."""

    def read(self, data: Any, sampling: Sampling) -> Any:
        fit = self.fit
        layer = Input(_layer_column(fit, data), "by", fit.axis.name, warns_of_gaps=False)
        inputs = [*PairReader(fit.pooled, self.what).inputs(data), layer]
        alphabets = [*(side.alphabet for side in fit.pooled.all_sides), fit.axis]
        inputs, missing = with_design_inputs(inputs, sampling), missing_like(alphabets)
        return in_alphabets(read_pair(inputs, sampling.weights, missing), alphabets)

    def agreement(self, study: Study) -> Agreement:
        """The pooled σ ignores the layers, so that of each is compared too."""
        fit, again = self.fit, study.fit(self.fit.n_modes)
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
    names = getattr(data, "variables", getattr(data, "columns", ()))
    # Of several dates, that of a dimension is the likeliest to be meant.
    coordinates = sorted(getattr(data, "coords", {}).values(), key=lambda c: c.name not in c.dims)
    for name in fit.axis.name, fit.axis.name.removesuffix("_by"):
        if name in names:
            return data[name]
        for coordinate in coordinates:
            if hasattr(getattr(coordinate, "dt", None), name):
                return getattr(coordinate.dt, name)
    raise TypeError(
        f"For layers, data= must be a DataFrame or Dataset with the column {fit.axis.name!r}. "
        "Otherwise choose one layer with sel, and pass its own records."
    )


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
