import io

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.linalg import block_diag

import modalprob as mp
from tests.support import assert_close, plain_cdm, tables

pytestmark = pytest.mark.usefixtures("engine")
from_table = mp.Joint.from_table


@pytest.mark.parametrize(
    "wrap",
    [
        lambda t: t,
        lambda t: t.values,
        lambda t: t.values.tolist(),
        lambda t: np.asfortranarray(t.values.astype(">f4")),
        lambda t: t.values.astype(object),
        lambda t: t.to_pandas(),
        lambda t: t.to_pandas().astype(object),
        lambda t: t.to_pandas().convert_dtypes(),
        lambda t: t.to_pandas().convert_dtypes(dtype_backend="pyarrow"),
        lambda t: t.to_pandas().astype(pd.SparseDtype(int, 0)),
        lambda t: sparse.csr_matrix(t.values).todense(),
        *(
            lambda t, kind=kind: sparse.coo_array(t.values).asformat(kind)
            for kind in ("coo", "csr", "csc", "lil", "dok")
        ),
    ],
)
def test_every_container_gives_the_same_table(caith, wrap):
    joint = from_table(wrap(caith))
    assert_close(joint.counts(), caith)
    assert (joint.n_records, joint.weighted) == (5387, False)


def test_a_grouped_series_is_a_table(caith):
    xr.testing.assert_equal(from_table(caith.to_series()).counts().sel(caith.coords), 1.0 * caith)


def test_sparse_duplicates_add_up_without_overflow_and_the_input_is_untouched():
    cells = sparse.coo_array((np.array([100, 100, 0, 1], "i1"), ([0, 0, 1, 1], [0, 0, 0, 1])))
    joint = from_table(cells, dims=("u", "v"), x_labels=["q", "p"])
    assert joint.counts().sel(u="q", v=0) == 200
    assert (joint.n_cells, cells.nnz) == (2, 4)
    matrix = sparse.csr_array(np.eye(2))
    joint = from_table(matrix)
    matrix.data[:] = 7
    joint.to_sparse().data[:] = 7
    assert_close(joint.counts(), np.eye(2))


@given(tables())
def test_marginals_conditionals_and_matrices(counts):
    joint = from_table(counts, totals="keep")
    p = counts / counts.sum()
    px, py = p.sum(axis=1), p.sum(axis=0)
    assert_close(joint.probabilities(), p)
    assert_close(joint.px, px)
    assert_close(joint.py, py)
    assert_close(joint.to_sparse().toarray(), counts)
    assert_close(joint.transpose().counts(), counts.T)
    with np.errstate(invalid="ignore"):
        assert_close(joint.conditional("x"), p / px[:, None])
        assert_close(joint.conditional("y"), p / py)
        assert_close(joint.dtm(), np.nan_to_num(p / np.sqrt(np.outer(px, py))))
    assert_close(joint.cdm()[px > 0, py > 0], plain_cdm(counts))
    assert_close(joint.total_inertia, np.sum(plain_cdm(counts) ** 2))
    assert_close(mp.Joint.from_dtm(joint.dtm(), px=joint.px[::-1]).probabilities(), p)


def test_the_dtm_gives_the_joint_back(caith):
    back = mp.Joint.from_dtm(from_table(caith).dtm())
    xr.testing.assert_allclose(back.probabilities(), caith / caith.sum(), rtol=1e-12)
    assert back.n_records is None


@pytest.mark.parametrize(
    ("dtm", "px", "message"),
    [
        (np.full((2, 2), 0.4), None, "norm is 0.8"),
        (block_diag(np.full((2, 2), 0.5), 0.3), None, "positive at 2"),
        (np.eye(2), None, "2 unconnected groups.*px="),
        (np.full((2, 2), 0.5), [0.9, 0.1], "not a marginal"),
        ([[1, -0.1], [0, 1]], None, "not negative"),
    ],
)
def test_what_is_not_a_dtm(dtm, px, message):
    with pytest.raises(ValueError, match=message):
        mp.Joint.from_dtm(dtm, px=px)


