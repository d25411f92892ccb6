import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import ndimage, stats

import modalprob as mp
from modalprob.bases import Bins, Spline
from tests.maps import dense
from tests.support import assert_close, assert_described


@pytest.fixture
def pair():
    """In the last cell, the field follows the index by three steps."""
    rng = np.random.default_rng(0)
    index = xr.DataArray(rng.standard_normal(200), {"time": pd.date_range("2000", periods=200)})
    field = xr.DataArray(rng.standard_normal((200, 4)), dims=["time", "cell"])
    field = field + 2 * (index.shift(time=3) ** 2).fillna(0) * (field.cell == 3)
    field[5:9, 1], field[:, 2] = np.nan, np.nan
    return field, index


class TestLags:
    @pytest.mark.parametrize(
        "options", [{}, {"x_basis": "spline"}, {"given": "time.month"}, {"weights": np.arange(200)}]
    )
    def test_a_lag_is_a_shift_of_x(self, pair, options):
        field, index = pair
        options = options | {"dim": "time", "permutations": 9}
        result = mp.dependence(field, index, lags=[3, -2, 0], **options)
        assert result.sigma.dims == ("cell", "lag", "mode")
        assert result.sigma[3, :, 0].idxmax("lag") == 3
        for lag in result.lag.values:
            expected = mp.dependence(field.shift(time=-lag), index, **options)
            expected = expected.drop_vars(["q_value", "field_p_value"])
            xr.testing.assert_allclose(result[list(expected)].sel(lag=lag, drop=True), expected)
        assert_described(result)

    def test_it_is_x_that_moves_whichever_is_larger(self, pair):
        field, index = pair
        for dim in ("time", ["cell", "time"]):
            found = mp.maximal_correlation(index, field, dim, lags=range(-3, 0))
            assert_close(found, mp.maximal_correlation(field, index, dim, lags=[3, 2, 1]))

    def test_pairs_and_rankings(self, pair):
        frame = pd.DataFrame({"late": pair[0][:, 3], "early": pair[1]})
        expected = mp.maximal_correlation(frame.late, frame.early, lags=[-3, 3])
        matrix = mp.dependence(frame, lags=[-3, 3], permutations=9).sigma.sel(mode=1)
        assert_close(matrix.loc["late", "early"], expected)
        assert_close(matrix.loc["early", "late"], expected[::-1])
        assert_close(mp.maximal_correlation(frame, "early", lags=[-3, 3])[0], expected)

    def test_bad_lags(self, pair):
        field, index = pair
        for message, lags in [
            ("is empty", []),
            ("whole numbers of steps", [0.5]),
            ("whole numbers of steps", "1D"),
            ("repeats 1", [1, 2, 1]),
            ("has -200, but there are only 200 steps along 'time'", [0, -200]),
        ]:
            with pytest.raises((TypeError, ValueError), match=message):
                mp.dependence(field, index, lags=lags)
        with pytest.raises(ValueError, match="'lag', which results use"):
            mp.dependence(field.rename(cell="lag"), index, lags=1)
        for steps in (index.time.dt.month != 3, slice(None, None, -1)):
            with pytest.warns(mp.DataWarning, match="'time' does not rise evenly"):
                mp.dependence(field[steps], index[steps], lags=1)


class TestTheWholeMap:
    def test_q_values_are_scipys(self, pair):
        result = mp.dependence(*pair, lags=range(5), permutations=499)
        tested = result.drop_isel(cell=2)
        assert_close(
            tested.q_value, stats.false_discovery_control(tested.p_value, axis=None).reshape(3, 5)
        )
        assert result.q_value[2].isnull().all()
        assert result.q_value[3, 3] < 0.05
        assert result.field_p_value < 0.05

    def test_a_variable_against_itself_is_no_discovery(self):
        frame = pd.DataFrame(np.random.default_rng(0).random((200, 4)))
        result, upper = mp.dependence(frame, permutations=99), np.triu_indices(4, 1)
        expected = stats.false_discovery_control(result.p_value.values[upper])
        assert_close(result.q_value.values[upper], expected)
        assert np.isnan(np.diag(result.q_value)).all()
        assert result.field_p_value > 0.05

    def test_one_cell_and_none(self, pair):
        field, index = pair
        result = mp.dependence(field[:, 0], index, permutations=19)
        assert result.field_p_value == result.q_value == result.p_value
        for empty in (field[:, [2, 2]], field[:, :0]):
            assert np.isnan(mp.dependence(empty, index, permutations=19).field_p_value)

    @pytest.mark.parametrize("basis", [Spline(), Bins()])
    def test_every_cell_and_lag_has_the_same_order_of_blocks(self, pair, basis):
        field, index = pair
        options = {"lags": [0, 1], "block": 8, "seed": 5, "bases": basis}
        result = mp.dependence(field, index, permutations=199, **options)
        orders = np.random.default_rng(5).permuted(np.tile(np.arange(200), (199, 1)), axis=1)
        scores = []
        for x in (field[:, i].shift(time=-lag).values for i in (0, 1, 3) for lag in (0, 1)):
            a, b, _ = dense.residual_features((x, basis), (index, basis))
            blocks = np.flatnonzero(~np.isnan(x)) // 8
            shuffled = [b[np.argsort(np.argsort(o)[blocks], kind="stable")] for o in orders]
            sigma = np.linalg.norm(a.T @ [b, *shuffled], 2, axis=(1, 2))
            scores.append(stats.zscore(sigma))
        largest = np.max(scores, axis=0)
        assert 0.02 < result.field_p_value < 0.98
        assert_close(result.field_p_value, np.mean(largest >= largest[0]))

    def test_copies_of_a_cell_cost_nothing(self, pair):
        field, index = pair
        few, many = (mp.dependence(field[:, [0] * n], index, permutations=99) for n in (2, 30))
        assert few.field_p_value == many.field_p_value < 1

    def test_the_level_holds_on_smooth_fields(self):
        rng, p_values = np.random.default_rng(0), []
        for _ in range(100):
            noise = ndimage.gaussian_filter(rng.standard_normal((2, 200, 8)), (0, 1, 2))
            x, y = xr.DataArray(noise, dims=["", "time", "cell"])
            p_values.append(mp.dependence(x, y[:, 0], "time", permutations=19).field_p_value.item())
        assert 0.1 < np.mean(np.array(p_values) <= 0.2) < 0.3
