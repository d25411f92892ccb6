import pickle
from dataclasses import replace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from scipy import linalg
from sklearn.utils.estimator_checks import check_estimator

import modalprob as mp
from modalprob.methods.additive.gram import Gram
from modalprob.methods.result import fit_of
from modalprob_kernels.additive import count_edges_below
from tests.methods.additive.samples import dense_columns, records, slow_ace
from tests.support import ROOT, assert_close, assert_described, reference

FRAME, TERMS = records()
X, Y = FRAME.drop(columns="y"), FRAME["y"]
WEIGHTS = np.random.default_rng(1).uniform(0.2, 2, len(FRAME))
BASES = {"idle": "linear", "wave": mp.bases.Periodic(np.pi)}


@pytest.fixture(scope="module")
def fit():
    return mp.ace(FRAME, "y")


def assert_same(first, second, data=X, atol=1e-8):
    assert_close(first.sigma, second.sigma, atol)
    assert_close(first.predict(data), second.predict(data), atol)


def r_squared(y, predicted):
    return 1 - np.mean((y - np.asarray(predicted)) ** 2) / np.var(y)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_the_counts_give_the_products_of_the_records(engine, weights):
    kept = fit_of(mp.ace(FRAME, "y", bases=BASES, weights=weights)).records
    columns = np.hstack(list(map(dense_columns, kept.variables)))
    assert_close(Gram.of(kept).products, columns.T * (1 if weights is None else weights) @ columns)


@pytest.mark.parametrize("n_edges", [1, 7, 8, 242])
def test_the_kernel_is_a_sorted_search(n_edges):
    rng = np.random.default_rng(0)
    edges = np.sort(rng.normal(size=n_edges))
    values = np.r_[rng.normal(size=600), edges, np.nan, np.inf, -np.inf]
    assert_close(count_edges_below(values, edges, 1), np.searchsorted(edges, values), 0)


@pytest.mark.parametrize(
    ("target", "options"),
    [
        (Y, {"y_basis": "linear", "weights": WEIGHTS}),
        (np.exp(Y / 2), {}),
        (pd.qcut(Y, 4), {"bases": BASES}),
    ],
    ids=["linear", "spline", "classes"],
)
def test_the_fit_equals_a_slow_dense_version(target, options, monkeypatch):
    monkeypatch.setattr("modalprob.methods.additive.smoothing._TOLERANCE", 1e-8)
    monkeypatch.setattr("modalprob.methods.additive.smoothing._MOST_STEPS", 1000)
    result = mp.ace(X, target, **options)
    sigma, terms, g, _ = slow_ace(result)
    fit = fit_of(result)
    *ours, transformed = (
        dense_columns(variable)
        @ np.append(side.formula.coef if side.formula else side.features, gap)
        for variable, side, gap in zip(
            fit.records.variables, fit.sides, [*result.gaps.values, 0], strict=True
        )
    )
    assert_close(result.sigma, [sigma], 1e-7)
    assert_close(np.transpose(ours) / fit.scale, terms, 1e-6)
    assert_close(transformed / fit.scale, g, 1e-6)
    spreads = np.sqrt(np.average(terms**2, 0, options.get("weights")))
    assert_close(result.importance, spreads, 1e-6)


def test_rounding_to_levels_changes_little_and_the_errors_are_the_dense_ones():
    result = mp.ace(X, Y, y_basis="linear")
    sigma, terms, _, errors = slow_ace(result, rounded=False)
    spread = Y.std(ddof=0)
    assert_close(result.sigma, [sigma], (1 - sigma**2) / np.sqrt(len(Y)) / 10)  # of its error
    assert_close((result.transform(X) / spread - terms) / errors, 0, 0.5)
    ours = result.terms["idle"].se.sel(idle=X["idle"].values)
    assert_close(ours / spread, errors[:, 3], atol=0, rtol=0.03)
    assert_close(result.gaps.se.sel(term="skew") / spread, errors[X["skew"].isna(), 1][0], 0, 0.01)


