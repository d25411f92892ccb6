"""Fits of vectors are saved whole, and drawn. Never rewrite the files of format 3."""

import pickle
import sys
from functools import cache
from importlib.util import find_spec

import numpy as np
import pytest
import xarray as xr

import modalprob as mp
from tests.methods.vectors.samples import (
    BIRDS,
    BODY,
    correlations,
    digit_modes,
    held_rows,
    squared_pair,
)
from tests.support import ROOT, assert_close

FOLDER = ROOT / "tests/data/format_3"
BILL = BIRDS.filter(like="bill")
VIEWS = {"body": BODY, ("flipper", 1): BIRDS.flipper_length_mm, "bill": BILL}
FEW = mp.bases.Kernel(n_centres=20)
CONTROLS = {"given": BIRDS[["year", "bill_depth_mm"]]}
DESIGN = {"groups": BIRDS.index % 60, "weights": BIRDS.index % 3 + 0.5, "given_basis": "kernel"}
# Each fit, and the arguments of its transform.
FITS = {
    "vectors": (
        lambda: mp.decompose(BODY, BIRDS.species, x_basis=FEW, **CONTROLS, **DESIGN),
        {"x": BODY, **CONTROLS},
    ),
    "views": (
        lambda: mp.decompose_many(VIEWS, bases={"body": FEW, "bill": "linear"}, n_modes=2),
        {"data": VIEWS},
    ),
    "network": (
        lambda: mp.decompose(BODY, BIRDS.species, x_basis="network"),
        {"x": BODY},
    ),
}


@cache
def fit(name):
    if name == "network":
        pytest.importorskip("torch")
    return FITS[name][0]()


@pytest.mark.parametrize("name", FITS)
def test_a_saved_or_pickled_fit_answers_as_before(name, tmp_path):
    modes, new = fit(name), FITS[name][1]
    modes.save(path := tmp_path / "modes.nc")
    with xr.open_datatree(path, engine="h5netcdf") as tree:
        assert tree.attrs["modalprob_format"] == 3
    view = "body" if name == "views" else "x"
    for copy in mp.load(path), pickle.loads(pickle.dumps(modes)):
        assert repr(copy) == repr(modes)
        assert_close(copy.transform(**new), modes.transform(**new))
        assert copy.relevance(view).identical(modes.relevance(view))
        assert copy.patterns(view).identical(modes.patterns(view))
        assert mp.bootstrap(copy, draws=20).identical(mp.bootstrap(modes, draws=20))


@pytest.mark.parametrize("name", FITS)
def test_the_first_files_open(name):
    modes, expected = mp.load(FOLDER / f"{name}.nc"), np.load(FOLDER / "vectors.npz")
    assert_close(modes.held_out_correlation, expected[f"{name}_correlation"])
    assert mp.rank_test(modes).n_significant == 2
    if name != "network" or find_spec("torch"):
        assert_close(modes.transform(**FITS[name][1]), expected[name], atol=1e-4)


def test_without_pytorch_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    saved = mp.load(FOLDER / "network.nc")
    for call in [
        lambda: mp.decompose(BODY, BILL, x_basis="network"),
        lambda: mp.neural.h_score(None, None),
        lambda: saved.transform(x=BODY),
    ]:
        with pytest.raises(ImportError, match='"neural".*pip install torch'):
            call()


def test_the_spectrum_is_of_held_out_correlations():
    modes = digit_modes()
    ax = modes.plot.spectrum(draws=mp.bootstrap(modes, draws=50))
    assert_close([bar.get_height() for bar in ax.patches], modes.held_out_correlation)
    with pytest.raises(ValueError, match="not of these modes"):
        modes.plot.spectrum(draws=mp.bootstrap(fit("views"), draws=50))
    title = modes.plot.scores(mode=2).get_title("left")
    assert title == f"correlation {modes.held_out_correlation[1].item():.2f}"


def test_named_inputs_are_drawn_as_the_largest_bars_and_stay_text():
    x, y = squared_pair(300)
    modes = mp.decompose(x.rename(columns={"x0": r"$\nonsense$"}), y, n_modes=1)
    ax = modes.plot.relevance(top=2)
    ax.figure.canvas.draw()
    assert ax.get_yticklabels()[-1].get_text() == r"$\nonsense$"
    assert_close([bar.get_width() for bar in ax.patches], np.sort(modes.relevance())[-2:])
    widths = [bar.get_width() for bar in modes.plot.pattern("y").patches]
    assert_close(np.sort(widths), np.sort(modes.patterns("y", as_correlations=True)[:, 0]))


def test_an_image_is_drawn_upright():
    x, y = squared_pair(300, width=6)
    modes = mp.decompose(y.to_numpy().reshape(-1, 1, 2, 3), x.x0, x_basis="kernel", n_modes=1)
    for ax, values in (
        (modes.plot.relevance(), modes.relevance()),
        (modes.plot.pattern(), modes.patterns()),
    ):
        assert_close(ax.collections[0].get_array(), values.squeeze())
        assert ax.yaxis_inverted()


def test_held_out_records_are_drawn_by_their_labels():
    modes = mp.decompose(BODY, BIRDS.species)
    species, ax = BIRDS.species[held_rows(modes)], modes.plot.scores()
    names = np.array([tick.get_text() for tick in ax.get_yticklabels()])
    assert (names[np.rint(ax.lines[0].get_ydata()).astype(int)] == species).all()
    ax = modes.plot.records()
    points = ax.collections[-1]
    assert_close(correlations(points.get_offsets(), modes.transform(x=BODY)[species.index]), 1)
    assert len(set(zip(map(tuple, points.get_facecolors()), species, strict=True))) == 3
    assert [text.get_text() for text in ax.get_legend().get_texts()] == sorted(set(species))
