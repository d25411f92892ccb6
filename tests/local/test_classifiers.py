import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import optimize, special, stats

import modalprob as mp
from tests.support import assert_close, assert_described, order_of, plain_cdm, weakened

S = np.array([[1.0, 0.3], [0.2, -1.0], [2.5, 0.4], [-1.0, 2.0]])
SIZES = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm"]


@pytest.fixture
def penguins():
    return mp.datasets.penguins().to_dataframe()


def best_softmax(s, table):
    """Solve the likelihood equations; weights and biases in the gauge Σ Py w = 0."""
    p = table.values / table.values.sum()
    design = np.column_stack([s, np.ones(len(s))])

    def unpack(free):
        return np.column_stack([np.zeros(design.shape[1]), free.reshape(design.shape[1], -1)])

    def score(free):
        fitted = p.sum(axis=1)[:, None] * special.softmax(design @ unpack(free), axis=1)
        return (design.T @ (p - fitted))[:, 1:].ravel()

    weights = unpack(optimize.root(score, np.zeros(design.shape[1] * 4), tol=1e-14).x)
    py = p.sum(axis=0)
    weights[-1] -= np.log(py)
    weights -= (weights @ py)[:, None]
    weights[-1] += np.log(py)
    return weights[:-1], weights[-1], -np.sum(p * special.log_softmax(design @ weights, axis=1))


@pytest.mark.parametrize(
    ("name", "index", "order"),
    [("coef", 0, 2), ("intercept", 1, 2), ("local_cross_entropy", 2, 3), ("cross_entropy", 2, 4)],
)
def test_order_of_the_gap_to_maximum_likelihood(caith, name, index, order):
    def gap(t):
        table = weakened(caith, t)
        return mp.local.softmax(S, table)[name] - best_softmax(S, table)[index]

    assert order_of(gap, 0.04) == pytest.approx(order, abs=0.1)


def test_the_posterior_is_exponential_in_the_modes_to_second_order(caith):
    def gap(t):
        modes = mp.decompose(weakened(caith, t))
        local = mp.local.class_probabilities(mp.local.softmax(modes.f, modes), modes.f)
        unnormalised = modes.py * np.exp((modes.sigma * modes.f * modes.g).sum("mode"))
        assert_close(local, (unnormalised / unnormalised.sum("hair")).T)
        return local - modes.joint.conditional("eye")

    assert order_of(gap, 0.04) == pytest.approx(2, abs=0.1)


def test_the_gap_is_that_to_maximum_likelihood(caith, modes):
    for t, applies in ((1, False), (0.25, True)):
        table, f = weakened(caith, t), modes.f[:, :2]
        fit, exact = mp.local.softmax(f, table), best_softmax(f.values, table)[0]
        py = modes.py.values
        true = np.sqrt(np.sum((fit.coef.values - exact) ** 2 * py) / np.sum(exact**2 * py))
        assert fit.applies == applies
        assert fit.relative_gap == pytest.approx(true, rel=0.02)


def test_modal_features_reach_the_bound_and_others_do_not(caith, modes):
    top, other = mp.local.softmax(modes.f[::-1, :2], caith), mp.local.softmax(S, caith)
    assert_close(top.coef, (modes.sigma * modes.g)[:2])
    assert_close(
        [top.h_score, top.h_score_bound, other.h_score_bound], (modes.sigma[:2] ** 2).sum() / 2
    )
    assert other.h_score < top.h_score
    assert mp.local.h_score(S, caith) == other.h_score
    assert_close(mp.local.softmax(modes.g, modes).coef, modes.sigma * modes.f)
    assert_described(top)


def test_records_follow_the_formula(penguins):
    clean = penguins.dropna(subset=SIZES)
    s, means = clean[SIZES], clean.groupby("species")[SIZES].mean()
    coef = np.linalg.solve(s.cov(ddof=0), (means - s.mean()).T)
    fit = mp.local.softmax(penguins[SIZES], penguins.species)
    assert_close(fit.coef, coef)
    prior = clean.species.value_counts(normalize=True).sort_index()
    assert_close(fit.intercept, np.log(prior) - s.mean() @ coef)
    assert (fit.n_missing, fit.coef.dims, bool(fit.applies)) == (2, ("feature", "species"), False)
    assert fit.h_score < fit.h_score_bound == 1


