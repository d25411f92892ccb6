"""Every entry point gives, for every container, what it gives for clean NumPy and pandas input."""

import datetime as dt

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr

import modalprob as mp
from tests.support import assert_close

N = 240
rng = np.random.default_rng(0)
hidden = rng.standard_normal(N)


def noisy():
    return hidden + rng.standard_normal(N)


# Each column's complete values, and the records in which it is missing.
VALUES = {
    "text": np.array(["low", "mid", "high"], object)[np.digitize(noisy(), [-0.5, 0.5])],
    "id": 2**53 + np.digitize(noisy(), [-1, 0, 1]),
    "flag": noisy() > 0,
    "real": noisy(),
    "single": noisy().astype(np.float32),
    "count": np.rint(100 * noisy()).astype(np.int64),
    "day": np.datetime64("2020-06-01", "us") + np.rint(50 * noisy()).astype("m8[D]"),
    "weight": rng.uniform(0.5, 2, N),
}
GAPS = {name: (rng.random(N) < 0.03) & (name != "weight") for name in VALUES}
COMPLETE = ~np.any(list(GAPS.values()), axis=0)
CLEAN = pd.DataFrame({name: values[COMPLETE] for name, values in VALUES.items()})
ARROW = pa.table({name: pa.array(values, mask=GAPS[name]) for name, values in VALUES.items()})
NULLABLE = pd.DataFrame({name: pd.array(values) for name, values in VALUES.items()})
NULLABLE = NULLABLE.mask(pd.DataFrame(GAPS))
MASKED = {name: np.ma.array(values, mask=GAPS[name]) for name, values in VALUES.items()}
PLAIN = pd.DataFrame({name: NULLABLE[name].to_numpy(object, na_value=None) for name in VALUES})
PLAIN = PLAIN.astype(
    {"real": float, "single": "f4", "count": float, "day": "M8[us]", "weight": float}
)

CONTAINERS = {
    "NumPy": {name: column.to_numpy() for name, column in PLAIN.items()},
    "lists": ARROW.to_pydict(),
    "masked": MASKED,
    "pandas": PLAIN.set_axis(rng.permutation(N)),
    "pandas, nullable": NULLABLE,
    "pandas, Arrow": ARROW.to_pandas(types_mapper=pd.ArrowDtype),
    "Polars": pl.from_arrow(ARROW),
    "Arrow": pa.concat_tables([ARROW[:100], ARROW[100:]]),
    "Arrow batch": ARROW.to_batches()[0],
    "xarray": xr.Dataset(
        {
            k: ("record", xr.Variable("record", v.to_numpy(), fastpath=True).data)
            for k, v in PLAIN.items()
        }
    ),
    "Dask frame": dd.from_pandas(NULLABLE, 3),
    "Dask masked": {
        name: da.from_array(values, 90, asarray=False) for name, values in MASKED.items()
    },
}


def frame(data, *names):
    if isinstance(data, dict):
        return {name: data[name] for name in names}
    return data.select(list(names)) if hasattr(data, "select") else data[list(names)]


def matrix(data, *names):
    """Columns of numbers as the container would hold them together."""
    if not isinstance(data, dict):
        return frame(data, *names)
    stack = {list: np.stack, np.ndarray: np.stack, np.ma.MaskedArray: np.ma.stack}
    kind = type(data[names[0]])
    columns = [np.array(data[n], float) if kind is list else data[n] for n in names]
    return stack.get(kind, da.stack)(columns, axis=1)


def loaded(result):
    return np.asarray(result.compute() if hasattr(result, "compute") else result, float)


