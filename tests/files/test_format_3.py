"""Files of format 3, as first written, open whole. Never rewrite them."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import modalprob as mp
from tests.support import ROOT, assert_close

FOLDER = ROOT / "tests/data/format_3"
PLANTS, MEADOWS = mp.datasets.dune()
SIDE = mp.bases.SideInformation(MEADOWS[["A1", "Use"]])
WETNESS = MEADOWS.Moisture.astype(float)
# The options of each fit, and those of them that new rows need.
FITS = {
    "levels": ({"x_basis": SIDE}, {}),
    "partial": ({"x_basis": SIDE, "given_basis": "linear"}, {"given": WETNESS}),
    "batches": (
        {"regularize": 0.5},
        {"given": MEADOWS[["A1", "Use"]], "batch": MEADOWS.Management},
    ),
}


def fit(name):
    return mp.decompose(PLANTS, n_modes=2, **FITS[name][0], **FITS[name][1])


def assert_same(loaded, expected, held):
    assert_close(loaded.project(x=PLANTS, **held), expected.project(x=PLANTS, **held))
    assert_close(loaded.inertia_parts, expected.inertia_parts)
    for variable in None, "site", "species":
        pd.testing.assert_frame_equal(loaded.summary(variable), expected.summary(variable))


@pytest.mark.parametrize("name", FITS)
def test_the_first_files_open(name):
    loaded, expected = mp.load(FOLDER / f"{name}.nc"), fit(name)
    assert_same(loaded, expected, FITS[name][1])
    assert_close(*(mp.uncertainty.noise_floor(own, groups="site") for own in (loaded, expected)))
    if name != "batches":
        assert_close(loaded.arrows, expected.arrows)
        assert_close(loaded.transform(x=MEADOWS.assign(Moisture=WETNESS)), expected.f)


def test_the_first_file_with_rough_modes_opens():
    loaded = mp.load(FOLDER / "rough.nc")
    exact = mp.decompose(loaded.joint, n_modes=8, solver="direct")
    assert loaded.rough.values.tolist() == [False] * 2 + [True] * 6
    assert_close(loaded.sigma[:2], exact.sigma[:2])
    assert_close(loaded.sigma, exact.sigma, atol=loaded.joint.total**-0.5 / 2)


@pytest.mark.parametrize("name", FITS)
def test_new_kinds_of_fit_have_this_format_and_need_no_table(name, tmp_path):
    fit(name).save(path := tmp_path / "modes.nc", joint=False)
    with xr.open_datatree(path, engine="h5netcdf") as tree:
        assert tree.attrs["modalprob_format"] == 3
    assert_same(mp.load(path), fit(name), FITS[name][1])


@pytest.mark.parametrize("joint", [True, False])
def test_an_earlier_file_of_side_information_finds_its_shares_if_it_has_its_table(joint, tmp_path):
    from modalprob.files import storage

    modes = mp.decompose(PLANTS, x_basis=mp.bases.SideInformation(MEADOWS.A1))
    modes.save(path := tmp_path / "modes.nc", joint=joint)
    kind, groups = storage.read(path)
    assert groups[""].attrs["modalprob_format"] == 1
    del groups["whole"]
    storage.write(path, kind, groups)
    loaded, known = mp.load(path), 1 if joint else np.nan
    assert_close(loaded.summary().table_share, known * modes.summary().table_share)
    assert_close(loaded.squared_correlations("y"), known * modes.squared_correlations("y"))
