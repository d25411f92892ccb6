"""Keep BLAS to one thread while ours run.

After a call, BLAS's own threads spin for milliseconds, on the very cores that the next kernel
needs. Iterative solvers therefore hold BLAS to one thread and split its products themselves.

A limit must be lifted by the thread that set it: threadpoolctl ignores other threads for OpenBLAS,
and MKL has a limit for each thread. Fits that overlap end in any order, so a thread of its own
holds the process-wide limit for them all, and each then limits whatever that did not reach.
"""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import lru_cache
from importlib import import_module
from typing import Any

from modalprob_kernels.threads import helpers_within

# Past this many rows of a square matrix, threads gain more than their spinning loses.
_MODEST = 1500


class _SharedLimit:
    """A thread that holds a limit for as long as it has users."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users: set[object] = set()
        self._thread: threading.Thread | None = None
        self._finished = threading.Event()

    def add(self, user: object) -> None:
        """Set the limit, unless it is set."""
        with self._lock:
            self._users.add(user)
            if self._thread is None:
                ready, self._finished = threading.Event(), threading.Event()
                thread = threading.Thread(target=_hold, args=(ready, self._finished), daemon=True)
                thread.start()
                self._thread = thread
                ready.wait()

    def remove(self, user: object) -> None:
        """Lift the limit, if this was its last user."""
        with self._lock:
            self._users.discard(user)
            if not self._users:
                self._finished.set()
                thread, self._thread = self._thread, None
                if thread is not None and not sys.is_finalizing():  # by then it cannot run
                    thread.join()


_shared = _SharedLimit()
_lock = threading.Lock()
_limits: list[ExitStack] = []  # all that are in force, for a forked child to lift


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold BLAS to one thread, here and in the helpers of `run`. Safe in many threads at once."""
    user = object()
    try:
        _shared.add(user)
        with _own_limit(), helpers_within(_own_limit):
            yield
    finally:
        _shared.remove(user)


def blas_for_matrices(size: int = 0) -> AbstractContextManager[None]:
    """Hold BLAS to one thread for work on modest matrices that uses both NumPy and SciPy.

    Each has its own BLAS, whose idle threads spin on the cores that the other needs.
    """
    import_module("scipy.linalg")  # a library that is not loaded yet would escape the limit
    return single_threaded_blas() if size <= _MODEST else nullcontext()


def _hold(ready: threading.Event, finished: threading.Event) -> None:
    try:
        with _own_limit():
            ready.set()
            finished.wait()
    finally:
        ready.set()  # an error here must not leave the caller waiting


@contextmanager
def _own_limit() -> Iterator[None]:
    """Limit the libraries that still have several threads, as this thread sees them."""
    limit = ExitStack()
    try:
        with _lock:
            _limits.append(limit)
            blas = _libraries(len(sys.modules))
            # One thread may be another's limit, which is not ours to record and restore.
            paths = [lib.filepath for lib in blas.lib_controllers if lib.num_threads != 1]
            if paths:
                limit.enter_context(blas.select(filepath=paths).limit(limits=1))
        yield
    finally:
        with _lock:
            limit.close()
            if limit in _limits:
                _limits.remove(limit)


@lru_cache(maxsize=1)
def _libraries(n_modules: int) -> Any:
    """Find the loaded BLAS libraries. That is slow, and only an import brings a new one."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def _forget_parent_fits() -> None:
    global _shared, _lock
    _shared, _lock = _SharedLimit(), threading.Lock()
    while _limits:
        _limits.pop().close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parent_fits)
