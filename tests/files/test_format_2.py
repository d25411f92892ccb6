"""Files of format 2, as first written, open whole. Never rewrite them."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import modalprob as mp
from tests.support import ROOT, assert_close

FOLDER = ROOT / "tests/data/format_2"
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


def later_fits():
    """The fits with controls, layers or surveys, and what to transform with each."""
    steps = np.arange(120)
    data = pd.DataFrame({"a": steps % 3, "b": steps**2 % 7 % 4, "wave": steps // 60})
    data["c"], data["z"] = (data.a + data.b + steps // 50) // 2, np.cos(steps**2)
    controls = {"given": data[["z", "wave"]].astype({"wave": str})}
    survey = {"bases": {"c": "ordinal"}, "passive": {"b": [2]}, "missing": "passive", "tol": 1e-10}
    x, y = data[["a", "b"]], data[["c"]]
    return {
        "partial_modes": (mp.decompose(data.a, data.c, **controls), {"x": data.a} | controls),
        "partial_cca": (mp.cca(x, y, **controls), {"x": x} | controls),
        "layers": (mp.decompose(data.a, data.c, by=data.wave), {"y": data.c}),
        "survey": (mp.decompose_many(data[list("abc")], **survey), {"data": data}),
    }


@pytest.mark.filterwarnings("ignore::modalprob.DataWarning")
def test_controls_layers_and_surveys():
    for name, (expected, new) in later_fits().items():
        loaded = mp.load(FOLDER / f"{name}.nc")
        assert_close(loaded.transform(**new), expected.transform(**new), atol=1e-7)
        pd.testing.assert_frame_equal(loaded.summary(), expected.summary(), atol=1e-7)
