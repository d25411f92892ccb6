import matplotlib.pyplot as plt
import pytest

import modalprob as mp
from modalprob.sums import partitions, products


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


@pytest.fixture
def wide_step(kernels, monkeypatch):
    """Cut even the smallest table into several tiles. Lists the tables that were cut."""
    cut, of = [], products.TiledTable.of
    for module in products, partitions:
        monkeypatch.setattr(module, "tiles_pay", lambda *_: True)
    monkeypatch.setattr(products, "_SMALLEST_TILE", 1)
    monkeypatch.setattr(products.TiledTable, "of", lambda *given: cut.append(given) or of(*given))
    return cut
