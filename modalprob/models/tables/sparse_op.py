"""The likelihood of a sparse table as a PyTensor Op, for the Python, C and Numba back ends."""

from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, grad_not_implemented, grad_undefined
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch import numba_funcify

from modalprob_kernels.association import add_rows, log_likelihood
from modalprob_kernels.csr import Csr

from ...core.options import n_threads
from ..building.builder import Tensor


class TableLikelihood(Op):
    """Σ count × log softmax(left @ right.T) over the cells, and its gradients in the two factors.

    The table is given as compressed sparse rows, whose indices the caller must have checked.
    """

    __props__ = ()

    def make_node(self, *inputs: Any) -> Apply:
        """Take `left`, `right`, and the table's row starts, columns and counts."""
        types = "float64", "float64", "int64", "uint32", "float64"
        tensors = [pt.cast(value, dtype) for value, dtype in zip(inputs, types, strict=True)]
        return Apply(self, tensors, [pt.dscalar(), tensors[0].type(), tensors[1].type()])

    def perform(self, node: Apply, inputs: Sequence[Any], outputs: list[list[Any]]) -> None:
        """Run the kernel on threads."""
        left, right, *table = inputs
        found = log_likelihood(left, right, Csr(*table), n_threads())
        for output, values in zip(outputs, found, strict=True):
            output[0] = np.array(values, order="C")

    def pullback(self, inputs: list[Tensor], outputs: list[Tensor], cotangents: list[Any]) -> Any:
        """Return the gradients, which the kernel found along with the value."""
        if not all(isinstance(other.type, DisconnectedType) for other in cotangents[1:]):
            return [grad_not_implemented(self, i, tensor) for i, tensor in enumerate(inputs)]
        table = [grad_undefined(self, i, inputs[i]) for i in range(2, len(inputs))]
        return [cotangents[0] * outputs[1], cotangents[0] * outputs[2], *table]

    if not hasattr(Op, "pullback"):  # PyTensor 2
        L_op = pullback


@numba_funcify.register(TableLikelihood)
def _for_numba(*_: Any, **__: Any) -> Any:
    """Run the kernel on one thread, without Python. Samplers give each chain a thread."""

    @numba.njit
    def run(left: Any, right: Any, indptr: Any, columns: Any, counts: Any) -> Any:
        left, turned = np.ascontiguousarray(left), np.ascontiguousarray(right.T)
        by_left, by_turned = np.zeros(left.shape), np.zeros(turned.shape)
        value = add_rows(left, turned, indptr, columns, counts, 0, len(left), by_left, by_turned)
        return np.array(value), by_left, np.ascontiguousarray(by_turned.T)

    return run