SPLINES = mp.decompose(CLEAN.day, CLEAN.text, x_basis="dtype")
MANY = mp.decompose_many(CLEAN[["text", "id", "real"]], n_modes=2)
CCA = mp.cca(CLEAN[["real", "single"]].to_numpy(float), CLEAN["count"])
# The columns that a call uses, and the call.
CALLS = {
    "count": ("text id", lambda d: mp.count(d["text"], d["id"]).counts()),
    "table": (
        "flag id",
        lambda d: mp.decompose(d["flag"], d["id"], weights=d["weight"]).g,
    ),
    "splines": ("real text", lambda d: mp.decompose(d["real"], d["text"]).sigma),
    "dates": (
        "day count",
        lambda d: mp.decompose(d["day"], d["count"], x_basis="dtype", y_basis="dtype").sigma,
    ),
    "many": (
        "text flag single count day",
        lambda d: (
            mp.decompose_many(
                frame(d, "text", "flag", "single", "count", "day"), bases="dtype", n_modes=3
            ).inertia
        ),
    ),
    "cca": ("real single count", lambda d: mp.cca(matrix(d, "real", "single"), d["count"]).sigma),
    "stream": (
        "text id",
        lambda d: mp.decompose_stream([(d["text"], d["id"])], n_modes=2, n_passes=4).sigma,
    ),
    "bootstrap": (
        "text flag",
        # With a group for each record, Dask's units come in the same order as the others'.
        lambda d: mp.bootstrap(d["text"], d["flag"], weights=d["weight"], groups=d["weight"]).sigma,
    ),
    "cross-validation": (
        "text id",
        lambda d: mp.uncertainty.cross_validate(d["text"], d["id"], regularize=0).h_score,
    ),
    "held out": (
        "day text",
        lambda d: mp.uncertainty.held_out(SPLINES, d["day"], d["text"]).correlation,
    ),
    "softmax": (
        "real single text",
        lambda d: mp.local.softmax(matrix(d, "real", "single"), d["text"], check=False).coef,
    ),
    "recommender": (
        "id text",
        lambda d: mp.learn.Recommender().fit(d["id"], d["text"]).modes.sigma,
    ),
    "map": ("real id", lambda d: mp.maximal_correlation(d["real"], d["id"])),
    "ranking": (
        "text real",
        lambda d: mp.dependence(frame(d, "text", "real"), "real").sigma,
    ),
    "association": (
        "text id",
        lambda d: mp.models.association(d["text"], d["id"]).initvals["association_y_factors"],
    ),
    "PyMC softmax": (
        "real single flag",
        lambda d: np.concatenate(
            [
                v.ravel()
                for v in mp.models.softmax(matrix(d, "real", "single"), d["flag"]).initvals.values()
            ]
        ),
    ),
}
TRANSFORMS = {
    "dates": ("day", lambda d: SPLINES.transform(x=d["day"])),
    "labels": ("text", lambda d: SPLINES.transform(y=d["text"])),
    "many": ("text id real", lambda d: MANY.transform(frame(d, "real", "id", "text"))),
    "cca": ("real single", lambda d: CCA.transform(x=matrix(d, "real", "single"))),
}


ENCODERS = {
    "against a target": lambda d: mp.learn.ModalEncoder().fit(d, CLEAN.flag),
    "without a target": lambda d: mp.learn.ManyModesEncoder(n_modes=2).fit(d),
}


def without_gaps(names):
    kept = ~np.any([GAPS[name] for name in names.split()], axis=0)
    return kept, pd.DataFrame({name: values[kept] for name, values in VALUES.items()})


@pytest.mark.filterwarnings("ignore::modalprob.ApproximationWarning")
@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("call", CALLS)
def test_fits(call, container):
    names, fit = CALLS[call]
    assert_close(loaded(fit(CONTAINERS[container])), fit(without_gaps(names)[1]), atol=1e-8)


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("call", TRANSFORMS)
def test_transforms(call, container):
    names, transform = TRANSFORMS[call]
    found, (kept, clean) = loaded(transform(CONTAINERS[container])), without_gaps(names)
    assert_close(found[kept], transform(clean))
    assert np.isnan(found[~kept]).all()


@pytest.mark.parametrize(
    "container", ["pandas", "pandas, nullable", "pandas, Arrow", "Polars", "Arrow", "Arrow batch"]
)
@pytest.mark.parametrize("encoder", ENCODERS)
def test_encoders(encoder, container):
    fitted = ENCODERS[encoder](CLEAN[["text", "real"]])
    found = fitted.transform(frame(CONTAINERS[container], "text", "real"))
    assert_close(found[COMPLETE], fitted.transform(CLEAN[["text", "real"]]))
    assert_close(found, fitted.transform(PLAIN[["text", "real"]]))


