"""Partial pooling of a softmax's columns."""

import numpy as np
import pandas as pd
import polars as pl
import pymc as pm
import pytest
from scipy import special, stats

import modalprob as mp
from modalprob.models.sampling.results import as_idata
from tests.models.posteriors import SHORT
from tests.models.support import QUICK, log_density, made_up_draws, some_point, survey, values_at
from tests.support import assert_close

FRAME, VOTE = survey()


@pytest.mark.parametrize("labels", [VOTE, VOTE == "left"], ids=["three", "two"])
@pytest.mark.parametrize("columns", [["age", "region", "member"], ["member", "region"]])
def test_the_density_is_that_of_an_indexed_model(labels, columns):
    part = mp.models.softmax(FRAME[columns], labels, pooled=["region", "member"], per_record=True)
    point, codes = some_point(part), pd.factorize(labels, sort=True)[0]
    point["softmax_region_standard"] *= 10
    values = values_at(part, point)
    logits = values["intercept"] + (
        FRAME[["age"]].to_numpy() @ values["coef"] if "age" in columns else 0
    )
    expected = sum(
        stats.norm.logpdf(values.get(k, []), 0, 2.5).sum() for k in ("level", "whitened_coef")
    )
    for name in "region", "member":
        logits = logits + values[f"{name}_effect"][pd.factorize(FRAME[name], sort=True)[0]]
        expected += stats.halfnorm.logpdf(values[f"{name}_scale"])
        expected += stats.norm.logpdf(values[f"{name}_standard"]).sum()
    expected += special.log_softmax(logits, axis=1)[np.arange(150), codes].sum()
    assert_close(log_density(part, point), expected, atol=1e-6)


def test_the_scale_is_the_sd_of_the_log_odds_in_the_prior_and_for_new_levels():
    part = mp.models.softmax(FRAME, VOTE, pooled="region", priors={"region_scale": 0.7})
    effects = pm.draw(part.variables["region_effect"], 500, random_seed=0, mode=QUICK)
    assert np.diff(effects).std() == pytest.approx(0.7, rel=0.05)

    draws, _ = made_up_draws(part, 300, spread=0)
    new = FRAME.iloc[[0] * 5].assign(region=["west", "east", "east", "centre", None])
    logs = np.log(part.predict(draws, new).values.reshape(600, 5, 3))
    odds = np.diff(logs[:, 1:4] - logs[:, :1])
    assert odds.std() == pytest.approx(0.7, rel=0.05)
    assert_close(odds[:, 0], odds[:, 1])
    assert abs(np.corrcoef(odds[:, 0, 0], odds[:, 2, 0])[0, 1]) < 0.15
    assert np.isnan(logs[:, 4]).all()
    with pytest.raises(ValueError, match="'region': 'east'.* no effect for them"):
        part.set_data(new[:2], VOTE.iloc[[0, 0]])


def test_any_container_and_codes_with_gaps_give_the_same_model():
    codes = FRAME.assign(region=pd.factorize(FRAME.region, sort=True)[0] * 10)
    first = mp.models.softmax(codes[1:], VOTE[1:], pooled=["region"])
    gappy = codes.assign(region=codes.region.where(codes.index > 0))
    for frame in gappy, gappy.to_xarray(), pl.from_pandas(gappy):
        part = mp.models.softmax(frame, VOTE.to_numpy(), pooled=["region"])
        assert_close(log_density(part, some_point(part)), log_density(first, some_point(first)))
        assert part.predict(made_up_draws(part, 1, spread=1)[0], codes[:3]).std("chain").min() > 0


def test_a_level_in_another_type_is_not_silently_new():
    frame = FRAME.assign(region=np.arange(150) % 5)
    part = mp.models.softmax(frame, VOTE, pooled=["region"])
    with pytest.warns(mp.DataWarning, match="'region' has '0', '1', where the fit had 0, 1"):
        part.predict(made_up_draws(part, 1)[0], frame[:2].astype({"region": str}))


@pytest.mark.parametrize("name", ["row", "record", "feature", "vote", "g", "site/id"])
def test_a_column_may_have_any_name(name):
    frame = FRAME.rename(columns={"region": name})
    part = mp.models.softmax(frame, VOTE, pooled=[name], per_record=name != "row")
    draws = as_idata({"posterior": made_up_draws(part, 1)[0]})
    assert part.canonical(draws)[f"{name.replace('/', '_')}_effect"].shape == (2, 1, 3, 3)
    assert part.predict(draws, frame).shape == (2, 1, 150, 3)


def test_thousands_of_levels_are_no_columns():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=6000), "site": np.arange(6000) // 2})
    with mp.set_options(max_dense_bytes=1e6):
        part = mp.models.softmax(frame, rng.random(6000) < 0.5, pooled=["site"])
    assert part.variables["features"].get_value().shape == (6000, 1)


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (FRAME, {"pooled": ["age"]}, "'age' is a quantity"),
        (FRAME.assign(day=pd.date_range("2020", periods=150)), {"pooled": ["day"]}, "a quantity"),
        (FRAME.round(), {"pooled": ["age"]}, "'age' may be a quantity"),
        (FRAME, {"pooled": ["state"]}, "pooled has 'state', but features has"),
        (FRAME, {"pooled": ["region"], "bases": {"region": "bins"}}, "and have a basis"),
        (FRAME.assign(region="one"), {"pooled": ["region"]}, "nothing to pool"),
        (FRAME[["age"]].to_numpy(), {"pooled": [0]}, "needs the features in a DataFrame"),
    ],
)
def test_bad_columns_leave_the_model_as_it_was(frame, options, message):
    with pm.Model() as model, pytest.raises((ValueError, TypeError), match=message):
        mp.models.softmax(frame, VOTE, **options)
    assert not model.named_vars


def test_the_closed_form_does_not_answer_for_it():
    part = mp.models.softmax(FRAME, VOTE, pooled=["region"])
    with pytest.raises(ValueError, match="does not include pooled="):
        mp.models.compare(part, made_up_draws(part, 2)[0])


@pytest.mark.sampling
def test_compiled_nuts_agrees_with_the_approximation_and_does_not_diverge():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=600), "site": rng.integers(20, size=600)})
    y = rng.random(600) < special.expit(frame.x + rng.normal(0, 0.7, 20)[frame.site])
    part = mp.models.softmax(frame, y, pooled=["site"])
    idata = part.sample(**SHORT | {"draws": 2500, "tune": 700})
    assert idata.sample_stats["diverging"].sum() == 0
    exact, found, each = (
        part.canonical(idata),
        part.canonical(part.approximate(draws=3000)),
        ("chain", "draw"),
    )
    for name, values in exact.items():
        assert (abs(found[name].mean(each) - values.mean(each)) < 0.25 * values.std(each)).all()
        assert abs(found[name].std(each) / values.std(each) - 1).max() < 0.1
