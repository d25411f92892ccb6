"""Inference in which a table's rows are the units."""

import itertools

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import modalprob as mp
from modalprob.uncertainty import cross_validate, noise_floor
from tests.methods.fits import allow_doubts
from tests.methods.pair.rows.dense import COVER, MEADOWS, PLANTS, SOIL, Side, community
from tests.methods.pair.rows.test_fits import CALLS, VEGAN
from tests.support import allow_degenerate, assert_close, assert_described

BY_SITE = {"groups": "site"}
CONSTRAINED = mp.decompose(COVER, x_basis=Side(SOIL[["Al", "P", "K"]]))


@pytest.mark.parametrize(("call", "vegan"), list(zip(CALLS, VEGAN, strict=False)))
def test_p_values_are_near_vegans(call, vegan):
    """vegan permutes the table's residuals, and we those of the variables."""
    table, variables, given = call
    held = {} if given is None else {"given": given, "given_basis": "linear"}
    modes = mp.decompose(table, x_basis=Side(variables), **held)
    assert mp.independence_test(modes, **BY_SITE).p_value < 0.005
    found = mp.rank_test(modes, draws=999, **BY_SITE)
    assert_close(found.p_value, vegan["p_by_axis"], atol=0.01, rtol=0.7)
    assert_described(found)


def test_the_overall_test_is_that_of_all_permutations():
    table, al = COVER[:5].loc[:, lambda t: t.any()], SOIL.P[:5].to_numpy()
    p = table.values / table.values.sum()
    px, py = p.sum(axis=1), p.sum(axis=0)

    def inertia(values):
        values = values - px @ values
        return np.sum((values @ p) ** 2 / py) / (px @ values**2)

    drawn = np.array([inertia(np.array(order)) for order in itertools.permutations(al)])
    modes = mp.decompose(table, x_basis=Side(al))
    found = [mp.independence_test(modes, seed=seed, **BY_SITE) for seed in range(20)]
    assert_close(found[0].statistic, inertia(al))
    exact = np.mean(drawn >= inertia(al) - 1e-12)
    assert_close(np.mean([test.p_value for test in found]), exact, atol=0.03)


def test_noise_explains_nothing_by_rows_and_gets_a_warning_otherwise():
    rng = np.random.default_rng(0)
    table = community(rng, (24, 30))
    fits = [mp.decompose(table, x_basis=Side(rng.normal(size=(24, 2)))) for _ in range(40)]
    assert sum(mp.rank_test(m, draws=39, **BY_SITE).n_significant > 0 for m in fits) <= 5
    with pytest.warns(
        mp.ApproximationWarning, match="allowing for the side information.*groups='site'"
    ):
        assert mp.rank_test(fits[0], draws=39).n_significant == 2


@allow_doubts
def test_a_variable_of_groups_of_rows_is_judged_by_the_groups():
    rng = np.random.default_rng(0)
    table, plot = community(rng, (80, 20), n_classes=16, effect=0.8), np.arange(80) % 16
    fits = [mp.decompose(table, x_basis=Side(rng.normal(size=16)[plot])) for _ in range(20)]
    alarms = [
        sum(mp.rank_test(fit, groups=groups, draws=39).n_significant.item() for fit in fits)
        for groups in ("site", plot)
    ]
    assert alarms[0] >= 15
    assert alarms[1] <= 3


def test_a_variable_that_changes_inside_groups_is_flipped_by_group():
    rng = np.random.default_rng(0)
    table, plot = community(rng, (80, 20), n_classes=16, effect=0.8), np.arange(80) % 16
    variables = rng.normal(size=(20, 16))[:, plot] + 0.3 * rng.normal(size=(20, 80))
    tests = [
        mp.independence_test(mp.decompose(table, x_basis=Side(v)), groups=plot) for v in variables
    ]
    assert tests[0].method == "flips of groups of rows"
    assert sum(test.p_value <= 0.05 for test in tests) <= 3


