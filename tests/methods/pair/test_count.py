import datetime as dt
from collections import Counter
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import modalprob as mp
from tests.support import assert_close

pytestmark = pytest.mark.usefixtures("engine")

X = ["b", "a", "b", "c", "a", "b"]
Y = [30, 10, 30, 20, 20, 10]
EXPECTED = [[1, 1, 0], [1, 0, 2], [0, 1, 0]]


def labels(joint):
    return [marginal.to_series().index.tolist() for marginal in (joint.px, joint.py)]


@pytest.mark.parametrize(
    "wrap",
    [
        list,
        tuple,
        iter,
        np.array,
        lambda v: np.array(v, object),
        lambda v: np.array(v).reshape(2, 3),
        lambda v: np.array(v).reshape(2, 3).tolist(),
        lambda v: np.array(v).astype(np.array(v).dtype.newbyteorder()),
        lambda v: np.repeat(v, 2)[::2],
        np.ma.array,
        pd.Series,
        pd.Index,
        pd.Categorical,
        pd.array,
        pa.array,
        lambda v: pd.Series(v).convert_dtypes(dtype_backend="pyarrow"),
        lambda v: pd.Series(v, dtype="category"),
        lambda v: xr.DataArray(np.reshape(v, (3, 1, 2))),
        lambda v: xr.DataArray(pd.Categorical(v), dims="record"),
    ],
)
@pytest.mark.filterwarnings("ignore:x and y are matrices")
def test_every_container_gives_the_same_table(wrap):
    joint = mp.count(wrap(X), wrap(Y))
    assert joint.dims == ("x", "y")
    assert labels(joint) == [["a", "b", "c"], [10, 20, 30]]
    assert_close(joint.counts(), EXPECTED)
    assert (joint.n_records, joint.total, joint.sum_squared_weights) == (6, 6, 6)


@pytest.mark.parametrize(
    "ordered",
    [
        [False, True],
        [-(2**62), 2**62 + 1],
        [2, "10"],
        [(1, "a"), (1, "b")],
        [b"a", b"b"],
        [dt.date(2020, 1, 1), dt.date(2021, 1, 1)],
        list(pd.date_range("2020", periods=2, tz="Asia/Tokyo")),
        list(pd.interval_range(0, 2)),
    ],
)
def test_labels_keep_their_type_and_are_sorted(ordered):
    for wrap in (list, pd.Series):
        found = labels(mp.count(wrap(ordered[::-1]), ["u", "v"]))[0]
        assert found == ordered
        assert list(map(type, found)) == list(map(type, ordered))


def test_a_categorical_keeps_its_order_and_unused_categories():
    joint = mp.count(pd.Categorical(X, ["c", "z", "b", "a"]), Y)
    assert labels(joint)[0] == ["c", "z", "b", "a"]
    assert_close(joint.px * 6, [1, 0, 3, 2])


@pytest.mark.parametrize(
    ("names", "dims"),
    [
        (("user", "film"), ("user", "film")),
        (("word", "word"), ("word_x", "word_y")),
        (("mode", "f"), ("mode_x", "f_y")),
        (("mode", "mode_x"), ("mode_x_x", "mode_x")),
        ((None, "x"), ("x_x", "x_y")),
        ((0, 1), ("0", "1")),
    ],
)
def test_dimension_names(names, dims):
    modes = mp.decompose(
        pd.Series(X + X[:2], name=names[0]), pd.Series([*Y, 20, 30], name=names[1])
    )
    assert modes.dims == dims
    assert set(modes.to_dataset().dims) == {*dims, "mode"}


def test_multiindexes_with_the_same_levels_share_a_dataset():
    pairs = pd.MultiIndex.from_arrays([list("aabbaab"), [1, 2, 1, 1, 1, 2, 1]], names=["k", "mode"])
    dataset = mp.decompose(pairs, pairs[[0, 1, 2, 0, 1, 2, 2]]).to_dataset()
    assert dataset.f.sel(k_x="a").sizes["mode_x"] == 2
    assert dataset.indexes["y"].names == ["k_y", "mode_y"]


