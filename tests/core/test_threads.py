"""How many threads run, how they stop, and what they leave behind."""

import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr
from threadpoolctl import threadpool_info, threadpool_limits

import modalprob as mp
from modalprob.core import blas, options
from modalprob_kernels import ranking, tables, threads
from modalprob_kernels.threads import run, split_evenly, team
from tests.support import run_python

TIMEOUT = 60  # reached only by a test that is failing
DEFAULT_BLAS = """
import os
for name in [name for name in os.environ if name.endswith("_NUM_THREADS")]: del os.environ[name]
import threadpoolctl
from modalprob.core.blas import single_threaded_blas
def counts():
    return {p["num_threads"] for p in threadpoolctl.threadpool_info() if p["user_api"] == "blas"}
"""


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_blas_is_held_until_the_last_of_two_overlapping_fits_ends():
    code = """
from concurrent.futures import ThreadPoolExecutor
before = counts()
(a, first), (b, second) = ((ThreadPoolExecutor(1), single_threaded_blas()) for _ in range(2))
a.submit(first.__enter__).result()
b.submit(second.__enter__).result()
a.submit(first.__exit__, None, None, None).result()
during = b.submit(counts).result()
b.submit(second.__exit__, None, None, None).result()
print(during, counts() == before)
"""
    assert run_python(DEFAULT_BLAS + code).strip() == "{1} True"


def test_a_blas_that_is_loaded_later_is_held_and_released():
    code = """
before = counts()
with single_threaded_blas(): pass
import scipy.linalg
with single_threaded_blas(): during = counts()
print(during, counts() == before)
"""
    assert run_python(DEFAULT_BLAS + code).strip() == "{1} True"


def test_the_users_own_limit_on_blas_comes_back():
    with threadpool_limits(3):
        with pytest.raises(ZeroDivisionError), blas.single_threaded_blas():  # noqa: PT012
            during = blas_threads()
            raise ZeroDivisionError
        assert (during, blas_threads()) == ({1}, {3})


class PerThreadBlas(threading.local):
    """Like MKL, as threadpoolctl shows it."""

    filepath, num_threads = "mkl", 8

    @contextmanager
    def limit(self, limits):
        before, self.num_threads = self.num_threads, limits
        yield
        self.num_threads = before


def test_limits_that_belong_to_a_thread_reach_the_helpers_and_are_lifted(monkeypatch):
    library = PerThreadBlas()
    found = SimpleNamespace(lib_controllers=[library], select=lambda filepath: library)
    monkeypatch.setattr(blas, "_libraries", lambda _: found)
    together = threading.Barrier(2, timeout=TIMEOUT)

    def fit(_):
        with blas.single_threaded_blas():
            together.wait()
            during = run(lambda part: library.num_threads, split_evenly(3, 3))
        return during, library.num_threads

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(fit, range(2))) == [([1, 1, 1], 8)] * 2


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("is_waiting", [False, True])
def test_ctrl_c_stops_helpers_at_their_next_batch(is_waiting):
    together, done = threading.Barrier(2, timeout=TIMEOUT), []

    def task(part):
        together.wait()
        if part.number == 0:
            return None if is_waiting else threading.Event().wait(TIMEOUT)
        for batch in part.batches(1):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            threads._own.cancelled.wait(TIMEOUT)
            done.append(batch)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with team():
            with pytest.raises(KeyboardInterrupt):
                run(task, split_evenly(4, 2))
            assert len(done) == 1
            assert run(lambda part: len(list(part.batches(1))), split_evenly(4, 2)) == [2, 2]
    finally:
        signal.signal(signal.SIGINT, previous)


def interrupt_at(monkeypatch, module, kernel):
    """Interrupt the caller's first call of a kernel, and list the calls that helpers finish."""
    started, calls = threading.Event(), []

    def replacement(*arguments):
        if threading.current_thread() is threading.main_thread():
            started.wait(TIMEOUT)
            raise KeyboardInterrupt
        started.set()
        threads._own.cancelled.wait(TIMEOUT)
        calls.append(arguments)

    monkeypatch.setattr(module, kernel, replacement)
    return calls


def test_ctrl_c_stops_a_map_within_its_permutations(monkeypatch):
    field = xr.DataArray(np.random.default_rng(0).random((400, 1000)), dims=["cell", "time"])
    calls = interrupt_at(monkeypatch, tables, "_permute")
    with mp.set_options(threads=2), pytest.raises(KeyboardInterrupt):
        mp.dependence(field, field[0], dim="time", permutations=999)
    ((codes, *_, orders, _),) = calls
    assert codes.size * len(orders) <= tables._WORK_PER_CALL


def test_permutations_do_not_depend_on_their_batches(monkeypatch):
    field = xr.DataArray(np.random.default_rng(0).random((3, 80)), dims=["cell", "time"])
    expected = mp.dependence(field, field[0], dim="time", permutations=19)
    monkeypatch.setattr(tables, "_WORK_PER_CALL", 1)
    xr.testing.assert_identical(
        mp.dependence(field, field[0], dim="time", permutations=19), expected
    )


def test_ctrl_c_stops_recommendations_within_a_tile(monkeypatch):
    calls, points = interrupt_at(monkeypatch, ranking, "_offer"), np.ones((2000, 2))
    with pytest.raises(KeyboardInterrupt):
        ranking.top_products(points, points, (np.zeros(2001, int), np.zeros(0, int)), 1, threads=2)
    assert len(calls) == 1


def test_the_default_number_of_threads_is_joblibs(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr("joblib.cpu_count", lambda: 37)
    monkeypatch.setattr(options, "_usable_cores", options._usable_cores.__wrapped__)
    assert options.n_threads() == options.threads_for(10**9) == 37
    assert options.threads_for(3 * threads.GRAIN) == 3


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_forked_during_a_fit_gets_the_threads_of_blas():
    code = """
from concurrent.futures import ThreadPoolExecutor
before, other, limit = counts(), ThreadPoolExecutor(1), single_threaded_blas()
other.submit(limit.__enter__).result()
if os.fork() == 0:
    with single_threaded_blas(): during = counts()
    print(during, counts() == before, flush=True)
    os._exit(0)
os.wait()
"""
    assert run_python(DEFAULT_BLAS + code).strip() == "{1} True"
