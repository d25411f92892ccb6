"""Threads, forks, signals, imports and the compile cache."""

import io
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xarray as xr
from threadpoolctl import threadpool_info, threadpool_limits

import modalprob as mp
from modalprob.core.messages import byte_size
from modalprob.core.options import n_threads, shows_progress
from tests.support import ROOT, assert_close, run_python, sparse_records

FIT = f"""
import sys; sys.path.insert(0, {str(ROOT)!r})
import modalprob as mp
from tests.support import sparse_records
x, y = sparse_records(600_000, (3000, 2000))
mp.set_options(threads=2)
fit = lambda **options: mp.decompose(x, y, n_modes=4, **options).sigma.values
"""


def blas_threads():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


@pytest.mark.usefixtures("kernels")
def test_fits_from_several_threads_at_once():
    def fit(seed):
        return mp.decompose(*sparse_records(seed=seed), n_modes=4, solver="krylov").f.values

    with threadpool_limits(2):
        before = blas_threads()
        with ThreadPoolExecutor(4) as pool:
            together = list(pool.map(fit, range(8)))
        assert blas_threads() == before
    for seed, features in enumerate(together):
        np.testing.assert_array_equal(features, fit(seed))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_fit_in_a_child_forked_while_another_fit_runs():
    code = """
import multiprocessing, threading
expected = fit()
busy = threading.Thread(target=lambda: [fit() for _ in range(5)])
busy.start()
def child(): sys.exit(0 if (fit() == expected).all() else 1)
process = multiprocessing.get_context("fork").Process(target=child)
process.start(); process.join(120); busy.join()
print(process.exitcode); process.kill()
"""
    assert run_python(FIT + code).strip() == "0"


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_stops_a_fit_and_leaves_the_library_usable():
    code = """
import os, signal, threading
signal.signal(signal.SIGINT, signal.default_int_handler)
expected = fit()
threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    while True:
        mp.decompose(x, y, n_modes=64, solver="ace", tol=1e-12, max_iter=10**9)
except KeyboardInterrupt:
    print((fit() == expected).all())
"""
    assert run_python(FIT + code).strip() == "True"


def test_import_and_a_small_fit_load_nothing_heavy():
    code = """
import sys, xarray
xarray.DataArray([1], {"a": [1]}, "a") * 2  # xarray itself looks for Dask here
before = set(sys.modules)
import modalprob as mp
repr(mp.decompose(mp.datasets.caith())); mp.decompose(list("aabbc"), list("uvuvu"))
mp.cca(*mp.datasets.linnerud())
mp.bootstrap(mp.datasets.caith(), n_modes=1), mp.rank_test(mp.datasets.caith())
mp.decompose_many(mp.datasets.penguins()[['species', 'bill_length_mm', 'sex']])
mp.dependence(mp.datasets.penguins(), 'body_mass_g')
heavy = {"numba", "pymc", "arviz", "matplotlib", "dask", "sklearn", "joblib"}
print(sorted(heavy & set(sys.modules) - before))
"""
    assert run_python(code).strip() == "[]"


def test_kernels_compile_where_no_cache_can_be_written():
    code = """
from numba.core import caching
def refuse(self): raise PermissionError
caching._CacheLocator.ensure_cache_path = refuse
import numpy as np
from modalprob_kernels import encode
print(encode.encode_integers(np.array([5, 3, 5]), 1)[0], encode._mark.stats.cache_path)
"""
    assert run_python(code).strip() == "[1 0 1] None"


def test_a_cached_kernel_follows_its_helper_in_another_file(tmp_path):
    package = tmp_path / "edited_kernels"
    package.mkdir()
    shutil.copy(ROOT / "kernels/modalprob_kernels/jit.py", package)
    header = "from .jit import kernel\n"
    (package / "__init__.py").touch()
    (package / "outer.py").write_text(
        f"{header}from .inner import helper\n@kernel\ndef call(): return helper()"
    )
    code = f"""
import sys; sys.path.insert(0, {str(tmp_path)!r})
from edited_kernels.outer import call
print(call(), len(call.stats.cache_hits))
"""
    for value, hits in [(1, 0), (1, 1), (20, 0)]:
        (package / "inner.py").write_text(f"{header}@kernel\ndef helper(): return {value}")
        assert run_python(code).split() == [str(value), str(hits)]


