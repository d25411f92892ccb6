"""A caption must not seem to belong to another mark, or to the caption beside it."""

import numpy as np

from modalprob.plot.placement import Page

EXTENT = np.array([50.0, 10])


def page_of(points, height):
    marks = np.column_stack([points, np.full(len(points), 3)])
    return Page(np.array([400.0, height]), marks, np.empty((0, 2)), np.empty((0, 2, 2)))


def test_captions_on_one_line_do_not_run_together():
    points = np.array([[100.0, 100], [153, 100]])
    page = page_of(points, 200)
    first, second = (page.place(point, EXTENT, must=True).centre for point in points)
    assert (abs(first - second) > EXTENT + np.array([9, -3])).any()


def test_a_leader_does_not_end_beside_another_mark():
    points = np.array([[6.0, 8], [28, 8]])
    leader = page_of(points, 16).place(points[0], EXTENT, must=True).leader
    assert np.hypot(*(leader[1] - points[1])) > 8