def test_lines_alone_are_least_squares():
    lines = X[["wave", "idle"]].assign(wave=TERMS["wave"])
    design = np.c_[np.ones(len(Y)), lines]
    fitted = design @ linalg.lstsq(design, Y)[0]
    result = mp.ace(lines, Y, bases="linear", y_basis="linear")
    assert_close(result.predict(lines), fitted, 0.005)  # the slight ridge is one record's worth
    without = design[:, ::2] @ linalg.lstsq(design[:, ::2], Y)[0]
    gain = r_squared(Y, fitted) - r_squared(Y, without)
    assert_close(result.summary().loc["wave", "unique"], gain, 0.001)


def test_airquality_agrees_with_acepack():
    case, air = (
        reference("ace", "airquality_three"),
        mp.datasets.airquality().to_dataframe().dropna(),
    )
    fit = mp.ace(air[case["x_labels"]], air["Ozone"])
    assert np.corrcoef(fit.transform_target(air["Ozone"]), case["ty"])[0, 1] > 0.97
    assert np.corrcoef(fit.transform(air).sum("term"), np.sum(case["tx"], axis=1))[0, 1] > 0.97


def test_known_terms_are_found_each_with_its_own_smoothness():
    frame, terms = records(3000)
    fit = mp.ace(frame, "y", y_basis="linear")
    assert np.sqrt(((fit.transform(frame).values - terms) ** 2).mean()).max() < 0.06
    assert fit.summary().edf["wave"] > 12 > 4 > fit.summary().edf["idle"]
    assert_close(fit.predict(frame), frame["y"].mean() + fit.transform(frame).sum("term"))


def test_a_transformed_target_is_predicted_by_its_mean():
    (train, _), (test, _) = records(3000, noise=1), records(3000, seed=1, noise=0)
    fit = mp.ace(train.assign(y=np.exp(train["y"] / 2)), "y")
    assert np.corrcoef(fit.g, np.log(fit.g["y"]))[0, 1] > 0.99
    truth, predicted = np.exp(test["y"] / 2 + 1 / 8), fit.predict(test)
    assert r_squared(truth, predicted) > 0.97
    assert_close(predicted.mean(), truth.mean(), 0, 0.03)  # the inverse of g would be 12% short


def test_the_transformation_does_not_retreat_into_a_long_tail():
    rng = np.random.default_rng(0)
    x = {"x": rng.lognormal(0, 1.5, 3000)}
    predicted = mp.ace(x, x["x"] + rng.normal(0, 0.3, 3000)).predict(x).values
    assert r_squared(x["x"][x["x"] < 10], predicted[x["x"] < 10]) > 0.95


def test_the_means_of_groups_are_predicted_however_the_terms_are_spread():
    rng = np.random.default_rng(0)
    group, new = rng.random(5000) < 0.05, {"group": [False, True]}
    events = rng.random(5000) < np.where(group, 0.4, 0.05)
    for y in 1 * events, rng.normal(size=5000) + 2 * group:
        assert_close(
            mp.ace({"group": group}, y).predict(new), pd.Series(y).groupby(group).mean(), 0.02
        )
    assert not mp.ace({"group": group}, events).predict(new).any()
    x = rng.normal(size=600)
    classes = np.rint(x + 0.3 * rng.normal(size=600))
    assert_close(
        mp.ace({"x": x}, classes, y_basis="categorical").predict({"x": [-2, 0, 2]}), [-2, 0, 2]
    )


def test_an_outlier_of_the_target_does_not_reach_other_predictions():
    x, noise = np.random.default_rng(0).normal(size=(2, 600))
    y = np.r_[9999, (x + 0.3 * noise)[1:]]
    assert_close(mp.ace({"x": x}, y).predict({"x": [0, 1, 2]}), [0, 1, 2], 0.25)


def test_classes_and_dates_are_predicted_as_such():
    classes = Y.gt(0).map({True: "up", False: "down"})
    assert (mp.ace(X, classes).predict(X) == classes).mean() > 0.85
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(100 * Y, "D")
    predicted = mp.ace(X, days).predict(X).to_series()
    expected = 100 * mp.ace(X, Y).predict(X)
    assert_close((predicted - pd.Timestamp("2020-01-01")) / pd.Timedelta(days=1), expected, 1e-3)


