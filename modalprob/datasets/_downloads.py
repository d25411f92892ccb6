"""Data sets that their publishers hand out, fetched once into the user's cache.

Where the variable ``MODALPROB_DATA`` names a folder, they are read from its subfolders instead.
"""

import gzip
import math
import os
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..core.messages import listing
from ..files.storage import PathLike
from ._records import dataset_of

_MNIST_URL = "https://storage.googleapis.com/cvdf-datasets/mnist/"
_MNIST_HASHES = {
    "train-images-idx3-ubyte.gz": "md5:f68b3c2dcbeaaa9fbdd348bbdeb94873",
    "train-labels-idx1-ubyte.gz": "md5:d53e105ee54ea40749a09fcbcd1e9432",
    "t10k-images-idx3-ubyte.gz": "md5:9fb629c4189551a2d022fa330f9573f3",
    "t10k-labels-idx1-ubyte.gz": "md5:ec29112dd5afa0611ce80d1b7f02629c",
}
_MOVIELENS_URL = "https://files.grouplens.org/datasets/movielens/ml-latest-small.zip"
_MOVIELENS_HASH = "sha256:696d65a3dfceac7c45750ad32df2c259311949efec81f0f144fdfb91ebc9e436"
_ERA5_FILE = "era5-2mt-2019-03-uk.grib"
_ERA5_URL = f"https://github.com/pydata/xarray-data/raw/master/{_ERA5_FILE}"
_ERA5_HASH = "md5:eae4f0d198f4f6c16ba950975a217155"
_RATING_TYPES = {"userId": np.int64, "movieId": np.int64, "rating": float, "timestamp": np.int64}


def mnist(*, folder: PathLike | None = None) -> xr.Dataset:
    """Return 70,000 handwritten digits: ``image``, ``digit`` and ``is_test`` over ``sample``.

    By LeCun, Cortes and Burges, from NIST's data. The 60,000 training images come first.

    Parameters
    ----------
    folder : str or path-like, optional
        Where the four ``.gz`` files are. By default that is ``$MODALPROB_DATA/mnist``, or if the
        variable is not set, they are downloaded (12 MB) and checked.
    """
    own = _own_folder(folder, "mnist")
    paths = [
        own / name if own else _fetch("mnist", _MNIST_URL + name, checksum)
        for name, checksum in _MNIST_HASHES.items()
    ]
    images, digits = [_read_idx(p, 3) for p in paths[::2]], [_read_idx(p, 1) for p in paths[1::2]]
    sizes = list(map(len, digits))
    if list(map(len, images)) != sizes:
        raise ValueError(f"{paths[0].parent} has different numbers of images and of labels.")
    variables = {
        "image": (("sample", "row", "column"), np.concatenate(images)),
        "digit": ("sample", np.concatenate(digits)),
        "is_test": ("sample", np.repeat([False, True], sizes)),
    }
    return xr.Dataset(variables, attrs={"source": "MNIST; LeCun, Cortes and Burges (1998)"})


def movielens(*, folder: PathLike | None = None) -> xr.Dataset:
    """Return ratings: ``user``, ``film``, ``genres``, ``rating`` and ``time`` over ``record``.

    A film is its title, with its number added where two share one. From GroupLens; Harper and
    Konstan (2015). Their terms ask for credit, and allow no commercial use without permission.

    The download is the edition of 2018. The figures in the manual and the tutorial are from that
    of October 2016, with 100,004 ratings, so yours will differ somewhat.

    Parameters
    ----------
    folder : str or path-like, optional
        Where ``ratings.csv`` and ``movies.csv`` of any edition are, as published or compressed. By
        default that is ``$MODALPROB_DATA/movielens``, or if the variable is not set,
        ml-latest-small of 2018 is downloaded (1 MB) and checked.
    """
    own = _own_folder(folder, "movielens")
    own = own or _fetch("movielens", _MOVIELENS_URL, _MOVIELENS_HASH, unzip=True)
    ratings = _read_csv(own, "ratings.csv", _RATING_TYPES)
    films = _read_csv(own, "movies.csv", {"movieId": np.int64, "title": str, "genres": str})
    films = films.set_index("movieId")
    if len(unknown := ratings["movieId"][~ratings["movieId"].isin(films.index)]):
        raise ValueError(f"movies.csv lacks the rated films {listing(unknown.unique())}.")
    numbered = films["title"] + " [" + films.index.astype(str) + "]"
    films["title"] = films["title"].mask(films["title"].duplicated(keep=False), numbered)
    rated = films.index.get_indexer(ratings["movieId"])
    columns = {
        "user": ratings["userId"].to_numpy(copy=True),
        "film": films["title"].to_numpy(object)[rated],
        "genres": films["genres"].to_numpy(object)[rated],
        "rating": ratings["rating"].to_numpy(copy=True),
        "time": ratings["timestamp"].to_numpy().astype("datetime64[s]"),
    }
    return dataset_of(columns, "record", "MovieLens; GroupLens, Harper and Konstan (2015)")


