"""Dates of every kind, and inputs in memory beside Dask, give what the clean input gives."""

import datetime
from decimal import Decimal

import cftime
import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import modalprob as mp
from modalprob.bases import Periodic, Spline

N = 300


@pytest.fixture(scope="module")
def df():
    rng = np.random.default_rng(0)
    z, v, noise = rng.normal(size=(3, N))
    day = pd.Timestamp("2020-05-01") + pd.to_timedelta(np.rint(60 * z), "D")
    k = np.digitize(z + v, [-1, 0, 1])
    return pd.DataFrame({"z": z, "v": v, "u": z + noise, "k": k, "day": day})


def assert_same(found, clean):
    assert_allclose(found.sigma, clean.sigma, atol=1e-8)


def partitioned(frame):
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_pandas(frame, 3)


SAMPLES = {
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "arrow": pa.table,
    "matrix": lambda frame: frame.to_numpy(),
    "lists": lambda frame: frame.to_numpy().tolist(),
    "tuple": lambda frame: tuple(frame.u),
    "xarray": lambda frame: xr.DataArray(frame.to_numpy(), dims=["row", "column"]),
    "polars column": lambda frame: pl.from_pandas(frame)["u"],
}


@pytest.mark.parametrize("container", SAMPLES)
@pytest.mark.parametrize("as_frame", [False, True])
def test_samples_in_memory_beside_dask(df, container, as_frame):
    x, y = df[["z", "v"]], SAMPLES[container](df[["u", "k"]])
    found = mp.cca(partitioned(x) if as_frame else da.from_array(x.to_numpy(), (100, 2)), y)
    clean = mp.cca(x, y)
    assert_same(found, clean)
    assert_allclose(abs(found.transform(y=y)), abs(clean.transform(y=y)), atol=1e-8)
    if container in ("pandas", "polars", "arrow"):
        assert list(found.g.indexes[found.g.dims[0]]) == ["u", "k"]


def test_samples_beside_a_dask_frame_must_line_up(df):
    x = partitioned(df[["z", "v"]])
    with pytest.raises(ValueError, match="equal lengths"):
        mp.cca(x, df[["u", "k"]].to_numpy()[1:])
    with pytest.raises(ValueError, match="indexes"):
        mp.cca(x, df[["u", "k"]][::-1])


@pytest.mark.parametrize("container", [tuple, list])
@pytest.mark.parametrize("as_frame", [False, True])
def test_python_floats_beside_dask(df, container, as_frame):
    k = partitioned(df).k if as_frame else da.from_array(df.k.to_numpy(), 100)
    found = mp.decompose(container(df.z), k)
    assert_same(found, mp.decompose(df.z, df.k))


ZONED = {
    "series": lambda dates: dates,
    "index": pd.Index,
    "array": lambda dates: dates.array,
    "polars": pl.from_pandas,
    "arrow": lambda dates: dates.astype(pd.ArrowDtype(pa.timestamp("us", "Asia/Tokyo"))),
    "empty chunk": lambda dates: dates.where(dates.index >= 100),
}


@pytest.mark.parametrize("container", ZONED)
def test_dates_keep_their_zone_beside_a_dask_array(df, container):
    dates = ZONED[container](df.day.dt.tz_localize("Asia/Tokyo"))
    found = mp.decompose(dates, da.from_array(df.k.to_numpy(), 100), x_basis="dtype")
    clean = mp.decompose(dates, df.k.to_numpy(), x_basis="dtype")
    assert_same(found, clean)
    assert str(found.f.indexes[found.f.dims[0]].tz) == "Asia/Tokyo"
    assert_allclose(found.transform(x=dates), clean.transform(x=dates), atol=1e-6)


KNOTS = pd.to_datetime(["2020-03-01", "2020-06-01"])


@pytest.mark.parametrize(
    "knots",
    [
        KNOTS,
        list(KNOTS),
        list(KNOTS.date),
        KNOTS.to_numpy("M8[D]"),
        KNOTS.to_period("M"),
        KNOTS.tz_localize("UTC").tz_convert("Asia/Tokyo"),
        pl.Series(KNOTS.to_numpy()),
        KNOTS - pd.Timestamp(0),
        [datetime.timedelta(18322), datetime.timedelta(18414)],
    ],
)
def test_knots_become_days(knots):
    assert Spline(knots=knots) == Spline(knots=[18322, 18414])


