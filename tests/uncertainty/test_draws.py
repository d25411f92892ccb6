import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.patches import Ellipse
from scipy import stats

import modalprob as mp
from benchmarks import studies
from modalprob.inference.resampling import multinomial
from modalprob.methods.pair import batched
from modalprob.uncertainty import ellipses, intervals
from tests.support import (
    allow_degenerate,
    assert_close,
    assert_described,
    information_of,
    plain_sigma,
    sparse_records,
)

METHODS = [mp.posterior, mp.bootstrap]
allow_doubt = pytest.mark.filterwarnings("ignore:Intervals are not reliable")


def covariance(table):
    p = table / table.sum()
    return p - np.outer(p.sum(axis=1), p.sum(axis=0))


def records_of(table):
    cells = table.to_series().reset_index(name="n")
    return cells.loc[cells.index.repeat(cells.n)].reset_index(drop=True)


class TestBatches:
    @pytest.mark.parametrize("shape", [(2, 2), (4, 5), (12, 3), (12, 12), (45, 41)])
    @pytest.mark.parametrize("regularize", [(0, 0), (1, 0.5)])
    @pytest.mark.parametrize("n_in_job", [70, 10**6])
    def test_each_table_is_decomposed_as_if_alone(self, shape, regularize, n_in_job):
        tables = np.random.default_rng(0).integers(1, 30, (70, *shape)).astype(float)
        tables[1, 0] *= min(shape) == 2
        tables[2] = np.outer(tables[2, :, 0], tables[2, 0])
        k = min(2, min(shape) - 1)
        found = batched.decompose_all(tables, k, regularize, n_in_job)
        for i, table in enumerate(tables):
            assert_close(
                found.sigma[i], plain_sigma(table, regularize)[:k], atol=1e-7 if i == 2 else 1e-10
            )
            assert_close(found.information[i], information_of(table))
            assert_close(
                found.f[i].T @ covariance(table) @ found.g[i], np.diag(found.sigma[i]), 1e-7
            )
        threshold = np.median(found.sigma[:, -1]) + 1e-6
        expected = [np.sum(plain_sigma(table, regularize) > threshold) for table in tables]
        assert_close(batched.count_modes_above(tables, threshold, regularize), expected)

    def test_sparse_tables_are_multinomial(self):
        p = np.array([0, 5, 1e-3, 0, 1, 2, 0.1, 0]) / 8.101
        counts = multinomial(3, p, 200_000, np.random.default_rng(0))
        assert (counts.sum(axis=1) == 3).all()
        assert stats.chisquare(counts.sum(axis=0)[p > 0], 600_000 * p[p > 0]).pvalue > 1e-3
        assert_close(multinomial(3, p, 50, np.random.default_rng(0)), counts[:50], atol=0)


@pytest.mark.parametrize("method", METHODS)
class TestDraws:
    def test_form(self, method, caith, modes, tmp_path):
        draws = method(caith, n_modes=2, draws=500)
        assert dict(draws.sizes) == {"chain": 1, "draw": 500, "mode": 2, "eye": 4, "hair": 5}
        assert_close(draws.f.mean(("chain", "draw")), modes.f[:, :2], atol=0.04)
        assert_close(draws.g.mean(("chain", "draw")), modes.g[:, :2], atol=0.06)
        assert len(az.summary(draws.copy(), kind="stats")) == 2 + 8 + 10 + 1
        assert "bias-corrected" in intervals(draws).sigma.long_name
        assert_close(
            intervals(draws, prob=0.5).g[..., 0], draws.g.quantile(0.25, ("chain", "draw"))
        )
        for result in (draws, intervals(draws), ellipses(draws, "hair")):
            assert_described(result)
        xr.testing.assert_identical(draws, method(mp.decompose(caith, n_modes=2), draws=500))
        draws.to_netcdf(tmp_path / "draws.nc", engine="h5netcdf")

    def test_spread_is_that_of_the_delta_method(self, method, caith, modes):
        f, g, sigma = modes.f[:, 0], modes.g[:, 0], modes.sigma[0]
        influence = f * g - sigma * (f**2 + g**2) / 2
        error = np.sqrt((caith * influence**2).sum()) / 5387
        assert_close(method(caith, n_modes=1, draws=8000).sigma.std(), error, atol=0, rtol=0.03)
        quarter = method(caith / 5387, n=4 * 5387, n_modes=1, draws=8000)
        assert_close(quarter.sigma.std(), error / 2, atol=0, rtol=0.03)

    def test_intervals_and_ellipses_cover(self, method):
        p = studies.planted((0.3, 0.2, 0.15), (30, 20))
        table, inside = studies.coverage(method, p, 20_000, 3, 50, draws=150)
        assert 0.82 < table.covered.mean() < 0.97
        assert 0.85 < inside < 0.95
        assert table.warned.mean() < 0.1

    def test_ties_and_noise_get_a_warning_and_ties_are_rotated(self, method):
        table = studies.draw(studies.planted((0.3, 0.3), (8, 8)), 20_000, np.random.default_rng(0))
        with pytest.warns(
            mp.ApproximationWarning,
            match="mode 1, 2, because of a tie.*mode 3 and later, .* noise floor",
        ):
            draws = method(table, n_modes=3)
        assert draws.reliable == [0, 0, 0]
        with pytest.warns(mp.ApproximationWarning, match="mode 1, because of a tie"):
            first = method(table, n_modes=1)
        assert first.f.std("draw").max() < 0.1
        assert_close(first.f[..., 0], draws.f[..., 0])

    def test_weights_need_a_sample_size(self, method, caith):
        with pytest.raises(ValueError, match="needs a sample size"):
            method(caith / 5387)
        records = records_of(caith)
        joint = mp.count(records.eye, records.hair, weights=np.full(5387, 2.5))
        with pytest.raises(ValueError, match="n='effective'"):
            method(joint)
        assert_close(
            method(joint, n="effective").sigma.std("draw"), method(caith).sigma.std("draw"), 1e-3
        )


