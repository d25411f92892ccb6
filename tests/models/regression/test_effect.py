"""The effect's log-density against SciPy, its predictions and its closed form."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import special, stats

import modalprob as mp
from modalprob.models.sampling.results import as_idata
from tests.models.parts import allow_any_tail, built
from tests.models.support import (
    QUICK,
    as_draws,
    elpd,
    log_density,
    made_up_draws,
    some_point,
    values_at,
)
from tests.support import assert_close


def test_effect(modes):
    labels, response = ["dark", "green", "blue", "dark"], [0.3, 1, -1, 0.1]
    with pm.Model():
        part = mp.models.effect(modes, x=labels, residual=True, unseen="zero")
        pm.Normal("response", part.value, observed=response)
    v = values_at(part, point := some_point(part))
    residuals = pd.Series(v["residual_scale"] * v["standard_residual"], ["blue", "dark", "green"])
    modal = (modes.sigma * modes.transform(x=labels, unseen="zero")).values.T @ v["z"]
    mean = modal + residuals[labels].values
    assert_close(v["z"], v["standard_z"] * v["scale"] / np.sqrt(modes.total_inertia))
    normals = np.concatenate([v["standard_z"], v["standard_residual"], response - mean])
    expected = (
        stats.norm.logpdf(normals).sum()
        + stats.halfnorm.logpdf([v["scale"], v["residual_scale"]]).sum()
    )
    assert_close(log_density(part, point), expected)

    draws = as_draws(part, *[v] * 4000)
    assert_close(part.predict(draws, labels)[0, 0], mean)
    assert_close(part.predict(draws, [*labels, None], average=True), [*mean, np.nan])
    new = part.predict(draws, ["light", "light"])
    assert_close(
        part.predict(draws, "light", average=True), (modes.sigma * modes.f[1]).values @ v["z"]
    )
    assert_close(new[..., 0], new[..., 1], atol=0)
    assert new.std() == pytest.approx(v["residual_scale"], rel=0.05)
    with pytest.raises(ValueError, match="Unknown labels of 'eye': 'grey'"):
        part.predict(draws, ["green", "grey"])


@allow_any_tail
class TestEffect:
    def test_new_levels_and_positions_out_of_bounds(self, modes):
        part = mp.models.effect(modes, x=["dark", "blue"], priors={"z": np.array([1.0, 2, 3])})
        part.set_data(["light", "dark", "green", "light"], unseen="zero")
        features = modes.transform(x=["light", "dark", "green", "light"], unseen="zero")
        assert_close(part.value.eval(mode=QUICK), (features * modes.sigma).values @ [1, 2, 3])
        pm.set_data({"effect_levels": np.array([0, -1], "int32")}, part.model)
        with pytest.raises(ValueError, match="must hold positions"):
            part.value.eval(mode=QUICK)
        with pytest.raises(ValueError, match="'light'.*no residual"):
            mp.models.effect(modes, x=["dark", "blue"], residual=True).set_data(["light"])

    @pytest.mark.parametrize("family", ["bernoulli", "poisson"])
    @pytest.mark.filterwarnings("ignore:The chains have not converged")
    def test_the_closed_form_follows_the_likelihood(self, modes, family):
        rng, z = np.random.default_rng(0), np.array([1.5, -2.0])
        levels = rng.choice(4, 20_000)
        predictor = (modes.sigma * modes.f).values.T[levels, :2] @ z - 0.5
        is_binary = family == "bernoulli"
        y = (
            rng.binomial(1, special.expit(predictor))
            if is_binary
            else rng.poisson(np.exp(predictor))
        )

        def build(link):
            with pm.Model():
                part = mp.models.effect(modes, x=modes.f.eye.values[levels], n_modes=2, response=y)
                (pm.Bernoulli if is_binary else pm.Poisson)("y", link(part.value - 0.5), observed=y)
            return part, made_up_draws(part, 4)[0]

        part, draws = build(pm.math.invlogit if is_binary else pm.math.exp)
        assert_close(part.initvals["effect_z"], z, atol=0.2)
        assert mp.models.compare(part, draws).predictive_kl < 1e-3
        with pytest.raises(ValueError, match="another family or link"):
            mp.models.compare(*build(pm.math.invprobit if is_binary else pm.math.log1pexp))

    def test_loo_is_of_the_users_likelihood(self):
        part, draws, _ = built("effect")
        rates = np.exp(1 + part.predict(draws, ["dark", "blue", "light"] * 2))
        logs = rates.copy(data=stats.poisson.logpmf([1, 4, 3, 0, 5, 2], rates)).to_dataset()
        expected = az.loo(as_idata({"posterior": draws, "log_likelihood": logs}), pointwise=True)
        assert_close(elpd(part.loo(draws))[2], elpd(expected)[2])
