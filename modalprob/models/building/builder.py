"""Add one adapter's variables, dimensions and data to a model that may hold others."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.utils import ParameterValueError
from pytensor.raise_op import CheckAndRaise

from ...core.arguments import as_number
from ...labels.alphabet import Alphabet
from .priors import PRIOR_SD, Priors, Slot, add_prior, plain_labels, read_priors

Tensor: TypeAlias = pt.TensorVariable
Arrays = dict[str, np.ndarray]
# A labelled dimension, or the name of one that only counts rows.
Axis = Alphabet | str

IS_PYMC_6 = int(pm.__version__.split(".")[0]) >= 6
_TRIAL_PARENTS = 20


class PartOptions(NamedTuple):
    """The options that all adapters share. `dims` holds the names that a saved part was given."""

    name: str
    priors: Priors = None
    prior_scale: float | None = None
    dims: Mapping[str, str] = {}


class Chart(NamedTuple):
    """Coordinates in which the posterior of some free variables is nearer to a normal.

    `place` takes one tensor like each of `start`. It returns the variables that are `named`, on
    PyMC's unconstrained scale, and the logarithm of the Jacobian determinant.
    """

    named: Sequence[str]
    start: Sequence[np.ndarray]
    place: Callable[..., tuple[Sequence[Tensor], Any]]


class Pool(NamedTuple):
    """A free variable of independent effects, which are normal with mean 0 and sd `scale`.

    If it `is_standard`, it holds the effects divided by their scale.
    """

    name: str
    scale: Tensor
    is_standard: bool


class Builder:
    """Checks names and priors before it changes the model, and records what it then adds.

    `slots` are the parameters that take priors, `inputs` are the data by key, and `keys` lists the
    other variables that may be added. `records` holds the same data as the part's methods use them.
    """

    def __init__(
        self,
        settings: PartOptions,
        slots: Mapping[str, Slot],
        keys: Collection[str],
        inputs: Arrays,
        records: Any,
    ) -> None:
        name, priors = settings.name, settings.priors
        if not isinstance(name, str) or not name or "/" in name or "::" in name:
            raise ValueError(f"name must be text without '/' or '::'; got {name!r}.")
        if not isinstance(priors, Mapping | None):
            raise TypeError(f"priors must be a dict by parameter; got {priors!r}.")
        current = pm.Model.get_context(error_if_none=False)
        self.model: pm.Model = pm.Model() if current is None else current
        self.name, self.settings, self._slots = name, settings, slots
        self.inputs, self.records = inputs, records
        self._keys = {*keys, *inputs, *slots, *(f"raw_{key}" for key in slots)}
        for full in sorted(map(self.full_name, self._keys)):
            if full in self.model.named_vars or full in self.model.coords:
                raise ValueError(
                    f"The model already has {full!r}, so {name!r} is taken. Pass another name=."
                )
        self.priors = read_priors(priors or {}, slots, self.model)
        if settings.prior_scale is not None:
            as_number("prior_scale", settings.prior_scale, positive=True)
            if replaced := [key for key in self.priors if slots[key].takes_prior_scale]:
                raise ValueError(
                    f"prior_scale sets a default prior, which the prior for {replaced[0]!r} "
                    "replaces. Give one or the other."
                )
        self.variables: dict[str, Tensor] = {}
        self.initvals: Arrays = {}
        self.dims: dict[str, str] = {}
        # The data by their names in the model: as first given, and as last set.
        self.first_arrays: Arrays = {}
        self.arrays: Arrays = {}
        # The free variables to whiten by the posterior's curvature, and coordinates for others.
        self.curved: list[str] = []
        self.charts: list[Chart] = []
        self.pools: list[Pool] = []
        self.target_accept = 0.9
        self.lacks_outcomes = False
        # What a loaded part could not get back from its file.
        self.lost_records = False
        self.lost_priors: Sequence[str] = ()
        self.lost_variables: Sequence[str] = ()
        self._observed: dict[str, str] = {}

    def full_name(self, key: str) -> str:
        """Return the name that one of the part's variables has in the model."""
        return self.model.name_for(f"{self.name}_{key}")

    @property
    def has_default_model(self) -> bool:
        """Whether the model is this part alone, with its default priors."""
        root = self.model.root
        is_alone = {*root.basic_RVs, *root.potentials, *root.deterministics} <= {
            *self.variables.values()
        }
        return is_alone and not self.priors

    def scale_or(self, default: float) -> np.float64:
        """Return ``prior_scale``, or its default. PyTensor would take a float for a float32."""
        scale = self.settings.prior_scale
        return np.float64(default if scale is None else scale)

    def dim(self, axis: Axis, length: int = 0) -> str:
        """Return the model's dimension for an axis: its own name, unless that has other labels."""
        name = axis if isinstance(axis, str) else axis.name
        if name not in self.dims:
            labels = None if isinstance(axis, str) else plain_labels(axis.labels)
            dim = self.settings.dims.get(name, name if labels else self.full_name(name))
            dim = dim.replace("/", "_") if IS_PYMC_6 else dim  # which a DataTree cannot hold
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

    def whitened(self, key: str, *axes: Alphabet, start: Any, sigma: Any = PRIOR_SD) -> Tensor:
        """Add a whitened parameter, with a normal prior."""
        return self.random(key, pm.Normal, *axes, sigma=sigma, start=start)

    def given(self, slot: str, *starts: Any, key: str | None = None) -> Tensor:
        """Add the user's prior for a parameter, from the first of `starts` that it allows."""
        make = partial(add_prior, self.model, self.priors[slot], shape=self._slots[slot].shape)
        variable = self.add(key or slot, make, *self._slots[slot].axes)
        if variable in self.model.free_RVs:
            start = next((start for start in starts if _allows(variable, start)), None)
            if start is not None:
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
        """Add a deterministic variable. Build on the result, or ``pm.do`` will have no effect."""
        return self.add(key, pm.Deterministic, *axes, var=tensor)

    def precondition(self, *keys: str) -> None:
        """Mark variables for whitening. Those that have no starting value are skipped."""
        names = (self.full_name(key) for key in keys)
        self.curved += [name for name in names if name in self.initvals]

    def data(self, key: str, *axes: Axis, grows: bool = False) -> Tensor:
        """Add one of the inputs. Axes of rows may change their length; with `grows`, the first."""
        values = self.inputs[key]
        for axis, length in zip(axes, values.shape, strict=True):
            self.dim(axis, length)
        shape = [None if isinstance(axis, str) else len(axis) for axis in axes]
        shape = [None, *shape[1:]] if grows else shape
        variable = self.add(key, pm.Data, *axes, value=values, shape=tuple(shape))
        self.first_arrays[variable.name] = self.arrays[variable.name] = values
        return variable

    def checked(self, positions: Tensor, length: Any) -> Tensor:
        """Add a bounds check to indices, since ``pm.set_data`` and compiled code make none."""
        message = (
            f"{positions.name} must hold positions from 0, but some are out of range. To give "
            "labels, use part.set_data."
        )
        is_inside = pt.all((positions >= 0) & (positions < length))
        return CheckAndRaise(ValueError, message)(positions, is_inside)

    def observe(self, key: str, make: Any, data: Tensor, *axes: Axis, **options: Any) -> None:
        """Add an observed variable."""
        name = self.add(key, make, *axes, observed=data, **options).name
        self.first_arrays[name] = self.arrays[name] = self.arrays[data.name]
        self._observed[data.name] = name

    def potential(self, key: str, log_likelihood: Tensor) -> None:
        """Add a likelihood that has no observed variable."""
        self.add(key, pm.Potential, var=log_likelihood)

    def set_data(self, arrays: Arrays, records: Any, axis: Alphabet | None = None) -> None:
        """Replace the data, and the labels of a growing `axis`. No `records` means no outcomes."""
        for key, values in arrays.items():
            name = self.variables[key].name
            first = self.model.named_vars_to_dims.get(name, ())[:1]
            coords = None if axis is None else {first[0]: plain_labels(axis.labels)}
            self.model.set_data(name, values, coords)
            self.arrays[name] = self.arrays[self._observed.get(name, name)] = values
        self.records, self.lacks_outcomes = records, records is None

    def current_records(self) -> Any:
        """Return `records`, if the model still holds them."""
        if self.records is None:
            raise ValueError(
                f"{self.name!r} holds no observed outcomes. Give it some with part.set_data."
            )
        for variable in self.variables.values():
            is_data = hasattr(variable, "get_value")
            if is_data and not np.array_equal(variable.get_value(), self.arrays[variable.name]):
                raise ValueError(
                    f"{variable.name!r} was changed by pm.set_data, which the part cannot follow. "
                    "Use part.set_data."
                )
        return self.records


def _allows(variable: Tensor, value: Any) -> bool:
    """Say whether a prior has any density at a starting value, whatever its parents are."""
    try:
        density = pm.logp(variable, value, warn_rvs=False)
        draws = pm.draw(density, _TRIAL_PARENTS, random_seed=0, mode="FAST_COMPILE")
    except (NotImplementedError, ParameterValueError):  # a flat parent cannot be drawn from
        return False
    return bool(np.isfinite(draws).all())
