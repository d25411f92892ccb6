import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import sparse
from sklearn.metrics import ndcg_score

import modalprob as mp
from tests.support import assert_close, assert_described, plain_cdm, sparse_records

Recommender = mp.learn.Recommender


@pytest.fixture(scope="module")
def records():
    users, items = sparse_records(6_000, (150, 700))
    return pd.DataFrame({"reader": users + 1000, "book": [f"b{item:03}" for item in items]})


@pytest.fixture(scope="module")
def table(records):
    return pd.crosstab(records.reader, records.book)


@pytest.fixture(scope="module")
def fitted(records):
    return Recommender(n_modes=5, tol=1e-10).fit(records.reader, records.book)


def dense_scores(table, score, regularize, k=5):
    """From one SVD, with nothing of the library's."""
    p = table.to_numpy() / table.to_numpy().sum()
    px, py = p.sum(axis=1), p.sum(axis=0)
    qx, qy = px + regularize[0] * px.mean(), py + regularize[1] * py.mean()
    u, s, vt = np.linalg.svd(plain_cdm(table, regularize), full_matrices=False)
    excess = (u[:, :k] * s[:k]) @ vt[:k] * np.sqrt(np.outer(qx, qy)) / px[:, None]
    return py + excess if score == "conditional" else excess / qy


@pytest.mark.parametrize("score", ["conditional", "attribute"])
@pytest.mark.parametrize("regularize", [(0, 0), (0, 3), (2, 1)])
@pytest.mark.parametrize("include_seen", [False, True])
@pytest.mark.filterwarnings("ignore::modalprob.DegenerateModesWarning")
def test_lists_are_the_top_of_a_dense_svd(records, table, engine, score, regularize, include_seen):
    model = Recommender(n_modes=5, score=score, taper=False, regularize=regularize, tol=1e-11)
    lists = model.fit(records.reader, records.book).recommend(n=7, include_seen=include_seen)
    expected = dense_scores(table, score, regularize)
    if not include_seen:
        expected[table.to_numpy() > 0] = -np.inf
    assert_close(lists["score"], -np.sort(-expected)[:, :7], atol=1e-7)
    columns = table.columns.get_indexer(lists["book"].values.ravel()).reshape(-1, 7)
    assert_close(np.take_along_axis(expected, columns, 1), lists["score"], atol=1e-7)
    assert lists["score"].dims == ("reader", "position")
    assert_described(lists)


def test_tapering_averages_the_ranks(fitted, table):
    expected = np.mean([dense_scores(table, "conditional", (0, 3), k) for k in range(1, 6)], axis=0)
    assert_close(fitted.recommend(include_seen=True)["score"], -np.sort(-expected)[:, :10], 1e-7)


def test_too_long_a_list_holds_each_unseen_item_once_and_then_gaps(fitted, table):
    lists = fitted.recommend([1000, 1149], n=table.shape[1] + 5)
    for reader in lists["reader"].values:
        own, unseen = lists.sel(reader=reader), table.columns[table.loc[reader] == 0]
        assert sorted(own["book"].values[: len(unseen)]) == list(unseen)
        assert own.isel(position=slice(len(unseen), None)).isnull().to_dataarray().all()


def test_gaps_do_not_round_large_integer_labels():
    big = 2**60
    model = Recommender(n_modes=1).fit([1, 1, 2, 2], [big + 1, big + 2, big + 2, big + 3])
    first, gap = model.recommend(1, n=2)["item"].values
    assert int(first) == big + 3
    assert pd.isna(gap)


def test_allow_and_deny_filter_the_full_list(fitted, table):
    allow, deny = set(table.columns[::3]), table.columns[::6]
    everything = fitted.recommend(1003, n=table.shape[1])["book"].values
    expected = [book for book in everything if book in allow and book not in deny][:10]
    assert list(fitted.recommend(1003, allow=allow, deny=deny)["book"].values) == expected
    assert fitted.recommend(1003, allow=[])["book"].isnull().all()
    xr.testing.assert_identical(fitted.recommend(1003, deny=[]), fitted.recommend(1003))