@pytest.mark.parametrize("basis", ["categorical", "linear"])
def test_a_control_may_set_the_spread_of_both_the_table_and_the_variable(basis):
    rng, is_wild = np.random.default_rng(0), np.arange(80) < 20
    table = community(rng, (80, 20))
    table[~is_wild] = rng.poisson(15, (60, 20))
    given = is_wild if basis == "categorical" else np.arange(80.0)
    sides = (Side(rng.normal(size=80) * is_wild) for _ in range(20))
    fits = (mp.decompose(table, x_basis=side, given=given, given_basis=basis) for side in sides)
    assert sum(mp.rank_test(fit, draws=39).n_significant for fit in fits) <= 3


@pytest.mark.parametrize("kind", ["deep", "patchy"])
def test_a_variable_that_picks_out_noisy_rows_explains_nothing(kind):
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(80):
        depth, shape = rng.lognormal(size=60), np.where(np.arange(60) < 10, 0.5, 5)[:, None]
        sizes = depth[:, None] if kind == "deep" else rng.gamma(shape, 1 / shape, (60, 40))
        table = (community(rng) if kind == "deep" else 10 + 0 * community(rng)) * sizes
        modes = mp.decompose(table, x_basis=Side(depth if kind == "deep" else shape))
        alarms += mp.rank_test(modes, draws=39, seed=rng, **BY_SITE).n_significant
    assert alarms <= 10


def test_a_patchy_level_of_a_balanced_factor_is_no_mode():
    rng, habitat = np.random.default_rng(0), pd.Categorical(np.arange(60) % 6)
    shape = np.where(habitat == 0, 1, 3)[:, None]
    tables = (rng.poisson(10 * rng.gamma(shape, 1 / shape, (60, 40))) for _ in range(20))
    fits = (mp.decompose(table, x_basis=Side(habitat)) for table in tables)
    assert sum(mp.rank_test(fit, groups="x", draws=39).n_significant for fit in fits) <= 2


def test_x_names_the_rows_even_beside_a_variable_of_that_name():
    east = pd.Series(np.arange(24) % 6, COVER.index)
    tests = [
        mp.rank_test(mp.decompose(COVER, x_basis=Side(east.rename(name))), groups="x").p_value
        for name in ("x", "east")
    ]
    assert_close(*tests)


@allow_doubts
def test_a_table_remembers_how_it_was_given(tmp_path):
    halves = map(mp.Joint.from_table, (table := community(np.random.default_rng(0)), table))
    with pytest.warns(mp.ApproximationWarning, match="pass groups='site'"):
        mp.independence_test(sum(halves))
    mp.Joint.from_table(PLANTS.values.T).transpose().save(tmp_path / "table.nc")
    modes = mp.decompose(mp.load(tmp_path / "table.nc"), given=MEADOWS.Use)
    assert_close(modes.sigma, mp.decompose(PLANTS, given=MEADOWS.Use).sigma)
    tests = (mp.rank_test(modes, strata="Use", draws=19, data=own) for own in (None, modes.joint))
    assert_close(*(test.p_value for test in tests))


@allow_doubts
def test_many_controls_leave_enough_permutations():
    rng = np.random.default_rng(0)
    table, given = (
        community(rng, n_classes=2, effect=0.6),
        rng.integers(3, size=(60, 5)).astype(str),
    )
    assert (
        mp.independence_test(
            mp.decompose(table, x_basis=Side(table.index % 2), given=given)
        ).p_value
        < 0.01
    )


def test_an_interaction_of_two_controls_can_be_found():
    a, b = np.arange(60) % 2 == 0, np.arange(60) % 4 < 2
    table = community(np.random.default_rng(0), n_classes=4, effect=1)
    modes = mp.decompose(table, x_basis=Side(a & b), given={"a": a, "b": b})
    assert mp.independence_test(modes).p_value < 0.01


