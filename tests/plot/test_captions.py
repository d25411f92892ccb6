"""Captions cover no point and no other text, and name the active points first."""

import io
import itertools
import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import PathCollection
from matplotlib.transforms import Bbox

import modalprob as mp
from modalprob.plot.captions import CROWD, CaptionLayout
from modalprob.plot.text import Caption, annotate
from tests.support import assert_close


def survey(n_items, **options):
    """Yes/no items with gaps, whose points come in tight groups."""
    rng = np.random.default_rng(1)
    scores = rng.standard_normal((3000, 1)) + 0.4 * rng.standard_normal((3000, n_items))
    items = pd.DataFrame(1.0 * (scores > np.arange(n_items) % 2)).add_prefix("item")
    items = items.mask(rng.random(items.shape) < 0.05).assign(year=rng.integers(1990, 2010, 3000))
    return mp.decompose_many(items, n_modes=2, missing="passive", supplementary="year", **options)


def triplot():
    cover, soil = mp.datasets.varespec()
    return mp.decompose(cover, x_basis=mp.bases.SideInformation(soil[["Al", "P"]])).plot.triplot()


def paths(modes):
    people = mp.datasets.gss()
    layers = mp.decompose(people.marital, people.race, by=people.year // 5, min_count=50)
    return layers.plot.paths(modes=modes)


MAPS = {
    "items": lambda: survey(7).plot.categories(),
    "variables": lambda: survey(3).plot.categories(),
    "strips": lambda: survey(3).plot.categories(modes=1),
    "triplot": triplot,
    "paths": lambda: paths(1),
    "paths on a map": lambda: paths((1, 2)),
}


def assert_clear(ax):
    ax.figure.canvas.draw()
    boxes = [text.get_window_extent() for text in ax.texts if text.get_visible()]
    sets = [c.get_offsets() for c in ax.collections if isinstance(c, PathCollection)]
    sets += [line.get_xydata() for line in ax.lines if line.get_marker() != "None"]
    points = ax.transData.transform(np.vstack([own for own in sets if len(own) <= CROWD]))
    assert len(boxes) >= 5
    assert not any(box.padded(1).count_contains(points) for box in boxes)
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert all(ax.bbox.count_contains(box.corners()) == 4 for box in boxes)


def leaders(ax):
    ax.figure.canvas.draw()
    (layout,) = ax.findobj(CaptionLayout)
    return [ax.transData.transform(ends) for ends in layout.leaders.get_segments()]


@pytest.mark.parametrize("kind", MAPS)
def test_text_covers_nothing_even_after_the_figure_shrinks(kind):
    ax = MAPS[kind]()
    assert_clear(ax)
    ax.figure.set_size_inches(5.5, 4)
    assert_clear(ax)


@pytest.mark.parametrize(("n_items", "bases"), [(3, None), (7, None), (6, "ordinal")])
def test_active_points_are_named_first_by_item_and_answer(n_items, bases):
    fit = survey(n_items, bases=bases)
    ax = fit.plot.categories(n_labels=2 * n_items)
    places = {text.get_text(): text.xy for text in ax.texts}
    assert len(places) == 2 * n_items
    for i, answer in itertools.product(range(n_items), (0, 1)):
        point = fit.coordinates(f"item{i}", scaling="principal")[answer]
        assert_close(places[f"item{i}: {answer}"], point)


def test_text_that_stands_away_from_its_point_has_a_leader():
    ax = MAPS["items"]()
    lines, n_far = leaders(ax), 0
    for text in ax.texts:
        box, point = text.get_window_extent(), ax.transData.transform(text.xy)
        if not box.padded(12).contains(*point):
            n_far += 1
            assert any(
                np.hypot(*(start - point)) < 6 and box.padded(2).contains(*end)
                for start, end in lines
            )
    assert n_far >= 3


def test_a_crowd_is_avoided_where_there_is_room_and_named_points_always():
    points = np.random.default_rng(0).uniform(0, 1, (20_000, 2)) * [1, 2]
    edge, inner = [(0.99, y) for y in (0.4, 0.8, 1.2)], [(0.3, 1 + i / 50) for i in range(6)]
    ax = plt.subplots()[1]
    ax.scatter(*points.T, s=2)
    ax.set_xlim(0, 1.5)
    annotate(ax, [Caption("name", point, "k") for point in edge + inner], most=9, keep_all=True)
    assert_clear(ax)
    pixels = ax.transData.transform(points)
    is_covering = [text.get_window_extent().count_contains(pixels) > 0 for text in ax.texts]
    assert is_covering == [False] * 3 + [True] * 6


def test_text_without_any_room_is_left_out():
    ax = plt.subplots(figsize=(2, 1.5))[1]
    ax.scatter(0, 0)
    annotate(ax, [Caption(f"label {i}", (0, 0), "k") for i in range(40)], most=40, keep_all=True)
    assert len(ax.texts) < 40
    assert_clear(ax)


def test_a_caption_that_the_user_moves_stays_there():
    ax = MAPS["variables"]()
    ax.texts[0].xyann = (30, 30)
    ax.texts[1].remove()
    ax.figure.set_size_inches(5, 4)
    ax.figure.canvas.draw()
    assert ax.texts[0].xyann == (30, 30)


@pytest.mark.parametrize("kind", ["pdf", "svg"])
def test_a_map_can_be_pickled_and_saved_as_vectors(kind):
    ax = pickle.loads(pickle.dumps(MAPS["items"]()))
    ax.figure.savefig(io.BytesIO(), format=kind, bbox_inches="tight")
    assert leaders(ax)
    assert_clear(ax)


def test_long_titles_and_legends_stay_on_the_figure():
    names = [f"How much do you trust the people who run {end}" for end in "ABCD"]
    frame = pd.DataFrame(np.random.default_rng(0).integers(3, size=(300, 4)), columns=names)
    fit = mp.decompose_many(frame, bases="ordinal", n_modes=2)
    for ax in fit.plot.categories(), fit.plot.pairs(), fit.plot.variables():
        ax.figure.canvas.draw()
        drawn = Bbox.union([own.get_tightbbox() for own in ax.figure.axes])
        assert ax.figure.bbox.padded(1).count_contains(drawn.corners()) == 4
