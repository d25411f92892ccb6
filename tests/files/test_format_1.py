"""Files that were saved in format 1 must open for ever. They are never written again."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import modalprob as mp
from tests.support import ROOT, assert_close

FOLDER = ROOT / "tests/data/format_1"
AIR = mp.datasets.airquality()
DARKNESS = pd.DataFrame({"darkness": [1, 0, 2, 4, 3]}, ["blue", "light", "medium", "dark", "green"])
# Each fit with every default that might change spelt out, and new x for it.
FITS = {
    "smooth": (
        lambda: mp.decompose(
            AIR.Temp, AIR.Wind, n_modes=2,
            x_basis=mp.bases.Spline(knots=[80], trim=0), y_basis=mp.bases.Periodic(30, n_knots=4),
        ),
        [50, 77.7, 90],
    ),
    "bins": (
        lambda: mp.decompose(AIR.Temp, AIR.Month, x_basis=mp.bases.Bins(edges=[0, 70, 80, np.inf])),
        [50, 77.7, 90],
    ),
    "side_information": (
        lambda: mp.decompose(mp.datasets.caith(), x_basis=mp.bases.SideInformation(DARKNESS)),
        DARKNESS * 2,
    ),
    "cca": (lambda: mp.cca(*mp.datasets.linnerud(), ridge=(10, 1)), np.eye(3)),
}  # fmt: skip


@pytest.mark.parametrize("name", FITS)
def test_opens_whole(name):
    fit, new = FITS[name]
    expected, loaded = fit(), mp.load(FOLDER / f"{name}.nc")
    for key, array in expected.to_dataset().variables.items():
        if array.dtype.kind == "f":
            assert_close(loaded.to_dataset()[key], array, atol=1e-9)
        else:
            np.testing.assert_array_equal(loaded.to_dataset()[key], array)
    assert_close(loaded.transform(x=new), expected.transform(x=new), atol=1e-9)


PENGUINS = mp.datasets.penguins()[["species", "island", "sex", "bill_length_mm"]]
OF_MANY = {"many": {"supplementary": "sex"}, "pairs": {"method": "pairs"}}


def fit_many(name):
    bases = {"bill_length_mm": mp.bases.Spline(knots=[45], trim=0)}
    return mp.decompose_many(PENGUINS, n_modes=3, bases=bases, missing="drop", **OF_MANY[name])


def fit_recommender():
    tasks = mp.datasets.housetasks()
    options = {"score": "conditional", "taper": True, "regularize": (0, 3)}
    return mp.learn.Recommender(n_modes=2, **options).fit(tasks.where(tasks > 20, 0).T)


@pytest.mark.parametrize("name", OF_MANY)
def test_modes_of_many_open_whole(name):
    expected, loaded = fit_many(name), mp.load(FOLDER / f"{name}.nc")
    pd.testing.assert_frame_equal(loaded.summary(), expected.summary())
    for variable, features in expected.features.items():
        xr.testing.assert_allclose(loaded.features[variable], features)
    xr.testing.assert_allclose(loaded.transform(PENGUINS), expected.transform(PENGUINS))


def test_a_recommender_opens_whole():
    loaded = mp.load(FOLDER / "recommender.nc")
    xr.testing.assert_allclose(loaded.recommend(n=3), fit_recommender().recommend(n=3))