@pytest.mark.parametrize("library", [pl.DataFrame, pa.table, pl.LazyFrame])
def test_other_frames_keep_their_names_and_match_by_them(library):
    def convert(*names):
        return library({name: CLEAN[name].to_numpy() for name in names})

    fit = mp.cca(convert("real", "single"), CLEAN["count"].set_axis(CLEAN.index[::-1]))
    assert fit.f.feature.values.tolist() == ["real", "single"]
    xr.testing.assert_allclose(
        fit.transform(x=convert("single", "real")), fit.transform(x=convert("real", "single"))
    )
    codebook = mp.learn.quantize(convert("real", "single"), radius=1)
    xr.testing.assert_equal(
        codebook.transform(convert("single", "real")), codebook.transform(convert("real", "single"))
    )


ORDER = ["low", "mid", "high", "unused"]
CATEGORIES = pd.Categorical(CLEAN.text, ORDER)


@pytest.mark.parametrize(
    "column",
    [
        pl.Series("text", CLEAN.text.tolist(), pl.Enum(ORDER)),
        pa.array(CATEGORIES),
        xr.Dataset({"text": ("record", CATEGORIES)})["text"],
    ],
    ids=["Polars", "Arrow", "xarray"],
)
@pytest.mark.parametrize("other", [np.asarray, lambda values: da.from_array(values, 50)])
def test_categories_keep_their_order_beside_dask_too(column, other):
    joint = mp.count(column, other(CLEAN.flag.to_numpy()))
    assert joint.px.to_series().index.tolist() == ORDER
    assert_close(joint.counts(), mp.count(CATEGORIES, CLEAN.flag).counts())


def test_polars_columns_have_names_and_pair_with_any_index():
    joint = mp.count(pl.Series("size", CLEAN.text.tolist()), CLEAN.flag.set_axis(CLEAN.index + 7))
    assert joint.dims == ("size", "flag")


@pytest.mark.parametrize("form", [pd.Series, np.asarray, list, pd.Categorical, pl.Series])
def test_a_column_in_memory_beside_a_dask_frame(form):
    lazy, column = dd.from_pandas(CLEAN, 3), CLEAN["id"].to_numpy()
    expected = mp.decompose(CLEAN.text, CLEAN["id"], weights=CLEAN.weight)
    assert_close(mp.decompose(lazy.text, form(column), weights=CLEAN.weight).g, expected.g)
    with pytest.raises(ValueError, match="equal lengths"):
        mp.count(lazy.text, form(column[1:]))


def test_a_column_in_memory_must_have_the_index_of_the_dask_frame():
    with pytest.raises(ValueError, match="indexes of x and y disagree"):
        mp.count(dd.from_pandas(CLEAN, 3).text, CLEAN.flag[::-1])


DAYS = (CLEAN.day - pd.Timestamp("1970")) / pd.Timedelta(days=1)
TIMES = {
    "seconds": CLEAN.day.astype("M8[s]"),
    "nanoseconds": CLEAN.day.astype("M8[ns]"),
    "zoned": CLEAN.day.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
    "dates": CLEAN.day.dt.date,
    "durations": CLEAN.day - pd.Timestamp("2020"),
    "Polars dates": pl.Series("day", CLEAN.day.dt.date.tolist()),
    "Polars zoned": pl.Series("day", CLEAN.day.to_numpy()).dt.replace_time_zone("Asia/Tokyo"),
}


@pytest.mark.parametrize("kind", TIMES)
def test_times_are_quantities_that_keep_their_type(kind, tmp_path):
    times, expected = TIMES[kind], mp.decompose(DAYS, CLEAN.text, x_basis="spline")
    modes = mp.decompose(times, CLEAN.text, x_basis="dtype")
    modes.save(tmp_path / "modes.nc")
    for fit in modes, mp.load(tmp_path / "modes.nc"):
        assert_close(fit.transform(x=times), expected.transform(x=DAYS), atol=1e-8)
        assert isinstance(fit.f.indexes["day"][0], dt.datetime | dt.timedelta)
    with pytest.raises(TypeError, match="'day' must hold (dates|durations)"):
        modes.transform(x=DAYS)
    with xr.open_datatree(tmp_path / "modes.nc", decode_cf=False) as tree:
        assert tree.attrs["modalprob_format"] == 2
    assert modes.plot.features().get_xlabel().startswith("day")
    many = mp.decompose_many({"day": times, "text": CLEAN.text, "flag": CLEAN.flag}, bases="dtype")
    assert len(many.plot.categories().collections) >= 3


