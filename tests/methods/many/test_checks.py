"""The checks for repeated variables, and for weights that are counts."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import modalprob as mp
from modalprob.inputs.frames import frame_inputs
from modalprob.inputs.reader import read_records
from modalprob.methods.many.checks import are_counts

FRAME = pd.DataFrame(np.random.default_rng(0).integers(3, size=(200, 3)), columns=list("abc"))


def test_each_copy_is_named_once():
    copies = FRAME.assign(**{f"copy{i}": FRAME.a for i in range(20)})
    with pytest.warns(mp.DataWarning, match="'a', 'copy4' and 15 more pairs"):
        mp.decompose_many(copies, n_modes=1)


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
