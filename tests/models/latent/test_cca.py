"""The likelihood, predictions and start of Bayesian CCA."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import modalprob as mp
from tests.models.support import as_draws, log_likelihood, some_point, values_at
from tests.support import assert_close, gaussian_samples


@pytest.mark.filterwarnings("ignore:The common information is mostly noise")
@pytest.mark.parametrize(
    ("form", "per_record", "q"),
    [("shrinkage", False, 3), ("anchored", True, 3), ("anchored", False, 1)],
)
def test_cca(form, per_record, q):
    (x, y), k = gaussian_samples(80, 4, q), min(q, 2)
    part = mp.models.cca(x, y, n_modes=k, form=form, per_record=per_record)
    v = values_at(part, point := some_point(part))
    root, mean = part._frame.loadings @ v["raw_root"], np.append(v["x_mean"], v["y_mean"])
    joint, both = root @ root.T, np.hstack([x, y])
    assert_close(
        log_likelihood(part, point), stats.multivariate_normal(mean, joint).logpdf(both).sum(), 1e-8
    )

    draws = as_draws(part, v)
    draw = part.canonical(draws).isel(chain=0, draw=0)
    loadings = np.vstack([draw.x_loadings, draw.y_loadings])
    assert_close(loadings[:4] @ loadings[4:].T, joint[:4, 4:])
    assert_close(
        part.predict(draws, x=x, y=y)[0, 0], (both - mean) @ np.linalg.solve(joint, loadings)
    )
    from_x = (x - mean[:4]) @ np.linalg.solve(joint[:4, :4], loadings[:4])
    assert_close(part.predict(draws, x=x, average=True), from_x)

    start = pm.initial_point.make_initial_point_fn(model=part.model, overrides=part.initvals)(0)
    draw = part.canonical(as_draws(part, values_at(part, start))).isel(chain=0, draw=0)
    common = mp.gaussian.common_information(mp.cca(x, y), n_modes=k)
    assert_close(draw.x_loadings, common.x_loadings)
    assert_close(draw.common_information, common.value)
