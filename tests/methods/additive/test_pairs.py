"""Pairs of columns as terms of an additive fit."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import modalprob as mp
from modalprob.methods.additive import search
from modalprob.methods.additive.misfit import _RIDGES, Misfit, SquaredLoss
from modalprob.methods.result import fit_of
from tests.methods.additive.samples import interacting
from tests.support import ROOT, assert_close, assert_described

FRAME, TERMS = interacting()
PAIRS = [("a", "b"), ("c", "shop")]


def linear(frame=FRAME, **options):
    return mp.ace(frame, "y", y_basis="linear", **options)


@pytest.fixture(scope="module")
def fit():
    return linear(interactions=5)


def test_the_true_pairs_are_found_and_no_others(fit):
    assert sorted(fit.interactions) == PAIRS
    found = fit.transform(FRAME).to_pandas()
    for name in TERMS:
        assert (found[name] - TERMS[name]).std() < 0.2 * TERMS[name].std()
        assert_close(fit.importance.sel(term=name), found[name].std(ddof=0) / FRAME.y.std(ddof=0))
    assert_close(fit.predict(FRAME), FRAME.y.mean() + found.sum(axis=1))
    assert linear(interactions=1).interactions == fit.interactions[:1]
    assert "2 kept, of 5" in repr(fit)


def test_a_pair_leaves_the_main_effects_to_its_columns(fit):
    found = fit.transform(FRAME).to_pandas()
    assert found["c:shop"].groupby(FRAME.shop).mean().abs().max() < 0.01
    for alone in FRAME.a, FRAME.b, FRAME.a**2:
        assert abs(np.corrcoef(found["a:b"], alone)[0, 1]) < 0.01


def test_the_term_of_a_pair_is_over_both_columns(fit):
    term = fit.terms["c:shop"]
    assert term.dims == term.se.dims == ("c", "shop")
    assert_described(term)
    cells = term.to_dataframe().reset_index()
    new = cells[["c", "shop"]].assign(a=0, b=0, idle=0)
    assert_close(fit.transform(new).sel(term="c:shop"), cells.effect)

    def lines(frame):
        return np.column_stack([frame.c, pd.get_dummies(frame.shop)]).astype(float)

    main_effects = np.linalg.lstsq(lines(FRAME), TERMS["c:shop"])[0]  # by chance, in these records
    truth = cells.c * cells.shop.map({"x": -1, "y": 0, "z": 1}) - lines(cells) @ main_effects
    assert ((cells.lower < truth) & (truth < cells.upper)).mean() > 0.7


def test_a_gap_or_a_new_label_has_no_effect_in_a_pair(fit):
    new = FRAME.head(3).assign(c=[np.nan, 1, 1], shop=["x", None, "new"])
    assert_close(fit.transform(new).sel(term="c:shop"), 0)
    assert fit.transform(new, unseen="nan").sel(term="c:shop").isnull().values.tolist() == [0, 0, 1]


@pytest.mark.parametrize("y_basis", ["spline", "categorical"])
def test_a_pair_without_main_effects_is_found_for_any_target(y_basis):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.standard_normal((800, 6)), columns=list("uvwxyz"))
    target = frame.v * frame.y + 0.5 * rng.standard_normal(800)
    target = np.digitize(target, [-0.4, 0.4]) if y_basis == "categorical" else target
    fit = mp.ace(frame, target, y_basis=y_basis, interactions=3)
    assert fit.interactions == (("v", "y"),)
    assert mp.uncertainty.cross_validate(fit, n_folds=2).correlation > 0.6


@pytest.mark.filterwarnings("ignore:The sum of the terms is dominated")
def test_real_columns_rarely_get_a_pair_once_the_link_is_broken():
    houses = mp.datasets.ames().iloc[::4, :16].drop(columns=["Utilities", "Street"])
    prices, rng = mp.datasets.ames().Sale_Price[::4].to_numpy(), np.random.default_rng(0)
    fits = [mp.ace(houses, rng.permutation(prices), interactions=5) for _ in range(10)]
    assert sum(len(fit.interactions) for fit in fits) <= 1


@pytest.mark.filterwarnings("ignore:The sum of the terms is dominated")
@pytest.mark.parametrize("scale", [np.positive, np.exp])
def test_the_bend_of_a_transformed_target_makes_no_pair(scale):
    a, b, noise = np.random.default_rng(0).standard_normal((3, 5000))
    assert (
        mp.ace({"a": a, "b": b}, scale((a + b**2 + noise) / 3), interactions=1).interactions == ()
    )


@pytest.mark.filterwarnings("ignore::modalprob.ModalprobWarning")
@pytest.mark.parametrize("n_records", [8, 24])
def test_short_data_rarely_gets_a_false_pair(n_records):
    rng, n_found = np.random.default_rng(0), 0
    for _ in range(10):
        x = rng.standard_normal((n_records, 4))
        y = x[:, 0] + rng.standard_normal(n_records)
        n_found += sum(
            bool(mp.ace(x, own, interactions=2).interactions) for own in (y, y > np.median(y))
        )
    assert n_found <= 2


def test_weights_that_count_repeats_find_the_pairs_of_the_repeated_records():
    cells = pd.MultiIndex.from_product([["u", "v"], ["p", "q"], [0, 1]], names=[*"aby"])
    counts = pd.Series([60, 20, 25, 55, 30, 50, 70, 10], cells)
    rows, repeated = (own.to_frame(index=False) for own in (cells, cells.repeat(counts)))
    model = mp.learn.ACEClassifier(interactions=1)
    expected = model.fit(repeated[["a", "b"]], repeated.y).predict_proba(rows[["a", "b"]])
    model.fit(rows[["a", "b"]], rows.y, sample_weight=counts.to_numpy())
    assert model.ace_.interactions == (("a", "b"),)
    assert_close(model.predict_proba(rows[["a", "b"]]), expected, 1e-6)


def test_two_columns_of_many_labels_keep_every_cell_or_are_refused():
    def table(size):
        rng, (u, v) = np.random.default_rng(0), np.divmod(np.arange(8 * size**2) % size**2, size)
        cells = rng.standard_normal((size, size))[u, v]
        frame = pd.DataFrame({"u": u, "v": v}).map("n{}".format)
        return frame.assign(y=cells + 0.1 * rng.standard_normal(len(u))), cells

    frame, cells = table(22)
    assert (linear(frame, interactions=[("u", "v")]).predict(frame) - cells).std() < 0.05
    with pytest.raises(ValueError, match="'u', 'v' make 1,600 combinations"):
        linear(table(40)[0], interactions=[("u", "v")])


def test_the_sample_passes_over_records_without_weight_and_differs_between_chunks(fit, monkeypatch):
    monkeypatch.setattr(search, "_MOST_RECORDS", len(FRAME))
    padded = pd.concat([FRAME] * 20, ignore_index=True)
    weights = np.where(padded.index < len(FRAME), 1.0, 0)
    assert linear(padded, weights=weights, interactions=5).interactions == fit.interactions
    records = fit_of(fit).records
    first, second = (records.select(np.arange(start, start + 400)) for start in (0, 400))
    rows = [
        np.isin(own.variables[0].values, search._sample(0.5, own)[0].variables[0].values)
        for own in (first, second)
    ]
    assert 0.3 < np.mean(rows[0] == rows[1]) < 0.7


def test_the_held_out_step_is_that_of_a_fit_without_the_record():
    rng = np.random.default_rng(0)
    functions, y, weights = rng.standard_normal((12, 3)), rng.random(12), rng.uniform(1, 2, 12)
    misfit = Misfit(SquaredLoss(0.5), np.zeros((12, 1)), y, weights, np.ones(12))
    for ridge, (_, held_out) in zip(_RIDGES, misfit._steps(functions), strict=True):
        for i, others in enumerate(weights * (1 - np.eye(12))):
            moments = functions.T * others @ functions + ridge * weights.mean() * np.eye(3)
            assert_close(
                held_out[i, 0], functions[i] @ np.linalg.solve(moments, functions.T @ (others * y))
            )


def test_a_listed_pair_that_does_not_help_is_left_out_with_a_warning(fit):
    with pytest.warns(mp.DataWarning, match="did not help on held-out records.*'a:idle'"):
        listed = linear(interactions=[*PAIRS, ["a", "idle"], ("b", "a")])
    assert list(listed.interactions) == PAIRS
    assert_close(listed.predict(FRAME), fit.predict(FRAME), 1e-6)


def test_only_one_of_two_copies_gets_a_pair():
    with pytest.warns(mp.DataWarning, match="repeat each other"):
        assert sorted(linear(FRAME.assign(copy=2 * FRAME.a), interactions=5).interactions) == PAIRS


@pytest.mark.filterwarnings("ignore:Left out")
@pytest.mark.parametrize(
    ("interactions", "error", "message"),
    [
        ([("a", "nope")], ValueError, "interactions= names 'nope', but the data has"),
        ([("a", "y")], ValueError, "names the target 'y'"),
        ([("a", "a")], ValueError, "'a' with itself"),
        ([("a", "flat")], ValueError, "'flat', which the fit leaves out"),
        (("a", "b"), TypeError, "a list of pairs"),
        ([("a", "b", "c")], TypeError, "a list of pairs"),
        ("all", TypeError, "a number of pairs"),
        (True, TypeError, "must be an integer"),
        (-1, ValueError, "at least 0"),
    ],
)
def test_bad_interactions_are_refused(interactions, error, message):
    with pytest.raises(error, match=message):
        linear(FRAME.assign(flat=1), interactions=interactions)


def test_a_lone_predictor_has_no_pairs_and_a_column_keeps_its_name():
    assert linear(FRAME[["a", "y"]], interactions=3).interactions == ()
    assert "a:b_x" in linear(FRAME.rename(columns={"idle": "a:b"}), interactions=2).terms
    alike = FRAME.rename(columns={"a": "p:q", "b": "r", "c": "p", "shop": "q:r"})
    assert {"p:q:r", "p:q:r_x"} < set(linear(alike, interactions=2).terms)


def test_dask_gives_the_same_fit_and_long_data_is_searched_in_a_sample(fit, monkeypatch):
    lazy = dd.from_pandas(FRAME, npartitions=3)
    assert_close(linear(lazy, interactions=5).predict(lazy).compute(), fit.predict(FRAME), 1e-7)
    monkeypatch.setattr(search, "_MOST_RECORDS", 400)
    sampled = linear(lazy, interactions=5)
    assert sorted(sampled.interactions) == PAIRS
    assert (sampled.predict(FRAME) - fit.predict(FRAME)).std() < 0.05


def test_the_bootstrap_draws_the_pairs(fit):
    draws = mp.bootstrap(fit, draws=60)
    drawn, term = draws["f_c:shop"].isel(chain=0), fit.terms["c:shop"]
    assert_close(drawn.mean("draw"), term, 0.1)
    assert 0.7 < np.median(drawn.std("draw").values / term.se.values) < 1.4
    table = mp.uncertainty.interval_table(fit, draws).query("variable == 'c:shop'")
    assert table.label.iloc[1] == (term.c[0], "y")
    assert len(fit.plot.terms(draws=draws)) == 7


def test_the_rank_test_takes_every_listed_pair_and_refuses_pairs_that_were_found(fit):
    with pytest.raises(ValueError, match="interactions=5 cannot be tested"):
        mp.rank_test(fit)
    pure = FRAME.assign(y=FRAME.a * FRAME.b)
    assert mp.rank_test(linear(pure, interactions=PAIRS[:1]), draws=99).p_value == 0.01
    with pytest.warns(mp.DataWarning, match="did not help"):
        listed = linear(pure, interactions=[("a", "idle")])
    assert mp.rank_test(listed, draws=99).sigma > mp.rank_test(linear(pure), draws=99).sigma


def test_each_fold_finds_its_own_pairs(fit):
    groups, scores = FRAME.index % 2, []
    for held in groups == 0, groups == 1:
        errors = FRAME.y[held] - linear(FRAME[~held], interactions=5).predict(FRAME[held])
        scores.append(1 - np.mean(errors**2) / FRAME.y[held].var(ddof=0))
    found = mp.uncertainty.cross_validate(fit, groups=groups, n_folds=2)
    assert_close(found.r_squared, np.mean(scores), 1e-6)


def test_a_number_with_a_label_has_a_curve_for_each_level(fit):
    (ax,), term = fit.plot.terms("c:shop"), fit.terms["c:shop"]
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["x", "y", "z"]
    for line, expected in zip(ax.lines, term.T, strict=False):
        assert_close(np.interp(term.c[2:-2], *line.get_data()), expected[2:-2], 1e-3)
    (ax,) = fit.plot.terms("a:b")
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("a", "b")


def every_kind():
    """Pairs of dates, hours, lines and labels, in both orders, with gaps."""
    frame = pd.DataFrame(
        {
            "shop": FRAME.shop.replace("x", r"$\oops$"),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta((300 * FRAME.c).round(), "D"),
            "hour": (6 * FRAME.a + 12).mask(FRAME.index % 30 == 0),
            "size": FRAME.b,
            "big": FRAME.idle > 0,
        }
    )
    step = FRAME.shop.map({"x": -1, "y": 0, "z": 1})
    frame["y"] = FRAME.y + 2 * step * np.sign(FRAME.idle)
    bases = {"hour": mp.bases.Periodic(24), "size": "linear"}
    return frame, {
        "bases": bases,
        "interactions": [("shop", "day"), ("hour", "size"), ("big", "shop")],
    }


def saved_fits():
    frame, options = every_kind()
    classes = frame.assign(y=pd.qcut(frame.y, 3, labels=["low", "mid", "high"]))
    return {
        "ace_pairs": (frame, lambda: mp.ace(frame, "y", **options)),
        "ace_two_classes": (two := frame.assign(y=frame.y > 2), lambda: mp.ace(two, "y")),
        "ace_classes": (classes, lambda: mp.ace(classes, "y", interactions=2)),
    }


@pytest.mark.parametrize("name", saved_fits())
def test_pairs_and_classes_are_drawn_and_saved_whole(name, tmp_path):
    frame, make = saved_fits()[name]
    (fit := make()).save(path := tmp_path / "fit.nc")
    with xr.open_datatree(path, engine="h5netcdf") as tree:
        assert tree.attrs["modalprob_format"] == 3
    first = mp.load(ROOT / f"tests/data/format_3/{name}.nc")
    assert repr(mp.load(path)) == repr(fit)
    for loaded, atol in (mp.load(path), 1e-12), (first, 1e-5):
        assert loaded.interactions == fit.interactions
        assert_close(loaded.transform(frame), fit.transform(frame), atol)
        for key, term in fit.terms.items():
            xr.testing.assert_allclose(loaded.terms[key], term, atol=atol)
        if "classes" in name:
            assert_close(loaded.predict_proba(frame), fit.predict_proba(frame), atol)
            xr.testing.assert_allclose(loaded.modes, fit.modes, atol=atol)
            xr.testing.assert_allclose(
                *(own.logit_terms["day"] for own in (loaded, fit)), atol=atol
            )
    again, expected = mp.bootstrap(mp.load(path), draws=3, data=frame), mp.bootstrap(fit, draws=3)
    assert_close(again.importance, expected.importance, 1e-6)
    pictures = [first.plot.terms, *[first.plot.logit_terms] * ("classes" in name)]
    for picture in pictures:
        panels = picture()
        panels[0].figure.canvas.draw()
        assert len(panels) == len(fit.terms)
