"""Run a graph on NumPy, where compiling it would take longer than all its calls."""

from functools import reduce
from typing import Any

import pytensor.tensor as pt
from pytensor.compile.mode import Mode
from pytensor.graph import node_rewriter
from pytensor.graph.rewriting.basic import in2out
from pytensor.graph.rewriting.db import RewriteDatabaseQuery


def uncompiled() -> Mode:
    """Return a mode with all rewrites except those that only help compiled code."""
    query = RewriteDatabaseQuery(["fast_run"], exclude=["cxx_only", "fusion", "inplace", "BlasOpt"])
    return Mode("py", query.register((in2out(_in_pairs, name="in_pairs"), 99)))


@node_rewriter([pt.add, pt.mul])
def _in_pairs(_: Any, node: Any) -> list[Any] | None:
    """Split a sum or product of many, for which PyTensor 2 would call Python on each element."""
    if len(node.inputs) <= 2:
        return None
    return [reduce(node.op, (term.astype(node.outputs[0].dtype) for term in node.inputs))]
