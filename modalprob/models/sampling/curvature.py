"""Give a sampler coordinates in which the posterior is close to a standard normal.

From the closed form, the mode of some variables is found, with the others held at their start. A
copy of the model then draws ``mode + root @ standard``, where `root` comes from the curvature at
the mode. The posterior is the same. It works as a dense mass matrix would, but for any sampler, and
the sampler's own tuning corrects what is left.

The mode and the root are data of the copy, so what is compiled for it serves other records too.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.model.fgraph import clone_model
from pytensor.compile import SharedVariable
from pytensor.graph.replace import graph_replace

from ..building.builder import Chart, Tensor
from .density import Density, Point, all_charts, layout_of, place, start_of
from .laplace import find_peak, symmetric
from .memory import remembered

STANDARD = "modalprob_standard"
# The curvature takes a few gradients for each parameter, and each gradient a product with it.
_MOST_PARAMETERS = 600


class Whitened:
    """A `model` to sample in place of another, in which `STANDARD` stands for those `replaced`."""

    def __init__(self, original: pm.Model, charts: Sequence[Chart]) -> None:
        self.size = size = len(start_of(charts))
        self.replaced = [name for chart in charts for name in chart.named]
        self._original, self._density = original, Density(original, charts)
        self._mode = pytensor.shared(np.zeros(size), f"{STANDARD}_mode", shape=(size,))
        self._root = pytensor.shared(np.eye(size), f"{STANDARD}_root", shape=(size, size))
        self.model = _reparameterised(original, charts, self._mode, self._root)

    def update(self, start: np.ndarray, others: Point) -> None:
        """Take the original's present data, and find the mode and the curvature for them."""
        _copy_data(self._original, self.model)
        self._density.held = others
        peak = find_peak(self._density.loss_and_slope, start)
        self._mode.set_value(peak.mode)
        self._root.set_value(symmetric(peak.root))

    def values(self, standard: np.ndarray) -> Point:
        """Return the variables that were replaced."""
        return self._density.point(self._mode.get_value() + self._root.get_value() @ standard)


def whiten(
    model: pm.Model, point: Point, names: Sequence[str], charts: Sequence[Chart]
) -> Whitened | None:
    """Whiten the variables that are named or charted, unless they are too many."""
    charts = all_charts(model, point, names, charts)
    if not 0 < len(start := start_of(charts)) <= _MOST_PARAMETERS:
        return None
    whitened = remembered(model, "whitened", layout_of(charts), lambda: Whitened(model, charts))
    whitened.update(start, point)
    return whitened


def _reparameterised(
    model: pm.Model, charts: Sequence[Chart], mode: Tensor, root: Tensor
) -> pm.Model:
    """Copy the model, with the charted variables as functions of `STANDARD`."""
    with _without_initial_values(model):
        copy = clone_model(model)
    with copy:
        standard = pm.Flat(STANDARD, shape=mode.type.shape)
        values, jacobian = place(copy, charts, mode + pt.dot(root, standard))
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


def _copy_data(source: pm.Model, copy: pm.Model) -> None:
    for dim, length in source.dim_lengths.items():
        if isinstance(length, SharedVariable):
            copy.set_dim(dim, int(length.get_value()), source.coords[dim])
    for data in source.data_vars:
        if isinstance(data, SharedVariable):
            copy[data.name].set_value(data.get_value(borrow=True), borrow=True)


@contextmanager
def _without_initial_values(model: pm.Model) -> Iterator[None]:
    """Hide the ``initval=`` of variables, with which PyMC will not copy a model."""
    hidden = dict(model.rvs_to_initial_values)
    model.rvs_to_initial_values.update(dict.fromkeys(hidden))
    try:
        yield
    finally:
        model.rvs_to_initial_values.update(hidden)