def test_rows_are_permuted_inside_their_strata():
    modes = mp.decompose(PLANTS, x_basis=Side(MEADOWS.Management))
    assert mp.independence_test(modes, strata=MEADOWS.Management, **BY_SITE).p_value == 1


@allow_doubts
@allow_degenerate
class TestFreeModes:
    @pytest.mark.parametrize("spread", [0, 1.5])
    def test_overdispersion_makes_none(self, spread):
        rng = np.random.default_rng(0)
        tables = (community(rng, spread=spread) for _ in range(30))
        assert sum(mp.rank_test(t, draws=39, **BY_SITE).n_significant > 0 for t in tables) <= 4

    @pytest.mark.parametrize("shape", [(60, 40), (170, 160)])
    def test_real_ones_are_counted(self, shape):
        table = community(np.random.default_rng(0), shape, n_classes=4, effect=1, spread=1)
        assert mp.rank_test(table, draws=39, **BY_SITE).n_significant == 3
        assert mp.independence_test(table[:60], **BY_SITE).p_value < 0.01
        scores = cross_validate(table, n_modes=8, regularize=None, **BY_SITE)
        assert (scores.correlation[:3] > 0.15).all()
        assert abs(scores.correlation[3:].mean()) < scores.correlation[:3].mean() / 3

    @pytest.mark.parametrize("option", ["given", "batch"])
    def test_those_of_a_control_are_gone(self, option):
        table = community(np.random.default_rng(0), n_classes=3, effect=1)
        modes = mp.decompose(table, **{option: (table.index % 3).astype(str)})
        assert mp.rank_test(modes, draws=39).n_significant == 0
        assert cross_validate(modes, n_modes=3, regularize=None).best_n_modes == 0

    def test_a_strong_control_leaves_none_behind(self):
        rng, given = np.random.default_rng(0), np.arange(300) % 2 == 0
        tables = (community(rng, (300, 30), n_classes=2, effect=1.5, spread=1) for _ in range(10))
        fits = (mp.decompose(table, given=given, n_modes=1) for table in tables)
        assert sum(mp.rank_test(fit, draws=39, n_modes=1).n_significant for fit in fits) <= 2

    @pytest.mark.parametrize("shape", [(1000, 30), (30, 3000)])
    def test_many_thin_rows_or_columns_make_none(self, shape):
        rng = np.random.default_rng(0)
        tables = (rng.poisson(community(rng, shape, spread=1.2) / 150) for _ in range(8))
        tests = (mp.rank_test(table, draws=19, n_modes=1, groups="x") for table in tables)
        assert sum(test.n_significant for test in tests) <= 1

    def test_draws_that_are_spared_change_nothing(self, monkeypatch):
        table = community(np.random.default_rng(0), n_classes=3, effect=2)
        expected = mp.rank_test(table, n_modes=2, **BY_SITE).p_value
        monkeypatch.setattr("modalprob.methods.pair.by_rows.cell_flips._COSTLY_CELLS", 0)
        assert_close(mp.rank_test(table, n_modes=2, **BY_SITE).p_value, expected)

    def test_two_clusters_are_too_few(self):
        with pytest.raises(ValueError, match="too few groups"):
            mp.rank_test(PLANTS, groups=MEADOWS.A1 > 4)

    def test_the_noise_of_one_column_is_named(self):
        rng = np.random.default_rng(0)
        table = community(rng, (200, 60), n_classes=2, effect=0.4)
        table["wild"] = rng.poisson(rng.gamma(0.1, 2000, 200))
        with pytest.warns(mp.ApproximationWarning, match="mode 1 of the fit is not among them"):
            assert mp.rank_test(table, draws=39, **BY_SITE).n_significant == 1

    def test_a_huge_table_is_refused(self, monkeypatch):
        monkeypatch.setattr("modalprob.methods.pair.by_rows.cell_flips.MOST_CELLS", 100)
        with pytest.raises(ValueError, match="at most 100 cells.*cross_validate"):
            mp.rank_test(PLANTS, **BY_SITE)


