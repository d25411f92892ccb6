import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from modalprob.sums.table import Table
from modalprob_kernels.count import compress, count_pairs, transpose
from modalprob_kernels.csr import offsets, write_cursors
from modalprob_kernels.threads import split_rows
from tests.support import assert_close

pytestmark = pytest.mark.usefixtures("kernels")
sizes = st.integers(1, 30)


@given(st.tuples(sizes, sizes), st.integers(1, 400), st.booleans(), st.integers(1, 4))
def test_counts_match_numpy(shape, n, weighted, threads):
    rng = np.random.default_rng(n)
    x, y = (rng.integers(size, size=n, dtype=np.int32) for size in shape)
    weights = rng.random(n) + 0.1 if weighted else None
    expected = np.zeros(shape)
    np.add.at(expected, (x, y), 1 if weights is None else weights)
    y_before = y.copy()

    csr = count_pairs(x, y, weights, shape, threads)

    np.testing.assert_array_equal(y, y_before)
    assert len(csr.values) == np.count_nonzero(expected)
    assert_close(Table(csr, shape).to_dense(), expected)
    assert_close(Table(transpose(csr, shape[1], threads), shape[::-1]).to_dense(), expected.T)
    assert_close(Table(compress(expected, threads), shape).to_dense(), expected)


@pytest.mark.parametrize("shape", [(1, 1), (1000, 1000)])
def test_counts_stay_exact_past_float32(shape):
    codes = np.zeros(2**24 + 1, np.int32)
    assert count_pairs(codes, codes, None, shape, threads=1).values.tolist() == [2**24 + 1]


def test_offsets_stay_exact_past_int32():
    lengths = np.full(4, 2**30, np.int32)
    assert offsets(lengths)[-1] == 2**32
    indptr, cursors = write_cursors([lengths, lengths])
    assert cursors[1][-1] == 2**33 - 2**30
    assert [part.start for part in split_rows(indptr, 2)] == [0, 2]
