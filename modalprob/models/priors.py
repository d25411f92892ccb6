"""Users' priors: the forms that they may take, and checks that need no sampling."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size

from ..core.messages import listing
from ..data.alphabet import Alphabet

Priors = Mapping[str, Any] | None

_TRIAL_DRAWS = 500


class Slot(NamedTuple):
    """A parameter that takes a prior. `check` sees draws of it, and raises if they are invalid."""

    axes: tuple[Alphabet, ...] = ()
    check: Callable[[np.ndarray], None] | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        """The lengths of the axes."""
        return tuple(map(len, self.axes))


def check_priors(priors: Mapping[str, Any], slots: Mapping[str, Slot]) -> None:
    """Try each prior in a scratch model, so that a bad one leaves the user's model as it was."""
    if unknown := [key for key in priors if key not in slots]:
        raise ValueError(f"priors has {listing(unknown)}; this model takes {listing(slots, 9)}.")
    for key, prior in priors.items():
        slot = slots[key]
        coords = {axis.name: np.arange(len(axis)) for axis in slot.axes}
        with pm.Model(model=None, coords=coords) as scratch:
            try:
                variable = add_prior(scratch, prior, f"{key}_", tuple(coords), slot.shape)
            except (TypeError, ValueError, AssertionError) as error:
                raise ValueError(
                    f"The prior for {key!r} must have the shape {slot.shape}, over "
                    f"{tuple(coords)}, and be a .dist(), a variable, a function of (name, dims) "
                    f"or a number: {error}"
                ) from error
        if slot.check is not None:
            slot.check(_trial_draws(variable, key))


def add_prior(
    model: pm.Model, prior: Any, name: str, dims: tuple[str, ...], shape: tuple[int, ...]
) -> pt.TensorVariable:
    """Make a named variable from an unnamed distribution, a function, a tensor or a number."""
    if callable(prior):
        prior = prior(name, dims=dims or None)
    if _is_unnamed_distribution(prior):
        _check_shape(prior, shape, exactly=False)
        batch = shape[: len(shape) - prior.owner.op.ndim_supp]
        variable = change_dist_size(prior, batch)
        _check_shape(variable, shape, exactly=True)
        return model.register_rv(variable, name, dims=dims or None)
    tensor = pt.as_tensor(prior)
    _check_shape(tensor, shape, exactly=tensor.name == model.name_for(name))
    if tensor.name == model.name_for(name):
        return tensor
    return pm.Deterministic(
        name, pt.broadcast_to(tensor.astype("float64"), shape), dims=dims or None
    )


def check_simplex(key: str, draws: np.ndarray) -> None:
    """Refuse a prior whose draws are not probabilities."""
    if draws.min() < 0 or not np.allclose(draws.sum(axis=-1), 1):
        raise ValueError(f"The prior for {key!r} must give probabilities that sum to 1.")


def _is_unnamed_distribution(prior: Any) -> bool:
    op = getattr(getattr(prior, "owner", None), "op", None)
    return hasattr(op, "ndim_supp") and prior.name is None


def _check_shape(tensor: pt.TensorVariable, shape: tuple[int, ...], *, exactly: bool) -> None:
    found = tuple(map(int, tensor.shape.eval(mode="FAST_COMPILE")))
    if (found if exactly else np.broadcast_shapes(found, shape)) != shape:
        raise ValueError(f"its shape is {found}.")


def _trial_draws(variable: pt.TensorVariable, key: str) -> np.ndarray:
    try:
        return pm.draw(variable, _TRIAL_DRAWS, random_seed=0, mode="FAST_COMPILE")
    except NotImplementedError:
        raise ValueError(f"The prior for {key!r} must be proper, since it has limits.") from None
