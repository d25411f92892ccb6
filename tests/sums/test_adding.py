"""Joints add by the names of their variables."""

import pandas as pd
import pytest
import xarray as xr

import modalprob as mp


@pytest.mark.parametrize("names", [("town", "way"), ("town", "mode"), ("f", "g")])
def test_a_joint_of_the_same_variables_the_other_way_round(names):
    x, y = (pd.Series(list(v), name=n) for v, n in zip(("aabbc", "uvuuv"), names, strict=True))
    joint = mp.count(x, y)
    xr.testing.assert_equal((joint + mp.count(y, x)).counts(), 2 * joint.counts())
