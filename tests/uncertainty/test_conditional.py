"""The test of independence with some controls held fixed."""

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from scipy.linalg import block_diag

import modalprob as mp
from benchmarks import confounded, designs
from modalprob.inputs.variables import Variable
from modalprob.labels.alphabet import Alphabet
from modalprob.uncertainty.adjustment import Adjustment
from modalprob.uncertainty.quadratic import tail_of_flips
from tests.support import assert_close, assert_described

X, Y, Z = confounded.draw("mixed controls", 400, 2, True, 0)
Z.columns = ["label", "u", "v"]


def p_value(x=X, y=Y, **options):
    return mp.independence_test(x, y, **options).p_value.item()


def controls_of(*columns):
    return Adjustment.of([Variable(values, Alphabet("z", pd.Index([]))) for values in columns])


def assert_holds_its_level(p_values):
    # Of 100 uniform p-values, over 11 are below 0.05 less than once in 200 times.
    assert len(p_values) == 100
    assert np.count_nonzero(np.array(p_values) <= 0.05) <= 11


@pytest.mark.parametrize("name", ["additive", "heavy-tailed noise", "link that changes sign"])
def test_a_small_version_of_the_study(name):
    def p_values(is_linked, n_runs):
        drawn = (confounded.draw(name, 500, 2, is_linked, seed) for seed in range(n_runs))
        return [p_value(x, y, given=z) for x, y, z in drawn]

    assert_holds_its_level(p_values(False, 100))
    assert np.median(p_values(True, 21)) < 0.1


@pytest.mark.parametrize("design", designs.DESIGNS[1:])
def test_the_level_under_a_design(design):
    rng, p_values = np.random.default_rng(0), []
    for _ in range(100):
        noise, options = designs.sample(design, designs.Kind(None, n=500, group=10), rng)
        z, e, h = noise.T
        p_values.append(p_value(np.sin(z) + e, z + h > 0, given=z, **options))
    assert_holds_its_level(p_values)


@pytest.mark.parametrize("n_layers", [4, 100])
def test_labels_with_uneven_margins_in_many_layers(n_layers):
    rng, p_values = np.random.default_rng(0), []
    for _ in range(100):
        z, shares = rng.integers(n_layers, size=400), rng.dirichlet([1, 1, 1], (2, n_layers))
        x, y = (rng.multinomial(1, of_layers[z]).argmax(axis=1) for of_layers in shares)
        p_values.append(p_value(x, y, given=z, given_basis="categorical"))
    assert_holds_its_level(p_values)
    assert p_value(x, np.where(rng.random(400) < 0.3, x, y), given=pd.Categorical(z)) < 0.01


def test_layers_that_cancel_on_average_are_found():
    x, z = np.random.default_rng(0).integers(2, size=(2, 200))
    assert p_value(x, x ^ z) > 0.05
    assert p_value(x, x ^ z, given=z) < 1e-10


def test_a_shared_season_is_no_dependence():
    rng, time = np.random.default_rng(0), pd.date_range("1981", periods=480, freq="MS")
    season = xr.DataArray(np.cos(np.pi * time.month / 6), {"time": time})
    x, y = (season + (1 + season / 2) * rng.standard_normal(480) for _ in "xy")
    test = mp.independence_test(x, y, given="time.month")
    assert p_value(x, y) < 1e-6 < 0.05 < test.p_value
    assert (test.n_layers, test.attrs["given"]) == (12, ["time.month"])
    assert_described(test)


def test_controls_that_explain_nearly_all_give_no_false_alarms():
    z, e, h = np.split(np.random.default_rng(0).standard_normal((20, 500, 5)), [3, 4], axis=2)
    x, y = (z.sum(axis=2) + noise[..., 0] / 10 for noise in (e, h))
    assert np.median([p_value(a, b, given=c) for a, b, c in zip(x, y, z, strict=True)]) > 0.25


