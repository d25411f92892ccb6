"""Keep BLAS to one thread while ours run.

After a call, BLAS's own threads spin for milliseconds, on the very cores that the next kernel
needs. Iterative solvers therefore hold BLAS to one thread and split its products themselves.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

_lock = threading.Lock()
_holders = 0  # the limit is process-wide: the first fit to start sets it, the last to end lifts it
_limit = ExitStack()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold BLAS to one thread. Safe to enter from many threads at once."""
    global _holders
    with _lock:
        if _holders == 0:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if _holders == 0:
                _limit.close()


@cache
def _controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def _forget_parent_fits() -> None:
    global _lock, _holders
    _lock, _holders = threading.Lock(), 0
    _limit.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parent_fits)
