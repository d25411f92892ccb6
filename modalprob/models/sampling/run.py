"""Sample a model that holds parts: choose the sampler, and where it starts."""

import logging
from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pymc.sampling.mcmc import assign_step_methods

from ...core.options import shows_progress
from ..building.builder import IS_PYMC_6, Builder, Chart
from .curvature import STANDARD, Whitened, whiten
from .density import Point, is_possible, starting_point
from .memory import remembered
from .numpy_mode import uncompiled
from .samplers import REUSABLE_WITH, unstarted, with_nutpie, with_pymc

# nutpie refuses or ignores these options of pm.sample.
_NOT_FOR_NUTPIE = ("step", "callback", "trace", "init")
# These options name the model's free variables, so the sampler must be given that very model.
_NEED_THE_MODEL = ("step", "trace", "scaling", "potential")
# For any other option, None is the default.
_TAKE_NONE = ("random_seed", "blas_cores")

Start = dict[str, Any]  # values by the names of free variables


def run(
    model: pm.Model, builders: Sequence[Builder], rng: np.random.Generator, options: dict[str, Any]
) -> Any:
    """Sample from the parts' starting values. The `options` are those of ``pm.sample``."""
    options = {k: v for k, v in options.items() if v is not None or k in _TAKE_NONE}
    given = options.pop("initvals", {})
    is_shared = isinstance(given, Mapping)
    theirs = [_by_name(values) for values in ([given] if is_shared else given)]
    sampler = options.pop("nuts_sampler", None) or _default_sampler(model, is_shared, options)
    is_reusable = _is_reusable(model, sampler, is_shared, options)
    options = {"random_seed": int(rng.integers(2**30)), "progressbar": shows_progress(), **options}
    if "step" not in options and "nuts" not in options:
        options.setdefault("target_accept", max(builder.target_accept for builder in builders))

    ours = own_starts(model, builders)
    preset = {k.name: v for k, v in model.rvs_to_initial_values.items() if v is not None}
    starts = [preset | ours | values for values in theirs]
    is_nutpie = sampler == "nutpie" and IS_PYMC_6
    point = starting_point(model, starts[0])
    if not is_possible(model, point) and not (is_nutpie and unstarted(model, starts[0])):
        model.check_start_vals(point, mode=uncompiled())
    whitened = None
    if _can_whiten(options):
        whitened = _try_whitening(model, builders, point, set(ours).difference(*theirs))
    if is_nutpie:
        replaced = [*theirs[0], *(whitened.replaced if whitened else ())]
        starts[0] = _off_zero(model, starts[0], _without(ours, replaced))
    if whitened is not None:
        standard = {STANDARD: _typical_start(model, whitened, point, rng)}
        model, starts = whitened.model, [_without(s, whitened.replaced) | standard for s in starts]
        if "callback" in options:
            options["callback"] = _with_own_names(options["callback"], whitened)

    initvals: Any = starts[0] if is_shared else starts
    options = {"compute_convergence_checks": False} | options  # raw factors need not agree
    if is_reusable:
        idata = (with_nutpie if is_nutpie else with_pymc)(model, initvals, options)
    else:
        if sampler == "pymc":
            options.setdefault("init", "adapt_diag")  # jitter would lose the start
        elif is_nutpie:
            jitter = {"jitter_rvs": unstarted(model, starts[0])}
            options["compile_kwargs"] = jitter | options.get("compile_kwargs", {})
        idata = pm.sample(model=model, initvals=initvals, nuts_sampler=sampler, **options)
    if whitened is not None:
        _remove_standard(idata)
    return idata


def own_starts(model: pm.Model, builders: Sequence[Builder]) -> Start:
    """Return the parts' starting values, of the variables that are still free in `model`."""
    free = {variable.name for variable in model.free_RVs}
    return {k: v for builder in builders for k, v in builder.initvals.items() if k in free}


def own_charts(builders: Sequence[Builder], available: set[str]) -> list[Chart]:
    """Return the parts' charts whose variables are all among those `available`."""
    return [chart for b in builders for chart in b.charts if available >= set(chart.named)]