def test_dataarrays_broadcast_by_name():
    rng = np.random.default_rng(0)
    x = xr.DataArray(rng.integers(3, size=(4, 4)), dims=("site", "time"), name="kind")
    y = xr.DataArray(rng.integers(2, size=4), dims="time", name="phase")
    weights = xr.DataArray(rng.random((4, 4)), dims=("time", "site"), name="w")
    frame = xr.merge([x, y, weights]).to_dataframe()
    expected = pd.crosstab(frame.kind, frame.phase, frame.w, aggfunc="sum").fillna(0)
    assert_close(mp.count(x, y, weights=weights).counts(), expected)
    assert_close(mp.count(y, x, weights=weights).counts(), expected.T)


def test_coordinates_are_records_when_weights_link_them(caith):
    joint = mp.count(caith.eye, caith.hair, weights=caith)
    assert_close(joint.counts().sel(caith.coords), caith)


def test_weights_are_not_a_sample_size():
    joint = mp.count(X, Y, weights=[1, 2, 3, 0, 0.5, 1])
    assert_close(joint.counts(), [[2, 0.5, 0], [1, 0, 4], [0, 0, 0]])
    assert (joint.n_records, joint.total, joint.sum_squared_weights) == (6, 7.5, 15.25)
    assert joint.weighted
    assert joint.n_cells == 4


@pytest.mark.parametrize(
    "x",
    [
        [1, 2, None, 2, 9],
        np.array([1, 2, np.nan, 2, 9]),
        pd.array([1, 2, None, 2, 9], "Int64"),
        np.ma.masked_equal([1, 2, -99, 2, 9], -99),
    ],
)
def test_missing_values(x):
    y = ["u", "v", "w", "u", None]
    joint = mp.count(x, y)
    assert labels(joint) == [[1, 2], ["u", "v"]]  # as if the incomplete records had never been
    assert (joint.n_records, joint.n_missing) == (3, 2)
    assert "2 dropped for missing values" in repr(joint)
    kept = mp.count(x, y, missing="category")
    assert (kept.shape, kept.n_records, float(kept.px[-1])) == ((4, 4), 5, 0.2)
    with pytest.raises(ValueError, match="'x' has 1 missing value, the first at position 2"):
        mp.count(x, y, missing="raise")


def test_long_identifiers_stay_distinct_beside_missing_values():
    for missing in ("drop", "category"):
        joint = mp.count([2**60, 2**60 + 1, None], list("uvu"), missing=missing)
        assert labels(joint)[0][:2] == [2**60, 2**60 + 1]


def on(values, **coords):
    return xr.DataArray(values, coords, list(coords))


@pytest.mark.parametrize(
    ("x", "y", "weights", "error", "message"),
    [
        (X, Y[:5], None, ValueError, "x has 6, y has 5"),
        (X, Y, [1, 2], ValueError, "weights has 2"),
        ([], [], None, ValueError, "Nothing is left"),
        (["a", None], [None, 1], None, ValueError, "Nothing is left"),
        (X, Y, np.zeros(6), ValueError, "weight zero"),
        (pd.Series(X), pd.Series(Y)[::-1], None, ValueError, "x has 0 and y has 5"),
        (pd.Series(X), Y, pd.Series(1, range(1, 7)), ValueError, "indexes of x and weights"),
        (on([1, 2], t=[0, 1]), on([1, 2], t=[0, 5]), None, ValueError, "along 't'.* y has 5"),
        (on([1, 2], t=[0, 1]), pd.Series([1, 2], [1, 0]), None, ValueError, "disagree"),
        (on([1, 2], t=[0, 1]), on([1], t=[0]), None, ValueError, "equal lengths"),
        (on([1, 2], t=[0, 1]), on([1, 2], s=[0, 1]), None, ValueError, "none in common"),
        (X, Y, [1, 1, -2, 1, 1, 1], ValueError, "position 2 is -2"),
        (X, Y, pd.Series([1, None, 1, 1, 1, 1], list("pqrstu")), ValueError, "index 'q' is nan"),
        (X, Y, [1, 1, 1, 1, 1, np.inf], ValueError, "position 5 is inf"),
        (X, Y, list("123456"), TypeError, "weights must be numbers"),
        (pd.Series([0.5, 1], name="age"), [1, 2], None, ValueError, "'age' is continuous.*x_basis"),
        ([1, 2], [1, 2.5], None, ValueError, "continuous.*y_basis"),
        ([1, np.inf], [1, 2], None, ValueError, "infinite"),
        ([{1}, {2}], [1, 2], None, TypeError, "cannot be labels"),
        (np.array([1j, 2]), [1, 2], None, TypeError, "cannot be labels"),
        ("user", "film", None, TypeError, "not its name"),
        (pd.DataFrame({"a": X}), Y, None, TypeError, "one variable"),
    ],
)
def test_bad_records(x, y, weights, error, message):
    with pytest.raises(error, match=message):
        mp.count(x, y, weights=weights)


