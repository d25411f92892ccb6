import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

import modalprob as mp
from tests.support import (
    SOLVERS,
    allow_degenerate,
    allow_empty_labels,
    assert_close,
    assert_is_decomposition,
    plain_sigma,
    tables,
)

pytestmark = [allow_degenerate, allow_empty_labels]
solvers = st.sampled_from(SOLVERS)
penalties = st.sampled_from([(0, 0), (1, 1), (0.1, 3)])


def fit(table, **options):
    return mp.decompose(table, totals="keep", **options)


def distinct(modes):
    """The modes whose features are fixed by the table: untied, and with a sign for the pair."""
    gaps = -np.diff(modes.sigma.values, prepend=2, append=0)
    return np.minimum(gaps[:-1], gaps[1:]) > 1e-4


@given(tables(), solvers)
def test_the_identities(table, solver):
    modes = fit(table, solver=solver)
    p = table / table.sum()
    assert_is_decomposition(modes, table, atol=1e-10)
    assert_close(modes.px * modes.py * (1 + xr.dot(modes.sigma * modes.f, modes.g)), p)
    product = np.outer(modes.px, modes.py)
    assert_close(modes.total_inertia, np.sum(p[p > 0] ** 2 / product[p > 0]) - 1)
    assert_close(modes.total_inertia, np.sum(modes.sigma**2))


@given(tables())
def test_each_unconnected_group_but_one_gives_a_sigma_of_one(table):
    table = table[table.any(axis=1)]
    n_groups, _ = connected_components(table @ table.T)
    assert np.sum(fit(table).sigma > 1 - 1e-10) == n_groups - 1


@given(tables(), st.integers(0, 1000))
def test_no_other_features_correlate_more(table, seed):
    modes, p = fit(table), table / table.sum()
    rng = np.random.default_rng(seed)
    k = rng.integers(1, modes.n_modes + 1)
    rivals = []
    for marginal in (modes.px.values, modes.py.values):
        h = rng.normal(size=(len(marginal), k))
        h -= marginal @ h
        rivals.append(h @ np.linalg.inv(np.linalg.cholesky(h.T * marginal @ h)).T)
    best = np.linalg.norm(rivals[0].T @ p @ rivals[1], "nuc")
    assert best <= modes.hgr_correlation(n_modes=k) + 1e-8
    assert_close(modes.hgr_correlation(n_modes=k), plain_sigma(table)[:k].sum())


@given(tables(), solvers, penalties, st.integers(0, 1000), st.sampled_from([1e-30, 0.3, 1e30]))
def test_order_and_scale_change_nothing(table, solver, regularize, seed, scale):
    frame = pd.DataFrame(table).add_prefix("c")
    shuffled = frame.sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed)
    modes = fit(frame, regularize=regularize)
    other = fit(shuffled * scale, solver=solver, regularize=regularize)
    assert_close(other.sigma, modes.sigma)
    sure = distinct(modes)
    assert_close(other.f.sel(x=modes.f.x)[:, sure], modes.f[:, sure], atol=1e-8)
    assert_close(other.g.sel(y=modes.g.y)[:, sure], modes.g[:, sure], atol=1e-8)


@given(tables(), solvers, penalties)
def test_transposing_swaps_f_and_g(table, solver, regularize):
    frame = pd.DataFrame(table).add_prefix("c")
    modes = fit(frame, regularize=regularize)
    other = fit(frame.T, solver=solver, regularize=regularize[::-1])
    assert_close(other.sigma, modes.sigma)
    sure = distinct(modes)
    assert_close(other.g[:, sure], modes.f[:, sure], atol=1e-8)
    assert_close(other.f[:, sure], modes.g[:, sure], atol=1e-8)


@pytest.mark.parametrize("solver", SOLVERS)
def test_labels_break_a_tie_of_signs(solver):
    frame = pd.DataFrame([[3, 1], [1, 3]], ["b", "a"], ["u", "v"])
    for table in (frame, frame[::-1], frame.iloc[:, ::-1]):
        assert_close(fit(table, solver=solver).f.sel(x="a"), [1])


@given(tables(), penalties)
def test_what_the_modes_mean_under_regularisation(table, regularize):
    modes, p = fit(table, regularize=regularize), table / table.sum()
    sigma, f, g = modes.sigma.values, modes.f.values, modes.g.values
    assert_close(sigma, plain_sigma(table, regularize))
    assert (sigma <= plain_sigma(table) + 1e-12).all()
    assert_close(f.T @ (p - np.outer(modes.px, modes.py)) @ g, np.diag(sigma))
    for marginal, features, r in zip((modes.px, modes.py), (f, g), regularize, strict=True):
        q = marginal.values + r * marginal.values[marginal > 0].mean()
        assert_close(q @ features, 0)
        assert_close(features.T * q @ features, np.eye(len(sigma)))
    assert_close(modes.reconstruct(), p)
    assert_close(modes.total_inertia, np.sum(sigma**2))
    assert_close(modes.contributions("x").sum("x"), 1)
    assert_close(modes.project(x=table, scaling="principal"), f * sigma)
    assert_close(modes.project(y=table, scaling="principal"), g * sigma)


@pytest.mark.filterwarnings("ignore::modalprob.ApproximationWarning")
@given(tables(), penalties, st.integers(0, 6))
def test_a_cut_joint_keeps_both_marginals(table, regularize, k):
    modes = fit(table, regularize=regularize)
    cut = modes.reconstruct(n_modes=min(k, modes.n_modes))
    assert_close(cut.sum("y"), modes.px)
    assert_close(cut.sum("x"), modes.py)
