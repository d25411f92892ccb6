"""The chosen ridge and its held-out correlations, on samples that are not smooth and balanced."""

import numpy as np
import pandas as pd
import pytest

import modalprob as mp
from tests.support import assert_close

N = 300
NOISE = np.random.default_rng(0).standard_normal((2, N, 3))
X, Y = NOISE[0], NOISE[1] + NOISE[0] * [1, 0, 0]


def held_out(x, y, **options):
    return mp.cca(x, y, ridge="cv", n_modes=1, **options).held_out_correlation.item()


def test_with_one_feature_each_it_is_the_mean_correlation_inside_the_runs():
    x, y = (v[:, 0] + np.linspace(-3, 3, N) for v in (X, Y))
    inside = [np.corrcoef(x[run], y[run])[0, 1] for run in np.split(np.arange(N), 5)]
    with pytest.warns(mp.ApproximationWarning, match="both drift"):
        assert held_out(x, y, block=10) == pytest.approx(np.mean(inside))


@pytest.mark.parametrize("is_control", [False, True])
def test_shifts_between_groups_make_no_correlation(is_control):
    site = np.arange(N) // (15 if is_control else 60)
    x, y = NOISE + 5 * np.sin(site)[:, None]
    given = pd.Categorical(site) if is_control else None
    assert abs(held_out(x, y, groups=site, given=given)) < 0.15
    validated = mp.uncertainty.cross_validate(mp.cca(x, y, given=given, n_modes=1), groups=site)
    assert abs(validated.correlation.item()) < 0.15


def test_choosing_the_ridge_does_not_flatter_unrelated_fields():
    rng, scales = np.random.default_rng(0), 0.5 ** np.arange(8)
    found = [held_out(*rng.standard_normal((2, 60, 8)) * scales) for _ in range(30)]
    assert abs(np.mean(found)) < 2.5 * np.std(found) / np.sqrt(30)


def test_sorted_rows_get_a_warning_whose_remedy_works():
    order = np.argsort(X[:, 0])
    with pytest.warns(mp.DataWarning, match=r"seem to be sorted.*groups=range\(n\)"):
        held_out(X[order], Y[order])
    assert held_out(X[order], Y[order], groups=range(N)) == pytest.approx(0.5**0.5, abs=0.07)


@pytest.mark.parametrize("units", [1e15, 1e100])
def test_a_feature_in_far_larger_units_is_only_spared_the_ridge(units):
    x = X * [1, units, 1]
    assert held_out(x, Y) == pytest.approx(held_out(X, Y), abs=0.02)
    covariance = np.cov(X.T, Y.T)
    xx, yy = covariance[:3, :3] + np.diag([2, 0, 2]), covariance[3:, 3:] + 2 * np.eye(3)
    cross = covariance[:3, 3:]
    squares = np.linalg.eigvals(np.linalg.solve(xx, cross) @ np.linalg.solve(yy, cross.T))
    assert_close(mp.cca(x, Y, ridge=2).sigma, np.sqrt(np.sort(squares.real)[::-1]), atol=1e-7)


def test_samples_with_gaps_or_without_weight_do_not_move_the_folds():
    is_kept = (np.arange(N) > 200) & (np.arange(N) % 7 > 0)
    expected = held_out(X[is_kept], Y[is_kept])
    assert held_out(X, Y, weights=1.0 * is_kept) == pytest.approx(expected)
    with pytest.warns(mp.DataWarning, match="are complete"):
        assert held_out(np.where(is_kept[:, None], X, np.nan), Y) == pytest.approx(expected)


@pytest.mark.parametrize("n", [N, 5])
@pytest.mark.parametrize("ridge", [0, "cv"])
def test_a_value_too_large_to_square_is_named(n, ridge):
    x = X[:n].copy()
    x[3, 1] = 1e300
    with pytest.raises(ValueError, match=r"1e\+300 at position 3 in feature 1"):
        mp.cca(x, Y[:n], ridge=ridge)


def test_features_that_hardly_vary_do_not_set_the_ridge_even_if_they_are_most():
    rng = np.random.default_rng(0)
    x, y = 0.4 * rng.standard_normal((1080, 1)) + rng.standard_normal((2, 1080, 170))
    x[:, 70:], y[:, 70:] = 1e-7 * rng.standard_normal((2, 1080, 100))
    fit = mp.cca(x[:80], y[:80], ridge="cv", n_modes=1)
    on_new = np.corrcoef(fit.transform(x=x[80:])[:, 0], fit.transform(y=y[80:])[:, 0])[0, 1]
    assert on_new > 0.8
    assert fit.held_out_correlation.item() == pytest.approx(on_new, abs=0.1)
