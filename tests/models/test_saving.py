"""Saving and loading every part, on made-up draws."""

from pathlib import Path

import numpy as np
import pymc as pm
import pytest
import xarray as xr

import modalprob as mp
from modalprob.models.sampling.draws import Draws
from tests.models.parts import CASES, built, every_part, likelihood
from tests.models.support import QUICK, made_up_draws, survey
from tests.support import assert_close

SAVED = Path(__file__).parent / "saved"


@every_part
@pytest.mark.sampling  # for its time
@pytest.mark.filterwarnings("ignore:The draws are saved")
def test_a_loaded_part_predicts_and_takes_its_records_again(key, tmp_path):
    (part, draws, points), case = built(key), CASES[key]
    part.save(tmp_path / "fit.nc", draws)
    loaded, idata = mp.models.load(tmp_path / "fit.nc")
    assert type(loaded) is type(part)
    xr.testing.assert_allclose(loaded.canonical(idata), part.canonical(draws))
    xr.testing.assert_allclose(case.predict(loaded, idata), case.predict(part, draws))

    if key not in ("association", "scale", "unidiff", "sparse"):
        for refused in (loaded.loo, loaded.check, lambda _: loaded.sample()):
            with pytest.raises(ValueError, match="no observed outcomes|also had 'visits'"):
                refused(idata)
        with pytest.raises(ValueError, match="which a file does not hold"):
            mp.models.compare(loaded, idata)
    case.set_data(loaded)
    if key == "effect":
        with loaded.model:
            pm.Poisson("visits", pm.math.exp(1 + loaded.value), observed=[1, 4, 3, 0, 5, 2])
    expected = likelihood(part.model)
    assert_close(likelihood(loaded.model)(points[0]), expected(points[0]), atol=1e-8)

    if key not in ("attributes", "common_information"):  # whose records are not independent
        builder = part._builder
        logs, cells, repeats, _ = part._pointwise(Draws(draws, builder), builder.records, False)
        totals = logs(slice(None))[:2, cells] @ repeats  # a multinomial adds a constant
        assert_close(totals[1] - totals[0], expected(points[1]) - expected(points[0]), atol=1e-8)


@every_part
def test_files_as_first_written_still_predict(key):
    """Never rewrite these files. Each was saved beside its predictions."""
    part, idata = mp.models.load(SAVED / f"{key}.nc")
    name = "predictions_3.npz" if key in ("pooled", "sparse") else "predictions.npz"
    with np.load(SAVED / name) as expected:
        assert_close(CASES[key].predict(part, idata), expected[key])


@pytest.mark.parametrize(("key", "version"), [("softmax", 2), ("pooled", 3), ("sparse", 3)])
def test_a_file_has_the_oldest_format_that_holds_it(key, version, tmp_path):
    part, draws, _ = built(key)
    part.save(tmp_path / "fit.nc", draws)
    with xr.open_dataset(tmp_path / "fit.nc", engine="h5netcdf") as root:
        assert root.attrs["modalprob_format"] == version


def test_each_loader_points_to_the_other(tmp_path):
    mp.decompose(mp.datasets.caith()).save(tmp_path / "modes.nc")
    with pytest.raises(ValueError, match="holds a Modes, not a part"):
        mp.models.load(tmp_path / "modes.nc")
    with pytest.raises(ValueError, match=r"Open it with mp\.models\.load"):
        mp.load(SAVED / "softmax.nc")


def test_code_that_a_file_cannot_hold_is_named_and_can_be_given_again(tmp_path):
    (frame, vote), path = survey(), tmp_path / "fit.nc"

    def own():
        return {"coef": pm.Normal.dist(0, pm.HalfNormal("spread"))}

    with pm.Model(coords={"vote": ["other"]}), pm.Model("inner"):
        part = mp.models.softmax(frame, vote, priors=own())
    draws, points = made_up_draws(part, 2)
    with pytest.warns(mp.ModalprobWarning, match=r"'coef'.*'inner::spread'.*load\(path, priors="):
        part.save(path, draws)
    loaded, idata = mp.models.load(path)
    assert_close(loaded.predict(idata, frame), part.predict(draws, frame))
    with pytest.raises(ValueError, match="predicts but has no model"):
        loaded.sample()
    with pytest.raises(ValueError, match="was not given 'intercept'"):
        mp.models.load(path, priors={"intercept": 0})
    with pm.Model("inner") as model:
        mp.models.load(path, priors=own())[0].set_data(frame, vote)
    assert_close(*(m.compile_logp(mode=QUICK)(points[0]) for m in (model, part.model)))


def test_a_softmax_of_fractional_weights_is_loaded(modes, caith, tmp_path):
    part = mp.models.softmax(modes.f, caith / 7, n=99)
    draws, points = made_up_draws(part, 2)
    part.save(tmp_path / "fit.nc", draws)
    loaded, idata = mp.models.load(tmp_path / "fit.nc")
    assert_close(loaded.predict(idata, modes.f), part.predict(draws, modes.f))
    assert likelihood(loaded.model)(points[0]) == -np.inf


def test_a_part_that_needs_a_proper_prior_predicts_without_it(modes, tmp_path):
    groups, priors = [["blue", "blue", "dark"]], {"epsilon": pm.Uniform.dist(0, 0.3)}
    part = mp.models.attributes(modes, x=groups, n_modes=1, priors=priors)
    draws, _ = made_up_draws(part, 2)
    with pytest.warns(mp.ModalprobWarning, match="the priors for 'epsilon'"):
        part.save(tmp_path / "fit.nc", draws)
    loaded, idata = mp.models.load(tmp_path / "fit.nc")
    assert_close(loaded.predict(idata, x=groups).u, part.posterior(draws).u)
