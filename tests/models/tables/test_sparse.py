"""The sparse form of the association model, and the approximation label by label."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from scipy import sparse, special

import modalprob as mp
from tests.models.parts import allow_any_tail
from tests.models.posteriors import SHORT
from tests.models.support import QUICK, elpd, log_likelihood, some_point, values_at
from tests.support import assert_close, shared


def simulate(n_x, n_y, phi, n, seed=0):
    """A table with uneven margins, and its true scores of x."""
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(n_x, len(phi))), rng.normal(size=(n_y, len(phi)))
    sizes = 3 + rng.multinomial(n, special.softmax(rng.normal(size=n_x)))
    chances = special.softmax(x * phi @ y.T + rng.normal(0, 0.7, n_y), axis=1)
    return rng.multinomial(sizes, chances), x


@pytest.mark.parametrize("mode", [QUICK, pytest.param("NUMBA", marks=pytest.mark.sampling)])
@pytest.mark.filterwarnings("ignore:.*is faster on contiguous")  # object mode would be an error
def test_the_op_has_the_value_and_gradient_of_the_dense_graph(caith, mode):
    part = mp.models.association(caith, form="sparse")
    model, point, v = part.model, some_point(part), part.variables
    logs = pytensor.tensor.special.log_softmax(v["raw_x"] @ v["raw_y"].T + v["intercept"], axis=1)
    graphs = model.replace_rvs_by_values([v["observed"], (caith.values * logs).sum()])
    ours, dense = (
        pytensor.function(model.value_vars, [g, *pytensor.grad(2 * g, model.value_vars)], mode=m)(
            **point
        )
        for g, m in zip(graphs, (mode, QUICK), strict=True)
    )
    for found, expected in zip(ours, dense, strict=True):
        assert_close(found, expected, atol=1e-7)
    pm.set_data({"association_columns": np.full(20, 5, "int32")}, model)
    with pytest.raises(ValueError, match="must hold positions"):
        log_likelihood(part, point)


@pytest.mark.parametrize("form", ["sparse", "shrinkage"])
def test_intervals_cover_the_truth_and_a_weak_mode_is_recovered(form):
    table, truth = simulate(400, 200, [0.8, 0.2], 150_000)
    part = mp.models.association(table, form=form)
    idata = part.approximate(draws=200)
    assert "rotation" in idata.attrs["leave_out"]
    draws, px = idata.posterior["association_x_scores"].values[0], table.sum(axis=1) / table.sum()
    truth -= px @ truth
    truth = truth @ np.linalg.inv(np.linalg.cholesky(truth.T * px @ truth)).T
    left, _, right = np.linalg.svd(truth.T * px @ draws.mean(axis=0))
    (lower, upper), truth = np.quantile(draws, [0.05, 0.95], axis=0), truth @ left @ right
    assert_close(np.mean((lower < truth) & (truth < upper), axis=0), [0.9, 0.9], atol=0.05)
    closed = mp.decompose(table, n_modes=2).f.values
    found, local = (np.corrcoef(truth[:, 1], v[:, 1])[0, 1] ** 2 for v in (draws.mean(0), closed))
    assert found > 0.7 > 0.3 > local

    # The free variables give the logits that were drawn.
    draw = idata.posterior.isel(chain=0, draw=0)
    point = {v.name: draw[v.name].values for v in part.model.free_RVs}
    point["association_scale_log__"] = np.log(point.pop("association_scale"))
    for key in "raw_x", "raw_y", "intercept":
        assert_close(values_at(part, point)[key], draw[f"association_{key}"], atol=1e-8)
    assert part.check(idata, replicates=40).p_value > 0.05


def test_a_mode_that_is_noise_warns_and_one_that_is_missing_fails_the_check():
    table, _ = simulate(300, 200, [0.6, 0.4], 60_000)
    with pytest.warns(mp.ConvergenceWarning, match="mode 3 is lost in the noise"):
        mp.models.association(table, n_modes=3, form="sparse").approximate(draws=10)
    part = mp.models.association(table, n_modes=1, form="sparse")
    assert "fails on dispersion" in part.check(part.approximate(draws=50)).verdict


@pytest.mark.parametrize(("form", "by_nuts"), [("sparse", 1.129), ("shrinkage", 1.109)])
def test_thin_rows_and_even_margins_bias_neither_phi_nor_the_check(form, by_nuts):
    """The references are means of two chains of 300 draws, whose sd is 0.036."""
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(300, 1)), rng.normal(size=(200, 1))
    chances = special.softmax(0.8 * x @ y.T, axis=1)
    part = mp.models.association(rng.multinomial(15, chances), n_modes=1, form=form)
    idata = part.approximate(draws=200)
    assert_close(idata.posterior["association_phi"].mean(), by_nuts, atol=0.036)
    assert part.check(idata).p_value > 0.05
    part.set_data(rng.multinomial(5, chances))
    with pytest.warns(mp.ConvergenceWarning, match="records for each effective parameter"):
        part.approximate(draws=2)


@allow_any_tail
def test_thousands_of_labels_are_sparse_by_default_and_never_dense():
    table, _ = simulate(2100, 60, [0.8], 30_000)
    rows, columns = np.nonzero(table)
    records = pd.DataFrame({"a": rows, "b": columns}).loc[
        lambda d: d.index.repeat(table[rows, columns])
    ]
    with mp.set_options(max_dense_bytes=8 * table.size - 1):
        part = mp.models.association(sparse.csr_array(table), n_modes=1)
        first = part.approximate(draws=5).posterior["association_x_scores"]
    assert isinstance(part, mp.models.SparseAssociationPart)
    shuffled = records.sample(frac=1, random_state=0)
    part = mp.models.association(shuffled.a, shuffled.b, n_modes=1)
    assert_close(part.approximate(draws=5).posterior["association_x_scores"], first, atol=1e-3)

    with pytest.warns(mp.DataWarning, match="too few"):  # most labels now have no records
        part.set_data(shuffled.a[:300], shuffled.b[:300])
    with pytest.warns(mp.ConvergenceWarning):
        idata = part.approximate(draws=100)
    with pytest.warns(mp.ConvergenceWarning):
        _, freedom, scores = elpd(part.loo(idata))
    chances = part.predict(idata, shuffled.a[:300], average=True).values[
        np.arange(300), shuffled.b[:300]
    ]
    assert_close(scores.sum() + freedom, np.log(chances).sum(), atol=1e-6)


@pytest.mark.sampling  # for its time
def test_on_real_ratings_it_settles_and_beats_the_closed_form_on_held_out_records():
    ratings = pd.read_csv(shared("data/movielens/ratings.csv.gz"))
    test = ratings[::50]
    train = ratings.drop(test.index)
    test = test[test.movieId.isin(train.movieId)]
    part = mp.models.association(train.movieId, train.userId, n_modes=3)
    with pytest.warns(mp.ConvergenceWarning, match="records for each"):  # most films are rare
        idata = part.approximate(draws=30)
    chances = part.predict(idata, test.movieId, average=True)
    users = chances.indexes["userId"].get_indexer(test.userId)
    modes = mp.decompose(train.movieId, train.userId, n_modes=3, regularize=1)
    lift = (
        1 + (modes.f.sel(movieId=test.movieId.to_numpy()) * modes.sigma).values @ modes.g.values.T
    )
    local = lift.clip(0.1) * modes.py.values
    scores = [
        np.log(p[np.arange(len(users)), users] / p.sum(axis=1)).mean()
        for p in (chances.values, local)
    ]
    assert scores[0] > scores[1] + 0.1


@pytest.mark.sampling
@pytest.mark.filterwarnings("ignore:The chains of")
def test_compiled_nuts_agrees_on_the_scores():
    part = mp.models.association(simulate(40, 30, [0.6], 4000)[0], n_modes=1, form="sparse")
    exact, found = (part.canonical(d).x_scores for d in (part.sample(**SHORT), part.approximate()))
    spread = exact.std(("chain", "draw"))
    assert (
        abs(found.mean(("chain", "draw")) - exact.mean(("chain", "draw"))) < 0.35 * spread
    ).all()
    assert_close((found.std(("chain", "draw")) / spread).median(), 1, atol=0.1)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (sparse.eye_array(50_000), {}, "up to 2,000,000,000 cells"),
        (np.ones((5, 5)), {"form": "sparse", "diagonal": "free"}, "cannot be combined"),
        (sparse.eye_array(2001), {"per_record": True}, "Only form='sparse' takes more"),
    ],
)
def test_refusals(table, options, message):
    with pytest.raises(ValueError, match=message):
        mp.models.association(table, **options)
