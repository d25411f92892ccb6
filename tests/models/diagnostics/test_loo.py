"""Leaving one record out, against ArviZ and against the definition."""

import arviz as az
import numpy as np
import pytest
import xarray as xr

import modalprob as mp
from modalprob.models.sampling.draws import Draws, as_idata
from tests.models.parts import allow_any_tail
from tests.models.support import elpd, layered_table, made_up_draws
from tests.support import assert_close

pytestmark = allow_any_tail


@pytest.mark.filterwarnings("ignore:The inplace keyword")  # az.compare, on ArviZ 0.x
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
    logs, _, repeats = part._pointwise(Draws(draws, part._builder), part._builder.records)
    assert_close(np.exp(logs[0]), expected)
    assert_close(repeats, [2, 1])
