import itertools

import numpy as np
import pytest
from scipy import stats

import modalprob as mp
from tests.support import assert_close, assert_described, information_of, order_of, weakened

EYES, HAIR = ["dark", "dark", "blue", "medium", "dark"], ["black", "red", "fair", "dark", "dark"]


def chain(modes, epsilon, k=2):
    """P(u, x, y, v), written out."""
    signs = np.array(list(itertools.product([1, -1], repeat=k)))
    u_given_x = (1 + epsilon[0] * signs @ modes.f.values[:, :k].T) / 2**k
    v_given_y = (1 + epsilon[1] * signs @ modes.g.values[:, :k].T) / 2**k
    p = modes.joint.probabilities().values
    return signs, np.einsum("ux,xy,vy->uxyv", u_given_x, p, v_given_y)


def exact_means(modes, epsilon, of, observed):
    """Bayes' rule on the written-out chain, for the records EYES and HAIR."""
    signs, p = chain(modes, epsilon)
    p = {"u": p.sum(3, keepdims=True), "v": p.sum(0, keepdims=True), "uv": p}[of]
    prior = p.sum((1, 2))
    rows, columns = (
        modes.f.indexes["eye"].get_indexer(EYES),
        modes.g.indexes["hair"].get_indexer(HAIR),
    )
    each = {"x": p.sum(2)[:, rows], "y": p.sum(1)[:, columns], "xy": p[:, rows, columns]}[observed]
    posterior = prior * (each / prior[:, None]).prod(axis=1)
    return {name: posterior.sum(1 - "uv".index(name)) @ signs / posterior.sum() for name in of}


class TestAttributes:
    def test_distributions_are_those_of_the_chain(self, modes):
        attributes = mp.local.attributes(modes, epsilon=(0.4, 0.2), n_modes=2)
        _, p = chain(modes, (0.4, 0.2))
        assert_close(attributes.conditional("eye", given="u"), 4 * p.sum((2, 3)))
        assert_close(attributes.conditional("y", given="u"), 4 * p.sum((1, 3)))
        assert_close(attributes.conditional("x", given="v"), 4 * p.sum((0, 2)).T)
        assert_close(attributes.conditional("hair", given="v"), 4 * p.sum((0, 1)).T)
        assert_close(attributes.probabilities(), p.sum((1, 2)))
        assert list(attributes.probabilities().u.values) == ["++", "+-", "-+", "--"]
        assert_described(attributes.probabilities())
        assert "of hair, epsilon 0.2 (at most 0.24" in repr(attributes)

    def test_the_largest_epsilon_just_empties_a_symbol(self, modes):
        assert_close(mp.local.max_epsilon(modes, n_modes=2), [0.426, 0.244], atol=5e-4)
        _, p = chain(modes, mp.local.attributes(modes, n_modes=2).epsilon)
        assert_close([p.sum((2, 3)).min(), p.sum((0, 1)).min()], 0)
        with pytest.raises(ValueError, match=r"'hair' negative.*distribution is 0\.24"):
            mp.local.attributes(modes, epsilon=0.3, n_modes=2)

    @pytest.mark.parametrize(
        ("of", "observed"),
        [("u", "x"), ("u", "y"), ("v", "x"), ("v", "y"), ("u", "xy"), ("uv", "xy")],
    )
    def test_posterior_and_the_order_of_its_local_form(self, modes, of, observed):
        records = {side: {"x": EYES, "y": HAIR}[side] for side in observed}

        def gap(t):
            epsilon = (0.4 * t, 0.2 * t)
            result = mp.local.attributes(modes, epsilon=epsilon, n_modes=2).posterior(
                **records, of=of
            )
            exact = exact_means(modes, epsilon, of, observed)
            for name in of:
                assert_close(result[name][0], exact[name], atol=1e-13)
            assert_described(result)
            return [result[f"{name}_local"][0] - exact[name] for name in of]

        gap(1)
        assert order_of(gap, 0.04) == pytest.approx(3, abs=0.1)

    def test_exponents(self, modes):
        def gap(epsilon):
            result = mp.local.attributes(modes, epsilon=epsilon, n_modes=2).exponents()
            assert_close(result.local, epsilon**2 / 2 * np.array([[1, 1], modes.sigma[:2] ** 2]))
            return result.local - result.exact

        assert order_of(gap, 0.1) == pytest.approx(4, abs=0.1)

    def test_the_exponent_of_a_coin_is_its_chernoff_information(self):
        exact = mp.local.attributes([[30, 10], [10, 30]], epsilon=0.6).exponents().exact
        assert_close(exact[:, 0], -np.log(1 - np.array([0.6, 0.3]) ** 2) / 2, atol=1e-9)

    @pytest.mark.parametrize("of", ["u", "v", "uv"])
    def test_simulated_records_follow_the_chain(self, modes, of):
        attributes = mp.local.attributes(modes, epsilon=(0.4, 0.2), n_modes=2)
        data = attributes.simulate(100_000, 2, of=of, seed=1).isel(sample=1)
        _, p = chain(modes, (0.4, 0.2))
        p = p.sum(
            tuple(axis for axis, name in ((0, "u"), (3, "v")) if name not in of), keepdims=True
        )
        u, v = ((data[name].values < 0) @ [2, 1] if name in of else 0 for name in "uv")
        x = modes.f.indexes["eye"].get_indexer(data.eye.values)
        y = modes.g.indexes["hair"].get_indexer(data.hair.values)
        seen = np.bincount(np.ravel_multi_index((u, x, y, v), p.shape), minlength=p.size)
        assert stats.chisquare(seen, 100_000 * p.ravel()).pvalue > 1e-3

    def test_every_way_to_give_groups(self, modes):
        attributes = mp.local.attributes(modes, epsilon=0.2, n_modes=2)
        eye = attributes.simulate(6, 9).eye
        eye[2, 4:] = None
        expected = modes.transform(x=eye).mean("sample")[:, :2]
        long = eye.to_series().reset_index().sample(frac=1, random_state=0)
        for records in [
            {"x": eye},
            {"x": eye.T},
            {"x": eye.values},
            {"x": eye.T.rename(sample="day"), "dim": "day"},
            {"x": long.eye, "groups": long.group},
            {"x": mp.count(long.group, long.eye)},
            {"x": mp.count(long.eye, long.group)},
        ]:
            result = attributes.statistics(**records)
            assert_close(result.s, expected)
            assert_close(result.n, [9, 9, 4, 9, 9, 9])
        with pytest.raises(ValueError, match="Unknown labels of 'eye': 'green'"):
            attributes.posterior(x=["blue", "green"])
        with pytest.raises(TypeError, match="needs both"):
            attributes.posterior(x=eye, of="uv")

    def test_many_modes_can_be_simulated_but_not_summed_over(self):
        attributes = mp.local.attributes(np.random.default_rng(0).integers(5, 50, (30, 30)))
        data = attributes.simulate(3, 4, of="uv")
        assert attributes.statistics(x=data.x, y=data.y).t.shape == (3, 29)
        with pytest.raises(ValueError, match=r"2\^29 values.*n_modes=12"):
            attributes.posterior(x=data.x)

    def test_variables_may_have_the_names_of_the_attributes(self, caith):
        attributes = mp.local.attributes(caith.rename(eye="u", hair="group"), n_modes=1)
        assert attributes.conditional("x", given="u").dims == ("u", "u_x")
        assert set(attributes.simulate(2, 2)) == {"u_x", "group_y", "u"}


