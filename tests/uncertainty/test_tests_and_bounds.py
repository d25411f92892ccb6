import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import modalprob as mp
from benchmarks import studies
from modalprob import uncertainty
from tests.support import (
    BUNDLED_TABLES,
    allow_degenerate,
    assert_close,
    assert_described,
    plain_cdm,
    plain_sigma,
    public_table,
    reference,
    sparse_records,
)


@pytest.mark.parametrize("name", BUNDLED_TABLES)
def test_independence_is_tested_as_in_r(name):
    r, result = reference("chisq", name), uncertainty.independence_test(public_table(name))
    for key in result:
        assert_close(result[key], r[key if key != "p_value" else "chi2_p_value"], 1e-300, 1e-9)
    assert_described(result)


@pytest.mark.parametrize(("shape", "zipf", "n"), [((12, 8), False, 5000), ((100, 80), True, 1500)])
def test_the_noise_floor_is_what_independent_tables_reach(shape, zipf, n):
    p, rng = studies.planted((), shape, zipf=zipf), np.random.default_rng(0)
    tables = [studies.draw(p, n, rng) for _ in range(100)]
    reached = np.quantile([plain_sigma(table)[0] for table in tables], 0.9)
    for permutations in (None, 60):
        assert uncertainty.noise_floor(tables[0], permutations=permutations) == pytest.approx(
            reached, rel=0.15
        )


class TestRank:
    @pytest.mark.parametrize("sigma", [(), (0.5,), (0.5, 0.3), (0.5, 0.3, 0.3)])
    @pytest.mark.parametrize(("shape", "n"), [((30, 20), 20_000), ((100, 80), 4000)])
    def test_level_and_power(self, sigma, shape, n):
        found = studies.ranks_found(
            studies.planted(sigma, shape, zipf=n == 4000), n, 20, len(sigma) + 1
        )
        assert found.min() == len(sigma)
        assert np.sum(found > len(sigma)) <= 3

    def test_under_weak_dependence_the_last_mode_has_its_chi_square(self, caith):
        weak = mp.local.scale_dependence(caith, 0.05)
        result = mp.rank_test(weak, n=400 * 5387, draws=3999, level=0.3)
        assert_close(result.sigma, 0.05 * plain_sigma(caith))
        assert_close(
            result.p_value, [1 / 4000, 1 / 4000, special.chdtrc(2, 5387 * 0.0293169**2)], 0.015
        )
        assert_described(result)

    def test_exact_independence_has_no_mode(self):
        result = mp.rank_test(np.outer([10, 20, 40], [3, 4, 9]))
        assert (result.n_significant, result.p_value.min()) == (0, 1)

    def test_bad_input(self, caith):
        with pytest.raises(ValueError, match="needs a sample size"):
            mp.rank_test(caith / 5387)
        with pytest.raises(ValueError, match="fewer than 99 draws"):
            mp.rank_test(caith, level=0.01, draws=50)
        with pytest.raises(ValueError, match="too large.*cross_validate"):
            mp.rank_test(mp.count(range(2000), range(2000)))


