import gzip
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pooch
import pytest
import xarray as xr

import modalprob as mp
from modalprob.datasets import _downloads
from tests.support import shared

DOWNLOADED = {"mnist", "movielens", "uk_temperature"}


@pytest.mark.parametrize("name", sorted(set(mp.datasets.__all__) - DOWNLOADED))
def test_every_data_set_credits_its_source(name):
    data = getattr(mp.datasets, name)()
    for part in data if isinstance(data, tuple) else [data]:
        assert len(part.attrs["source"]) > 10


def test_the_survey_loses_no_answer_to_its_categories_or_to_pandas():
    survey = mp.datasets.gss()
    assert survey.isna().sum().loc[lambda gaps: gaps > 0].to_dict() == {"age": 76, "tvhours": 10146}
    assert (survey["relig"] == "None").sum() == 3523
    lowest = survey["rincome"].cat.categories[1:12].str.extract(r"(\d+)")[0].astype(int)
    assert lowest.is_monotonic_increasing


def test_mobility_keeps_its_published_order():
    table = mp.datasets.mobility()
    assert table["country"].values.tolist() == ["US", "UK", "Japan"]
    assert table["father"].values.tolist() == ["UpNM", "LoNM", "UpM", "LoM", "Farm"]
    assert table.sel(country="US", father="UpNM").values[:2].tolist() == [1275, 364]


def test_austen_pairs_stay_within_a_novel():
    text = mp.datasets.austen()
    titles = text.to_dataframe().groupby("novel", sort=False).word.first()
    assert titles.tolist() == ["sense", "pride", "mansfield", "emma", "northanger", "persuasion"]
    pairs = mp.datasets.austen_pairs(window=2)
    assert pairs.sizes["pair"] == 2 * (2 * text.sizes["position"] - 6 * 3)
    counts = pairs.modal.count("word", "context").to_sparse()
    assert (counts != counts.T).nnz == 0


def test_mnist_has_its_published_counts():
    digits = mp.datasets.mnist(folder=shared("data/mnist"))
    assert digits["image"].shape == (70_000, 28, 28)
    test = digits["digit"][digits["is_test"]]
    assert np.bincount(test).tolist() == [980, 1135, 1032, 1010, 982, 892, 958, 1028, 974, 1009]
    assert test[:5].values.tolist() == [7, 2, 1, 0, 4]


def test_a_truncated_mnist_is_refused(tmp_path):
    header = bytes([0, 0, 8, 3]) + np.array([5, 28, 28], ">u4").tobytes()
    (tmp_path / "train-images-idx3-ubyte.gz").write_bytes(gzip.compress(header + bytes(784)))
    with pytest.raises(ValueError, match="train-images.* is not a whole"):
        mp.datasets.mnist(folder=tmp_path)


def test_movielens_keeps_films_with_one_title_apart():
    ratings = mp.datasets.movielens(folder=shared("data/movielens"))
    assert ratings.sizes == {"record": 100_004}
    assert mp.count(ratings["user"], ratings["film"]).shape == (671, 9066)


FILMS = 'movieId,title,genres\n1,"Amélie, or not",Comedy|Romance\n2,NA,Drama\n'
RATINGS = "userId,movieId,rating,timestamp\n7,2,4.5,0\n7,1,3.0,86400\n"


def test_movielens_is_fetched_once_and_checked(tmp_path, monkeypatch):
    archive, requests = tmp_path / "served.zip", []
    with zipfile.ZipFile(archive, "w") as zipped:
        zipped.writestr("ml/movies.csv", FILMS)
        zipped.writestr("ml/ratings.csv", RATINGS)

    def download(url, target, *_):
        requests.append(url)
        shutil.copy(archive, target)

    monkeypatch.delenv("MODALPROB_DATA", raising=False)
    monkeypatch.setattr("pooch.core.choose_downloader", lambda *_, **__: download)
    monkeypatch.setattr("pooch.os_cache", lambda _: tmp_path / "cache")
    with pytest.raises(ValueError, match="does not match the known hash"):
        mp.datasets.movielens()
    monkeypatch.setattr(_downloads, "_MOVIELENS_HASH", pooch.file_hash(archive))
    for _ in range(2):
        ratings = mp.datasets.movielens()
        assert ratings["film"].values.tolist() == ["NA", "Amélie, or not"]
        assert ratings["time"][1] == np.datetime64("1970-01-02")
    assert len(requests) == 2


@pytest.mark.parametrize(
    ("ratings", "message"),
    [(RATINGS + "8,3,1.0,0\n", "lacks the rated films 3"), (RATINGS + "8,1,,0\n", "ratings.csv")],
)
def test_a_damaged_movielens_is_refused(tmp_path, ratings, message):
    (tmp_path / "movies.csv").write_text(FILMS, "utf-8")
    (tmp_path / "ratings.csv").write_text(ratings)
    with pytest.raises(ValueError, match=message):
        mp.datasets.movielens(folder=tmp_path)


def test_a_named_folder_replaces_every_download(monkeypatch):
    monkeypatch.setenv("MODALPROB_DATA", str(shared("data")))
    assert mp.datasets.uk_temperature().shape == (744, 33, 49)
    assert mp.datasets.movielens().sizes["record"] == 100_004
    assert mp.datasets.mnist().sizes["sample"] == 70_000


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Put a function in place of the network, and pretend that cfgrib is installed."""
    monkeypatch.delenv("MODALPROB_DATA", raising=False)
    monkeypatch.setattr("pooch.os_cache", lambda _: tmp_path / "cache")
    monkeypatch.setattr(_downloads, "find_spec", lambda _: True)
    return lambda get: monkeypatch.setattr("pooch.core.choose_downloader", lambda *_, **__: get)


def write_grib(url, target, *_):
    Path(target).write_bytes(b"GRIB")


def be_offline(*_):
    raise ConnectionError("no route")


@pytest.mark.parametrize("name", sorted(DOWNLOADED))
@pytest.mark.parametrize(
    ("download", "error", "cause"),
    [(be_offline, OSError, "no route"), (write_grib, ValueError, "does not match the known hash")],
)
def test_a_failed_download_says_how_to_pass_a_folder(name, download, error, cause, serve):
    serve(download)
    with pytest.raises(error, match=rf"(?s)download https:.*{cause}.*{name}\(folder="):
        getattr(mp.datasets, name)()


@pytest.mark.parametrize("is_downloaded", [True, False])
def test_temperatures_lose_the_extra_coordinates_of_grib(
    is_downloaded, serve, tmp_path, monkeypatch
):
    served = xr.Dataset({"t2m": ("time", [280.0], {"GRIB_paramId": 167})}, {"time": [0], "step": 0})
    write_grib(None, own := tmp_path / "era5-2mt-2019-03-uk.grib")
    serve(write_grib if is_downloaded else be_offline)
    monkeypatch.setattr(_downloads, "_ERA5_HASH", pooch.file_hash(own))
    monkeypatch.setattr("xarray.load_dataset", lambda path, **_: path.read_bytes() and served)
    temperature = mp.datasets.uk_temperature(folder=None if is_downloaded else tmp_path)
    assert list(temperature.coords) == ["time"]
    assert set(temperature.attrs) == {"long_name", "units", "source"}


def test_temperatures_are_not_downloaded_without_their_reader(serve, monkeypatch):
    serve(be_offline)
    monkeypatch.setattr(_downloads, "find_spec", lambda _: None)
    with pytest.raises(ImportError, match="needs the package cfgrib.*folder="):
        mp.datasets.uk_temperature()