def test_every_container_gives_the_same_fit(penguins):
    data = mp.datasets.penguins()
    expected = mp.local.softmax(penguins[SIZES], penguins.species).coef
    array = data[SIZES].to_dataarray("size")
    grid = xr.DataArray(array.values.T.reshape(8, 43, 3), dims=["a", "b", "size"])
    for features, labels in [
        (data[SIZES], data.species),
        (array, data.species),
        (array.values.T.tolist(), list(data.species.values)),
        (penguins[SIZES].convert_dtypes(), penguins.species.astype("category")),
        (grid, xr.DataArray(data.species.values.reshape(8, 43).T, dims=["b", "a"])),
    ]:
        assert_close(mp.local.softmax(features, labels).coef, expected)
    assert_close(mp.local.softmax(array, data.species.values, dim="penguin").coef, expected)


def test_weights_records_and_tables_agree(caith):
    cells = caith.to_series().reset_index(name="n")
    s = np.repeat(S, 5, axis=0)
    expected = mp.local.softmax(S, caith).coef
    weighted = mp.local.softmax(s, cells.hair, weights=cells.n)
    repeated = mp.local.softmax(np.repeat(s, cells.n, axis=0), cells.hair.repeat(cells.n))
    for fit in (weighted, repeated):
        assert_close(fit.coef.sel(hair=caith.hair), expected)


def test_units_offsets_and_collinear_columns(penguins):
    clean = penguins.dropna(subset=SIZES)
    s, y = clean[SIZES].to_numpy(), clean.species.to_numpy()
    fit = mp.local.softmax(s, y)
    units = np.array([1e-9, 1, 1e9])
    assert_close(mp.local.softmax(s * units, y).coef * units[:, None], fit.coef)
    assert_close(mp.local.softmax(s + 1e9, y).coef, fit.coef, atol=1e-6)
    wide = np.column_stack([s, s[:, 0] - 3 * s[:, 1], np.full(len(s), 0.1)])
    shifts = np.array([wide[y == c].mean(axis=0) - wide.mean(axis=0) for c in np.unique(y)])
    coef = np.linalg.pinv(np.cov(wide.T, ddof=0), 1e-10) @ shifts.T
    assert_close(mp.local.softmax(wide, y).coef, coef, atol=1e-9)
    assert mp.local.h_score(np.ones(len(y)), y) == 0


def test_an_unused_class_keeps_its_place():
    labels = pd.Categorical(list("aabab"), categories=list("zab"))
    with pytest.warns(mp.ApproximationWarning, match="mostly noise"):
        fit = mp.local.softmax([1, 2, 3, 4, 5], labels)
    assert_close(mp.local.class_probabilities(fit, [0, 9]).sel(y="z"), 0, atol=0)
    assert np.isfinite(fit.cross_entropy)


def test_prediction_matches_columns_by_label_and_keeps_the_index(penguins):
    fit = mp.local.softmax(penguins[SIZES], penguins.species)
    expected = special.softmax(penguins[SIZES].values @ fit.coef.values + fit.intercept.values, 1)
    data = mp.datasets.penguins()
    for new in (penguins.iloc[:, ::-1], data, data[SIZES[::-1]].to_dataarray("feature")):
        result = mp.local.class_probabilities(fit, new)
        assert result.dims == ("penguin", "species")
        assert_close(result, expected)
    with pytest.raises(ValueError, match="lacks 'flipper_length_mm'"):
        mp.local.class_probabilities(fit, penguins[SIZES[:2]])
    with pytest.raises(ValueError, match="3 columns"):
        mp.local.class_probabilities(fit, np.ones((4, 2)))


