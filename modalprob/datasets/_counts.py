"""Tables whose rows are samples, each with a frame of what is known of those rows."""

import pandas as pd

from ._tables import FILES


def varespec() -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the percent cover of 44 plants and lichens in 24 reindeer pastures, and their soil.

    From Väre, Ohtonen and Oksanen (1995), Journal of Vegetation Science 6.
    """
    source = "Väre, Ohtonen and Oksanen (1995), Journal of Vegetation Science 6"
    return _read("varespec.csv", "varechem.csv", ("site", "species"), source)


def dune() -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the cover classes of 30 plants in 20 dune meadows, and their soil and management.

    From Jongman, ter Braak and van Tongeren (1987), Data Analysis in Community and Landscape
    Ecology. ``A1`` is the thickness of the top soil, and the other columns are categoricals.
    """
    source = "Jongman, ter Braak and van Tongeren (1987)"
    cover, meadows = _read("dune.csv", "dune_env.csv", ("site", "species"), source)
    return cover, meadows.astype(dict.fromkeys(meadows.columns.drop("A1"), "category"))


def pbmc() -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the counts of 765 genes in 700 blood cells, and a frame with each cell's ``type``.

    From 10x Genomics and Zheng et al. (2017), Nature Communications 8, who gave the types.
    """
    source = "10x Genomics; Zheng et al. (2017), Nature Communications 8"
    counts, cells = _read("pbmc.csv.gz", "pbmc_types.csv", ("cell", "gene"), source)
    return counts, cells.astype("category")


def _read(
    table: str, rows: str, dims: tuple[str, str], source: str
) -> tuple[pd.DataFrame, pd.DataFrame]:
    counts, known = (pd.read_csv(FILES / name, index_col=0) for name in (table, rows))
    counts, known = counts.rename_axis(index=dims[0], columns=dims[1]), known.rename_axis(dims[0])
    counts.attrs["source"] = known.attrs["source"] = source
    return counts.copy(), known  # the copy holds the columns in one block
