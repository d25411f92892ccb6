"""Ranking a column that has too many labels for a table."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import modalprob as mp
from tests.support import assert_close, plain_sigma

N, N_LABELS = 1500, 400
LABELS = {"x": "categorical"}


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    x, z = rng.integers(N_LABELS, size=N), rng.integers(3, size=N)
    y = rng.standard_normal(N_LABELS)[x] + z + rng.standard_normal(N)
    return pd.DataFrame({"x": x, "y": np.digitize(y, [0, 1, 2]), "z": z, "w": rng.random(N)})


def test_sigma_and_information_are_those_of_the_table(frame):
    found = mp.dependence(frame[["x"]], frame.y, weights=frame.w, bases=LABELS).squeeze()
    p = pd.crosstab(frame.x, frame.y, frame.w, aggfunc="sum", normalize=True).to_numpy()
    assert_close(found.sigma, plain_sigma(p)[:3])
    ratios = p / np.outer(p.sum(axis=1), p.sum(axis=0))
    assert_close(found.information, p[p > 0] @ np.log(ratios[p > 0]))
    assert found.score > 0.1


def test_controls_and_a_line_give_the_partial_correlation_of_a_regression(frame):
    options = {"given": frame.z.astype(str), "bases": LABELS, "y_basis": "linear"}
    found = mp.dependence(frame[["x"]], frame.y, **options).squeeze()
    with_x, without = (
        np.linalg.lstsq(design := pd.get_dummies(frame[names].astype(str), dtype=float), frame.y)[0]
        @ design.T.to_numpy()
        for names in (["x", "z"], ["z"])
    )
    left = np.var(frame.y - with_x) / np.var(frame.y - without)
    assert_close(found.sigma[0], np.sqrt(1 - left))
    assert found.sigma[1:].isnull().all()


@pytest.mark.parametrize("case_weight", [1, 0.1, 10])
def test_the_floor_is_that_of_the_noise(frame, case_weight):
    is_case = np.random.default_rng(0).random((100, N)) < 0.1
    weights = np.where(is_case, case_weight, 1.0)
    cells = 2 * pd.factorize(frame.x)[0] + is_case
    size = 2 * frame.x.nunique()
    null = [
        plain_sigma(np.bincount(c, w, size).reshape(-1, 2))[0]
        for c, w in zip(cells, weights, strict=True)
    ]
    found = mp.dependence(frame[["x"]], is_case[0], weights=weights[0], bases=LABELS)
    assert found.noise_floor.item() == pytest.approx(np.quantile(null, 0.9), rel=0.04)


def test_an_identifier_scores_nothing(frame):
    with pytest.warns(mp.DataWarning, match="'id' .* If it is an identifier, leave it out"):
        found = mp.dependence({"id": frame.index.astype(str).to_numpy()}, frame.y)
    assert_close([found.sigma[0, 0], found.score[0]], [1, 0])


def test_a_label_and_a_level_of_one_record_earn_no_score(frame):
    data = frame[["x"]].assign(y=frame.z)
    data.loc[0] = N_LABELS, 3
    with pytest.warns(mp.DataWarning, match="is dominated by a few records"):
        linked = mp.dependence(
            data.assign(y=[9, *frame.y[1:]]), "y", y_basis="categorical", bases=LABELS
        )
    assert 0.1 < linked.score.item() < 0.6
    assert mp.dependence(data, "y", y_basis="categorical", bases=LABELS).score.item() < 0.02


def test_permutations_groups_and_dask(frame):
    data = xr.Dataset.from_dataframe(frame[["x", "y"]])
    options = {"bases": LABELS, "permutations": 19}
    tested = mp.dependence(data, "y", **options)
    assert tested.p_value == tested.field_p_value == 0.05
    xr.testing.assert_allclose(mp.dependence(data.chunk(), "y", **options).compute(), tested)
    # A label's own effect cannot be told from that of a group that it equals.
    assert mp.dependence(data, "y", groups=data.x, **options).score == 0
