"""Run ``pm.sample`` on a model that holds parts: choose the sampler, and where it starts."""

import logging
from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np
import pymc as pm
from pymc.sampling.mcmc import assign_step_methods

from ...core.options import shows_progress
from ..building.builder import Builder
from .curvature import STANDARD, Whitened, whiten

_IS_PYMC_6 = int(pm.__version__.split(".")[0]) >= 6
# nutpie refuses or ignores these options of pm.sample.
_NOT_FOR_NUTPIE = ("step", "callback", "trace", "init")
# These options name the model's free variables, so the sampler must be given that very model.
_NEED_THE_MODEL = ("step", "trace", "scaling", "potential")
# For any other option, None is the default.
_TAKE_NONE = ("random_seed", "blas_cores")


def run(
    model: pm.Model, builders: Sequence[Builder], rng: np.random.Generator, options: dict[str, Any]
) -> Any:
    """Sample from the parts' starting values. The `options` are those of ``pm.sample``."""
    options = {k: v for k, v in options.items() if v is not None or k in _TAKE_NONE}
    free = {variable.name for variable in model.free_RVs}
    ours = {k: v for builder in builders for k, v in builder.initvals.items() if k in free}
    given = options.pop("initvals", {})
    is_shared = isinstance(given, Mapping)
    theirs = [_by_name(values) for values in ([given] if is_shared else given)]
    sampler = options.get("nuts_sampler") or _default_sampler(model, builders, is_shared, options)
    settings = {
        "random_seed": int(rng.integers(2**30)),
        "progressbar": shows_progress(),
        "compute_convergence_checks": False,  # raw factors and labels need not agree
        **({"init": "adapt_diag"} if sampler == "pymc" else {}),  # jitter would lose the start
        **options,
        "nuts_sampler": sampler,
    }
    if "step" not in options and "nuts" not in options:
        settings.setdefault("target_accept", max(builder.target_accept for builder in builders))

    preset = {k.name: v for k, v in model.rvs_to_initial_values.items() if v is not None}
    starts = [preset | ours | values for values in theirs]
    whitened = None
    if _can_whiten(options):
        available = set(ours).difference(*theirs)
        names = [name for builder in builders for name in builder.curved if name in available]
        charts = [c for builder in builders for c in builder.charts if available >= set(c.named)]
        try:
            whitened = whiten(model, starts[0], names, charts) if names or charts else None
        except Exception as error:  # the user's variables may not support copying or gradients
            logging.getLogger("pymc").info("Sampling without the curvature: %r", error)
    if whitened is not None:
        model = whitened.model
        # One standard deviation from the mode is typical, and nutpie reads its first scale there.
        standard = {STANDARD: rng.choice([-1.0, 1.0], whitened.size)}
        starts = [_without(values, whitened.replaced) | standard for values in starts]
        if "callback" in settings:
            settings["callback"] = _with_own_names(settings["callback"], whitened)
    if sampler == "nutpie" and _IS_PYMC_6:
        unstarted = {variable for variable in model.free_RVs if variable.name not in starts[0]}
        settings["compile_kwargs"] = {"jitter_rvs": unstarted} | settings.get("compile_kwargs", {})
        starts[0] |= {k: _off_zero(v) for k, v in ours.items() if starts[0].get(k) is v}

    idata = pm.sample(model=model, initvals=starts[0] if is_shared else starts, **settings)
    if whitened is not None:
        _remove_standard(idata)
    return idata


def _default_sampler(
    model: pm.Model, builders: Sequence[Builder], shares_start: bool, options: Mapping[str, Any]
) -> str:
    """Choose nutpie where it can do the job. On PyMC 5, it ignores starting values."""
    if not (_IS_PYMC_6 and shares_start and find_spec("nutpie")):
        return "pymc"
    if any(key in options for key in _NOT_FOR_NUTPIE) or options.get("backend") == "c":
        return "pymc"
    ours = {variable for builder in builders for variable in builder.variables.values()}
    is_all_ours = ours >= {*model.basic_RVs, *model.potentials}
    is_continuous = not model.discrete_value_vars
    is_smooth = is_continuous and (is_all_ours or set(assign_step_methods(model)[1]) == {pm.NUTS})
    return "nutpie" if is_smooth else "pymc"


def _can_whiten(options: Mapping[str, Any]) -> bool:
    named = {*options, *options.get("nuts", ())}
    stores_more = set(options.get("idata_kwargs", ())) - {"log_likelihood"}
    return named.isdisjoint(_NEED_THE_MODEL) and not stores_more


def _by_name(values: Mapping[Any, Any] | None) -> dict[str, Any]:
    return {getattr(key, "name", key): value for key, value in (values or {}).items()}


def _without(values: Mapping[str, Any], names: Sequence[str]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name not in names}


def _off_zero(start: np.ndarray) -> np.ndarray:
    """Move zeros a little. nutpie refuses a start at which any derivative is 0."""
    return np.where(start == 0, 1e-3 * np.cos(np.arange(start.size)).reshape(start.shape), start)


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
