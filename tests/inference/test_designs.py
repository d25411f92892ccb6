"""Weights, groups, strata and blocks."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats
from scipy.signal import lfilter

import modalprob as mp
from benchmarks import designs
from tests.methods.fits import DATA, KINDS, N, allow_doubts, cca_of, fields_of, strengths
from tests.support import assert_close, assert_described, shared

TOOLS = mp.bootstrap, mp.rank_test, mp.independence_test, mp.uncertainty.cross_validate


def red_noise(rng, *shape):
    return lfilter([1], [1, -0.8], rng.standard_normal(shape), axis=0)


class TestIndependence:
    @pytest.mark.parametrize("case", range(3))
    def test_rao_scott_is_that_of_r(self, case):
        r = json.loads(shared("reference/design.json").read_text())["cases"][case]
        schools = pd.read_csv(shared("data/surveys/schools.csv"))
        x = schools[r["call"].partition("~")[2].split()[0]]
        test = mp.independence_test(x, schools.stype, weights=schools.pw, groups=schools.dnum)
        found = [test.F, test.df_numerator, test.df_denominator, test.p_value]
        assert_close(found, [r["F"], *r["df"], r["p_value"]], rtol=1e-10)
        assert_described(test)

    def test_in_a_two_by_two_table_it_is_pearson_over_the_design_effect(self):
        x, y, w = DATA.u > 0, DATA.survey * DATA.v > 2, DATA.survey
        p = pd.crosstab(x, y, w, aggfunc="sum").to_numpy() / w.sum()
        # The linearised log odds ratio, summed by school and centred in each region.
        influence = w / w.sum() * np.where(x == y, 1, -1) / p[1 * x, 1 * y]
        sums = influence.groupby([DATA.region, DATA.school]).sum().groupby(level=0)
        effect = np.sum(sums.var() * sums.size()) / np.sum(1 / p)
        test = mp.independence_test(x, y, weights=w, groups=DATA.school, strata=DATA.region)
        assert_close(test.F, stats.chi2_contingency(p, False).statistic / effect, rtol=1e-10)
        assert_close([test.df_numerator, test.df_denominator], [1, 40 - 4])

    def test_the_released_keyword_still_works(self, caith):
        assert mp.independence_test is mp.uncertainty.independence_test
        test = mp.independence_test(joint=caith // 20 + 10)
        assert_close(test.p_value, stats.chi2_contingency(caith // 20 + 10).pvalue, rtol=1e-10)

    def test_monotone_transformations_and_the_order_of_x_and_y_change_nothing(self):
        x, y = DATA.survey, DATA.u + DATA.survey / 3
        expected = mp.independence_test(x, y).p_value
        assert 1e-6 < expected < 0.9
        assert_close(mp.independence_test(np.exp(9 * y), 1 / x).p_value, expected, rtol=1e-8)

    @allow_doubts
    @pytest.mark.parametrize("design", designs.DESIGNS)
    @pytest.mark.parametrize("pair", ["labels", "mixed", "continuous"])
    def test_level_and_power(self, pair, design):
        rng, kind = np.random.default_rng(0), designs.Kind(None, n=500, group=10, block=16)

        def p_value(dependence):
            noise, options = designs.sample(design, kind, rng)
            x, y = noise[:, 1], noise[:, 2] + dependence * noise[:, 1] ** 2
            x = x if pair == "continuous" else np.digitize(x, [-0.7, 0.7])
            y = np.digitize(y, [-0.5, 0.5]) if pair == "labels" else y
            return mp.independence_test(x, y, **options).p_value.item()

        null = np.array([p_value(0) for _ in range(100)])
        assert np.mean(null <= 0.05) <= 0.11  # 5% passes this less than once in 200
        assert 0.4 < null.mean() < 0.6
        assert np.median([p_value(0.5) for _ in range(9)]) < 0.01


@pytest.mark.parametrize(
    ("kind", "design"),
    [
        ("Table", "clustered"),
        ("Splines", "weighted"),
        ("Many variables", "independent"),
        ("CCA", "serial"),
    ],
)
def test_a_small_version_of_the_study(kind, design):
    outcome = designs.study(kind, design, 30, draws=99)
    # Level 5% and coverage 88% each pass these less than once in a hundred.
    assert outcome.too_many.mean() <= 0.12
    assert outcome.too_few.max() <= 0.1
    assert outcome.covered.mean() >= 0.76


@pytest.mark.parametrize(("design", "rank"), [("weighted", 1), ("serial", 0)])
@pytest.mark.filterwarnings("ignore:The test finds too many modes")  # such alarms count too
def test_heavy_samples_and_adjacent_blocks_of_wide_fields_make_no_further_mode(design, rank):
    kind, rng, n_alarms = designs.KINDS["Wide CCA"], np.random.default_rng(0), 0
    for _ in range(30):
        noise, options = designs.sample(design, kind, rng)
        fit = kind.fit(noise, rank, options.get("weights"))
        test = mp.rank_test(fit, n_modes=rank + 1, draws=39, seed=rng, **options)
        n_alarms += test.n_significant.item() > rank
    assert n_alarms <= 4  # level 5% passes this less than once in 50


@allow_doubts
@pytest.mark.parametrize("kind", ["table", "splines", "many"])
def test_repeating_records_inside_groups_adds_no_evidence(kind):
    repeated = DATA.iloc[np.arange(N).repeat(9)]
    fit, groups = KINDS[kind](repeated), repeated.index.values
    once, grouped, naive = (
        strengths(mp.bootstrap(f, **options)).std("draw")
        for f, options in [(KINDS[kind](DATA), {}), (fit, {"groups": groups}), (fit, {})]
    )
    assert_close(grouped, once, rtol=0.12)
    assert_close(3 * naive, once, rtol=0.12)
    assert mp.rank_test(fit, groups=groups, n_modes=3).n_significant == 2
    assert mp.rank_test(fit, n_modes=3).n_significant == 3


@allow_doubts
@pytest.mark.parametrize("tool", TOOLS)
@pytest.mark.parametrize("pair", ["ab", "uv"])
class TestEveryTool:
    def test_the_scale_of_weights_does_not_matter(self, tool, pair):
        x, y = DATA[pair[0]], DATA[pair[1]]
        expected = tool(x, y, weights=DATA.survey, groups=DATA.school)
        for scale in 1e-300, 1e160:
            found = tool(x, y, weights=DATA.survey * scale, groups=DATA.school)
            xr.testing.assert_allclose(found, expected, atol=1e-7)

    def test_the_design_is_lined_up_with_records_that_have_gaps(self, tool, pair):
        gaps = DATA.astype({"a": "Int64"}).assign(
            **{pair[0]: lambda d: d[pair[0]].mask(d.index % 7 == 0)}
        )
        found, expected = (
            tool(mp.decompose(d[pair[0]], d[pair[1]]), groups=d.school, strata=d.region)
            for d in (gaps, gaps.dropna())
        )
        xr.testing.assert_allclose(found, expected)

    @pytest.mark.parametrize(
        ("options", "message"),
        [
            ({"groups": np.zeros(N, int)}, "only 1 group"),
            ({"groups": DATA.school, "strata": DATA.school.clip(0, 1)}, "stratum 0 has only 1"),
            ({"groups": DATA.school.mask(DATA.index < 2).astype("Int64")}, "missing for 2"),
            ({"groups": np.arange(9)}, r"groups.*9"),
            ({"block": 151}, "at most 150"),
            ({"block": 0}, "block"),
            ({"block": 5, "groups": DATA.school}, "not both"),
            ({"groups": DATA.school, "weights": 1.0 * (DATA.school == 3)}, "weight in only 1"),
            ({"weights": np.zeros(N)}, "weight"),
            ({"weights": -DATA.survey}, "negative"),
        ],
    )
    def test_bad_designs_are_named(self, tool, pair, options, message):
        x, y = DATA[pair[0]], DATA[pair[1]]
        for arguments in (x, y), (mp.decompose(x, y),):
            with pytest.raises((ValueError, TypeError), match=message):
                tool(*arguments, **options)


def test_a_table_cannot_tell_its_records_apart(caith):
    with pytest.raises(TypeError, match="groups= can only be used with records"):
        mp.rank_test(caith, groups=np.arange(20))


@pytest.mark.parametrize("fit", [KINDS["table"](DATA), cca_of("plain")])
def test_few_groups_get_a_warning_and_too_few_an_error(fit):
    with pytest.warns(mp.ApproximationWarning, match="8 groups are too few"):
        assert mp.bootstrap(fit, groups=np.arange(N) % 8).attrs["reliable"] == [0, 0]
    for test in mp.rank_test, mp.independence_test:
        with pytest.warns(mp.ApproximationWarning, match="only 8 groups"):
            test(fit, groups=np.arange(N) % 8)
        with pytest.raises(ValueError, match="too few groups for a test at level 0.05"):
            test(fit, groups=np.arange(N) % 5)


def test_draws_of_wide_fields_get_a_warning():
    with pytest.warns(mp.ApproximationWarning, match="more features than samples"):
        assert mp.bootstrap(cca_of("wide"), draws=20).attrs["reliable"] == [0, 0]


def test_weights_that_look_like_counts_get_a_warning(caith):
    cells = caith.to_series().reset_index(name="n")
    with pytest.warns(mp.ModalprobWarning) as caught:
        mp.independence_test(cells.eye, cells.hair, weights=cells.n)
    assert any("20 records, not 5,387" in str(warning.message) for warning in caught)


def test_a_series_without_blocks_gets_a_warning():
    rng, time = np.random.default_rng(0), pd.date_range("2001", periods=400)
    x, y = (pd.DataFrame(red_noise(rng, 400, 3), time) for _ in "xy")
    for tool in mp.rank_test, mp.independence_test, mp.bootstrap:
        with pytest.warns(mp.ApproximationWarning, match="allow for that, pass block="):
            tool(mp.cca(x, y))
    assert mp.rank_test(mp.cca(x, y), block=20).n_significant == 0


@pytest.mark.parametrize(
    "fit",
    [
        lambda data: mp.decompose(data.x, data.y, n_modes=1),
        lambda data: mp.decompose(data.x > 0, data.y > 0),
        lambda data: mp.decompose_many(data, n_modes=1),
        lambda data: mp.ace(data, "y"),
    ],
    ids=["curves", "table", "many", "ace"],
)
def test_so_does_any_other_fit_of_a_series(fit):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(red_noise(rng, 400, 2), pd.date_range("2001", periods=400), ["x", "y"])
    data["y"] += data.x
    for tool in mp.rank_test, mp.bootstrap:
        with pytest.warns(mp.ApproximationWarning, match="allow for that, pass block="):
            tool(fit(data), draws=19)
    mp.rank_test(fit(data.set_axis(rng.permutation(data.index))), draws=19)


@allow_doubts
def test_blocks_follow_the_times_however_the_samples_are_laid_out():
    rng, time = np.random.default_rng(0), pd.date_range("2001", periods=120)
    fields = [
        xr.DataArray(red_noise(rng, 120, 4, 2), {"time": time}, ["time", "member", dim])
        for dim in "pq"
    ]
    expected = mp.bootstrap(mp.cca(*fields, dim=["time", "member"]), block=6, draws=20)
    order = rng.permutation(480)
    stacked = mp.cca(*(field.stack(s=["member", "time"]).isel(s=order) for field in fields))
    assert_close(mp.bootstrap(stacked, block=6, draws=20).sigma, expected.sigma)
    with pytest.warns(mp.ApproximationWarning, match="allow for that, pass block="):
        mp.rank_test(stacked)


@pytest.mark.parametrize("pair", ["ab", "uv"])
def test_groups_outside_a_subpopulation_do_not_count(pair):
    x, y = DATA[pair[0]], DATA[pair[1]]
    options = {"groups": np.arange(N) // 30, "weights": 1.0 * (np.arange(N) < 90)}
    with pytest.raises(ValueError, match="the data has 3"):
        mp.independence_test(x, y, **options)
    with pytest.warns(mp.ApproximationWarning, match="3 groups are too few"):
        assert mp.bootstrap(x, y, n_modes=1, debias=False, **options).sigma.min() > 0.5


@allow_doubts
@pytest.mark.parametrize("tool", TOOLS)
def test_a_weighted_table_uses_the_records_that_it_kept(tool):
    fit = mp.decompose(DATA.a, DATA.b, weights=DATA.survey)
    xr.testing.assert_identical(tool(fit), tool(fit, weights=DATA.survey))


@allow_doubts
def test_many_whole_floats_get_a_warning():
    ages = (DATA.u * 3).round()
    with pytest.warns(mp.DataWarning, match="'u' holds 19 different whole numbers"):
        found = mp.bootstrap(ages, DATA.a, draws=9)
    assert_close(found.sigma, mp.bootstrap(ages.astype("category"), DATA.a, draws=9).sigma)


def test_a_coordinate_can_name_the_groups():
    time = pd.date_range("2001", periods=N, freq="MS")
    x, y = (
        xr.DataArray(field.values, {"time": time}, ["time", dim])
        for field, dim in zip(fields_of("plain"), "pq", strict=True)
    )
    by_name, by_value = (mp.rank_test(mp.cca(x, y), groups=g) for g in ("time.year", time.year))
    xr.testing.assert_identical(by_name, by_value)
    with pytest.raises(ValueError, match="not a part of a date"):
        mp.rank_test(mp.cca(x, y), groups="time.decade")


def test_a_weighted_cca_is_that_of_repeated_samples():
    (x, y), times = fields_of("plain"), np.arange(N) % 3
    found = mp.cca(x, y, weights=1e-200 * times)
    rows = np.arange(N).repeat(times)
    assert_close(found.sigma, mp.cca(x.iloc[rows], y.iloc[rows]).sigma)
    assert found.n_samples == 400
    assert "400; weighted" in repr(found)
