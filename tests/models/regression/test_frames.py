"""softmax on a raw frame, with an offset, and with priors of every kind."""

import numpy as np
import pandas as pd
import polars as pl
import pymc as pm
import pytest
import xarray as xr
from scipy import special

import modalprob as mp
from modalprob.models.sampling.draws import Draws
from tests.models.support import QUICK, log_likelihood, made_up_draws, survey, values_at
from tests.support import assert_close

FRAME, VOTE = survey()
CODES = pd.factorize(VOTE, sort=True)[0]


def test_labels_are_dummies_in_any_container():
    dummies = pd.get_dummies(FRAME, prefix_sep="[").rename(columns=lambda c: c + "]" * ("[" in c))
    part = mp.models.softmax(FRAME, VOTE)
    draws, _ = made_up_draws(part, 2)
    names = part.model.coords["feature"]
    assert names == ("age", "region[north]", "region[south]", "region[west]", "member")
    closed = mp.local.softmax(dummies[list(names)], VOTE)
    assert_close(values_at(part, part.initvals)["coef"], closed.coef)
    logits = dummies[list(names)].to_numpy(float) @ draws.softmax_coef.values
    expected = special.softmax(logits + draws.softmax_intercept.values[:, :, None], axis=-1)
    other = FRAME.iloc[:, ::-1].assign(
        region=pd.Categorical(FRAME.region, ["west", "x", "south", "north"])
    )
    for frame in (other, pl.DataFrame(FRAME.to_dict("list")), FRAME.to_xarray()):
        assert_close(part.predict(draws, frame), expected)
    assert_close(part.predict(draws, FRAME.iloc[7].to_dict()), expected[:, :, 7:8])
    assert part.predict(draws, FRAME[:2].assign(region=["west", None]))[..., 1, :].isnull().all()
    for refuse in (part.set_data, lambda frame: part.predict(draws, frame)):
        with pytest.raises(ValueError, match="Unknown labels of 'region': 'east'"):
            refuse(FRAME.assign(region="east"))
        with pytest.raises(ValueError, match="lacks 'age'"):
            refuse(FRAME.drop(columns="age"))


def test_splines_and_dates():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"x": rng.uniform(-1, 1, 3000), "day": pd.date_range("2020", periods=3000)}
    )
    chance = 0.5 + 0.2 * np.cos(3 * frame.x) + 0.2 * (np.arange(3000) / 3000 - 0.5)
    part = mp.models.softmax(
        frame, rng.random(3000) < chance, bases={"x": mp.bases.Spline(n_knots=2)}
    )
    predicted = part.predict(made_up_draws(part, 1, spread=0)[0], frame[::30], average=True)
    assert np.sqrt(np.mean((predicted.values[:, 1] - chance[::30]) ** 2)) < 0.03


def test_a_level_or_column_with_no_rows_keeps_its_prior():
    frame = FRAME.assign(
        region=pd.Categorical(FRAME.region, ["east", "north", "south", "west"]), z=0
    )
    part = mp.models.softmax(frame, VOTE, prior_scale=0.5)
    coef = pm.draw(part.variables["coef"], 2000, random_seed=0, mode=QUICK)
    # A difference of two classes has twice the variance. Three levels that sum to 0 keep 2/3 of it.
    spread = np.std(coef[..., 0] - coef[..., 1], axis=0) / np.sqrt(2)
    assert_close(spread[[1, 2, 6]], [0.5, 0.5 * np.sqrt(2 / 3), 0.5], rtol=0.06)
    with pytest.raises(ValueError, match="prior_scale sets a default prior"):
        mp.models.softmax(FRAME, VOTE, prior_scale=1, priors={"coef": 0})


def test_do_and_observe_reach_the_likelihood():
    part = mp.models.softmax(FRAME[["age"]], VOTE)
    coef, intercept = np.array([[0.02, 0, -0.01]]), np.array([-1.0, 0, 1])
    model = pm.do(part.model, {"softmax_coef": coef, "softmax_intercept": intercept})
    model = pm.observe(model, {"softmax_observed": np.zeros(150, int)})
    expected = special.log_softmax(FRAME[["age"]].values @ coef + intercept, axis=1)[:, 0].sum()
    assert_close(model.compile_logp(model.observed_RVs, mode=QUICK)(part.initvals), expected)


