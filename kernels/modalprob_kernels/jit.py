"""The compile policy of every kernel: lazy, cached, and without the GIL."""

from collections.abc import Callable
from typing import Any

import numba


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` on its first call, and keep the result on disk where that is possible.

    Kernels release the GIL and run on plain threads. Numba's own ``parallel=True`` layers either
    kill a forked child or abort under concurrent calls, and PyMC and Dask do both of those.
    """
    policy = {"nogil": True, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, **policy)(function)
    except RuntimeError:  # no writable cache folder: compile in each process instead
        return numba.njit(**policy)(function)