def uk_temperature(*, folder: PathLike | None = None) -> xr.DataArray:
    """Return the hourly air temperature over Britain and Ireland in March 2019, in kelvin.

    It is over ``time``, ``latitude`` and ``longitude``. From ERA5: it contains modified Copernicus
    Climate Change Service information.

    Parameters
    ----------
    folder : str or path-like, optional
        Where ``uk_hourly_temperature.nc`` is, with the variable ``t2m``, or else
        ``era5-2mt-2019-03-uk.grib``. By default that is ``$MODALPROB_DATA/climate``, or if the
        variable is not set, the GRIB file is downloaded from xarray's collection of examples and
        checked. Reading GRIB needs the package cfgrib.
    """
    own = _own_folder(folder, "climate")
    if own is None:
        data = _read_grib(None)
    elif (own / _ERA5_FILE).exists() and not (own / "uk_hourly_temperature.nc").exists():
        data = _read_grib(own / _ERA5_FILE)
    else:
        data = xr.load_dataset(own / "uk_hourly_temperature.nc", engine="h5netcdf")
    source = "ERA5; contains modified Copernicus Climate Change Service information"
    temperature = data["t2m"].reset_coords(drop=True).drop_attrs(deep=False)
    return temperature.assign_attrs(long_name="air temperature", units="K", source=source)


def _own_folder(folder: PathLike | None, name: str) -> Path | None:
    if folder is not None:
        return Path(folder).expanduser()
    home = os.environ.get("MODALPROB_DATA")
    return Path(home, name).expanduser() if home else None


def _fetch(loader: str, url: str, checksum: str, *, unzip: bool = False) -> Path:
    import pooch

    processor = pooch.Unzip() if unzip else None
    try:
        found = pooch.retrieve(url, checksum, path=pooch.os_cache("modalprob"), processor=processor)
    except (OSError, ValueError) as error:  # the second, for a wrong checksum
        kind = OSError if isinstance(error, OSError) else ValueError
        raise kind(
            f"Could not download {url} ({error}). Get the data another way"
            f"{', unzip it' if unzip else ''} and pass its folder: "
            f"mp.datasets.{loader}(folder=...)."
        ) from error
    return Path(found[0]).parent if unzip else Path(found)


def _read_grib(path: Path | None) -> xr.Dataset:
    """Read ERA5's file. Without a `path`, download it once cfgrib is known to be there."""
    if find_spec("cfgrib") is None:
        raise ImportError(
            f"Reading {_ERA5_FILE} needs the package cfgrib. Install it, or pass folder= with a "
            "folder that holds uk_hourly_temperature.nc."
        )
    path = path or _fetch("uk_temperature", _ERA5_URL, _ERA5_HASH)
    return xr.load_dataset(path, engine="cfgrib", indexpath="")  # writes no index beside it


def _read_idx(path: Path, n_dims: int) -> np.ndarray:
    content, start = gzip.decompress(path.read_bytes()), 4 + 4 * n_dims
    shape = [int.from_bytes(content[at : at + 4]) for at in range(4, start, 4)]
    if content[:4] != bytes([0, 0, 8, n_dims]) or len(content) != start + math.prod(shape):
        raise ValueError(f"{path} is not a whole IDX file of {n_dims}-dimensional bytes.")
    return np.frombuffer(content, np.uint8, offset=start).reshape(shape)


def _read_csv(folder: Path, name: str, types: dict[str, Any]) -> pd.DataFrame:
    path = min(folder.glob(f"{name}*"), default=folder / name)
    try:
        return pd.read_csv(path, usecols=list(types), dtype=types, na_filter=False)
    except ValueError as error:
        raise ValueError(f"{path} is not as GroupLens publishes it: {error}") from error
