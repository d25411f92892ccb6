"""The check for repeated variables."""

import numpy as np
import pandas as pd
import pytest

import modalprob as mp

FRAME = pd.DataFrame(np.random.default_rng(0).integers(3, size=(200, 3)), columns=list("abc"))


def test_each_copy_is_named_once():
    copies = FRAME.assign(**{f"copy{i}": FRAME.a for i in range(20)})
    with pytest.warns(mp.DataWarning, match="'a', 'copy4' and 15 more pairs"):
        mp.decompose_many(copies, n_modes=1)
