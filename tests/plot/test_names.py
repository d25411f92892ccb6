"""Labels become text that can be read, and told apart."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import modalprob as mp
from modalprob.plot.names import short, short_names
from modalprob.plot.text import label_ticks


@pytest.mark.parametrize(
    ("label", "text"),
    [
        *((gap, "missing") for gap in (np.nan, None, pd.NA, pd.NaT, np.float32("nan"))),
        (("a", np.nan, 2.0), "a, missing, 2"),
        ("None", "None"),
        (1234567.0, "1234567"),
        (np.float32(3), "3"),
        (-0.0, "0"),
        (0.1 + 0.2, "0.3"),
        (pd.Timestamp("2020-03-01"), "2020-03-01"),
        ("Strongly agree or disagree", "Strongly agree or…"),
        ("number_of_rooms_above_ground", "number_of_rooms…"),
        ("x" * 50, "x" * 19 + "…"),
    ],
)
def test_one_label(label, text):
    assert short(label, 20) == text


@pytest.mark.parametrize(
    ("labels", "texts"),
    [
        (["Neither agree nor disagree"], ["Neither agree\nnor disagree"]),
        ([1, 1.0], ["1", "1"]),
        ([1.0, 1.0000001], ["1", "1.0000001"]),
        (["missing", np.nan], ["missing", "(missing)"]),
        (
            [f"How much do you trust the people who run the {end}" for end in ("press", "banks")],
            ["…run the press", "…run the banks"],
        ),
    ],
)
def test_labels_together(labels, texts):
    assert short_names(labels, 16, 2) == texts


WORDS = st.lists(st.sampled_from(["a", "agree", "strongly", "x" * 30, "b_c", "1.5"]), max_size=12)


@given(st.lists(WORDS.map(" ".join), unique=True), st.integers(2, 30), st.integers(1, 3))
def test_labels_that_differ_look_different(labels, longest, n_lines):
    texts = short_names(labels, longest, n_lines)
    assert len(set(texts)) == len(labels)
    assert all(text.count("\n") < n_lines for text in texts)


def test_ticks_are_wrapped_before_they_are_slanted():
    ax = plt.subplots()[1]
    label_ticks(ax.xaxis, range(5), ["Neither agree nor disagree", *"abcd"])
    tick = ax.get_xticklabels()[0]
    assert (tick.get_text().split(), tick.get_rotation()) == (
        ["Neither", "agree", "nor", "disagree"],
        0,
    )


@pytest.mark.parametrize("dtype", ["float64", "Int64", "string", "datetime64[s]"])
def test_every_picture_calls_a_gap_missing(dtype):
    rng = np.random.default_rng(0)
    codes = rng.integers(3, size=(400, 1)) + rng.integers(2, size=(400, 3))
    frame = pd.DataFrame(codes, columns=list("abc")).astype(dtype).mask(rng.random((400, 3)) < 0.2)
    kinds = {"x_basis": "categorical", "y_basis": "categorical", "missing": "category"}
    pair = mp.decompose(frame.a, frame.b, **kinds)
    layers = mp.decompose(frame.a, frame.b, by=rng.integers(2, size=400), **kinds)
    many = mp.decompose_many(frame, bases="categorical", missing="passive", n_modes=2)
    for draw in (
        pair.plot.biplot,
        pair.plot.features,
        pair.plot.table,
        layers.plot.paths,
        many.plot.categories,
    ):
        texts = draw().figure.findobj(plt.Text)
        words = {word for text in texts for word in text.get_text().split()}
        assert "missing" in words
        assert not words & {"nan", "None", "<NA>", "NaT"}


def test_no_line_leads_to_a_gap():
    modes = mp.decompose([1, 2, 3, None] * 9, [*"aabb", *"abba", *"aaab"] * 3, missing="category")
    line, gap = modes.plot.features(modes=1).lines[:2]
    assert np.isnan(line.get_ydata()).tolist() == [False, False, False, True]
    assert gap.get_ydata().item() == modes.f.values[3, 0]


def test_among_many_bars_the_largest_are_named():
    rng = np.random.default_rng(0)
    y = rng.standard_normal((300, 2))
    x = pd.DataFrame(rng.standard_normal((300, 90))).add_prefix("gene")
    x[["gene7", "gene50"]] += 5 * y[:, :1]
    ax = mp.cca(x, y, ridge=1, n_modes=1).plot.pattern()
    ticks = {tick.get_text(): tick.get_position()[0] for tick in ax.get_xticklabels()}
    assert (ticks["gene7"], ticks["gene50"]) == (7, 50)


def test_paths_of_a_quantity_are_unbroken_and_have_short_names():
    rng = np.random.default_rng(0)
    x = rng.standard_normal(450)
    y, waves = x + rng.standard_normal(450) > 0, np.arange(450) % 3
    ax = mp.decompose(x, y, by=waves, x_basis="spline").plot.paths()
    assert np.isfinite([line.get_ydata() for line in ax.lines[1:]]).all()
    quantiles = sorted(float(text.get_text()) for text in ax.texts)
    assert quantiles == [float(f"{value:.3g}") for value in quantiles]
    assert len(quantiles) == 10