def test_users_come_back_in_the_order_asked(fitted):
    asked = [1100, 1002, 1100]
    xr.testing.assert_allclose(fitted.recommend(asked), fitted.recommend().sel(reader=asked))


def test_a_new_user_with_an_old_users_items_gets_their_list(fitted, records):
    books = records.book[records.reader == 1004]
    expected = fitted.recommend(1004).drop_vars("reader")
    xr.testing.assert_allclose(fitted.recommend_for(books), expected)
    counts = books.value_counts()
    xr.testing.assert_allclose(fitted.recommend_for(counts.index, weights=counts.values), expected)


def test_a_user_with_no_history_gets_the_popular_items(fitted, table):
    popular = table.sum().sort_values(ascending=False, kind="stable")[:10]
    for lists in fitted.recommend(7, unseen="ignore"), fitted.recommend_for([]):
        assert list(lists["book"].values) == list(popular.index)
        assert_close(lists["score"], popular / table.to_numpy().sum())


def test_similar_items_have_the_largest_cosines(fitted):
    points = fitted.modes.g * fitted.modes.sigma
    points = points / np.sqrt((points**2).sum("mode"))
    cosines = (points @ points.sel(book="b005", drop=True)).to_series().drop("b005").nlargest(6)
    found = fitted.similar("b005", n=6)
    assert list(found["book"].values) == list(cosines.index)
    assert_close(found["score"], cosines)


def test_reasons_sum_to_the_score(fitted, table):
    best = fitted.recommend(1020).sel(position=1)
    reasons = fitted.explain(1020, best["book"].item())
    assert_close(reasons.sum() + reasons.attrs["baseline"], best["score"])
    assert set(reasons["book"].values) == set(table.columns[table.loc[1020] > 0])
    assert (np.diff(reasons) <= 0).all()


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda r: r.recommend([1000, 77]), "77"),
        (lambda r: r.recommend(allow=["b001", "tome"]), "tome"),
        (lambda r: r.recommend(deny="tome"), "tome"),
        (lambda r: r.recommend_for(["b001", "tome"]), "tome"),
        (lambda r: r.recommend_for(["tome"], unseen="ignore"), "tome"),
        (lambda r: r.similar("tome"), "tome"),
        (lambda r: r.explain(77, "b001"), "77"),
        (lambda r: r.explain(1000, "tome"), "tome"),
        (lambda r: r.evaluate([77], ["b001"]), "77"),
        (lambda r: r.evaluate([1000], [5]), "5"),
    ],
)
def test_unknown_labels_are_named(fitted, call, named):
    with pytest.raises(ValueError, match=f"Unknown labels .*: '?{named}"):
        call(fitted)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: Recommender().recommend(), "Call fit"),
        (lambda r: Recommender(score="best"), "conditional"),
        (lambda r: r.recommend(n=0), "n must"),
        (lambda r: r.recommend(n=10**9), "fewer users"),
        (lambda r: r.recommend_for(["b001"], weights=[1, 2]), "2 weights"),
        (lambda r: r.recommend_for(["b001"], weights=[-1]), "negative"),
    ],
)
def test_bad_arguments(fitted, call, message):
    with pytest.raises(ValueError, match=message):
        call(fitted)


def test_tables_fit_as_their_records_do(fitted, table):
    expected = fitted.recommend()
    xr.testing.assert_allclose(Recommender(n_modes=5, tol=1e-10).fit(table).recommend(), expected)
    nameless = Recommender(n_modes=5, tol=1e-10).fit(sparse.csr_array(table.to_numpy())).recommend()
    assert nameless["item"].dims == ("user", "position")
    assert_close(nameless["score"], expected["score"])


def test_a_pool_of_rare_items_is_never_offered(records):
    joint = mp.count(records.reader, records.book, min_count=(0, 6), rare="pool")
    offered = Recommender(n_modes=3).fit(joint).recommend(1100, n=700, include_seen=True)["book"]
    counts = records.book.value_counts()
    assert set(offered.dropna("position").values) == set(counts.index[counts >= 6])


