"""Split work into ranges and run them on threads."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

T = TypeVar("T")

# Starting a thread costs about as much as visiting this many records or cells.
GRAIN = 100_000


class Cancelled(BaseException):
    """Ends a helper's task once the caller of `run` has been interrupted, or has failed."""


class _Team:
    """Helper threads, started when they are first needed."""

    def __init__(self) -> None:
        self._pool, self._size = ThreadPoolExecutor(1), 1

    def pool(self, size: int) -> ThreadPoolExecutor:
        """Return a pool of at least `size` threads."""
        if size > self._size:
            self.close()
            self._pool, self._size = ThreadPoolExecutor(size), size
        return self._pool

    def close(self) -> None:
        """End the threads."""
        self._pool.shutdown()


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.team: _Team | None = None
        self.helper_context: Callable[[], AbstractContextManager[object]] = nullcontext
        self.cancelled = threading.Event()


_own = _ThreadState()


class Part(NamedTuple):
    """One thread's range of records or rows."""

    number: int
    start: int
    stop: int

    @property
    def span(self) -> slice:
        """The range as a slice."""
        return slice(self.start, self.stop)

    def batches(self, size: int) -> Iterator[slice]:
        """Cut the range into slices, between which Ctrl-C can stop the work."""
        return batches(self.start, self.stop, size)


def batches(start: int, stop: int, size: int) -> Iterator[slice]:
    """Cut a range into slices. In a helper thread, stop once its `run` has been given up."""
    for first in range(start, stop, size):
        if _own.cancelled.is_set():
            raise Cancelled
        yield slice(first, min(first + size, stop))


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
    """Run `task` on all parts at once and return its results in order.

    Only the calling thread hears Ctrl-C. It tells the helpers, which stop at their next batch, so
    a task that takes more than one pass over its data should loop over `batches`.
    """
    first, *rest = parts
    if not rest:
        return [task(first)]
    cancelled, context = threading.Event(), _own.helper_context

    def help_with(part: Part) -> T:
        _own.cancelled = cancelled
        with context():
            return task(part)

    with team() as helpers:
        others = []
        try:
            pool = helpers.pool(len(rest))
            for part in rest:
                others.append(pool.submit(help_with, part))
            return [task(first), *map(_result_of, others)]
        except BaseException:
            cancelled.set()
            wait(others)
            raise


@contextmanager
def team() -> Iterator[_Team]:
    """Let the calling thread's `run`s share their helpers, which are slow to start.

    They end with the block, so there are none to break in a forked child.
    """
    if _own.team is not None:
        yield _own.team
        return
    helpers = _Team()
    try:
        _own.team = helpers
        yield helpers
    finally:
        _own.team = None
        helpers.close()


@contextmanager
def helpers_within(context: Callable[[], AbstractContextManager[object]]) -> Iterator[None]:
    """Have the helpers of the calling thread's `run`s do their tasks inside ``context()``."""
    previous = _own.helper_context
    try:
        _own.helper_context = context
        yield
    finally:
        _own.helper_context = previous


def _result_of(future: Future[T]) -> T:
    # A wait without a limit sleeps through a Ctrl-C that arrives just as it begins.
    while not future.done():
        wait([future], timeout=0.1)
    return future.result()


def _parts(bounds: list[int]) -> list[Part]:
    return [Part(number, *ends) for number, ends in enumerate(pairwise(bounds))]
