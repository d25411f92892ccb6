"""Data sets of continuous measurements."""

import pandas as pd
import xarray as xr

from ._tables import FILES


def airquality() -> xr.Dataset:
    """Return ozone and weather in New York on 153 days of 1973. Some values are missing.

    From Chambers et al. (1983), Graphical Methods for Data Analysis.
    """
    frame = pd.read_csv(FILES / "airquality.csv")
    variables = {name: ("record", column.to_numpy(copy=True)) for name, column in frame.items()}
    source = "Chambers et al. (1983), Graphical Methods for Data Analysis"
    return xr.Dataset(variables, attrs={"source": source})


def life_cycle_savings() -> tuple[xr.DataArray, xr.DataArray]:
    """Return two shares of the population by age, and three of the economy, for 50 countries.

    From Sterling (1977), in Belsley, Kuh and Welsch (1980), Regression Diagnostics.
    """
    source = "Sterling (1977), in Belsley, Kuh and Welsch (1980), Regression Diagnostics"
    return _two_views("life_cycle_savings", ("age", "economy"), source)


def linnerud() -> tuple[xr.DataArray, xr.DataArray]:
    """Return three exercise results, and three measures of the body, for 20 men.

    From Linnerud, in Tenenhaus (1998), La régression PLS, through scikit-learn.
    """
    source = "Linnerud, in Tenenhaus (1998), La régression PLS"
    return _two_views("linnerud", ("exercise", "body"), source)


def _two_views(name: str, dims: tuple[str, str], source: str) -> tuple[xr.DataArray, xr.DataArray]:
    x, y = (
        xr.DataArray(
            pd.read_csv(FILES / f"{name}_{side}.csv", index_col=0).rename_axis(columns=dim),
            attrs={"source": source},
        ).copy()
        for side, dim in zip("xy", dims, strict=True)
    )
    return x, y
