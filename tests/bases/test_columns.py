"""Columns may take vectors and need not sum to 1, and everything above them still works."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import modalprob as mp
from modalprob.bases.columns import Columns, Indicators
from modalprob.bases.curves import BSplines
from modalprob.inputs.records import Records
from modalprob.inputs.variables import Variable
from modalprob.labels.alphabet import Alphabet
from modalprob.methods.many.fit import ManyRecipe
from modalprob.methods.pair.restricted import BasisRecipe
from tests.support import assert_close

pytestmark = pytest.mark.filterwarnings("ignore::modalprob.ApproximationWarning")

N = 400
rng = np.random.default_rng(0)
SHARED = rng.standard_normal((N, 2))
POINTS = {name: SHARED + 0.5 * rng.standard_normal((N, 2)) for name in "xyz"}
GROUPS = np.arange(N) % 20


@dataclass(frozen=True, eq=False)
class Bumps(Columns):
    """A Gaussian kernel about some centres in the plane."""

    centres: np.ndarray

    @property
    def width(self):
        return len(self.centres)

    def rows(self, values):
        return np.exp(-np.sum((values[:, None] - self.centres) ** 2, axis=2) / 2)

    def grid(self, alphabet):
        return self.centres


BUMPS = Bumps(np.array([[-1.0, -1], [-1, 1], [1, -1], [1, 1], [0, 0]]))
EXPANDED = {name: BUMPS.rows(points) for name, points in POINTS.items()}


def records(names):
    mass = np.full(BUMPS.width, 1 / BUMPS.width)
    return Records([Variable(POINTS[n], Alphabet(n, pd.RangeIndex(5)), BUMPS, mass) for n in names])


@pytest.mark.parametrize("given", [(), ("z",)])
def test_a_kernel_gives_the_cca_of_its_columns_in_every_tool(given):
    fit = BasisRecipe(n_modes=2, given=given).fit(records(["x", "y", *given]))
    controls = {"given": EXPANDED["z"], "given_basis": "linear"} if given else {}
    modes, linear = mp.Modes(fit), mp.cca(EXPANDED["x"], EXPANDED["y"], n_modes=2, **controls)
    assert_close(modes.sigma, linear.sigma)
    assert_close(fit.sides[0].at(POINTS["x"]).mean(axis=0), 0)
    for tool, name in [(mp.bootstrap, "sigma"), (mp.uncertainty.cross_validate, "correlation")]:
        assert_close(tool(modes, groups=GROUPS)[name], tool(linear, groups=GROUPS)[name], 1e-7)


def test_kernels_among_many_variables_have_the_eigenvalues_of_their_projections():
    fit = ManyRecipe(n_modes=2, names=tuple("xyz"), supplementary=("z",)).fit(records("xyz"))
    bases = {name: np.linalg.qr(rows - rows.mean(axis=0))[0] for name, rows in EXPANDED.items()}
    scores, sizes, _ = np.linalg.svd(np.hstack([bases["x"], bases["y"]]), full_matrices=False)
    assert_close(fit.sigma, sizes[:2] ** 2 / 2)
    regressed = bases["z"] @ bases["z"].T @ scores[:, :2] * np.sqrt(N / fit.sigma)
    assert_close(abs(fit.side("z").at(POINTS["z"])), abs(regressed), 1e-8)


@pytest.mark.parametrize(
    ("columns", "values"),
    [
        (Indicators(3), np.array([2, -1, 0])),
        (BSplines("spline", np.array([0.0, 1, 2])), np.array([0.5, np.nan, 2])),
    ],
)
def test_a_missing_value_has_a_row_of_zeros(columns, values):
    rows = columns.rows(values).toarray()
    assert rows.shape == (3, columns.width)
    assert_close(rows.sum(axis=1), [1, 0, 1])
    assert not columns.rows(values[1:2]).toarray().any()
