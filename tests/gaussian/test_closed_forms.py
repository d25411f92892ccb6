"""Each identity, against plain linear algebra on the joint covariance."""

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, optimize, stats

import modalprob as mp
from modalprob import gaussian
from tests.support import assert_close, assert_described, gaussian_samples, order_of

X, Y = gaussian_samples(300, 4, 3)
JOINT = np.cov(X.T, Y.T)
XX, XY, YY = JOINT[:4, :4], JOINT[:4, 4:], JOINT[4:, 4:]


def information(aa, ab, bb):
    det = np.linalg.det
    return np.log(det(aa) * det(bb) / det(np.block([[aa, ab], [ab.T, bb]]))) / 2


def error(aa, ab, bb):
    """The covariance of a given b."""
    return aa - ab @ np.linalg.solve(bb, ab.T)


def of_matrices(xy, **options):
    return mp.cca(gaussian.Covariance.from_matrices(XX, YY, xy), **options)


@pytest.fixture
def fit():
    return mp.cca(X, Y, n_modes=2)


def test_mutual_information(fit):
    result = gaussian.mutual_information(fit)
    assert_close(result.exact, information(XX, XY, YY))
    assert_close(result.by_mode.sum(), information(XX, fit.reconstruct().values, YY))
    assert_described(result)

    def gap(t):
        return gaussian.mutual_information(of_matrices(t * XY)).local - information(XX, t * XY, YY)

    assert order_of(gap, 0.1) == pytest.approx(4, abs=0.1)


def test_divergence():
    def gap(t):
        mean, matrix = t * np.array([1, -1, 2]), YY + t * np.diag([3, -1, 2])
        result = gaussian.kl_divergence((mean, matrix), (np.zeros(3), YY))
        p, q = stats.multivariate_normal(mean, matrix), stats.multivariate_normal(cov=YY)
        # The mean of a quadratic is exact on these six points.
        points = mean + np.sqrt(3) * np.vstack([linalg.sqrtm(matrix), -linalg.sqrtm(matrix)])
        assert_close(result.exact, np.mean(p.logpdf(points) - q.logpdf(points)), atol=1e-13)
        return result.local - result.exact

    assert order_of(gap, 0.02) == pytest.approx(3, abs=0.1)
    labelled = pd.Series([1, 2, 3], list("abc")), pd.DataFrame(YY, list("abc"), list("abc"))
    assert_close(
        gaussian.kl_divergence((labelled[0][::-1], labelled[1].iloc[::-1, ::-1]), labelled).exact, 0
    )


def test_the_cut_joint_is_a_gaussian_with_the_first_modes(fit):
    assert_close(mp.cca(X, Y).reconstruct(), XY)
    assert_close(of_matrices(fit.reconstruct(n_modes=1).values).sigma, [fit.sigma[0], 0, 0])
    assert fit.reconstruct().dims == ("feature_x", "feature_y")


def test_unknown_task(fit):
    weights = np.array([[1.0, 0], [2, 1], [0, 0], [0, -1]])
    left = error(YY, XY.T @ weights, weights.T @ XX @ weights)
    result = gaussian.unknown_task(weights, fit)
    assert_close(result.captured, 1 - np.trace(np.linalg.solve(YY, left)) / 3)
    assert result.efficiency < 1
    assert_close(gaussian.unknown_task(fit.f, fit).efficiency, 1)
    assert_described(result)


