"""Files of format 2, as first written, open whole. Never rewrite them."""

from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import modalprob as mp
from tests.support import assert_close

FOLDER = Path(__file__).parent / "format_2"
DAYS = pd.date_range("2020-01-01", periods=200, tz="Europe/Paris", unit="s", name="day").to_series()
TIDE = pd.Series(np.sin(np.arange(200) / 30) + np.cos(np.arange(200) ** 2), DAYS.index, name="tide")
NOLEAP = xr.date_range("0001-02-27", periods=3, calendar="noleap", use_cftime=True)
COUNTS = xr.DataArray([[9, 2], [4, 5], [1, 7]], {"day": NOLEAP, "sky": ["clear", "cloudy"]})


def test_a_spline_of_dates():
    loaded = mp.load(FOLDER / "date_spline.nc")
    expected = mp.decompose(DAYS, TIDE, x_basis="dtype", n_modes=2)
    assert_close(loaded.sigma, expected.sigma)
    assert_close(loaded.transform(x=DAYS), expected.transform(x=DAYS), atol=1e-8)
    assert loaded.f.indexes["day"].equals(expected.f.indexes["day"])


def test_cftime_labels():
    xr.testing.assert_allclose(mp.load(FOLDER / "cftime_labels.nc").f, mp.decompose(COUNTS).f)
