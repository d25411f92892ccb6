"""Find the records of layers: all together, or those of one layer."""

from typing import Any

import numpy as np
import xarray as xr

from ...core.containers import as_known, as_pandas, is_dask_frame
from ...inference.design import Sampling
from ...inference.rereading import Reader, with_design_inputs
from ...inference.study import Study
from ...inputs.again import in_alphabets, missing_like
from ...inputs.columns import as_column
from ...inputs.layout import Layout, check_alignment
from ...inputs.pairs import read_pair
from ...inputs.variables import Input
from ..pair.rereading import PairReader
from .fit import LayersFit


class LayersReader(Reader[LayersFit]):
    """``data=`` is a frame or Dataset that has x, y and the layers. The records end with those."""

    def read(self, data: Any, sampling: Sampling) -> Any:
        fit = self.fit
        inputs = PairReader(fit.pooled, self.what).inputs(data)
        inputs.append(Input(layer_column(fit, data), "by", fit.axis.name, warns_of_gaps=False))
        alphabets = [*(side.alphabet for side in fit.pooled.all_sides), fit.axis]
        inputs, missing = with_design_inputs(inputs, sampling), missing_like(alphabets)
        return in_alphabets(read_pair(inputs, sampling.weights, missing), alphabets)

    def strengths(self, study: Study) -> tuple[float, float, float]:
        """The pooled σ ignores the layers, so that of each is compared too."""
        fit, again = self.fit, study.fit(self.fit.n_modes)
        firsts = [np.append(each.sigma[0], each.strengths()[:, 0]) for each in (again, fit)]
        found, fitted = np.nan_to_num(firsts)
        worst = np.argmax(np.abs(found - fitted))
        residual = max(own.report.residual for own in (fit, *fit.layers.values()))
        return found[worst], fitted[worst], 1e-6 + 2 * residual


def layer_column(fit: LayersFit, data: Any) -> Any:
    """Find each record's layer: a column, a coordinate, or a part of a date such as its season."""
    names = getattr(data, "variables", getattr(data, "columns", ()))
    for name in fit.axis.name, fit.axis.name.removesuffix("_by"):
        if name in names:
            return data[name]
        for coordinate in getattr(data, "coords", {}).values():
            if hasattr(getattr(coordinate, "dt", None), name):
                return getattr(coordinate.dt, name)
    raise TypeError(
        f"For layers, data= must be a DataFrame or Dataset with the column {fit.axis.name!r}. "
        "Otherwise choose one layer with sel, and pass its own records."
    )


def own_records(fit: LayersFit, position: int, options: dict[str, Any]) -> dict[str, Any]:
    """Cut ``data=`` down to one layer, and the design that goes with it."""
    if options.get("data") is None:
        return {}
    column = layer_column(fit, data := as_known(options["data"]))
    is_gap = position == fit.axis.position_of_missing
    is_own = column.isnull() if is_gap else column.isin(fit.axis.labels[[position]])
    design = {role: as_known(options.get(role)) for role in ("weights", "groups", "strata")}
    design = {role: v for role, v in design.items() if is_dask_frame(v) or np.ndim(v)}
    if isinstance(data, xr.Dataset):
        return _part_of_dataset(data, is_own.compute(), design)
    own = {"data": data[is_own]}
    for role, values in design.items():
        if is_dask_frame(values):
            own[role] = values[is_own]
        else:
            check_alignment({"data": (is_own_here := as_pandas(is_own)), role: values})
            own[role] = as_column(values, role).values[is_own_here.to_numpy()]
    return own


def _part_of_dataset(
    data: xr.Dataset, is_own: xr.DataArray, design: dict[str, Any]
) -> dict[str, Any]:
    """Select the marked records. The design's arrays join the Dataset, and are then named."""
    for role, values in design.items():
        if not isinstance(values, xr.DataArray):
            layout = Layout({"data": is_own, role: values})
            values = xr.Variable(is_own.dims, np.reshape(layout.columns[role].values, is_own.shape))
        else:
            check_alignment({"data": is_own, role: values})
        data = data.assign({f"{role}=": getattr(values, "variable", values)})
    dim = is_own.dims[0] if is_own.ndim == 1 else "record"
    data = data if is_own.ndim == 1 else data.stack(record=is_own.dims)
    return {"data": data.isel({dim: is_own.values.ravel()})} | {role: f"{role}=" for role in design}
