"""The softmax's log-density against SciPy, and its optimum against R."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import modalprob as mp
from tests.models.support import (
    FLAT,
    as_draws,
    labelled_points,
    log_density,
    log_likelihood,
    maximise,
    rows_multinomial,
    some_point,
    values_at,
)
from tests.support import assert_close, reference


class TestSoftmax:
    def test_counts_and_the_default_prior(self, modes, caith):
        part = mp.models.softmax(modes.f[:, :2], caith)
        v = values_at(part, point := some_point(part))
        likelihood = rows_multinomial(
            caith.values, modes.f.values[:, :2] @ v["coef"] + v["intercept"]
        )
        # These features are white and centred, so the prior is on their own weights.
        rows = np.vstack([v["coef"], v["intercept"] - np.log(modes.py.values)])
        zero_sum = stats.multivariate_normal(cov=2.5**2 * (np.eye(5) - 0.2), allow_singular=True)
        prior = zero_sum.logpdf(rows - rows.mean(axis=1, keepdims=True)).sum()
        assert_close(log_density(part, point), likelihood + prior, atol=1e-8)
        assert_close(rows @ modes.py.values, 0)

    @pytest.mark.parametrize("form", ["records", "weights", "effective"])
    def test_records(self, form):
        s, y = labelled_points()
        w = np.ones(60) if form == "records" else np.linspace(0.5, 2, 60)
        options = {"records": {}, "weights": {"n": 40}, "effective": {"n": "effective"}}[form]
        part = mp.models.softmax(s, y, weights=w if options else None, **options)
        v = values_at(part, point := some_point(part))
        each = special.log_softmax(s @ v["coef"] + v["intercept"], axis=1)[np.arange(60), y]
        n = 40 if form == "weights" else w.sum() ** 2 / (w @ w)
        assert_close(log_likelihood(part, point), n * np.average(each, weights=w))

    def test_repeated_rows_cost_no_more_than_their_table(self, modes, caith):
        cells = caith.to_series().reset_index(name="n")
        records = cells.loc[cells.index.repeat(cells.n)].reset_index()
        for part in (
            mp.models.softmax(modes.transform(x=records.eye), records.hair),
            mp.models.softmax(modes.transform(x=cells.eye), cells.hair, weights=cells.n),
        ):
            assert_close(part.variables["counts"].get_value(), caith.sortby("hair"))

    def test_starts_at_the_closed_form(self):
        s, y = labelled_points()
        for priors in (None, {"coef": FLAT, "intercept": FLAT}):
            part = mp.models.softmax(s, y, priors=priors)
            v, fit = values_at(part, part.initvals), mp.local.softmax(s, y)
            assert_close(v["coef"], fit.coef)
            assert_close(v["intercept"], fit.intercept)

    @pytest.mark.filterwarnings("ignore:The classes are separable")
    @pytest.mark.parametrize(
        "case",
        [
            "species_one_feature",
            "species_two_features",
            "species_four_features_decay",
            "sex_four_features",
        ],
    )
    def test_optimum_is_that_of_multinom(self, case):
        r = reference("multinom", case)
        data = mp.datasets.penguins().to_dataframe()
        s = (data[r["features"]] - r["feature_center"]) / r["feature_scale"]

        def decaying(shape):
            def prior(name, dims):
                free = pm.Normal(f"{name}_free", sigma=(2 * r["decay"]) ** -0.5, shape=(*shape, 2))
                return pt.concatenate([np.zeros((*shape, 1)), free], axis=-1)

            return prior if r["decay"] else FLAT

        priors = {"coef": decaying([s.shape[1]]), "intercept": decaying([])}
        part = mp.models.softmax(s, data[r["target"]], priors=priors, per_record=True)
        best, _ = maximise(part, [some_point(part)])
        weights = np.vstack([best["intercept"], best["coef"]]).T
        assert_close(weights[1:] - weights[0], r["coefficients"], atol=1e-6)
        predicted = part.predict(as_draws(part, best), s.iloc[r["rows_used"]], average=True)
        assert_close(predicted, np.reshape(r["probabilities"], predicted.shape), atol=1e-6)
