"""Read other libraries' buffers by address.

A whole line is read at once, however few of its bytes count. Nothing here is checked, even with
bounds checks on.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from .simd import LINE, compiled_only

_BYTE, _WORD = ir.IntType(8), ir.IntType(64)
_BYTES, _WORDS = ir.VectorType(_BYTE, LINE), ir.VectorType(_WORD, LINE // 8)
_KEYS = np.random.default_rng(0).integers(2**32, size=(2, LINE // 8)).tolist()


def _reader(dtype: Any) -> Any:
    def read(_: Any, address: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return _load(builder, args[0], ir.IntType(dtype.bitwidth))

        return dtype(types.int64), emit

    return compiled_only(read)


byte_at, int32_at, int64_at = map(_reader, (types.uint8, types.int32, types.int64))


@compiled_only
def hash_of_line(_: Any, address: Any, length: Any) -> Any:
    """Return the NH hash of the first bytes of a line: a sum of products of its keyed halves."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words = _first_bytes(builder, _load(builder, args[0], _BYTES), args[1])
        lower, half = ir.Constant(_WORDS, 2**32 - 1), ir.Constant(_WORDS, 32)
        first, second = (
            builder.and_(builder.add(part, ir.Constant(_WORDS, keys)), lower)
            for part, keys in zip((words, builder.lshr(words, half)), _KEYS, strict=True)
        )
        return _reduce(builder, "add", builder.mul(first, second))

    return types.uint64(types.int64, types.int64), emit


@compiled_only
def same_line(_: Any, first: Any, second: Any, length: Any) -> Any:
    """Say whether the first bytes of the lines at two addresses are equal."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        differences = builder.xor(_load(builder, args[0], _BYTES), _load(builder, args[1], _BYTES))
        found = _reduce(builder, "or", _first_bytes(builder, differences, args[2]))
        return builder.icmp_unsigned("==", found, _WORD(0))

    return types.boolean(types.int64, types.int64, types.int64), emit


def _load(builder: Any, address: Any, kind: Any) -> Any:
    return builder.load(builder.inttoptr(address, kind.as_pointer()), align=1, typ=kind)


def _first_bytes(builder: Any, line: Any, length: Any) -> Any:
    """Clear all other bytes, and return the line as words."""
    blank, lanes = ir.Constant(_BYTES, None), ir.Constant(ir.VectorType(ir.IntType(32), LINE), None)
    first = builder.insert_element(blank, builder.trunc(length, _BYTE), _WORD(0))
    places, lengths = (
        ir.Constant(_BYTES, list(range(LINE))),
        builder.shuffle_vector(first, blank, lanes),
    )
    return builder.bitcast(
        builder.select(builder.icmp_signed("<", places, lengths), line, blank), _WORDS
    )


def _reduce(builder: Any, operation: str, words: Any) -> Any:
    name, kind = f"llvm.vector.reduce.{operation}.v{LINE // 8}i64", ir.FunctionType(_WORD, [_WORDS])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [words])
