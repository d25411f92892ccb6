"""A model's density as a function of one vector, which runs on NumPy without a compiler."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_fn
from pytensor.graph.replace import graph_replace

from ..building.builder import Chart, Tensor
from ..building.tensors import as_plain, like
from .memory import remembered
from .numpy_mode import numpy_function, without_compiler

# Values of the free variables, on PyMC's unconstrained scale and by their names there.
Point = dict[str, np.ndarray]


def starting_point(model: pm.Model, starts: Mapping[str, Any]) -> Point:
    """Return the point of these starting values, with PyMC's own for the other variables."""
    with without_compiler():
        return make_initial_point_fn(model=model, overrides=dict(starts))(0)


def is_possible(model: pm.Model, point: Point) -> bool:
    """Say whether the model has a finite density at a point."""
    logp = remembered(model, "density", (), lambda: numpy_function(model.value_vars, model.logp()))
    with np.errstate(all="ignore"):
        return bool(np.isfinite(logp(**point)))


def all_charts(
    model: pm.Model, point: Point, names: Sequence[str], charts: Sequence[Chart]
) -> list[Chart]:
    """Put a chart in front in which the variables that are named are their own coordinates."""
    own = [point[model.rvs_to_values[model[name]].name] for name in names]
    return [Chart(names, own, lambda *values: (values, 0.0)), *charts]


def start_of(charts: Sequence[Chart]) -> np.ndarray:
    """Return the charts' starting coordinates as one vector."""
    return np.concatenate([[], *(np.ravel(start) for chart in charts for start in chart.start)])


def layout_of(charts: Sequence[Chart]) -> list[Any]:
    """Return all that a graph of the charts depends on."""
    return [(list(chart.named), [start.shape for start in chart.start]) for chart in charts]


def place(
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
            values[value] = like(value, tensor)
    return values, jacobian


class Density:
    """The density in the coordinates of some charts. Other free variables are held at a point."""

    def __init__(self, model: pm.Model, charts: Sequence[Chart]) -> None:
        self._model, self._flat = model, pt.vector("flat", shape=(len(start_of(charts)),))
        self._values, jacobian = place(model, charts, self._flat)
        self._others = [value for value in model.value_vars if value not in self._values]
        self._loss = -graph_replace(model.logp(), self._values, strict=False) - jacobian
        self.held: Point = {}

    def loss(self, flat: np.ndarray) -> float:
        """Return the negative log-density, which is infinite where it is not a number."""
        (value,) = self._loss_alone(flat)
        return float(value) if np.isfinite(value) else np.inf

    def loss_and_slope(self, flat: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the negative log-density and its gradient."""
        return self._loss_and_slope(flat)

    def point(self, flat: np.ndarray) -> Point:
        """Return the values of the charted variables."""
        return dict(zip((value.name for value in self._values), self._point(flat), strict=True))

    def function(self, tensors: Sequence[Tensor]) -> Callable[[np.ndarray], Any]:
        """Return a function that computes tensors of the model, such as its variables."""
        outputs = self._model.replace_rvs_by_values(list(map(as_plain, tensors)))
        return self._function(graph_replace(outputs, self._values, strict=False))

    @cached_property
    def _loss_alone(self) -> Callable[[np.ndarray], Any]:
        return self._function([self._loss])

    @cached_property
    def _loss_and_slope(self) -> Callable[[np.ndarray], Any]:
        return self._function([self._loss, pt.grad(self._loss, self._flat)])

    @cached_property
    def _point(self) -> Callable[[np.ndarray], Any]:
        return self._function(list(map(as_plain, self._values.values())))

    def _function(self, outputs: list[Tensor]) -> Callable[[np.ndarray], Any]:
        inputs = [self._flat, *self._others]
        run = numpy_function(inputs, outputs)
        return lambda flat: run(flat, *(self.held[value.name] for value in self._others))
