"""Passive labels and ordinal variables, against dense versions on the records themselves."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from scipy import linalg, optimize, stats

import modalprob as mp
from tests.support import assert_close, shared

N = 500
rng = np.random.default_rng(0)
traits = rng.standard_normal((N, 2)) @ [[1, 1, -1, 0.3, 0, 0.5], [0, 0.3, 0, 1, 1, -0.5]]
ITEMS = pd.DataFrame(
    np.digitize(traits + rng.standard_normal((N, 6)), [-2, -0.3, 0, 0.2, 1.5]) + 1,
    columns=list("pqrstu"),
)
GAPPY = ITEMS.mask(rng.random(ITEMS.shape) < 0.08)
WORDS = ["never", "seldom", "sometimes", "often", "mostly", "always"]


def in_words(column):
    return pd.Categorical.from_codes(column.fillna(7).astype(int) - 1, [*WORDS, "unsure"], True)


def princals(data, n_modes, nominal=()):
    """Alternate between the records' scores and each variable's isotonic regression on them."""
    scores = ((data - data.mean()) / data.std(ddof=0)).fillna(0)
    free = [linalg.orth((d := pd.get_dummies(data[v]) * 1.0) - d.mean(), 1e-9) for v in nominal]
    ordinal = [name for name in data if name not in nominal]
    for _ in range(50):
        columns = np.hstack([scores[ordinal] / np.sqrt((scores[ordinal] ** 2).sum()), *free])
        left, sizes, _ = np.linalg.svd(columns, full_matrices=False)
        for name in ordinal:
            wanted = pd.Series(left[:, :n_modes] @ (left[:, :n_modes].T @ scores[name].values))
            by_level = wanted.groupby(data[name]).agg(["mean", "size"])
            rising = optimize.isotonic_regression(by_level["mean"], weights=by_level["size"]).x
            found = data[name].map(pd.Series(rising, by_level.index))
            scores[name] = (found - found.mean()).fillna(0) / np.sqrt(
                found.var(ddof=0) * found.count() / N
            )
    return sizes**2 / data.shape[1], left * np.sqrt(N), scores


def assert_same_up_to_sign(found, expected, atol):
    assert_close(found * np.sign(np.sum(found.values * expected, axis=0)), expected, atol)


@pytest.mark.usefixtures("engine")
def test_specific_mca_is_the_svd_of_the_active_indicators():
    modes = mp.decompose_many(GAPPY, missing="passive", passive={"p": [3], "s": 6}, n_modes=3)
    active = pd.get_dummies(GAPPY.astype("category")).drop(columns=["p_3.0", "s_6.0"]) * 1.0
    residuals = (active - active.mean()) / np.sqrt(active.mean() * N * 6)
    left, sizes, right = np.linalg.svd(residuals, full_matrices=False)
    assert_close(modes.inertia, sizes[:3] ** 2)
    assert_close(modes.total_inertia, np.sum(sizes**2))
    assert_close(modes.summary(inertia="burt").attrs["total_inertia"], np.sum(sizes**4))
    assert_same_up_to_sign(scores := modes.transform(GAPPY), left[:, :3] * np.sqrt(N), 1e-9)
    assert_close(modes.contributions("p")[[0, 1, 3, 4, 5]], right[:3, :5].T ** 2)
    assert_close(modes.contributions("p")[[2, 6]], 0, atol=0)
    means = (
        modes.transform(GAPPY, scaling="principal")
        .to_pandas()
        .groupby(GAPPY.p, dropna=False)
        .mean()
    )
    assert_close(modes.features["p"] * modes.inertia, means)
    assert_close(modes.correlation_ratios.mean("variable"), modes.inertia)
    lazy = dd.from_pandas(GAPPY, 3)
    assert_close(modes.transform(lazy).compute(), scores)
    assert "passive: 3.0, nan" in repr(modes)


def test_a_gap_is_passive_in_new_records_too():
    modes = mp.decompose_many(ITEMS, missing="passive", passive=[6], n_modes=2)
    assert_close(modes.transform(ITEMS[:1] * np.nan), modes.transform(ITEMS[:1] * 0 + 6))


@pytest.mark.parametrize(
    ("data", "n_modes", "nominal"), [(ITEMS, 1, ""), (ITEMS, 2, "pq"), (GAPPY, 2, "")]
)
def test_ordinal_variables_against_princals_on_the_records(data, n_modes, nominal):
    bases = {name: "ordinal" for name in data if name not in nominal}
    modes = mp.decompose_many(data, bases=bases, n_modes=n_modes, missing="passive", tol=1e-10)
    inertia, records, scores = princals(data, n_modes, nominal)
    assert_close(modes.inertia, inertia[:n_modes], atol=1e-7)
    assert_close(modes.total_inertia, inertia.sum())
    assert_same_up_to_sign(modes.transform(data), records[:, :n_modes], 1e-5)
    for name, scoring in modes.scorings.items():
        assert_close(scoring.dropna(name), scores[name].groupby(data[name]).mean(), atol=1e-5)
        loadings = scores[name] @ records[:, :n_modes] / N
        assert_close(modes.correlation_ratios.sel(variable=name), loadings**2, atol=1e-6)
    assert set(modes.scorings) == set(bases)


def test_the_ordinal_inertia_lies_between_the_linear_and_the_free():
    data = pd.read_csv(shared("data/surveys/bfi.csv")).iloc[:, :25].dropna()
    linear, ordinal, free = (
        mp.decompose_many(data, bases=bases, n_modes=2) for bases in ("linear", "ordinal", None)
    )
    assert linear.inertia.sum() < ordinal.inertia.sum() < free.inertia.sum()
    assert all((scoring.diff(name) >= -1e-12).all() for name, scoring in ordinal.scorings.items())
    assert ordinal.converged
    ax = ordinal.plot.categories()
    assert sorted(text.get_text() for text in ax.texts) == sorted(data)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == list("123456")


def test_orders_come_from_categories_numbers_or_dates():
    expected = mp.decompose_many(GAPPY, bases="ordinal", missing="passive")
    words = GAPPY.apply(in_words)
    mixed = GAPPY.astype(object).fillna("unsure")
    enums = pl.from_pandas(words.astype(str)).cast(pl.Enum([*WORDS, "unsure"]))
    for data in words, mixed, enums, dd.from_pandas(words, 3):
        found = mp.decompose_many(data, bases="ordinal", passive=["unsure"])
        assert_close(found.inertia, expected.inertia)
    dates = GAPPY.apply(pd.to_datetime, unit="D")
    found = mp.decompose_many(dates, bases="ordinal", missing="passive")
    assert_close(found.inertia, expected.inertia)
    assert expected.n_modes == 2


@pytest.mark.parametrize("codes", [[-np.inf, 0, 0.1, 0.2, 99, np.inf], 2**60 + np.arange(6) ** 2])
def test_only_the_order_of_the_codes_matters(codes):
    recoded = ITEMS.apply(lambda column: np.asarray(codes)[column - 1])
    plain, found = (mp.decompose_many(data, bases="ordinal") for data in (ITEMS, recoded))
    assert_close(found.inertia, plain.inertia)
    assert_close(*(mp.bootstrap(fit, n_modes=1, draws=5).inertia for fit in (found, plain)))


def test_an_order_outlives_a_gap_in_a_later_partition():
    words = ITEMS.apply(in_words)
    words.iloc[-1, 0] = np.nan
    found, expected = (
        mp.decompose_many(data, bases="ordinal", missing="passive")
        for data in (dd.from_pandas(words, 2), words)
    )
    assert_close(found.inertia, expected.inertia)


def test_a_few_passive_gaps_hardly_change_the_associations():
    gappy = ITEMS.mask(np.eye(N, 6, dtype=bool))
    found = mp.decompose_many(gappy, missing="passive").associations
    assert_close(found, mp.decompose_many(ITEMS).associations, atol=0.005)


def test_a_gap_that_is_a_category_may_stand_anywhere_in_the_order():
    data = ITEMS.assign(p=ITEMS.p.mask(ITEMS.p == 1), two=np.where(ITEMS.q > 3, "no", "yes"), one=1)
    scoring = mp.decompose_many(data, bases="ordinal", missing="category").scorings["p"]
    assert scoring[-1] < scoring[0] < scoring[-2]


def test_the_table_of_variables_and_that_of_pairs():
    modes = mp.decompose_many(ITEMS, supplementary="u", n_modes=2)
    scores = modes.transform(ITEMS).to_pandas()
    explained = [scores.groupby(ITEMS[name]).transform("mean").var(ddof=0) for name in ITEMS]
    assert_close(modes.correlation_ratios, explained)
    expected = stats.contingency.association(pd.crosstab(ITEMS.p, ITEMS.s))
    for fit in modes, mp.decompose_many(ITEMS, method="pairs"):
        assert_close(fit.associations.sel(variable="p", variable_2="s"), expected)
    ax = fit.plot.pairs()
    names = [label.get_text() for label in ax.get_yticklabels()]
    drawn = ax.images[0].get_array().filled(1)
    assert_close(drawn, fit.associations.sel(variable=names, variable_2=names))
    assert abs(names.index("s") - names.index("t")) == 1
    assert_close(modes.plot.variables().images[0].get_array(), explained)
    with pytest.raises(ValueError, match="same variables along both"):
        modes.plot.pairs(modes.correlation_ratios)


def test_labels_stay_text_in_the_pictures():
    data = ITEMS.add_prefix("$").add_suffix("^$")
    modes = mp.decompose_many(data.astype(str).radd("$") + "_$", n_modes=2)
    for ax in modes.plot.categories(), modes.plot.pairs(), modes.plot.variables():
        ax.figure.canvas.draw()


def test_a_saved_fit_keeps_its_orders_and_passive_labels(tmp_path):
    options = {"bases": {"p": "ordinal"}, "passive": {"q": [2]}, "missing": "passive", "n_modes": 3}
    modes = mp.decompose_many(GAPPY, **options)
    modes.save(tmp_path / "fit.nc")
    loaded = mp.load(tmp_path / "fit.nc")
    assert repr(loaded) == repr(modes)
    xr.testing.assert_identical(loaded.transform(GAPPY), modes.transform(GAPPY))
    xr.testing.assert_identical(loaded.associations, modes.associations)
    xr.testing.assert_allclose(
        mp.rank_test(loaded, data=GAPPY, draws=19), mp.rank_test(modes, draws=19)
    )
    with xr.open_dataset(tmp_path / "fit.nc") as root:
        assert root.attrs["modalprob_format"] == 2


def test_the_rank_test_allows_for_scorings_that_fit_noise():
    def p_value(seed):
        data = np.random.default_rng(seed).integers(6, size=(200, 4))
        modes = mp.decompose_many(data, bases="ordinal", n_modes=1, tol=1e-3)
        return mp.rank_test(modes, n_modes=1, draws=19).p_value.item()

    assert 0.35 < np.mean([p_value(seed) for seed in range(20)]) < 0.7
    assert mp.rank_test(mp.decompose_many(ITEMS, bases="ordinal"), draws=39).n_significant == 2


@pytest.mark.parametrize(("loading", "n_factors"), [(0.45, 2), (0, 1)])
def test_the_rank_test_finds_a_weak_factor_beside_a_strong_one(loading, n_factors):
    found = []
    for seed in range(4):
        random, loadings = np.random.default_rng(seed), np.repeat([0.8, loading], 3)
        values = random.normal(size=(700, 2)).repeat(3, axis=1) * loadings
        values += random.normal(size=(700, 6)) * np.sqrt(1 - loadings**2)
        modes = mp.decompose_many(np.digitize(values, np.linspace(-2, 2, 6)), bases="ordinal")
        found.append(mp.rank_test(modes, n_modes=2, draws=19).n_significant.item())
    assert found == [n_factors] * 4


def test_stray_text_among_ordinal_codes_is_shown():
    with pytest.raises(TypeError, match="'p' must hold numbers, but has the text 'n/a'"):
        mp.decompose_many(ITEMS.astype(object).replace({"p": {6: "n/a"}}), bases="ordinal")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        (
            {"data": GAPPY.apply(in_words).astype(str), "bases": "ordinal"},
            ValueError,
            "'p' has the basis 'ordinal'",
        ),
        ({"data": ITEMS.map(str).astype("category"), "bases": "ordinal"}, ValueError, "no order"),
        ({"passive": {"p": ["unsure"]}}, ValueError, "'unsure', which no record has"),
        ({"passive": {"z": [1]}}, ValueError, "passive= names 'z'"),
        ({"passive": {"p": range(1, 7)}}, ValueError, "'p' has only passive labels"),
        ({"passive": [1], "method": "pairs"}, TypeError, "passive= cannot"),
        ({"bases": "ordinal", "method": "pairs"}, TypeError, "'ordinal' cannot"),
        ({"bases": "ordinal", "n_modes": 7}, ValueError, "at most 6"),
        ({"data": ITEMS + rng.random((N, 6)), "bases": "ordinal"}, ValueError, "Round or bin"),
    ],
)
def test_bad_input(options, error, message):
    with pytest.raises(error, match=message):
        mp.decompose_many(**{"data": ITEMS} | options)


def test_scorings_that_have_not_settled_get_a_warning():
    with pytest.warns(mp.ConvergenceWarning, match="scorings"):
        assert not mp.decompose_many(ITEMS, bases="ordinal", max_iter=2).converged
    with pytest.raises(ValueError, match=r"for mp\.decompose_many"):
        mp.decompose(ITEMS.p, ITEMS.q, x_basis="ordinal")


@pytest.mark.parametrize("is_lazy", [False, True])
def test_a_mode_that_counts_passive_answers_gets_a_warning(is_lazy):
    frame = (ITEMS > 3).astype(float)
    frame[:220] = np.nan
    data, options = dd.from_pandas(frame, 3) if is_lazy else frame, {"bases": "categorical"}
    with pytest.warns(mp.DegenerateModesWarning, match="Mode 1 mostly counts .* 100%.* Drop"):
        modes = mp.decompose_many(data, n_modes=2, missing="passive", **options)
    assert_close(abs(modes.transform(frame).to_pandas()[1].corr(frame.isna().sum(axis=1))), 1)


def test_a_mode_that_tells_the_ballots_apart_gets_a_warning():
    is_unasked = np.not_equal.outer(np.arange(N) % 2, np.arange(6) % 2)
    with pytest.warns(mp.DegenerateModesWarning, match="Mode 1 mostly tells which"):
        mp.decompose_many(ITEMS.mask(is_unasked), n_modes=2, missing="passive")


def test_a_filter_question_alone_gets_no_warning(recwarn):
    people = mp.datasets.gss()[["partyid", "race", "marital", "relig", "rincome", "denom"]]
    mp.decompose_many(people, n_modes=3, passive=["Don't know", "No answer", "Not applicable"])
    assert not [found for found in recwarn if "passive" in str(found.message)]
