import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.linalg import block_diag
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import svds

import modalprob as mp
from modalprob.solvers import blocks, signs
from modalprob.solvers.operators import TableOperator
from modalprob.sums.cdm import Cdm
from modalprob.sums.table import Table
from tests.support import (
    SOLVERS,
    allow_degenerate,
    allow_empty_labels,
    assert_close,
    assert_is_decomposition,
    plain_sigma,
    sparse_records,
    table_with_spectrum,
)

pytestmark = allow_degenerate
SHAPE = (260, 210)
DECAY = 0.6 ** np.arange(20)


def noisy(shape, seed=0):
    return np.random.default_rng(seed).poisson(3, shape)


def with_empty_symbols():
    table = mp.count(*sparse_records()).counts().values
    table[[0, 17, -1]] = table[:, [0, 5, -1]] = 0
    return table


HARD_TABLES = {
    "sparse": lambda: mp.count(*sparse_records()).counts().values,
    "wide": lambda: mp.count(*sparse_records(shape=(150, 500))).counts().values,
    "flat spectrum": lambda: noisy(SHAPE),
    "empty labels": with_empty_symbols,
    "independent": lambda: np.outer(np.arange(1, 261), np.arange(1, 211)),
    "uniform": lambda: np.ones((256, 256)),
    "rank 3": lambda: table_with_spectrum([0.2, 0.1, 0.05], SHAPE),
    "ties": lambda: table_with_spectrum([0.1, 0.05, 0.05, 0.05, *(0.02 * DECAY)], SHAPE),
    "tie wider than a block": lambda: table_with_spectrum([0.02] * 11 + [*(0.019 * DECAY)], SHAPE),
    "near-tie wider than a block": lambda: table_with_spectrum(
        [*(0.02 - 1e-9 * np.arange(11)), *(0.019 * DECAY)], SHAPE
    ),
    "all tied": lambda: np.eye(220) * 100 + 1,
    "3 groups": lambda: block_diag(*(noisy((90, 70), seed) for seed in range(3))),
    "11 groups": lambda: block_diag(*(noisy((25, 20), seed) for seed in range(11))),
    "40 groups": lambda: block_diag(*(noisy((7, 6), seed) for seed in range(40))),
    "identity": lambda: np.eye(200),
    "weak": lambda: table_with_spectrum(1e-3 * DECAY, SHAPE),
    "very weak": lambda: table_with_spectrum(1e-7 * DECAY, SHAPE),
    "strong and very weak": lambda: table_with_spectrum([0.4, *(1e-5 * DECAY)], SHAPE),
    "huge cells": lambda: noisy((60, 50)) * 1e300,
    "tiny cells": lambda: noisy((60, 50)) * 1e-300,
    "masses over 12 orders": lambda: noisy(SHAPE) * np.logspace(-12, 0, SHAPE[1]),
}


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("n_modes", [1, 14])
@pytest.mark.parametrize("name", HARD_TABLES)
@allow_empty_labels
def test_solvers_agree_with_lapack(name, n_modes, solver):
    table = HARD_TABLES[name]()
    modes = mp.decompose(table, n_modes=n_modes, solver=solver)
    expected = plain_sigma(table)
    assert (modes.solver, modes.converged) == (solver, True)
    assert_close(modes.sigma, expected[:n_modes], atol=1e-6 * expected[0] + 1e-13)
    assert_close(modes.total_inertia, np.sum(expected**2), atol=1e-25, rtol=1e-7)
    assert_is_decomposition(modes, table, atol=modes.residual + 1e-13)
    assert modes.residual <= 1e-5 * expected[0] + 1e-13


@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize("solver", ["krylov", "ace"])
@pytest.mark.parametrize("regularize", [(0, 0), (2, 0.5)])
@pytest.mark.parametrize("shape", [(400, 300), (150, 500)])
def test_features_and_signs_do_not_depend_on_the_solver(solver, regularize, shape):
    joint = mp.count(*sparse_records(shape=shape))
    direct, other = (
        mp.decompose(joint, n_modes=5, regularize=regularize, solver=s, tol=1e-10)
        for s in ("direct", solver)
    )
    assert_close(other.sigma, plain_sigma(joint.counts(), regularize)[:5])
    assert_close(other.f, direct.f, atol=1e-6)
    assert_close(other.g, direct.g, atol=1e-6)


@pytest.mark.parametrize("n_symbols", [2, 3, 8, 9, 10, 17, 18, 91, 92, 100])
def test_krylov_at_every_fit_of_block_to_alphabet(n_symbols):
    table = noisy((120, n_symbols))
    for n_modes in {1, min(3, n_symbols - 1), n_symbols - 1}:
        modes = mp.decompose(table, n_modes=n_modes, solver="krylov")
        assert_close(modes.sigma, plain_sigma(table)[:n_modes], atol=1e-7)


def test_a_large_sparse_table_agrees_with_arpack():
    joint = mp.count(*sparse_records(500_000, (60_000, 20_000)), min_count=2)
    counts = joint.to_sparse()
    scales = [sparse.diags_array(counts.sum(axis=axis) ** -0.5) for axis in (1, 0)]
    expected = svds(scales[0] @ counts @ scales[1], 13, rng=0, return_singular_vectors=False)
    with mp.set_options(max_dense_bytes=2e7):
        modes = mp.decompose(joint, n_modes=12)
    assert modes.solver == "krylov"
    assert_close(modes.sigma, np.sort(expected)[-2::-1], atol=1e-7)


