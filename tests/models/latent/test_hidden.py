"""The likelihoods and posteriors of groups with a hidden state, against SciPy."""

import itertools

import numpy as np
import pytest
from scipy import special, stats

import modalprob as mp
from tests.models.support import as_draws, log_density, some_point, values_at
from tests.support import assert_close, weakened


class TestHiddenStates:
    @staticmethod
    def mixture(counts, prior, probabilities):
        n = counts.sum(axis=1)
        each = np.transpose([stats.multinomial.logpmf(counts, n, p) for p in probabilities])
        return special.logsumexp(each, b=prior, axis=1).sum(), special.softmax(
            each + np.log(prior), 1
        )

    @staticmethod
    def counts(data, modes, observed):
        indexes = {"eye": modes.f.indexes["eye"], "hair": modes.g.indexes["hair"]}
        codes = [indexes[name].get_indexer(data[name].values.ravel()) for name in observed]
        shape = [len(indexes[name]) for name in observed]
        cells = np.ravel_multi_index(codes, shape).reshape(data.eye.shape)
        return np.array([np.bincount(row, minlength=np.prod(shape)) for row in cells])

    @pytest.mark.parametrize("of", ["u", "v", "uv"])
    def test_attributes(self, modes, of):
        data = mp.local.attributes(modes, epsilon=0.2, n_modes=2).simulate(12, 9, of=of)
        observed = [{"u": "eye", "v": "hair"}[name] for name in of]
        records = {{"eye": "x", "hair": "y"}[name]: data[name] for name in observed}
        part = mp.models.attributes(modes, n_modes=2, **records)
        v = values_at(part, point := some_point(part))

        signs = np.array(list(itertools.product([1, -1], repeat=2)))
        u = (1 + v["epsilon"].flat[0] * signs @ modes.f.values[:, :2].T) / 4
        w = (1 + v["epsilon"].flat[-1] * signs @ modes.g.values[:, :2].T) / 4
        pattern = {"u": "ux", "v": "vy", "uv": "uvxy"}[of]
        p = np.einsum(f"ux,xy,vy->{pattern}", u, modes.joint.probabilities(), w).reshape(
            4 ** len(of), -1
        )
        prior = p.sum(axis=1)
        likelihood, posterior = self.mixture(
            self.counts(data, modes, observed), prior, p / prior[:, None]
        )
        limits = np.array(mp.local.max_epsilon(modes, n_modes=2))[["uv".index(name) for name in of]]
        assert_close(log_density(part, point), likelihood - np.log(limits).sum(), atol=1e-8)
        draws = as_draws(part, v)
        for result in (part.posterior(draws), part.predict(draws, **records)):
            assert_close(result.probability.values.reshape(12, -1), posterior)

    @pytest.mark.parametrize(("observed", "k"), [(["eye", "hair"], 2), (["hair"], 1)])
    def test_common_information(self, caith, observed, k):
        modes = mp.decompose(weakened(caith, 0.2))
        common = mp.local.common_information(modes, n_modes=k)
        data = common.simulate(12, 9)
        records = {{"eye": "x", "hair": "y"}[name]: data[name] for name in observed}
        part = mp.models.common_information(modes, n_modes=k, **records)
        v = values_at(part, point := some_point(part))

        def given(sign, i, p, features):
            return p.values * (1 + sign * np.sqrt(v["nu"]) * features.values[:, i])

        states = list(itertools.product(range(k), [1, -1]))
        x = np.array([given(sign, i, modes.px, modes.f) for i, sign in states])
        y = np.array([given(sign, i, modes.py, modes.g) for i, sign in states])
        p = np.einsum("wx,wy->wxy", x, y).reshape(2 * k, -1) if "eye" in observed else y
        prior = np.repeat(v["sigma"] / (2 * v["nu"]), 2)
        likelihood, posterior = self.mixture(self.counts(data, modes, observed), prior, p)
        root_limit = 1 / max(abs(modes.f[:, :k]).max(), abs(modes.g[:, :k]).max())
        assert_close(log_density(part, point), likelihood - np.log(root_limit), atol=1e-8)
        assert_close(part.posterior(as_draws(part, v)).probability, posterior)
