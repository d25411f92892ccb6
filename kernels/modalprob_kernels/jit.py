"""The compile policy of every kernel: lazy, cached, and without the GIL."""

import hashlib
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from typing import Any

import numba
import numpy as np


def kernel(function: Callable[..., Any], *freedoms: str) -> Callable[..., Any]:
    """Compile `function` on its first call, and keep the result on disk where that is possible.

    Kernels release the GIL and run on plain threads. Numba's own ``parallel=True`` layers either
    kill a forked child or abort under concurrent calls, and PyMC and Dask do both of those.
    `freedoms` are LLVM's fast-math flags.
    """
    # Numba checks only a kernel's own file, though its helpers are compiled into it. It names the
    # cache after the function, so a name that follows all the sources never finds stale code.
    function.__qualname__ += f"_{_source_digest()}"
    policy = {"nogil": True, "error_model": "numpy", "fastmath": set(freedoms)}
    try:
        return numba.njit(cache=True, **policy)(function)
    except RuntimeError:  # no writable cache folder: compile in each process instead
        return numba.njit(**policy)(function)


def fused_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a kernel that may fuse a product and a sum."""
    return kernel(function, "contract")


def reducing_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a kernel whose sums and maxima may be taken in any order, and so in vectors."""
    return kernel(function, "contract", "reassoc", "nsz", "nnan")


@cache
def _source_digest() -> str:
    sources = [file for file in files(__package__).iterdir() if file.name.endswith(".py")]
    content = b"".join(file.read_bytes() for file in sorted(sources, key=lambda file: file.name))
    return hashlib.sha256(content).hexdigest()[:12]


def read_only(values: np.ndarray) -> np.ndarray:
    """Return a contiguous, read-only view. pandas hands those out, and each kind compiles anew."""
    view = np.ascontiguousarray(values).view()
    view.flags.writeable = False
    return view


def unsigned(codes: np.ndarray) -> np.ndarray:
    """View codes as 32 or 64 unsigned bits, which spares Numba its test for negative indices."""
    codes = read_only(codes if codes.itemsize >= 4 else codes.astype(np.int32))
    return codes.view(f"u{codes.itemsize}")
