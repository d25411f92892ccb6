"""The whitened copy of a model has the same posterior, and one close to a standard normal."""

import numpy as np
import pymc as pm
import pytest

import modalprob as mp
from modalprob.models.sampling.curvature import STANDARD, whiten
from modalprob.models.sampling.density import starting_point
from tests.models.support import QUICK, layered_table, survey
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
    whitened = whiten(
        part.model, starting_point(part.model, part.initvals), builder.curved, builder.charts
    )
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
