"""A request that is past max_dense_bytes is refused with its size, before it takes the memory."""

import re
import tracemalloc
from functools import cache, partial

import dask.array
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import sparse

import modalprob as mp
from modalprob import gaussian, learn, local, uncertainty

pytestmark = pytest.mark.filterwarnings("ignore::modalprob.ModalprobWarning")

LIMIT = 4_000_000
HUGE = 10**12
CAITH = mp.datasets.caith()


def noise(*shape):
    return np.random.default_rng(shape).random(shape)


def codes(n, *shape):
    return (n * noise(*shape)).astype(int)


def pairs(n):
    x = np.arange(4 * n) % n
    return x, np.random.default_rng(0).permutation(x)


def joint(n):
    return mp.count(*pairs(n))


@cache
def fit(n=5, n_modes=2):
    return mp.decompose(joint(n), n_modes=n_modes, solver="direct")


@cache
def cca(width=3):
    return mp.cca(*noise(2, 200, width))


def raw_ids(n_rows, n_columns):
    rows, columns = codes(20, 2, 500)
    cells = rows * n_rows // 20, columns * n_columns // 20
    return sparse.coo_array((np.ones(500), cells), (n_rows, n_columns))


def view(*shape):
    return np.broadcast_to(np.arange(shape[-1]), shape)


def recommender():
    return learn.Recommender(n_modes=60).fit(*pairs(100))


def common():
    return local.common_information(local.scale_dependence(joint(50), 1e-4))


class Cosines:
    def __init__(self, n):
        self.n = n

    def fit(self, values, weights):
        return self

    def evaluate(self, values):
        return np.cos(np.outer(values, np.arange(1, self.n + 1)))


def curves(n_records, n_functions):
    return partial(mp.decompose, *noise(2, n_records), x_basis=Cosines(n_functions), n_modes=1)


