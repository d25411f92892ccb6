"""Give a sampler coordinates in which the posterior is close to a standard normal.

From the closed form, the mode of some variables is found, with the others held at their start. A
copy of the model then draws ``mode + root @ standard``, where `root` comes from the curvature at
the mode. The posterior is the same. It works as a dense mass matrix would, but for any sampler, and
the sampler's own tuning corrects what is left.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_fn
from pymc.model.fgraph import clone_model
from pytensor.graph.replace import graph_replace
from scipy.optimize import minimize

from ..building.builder import Chart, Tensor
from .numpy_mode import uncompiled

STANDARD = "modalprob_standard"
# The curvature takes a few gradients for each parameter, and each gradient a product with it.
_MOST_PARAMETERS = 600
_MOST_STEPS = 200

Point = dict[str, np.ndarray]
Loss = Callable[[np.ndarray], tuple[float, np.ndarray]]


class Whitened(NamedTuple):
    """A model to sample in place of another, and the variables that `STANDARD` stands for."""

    model: pm.Model
    replaced: list[str]
    size: int
    values: Callable[[np.ndarray], Point]  # of the variables replaced, by their unconstrained names


def whiten(
    model: pm.Model, starts: Mapping[str, Any], names: Sequence[str], charts: Sequence[Chart]
) -> Whitened | None:
    """Whiten the variables that are named or charted, unless they are too many."""
    point = make_initial_point_fn(model=model, overrides=starts)(0)
    own = [point[model.rvs_to_values[model[name]].name] for name in names]
    charts = [Chart(names, own, lambda *values: (values, 0.0)), *charts]
    pieces = [np.ravel(start) for chart in charts for start in chart.start]
    if not 0 < sum(map(len, pieces)) <= _MOST_PARAMETERS:
        return None

    flat = pt.vector("flat", shape=(sum(map(len, pieces)),))
    values, jacobian = _place(model, charts, flat)
    fixed = {v: v.type.filter_variable(point[v.name]) for v in model.value_vars if v not in values}
    loss = -graph_replace(model.logp(), values | fixed, strict=False) - jacobian
    evaluate = pytensor.function([flat], [loss, pt.grad(loss, flat)], mode=uncompiled())
    with np.errstate(all="ignore"):
        mode, root = _laplace(evaluate, np.concatenate(pieces))

    unconstrained = pytensor.function([flat], list(values.values()), mode="FAST_COMPILE")
    value_names = [value.name for value in values]
    return Whitened(
        _reparameterised(model, charts, mode, root),
        [name for chart in charts for name in chart.named],
        len(mode),
        lambda standard: dict(zip(value_names, unconstrained(mode + root @ standard), strict=True)),
    )


def _place(
    model: pm.Model, charts: Sequence[Chart], flat: Tensor
) -> tuple[dict[Tensor, Tensor], Tensor]:
    """Return what each value variable is at a point of the charts, and their log Jacobian."""
    values, jacobian, first = {}, pt.as_tensor(np.float64(0)), 0
    for chart in charts:
        coordinates = []
        for start in chart.start:
            coordinates.append(flat[first : first + start.size].reshape(start.shape))
            first += start.size
        placed, term = chart.place(*coordinates)
        jacobian += term
        for name, tensor in zip(chart.named, placed, strict=True):
            value = model.rvs_to_values[model[name]]
            values[value] = value.type.filter_variable(tensor.astype(value.dtype))
    return values, jacobian


def _laplace(evaluate: Loss, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the minimum of a negative log-density, and a root of the covariance round it."""

    def curvature(centre: np.ndarray, root: np.ndarray, step: float) -> np.ndarray:
        slopes = [evaluate(centre + way)[1] - evaluate(centre - way)[1] for way in step * root.T]
        hessian = np.array(slopes) @ root / (2 * step)
        if not np.isfinite(hessian).all():
            raise FloatingPointError("The density is not finite round its mode.")
        values, axes = np.linalg.eigh((hessian + hessian.T) / 2)
        # Where the density is flat or curves the wrong way, the scale stays about as it was.
        return root @ axes / np.sqrt(np.maximum(np.abs(values), 0.1))

    def loss(steps: np.ndarray) -> tuple[float, np.ndarray]:
        value, slope = evaluate(start + root @ steps)
        return (value, slope @ root) if np.isfinite(value + slope.sum()) else (1e300, 0 * steps)

    root = curvature(start, np.eye(len(start)), 1e-5)
    options = {"maxiter": _MOST_STEPS, "gtol": 0.02, "ftol": 0}
    best = minimize(loss, np.zeros(len(start)), jac=True, method="L-BFGS-B", options=options)
    mode = start + root @ best.x
    # Steps of a standard deviation see the width of the posterior, even past a kink in a prior.
    root = curvature(mode, root, 1)
    # The symmetric root keeps each coordinate near one variable, which suits diagonal tuning.
    spread = np.linalg.norm(root, axis=1, keepdims=True)
    axes, sizes, _ = np.linalg.svd(root / spread)
    return mode, spread * (axes * sizes @ axes.T)


def _reparameterised(
    model: pm.Model, charts: Sequence[Chart], mode: np.ndarray, root: np.ndarray
) -> pm.Model:
    """Copy the model, with the charted variables as functions of `STANDARD`."""
    with _without_initial_values(model):
        copy = clone_model(model)
    with copy:
        standard = pm.Flat(STANDARD, shape=len(mode))
        values, jacobian = _place(copy, charts, mode + pt.dot(root, standard))
        variables = [copy.values_to_rvs[value] for value in values]
        # Priors may have parents, which a potential must name as random variables.
        for parent in copy.free_RVs:
            transform = copy.rvs_to_transforms[parent]
            value = transform.forward(parent, *parent.owner.inputs) if transform else parent
            values.setdefault(copy.rvs_to_values[parent], value)
        graphs = [copy.logp(variables), *copy.replace_rvs_by_values(variables)]
        prior, *placed = graph_replace(graphs, values, strict=False)
        pm.Potential(f"{STANDARD}_prior", prior + jacobian)
    return pm.do(copy, dict(zip(variables, placed, strict=True)))


@contextmanager
def _without_initial_values(model: pm.Model) -> Iterator[None]:
    """Hide the ``initval=`` of variables, with which PyMC will not copy a model."""
    hidden = dict(model.rvs_to_initial_values)
    model.rvs_to_initial_values.update(dict.fromkeys(hidden))
    try:
        yield
    finally:
        model.rvs_to_initial_values.update(hidden)