@pytest.mark.parametrize("bad", [np.nan, -1, np.inf])
def test_a_bad_cell_is_named(caith, bad):
    table = caith.astype(float)
    table.loc["light", "red"] = bad
    labels = {"x_labels": table.eye, "y_labels": table.hair}
    for data, options in [
        (table, {}),
        (table.to_pandas(), {}),
        (table.to_series(), {}),
        (sparse.csr_array(table.values), labels),
        (sparse.csc_array(table.values), labels),
    ]:
        with pytest.raises(ValueError, match=rf"\('light', 'red'\) is {bad}"):
            from_table(data, **options)


@pytest.mark.parametrize(
    ("table", "error", "message"),
    [
        (pd.DataFrame({"eye": ["a", "b"], "n": [1, 2]}), TypeError, "'eye'.*index_col=0"),
        (pd.DataFrame({"a": ["1,200", "3"], "b": [1, 2]}), TypeError, "thousands="),
        (np.array([["1", "2"], ["3", "4"]]), TypeError, "real numbers"),
        (pd.DataFrame(np.eye(2), ["a", "a"]), ValueError, "duplicate labels: 'a'"),
        (pd.DataFrame([[1, None], [2, 3]], dtype="Int64"), ValueError, "is nan.*fillna"),
        (np.ma.masked_equal([[1, 9], [2, 3]], 9), ValueError, "is nan"),
        (np.ones((2, 2, 2)), ValueError, "two dimensions"),
        (np.zeros((2, 2)), ValueError, "Nothing is left"),
        (np.zeros((0, 2)), ValueError, "Nothing is left"),
        (pd.DataFrame(), ValueError, "Nothing is left"),
        (np.full((2, 2), 1e308), ValueError, "more than a float"),
        ("table.csv", TypeError, "got a str"),
    ],
)
def test_bad_tables(table, error, message):
    with pytest.raises(error, match=message):
        from_table(table)


def test_numeric_row_labels_read_as_data_get_a_warning():
    text = mp.datasets.occupational_status().to_pandas().to_csv()
    with pytest.warns(mp.DataWarning, match="'origin'.*index_col=0"):
        from_table(pd.read_csv(io.StringIO(text)))


def test_a_dense_result_past_the_limit_is_refused_with_its_size():
    joint = from_table(sparse.eye_array(100_000))
    for dense in (joint.counts, joint.cdm, joint.dtm, lambda: joint.conditional("x")):
        with pytest.raises(ValueError, match="100,000 × 100,000 numbers, or 80 GB"):
            dense()
    assert "100,000 non-zero" in repr(joint)


def with_totals(frame, name="Σ"):
    frame = frame.assign(**{name: frame.sum(axis=1)})
    return pd.concat([frame.sum().to_frame(name).T, frame])


@pytest.mark.parametrize(
    "form",
    [
        lambda t: t,
        lambda t: t / 5387,
        lambda t: (t / 5387).astype(np.float32),
        lambda t: (100 * t / 5387).round(1),
        lambda t: (t * 0.37).round(),
        lambda t: sparse.csr_array(t.to_numpy()),
    ],
)
def test_totals_are_refused_under_any_name_and_rounding(caith, form):
    table = form(with_totals(caith.to_pandas()))
    with pytest.raises(ValueError, match="row ('Σ'|0) and the column ('Σ'|5).*totals='drop'"):
        mp.decompose(table)
    assert from_table(table, totals="drop").shape == (4, 5)
    assert from_table(table, totals="keep").shape == (5, 6)


def test_totals_halve_sigma_unless_dropped():
    penguins = mp.datasets.penguins().to_dataframe()
    table = pd.crosstab(penguins.species, penguins.island, margins=True)
    clean = mp.decompose(penguins.species, penguins.island)
    assert_close(mp.decompose(table, totals="drop").f, clean.f)
    assert_close(mp.decompose(table, totals="keep", n_modes=2).sigma, clean.sigma / 2)


def test_totals_on_one_side_get_a_warning(caith):
    table = with_totals(caith.to_pandas())
    for partial, kind in ((table.drop(columns="Σ"), "row"), (table.drop(index="Σ"), "column")):
        with pytest.warns(mp.DataWarning, match=f"{kind} 'Σ' is the sum"):
            from_table(partial)
        assert_close(from_table(partial, totals="drop").counts(), caith)