def test_attributes_and_the_local_bottleneck(fit):
    f, g, eye = 0.6 * fit.f.values, 0.3 * fit.g.values, np.eye(2)
    result = gaussian.attributes(fit, epsilon=(0.6, 0.3))
    assert_close(np.diag(result.correlation), f.T @ XY @ g)
    assert_close(result.u_error_from_s, np.diag(error(eye, f.T @ XX, XX)))
    assert_close(result.u_error_from_t, np.diag(error(eye, f.T @ XY, YY)))
    assert_close(result.v_error_from_t, np.diag(error(eye, g.T @ YY, YY)))
    assert_close(result.v_error_from_s, np.diag(error(eye, g.T @ XY.T, XX)))
    assert_close(result.information.sum(), information(eye, f.T @ XY @ g, eye))
    assert_described(result)

    curve = gaussian.bottleneck(fit, epsilon=[0.6, 0.1, 0.05])
    assert_close(curve.rate[0], information(eye, f.T @ XX, XX))
    assert_close(curve.relevance[0], information(eye, f.T @ XY, YY))
    assert_close(curve.two_sided[0], information(eye, f.T @ XY @ (2 * g), eye))
    for name, order in (("rate", 4), ("relevance", 4), ("two_sided", 8)):
        gaps = (curve[name] - curve[f"{name}_local"]).values
        assert np.log2(gaps[1] / gaps[2]) == pytest.approx(order, abs=0.1)
    with pytest.raises(ValueError, match="largest epsilon"):
        gaussian.attributes(fit, epsilon=1.1)


@pytest.mark.parametrize("beta", [1.2, 3, 10, 200])
def test_the_exact_bottleneck_is_the_best_noisy_projection(fit, beta):
    def amounts(flat):
        a = flat.reshape(3, 4)
        uu = a @ XX @ a.T + np.eye(3)
        return np.array([information(uu, a @ XX, XX), information(uu, a @ XY, YY)])

    start = np.random.default_rng(0).standard_normal(12) / 3
    rate, relevance = amounts(
        optimize.minimize(lambda a: amounts(a) @ [1, -beta], start, tol=1e-9).x
    )
    curve = gaussian.bottleneck_curve(fit, beta=beta)
    assert_close([curve.rate[0], curve.relevance[0]], [rate, relevance], atol=1e-4)
    epsilon = np.sqrt(1 - np.exp(-curve.rate.item()))  # two signs at this ε have that rate
    assert_close(gaussian.bottleneck(fit, epsilon=epsilon).optimum, curve.relevance)


def test_w_parts_the_variables(fit):
    common = gaussian.common_information(fit)
    loadings = np.vstack([common.x_loadings, common.y_loadings])
    assert_close(error(JOINT, loadings, np.eye(3))[:4, 4:], 0)
    assert_close(common.value, information(JOINT, loadings, np.eye(3)))
    assert common.local < common.value
    centred = np.hstack([X - X.mean(0), Y - Y.mean(0)])
    for given, at in (({"x": X, "y": Y}, slice(None)), ({"y": Y}, slice(4, None))):
        result = common.posterior(**given)
        assert_close(result.w, centred[:, at] @ np.linalg.solve(JOINT[at, at], loadings[at]))
        assert_close(np.diag(result.variance), error(np.eye(3), loadings[at].T, JOINT[at, at]))
        assert_described(result)
    data = common.simulate(200_000)
    expected = np.block([[JOINT, loadings], [loadings.T, np.eye(3)]])
    spread = np.sqrt(np.diag(expected))
    assert_close(
        (np.cov(np.hstack([data.x, data.y, data.w]).T) - expected) / np.outer(spread, spread),
        0,
        atol=0.015,
    )


class TestRegressions:
    def test_all_modes_give_ordinary_least_squares(self):
        design, fit = np.column_stack([X, np.ones(300)]), mp.cca(X, Y)
        for method in ("modes", "least_squares"):
            assert_close(fit.predict(x=X, method=method), design @ np.linalg.lstsq(design, Y)[0])

    def test_rank_k(self, fit):
        centred = X - X.mean(0)
        matching = centred @ (fit.f * fit.sigma).values @ fit.g.values.T @ YY
        assert_close(fit.predict(x=X), Y.mean(0) + matching)
        left, sizes, right = np.linalg.svd(centred @ np.linalg.solve(XX, XY), full_matrices=False)
        best = fit.predict(x=X, method="least_squares", n_modes=1)
        assert_close(best, Y.mean(0) + sizes[0] * np.outer(left[:, 0], right[0]))
        assert np.sum((best - Y) ** 2) < np.sum((fit.predict(x=X, n_modes=1) - Y) ** 2)

    def test_they_agree_for_a_white_response(self):
        fit = mp.cca(Y @ linalg.inv(linalg.sqrtm(YY)), X, n_modes=1)
        assert_close(fit.predict(y=X), fit.predict(y=X, method="least_squares"))


