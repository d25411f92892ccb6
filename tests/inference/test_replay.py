"""Every draw is the fit of a resample, whatever the kind of fit and wherever its records are."""

from itertools import combinations_with_replacement

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr

import modalprob as mp
from modalprob.methods.result import fit_of
from tests.methods.fits import CCAS, DATA, KINDS, N, allow_doubts, cca_of, fields_of, strengths
from tests.support import assert_close, assert_described

pytestmark = allow_doubts

# A draw takes two of three groups, so there are only six resamples.
RESAMPLES = [
    1.5 * np.bincount(pair, minlength=3) for pair in combinations_with_replacement(range(3), 2)
]
TOOLS = mp.bootstrap, mp.rank_test, mp.uncertainty.cross_validate


@pytest.fixture
def _no_rotation(monkeypatch):
    monkeypatch.setattr("modalprob.inference.labelling._TIE_ERRORS", 0)


def assert_draws_are(fits, draws, features):
    """Match each draw to one of the fits by its strengths, and compare their features."""
    expected = np.array([strengths(fit) for fit in fits])
    found = strengths(draws).values[0]
    which = np.abs(found[:, None] - expected).sum(axis=2).argmin(axis=1)
    assert set(which) == set(range(len(fits)))
    assert_close(found, expected[which], atol=1e-8)
    for name, of_fit in features.items():
        for drawn, fit in zip(draws[name][0], np.array(fits, object)[which], strict=True):
            wanted = of_fit(fit, drawn)
            assert_close(drawn * np.sign(np.sum(drawn.values * wanted, axis=0)), wanted, atol=1e-6)


def values_of(name):
    """Return a function for a fit's features at the labels, or the points, of a draw."""

    def of_fit(fit, drawn):
        labels = drawn.get_index(drawn.dims[0])
        if name in "fg":
            if labels.dtype.kind == "f":
                return fit.transform(**{"xy"["fg".index(name)]: labels.values}).values
            return getattr(fit, name).values
        side = fit_of(fit).side(name[2:])
        return side.formula.apply(labels.values) if side.curves else side.features

    return of_fit