class TestOffset:
    STATE = np.arange(150) % 4

    @pytest.mark.parametrize("per_record", [False, True])
    def test_it_follows_its_records_past_a_gap(self, per_record):
        frame = FRAME.assign(age=FRAME.age.where(FRAME.index != 3))
        with pm.Model(coords={"state": range(4), "vote": ["left", "none", "right"]}):
            u = pm.Normal("u", dims=("state", "vote"))
            part = mp.models.softmax(frame, VOTE, offset=u[self.STATE], per_record=per_record)
        draws, points = made_up_draws(part, 2, spread=0.5)
        term = draws.u.isel(state=xr.DataArray(self.STATE), vote=[2, 0, 1])
        without = np.log(part.predict(draws, frame, offset=0).values)
        expected = special.softmax(without + draws.u.values[:, :, self.STATE], axis=-1)
        for offset in (term, u[self.STATE]):
            assert_close(part.predict(draws, frame, offset=offset), expected)
        each = np.delete(np.log(expected[0, 0, np.arange(150), CODES]), 3)
        assert_close(log_likelihood(part, points[0]), each.sum())
        found = Draws(draws, part._builder)
        logs = part._pointwise(found, part._builder.records, False).log_likelihood
        assert_close(logs(slice(None))[0], each)
        with pytest.raises(TypeError, match="has an offset"):
            part.predict(draws, frame)
        with pytest.raises(ValueError, match="does not include offset"):
            mp.models.compare(part, draws)
        with pytest.raises(ValueError, match="fixed for the old records"):
            part.set_data(FRAME)

    def test_bad_offsets_leave_the_model_alone(self):
        with pm.Model(coords={"party": ["right", "none", "left"]}) as model:
            u = pm.Normal("u", dims="party")
            with pytest.raises(ValueError, match="'party' runs 'right'"):
                mp.models.softmax(FRAME, VOTE, offset=u * np.ones((150, 1)))
            with pytest.raises(ValueError, match=r"must have the shape \(150, 3\)"):
                mp.models.softmax(FRAME, VOTE, offset=np.ones(150))
        assert list(model.named_vars) == ["u"]

    def test_without_a_likelihood_there_is_a_row_for_each_record(self):
        frame, shift = FRAME[["region"]], np.linspace(-1, 1, 150)
        part = mp.models.softmax(frame, VOTE == "left", observe=False, offset=shift)
        assert not [*part.model.observed_RVs, *part.model.potentials]
        with part.model:
            pm.Categorical("mine", logit_p=part.logits, observed=VOTE == "left")
        draws, points = made_up_draws(part, 20)
        chances = part.predict(draws, frame, offset=shift).values[0, 0]
        each = np.log(chances[np.arange(150), (VOTE == "left").astype(int)])
        assert_close(log_likelihood(part, points[0]), each.sum())
        assert part.check(draws).summary().query("family == 'single columns'").observed.sum() == 150
        with pytest.raises(ValueError, match="1 record would be left out"):
            mp.models.softmax(frame, VOTE.where(VOTE.index > 0), observe=False)


class TestPriorObjects:
    def test_anything_with_create_variable(self):
        class Prior:
            dims = ("vote", "feature")

            def create_variable(self, name):
                return pm.Normal(name, np.arange(3.0)[:, None], 1e-9, dims=self.dims)

        with pm.Model(coords={"feature": ["taken"]}):
            part = mp.models.softmax(FRAME, VOTE, priors={"coef": Prior()})
            with pytest.raises(ValueError, match="has the dims 'feature'"):
                mp.models.softmax(FRAME, VOTE, name="other", priors={"intercept": Prior()})
        assert_close(part.variables["raw_coef"].eval(mode=QUICK), [[0, 1, 2]] * 5, atol=1e-6)

    @pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
    def test_pymc_extras(self):
        from pymc_extras.prior import Prior  # here, so that the filters cover its import

        spread = Prior("HalfNormal", dims="feature")
        priors = {"coef": Prior("Normal", sigma=spread, dims=("feature", "vote"))}
        priors["intercept"] = Prior("ZeroSumNormal")
        with pm.Model(coords={"feature": ["taken"]}) as model:
            part = mp.models.softmax(FRAME, VOTE, priors=priors)
        assert model.named_vars_to_dims["softmax_raw_coef_sigma"] == ("softmax_feature",)
        assert list(part.initvals) == ["softmax_raw_coef", "softmax_raw_intercept"]
        assert_close(part.initvals["softmax_raw_intercept"].sum(), 0)
        assert spread.dims == ("feature",)
