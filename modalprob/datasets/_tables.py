"""Published contingency tables."""

from pathlib import Path

import pandas as pd
import xarray as xr

FILES = Path(__file__).with_name("files")


def caith() -> xr.DataArray:
    """Return the eye and hair colours of 5,387 people in Caithness, Scotland (4 × 5).

    From Fisher (1940), Annals of Eugenics 10.
    """
    return _table("caith", "hair", "people", "Fisher (1940), Annals of Eugenics 10")


def hair_eye() -> xr.DataArray:
    """Return the hair and eye colours of 592 students (4 × 4).

    From Snee (1974), The American Statistician 28.
    """
    return _table("hair_eye", "eye", "students", "Snee (1974), The American Statistician 28")


def housetasks() -> xr.DataArray:
    """Return who in a couple does each household task (13 × 4). The dependence is strong.

    From Kroonenberg and Lombardo (1999), Multivariate Behavioral Research 34.
    """
    source = "Kroonenberg and Lombardo (1999), Multivariate Behavioral Research 34"
    return _table("housetasks", "who", "answers", source)


def mental_health() -> xr.DataArray:
    """Return mental impairment by parents' socioeconomic status (6 × 4). The dependence is weak.

    From Srole et al. (1978), Mental Health in the Metropolis.
    """
    source = "Srole et al. (1978), Mental Health in the Metropolis"
    return _table("mental_health", "impairment", "people", source)


def occupational_status() -> xr.DataArray:
    """Return the occupational status of fathers (``origin``) and sons (``destination``) (8 × 8).

    From Goodman (1979), Journal of the American Statistical Association 74.
    """
    table = _table("occupational_status", "destination", "men", "Goodman (1979), JASA 74")
    return table.assign_coords(destination=table["destination"].astype(int))


def mobility() -> xr.DataArray:
    """Return the occupations of fathers and sons in the US, the UK and Japan (3 × 5 × 5).

    They are upper and lower non-manual, upper and lower manual, and farm. From Yamaguchi (1987),
    American Sociological Review 52.
    """
    cells = pd.read_csv(FILES / "mobility_by_country.csv").rename(columns=str.lower)
    dims = ["country", "father", "son"]
    table = cells.set_index(dims)["freq"].to_xarray()
    table = table.sel({dim: cells[dim].unique().tolist() for dim in dims})  # the published order
    source = "Yamaguchi (1987), American Sociological Review 52"
    attrs = {"long_name": "number of men", "units": "1", "source": source}
    return table.rename("mobility").assign_attrs(attrs)


def children(*, supplementary: bool = False) -> xr.DataArray:
    """Return reasons for hesitating to have children, by education (14 × 5).

    From Grangé and Lebart, eds. (1993), Traitements statistiques des enquêtes.

    Parameters
    ----------
    supplementary : bool
        Add four rarer reasons and three age groups, for `Modes.project`. Their corner is NaN.
    """
    source = "Grangé and Lebart, eds. (1993), Traitements statistiques des enquêtes"
    table = _table("children", "group", "answers", source)
    return table if supplementary else table[:14, :5].astype(int)


def _table(name: str, columns: str, counted: str, source: str) -> xr.DataArray:
    frame = pd.read_csv(FILES / f"{name}.csv", index_col=0).rename_axis(columns=columns)
    attrs = {"long_name": f"number of {counted}", "units": "1", "source": source}
    return xr.DataArray(frame, name=name, attrs=attrs).copy()