@pytest.mark.parametrize("bases", [None, "dtype"])
@pytest.mark.parametrize("value", [2.5, 2, "a", True, pd.Timestamp("2020"), np.float32(0.1)])
def test_constant_columns_of_any_type_are_alike(value, bases):
    data = CLEAN[["text", "flag"]]
    expected = mp.decompose_many(data.assign(constant=2.0))
    for form in pd.DataFrame, lambda frame: dd.from_pandas(frame, 2):
        modes = mp.decompose_many(form(data.assign(constant=value)), bases=bases)
        assert_close(modes.inertia, expected.inertia)
        assert_close(
            modes.transform(data.assign(constant=value)),
            expected.transform(data.assign(constant=2.0)),
        )
    with pytest.raises(ValueError, match="'constant' is constant"):
        mp.decompose(data.assign(constant=value).constant, data.text, x_basis=bases)


@pytest.mark.parametrize("where", ["attrs", "encoding"])
@pytest.mark.parametrize("chunks", [None, 70])
def test_declared_bounds_are_no_features(where, chunks):
    clean = CLEAN[["real", "single"]].rename_axis("time").to_xarray()
    data = clean.assign(time_bounds=(("time", "ends"), rng.random((len(CLEAN), 2))))
    data = data if chunks is None else data.chunk(time=chunks)
    getattr(data.variables["time"], where)["bounds"] = "time_bounds"
    y, labels = clean.real**3, xr.DataArray(CLEAN.text.to_numpy(), clean.coords)
    fit = mp.cca(data, y)
    assert_close(fit.transform(x=data), mp.cca(clean, y).transform(x=clean))
    assert mp.decompose_many(data).variables == ("real", "single")
    assert mp.local.softmax(data, labels).coef.shape == (2, 3)
    assert mp.maximal_correlation(data).shape == (2, 2)


@pytest.mark.parametrize("n", [30, 500])
@pytest.mark.parametrize("ulps", [1, 4, 12])
def test_cells_that_vary_by_rounding_take_nothing_from_the_others(n, ulps):
    rng = np.random.default_rng(1)
    sea = (290 + rng.standard_normal((n, 40))).astype("f4")
    y = (sea[:, :3] - 290) * [1, 0.5, 0.2] + rng.standard_normal((n, 3))
    ice = 271.35 + 3e-5 * ulps * (rng.random((n, 30)) < 0.2)
    alone, beside = (mp.cca(x, y, ridge=3) for x in (sea, np.c_[sea, ice].astype("f4")))
    assert_close(beside.sigma, alone.sigma, atol=1e-3)


@pytest.mark.parametrize(
    "form",
    [
        pd.DataFrame,
        pl.from_pandas,
        xr.Dataset,
        lambda x: xr.Dataset(x).chunk(700),
        lambda x: x.convert_dtypes(dtype_backend="pyarrow"),
    ],
)
def test_each_column_keeps_its_own_precision(form):
    rng = np.random.default_rng(1)
    z = rng.standard_normal((2000, 3))
    x = pd.DataFrame(z[:, 1:].astype("f4"), columns=["b", "c"])
    x["sum"], x["unix_time"] = x.b + x.c, (1.7e9 + 100 * z[:, 0]).astype(np.int64)
    y = z + rng.standard_normal(z.shape)
    fit = mp.cca(form(x), y)
    assert "x 3, y 3" in repr(fit)
    assert_close(fit.sigma, mp.cca(x.drop(columns="sum").astype(float), y).sigma, atol=1e-6)


@pytest.mark.parametrize("chunks", [None, {"lat": 1}])
def test_a_weight_that_is_negative_by_rounding_is_zero(chunks):
    area = np.cos(np.deg2rad(xr.DataArray(np.linspace(-90, 90, 6, dtype="f4"), dims="lat")))
    x, y = (
        xr.DataArray(VALUES[name].reshape(-1, 6), dims=["time", "lat"]) for name in ("id", "flag")
    )
    x = x if chunks is None else x.chunk(chunks)
    expected = mp.count(x, y, weights=area.clip(min=0))
    assert_close(mp.count(x, y, weights=area).counts(), expected.counts())
    with pytest.raises(ValueError, match="not negative"):
        mp.count(x, y, weights=area - 1e-5)
