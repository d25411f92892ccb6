"""The Gaussian mixture's likelihood against SciPy, its start and its labels."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import special, stats

import modalprob as mp
from tests.models.support import as_draws, labelled_points, log_likelihood, some_point, values_at
from tests.support import assert_close


class TestGaussianMixture:
    @pytest.mark.parametrize("per_record", [False, True])
    @pytest.mark.parametrize(("n_known", "n_features"), [(60, 2), (25, 2), (0, 2), (25, 1)])
    def test_likelihood(self, n_known, n_features, per_record):
        s, y = labelled_points()
        s = s[:, :n_features]
        labels = np.where(np.arange(60) < n_known, y, np.nan) if n_known else None
        part = mp.models.gaussian_mixture(s, labels, n_classes=3, per_record=per_record)
        v = values_at(part, point := some_point(part))
        weights, means = (v[key if n_known else f"raw_{key}"] for key in ("weights", "means"))
        each = np.transpose(
            [stats.multivariate_normal(m, v["covariance"]).logpdf(s) for m in means]
        )
        each += np.log(weights)
        expected = (
            each[np.arange(n_known), y[:n_known]].sum() + special.logsumexp(each[n_known:], 1).sum()
        )
        assert_close(log_likelihood(part, point), expected, atol=1e-8)
        predicted = part.predict(as_draws(part, v), s, average=True).values
        assert_close(np.sort(predicted), np.sort(special.softmax(each, axis=1)))

    def test_starts_at_the_closed_form(self):
        s, y = labelled_points()
        part = mp.models.gaussian_mixture(s, y)
        point = pm.initial_point.make_initial_point_fn(model=part.model, overrides=part.initvals)(0)
        v, fit = values_at(part, point), mp.local.gaussian_mixture(s, y)
        assert_close(v["means"], fit.means)
        assert_close(v["covariance"], fit.covariance)

    def test_only_classes_without_labels_are_relabelled(self):
        s, y = labelled_points(600)
        labels = pd.Categorical(np.where((y == 1) & (np.arange(600) < 90), "b", None), list("abc"))
        part = mp.models.gaussian_mixture(s, labels)
        v = values_at(part, some_point(part))
        swapped = v | {key: v[key][[2, 1, 0]] for key in ("raw_means", "raw_weights")}
        draws = part.canonical(as_draws(part, v, swapped)).isel(chain=0)
        assert_close(draws.coef[0], draws.coef[1])
        assert_close(draws.means[1], [[9, 3], [12, 1], [10, 0]], atol=0.5)
