"""Triplots, and maps of many rows."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.patches import FancyArrowPatch

import modalprob as mp
from tests.methods.pair.rows.dense import COVER, MEADOWS, PLANTS, SOIL, Side
from tests.support import assert_close

COUNTS, CELLS = mp.datasets.pbmc()
BLOOD = mp.decompose(COUNTS, n_modes=2)


def texts(ax):
    return {text.get_text(): text for text in ax.texts}


def test_a_triplot_has_vegans_scores_and_shares():
    modes = mp.decompose(COVER, x_basis=Side(SOIL[["Al", "P", "K"]]))
    ax = modes.plot.triplot()
    assert "17.4% of the whole table's inertia" in ax.get_xlabel()
    assert_close(ax.collections[0].get_offsets(), modes.project(x=COVER)[:, :2])
    assert_close(ax.collections[2].get_offsets(), (modes.g * modes.sigma)[:, :2])
    assert sum(isinstance(patch, FancyArrowPatch) for patch in ax.patches) == 3
    tips = np.array([texts(ax)[name].xy for name in ("Al", "P", "K")])
    assert_close(tips / tips[0, 0], modes.arrows[:, :2] / modes.arrows[0, 0])
    assert_close(modes.plot.triplot(scores="fitted").collections[0].get_offsets(), modes.f[:, :2])
    assert "17.4%" in texts(modes.plot.spectrum())
    assert "17.4%" in modes.plot.biplot(modes=1).get_xlabel()


def test_a_level_is_the_centroid_of_its_sites_under_controls():
    modes = mp.decompose(PLANTS, x_basis=Side(MEADOWS.Management), given=MEADOWS.A1)
    is_natural, sites = MEADOWS.Management == "NM", modes.project(x=PLANTS, given=MEADOWS)
    expected = np.average(sites[:, :2], axis=0, weights=modes.px * is_natural.values)
    assert_close(texts(modes.plot.triplot())["Management: NM"].xy, expected)


def test_cells_take_their_colours_by_label_and_genes_get_the_text():
    types = CELLS.type.astype(str).replace("CD34+", "$x$")
    ax = BLOOD.plot.biplot(color=types[::-1], n_labels=10)
    colors = pd.DataFrame(ax.collections[0].get_facecolors(), types.index)
    assert (colors.groupby(types).nunique() == 1).all(axis=None)
    assert len(colors.drop_duplicates()) == 10
    inertias = (BLOOD.contributions("y") * BLOOD.sigma**2).sum("mode").to_series()
    assert set(texts(ax)) == set(inertias.nlargest(10).index)
    (entry,) = (text for text in ax.get_legend().get_texts() if text.get_text() == "$x$")
    assert not entry.get_parse_math()
    assert set(texts(BLOOD.plot.biplot(color=types, text="cell", n_labels=5))) <= set(COUNTS.index)


def test_numbers_get_a_scale_and_gaps_are_grey():
    depth = COUNTS.sum(axis=1).rename("depth")
    ax = BLOOD.plot.biplot(color=depth.mask(depth.index == depth.index[0]), n_labels=0)
    assert ax.figure.axes[1].get_ylabel() == "depth (grey: missing)"
    assert_close(ax.collections[0].get_facecolors()[0, :3], 0.8)


def test_the_key_of_labels_names_the_gaps():
    types = CELLS.type.astype(object).mask(CELLS.type == "CD34+")
    key = BLOOD.plot.biplot(color=types, n_labels=0).get_legend()
    assert key.get_texts()[-1].get_text() == "missing"
    assert_close(key.legend_handles[-1].get_facecolor()[0, :3], 0.8)


def test_bad_input():
    with pytest.raises(ValueError, match="700 labels"):
        BLOOD.plot.biplot(color=COUNTS.index)
    with pytest.raises(ValueError, match="needs side information"):
        BLOOD.plot.triplot()
    with pytest.raises(ValueError, match="these modes have none"):
        _ = BLOOD.arrows