def test_outliers_and_units_do_no_harm(fit):
    wild = FRAME.copy()
    wild.loc[0, "wave"], wild.loc[1, "skew"], wild.loc[2, "y"] = 1e9, -1e6, 1e7
    assert (
        r_squared(fit.transform(X).sum("term").values, mp.ace(wild, "y").transform(X).sum("term"))
        > 0.98
    )
    moved = X.assign(wave=X["wave"] * 1e-6 + 1, skew=X["skew"] * 1e12)
    assert_close(mp.ace(moved, Y * 1e9).predict(moved) / 1e9, fit.predict(X), 1e-6)


def test_gaps_and_new_labels_in_new_records(fit):
    new = pd.DataFrame({"wave": [np.nan, 99], "skew": np.nan, "shop": ["new", None], "idle": 1})
    terms = fit.transform(new)
    assert_close(terms.sel(term="wave"), [0, fit.terms["wave"][-1]])
    assert_close(terms.sel(term="skew"), fit.gaps.sel(term="skew"))
    assert_close(terms.sel(term="shop"), [0, fit.gaps.sel(term="shop")])
    assert np.isnan(fit.predict(new, unseen="nan")).values.tolist() == [True, False]
    with pytest.raises(ValueError, match="Unknown labels of 'shop': 'new'"):
        fit.predict(new, unseen="raise")
    with pytest.warns(mp.DataWarning, match="Every label of 'shop' is new"):
        fit.predict(X.assign(shop=1))
    with pytest.raises(ValueError, match="lacks the predictors 'idle'"):
        fit.predict(X.drop(columns="idle"))


def test_records_are_dropped_as_asked():
    assert_same(mp.ace(FRAME, "y", missing="drop"), mp.ace(FRAME.dropna(), "y"))
    assert_same(mp.ace(X, Y.where(Y.index >= 9)), mp.ace(FRAME[9:], "y"))
    with pytest.raises(ValueError, match="'skew' has .* missing values"):
        mp.ace(FRAME, "y", missing="raise")


def test_only_the_ratios_of_weights_matter():
    weighted = mp.ace(FRAME.assign(w=WEIGHTS * 1e6), "y", weights="w")
    assert_same(weighted, mp.ace(FRAME, "y", weights=WEIGHTS))
    assert_same(mp.ace(FRAME, "y", weights=FRAME.index >= 50), mp.ace(FRAME[50:], "y"))


def test_a_refit_counts_records_so_many_times(fit):
    times, own = np.random.default_rng(0).integers(3, size=len(Y)), fit_of(fit)
    repeated = own.records.select(np.repeat(np.arange(len(Y)), times))
    expected, found = own.recipe.solve(own.recipe.sums(repeated)), own.refit(times)
    assert_same(mp.ACE(found), mp.ACE(expected.calibrated(repeated)))
    assert abs(found.sigma - own.sigma) > 1e-4


def test_other_containers_give_the_same_fit(fit):
    unused = X["shop"].astype(pd.CategoricalDtype(["z", "c", "b", "a"]))
    for data in (
        pl.from_pandas(FRAME),
        FRAME.to_xarray(),
        FRAME.convert_dtypes(),
        FRAME.assign(shop=unused),
    ):
        other = mp.ace(data, "y")
        assert_close(other.predict(data), fit.predict(X), 1e-8)


def test_dask_gives_the_same_fit_and_stays_lazy(monkeypatch):
    monkeypatch.setattr("modalprob.methods.additive.inputs.MOST_LABELS", 2)
    frame = FRAME.assign(w=WEIGHTS, flat=1.0, blank=np.nan).sort_values("shop", ignore_index=True)
    lazy = dd.from_pandas(frame, 3)
    with pytest.warns(mp.DataWarning, match="(?s)'shop' has 3 labels.*'flat', 'blank'"):
        fit, expected = (mp.ace(data, "y", weights="w") for data in (lazy, frame))
    assert_same(fit, expected)
    assert_close(fit.predict(lazy).compute(), expected.predict(frame))
    assert_close(fit.transform(lazy)["skew"].compute(), expected.transform(frame).sel(term="skew"))
    arrays = frame.astype({"shop": object}).to_xarray().chunk(150)
    assert fit.predict(arrays).chunks
    for target in lazy["y"], arrays["y"]:
        assert_close(fit.transform_target(target).compute(), expected.transform_target(frame["y"]))
    assert_close(fit.predict(arrays), expected.predict(frame))
    with pytest.raises(
        ValueError, match="bootstrap of an additive fit needs the records in memory"
    ):
        mp.bootstrap(fit, data=lazy, weights="w")


