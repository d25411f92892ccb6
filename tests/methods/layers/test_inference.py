"""Every tool takes layers, with their records in any container."""

import pickle
from functools import partial

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import modalprob as mp
from tests.methods.layers.samples import DATA, KINDS, TABLE, WAVES, layers_of
from tests.support import assert_close

pytestmark = pytest.mark.filterwarnings("ignore::modalprob.ApproximationWarning")

TOOLS = mp.bootstrap, mp.rank_test, mp.independence_test, mp.uncertainty.cross_validate


def reloaded(layers, folder):
    layers.save(folder / "layers.nc")
    return mp.load(folder / "layers.nc")


def test_the_independence_of_each_layer_is_pearsons_test():
    found = mp.independence_test(mp.decompose(TABLE, by="wave"))
    assert_close(found.chi2, [stats.chi2_contingency(table).statistic for table in TABLE], 1e-8)
    assert found.wave.values.tolist() == WAVES


@pytest.mark.parametrize("kind", KINDS)
def test_the_independence_of_each_layer_under_a_design(kind):
    layers = layers_of(kind)
    found = mp.independence_test(layers, groups=DATA.person)
    for wave in WAVES:
        alone = mp.independence_test(layers.sel(wave=wave), groups=DATA.person)
        assert_close(found.p_value.sel(wave=wave), alone.p_value)


@pytest.mark.parametrize("tool", TOOLS)
def test_a_dataset_stands_in_for_a_frame(tool, tmp_path):
    layers, flat = reloaded(layers_of("weighted"), tmp_path), DATA.to_xarray()
    square = xr.Dataset(
        {name: (("i", "j"), DATA[name].to_numpy().reshape(30, -1)) for name in DATA}
    )
    expected = tool(layers, data=DATA, groups="person", weights="w")
    for data, groups in (flat, "person"), (flat, DATA.person), (square, square.person):
        xr.testing.assert_allclose(tool(layers, data=data, groups=groups, weights="w"), expected)


def test_layers_that_are_a_part_of_a_date():
    data = DATA[["a", "b"]].to_xarray().rename(index="time")
    times = xr.date_range("2001", periods=len(DATA))
    data = data.drop_vars("time").assign_coords(issued=("time", times[::-1]), time=times)
    layers = data.modal.decompose("a", "b", by="time.season")
    xr.testing.assert_allclose(mp.rank_test(layers, data=data), mp.rank_test(layers))
    xr.testing.assert_identical(layers.change_test(data=data, block=9), layers.change_test(block=9))


@pytest.mark.parametrize(("kind", "weights"), [("table", None), ("weighted", "w")])
def test_the_test_of_change_takes_data(kind, weights, tmp_path):
    layers = layers_of(kind)
    loaded, expected = reloaded(layers, tmp_path), layers.change_test(groups=DATA.person)
    for data in DATA, DATA.to_xarray(), dd.from_pandas(DATA, 4):
        found = loaded.change_test(data=data, groups="person", weights=weights)
        xr.testing.assert_allclose(found, expected)
    xr.testing.assert_allclose(loaded.change_test(data=DATA, weights=weights), layers.change_test())


def test_new_weights_give_the_test_of_a_weighted_fit():
    expected = layers_of(weights=DATA.w).change_test()
    xr.testing.assert_allclose(layers_of().change_test(weights=DATA.w), expected)


def test_the_test_of_change_refuses_other_data():
    shuffled = DATA.assign(wave=np.roll(DATA.wave, 1))
    for data in DATA[:1000], shuffled:
        with pytest.raises(ValueError, match="not the data of this fit"):
            layers_of().change_test(data=data, groups="person")
    with pytest.raises(TypeError, match="with the column 'wave'"):
        layers_of().change_test(data=DATA.drop(columns="wave"))
    with pytest.raises(ValueError, match="pass weights= too"):
        pickle.loads(pickle.dumps(layers_of("weighted"))).change_test(data=DATA)
    kept = layers_of("weighted").change_test(draws=19)
    xr.testing.assert_allclose(layers_of("weighted").change_test(data=DATA, draws=19), kept)
    with pytest.raises(ValueError, match="too few records of wave 2010"):
        layers_of().change_test(data=DATA[DATA.wave > 2010])


