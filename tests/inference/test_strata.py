"""Strata that have one group, and groups that gaps leave empty."""

from functools import partial

import numpy as np
import pytest
import xarray as xr

import modalprob as mp
from tests.methods.fits import DATA, KINDS, allow_doubts, strengths
from tests.support import assert_close

VOTERS = mp.datasets.anes96()
GROUPS = np.arange(len(VOTERS)) // 16
# The last five of the 59 groups have a stratum each.
SURVEY = {
    "weights": 1 + np.sqrt(VOTERS.TVnews),
    "groups": GROUPS,
    "strata": np.where(GROUPS < 54, GROUPS // 3, GROUPS),
}
PAIRS = {"groups": DATA.school, "strata": DATA.school // 2}
TOOLS = {
    "bootstrap": partial(mp.bootstrap, draws=20),
    "rank_test": partial(mp.rank_test, draws=39),
    "cross_validate": partial(mp.uncertainty.cross_validate, n_folds=2),
}


@pytest.mark.parametrize(
    ("lonely", "expected"),
    [
        # From svychisq of R's survey 4.5, with survey.lonely.psu
        ("adjust", [7.364411301538, 1.939386337786, 69.8179081603, 0.001396820497281]),
        ("certainty", [8.019017770277, 1.860258756716, 66.96931524177, 0.0009939815881108]),
    ],
)
def test_the_remedies_are_those_of_r(lonely, expected):
    test = mp.independence_test(VOTERS.DoleLR > 5, VOTERS.educ.clip(3, 5), lonely=lonely, **SURVEY)
    assert_close(
        [test.F, test.df_numerator, test.df_denominator, test.p_value], expected, rtol=1e-9
    )


@allow_doubts
@pytest.mark.parametrize("tool", [*TOOLS.values(), mp.independence_test, mp.Layers.change_test])
def test_the_error_names_the_remedies_and_each_tool_takes_them(tool):
    layers = mp.decompose(VOTERS.vote, VOTERS.selfLR > 4, by=VOTERS.age > 40)
    with pytest.raises(ValueError, match="strata 54, 55.* only 1 group.*'adjust'.*'certainty'"):
        tool(layers, **SURVEY)
    for lonely in "adjust", "certainty":
        assert np.isfinite(tool(layers, **SURVEY, lonely=lonely).to_dataarray()).all()
    with pytest.raises(ValueError, match="lonely must be one of"):
        tool(layers, **SURVEY, lonely="ignore")


@allow_doubts
@pytest.mark.parametrize("kind", ["table", "splines", "many"])
def test_groups_that_are_certain_add_no_variance_and_adjusted_ones_add_theirs(kind):
    fit, strata = KINDS[kind](DATA), DATA.school.clip(19)  # half of the schools are alone
    free, adjusted, certain = (
        strengths(mp.bootstrap(fit, groups=DATA.school, draws=500, **design)).std("draw")[0, 0]
        for design in [{}, *({"strata": strata, "lonely": k} for k in ("adjust", "certainty"))]
    )
    assert_close(adjusted, free, rtol=0.15)
    assert 0.4 < certain / free < 0.85  # about the root of a half


def test_one_group_in_every_stratum_has_no_remedy():
    with pytest.raises(ValueError, match="Each stratum has only 1 group"):
        mp.rank_test(DATA.a, DATA.b, groups=DATA.school, strata=DATA.school, lonely="adjust")


@allow_doubts
@pytest.mark.parametrize("tool", TOOLS)
@pytest.mark.parametrize("kind", ["table", "splines", "many", "control"])
def test_a_group_without_a_complete_record_is_one_of_weight_zero(kind, tool):
    is_kept = ~DATA.school.isin([0, 17, 39])
    gaps = DATA.assign(a=DATA.a.astype("Int64").where(is_kept), u=DATA.u.where(is_kept))
    found, expected = (
        TOOLS[tool](fit, **PAIRS)
        for fit in (KINDS[kind](gaps), KINDS[kind](DATA, weights=1.0 * is_kept))
    )
    xr.testing.assert_allclose(found, expected, atol=1e-6)


@allow_doubts
@pytest.mark.parametrize("kind", ["table", "splines", "many"])
def test_a_fit_keeps_its_weights_when_data_only_names_the_design(kind):
    fit = KINDS[kind](DATA, weights=DATA.survey)
    found = mp.bootstrap(fit, data=DATA, strata="region", draws=10)
    xr.testing.assert_allclose(found, mp.bootstrap(fit, strata=DATA.region, draws=10))
    by_label, given = (
        mp.bootstrap(fit, data=DATA[::-1], weights=weights, draws=10)
        for weights in (None, "survey")
    )
    xr.testing.assert_allclose(by_label, given)
    with pytest.raises(ValueError, match="pass weights= too"):
        mp.bootstrap(fit, data=DATA[::-1].reset_index(drop=True), draws=10)