def test_floats_as_labels():
    y = np.arange(52) % 3
    assert mp.decompose(np.arange(52.0) % 11, y).f.shape == (11, 2)
    assert mp.count(np.arange(52.0) % 13, y).shape == (13, 3)
    with pytest.raises(ValueError, match="13 different whole numbers.*x_basis='categorical'"):
        mp.decompose(np.arange(52.0) % 13, y)
    assert mp.decompose(np.arange(52) % 13 / 2, y, x_basis="categorical").f.x[1] == 0.5


@pytest.mark.parametrize(
    ("pair", "shown"),
    [
        (["Red", "red"], "'Red' and 'red'"),
        (["red", "red\N{NO-BREAK SPACE}"], "'red' and 'red"),
        (["caf\xe9", "cafe\u0301"], r"cafe\\u0301"),
        ([1, "1"], "1 and '1'"),
    ],
)
def test_lookalike_labels_stay_distinct_with_a_warning(pair, shown):
    for x in (pair, pd.Categorical(pair)):
        with pytest.warns(mp.DataWarning, match=shown) as caught:
            assert mp.count(x, [1, 2]).shape == (2, 2)
        assert caught[0].filename == __file__


records = st.lists(
    st.tuples(st.sampled_from("abcdef"), st.integers(-3, 3), st.integers(1, 5)), min_size=1
)


@given(st.lists(records, min_size=1, max_size=4), st.booleans())
def test_merging_equals_counting_the_whole(chunks, weighted):
    def count(rows):
        x, y, weights = zip(*rows, strict=True)
        return mp.count(x, y, weights=weights if weighted else None)

    rows = [row for chunk in chunks for row in chunk]
    merged, whole = sum(map(count, chunks)), count(rows)
    xr.testing.assert_identical(merged.counts(), whole.counts())
    assert merged._sums.sample == whole._sums.sample
    expected = Counter()
    for x, y, weight in rows:
        expected[x, y] += weight if weighted else 1
    assert Counter(merged.counts().to_series().to_dict()) == expected


def test_merging_matches_by_name_and_label(caith):
    joint = mp.Joint.from_table(caith)
    xr.testing.assert_equal((joint + mp.Joint.from_table(caith.T[::-1])).counts(), 2.0 * caith)
    halves = mp.Joint.from_table(caith[:2]) + mp.Joint.from_table(caith[2:])
    xr.testing.assert_equal(halves.counts(), 1.0 * caith)
    with pytest.raises(ValueError, match="same variables"):
        joint + mp.count(X, Y)


def test_merging_chunks_whose_types_differ():
    merged = mp.count([3, 1], ["u", "v"]) + mp.count(np.array([2, np.nan, 3]), ["u", "u", "v"])
    assert (labels(merged)[0], merged.n_missing) == ([1, 2, 3], 1)
    with pytest.warns(mp.DataWarning, match="1 and '1'"):
        mp.count([1], ["u"]) + mp.count(["1"], ["u"])
    first, second = (mp.count(pd.Categorical(list(v), list(v)), [1, 2]) for v in ("za", "am"))
    assert labels(first + second)[0] == ["z", "a", "m"]
    first, second = (mp.count(v, [1, 2], missing="category") for v in (["b", None], ["a", None]))
    assert_close((first + second).px, [0.25, 0.25, 0.5])


