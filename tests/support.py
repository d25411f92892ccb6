"""Reference data, and slow obvious versions of what the library computes."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

import modalprob as mp

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
BUNDLED_TABLES = [
    "caith",
    "children",
    "hair_eye",
    "housetasks",
    "mental_health",
    "occupational_status",
]
SOLVERS = ["direct", "krylov", "ace"]

allow_degenerate = pytest.mark.filterwarnings("ignore::modalprob.DegenerateModesWarning")
allow_empty_labels = pytest.mark.filterwarnings("ignore:The table is empty at")


def shared(path):
    if not (SHARED / path).exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs ../shared/{path}")
    return SHARED / path


def reference(file, case):
    bundled = ROOT / f"tests/reference/{file}.json"
    cases = json.loads(bundled.read_text())["cases"] if bundled.exists() else {}
    if case not in cases:
        cases = json.loads(shared(f"reference/{file}.json").read_text())["cases"]
    return cases[case]


def public_table(name):
    if name in BUNDLED_TABLES:
        return getattr(mp.datasets, name)()
    return pd.read_csv(shared(f"data/tables/{name}.csv"), index_col=0)


def assert_close(actual, expected, atol=1e-10, rtol=0.0):
    actual, expected = np.asarray(actual, float), np.asarray(expected, float)
    assert expected.ndim == 0 or actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, atol=atol, rtol=rtol)


def plain_cdm(table, regularize=(0, 0)):
    p = np.asarray(table, float)
    p = p[p.any(axis=1)][:, p.any(axis=0)] / p.sum()
    px, py = p.sum(axis=1), p.sum(axis=0)
    qx, qy = px + regularize[0] * px.mean(), py + regularize[1] * py.mean()
    return (p - np.outer(px, py)) / np.sqrt(np.outer(qx, qy))


def plain_sigma(table, regularize=(0, 0)):
    return np.linalg.svd(plain_cdm(table, regularize), compute_uv=False)[:-1]


def table_with_spectrum(sigma, shape, seed=0):
    """A table of probabilities with exactly these σ, all others being zero."""
    rng = np.random.default_rng(seed)
    waves = [
        np.sqrt(2) * np.cos(np.outer(np.arange(n) + 0.5, np.arange(1, len(sigma) + 1)) * np.pi / n)
        for n in shape
    ]
    table = (1 + (waves[0] * sigma) @ waves[1].T) / np.prod(shape)
    assert table.min() >= 0
    return table[rng.permutation(shape[0])][:, rng.permutation(shape[1])]


def sparse_records(n=20_000, shape=(400, 300), n_groups=6, seed=0):
    rng = np.random.default_rng(seed)
    x, y = (rng.choice(k, n, p=(w := 1 / (np.arange(k) + 20)) / w.sum()) for k in shape)
    loyal = rng.random(n) < 0.3 + 0.4 * (x % n_groups) / n_groups
    return x, np.where(loyal, np.minimum(y - y % n_groups + x % n_groups, shape[1] - 1), y)


def assert_is_decomposition(modes, table, atol):
    """The defining identities of plain modes."""
    p = np.asarray(table, float) / np.asarray(table, float).sum()
    px, py = p.sum(axis=1), p.sum(axis=0)
    sigma, f, g = modes.sigma.values, modes.f.values, modes.g.values
    assert (np.diff(sigma) <= 0).all()
    assert 0 <= sigma[-1] <= sigma[0] <= 1
    for marginal, features in ((px, f), (py, g)):
        assert_close(marginal @ features, 0)
        assert_close(features.T * marginal @ features, np.eye(len(sigma)))
        assert_close(features[marginal == 0], 0, atol=0)
    assert_close(f.T @ p @ g, np.diag(sigma))
    for joint, marginal, own, other in ((p, px, f, g), (p.T, py, g, f)):
        seen = marginal > 0
        misfit = (joint @ other)[seen] / marginal[seen, None] - sigma * own[seen]
        assert_close(np.sqrt(marginal[seen] @ misfit**2), 0, atol=atol)


@st.composite
def tables(draw, most=7):
    shape = draw(st.tuples(st.integers(2, most), st.integers(2, most)))
    cells = st.one_of(st.just(0), st.integers(0, 40))
    return draw(
        arrays(np.int64, shape, elements=cells, fill=st.nothing()).filter(
            lambda t: min(t.any(axis=0).sum(), t.any(axis=1).sum()) >= 2
        )
    )


def run_python(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def order_of(gap, start):
    """The power of t at which gap(t) vanishes, from halving t."""
    return np.log2(np.linalg.norm(gap(start)) / np.linalg.norm(gap(start / 2)))


def weakened(table, t):
    """P_t = PxPy + t (P − PxPy), with the labels and total of a DataArray."""
    x, y = table.dims
    independent = table.sum(y) * table.sum(x) / table.sum()
    return independent + t * (table - independent)


def information_of(p):
    p = np.asarray(p, float) / np.asarray(p).sum()
    return stats.entropy(p.ravel(), np.outer(p.sum(axis=1), p.sum(axis=0)).ravel())


def assert_described(result):
    """Arrays say what they are, and no name hides behind an attribute of xarray's."""
    for array in result.values() if isinstance(result, xr.Dataset) else [result]:
        assert {"long_name", "units"} <= set(array.attrs), array.name
        for name in (array.name, *array.dims):
            assert not hasattr(xr.Dataset, name), name
            assert not hasattr(xr.DataArray, name), name


def gaussian_samples(n, p, q, seed=0):
    """Correlated samples from a distribution that depends on p and q alone."""
    fixed, rng = np.random.default_rng([p, q]), np.random.default_rng(seed)
    common = rng.standard_normal((n, 3)) * [1, 0.6, 0.3]
    x, y = (
        common @ fixed.standard_normal((3, size))
        + rng.standard_normal((n, size)) * fixed.uniform(1, 3, size)
        + fixed.normal(0, 5, size)
        for size in (p, q)
    )
    return x, y
