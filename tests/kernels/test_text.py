"""Arrow's text, in all its layouts, gets the codes that pandas gives to Python's strings."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import modalprob as mp
from modalprob.labels.encoding import encode
from modalprob.labels.text import encode_text
from modalprob_kernels import text

TYPES = pa.string(), pa.large_string(), pa.string_view()
# Long common beginnings and ends, zero bytes, and lengths round those of a view and of a line.
LABELS = st.builds(
    lambda before, middle, after: "a" * before + middle + "z" * after,
    st.sampled_from([0, 0, 7, 11, 12, 63, 64, 127]),
    st.text("a\0é€", max_size=3),
    st.sampled_from([0, 0, 1, 64]),
)


def assert_encoded(chunked):
    values = chunked.to_pylist()
    labels = sorted({value for value in values if value is not None})
    code_of = {label: code for code, label in enumerate(labels)} | {None: -1}
    codes, found = encode_text(pd.arrays.ArrowExtensionArray(chunked))
    assert found.tolist() == labels
    assert codes.tolist() == [code_of[value] for value in values]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.lists(LABELS | st.none(), max_size=20), st.integers(0, 9)), max_size=4),
    st.sampled_from(TYPES),
)
def test_nulls_slices_and_chunks(pieces, kind):
    chunks = [pa.array(values * 2, kind)[start:] for values, start in pieces]
    assert_encoded(pa.chunked_array([*chunks, pa.array(["last"], kind)]))


@pytest.mark.usefixtures("kernels")
@pytest.mark.parametrize("kind", TYPES, ids=str)
def test_tables_that_grow_on_several_threads(kind):
    numbers = np.random.default_rng(0).integers(30_000, size=60_000)
    values = [f"{'x' * (number % 90)}{number}" if number % 50 else None for number in numbers]
    array = pa.array(values, kind)
    codes, labels = encode(pd.arrays.ArrowExtensionArray(array), "x")
    expected = pd.factorize(np.array(values, object), sort=True)
    assert codes.tolist() == expected[0].tolist()
    assert labels.tolist() == expected[1].tolist()


@pytest.mark.parametrize("start", ["", "q" * 70])
def test_labels_whose_hashes_agree_stay_apart(start):
    """Slots keep 32 bits of a hash, so among this many labels about ten pairs share theirs."""
    array = pa.array(np.random.default_rng(0).permutation(300_000) * 7919 + 10**10).cast("string")
    array = pa.compute.binary_join_element_wise(start, array, "")
    codes, labels = encode_text(pd.arrays.ArrowExtensionArray(pa.chunked_array([array, array])))
    assert len(labels) == 300_000
    assert (codes[:300_000] == codes[300_000:]).all()


def test_offsets_outside_the_data_are_refused():
    offsets, data = np.array([0, 3, 900]), np.zeros(100, np.uint8)
    buffers = np.array([[data.ctypes.data, data.ctypes.data + 100]])
    chunk = text.Chunk(2, 0, 8, 0, offsets.ctypes.data, buffers)
    with pytest.raises(ValueError, match="outside its own buffers"):
        text.Dictionary().encode([chunk], np.empty(2, np.int32))


@pytest.mark.usefixtures("engine")
def test_every_container_of_text_gives_the_same_labels():
    x, y = [f"user {i % 7}" for i in range(50)] + [None], [f"film {i % 3}" for i in range(51)]
    expected = mp.count(pd.Series(x), pd.Series(y)).counts()
    for wrap in [
        pl.Series,
        lambda values: pl.Series(values, dtype=pl.Categorical),
        pa.array,
        lambda values: pd.Series(values, dtype=pd.ArrowDtype(pa.string_view())),
    ]:
        found = mp.count(wrap(x), wrap(y)).counts()
        assert found.identical(expected)
        assert found.indexes["x"].dtype == expected.indexes["x"].dtype


@pytest.mark.parametrize("twin", ["Label 7", " label 7\t", "ｌabel 7"])
def test_lookalikes_are_found_among_many_labels(twin):
    labels = pd.array([f"label {i}" for i in range(2000)] + [twin], "string[pyarrow]")
    with pytest.warns(mp.DataWarning, match="differ only in case"):
        mp.count(labels, np.arange(2001) % 2)


def test_views_may_stand_beside_a_column_of_dask():
    values = pd.Series(["a", "b", "c"] * 9)
    views = values.astype(pd.ArrowDtype(pa.string_view()))
    assert mp.count(views, dd.from_pandas(values, 2)).n_cells == 3
