"""The association's log-density against SciPy, and its optimum against R."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import modalprob as mp
from tests.models.support import (
    FLAT,
    as_draws,
    log_density,
    log_likelihood,
    maximise,
    rows_multinomial,
    some_point,
    values_at,
)
from tests.support import assert_close, public_table, reference


class TestAssociation:
    @pytest.mark.parametrize("form", ["shrinkage", "anchored"])
    def test_density(self, caith, form):
        part = mp.models.association(caith, form=form)
        v = values_at(part, point := some_point(part))
        prior = sum(stats.norm.logpdf(v[key]).sum() for key in ("x_factors", "y_factors", "level"))
        prior += stats.halfnorm.logpdf(v.get("scale", []), scale=0.3).sum()
        logits = v["raw_x"] @ v["raw_y"].T + v["intercept"]
        assert_close(log_density(part, point), prior + rows_multinomial(caith.values, logits), 1e-8)

    def test_records_keep_their_order(self):
        rng = np.random.default_rng(0)
        x, y = pd.Categorical.from_codes(rng.choice([0, 2, 3], 50), list("abcd")), rng.choice(3, 50)
        part = mp.models.association(x, y, n_modes=1, per_record=True)
        v = values_at(part, point := some_point(part))
        predicted = part.predict(as_draws(part, v), x, average=True).values
        assert_close(log_likelihood(part, point), np.log(predicted[np.arange(50), y]).sum())
        assert_close(part.variables["labels"].get_value(), y)

    @pytest.mark.parametrize("rank", [1, 2])
    @pytest.mark.parametrize("name", ["mental_health", "caith", "hair_eye", "occupational_status"])
    def test_optimum_is_that_of_gnm(self, name, rank):
        r, table = reference("rc", f"{name}_rc{rank}"), public_table(name)
        priors = dict.fromkeys(["x_factors", "y_factors", "level"], FLAT)
        part = mp.models.association(table, n_modes=rank, form="anchored", priors=priors)
        starts = [part.initvals]
        if "local_optimum_deviance" in r:
            rng = np.random.default_rng(0)
            starts += [{k: rng.normal(v) for k, v in starts[0].items()} for _ in range(12)]
        best, optima = maximise(part, starts)
        saturated = rows_multinomial(table.values, np.log(table.values + 1e-300))
        assert_close(2 * (saturated - max(optima)), r["deviance"], atol=1e-6)
        fit = part.canonical(as_draws(part, best)).isel(chain=0, draw=0)
        signs = np.sign(fit.x_scores.values[0])
        assert_close(fit.phi, r["phi"], atol=1e-6)
        assert_close(fit.x_scores * signs, r["row_scores"], atol=1e-6)
        assert_close(fit.y_scores * signs, r["col_scores"], atol=1e-6)
        assert_close(fit.sigma, mp.decompose(r["fitted"], n_modes=rank).sigma, atol=1e-6)

    def test_canonical_draws_ignore_how_the_logits_are_factored(self, caith, modes):
        part = mp.models.association(caith)
        v = values_at(part, part.initvals)
        mix = np.array([[0.3, -2], [1, 0.5]])
        other = v | {"raw_x": v["raw_x"] @ mix, "raw_y": v["raw_y"] @ np.linalg.inv(mix).T}
        for _, draw in part.canonical(as_draws(part, v, other)).isel(chain=0).groupby("draw"):
            assert_close(draw.phi[0], modes.sigma[:2])
            assert_close(draw.x_scores[0], modes.f[:, :2])
            assert_close(draw.y_scores[0], modes.g[:, :2])

    def test_only_clear_modes_are_anchored(self, caith):
        assert "anchored" in repr(mp.models.association(caith, n_modes=2))
        assert "shrinkage" in repr(mp.models.association(caith, n_modes=3))
        assert "shrinkage" in repr(mp.models.association(caith // 20))