def test_the_fit_of_long_data_follows_a_fine_effect():
    rng = np.random.default_rng(0)
    z, (e, h) = rng.uniform(-1, 1, (24_000, 2)), rng.standard_normal((2, 24_000))
    effect = np.sin(12 * z[:, 0]) * np.sin(12 * z[:, 1])
    assert p_value(effect + e, effect + h, given=z) > 0.01
    assert p_value(effect + e, effect + h + e / 20, given=z) < 1e-4


def test_a_product_of_two_among_many_controls_is_removed():
    z = np.random.default_rng(0).standard_normal((500, 8))
    (regression,) = controls_of(*z.T).regressions(np.ones(500), np.random.default_rng(0))
    assert regression.residuals(z[:, :1] * z[:, 7:]).var() < 0.01


@pytest.mark.parametrize("n_codes", [3, 12, 40])
def test_an_integer_code_may_have_any_effect(n_codes):
    rng = np.random.default_rng(0)
    code, (u, e, h) = rng.integers(n_codes, size=400), rng.standard_normal((3, 400))
    effect = 3 * rng.standard_normal(n_codes)[code]
    test = mp.independence_test(effect + e, effect + h, given={"code": code, "u": u})
    assert test.p_value > 0.01
    assert test.n_layers == (n_codes if n_codes <= 12 else 1)


def test_codes_make_layers_only_while_the_records_allow():
    codes = np.random.default_rng(0).integers(5, size=(400, 6))
    assert mp.independence_test(X, Y, given=codes).n_layers == 25


def test_correlation_between_adjacent_blocks_is_allowed_for(monkeypatch):
    noise, options = designs.sample("serial", designs.Kind(None, block=2), np.random.default_rng(0))
    z, x, y = noise.T
    layers = np.arange(1000) // 500

    def p_values():
        return np.array([p_value(x, y + x / 10, given=c, **options) for c in (z, layers)])

    allowed = p_values()
    monkeypatch.setattr("modalprob.uncertainty.conditional.block_correction", lambda _: 1)
    assert np.all(allowed > 1.5 * p_values())


@pytest.mark.parametrize(("most", "n_regressions"), [(100, 6), (3000, 2)])
def test_residuals_and_leverages_are_those_of_dense_least_squares(most, n_regressions, monkeypatch):
    monkeypatch.setattr("modalprob.uncertainty.adjustment._MOST_IN_REGION", most)
    rng, layer = np.random.default_rng(0), np.minimum(np.arange(400) % 9, 3)
    weights = rng.uniform(0.5, 2, 400)
    parts = list(controls_of(layer, Z.u.values).regressions(weights, rng))
    assert len(parts) == n_regressions
    assert np.array_equal(np.sort(np.concatenate([part.rows for part in parts])), np.arange(400))
    for part in parts:
        columns = np.hstack([np.eye(4)[layer[part.rows]], part.terms])
        roots, identity = np.sqrt(weights[part.rows])[:, None], np.eye(len(columns))
        hat = columns @ np.linalg.pinv(roots * columns, 1e-9) * roots.T
        assert_close(part.residuals(identity), identity - hat, atol=1e-6)
        assert_close(part.leverage, np.diag(hat), atol=1e-6)
        unit = np.arange(len(columns)) // 8
        expected = weights[part.rows] @ (hat @ np.eye(unit[-1] + 1)[unit]) ** 2
        assert_close(part.explained(unit), expected, atol=1e-6)


def test_regions_keep_small_layers_whole_and_ties_together(monkeypatch):
    monkeypatch.setattr("modalprob.uncertainty.adjustment._MOST_IN_REGION", 50)
    rng, pairs = np.random.default_rng(0), np.arange(400) // 2
    for part in controls_of(pairs, Z.u.values).regressions(np.ones(400), rng):
        assert len(part.rows) <= 50
        assert set(np.bincount(part.layer)) == {2}
    parts = controls_of(np.maximum(Z.u.values, 0)).regressions(np.ones(400), rng)
    assert max(len(part.rows) for part in parts) == np.count_nonzero(Z.u <= 0)


