"""What is compiled is kept, and never outlives what it was compiled for."""

import cloudpickle
import numpy as np
import pymc as pm
import pytest

import modalprob as mp
from tests.models.support import survey
from tests.support import assert_close

pytestmark = [pytest.mark.sampling, pytest.mark.filterwarnings("ignore:The chains of")]

BRIEF = {"draws": 20, "tune": 60, "chains": 2, "cores": 1, "progressbar": False}
BRIEF["nuts"] = {"max_treedepth": 3}
every_sampler = pytest.mark.parametrize(
    "sampler",
    [
        "pymc",
        pytest.param(
            "nutpie",
            marks=[
                pytest.mark.compiled,
                pytest.mark.skipif(pm.__version__.startswith("5."), reason="it ignores starts"),
            ],
        ),
    ],
)


def compiled(part, sampler):
    whitened = part.model.modalprob_compiled["whitened"][1]
    return whitened.model.modalprob_compiled[sampler][1]


@every_sampler
@pytest.mark.usefixtures("on_numpy")
def test_other_records_reuse_the_sampler_and_give_the_draws_of_a_new_one(sampler):
    frame, vote = survey()
    with pm.Model() as model:
        spread = pm.Data("spread", 1.0)
        priors = {"region_scale": pm.HalfNormal.dist(spread)}
        part = mp.models.softmax(frame, vote, pooled=["region"], priors=priors)
    first, kept = part.sample(**BRIEF, nuts_sampler=sampler), compiled(part, sampler)
    coef = first.posterior["softmax_coef"].values
    assert_close(part.sample(**BRIEF, nuts_sampler=sampler).posterior["softmax_coef"], coef)
    assert not np.allclose(coef[0], coef[1])

    part.set_data(frame[:60], vote[:60])
    pm.set_data({"spread": 0.05}, model)
    reused = part.sample(**BRIEF, nuts_sampler=sampler)
    assert compiled(part, sampler) is kept
    assert reused.observed_data["softmax_observed"].shape == (60,)
    scales = [idata.posterior["softmax_region_scale"].median() for idata in (reused, first)]
    assert scales[0] < 0.15 < scales[1]
    assert not cloudpickle.loads(cloudpickle.dumps(model)).modalprob_compiled
    model.modalprob_compiled.clear()
    anew = part.sample(**BRIEF, nuts_sampler=sampler)
    assert_close(reused.posterior["softmax_coef"], anew.posterior["softmax_coef"], atol=1e-6)


@pytest.mark.usefixtures("on_numpy")
def test_a_new_variable_or_shape_is_compiled_anew():
    frame, vote = survey()
    part = mp.models.softmax(frame, vote)
    part.sample(**BRIEF, nuts_sampler="pymc")
    with part.model:
        pm.Deterministic("logits", part.logits)
    assert part.sample(**BRIEF, nuts_sampler="pymc").posterior["logits"].shape[2] == 150
    part.set_data(frame[:60], vote[:60])
    assert part.sample(**BRIEF, nuts_sampler="pymc").posterior["logits"].shape[2] == 60
    assert "logits" not in part.sample(**BRIEF, nuts_sampler="pymc", var_names=[]).posterior