def is_smooth(model: pm.Model) -> bool:
    """Say whether every free variable is continuous, and has a gradient."""

    def look() -> bool:
        return not model.discrete_value_vars and set(assign_step_methods(model)[1]) == {pm.NUTS}

    return remembered(model, "smooth", (), look)


def _default_sampler(model: pm.Model, shares_start: bool, options: Mapping[str, Any]) -> str:
    """Choose nutpie where it can do the job. On PyMC 5, it ignores starting values."""
    if not (IS_PYMC_6 and shares_start and find_spec("nutpie")):
        return "pymc"
    if any(key in options for key in _NOT_FOR_NUTPIE) or options.get("backend") == "c":
        return "pymc"
    return "nutpie" if is_smooth(model) else "pymc"


def _is_reusable(
    model: pm.Model, sampler: str, shares_start: bool, options: Mapping[str, Any]
) -> bool:
    """Say whether this is a plain run of NUTS, for which compiled functions are kept."""
    if sampler == "nutpie" and not (IS_PYMC_6 and shares_start and pytensor.config.mode != "JAX"):
        return False
    named = {key for key, value in options.items() if key != "compute_convergence_checks" or value}
    return named <= REUSABLE_WITH.get(sampler, set()) and _can_whiten(options) and is_smooth(model)


def _can_whiten(options: Mapping[str, Any]) -> bool:
    named = {*options, *options.get("nuts", ())}
    stores_more = set(options.get("idata_kwargs", ())) - {"log_likelihood"}
    return named.isdisjoint(_NEED_THE_MODEL) and not stores_more


def _try_whitening(
    model: pm.Model, builders: Sequence[Builder], point: Point, available: set[str]
) -> Whitened | None:
    names = [name for builder in builders for name in builder.curved if name in available]
    try:
        return whiten(model, point, names, own_charts(builders, available))
    except Exception as error:  # the user's variables may not support copying or gradients
        logging.getLogger("pymc").info("Sampling without the curvature: %r", error)
        return None


def _typical_start(
    model: pm.Model, whitened: Whitened, point: Point, rng: np.random.Generator
) -> np.ndarray:
    """Return a start one standard deviation from the mode, or nearer if it has no density there.

    That far out is typical of the posterior, and nutpie reads its first scale there.
    """
    signs = rng.choice([-1.0, 1.0], whitened.size)
    tries = (signs * share for share in (-0.5) ** np.arange(20))
    return next((s for s in tries if is_possible(model, point | whitened.values(s))), 0 * signs)


def _off_zero(model: pm.Model, start: Start, movable: Start) -> Start:
    """Move zeros a little, if that is possible. nutpie refuses a start where a derivative is 0."""
    moved = {
        name: np.where(v == 0, 1e-3 * np.cos(np.arange(v.size)).reshape(v.shape), v)
        for name, v in movable.items()
        if not v.all()
    }
    if moved and not is_possible(model, starting_point(model, start | moved)):
        return start
    return start | moved


def _by_name(values: Mapping[Any, Any] | None) -> Start:
    return {getattr(key, "name", key): value for key, value in (values or {}).items()}


def _without(values: Mapping[str, Any], names: Sequence[str]) -> Start:
    return {name: value for name, value in values.items() if name not in names}


def _with_own_names(callback: Callable[..., Any], whitened: Whitened) -> Callable[..., Any]:
    """Show a callback the point as it would be in the user's model."""

    def call(trace: Any, draw: Any) -> Any:
        point = _without(draw.point, [STANDARD]) | whitened.values(draw.point[STANDARD])
        return callback(trace=trace, draw=draw._replace(point=point))

    return call


def _remove_standard(idata: Any) -> None:
    for name in ("posterior", "warmup_posterior"):
        group: Any = getattr(idata, name, {})
        if STANDARD in group:
            dims = [dim for dim in group[STANDARD].dims[2:] if dim in group.coords]
            for key in (STANDARD, *dims):
                del group[key]
