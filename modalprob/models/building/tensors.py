"""Convert between plain tensors and those of ``pymc.dims``, which have named dimensions."""

from typing import Any

import pytensor.tensor as pt
from pytensor.graph import Variable


def has_dims(tensor: Any) -> bool:
    """Say whether this is a tensor with named dimensions."""
    return isinstance(tensor, Variable) and hasattr(tensor.type, "dims")


def as_plain(tensor: Any) -> Any:
    """Drop the names of a tensor's dimensions. Anything else is returned as it is."""
    return tensor.values if has_dims(tensor) else tensor


def like(variable: Variable, tensor: pt.TensorVariable) -> Variable:
    """Give a plain tensor the type of a variable, so that it can stand for it in a graph."""
    tensor = as_plain(variable).type.filter_variable(tensor.astype(variable.dtype))
    if not has_dims(variable):
        return tensor
    from pytensor.xtensor import as_xtensor  # on PyTensor 2, importing it warns

    return as_xtensor(tensor, dims=variable.dims)
