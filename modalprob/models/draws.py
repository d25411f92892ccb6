"""Read draws and judge their convergence, alike on ArviZ 0.x and 1.x."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import arviz as az
import numpy as np
import pandas as pd
import xarray as xr

from ..core.messages import plural
from ..core.options import check_dense
from ..labels.alphabet import Alphabet
from ..labels.arrays import labelled
from .builder import Builder
from .priors import plain_labels

_WORST_R_HAT = 1.02
_LEAST_ESS = 100
_MOST_DIVERGENT = 0.005
_BATCH = 2**21


class Quantity(NamedTuple):
    """Draws along the first axis, the labels of the other axes, and the value in closed form."""

    values: np.ndarray
    axes: Sequence[Alphabet]
    long_name: str
    closed_form: Any


class Draws:
    """One part's variables in a result of sampling, with chains and draws as one first axis."""

    def __init__(self, idata: Any, builder: Builder) -> None:
        self._idata, self._builder = idata, builder
        self._posterior = getattr(idata, "posterior", idata)
        if not {"chain", "draw"} <= set(getattr(self._posterior, "dims", ())):
            raise TypeError(
                "Expected the result of sampling, or a group of it with the dimensions chain and "
                f"draw; got a {type(idata).__name__}."
            )
        self.axes = [Alphabet(d, self._posterior[d].to_index()) for d in ("chain", "draw")]
        self.shape = len(self.axes[0]), len(self.axes[1])

    def __len__(self) -> int:
        return self.shape[0] * self.shape[1]

    def __getitem__(self, key: str) -> np.ndarray:
        model, name = self._builder.model, self._builder.variables[key].name
        if name not in self._posterior:
            raise ValueError(f"The draws have no variable {name!r}. Are they from this model?")
        dims = model.named_vars_to_dims.get(name, ())
        array = self._posterior[name]
        for dim in dims:
            if dim not in array.dims or tuple(array[dim].values.tolist()) != model.coords[dim]:
                raise ValueError(
                    f"The draws of {name!r} have other labels of {dim!r} than the model."
                )
        values = array.transpose("chain", "draw", *dims).values
        return values.reshape(len(self), *values.shape[2:])

    def label(self, name: str, quantity: Quantity) -> xr.DataArray:
        """Split the first axis into chains and draws, and attach the labels."""
        values = quantity.values.reshape(*self.shape, *quantity.values.shape[1:])
        axes = [*self.axes, *map(_readable, quantity.axes)]
        return labelled(values, axes, name, quantity.long_name)

    def expand(self, array: xr.DataArray, *shape: int) -> xr.DataArray:
        """Put chains and draws in front of an array, if a `shape` for each draw fits in memory."""
        check_dense("The predictions", (len(self), *shape), "Pass average=True")
        return array.expand_dims({axis.name: axis.labels for axis in self.axes})

    def check_data(self) -> None:
        """Refuse draws that were sampled on other data than the part was built with."""
        for group in (getattr(self._idata, g, {}) for g in ("constant_data", "observed_data")):
            for name, values in self._builder.arrays.items():
                if name in group and not np.array_equal(group[name].values, values):
                    raise ValueError(
                        f"These draws were sampled with other values of {name!r} than the part was "
                        "built with, so its closed form does not belong to them. Build it again."
                    )

    def diagnose(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return R-hat and the bulk ESS of each column, or NaN for one that is constant."""
        r_hat, ess = np.full((2, values.shape[1]), np.nan)
        varies = np.ptp(values, axis=0) > 1e-12 * np.abs(values).max(axis=0)
        n_chains = max(self.shape[0], 2)  # one chain is split, so that it can disagree with itself
        length = len(self) // n_chains
        if varies.any() and length >= 4:
            chains = values[: n_chains * length, varies].reshape(n_chains, length, -1)
            data = xr.Dataset({"value": (("chain", "draw", "column"), chains)})
            with np.errstate(divide="ignore", invalid="ignore"):  # chains that never moved
                r_hat[varies], ess[varies] = az.rhat(data)["value"], az.ess(data)["value"]
        return r_hat, ess

    def troubles(self, r_hat: np.ndarray, ess: np.ndarray) -> list[str]:
        """Say what is wrong with the chains, if anything."""
        found = []
        if (worst := np.nanmax(r_hat, initial=0)) > _WORST_R_HAT:
            found.append(f"R-hat reaches {worst:.3f}")
        if (least := np.nanmin(ess, initial=len(self))) < _LEAST_ESS:
            found.append(f"the effective sample size is as low as {least:.0f}")
        stats = getattr(self._idata, "sample_stats", {})
        n_divergent = int(stats["diverging"].sum()) if "diverging" in stats else 0
        if n_divergent > _MOST_DIVERGENT * len(self):
            found.append(f"{plural(n_divergent, 'draw')} of {len(self):,} diverged")
        return found


def _readable(axis: Alphabet) -> Alphabet:
    """Turn intervals into text, since ArviZ 1 cannot select by them."""
    is_intervals = isinstance(axis.labels[0], pd.Interval)
    return Alphabet(axis.name, pd.Index(plain_labels(axis.labels))) if is_intervals else axis


def columns(quantities: dict[str, Quantity]) -> np.ndarray:
    """Lay all quantities side by side, over (draw, element)."""
    return np.hstack([q.values.reshape(len(q.values), -1) for q in quantities.values()])


def batches(n_draws: int, size: int) -> Iterator[slice]:
    """Split the draws so that an array with `size` numbers for each stays small."""
    step = max(_BATCH // max(size, 1), 1)
    return (slice(start, start + step) for start in range(0, n_draws, step))
