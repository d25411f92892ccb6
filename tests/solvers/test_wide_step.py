"""Fits from tiles are those of LAPACK, for every kind of table."""

import dask.array as da
import numpy as np
import pytest

import modalprob as mp
from modalprob.solvers import krylov
from modalprob.sums import products
from modalprob.sums.table import Table
from tests.support import allow_degenerate, assert_close, sparse_records, table_with_spectrum

pytestmark = allow_degenerate
RECORDS = sparse_records()
COUNTS = mp.count(*RECORDS).counts().values
ROWS = np.arange(len(COUNTS))
TABLES = {
    "bytes": (COUNTS.clip(0, 255), {}),
    "a count of 256": (np.where(COUNTS.max() == COUNTS, 256, COUNTS.clip(0, 255)), {}),
    "a count of 65,536": (np.where(COUNTS.max() == COUNTS, 65_536, COUNTS * 100), {}),
    "tiny weights": (np.sqrt(COUNTS) * 1e-120, {}),
    "transposed": (COUNTS.T, {"regularize": (2, 0.5)}),
    "batches": (COUNTS, {"batch": ROWS % 3}),
    "transposed batches": (COUNTS[:100], {"batch": ROWS[:100] % 3}),
    "controls": (COUNTS, {"given": np.sin(ROWS), "given_basis": "linear"}),
}


@pytest.mark.filterwarnings("ignore:The table is empty")
@pytest.mark.parametrize("name", TABLES)
def test_tiles_give_the_modes_of_lapack(name, wide_step):
    table, options = TABLES[name]
    modes = mp.decompose(table, n_modes=20, solver="krylov", tol=1e-6, **options)
    exact = mp.decompose(table, n_modes=20, solver="direct", **options)
    assert len(wide_step) == 1
    assert_close(modes.sigma, exact.sigma)
    assert_close(modes.f, exact.f, atol=1e-2)
    assert_close(modes.g, exact.g, atol=1e-2)


def test_partitions_are_cut_where_they_are(wide_step):
    lazy = (da.from_array(labels, len(labels) // 3) for labels in RECORDS)
    modes = mp.decompose(*lazy, n_modes=20, partitions=3, solver="krylov")
    assert len(wide_step) == 3
    assert_close(modes.sigma, mp.decompose(*RECORDS, n_modes=20, solver="direct").sigma, atol=1e-9)


@pytest.mark.usefixtures("wide_step")
def test_threads_change_only_the_rounding():
    modes = mp.decompose(COUNTS, n_modes=20, solver="krylov")
    with mp.set_options(threads=1):
        assert_close(mp.decompose(COUNTS, n_modes=20, solver="krylov").sigma, modes.sigma)


@pytest.mark.usefixtures("wide_step")
def test_more_copies_than_a_wide_block_holds_are_found():
    table = np.kron(np.eye(21), np.random.default_rng(0).poisson(3, (15, 12)))
    assert_close(mp.decompose(table, n_modes=22, solver="krylov").sigma[:20], 1)


def test_weak_modes_beside_a_strong_one_need_no_search_in_float64(monkeypatch):
    precisions, search = [], krylov._search
    monkeypatch.setattr(
        krylov, "_search", lambda *given: precisions.append(given[2].dtype) or search(*given)
    )
    sigma = np.append(0.3, np.linspace(0.008, 0.006, 25))
    modes = mp.decompose(table_with_spectrum(sigma, (260, 210)), n_modes=10, solver="krylov")
    assert modes.converged
    assert precisions == [np.float32]


@pytest.mark.parametrize(
    ("shape", "n_cells", "n_modes", "expected"),
    [
        ((50_000, 20_000), 80_000_000, 50, True),
        ((200_000, 50_000), 11_000_000, 64, True),
        ((200_000, 50_000), 11_000_000, 16, False),
        ((5_000, 2_000), 500_000, 100, False),
        ((10**7, 10**6), 10**8, 100, False),  # a row has under one cell in a tile
        ((10**7, 200), 3 * 10**7, 50, False),
    ],
)
def test_the_choice_of_step(shape, n_cells, n_modes, expected, monkeypatch):
    monkeypatch.setattr("modalprob_kernels.simd.has_long_vectors", lambda: True)
    assert products.tiles_pay(shape, n_cells, n_modes) == expected


def test_well_filled_counts_are_cut_for_any_number_of_modes(monkeypatch):
    monkeypatch.setattr(products, "_FEWEST_CELLS", 100)
    for values, width in (np.ones((60, 50)), 16), (np.full((60, 50), 0.5), 8):
        scaled = products.ScaledTable(Table.from_dense(values), (np.ones(60), np.ones(50)))
        assert scaled.prepare(1) == width
