import datetime as dt
import enum
import os
import pickle
import sys
import uuid
from decimal import Decimal
from zoneinfo import ZoneInfo

import cftime
import dateutil.tz
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xarray as xr

import modalprob as mp
from modalprob.files import storage
from modalprob.labels.codec import encode_labels
from tests.support import ROOT, assert_close

COUNTS = [[9, 2, 1], [3, 8, 2], [1, 3, 7]]
DAYS = pd.DatetimeIndex(["2020-03-28", "2020-03-29", "2020-04-30"])
LABELS = {
    "text": pd.Index(["é", "", "日本 語"]),
    "text like numbers": pd.Index(["1", "nan", "None"]),
    "text in objects": pd.Index(["a", "b", "c"], dtype=object),
    "unprintable text": pd.Index(["a\0b", "a\0c", "x\n"], dtype=object),
    "text and missing": pd.Index(["a", "b", np.nan]),
    "nullable text": pd.Index(["a", "b", None], dtype="string"),
    "int8": pd.Index([3, -127, 1], dtype="i1"),
    "uint64": pd.Index([2**64 - 1, 2**64 - 2, 0], dtype="u8"),
    "nullable": pd.Index([1, 2**60 + 1, None], dtype="Int64"),
    "arrow": pd.Index([1, 2, 3], dtype="int32[pyarrow]"),
    "floats": pd.Index([0.1, np.inf, np.nan]),
    "booleans": pd.Index([True, False]),
    "nullable booleans": pd.Index([True, False, None], dtype="boolean"),
    "dates": DAYS,
    "nanoseconds": pd.DatetimeIndex(["2020-01-01 00:00:00.000000001", "1700", None]),
    "zoned": DAYS.tz_localize("Europe/Paris"),
    "offset": DAYS.tz_localize(dt.timezone(dt.timedelta(hours=-3, minutes=-30))),
    "python dates": pd.Index(DAYS.date),
    "durations": DAYS - DAYS[1],
    "periods": pd.period_range("2020", periods=3, freq="Q"),
    "months": pd.period_range("2020", periods=3, freq="M"),
    "intervals": pd.interval_range(0, 3, closed="left"),
    "cut": pd.CategoricalIndex(pd.cut([1, 5, 9], [-np.inf, 2, 6, np.inf])),
    "cut dates": pd.CategoricalIndex(pd.qcut(DAYS, 3)),
    "categorical": pd.CategoricalIndex(["lo", "hi", None], ["hi", "unused", "lo"], ordered=True),
    "multi": pd.MultiIndex.from_arrays([list("aab"), DAYS, [1, 2, 1]], names=["k", "day", "n"]),
    "mixed": pd.Index([2, "a", True], dtype=object),
    "mixed and huge": pd.Index([2**80, 0.5, b"\0"], dtype=object),
    "tuples": pd.Index([(1, "a"), (1, (2, None)), ()], tupleize_cols=False),
    "others": pd.Index([Decimal("1.10"), uuid.UUID(int=1), dt.time(9, 30)]),
    "mixed times": pd.Index([DAYS[0], pd.Timedelta(1), pd.Period("2020-01")], dtype=object),
}
PDT = dt.timezone(dt.timedelta(hours=-7), "PDT")
NOLEAP = xr.date_range("0001-02-27", periods=3, calendar="noleap", use_cftime=True)
FORMAT_2_LABELS = {
    "noleap": NOLEAP,
    "360 days": xr.date_range("2100-02-29", periods=3, calendar="360_day", use_cftime=True),
    "julian": xr.CFTimeIndex([cftime.DatetimeJulian(1500, 2, 29, 1, 2, 3, us) for us in range(3)]),
    "cftime and missing": pd.Index([*NOLEAP[:2], None], dtype=object),
    "cftime in levels": pd.MultiIndex.from_arrays([list("aab"), NOLEAP], names=["k", "day"]),
    "named offset": DAYS.tz_localize(PDT),
    "offset named like a zone": DAYS.tz_localize(dt.timezone(dt.timedelta(hours=1), "CET")),
    "named offset among others": pd.Index([DAYS[0].tz_localize(PDT), "a", 1], dtype=object),
}
ALL_LABELS = LABELS | FORMAT_2_LABELS


@pytest.fixture
def path(tmp_path):
    return tmp_path / "modes é.nc"


@pytest.mark.parametrize("kind", ALL_LABELS)
def test_labels_survive(kind, path):
    if kind == "unprintable text" and pd.__version__.startswith("2."):
        pytest.skip("pandas 2 compares text only up to a NUL")
    labels = ALL_LABELS[kind]
    modes = mp.decompose(pd.DataFrame(COUNTS[: len(labels)], labels))
    modes.save(path)
    loaded = mp.load(path)
    before, after = (m.f.indexes["x"] for m in (modes, loaded))
    pd.testing.assert_index_equal(after, before, exact=True)
    assert [type(label) for label in after] == [type(label) for label in before]
    assert_close(loaded.transform(x=labels), modes.f, atol=0)
    assert repr(loaded) == repr(modes)
    with xr.open_datatree(path, decode_timedelta=True) as tree:
        assert_close(tree.load()["x"].f, modes.f, atol=0)


