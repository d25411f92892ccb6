"""Every form of prior, and the priors that are refused."""

from functools import partial

import numpy as np
import pymc as pm
import pytest
import xarray as xr

import modalprob as mp
from tests.models.support import log_density, some_point
from tests.support import assert_close


def test_every_form_of_prior(modes, caith):
    with pm.Model() as model:
        spread = pm.HalfNormal("spread")
        mine = pm.Normal("mine", shape=5)
        for name, prior in {
            "a": pm.StudentT.dist(3),
            "b": pm.Normal.dist(0, spread),
            "c": partial(pm.Laplace, mu=0, b=1),
            "d": mine,
            "e": 0.0,
            "f": pm.HalfNormal.dist(),
            "g": pm.ZeroSumNormal.dist(shape=5),
        }.items():
            part = mp.models.softmax(modes.f, caith, name=name, priors={"intercept": prior})
            assert model.named_vars_to_dims[f"{name}_raw_intercept"] == ("hair",)
            assert (f"{name}_raw_intercept" in part.initvals) == (name not in "de")
        with pytest.raises(ValueError, match=r"'coef' must have the shape \(3, 5\)"):
            mp.models.softmax(modes.f, caith, priors={"coef": pm.Normal.dist(np.zeros(4))})
    assert np.isfinite(log_density(part, some_point(part)))
    assert not [name for name in model.named_vars if name.startswith("softmax")]


def test_what_makes_no_distribution_is_refused(adapters, modes):
    for prior in (0.5, pm.HalfNormal.dist(0.3)):
        with pytest.raises(ValueError, match=r"largest that gives a distribution is 0\.42"):
            adapters["attributes"](priors={"epsilon": prior})
    with pytest.raises(ValueError, match="must be proper"):
        adapters["attributes"](priors={"epsilon": pm.HalfFlat.dist()})
    assert adapters["attributes"](priors={"epsilon": pm.Uniform.dist(0, 0.4)}).initvals
    with pytest.raises(ValueError, match=r"only a ν from 0 to 0\.16"):
        adapters["common_information"](priors={"nu": 0.5})
    with pytest.raises(ValueError, match="sum to 1"):
        adapters["gaussian_mixture"](priors={"weights": pm.Beta.dist(1, 1)})
    with pytest.raises(ValueError, match="too strong for W to exist"):
        mp.models.common_information(modes, x=[["blue", "dark"]])


def test_labelled_priors_are_matched_by_label(modes, caith):
    table = xr.DataArray(np.arange(15.0).reshape(3, 5), (modes.f["mode"], caith.hair))
    with pm.Model(coords={"colour": caith.hair.values[::-1], "other": list("abcde")}):
        variable = pm.Data("mine", table[0, ::-1].values, dims="colour")
        for i, (prior, expected) in enumerate(
            [
                (table.T[::-1], table),
                (table.to_pandas().iloc[::-1, ::-1], table),
                (table[::-1, 0].to_series(), table[:, :1].values + np.zeros(5)),
                (variable, table[:1].values + np.zeros((3, 1))),
            ]
        ):
            part = mp.models.softmax(modes.f, caith, name=f"m{i}", priors={"coef": prior})
            assert_close(part.variables["raw_coef"].eval(mode="FAST_COMPILE"), expected)
        with pytest.raises(ValueError, match="has the labels 'a', 'b'.*the data has 'fair'"):
            mp.models.softmax(modes.f, caith, priors={"intercept": pm.Normal("b", dims="other")})


def test_impossible_scales_and_covariances_are_refused(adapters):
    for prior in (1.0, pm.HalfNormal.dist()):
        with pytest.raises(ValueError, match="positive definite"):
            adapters["gaussian_mixture"](priors={"covariance": prior})
    with pytest.raises(ValueError, match="'scale' must be positive"):
        adapters["effect"](priors={"scale": -1.0})
    assert adapters["effect"](priors={"scale": pm.HalfFlat.dist()}).initvals
    assert adapters["gaussian_mixture"](priors={"covariance": np.eye(2)}).initvals
