"""Real posteriors of the association models."""

import numpy as np
import pytest
from scipy import special

import modalprob as mp
from tests.models.posteriors import (
    assert_recovers,
    both_ways,
    default_nuts,
    effective_parameters,
    resample,
    sample,
)
from tests.models.support import layered_table, mobility
from tests.support import reference, table_with_spectrum

pytestmark = [pytest.mark.sampling, pytest.mark.usefixtures("on_numpy")]


@pytest.mark.parametrize(
    ("posterior", "form", "n"),
    [
        pytest.param(sample, "anchored", 1_000_000, id="anchored"),
        pytest.param(resample, "auto", 1_000_000, id="importance"),
        pytest.param(default_nuts, "shrinkage", 3000, id="shrinkage", marks=pytest.mark.compiled),
    ],
)
def test_association_recovers_sigma(posterior, form, n):
    k = 2
    truth = mp.decompose(table_with_spectrum([0.3, 0.15], (7, 6)), n_modes=k)
    logits = (truth.sigma * truth.f * truth.g).sum("mode").values
    p = special.softmax(logits, axis=1) / 7
    # With the expected counts, any error is the model's or the sampler's, and not the data's luck.
    part = mp.models.association(np.rint(n * p).astype(int), n_modes=k, form=form)
    idata, canonical = posterior(part)
    chances = part.predict(idata, range(7))
    assert_recovers(canonical.sigma, mp.decompose(p, n_modes=k).sigma, within=1)
    assert_recovers(chances, 7 * p, within=1)
    # The posterior's χ² spread counts the free parameters: 5 biases, and k (6 + 5 − k) for RC(k).
    spread = (n * chances.var(("chain", "draw")) / (49 * p)).sum()
    assert float(spread) == pytest.approx(5 + k * (11 - k), rel=0.1)
    assert part.check(idata).p_value > 0.5


@both_ways
def test_unidiff_recovers_the_strengths(posterior):
    table = layered_table(size=4000)
    part = mp.models.association(table, by="wave", layers="unidiff", diagonal="free")
    assert_recovers(posterior(part)[1].strength[..., 1:], [2, 1.5], within=0.5)


@pytest.mark.compiled
def test_layers_with_a_free_diagonal_fit_mobility():
    part = mp.models.association(mobility(), by="Country", diagonal="free")
    idata = part.sample(chains=2, cores=1, progressbar=False)
    canonical = part.canonical(idata)
    assert not idata.sample_stats["diverging"].any()
    assert_recovers(canonical.phi[..., 0], reference("layers", "scale_free_diagonal")["phi"], 0.5)
    assert effective_parameters(part, idata) == pytest.approx(12 + 15 + 9, rel=0.1)
    assert part.check(idata).p_value > 0.05
