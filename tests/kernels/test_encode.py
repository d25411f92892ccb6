import numpy as np
import pytest

from modalprob_kernels.encode import deduplicate, encode_integers

pytestmark = pytest.mark.usefixtures("kernels")


@pytest.mark.parametrize("dtype", ["i1", "u1", "i4", "i8", "u8"])
@pytest.mark.parametrize("end", ["min", "max"])
def test_integers_at_the_ends_of_their_type(dtype, end):
    limits = np.iinfo(dtype)
    low = limits.min if end == "min" else limits.max - 255
    values = np.random.default_rng(0).integers(low, low + 255, 900, dtype, endpoint=True)[::2]
    codes, labels = encode_integers(values, threads=3)
    expected_labels, expected_codes = np.unique(values, return_inverse=True)
    assert labels.dtype == values.dtype
    np.testing.assert_array_equal(labels, expected_labels)
    np.testing.assert_array_equal(codes, expected_codes)


def test_far_apart_integers_are_left_to_hashing():
    assert encode_integers(np.array([-(2**63), 2**63 - 1]), threads=1) is None


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("n_distinct", [1, 2048, 2049, 40_000])
def test_deduplicate_survives_the_growth_of_its_table(n_distinct, threads):
    values = (np.random.default_rng(0).permutation(100_000) % n_distinct) << 40
    codes, short = deduplicate(values, threads)
    np.testing.assert_array_equal(short[codes], values)
    assert n_distinct <= len(short) <= threads * n_distinct


def test_deduplicate_objects_by_address():
    values = np.array(["a", None, 3, "b"], object)[np.arange(50) % 4]
    codes, short = deduplicate(values, threads=1)
    assert short.tolist() == ["a", None, 3, "b"]
    assert short[codes].tolist() == values.tolist()


def test_deduplicate_gives_up_when_nothing_repeats():
    assert deduplicate(np.arange(1_000_000) * 7, threads=1) is None
