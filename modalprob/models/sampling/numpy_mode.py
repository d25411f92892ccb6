"""Run a graph on NumPy, where compiling it would take longer than all its calls."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import reduce
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.pytensorf import compile as compile_graph
from pytensor.compile.mode import Mode
from pytensor.graph import node_rewriter
from pytensor.graph.rewriting.basic import in2out
from pytensor.graph.rewriting.db import RewriteDatabaseQuery
from pytensor.scalar import Cast, Softplus
from pytensor.tensor.elemwise import Elemwise


def without_compiler() -> AbstractContextManager[Any]:
    """Keep PyTensor from compiling the C code with which it would fold a graph's constants."""
    return pytensor.config.change_flags(cxx="")


def numpy_function(inputs: Sequence[Any], outputs: Any, seed: Any = None) -> Callable[..., Any]:
    """Make a function of a model's graph. As in PyMC, an invalid parameter gives a density of 0."""
    with without_compiler():
        return compile_graph(inputs, outputs, seed, uncompiled(), on_unused_input="ignore")


def uncompiled() -> Mode:
    """Return a mode with all rewrites except those that only help compiled code."""
    query = RewriteDatabaseQuery(["fast_run"], exclude=["cxx_only", "fusion", "inplace", "BlasOpt"])
    return Mode("py", query.register((in2out(_in_pairs, _by_ufuncs, name="for_numpy"), 99)))


@node_rewriter([pt.add, pt.mul])
def _in_pairs(_: Any, node: Any) -> list[Any] | None:
    """Split a sum or product of many, for which PyTensor 2 would call Python on each element."""
    if len(node.inputs) <= 2:
        return None
    return [reduce(node.op, (term.astype(node.outputs[0].dtype) for term in node.inputs))]


@node_rewriter([Elemwise])
def _by_ufuncs(_: Any, node: Any) -> list[Any] | None:
    """Spell out two more operations that would call Python on each element."""
    x, result = node.inputs[0], node.outputs[0]
    if isinstance(node.op.scalar_op, Cast) and np.can_cast(x.dtype, result.dtype):
        return [x + np.zeros((1,) * x.ndim, result.dtype)]
    if isinstance(node.op.scalar_op, Softplus) and x.dtype == result.dtype:
        return [pt.maximum(x, np.zeros((1,) * x.ndim, x.dtype)) + pt.log1p(pt.exp(-abs(x)))]
    return None
