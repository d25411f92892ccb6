"""The permutation test of a map keeps its level under weights, gaps and long memory."""

import warnings

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import signal

import modalprob as mp
from tests.support import assert_close

TESTED = ["p_value", "noise_floor", "block"]


def series(values):
    return xr.DataArray(values, dims=["cell", "time"])


def red_noise(rng, shape, memory=0.0):
    shocks = rng.standard_normal(shape)
    shocks[:, 1:] *= np.sqrt(1 - memory**2)
    return series(signal.lfilter([1], [1, -memory], shocks))


def run(x, y, dim="time", **options):
    return mp.dependence(x, y, dim, n_modes=1, permutations=39, **options)[TESTED]


def rejected(x, y, **options):
    return (run(x, y, **options).p_value <= 0.05).mean().item()


WEIGHTS = {
    "y": lambda x, y, z: np.exp(0.7 * y),
    "tail of y": lambda x, y, z: 1 + 9.0 * (y > 1.5),
    "spread with y": lambda x, y, z: np.exp(z * (y > 0.7)),
    "both": lambda x, y, z: np.exp((x + y) / 2),
    "neither, and heavy": lambda x, y, z: np.exp(2 * z),
}


class TestWeights:
    @pytest.mark.parametrize("weigh", WEIGHTS.values(), ids=WEIGHTS)
    def test_the_level_holds_for_quantities(self, weigh):
        rng = np.random.default_rng(0)
        x, y, z = (red_noise(rng, (1000, 300)) for _ in range(3))
        assert rejected(x, y, weights=weigh(x, y, z)) < 0.07

    @pytest.mark.parametrize("x_weight", [1, 5])
    def test_rare_groups_may_be_weighted_up(self, x_weight):
        rng = np.random.default_rng(0)
        x, y = (series(rng.random((1000, 400)) < share) for share in (0.1, 0.05))
        weights = xr.where(x, x_weight, 1.0) * xr.where(y, 5, 1)
        assert rejected(x, y, weights=weights) < 0.07
        linked = xr.where(series(rng.random(x.shape)) < 0.4, y, x)
        assert rejected(linked, y, weights=xr.where(linked, x_weight, 1) * xr.where(y, 5, 1)) > 0.8

    def test_neither_the_order_of_the_pair_nor_the_scale_matters(self):
        rng = np.random.default_rng(0)
        x, noise = (red_noise(rng, (50, 200)) for _ in range(2))
        y = x / 3 + noise
        weights = 1 + 9.0 * (y > 1.5)
        expected = run(x, y, weights=weights)
        for scale in (1e-200, 1, 1e200):
            xr.testing.assert_allclose(run(y, x, weights=scale * weights), expected)

    def test_only_weights_that_vary_along_the_series_change_the_test(self):
        rng = np.random.default_rng(0)
        x, y = (red_noise(rng, (3, 200), 0.5) for _ in range(2))
        by_cell = xr.DataArray(np.cos([0, 0.5, 1.5]), dims="cell")
        xr.testing.assert_allclose(run(x, y, weights=by_cell), run(x, y))
        mixed = xr.where(x.cell == 2, np.exp(y), by_cell)
        found = run(x, y, weights=mixed)
        xr.testing.assert_allclose(found.isel(cell=[0, 1]), run(x[:2], y[:2]))
        xr.testing.assert_allclose(found.isel(cell=2), run(y[2], x[2], weights=mixed[2]))

    def test_what_tracks_share_is_no_evidence(self):
        rng = np.random.default_rng(0)
        climate = xr.DataArray([-1.0, 0, 1], dims="lat")
        x, y = xr.DataArray(rng.standard_normal((2, 600, 100, 3)), dims=["", "cell", "time", "lat"])
        options = {"dim": ["time", "lat"], "weights": np.exp(y), "block": 1}
        assert rejected(x + climate, y + climate, **options) < 0.07
        assert rejected(x + y + climate, y + climate, **options) > 0.8


