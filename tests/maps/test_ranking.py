"""A frame against one target."""

from contextlib import nullcontext

import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import modalprob as mp
from tests.support import assert_close, assert_described, plain_sigma, shared

N = 2400


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    z = rng.standard_normal(N)
    return pd.DataFrame(
        {
            "shuffled": (rng.permutation(N) % 200).astype(str),
            "weak": z + 4 * rng.standard_normal(N),
            "price": (1000 * z).astype(int),
            "strong": (1000 * z**2 + 500 * rng.standard_normal(N)).astype(int),
        }
    )


def order_of(result):
    return list(result["variable"].values)


def test_many_labels_do_not_outrank_a_weak_predictor(frame):
    result = mp.dependence(frame, "price")
    assert order_of(result) == ["strong", "weak", "shuffled"]
    sigma, floor = result.sigma.sel(mode=1), result.noise_floor
    assert sigma.sel(variable="shuffled") > sigma.sel(variable="weak")
    assert_close(result.score, ((sigma - floor) / (1 - floor)).clip(0))
    for name in order_of(result):
        with pytest.warns(match="mostly noise") if name == "shuffled" else nullcontext():
            pair = mp.dependence(frame[name], frame.price, bases="dtype")
        xr.testing.assert_allclose(result[list(pair)].sel(variable=name, drop=True), pair)
    assert "90th" in floor.long_name
    assert_described(result.rename(variable="column"))
    top = mp.maximal_correlation(frame, "price")
    assert_close(top, sigma)
    assert_close(top.score, result.score)


def test_the_target_is_a_name_or_a_column_and_the_order_of_the_data_is_nothing(frame):
    expected, data = mp.dependence(frame, "price"), xr.Dataset.from_dataframe(frame)
    for given in [
        (frame, frame.price),
        (frame.drop(columns="price"), frame.price.to_numpy()),
        (frame.iloc[::-1, ::-1], "price"),
        (frame.convert_dtypes(), "price"),
        (frame.rename(columns={"price": 0}), 0),
        (data, "price"),
        (data, data.price),
        (data.set_coords("price"), "price"),
    ]:
        xr.testing.assert_allclose(mp.dependence(*given), expected)
    xr.testing.assert_allclose(mp.dependence(frame.assign(w=0.5), "price", weights="w"), expected)
    assert order_of(mp.dependence(frame, frame.price + 1))[0] == "price"


@pytest.mark.parametrize("n", [150, 5000])
def test_the_floor_is_that_of_shuffles_even_with_rare_labels(n):
    rng = np.random.default_rng(0)
    x, y = np.minimum(rng.zipf(2, n), 12), rng.choice(3, n, p=[0.85, 0.1, 0.05])
    tables = [np.bincount(3 * x + rng.permutation(y), minlength=39) for _ in range(1000)]
    null = np.array([plain_sigma(table.reshape(13, 3))[0] for table in tables])
    data = pd.DataFrame({"x": x, "y": y})
    floor = mp.dependence(data, "y", bases="categorical").noise_floor.item()
    assert 0.05 < (null > floor).mean() < 0.15


@pytest.mark.parametrize("side", ["x", "y"])
def test_weights_may_go_with_either_variable(side):
    rng = np.random.default_rng(0)
    data = xr.Dataset({name: (("run", "t"), rng.integers(4, size=(80, 200))) for name in "xy"})
    result = mp.dependence(data, "y", "t", weights=4.0 ** data[side])
    assert (result.score > 0).mean() < 0.17


def test_the_floor_of_a_well_filled_table_allows_for_weights_that_go_with_both():
    rng = np.random.default_rng(0)
    data = xr.Dataset({name: (("run", "t"), rng.integers(3, size=(200, 1000))) for name in "xy"})
    result = mp.dependence(data, "y", "t", weights=2.0**data.x * 3.0**data.y)
    assert 0.05 < (result.score > 0).mean() < 0.15


@pytest.mark.parametrize("with_both", [False, True])
def test_the_floor_of_a_case_control_design_is_that_of_its_own_noise(with_both):
    rng, shape = np.random.default_rng(0), (400, 600)
    x, is_case = rng.integers(8, size=shape), rng.random(shape) < 0.08
    weights = rng.lognormal(0, 1, shape) * np.where(is_case, 0.05, 1) * (1 + with_both * x)
    data = xr.Dataset({k: (("run", "t"), v) for k, v in {"x": x, "y": is_case}.items()})
    weights = data.x.copy(data=weights)
    sigma = mp.maximal_correlation(data.x, data.y, "t", weights=weights)
    floors = mp.dependence(data.head(run=12), "y", "t", weights=weights[:12]).noise_floor
    assert floors.median() / sigma.quantile(0.9) == pytest.approx(1, abs=0.15)


def test_a_mode_of_one_record_earns_no_score(frame):
    data = frame[["weak"]].assign(y=(frame.price > 0).astype(str), x=np.resize(list("ab"), N))
    data.loc[0, ["x", "y"]] = "other"
    with pytest.warns(mp.DataWarning, match="σ₁ of 'x' and 'y' is dominated by a few records"):
        result = mp.dependence(data, "y")
    assert order_of(result) == ["weak", "x"]
    assert_close(result.sigma[1, 0], 1)


