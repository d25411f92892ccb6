"""One fit serves many threads, as it does under Dask's threaded scheduler."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd

from modalprob.labels.indexes import lookup


def test_threads_find_labels_while_their_hash_table_is_first_built():
    rng = np.random.default_rng(0)
    with ThreadPoolExecutor(4) as pool:
        for _ in range(5):
            values = rng.permutation(500_000)
            find = partial(lookup, pd.Index(values))
            for found in pool.map(find, [pd.Index(values[-3:]) for _ in range(8)]):
                assert found.tolist() == [499_997, 499_998, 499_999]
