"""Whatever reports information or σ from data says when it is mostly noise."""

import numpy as np
import pytest

import modalprob as mp
from modalprob.fit.chance import Chance

rng = np.random.default_rng(0)
X, Y = rng.standard_normal((2, 300, 8))
A, B = rng.integers(5, size=(2, 300))

GAUSSIAN = [
    mp.gaussian.mutual_information,
    mp.gaussian.common_information,
    mp.gaussian.bottleneck,
    mp.gaussian.bottleneck_curve,
    lambda fit: mp.gaussian.attributes(fit, epsilon=0.5),
    lambda fit: mp.gaussian.unknown_task(fit.f[:, :1], fit),
]
LOCAL = [
    mp.local.mutual_information,
    mp.local.common_information,
    mp.local.attributes,
    lambda joint: mp.local.bottleneck_curve(joint, beta=2),
    lambda joint: mp.local.h_score(np.arange(5) % 2, joint),
    lambda joint: mp.local.softmax(np.arange(5) % 2, joint),
    lambda joint: mp.local.unknown_task(np.arange(5) % 2, joint),
    lambda joint: mp.decompose(joint).hgr_correlation(),
]


@pytest.mark.parametrize(("p", "q", "n"), [(1, 1, 50), (3, 8, 40), (20, 30, 100)])
def test_chance_is_what_independent_samples_give(p, q, n):
    draws = np.random.default_rng(1).standard_normal((400, n, p + q))
    x, y = (np.linalg.qr(v)[0] for v in np.split(draws - draws.mean(1, keepdims=True), [p], 2))
    sigma, chance = np.linalg.svd(x.mT @ y, compute_uv=False), Chance(p, q, n)
    assert np.sum(sigma**2) / 400 == pytest.approx(chance.inertia, rel=0.15)
    information = -np.log(1 - sigma**2).sum() / 800
    assert information == pytest.approx(chance.gaussian_information, rel=0.15)
    assert np.sqrt(np.mean(sigma[:, 0] ** 2)) == pytest.approx(chance.sigma, rel=0.2)
    assert chance.explains_sigma(sigma[:, 0]).mean() > 0.9


@pytest.mark.parametrize("report", GAUSSIAN)
def test_gaussian_closed_forms(report):
    with pytest.warns(mp.ApproximationWarning, match="mostly noise.* 300 records") as caught:
        report(mp.cca(X, Y))
    assert len(caught) == 1
    report(mp.cca(X, X + Y))
    report(mp.cca(mp.gaussian.Covariance.from_matrices(np.eye(2), np.eye(2), np.eye(2) / 100)))


@pytest.mark.parametrize("report", LOCAL)
def test_local_closed_forms(report):
    with pytest.warns(mp.ApproximationWarning, match="mostly noise") as caught:
        report(joint := mp.count(A, B))
    assert len(caught) == 1
    report(linked := mp.count(A, np.where(X[:, 0] > 0, A, B)))
    report(mp.Joint.from_table(joint.probabilities()))
    report(mp.local.scale_dependence(linked, 0.1))


def test_an_overwhelming_mode_among_many_features_is_not_called_noise():
    x, y = 3 * X[:150, :1] + np.random.default_rng(1).standard_normal((2, 150, 30))
    assert mp.gaussian.mutual_information(mp.cca(x, y)).by_mode[0] > 2


def test_reprs_say_so_and_a_loaded_fit_agrees(tmp_path):
    for fit in mp.cca(X, Y), mp.decompose(A, B), mp.decompose(X[:, 0], B), mp.count(A, B):
        fit.save(tmp_path / "fit.nc")
        assert "mostly noise" in repr(fit)
        assert repr(mp.load(tmp_path / "fit.nc")) == repr(fit)
    for fit in mp.cca(X, X + Y), mp.decompose(A, A + B), mp.count(A, A + B):
        assert "noise" not in repr(fit)


def test_uneven_weights_lower_the_sample_size_but_counts_do_not():
    y = X[:, 0] + 2 * Y[:, 0]
    assert "noise" not in repr(mp.cca(X[:, :1], y))
    assert "noise" in repr(mp.cca(X[:, :4], y, weights=np.exp(2 * Y[:, 1])))
    cells = mp.datasets.caith().to_series().reset_index(name="n")
    assert "noise" not in repr(mp.count(cells.eye, cells.hair, weights=cells.n))


@pytest.mark.parametrize("n_labels", [8, 20])
def test_whole_survey_weights_are_not_counts(n_labels):
    a, b = np.random.default_rng(1).integers(n_labels, size=(2, 200))
    weights = np.random.default_rng(2).integers(50, 150, 200)
    for method, x, y in (mp.count, a, b), (mp.decompose, a, b), (mp.cca, X[:200], Y[:200]):
        assert "mostly noise" in repr(method(x, y, weights=weights))


def test_counts_may_list_their_empty_cells_or_not():
    x, y, counts = *np.divmod(np.arange(9), 3), np.array([90, 80, 0, 70, 90, 9, 60, 90, 20])
    for rows in counts >= 0, counts > 0:
        assert "noise" not in repr(mp.decompose(x[rows], y[rows], weights=counts[rows]))


def test_a_feature_that_plainly_captures_nothing_gets_no_warning():
    table = np.array([[500, 100], [300, 301], [100, 500]])
    assert mp.local.unknown_task({0: 0, 1: 1, 2: 0}, table).efficiency < 1e-3
