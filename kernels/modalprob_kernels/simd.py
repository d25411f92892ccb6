"""Several features of one symbol as one machine vector.

Numba leaves a short loop over features scalar. These intrinsics spell it out in LLVM's portable
vector types, which it splits where the processor's own are shorter. A *panel* is a C-contiguous
array with a row for each symbol: LANES features, or a *line* of as many as fill the cache's. The
four cubic B-splines at a value are a shorter vector, a *quad*.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic, models, register_model

LANES = 8
LINE = 64  # bytes
_INT32 = ir.IntType(32)


def has_long_vectors() -> bool:
    """Say whether Numba compiles for machine vectors of at least 32 bytes."""
    features = config.CPU_FEATURES
    return "+avx2" in (codegen.get_host_cpu_features() if features is None else features).split(",")


def zero_panel(n_symbols: int, dtype: np.dtype) -> np.ndarray:
    """Allocate a panel none of whose rows straddles two cache lines."""
    return _aligned(np.zeros, n_symbols, LANES, dtype)


def empty_lines(n_symbols: int, dtype: np.dtype) -> np.ndarray:
    """Allocate a panel whose rows are cache lines."""
    return _aligned(np.empty, n_symbols, LINE // dtype.itemsize, dtype)


def _aligned(allocate: Any, n_symbols: int, lanes: int, dtype: np.dtype) -> np.ndarray:
    size = n_symbols * lanes * dtype.itemsize
    raw = allocate(size + LINE, np.uint8)
    start = -raw.ctypes.data % LINE
    return raw[start : start + size].view(dtype).reshape(n_symbols, lanes)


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


def _readers(lanes_of: Callable[[Any], int]) -> tuple[Any, Any]:
    """Make the intrinsics that return ``panel[row]``, and zeros in the precision of a panel."""

    def load(_: Any, panel: Any, row: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            pointer = _row_pointer(context, builder, panel, args[0], args[1], vector.lanes)
            return builder.load(pointer, align=4)

        vector = _Vector(panel.dtype, lanes_of(panel.dtype))
        return vector(panel, types.uintp), emit

    def zeros(_: Any, panel: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return ir.Constant(context.get_value_type(signature.return_type), None)

        return _Vector(panel.dtype, lanes_of(panel.dtype))(panel), emit

    return compiled_only(load), compiled_only(zeros)


load, zeros = _readers(lambda _: LANES)
load_line, zero_line = _readers(lambda dtype: 8 * LINE // dtype.bitwidth)
load_quad, _ = _readers(lambda _: 4)


@compiled_only
def as_vector(_: Any, numbers: Any) -> Any:
    """Return a tuple of floats as a vector."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.Constant(context.get_value_type(signature.return_type), None)
        for i, number in enumerate(cgutils.unpack_tuple(builder, args[0])):
            vector = builder.insert_element(vector, number, _INT32(i))
        return vector

    return _Vector(numbers.dtype, numbers.count)(numbers), emit


@compiled_only
def load_like(_: Any, panel: Any, row: Any, vector: Any) -> Any:
    """Return ``panel[row]``, which is as long as `vector`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _row_pointer(context, builder, panel, args[0], args[1], vector.lanes)
        return builder.load(pointer, align=4)

    return vector(panel, types.uintp, vector), emit


@compiled_only
def load_as(_: Any, values: Any, panel: Any) -> Any:
    """Return LANES unsigned integers, or float32, in the precision of `panel`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = context.make_array(values)(context, builder, args[0]).data
        stored = context.get_value_type(_Vector(values.dtype))
        found = builder.load(builder.bitcast(start, stored.as_pointer()), align=1)
        convert = builder.uitofp if isinstance(values.dtype, types.Integer) else builder.fpext
        return convert(found, context.get_value_type(signature.return_type))

    return _Vector(panel.dtype)(values, panel), emit


@compiled_only
def lane(_: Any, vector: Any, position: Any) -> Any:
    """Return ``vector[position]``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_element(*args)

    return vector.dtype(vector, types.intp), emit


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


@compiled_only
def maximum(_: Any, first: Any, second: Any) -> Any:
    """Return the larger of two floats. Unlike ``max``, it lets LLVM vectorise a loop."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = args[0].type
        function = builder.module.declare_intrinsic(
            "llvm.maxnum", [kind], ir.FunctionType(kind, [kind, kind])
        )
        return builder.call(function, args)

    return first(first, first), emit
