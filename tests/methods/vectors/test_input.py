"""What is taken for a vector, in which containers, and what is refused."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from scipy import sparse

import modalprob as mp
from modalprob.methods.vectors import chunks
from modalprob.methods.vectors.fit import VectorFit
from tests.methods.vectors.samples import BIRDS, BODY, correlations, noise, squared_pair
from tests.support import assert_close

X, Y = squared_pair(200)
KERNEL = {"x_basis": "kernel", "n_modes": 2}


@pytest.mark.parametrize(
    "convert",
    [
        np.asarray,
        lambda x: x.to_numpy().tolist(),
        lambda x: x.to_numpy().reshape(-1, 1, 2, 2),
        lambda x: xr.DataArray(x.to_numpy(), dims=["case", "input"]),
        lambda x: x.to_xarray(),
        lambda x: x.astype("Float64"),
        sparse.csr_array,
        lambda x: x.astype(pd.SparseDtype(float)),
        lambda x: pd.Series(list(x.to_numpy())),
        lambda x: pl.Series(x.to_numpy()),
        lambda x: list(x.itertuples(index=False)),
        pl.from_pandas,
        pa.Table.from_pandas,
        lambda x: da.from_array(x.to_numpy(), 70),
    ],
)
def test_every_container_gives_the_same_modes(convert):
    modes, expected = mp.decompose(convert(X), Y, **KERNEL), mp.decompose(X, Y, **KERNEL)
    assert_close(modes.transform(x=convert(X)), expected.transform(x=X), atol=1e-7)


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x.to_xarray(),
        lambda x: x.astype({"island": "category"}),
        lambda x: x.convert_dtypes(),
        pl.from_pandas,
    ],
)
def test_labels_and_gaps_in_every_frame(convert):
    modes, expected = (mp.decompose(x, BIRDS.species.to_numpy()) for x in (convert(BODY), BODY))
    assert_close(modes.transform(x=convert(BODY)), expected.transform(x=BODY), atol=1e-7)
    assert "344; learned" in repr(modes)


def test_a_gap_can_carry_dependence_but_an_empty_record_is_dropped():
    is_high = Y.y1 > 0
    x = X.assign(x1=X.x1.mask(is_high)).mask(pd.Series(X.index < 5), axis=0)
    modes = mp.decompose(x, is_high)
    assert modes.held_out_correlation > 0.9
    assert modes.relevance("x").to_series().idxmax() == "x1"
    assert abs(modes.patterns("x", as_correlations=True).sel(feature="x1[missing]")) > 0.9
    assert "5 dropped" in repr(modes)
    assert modes.transform(x=x).isnull().sum() == 5
    with pytest.raises(ValueError, match="missing values, the first at index 0 in 'x0'"):
        mp.decompose(x, is_high, missing="raise")


def test_dates_are_quantities():
    days = (1000 * X.x0).round()
    dated = X.assign(x0=pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"))
    modes, expected = mp.decompose(dated, Y), mp.decompose(X.assign(x0=days), Y)
    assert_close(
        modes.transform(x=dated)[:, 0], expected.transform(x=X.assign(x0=days))[:, 0], 1e-6
    )
    with pytest.raises(TypeError, match="'x0' of x must hold dates"):
        modes.transform(x=X)


def test_new_records_are_matched_by_label_and_new_labels_are_named():
    modes, new = mp.decompose(BODY, BIRDS.species), BIRDS[:3].iloc[:, ::-1]
    assert_close(modes.transform(x=new), modes.transform(x=BODY)[:3])
    new = new.assign(island=["Dream", "Atlantis", "Dream"])
    with pytest.raises(ValueError, match="Unknown labels of 'island': 'Atlantis'"):
        modes.transform(x=new)
    assert modes.transform(x=new, unseen="nan")[:, 0].isnull().values.tolist() == [0, 1, 0]
    assert modes.transform(x=new, unseen="zero").notnull().all()
    with pytest.raises(ValueError, match="lacks 'sex'"):
        modes.transform(x=new.drop(columns="sex"))


def test_plain_matrices_are_still_pooled_unless_a_kernel_is_named():
    with pytest.warns(mp.DataWarning, match="x_basis='kernel'"):
        assert isinstance(mp.decompose(X.to_numpy(), Y.to_numpy(), n_modes=1), mp.Modes)
    assert "kernel" in repr(mp.decompose(X.to_numpy(), Y.to_numpy(), **KERNEL)).splitlines()[3]


def test_copies_of_records_get_a_warning_unless_they_are_grouped():
    x, y = (pd.concat([view, view], ignore_index=True) for view in (X, Y))
    with pytest.warns(mp.DataWarning, match="200 records of 400 repeat"):
        mp.decompose(x, y)
    mp.decompose(x, y, groups=x.index % 200)


def test_a_mode_of_shared_fill_values_gets_a_warning():
    x, y = squared_pair(1000)
    y = y.sample(frac=1, random_state=0, ignore_index=True)
    x.iloc[::100], y.iloc[::100] = 999 + x.iloc[::100], 999 + y.iloc[::100]
    with pytest.warns(mp.DegenerateModesWarning, match="outliers"):
        mp.decompose(x, y, n_modes=1)


FIELD = xr.DataArray(X.to_numpy(), dims=["case", "input"])
REFUSED = {
    "too few records to hold any out": lambda: mp.decompose(X[:29], Y[:29]),
    "too few groups to hold any out": lambda: mp.decompose(X, Y, groups=X.index % 4),
    "too few blocks to hold any out": lambda: mp.decompose(X, Y, block=40),
    "equal lengths, but x has 200, y has 199": lambda: mp.decompose(X, Y[1:]),
    "200 × 4, y has 200. To treat each row": lambda: mp.decompose(X.to_numpy(), Y.y0 > 0),
    "indexes of view 'a' and view 'b'": lambda: mp.decompose_many({"a": X, "b": Y}).transform(
        {"a": X, "b": Y[::-1]}
    ),
    "without vectors; got a VectorModes": lambda: mp.learn.cluster(
        mp.decompose(X, Y), "x", n_clusters=2
    ),
    "indexes of x and y disagree": lambda: mp.decompose(X, Y[::-1]),
    "view 'b' has 100": lambda: mp.decompose_many({"a": X, "b": Y[:100], "c": Y}),
    "infinite value.*'x2'": lambda: mp.decompose(X.assign(x2=np.inf), Y),
    "too large to square": lambda: mp.decompose(X * 1e200, Y),
    "'x' is constant": lambda: mp.decompose(0 * X, Y),
    "'y' is constant": lambda: mp.decompose(X, ["a"] * 200),
    "x is NaN throughout": lambda: mp.decompose(X * np.nan, Y),
    "at most 1, since": lambda: mp.decompose(X, Y.y0 > 1, n_modes=2),
    "with dim=": lambda: mp.decompose(FIELD, FIELD, x_basis="kernel"),
    "dim= is for xarray": lambda: mp.decompose(X, Y, dim="case"),
    "basis must be 'kernel'": lambda: mp.decompose(X, Y, y_basis="spline"),
    "by= cannot be used with vectors": lambda: mp.decompose(X, Y, by=X.x0 > 0),
    "regularize= cannot": lambda: mp.decompose(X, Y, regularize=1),
    "method= cannot": lambda: mp.decompose_many({"a": X, "b": Y}, method="pairs"),
    "strata= cannot": lambda: mp.independence_test(X, Y, strata=X.x0 > 0),
    "groups= can only be used with vectors": lambda: mp.decompose(X.x0, Y.y0, groups=X.index),
    "given= can only be used with vectors": lambda: mp.decompose_many(X, given=Y.y0),
    "too few records for the controls": lambda: mp.decompose(X, Y, given=X.index.astype(str)),
    "cannot be a kernel or a network here": lambda: mp.ace(X, Y.y0, bases="kernel"),
    "bases cannot be a kernel": lambda: mp.learn.ManyModesEncoder(bases="kernel").fit(X),
    "given_basis cannot": lambda: mp.decompose(X, Y, given=X.x0, given_basis={"x0": "kernel"}),
    "at most 5,000": lambda: mp.bases.Kernel(n_centres=10**5),
    "The views are 'x', 'y'": lambda: mp.decompose(X, Y).relevance("z"),
    "'y' is one variable": lambda: mp.decompose(X, Y.y0).patterns("y"),
}


@pytest.mark.filterwarnings("ignore::modalprob.DataWarning")
@pytest.mark.parametrize("message", REFUSED)
def test_bad_input_is_refused_by_its_cause(message):
    with pytest.raises((TypeError, ValueError), match=message):
        REFUSED[message]()


@pytest.fixture
def small_sample(monkeypatch):
    monkeypatch.setattr(chunks, "MOST_LOADED", 400)


def lazy_frames(x, y, extra):
    frame = dd.from_pandas(pd.concat([x, y, extra], axis=1), 4)
    return frame[list(x)], frame[list(y)], {name: frame[name] for name in extra}


def lazy_fields(x, y, extra):
    x, y = (
        xr.DataArray(v, dims=["case", "feature"]).drop_vars("case").chunk(case=450) for v in (x, y)
    )
    return x, y, {name: xr.DataArray(extra[name].to_numpy(), dims="case") for name in extra}


@pytest.mark.parametrize("lazy", [lazy_frames, lazy_fields])
@pytest.mark.parametrize("names", [[], ["groups"], ["weights", "given"]])
def test_on_dask_the_sums_are_of_all_records_that_are_not_held_out(
    small_sample, monkeypatch, lazy, names
):
    x, y = squared_pair(2000)
    design = {"groups": x.index % 50, "weights": x.index % 3 + 0.5, "given": x.index % 2 == 0}
    extra, judged, judge = pd.DataFrame(design)[names], [], VectorFit.judged

    def spy(fit, records, design, rows):
        judged.extend(records.variables[0].values[rows, 0])
        return judge(fit, records, design, rows)

    monkeypatch.setattr(VectorFit, "judged", spy)
    lazy_x, lazy_y, options = lazy(x, y, extra)
    dim = {"dim": "case"} if lazy is lazy_fields else {}
    modes = mp.decompose(lazy_x, lazy_y, n_modes=1, **options, **dim)
    units = extra.get("groups", x.index.to_series())
    rest, given = ~units.isin(units[x.x0.isin(judged)]), extra.get("given")
    f, g = modes.transform(x=x, given=given).values, modes.transform(y=y, given=given).values
    weights = extra.weights[rest] if "weights" in extra else None
    assert modes.n_held_out == len(judged) < 150
    assert repr(modes).count(f"learned from {rest.sum():,}")
    assert_close(modes.correlation, correlations(f[rest], g[rest], weights), atol=1e-7)
    assert modes.held_out_correlation > 0.75
    if given is None:
        assert_close(np.asarray(modes.transform(x=lazy_x).compute()), f)


def test_long_dask_frames_must_agree_in_index_and_length(small_sample):
    x, y = squared_pair(1000)
    lazy = dd.from_pandas(x, 4)
    for other in y[::-1], dd.from_pandas(y[::-1], 4, sort=False):
        with pytest.raises(ValueError, match="indexes of x and y disagree"):
            mp.decompose(lazy, other)
    with pytest.raises(ValueError, match="equal lengths"):
        mp.decompose(lazy, dd.from_pandas(y[:-3], 4))


def test_a_frame_beside_a_long_dask_array_keeps_its_labels(small_sample):
    x, y = squared_pair(1000)
    x = x.assign(code=pd.Categorical(x.index % 2), text=np.where(x.x1 > 0, "up", "down"))
    modes = mp.decompose(x, lazy := da.from_array(y.to_numpy(), 300), n_modes=1)
    assert {"code[1]", "text[up]"} < set(modes.patterns("x").feature.values)
    assert modes.held_out_correlation > 0.75
    sizes = pd.cut(x.x0.abs(), [0, 0.5, 1, 9], labels=["small", "medium", "large"])
    assert mp.decompose(lazy, sizes, x_basis="kernel").g.x0.values.tolist() == [
        "small",
        "medium",
        "large",
    ]


@pytest.mark.parametrize(
    "lazy",
    [
        lambda view: dd.from_pandas(view, 4),
        lambda view: xr.DataArray(view.rename_axis("time"), dims=["time", "cell"]).chunk(time=300),
    ],
)
def test_a_long_series_on_dask_gets_the_warning_of_its_memory(small_sample, lazy):
    x, y = (
        lazy(view.cumsum().set_axis(pd.date_range("2000", periods=1000))) for view in noise(1000, 0)
    )
    dim = {"dim": "time"} if isinstance(x, xr.DataArray) else {}
    with pytest.warns(mp.ApproximationWarning, match="records are an autocorrelated series"):
        mp.decompose(x, y, n_modes=1, **dim)


def test_labels_and_gaps_on_dask(small_sample):
    x, y = squared_pair(1500)
    x = x.assign(x0=pd.cut(x.x0, 7).astype(str), x1=x.x1.mask(x.index % 9 == 0))
    modes = mp.decompose(*lazy_frames(x, y, y[[]])[:2], n_modes=1)
    assert modes.relevance("x").to_series().idxmax() == "x0"
    assert_close(modes.transform(x=dd.from_pandas(x, 3)).compute(), modes.transform(x=x))


def test_a_long_series_on_dask_is_refused_with_a_remedy(small_sample):
    x, y, _ = lazy_frames(*squared_pair(1000), X[[]])
    with pytest.raises(ValueError, match="groups='time.year'"):
        mp.decompose(x, y, block=10)


def test_the_accessor_finds_views_and_groups_by_name():
    x, y = squared_pair(400)
    variables = {"index": ("case", y.y0), "site": ("case", x.index % 50)}
    data = xr.Dataset({"field": (("case", "input"), x.to_numpy()), **variables})
    modes = data.modal.decompose("field", "index", dim="case", groups="site", n_modes=1)
    assert_close(modes.sigma, mp.decompose(x, y.y0, groups=x.index % 50, n_modes=1).sigma)