@pytest.mark.parametrize("labels", [list(enum.IntEnum("E", "a b c")), [frozenset("a"), 1, 2]])
def test_other_labels_are_refused_before_anything_is_written(labels, modes, path):
    modes.save(path)
    before = path.read_bytes()
    with pytest.raises(TypeError, match="labels of 'x'.*cannot be saved"):
        mp.decompose(pd.DataFrame(COUNTS, pd.Index(labels, dtype=object))).save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def example_modes():
    """What tests/data/format_1/modes.nc holds."""
    penguins = mp.datasets.penguins().to_dataframe()
    size = pd.cut(penguins.body_mass_g, [0, 3000, 3500, 4000, 5000, 6000, 7000])
    kind = pd.MultiIndex.from_frame(penguins[["species", "sex"]])
    weights = penguins.year - 2006
    options = {"min_count": (25, 0), "rare": "pool", "regularize": (0.5, 0), "solver": "ace"}
    return mp.decompose(size.rename("a/b"), kind, weights=weights, n_modes=2, **options)


def assert_same_modes(loaded, modes, atol):
    xr.testing.assert_allclose(loaded.to_dataset(), modes.to_dataset(), rtol=0, atol=atol)
    assert (loaded.regularize, loaded.solver) == (modes.regularize, modes.solver)
    assert_close(loaded.history, modes.history, atol)
    assert_close(loaded.squared_correlations("y"), modes.squared_correlations("y"), atol)
    pooled = pd.Interval(0, 3000)
    assert_close(loaded.transform(x=pooled), modes.f[-1], atol)
    assert_close(loaded.project(y={pooled: 3}), modes.project(y={pooled: 3}), atol)


@pytest.mark.parametrize("with_joint", [True, False])
def test_everything_survives(with_joint, path):
    modes = example_modes()
    modes.save(path, joint=with_joint)
    mp.load(path).save(path)  # the first file is closed, and nothing is lost on the second round
    loaded = mp.load(str(path))
    assert_same_modes(loaded, modes, atol=0)
    if with_joint:
        assert repr(loaded.joint) == repr(modes.joint)
        assert loaded.joint._sums.sample == modes.joint._sums.sample
    else:
        assert loaded.joint is None
        with pytest.raises(ValueError, match="joint=False"):
            loaded.plot.table()


def test_a_file_of_format_1_still_opens():
    loaded, modes = mp.load(ROOT / "tests/data/format_1/modes.nc"), example_modes()
    assert_same_modes(loaded, modes, atol=1e-10)
    xr.testing.assert_identical(loaded.joint.counts(), modes.joint.counts())


def test_a_joint_saves_and_modes_pickle(caith, modes, path):
    mp.Joint.from_table(caith / 7).save(path)
    assert_close(mp.load(path).counts(), caith / 7, atol=0)
    assert mp.load(path).n_records is None
    xr.testing.assert_identical(pickle.loads(pickle.dumps(modes)).f, modes.f)


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.99])
def test_a_cut_short_file(share, modes, path):
    modes.save(path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ValueError, match="modes é.nc is cut short"):
        mp.load(path)


def test_a_changed_number_is_noticed(modes, path):
    modes.save(path)
    number = modes.f.values[0, 0]
    path.write_bytes(path.read_bytes().replace(number.tobytes(), (2 * number).tobytes()))
    with pytest.raises(ValueError, match="damaged"):
        mp.load(path)


def test_cells_outside_the_table_never_reach_a_kernel(modes, path):
    modes.save(path)
    with h5py.File(path, "r+") as file:
        file["joint/column"][0] = 5
        del file.attrs["modalprob_checksum"]
    with pytest.raises(ValueError, match="do not fit"):
        mp.load(path)


def test_newer_foreign_and_absent_files(modes, caith, path):
    with pytest.raises(FileNotFoundError):
        mp.load(path)
    with pytest.raises(FileNotFoundError, match="no folder"):
        modes.save(path / "inside.nc")
    modes.save(path)
    with h5py.File(path, "r+") as file:
        file.attrs["modalprob_format"] = 99
    with pytest.raises(ValueError, match="format version 99.*upgrade"):
        mp.load(path)
    caith.to_netcdf(path, engine="h5netcdf")
    with pytest.raises(ValueError, match="not saved by modalprob"):
        mp.load(path)


def test_a_failed_write_leaves_the_old_file(modes, path, monkeypatch):
    def fill_the_disk(self, draft, **options):
        draft.write_bytes(b"half")
        raise OSError("No space left on device")

    path.write_bytes(b"old")
    monkeypatch.setattr(xr.DataTree, "to_netcdf", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        modes.save(path)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"old"]


@pytest.mark.parametrize("kind", ALL_LABELS)
def test_only_labels_that_are_new_need_format_2(kind):
    groups = {"x": xr.Dataset(encode_labels(ALL_LABELS[kind], "label", "x"))}
    assert storage.least_version(groups) == (2 if kind in FORMAT_2_LABELS else 1)