def test_merging_never_puts_a_number_into_an_interval():
    bins = mp.count(pd.interval_range(0, 2), ["u", "v"])
    assert (bins + mp.count([1], ["u"])).shape == (3, 2)


def test_inputs_that_would_broadcast_by_mistake():
    x = xr.DataArray([[1, 2, 1], [2, 2, 1]], dims=["time", "lat"])
    with pytest.raises(ValueError, match="weights has .*none in common"):
        mp.count(x, x, weights=xr.DataArray([1, 2, 3]))
    with pytest.warns(mp.DataWarning, match="every 'lat' is paired with every 'latitude'"):
        assert mp.count(x, x.rename(lat="latitude")).n_records == 18
    with pytest.raises(TypeError, match="pass the column itself"):
        mp.count([1, 2], [1, 2], weights="n")


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", ">i4", "u4", "i8", "u8"])
@pytest.mark.parametrize("lowest", [0, 3, -2])
def test_small_integers_with_gaps_count_as_any_labels_do(dtype, lowest):
    rng = np.random.default_rng(0)
    x, y = (rng.choice(own, 900) + lowest for own in ([0, 2, 3, 20], [1, 2, 7]))
    x, y = x.astype(dtype), y.astype(dtype)
    expected = pd.crosstab(x.astype(object), y.astype(object))
    joint = mp.count(x, y)
    assert labels(joint) == [expected.index.tolist(), expected.columns.tolist()]
    assert joint.px.x.dtype == np.dtype(dtype).newbyteorder("=")
    assert joint.n_records == 900
    assert_close(joint.counts().values, expected.values)


def test_small_integers_broadcast_and_are_checked():
    x = xr.DataArray(np.tile([1, 4], 50), dims="time")
    y = xr.DataArray(np.tile([[0, 5], [5, 5]], (50, 1)), dims=("time", "place"))
    assert_close(mp.count(x, y).counts().values, [[50, 50], [0, 100]])
    with pytest.raises(ValueError, match="equal lengths"):
        mp.count(x.values, x.values[1:])
    with pytest.raises(ValueError, match="missing"):
        mp.count(x, x, missing="omit")


def test_arrow_strings_in_pieces_that_differ_in_their_labels():
    x = pd.array(["z", "z", None, None, None, None, "a", "m", "z"], "string[pyarrow]")
    joint = mp.count(x, [0, 1, 0, 0, 0, 0, 1, 1, 1])
    assert labels(joint) == [["a", "m", "z"], [0, 1]]
    assert_close(joint.counts().values, [[0, 1], [0, 1], [1, 2]])


def test_an_arrow_dictionary_is_a_categorical():
    x = pd.Series(pd.arrays.ArrowExtensionArray(pa.array(X).dictionary_encode()))
    joint = mp.count(x, Y)
    assert labels(joint)[0] == ["b", "a", "c"]
    assert_close(joint.counts().sel(x=["a", "b", "c"]), EXPECTED)


def test_long_integers_beside_a_missing_label_stay_whole_in_a_sum():
    ids = [pd.array([2**60 + step, None], "Int64") for step in (1, 2)]
    total = sum(mp.count(own, [0, 1], missing="category") for own in ids)
    assert labels(total)[0][:2] == [2**60 + 1, 2**60 + 2]


def test_decimals_are_quantities():
    x, y = np.arange(40) / 4, np.arange(40) % 7 > 2
    assert_close(mp.decompose(pd.Series(map(Decimal, x)), y).sigma, mp.decompose(x, y).sigma)


def test_a_blank_column_is_named():
    with pytest.raises(ValueError, match="is missing 'c'"):
        mp.decompose_many({"a": X, "b": Y, "c": [None] * 6})