def test_the_plain_posterior_is_the_dirichlet(caith):
    tables = stats.dirichlet(caith.values.ravel() + 20).rvs(2000, random_state=1).reshape(-1, 4, 5)
    draws = mp.posterior(caith, n_modes=1, prior=20, debias=False, draws=2000)
    assert (
        stats.ks_2samp(draws.sigma.values.ravel(), [plain_sigma(t)[0] for t in tables]).pvalue
        > 0.01
    )


def test_plain_quantiles_lie_too_high():
    p = studies.planted((0.3, 0.2, 0.15), (30, 20))
    assert (
        studies.coverage(mp.bootstrap, p, 20_000, 3, 20, draws=100, debias=False)[0].covered[2]
        < 0.6
    )
    table = studies.draw(p, 20_000, np.random.default_rng(0))
    for method in METHODS:
        assert_close(
            method(table).information.mean(), information_of(table) - 29 * 19 / 40_000, 2e-3
        )


def test_the_posterior_refuses_a_table_that_its_prior_would_swamp(caith):
    for table, prior in ((mp.count(*sparse_records()), None), (caith, 100)):
        with pytest.raises(ValueError, match="swamp.*mp.bootstrap"):
            mp.posterior(table, prior=prior)


@allow_doubt
class TestDesigns:
    def test_copies_in_one_group_add_nothing(self, caith):
        records = records_of(caith // 4)
        copies = records.loc[records.index.repeat(9)].reset_index(names="person")
        expected, options = mp.bootstrap(caith // 4, draws=2000), {"draws": 2000}
        grouped = mp.bootstrap(copies.eye, copies.hair, groups=copies.person, **options)
        assert_close(grouped.sigma.std("draw"), expected.sigma.std("draw"), atol=0, rtol=0.08)
        assert grouped.noise_floor == pytest.approx(expected.noise_floor, rel=0.25)
        assert (
            mp.bootstrap(copies.eye, copies.hair).sigma.std("draw").max()
            < 0.4 * expected.sigma.std("draw").max()
        )

    def test_a_stratified_weighted_survey_gets_its_true_spread(self):
        rng, sizes, weights = np.random.default_rng(0), [900, 100], [1, 6.0]
        strata = np.array([[[8, 1], [1, 2]], [[1, 2], [2, 7]]]) / 12

        def survey():
            cells = np.concatenate(
                [rng.choice(4, n, p=p.ravel()) for n, p in zip(sizes, strata, strict=True)]
            )
            return *np.divmod(cells, 2), np.repeat(weights, sizes)

        surveys = [survey() for _ in range(600)]
        truth = np.std(
            [plain_sigma(np.bincount(2 * x + y, w).reshape(2, 2))[0] for x, y, w in surveys]
        )
        found = [mp.bootstrap(x, y, weights=w, strata=w).sigma.std() for x, y, w in surveys[:8]]
        assert np.mean(found) == pytest.approx(truth, rel=0.1)

    def test_strata_that_fix_the_table_leave_no_spread(self, caith):
        records = records_of(caith)
        draws = mp.bootstrap(records.eye, records.hair, strata=records.eye + records.hair, draws=5)
        assert_close(draws.sigma[0], [plain_sigma(caith)[:2]] * 5)

    def test_bad_designs(self, caith):
        x, y = list("aabb"), list("uvuv")
        with pytest.raises(ValueError, match="The stratum 't' has only 1 group"):
            mp.bootstrap(x, y, strata=list("sstt"), groups=[1, 2, 3, 3])
        with pytest.raises(ValueError, match="groups is missing for 1 complete record"):
            mp.bootstrap(x, y, groups=[1, 2, None, 3])
        with pytest.raises(ValueError, match="indexes"):
            mp.bootstrap(pd.Series(x), y, groups=pd.Series([1, 2, 3, 4], index=[3, 2, 1, 0]))
        with pytest.raises(TypeError, match="only be used with records"):
            mp.bootstrap(caith, groups=[1])


@allow_doubt
@allow_degenerate
def test_a_large_table_stays_sparse_and_gives_the_same_draws(monkeypatch):
    modes = mp.decompose(*sparse_records(12_000, (500, 300)), n_modes=2, regularize=1)
    with mp.set_options(max_dense_bytes=500 * 300 * 8 - 1):
        sparse = mp.bootstrap(modes, draws=4, debias=False)
    monkeypatch.setattr("modalprob.methods.pair.table_draws._MOST_DENSE_CELLS", 10**6)
    monkeypatch.setattr("modalprob.methods.pair.batched._BATCH", 1)
    dense = mp.bootstrap(modes, draws=2, debias=False)
    assert_close(sparse.sigma[0, 0], dense.sigma[0, 0], atol=1e-5)
    assert_close(sparse.information[0, 0], dense.information[0, 0])
    assert sparse.regularize == [1, 1]


class TestPlots:
    def test_spectrum(self, caith, modes):
        draws = mp.bootstrap(caith, n_modes=2)
        ax = modes.plot.spectrum(draws=draws)
        assert_close(np.array(ax.collections[0].get_segments())[..., 1], intervals(draws).sigma)
        assert_close(ax.lines[0].get_ydata(), (3**0.5 + 2) / 5387**0.5)

    def test_ellipses_hold_their_share_of_the_draws(self, caith, modes):
        draws = mp.posterior(caith.T[::-1], draws=3000)
        ax = modes.plot.biplot(draws=draws, prob=0.8)
        patches = [patch for patch in ax.patches if isinstance(patch, Ellipse)]
        points = (draws.f * draws.sigma).sel(hair="black").values[0]
        black = min(patches, key=lambda patch: np.linalg.norm(points.mean(0) - patch.center))
        assert len(patches) == 9
        assert black.contains_points(ax.transData.transform(points)).mean() == pytest.approx(
            0.8, abs=0.03
        )
        assert len(modes.plot.biplot(modes=1, draws=draws).collections) == 6

    def test_bands(self, caith, modes):
        draws = mp.bootstrap(caith)
        band = modes.plot.features("hair", draws=draws).collections[1].get_paths()[0].vertices[:, 1]
        assert_close(np.unique(band), np.unique(intervals(draws).g[:, 1]))

    def test_draws_of_other_data_are_refused(self, caith, modes):
        with pytest.raises(ValueError, match="not of these modes"):
            modes.plot.biplot(draws=mp.bootstrap(caith + 20))
        with pytest.raises(ValueError, match="only 1 of the modes"):
            modes.plot.biplot(draws=mp.bootstrap(caith, n_modes=1))


class TestDoubts:
    def test_uneven_weights_under_one_sample_size(self, caith):
        raked = mp.Joint.from_table(caith).with_marginals(px=[5, 1, 1, 1])
        for function in (*METHODS, mp.rank_test, mp.uncertainty.independence_test):
            with pytest.warns(mp.ApproximationWarning) as caught:
                function(raked, n="effective")
            assert "weights are uneven" in str(caught[0].message)

    def test_the_information_of_a_sparse_table(self):
        table = studies.draw(studies.planted((0.8,), (100, 100)), 5000, np.random.default_rng(0))
        with pytest.warns(mp.ApproximationWarning, match="for the information"):
            assert mp.bootstrap(table, n_modes=1, draws=30).reliable == [1]

    def test_a_mode_of_one_record(self, caith):
        table = np.pad(caith.values, (0, 1))
        table[-1, -1] = 1
        with pytest.warns(
            mp.ApproximationWarning, match="mode 1, because half .* from labels with under 5"
        ):
            assert mp.posterior(table).reliable == [0, 1]

    @allow_doubt
    def test_the_noise_floor_of_copies_is_that_of_their_groups(self):
        x, y = np.repeat(np.random.default_rng(0).integers(0, 9, (2, 2000)), 10, axis=1)
        draws = mp.bootstrap(x, y, groups=np.arange(20_000) // 10, draws=20)
        assert draws.noise_floor == pytest.approx(2 * np.sqrt(8 / 2000), rel=0.05)

    @allow_doubt
    def test_groups_outside_a_subpopulation_stay_in_the_design(self):
        (x, y), group = np.random.default_rng(0).integers(0, 4, (2, 2000)), np.arange(2000) // 10
        weights = (group == 0) | (group >= 100)
        draws = mp.bootstrap(x, y, groups=group, strata=group // 100, weights=weights, draws=20)
        assert_close(draws.estimate, mp.decompose(x[weights], y[weights]).sigma[:2])

    def test_draws_with_the_same_sigma_and_other_features(self, caith):
        other = mp.decompose(caith.copy(data=caith.values[::-1]))
        with pytest.raises(ValueError, match="features differ"):
            other.plot.biplot(draws=mp.bootstrap(caith))