def test_one_sample_size_for_uneven_weights_gets_a_warning():
    with pytest.warns(mp.ApproximationWarning, match="weights are uneven"):
        layers_of("weighted").change_test(n=len(DATA))


@pytest.mark.parametrize("kind", ["table", "spline"])
@pytest.mark.parametrize("data", [None, DATA])
def test_new_weights_keep_the_signs_of_the_layers(kind, data):
    layers = layers_of(kind, n_modes=1)
    for favoured in 0, 2:  # which decides the end of g that is the longer
        weights = np.where(DATA.b == favoured, 3.0, 1.0)
        g = mp.bootstrap(layers, weights=weights, data=data, draws=20).g.mean(["chain", "draw"])
        assert (xr.corr(g, layers.g, "b") > 0.9).all()
        one = mp.bootstrap(layers.sel(wave=2010), weights=weights, draws=20)
        assert xr.corr(one.g.mean(["chain", "draw"]), layers.g.sel(wave=2010), "b") > 0.9


@pytest.mark.parametrize("tool", TOOLS[:3])
@pytest.mark.parametrize("kind", ["weighted", "spline", "control"])
def test_data_gives_what_the_kept_records_give_in_blocks_too(kind, tool):
    layers = layers_of(kind)
    found = tool(layers, data=DATA, block=30, weights="w")
    xr.testing.assert_allclose(found, tool(layers, block=30, weights=DATA.w), atol=1e-7)


@pytest.mark.parametrize("kind", ["table", "spline"])
def test_layers_of_text_in_dask(kind):
    data = DATA.assign(wave=DATA.wave.astype(str))
    layers = layers_of(kind, data)
    expected = mp.bootstrap(layers, groups=data.person, draws=20)
    for lazy in (
        dd.from_pandas(data, 4),
        data.astype({"wave": object, "a": object}).to_xarray().chunk(400),
    ):
        found = mp.bootstrap(layers, data=lazy, groups="person", draws=20)
        xr.testing.assert_allclose(found, expected, atol=1e-7)


def test_a_layer_that_the_data_lacks_is_nan():
    with pytest.warns(mp.DataWarning, match="NaN for 1 layer.*2010"):
        found = mp.independence_test(layers_of(), data=DATA[DATA.wave > 2010])
    assert found.p_value.isnull().values.tolist() == [True, False, False]


@pytest.mark.parametrize("kind", ["table", "spline"])
@pytest.mark.parametrize("wave", [2000, np.nan])
def test_rows_of_other_layers_may_hold_anything(kind, wave):
    others = DATA[:50].assign(wave=wave, w=np.nan, u=np.inf, person=np.nan)
    whole = pd.concat([DATA, others], ignore_index=True)
    draw = partial(mp.bootstrap, layers_of(kind), groups="person", draws=20)
    expected = draw(data=DATA, weights="w")
    for weights in "w", whole.w, whole.w.to_numpy(), whole.w.astype("Float64"):
        xr.testing.assert_allclose(draw(data=whole, weights=weights), expected)
    lazy = dd.from_pandas(whole, 3)
    xr.testing.assert_allclose(draw(data=lazy, weights="w"), expected, atol=1e-7)
    with pytest.raises(ValueError, match="weights must be finite"):
        draw(data=whole.assign(wave=whole.wave.shift(50)), weights="w")


def test_layers_that_are_named_like_a_result():
    found = mp.independence_test(mp.decompose(DATA.a, DATA.b, by=DATA.wave.rename("df")))
    assert found.df.values.tolist() == [6] * 3
    assert found.df_by.values.tolist() == WAVES
