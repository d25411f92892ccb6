"""Data sets with one row for each record."""

import gzip
import re

import numpy as np
import pandas as pd
import xarray as xr

from ..core.arguments import as_integer
from ._tables import FILES

_FIRST_LINES = {
    "Sense and Sensibility": 0,
    "Pride and Prejudice": 12_624,
    "Mansfield Park": 25_654,
    "Emma": 41_003,
    "Northanger Abbey": 57_238,
    "Persuasion": 65_094,
}
_WORD = re.compile(r"[^\W\d_]+(?:'[^\W\d_]+)*")
_AUSTEN = "Jane Austen; Project Gutenberg's text, from Julia Silge's R package janeaustenr"


def penguins() -> xr.Dataset:
    """Return the species, island, sex and measurements of 344 penguins. Some values are missing.

    From Gorman, Williams and Fraser (2014), Palmer Station LTER, through the R package
    palmerpenguins of Horst, Hill and Gorman. CC0.
    """
    source = "Gorman, Williams and Fraser (2014), Palmer Station LTER; R package palmerpenguins"
    return _records("penguins", "penguin", source)


def airquality() -> xr.Dataset:
    """Return ozone and weather in New York on 153 days of 1973. Some values are missing.

    From Chambers et al. (1983), Graphical Methods for Data Analysis.
    """
    source = "Chambers et al. (1983), Graphical Methods for Data Analysis"
    return _records("airquality", "record", source)


def life_cycle_savings() -> tuple[xr.DataArray, xr.DataArray]:
    """Return two shares of the population by age, and three of the economy, for 50 countries.

    From Sterling (1977), in Belsley, Kuh and Welsch (1980), Regression Diagnostics.
    """
    source = "Sterling (1977), in Belsley, Kuh and Welsch (1980), Regression Diagnostics"
    name = "life_cycle_savings"
    return _view(f"{name}_x", "age", source), _view(f"{name}_y", "economy", source)


def linnerud() -> tuple[xr.DataArray, xr.DataArray]:
    """Return three exercise results, and three measures of the body, for 20 men.

    From Linnerud, in Tenenhaus (1998), La régression PLS, through scikit-learn.
    """
    source = "Linnerud, in Tenenhaus (1998), La régression PLS"
    return _view("linnerud_x", "exercise", source), _view("linnerud_y", "body", source)


def austen() -> xr.Dataset:
    """Return Jane Austen's six novels as ``word`` and ``novel`` over ``position``.

    Words are in lower case, without punctuation. The text is in the public domain; it was
    transcribed by Project Gutenberg and collected by Julia Silge in the R package janeaustenr.
    """
    with gzip.open(FILES / "austen.txt.gz", "rt", encoding="utf-8") as file:
        lines = file.readlines()
    starts = list(_FIRST_LINES.values())
    novels = [
        _WORD.findall("".join(lines[start:stop]).lower())
        for start, stop in zip(starts, [*starts[1:], None], strict=True)
    ]
    # One string object for each distinct word, not for each of its uses.
    codes, vocabulary = pd.factorize(np.concatenate([np.array(n, object) for n in novels]))
    titles = np.repeat(np.array(list(_FIRST_LINES), object), list(map(len, novels)))
    return dataset_of({"word": vocabulary[codes], "novel": titles}, "position", _AUSTEN)


def austen_pairs(*, window: int = 3) -> xr.Dataset:
    """Return each ``word`` of `austen` with each ``context`` word near it, over ``pair``.

    Parameters
    ----------
    window : int
        How many words before and after count as near. No pair spans two novels.
    """
    text = austen()
    words, novels = text["word"].values, text["novel"].values
    earlier, later = [], []
    for distance in range(1, as_integer("window", window) + 1):
        same_novel = novels[:-distance] == novels[distance:]
        earlier.append(words[:-distance][same_novel])
        later.append(words[distance:][same_novel])
    word, context = np.concatenate(earlier + later), np.concatenate(later + earlier)
    return dataset_of({"word": word, "context": context}, "pair", _AUSTEN)


def dataset_of(columns: dict[str, np.ndarray], dim: str, source: str) -> xr.Dataset:
    """Gather columns along `dim`. Without fastpath, xarray would copy each record's string."""
    variables = {name: xr.Variable((dim,), v, fastpath=True) for name, v in columns.items()}
    return xr.Dataset(variables, attrs={"source": source})


def _records(name: str, dim: str, source: str) -> xr.Dataset:
    frame = pd.read_csv(FILES / f"{name}.csv")
    return dataset_of({title: frame[title].to_numpy(copy=True) for title in frame}, dim, source)


def _view(name: str, columns: str, source: str) -> xr.DataArray:
    frame = pd.read_csv(FILES / f"{name}.csv", index_col=0).rename_axis(columns=columns)
    return xr.DataArray(frame, attrs={"source": source}).copy()
