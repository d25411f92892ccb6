"""Bases by column, the types and containers of columns, and doubtful input."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import modalprob as mp
from modalprob.bases import Bins
from tests.support import assert_close, plain_sigma

N = 400


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    count = rng.permutation(N)
    return pd.DataFrame(
        {
            "count": count,
            "level": count // 20,
            "real": count + 100 * rng.standard_normal(N),
            "text": rng.choice(list("abc"), N),
        }
    )


def only_warning(call):
    with pytest.warns(mp.DataWarning) as caught:
        call()
    assert len(caught) == 1
    assert caught[0].filename == __file__
    return str(caught[0].message)


def sigma_of(x, y):
    return plain_sigma(pd.crosstab(np.asarray(x), np.asarray(y)))[0]


class TestBases:
    def test_by_column_and_one_for_all(self, frame):
        four = Bins(n_bins=4)
        found = mp.maximal_correlation(frame, bases={"count": four, "real": Bins(n_bins=5)})
        assert_close(found[0, 2], sigma_of(frame["count"] // 100, pd.qcut(frame.real, 5)))
        assert_close(found[0, 1], sigma_of(frame["count"] // 100, frame.level))
        numbers = frame.drop(columns="text")
        xr.testing.assert_identical(
            mp.dependence(numbers, bases=four), mp.dependence(numbers, x_basis=four)
        )

    def test_dtype_takes_numbers_for_quantities_and_categoricals_for_labels(self, frame):
        frame = frame.assign(label=pd.Categorical(frame.level / 2), flag=frame.level > 0)
        clean = frame.astype({"count": float, "level": float, "label": str})
        for data in (frame, xr.Dataset.from_dataframe(frame)):
            assert_close(mp.maximal_correlation(data, bases="dtype"), mp.maximal_correlation(clean))

    def test_a_short_quantity_is_not_taken_for_codes(self, frame):
        short = frame[["count", "real"]][:10]
        expected = mp.maximal_correlation(short, bases="bins")
        assert_close(mp.maximal_correlation(short, bases="dtype"), expected)

    @pytest.mark.parametrize(
        ("options", "error", "message"),
        [
            ({"bases": {"cuont": "bins"}}, ValueError, "bases= names 'cuont'"),
            ({"bases": "smooth"}, ValueError, "bases must be 'categorical', 'bins', 'dtype'"),
            ({"bases": "bins"}, TypeError, "'text' must hold numbers.*{'text': 'categorical'}"),
            ({"bases": "dtype", "x_basis": "bins"}, TypeError, "not both"),
            ({}, ValueError, "'count' has more than 256.*bases={'count': 'bins'}"),
        ],
    )
    def test_errors_name_the_column(self, frame, options, error, message):
        with pytest.raises(error, match=message):
            mp.dependence(frame[["count", "text"]], **options)

    def test_an_infinite_value_is_named_even_beside_a_gap(self, frame):
        frame.loc[7, "real"], frame.loc[7, "text"] = np.inf, None
        with pytest.raises(ValueError, match="'real' has infinite values, the first at record=7"):
            mp.dependence(frame[["text", "real"]])


def as_arrow(values, name):
    pytest.importorskip("pyarrow")
    return values.astype(f"{name}[pyarrow]")


def as_cftime(days):
    pytest.importorskip("cftime")
    return xr.date_range("2000", periods=N, calendar="noleap", use_cftime=True).values[days]


def as_dates(days):
    return pd.Timestamp("2020") + pd.to_timedelta(days, "D")


DATES = {
    "naive": as_dates,
    "zoned": lambda days: as_dates(days).dt.tz_localize("UTC").dt.tz_convert("Europe/Paris"),
    "nanoseconds": lambda days: pd.Timestamp("2020") + pd.to_timedelta(days, "ns"),
    "objects": lambda days: as_dates(days).dt.date,
    "periods": lambda days: as_dates(days).dt.to_period("D"),
    "durations": lambda days: pd.to_timedelta(days, "D"),
    "arrow": lambda days: as_arrow(as_dates(days), "timestamp[s]"),
    "cftime": as_cftime,
}


@pytest.mark.parametrize("convert", DATES.values(), ids=DATES)
def test_dates_are_quantities_unless_many_records_share_each(frame, convert):
    def sigma(column, **options):
        data = frame[["real"]].assign(x=column).where(frame["count"] > 0)
        return mp.maximal_correlation(data, **options)

    days, waves = frame["count"], frame.level
    assert_close(sigma(convert(days)), sigma(days * 1.0))
    assert_close(sigma(convert(waves)), sigma(waves, bases={"x": "categorical"}))
    assert_close(sigma(convert(waves), bases="dtype"), sigma(waves * 1.0))


def test_lazy_dates_are_quantities(frame):
    data = xr.Dataset.from_dataframe(frame.assign(day=as_dates(frame["count"])))
    found = mp.maximal_correlation(data[["day", "real"]].chunk(index=150))
    assert_close(found, mp.maximal_correlation(data[["count", "real"]], bases="bins"))


CONTAINERS = {
    "masked": lambda v, gaps: np.ma.array(np.where(gaps, -999, v).astype(v.dtype), mask=gaps),
    "nullable": lambda v, gaps: pd.Series(pd.array(v)).mask(gaps),
    "arrow": lambda v, gaps: as_arrow(pd.Series(v), v.dtype.name).mask(gaps),
    "objects": lambda v, gaps: pd.Series(v, dtype=object).mask(gaps, pd.NA),
    "xarray": lambda v, gaps: xr.DataArray(pd.Series(pd.array(v)).mask(gaps).array, dims="record"),
}


@pytest.mark.parametrize("wrap", CONTAINERS.values(), ids=CONTAINERS)
def test_containers_give_the_result_of_the_clean_input(frame, wrap):
    gaps, y = np.arange(N) % 9 == 0, frame.text.to_numpy()
    for name, basis in [("real", None), ("level", None), ("count", "dtype"), ("count", "bins")]:
        x = frame[name].to_numpy()
        expected = mp.dependence(x[~gaps], y[~gaps], x_basis=basis)
        xr.testing.assert_allclose(mp.dependence(wrap(x, gaps), y, x_basis=basis), expected)
    x, weights = frame.real.to_numpy(), frame.level.to_numpy()
    xr.testing.assert_allclose(
        mp.dependence(x, y, weights=wrap(weights, gaps & False)),
        mp.dependence(x, y, weights=weights),
    )
    with pytest.raises(ValueError, match="weights must be finite.* the one at .*0 is nan"):
        mp.dependence(x, y, weights=wrap(weights, gaps))


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_a_weight_is_negative_only_beyond_its_rounding(frame, scale):
    weights = np.cos(np.deg2rad(np.linspace(0, 90, N, dtype="f4"))) * np.float32(scale)
    assert weights.min() < 0
    expected = mp.dependence(frame.real, frame.text, weights=weights.clip(0))
    xr.testing.assert_equal(mp.dependence(frame.real, frame.text, weights=weights), expected)
    weights[3] = -0.01 * scale
    with pytest.raises(ValueError, match="the one at position 3"):
        mp.dependence(frame.real, frame.text, weights=weights)


@pytest.mark.parametrize("bases", [None, "dtype"])
def test_constant_columns_are_alike(frame, bases):
    constants = [2, 2.0, 2.5, "a", True, pd.Timestamp("2020", tz="UTC"), pd.Timedelta(1)]
    data = frame[["real"]].assign(**{f"c{i}": value for i, value in enumerate(constants)})
    with pytest.warns(mp.DataWarning, match="\n".join(f"'c{i}' is constant." for i in range(7))):
        assert mp.maximal_correlation(data, bases=bases)[1:].isnull().all()


class TestDoubts:
    def test_one_warning_names_every_column_and_its_remedy(self, frame):
        data = frame.assign(
            count=frame["count"] // 2,
            height=(frame.real // 5).astype(str),
            sparse=frame.real.where(frame.level < 5),
        ).drop(columns="level")
        message = only_warning(lambda: mp.dependence(data))
        assert "'count', 'height' are not floating-point" in message
        assert "bases={'count': 'bins'}" in message
        assert "missing values in 'sparse'." in message
        assert "'real'" not in message

    @pytest.mark.parametrize("weights", [None, np.linspace(1, 2, N)])
    def test_a_few_records_make_a_mode(self, frame, weights):
        data = frame[["text", "real"]].assign(other=np.resize(list("defg"), N))
        mp.dependence(data, weights=weights)
        data.loc[:1, ["text", "other"]] = "rare"
        message = only_warning(lambda: mp.dependence(data, weights=weights))
        assert "σ₁ of 'text' and 'other' is dominated by a few records:" in message

    def test_a_row_that_counts_many_records_is_not_rare(self):
        x, y = list("aabbc"), list("dedef")
        assert_close(mp.maximal_correlation(x, y, weights=[900, 800, 700, 900, 50]), 1)
        only_warning(lambda: mp.maximal_correlation(x, y, weights=[900, 800, 700, 900, 1]))

    def test_a_grid_warns_once_and_not_for_a_stray_cell_or_for_gaps(self):
        rng = np.random.default_rng(0)
        x, y = (xr.DataArray(rng.integers(3, size=(300, 200)), dims=["cell", "t"]) for _ in "xy")
        x[0, 0] = y[0, 0] = 9
        assert mp.maximal_correlation(x.where(x.cell < 100), y, "t")[0] > 0.999
        x[:, 0] = y[:, 0] = 9
        only_warning(lambda: mp.maximal_correlation(x, y, "t"))

    def test_gaps_that_add_up_name_both_columns(self, frame):
        x, y = frame.real.where(frame.index >= 150), frame.text.where(frame.index < 250)
        assert "values in 'real', 'text'." in only_warning(lambda: mp.dependence(x, y))
        mp.dependence(x, y, weights=(x.notna() & y.notna()))


def test_a_sparse_table_says_that_it_is_mostly_noise():
    x, y = np.random.default_rng(0).integers(30, size=(2, 1000))
    with pytest.warns(mp.ApproximationWarning, match="'x' and 'y' is mostly noise"):
        mp.maximal_correlation(x, y)
    mp.maximal_correlation(x, x)
    mp.dependence(x, y, permutations=9)
