import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import modalprob as mp
from tests.support import assert_close, assert_described, information_of, order_of, weakened

P = np.array([0.1, 0.2, 0.3, 0.4])
UP, DOWN = np.array([0.08, -0.1, 0.05, -0.03]), np.array([-0.02, 0.1, 0.12, -0.2])


class TestMutualInformation:
    def test_exact_and_local_values(self, caith):
        info = mp.local.mutual_information(mp.decompose(caith, n_modes=1))
        assert_close([info.exact, info.local], [0.1130791, 0.1150955], atol=1e-7)
        assert_close(info.by_mode, [0.4463684**2 / 2], atol=1e-7)
        assert_close(info.epsilon, np.sqrt(1240.039 / 5387), atol=1e-6)
        assert info.applies
        assert_described(info)

    def test_gap_is_of_third_order(self, caith):
        def gap(t):
            table = weakened(caith, t)
            return mp.local.mutual_information(table).local - information_of(table)

        assert order_of(gap, 0.02) == pytest.approx(3, abs=0.1)

    @pytest.mark.parametrize("k", [1, 2])
    def test_the_cut_joint_holds_its_modes_information(self, caith, k):
        def gap(t):
            modes = mp.decompose(weakened(caith, t), n_modes=k)
            kept = mp.local.mutual_information(modes).by_mode.sum()
            return kept - information_of(modes.reconstruct())

        assert order_of(gap, 0.01) == pytest.approx(3, abs=0.1)

    def test_says_when_it_does_not_apply(self):
        assert not mp.local.mutual_information(np.eye(6) * 50 + 1).applies
        assert mp.local.mutual_information(np.outer([1, 2], [3, 4, 6])).applies

    def test_needs_the_table(self, modes, tmp_path):
        modes.save(tmp_path / "m.nc", joint=False)
        with pytest.raises(ValueError, match="saved with joint=False"):
            mp.local.mutual_information(mp.load(tmp_path / "m.nc"))


@pytest.mark.parametrize(
    "name", ["mutual_information", "attributes", "max_epsilon", "bottleneck", "common_information"]
)
def test_regularised_modes_are_refused(name, caith):
    with pytest.raises(ValueError, match="needs the plain modes"):
        getattr(mp.local, name)(mp.decompose(caith, regularize=1))


def test_scaling_keeps_the_features_and_the_records(caith, modes):
    weak = mp.local.scale_dependence(modes, 0.25)
    assert_close(weak.counts(), weakened(caith, 0.25))
    assert_close(mp.decompose(weak).f, modes.f)
    assert weak.n_records == 5387
    with pytest.raises(ValueError, match="negative.*at most 1.13"):
        mp.local.scale_dependence(caith, 2)
    assert mp.local.scale_dependence(caith, 1.13).counts().min() < 0.1


class TestVectors:
    def test_a_mean_is_an_inner_product(self):
        h = np.array([3.0, -1, 4, 1])
        phi = mp.local.information_vector(P + UP, P, epsilon=0.5)
        xi = mp.local.feature_vector(h, P)
        assert_close(0.5 * phi @ xi, (P + UP) @ h - P @ h)
        assert_close(phi @ phi, stats.chisquare(P + UP, P).statistic / 0.25)
        assert_described(phi)

    def test_an_attribute_points_along_its_feature(self, modes):
        given_u = mp.local.attributes(modes, epsilon=0.1, n_modes=1).conditional("eye", given="u")
        phi = mp.local.information_vector(given_u[:, ::-1], modes.px, epsilon=0.1)
        assert_close(phi.sel(u="+"), mp.local.feature_vector(modes.f, modes.px).sel(mode=1))

    def test_counts_match_by_label_and_may_leave_symbols_out(self):
        phi = mp.local.information_vector(pd.Series({"c": 3, "a": 1}), {"a": 1, "b": 1, "c": 2})
        assert_close(phi, [0, -0.5, 0.25 / np.sqrt(0.5)])

    @pytest.mark.parametrize(
        ("q", "message"),
        [
            ({"a": 1, "z": 1}, "Unknown labels.*'z'"),
            ({"c": 1}, "mass at 'c', where the reference has none"),
            ({"a": -1, "b": 2}, "cannot be negative"),
            ([1, 2], "2 rows and no labels"),
        ],
    )
    def test_bad_distributions(self, q, message):
        with pytest.raises(ValueError, match=message):
            mp.local.information_vector(q, {"a": 1, "b": 1, "c": 0})


def test_local_divergence_is_off_at_third_order():
    def gap(t):
        result = mp.local.kl_divergence(P + t * UP, P + t * DOWN, reference=P)
        assert_close(result.exact, stats.entropy(P + t * UP, P + t * DOWN), atol=1e-14)
        return result.local - result.exact

    assert order_of(gap, 0.01) == pytest.approx(3, abs=0.1)


def test_an_infinite_divergence_is_not_local():
    result = mp.local.kl_divergence({"a": 1, "b": 1}, {"a": 1, "c": 1})
    assert (result.exact, result.applies) == (np.inf, False)


class TestErrorExponent:
    @staticmethod
    def by_threshold(q1, q2, h):
        """Where the two Cramér rates of the mean of one feature cross."""

        def rate(q, s):
            return -optimize.minimize_scalar(lambda a: special.logsumexp(a * (h - s), b=q)).fun

        return rate(q1, optimize.brentq(lambda s: rate(q1, s) - rate(q2, s), q1 @ h, q2 @ h))

    def test_one_feature(self):
        h = np.array([3.0, -1, 4, 1])

        def gap(t):
            q1, q2 = P + t * UP, P + t * DOWN
            result = mp.local.error_exponent(q1, q2, h, reference=P)
            assert_close(result.exact, self.by_threshold(q1, q2, h), atol=0, rtol=1e-6)
            return result.local - result.exact

        assert order_of(gap, 0.1) == pytest.approx(3, abs=0.15)

    def test_all_features_reach_the_chernoff_information(self):
        q1, q2 = P + UP, P + DOWN
        chernoff = -optimize.minimize_scalar(lambda s: np.log(q1**s @ q2 ** (1 - s))).fun
        result = mp.local.error_exponent(q1, q2, np.eye(4))
        assert_close([result.exact, result.efficiency], [chernoff, 1], atol=1e-9)
        assert_described(result)

    def test_the_likelihood_ratio_is_efficient_and_its_complement_is_blind(self):
        best = (UP - DOWN) / P
        blind = np.array([1.0, 0, 0, 0])
        blind -= best * (P @ (blind * best)) / (P @ best**2)
        results = [mp.local.error_exponent(P + UP, P + DOWN, h, reference=P) for h in (best, blind)]
        assert_close([r.efficiency for r in results], [1, 0])
        assert results[1].exact == 0

    def test_a_test_that_cannot_err(self):
        assert mp.local.error_exponent([1, 1, 0, 0], [0, 0, 1, 1], [0, 1, 2, 3]).exact == np.inf