@allow_doubts
class TestBootstrap:
    @pytest.mark.parametrize(
        "options",
        [{}, {"x_basis": Side(SOIL[["Al", "P"]]), "given": SOIL.N > 20}, {"batch": SOIL.N > 20}],
    )
    def test_a_draw_is_the_fit_to_repeated_rows(self, options, monkeypatch):
        times = np.random.default_rng(0).multinomial(24, np.ones(24) / 24)
        monkeypatch.setattr(
            "modalprob.methods.pair.by_rows.draws.resample_units", lambda *_, rng: times[None] * 1.0
        )
        modes = mp.decompose(COVER, n_modes=2, **options)
        draw = mp.bootstrap(modes, draws=2, debias=False, **BY_SITE).isel(chain=0, draw=0)
        again = mp.decompose(mp.Joint.from_table(COVER.mul(times, axis=0)), n_modes=2, **options)
        signs = np.sign((draw.g * again.g * modes.py).sum("species"))
        assert_close(draw.sigma, again.sigma)
        assert_close(draw.g * signs, again.g)
        held = {"batch": options["batch"]} if "batch" in options else {}
        placed = again.f if "x_basis" in options else again.project(x=COVER, **held)
        shown = times > 0 if "x_basis" in options else slice(None)
        assert_close((draw.f * signs)[shown], placed[shown])
        assert draw.f.all()

    def test_the_spread_is_that_of_new_sets_of_rows(self):
        rng = np.random.default_rng(0)
        population = community(rng, (6000, 12), n_classes=2, effect=1)
        samples = [population.sample(80, random_state=rng) for _ in range(100)]
        spread = np.std([mp.decompose(table, n_modes=1).sigma for table in samples])
        draws = [mp.bootstrap(table, n_modes=1, draws=60, **BY_SITE) for table in samples[:4]]
        assert_close(np.mean([own.sigma.std() for own in draws]), spread, rtol=0.3)
        assert mp.bootstrap(samples[0], n_modes=1, draws=60).sigma.std() < spread / 2


TOOLS = {
    "rank_test": lambda fit, **o: mp.rank_test(fit, draws=39, n_modes=2, **o).p_value,
    "independence_test": lambda fit, **o: mp.independence_test(fit, **o).p_value,
    "bootstrap": lambda fit, **o: mp.bootstrap(fit, draws=10, n_modes=2, **o).sigma,
    "cross_validate": lambda fit, **o: cross_validate(fit, n_modes=2, regularize=0, **o).h_score,
    "noise_floor": lambda fit, **o: xr.DataArray(noise_floor(fit, **o)),
}


@pytest.mark.parametrize("tool", TOOLS.values(), ids=TOOLS)
class TestEveryTool:
    @allow_doubts
    def test_neither_the_scale_nor_the_orientation_matters(self, tool):
        side = Side(SOIL[["Al", "P", "K"]])
        for fit, other in [
            (CONSTRAINED, mp.decompose(100 * COVER.T, y_basis=side)),
            (COVER, xr.DataArray(COVER.T / 7)),
        ]:
            assert_close(tool(fit, **BY_SITE), tool(other, **BY_SITE), atol=1e-5)

    def test_an_overdispersed_table_without_groups_gets_a_warning(self, tool):
        with pytest.warns(mp.ApproximationWarning, match="pass groups='site'"):
            tool(community(np.random.default_rng(0)))

    @allow_doubts
    def test_a_fit_with_batches_goes_by_rows_also_when_loaded(self, tool, tmp_path):
        modes = mp.decompose(COVER, batch=SOIL.N > 20, given=SOIL.pH)
        modes.save(tmp_path / "modes.nc")
        assert_close(tool(mp.load(tmp_path / "modes.nc")), tool(modes, **BY_SITE))


