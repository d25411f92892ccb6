"""Leaving one record out, against ArviZ and against the definition."""

import pickle

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import special, stats

import modalprob as mp
from modalprob.models.sampling.draws import Draws
from modalprob.models.sampling.results import as_idata
from tests.models.parts import allow_any_tail
from tests.models.support import elpd, layered_table, made_up_draws, survey
from tests.support import assert_close, gaussian_samples

pytestmark = [allow_any_tail, pytest.mark.filterwarnings("ignore:The inplace keyword")]  # ArviZ 0.x


def test_loo_by_cell_is_that_of_arviz_by_record():
    cells = layered_table(size=3).to_series().reset_index(name="n")
    records = cells.loc[cells.index.repeat(cells.n)].sample(frac=1, random_state=0)
    part = mp.models.association(records.father, records.son, by=records.wave)
    draws, _ = made_up_draws(part, 100)
    logits = draws.association_phi * draws.association_x_scores * draws.association_y_scores
    logits = logits.sum("mode") + draws.association_intercept
    logs = logits - np.log(np.exp(logits).sum("son"))
    each = logs.sel(
        {
            k: xr.DataArray(records[k].to_numpy(str if k != "wave" else int))
            for k in cells
            if k != "n"
        }
    )
    each = each.transpose("chain", "draw", ...).reset_coords(drop=True).to_dataset(name="son")
    expected = az.loo(as_idata({"posterior": draws, "log_likelihood": each}), pointwise=True)
    found = part.loo(draws)
    for ours, theirs in zip(elpd(found), elpd(expected), strict=True):
        assert_close(ours, theirs, atol=1e-8)
    assert_close([found.se, found.n_data_points], [expected.se, len(records)])
    assert_close(found.pareto_k, expected.pareto_k, atol=1e-6)
    worse = part.loo(draws.assign(association_phi=draws.association_phi - 0.2))
    assert az.compare({"worse": worse, "fitted": found}).index[0] == "fitted"


def test_loo_takes_one_record_out_of_its_group(modes):
    group, counts = ["blue", "blue", "dark"], np.array([2, 0, 0, 1])
    part = mp.models.attributes(modes, x=[group], n_modes=1)
    draws, _ = made_up_draws(part, 1)
    tilts = np.outer([1, -1], modes.f[:, 0]) * draws.attributes_epsilon.values[0, 0]
    chances = modes.px.values * (1 + tilts)
    whole = np.prod(chances**counts, axis=1).mean()
    expected = [
        whole / np.prod(chances ** (counts - one), axis=1).mean() for one in np.eye(4)[[0, 3]]
    ]
    logs, _, repeats, _ = part._pointwise(Draws(draws, part._builder), part._builder.records, False)
    assert_close(np.exp(logs(slice(None))[0]), expected)
    assert_close(repeats, [2, 1])


def test_records_that_do_not_line_up_are_refused(caith):
    cells = caith.to_series().floordiv(20).add(1).reset_index(name="n")
    records = cells.loc[cells.index.repeat(cells.n)].reset_index(drop=True)
    shuffled = records.sample(frac=1, random_state=0)

    def score(part):
        return part.loo(made_up_draws(part, 30)[0])

    in_order = score(mp.models.association(records.eye, records.hair))
    table = score(mp.models.association(caith // 20 + 1))
    assert az.compare({"a": table, "b": pickle.loads(pickle.dumps(in_order))}).elpd_diff.max() < 1
    mixed = score(mp.models.association(shuffled.eye, shuffled.hair))
    renamed = score(mp.models.softmax(shuffled[["eye"]], shuffled.hair.str[::-1]))
    assert len(az.compare({"association": mixed, "softmax": renamed})) == 2
    with pytest.raises(ValueError) as refusal:  # noqa: PT011 (ArviZ 0.x wraps the message)
        az.compare({"table": table, "records": mixed})
    assert "in another order, as a model of a table does" in str(
        refusal.value.__cause__ or refusal.value
    )


def test_a_joint_density_is_ranked_only_as_a_conditional():
    frame, vote = survey()
    frame, vote = frame[["age"]], vote.where(frame.index > 9)
    mixture, softmax = mp.models.gaussian_mixture(frame, vote), mp.models.softmax(frame, vote)
    draws, _ = made_up_draws(mixture, 30)
    same = softmax.loo(
        mixture.canonical(draws).rename(coef="softmax_coef", intercept="softmax_intercept")
    )
    given = mixture.loo(draws, conditional=True)
    assert_close(elpd(given)[2], elpd(same)[2], atol=1e-3)
    assert az.compare({"mixture": given, "softmax": same}).dse.max() < 0.01
    with pytest.raises(ValueError) as refusal:  # noqa: PT011
        az.compare({"mixture": mixture.loo(draws), "softmax": same})
    assert "conditional=True" in str(refusal.value.__cause__ or refusal.value)
    latent = mp.models.gaussian_mixture(frame, n_classes=2)
    with pytest.raises(ValueError, match="these have none"):
        latent.loo(made_up_draws(latent, 2)[0], conditional=True)


def test_a_cca_scores_y_given_x():
    x, y = gaussian_samples(40, 3, 2)
    part = mp.models.cca(x, y)
    draws = Draws(made_up_draws(part, 1, spread=0.2)[0], part._builder)
    joint, given = (
        part._pointwise(draws, part._builder.records, is_conditional)[0](slice(None))[0]
        for is_conditional in (False, True)
    )
    mean, root = (values[0] for values in part._gaussians(draws))
    assert_close(
        joint - given, stats.multivariate_normal(mean[:3], (root @ root.T)[:3, :3]).logpdf(x)
    )


def test_records_of_constant_likelihood_and_batches_of_cells(monkeypatch):
    rng = np.random.default_rng(0)
    frame, y = pd.DataFrame(rng.integers(2, size=(120, 2)) * 1.0), rng.integers(2, size=120)
    part = mp.models.softmax(frame, y, priors={"intercept": 0.0})
    draws, _ = made_up_draws(part, 100)
    logs = np.log(part.predict(draws, frame).values.reshape(200, 120, 2)[:, np.arange(120), y])
    assert np.ptp(logs, axis=0).min() == 0
    monkeypatch.setattr("modalprob.models.sampling.draws._BATCH", 600)
    loo = part.loo(draws)
    assert_close(elpd(loo)[2], np.log(200) - special.logsumexp(-logs, axis=0), atol=1e-4)
    assert loo.pareto_k.max() < 0.7