def test_bad_input(penguins, modes, caith):
    s, y = penguins[SIZES], penguins.species
    for error, message, features, labels, options in [
        (ValueError, "no values for these labels of 'eye': 'dark'", modes.f[:3], caith, {}),
        (ValueError, "indexes of features and labels disagree", s, y[::-1], {}),
        (ValueError, "equal lengths", s.values, y.values[:9], {}),
        (TypeError, "Column 'island' of features must hold numbers", penguins[["island"]], y, {}),
        (ValueError, "infinite value at index 3", s.fillna(np.inf), y, {}),
        (ValueError, "missing in 2 records, the first at index 3", s, y, {"missing": "raise"}),
        (ValueError, "only one class", s[:9], y[:9], {}),
        (ValueError, "must be classes", s, s.bill_depth_mm, {}),
        (TypeError, "table holds its own", modes.f, caith, {"weights": [1] * 4}),
        (ValueError, "no dimension 'row'", modes.f, caith, {"dim": "row"}),
    ]:
        with pytest.raises(error, match=message):
            mp.local.softmax(features, labels, **options)


class TestGaussianMixture:
    def test_is_bayes_rule(self, penguins):
        clean = penguins.dropna(subset=SIZES)
        s, by_class = clean[SIZES], clean.groupby("species")[SIZES]
        within = (s - by_class.transform("mean")).cov(ddof=0)
        fit = mp.local.gaussian_mixture(s, clean.species)
        assert_close(fit.covariance, within)
        assert_close(fit.means, by_class.mean())
        joint = np.transpose(
            [len(c) * stats.multivariate_normal(c.mean(), within).pdf(s) for _, c in by_class]
        )
        assert_close(mp.local.class_probabilities(fit, s), joint / joint.sum(axis=1)[:, None])
        assert_described(fit)

    def test_modal_features(self, modes):
        expected = modes.sigma * modes.g / (1 - modes.sigma**2)
        assert_close(mp.local.gaussian_mixture(modes.f, modes).coef, expected)

    @pytest.mark.parametrize(("name", "order"), [("coef", 3), ("intercept", 2)])
    def test_equals_the_local_form_to_first_order(self, caith, name, order):
        def gap(t):
            table = weakened(caith, t)
            return mp.local.gaussian_mixture(S, table)[name] - mp.local.softmax(S, table)[name]

        assert order_of(gap, 0.01) == pytest.approx(order, abs=0.1)

    def test_classes_without_spread_are_refused(self):
        with pytest.raises(ValueError, match="separable"):
            mp.local.gaussian_mixture([0, 0, 1, 1], list("aabb"))


def test_unknown_task_is_the_mean_over_random_tasks(caith, modes):
    px, root = modes.px.values, np.sqrt(modes.py.values)
    tasks = np.random.default_rng(0).standard_normal((200_000, 5))
    tasks -= np.outer(tasks @ root, root)
    tasks /= np.linalg.norm(tasks, axis=1, keepdims=True)
    xi, _ = np.linalg.qr(np.sqrt(px)[:, None] * (S - px @ S))
    result = mp.local.unknown_task(S, caith)
    captured = np.sum((tasks @ plain_cdm(caith).T @ xi) ** 2, axis=1).mean()
    assert result.captured == pytest.approx(captured, rel=0.01)
    assert_close(result.optimum, (modes.sigma[:2] ** 2).sum() / 4)
    assert_close(mp.local.unknown_task(modes.f[:, :2], modes).efficiency, 1)
    assert_described(result)


def test_one_column_of_labels_and_one_row_of_features(penguins):
    fit = mp.local.softmax(penguins[SIZES], penguins[["sex"]], check=False)
    assert_close(fit.coef, mp.local.softmax(penguins[SIZES], penguins.sex).coef)
    assert np.isnan(fit.relative_gap)
    expected = mp.local.class_probabilities(fit, penguins[:1])
    assert_close(mp.local.class_probabilities(fit, penguins.iloc[0]), expected)