def test_without_the_compiler_small_fits_work_and_large_ones_say_why_not():
    code = """
mp.decompose(mp.datasets.caith())
try: mp.decompose(x[:70_000], y[:70_000], n_modes=2)
except RuntimeError as error: print(error)
"""
    assert "Unset NUMBA_DISABLE_JIT" in run_python(FIT + code, NUMBA_DISABLE_JIT="1")


@pytest.mark.parametrize("solver", ["krylov", "ace"])
def test_progress_shows_on_long_fits_and_can_be_turned_off(solver, caith, capsys, monkeypatch):
    def shown(**options):
        mp.decompose(caith, solver=solver, **options)
        return capsys.readouterr().err

    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr("modalprob.core.progress.PATIENCE_SECONDS", np.inf)
    assert shown() == ""
    monkeypatch.setattr("modalprob.core.progress.PATIENCE_SECONDS", 0)
    assert f"modalprob {solver}" in shown()
    assert shown(progress=False) == ""
    with mp.set_options(progress=False):
        assert shown() == ""
        assert shown(progress=True)


def test_progress_is_silent_in_a_log_unless_it_is_asked_for(caith, capsys, monkeypatch):
    def shown(**options):
        mp.decompose(caith, solver="ace", **options)
        return capsys.readouterr().err

    monkeypatch.setattr("modalprob.core.progress.PATIENCE_SECONDS", 0)
    assert shown() == ""
    assert shown(progress=True)
    with mp.set_options(progress=True):
        assert shown()


def test_a_notebook_is_watched_and_a_missing_stream_is_not(monkeypatch):
    notebook = type("OutStream", (io.StringIO,), {"__module__": "ipykernel.iostream"})()
    closed = io.StringIO()
    closed.close()
    for stream in (notebook, closed, None):
        monkeypatch.setattr(sys, "stderr", stream)
        assert shows_progress() == (stream is notebook)


def test_thread_count_follows_the_option_and_then_the_environment(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "5")
    with mp.set_options(threads=3):
        assert n_threads() == 3
    assert n_threads() == 5
    with pytest.raises(ValueError, match="threads must be at least 0"):
        mp.set_options(threads=-1)


def test_the_seed_decides_the_result_and_global_state_is_left_alone():
    joint = mp.count(*sparse_records())
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    first, again, other = (
        mp.decompose(joint, n_modes=3, solver="krylov", seed=seed).f.values
        for seed in (1, np.random.default_rng(1), 2)
    )
    np.testing.assert_array_equal(np.random.get_state()[1], before)  # noqa: NPY002
    np.testing.assert_array_equal(first, again)
    assert (first != other).any()
    assert_close(first, other, atol=1e-3)


def test_no_name_of_ours_is_an_xarray_attribute(caith):
    joint = mp.Joint.from_table(caith.values)
    modes = mp.decompose(joint, solver="ace")
    arrays = [
        *modes.to_dataset().values(),
        *(joint.counts(), joint.probabilities(), joint.dtm(), joint.cdm()),
        *(joint.conditional("x"), joint.conditional("y"), modes.history, modes.inertia_share),
        *(modes.contributions("x"), modes.squared_correlations("y"), modes.nearest(x=0)),
        *(modes.transform(x=[0]), modes.project(x=caith.values), modes.reconstruct()),
    ]
    for array in arrays:
        assert {"long_name", "units"} <= set(array.attrs)
        for name in (array.name, *array.dims):
            assert not hasattr(xr.Dataset, name)
            assert not hasattr(xr.DataArray, name)


def test_a_size_that_rounds_up_takes_the_next_unit():
    assert [byte_size(n) for n in (0, 999, 999_600, 4e9)] == ["0 B", "999 B", "1 MB", "4 GB"]