class TestBottleneck:
    def test_exact_amounts_are_those_of_the_chain(self, modes):
        result = mp.local.bottleneck(modes, epsilon=0.2, n_modes=2)
        _, p = chain(modes, (0.2, 0.2))
        for name, summed in (("rate", (2, 3)), ("relevance", (1, 3)), ("two_sided", (1, 2))):
            assert_close(result[name], [information_of(p.sum(summed))], atol=1e-14)
        assert_described(result)

    @pytest.mark.parametrize(
        ("name", "summed", "order"),
        [("rate", (2, 3), 4), ("relevance", (1, 3), 4), ("two_sided", (1, 2), 8)],
    )
    def test_order_of_the_gap(self, modes, name, summed, order):
        local = mp.local.bottleneck(modes, epsilon=[0.2, 0.1], n_modes=2)[f"{name}_local"]

        def gap(epsilon):
            exact = information_of(chain(modes, (epsilon, epsilon))[1].sum(summed))
            return local.sel(epsilon=epsilon) - exact

        assert order_of(gap, 0.2) == pytest.approx(order, abs=0.1)

    def test_the_binary_symmetric_curve_is_mrs_gerbers_lemma(self):
        curve = mp.local.bottleneck_curve([[8, 2], [2, 8]])
        flips = np.linspace(0.5, 0, 200_001)
        rate, relevance = (
            np.log(2) - stats.entropy([q, 1 - q]) for q in (flips, 0.2 + 0.6 * flips)
        )
        assert_close(curve.relevance, np.interp(curve.rate, rate, relevance), atol=1e-7)
        best = (curve.beta.values[:, None] * relevance[::20] - rate[::20]).max(axis=1)
        assert_close(curve.beta * curve.relevance - curve.rate, best, atol=1e-4)
        assert_described(curve)

    @pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore:.*fork:DeprecationWarning")
    @pytest.mark.parametrize("name", ["caith", "hair_eye"])
    def test_agrees_with_embo(self, name):
        embo = pytest.importorskip("embo")
        table = getattr(mp.datasets, name)()
        peer = embo.InformationBottleneck(
            pxy=table.values / table.values.sum(), minbeta=2, maxbeta=60, numbeta=15,
            iterations=2000, restarts=5, rtol=1e-9, ensure_monotonic_bound=False,
        )  # fmt: skip
        rate, relevance, _, beta = map(np.array, peer.get_bottleneck())
        curve = mp.local.bottleneck_curve(table, beta=beta / np.log(2))  # embo mixes bits and nats
        rate, relevance = rate * np.log(2), relevance * np.log(2)
        lead = curve.beta * (curve.relevance - relevance) - (curve.rate - rate)
        assert (lead > -1e-7).all()
        agree = lead.values < 1e-6  # elsewhere embo has stopped at a worse optimum
        assert agree.sum() >= 12
        assert_close(curve.rate[agree], rate[agree], atol=2e-3)
        assert_close(curve.relevance[agree], relevance[agree], atol=2e-4)

    def test_the_curve_starts_at_least_as_steeply_as_the_first_mode_and_ends_at_all(self, modes):
        curve = mp.local.bottleneck_curve(modes)
        first = curve.isel(beta=np.argmax(curve.rate.values > 1e-4))
        assert first.relevance / first.rate > curve.local_slope
        assert_close(curve.relevance[-1], 0.1130791, atol=1e-6)
        result = mp.local.bottleneck(modes, n_modes=2)
        assert (result.relevance < result.optimum).all()
        assert (result.optimum < result.upper_bound).all()

    def test_a_large_table_is_refused_or_left_without_its_optimum(self):
        modes = mp.decompose(np.random.default_rng(0).integers(5, 50, (120, 120)), n_modes=2)
        with pytest.raises(ValueError, match="Lower n_clusters"):
            mp.local.bottleneck_curve(modes)
        assert mp.local.bottleneck(modes).optimum.isnull().all()