def test_every_unconnected_group_of_a_large_table_is_found():
    joint = mp.count(*sparse_records(500_000, (60_000, 20_000)))
    counts = joint.to_sparse()
    n_groups, _ = connected_components(sparse.block_array([[None, counts], [counts.T, None]]))
    assert n_groups > 9  # more than a block is wide
    sigma = mp.decompose(joint, n_modes=n_groups + 1).sigma
    assert np.sum(sigma > 1 - 1e-8) == n_groups - 1


@pytest.mark.parametrize("solver", SOLVERS)
def test_ties_are_flagged_even_past_the_last_mode_kept(solver):
    for n_modes, expected in ((1, [0]), (2, [0, 1]), (5, [0, 1, 1, 1, 0])):
        modes = mp.decompose(HARD_TABLES["ties"](), n_modes=n_modes, solver=solver)
        assert modes.tied.values.tolist() == expected
    assert "tied" in repr(modes)


def test_ace_history_rises_to_the_hgr_correlation():
    table = HARD_TABLES["sparse"]()
    history = mp.decompose(table, n_modes=4, solver="ace").history
    assert len(history) > 3
    assert (history.diff("sweep") > 0).all()
    assert_close(history[-1], plain_sigma(table)[:4].sum(), atol=1e-8)
    assert mp.decompose(table, n_modes=4).history is None


@pytest.mark.parametrize("solver", ["krylov", "ace"])
@pytest.mark.parametrize("max_iter", [1, 4])
def test_running_out_of_steps_warns_and_is_recorded(solver, max_iter):
    table = noisy(SHAPE)
    with pytest.warns(mp.ConvergenceWarning, match="not converged.*max_iter"):
        modes = mp.decompose(table, n_modes=12, solver=solver, max_iter=max_iter)
    assert not modes.converged
    assert modes.residual > 1e-3
    assert "NOT CONVERGED" in repr(modes)
    assert_is_decomposition(modes, table, atol=modes.residual + 1e-13)


def test_auto_and_the_default_number_of_modes():
    small, large = mp.decompose(noisy((300, 100))), mp.decompose(noisy((700, 400)))
    assert (small.solver, small.n_modes) == ("direct", 99)
    assert (large.solver, large.n_modes) == ("krylov", 16)


def test_sizes_past_the_limit_are_refused():
    table = sparse.eye_array(100_000)
    with pytest.raises(ValueError, match="400 GB.*solver='krylov'"):
        mp.decompose(table, solver="direct")
    with pytest.raises(ValueError, match="80 GB.*fewer modes"):
        mp.decompose(table, n_modes=50_000)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("reach", [8, 14])
def test_features_are_right_in_the_far_tails_of_a_density(solver, reach):
    x, y = np.linspace(-reach, reach, 200), np.linspace(-reach, reach, 230)
    density = np.exp(-(x[:, None] ** 2 - 1.2 * x[:, None] * y + y**2) / 1.28)
    modes = mp.decompose(density, n_modes=2, solver=solver)
    for features, grid in ((modes.f.values, x), (modes.g.values, y)):
        hermite = np.column_stack([grid, (grid**2 - 1) / np.sqrt(2)])
        assert_close(np.abs(features), np.abs(hermite), atol=1e-3, rtol=1e-3)


def test_a_loose_tolerance_takes_a_flat_spectrum_for_no_tie():
    table = noisy((700, 600))
    loose, strict = (mp.decompose(table, n_modes=40, tol=tol) for tol in (3e-3, 1e-5))
    assert loose.n_iter < strict.n_iter


@pytest.mark.parametrize("tol", [1e-2, 1e-3])
def test_a_loose_tolerance_still_finds_every_copy(tol):
    table = block_diag(*(noisy((25, 20), seed) for seed in range(13)))
    modes = mp.decompose(table, n_modes=14, solver="krylov", tol=tol)
    assert_close(modes.sigma[:12], 1, atol=tol)


@pytest.mark.usefixtures("kernels")
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("width", [1, 8, 11])
def test_products_neither_change_nor_share_their_block(order, width):
    operator = TableOperator(Cdm(Table.from_dense(noisy((30, 30)).astype(float))))
    dense = operator.to_dense()
    for product, matrix, dtype in [
        (operator.forward, dense, float),
        (operator.backward, dense.T, float),
        (operator.round_trip, dense.T @ dense, np.float32),
    ]:
        block = np.random.default_rng(0).normal(size=(30, width)).astype(dtype, order=order)
        block.flags.writeable = False
        result = product(block)
        assert result.flags.writeable
        assert not np.shares_memory(result, block)
        assert_close(result, matrix @ block, **({} if dtype is float else {"atol": 1e-5}))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("width", "n_kept"), [(1, 1), (9, 9), (9, 4)])
def test_combining_in_place_over_tiles_and_threads(monkeypatch, order, width, n_kept):
    monkeypatch.setattr(blocks, "_TILE_BYTES", 1)
    rng = np.random.default_rng(0)
    block = np.asarray(rng.normal(size=(100_003, width)), order=order)
    coefficients = rng.normal(size=(width, n_kept))
    expected = block @ coefficients
    with mp.set_options(threads=2):
        assert_close(blocks.combine(block, coefficients), expected)
    assert_close(block[:, :n_kept], expected)


def test_signs_follow_the_largest_entry_of_long_vectors():
    vectors = np.random.default_rng(0).normal(size=(3 * signs._RUN + 5, 9))
    vectors[[-1, 0, signs._RUN], [0, 1, 2]] = -9, 9, -9
    expected = np.sign(vectors[np.abs(vectors).argmax(axis=0), range(9)])
    assert_close(signs.canonical_signs([vectors], [pd.RangeIndex(len(vectors))]), expected)