# Each makes its inputs, and returns the call that is too large.
REQUESTS = {
    "sparse table": lambda: partial(mp.decompose, raw_ids(10**9, 10**9), n_modes=2),
    "sparse columns": lambda: partial(mp.Joint.from_table, raw_ids(20, 10**9).tocsr()),
    "sparse users": lambda: partial(learn.Recommender().fit, raw_ids(10**9, 20)),
    "sparse profiles": lambda: partial(fit().project, x=raw_ids(10**9, 5)),
    "many profiles": lambda: partial(fit(100, 60).project, x=raw_ids(50_000, 100)),
    "sparse DTM": lambda: partial(mp.Joint.from_dtm, sparse.eye_array(600)),
    "broadcast table": lambda: partial(mp.decompose, view(10**6, 10**6)),
    "broadcast records": lambda: partial(mp.count, view(HUGE, 4), view(HUGE, 4)),
    "broadcast samples": lambda: partial(mp.cca, view(HUGE, 4), view(HUGE, 4)),
    "Dask table": lambda: partial(mp.decompose, xr.DataArray(dask.array.ones((3000, 3000)))),
    "partitions": lambda: partial(
        mp.decompose, *(xr.DataArray(v).chunk() for v in pairs(9)), partitions=HUGE
    ),
    "direct solver": lambda: partial(mp.decompose, joint(1000), solver="direct"),
    "modes": lambda: partial(mp.decompose, joint(3000), n_modes=1000),
    "counts": lambda: joint(3000).counts,
    "wide basis": lambda: curves(30, 5000),
    "long basis": lambda: curves(20_000, 100),
    "basis at new values": lambda: partial(curves(200, 40)().transform, x=noise(50_000)),
    "side information": lambda: partial(
        mp.decompose, *pairs(9), x_basis=mp.bases.SideInformation(noise(9, 3000))
    ),
    "wide frame": lambda: partial(mp.decompose_many, pd.DataFrame(codes(3, 30, 200))),
    "wide covariance": lambda: partial(gaussian.covariance, *noise(2, 5, 3000)),
    "map": lambda: partial(mp.dependence, *noise(2, 100), permutations=HUGE),
    "posterior": lambda: partial(mp.posterior, CAITH, draws=HUGE),
    "bootstrap": lambda: partial(mp.bootstrap, CAITH, draws=HUGE),
    "rank test": lambda: partial(mp.rank_test, CAITH, draws=HUGE),
    "rank test's table": lambda: partial(mp.rank_test, joint(600)),
    "noise floor": lambda: partial(uncertainty.noise_floor, CAITH, permutations=HUGE),
    "sample size": lambda: partial(uncertainty.sample_size, CAITH, delta=0.1, draws=HUGE),
    "folds": lambda: partial(uncertainty.cross_validate, CAITH, n_folds=HUGE),
    "Mehler's modes": lambda: partial(gaussian.mehler, 0.5, n_modes=HUGE),
    "Mehler's values": lambda: partial(gaussian.mehler, 0.5, values=range(HUGE)),
    "Gaussian samples": lambda: partial(gaussian.common_information(cca()).simulate, HUGE),
    "Gaussian epsilon": lambda: partial(gaussian.bottleneck, cca(50), epsilon=noise(20_000)),
    "Gaussian beta": lambda: partial(gaussian.bottleneck_curve, cca(50), beta=range(1, 20_000)),
    "Gaussian task": lambda: partial(gaussian.unknown_task, noise(3, 3000), cca()),
    "components": lambda: partial(gaussian.pca, noise(50, 9000), noise_variance=1),
    "beta": lambda: partial(local.bottleneck_curve, CAITH, beta=range(1, 3000)),
    "scaled table": lambda: partial(local.scale_dependence, joint(600), 0.5),
    "groups": lambda: partial(local.attributes(fit()).simulate, *np.array([2**32, 2**32])),
    "signs": lambda: partial(local.attributes(fit(100, 60)).simulate, 50_000, 1),
    "statistics": lambda: partial(local.attributes(fit(100, 60)).statistics, x=codes(9, 20_000, 1)),
    "common variable": lambda: partial(common().posterior, x=codes(9, 10_000, 1)),
    "wide softmax": lambda: partial(local.softmax, noise(10, 3000), np.arange(10) % 2),
    "many classes": lambda: partial(local.h_score, noise(50, 100), raw_ids(50, 20_000)),
    "typical labels": lambda: partial(learn.cluster, fit(), "x", 2, n_typical=HUGE),
    "long lists": lambda: partial(recommender().recommend, n=HUGE),
    "many lists": lambda: partial(recommender().recommend, codes(100, 20_000), n=1),
    "encoded records": lambda: partial(
        learn.ModalEncoder(30).fit(codes(40, 999, 4), codes(40, 999)).transform, codes(40, 9000, 4)
    ),
    "encoder's folds": lambda: partial(
        learn.ModalEncoder(cv=HUGE).fit_transform, codes(3, 3000, 1), np.arange(3000) % 3
    ),
    "plot of a table": lambda: partial(fit(500).plot.table, max_size=HUGE),
    "association model": lambda: partial(mp.models.association, joint(1000)),
    "mixture model": lambda: partial(mp.models.gaussian_mixture, noise(50, 2), n_classes=HUGE),
}


@pytest.mark.parametrize("name", REQUESTS)
def test_an_oversized_request_is_refused_before_it_is_made(name):
    if name.endswith("model"):
        pytest.importorskip("pymc")
    call = REQUESTS[name]()
    with mp.set_options(max_dense_bytes=LIMIT):
        with pytest.raises(ValueError, match="of memory; the limit is 4 MB") as refusal:
            call()  # this also imports and compiles, which the peak should not count
        tracemalloc.start()
        try:
            with pytest.raises(ValueError, match=re.escape(str(refusal.value))):
                call()
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert peak < LIMIT


def test_a_sparse_table_within_the_limit_keeps_its_empty_symbols():
    table = raw_ids(50_000, 40_000)
    with mp.set_options(max_dense_bytes=LIMIT):
        modes = mp.decompose(table, n_modes=2)
    assert modes.f.indexes["x"].equals(pd.RangeIndex(50_000))
    compact = mp.count(table.row, table.col, weights=table.data)  # as the refusal advises
    np.testing.assert_allclose(modes.sigma, mp.decompose(compact, n_modes=2).sigma)


def test_no_limit_admits_more_symbols_than_codes_can_tell_apart():
    with mp.set_options(max_dense_bytes=1e30), pytest.raises(ValueError, match="2,147,483,647"):
        mp.decompose(raw_ids(20, HUGE))


@pytest.mark.parametrize(
    "call",
    [
        mp.bootstrap,
        mp.rank_test,
        partial(uncertainty.noise_floor, permutations=2),
    ],
)
def test_more_records_than_can_be_drawn_are_refused(call):
    with pytest.raises(ValueError, match=r"records can be drawn at random, but there are 1e\+30"):
        call(CAITH / 7, n=1e30)
