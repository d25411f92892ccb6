"""The modes of vectors, against closed forms, other methods and slow obvious versions."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.special import eval_hermitenorm

import modalprob as mp
from modalprob.inputs.vectors import read_vector
from modalprob.methods.vectors import ridge
from modalprob.methods.vectors.bumps import Bumps
from modalprob.methods.vectors.encoding import Encoding
from modalprob.methods.vectors.parts import Shuffled
from tests.methods.vectors.samples import (
    BIRDS,
    BODY,
    DIGITS,
    MOMENTS,
    OUTLINE,
    PIXELS,
    correlations,
    digit_modes,
    held_rows,
    noise,
    squared_pair,
)
from tests.support import assert_close


def test_the_kernel_finds_mehlers_expansion_among_noise():
    rho, rng = 0.8, np.random.default_rng(0)
    x, y = rng.normal(size=(2, 50_000, 8))
    y[:, 0] = rho * x[:, 0] + np.sqrt(1 - rho**2) * y[:, 0]
    left, right = np.linalg.qr(rng.normal(size=(2, 8, 8)))[0]
    few = mp.bases.Kernel(n_centres=200)
    train, test = slice(20_000), slice(20_000, None)
    modes = mp.decompose((x @ left)[train], (y @ right)[train], x_basis=few, y_basis=few, n_modes=3)
    f, g = modes.transform(x=(x @ left)[test]), modes.transform(y=(y @ right)[test])
    assert_close(correlations(f, g), rho ** np.arange(1, 4), atol=0.04)
    assert_close(modes.held_out_correlation, rho ** np.arange(1, 4), atol=0.08)
    for features, hidden in (f, x[test, 0]), (g, y[test, 0]):
        hermite = np.column_stack([eval_hermitenorm(degree, hidden) for degree in (1, 2, 3)])
        assert (abs(correlations(features, hermite)) > [0.99, 0.97, 0.9]).all()


def test_a_learned_metric_finds_what_a_fixed_one_misses():
    x, y = np.random.default_rng(0).normal(size=(2, 2000, 40))
    y[:, 0] = 0.8 * x[:, 0] * x[:, 1] + 0.6 * y[:, 0]
    fixed = mp.bases.Kernel(n_updates=0)
    learned = mp.decompose(x, y, x_basis="kernel", n_modes=1)
    plain = mp.decompose(x, y, x_basis=fixed, y_basis=fixed, n_modes=1)
    assert learned.held_out_correlation > 0.6 > 0.4 > plain.held_out_correlation
    assert learned.relevance("x")[:2].sum() > 0.9 < learned.relevance("y")[0]


def test_the_held_out_records_play_no_part_in_the_features(monkeypatch):
    x, y = squared_pair(400)
    of, kept = Shuffled.of, []
    monkeypatch.setattr(Shuffled, "of", lambda *given: kept.append(of(*given)) or kept[0])
    first = mp.decompose(x, y, n_modes=2)
    y.iloc[held_rows(first)] = np.random.default_rng(1).normal(size=(first.n_held_out, 4))
    second = mp.decompose(x, y, n_modes=2)
    assert_close(second.transform(x=x), first.transform(x=x), atol=0)
    assert first.held_out_correlation[0] > 0.8 > 0.3 > abs(second.held_out_correlation[0])


def test_the_correlations_are_those_of_the_two_parts_of_the_records():
    modes = digit_modes()
    is_held = np.isin(np.arange(2000), held_rows(modes))
    f, g = modes.transform(x=OUTLINE).values, modes.transform(y=PIXELS).values
    assert modes.n_held_out == is_held.sum() == 400
    assert_close(modes.held_out_correlation, correlations(f[is_held], g[is_held]))
    assert_close(modes.correlation, correlations(f[~is_held], g[~is_held]), atol=1e-8)
    for features in f[~is_held], g[~is_held]:
        assert_close(features.T @ features / 1600, np.eye(4), atol=1e-8)
    assert (np.diff(modes.sigma) < 0).all()
    assert repr(modes).splitlines()[1].startswith("held-out correlation")


def test_sorted_rows_change_nothing():
    rows = np.random.default_rng(0).permutation(2000)
    shuffled = mp.decompose(OUTLINE.iloc[rows], PIXELS.iloc[rows], n_modes=4)
    assert_close(shuffled.held_out_correlation, digit_modes().held_out_correlation, atol=1e-8)


def test_wildly_unlike_units_lose_no_column():
    x, y = squared_pair(500, width=8)
    modes = mp.decompose(x * 10.0 ** np.arange(-12, 12, 3), y, n_modes=1)
    assert_close(modes.sigma, mp.decompose(x, y, n_modes=1).sigma, atol=1e-8)
    assert modes.relevance("x").to_series().idxmax() == "x0"


def test_a_fill_value_does_not_silence_its_column():
    x, y = squared_pair(500)
    x.iloc[7, 0] = 1e20
    assert mp.decompose(x, y, n_modes=1).held_out_correlation > 0.8


def test_a_shared_unit_is_kept_where_quiet_inputs_are_noise():
    x, y = squared_pair(500, width=8)
    quiet = np.random.default_rng(1).normal(scale=0.01, size=(500, 200))
    wide = np.hstack([x, quiet])
    shared, standard = (
        mp.decompose(own, y, x_basis="kernel", n_modes=1) for own in (wide, wide / wide.std(axis=0))
    )
    assert shared.held_out_correlation > 0.7 > 0.4 > standard.held_out_correlation


def test_more_inputs_than_records_or_axes():
    x, y = squared_pair(400, width=2)
    wide = x.to_numpy() @ np.random.default_rng(1).normal(size=(2, 3000))
    assert mp.decompose(wide, y, x_basis="kernel", n_modes=1).held_out_correlation > 0.8


def test_linear_bases_give_the_cca_of_the_learning_records():
    x, y = (BIRDS.dropna()[names] for names in (BIRDS.filter(like="bill").columns, ["body_mass_g"]))
    modes = mp.decompose(x, y, x_basis="linear", y_basis="linear")
    rows = np.setdiff1d(np.arange(len(x)), held_rows(modes))
    exact = mp.cca(x.iloc[rows], y.iloc[rows])
    assert_close(modes.correlation, exact.sigma, atol=1e-4)
    assert_close(abs(modes.patterns("x")), abs(exact.x_patterns), rtol=0.01)


def test_a_kernel_of_labels_gives_correspondence_analysis():
    """Two labels have one feature, which no ridge can bend."""
    people = mp.datasets.gss()[:5000].assign(sort=lambda p: np.where(p.race == "White", "a", "b"))
    modes = mp.decompose(people[["sort"]], people.partyid)
    rest = people.drop(index=held_rows(modes))
    assert_close(modes.correlation, mp.decompose(rest["sort"], rest.partyid).sigma, atol=1e-3)
    assert_close(modes.g.sel(partyid="Independent"), modes.transform(y=["Independent"])[0])


def test_a_vector_of_few_distinct_records_has_no_mode_of_rounding_error():
    people = mp.datasets.gss()[:5000]
    for seed in range(5):
        modes = mp.decompose(people[["race"]], people.partyid, seed=seed)
        assert modes.n_modes == 2
        assert "3 centres" in repr(modes)


def test_weights_count_in_both_parts():
    x, y = squared_pair(300)
    weights = np.arange(300) % 3 + 1.0
    modes = mp.decompose(x, y, weights=weights, n_modes=2)
    f, g, held = modes.transform(x=x).values, modes.transform(y=y).values, held_rows(modes)
    rest = np.setdiff1d(np.arange(300), held)
    assert_close(modes.held_out_correlation, correlations(f[held], g[held], weights[held]))
    assert_close(modes.correlation, correlations(f[rest], g[rest], weights[rest]), atol=1e-8)


def test_batches_change_nothing(monkeypatch):
    x, y = squared_pair(300)
    whole = mp.decompose(x, y, n_modes=2)
    monkeypatch.setattr(ridge, "_BATCH", 5000)
    assert_close(mp.decompose(x, y, n_modes=2).transform(x=x), whole.transform(x=x), atol=1e-6)


def test_the_slopes_of_bumps_are_those_of_finite_differences():
    rng, weights = np.random.default_rng(0), np.ones(50)
    vector, _ = read_vector(rng.normal(size=(50, 3)), "x", None)
    coef, encoding = rng.normal(size=(10, 2)), Encoding.of(vector, weights)
    bumps = Bumps.of(encoding, vector.values, 10).refitted(vector.values, weights, coef)
    steps = 1e-6 * np.diag(encoding.scale)
    slopes = [(bumps.rows(vector.values + h) - bumps.rows(vector.values - h)) @ coef for h in steps]
    expected = np.sum((np.array(slopes) / 2e-6) ** 2, axis=1)
    assert_close(bumps.squared_slopes(vector.values, weights, coef), expected, rtol=1e-6)


def test_relevance_sees_a_square_that_patterns_miss():
    modes = mp.decompose(*squared_pair(2000), n_modes=1)
    assert_close(modes.relevance("x").sum(), 1)
    assert modes.relevance("x", mode=1).sel(feature="x0") > 0.95
    assert abs(modes.patterns("x", as_correlations=True)).max() < 0.15
    assert abs(modes.patterns("y", as_correlations=True).sel(feature="y0")) > 0.8


def test_a_label_is_as_relevant_as_the_same_column_of_numbers():
    x, y = noise(3000, 0, width=2)
    signs = np.sign(x.pop(1))
    for column in signs, signs.map({-1: "a", 1: "b"}):
        modes = mp.decompose(x.assign(kind=column), x[0] + signs + y[0], n_modes=1)
        assert_close(modes.relevance("x"), [0.5, 0.5], atol=0.1)


def test_large_groups_are_sampled_to_choose_and_judge_by():
    shuffled = Shuffled(np.arange(500_000), np.arange(500_000) % 5, "group")
    train, validate, learn, held = shuffled.parts()
    assert (len(train), len(validate), len(learn), len(held)) == (200_000, 4000, 300_000, 50_000)
    assert set(held % 5) == {3, 4}


def test_patterns_are_covariances_with_a_row_for_each_label():
    birds = BIRDS.dropna()
    modes = mp.decompose(birds[BODY.columns], birds.species)
    rest = birds.iloc[np.setdiff1d(np.arange(len(birds)), held_rows(modes))]
    columns = {"island[Dream]": rest.island == "Dream", "body_mass_g": rest.body_mass_g}
    for name, column in columns.items():
        expected = np.cov(column, modes.transform(x=rest).values.T, ddof=0)[0, 1:]
        assert_close(modes.patterns("x").sel(feature=name), expected, atol=1e-7)
    assert modes.relevance("x").feature.values.tolist() == list(BODY)


def test_a_field_keeps_its_grid_and_its_empty_cells():
    x, y = squared_pair(300, width=6)
    coords = {"lat": [10.0, 20.0], "lon": [0, 1, 2]}
    field = xr.DataArray(x.to_numpy(copy=True).reshape(-1, 2, 3), coords, ["case", "lat", "lon"])
    field[:, 1, 2] = np.nan
    modes = mp.decompose(field.transpose("lat", "case", "lon"), y.y0, dim="case", n_modes=1)
    relevance = modes.relevance("x")
    assert relevance.dims == ("lat", "lon")
    assert relevance.sel(lat=10, lon=0) > 0.9
    assert np.isnan(modes.patterns("x").sel(lat=20, lon=2)).all()
    assert_close(modes.transform(x=field[:, ::-1]), modes.transform(x=field))


def test_many_views_share_what_all_of_them_have():
    views = {"outline": OUTLINE[::2], "moments": MOMENTS[::2], "digit": DIGITS.digit[::2]}
    modes = mp.decompose_many(views, n_modes=3)
    held = held_rows(modes)
    a, b, c = (modes.transform({name: own}).values for name, own in views.items())
    pairs = [correlations(f[held], g[held]) for f, g in [(a, b), (a, c), (b, c)]]
    assert_close(modes.held_out_correlation, np.mean(pairs, axis=0))
    assert_close(modes.transform(views), (a + b + c) / 3)
    assert (modes.held_out_correlation > 0.85).all()
    assert list(modes.features) == ["digit"]


def test_two_views_are_a_pair():
    x, y = squared_pair(300)
    views, pair = mp.decompose_many({"a": x, "b": y}), mp.decompose(x, y)
    assert_close(views.held_out_correlation, pair.held_out_correlation)


def confounded(n, effect):
    x, y = noise(n, 0, width=3)
    given = pd.DataFrame(np.random.default_rng(1).normal(size=(n, 2)), columns=["a", "b"])
    return x.add(effect(given), axis=0), y.add(effect(given), axis=0), given


def test_a_control_is_taken_out_even_in_its_tails():
    x, y, given = confounded(2000, lambda z: 3 * z.a)
    assert mp.decompose(x, y, n_modes=1).held_out_correlation > 0.9
    assert mp.independence_test(mp.decompose(x, y, given=given.a, n_modes=1)).p_value > 0.05


@pytest.mark.parametrize("effect", [lambda z: z.a * z.b, lambda z: z.a + np.cos(2 * z.b)])
def test_several_controls_need_a_kernel_and_say_so(effect):
    """Even a sum does, since a curved feature of it is not one."""
    x, y, given = confounded(2000, effect)
    with pytest.warns(mp.ApproximationWarning, match="given_basis='kernel'"):
        additive = mp.decompose(x, y, given=given, n_modes=1)
    with pytest.warns(mp.ApproximationWarning, match="too many modes.*given_basis='kernel'"):
        mp.rank_test(additive)
    joint = mp.decompose(x, y, given=given, given_basis="kernel", n_modes=1)
    assert mp.independence_test(joint).p_value > 0.05
    assert mp.independence_test(x, y, given=given).p_value > 0.05


def test_features_with_controls_are_white_residuals():
    x, y, given = confounded(600, lambda z: z.a * z.b)
    modes = mp.decompose(x, y + x, given=given, given_basis="kernel", n_modes=2)
    rest = np.setdiff1d(np.arange(600), held_rows(modes))
    f = modes.transform(x=x, given=given).values[rest]
    assert_close(f.T @ f / len(f), np.eye(2), atol=1e-6)
    assert_close(given.iloc[rest].T @ f / len(f), 0, atol=0.01)
    with pytest.raises(ValueError, match="holds 'a', 'b' fixed"):
        modes.transform(x=x)


def test_the_seed_decides_the_fit():
    x, y = squared_pair(200)
    first, again, other = (mp.decompose(x, y, seed=seed).sigma.values for seed in (0, 0, 1))
    assert (first == again).all()
    assert (first != other).any()
