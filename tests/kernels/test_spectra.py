import numpy as np
import pytest

from modalprob_kernels.spectra import eigenvalues
from tests.support import assert_close


@pytest.mark.parametrize("size", [1, 2, 3, 10, 40])
@pytest.mark.parametrize("kind", ["random", "low rank", "diagonal", "tied", "zero", "blocks"])
def test_eigenvalues_are_lapacks(size, kind):
    rng = np.random.default_rng(size)
    for _ in range(20):
        a = rng.standard_normal((size, size))
        same_block = np.equal.outer(*[np.arange(size) // 3] * 2)
        matrix = {
            "random": a @ a.T / size,
            "low rank": a[:, :1] @ a[:, :1].T,
            "diagonal": np.diag(a[0] ** 2),
            "tied": np.eye(size) - 1 / size,
            "zero": 0 * a,
            "blocks": (a @ a.T / size) * same_block,
        }[kind]
        values = np.full(size + 1, np.nan)
        eigenvalues(np.pad(np.tril(matrix), (0, 2)), size, values, np.empty(size))
        assert_close(values[:size], np.linalg.eigvalsh(matrix)[::-1], atol=1e-12)