class TestScores:
    def test_on_the_fitted_data_they_are_sigma(self, caith, modes):
        result = uncertainty.held_out(modes, caith.T[::-1])
        assert_close(result.correlation, modes.sigma)
        assert_close(result.h_score, np.cumsum(modes.sigma.values**2) / 2)
        assert_described(result)

    @allow_degenerate
    def test_on_new_records_they_follow_their_definitions(self):
        modes = mp.decompose(*sparse_records(1500), n_modes=2)
        x, y = sparse_records(3000, seed=1)
        result = uncertainty.held_out(modes, x, y)
        f, g = (
            modes.transform(x=x, unseen="zero").values,
            modes.transform(y=y, unseen="zero").values,
        )
        assert_close(result.correlation, np.diag(np.corrcoef(f.T, g.T), 2))
        lifts = (f - f.mean(0)) * modes.sigma.values @ (g - g.mean(0)).T
        assert_close(result.h_score[1], np.diag(lifts).mean() - np.mean(lifts**2) / 2)
        assert_close(result.unseen, np.mean(~np.isin(x, modes.f.x) | ~np.isin(y, modes.g.y)))
        assert result.correlation[0] < modes.sigma[0] / 2

    def test_continuous_variables(self):
        x, y = (
            np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], (2, 5000)).T
        )
        modes = mp.decompose(x[:, 0], y[:, 0], n_modes=2)
        assert_close(
            uncertainty.held_out(modes, x[:, 1], y[:, 1]).correlation, [0.8, 0.64], atol=0.04
        )

    def test_cross_validation_finds_the_rank_and_shrinks_a_sparse_table(self):
        table = studies.draw(
            studies.planted((0.5, 0.3), (100, 80), zipf=True), 6000, np.random.default_rng(0)
        )
        result = uncertainty.cross_validate(table, n_modes=6)
        assert (result.best_n_modes, result.best_regularize > 0) == (2, True)
        assert_described(result)

    def test_groups_keep_copies_from_leaking(self):
        x, y = np.repeat(np.random.default_rng(0).integers(0, 15, (2, 300)), 8, axis=1)
        options = {"n_modes": 3, "regularize": 0}
        assert uncertainty.cross_validate(x, y, **options).best_n_modes == 3
        assert (
            uncertainty.cross_validate(x, y, groups=np.arange(2400) // 8, **options).best_n_modes
            == 0
        )

    def test_feature_quality(self, caith, modes):
        assert_close(uncertainty.feature_quality(modes, caith).to_dataarray(), 0)
        rough = mp.decompose(caith + 100 * np.eye(4, 5), n_modes=1)
        f, g = (
            np.sqrt(p.values) * (h - p @ h).values[:, 0]
            for p, h in ((modes.px, rough.f), (modes.py, rough.g))
        )
        image = f / np.linalg.norm(f) @ plain_cdm(caith)
        result = uncertainty.feature_quality(rough, caith)
        assert_close(result.loss, modes.sigma[0] ** 2 - image @ image)
        assert_close(result.mismatch, modes.sigma[0] - image @ g / np.linalg.norm(g))


class TestBounds:
    def test_the_running_example(self, caith):
        bound = uncertainty.tail_bound(caith, delta=0.138, n=200_000, n_modes=2)
        assert bound.probability.item() == pytest.approx(0.05, abs=0.002)
        assert_described(bound)
        plan = uncertainty.sample_size(caith, delta=0.138, n_modes=2)
        assert plan.guaranteed.item() == pytest.approx(200_000, rel=0.01)

    @pytest.mark.parametrize("n", [1000, 10**6])
    def test_none_is_violated(self, caith, n):
        assert studies.closest_to_a_bound(caith.values, n, 2, 500) < 1
        assert studies.closest_to_a_bound(np.array([[3, 2], [2, 3]]), n, 1, 500) < 1

    def test_the_error_falls_as_the_root_of_n(self, caith):
        assert studies.error_slope(caith.values, [10**3, 10**6], 150) == pytest.approx(
            -0.5, abs=0.04
        )

    @pytest.mark.parametrize("of", ["sigma", "features", "information"])
    def test_the_simulated_size_is_just_enough(self, caith, modes, of):
        plan = uncertainty.sample_size(caith, delta=0.005, prob=0.8, of=of, draws=2000)
        rng, sigma, errors = np.random.default_rng(1), modes.sigma[0].item(), []
        for _ in range(300):
            fit = mp.decompose(
                studies.draw(caith.values, int(plan.simulated), rng), n_modes=1, totals="keep"
            )
            if of == "features":
                errors.append(uncertainty.feature_quality(fit, caith.values).loss.item())
            else:
                found = fit.sigma.item()
                errors.append(abs(found - sigma) * (1 if of == "sigma" else (found + sigma) / 2))
        assert np.mean(np.less(errors, 0.005)) == pytest.approx(0.8, abs=0.07)
        assert plan.simulated < plan.guaranteed

    def test_ranges(self, caith):
        result = uncertainty.tail_bound(caith, delta=3, n=10, n_modes=2)
        assert list(result.bound.isnull()) == [False, True]
        with pytest.raises(ValueError, match="holds for delta up to 2, .*got 3"):
            uncertainty.tail_bound(caith, delta=3, n=10, n_modes=2, inequality="matrix")
        with pytest.raises(ValueError, match="n ≥ 16 log"):
            uncertainty.mean_square_bound(caith, n=50)
        with pytest.raises(ValueError, match="more records"):
            uncertainty.mean_square_bound(caith, n=100, of="features")

    def test_the_deviation_exponent_is_cramers_rate(self, caith, modes):
        h, p = (modes.f[:, 0] * modes.g[:, 0]).values, caith.values / 5387
        level = 1.01 * modes.sigma[0].item()
        rate = -optimize.minimize_scalar(lambda t: special.logsumexp(t * (h - level), b=p)).fun
        assert_close(
            uncertainty.deviation_exponent(modes, relative_error=0.01)[0], rate, 0, rtol=0.01
        )


def test_the_noise_floor_takes_regularize_from_modes_unless_told():
    table = mp.datasets.caith()
    modes = mp.decompose(table, regularize=1)
    assert uncertainty.noise_floor(modes) == uncertainty.noise_floor(table, regularize=1)
    assert uncertainty.noise_floor(modes, regularize=0) == uncertainty.noise_floor(table)


def test_fractions_in_a_stream_get_a_remedy_that_needs_no_basis():
    x = np.tile([0.5, 1.5, 0.5, 1.5, 0.5], 40)
    y = np.tile([0, 1, 0, 1, 1], 40)
    with pytest.raises(ValueError, match=r"'x' is continuous.*make it a categorical") as error:
        mp.decompose_stream([(x, y)], n_modes=1)
    assert "basis" not in str(error.value)
    mp.decompose_stream([(pd.Categorical(x), y)], n_modes=1)
