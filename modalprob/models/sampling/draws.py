"""Read a part's draws, in the same way on ArviZ 0.x and 1.x."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from pytensor.graph import ancestors, graph_replace

from ...core.options import check_dense
from ...labels.alphabet import Alphabet
from ...labels.arrays import labelled
from ..building.builder import Builder, Tensor
from ..building.priors import plain_labels
from .numpy_mode import numpy_function
from .results import as_dataset

_BATCH = 2**21
_NOTE = "checksum of {}"

# An InferenceData, a DataTree, or one of their groups.
DrawsLike = Mapping[Any, Any]


class Quantity(NamedTuple):
    """Draws along the first axis, the labels of the other axes, and the value in closed form."""

    values: np.ndarray
    axes: Sequence[Alphabet]
    long_name: str
    closed_form: Any


class Draws:
    """One part's variables in a result of sampling, with chains and draws as one first axis."""

    def __init__(self, idata: Any, builder: Builder, about: int | None = None) -> None:
        """Take all the draws, or thin them to `about` so many."""
        self.idata, self._builder = idata, builder
        group = getattr(idata, "posterior", idata)
        if not {"chain", "draw"} <= set(getattr(group, "dims", ())):
            raise TypeError(
                "Expected the result of sampling, or a group of it with the dimensions chain and "
                f"draw; got a {type(idata).__name__}. For draws from the prior, pass idata.prior."
            )
        self.posterior = as_dataset(group)
        if about is not None:
            step = max(group.sizes["chain"] * group.sizes["draw"] // about, 1)
            self.posterior = self.posterior.isel(draw=slice(None, None, step))
        self.axes = [Alphabet(d, self.posterior[d].to_index()) for d in ("chain", "draw")]
        self.shape = len(self.axes[0]), len(self.axes[1])

    @property
    def model(self) -> pm.Model:
        """The whole model that the part belongs to."""
        return self._builder.model.root

    def __len__(self) -> int:
        return self.shape[0] * self.shape[1]

    def __getitem__(self, key: str) -> np.ndarray:
        name = self._builder.variables[key].name
        array, dims = self._array(name), self._builder.model.named_vars_to_dims.get(name, ())
        for dim in dims:
            labels = self._builder.model.coords[dim]
            if dim not in array.dims or tuple(array[dim].values.tolist()) != labels:
                raise ValueError(
                    f"The draws of {name!r} have other labels of {dim!r} than the model."
                )
        return self.flatten(array.transpose("chain", "draw", *dims))

    def _array(self, name: str) -> xr.DataArray:
        if name in self.posterior:
            return self.posterior[name]
        fixed: Any = getattr(self.idata, "constant_data", {})
        if name in fixed:  # as pm.do leaves it
            array = fixed[name] if self._builder.model.root[name].ndim else fixed[name].squeeze()
            return array.expand_dims({axis.name: axis.labels for axis in self.axes})
        raise ValueError(f"The draws have no variable {name!r}. Are they from this model?")

    def flatten(self, array: xr.DataArray) -> np.ndarray:
        """Return an array's values with chains and draws as one first axis."""
        return array.transpose("chain", "draw", ...).values.reshape(len(self), *array.shape[2:])

    def evaluate(self, tensors: Sequence[Tensor], seed: Any = 0) -> Iterator[list[np.ndarray]]:
        """Compute tensors of the model at each draw. An observed variable among them is drawn."""
        model = self.model
        given = {v: model.rvs_to_values[v] for v in model.observed_RVs if v not in tensors}
        needed = set(ancestors(tensors, blockers=[*model.free_RVs, *given]))
        inputs = {variable: variable.type() for variable in model.free_RVs if variable in needed}
        outputs = graph_replace(list(tensors), inputs | given, strict=False)
        run = numpy_function(list(inputs.values()), outputs, seed)
        arrays = [self.flatten(self._array(v.name)).astype(v.dtype, copy=False) for v in inputs]
        return (run(*(array[draw] for array in arrays)) for draw in range(len(self)))

    def label(self, name: str, quantity: Quantity) -> xr.DataArray:
        """Split the first axis into chains and draws, and attach the labels."""
        values = quantity.values.reshape(*self.shape, *quantity.values.shape[1:])
        axes = [*self.axes, *map(_readable, quantity.axes)]
        return labelled(values, axes, name, quantity.long_name)

    def expand(self, array: xr.DataArray, *shape: int) -> xr.DataArray:
        """Put chains and draws in front of an array, if a `shape` for each draw fits in memory."""
        check_dense("The predictions", (len(self), *shape), "Pass average=True")
        return array.expand_dims({axis.name: axis.labels for axis in self.axes})

    def with_checksums(self) -> xr.Dataset:
        """Return the posterior, with checksums of the data that it was sampled on, if known."""
        data = self._data()
        return self.posterior.assign_attrs({_NOTE.format(k): _checksum(data[k]) for k in data})

    def _data(self) -> dict[str, np.ndarray]:
        groups = (getattr(self.idata, name, {}) for name in ("constant_data", "observed_data"))
        arrays = {name: array for group in groups for name, array in group.items()}
        return {name: array.values for name, array in arrays.items() if array.dtype.kind in "biuf"}

    def check_data(self, arrays: Mapping[str, np.ndarray], ending: str) -> None:
        """Raise for draws that were sampled on other data."""
        if (name := self._first_difference(arrays)) is not None:
            raise ValueError(f"These draws were sampled with other values of {name!r} {ending}")

    def _first_difference(self, arrays: Mapping[str, np.ndarray]) -> str | None:
        data = self._data()
        for name, values in arrays.items():
            noted = self.posterior.attrs.get(_NOTE.format(name))
            differs = name in data and not np.array_equal(data[name].ravel(), values.ravel())
            if differs or (noted is not None and noted != _checksum(values)):
                return name
        return None

    @property
    def notes(self) -> Mapping[str, Any]:
        """What `Part.approximate` noted of these draws. It is empty for those of a sampler."""
        return self.posterior.attrs if "pareto_k" in self.posterior.attrs else {}

    @property
    def have_seen_records(self) -> bool:
        """Whether these are draws of the posterior given the records that the part now holds."""
        now, first = self._builder.arrays, self._builder.first_arrays
        if self._data() or any(_NOTE.format(name) in self.posterior.attrs for name in now):
            return self._first_difference(now) is None
        return not self._are_prior and all(np.array_equal(now[key], first[key]) for key in now)

    @property
    def _are_prior(self) -> bool:
        """Whether this is a group named "prior", or one with no sampling time."""
        attrs, is_group = self.posterior.attrs, not hasattr(self.idata, "posterior")
        is_untimed = "inference_library" in attrs and "sampling_time" not in attrs
        is_named = getattr(self.idata, "name", None) == "prior"
        return is_group and (is_named or (is_untimed and self.shape[0] == 1))

    def require_posterior(self, what: str) -> None:
        """Raise for draws from the prior."""
        if self._are_prior:
            raise ValueError(
                f"{what} needs draws from the posterior, and these are from the prior. Pass the "
                "whole result of sampling."
            )


def _checksum(values: np.ndarray) -> str:
    """Hash data as float32, so that neither their type nor the rounding of BLAS matters."""
    return f"{zlib.crc32(np.ascontiguousarray(values, '<f4').tobytes()):08x}"


def _readable(axis: Alphabet) -> Alphabet:
    """Turn intervals into text, since ArviZ 1 cannot select by them."""
    is_intervals = isinstance(axis.labels[0], pd.Interval)
    return Alphabet(axis.name, pd.Index(plain_labels(axis.labels))) if is_intervals else axis


def columns(quantities: dict[str, Quantity]) -> np.ndarray:
    """Concatenate all quantities, over (draw, element)."""
    return np.hstack([q.values.reshape(len(q.values), -1) for q in quantities.values()])


def batches(length: int, size: int) -> Iterator[slice]:
    """Split draws or cells so that an array with `size` numbers for each stays small."""
    step = max(_BATCH // max(size, 1), 1)
    return (slice(start, start + step) for start in range(0, length, step))


def interval_ends(values: np.ndarray, prob: float) -> dict[str, tuple[np.ndarray, str]]:
    """Return each end of the equal-tailed interval over the first axis, with its long name."""
    lower, upper = np.quantile(values, [(1 - prob) / 2, (1 + prob) / 2], axis=0)
    return {
        "lower": (lower, f"lower end of the {prob:.0%} interval"),
        "upper": (upper, f"upper end of the {prob:.0%} interval"),
    }