@pytest.mark.parametrize(
    "zone",
    [
        "UTC",
        "dateutil/Europe/London",
        ZoneInfo("America/New_York"),
        dateutil.tz.tzutc(),
        dateutil.tz.tzoffset(None, 19800),
        dateutil.tz.tzoffset("BRT", -10800),
        dt.timezone(dt.timedelta(hours=-7), "PDT"),
    ],
    ids=str,
)
def test_time_zones_keep_their_clocks(zone, path):
    if "dateutil/" in str(zone) and pd.__version__ < "3" and dateutil.__version__ >= "4":
        pytest.skip("pandas 2 cannot use the zones of dateutil 4")
    days = DAYS.tz_localize(zone)
    mp.count(days, [1, 2, 1]).save(path)
    loaded = mp.load(path).counts().indexes["x"]
    assert [day.isoformat() for day in loaded] == [day.isoformat() for day in days]


def test_a_time_zone_without_a_name_is_refused(path, monkeypatch):
    monkeypatch.setattr("modalprob.labels.codec._portable_zone", lambda zone: "Nowhere/At all")
    with pytest.raises(TypeError, match="cannot be saved"):
        mp.count(DAYS.tz_localize("UTC"), [1, 2, 1]).save(path)
    assert not list(path.parent.iterdir())


@pytest.mark.parametrize("dates", [NOLEAP, DAYS.tz_localize(PDT)], ids=["cftime", "zoned"])
def test_dates_survive_on_the_grid_of_a_cca(dates, path):
    rng = np.random.default_rng(0)
    coords = {"day": dates, "start": ("day", NOLEAP.values)}
    x = xr.DataArray(rng.normal(size=(30, 3)), coords, ("run", "day"))
    fit = mp.cca(x, xr.DataArray(rng.normal(size=(30, 2)), dims=("run", "at")), dim="run")
    fit.save(path)
    xr.testing.assert_identical(mp.load(path).f, fit.f)
    xr.testing.assert_allclose(mp.load(path).transform(x=x), fit.transform(x=x))


def test_arrow_decimals_keep_their_values(path):
    labels = pd.Index(map(Decimal, ["0.10", "2.25", "3.00"]), pd.ArrowDtype(pa.decimal128(5, 2)))
    modes = mp.decompose(pd.DataFrame(COUNTS, labels))
    modes.save(path)
    assert mp.load(path).f.indexes["x"].tolist() == labels.tolist()
    assert_close(mp.load(path).transform(x=labels), modes.f, atol=0)


def test_numbers_that_read_as_zeros_are_noticed(modes, path):
    """HDF5 fills in a chunk that a damaged index has lost, and its own checksum passes."""
    modes.save(path)
    with h5py.File(path, "r+") as file:
        file["x/f"][...] = 0
    with pytest.raises(ValueError, match="damaged.*checksum"):
        mp.load(path)


def test_a_changed_label_is_noticed(modes, path):
    modes.save(path)
    path.write_bytes(path.read_bytes().replace(b"medium", b"medial"))
    with pytest.raises(ValueError, match="damaged.*checksum"):
        mp.load(path)


@pytest.mark.parametrize(
    ("place", "name", "value"),
    [
        ("/", "total", 0.5),
        ("/", "modalprob_kind", "Joint"),
        ("x", "name", "eyf"),
        ("x", "regularize", 1.0),
        ("x/label", "label_type", '{"kind": "text", "dtype": "category"}'),
        ("joint", "n_records", 7),
    ],
)
def test_a_changed_attribute_is_noticed(place, name, value, modes, path):
    modes.save(path)
    with h5py.File(path, "r+") as file:
        file[place].attrs[name] = value
    with pytest.raises(ValueError, match="damaged.*checksum"):
        mp.load(path)


def test_a_copy_made_with_xarray_is_not_damaged(path):
    modes, copy = example_modes(), path.with_name("copy.nc")
    modes.save(path)
    with xr.open_datatree(path) as tree:
        tree.to_netcdf(copy, engine="h5netcdf")
    assert_same_modes(mp.load(copy), modes, atol=0)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_saving_over_a_file_keeps_its_permissions(mode, modes, path):
    path.write_bytes(b"old")
    if os.geteuid() == 0:
        os.chown(path, 1234, 5678)
    path.chmod(mode)
    os.utime(path, (0, 0))
    before = path.stat()
    modes.save(path)
    after = path.stat()
    assert (after.st_mode & 0o777, after.st_uid, after.st_gid) == (
        mode,
        before.st_uid,
        before.st_gid,
    )
    assert after.st_mtime > 0
    assert_close(mp.load(path).f, modes.f, atol=0)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
def test_the_draft_is_beside_its_target_and_no_less_private(modes, path, monkeypatch):
    modes.save(path)
    (usual := path.with_name("usual")).touch()
    assert path.stat().st_mode == usual.stat().st_mode
    path.chmod(0o600)
    drafts = []
    monkeypatch.setattr(
        "modalprob.files.storage.add_checksum",
        lambda draft: drafts.append((draft.parent, draft.stat().st_mode & 0o777)),
    )
    modes.save(path)
    assert drafts == [(path.parent, 0o600)]
    assert set(path.parent.iterdir()) == {path, usual}
