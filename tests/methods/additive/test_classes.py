"""A target of classes has K − 1 modes, and a softmax."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, log_loss
from sklearn.utils.estimator_checks import check_estimator

import modalprob as mp
from modalprob.methods.additive import softmax
from tests.methods.additive.samples import classified
from tests.support import ROOT, assert_close, assert_described, shared

X, Y, TRUTH = classified()


def unpenalised_regression():
    """Newer releases of scikit-learn call the penalty alpha, which is 1/C."""
    model = LogisticRegression(tol=1e-10)
    return model.set_params(**({"alpha": 1e-9} if "alpha" in model.get_params() else {"C": 1e9}))


@pytest.fixture(scope="module")
def fit():
    return mp.ace(X, Y)


def test_the_modes_of_one_column_of_labels_are_those_of_its_table(caith):
    """With so many records, nothing is shrunk."""
    cells, table = (10**7 * caith).to_series(), mp.decompose(caith)
    records = cells.index.to_frame(index=False)
    model = mp.learn.ACEClassifier().fit(records.iloc[:, :1], records.iloc[:, 1], cells.to_numpy())
    modes = model.ace_.modes.isel(mode=slice(3))
    assert_close(modes.sigma, table.sigma, 1e-6)
    assert_close(abs(modes.g.sel(target=table.g[caith.dims[1]])), abs(table.g), 1e-4)
    shares = (caith / caith.sum(caith.dims[1])).to_pandas()[model.classes_]
    assert_close(model.predict_proba(shares.index.to_frame()), shares, 1e-6)


def test_the_released_members_describe_the_first_of_the_uncorrelated_modes(fit):
    modes, first = fit.modes, fit.modes.isel(mode=0)
    assert (fit.n_modes, fit.sigma.shape, modes.sigma.shape) == (1, (1,), (2,))
    for own, expected in (fit.g, first.g), (fit.importance, first.importance):
        assert_close(own, expected)
    assert_close(fit.terms["wave"], first.f_wave)
    assert_close(fit.sigma[0], first.sigma)
    scores = modes.g.sel(kind=xr.DataArray(Y.to_numpy())).values
    assert_close(scores.T @ scores / len(Y), np.eye(2))
    for result in (
        modes.drop_dims("size"),
        fit.logit_importance,
        fit.logit_terms["wave"],
        fit.predict_proba(X),
    ):
        assert_described(result)


def test_a_curve_that_only_a_later_mode_needs_is_not_smoothed_away():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(-3, 3, (2000, 2)), columns=["line", "wave"])
    noise = 0.3 * rng.standard_normal((2, 2000))
    later = np.where(np.cos(3 * frame.wave) > noise[1], "b", "c")
    modes = mp.ace(frame, np.where(frame.line > noise[0], "a", later)).modes
    term = modes.f_wave.sel(mode=2)
    assert abs(np.corrcoef(term, np.cos(3 * term.wave))[0, 1]) > 0.9


@pytest.mark.parametrize("n_classes", [2, 4, 12])
def test_lines_give_the_softmax_of_scikit_learn(n_classes):
    """With so many records the prior hardly counts. Twelve classes share their curvatures."""
    rng = np.random.default_rng(n_classes)
    x = rng.standard_normal((20_000, 3))
    logits = x @ rng.standard_normal((3, n_classes)) + np.linspace(0, 1, n_classes)
    y = np.argmax(logits + rng.gumbel(size=logits.shape), axis=1)
    weights = rng.uniform(0.5, 2, len(y))
    ours = mp.ace(x, y, bases="linear", y_basis="categorical", weights=weights)
    theirs = unpenalised_regression().fit(x, y, sample_weight=weights)
    assert_close(ours.predict_proba(x), theirs.predict_proba(x), 0.005)


def test_the_probabilities_are_near_the_true_ones_and_add_up_from_the_terms(fit):
    found = fit.predict_proba(X)
    assert found.dims == ("record", "class")
    assert found["class"].values.tolist() == ["high", "low", "mid"]
    assert np.abs(found.to_pandas() - TRUTH).to_numpy().mean() < 0.04
    assert_close(found.mean("record"), Y.value_counts(normalize=True).sort_index(), 1e-4)
    assert (fit.predict(X) == found.idxmax("class")).all()

    term = fit.logit_terms["shop"]
    assert_close(term.sum("class"), 0)
    logs = np.log(fit.predict_proba({"wave": [1] * 3, "size": [1] * 3, "shop": ["a", "b", None]}))
    logs = (logs - logs.mean("class")).values
    assert_close(logs[1:] - logs[0], [term[1] - term[0], term.gap - term[0]])
    by_record = term.reindex(shop=X.shop.to_numpy()).fillna(term.gap)
    assert_close(by_record.std("shop"), fit.logit_importance.sel(term="shop"))


def test_two_classes_have_the_log_odds_and_errors_of_a_logistic_regression():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((20_000, 2))
    y = x @ [1, -0.5] + rng.logistic(size=len(x)) > 1
    fit, plain = mp.ace(x, y, bases="linear"), unpenalised_regression().fit(x, y)
    design, variances = np.c_[x, np.ones(len(x))], plain.predict_proba(x).prod(axis=1)
    error = np.sqrt(np.linalg.inv(design.T * variances @ design)[0, 0])
    term = fit.logit_terms[0]
    distances = term[term.dims[0]].values - x[:, 0].mean()
    assert_close(term[:, 0], 0)
    assert_close(term[:, 1], plain.coef_[0, 0] * distances, 0, rtol=0.002)
    assert_close(term.se[:, 1], error * abs(distances), 0, rtol=0.01)


def test_one_class_that_lies_apart_is_no_leak_and_the_others_are_told_apart():
    rng = np.random.default_rng(0)
    codes = rng.integers(3, size=600)
    points = np.array([[0, 0], [0, 4], [40, 2]])[codes] + rng.standard_normal((600, 2))
    with pytest.warns(mp.DataWarning, match="separate these classes perfectly: 2\\.") as caught:
        fit = mp.ace(points, codes, y_basis="categorical")
    assert "copy of the target" not in str(caught[0].message)
    assert (fit.predict(points) == codes).mean() > 0.96
    with pytest.warns(mp.DataWarning, match="determined by 'copy' alone"):
        mp.ace(X.assign(copy=Y.str.upper()), Y)


def test_a_class_of_one_record_is_fitted_with_a_warning(fit):
    with pytest.warns(mp.DataWarning, match="only one record.*'odd'"):
        lone = mp.ace(X, Y.mask(Y.index == 5, "odd"))
    with pytest.warns(mp.DataWarning, match="only one record.*'odd'"):
        mp.ace(X, Y.mask(Y.index == 5, "odd"), weights=1 + 2.5 * (Y.index == 5))
    found = lone.predict_proba(X)
    assert 0 < found.sel({"class": "odd"}).mean() < 0.01
    assert abs(found - fit.predict_proba(X)).mean() < 0.01
    assert 0.5 < mp.uncertainty.cross_validate(lone, n_folds=2).log_loss < 1


def test_a_class_without_records_has_no_probability(fit):
    unused = mp.ace(X, Y.astype(pd.CategoricalDtype(["never", "low", "mid", "high"])))
    found = unused.predict_proba(X).reindex(
        {"class": ["high", "low", "mid", "never"]}, fill_value=0
    )
    assert_close(found, np.pad(fit.predict_proba(X), [(0, 0), (0, 1)]), 1e-6)


def test_a_new_label_has_the_average_effect_or_none(fit):
    new = X.head(2).assign(shop=["a", "new"])
    assert_close(fit.predict_proba(new).sum("class"), 1)
    assert fit.predict_proba(new, unseen="nan").isnull().all("class").values.tolist() == [0, 1]
    assert fit.predict(new, unseen="nan").isnull().values.tolist() == [0, 1]
    with pytest.raises(ValueError, match="'new'"):
        fit.predict_proba(new, unseen="raise")


def test_a_column_may_be_called_class():
    fit = mp.ace(X.rename(columns={"shop": "class"}), Y)
    assert fit.logit_terms["class"].dims == ("class_x", "class")


def test_dask_and_small_batches_give_the_same_fit(fit, monkeypatch):
    lazy = dd.from_pandas(X.assign(kind=Y), npartitions=2)
    found = mp.ace(lazy, "kind").predict_proba(lazy).compute()
    assert_close(found[["high", "low", "mid"]], fit.predict_proba(X), 1e-7)
    monkeypatch.setattr(softmax, "_LOGITS_AT_ONCE", 1000)
    assert_close(mp.ace(X, Y).predict_proba(X), fit.predict_proba(X), 1e-7)


def test_cross_validation_scores_the_probabilities_of_each_fold(fit):
    groups, losses, hits = X.index % 2, [], []
    for held in groups == 0, groups == 1:
        own = mp.ace(X[~held], Y[~held])
        losses.append(log_loss(Y[held], own.predict_proba(X[held])))
        hits.append(accuracy_score(Y[held], own.predict(X[held])))
    scores = mp.uncertainty.cross_validate(fit, groups=groups, n_folds=2)
    assert_close([scores.log_loss, scores.accuracy], [np.mean(losses), np.mean(hits)], 1e-6)
    assert_close(scores.log_loss_se, abs(losses[0] - losses[1]) / 2, 1e-6)


def test_with_the_link_broken_real_columns_predict_no_better_and_hardly_worse_than_the_shares():
    people = mp.datasets.gss()[::10]
    target = people.pop("race").sample(frac=1, random_state=0).to_numpy()
    shares = pd.Series(target).value_counts(normalize=True)
    entropy = -np.sum(shares * np.log(shares + 1e-300))
    found = mp.uncertainty.cross_validate(mp.ace(people, target, interactions=3), n_folds=3)
    assert_close(found.baseline_log_loss, entropy, 0.002)
    assert entropy - 0.002 < found.log_loss < 1.01 * entropy


@pytest.mark.filterwarnings("ignore:These columns repeat each other")
@pytest.mark.parametrize(
    ("name", "target", "boosted"), [("churn", "churn", 0.158), ("jobs", "class", 0.524)]
)
def test_the_log_loss_is_near_that_of_an_explainable_boosting_machine(name, target, boosted):
    frame = pd.read_csv(shared(f"data/labelled/{name}.csv.gz"))
    held = frame.index % 4 == 0
    found = mp.ace(frame[~held], target, interactions=10).predict_proba(frame[held])
    assert log_loss(frame[target][held], found) < 1.03 * boosted


def test_a_quantity_has_no_probabilities():
    fit = mp.ace(X, TRUTH.low)
    for call in lambda: fit.predict_proba(X), lambda: fit.modes, fit.plot.logit_terms:
        with pytest.raises(ValueError, match="needs a target of classes.*y_basis='categorical'"):
            call()


def test_classes_of_format_2_predict_as_they_did_and_have_no_probabilities():
    loaded, birds = mp.load(ROOT / "tests/data/format_2/ace_classes.nc"), mp.datasets.penguins()
    expected = (ROOT / "tests/data/format_2/ace_classes.txt").read_text().split()
    assert loaded.predict(birds).values[::8].tolist() == expected
    assert "fit again" in repr(loaded)
    with pytest.raises(ValueError, match="Fit it again"):
        loaded.predict_proba(birds)


def test_the_picture_has_a_curve_for_each_class_or_the_log_odds_of_two(fit):
    (ax,), term = fit.plot.logit_terms("wave"), fit.logit_terms["wave"]
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["high", "low", "mid"]
    for line, expected in zip(ax.lines, term.T, strict=False):
        assert_close(np.interp(term.wave, *line.get_data()), expected)
    binary = mp.ace(X, Y == "mid")
    (ax,), term = binary.plot.logit_terms("wave"), binary.logit_terms["wave"]
    assert_close(np.interp(term.wave, *ax.lines[0].get_data()), term[:, 1])
    assert_close(ax.collections[0].get_paths()[0].vertices[:, 1].max(), term.upper.max(), 0.005)
    (ax,) = binary.plot.logit_terms("wave", classes=False)
    assert_close(np.interp(term.wave, *ax.lines[0].get_data()), -term[:, 1])
    assert len(fit.plot.logit_terms(classes="low")) == 3
    with pytest.raises(ValueError, match="'none'"):
        fit.plot.logit_terms(classes=["none"])


@pytest.mark.filterwarnings("ignore::modalprob.DataWarning", "ignore:Skipping check")
def test_the_classifier_passes_the_checks_of_scikit_learn():
    check_estimator(mp.learn.ACEClassifier())


def test_the_classifier_is_ace_with_its_classes_sorted(fit):
    model = mp.learn.ACEClassifier().fit(X, Y.astype(pd.CategoricalDtype(["low", "mid", "high"])))
    assert model.classes_.tolist() == ["high", "low", "mid"]
    assert_close(model.predict_proba(X), fit.predict_proba(X), 1e-6)
    with pytest.raises(ValueError, match="y contains NaN for 1 record"):
        model.fit(X, Y.mask(Y.index == 0))