class TestGaps:
    @pytest.mark.parametrize("block", [None, 7])
    @pytest.mark.parametrize("is_weighted", [False, True])
    def test_padding_changes_nothing(self, block, is_weighted):
        rng = np.random.default_rng(0)
        x, y = (red_noise(rng, (20, 150), 0.6) for _ in range(2))

        def tested(places):
            a, b = (v.assign_coords(time=places).reindex(time=range(500)) for v in (x, y))
            return run(a, b, weights=np.exp(b.fillna(0)) if is_weighted else None, block=block)

        expected = run(x, y, weights=np.exp(y) if is_weighted else None, block=block)
        for places in (range(150), range(200, 350), np.sort(rng.permutation(500)[:150])):
            xr.testing.assert_identical(tested(places), expected)

    @pytest.mark.usefixtures("engine")
    def test_each_ragged_cell_is_tested_as_if_alone(self):
        rng = np.random.default_rng(0)
        x, y = red_noise(rng, (6, 200), 0.5), red_noise(rng, (1, 200), 0.5)[0]
        lengths = [200, 90, 0, 140, 90, 199]
        ragged = x.where(x.time < xr.DataArray(lengths, dims="cell"))
        found = run(ragged, y)
        xr.testing.assert_identical(run(ragged.chunk(cell=4), y).compute(), found)
        assert found.p_value[2].isnull()
        for cell in np.flatnonzero(lengths):
            alone = run(x[cell, : lengths[cell]], y[: lengths[cell]])
            xr.testing.assert_identical(found.isel(cell=cell), alone)

    def test_a_block_must_fit_the_valid_samples(self):
        rng = np.random.default_rng(0)
        x, y = (red_noise(rng, (2, 400)) for _ in range(2))
        short = x.where(x.time < 100)
        frame = pd.DataFrame({"a": short[0].values, "b": y[0].values}).iloc[:190]
        for pair, dim in (((short, y), "time"), ((frame, "b"), None)):
            with pytest.raises(ValueError, match=r"at most 50, .* 100 valid samples .* got 51"):
                run(*pair, dim, block=51)
        assert run(short, y, block=50).p_value.notnull().all()
        with pytest.warns(mp.DataWarning, match="over half of the valid samples in 1 of"):
            found = run(short.where(x.cell == 0, x), y, block=51)
        assert found.p_value.isnull().values.tolist() == [True, False]


class TestMemory:
    def test_white_noise_does_not_hide_red(self):
        rng = np.random.default_rng(0)
        x, y = (red_noise(rng, (600, 1500), 0.97) + red_noise(rng, (600, 1500)) for _ in range(2))
        assert rejected(x, y) < 0.08
        # A cycle is no memory. At the cap, of ten whole days, the blocks would hide it.
        hour = x.time[:1440] % 24
        assert rejected(red_noise(rng, (50, 1440)) + np.sin(hour * np.pi / 12), hour) > 0.8

    def test_memory_may_skip_the_first_lag(self):
        rng = np.random.default_rng(0)
        x, y = map(series, signal.lfilter([1], [1, 0, 0.8], rng.standard_normal((2, 1000, 400))))
        assert rejected(x, y) < 0.08

    def test_labels_in_no_order_show_their_slow_part(self):
        rng = np.random.default_rng(0)
        # The regime decides between the middle label and the outer two, so the mean never moves.
        regimes = np.cumsum(rng.random((2, 1000, 1000)) < 0.02, axis=2) % 2 == 0
        is_middle = rng.random(regimes.shape) < np.where(regimes, 0.8, 0.2)
        x, y = map(series, np.where(is_middle, 1, 2 * rng.integers(2, size=regimes.shape)))
        assert rejected(x, y) < 0.08

    def test_a_memory_too_long_for_the_series_gives_one_warning(self):
        rng = np.random.default_rng(0)
        x, y = (red_noise(rng, (50, 150), 0.98) for _ in range(2))
        sea = x.pad(cell=(0, 950)), y.pad(cell=(0, 950))
        for pair in ((x, y), sea):
            with pytest.warns(mp.ApproximationWarning, match="'x' and 'y' vary too slow") as caught:
                result = run(*pair)
            assert len(caught) == 1
            assert_close(result.block.median(), 25)
        run(x, y, block=25)
        assert (run(x, red_noise(rng, x.shape)).block < 25).mean() > 0.9


def test_a_memory_that_the_blocks_nearly_allow_for_gives_no_warning():
    rng = np.random.default_rng(0)
    x, y = (red_noise(rng, (1000, 1000), 0.98) for _ in range(2))
    assert rejected(x, y) < 0.08


def test_random_walks_seldom_give_a_false_alarm_without_the_warning():
    rng, n_silent = np.random.default_rng(0), 0
    for x, y in rng.standard_normal((150, 2, 600)).cumsum(axis=2):
        with warnings.catch_warnings(record=True, action="always") as caught:
            n_silent += (
                mp.dependence(x, y, permutations=39, seed=rng).p_value <= 0.05 and not caught
            )
    assert n_silent <= 0.07 * 150
