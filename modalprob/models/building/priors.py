"""Users' priors: the forms that they may take, and checks that need no sampling."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import partial
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pymc.distributions.shape_utils import change_dist_size

from ...core.messages import listing
from ...labels.alphabet import Alphabet
from .tensors import as_plain, has_dims

Priors = Mapping[str, Any] | None

# Of the default priors on whitened parameters. PyTensor would take a Python 2.5 for a float32.
PRIOR_SD = np.float64(2.5)
_TRIAL_DRAWS = 500
# Takes the place of a prior whose code a saved file could not hold.
STAND_IN = pm.Flat.dist()


class Slot(NamedTuple):
    """A parameter that takes a prior. `check(key, draws)` raises if its draws are invalid."""

    axes: tuple[Alphabet, ...] = ()
    check: Callable[[str, np.ndarray], None] | None = None
    must_be_proper: bool = False
    takes_prior_scale: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        """The lengths of the axes."""
        return tuple(map(len, self.axes))


def read_priors(
    priors: Mapping[str, Any], slots: Mapping[str, Slot], model: pm.Model
) -> dict[str, Any]:
    """Put labelled priors in the order of the data, and refuse bad ones."""
    if unknown := [key for key in priors if key not in slots]:
        raise ValueError(f"priors has {listing(unknown)}; this model takes {listing(slots, 9)}.")
    priors = {key: _by_label(prior, key, slots[key], model) for key, prior in priors.items()}
    for key, prior in priors.items():
        if prior is not STAND_IN:
            _try_out(prior, key, slots[key])
    return priors


def plain_labels(labels: pd.Index) -> tuple[Any, ...]:
    """Return labels that every sampler and file can hold: numbers as they are, the rest as text."""
    values = labels.tolist()
    if {type(value) for value in values} in ({int}, {float}) and not labels.hasnans:
        return tuple(values)
    texts = tuple(map(str, values))
    return texts if len(set(texts)) == len(texts) else tuple(map(repr, values))


def _from_factory(factory: Any, key: str, slot: Slot) -> Callable[..., Any]:
    """Adapt an object with ``dims`` and ``create_variable``, such as a Prior of pymc-extras.

    Like a ``.dist()``, it is repeated independently over the dimensions that it does not name.
    """
    names, given = [axis.name for axis in slot.axes], _dims_of(factory)
    if unknown := [dim for dim in given if dim not in names]:
        raise ValueError(
            f"The prior for {key!r} has the dims {listing(unknown)}, but {key!r} is over "
            f"{tuple(names)}."
        )
    # Its own dimensions come last, so that its parameters broadcast as they were meant to.
    order = [name for name in names if name not in given] + list(given)

    def create(name: str, dims: tuple[str, ...] | None) -> Any:
        in_model = dict(zip(names, dims or (), strict=True))
        prior = _with_dims(factory, in_model, order, partial(_parameter, key, slot))
        if order == names:
            return prior.create_variable(name)
        return prior.create_variable(f"{name}_transposed").dimshuffle(*map(order.index, names))

    return create


def _dims_of(factory: Any) -> tuple[str, ...]:
    dims = getattr(factory, "dims", None) or ()
    return (dims,) if isinstance(dims, str) else tuple(dims)


def _parameter(key: str, slot: Slot, value: xr.DataArray, dims: Sequence[str]) -> np.ndarray:
    """Return a labelled parameter of a prior in the data's order, to broadcast over `dims`."""
    axes = {axis.name: plain_labels(axis.labels) for axis in slot.axes if axis.name in dims}
    if unknown := [dim for dim in value.dims if dim not in axes]:
        raise ValueError(
            f"A parameter of the prior for {key!r} has the dims {listing(unknown)}, which that "
            "prior lacks."
        )
    for dim in value.indexes.keys() & set(value.dims):
        given = plain_labels(value.indexes[dim])
        if sorted(map(repr, given)) != sorted(map(repr, axes[str(dim)])):
            raise ValueError(
                f"A parameter of the prior has the labels {listing(given)}, but {key!r} has "
                f"{listing(axes[str(dim)])}."
            )
        value = value.isel({dim: pd.Index(given).get_indexer(axes[str(dim)])})
    return value.expand_dims([dim for dim in dims if dim not in value.dims]).transpose(*dims).values


def _with_dims(
    factory: Any, in_model: Mapping[str, str], dims: Sequence[str], align: Callable[..., Any]
) -> Any:
    """Copy a prior and its hyperpriors, with the names that the model has for their dimensions."""
    factory, renamed = copy(factory), tuple(in_model[dim] for dim in dims)
    if isinstance(getattr(factory, "parameters", None), dict):
        factory.parameters = dict(factory.parameters)
        for name, value in factory.parameters.items():
            if hasattr(value, "create_variable"):
                factory.parameters[name] = _with_dims(value, in_model, _dims_of(value), align)
            elif isinstance(value, xr.DataArray):
                factory.parameters[name] = align(value, dims)
    for name in ("dist", "distribution"):  # a prior that is scaled or censored wraps another
        if hasattr(inner := getattr(factory, name, None), "create_variable"):
            setattr(factory, name, _with_dims(inner, in_model, dims, align))
    if _dims_of(factory) != renamed:
        factory.dims = renamed
    return factory


