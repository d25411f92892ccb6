import itertools

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import modalprob as mp
from tests.support import allow_empty_labels, assert_close, sparse_records

PLOTS = ["spectrum", "biplot", "features", "table"]


def points(ax):
    return [c.get_offsets() for c in ax.collections if len(c.get_offsets())]


@pytest.mark.parametrize(
    ("scaling", "expected"),
    [
        ("symmetric", lambda m: (m.f * m.sigma, m.g * m.sigma)),
        ("row_principal", lambda m: (m.f * m.sigma, m.g)),
        ("column_principal", lambda m: (m.f, m.g * m.sigma)),
        ("contribution", lambda m: (m.f * m.sigma, np.sign(m.g) * m.contributions("y") ** 0.5)),
    ],
)
def test_biplot_scalings(modes, scaling, expected):
    ax = modes.plot.biplot(modes=(3, 1), scaling=scaling)
    for drawn, wanted in zip(points(ax), expected(modes), strict=True):
        assert_close(drawn, wanted.sel(mode=[3, 1]))
    assert len(ax.texts) == 9
    assert ax.get_ylabel() == "mode 1 (σ = 0.446, 86.6% of the inertia)"
    assert ax.get_aspect() == 1


def test_spectrum_features_and_table_show_the_numbers(caith, modes):
    assert_close([bar.get_height() for bar in modes.plot.spectrum().patches], modes.sigma)
    assert_close(modes.plot.features("hair", modes=2).lines[0].get_ydata(), modes.g.sel(mode=2))
    lift = (caith / 5387 / modes.px / modes.py).sortby([modes.f[:, 0], modes.g[:, 0]])
    ax = modes.plot.table()
    assert_close(2 ** ax.images[0].get_array(), lift)
    assert [tick.get_text() for tick in ax.get_yticklabels()] == lift.eye.values.tolist()


@pytest.mark.parametrize("plot", PLOTS)
@pytest.mark.parametrize("cells", [[[5, 1], [0, 0], [1, 5]], [[1, 1], [0, 0], [1, 1]]])
@allow_empty_labels
def test_one_mode_awkward_labels_and_a_given_axes(plot, cells):
    frame = pd.DataFrame(cells, [r"$\nonsense{$", "empty", "_b"], ["$a^^$", "x" * 300])
    modes = mp.decompose(frame.rename_axis(index="$^^$", columns="_$__$"))
    figure, ax = plt.subplots()
    assert getattr(modes.plot, plot)(ax=ax) is ax
    figure.canvas.draw()  # mathtext would raise here
    assert not any("empty" in text.get_text() for text in figure.findobj(plt.Text))
    assert plt.get_fignums() == [figure.number]


def test_many_symbols_stay_readable():
    modes = mp.decompose(*sparse_records(300_000, (10_000, 10_000)), n_modes=2, regularize=1)
    ax = modes.plot.biplot()
    ax.figure.canvas.draw()
    boxes = [text.get_window_extent() for text in ax.texts]
    assert 10 <= len(boxes) <= 50
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert len(modes.plot.features().get_xticklabels()) == 30
    assert modes.plot.table().images[0].get_array().shape == (60, 60)


@pytest.mark.parametrize("chosen", [(1, 4), 0, (1, 2, 3), ()])
def test_modes_that_cannot_be_drawn(modes, chosen):
    with pytest.raises(ValueError, match="mode"):
        modes.plot.biplot(modes=chosen)
    assert not plt.get_fignums()


def test_long_labels_that_start_alike_stay_distinct(caith):
    long = caith.assign_coords(
        eye=[f"The respondent's eyes were {eye}" for eye in caith.eye.values]
    )
    ax = mp.decompose(long).plot.features("eye")
    assert len({label.get_text() for label in ax.get_xticklabels()}) == 4
