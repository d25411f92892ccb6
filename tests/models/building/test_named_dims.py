"""Priors and offsets that carry labels: variables of pymc.dims, and Priors of pymc-extras."""

import warnings

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from scipy import special

import modalprob as mp
from tests.models.posteriors import SHORT
from tests.models.support import QUICK, survey
from tests.support import assert_close

pytestmark = pytest.mark.filterwarnings("ignore:.*(experimental|pymc.dims)")

FRAME, VOTE = survey()
COORDS = {"party": ["right", "left", "none"], "side": ["a", "b"], "person": np.arange(150)}


def build():
    import pymc.dims as pmd

    with pm.Model(coords=COORDS):
        level = pmd.Normal("level", pmd.Data("centre", [0.3, 0.1, 0.2], dims="party"), 0.01)
        effects = pmd.HalfNormal("spread", 0.1) * pmd.Normal("u", dims=("party", "side"))
        offset = effects.isel(side=pmd.Data("index", np.arange(150) % 2, dims="person"))
        return mp.models.softmax(
            FRAME[["age"]], VOTE, priors={"intercept": level}, offset=offset
        ), offset


def test_a_prior_and_an_offset_are_matched_by_label():
    part, offset = build()
    names = (
        part.variables["raw_intercept"],
        part.variables["coef"],
        part.model["u"],
        part.model["spread"],
    )
    raw, coef, u, spread, logits = pm.draw([*names, part.logits], random_seed=0, mode=QUICK)
    assert_close(raw, [0.1, 0.2, 0.3], atol=0.04)
    own = spread * u[[1, 2, 0]].T[np.arange(150) % 2]
    expected = FRAME[["age"]].to_numpy() @ coef + raw + own
    assert_close(special.log_softmax(logits, 1), special.log_softmax(expected, 1), atol=1e-8)
    with part.model, pytest.raises(ValueError, match="neither dimension"):
        mp.models.softmax(FRAME, VOTE.str.upper(), name="other", offset=offset)
    with part.model, pytest.raises(ValueError, match="the features' rows run 149, 148"):
        mp.models.softmax(FRAME[::-1], VOTE[::-1], name="other", offset=offset)


@pytest.mark.sampling
@pytest.mark.usefixtures("on_numpy")
@pytest.mark.filterwarnings("ignore:The (chains|approximation)", "ignore:Estimated shape")
@pytest.mark.parametrize("method", ["sample", "approximate"])
def test_such_a_model_is_fitted_and_checked(method):
    part, offset = build()
    options = (
        SHORT | {"draws": 40, "tune": 40, "nuts_sampler": "pymc"} if method == "sample" else {}
    )
    options |= {"nuts": {"max_treedepth": 4, "early_max_treedepth": 4}} if options else {}
    idata = getattr(part, method)(**options)
    assert_close(idata.posterior["level"].sel(party="right").mean(), 0.3, atol=0.02)
    assert idata.posterior["u"].dims[2:] == ("party", "side")
    assert part.loo(idata).n_data_points == 150
    assert 0 < part.check(idata, replicates=20).p_value <= 1
    assert_close(part.predict(idata, FRAME, offset=offset).sum("vote").max(), 1)


def test_a_labelled_parameter_of_a_prior_is_matched_by_label():
    with warnings.catch_warnings(action="ignore"):  # it imports what other packages deprecate
        from pymc_extras.prior import Prior

    def coef_under(labels):
        prior = Prior(
            "Normal", mu=xr.DataArray([3.0, 1, 2], {"vote": labels}), sigma=1e-4, dims="vote"
        )
        part = mp.models.softmax(FRAME[["age", "member"]], VOTE, priors={"coef": prior})
        return pm.draw(part.variables["raw_coef"], random_seed=0, mode=QUICK)

    assert_close(coef_under(COORDS["party"]), [[1, 2, 3]] * 2, atol=1e-3)
    with pytest.raises(ValueError, match="has the labels 'a', 'b', 'c', but 'coef' has"):
        coef_under(list("abc"))
