"""Run NUTS on functions that were compiled for an earlier run, which ``pm.sample`` would not."""

import dataclasses
import logging
import threading
import time
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pymc as pm
from pymc.backends.ndarray import NDArray
from pymc.initial_point import make_initial_point_fn
from pymc.step_methods.hmc.quadpotential import QuadPotentialDiagAdapt
from pymc.util import get_random_generator

from ..building.builder import Tensor
from ..building.tensors import as_plain
from .density import Point, starting_point
from .memory import remembered
from .numpy_mode import numpy_function
from .results import data_groups

# With any other option, pm.sample does the whole job, and compiles again.
_COMMON_OPTIONS = {
    *("draws", "tune", "chains", "cores", "random_seed", "progressbar", "quiet", "var_names"),
    *("target_accept", "nuts", "discard_tuned_samples"),
}
REUSABLE_WITH = {
    "nutpie": _COMMON_OPTIONS,
    "pymc": _COMMON_OPTIONS
    | {"callback", "idata_kwargs", "blas_cores", "mp_ctx", "compute_convergence_checks"},
}


def unstarted(model: pm.Model, start: Mapping[str, Any]) -> set[Tensor]:
    """Return the free variables that have no starting value."""
    return {variable for variable in model.free_RVs if variable.name not in start}


def with_nutpie(model: pm.Model, start: Mapping[str, Any], options: Mapping[str, Any]) -> Any:
    """Sample as ``pm.sample(nuts_sampler="nutpie")`` does. Variables with no start are jittered."""
    import nutpie

    jittered = unstarted(model, start)
    points = make_initial_point_fn(model=model, overrides=dict(start), jitter_rvs=jittered)
    lock = threading.Lock()  # each chain asks from its own thread

    def initial_point(seed: Any) -> np.ndarray:
        with lock:
            return _flat(points(seed))

    compiled = _compiled_for_nutpie(model, points(0), options.get("var_names"))
    nuts = _nuts_options(options)
    if "max_treedepth" in nuts:
        nuts["maxdepth"] = nuts.pop("max_treedepth")
    (rng,), is_quiet = get_random_generator(options["random_seed"]).spawn(1), options.get("quiet")
    if not is_quiet:
        logging.getLogger("pymc").info("NUTS[nutpie]: %s", model.free_RVs)
    began = time.perf_counter()
    idata = nutpie.sample(
        dataclasses.replace(compiled, initial_point_func=initial_point),
        draws=options["draws"],
        tune=max(options["tune"], 1),  # nutpie needs one step
        chains=options["chains"],
        cores=options.get("cores"),
        seed=int(rng.integers(2**30)),
        save_warmup=not options.get("discard_tuned_samples", True),
        progress_bar=bool(options["progressbar"]) and not is_quiet,
        **nuts,
    )
    seconds = time.perf_counter() - began
    idata.posterior.attrs.update(inference_library="nutpie", sampling_time=seconds)
    idata.posterior.attrs.update(tuning_steps=options["tune"])
    for name, group in data_groups(model).items():
        idata[name] = group
    return idata


def with_pymc(model: pm.Model, starts: Any, options: Mapping[str, Any]) -> Any:
    """Sample as ``pm.sample(init="adapt_diag")`` does, from one start or one for each chain."""
    point = starting_point(model, starts if isinstance(starts, Mapping) else starts[0])
    names, centre = options.get("var_names"), _flat(point)

    def compile_both() -> tuple[Any, NDArray]:
        gradient = model.logp_dlogp_function(ravel_inputs=True, initial_point=point)
        gradient.trust_input = True
        gradient([centre], extra_vars={})  # Numba compiles now, and not in each forked chain
        kept = None if names is None else model.replace_rvs_by_values(_named(model, names))
        return gradient, _Trace(model=model, vars=kept, test_point=point)

    gradient, trace = remembered(model, "pymc", _outputs(model, point, names), compile_both)
    mass = QuadPotentialDiagAdapt(len(centre), centre, np.ones(len(centre)), 10)
    reused = {"logp_dlogp_func": gradient, "potential": mass, "initial_point": point}
    step = pm.NUTS(model=model, **reused, **_nuts_options(options))
    rest = {k: v for k, v in options.items() if k not in ("nuts", "target_accept", "var_names")}
    return pm.sample(
        model=model, step=step, trace=trace, initvals=starts, nuts_sampler="pymc", **rest
    )


class _Trace(NDArray):
    """A trace that PyMC can copy for each chain, since its copies share only the function."""

    def __copy__(self) -> Self:
        copy = object.__new__(type(self))
        copy.__dict__ = vars(self) | {"samples": {}}
        return copy


def _compiled_for_nutpie(model: pm.Model, point: Point, names: Sequence[str] | None) -> Any:
    """Return the compiled model, with the present data. nutpie takes those by name."""
    import nutpie

    def compile_model() -> Any:
        return nutpie.compile_pymc_model(model, var_names=names)

    compiled = remembered(model, "nutpie", _outputs(model, point, names), compile_model)
    shared = {*compiled.logp_func.get_shared(), *compiled.expand_func.get_shared()}
    data = {variable.name: variable.get_value() for variable in shared if variable.name}
    return compiled.with_data(**data) if len(data) == len(shared) else compile_model()


def _outputs(model: pm.Model, point: Point, names: Sequence[str] | None) -> list[Any]:
    """Return the shapes and labels of what a sampler records, which it takes to be fixed."""

    def compile_shapes() -> Any:
        tensors = model.replace_rvs_by_values(list(map(as_plain, model.unobserved_RVs)))
        shapes = [tensor.shape for tensor in tensors]
        return numpy_function(model.value_vars, shapes)

    shapes = remembered(model, "shapes", (), compile_shapes)(**point)
    dims = (model.named_vars_to_dims.get(variable.name, ()) for variable in model.unobserved_RVs)
    labels = [model.coords.get(dim) for own in dims for dim in own]
    return [names, labels, [shape.tolist() for shape in shapes]]


def _named(model: pm.Model, names: Sequence[str]) -> list[Tensor]:
    return [variable for variable in model.unobserved_RVs if variable.name in names]


def _nuts_options(options: Mapping[str, Any]) -> dict[str, Any]:
    nuts = dict(options.get("nuts", {}))
    if "target_accept" in options:
        if "target_accept" in nuts:
            raise ValueError("target_accept is given twice: on its own, and in nuts=.")
        nuts["target_accept"] = options["target_accept"]
    return nuts


def _flat(point: Point) -> np.ndarray:
    return np.concatenate([np.ravel(values) for values in point.values()], dtype=float)
