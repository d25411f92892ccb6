"""Arrow's encodings must give the labels that the same values give in a list."""

from uuid import UUID

import dask.dataframe as dd
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import modalprob as mp

LONG = 2**60
UUIDS = pa.array([UUID(int=2).bytes, None, UUID(int=1).bytes], pa.binary(16)).cast(pa.uuid())


def dictionary(entries):
    return pa.DictionaryArray.from_arrays(pa.array([0, 1, 2, None] * 3, pa.uint8()), entries)


def runs(values):
    return pa.RunEndEncodedArray.from_arrays([5, 7, 14], values).slice(1, 12)


COLUMNS = {
    "null": [dictionary(["b", None, "a"])],
    "repeat": [dictionary(["b", "a", "b"])],
    "nan": [dictionary([2.0, float("nan"), 1.0])],
    "long integers": [dictionary([LONG, None, LONG + 1])],
    "views": [dictionary(pa.array(["b", None, "a"], pa.string_view()))],
    "chunks": [dictionary(["b", None, "a"])[:5], dictionary(["c", "a", "c"])[5:]],
    "runs": [runs([LONG, None, LONG + 1])],
    "runs in chunks": [pc.run_end_encode(pa.array(list(text))) for text in ("aabbc", "cccaabb")],
    "runs of a dictionary": [runs(dictionary(["b", None, "a"])[:3])],
    "uuids": [UUIDS] * 4,
    "dictionary of uuids": [dictionary(UUIDS)],
}
CONTAINERS = {
    "bare": lambda column: column,
    "pandas": lambda column: pd.Series(pd.arrays.ArrowExtensionArray(column)),
    "dask": lambda column: dd.from_pandas(CONTAINERS["pandas"](column), 2),
}
Y = [0, 0, 1] * 4


def cells(counts):
    return {key: n for key, n in counts.to_series().items() if n}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("kind", COLUMNS)
def test_counts(kind, container):
    column = pa.chunked_array(COLUMNS[kind])
    found = mp.count(CONTAINERS[container](column), Y).counts()
    assert cells(found) == cells(mp.count(column.to_pylist(), Y).counts())


@pytest.mark.parametrize("kind", COLUMNS)
def test_tables(kind):
    table = pa.table({"x": pa.chunked_array(COLUMNS[kind]), "y": Y})
    found, expected = (mp.decompose_many(data, n_modes=1) for data in (table, table.to_pydict()))
    pd.testing.assert_frame_equal(found.summary(), expected.summary())


@pytest.mark.parametrize("kind", ["null", "repeat", "long integers"])
def test_polars(kind):
    column = pa.chunked_array(COLUMNS[kind])
    found = mp.count(pl.from_arrow(column), Y).counts()
    assert cells(found) == cells(mp.count(column.to_pylist(), Y).counts())


def test_a_dictionary_keeps_its_order():
    assert mp.count(COLUMNS["null"][0], Y).counts().x.values.tolist() == ["b", "a"]