def test_saves_and_loads(fitted, tmp_path):
    fitted.save(tmp_path / "books.nc")
    loaded = mp.load(tmp_path / "books.nc")
    xr.testing.assert_identical(loaded.recommend(), fitted.recommend())
    assert repr(loaded) == repr(fitted)


def test_metrics_equal_scikit_learns(records, table):
    train, test = records[:5000], records[5000:].drop_duplicates()
    model = Recommender(n_modes=5).fit(train.reader, train.book)
    metrics, lists = model.evaluate(test.reader, test.book), model.recommend()["book"]
    xr.testing.assert_identical(metrics, mp.learn.ranking_metrics(lists, test.reader, test.book))
    truth = pd.crosstab(test.reader, test.book).reindex(columns=table.columns, fill_value=0)
    ranks = np.zeros(truth.shape)
    for row, books in zip(ranks, lists.sel(reader=truth.index.values).values, strict=True):
        row[truth.columns.get_indexer(books)] = np.arange(10, 0, -1)
    assert_close(metrics["ndcg"].mean(), ndcg_score(truth, ranks, k=10))
    hits = truth.to_numpy() * ranks
    assert_close(metrics["precision"], (hits > 0).sum(axis=1) / 10)
    assert_close(metrics["recall"], (hits > 0).sum(axis=1) / truth.sum(axis=1))
    assert_close(metrics["reciprocal_rank"], hits.any(axis=1) / (11 - hits.max(axis=1)))
    assert_described(metrics)


@pytest.mark.parametrize(
    ("lists", "message"),
    [([["a", "a"]], "repeats an item"), ([[1, 2]], "same kind")],
)
def test_lists_that_would_score_wrongly_are_refused(lists, message):
    with pytest.raises(ValueError, match=message):
        mp.learn.ranking_metrics(pd.DataFrame(lists, ["u"]), ["u"], ["a"])


def test_any_collection_lists_users(fitted):
    expected = fitted.recommend([1000, 1001])
    for users in (iter([1000, 1001]), {1000: 0, 1001: 0}.keys(), {0: 1000, 1: 1001}.values()):
        xr.testing.assert_identical(fitted.recommend(users), expected)


def test_masks_and_frames_of_records_are_not_misread():
    small = Recommender().fit([1, 1, 2, 2, 3, 3], [0, 1, 0, 2, 1, 3])
    with pytest.raises(TypeError, match="not a mask"):
        small.recommend(1, allow=np.array([False, False, True, True]))
    assert small.recommend(1, deny=small.recommend(1, n=4)["item"])["item"].isnull().all()
    ratings = np.random.default_rng(0).integers(1, 9, (99, 3))
    with pytest.warns(mp.DataWarning, match="If each row is a record"):
        Recommender().fit(pd.DataFrame(ratings, columns=["user", "item", "stars"]))


def test_a_transposed_table_gives_the_same_answers(table, fitted):
    expected = fitted.recommend(n=3)
    for given in (table, table.T, xr.DataArray(table.T), mp.Joint.from_table(table.T)):
        model = Recommender(n_modes=5, tol=1e-10).fit(given, user_dim="reader")
        xr.testing.assert_allclose(model.recommend(n=3), expected)


def test_the_users_of_a_nameless_table_may_be_its_columns(table):
    expected = Recommender().fit(table.to_numpy()).recommend(n=3)
    found = Recommender().fit(sparse.csr_array(table.T), user_dim="y").recommend(n=3)
    xr.testing.assert_allclose(found, expected)


def test_user_dim_must_be_a_dimension_of_a_table(records, table):
    with pytest.raises(ValueError, match="'reader', 'book'; got 'user'"):
        Recommender().fit(table, user_dim="user")
    with pytest.raises(TypeError, match="only be used with a table"):
        Recommender().fit(records.reader, records.book, user_dim="reader")


def test_float_labels_get_a_remedy_that_fit_has():
    with pytest.raises(ValueError, match="make it a categorical") as error:
        Recommender().fit([0.5, 1.5, 0.5], ["a", "b", "b"])
    assert "basis" not in str(error.value)