@pytest.mark.parametrize(
    "table", [np.ones((2, 2)), np.outer([1, 1, 2], [1, 2, 3]), [[9, 1, 0], [0, 5, 0], [0, 1, 4]]]
)
def test_tables_that_only_resemble_totals_pass(table):
    assert_close(from_table(table).counts(), table)


@given(tables(most=9), st.integers(0, 60), st.integers(0, 60))
def test_dropping_matches_peeling_by_hand(counts, x_least, y_least):
    joint = from_table(counts, totals="keep")
    frame, shape = pd.DataFrame(counts), None
    while frame.shape != shape:
        shape = frame.shape
        frame = frame.loc[frame.sum(axis=1) >= x_least, frame.sum() >= y_least]
    if not frame.to_numpy().any():
        with pytest.raises(ValueError, match="Nothing is left"):
            joint.prune((x_least, y_least))
        return
    pruned = joint.prune((x_least, y_least))
    assert_close(pruned.counts(), frame)
    assert pruned.px.x.values.tolist() == frame.index.tolist()
    assert pruned.n_records == frame.to_numpy().sum()


def test_dropping_weighted_records_keeps_the_sample_exact():
    joint = mp.count(list("aabbc"), list("uvuvu"), weights=[1, 2, 3, 4, 0.5], min_count=1)
    assert (joint.n_records, joint.total, joint.sum_squared_weights) == (4, 10, 30)
    assert "weight 0.5 dropped by min_count" in repr(joint)
    assert joint.prune((4, 0)).n_records is None


@pytest.mark.parametrize("wrap", [list, pd.Categorical, lambda x: [ord(c) for c in x]])
def test_pooling(wrap):
    x, y = wrap([*"aaabbbccde"]), [*"uuvvvuuvuu"]
    joint = mp.count(x, y, min_count=2, rare="pool")
    assert_close(joint.counts(), [[2, 1], [1, 2], [1, 1], [2, 0]])
    assert joint.px.x.values[-1] == "(other)"
    modes = mp.decompose(joint, min_count=3, rare="pool")
    assert_close(modes.px, [0.3, 0.3, 0.4])
    assert_close(modes.transform(x=x), modes.f[[0, 0, 0, 1, 1, 1, 2, 2, 2, 2]])
    with pytest.raises(ValueError, match="Add the joints first"):
        joint + joint


def test_pooling_does_not_swallow_a_real_label():
    with pytest.raises(ValueError, match="already has the label"):
        mp.count(["(other)", "(other)", "a"], [1, 2, 1], min_count=2, rare="pool")


@pytest.mark.parametrize("name", ["caith", "housetasks", "hair_eye", "mental_health", "children"])
@pytest.mark.parametrize("rounding", ["percents", "tens"])
def test_totals_are_found_in_coarsely_rounded_tables(name, rounding):
    frame = getattr(mp.datasets, name)().to_pandas()
    table = with_totals(frame)
    table = (
        (table * 100 / frame.values.sum()).round() if rounding == "percents" else table.round(-1)
    )
    with pytest.raises(ValueError, match="hold the table's totals"):
        from_table(table)
    assert from_table(table, totals="drop").shape == frame.shape


def test_dropping_totals_that_are_not_there_gets_a_warning(caith):
    with pytest.warns(mp.DataWarning, match="dropped nothing"):
        assert from_table(caith, totals="drop").shape == (4, 5)


def test_two_long_columns_of_integers_get_a_warning():
    frame = pd.DataFrame(
        np.random.default_rng(0).integers(1, 30, (99, 2)), columns=["user", "film"]
    )
    with pytest.warns(mp.DataWarning, match="If each row is a record"):
        from_table(frame)
    assert from_table(frame.rename_axis("row")).shape == (99, 2)


def test_a_dtm_takes_its_marginal_as_a_dict():
    joint = mp.Joint.from_table(mp.datasets.caith())
    px = joint.px.to_series().sort_index().to_dict()
    assert_close(mp.Joint.from_dtm(joint.dtm(), px=px).px, joint.px)


def test_totals_are_not_silently_kept_in_a_joint():
    with pytest.raises(TypeError, match="totals= can only"):
        mp.decompose(mp.Joint.from_table(mp.datasets.caith()), totals="drop")
