"""Eight features of one symbol as one machine vector.

Numba leaves a short loop over features scalar. These intrinsics spell it out in LLVM's portable
vector types. A *panel* is a C-contiguous array of shape (symbols, LANES). The four cubic
B-splines at a value are a shorter vector, a *quad*, which is a row of an array with four columns.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 8
_CACHE_LINE = 64
_INT32 = ir.IntType(32)


def zero_panel(n_symbols: int, dtype: np.dtype) -> np.ndarray:
    """Allocate a panel none of whose rows straddles two cache lines."""
    size = n_symbols * LANES * dtype.itemsize
    raw = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % _CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(n_symbols, LANES)


def compiled_only(function: Any) -> Any:
    """Declare an intrinsic. It has no Python body that could run when compiling is turned off."""

    def refuse(*_: Any) -> None:
        raise RuntimeError(
            "modalprob needs Numba's compiler for data of this size, but NUMBA_DISABLE_JIT turns "
            "it off. Unset NUMBA_DISABLE_JIT and start Python again."
        )

    return refuse if config.DISABLE_JIT else intrinsic(function)


class _Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int = LANES) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}x{lanes})")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _row_pointer(
    context: Any, builder: Any, array_type: Any, value: Any, row: Any, lanes: int = LANES
) -> Any:
    """Point at a row of a panel, or at an element of a flat array."""
    array = context.make_array(array_type)(context, builder, value)
    if config.BOUNDSCHECK:
        cgutils.do_boundscheck(context, builder, row, builder.extract_value(array.shape, 0))
    if array_type.ndim == 1:
        return builder.gep(array.data, [row])
    vector = context.get_value_type(_Vector(array_type.dtype, lanes))
    return builder.gep(builder.bitcast(array.data, vector.as_pointer()), [row])


@compiled_only
def zeros(_: Any, panel: Any) -> Any:
    """Return a vector of zeros with the precision of `panel`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return ir.Constant(context.get_value_type(signature.return_type), None)

    return _Vector(panel.dtype)(panel), emit


@compiled_only
def load(_: Any, panel: Any, row: Any) -> Any:
    """Return ``panel[row]``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_row_pointer(context, builder, panel, *args), align=4)

    return _Vector(panel.dtype)(panel, types.uintp), emit


@compiled_only
def load_quad(_: Any, quads: Any, row: Any) -> Any:
    """Return ``quads[row]``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_row_pointer(context, builder, quads, args[0], args[1], 4), align=4)

    return _Vector(quads.dtype, 4)(quads, types.uintp), emit


@compiled_only
def store(_: Any, panel: Any, row: Any, vector: Any) -> Any:
    """Set ``panel[row] = vector``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = _row_pointer(context, builder, panel, args[0], args[1], vector.lanes)
        builder.store(args[2], pointer, align=4)

    return types.void(panel, types.uintp, vector), emit


@compiled_only
def prefetch(_: Any, panel: Any, row: Any) -> Any:
    """Start to bring ``panel[row]`` into the nearest cache. A flat array will do too."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.bitcast(_row_pointer(context, builder, panel, *args), cgutils.voidptr_t)
        function = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32]),
            "llvm.prefetch.p0",
        )
        read, keep_close, data_cache = _INT32(0), _INT32(3), _INT32(1)
        builder.call(function, [address, read, keep_close, data_cache])

    return types.void(panel, types.uintp), emit


@compiled_only
def multiply_add(_: Any, scalar: Any, vector: Any, addend: Any) -> Any:
    """Return ``scalar * vector + addend``, fused where the processor can."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        scalar, vector, addend = args
        blank = ir.Constant(vector.type, ir.Undefined)
        first_lane = ir.Constant(ir.VectorType(_INT32, vector.type.count), None)
        spread = builder.shuffle_vector(
            builder.insert_element(blank, scalar, _INT32(0)), blank, first_lane
        )
        product = builder.fmul(spread, vector, flags=["contract"])
        return builder.fadd(product, addend, flags=["contract"])

    return vector(vector.dtype, vector, addend), emit
