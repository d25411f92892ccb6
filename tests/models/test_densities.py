"""Log-densities against SciPy, and optima against R."""

import itertools

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import modalprob as mp
from tests.models.support import (
    as_draws,
    log_density,
    log_likelihood,
    maximise,
    some_point,
    values_at,
)
from tests.support import assert_close, gaussian_samples, public_table, reference, weakened

FLAT = pm.Flat.dist()


def labelled_points(n=60, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.choice(3, n)
    return np.array([[10, 0], [12, 1], [9, 3.0]])[y] + rng.standard_normal((n, 2)), y


def rows_multinomial(counts, logits):
    p = special.softmax(logits, axis=1)
    return stats.multinomial.logpmf(counts, counts.sum(axis=1), p).sum()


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


class TestHiddenStates:
    @staticmethod
    def mixture(counts, prior, probabilities):
        n = counts.sum(axis=1)
        each = np.transpose([stats.multinomial.logpmf(counts, n, p) for p in probabilities])
        return special.logsumexp(each, b=prior, axis=1).sum(), special.softmax(
            each + np.log(prior), 1
        )

    @staticmethod
    def counts(data, modes, observed):
        indexes = {"eye": modes.f.indexes["eye"], "hair": modes.g.indexes["hair"]}
        codes = [indexes[name].get_indexer(data[name].values.ravel()) for name in observed]
        shape = [len(indexes[name]) for name in observed]
        cells = np.ravel_multi_index(codes, shape).reshape(data.eye.shape)
        return np.array([np.bincount(row, minlength=np.prod(shape)) for row in cells])

    @pytest.mark.parametrize("of", ["u", "v", "uv"])
    def test_attributes(self, modes, of):
        data = mp.local.attributes(modes, epsilon=0.2, n_modes=2).simulate(12, 9, of=of)
        observed = [{"u": "eye", "v": "hair"}[name] for name in of]
        records = {{"eye": "x", "hair": "y"}[name]: data[name] for name in observed}
        part = mp.models.attributes(modes, n_modes=2, **records)
        v = values_at(part, point := some_point(part))

        signs = np.array(list(itertools.product([1, -1], repeat=2)))
        u = (1 + v["epsilon"].flat[0] * signs @ modes.f.values[:, :2].T) / 4
        w = (1 + v["epsilon"].flat[-1] * signs @ modes.g.values[:, :2].T) / 4
        pattern = {"u": "ux", "v": "vy", "uv": "uvxy"}[of]
        p = np.einsum(f"ux,xy,vy->{pattern}", u, modes.joint.probabilities(), w).reshape(
            4 ** len(of), -1
        )
        prior = p.sum(axis=1)
        likelihood, posterior = self.mixture(
            self.counts(data, modes, observed), prior, p / prior[:, None]
        )
        limits = np.array(mp.local.max_epsilon(modes, n_modes=2))[["uv".index(name) for name in of]]
        assert_close(log_density(part, point), likelihood - np.log(limits).sum(), atol=1e-8)
        draws = as_draws(part, v)
        for result in (part.posterior(draws), part.predict(draws, **records)):
            assert_close(result.probability.values.reshape(12, -1), posterior)

    @pytest.mark.parametrize(("observed", "k"), [(["eye", "hair"], 2), (["hair"], 1)])
    def test_common_information(self, caith, observed, k):
        modes = mp.decompose(weakened(caith, 0.2))
        common = mp.local.common_information(modes, n_modes=k)
        data = common.simulate(12, 9)
        records = {{"eye": "x", "hair": "y"}[name]: data[name] for name in observed}
        part = mp.models.common_information(modes, n_modes=k, **records)
        v = values_at(part, point := some_point(part))

        def given(sign, i, p, features):
            return p.values * (1 + sign * np.sqrt(v["nu"]) * features.values[:, i])

        states = list(itertools.product(range(k), [1, -1]))
        x = np.array([given(sign, i, modes.px, modes.f) for i, sign in states])
        y = np.array([given(sign, i, modes.py, modes.g) for i, sign in states])
        p = np.einsum("wx,wy->wxy", x, y).reshape(2 * k, -1) if "eye" in observed else y
        prior = np.repeat(v["sigma"] / (2 * v["nu"]), 2)
        likelihood, posterior = self.mixture(self.counts(data, modes, observed), prior, p)
        root_limit = 1 / max(abs(modes.f[:, :k]).max(), abs(modes.g[:, :k]).max())
        assert_close(log_density(part, point), likelihood - np.log(root_limit), atol=1e-8)
        assert_close(part.posterior(as_draws(part, v)).probability, posterior)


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