def _by_label(prior: Any, key: str, slot: Slot, model: pm.Model) -> Any:
    if hasattr(prior, "create_variable"):
        return _from_factory(prior, key, slot)
    if isinstance(prior, dict | pd.Series | pd.DataFrame):
        prior = xr.DataArray(pd.Series(prior) if isinstance(prior, dict) else prior)
    if isinstance(prior, xr.DataArray):
        given, prior = [prior.indexes.get(dim) for dim in prior.dims], prior.values.astype(float)
    else:
        dims = model.named_vars_to_dims.get(getattr(prior, "name", None), ())
        given = [model.coords.get(dim) for dim in (prior.dims if has_dims(prior) else dims)]
        prior = as_plain(prior)
    if not any(labels is not None for labels in given) or len(given) > len(slot.axes):
        return prior

    wanted = [plain_labels(axis.labels) for axis in slot.axes]
    given = [None if labels is None else plain_labels(pd.Index(list(labels))) for labels in given]
    # The last axes are tried first, as in broadcasting.
    for places in permutations(reversed(range(len(wanted))), len(given)):
        pairs = list(zip(given, places[::-1], strict=True))
        if all(labels is None or set(labels) == set(wanted[place]) for labels, place in pairs):
            for axis, (labels, place) in enumerate(pairs):
                if labels is not None:
                    prior = prior.take(pd.Index(labels).get_indexer(wanted[place]), axis=axis)
            order = [places[::-1].index(i) if i in places else "x" for i in range(len(wanted))]
            return pt.as_tensor(prior).dimshuffle(order)
    found, needed = ("; ".join(listing(axis) for axis in axes if axis) for axes in (given, wanted))
    raise ValueError(f"The prior for {key!r} has the labels {found}, but the data has {needed}.")


def _try_out(prior: Any, key: str, slot: Slot) -> None:
    """Add a prior to a scratch model, so that a bad one leaves the user's model as it was."""
    coords = {axis.name: np.arange(len(axis)) for axis in slot.axes}
    with pm.Model(model=None, coords=coords) as scratch:
        try:
            variable = add_prior(scratch, prior, f"{key}_", tuple(coords) or None, slot.shape)
        except (TypeError, ValueError, AssertionError) as error:
            raise ValueError(
                f"The prior for {key!r} must have the shape {slot.shape}, over {tuple(coords)}, "
                "and be a .dist(), a Prior, a variable, a function of (name, dims) or a number: "
                f"{error}"
            ) from error
    if slot.check is not None:
        try:
            slot.check(key, pm.draw(variable, _TRIAL_DRAWS, random_seed=0, mode="FAST_COMPILE"))
        except NotImplementedError:  # a flat prior cannot be drawn from
            if slot.must_be_proper:
                raise ValueError(
                    f"The prior for {key!r} must be proper, since that parameter is bounded. Use a "
                    "prior that can be drawn from, and not a flat one."
                ) from None


def add_prior(
    model: pm.Model, prior: Any, name: str, dims: tuple[str, ...] | None, shape: tuple[int, ...]
) -> pt.TensorVariable:
    """Make a named variable from an unnamed distribution, a function, a tensor or a number."""
    if callable(prior):
        prior = prior(name, dims=dims)
    if has_dims(prior):  # from a function, in the dimensions that it was given
        if prior.name == model.name_for(name):
            return prior.transpose(*dims or ()).values
        prior = prior.values
    if _is_unnamed_distribution(prior):
        _check_shape(prior, shape, exactly=False)
        batch = shape[: len(shape) - prior.owner.op.ndim_supp]
        variable = change_dist_size(prior, batch)
        _check_shape(variable, shape, exactly=True)
        return model.register_rv(variable, name, dims=dims)
    tensor = pt.as_tensor(prior)
    _check_shape(tensor, shape, exactly=tensor.name == model.name_for(name))
    if tensor.name == model.name_for(name):
        return tensor
    return pm.Deterministic(name, pt.broadcast_to(tensor.astype("float64"), shape), dims=dims)


def check_simplex(key: str, draws: np.ndarray) -> None:
    """Raise unless a prior's draws are probabilities."""
    if draws.min() < 0 or not np.allclose(draws.sum(axis=-1), 1):
        raise ValueError(f"The prior for {key!r} must give probabilities that sum to 1.")


def check_scale(key: str, draws: np.ndarray) -> None:
    """Raise unless a prior's draws are positive."""
    if draws.min() <= 0:
        raise ValueError(f"The prior for {key!r} must be positive; it reaches {draws.min():.3g}.")


def check_covariance(key: str, draws: np.ndarray) -> None:
    """Raise unless a prior's draws are covariance matrices."""
    is_symmetric, signs = np.allclose(draws, draws.mT), np.linalg.slogdet(draws)[0]
    if not is_symmetric or (signs <= 0).any() or np.linalg.eigvalsh(draws).min() < 0:
        raise ValueError(
            f"The prior for {key!r} must give symmetric, positive definite matrices, such as "
            "np.eye(n), or L @ L.T with L from pm.LKJCholeskyCov."
        )


def _is_unnamed_distribution(prior: Any) -> bool:
    op = getattr(getattr(prior, "owner", None), "op", None)
    return hasattr(op, "ndim_supp") and prior.name is None


def _check_shape(tensor: pt.TensorVariable, shape: tuple[int, ...], *, exactly: bool) -> None:
    found = tuple(map(int, tensor.shape.eval(mode="FAST_COMPILE")))
    if (found if exactly else np.broadcast_shapes(found, shape)) != shape:
        raise ValueError(f"its shape is {found}.")