class TestCommonInformation:
    @staticmethod
    def joint_with_w(common):
        return common.pw * common.conditional("x") * common.conditional("y")

    def test_w_makes_the_variables_independent_and_gives_the_joint_back(self):
        table = mp.datasets.mental_health()
        common = mp.local.common_information(mp.decompose(table, n_modes=1))
        p = self.joint_with_w(common)
        assert (common.exists, common.complete, common.n_modes) == (True, True, 3)
        assert_close(common.value, np.linalg.norm(mp.Joint.from_table(table).cdm(), "nuc"))
        assert_close(p.sum("w"), table / table.sum())
        assert_close(common.information, information_of(p.values.reshape(6, -1)))
        assert common.bounds[0] < common.information < common.bounds[1]
        assert_close(common.share * common.value, mp.decompose(table).sigma)
        assert_described(common.conditional("x"))

    def test_gap_is_of_second_order(self, caith):
        def gap(t):
            common = mp.local.common_information(weakened(caith, t))
            return common.value - information_of(self.joint_with_w(common).values.reshape(6, -1))

        assert order_of(gap, 0.004) == pytest.approx(2, abs=0.1)

    def test_caithness_is_too_dependent(self, caith):
        common = mp.local.common_information(caith)
        assert (common.exists, common.applies) == (False, False)
        assert np.isnan(common.information)
        assert_close(mp.local.common_information(caith, n_modes=2).max_scale, 0.27, atol=5e-3)
        for request in (lambda: common.conditional("x"), lambda: common.simulate(2, 2)):
            with pytest.raises(ValueError, match=r"too strong.*scale_dependence\(joint, 0\.095"):
                request()
        edge = mp.local.common_information(weakened(caith, common.max_scale))
        assert_close(min(edge.conditional(side).min() for side in "xy"), 0)

    def test_the_value_can_break_the_bounds_and_says_so(self):
        assert "which the value breaks" in repr(mp.local.common_information(np.eye(4) * 9 + 1))

    def test_modes_without_their_table_give_a_marked_bound(self, caith, tmp_path):
        mp.decompose(caith, n_modes=1).save(tmp_path / "m.nc", joint=False)
        with pytest.warns(mp.ApproximationWarning, match="lower bound"):
            common = mp.local.common_information(mp.load(tmp_path / "m.nc"))
        assert not common.complete
        assert "a lower bound from 1 mode" in repr(common)

    def test_independence_needs_no_information(self):
        common = mp.local.common_information(np.outer([1, 2, 4], [3, 4, 9]))
        assert (common.value, common.exists, common.applies) == (0, True, True)

    def test_posterior(self, caith):
        def gap(t, form):
            common = mp.local.common_information(weakened(caith, t))
            x, y = common.conditional("x").sel(eye=EYES), common.conditional("y").sel(hair=HAIR)
            exact = common.pw * x.prod("eye") * y.prod("hair")
            result = common.posterior(x=EYES, y=HAIR)
            assert_close(result.exact[0], exact / exact.sum())
            assert_described(result)
            return result[form][0] - exact / exact.sum()

        for form in ("local", "exponential"):
            assert order_of(lambda t, form=form: gap(t, form), 1e-4) == pytest.approx(1, abs=0.1)

    def test_simulated_records_follow_the_mixture(self):
        common = mp.local.common_information(mp.datasets.mental_health())
        p = self.joint_with_w(common).to_series()
        records = common.simulate(200_000, 2).isel(sample=1).to_dataframe()
        seen = records.value_counts(p.index.names).reindex(p.index, fill_value=0)
        assert stats.chisquare(seen, 200_000 * p).pvalue > 1e-3