@pytest.mark.parametrize(
    "period", [pd.Timedelta(hours=36), datetime.timedelta(hours=36), np.timedelta64(36, "h")]
)
def test_a_period_becomes_days(period):
    assert Periodic(period) == Periodic(1.5)


QUANTITIES = {
    "dates": lambda df: (df.day.dt.date, df.day),
    "periods": lambda df: (df.day.dt.to_period("D"), df.day),
    "decimals": lambda df: (df.z.map("{:.2f}".format).map(Decimal), df.z.round(2)),
    "arrow decimals": lambda df: (
        df.z.map("{:.2f}".format).map(Decimal).astype(pd.ArrowDtype(pa.decimal128(8, 2))),
        df.z.round(2),
    ),
}


@pytest.mark.parametrize("kind", QUANTITIES)
@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize("n_gaps", [0, 100])
def test_quantities_by_dtype(df, kind, chunked, n_gaps):
    column, plain = (values.where(df.index >= n_gaps) for values in QUANTITIES[kind](df))
    frame = df.assign(c=column)
    frame = partitioned(frame) if chunked else frame
    found = mp.decompose(frame.c, frame.k, x_basis="dtype")
    clean = mp.decompose(plain, df.k, x_basis="dtype")
    assert_same(found, clean)
    assert_allclose(found.transform(x=column), clean.transform(x=plain), atol=1e-6)


def test_a_constant_period_adds_nothing(df):
    frame = df[["z", "u"]].assign(month=pd.Period("2020-01", "M"))
    found = mp.decompose_many(frame, bases="dtype", n_modes=2).transform(frame)
    clean = mp.decompose_many(frame.assign(month="a"), bases="dtype", n_modes=2)
    assert_allclose(found, clean.transform(frame.assign(month="a")), atol=1e-8)


def test_text_in_dask_objects_stays_labels(df):
    frame = partitioned(df.assign(c=(df.z > 0).map({True: "a", False: "b"}).astype(object)))
    assert_same(mp.decompose(frame.c, frame.k, x_basis="dtype"), mp.decompose(df.z > 0, df.k))


def model_dates(df, calendar="noleap"):
    days = np.rint(200 * df.z.to_numpy())
    return cftime.num2date(days, "days since 0850-01-01", calendar), days


@pytest.mark.parametrize("calendar", ["noleap", "360_day"])
@pytest.mark.parametrize("chunked", [False, True])
def test_cftime_dates_are_their_days(df, calendar, chunked, tmp_path):
    dates, days = model_dates(df, calendar)
    found = mp.decompose(da.from_array(dates, 100) if chunked else dates, df.k, x_basis="dtype")
    clean = mp.decompose(days, df.k, x_basis="spline")
    assert_same(found, clean)
    assert found.f.x.values[0] == dates.min()
    found.save(tmp_path / "modes.nc")
    for fit in found, mp.load(tmp_path / "modes.nc"):
        assert_allclose(fit.transform(x=dates), clean.transform(x=days), atol=1e-7)
    assert "days since 1970" in found.plot.features().get_xlabel()


def test_cftime_dates_in_every_role(df):
    dates, days = model_dates(df)
    gappy, nans = (np.where(np.arange(N) < 9, gap, v) for gap, v in [(None, dates), (np.nan, days)])
    assert_same(mp.decompose(df.u, df.v, given=gappy), mp.decompose(df.u, df.v, given=nans))
    assert_same(mp.ace({"t": gappy}, df.u), mp.ace({"t": nans}, df.u))
    assert mp.ace(df[["u"]], dates).predict(df[:1]).item().calendar == "noleap"
    with_knot = mp.decompose(dates, df.k, x_basis=Spline(knots=dates[:1]))
    assert_same(with_knot, mp.decompose(days, df.k, x_basis=Spline(knots=days[:1])))
    for other in model_dates(df, "360_day")[0], days, df.day:
        with pytest.raises(TypeError, match="dates in the calendar 'noleap'"):
            with_knot.transform(x=other)
    with pytest.raises(TypeError, match="Use the basis 'spline' for dates"):
        mp.decompose(dates, df.k, x_basis="bins")