@allow_doubts
def test_the_table_may_come_as_data_or_from_long_records(tmp_path):
    expected, cells = TOOLS["rank_test"](CONSTRAINED, **BY_SITE), COVER.stack().reset_index()
    CONSTRAINED.save(tmp_path / "modes.nc", joint=False)
    assert_close(
        TOOLS["rank_test"](mp.load(tmp_path / "modes.nc"), data=COVER, **BY_SITE), expected
    )
    side = Side(SOIL[["Al", "P", "K"]])
    long = mp.decompose(cells.site, cells.species, weights=cells[0], x_basis=side)
    assert_close(TOOLS["rank_test"](long, **BY_SITE), expected, atol=0.08)


def test_a_table_that_was_counted_from_records_gets_no_warning(tmp_path):
    x, other, is_same = np.random.default_rng(0).integers([[20], [20], [2]], size=(3, 5000))
    mp.count(x, np.where(is_same, x, other)).save(tmp_path / "counted.nc")
    joint = mp.load(tmp_path / "counted.nc")
    assert mp.independence_test(joint).p_value < 1e-9
    mp.Joint.from_table(joint.counts()).save(tmp_path / "given.nc")
    with pytest.warns(mp.ApproximationWarning, match="If they are classes"):
        mp.independence_test(mp.load(tmp_path / "given.nc"))


def test_the_test_of_the_whole_table_says_that_it_ignores_side_information():
    with pytest.warns(mp.DataWarning, match="whole table, and ignores its side.*groups='site'"):
        mp.independence_test(CONSTRAINED, n=100)


@allow_doubts
def test_a_design_may_name_the_fits_own_variables(tmp_path):
    modes = mp.decompose(PLANTS, x_basis=Side(MEADOWS[["A1", "Manure"]]), batch=MEADOWS.Use)
    modes.save(tmp_path / "modes.nc")
    for name in "Manure", "Use":
        named = mp.bootstrap(mp.load(tmp_path / "modes.nc"), groups=name, draws=5)
        assert_close(named.sigma, mp.bootstrap(modes, groups=MEADOWS[name], draws=5).sigma)


def test_counts_of_independent_records_get_no_warning():
    rng = np.random.default_rng(0)
    means = rng.lognormal(3, 0.7, (4, 30))[np.arange(50) % 4]
    assert mp.rank_test(rng.poisson(means), draws=39).n_significant == 3
    classes = Side(pd.Categorical(np.arange(50) % 4))
    assert mp.rank_test(mp.decompose(rng.poisson(means), x_basis=classes)).n_significant == 3


@allow_doubts
def test_each_layer_goes_by_rows_but_their_change_cannot():
    cube = xr.concat([xr.DataArray(PLANTS), xr.DataArray(PLANTS + 1)], "year")
    layers = mp.decompose(cube, by="year", n_modes=2)
    found, alone = (mp.rank_test(own, n_modes=1, **BY_SITE) for own in (layers, PLANTS))
    assert_close(found.p_value[0], alone.p_value)
    with pytest.raises(TypeError, match="cannot take whole rows"):
        layers.change_test(**BY_SITE)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({}, ValueError, "name of their dimension as groups="),
        ({"groups": "plot"}, ValueError, "no 'plot'.*groups='site' or groups='species'"),
        ({"groups": "site", "n": 100}, TypeError, "n= is not needed"),
        ({"groups": "site", "weights": np.ones(24)}, TypeError, "weights= is for records"),
        ({"strata": SOIL.N > 20}, TypeError, "pass groups='site'"),
        ({"groups": np.arange(24) % 3}, ValueError, "too few groups"),
    ],
)
def test_bad_designs(options, error, message):
    with pytest.raises(error, match=message):
        mp.rank_test(CONSTRAINED, **options)


def test_controls_say_which_labels_were_sampled():
    with pytest.raises(ValueError, match="for 'site', so those rows are the sampled units"):
        mp.bootstrap(mp.decompose(COVER, given=SOIL.pH), groups="species")