def test_a_target_among_its_predictors_is_named():
    for target in Y, np.exp(Y / 3):
        with pytest.raises(ValueError, match="target 'y' is among its own predictors"):
            mp.ace(FRAME, target)
    with pytest.warns(mp.DataWarning, match="determined by 'twice' alone"):
        mp.ace(FRAME.assign(twice=2 * Y), "y", y_basis="linear")
    wild = Y.mask(Y.index == 0, 1e6)
    with pytest.warns(mp.DataWarning, match="determined by 'copy' alone"):
        mp.ace(X.assign(copy=wild), wild, y_basis="linear")
    assert mp.ace(FRAME, Y.shift()).g.dims == ("y_y",)  # a lag is no copy


@pytest.mark.filterwarnings("ignore:'wave' has the text")
def test_stray_text_is_not_taken_for_an_identifier():
    frame = FRAME.astype({"wave": object})
    frame.loc[3, "wave"] = "n/a"
    with pytest.warns(mp.DataWarning, match="Left out for having text among the numbers: 'wave'"):
        mp.ace(frame, "y")
    for data, target in (frame, "wave"), (frame[["wave", "y"]], "y"):
        with pytest.raises(TypeError, match="'wave' must hold numbers, but has the text 'n/a'"):
            mp.ace(data, target)


def test_useless_columns_are_named(fit):
    frame = FRAME.assign(id=[f"r{i}" for i in Y.index], flat=3, blank=np.nan, none=None)
    with pytest.warns(mp.DataWarning, match="(?s)'flat', 'blank', 'none'.*identifier.*'id'"):
        found = mp.ace(frame, "y")
    assert_same(found, fit)
    assert "left out  'id', 'flat'" in repr(found)
    with pytest.warns(mp.DataWarning, match="'row' is a different whole number in each record"):
        mp.ace(FRAME.assign(row=Y.index * 2 + 1000), "y")
    mp.ace(FRAME.assign(row=Y.index), "y", bases={"row": "spline"})
    with pytest.warns(mp.DataWarning, match="'wave' look like numbers that were read as text"):
        mp.ace(FRAME.assign(wave=X["wave"].round(1).astype(str)), "y")
    flagged = mp.ace(FRAME.assign(skew=X["skew"] * 0), "y")
    assert flagged.gaps.lower.sel(term="skew") > 0


@pytest.mark.parametrize(
    ("data", "target", "options", "message"),
    [
        (FRAME, "price", {}, "target names 'price'"),
        (FRAME[["y"]], "y", {}, "no predictor"),
        (X, Y * 0, {}, "target 'y' is constant"),
        (X, Y.astype(str), {}, "too many for classes"),
        (X, Y[:9], {}, "equal lengths"),
        (X, Y, {"y_basis": "bins"}, "y_basis must be"),
        (X, Y, {"bases": {"size": "linear"}}, "names 'size'"),
        (X, Y, {"weights": WEIGHTS * 1e200}, "Rescale"),
        (X.assign(wave=np.inf), Y, {}, "'wave' has 400 infinite"),
        (np.random.default_rng(0).random((400, 190)), Y, {}, "at most 5,000"),
    ],
)
def test_bad_input_is_named(data, target, options, message):
    with pytest.raises(ValueError, match=message):
        mp.ace(data, target, **options)


def test_results_are_described_whatever_the_columns_are_called(fit):
    for array in fit.sigma, fit.importance, fit.gaps, fit.g, fit.transform(X), *fit.terms.values():
        assert_described(array)
    band = fit.terms["wave"]
    assert_close(band.upper - band, 1.6448536 * band.se, 1e-7)
    odd = mp.ace(FRAME.set_axis(["term", "se", "<b>", 7, "mode"], axis=1), "mode")
    assert_close(odd.terms["se"], fit.terms["skew"])
    assert_close(mp.bootstrap(odd, draws=3).f_7.shape, (1, 3, 9))
    assert "<b><" not in odd._repr_html_()


