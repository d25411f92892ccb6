"""Columns in awkward types give what the same values give in plain ones."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import modalprob as mp

N = 300
RNG = np.random.default_rng(0)
K = RNG.integers(0, 4, N)
Y = np.array(list("abc"))[(K + RNG.integers(0, 2, N)) % 3]
REALS = pd.DataFrame(K[:, None] + RNG.normal(size=(N, 4)) * [1, 2, 3, 4], columns=list("zvuw"))
NULL, NAN = np.arange(N) % 20 == 0, np.arange(N) % 20 == 1
GAPS = NULL | NAN
CLEAN = pd.Series(np.where(GAPS, np.nan, K))
FLOATS = np.where(NAN, np.nan, K)
TEXT = [None if gap else "wxyz"[k] for k, gap in zip(K, GAPS, strict=True)]


def integers(offset):
    return [None if gap else offset + int(k) for k, gap in zip(K, GAPS, strict=True)]


def in_pandas(array):
    return pd.Series(pd.arrays.ArrowExtensionArray(array))


def frame_of(column):
    return (pl if isinstance(column, pl.Series) else pd).DataFrame({"c": column, "y": Y})


COLUMNS = {
    "NaN in Arrow": in_pandas(pa.array(FLOATS, mask=NULL)),
    "NaN in float16": in_pandas(pa.array(FLOATS.astype(np.float16), mask=NULL)),
    "NaN in Float64": pd.Series(pd.arrays.FloatingArray(FLOATS, NULL)),
    "NaN in Polars": pl.Series(pa.array(FLOATS, mask=NULL)),
    "Int128": pl.Series(integers(0), dtype=pl.Int128),
    "long Int128": pl.Series(integers(2**100), dtype=pl.Int128),
    "string view": in_pandas(pa.array(TEXT, pa.string_view())),
    "binary view": in_pandas(pa.array([t and t.encode() for t in TEXT], pa.binary_view())),
}
CALLS = {
    "decompose": lambda c: mp.decompose(c, Y).sigma,
    "category": lambda c: mp.decompose(c, Y, missing="category").sigma,
    "transform": lambda c: abs(mp.decompose(c, Y, missing="category").transform(x=c)),
    "many": lambda c: mp.decompose_many(frame_of(c), n_modes=2).summary().iloc[:, 0],
    "ranking": lambda c: mp.dependence(frame_of(c), "y").sigma,
    "encoder": lambda c: abs(mp.learn.ModalEncoder().fit_transform(frame_of(c)[["c"]], Y)),
    "target": lambda c: abs(
        mp.learn.ModalEncoder(y_basis="categorical").fit_transform(Y[:, None], c)
    ),
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("kind", COLUMNS)
def test_a_column_gives_what_the_clean_one_does(kind, call):
    assert_allclose(CALLS[call](COLUMNS[kind]), CALLS[call](CLEAN), atol=1e-9)


@pytest.mark.parametrize("dtype", [float, int])
def test_a_list_of_masked_rows_keeps_its_mask(dtype):
    mask = np.c_[NULL, NAN]
    rows = np.ma.array(np.where(mask, -999, REALS[["z", "v"]] * 10).astype(dtype), mask=mask)
    clean = rows.astype(float).filled(np.nan)
    assert_allclose(mp.cca(list(rows), REALS.u).sigma, mp.cca(clean, REALS.u).sigma)
    encode = mp.learn.ModalEncoder(bases="spline").fit_transform
    assert_allclose(encode(list(rows), Y), encode(clean, Y))


def test_a_list_of_masked_values_keeps_its_mask():
    values = list(np.ma.array(K, mask=GAPS))
    assert_allclose(mp.decompose(values, Y).sigma, mp.decompose(CLEAN, Y).sigma)


def test_a_table_of_masked_rows_is_refused():
    with pytest.raises(ValueError, match=r"(?i)nan"):
        mp.decompose(list(np.ma.masked_equal([[3, 1], [999, 4]], 999)))


@pytest.mark.parametrize("library", [pl, pd])
def test_a_covariance_without_row_labels_is_matched_by_its_columns(library):
    x, known = REALS[["z", "v"]], 2 * REALS[["w", "v", "z"]].cov()
    assert_allclose(
        mp.cca(x, REALS.u, x_covariance=library.DataFrame(known.to_dict("list"))).sigma,
        mp.cca(x, REALS.u, x_covariance=known).sigma,
    )


def test_a_covariance_that_names_no_feature_is_read_in_order():
    x = REALS[["z", "v"]]
    found = mp.cca(x, REALS.u, x_covariance=pl.DataFrame(x.cov().to_numpy()))
    assert_allclose(found.sigma, mp.cca(x, REALS.u).sigma)


def test_polars_matrices_match_each_other_by_name():
    def block(rows, columns):
        return pl.DataFrame(REALS.cov().loc[list(rows), list(columns)].to_dict("list"))

    blocks = block("zv", "zv"), block("wu", "wu"), block("zv", "uw")
    assert_allclose(
        mp.cca(mp.gaussian.Covariance.from_matrices(*blocks)).sigma,
        mp.cca(REALS[["z", "v"]], REALS[["u", "w"]]).sigma,
    )
    divergence = mp.gaussian.kl_divergence(([0, 0], block("uw", "uw")), ([0, 0], block("wu", "wu")))
    assert_allclose(divergence.exact, 0, atol=1e-12)


@pytest.mark.parametrize(
    "column",
    [
        pd.Series(np.uint64(2**63) + K.astype(np.uint64)),
        pl.Series(integers(2**63), dtype=pl.UInt64),
        COLUMNS["long Int128"],
    ],
)
def test_integers_that_round_to_one_float(column):
    with pytest.raises(ValueError, match=r"float64 cannot tell.*x_basis='categorical'"):
        mp.decompose(column, Y, x_basis="dtype")
    with pytest.raises(ValueError, match="float64 cannot tell"):
        mp.learn.ModalEncoder(bases="dtype").fit(frame_of(column), Y)
    clean = CLEAN if isinstance(column, pl.Series) else K
    assert_allclose(CALLS["ranking"](column), CALLS["ranking"](clean))


def test_large_integers_with_a_wide_spread_are_quantities():
    steps = (REALS.z.to_numpy() * 1e15).astype(np.int64)
    modes = mp.decompose(2**60 + steps, Y, x_basis="dtype")
    assert_allclose(modes.sigma, mp.decompose(steps, Y, x_basis="dtype").sigma, atol=1e-6)
    assert np.isfinite(modes.transform(x=[2**60, 2**60 + 1])).all()


def test_string_views_in_a_table():
    labels, cells = in_pandas(pa.array(["a", "b"], pa.string_view())), [[5, 1], [2, 7]]
    table = pd.DataFrame(cells, pd.Index(labels))
    assert_allclose(mp.decompose(table).sigma, mp.decompose(np.array(cells)).sigma)
    with pytest.raises(TypeError, match="numbers only"):
        mp.decompose(pd.DataFrame({"row": labels, "n": [1, 2]}))


def test_the_remedies_for_row_labels_hold_for_polars():
    table = pl.DataFrame({"row": [f"r{i}" for i in range(N)], "a": K + 1, "b": K[::-1] + 1})
    with pytest.raises(TypeError, match="x_labels="):
        mp.Joint.from_table(table)
    with pytest.warns(mp.DataWarning, match="x_labels="):
        mp.Joint.from_table(table.drop("row"))
    assert mp.Joint.from_table(table.drop("row"), x_labels=table["row"]).shape == (N, 2)
