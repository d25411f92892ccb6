"""The whitened copy of a model has the same posterior, and one close to a standard normal."""

import numpy as np
import pymc as pm
import pytest

import modalprob as mp
from modalprob.models import sampling
from modalprob.models.curvature import STANDARD, whiten
from modalprob.models.draws import as_idata
from tests.models.support import QUICK, layered_table, made_up_draws, survey
from tests.support import assert_close, table_with_spectrum


def hierarchical():
    with pm.Model():
        spread = pm.HalfNormal("spread", initval=0.7)
        return mp.models.softmax(*survey(), priors={"coef": pm.Normal.dist(0, spread)})


def shrinkage():
    table = np.rint(1e6 * table_with_spectrum([0.2, 0.12, 0.06], (5, 6)))
    return mp.models.association(table, n_modes=3, form="shrinkage")


def layers():
    return mp.models.association(layered_table(size=400), by="wave", n_modes=2)


@pytest.mark.sampling  # for its time
@pytest.mark.parametrize("build", [hierarchical, shrinkage, layers])
def test_the_density_changes_by_the_jacobian(build):
    part, rng = build(), np.random.default_rng(0)
    builder = part._builder
    assert bool(builder.charts) == (build is not hierarchical)
    whitened = whiten(part.model, part.initvals, builder.curved, builder.charts)
    original, copy = (model.compile_logp(mode=QUICK) for model in (part.model, whitened.model))

    def flat(standard):
        return np.concatenate([value.ravel() for value in whitened.values(standard).values()])

    def excess(standard, others):
        steps = 1e-4 * np.eye(len(standard))
        jacobian = [(flat(standard + step) - flat(standard - step)) / 2e-4 for step in steps]
        expected = original(whitened.values(standard) | others) + np.linalg.slogdet(jacobian)[1]
        return copy({STANDARD: standard} | others) - expected

    others = [
        {"spread_log__": value} if build is hierarchical else {} for value in (np.log(0.7), 1)
    ]
    points = rng.standard_normal((2, whitened.size))
    assert_close(*map(excess, points, others), atol=1e-5)
    if build is hierarchical:
        assert part.model.rvs_to_initial_values[part.model["spread"]] == 0.7
        drop = copy({STANDARD: 0 * points[0]} | others[0]) - copy({STANDARD: points[0]} | others[0])
        assert drop == pytest.approx(points[0] @ points[0] / 2, rel=0.15)


def test_the_choice_of_sampler_and_its_start(monkeypatch, modes):
    def settings(part, **options):
        return sampling.run(part.model, [part._builder], np.random.default_rng(0), options)

    monkeypatch.setattr(pm, "sample", lambda **options: options)
    monkeypatch.setattr(sampling, "_IS_PYMC_6", True)
    monkeypatch.setattr(sampling, "find_spec", lambda name: True)
    with pm.Model() as model:
        part = mp.models.effect(modes, x=["dark", "blue"])
        pm.Normal("y", pm.Normal("mean") + part.value, observed=[0.0, 1.0])
    found = settings(part)
    assert (found["nuts_sampler"], found["compile_kwargs"]) == (
        "nutpie",
        {"jitter_rvs": {model["mean"]}},
    )
    assert 0 < abs(found["initvals"]["effect_standard_z"]).min() < 0.01
    for options in ({"callback": print}, {"step": object()}, {"initvals": [{}, {}]}):
        assert settings(part, **options)["nuts_sampler"] == "pymc"
    with model:
        pm.Bernoulli("flag", 0.5)
    assert settings(part)["nuts_sampler"] == "pymc"


def test_prior_draws_get_no_verdict(modes):
    part = mp.models.softmax(modes.f, modes.joint)
    prior = pm.sample_prior_predictive(5, model=part.model, compile_kwargs={"mode": QUICK}).prior
    with pytest.raises(ValueError, match="these are from the prior"):
        mp.models.compare(part, prior)
    part = mp.models.softmax(modes.f, modes.joint, observe=False)
    with pytest.raises(ValueError, match="No likelihood depends on 'softmax'"):
        mp.models.compare(part, as_idata({"posterior": made_up_draws(part, 2)[0]}))


def test_a_verdict_names_what_is_far_off(modes):
    part = mp.models.softmax(modes.f, modes.joint)
    draws, _ = made_up_draws(part, 200)
    assert "No parameter is off by more than 0." in mp.models.compare(part, draws).verdict
    draws["softmax_intercept"].loc[{"hair": "red"}] += 0.5
    report = mp.models.compare(part, draws)
    assert report.serves
    assert "Even so, it is far off in intercept: it puts intercept[red] at -2.94" in report.verdict
