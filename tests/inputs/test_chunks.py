"""Whatever Dask holds must give what the same data gives in memory."""

import subprocess
import sys

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from dask.callbacks import Callback

import modalprob as mp
from modalprob.core.options import n_threads
from modalprob.inputs.chunks import Chunks, sum_delayed
from tests.support import assert_close, gaussian_samples, sparse_records


@pytest.fixture(scope="module")
def frame():
    """Sorted, so that chunks have different labels; and with a stretch that is all missing."""
    x, y = sparse_records(4_000, (60, 40))
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"user": x, "film": [f"film {code}" for code in y]}).sort_values("user")
    frame = frame.assign(
        kind=pd.Categorical(
            np.array(["z", "m", "a"])[(frame.user + (rng.random(len(x)) < 0.2)) % 3],
            ["z", "m", "none", "a"],
        ),
        age=frame.user % 6 + rng.normal(size=len(x)),
        stars=frame.user % 4 + 1.0 * (rng.random(len(x)) < 0.3),
        weight=rng.exponential(size=len(x)) * (frame.user != 7),
    ).reset_index(drop=True)
    frame.loc[1000:1900, "film"] = None
    frame.loc[::37, ["age", "stars"]] = np.nan
    frame.loc[:700, "age"] = frame["age"].round()
    return frame


@pytest.fixture(params=["DataFrame", "Dataset"])
def both(request, frame):
    if request.param == "DataFrame":
        return frame, dd.from_pandas(frame, 9)
    dataset = xr.Dataset({name: ("record", frame[name].to_numpy()) for name in frame})
    return dataset, dataset.chunk(record=450)


def assert_same_modes(actual, expected, atol=1e-9):
    xr.testing.assert_allclose(actual.to_dataset(), expected.to_dataset(), atol=atol, rtol=0)
    assert_close(actual.total_inertia, expected.total_inertia)
    assert actual._fit.sample.n_missing == expected._fit.sample.n_missing


def no_computing():
    def refuse(*_, **__):
        raise AssertionError("Something was computed.")

    return dask.config.set(scheduler=refuse)


@pytest.mark.parametrize(
    ("x", "y", "options"),
    [
        ("user", "film", {}),
        ("film", "kind", {"missing": "category"}),
        ("stars", "user", {"missing": "category"}),
        ("user", "film", {"weights": "weight", "min_count": 40}),
        ("user", "film", {"min_count": 40, "rare": "pool"}),
        ("age", "film", {"x_basis": "bins", "weights": "weight"}),
    ],
)
def test_counts(both, engine, x, y, options):
    def counted(data):
        weights = data["weight"] if "weights" in options else None
        return mp.count(data[x], data[y], **options | {"weights": weights})

    expected, actual = map(counted, both)
    xr.testing.assert_allclose(actual.counts(), expected.counts(), rtol=1e-12)
    assert (actual.n_records, actual.n_missing) == (expected.n_records, expected.n_missing)
    assert_close(actual.sum_squared_weights, expected.sum_squared_weights)


@pytest.mark.parametrize(
    ("x", "y", "options"),
    [
        ("user", "film", {}),
        ("stars", "user", {"missing": "category"}),
        ("age", "user", {}),
        ("age", "film", {"min_count": 50}),
        ("age", "stars", {"y_basis": mp.bases.Spline(n_knots=1)}),
    ],
)
def test_modes(both, x, y, options):
    expected, actual = (mp.decompose(d[x], d[y], n_modes=2, **options) for d in both)
    assert_same_modes(actual, expected)


@pytest.mark.parametrize("solver", ["direct", "krylov", "ace"])
@pytest.mark.parametrize("names", [("user", "film"), ("film", "user")])
def test_a_partitioned_table(frame, solver, names):
    options = {
        "n_modes": 3,
        "regularize": (1, 2),
        "min_count": (0, 35),
        "rare": "pool",
        "tol": 1e-9,
    }
    expected, actual = (
        mp.decompose(*(d[n] for n in names), weights=d.weight, solver=solver, **options, **extra)
        for d, extra in ((frame, {}), (dd.from_pandas(frame, 5), {"partitions": 3}))
    )
    assert actual.joint is None
    assert_same_modes(actual, expected, atol=1e-6)


