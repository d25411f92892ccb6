"""Counts of a table in long form are told from survey weights, in the same way everywhere."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import modalprob as mp
from modalprob.inputs.counts import are_counts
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
