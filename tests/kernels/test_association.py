"""The softmax of a product that is never formed, against SciPy on the whole product."""

import numpy as np
import pytest
from scipy import special, stats

from modalprob.sums.table import Table
from modalprob_kernels import association
from tests.support import assert_close


@pytest.fixture(autouse=True)
def _small_pieces(monkeypatch):
    monkeypatch.setattr(association, "_TILE", 1)
    monkeypatch.setattr(association, "_BATCH", 500)
    monkeypatch.setattr("modalprob_kernels.threads.GRAIN", 1)


def factors(k, spread=1):
    rng = np.random.default_rng(k)
    return spread * rng.normal(size=(70, k)), rng.normal(size=(37, k))


@pytest.mark.parametrize(("k", "spread", "threads"), [(1, 1, 1), (2, 500, 2), (5, 1, 3)])
def test_the_likelihood_and_its_gradients(k, spread, threads):
    left, right = factors(k, spread)
    counts = np.random.default_rng(0).poisson(0.3, (70, 37)) * (np.arange(70) % 9 > 0)[:, None]
    found = association.log_likelihood(left, right, Table.from_dense(counts / 2).csr, threads)
    logs = special.log_softmax(left @ right.T, axis=1)
    excess = (counts - counts.sum(axis=1, keepdims=True) * np.exp(logs)) / 2
    expected = np.sum(counts * logs) / 2, excess @ right, excess.T @ left
    for ours, theirs in zip(found, expected, strict=True):
        assert_close(ours / spread, theirs / spread, atol=1e-10)


@pytest.mark.parametrize(("dtype", "error"), [(np.float64, 1e-13), (np.float32, 1e-5)])
def test_expectations(dtype, error):
    left, right = factors(4, 3)
    logs, means = association.expectations(
        *(v.astype(dtype) for v in (left, right, right)), threads=2
    )
    assert_close(logs, special.logsumexp(left @ right.T, axis=1), atol=error)
    assert_close(means, special.softmax(left @ right.T, axis=1) @ right, atol=error)


def test_expectations_under_a_further_product():
    (left, right), (first, second) = factors(2), factors(3)
    _, means = association.expectations(left, right, right, first, second, threads=2)
    assert_close(means, special.softmax(left @ right.T, axis=1) * (first @ second.T) @ right)


def test_drawn_columns_invert_the_distribution():
    (left, right), sizes = factors(3), np.arange(70) % 5
    uniforms = stats.uniform.rvs(size=sizes.sum(), random_state=0)
    found = association.draw_columns(left, right, np.append(0, sizes.cumsum()), uniforms, 2)
    cumulative = special.softmax(left @ right.T, axis=1).cumsum(axis=1).repeat(sizes, axis=0)
    assert found.tolist() == np.sum(cumulative <= uniforms[:, None], axis=1).tolist()