@pytest.mark.parametrize("options", [{"supplementary": ["film", "age"]}, {"method": "pairs"}])
def test_many_variables(both, options):
    expected, actual = (mp.decompose_many(d, n_modes=4, weights="weight", **options) for d in both)
    pd.testing.assert_frame_equal(actual.summary(), expected.summary())
    for name, features in expected.features.items():
        xr.testing.assert_allclose(actual.features[name], features, atol=1e-8)
    with no_computing():
        lazy = actual.transform(both[1], unseen="nan")
    assert_close(lazy.compute(), expected.transform(both[0], unseen="nan"), atol=1e-8)


@pytest.mark.parametrize("name", ["film", "age"])
def test_transform_stays_lazy(both, name):
    modes = mp.decompose(both[0][name], both[0]["kind"])
    expected = modes.transform(x=both[0][name], scaling="principal")
    with no_computing():
        lazy = modes.transform(x=both[1][name], scaling="principal")
    if isinstance(lazy, xr.DataArray):
        xr.testing.assert_identical(lazy.compute(), expected)
    else:
        pd.testing.assert_frame_equal(lazy.compute(), expected.to_pandas().rename_axis(None))


def test_text_in_chunks_is_not_computed_to_find_its_type():
    penguins = mp.datasets.penguins()[["species", "island"]].astype(object)
    modes, many = mp.decompose(penguins.species, penguins.island), mp.decompose_many(penguins)
    lazy = penguins.chunk(100)
    with no_computing():
        features, scores = modes.transform(x=lazy.species), many.transform(lazy)
        Chunks({"x": lazy.species, "y": lazy.island})
    xr.testing.assert_identical(features.compute(), modes.transform(x=penguins.species))
    xr.testing.assert_identical(scores.compute(), many.transform(penguins))


def test_lazy_scores_have_the_dimensions_of_those_in_memory():
    rng = np.random.default_rng(0)
    season, cover = rng.integers(4, size=30), rng.integers(3, size=(8, 30))
    fields = xr.Dataset({"season": ("time", season), "cover": (("at", "time"), cover + season)})
    modes = mp.decompose_many(fields, n_modes=2)
    lazy = modes.transform(fields.chunk(time=7))
    xr.testing.assert_identical(lazy.compute(), modes.transform(fields))


def test_fields_broadcast_whatever_their_chunks():
    rng = np.random.default_rng(0)
    season = xr.DataArray(rng.integers(4, size=30), {"time": np.arange(30)}, name="season")
    cover = (season + xr.DataArray(rng.integers(3, size=(8, 30)), dims=("at", "time"))).T.rename(
        "c"
    )
    weights = xr.DataArray(rng.random(8), dims="at")
    lazy = mp.count(cover.T.chunk(at=3, time=7), season.chunk(time=11), weights=weights)
    xr.testing.assert_allclose(lazy.counts(), mp.count(cover, season, weights=weights).counts())
    with pytest.warns(mp.DataWarning, match="matrices"):
        plain = mp.count(da.from_array(cover.values, 4), cover.values % 2)
    flat = cover.values.ravel()
    xr.testing.assert_equal(plain.counts(), mp.count(flat, flat % 2).counts())


def test_empty_partitions_and_a_shuffle(frame):
    frame = frame.astype({"film": "string[pyarrow]"})  # as Dask would, on pandas 2
    lazy = dd.from_pandas(frame, 9)
    lazy, kept = lazy[lazy.user > 30].shuffle("film"), frame[frame.user > 30]
    xr.testing.assert_equal(
        mp.count(lazy.user, lazy.film).counts(), mp.count(kept.user, kept.film).counts()
    )


def test_knots_of_very_many_values_are_close_to_the_exact_ones():
    rng = np.random.default_rng(0)
    x = np.sort(rng.normal(size=400_000))
    y = x**2 + rng.normal(size=len(x))
    assert_close(mp.decompose(da.from_array(x, 80_000), y).sigma, mp.decompose(x, y).sigma, 1e-4)


