"""Each partition must meet its own rows of every other input, however Dask optimises the graph."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import modalprob as mp
from tests.support import assert_close

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(RNG.integers(3, size=(120, 3)).cumsum(axis=1), columns=list("xyz")).assign(
    u=RNG.normal(size=120), v=RNG.normal(size=120), w=RNG.uniform(0.5, 2, 120)
)
MANY = mp.decompose_many(FRAME[["x", "z"]], n_modes=2)


@pytest.fixture(scope="module", params=["pandas", "parquet", "sorted parquet", "csv"])
def lazy(request, tmp_path_factory):
    folder, frame = tmp_path_factory.mktemp("records"), dd.from_pandas(FRAME, 4)
    if request.param == "pandas":
        return frame
    if request.param == "csv":  # every file's index starts at 0
        return dd.read_csv(frame.to_csv(folder / "*.csv", index=False))
    frame.to_parquet(folder)
    return dd.read_parquet(folder, calculate_divisions=request.param == "sorted parquet")


@pytest.fixture(params=["in memory", "mapped"])
def other(request, lazy):
    if request.param == "in memory":
        return lambda name: FRAME[name].to_numpy()
    return lambda name: lazy.map_partitions(lambda part: part[name])


def test_fits(lazy, other):
    found = mp.decompose(lazy.x, lazy.y, weights=other("w"))
    assert_close(found.sigma, mp.decompose(FRAME.x, FRAME.y, weights=FRAME.w).sigma)
    assert_close(
        mp.cca(lazy[["u", "v"]], other("w")).sigma, mp.cca(FRAME[["u", "v"]], FRAME.w).sigma
    )


def test_parts_of_a_lazy_result(lazy, other):
    scores = MANY.transform({"x": lazy.x, "z": other("z")})
    expected = MANY.transform(FRAME).values
    assert_close(scores.compute(), expected)
    assert_close(scores.tail(3), expected[-3:])
    assert_close(scores.partitions[[3, 1]].compute(), expected[np.r_[90:120, 30:60]])
    if lazy.known_divisions:
        assert_close(scores.loc[70:99].compute(), expected[70:100])


def test_a_lazy_result_joins_its_frame(lazy):
    scores = MANY.transform({"x": lazy.x, "z": FRAME.z.to_numpy()})
    joined = lazy.assign(score=scores[1]).compute()
    assert_close(joined.score, MANY.transform(joined).sel(mode=1))


def test_a_lazy_result_joins_parquet_files_whose_index_repeats(tmp_path):
    for i in range(4):
        FRAME[30 * i : 30 * (i + 1)].to_parquet(tmp_path / f"{i}.parquet", index=False)
    lazy = dd.read_parquet(tmp_path)
    for z in FRAME.z.to_numpy(), lazy.map_partitions(lambda part: part.z):
        joined = lazy.assign(score=MANY.transform({"x": lazy.x, "z": z})[1])
        for frame in joined, joined[["x", "score"]]:
            assert_close(frame.compute().score, MANY.transform(FRAME).sel(mode=1))
