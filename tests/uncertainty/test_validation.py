"""Cross-validation of every kind of fit, and the ridge that a CCA chooses by it."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.signal import lfilter

import modalprob as mp
from modalprob.uncertainty import cross_validate
from tests.methods.fits import DATA, KINDS, N, cca_of, fields_of
from tests.support import assert_close, assert_described, gaussian_samples


def correlations(f, g):
    return [np.corrcoef(a, b)[0, 1] for a, b in zip(np.asarray(f).T, np.asarray(g).T, strict=True)]


@pytest.mark.parametrize("kind", [kind for kind in KINDS if "many" not in kind][:-1])
def test_two_groups_are_each_scored_by_a_fit_of_the_other(kind):
    fit, halves = KINDS[kind](DATA), [DATA[::2], DATA[1::2]]
    options = {} if "known" in kind or kind == "splines" else {"regularize": 0.4}
    expected = []
    for train, test in halves, halves[::-1]:
        fold = KINDS[kind](train, **options)
        (x, y), given = fit.dims, test[list(fit.given)] if fit.given else None
        f, g = fold.transform(x=test[x], given=given), fold.transform(y=test[y], given=given)
        expected.append(correlations(f, g))
    found = cross_validate(fit, groups=np.arange(N) % 2, n_folds=2, n_modes=2, **options)
    assert_close(found.correlation.squeeze(), np.mean(expected, axis=0), atol=1e-8)
    assert_described(found)


def test_the_same_for_each_ridge_of_a_cca():
    x, y = fields_of("plain")
    found = cross_validate(cca_of("plain"), ridge=[0, 3], groups=np.arange(N) % 2, n_folds=2)
    for ridge in 0, 3:
        expected = []
        for i in 0, 1:
            fold = mp.cca(x[i::2], y[i::2], ridge=ridge, n_modes=2)
            scores = fold.transform(x=x[1 - i :: 2]), fold.transform(y=y[1 - i :: 2])
            expected.append(correlations(*scores))
        assert_close(found.correlation.sel(ridge=ridge), np.mean(expected, axis=0))


def test_two_of_many_variables_score_as_their_pair_does():
    options = {"groups": DATA.school, "n_modes": 2}
    many = cross_validate(mp.decompose_many(DATA[["a", "b"]]), **options)
    pair = cross_validate(KINDS["table"](DATA), regularize=0, **options)
    assert_close(many.correlation, pair.correlation[0], atol=0.01)
    assert_close(many.h_score, pair.h_score[0], atol=1e-8)


def test_groups_keep_repeats_from_leaking():
    x, y = np.random.default_rng(0).standard_normal((2, 40, 8)).repeat(10, axis=1)
    assert cross_validate(mp.cca(x, y)).correlation[0] > 0.4
    assert cross_validate(mp.cca(x, y), groups=np.arange(400) // 10).best_n_modes == 0


def test_none_keeps_the_penalty_of_the_fit(caith):
    found = cross_validate(mp.decompose(caith, regularize=2), regularize=None)
    assert_close(found.h_score, cross_validate(caith, regularize=2).h_score[0])


def test_a_penalty_that_does_not_apply_is_refused():
    with pytest.raises(TypeError, match="ridge= is for a CCA"):
        cross_validate(KINDS["table"](DATA), ridge=[1])
    with pytest.raises(TypeError, match="regularize= is for the labels"):
        cross_validate(cca_of("plain"), regularize=[0, 1])


class TestChosenRidge:
    def test_it_is_near_the_best_and_its_held_out_correlation_is_honest(self):
        x, y = gaussian_samples(20_120, 80, 60)

        def on_new_samples(fit):
            return correlations(fit.transform(x=x[120:]), fit.transform(y=y[120:]))[0]

        fit = mp.cca(x[:120], y[:120], ridge="cv", n_modes=3)
        others = (mp.cca(x[:120], y[:120], ridge=r, n_modes=1) for r in 10.0 ** np.arange(5))
        assert on_new_samples(fit) > max(map(on_new_samples, others)) - 0.02
        assert fit.held_out_correlation[0] == pytest.approx(on_new_samples(fit), abs=0.04)
        assert (fit.held_out_correlation < fit.correlation).all()
        assert_close(fit.sigma, mp.cca(x[:120], y[:120], ridge=fit.ridge, n_modes=3).sigma)

    def test_units_do_not_matter(self):
        x, y = gaussian_samples(100, 20, 30)
        fit, scaled = mp.cca(x, y, ridge="cv"), mp.cca(1e5 * x, 1e-4 * y, ridge="cv")
        assert_close(scaled.sigma, fit.sigma, atol=1e-8)

    def test_unrelated_series_are_not_flattered(self):
        rng, by_runs, at_random = np.random.default_rng(0), [], []
        for _ in range(5):
            x, y = lfilter([1], [1, -0.95], rng.standard_normal((2, 400, 15)), axis=1)
            by_runs.append(mp.cca(x, y, ridge="cv").held_out_correlation[0])
            at_random.append(mp.cca(x, y, ridge="cv", groups=range(400)).held_out_correlation[0])
        assert np.mean(by_runs) < 0.3 < 0.8 < np.mean(at_random)

    def test_it_is_saved_shown_and_chosen_again_in_each_fold(self, tmp_path):
        x, y = map(pd.DataFrame, gaussian_samples(100, 20, 30))
        fit = mp.cca(x, y, ridge="cv", n_modes=2)
        fit.save(tmp_path / "fit.nc")
        loaded = mp.load(tmp_path / "fit.nc")
        xr.testing.assert_identical(loaded.held_out_correlation, fit.held_out_correlation)
        assert "held_out_correlation" in repr(loaded)
        nested = cross_validate(fit)
        xr.testing.assert_allclose(cross_validate(loaded, data=(x, y)), nested)
        assert (
            nested.h_score != cross_validate(mp.cca(x, y, ridge=fit.ridge, n_modes=2)).h_score
        ).all()

    def test_bad_arguments(self):
        x, y = fields_of("plain")
        assert mp.cca(x, y).held_out_correlation is None
        with pytest.raises(ValueError, match="'cv'"):
            mp.cca(x, y, ridge="auto")
        with pytest.raises(ValueError, match="needs 20 complete samples"):
            mp.cca(x[:19], y[:19], ridge="cv")
        with pytest.raises(TypeError, match="block= is for ridge='cv'"):
            mp.cca(x, y, block=5)
        with pytest.raises(TypeError, match="needs samples"):
            mp.cca(mp.gaussian.covariance(x, y), ridge="cv")


def test_a_control_that_is_held_out_whole_does_not_link_x_and_y():
    rng, site = np.random.default_rng(0), np.arange(1200) // 40
    x, y = rng.standard_normal(30)[site] + rng.standard_normal((2, 1200))
    fit = mp.decompose(x, y, x_basis="linear", y_basis="linear", given=pd.Categorical(site))
    scores = mp.uncertainty.cross_validate(fit, groups=site)
    assert abs(scores.correlation.item()) < 0.08  # the sites alone make it 0.5