def test_outliers_are_found_across_chunks():
    x, y = np.random.default_rng(0).normal(size=(2, 500))
    x[321] = y[321] = 1e3
    with pytest.warns(mp.DegenerateModesWarning, match="such as 1000"):
        mp.decompose(da.from_array(x, 40), y, x_basis="linear", y_basis="linear")


@pytest.mark.parametrize("store", ["parquet", "zarr", "netcdf"])
@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_files(frame, tmp_path, store):
    path, columns = tmp_path / "records", frame[["user", "stars"]]
    if store == "parquet":
        dd.from_pandas(columns, 4).to_parquet(path)
        lazy = dd.read_parquet(path)
    else:
        options = {"engine": "h5netcdf"} if store == "netcdf" else {}
        getattr(columns.to_xarray(), f"to_{store}")(path, **options)
        lazy = xr.open_dataset(path, engine=store.replace("netcdf", "h5netcdf")).chunk(index=900)
    assert_same_modes(mp.decompose(lazy.user, lazy.stars), mp.decompose(frame.user, frame.stars))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: mp.count(d.user, d.film, missing="raise"), r"In partition \d: 'film' has"),
        (lambda d: mp.count(d.user, d.film.compute()[1:]), "equal lengths"),
        (lambda d: mp.count(d.user, d[d.user > 3].film), "equal lengths"),
        (lambda d: mp.count(d.user, d.film, weights=d.weight * 0), "weight zero"),
        (lambda d: mp.count(d.user.where(d.user < 0), d.film), "each of the 4,000 records"),
        (lambda d: mp.count(*[d[d.user < 0].user] * 2), "every chunk is empty"),
        (lambda d: mp.count(d.user.values, d.stars.values), "compute_chunk_sizes"),
        (lambda d: mp.decompose(d.user * 1.0, d.film), "60 different whole numbers"),
        (lambda d: mp.decompose(d.user, d.film, partitions=2, min_count=3), "rare='pool'"),
        (lambda d: mp.decompose(d.user, d.age, partitions=2), "categorical or binned"),
        (lambda d: mp.decompose([1, 2], [1, 2], partitions=2), "that Dask holds"),
    ],
)
def test_bad_input(frame, call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(dd.from_pandas(frame, 9))


def test_tasks_take_one_core_each():
    with mp.set_options(threads=5):
        assert sum_delayed(Chunks({"x": da.ones(9, chunks=2)}).map(lambda _: n_threads()), max) == 1
        assert n_threads() == 5


@pytest.mark.parametrize("n", [400, 12])
@pytest.mark.filterwarnings("ignore::modalprob.DegenerateModesWarning")
def test_cca_of_fields(n):
    x, y = gaussian_samples(n, 12, 3)
    x = xr.DataArray(
        x.reshape(n, 3, 4) + 1e6, {"time": range(n), "lat": [5, 6, 7], "lon": range(4)}
    )
    y = xr.DataArray(y, {"time": range(n), "index": list("abc")}).to_dataset("index")
    x[:, 0, 1] = x[: n // 4, 2, 2] = np.nan  # land, and a gap that fills whole chunks
    lazy_x, lazy_y = x.T.chunk(time=n // 8, lat=2).T, y.chunk(time=n // 3)
    expected, actual = mp.cca(x, y, ridge=1), mp.cca(lazy_x, lazy_y, ridge=1)
    xr.testing.assert_allclose(actual.to_dataset(), expected.to_dataset(), atol=1e-8)
    for side, data, lazy in (("x", x, lazy_x), ("y", y, lazy_y)):
        with no_computing():
            features = actual.transform(**{side: lazy})
        xr.testing.assert_allclose(
            features.compute(), expected.transform(**{side: data}), atol=1e-7
        )


@pytest.mark.parametrize("kind", ["frame", "array"])
def test_cca_of_tables(kind):
    x, y = gaussian_samples(300, 4, 3)
    if kind == "frame":
        whole = pd.DataFrame(np.hstack([x, y]), columns=list("abcdefg"))
        lazy = dd.from_pandas(whole, 7)
        (x, y), pair = ((d[list("abcd")], d[list("efg")]) for d in (whole, lazy))
    else:
        pair = da.from_array(x, (70, 4)), da.from_array(y, (50, 3))
    expected, actual = mp.cca(x, y), mp.cca(*pair)
    xr.testing.assert_allclose(actual.to_dataset(), expected.to_dataset())
    assert_close(actual.transform(x=pair[0]).compute(), expected.transform(x=x))


def test_a_program_that_has_not_imported_distributed_keeps_its_settings():
    program = """
import dask, dask.dataframe as dd, modalprob as mp
frame = dd.from_pandas(mp.datasets.penguins().to_pandas(), 2)
mp.decompose(frame.species, frame.island, partitions=2)
import distributed
assert dask.config.get("distributed.comm.timeouts.connect")
"""
    subprocess.run([sys.executable, "-c", program], check=True)


SIZES = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["a", "b"])
TABLE = mp.datasets.caith().to_pandas().sort_index()


@pytest.mark.parametrize(
    ("data", "job"),
    [
        (SIZES[["b", "a"]], lambda d: mp.cca(SIZES, SIZES.a**3).predict(x=d)),
        (SIZES[["b", "a"]], lambda d: mp.learn.quantize(SIZES, radius=1).transform(d)),
        (SIZES, lambda d: mp.local.softmax(d, (d.a + d.b**2 > 1).rename("c")).coef),
        (SIZES, mp.maximal_correlation),
        (SIZES, lambda d: mp.maximal_correlation(d.a, d.b)),
        (TABLE, lambda d: mp.decompose(d).f),
        (TABLE[TABLE.columns[::-1]], lambda d: mp.decompose(TABLE).project(x=d)),
        (SIZES > 0, lambda d: mp.uncertainty.cross_validate(d.a, d.b).h_score),
    ],
)
def test_frames_that_are_loaded_whole_keep_their_labels(data, job):
    with dask.config.set({"dataframe.convert-string": False}):
        xr.testing.assert_allclose(job(dd.from_pandas(data, 2)), job(data))


def test_what_is_in_memory_beside_a_chunked_array():
    field = xr.DataArray(np.arange(24).reshape(6, 4) % 3, {"s": [1, 2, 3, 4]}, ("t", "s"))
    expected, actual = (mp.count(a, a.s).counts() for a in (field, field.chunk(t=3)))
    xr.testing.assert_equal(actual, expected)
    y = np.array([0, 1, 1, 0])
    for x in (
        [1, "a", 1, 2],
        np.ma.masked_equal([1, 2, 9, 2], 9),
        pd.Series([1, None, 2, 2], dtype="Int64"),
        pd.Series(pd.Categorical(list("abab"), list("ba"))),
    ):
        expected, actual = (mp.count(x, own).counts() for own in (y, da.from_array(y, 2)))
        assert repr(actual.x.values.tolist()) == repr(expected.indexes["x"].tolist())
        assert_close(actual, expected)


@pytest.mark.parametrize("steps", [[1, None, 1, 2, 2, 2], [None, None, None, 1, 1, 1]])
def test_long_identifiers_beside_a_missing_label(steps):
    frame = pd.DataFrame({"x": pd.array(steps, "Int64") + 2**60, "y": [0, 1] * 3})
    both = frame, dd.from_pandas(frame, 2)
    expected, actual = (mp.count(d.x, d.y, missing="category").counts() for d in both)
    assert_close(actual, expected)
    assert actual.x[0].item() == 2**60 + 1


def test_tasks_grow_about_as_files_and_partitions_do():
    def count_tasks(n_files, n_partitions):
        x, y = np.random.default_rng(0).integers([[200], [3]], size=(2, 400 * n_files))
        tasks, lazy = [], [da.from_array(values, 400) for values in (x, y)]
        with Callback(pretask=lambda key, *_: tasks.append(key)):
            modes = mp.decompose(*lazy, partitions=n_partitions, n_modes=1)
        assert_close(modes.sigma, mp.decompose(x, y, n_modes=1).sigma)
        return len(tasks)

    assert count_tasks(60, 50) <= 15 * count_tasks(6, 5)