def test_columns_that_cannot_be_used_are_named_and_come_last(frame):
    bad = {
        "stray": ([*frame.weak[1:], "n/a"], "must hold numbers, but has the text 'n/a'"),
        "constant": (2.5, "is constant"),
        "empty": (None, "is missing"),
        "lists": ([[i] for i in range(N)], "cannot be labels"),
        "complex": (1j, "has values of type complex"),
        "infinite": (np.where(frame.index == 5, np.inf, frame.weak), "has infinite values"),
    }
    data = pd.DataFrame({name: values for name, (values, _) in bad.items()}).join(frame)
    with pytest.warns(mp.DataWarning) as caught:
        result = mp.dependence(data, "price")
    assert len(caught) == 1
    for name, (_, reason) in bad.items():
        assert f"'{name}' {reason}" in str(caught[0].message)
    xr.testing.assert_identical(result.isel(variable=slice(3)), mp.dependence(frame, "price"))
    assert result.score[3:].isnull().all()


def test_bad_targets(frame):
    for message, target, options in [
        ("target names 'prize'", "prize", {}),
        ("must vary", np.ones(N), {}),
        ("equal lengths", np.arange(5), {}),
        ("indexes of target and frame disagree", frame.price[::-1], {}),
        ("'weak' has infinite values", frame.weak.where(frame.index > 0, np.inf), {}),
        ("'price' has more than 256.*y_basis='bins'", "price", {"y_basis": "categorical"}),
        ("weights must be finite", "price", {"weights": "weak"}),
        ("bases must be", "price", {"bases": {"weak": "smooth"}}),
    ]:
        with pytest.raises(ValueError, match=message):
            mp.dependence(frame, target, **options)


def test_fields_are_scored_cell_by_cell_and_stay_lazy(frame):
    data = xr.Dataset.from_dataframe(frame[["price", "strong"]])
    data["field"] = ("index", "cell"), frame[["weak", "strong"]].to_numpy()
    data["crs"] = 0
    with pytest.warns(mp.DataWarning, match="NaN for 'crs'"):
        result = mp.dependence(data, "price")
    assert result.sigma.dims == ("variable", "cell", "mode")
    expected = mp.dependence(frame, "price").score.sel(variable=["weak", "strong"])
    assert_close(result.score.sel(variable="field"), expected)

    def refuse(*args, **kwargs):
        raise AssertionError("computed")

    chunked = data.chunk(index=1000, cell=1)
    with dask.config.set(scheduler=refuse), pytest.warns(mp.DataWarning, match="'crs'"):
        lazy = mp.dependence(chunked, chunked.price)
    xr.testing.assert_identical(lazy.compute(), result)


def test_permutations_raise_the_floor_of_a_persistent_series():
    walks = pd.DataFrame(np.random.default_rng(0).normal(0.1, 1, (600, 4)).cumsum(axis=0))
    plain = mp.dependence(walks, 0).sortby("variable")
    with pytest.warns(mp.ApproximationWarning, match="vary too slowly"):
        tested = mp.dependence(walks, 0, permutations=99).sortby("variable")
    assert (tested.noise_floor > 2 * plain.noise_floor).all()
    assert set(tested) - set(plain) == {"p_value", "block", "q_value", "field_p_value"}


def test_time_series_that_are_ranked_without_permutations_are_named():
    rng, days = np.random.default_rng(0), pd.date_range("2000", periods=600)
    walks = pd.DataFrame(rng.standard_normal((600, 2)).cumsum(axis=0), days, ["y", "walk"])
    walks["white"] = walks.y + 30 * rng.standard_normal(600)
    for data in walks, xr.Dataset(walks):
        with pytest.warns(mp.ApproximationWarning, match="score of 'walk' may be noise"):
            mp.dependence(data, "y")


def test_a_hundredth_on_a_grid_of_prices_is_no_dependence():
    rng = np.random.default_rng(0)
    grade, month = rng.integers(15, size=N), rng.integers(2, size=N)
    columns = pd.DataFrame({"month": month > 0, "grade": grade + rng.standard_normal(N)})
    moved = 5.31 + grade + 0.01 * month
    found = mp.dependence(columns, moved)
    xr.testing.assert_allclose(found, mp.dependence(columns, 5.31 + grade))
    fit = mp.decompose(columns.month, moved, y_basis="bins")
    assert_close(found.sigma.sel(variable="month", mode=1), fit.sigma.item())


def test_raw_files():
    ames = pd.read_csv(shared("data/regression/ames.csv.gz"))
    ames["shuffled"] = (np.random.default_rng(0).permutation(len(ames)) % 200).astype(str)
    with pytest.warns(mp.DataWarning, match="missing values in .*'Misc_Feature'"):
        order = order_of(mp.dependence(ames, "Sale_Price"))
    assert {"Neighborhood", "Gr_Liv_Area", "Year_Built"} < set(order[:5])
    assert {"shuffled", "Mo_Sold", "Misc_Feature"} < set(order[-10:])
    chile = pd.read_csv(shared("data/surveys/chile.csv"))
    assert order_of(mp.dependence(chile, "vote"))[:2] == ["statusquo", "education"]
