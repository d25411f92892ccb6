"""Layers may have any name, and count together against the limit of size."""

from functools import partial
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import modalprob as mp
from tests.methods.layers.samples import DATA, WAVES
from tests.support import assert_close

pytestmark = pytest.mark.filterwarnings("ignore::modalprob.ApproximationWarning")

TOOLS = [
    partial(mp.bootstrap, draws=10),
    partial(mp.posterior, draws=10),
    partial(mp.rank_test, draws=19),
    partial(mp.uncertainty.cross_validate, n_folds=2),
    mp.independence_test,
]


def layers_by(name, x="a"):
    data = DATA[["a", "b", "wave"]].set_axis([x, "b", name], axis=1)
    return mp.decompose(data[x], data["b"], by=data[name], n_modes=1)


@pytest.mark.parametrize("tool", TOOLS)
def test_layers_named_like_any_part_of_a_result(tool):
    expected = tool(layers_by("wave"))
    for name in {*expected.variables, *expected.dims} - {"a", "b", "wave"}:
        found = tool(layers_by(name))
        assert found[f"{name}_by"].values.tolist() == WAVES
        for key in expected:
            assert_close(found[key], expected[key])


@pytest.mark.parametrize(
    ("name", "x"), [("estimate", "a"), ("se", "a"), ("wave", "estimate"), ("wave", "reliable")]
)
def test_intervals_whatever_the_names(name, x):
    expected, found = (
        mp.uncertainty.interval_table(layers, mp.bootstrap(layers, draws=10))
        for layers in (layers_by("wave"), layers_by(name, x))
    )
    assert found.columns.is_unique
    assert_close(found[["estimate", "se"]], expected[["estimate", "se"]])


@pytest.mark.parametrize("name", [0, "weight", "self"])
def test_data_has_the_layers_under_their_own_name(name):
    layers, data = layers_by(name), DATA[["a", "b", "wave"]].rename(columns={"wave": name})
    expected = mp.independence_test(layers).p_value
    for given in data, dict(data):
        assert_close(mp.independence_test(layers, data=given).p_value, expected)
    assert layers.sel(**{layers.dims[0]: 2014}).n_modes == 1


def test_data_may_hold_the_layers_as_arrow_uuids():
    ids = pa.array([UUID(int=wave).bytes for wave in DATA.wave], pa.binary(16)).cast(pa.uuid())
    data = DATA.assign(wave=pd.arrays.ArrowExtensionArray(ids))
    layers = mp.decompose(data.a, data.b, by=data.wave, weights=data.w)
    found = mp.independence_test(layers, data=data, weights="w")
    assert_close(found.p_value, mp.independence_test(layers).p_value)


@pytest.mark.parametrize(
    "call",
    [
        lambda fit: fit.transform(x=np.tile(DATA.a, 2)),
        lambda fit: mp.bootstrap(fit, draws=300),
        lambda fit: mp.posterior(fit, draws=300),
    ],
)
def test_the_limit_counts_all_layers(call):
    layers = mp.decompose(DATA.a, DATA.b, by=DATA.index % 10, n_modes=1)
    with mp.set_options(max_dense_bytes=100_000):
        call(layers.sel(layer=0))
        with pytest.raises(ValueError, match=r"layers? needs 10 × .* the limit is 100 kB"):
            call(layers)
