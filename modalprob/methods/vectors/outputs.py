"""The outputs of a PyTorch module as the columns of a vector."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...bases.columns import Columns
from ...core.deferred import import_torch
from ...inputs.vectors import Vector
from .encoding import Encoding

# A module's layers may be far wider than its input, so it gets few records at a time.
_BATCH = 1024


def default_module(n_inputs: int, n_hidden: int, n_outputs: int) -> Any:
    """Return two hidden layers. Saved files rely on this layout."""
    nn = import_torch().nn
    return nn.Sequential(
        nn.Linear(n_inputs, n_hidden),
        nn.GELU(),
        nn.Linear(n_hidden, n_hidden),
        nn.GELU(),
        nn.Linear(n_hidden, n_outputs),
    ).float()


@dataclass(frozen=True, eq=False)
class Outputs(Columns):
    """What a `module` makes of the encoded rows.

    A user's module gets each record in its own units, and in this `shape`, with the columns at
    these `places` and zeros elsewhere. The default one has neither.
    """

    encoding: Encoding
    module: Any
    n_outputs: int
    shape: tuple[int, ...] = ()
    places: np.ndarray | None = None

    @classmethod
    def of_module(cls, module: Any, encoding: Encoding, vector: Vector) -> Outputs:
        """Copy a user's module, and try it on a few records."""
        torch, encoding, grid = import_torch(), encoding.unscaled(), vector.grid
        shape, places = grid.template.shape, grid.used
        if vector.levels:
            shape, places = (encoding.width,), np.arange(encoding.width)
        untried = cls(encoding, deepcopy(module).cpu().float().eval(), 0, shape, places)
        batch = untried.inputs(vector.values[:3])
        try:
            with torch.no_grad():
                found = untried.module(batch)
        except (RuntimeError, ValueError) as error:
            raise ValueError(
                f"The module of {vector.title} fails on a batch of the shape {tuple(batch.shape)}, "
                f"in float32: {error}"
            ) from error
        if not (isinstance(found, torch.Tensor) and found.ndim == 2 and len(found) == len(batch)):
            given = tuple(found.shape) if hasattr(found, "shape") else f"a {type(found).__name__}"
            raise ValueError(
                f"The module of {vector.title} must return a tensor over (record, output). For "
                f"{len(batch)} records, it gave {given}."
            )
        return cls(encoding, untried.module, found.shape[1], shape, places)

    @property
    def width(self) -> int:
        """See `Columns`."""
        return self.n_outputs

    def inputs(self, values: np.ndarray) -> Any:
        """Return the tensor that the module takes."""
        rows = self.encoding.rows(values)
        if self.places is None:
            return import_torch().from_numpy(rows.astype(np.float32))
        rows[:, : len(self.encoding.centre)] += self.encoding.centre
        full = np.zeros((len(rows), np.prod(self.shape)), np.float32)
        full[:, self.places] = rows
        return import_torch().from_numpy(full.reshape(-1, *self.shape))

    def rows(self, values: np.ndarray) -> np.ndarray:
        """See `Columns`."""
        if not np.isfinite(found := self.unchecked_rows(values)).all():
            raise ValueError(
                "The network's outputs are NaN or infinite for some records. Look for values "
                "that it cannot take, or lower the learning_rate of mp.bases.Network."
            )
        return found

    def unchecked_rows(self, values: np.ndarray) -> np.ndarray:
        """Return the outputs, even if they are not finite."""
        found = np.empty((len(values), self.width))
        with import_torch().no_grad():
            for start in range(0, len(values), _BATCH):
                batch = slice(start, start + _BATCH)
                found[batch] = self.module(self.inputs(values[batch])).numpy()
        return found

    def squared_slopes(
        self, values: np.ndarray, weights: np.ndarray, coef: np.ndarray
    ) -> np.ndarray:
        """Sum the squared derivatives of the features, over (encoded column, mode)."""
        torch = import_torch()
        with torch.inference_mode(False):  # which also turns gradients on
            inputs = self.inputs(values).requires_grad_()
            squares = np.zeros((inputs[0].numel(), coef.shape[1]))
            features = self.module(inputs.clone()) @ torch.from_numpy(coef.astype(np.float32))
            for mode, feature in enumerate(features.T if features.requires_grad else ()):
                options = {"retain_graph": True, "materialize_grads": True}
                (slopes,) = torch.autograd.grad(feature.sum(), inputs, **options)
                squares[:, mode] = weights @ slopes.flatten(1).double().numpy() ** 2
        return squares if self.places is None else squares[self.places]