@pytest.mark.usefixtures("_no_rotation")
@pytest.mark.parametrize("by_refitting", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_draws_of_labels_and_curves(kind, by_refitting, monkeypatch):
    if by_refitting:
        monkeypatch.setattr("modalprob.inference.modal._MOST_DENSE_COLUMNS", 0)
    groups = np.arange(N) % 3
    fit = KINDS[kind](DATA, weights=DATA.survey)
    draws = mp.bootstrap(fit, groups=groups, draws=60, debias=False)
    fits = [KINDS[kind](DATA, weights=DATA.survey * (t[groups] + 1e-13)) for t in RESAMPLES]
    names = set(draws) - {"sigma", "inertia", "information"}
    assert_draws_are(fits, draws, {name: values_of(name) for name in names})
    assert_described(draws)
    assert draws.attrs["design"] == "weights, groups"


@pytest.mark.usefixtures("_no_rotation")
@pytest.mark.parametrize("by_rows", [False, True])
@pytest.mark.parametrize("kind", CCAS)
def test_draws_of_fields(kind, by_rows, monkeypatch):
    if by_rows:
        monkeypatch.setattr("modalprob.inference.products._MOST_PACKED", 0)
    fit, groups = cca_of(kind), np.arange(CCAS[kind][0]) % 3
    draws = mp.bootstrap(fit, groups=groups, draws=60, debias=False)
    fits = [mp.CCA(fit_of(fit).refit(times[groups])) for times in RESAMPLES]
    names = "f", "g", "x_patterns", "y_patterns"
    assert_draws_are(fits, draws, {n: lambda fit, _, n=n: getattr(fit, n).values for n in names})
    assert_described(draws)


def test_correlations_are_corrected_as_fishers_z_unless_they_reach_one():
    x, y = fields_of("plain")
    fit = mp.cca(x, y.assign(copy=x[0]), n_modes=2)
    plain, corrected = (mp.bootstrap(fit, draws=50, debias=d).sigma[0] for d in (False, True))
    z, estimate = np.arctanh(plain[:, 1]), np.arctanh(fit.sigma[1])
    assert_close(corrected[:, 1], np.tanh(z - 2 * (z.mean() - estimate)))
    assert_close(corrected[:, 0], 1, atol=1e-7)


@pytest.mark.parametrize("kind", KINDS)
def test_a_loaded_fit_needs_its_data_and_then_gives_the_same(kind, tmp_path):
    fit = KINDS[kind](DATA)
    fit.save(tmp_path / "fit.nc")
    loaded = mp.load(tmp_path / "fit.nc")
    for tool in TOOLS:
        with pytest.raises(ValueError, match="Pass them as data="):
            tool(loaded, groups=DATA.school)
        found = tool(loaded, groups="school", strata="region", data=DATA)
        xr.testing.assert_allclose(found, tool(fit, groups=DATA.school, strata=DATA.region))
    for weights in None, "survey":
        with pytest.raises(ValueError, match="not the data of this fit"):
            mp.bootstrap(loaded, groups="school", weights=weights, data=DATA[:500])


def test_records_are_not_taken_for_a_table():
    fit = KINDS["table"](DATA)
    expected = mp.rank_test(fit, block=5)
    for data in [DATA.a, DATA.b], pl.from_pandas(DATA).lazy():
        xr.testing.assert_identical(mp.rank_test(fit, data=data, block=5), expected)
    with pytest.raises(ValueError, match="The fit names 'b'"):
        mp.rank_test(fit, data=DATA.drop(columns="b"))
    with pytest.raises(ValueError, match="groups= names 'schol'"):
        mp.rank_test(fit, data=DATA, groups="schol")


@pytest.mark.parametrize("kind", CCAS)
def test_the_same_for_fields(kind, tmp_path):
    fit, (x, y) = cca_of(kind), fields_of(kind)
    given = [CCAS[kind][3]["given"]] if fit.given else []
    fit.save(tmp_path / "fit.nc")
    loaded = mp.load(tmp_path / "fit.nc")
    for tool in TOOLS:
        with pytest.raises(ValueError, match="Pass them as data="):
            tool(loaded)
        xr.testing.assert_allclose(tool(loaded, data=(x, y, *given), block=2), tool(fit, block=2))
    with pytest.raises(ValueError, match="features of the fit, in their order"):
        mp.bootstrap(loaded, data=(x.iloc[:, ::-1], y, *given))


def test_a_weighted_fit_asks_for_its_weights_again(tmp_path):
    x, y = fields_of("plain")
    for fit, data in [
        (KINDS["splines"](DATA, weights=DATA.survey), DATA),
        (mp.cca(x, y, weights=DATA.survey), (x, y)),
    ]:
        fit.save(tmp_path / "fit.nc")
        loaded = mp.load(tmp_path / "fit.nc")
        with pytest.raises(ValueError, match="pass weights= too"):
            mp.rank_test(loaded, data=data)
        xr.testing.assert_allclose(
            mp.rank_test(loaded, data=data, weights=DATA.survey), mp.rank_test(fit)
        )
        with pytest.raises(ValueError, match="made with other weights"):
            mp.rank_test(fit, weights=DATA.survey**2)


class TestDask:
    frame = dd.from_pandas(DATA, npartitions=7)

    @pytest.mark.parametrize(
        "kind", ["table", "splines", "side information", "supplementary", "mixed controls"]
    )
    def test_groups_that_span_partitions_give_the_draws_of_memory(self, kind):
        fit = KINDS[kind](DATA)
        options = {"groups": "school", "strata": "region", "weights": "survey"}
        for tool in mp.bootstrap, mp.rank_test:
            found, expected = (tool(fit, data=data, **options) for data in (self.frame, DATA))
            xr.testing.assert_allclose(found, expected, atol=1e-7)

    @pytest.mark.parametrize("block", [None, 5])
    def test_records_and_blocks_are_pooled_with_the_same_spread(self, block, monkeypatch):
        monkeypatch.setattr("modalprob.inference.chunked.MOST_UNITS", 0)
        x, y = (
            xr.DataArray(field.values, dims=["time", d])
            for field, d in zip(fields_of("plain"), "pq", strict=True)
        )
        lazy = x.chunk(time=100), y.chunk(time=100)
        fit = mp.cca(*lazy, n_modes=2)
        found, expected = (mp.bootstrap(fit, data=data, block=block) for data in (lazy, (x, y)))
        assert_close(found.sigma.std("draw"), expected.sigma.std("draw"), rtol=0.2)
        assert mp.rank_test(fit, data=lazy, block=block).n_significant == 2

    def test_small_strata_keep_their_records_apart(self):
        frame, fit = dd.from_pandas(DATA.assign(pair=np.arange(N) % 300), 7), KINDS["table"](DATA)
        found = mp.independence_test(fit, data=frame, strata="pair")
        xr.testing.assert_allclose(found, mp.independence_test(fit, strata=np.arange(N) % 300))

    def test_blocks_must_fit_the_chunks_and_the_series(self):
        fit, timed = KINDS["table"](DATA), DATA.set_index(pd.date_range("2001", periods=N))
        assert mp.rank_test(fit, data=dd.from_pandas(timed, chunksize=298), block=20).n_significant
        for data, block, message in [
            (dd.from_pandas(timed, chunksize=10), 20, "10 steps long on average"),
            (dd.from_pandas(timed, chunksize=200), 200, "at most 150"),
            (dd.from_pandas(timed.sample(frac=1, random_state=0), 2, sort=False), 9, "Sort them"),
        ]:
            with pytest.raises(ValueError, match=message):
                mp.rank_test(fit, data=data, block=block)

    def test_what_needs_all_records_is_refused_with_their_size(self):
        with pytest.raises(ValueError, match=r"600 records.*compute"):
            mp.uncertainty.cross_validate(KINDS["splines"](DATA), data=self.frame)
        x, y = (
            xr.DataArray(f.values, dims=["time", d]).chunk(time=100)
            for f, d in zip(fields_of("plain"), "pq", strict=True)
        )
        with pytest.raises(ValueError, match=r"600 records.*compute"):
            mp.cca(x, y, ridge="cv")
