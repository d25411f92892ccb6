"""The axis of a skewed quantity follows its records."""

from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import modalprob as mp
from modalprob.methods.result import fit_of
from modalprob.plot.profiles import follow_records
from tests.support import assert_close

NORMAL = np.random.default_rng(0).standard_normal(3000)
SKEWED = {
    "log scale": 9000 * np.exp(1.2 * NORMAL),
    "asinh scale": np.sinh(2 * NORMAL),
    "outliers not shown": np.append(60 + NORMAL[2:], [5, 200]),
}


def modes_of(x, basis="spline"):
    return mp.decompose(x, np.digitize(NORMAL + NORMAL[::-1], [-1, 1]), x_basis=basis, n_modes=1)


@pytest.mark.parametrize("basis", ["spline", "bins"])
@pytest.mark.parametrize(("note", "x"), SKEWED.items(), ids=SKEWED)
def test_the_records_get_room_and_the_curve_is_fine(note, x, basis):
    ax = modes_of(x, basis).plot.features(ax=plt.subplots(figsize=(3.5, 3))[1])
    ax.figure.canvas.draw()

    def across(values):
        return (ax.transData - ax.transAxes).transform(np.column_stack([values, values]))[:, 0]

    assert ax.get_xlabel() == f"x ({note})"
    assert np.ptp(across(np.quantile(x, [0.1, 0.9]))) > 0.2
    samples = across(ax.lines[0].get_xdata())
    assert np.diff(samples[(samples > 0) & (samples < 1)]).max() < 0.005
    boxes = [tick.get_window_extent() for tick in ax.get_xticklabels()]
    assert len(boxes) >= 2
    assert not any(a.overlaps(b) for a, b in pairwise(boxes))


def test_a_vertical_axis_has_round_ticks_in_full():
    ax = plt.subplots()[1]
    follow_records(ax.yaxis, fit_of(modes_of(SKEWED["log scale"])).sides[0])
    assert (ax.get_xscale(), ax.get_yscale()) == ("linear", "log")
    assert "10,000" in [tick.get_text() for tick in ax.get_yticklabels()]


@pytest.mark.parametrize(
    ("x", "basis"),
    [
        (NORMAL, "spline"),
        (pd.Timestamp("2000") + pd.to_timedelta(np.exp(2 * NORMAL), "D"), "spline"),
        (pd.to_timedelta(np.exp(2 * NORMAL), "D"), "spline"),
        (np.exp(NORMAL), mp.bases.Periodic(100)),
        (10 ** np.digitize(NORMAL, [0, 1, 2]), "categorical"),
    ],
    ids=["unskewed", "dates", "durations", "periodic", "labels"],
)
def test_other_axes_are_left_alone(x, basis):
    ax = plt.subplots()[1]
    assert follow_records(ax.xaxis, fit_of(modes_of(x, basis)).sides[0]) == ""
    assert ax.get_xscale() == "linear"
    assert_close(ax.get_xlim(), (0, 1))
