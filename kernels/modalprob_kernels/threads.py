"""Split work into ranges and run them on threads."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

T = TypeVar("T")

# Starting a thread costs about as much as visiting this many records or cells.
GRAIN = 100_000
_own = threading.local()


class Part(NamedTuple):
    """One thread's range of records or rows."""

    number: int
    start: int
    stop: int

    @property
    def span(self) -> slice:
        """The range as a slice."""
        return slice(self.start, self.stop)


def worthwhile(threads: int, work: int, overhead: int = 0) -> int:
    """Say how many threads pay off, when each needs a private buffer of size `overhead`."""
    return max(1, min(threads, work // (GRAIN + overhead)))


def split_evenly(length: int, n_parts: int) -> list[Part]:
    """Split ``range(length)`` into parts of equal length."""
    return _parts([length * i // n_parts for i in range(n_parts + 1)])


def split_rows(indptr: np.ndarray, n_parts: int) -> list[Part]:
    """Split the rows of a CSR table into parts with equal numbers of cells."""
    targets = (np.arange(1, n_parts) * int(indptr[-1]) // n_parts).astype(indptr.dtype)
    return _parts([0, *np.searchsorted(indptr, targets).tolist(), len(indptr) - 1])


def run(task: Callable[[Part], T], parts: Sequence[Part]) -> list[T]:
    """Run `task` on all parts at once and return its results in order."""
    first, *rest = parts
    if not rest:
        return [task(first)]
    with team(len(parts)) as pool:
        others = [pool.submit(task, part) for part in rest]
        return [task(first), *(other.result() for other in others)]


@contextmanager
def team(threads: int) -> Iterator[ThreadPoolExecutor]:
    """Let the calling thread's `run`s share their helpers, which are slow to start.

    They end with the block, so there are none to break in a forked child.
    """
    if (pool := getattr(_own, "pool", None)) is not None:
        yield pool
        return
    with ThreadPoolExecutor(max(threads - 1, 1)) as _own.pool:
        try:
            yield _own.pool
        finally:
            _own.pool = None


def _parts(bounds: list[int]) -> list[Part]:
    return [Part(number, *ends) for number, ends in enumerate(pairwise(bounds))]
