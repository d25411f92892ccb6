import matplotlib.pyplot as plt
import pytest

import modalprob as mp


@pytest.fixture
def kernels(monkeypatch):
    """Send even the smallest job through the kernels, on three threads."""
    monkeypatch.setattr("modalprob.core.arrays.KERNEL_THRESHOLD", 1)
    monkeypatch.setattr("modalprob_kernels.threads.GRAIN", 1)
    with mp.set_options(threads=3):
        yield


@pytest.fixture(params=["numpy", "kernels"])
def engine(request):
    """Run a test on both routes that a table can take."""
    if request.param == "kernels":
        request.getfixturevalue("kernels")


@pytest.fixture
def caith():
    return mp.datasets.caith()


@pytest.fixture
def modes(caith):
    return mp.decompose(caith)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")
