"""Known marginals, streams and warm starts."""

import numpy as np
import pandas as pd
import pytest
from scipy import linalg

import modalprob as mp
from tests.support import (
    SOLVERS,
    allow_degenerate,
    assert_close,
    public_table,
    reference,
    sparse_records,
)


class TestProportionalFitting:
    @pytest.mark.parametrize(
        "case",
        ["caith_uniform", "mental_health_given", "occupational_status_uniform", "housetasks_given"],
    )
    def test_matches_r(self, case):
        r, joint = (
            reference("ipf", case),
            mp.Joint.from_table(public_table(case.rpartition("_")[0])),
        )
        px = joint.px.copy(data=r["row_target"])[::-1]
        fitted = joint.with_marginals(px=px, py=np.multiply(r["col_target"], 70))
        assert_close(fitted.probabilities(), r["fitted"])
        assert (fitted.weighted, fitted.n_records) == (True, joint.n_records)
        assert_close(
            fitted.sum_squared_weights, (fitted.counts() ** 2 / joint.counts()).sum(), 1e-7
        )

    @pytest.mark.parametrize(
        ("px", "py", "message"),
        [
            (
                {"a": 7, "b": 3},
                [1, 1],
                "'a' should have 0.7 .*only with 'u' of 'y', which have 0.5",
            ),
            ([1, 1], [1, 1], "leaves none for other cells"),
            ({"a": 1, "b": 3, "c": 1}, None, "gives mass to 'c'"),
            ({"a": 1}, None, "px lacks 'b'"),
            ([1, -1], None, "one distribution"),
        ],
    )
    def test_marginals_out_of_reach(self, px, py, message):
        with pytest.raises(ValueError, match=message):
            mp.count(list("abb"), list("uuv")).with_marginals(px=px, py=py)

    def test_marginals_that_are_barely_in_reach(self):
        fitted = mp.count(list("abb"), list("uuv")).with_marginals(px=[499, 501], py=[1, 1])
        assert_close(fitted.probabilities(), [[0.499, 0], [0.001, 0.5]])


class TestQuasiCdm:
    @pytest.mark.parametrize("solver", SOLVERS)
    def test_is_the_svd_among_centred_features(self, caith, solver):
        px = pd.Series([0.15, 0.3, 0.3, 0.249, 0.001], [*caith.eye.values, "green"])
        py = np.array([0.25, 0.05, 0.4, 0.25, 0.05])
        modes = mp.decompose(caith, px=px[::-1], py=py, solver=solver, n_modes=3)
        p = np.vstack([caith.values, np.zeros(5)]) / 5387
        x, y = (linalg.null_space(np.sqrt([m])) for m in (px.values, py))
        sigma = linalg.svdvals(x.T @ ((p - np.outer(px, py)) / np.sqrt(np.outer(px, py))) @ y)
        assert_close(modes.sigma, sigma[:3])
        assert_close(px.values @ modes.f.values, 0)
        assert_close(modes.f.values.T @ p @ modes.g.values, np.diag(sigma[:3]))
        assert_close(modes.total_inertia, sigma @ sigma)
        inertias = np.sum((x.T @ (p / np.sqrt(np.outer(px, py))) @ y @ y.T) ** 2, axis=0)
        assert_close(modes.summary("hair").inertia_share, inertias / inertias.sum())

    def test_the_tables_own_marginals_change_nothing(self, caith, modes):
        assert_close(mp.decompose(caith, py=modes.py).f, modes.f)

    def test_marginals_far_from_the_records(self, caith):
        with pytest.warns(mp.DegenerateModesWarning, match="above 1"):
            mp.decompose(caith, px=[1, 1, 1, 30], py=[1, 1, 1, 1, 30])
        with pytest.raises(ValueError, match="px is zero at 'blue'"):
            mp.decompose(caith, px=[0, 1, 1, 1])
        with pytest.raises(ValueError, match="50% of the mass to 'Total'"):
            mp.decompose(caith, px=dict.fromkeys(caith.eye.values, 1) | {"Total": 4})


class TestStream:
    @staticmethod
    def batches(x, y, n_batches):
        parts = np.array_split(np.random.default_rng(0).permutation(len(x)), n_batches)
        return [(x[part], y[part]) for part in parts]

    @pytest.mark.parametrize("regularize", [0, (1, 2)])
    def test_finds_the_modes_of_the_whole(self, regularize, tmp_path):
        x, y = sparse_records()
        batches = [*self.batches(x, y, 10), ([], [])]
        modes = mp.decompose_stream(lambda: iter(batches), n_modes=5, regularize=regularize)
        whole = mp.decompose(x, y, n_modes=5, regularize=regularize)
        assert_close(modes.sigma, whole.sigma, atol=1e-3)
        assert_close(modes.px, whole.px)
        assert_close(
            (modes.f * whole.f * whole._fit.sides[0].metric[:, None]).sum("x"), 1, atol=0.01
        )
        cross = np.cov(modes.transform(x=x).T, modes.transform(y=y).T, ddof=0)[:5, 5:]
        assert_close(cross, np.diag(modes.sigma))
        modes.save(tmp_path / "m.nc")
        assert repr(mp.load(tmp_path / "m.nc")) == repr(modes)
        assert np.isnan(modes.total_inertia)

    @allow_degenerate
    def test_reaches_99_percent_on_austen(self):
        pairs = mp.datasets.austen_pairs()
        codes = pd.factorize(np.concatenate([pairs.word.values, pairs.context.values]))[0]
        batches = [mp.count(*batch) for batch in self.batches(*codes.reshape(2, -1), 20)]
        best = mp.decompose(sum(batches), n_modes=8).hgr_correlation()
        assert mp.decompose_stream(batches, n_modes=8).hgr_correlation() > 0.99 * best

    def test_bad_streams(self):
        batches = self.batches(*sparse_records(), 10)
        with pytest.raises(TypeError, match="one pass only"):
            mp.decompose_stream(iter(batches), n_modes=2)
        spent = iter(batches)
        with pytest.raises(ValueError, match="Every pass must give the same records"):
            mp.decompose_stream(lambda: spent, n_modes=2)
        with pytest.warns(mp.ConvergenceWarning, match="Raise n_passes"):
            mp.decompose_stream(batches, n_modes=5, n_passes=4, tol=1e-3)


@allow_degenerate
@pytest.mark.parametrize("solver", ["krylov", "ace"])
class TestWarmStart:
    def test_takes_fewer_steps_to_the_same_modes(self, solver):
        old = mp.count(*sparse_records(60_000, (900, 1000)))
        joint = old + mp.count(*sparse_records(300, (950, 1000), seed=1))
        options = {"n_modes": 5, "solver": solver, "regularize": 1}
        cold, start = mp.decompose(joint, **options), mp.decompose(old, **options)
        warm = mp.decompose(joint, start=start, **options)
        assert warm.n_iter < cold.n_iter
        assert_close(warm.sigma, cold.sigma, atol=1e-8)

    def test_finds_a_mode_that_the_old_ones_have_no_part_of(self, solver):
        old = mp.count(*sparse_records())
        start = mp.decompose(old, n_modes=5)
        warm = mp.decompose(old + mp.count([999], [999]), n_modes=5, start=start, solver=solver)
        assert_close(warm.sigma, [1, *start.sigma[:4]], atol=1e-7)
