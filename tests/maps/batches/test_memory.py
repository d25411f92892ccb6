"""A map stays within max_dense_bytes, or is refused before it is made."""

import tracemalloc

import numpy as np
import pytest
import xarray as xr

import modalprob as mp

LIMIT = 2_000_000
# xarray's own objects, which are no arrays.
OVERHEAD = 200_000


def noise(**sizes):
    return xr.DataArray(np.random.default_rng(0).random(tuple(sizes.values())), dims=list(sizes))


def variables(n, **sizes):
    return noise(name=n, **sizes).assign_coords(name=range(n)).to_dataset("name")


# Each makes the arguments of a call whose memory grows about as `k`.
CALLS = {
    "result": lambda k: ((noise(t=30, i=100), noise(t=30, j=10 * k)), {}),
    "series": lambda k: ((noise(t=2000 * k), noise(t=2000 * k)), {}),
    "weights": lambda k: ((noise(t=1000 * k), noise(t=1000 * k)), {"weights": noise(t=1000 * k)}),
    "orders": lambda k: ((noise(t=1000), noise(t=1000)), {"permutations": 15 * k}),
    "null": lambda k: ((noise(i=20, t=10), noise(t=10)), {"permutations": 1000 * k}),
    "broadcast": lambda k: ((noise(i=20, t=200), noise(t=200, s=3 * k)), {"dim": ["t", "s"]}),
    "stack": lambda k: ((variables(4, i=20 * k, t=100),), {"dim": "t"}),
    "mirror": lambda k: ((variables(8, i=15 * k, t=4),), {"dim": "t", "permutations": 1}),
    "codes": lambda k: ((noise(i=80 * k, t=100) > 0.5, noise(t=100)), {}),
    "splines": lambda k: ((noise(t=500 * k), noise(t=500 * k)), {"bases": "spline"}),
    "controls": lambda k: (
        (noise(i=2, t=200 * k), noise(t=200 * k)),
        {"given": noise(t=200 * k) ** 0.5 % 0.1, "permutations": 3},
    ),
    "ranking": lambda k: ((variables(4, i=150 * k, t=4), noise(t=4)), {"n_modes": 5}),
}


def peak_of(args, options):
    """Return the peak of memory under the limit, and the refusal if there is one."""
    tracemalloc.start()
    try:
        with mp.set_options(max_dense_bytes=LIMIT):
            mp.dependence(*args, **options)
    except ValueError as error:
        return tracemalloc.get_traced_memory()[1], str(error)
    else:
        return tracemalloc.get_traced_memory()[1], None
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("make", CALLS.values(), ids=CALLS)
def test_the_peak_is_within_the_limit_until_the_call_is_refused(make):
    args, options = make(12)
    mp.dependence(*args, **options)  # which compiles, if the call is large enough for kernels
    args, options = make(1)
    expected = mp.dependence(*args, **options)
    with mp.set_options(max_dense_bytes=LIMIT / 4):
        xr.testing.assert_identical(mp.dependence(*args, **options), expected)
    refusals = []
    for k in (5, 12, 60):
        peak, refusal = peak_of(*make(k))
        assert peak < LIMIT + OVERHEAD
        refusals.append(refusal)
    assert refusals[0] is None
    assert "MB of memory; the limit is 2 MB" in refusals[-1]


@pytest.mark.parametrize("lags", [range(10**15), range(0, -(10**30), -7)])
def test_a_huge_range_of_lags_is_refused_before_it_is_stored(lags):
    with pytest.raises(ValueError, match="lags= has .* only 50 steps"):
        mp.dependence(noise(t=50), noise(t=50), lags=lags)


def test_the_limit_counts_lags_and_levels():
    field, labels = noise(i=500, t=50), np.arange(3000) % 250
    with mp.set_options(max_dense_bytes=LIMIT):
        mp.dependence(field, field[0], lags=range(4))
        with pytest.raises(ValueError, match="fewer cells, lags"):
            mp.dependence(field, field[0], lags=range(-40, 40))
        with pytest.raises(ValueError, match="fewer labels"):
            mp.dependence(labels, labels)


def test_a_lazy_map_may_be_larger_than_the_limit():
    x, y = noise(t=20, i=200), noise(t=20, j=200)
    with mp.set_options(max_dense_bytes=10**6):
        lazy = mp.dependence(x.chunk(i=25), y).compute()
    assert lazy.nbytes > 10**6
    xr.testing.assert_identical(lazy, mp.dependence(x, y))