class TestNoise:
    def test_the_modes_of_a_noisy_copy_are_the_principal_components(self):
        fit, (variances, axes) = gaussian.pca(X, noise_variance=2), np.linalg.eigh(XX)
        general = mp.cca(gaussian.Covariance.from_matrices(XX, XX + 2 * np.eye(4), XX))
        assert_close(fit.sigma, np.sqrt(variances / (variances + 2))[::-1])
        assert_close(np.abs(fit.f), np.abs(axes / np.sqrt(variances))[:, ::-1])
        assert_close(fit.g, general.g)
        wiener = (X - X.mean(0)) @ np.linalg.solve(XX + 2 * np.eye(4), XX)
        assert_close(fit.predict(y=X), X.mean(0) + wiener)

    def test_denoising_is_the_wiener_filter_and_lowers_the_error(self):
        wiener = (X - X.mean(0)) @ np.linalg.solve(XX, XX - 0.5 * np.eye(4))
        assert_close(gaussian.denoise(X, noise_variance=0.5), X.mean(0) + wiener)
        rng = np.random.default_rng(0)
        signal = rng.standard_normal((400, 2)) @ rng.standard_normal((2, 30))
        cleaned = gaussian.denoise(
            signal + rng.standard_normal((400, 30)), noise_variance=1, n_modes=2
        )
        assert np.mean((cleaned - signal) ** 2) < 0.1


@pytest.mark.parametrize("rho", [0.6, -0.6])
def test_mehlers_modes_sum_to_the_density_ratio(rho):
    points = np.linspace(-2, 2, 9)
    modes = gaussian.mehler(rho, n_modes=70, values=points)
    pairs = np.stack(np.meshgrid(points, points), axis=-1)
    ratio = stats.multivariate_normal(cov=[[1, rho], [rho, 1]]).pdf(pairs) / stats.norm.pdf(
        pairs
    ).prod(-1)
    assert_close(1 + (modes.sigma * modes.f * modes.g).sum("mode"), ratio)
    assert_described(modes)


def test_a_squared_mode_can_beat_a_linear_one():
    grid = np.linspace(-5, 5, 21)
    pairs = np.stack(np.meshgrid(grid, grid), axis=-1)
    strong, weak = (stats.multivariate_normal(cov=[[1, r], [r, 1]]).pdf(pairs) for r in (0.8, 0.3))
    sigma = mp.decompose(np.kron(strong, weak), n_modes=2).sigma
    assert_close(sigma, gaussian.mehler(0.8, n_modes=2).sigma, atol=1e-3)


def test_canonical_correlations_of_numeric_labels_are_below_the_modes(caith, modes):
    rows, columns = np.divmod(np.repeat(np.arange(20), caith.values.ravel()), 5)
    x, y = (np.column_stack([codes, codes**2]) for codes in (rows, columns))
    assert (mp.cca(x, y).sigma < modes.sigma[:2]).all()
    assert_close(mp.cca(np.eye(4)[rows], np.eye(5)[columns]).sigma, modes.sigma)


@pytest.mark.parametrize(
    "name", ["mutual_information", "bottleneck", "bottleneck_curve", "common_information"]
)
def test_ridge_is_refused(name):
    with pytest.raises(ValueError, match="without ridge"):
        getattr(gaussian, name)(mp.cca(X, Y, ridge=1))
