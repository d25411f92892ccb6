"""Counts of a table in long form are told from survey weights, in the same way everywhere."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import modalprob as mp
from modalprob.inputs.counts import are_counts, look_like_counts
from modalprob.inputs.frames import frame_inputs
from modalprob.inputs.reader import read_records

FRAME = pd.DataFrame(np.random.default_rng(0).integers(3, size=(200, 3)), columns=list("abc"))


@pytest.mark.parametrize("hold", [lambda frame: frame, lambda frame: dd.from_pandas(frame, 2)])
def test_counts_are_whole_and_one_for_each_cell(hold):
    def judge(frame):
        held = hold(frame)
        inputs = frame_inputs({name: held[name] for name in "abc"}, None, (), "basis")
        return are_counts(read_records(inputs, held.n, "drop"))

    cells = FRAME.value_counts().reset_index(name="n")
    assert judge(cells)
    assert not judge(FRAME.assign(n=50 + FRAME.index))
    assert not judge(cells[:20].assign(n=2.5))


@pytest.mark.parametrize("scale", [1, 0.37])
def test_whole_survey_weights_do_not_hide_the_noise_of_a_map(scale):
    rng = np.random.default_rng(0)
    (x, y), weights = rng.integers(30, size=(2, 600)), scale * rng.integers(500, 1500, 600)
    with pytest.warns(mp.ApproximationWarning, match="mostly noise"):
        mp.maximal_correlation(x, y, weights=weights)
    assert "mostly noise" in repr(mp.decompose(x, y, weights=weights))


@pytest.mark.parametrize("dtype", [int, float])
def test_the_counts_of_a_long_table_are_no_noise_in_a_map(dtype):
    x, y = np.indices((8, 8), dtype).reshape(2, -1)
    counts = 1000 + 200 * (x == y)
    sigma = mp.maximal_correlation(x, y, weights=counts)
    assert sigma == pytest.approx(200 / 8200)
    with pytest.warns(mp.ApproximationWarning, match="mostly noise"):
        mp.maximal_correlation(x, y, weights=counts + 0.5)


def long_table():
    cells = pd.MultiIndex.from_product([list("pqr"), list("stu"), list("vw")], names=list("abc"))
    frame = cells.to_frame(index=False)
    return frame.assign(n=np.random.default_rng(0).integers(50, 150, 18) * (frame.index != 4))


CALLS = {
    "two of its columns": lambda t: mp.independence_test(t.a, t.b, weights=t.n),
    "a control": lambda t: mp.independence_test(t.a, t.b, given=t.c, weights=t.n),
    "layers": lambda t: mp.decompose(t.a, t.b, by=t.c, weights=t.n).change_test(draws=9),
    "a map": lambda t: mp.dependence(t.a, t.b, weights=t.n, permutations=9),
    "a ranking": lambda t: mp.dependence(t, "a", weights="n"),
    "ace": lambda t: mp.ace(t, "a", weights="n"),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_whatever_takes_counts_for_survey_weights_says_so(call):
    table = long_table()
    with pytest.warns(mp.DataWarning, match=f"like counts.* 17 records, not {table.n.sum():,}"):
        call(table)
    survey = table.sample(300, replace=True, random_state=0).reset_index(drop=True)
    call(survey)


def test_two_columns_of_a_long_table_are_judged_as_all_its_records():
    table = long_table().assign(n=lambda t: t.n + 60 * ((t.a == "p") & (t.b == "s")))
    assert "noise" not in repr(mp.decompose(table.a, table.b, weights=table.n))
    assert "mostly noise" in repr(mp.decompose(table.a, table.b, weights=table.n + 0.25))


def test_a_survey_of_many_items_has_no_counts_although_its_records_all_differ():
    rng = np.random.default_rng(0)
    items = list(rng.integers(5, size=(12, 400)))
    assert not look_like_counts(rng.integers(100, 900, 400), items)
