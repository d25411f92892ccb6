"""Process-wide settings."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

from modalprob_kernels.threads import worthwhile

from .arguments import as_integer, as_number
from .messages import byte_size


@dataclass(frozen=True)
class _Options:
    threads: int = 0
    progress: bool | None = None
    max_dense_bytes: float = 4e9


_current = _Options()
_is_single_threaded = ContextVar("is_single_threaded", default=False)


class set_options:
    """Change settings for the rest of the process or, in a ``with`` block, for that block.

    Parameters
    ----------
    threads : int, optional
        Threads for the kernels. The default, 0, means ``OMP_NUM_THREADS`` where that is set, and
        otherwise every core that the process may use, within a container's CPU limit.
    progress : bool, optional
        Whether fits that last more than two seconds show a progress bar. By default they do in a
        terminal or a notebook, and not where the output goes to a file or a pipe.
    max_dense_bytes : float, optional
        The size past which a dense array is refused; 4 GB by default.

    Examples
    --------
    >>> with mp.set_options(threads=1, progress=False):
    ...     modes = mp.decompose(mp.datasets.caith())
    """

    def __init__(
        self,
        *,
        threads: int | None = None,
        progress: bool | None = None,
        max_dense_bytes: float | None = None,
    ) -> None:
        global _current
        self._previous = options = _current
        if threads is not None:
            options = replace(options, threads=as_integer("threads", threads, least=0))
        if progress is not None:
            options = replace(options, progress=bool(progress))
        if max_dense_bytes is not None:
            limit = as_number("max_dense_bytes", max_dense_bytes, positive=True)
            options = replace(options, max_dense_bytes=limit)
        _current = options

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        global _current
        _current = self._previous


def n_threads() -> int:
    """Return the number of threads that a kernel may use."""
    if _is_single_threaded.get():
        return 1
    if _current.threads:
        return _current.threads
    # Dask and joblib set this in their workers, to share the cores out.
    inherited = os.environ.get("OMP_NUM_THREADS", "")
    if inherited.isdecimal() and int(inherited) > 0:
        return int(inherited)
    return _usable_cores(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0)


def threads_for(work: int, overhead: int = 0) -> int:
    """Return the number of threads that pay off. A small job does not wait to count the cores."""
    most = worthwhile(sys.maxsize, work, overhead)
    return 1 if most == 1 else min(most, n_threads())


@lru_cache(maxsize=1)
def _usable_cores(n_allowed: int) -> int:
    """Count the cores. That reads files, so it is repeated only when the affinity has changed."""
    from joblib import cpu_count

    return cpu_count()


@contextmanager
def single_threaded_kernels() -> Iterator[None]:
    """Make the kernels that this thread calls use no further threads."""
    token = _is_single_threaded.set(True)
    try:
        yield
    finally:
        _is_single_threaded.reset(token)


def shows_progress() -> bool:
    """Say whether long fits show a progress bar by default."""
    return _is_watched() if _current.progress is None else _current.progress


def _is_watched() -> bool:
    """Say whether the error stream, where bars are drawn, is a terminal or a notebook."""
    if type(sys.stderr).__module__.partition(".")[0] in ("ipykernel", "marimo"):
        return True
    try:
        return sys.stderr.isatty()
    except (AttributeError, ValueError):  # it is None, a bare logger, or closed
        return False


def fits_dense(*shape: int) -> bool:
    """Say whether a float64 array of this shape is within the limit."""
    return _bytes_of(shape) <= _current.max_dense_bytes


def _bytes_of(shape: tuple[int, ...]) -> int:
    return 8 * math.prod(map(int, shape))  # a product of NumPy's integers would wrap round


def check_dense(what: str, shape: tuple[int, ...], remedy: str) -> None:
    """Raise if a float64 array of this shape would exceed the memory limit."""
    if not fits_dense(*shape):
        raise ValueError(
            f"{what} needs {' × '.join(f'{n:,}' for n in shape)} numbers, or "
            f"{byte_size(_bytes_of(shape))} of memory; the limit is "
            f"{byte_size(_current.max_dense_bytes)}. {remedy}, or raise the limit with "
            "mp.set_options(max_dense_bytes=...)."
        )
