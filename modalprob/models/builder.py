"""Add one adapter's variables, dimensions and data to a model that may hold others."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.utils import ParameterValueError
from pymc.pytensorf import rvs_in_graph

from ..labels.alphabet import Alphabet
from .priors import PRIOR_SD, Priors, Slot, add_prior, plain_labels, read_priors

Tensor: TypeAlias = pt.TensorVariable
# A labelled dimension, or the name of one that only counts rows.
Axis = Alphabet | str


class Builder:
    """Checks names and priors before it changes the model, and records what it then adds.

    `keys` lists every variable that may be added, besides those in `slots`.
    """

    def __init__(
        self, name: str, priors: Priors, slots: Mapping[str, Slot], keys: Collection[str]
    ) -> None:
        if not isinstance(name, str) or not name or "/" in name or "::" in name:
            raise ValueError(f"name must be text without '/' or '::'; got {name!r}.")
        if not isinstance(priors, Mapping | None):
            raise TypeError(f"priors must be a dict by parameter; got {priors!r}.")
        current = pm.Model.get_context(error_if_none=False)
        self.model: pm.Model = pm.Model() if current is None else current
        self.name, self._slots = name, slots
        self._keys = {*keys, *slots, *(f"raw_{key}" for key in slots)}
        for full in sorted(map(self.full_name, self._keys)):
            if full in self.model.named_vars or full in self.model.coords:
                raise ValueError(
                    f"The model already has {full!r}, so {name!r} is taken. Pass another name=."
                )
        self.priors = read_priors(priors or {}, slots, self.model)
        self.variables: dict[str, Tensor] = {}
        self.initvals: dict[str, np.ndarray] = {}
        self.arrays: dict[str, np.ndarray] = {}
        self.dims: dict[str, str] = {}
        self.target_accept = 0.9

    def full_name(self, key: str) -> str:
        """Return the name under which the model knows a variable of ours."""
        return self.model.name_for(f"{self.name}_{key}")

    def dim(self, axis: Axis, length: int = 0) -> str:
        """Return the model's dimension for an axis: its own name, if that is free or alike."""
        name = axis if isinstance(axis, str) else axis.name
        if name not in self.dims:
            labels = None if isinstance(axis, str) else plain_labels(axis.labels)
            dim = name if labels else self.full_name(name)
            taken = {*self.model.named_vars, *map(self.full_name, self._keys)}
            coords = self.model.coords
            while dim in taken or (dim in coords and (labels is None or coords[dim] != labels)):
                dim = f"{self.name}_{dim}"
            if dim not in coords:
                self.model.add_coord(dim, labels, length=None if labels else length)
            self.dims[name] = dim
        return self.dims[name]

    def add(self, key: str, make: Callable[..., Tensor], *axes: Axis, **options: Any) -> Tensor:
        """Add ``make(name, dims=…, **options)``."""
        assert key in self._keys, key
        dims = tuple(map(self.dim, axes)) or None
        with self.model:
            self.variables[key] = make(f"{self.name}_{key}", dims=dims, **options)
        return self.variables[key]

    def random(self, key: str, make: Any, *axes: Alphabet, start: Any, **options: Any) -> Tensor:
        """Add a free variable of fixed shape, with its starting value."""
        variable = self.add(key, make, *axes, shape=tuple(map(len, axes)), **options)
        self.initvals[variable.name] = np.asarray(start, float)
        return variable

    def whitened(self, key: str, *axes: Alphabet, start: Any) -> Tensor:
        """Add a whitened parameter, with the default normal prior."""
        return self.random(key, pm.Normal, *axes, sigma=PRIOR_SD, start=start)

    def given(self, slot: str, start: Any, *, key: str | None = None) -> Tensor:
        """Add the user's prior for a parameter."""
        make = partial(add_prior, self.model, self.priors[slot], shape=self._slots[slot].shape)
        variable = self.add(key or slot, make, *self._slots[slot].axes)
        if variable in self.model.free_RVs and _allows(variable, start):
            self.initvals[variable.name] = np.asarray(start, float)
        return variable

    def prior(
        self, slot: str, make: Any, *, start: Any, key: str | None = None, **options: Any
    ) -> Tensor:
        """Add the user's prior for a parameter, or else the default one."""
        if slot in self.priors:
            return self.given(slot, start, key=key)
        return self.random(key or slot, make, *self._slots[slot].axes, start=start, **options)

    def derived(self, key: str, tensor: Tensor, *axes: Axis) -> Tensor:
        """Add a deterministic variable."""
        return self.add(key, pm.Deterministic, *axes, var=tensor)

    def data(self, key: str, values: np.ndarray, *axes: Axis) -> Tensor:
        """Add data. Only the axes that count rows may change their length later."""
        for axis, length in zip(axes, values.shape, strict=True):
            self.dim(axis, length)
        shape = [None if isinstance(axis, str) else len(axis) for axis in axes]
        variable = self.add(key, pm.Data, *axes, value=values, shape=tuple(shape))
        self.arrays[variable.name] = values
        return variable

    def observe(self, key: str, make: Any, data: Tensor, *axes: Axis, **options: Any) -> None:
        """Add an observed variable."""
        variable = self.add(key, make, *axes, observed=data, **options)
        self.arrays[variable.name] = self.arrays[data.name]

    def potential(self, key: str, log_likelihood: Tensor) -> None:
        """Add a likelihood that has no observed variable."""
        self.add(key, pm.Potential, var=log_likelihood)


def _allows(variable: Tensor, value: Any) -> bool:
    """Say whether a prior has any density at a starting value. One with parents is not tried."""
    if any(parent is not variable for parent in rvs_in_graph(variable.owner.inputs)):
        return False
    try:
        return bool(np.isfinite(pm.logp(variable, value).eval(mode="FAST_COMPILE")).all())
    except ParameterValueError:
        return False
