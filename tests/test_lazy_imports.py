"""Names and packages that load on first use."""

import pytest

import modalprob as mp
from tests.support import run_python


def test_many_threads_may_be_the_first_to_use_a_name():
    code = """
import threading
from concurrent.futures import ThreadPoolExecutor
import modalprob as mp
from modalprob.core.deferred import scipy, sparse

barrier = threading.Barrier(8)
def at_once(name):
    barrier.wait()
    return eval(name)

with ThreadPoolExecutor(8) as pool:
    for name in ("sparse.csr_array", "scipy.linalg.eigh", "mp.bootstrap", "mp.learn.ModalEncoder"):
        print(*{found.__name__ for found in pool.map(at_once, [name] * 8)})
"""
    assert run_python(code).split() == ["csr_array", "eigh", "bootstrap", "ModalEncoder"]


@pytest.mark.parametrize("module", [mp, mp.learn])
def test_lazy_names_are_listed_and_others_are_errors(module):
    assert dir(module) == sorted(module.__all__)
    with pytest.raises(AttributeError, match="no_such_name"):
        _ = module.no_such_name
