"""Evaluate models in Python, since compiling them would take far longer."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import xarray as xr
from scipy import optimize, special, stats

from tests.support import shared

QUICK = "FAST_COMPILE"
FLAT = pm.Flat.dist()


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


def made_up_draws(part, n_draws=100, spread=0.02):
    """Two chains of all the model's variables, scattered round the start; and their points."""
    model, rng = part.model, np.random.default_rng(0)
    start = pm.initial_point.make_initial_point_fn(model=model, overrides=part.initvals)(0)
    points = [{k: rng.normal(v, spread) for k, v in start.items()} for _ in range(2 * n_draws)]
    outputs = model.replace_rvs_by_values(model.unobserved_RVs)
    run = pytensor.function(model.value_vars, outputs, mode=QUICK, on_unused_input="ignore")
    arrays = {}
    for variable, *values in zip(model.unobserved_RVs, *(run(**p) for p in points), strict=True):
        values = np.reshape(values, (2, n_draws, *values[0].shape))
        unnamed = [f"{variable.name}_{i}" for i in range(variable.ndim)]
        dims = model.named_vars_to_dims.get(variable.name, unnamed)
        coords = {dim: list(model.coords[dim]) for dim in dims if dim in model.coords}
        arrays[variable.name] = xr.DataArray(values, coords, ("chain", "draw", *dims))
    return xr.Dataset(arrays, {"chain": [0, 1], "draw": np.arange(n_draws)}), points


def survey(n=150, seed=0):
    """A frame with a column of each kind, and a vote that depends on them all."""
    rng = np.random.default_rng(seed)
    age, region = rng.uniform(20, 80, n), rng.choice(["north", "south", "west"], n)
    frame = pd.DataFrame({"age": age, "region": region, "member": rng.random(n) < 0.5})
    logits = np.column_stack([(age - 50) / 30, region == "west", 0.5 * frame.member])
    votes = np.array(["left", "none", "right"])[np.argmax(logits + rng.gumbel(size=(n, 3)), axis=1)]
    return frame, pd.Series(votes, name="vote")


def layered_table(phi=(0.2, 0.4, 0.3), size=40):
    """About `size` records in each cell, with the strengths `phi`, and more on the diagonal."""
    scores, jobs = np.linspace(-1.4, 1.4, 5), list("abcde")
    logs = np.multiply.outer(phi, np.outer(scores, scores)) + 0.5 * np.eye(5)
    coords = {"wave": [1990 + 10 * i for i in range(len(phi))], "father": jobs, "son": jobs}
    return xr.DataArray(np.rint(size * np.exp(logs)).astype(int), coords)


def mobility():
    """The three mobility tables, in the order of the reference results."""
    cells = pd.read_csv(shared("data/tables/mobility_by_country.csv"))
    table = cells.set_index(["Country", "Father", "Son"]).Freq.to_xarray()
    return table.sel({name: list(cells[name].unique()) for name in table.dims})


def elpd(loo):
    """The estimate, the effective number of parameters and the pointwise scores, on any ArviZ."""
    names = ("elpd_loo", "p_loo", "loo_i") if hasattr(loo, "loo_i") else ("elpd", "p", "elpd_i")
    return [loo[name] for name in names]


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


def labelled_points(n=60, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.choice(3, n)
    return np.array([[10, 0], [12, 1], [9, 3.0]])[y] + rng.standard_normal((n, 2)), y


def rows_multinomial(counts, logits):
    p = special.softmax(logits, axis=1)
    return stats.multinomial.logpmf(counts, counts.sum(axis=1), p).sum()
