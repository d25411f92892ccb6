import numpy as np
import pytest
from scipy import linalg, optimize
from threadpoolctl import threadpool_info, threadpool_limits

import modalprob as mp
from modalprob.methods.additive import smoothing
from tests.support import assert_close


def test_long_strides_lead_where_plain_steps_do(monkeypatch):
    houses = mp.datasets.ames().drop(columns="BsmtFin_SF_1")
    houses = houses[[*houses.columns[:40], "Sale_Price"]]
    quick = mp.ace(houses, "Sale_Price")
    monkeypatch.setattr(smoothing, "_MOST_FOR_PLAIN_STEPS", np.inf)
    plain = mp.ace(houses, "Sale_Price")
    assert quick.n_iter < 0.7 * plain.n_iter
    assert_close(quick.importance, plain.importance, atol=2e-3)
    np.testing.assert_allclose(quick.predict(houses), plain.predict(houses), rtol=1e-2)


@pytest.mark.parametrize("size", [1, 129, 300])
def test_a_triangle_is_inverted_by_halves(size):
    rows = np.random.default_rng(0).normal(size=(2 * size, size))
    factor = linalg.cholesky(rows.T @ rows, lower=True)
    with_junk = factor + np.triu(rows[:size], 1)
    assert_close(smoothing._invert_lower(with_junk, 0 * factor) @ factor, np.eye(size))


@pytest.mark.parametrize(
    ("owner", "name", "call"),
    [
        (linalg, "cho_factor", lambda air: mp.ace(air, "Temp")),
        (linalg.lapack, "dgeqrt", lambda air: mp.cca(air[["Wind"]], air[["Temp"]], ridge="cv")),
        (optimize, "minimize", lambda air: mp.local.softmax(air[["Wind"]], air["Month"])),
    ],
)
@pytest.mark.filterwarnings("ignore::modalprob.ModalprobWarning")
def test_scipy_takes_turns_with_numpy_on_one_thread(owner, name, call, monkeypatch):
    seen, original = [], getattr(owner, name)

    def spy(*args, **options):
        seen.extend(lib["num_threads"] for lib in threadpool_info() if lib["user_api"] == "blas")
        return original(*args, **options)

    monkeypatch.setattr(owner, name, spy)
    with threadpool_limits(2):
        call(mp.datasets.airquality())
    assert set(seen) == {1}
