"""``tol="sampling"`` finishes the real modes, and the other σ to within their sampling error."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import modalprob as mp
from modalprob.solvers.noise import SamplingNoise
from tests.support import allow_degenerate, assert_close

pytestmark = allow_degenerate
N_REAL = 4


def cells():
    rng = np.random.default_rng(0)
    rates = rng.lognormal(-1, 0.7, 700) * rng.lognormal(0, 0.4, (N_REAL + 1, 700))
    return rng.poisson(rates[rng.integers(N_REAL + 1, size=1100)])


COUNTS = cells()
RECORDS = [np.repeat(codes, COUNTS.ravel()) for codes in np.indices(COUNTS.shape).reshape(2, -1)]
ROWS, ERROR = np.arange(len(COUNTS)), COUNTS.sum() ** -0.5
FITS = {
    "table": ([COUNTS], {}),
    "transposed": ([COUNTS.T], {}),
    "penalty": ([COUNTS], {"regularize": 1}),
    "strong penalty": ([COUNTS], {"regularize": 5}),
    "weights": ([np.log1p(COUNTS)], {}),
    "batches": ([COUNTS], {"batch": ROWS % 3}),
    "controls": ([COUNTS], {"given": np.sin(ROWS)}),
    "known marginals": ([COUNTS], {"py": COUNTS.sum(axis=0) + 1.0}),
    "partitions": ([da.from_array(codes, 200_000) for codes in RECORDS], {"partitions": 2}),
}


@pytest.fixture(scope="module")
def rough():
    return mp.decompose(COUNTS, n_modes=10, tol="sampling")


@pytest.mark.parametrize("name", FITS)
def test_real_modes_are_exact_and_the_rest_are_marked(name):
    data, options = FITS[name]
    modes, fine = (mp.decompose(*data, n_modes=10, tol=t, **options) for t in ("sampling", 1e-5))
    assert modes.converged
    assert modes.n_iter < 0.75 * fine.n_iter
    assert modes.rough.values.tolist() == [False] * N_REAL + [True] * (10 - N_REAL)
    assert not fine.rough.any()
    assert_close(modes.sigma, fine.sigma, atol=ERROR / 2)
    assert_close(modes.g[:, :N_REAL], fine.g[:, :N_REAL], atol=1e-3)


@pytest.mark.parametrize("shape", [(700, 700), (4000, 200), (200, 4000)])
@pytest.mark.parametrize("unevenness", [0, 1, 3])
def test_the_edge_of_the_noise_is_the_norm_of_a_random_matrix(shape, unevenness):
    rng = np.random.default_rng(0)
    x, y = (rng.random(size) ** unevenness for size in shape)
    noise = rng.standard_normal(shape) * np.sqrt(np.outer(x, y) / 1000)
    edge = SamplingNoise(np.sum(noise**2), [x, y], 1000).edge
    assert edge == pytest.approx(np.linalg.norm(noise, 2), rel=0.03)


@pytest.mark.parametrize("regularize", [0, 1, 5, 50])
def test_independent_counts_stay_rough_under_any_penalty(regularize):
    expected = np.outer(COUNTS.sum(axis=1), COUNTS.sum(axis=0)) / COUNTS.sum()
    counts = np.random.default_rng(0).poisson(expected)
    modes, fine = (
        mp.decompose(counts, n_modes=10, tol=tol, regularize=regularize)
        for tol in ("sampling", 1e-5)
    )
    assert modes.n_iter < 0.75 * fine.n_iter
    assert modes.rough[1:].all()  # the first may converge while the rest are sought


def test_the_ace_solver_is_as_near():
    modes = mp.decompose(COUNTS, n_modes=6, tol="sampling", solver="ace")
    assert modes.rough.sum() == 6 - N_REAL
    assert_close(
        modes.sigma, mp.decompose(COUNTS, n_modes=6, solver="direct").sigma, atol=ERROR / 2
    )


def test_equally_strong_real_modes_are_not_taken_for_noise():
    rates = 1 + 400 * (np.arange(3000)[:, None] % 120 == np.arange(120))
    modes = mp.decompose(np.random.default_rng(0).poisson(rates), n_modes=5, tol="sampling")
    assert modes.solver == "krylov"
    assert not modes.rough.any()


def test_on_real_words_only_modes_near_those_of_shuffled_words_stay_rough():
    pairs = mp.datasets.austen_pairs(window=1)
    x, y = pairs.word.values, pairs.context.values
    shuffled = np.random.default_rng(0).permutation(y)
    real, null = (
        mp.decompose(x, v, n_modes=30, regularize=1, tol="sampling") for v in (y, shuffled)
    )
    assert real.sigma[-1] > 2 * null.sigma[0]
    assert not real.rough.any()
    assert null.rough[-10:].all()


@pytest.mark.filterwarnings("ignore::modalprob.DataWarning")
def test_a_real_mode_just_above_the_narrow_noise_of_a_tall_table_is_finished():
    rng = np.random.default_rng(0)
    x, y = rng.integers(40_000, size=200_000), rng.integers(200, size=200_000)
    y = np.where(rng.random(len(x)) < 0.22, y // 2 * 2 + x % 2, y)
    modes = mp.decompose(x, y, n_modes=3, tol="sampling")
    assert 1.04 < modes.sigma[0] / modes.sigma[1] < 1.15
    assert modes.rough.values.tolist() == [False, True, True]


def test_shares_of_large_counts_are_solved_as_finely_as_the_counts():
    counts = np.random.default_rng(0).poisson(300, (900, 600))
    modes = mp.decompose(counts / counts.sum(), n_modes=5, tol="sampling")
    exact = mp.decompose(counts, n_modes=5, solver="direct")
    assert modes.rough.any()
    assert_close(modes.sigma, exact.sigma, atol=counts.sum() ** -0.5 / 2)


def test_many_variables():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(150, size=(30_000, 5))).add_prefix("q")
    frame["q1"] = frame.q1 // 2 * 2 + frame.q0 % 2
    modes, fine = (mp.decompose_many(frame, n_modes=6, tol=tol) for tol in ("sampling", 1e-5))
    assert modes.rough.values.tolist() == [False] + [True] * 5
    assert_close(5 * modes.inertia, 5 * fine.inertia, atol=len(frame) ** -0.5 / 2)


def test_exact_solvers_leave_nothing_rough(caith):
    numbers = mp.datasets.penguins().to_pandas().select_dtypes(float).dropna()
    pair = mp.cca(numbers.iloc[:, :2], numbers.iloc[:, 2:], tol="sampling")
    assert not pair.rough.any()
    xr.testing.assert_equal(mp.decompose(caith, tol="sampling").f, mp.decompose(caith).f)


def test_layers_keep_the_marks_with_their_modes():
    layers = mp.decompose(*RECORDS, by=np.arange(len(RECORDS[0])) % 2, n_modes=8, tol="sampling")
    assert layers.to_dataset()["rough"].dims == layers.sigma.dims
    assert "unfinished" in repr(layers)
    assert (layers.rough == (layers.sigma < 0.9 * layers.sigma[:, :N_REAL].min())).all()


def test_the_marks_follow_modes_that_swap_places_between_layers():
    rng = np.random.default_rng(0)
    (x, y), by = rng.integers(600, size=(2, 300_000)), np.arange(300_000) % 2
    linked = np.where(by == 0, y // 2 * 2 + x % 2, y % 300 + x // 300 * 300)
    y = np.where(rng.random(len(x)) < 0.6 - 0.2 * by, linked, y)
    layers = mp.decompose(x, y, by=by, n_modes=2, tol="sampling")
    assert layers.rough.values.tolist() == [[False, True], [True, False]]


def test_the_repr_and_a_file_say_which_are_rough(rough, tmp_path):
    assert "left these modes unfinished: 5, 6, 7" in repr(rough)
    assert rough.summary()["rough"].tolist() == rough.to_dataset()["rough"].values.tolist()
    assert rough.summary()["rough"].sum() == 10 - N_REAL
    rough.save(tmp_path / "modes.nc")
    loaded = mp.load(tmp_path / "modes.nc")
    xr.testing.assert_identical(loaded.rough, rough.rough)
    assert loaded._fit.recipe.settings.tol == "sampling"


def test_a_recommender_takes_it_and_saves_it(tmp_path):
    model = mp.learn.Recommender(n_modes=10, tol="sampling").fit(*RECORDS)
    model.save(tmp_path / "model.nc")
    assert mp.load(tmp_path / "model.nc").modes.rough.equals(model.modes.rough)
    assert model.modes.rough.any()


def test_tools_take_a_rough_fit(rough):
    scores = mp.uncertainty.cross_validate(rough, regularize=0).correlation.squeeze()
    assert ((scores > rough.sigma / 2) == ~rough.rough).all()


def test_tools_refit_finely():
    frame = pd.DataFrame(np.random.default_rng(0).integers(150, size=(6000, 4))).add_prefix("q")
    fits = [mp.decompose_many(frame, n_modes=3, tol=tol) for tol in ("sampling", 1e-5)]
    assert fits[0].rough.all()
    xr.testing.assert_allclose(*map(mp.uncertainty.cross_validate, fits))


def test_scorings_that_ran_out_of_steps_make_every_mode_rough():
    voters = mp.datasets.anes96()[["selfLR", "ClinLR", "educ", "PID"]]
    with pytest.warns(mp.ConvergenceWarning):
        assert mp.decompose_many(voters, n_modes=2, bases="ordinal", max_iter=1).rough.all()


def test_modes_that_ran_out_of_steps_are_rough_too():
    with pytest.warns(mp.ConvergenceWarning, match="tol='sampling'"):
        modes = mp.decompose(COUNTS, n_modes=10, tol="sampling", max_iter=3)
    assert modes.rough[-1]


def test_other_words_are_refused(caith):
    with pytest.raises(TypeError, match="tol must be a positive number, or 'sampling'; got 'auto'"):
        mp.decompose(caith, tol="auto")