@pytest.mark.parametrize("shape", [(60, 3), (30, 50)])
def test_the_tail_is_that_of_simulated_flips(shape):
    rng = np.random.default_rng(0)
    sums = rng.standard_normal(shape) * 0.8 ** np.arange(shape[1])
    null = np.sum((rng.choice([-1, 1], (40_000, shape[0])) @ sums) ** 2, axis=1)
    assert tail_of_flips(np.quantile(null, 0.95), sums) == pytest.approx(0.05, abs=0.005)


def test_separate_units_are_a_block_diagonal_matrix():
    rng = np.random.default_rng(0)
    tall, wide = rng.standard_normal((2, 9, 4)), rng.standard_normal((3, 2, 4))
    assert_close(tail_of_flips(130, tall, wide), tail_of_flips(130, block_diag(*tall, *wide)))


def test_containers_gaps_units_and_zero_weights_change_nothing():
    expected = p_value(given=Z)
    assert 1e-8 < expected < 0.9
    padded = pd.concat([Z, Z.assign(u=np.nan)], ignore_index=True)
    twice = np.tile(X, 2), np.tile(Y, 2)
    found = [
        p_value(given=pl.from_pandas(Z)),
        p_value(given=dict(Z.assign(label=Z.label.astype(str)))),
        p_value(given=Z.assign(u=1e6 * Z.u + 1e8, constant=2.5)),
        p_value(1e9 * Y, 5 - X, given=Z),
        p_value(*twice, given=padded),
        p_value(*twice, given=padded.fillna(9.5), weights=np.repeat([3.0, 0], 400)),
    ]
    assert_close(found, expected, rtol=1e-4)
    assert p_value(given=Z[[]]) == p_value(given=[]) == p_value()


def test_a_basis_is_honoured():
    rng = np.random.default_rng(0)
    z, e, h = rng.standard_normal((3, 500))
    assert p_value(z**2 + e, z**2 + h, given=z, given_basis="linear") < 1e-6
    assert p_value(z**2 + e, z**2 + h, given=z) > 0.05
    assert p_value(e, e**2 + h, given=z) < 1e-6
    assert p_value(e, e**2 + h, given=z, x_basis="linear", y_basis="linear") > 0.01


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": Z.label % 2, "given": Z.label}, "'label' is determined by 'label'"),
        ({"x": Z.u, "given": Z}, "'u' is determined by 'label', 'u', 'v'"),
        ({"x": np.exp(Z.u), "given": Z}, "'u' is determined by"),
        ({"x": Z.u + Z.v, "given": Z}, "'x' is determined by"),
        ({"x": np.full(400, 0.5), "x_basis": "dtype", "given": Z}, "'x' is constant"),
        ({"given": range(400), "given_basis": "categorical"}, "too few to hold 'given' fixed"),
        ({"given": "age"}, "not a coordinate"),
        ({"given": Z[:9]}, "9"),
        ({"given": Z, "given_basis": {"age": "spline"}}, "given_basis= names 'age'"),
        ({"given_basis": "dtype"}, "only be used with given="),
        ({"given": Z, "n": 5}, "neither data= nor n="),
        ({"x": mp.datasets.caith(), "y": None, "given": Z}, "needs the records"),
        ({"given": da.from_array(Z.u.values, 100)}, "400 records of 3 columns"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        p_value(**options)


def test_doubtful_controls_get_a_warning():
    x, y, z = confounded.draw("additive", 5001, 4, False, 0)
    with pytest.warns(mp.ApproximationWarning, match="4 continuous controls and over 5,000"):
        p_value(x, y, given=z)
    with pytest.warns(mp.ApproximationWarning, match="'x' is nearly determined by 'u'"):
        p_value(Z.u.values + Y / 1000, given=Z.u)
    with pytest.warns(mp.ApproximationWarning, match="predict most of both"):
        p_value(Z.u + Z.v > X / 20, Z.u + Z.v > Y / 20, given=Z[["u", "v"]])
    with pytest.warns(mp.DataWarning, match=r"x_basis='spline'"):
        p_value((20 * X).astype(int), given=Z.u)
