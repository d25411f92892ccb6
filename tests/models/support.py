"""Evaluate models in Python, since compiling them would take far longer."""

import numpy as np
import pymc as pm
import pytensor
import xarray as xr
from scipy import optimize

QUICK = "FAST_COMPILE"


def some_point(part, seed=0):
    """A point near the start, on the unconstrained scale."""
    model, rng = part.model, np.random.default_rng(seed)
    start = pm.initial_point.make_initial_point_fn(model=model, overrides=part.initvals)(0)
    return {name: value + 0.1 * rng.standard_normal(value.shape) for name, value in start.items()}


def values_at(part, point):
    """The part's variables at a point, by their short names."""
    known = {k: v for k, v in part.variables.items() if v in part.model.unobserved_RVs}
    outputs = part.model.replace_rvs_by_values(list(known.values()))
    run = pytensor.function(part.model.value_vars, outputs, mode=QUICK, on_unused_input="ignore")
    return dict(zip(known, run(**point), strict=True))


def log_density(part, point):
    return part.model.compile_logp(jacobian=False, mode=QUICK)(point)


def log_likelihood(part, point):
    model = part.model
    return model.compile_logp([*model.observed_RVs, *model.potentials], mode=QUICK)(point)


def maximise(part, starts):
    """The variables at the highest optimum of the density, and the optima from all starts."""
    model = part.model
    logp = model.logp(jacobian=False)
    run = pytensor.function(
        model.value_vars, [logp, *pytensor.grad(logp, model.value_vars)], mode=QUICK
    )
    shapes = {v.name: starts[0][v.name].shape for v in model.value_vars}
    cuts = np.cumsum([np.prod(shape, dtype=int) for shape in shapes.values()])[:-1]

    def unpack(flat):
        return {k: v.reshape(shapes[k]) for k, v in zip(shapes, np.split(flat, cuts), strict=True)}

    def loss(flat):
        value, *slopes = run(**unpack(flat))
        return -value, -np.concatenate([slope.ravel() for slope in slopes])

    flats = [np.concatenate([start[name].ravel() for name in shapes]) for start in starts]
    fits = [optimize.minimize(loss, x, jac=True, options={"gtol": 1e-9}) for x in flats]
    best = min(fits, key=lambda fit: fit.fun).x
    # The value stops telling points apart before the slope does, so Newton finishes.
    steps = 1e-5 * np.eye(len(best))
    hessian = np.array([loss(best + step)[1] - loss(best - step)[1] for step in steps]) / 2e-5
    best -= np.linalg.lstsq(hessian, loss(best)[1], rcond=1e-8)[0]
    return values_at(part, unpack(best)), [-fit.fun for fit in fits]


def as_draws(part, *draws):
    """One chain of made-up draws, each a dict by short name."""
    model, arrays = part.model, {}
    for key in draws[0]:
        name = part.variables[key].name
        dims = model.named_vars_to_dims.get(name, ())
        values = np.array([draw[key] for draw in draws])[None]
        if values.ndim == 2 + len(dims):
            coords = {dim: list(model.coords[dim]) for dim in dims}
            arrays[name] = xr.DataArray(values, coords, ("chain", "draw", *dims))
    return xr.Dataset(arrays)
