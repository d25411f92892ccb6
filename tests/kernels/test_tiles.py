import os
import platform
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from modalprob.sums.table import Table
from modalprob_kernels import basis, cdm, tiles
from tests.support import ROOT, assert_close

pytestmark = pytest.mark.usefixtures("kernels")
sizes, threads = st.integers(1, 40), st.integers(1, 4)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
@given(st.tuples(sizes, sizes), st.sampled_from([1, 4, 16, 64]), st.integers(1, 35), threads)
def test_products_match_dense_ones(dtype, shape, size, width, threads):
    rng = np.random.default_rng([*shape, size, width])
    is_filled = rng.random(shape) < rng.random((shape[0], 1)) * (rng.random(shape[1]) > 0.1)
    counts = is_filled * rng.integers(1, 256 if dtype is np.uint8 else 65_536, shape)
    scales = rng.random(shape[0]) / counts.max(initial=1), rng.random(shape[1])
    matrix, table = scales[0][:, None] * counts * scales[1], Table.from_dense(counts.astype(float))
    cells = tiles.Cells(table.csr, shape[1], dtype, scales if dtype is np.float32 else None)
    x, y = map(np.ones, shape) if dtype is np.float32 else scales
    forward, backward = (cut(cells, size, threads) for cut in (tiles.cut_columns, tiles.cut_rows))
    left, right = (rng.normal(size=(n, width)) for n in shape)

    trip = tiles.product([(forward, x**2), (backward, y)], y, right.astype(np.float32), threads)
    assert trip.dtype == np.float32
    assert_close(trip, matrix.T @ matrix @ right, atol=1e-5)
    if dtype is not np.float32:
        assert_close(tiles.product([(forward, x)], y, right, threads), matrix @ right)
        assert_close(tiles.product([(backward, y)], x, left, threads), matrix.T @ left)


def test_the_largest_tile_reaches_its_last_label():
    n = tiles.LARGEST_TILE + 2
    labels = np.array([0, n - 3, n - 2, n - 1])
    table = Table.from_codes(labels, labels[::-1].copy(), None, (n, n))
    cells, block = tiles.Cells(table.csr, n, np.uint8, None), np.arange(1.0, n + 1)[:, None]
    for cut in tiles.cut_columns, tiles.cut_rows:
        found = tiles.product([(cut(cells, n - 2, 1), np.ones(n))], np.ones(n), block, 2)
        assert np.array_equal(found, table.to_scipy() @ block)


@given(st.integers(1, 1100), st.integers(1, 20), st.sampled_from(basis.WIDTHS), threads)
def test_thin_products_match_blas(n, n_vectors, width, threads):
    rng = np.random.default_rng(n)
    vectors = rng.standard_normal((n_vectors, n), np.float32).T
    block = rng.standard_normal((n, width), np.float32)
    factors = rng.standard_normal((n_vectors, width))
    assert_close(basis.inner(vectors, block, threads), vectors.T.astype(float) @ block, atol=1e-3)
    expected = block - vectors @ factors
    basis.subtract(block, vectors, factors, threads)
    assert_close(block, expected, atol=1e-4)


@pytest.mark.parametrize(("last", "expected"), [(2, 7), (2.0**60, 2.0**60), (2 + 1e-12, np.inf)])
def test_the_largest_count(last, expected):
    assert cdm.largest_count(np.array([1, 7, 3] * 20 + [last], float), 3) == expected


ON_ANOTHER_PROCESSOR = """
import numpy as np
from modalprob.sums.products import TiledTable, tiles_pay
from modalprob.sums.table import Table
from modalprob_kernels import basis

rng = np.random.default_rng(0)
counts, block = rng.poisson(0.3, (50, 1200)), rng.normal(size=(1200, 16))
table = Table.from_dense(counts.astype(float))
tiled, single = TiledTable.of(table, (np.ones(50), np.ones(1200))), block.astype("f4")
np.testing.assert_allclose(tiled.forward(block), counts @ block, atol=1e-11)
np.testing.assert_allclose(tiled.round_trip(single), counts.T @ counts @ block, atol=1e-3)
np.testing.assert_allclose(basis.inner(single, single, 1), block.T @ block, atol=1e-2)
print(tiles_pay((200_000, 50_000), 10**7, 64))
"""


@pytest.mark.skipif(
    platform.machine() not in ("x86_64", "AMD64"), reason="names the features of x86"
)
@pytest.mark.parametrize("features", ["", "+avx,+avx2,+fma"])
def test_without_avx512(features, tmp_path):
    settings = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features}
    environment = os.environ | settings | {"NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-c", ON_ANOTHER_PROCESSOR]
    printed = subprocess.check_output(command, env=environment, cwd=ROOT, text=True)
    assert printed.strip() == str(bool(features))
