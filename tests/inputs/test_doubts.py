"""Doubtful input gets one warning, which names the columns and a remedy that works."""

import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import modalprob as mp
from tests.support import assert_close, shared

N = 300
rng = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "sex": rng.choice(["f", "m"], N),
        "desk": rng.choice(list("abc"), N),
        "real": rng.standard_normal(N),
        "grams": rng.integers(3000, 5000, N),
        "age": rng.integers(18, 90, N),
        "born": pd.Timestamp("1970") + pd.to_timedelta(rng.integers(0, 9000, N), "D"),
        "ticket": [f"t{max(i, 1)}" for i in range(N)],
        "height": [f"{value:.1f}".replace(".", ",") for value in rng.normal(40, 5, N)],
    }
)
CELLS = pd.crosstab(rng.integers(0, 5, 2000) % rng.integers(3, 6, 2000), np.arange(2000) % 4)
CELLS = (CELLS + 80 * np.eye(5, 4, dtype=int)).rename(index=str, columns=str)
TOTALS = CELLS.assign(All=CELLS.sum(axis=1)).pipe(
    lambda t: pd.concat([t, t.sum().to_frame("All").T])
)


def said(call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        call()
    assert len(caught) == 1
    assert caught[0].filename == __file__
    return str(caught[0].message)


@pytest.mark.parametrize("form", [pd.DataFrame, lambda frame: dd.from_pandas(frame, 3)])
def test_one_warning_names_every_column_with_its_cause(form):
    lines = said(lambda: mp.decompose_many(form(DATA), n_modes=2)).splitlines()
    causes = {"'spline'": ["grams", "age", "born"], "pool rare": ["ticket"], "as text": ["height"]}
    for cause, names in causes.items():
        (line,) = (line for line in lines if cause in line)
        assert [name for name in DATA if f"'{name}' (" in line] == names


def test_the_remedies_silence_it_and_mend_the_result():
    data = DATA.drop(columns=["ticket", "height"])
    assert mp.decompose_many(data, n_modes=1, bases="dtype").inertia < 0.3
    assert (
        mp.decompose_many(
            data, n_modes=1, bases=dict.fromkeys(["grams", "age", "born"], "categorical")
        ).inertia
        > 0.5
    )


@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize("other", ["real", "age"])
def test_a_pair_is_checked_unless_rare_labels_are_expected(other):
    assert "'grams' (" in said(lambda: mp.decompose(DATA.grams - 3000, DATA[other]))
    mp.count(DATA.grams, DATA.age)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        mp.decompose(DATA.grams, DATA[other], regularize=1)
    assert not any("too few" in str(warning.message) for warning in caught)


def test_a_table_in_long_form_is_not_short_of_records():
    table = pd.DataFrame(rng.integers(20, 60, (20, 3)))
    for cells in table.stack(), table.stack() / 5000:
        x, y = map(cells.index.get_level_values, (0, 1))
        assert_close(mp.decompose(x, y, weights=cells).sigma, mp.decompose(table).sigma)


GAPPY = DATA[["sex", "desk", "real"]].assign(real=DATA.real.where(DATA.index % 3 == 0))


@pytest.mark.parametrize(
    "call",
    [
        lambda: mp.decompose(GAPPY.sex, GAPPY.real),
        lambda: mp.count(GAPPY.sex, GAPPY.real, y_basis="bins"),
        lambda: mp.decompose_many(GAPPY),
        lambda: mp.decompose_many(dd.from_pandas(GAPPY, 2)),
        lambda: mp.local.softmax(GAPPY[["real"]], GAPPY.sex),
    ],
)
def test_most_records_dropped(call):
    assert "Only 100 of 300 records are complete" in said(call)
    assert "gaps in 'real' (200)." in said(call)


def test_half_of_the_records_or_a_supplementary_variable_may_be_missing():
    assert mp.count(DATA.sex, DATA.desk.where(DATA.index % 2 == 0)).n_missing == 150
    assert mp.decompose_many(GAPPY, supplementary="real").supplementary == ("real",)


@pytest.mark.parametrize("method", ["joint", "pairs"])
def test_a_mode_of_one_record(method):
    labels = DATA[["sex", "desk"]].copy()
    labels.loc[0] = "other"
    assert "rare labels of 'desk'" in said(lambda: mp.decompose_many(labels, method=method))
    numbers = pd.DataFrame(rng.standard_normal((N, 2)), columns=["u", "v"])
    numbers.loc[7] = -999
    assert "outliers of 'u'" in said(
        lambda: mp.decompose_many(numbers, method=method, bases="linear")
    )
    assert "position 7" in said(lambda: mp.cca(numbers.u, numbers.v))


def test_one_accident_among_the_modes_of_many_pairs_is_passed_over():
    labels = pd.DataFrame(rng.integers(0, 4, (N, 8)), columns=list("abcdefgh"))
    labels.loc[0, ["a", "b"]] = 9
    assert mp.decompose_many(labels, method="pairs", n_modes=30).sigma[0] == pytest.approx(1)
    assert "rare labels" in said(lambda: mp.decompose_many(labels, method="pairs", n_modes=5))


@pytest.mark.parametrize("name", ["All", "everyone"])
@pytest.mark.parametrize("call", [mp.count, mp.decompose])
def test_totals_in_long_form(call, name):
    cells = TOTALS.rename(index={"All": name}, columns={"All": name}).stack()
    x, y = map(cells.index.get_level_values, (0, 1))
    assert f"'{name}' of 'x' and '{name}' of" in said(lambda: call(x, y, weights=cells.values))


def test_totals_among_many_variables():
    cells = pd.concat({"f": TOTALS.stack(), "m": TOTALS.stack()}).rename_axis(["a", "b", "c"])
    assert "'All' of 'c'" in said(
        lambda: mp.decompose_many(cells.reset_index(name="n"), weights="n")
    )


def test_totals_of_a_cut_table_are_named_and_can_be_dropped():
    cut = TOTALS.drop(index="2", columns="1")
    assert "row 'All' and the column 'All'" in said(lambda: mp.decompose(cut))
    expected = mp.decompose(CELLS.drop(index="2", columns="1")).sigma
    assert_close(mp.decompose(cut, totals="drop").sigma, expected)
    assert mp.decompose(cut, totals="keep").f.shape[0] == 5


def test_a_small_class_may_be_called_all():
    assert mp.decompose(CELLS.rename(index={"0": "All"})).f.shape[0] == 5


def test_an_empty_row(caith):
    table = caith.where(caith.eye != "dark", 0)
    assert "empty at 'dark' of 'eye'" in said(lambda: mp.decompose(table))
    assert mp.decompose(table, min_count=1).f.shape[0] == 3


@pytest.mark.parametrize("side", "xy")
def test_a_ridge_lost_in_the_units_of_one_side(side):
    x, y = (xr.DataArray(rng.standard_normal((30, 100)), dims=["time", dim]) for dim in "ab")
    areas = {f"{side}_weights": np.full(100, 3e11)}
    assert f"ridge of {side} is negligible" in said(lambda: mp.cca(x, y, ridge=5, **areas))
    assert mp.cca(x, y, ridge=5).correlation[0] < 0.9999


def test_findings_of_both_kinds_answer_to_either_filter():
    for category in mp.DataWarning, mp.DegenerateModesWarning:
        with pytest.warns(category, match="(?s)too few.*unconnected groups"):
            mp.decompose(DATA.grams, DATA.born)


@pytest.mark.parametrize("path", ["regression/ames.csv.gz", "surveys/chile.csv"])
def test_raw_frames_fit_under_dtype(path):
    data = pd.read_csv(shared(f"data/{path}"))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        modes = mp.decompose_many(data, bases="dtype", missing="category", n_modes=2)
    assert len(caught) <= 1
    assert_close(np.nanvar(modes.transform(data, unseen="nan"), axis=0), [1, 1], atol=1e-6)


@pytest.mark.parametrize("other", ["real", "desk"])
def test_whole_weights_are_not_records(other):
    weights = np.arange(N) % 100 + 50
    data = DATA[[other]].assign(score=DATA.grams % 150)
    assert "'score' (" in said(lambda: mp.decompose(data.score, data[other], weights=weights))
    assert "'score' (" in said(lambda: mp.decompose_many(data, weights=weights, n_modes=1))


def test_the_cells_of_a_sparse_or_wider_table_are_not_short_of_records():
    random = np.random.default_rng(1)
    cells = pd.MultiIndex.from_product([range(30), range(3), range(2)], names=list("abc"))
    data = cells.to_frame(index=False).assign(n=random.integers(20, 60, len(cells)))
    mp.decompose(data.a, data.b, weights=data.n)
    mp.decompose_many(data, weights="n", n_modes=1)
    mp.decompose_many(data.sample(frac=0.6, random_state=0), weights="n", n_modes=1)


def test_an_unusable_column_is_no_gap_in_the_target():
    data = DATA[["sex", "real"]].assign(ratio=DATA.real.mask(DATA.index == 0, np.inf))
    assert "Over half" not in said(lambda: mp.dependence(data, "sex"))


SPARSE = DATA.desk.where(DATA.index % 3 == 0)


def test_gaps_of_variables_with_equal_names():
    assert "gaps in 'y' (200)." in said(lambda: mp.count(SPARSE.rename("y"), DATA.sex.values))


def test_a_category_for_gaps_is_advised_only_where_it_helps():
    assert "missing=" in said(lambda: mp.decompose(SPARSE, DATA.sex))
    batches = [(SPARSE[part], DATA.sex[part]) for part in (slice(100), slice(100, None))]
    for call in (
        lambda: mp.decompose(GAPPY.sex, GAPPY.real),
        lambda: mp.learn.Recommender().fit(SPARSE, DATA.sex),
        lambda: mp.decompose_stream(batches, n_modes=1),
        lambda: mp.learn.ModalEncoder().fit(DATA[["sex"]], SPARSE),
    ):
        (line,) = said(call).splitlines()
        assert "Only 100 of 300" in line
        assert "missing=" not in line


def test_the_remedy_for_totals_suits_any_call():
    with pytest.raises(ValueError, match=r"Joint.from_table\(table, totals='drop'\)"):
        mp.rank_test(TOTALS)
    mp.rank_test(mp.Joint.from_table(TOTALS, totals="drop"))


def test_an_outlying_date_is_shown_as_one():
    born = DATA.born.dt.as_unit("s").mask(DATA.index == 3, pd.Timestamp("9999-12-31"))
    real = DATA.real.mask(DATA.index == 3, 1e4)
    message = said(lambda: mp.decompose(born, real, x_basis="linear", y_basis="linear"))
    assert "such as 9999-12-31. If those stand for an unknown time" in message


@pytest.mark.parametrize(
    "call",
    [
        lambda data: mp.decompose(data.a, data.b, weights=data.n),
        lambda data: mp.decompose_many(data, weights="n"),
        lambda data: mp.maximal_correlation(data.a, data.b, weights=data.n),
        lambda data: mp.dependence(data, "b", weights="n"),
        lambda data: mp.learn.ModalEncoder().fit(data[["a"]], data.b, sample_weight=data.n),
        lambda data: mp.learn.Recommender().fit(data.a, data.b, weights=data.n),
    ],
)
def test_totals_of_a_pair_are_named_once(call):
    message = said(lambda: call(TOTALS.stack().rename_axis(["a", "b"]).reset_index(name="n")))
    assert message.count("'All' of 'a'") == 1
    assert message.count("'All' of") == 2


def test_a_common_answer_may_be_called_all():
    data = DATA[["sex"]].assign(share=np.resize(["all", "all", "all", "some", "none"], N), n=1.5)
    mp.decompose_many(data, weights="n")
    mp.dependence(data, "sex", weights="n")


@pytest.mark.parametrize("call", [mp.local.softmax, mp.local.h_score])
def test_a_quantity_taken_for_classes(call):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", mp.ApproximationWarning)
        with pytest.warns(mp.DataWarning, match="'grams'.*pd.qcut"):
            call(DATA.real, DATA.grams)
        call(DATA.real, DATA.grams.astype("category"))
        call(DATA.real, pd.qcut(DATA.grams, 4))


def test_many_fill_values_in_a_cca():
    x, y = np.random.default_rng(1).standard_normal((2, 500, 2))
    mp.cca(np.exp(x), np.exp(x + y / 2) ** 0.8)
    x[:7] = y[:7] = -999
    assert "comes from 7 samples" in said(lambda: mp.cca(x, y))


@pytest.mark.parametrize("call", [mp.count, mp.decompose, mp.independence_test])
@pytest.mark.parametrize("container", [np.asarray, np.ndarray.tolist])
def test_two_matrices_are_pooled_with_a_warning(call, container):
    x, y = np.random.default_rng(0).integers(3, size=(2, 100, 2))
    with pytest.warns(mp.DataWarning, match="matrices.*mp.cca.*ravel"):
        found = call(container(x), container(y))
    assert repr(found) == repr(call(x.ravel(), y.ravel()))
    assert repr(found) == repr(call(x.reshape(-1, 1), y.reshape(-1, 1)))
