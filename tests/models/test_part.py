"""What every part promises of its variables and its data."""

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from pytensor.graph import ancestors

import modalprob as mp
from modalprob.models.sampling.results import as_idata
from tests.models.parts import built, every_part, likelihood
from tests.models.support import QUICK, made_up_draws, survey
from tests.support import assert_close


@every_part
def test_every_variable_feeds_the_likelihood(key):
    model = built(key)[0].model
    assert set(model.unobserved_RVs) <= set(ancestors([*model.observed_RVs, *model.potentials]))


def test_what_does_not_belong_to_the_draws_is_refused(tmp_path):
    frame, vote = survey()
    part = mp.models.softmax(frame, vote)
    data = xr.Dataset({"softmax_labels": ("record", part.variables["labels"].get_value())})
    idata = as_idata({"posterior": made_up_draws(part, 20)[0], "constant_data": data})
    part.save(tmp_path / "fit.nc", idata)
    for candidate, draws in [(part, idata), mp.models.load(tmp_path / "fit.nc")]:
        candidate.set_data(frame[:50], vote[:50])
        assert candidate.check(draws).summary().observed[:3].sum() < 50
        with pytest.raises(ValueError, match="other values of 'softmax_labels'"):
            candidate.loo(draws)
    pm.set_data({"softmax_labels": np.zeros(50, "int32")}, part.model)
    with pytest.raises(ValueError, match="changed by pm.set_data"):
        part.check(idata)
    with xr.open_datatree(tmp_path / "fit.nc", engine="h5netcdf") as tree:
        assert not [node for node in tree.subtree if len(frame) in node.sizes.values()]


@pytest.mark.parametrize("per_record", [False, True])
def test_labels_alone_are_for_prediction(caith, per_record):
    part = mp.models.association(caith, per_record=per_record)
    part.set_data(["dark", "blue", "dark"])
    drawn = pm.draw(part.variables["observed"], random_seed=0, mode=QUICK)
    assert drawn.shape == (3,) if per_record else drawn.sum(axis=1).tolist() == [1, 0, 0, 2]
    assert likelihood(part.model)(part.initvals) == -np.inf
    with pytest.raises(ValueError, match="no observed outcomes to sample from"):
        part.sample()
    with pytest.raises(ValueError, match="Unknown labels of 'eye': 0, 3"):
        part.set_data([0, 3])


def test_a_classifier_takes_a_new_table_by_its_labels(modes, caith):
    part = mp.models.softmax(modes.f, caith)
    part.set_data(modes.f[::-1, ::-1], 2 * caith[1:, ::-1].T)
    assert_close(part.variables["counts"].get_value(), 2 * caith[1:])
    assert_close(part.variables["features"].get_value(), modes.f[1:])
    with pytest.raises(ValueError, match="takes whole counts"):
        part.set_data(modes.f, caith / 5387)