def saved_frame():
    steps = np.arange(150)
    frame = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=150), "flat": 1})
    frame["size"] = np.where(steps % 11, np.cos(steps**2), np.nan)
    frame["shop"] = np.array(["a", "b", None])[steps % 3]
    y = np.sin(steps / 25) + frame["size"].fillna(1) + steps % 3 + np.sin(steps**3) / 2
    return frame.assign(sales=np.exp(y / 2))


@pytest.mark.filterwarnings("ignore:Left out")
@pytest.mark.parametrize("y_basis", ["spline", "linear"])
def test_a_saved_fit_comes_back_whole(y_basis, tmp_path):
    fit = mp.ace(frame := saved_frame(), "sales", y_basis=y_basis)
    fit.save(tmp_path / "fit.nc")
    for other in mp.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit)):
        assert repr(other) == repr(fit)
        xr.testing.assert_identical(other.predict(frame), fit.predict(frame))
        xr.testing.assert_identical(other.terms["day"], fit.terms["day"])
        xr.testing.assert_identical(other.gaps, fit.gaps)
        assert vars(replace(fit_of(other).recipe)) == vars(fit_of(fit).recipe)


@pytest.mark.filterwarnings("ignore:Left out")
def test_a_file_of_format_2_opens():
    path, frame = ROOT / "tests/data/format_2/ace.nc", saved_frame()
    loaded, expected = mp.load(path), mp.ace(frame, "sales")
    fit = fit_of(expected)  # the file's predictions are those of the counts alone
    assert_same(loaded, mp.ACE(fit.recipe.solve(fit.recipe.sums(fit.records))), frame, 1e-6)
    assert_close(loaded.terms["size"].se, expected.terms["size"].se, 1e-6)
    with xr.open_datatree(path, engine="h5netcdf") as tree:
        assert tree.attrs["modalprob_format"] == 2


def test_the_pictures_show_the_terms_and_their_bands(fit):
    panels = fit.plot.terms()
    assert [ax.get_xlabel() for ax in panels] == list(fit.summary().index)
    draws = mp.bootstrap(fit, draws=20)
    own, drawn = fit.terms["wave"], mp.uncertainty.intervals(draws).f_wave
    for given, top in (None, own.upper.max()), (draws, drawn.max()):
        (ax,) = fit.plot.terms("wave", draws=given)
        assert_close(np.interp(own.wave, *ax.lines[0].get_data()), own)
        assert_close(ax.collections[0].get_paths()[0].vertices[:, 1].max(), top, 0.005)
    assert_close(fit.plot.target(draws=draws).lines[0].get_ydata()[0], fit.g[0])
    with pytest.raises(ValueError, match="not of this fit"):
        mp.ace(FRAME[9:], "y").plot.terms(draws=draws)


@pytest.mark.filterwarnings("ignore:Left out")
def test_labels_are_drawn_as_plain_text():
    frame = saved_frame().replace({"shop": {"a": r"$\oops$"}}).rename(columns={"sales": r"$\y$"})
    panels = mp.ace(frame, r"$\y$").plot.terms(["day", "shop"])
    panels[0].figure.canvas.draw()
    assert r"$\oops$" in [tick.get_text() for tick in panels[1].get_xticklabels()]


@pytest.mark.filterwarnings("ignore::modalprob.DataWarning", "ignore:Skipping check")
@pytest.mark.parametrize("y_basis", ["spline", "linear"])
def test_the_regressor_passes_the_checks_of_scikit_learn(y_basis):
    check_estimator(mp.learn.ACERegressor(y_basis=y_basis))


def test_the_regressor_is_ace():
    model = mp.learn.ACERegressor().fit(X, Y, sample_weight=WEIGHTS)
    assert_close(model.predict(X), mp.ace(X, Y, weights=WEIGHTS).predict(X))
    assert list(model.ace_.terms) == list(X)
