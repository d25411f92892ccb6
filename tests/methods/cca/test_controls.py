"""A CCA's controls see only the samples that count, and stay sparse."""

import tracemalloc

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import modalprob as mp
from tests.support import assert_close

rng = np.random.default_rng(0)
DATA = pd.DataFrame(rng.standard_normal((200, 5)), columns=list("abcdz"))
DATA[["a", "c"]] += np.sin(2 * DATA[["z"]].values) + DATA[["b"]].values
DATA = DATA.assign(site=rng.choice(list("pqr"), 200), w=rng.uniform(1, 2, 200))
# Samples that would move the knots, add a label, and swamp the sums if they counted.
STRAYS = DATA[:120].assign(z=50 * DATA.z, site="other", b=9e36)


def fit_of(frame, weights=None):
    given = frame[["z", "site"]]
    return mp.cca(frame[["a", "b"]], frame[["c", "d"]], given=given, weights=weights)


@pytest.mark.parametrize("hold", [pd.DataFrame, lambda frame: dd.from_pandas(frame, 3)])
def test_samples_with_gaps_or_without_weight_shape_nothing(hold):
    gaps = hold(pd.concat([STRAYS.assign(d=np.nan), DATA], ignore_index=True))
    assert_close(fit_of(gaps).sigma, fit_of(DATA).sigma)
    weightless = hold(pd.concat([STRAYS.assign(w=0.0), DATA], ignore_index=True))
    found = fit_of(weightless, weightless.w)
    assert found.n_samples == len(DATA)
    assert_close(found.sigma, fit_of(DATA, DATA.w).sigma)


def test_a_lazy_field_with_gaps_places_its_knots_as_in_memory():
    both = pd.concat([STRAYS.assign(a=np.nan), DATA], ignore_index=True)
    coords = {"z": ("time", both.z.values)}
    x, y = (xr.DataArray(both[list(v)].values, coords, ["time", v]) for v in ("ab", "cd"))
    expected = mp.cca(DATA[["a", "b"]], DATA[["c", "d"]], given=DATA.z)
    assert_close(mp.cca(x.chunk(time=100), y, given="z").sigma, expected.sigma)


def test_a_feature_that_only_weightless_samples_have_is_left_out():
    x, weights = DATA[["a", "b"]], 1.0 * (DATA.index >= 50)
    found = mp.cca(x.assign(b=x.b[:50]), DATA.c, weights=weights)
    assert_close(found.sigma, [DATA.a[50:].corr(DATA.c[50:])])


def test_many_labels_take_less_memory_than_their_indicators():
    n, n_labels = 20_000, 200
    site = pd.Categorical(np.arange(n) % n_labels)
    frame = pd.DataFrame(np.random.default_rng(1).standard_normal((n, 4))).add(site.codes, axis=0)
    tracemalloc.start()
    fit = mp.cca(frame[[0, 1]], frame[[2, 3]], given=site)
    mp.cca(frame[[0, 1]], frame[[2, 3]], given=site, ridge="cv")
    fit.transform(x=frame[[0, 1]], given=site)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * n * n_labels
    within = frame - frame.groupby(site.codes).transform("mean")
    assert_close(fit.sigma, mp.cca(within[[0, 1]], within[[2, 3]]).sigma, atol=1e-8)


@pytest.mark.parametrize("hold", [pd.DataFrame, lambda frame: dd.from_pandas(frame, 2)])
def test_a_feature_that_the_controls_add_up_to_is_named(hold):
    frame = hold(DATA.assign(total=DATA.a + DATA.d))
    with pytest.warns(mp.DataWarning, match="'total' is determined by 'a', 'd'"):
        mp.cca(frame[["b", "total"]], frame[["c"]], given=frame[["a", "d"]])


def test_stray_text_in_a_dataset_is_shown():
    x = DATA[["a"]].to_xarray().astype(str)
    x.a[7] = "n/a"
    with pytest.raises(TypeError, match=r"'a'.*'n/a'"):
        mp.cca(x, DATA[["c"]].to_xarray(), dim="index")
