import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from modalprob.sums.cdm import Cdm
from modalprob.sums.table import Table
from modalprob_kernels import cdm, power
from tests.support import assert_close, plain_cdm, tables

pytestmark = pytest.mark.usefixtures("kernels")


@given(tables(most=12), st.integers(1, 20), st.integers(1, 4))
def test_power_step_matches_dense_products(counts, width, threads):
    rng = np.random.default_rng(width)
    n_rows, n_columns = counts.shape
    csr = Table.from_dense(counts.astype(float)).csr
    rows, columns = rng.random(n_rows), rng.random(n_columns) / 40
    left, right = rng.normal(size=(n_rows, width)), rng.normal(size=(n_columns, width))
    scaled = rows[:, None] * counts

    assert_close(power.forward(csr, rows, right, threads), scaled @ right)
    assert_close(power.backward(csr, rows, left, n_columns, threads), scaled.T @ left)
    single = cdm.scale_to_float32(csr, rows, columns, threads)
    result = power.round_trip(single, right.astype(np.float32), threads)
    assert result.dtype == np.float32
    assert_close(result, (scaled * columns).T @ (scaled * columns) @ right, atol=1e-5)


@given(tables(most=12), st.sampled_from([(0.0, 0.0), (0.5, 2.0)]), st.integers(1, 4))
def test_margins_and_inertias_match_the_dense_cdm(counts, regularize, threads):
    table = Table.from_dense(counts.astype(float))
    factors = Cdm(table, regularize)
    squares = plain_cdm(counts, regularize) ** 2
    sums = cdm.margins(table.csr, counts.shape[1], threads)
    inertias = cdm.inertias(table.csr, factors.scales, factors.roots, threads)
    for axis in (0, 1):
        assert_close(sums[axis], counts.sum(axis=1 - axis))
        assert_close(inertias[axis][sums[axis] > 0], squares.sum(axis=1 - axis))
        assert_close(inertias[axis][sums[axis] == 0], 0)
