"""loo, check, set_data, save and load, for every part, on made-up draws."""

from functools import cache
from pathlib import Path

import arviz as az
import numpy as np
import pymc as pm
import pytest
import xarray as xr
from pytensor.graph import ancestors
from scipy import special, stats

import modalprob as mp
from modalprob.models.draws import Draws, as_idata
from tests.models.parts import cases
from tests.models.support import QUICK, elpd, layered_table, made_up_draws, survey
from tests.support import assert_close, assert_described

CASES = cases()
SAVED = Path(__file__).parent / "saved"

every_part = pytest.mark.parametrize("key", CASES)
# Made-up draws are no posterior, so their importance weights may have any tail.
pytestmark = pytest.mark.filterwarnings("ignore:Estimated shape parameter of Pareto")


@cache
def built(key):
    part = CASES[key].build()
    return part, *made_up_draws(part, 40)


def likelihood(model):
    return model.compile_logp([*model.observed_RVs, *model.potentials], mode=QUICK)


@every_part
def test_every_variable_feeds_the_likelihood(key):
    model = built(key)[0].model
    assert set(model.unobserved_RVs) <= set(ancestors([*model.observed_RVs, *model.potentials]))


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

    if key not in ("association", "scale", "unidiff"):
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
        logs, cells, repeats = part._pointwise(Draws(draws, part._builder), part._builder.records)
        totals = logs[:2, cells] @ repeats  # a multinomial adds a constant
        assert_close(totals[1] - totals[0], expected(points[1]) - expected(points[0]), atol=1e-8)


@every_part
def test_files_as_first_written_still_predict(key):
    """Never rewrite these files. Each was saved beside its predictions."""
    part, idata = mp.models.load(SAVED / f"{key}.nc")
    with np.load(SAVED / "predictions.npz") as expected:
        assert_close(CASES[key].predict(part, idata), expected[key])


@every_part
def test_check_accepts_the_fit_and_rejects_other_draws(key):
    part, draws, _ = built(key)
    check = part.check(draws)
    assert check.p_value > 0.01
    assert_described(check.to_dataset())
    if key in ("softmax", "scale", "gaussian_mixture", "cca"):
        far = made_up_draws(part, 1, spread=1)[0].isel(chain=[0], draw=[0] * 40)
        assert "does not reproduce" in part.check(far.assign_coords(draw=range(40))).verdict


def test_check_finds_a_missing_curve():
    rng = np.random.default_rng(1)
    frame = survey(600)[0][["age"]].rename(columns={"age": "$age$"})
    part = mp.models.softmax(frame, abs(frame["$age$"] - 50) < rng.uniform(0, 30, 600))
    check = part.check(made_up_draws(part, 40)[0])
    table = check.summary()
    assert check.p_value < 0.02
    assert (table.observed.sum(), table.expected.sum()) == (600, pytest.approx(600))
    assert table.z_score.iloc[5] > 3  # True, in the middle band
    ax = check.plot()
    assert_close(ax.lines[0].get_xdata(), table.z_score)
    assert not ax.get_yticklabels()[0].get_parse_math()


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


class TestEffect:
    def test_new_levels_and_positions_out_of_bounds(self, modes):
        part = mp.models.effect(modes, x=["dark", "blue"], priors={"z": np.array([1.0, 2, 3])})
        part.set_data(["light", "dark", "green", "light"], unseen="zero")
        features = modes.transform(x=["light", "dark", "green", "light"], unseen="zero")
        assert_close(part.value.eval(mode=QUICK), (features * modes.sigma).values @ [1, 2, 3])
        pm.set_data({"effect_levels": np.array([0, -1], "int32")}, part.model)
        with pytest.raises(ValueError, match="must hold positions"):
            part.value.eval(mode=QUICK)
        with pytest.raises(ValueError, match="'light'.*no residual"):
            mp.models.effect(modes, x=["dark", "blue"], residual=True).set_data(["light"])

    @pytest.mark.parametrize("family", ["bernoulli", "poisson"])
    @pytest.mark.filterwarnings("ignore:The chains have not converged")
    def test_the_closed_form_follows_the_likelihood(self, modes, family):
        rng, z = np.random.default_rng(0), np.array([1.5, -2.0])
        levels = rng.choice(4, 20_000)
        predictor = (modes.sigma * modes.f).values.T[levels, :2] @ z - 0.5
        is_binary = family == "bernoulli"
        y = (
            rng.binomial(1, special.expit(predictor))
            if is_binary
            else rng.poisson(np.exp(predictor))
        )

        def build(link):
            with pm.Model():
                part = mp.models.effect(modes, x=modes.f.eye.values[levels], n_modes=2, response=y)
                (pm.Bernoulli if is_binary else pm.Poisson)("y", link(part.value - 0.5), observed=y)
            return part, made_up_draws(part, 4)[0]

        part, draws = build(pm.math.invlogit if is_binary else pm.math.exp)
        assert_close(part.initvals["effect_z"], z, atol=0.2)
        assert mp.models.compare(part, draws).predictive_kl < 1e-3
        with pytest.raises(ValueError, match="another family or link"):
            mp.models.compare(*build(pm.math.invprobit if is_binary else pm.math.log1pexp))

    def test_loo_is_of_the_users_likelihood(self):
        part, draws, _ = built("effect")
        rates = np.exp(1 + part.predict(draws, ["dark", "blue", "light"] * 2))
        logs = rates.copy(data=stats.poisson.logpmf([1, 4, 3, 0, 5, 2], rates)).to_dataset()
        expected = az.loo(as_idata({"posterior": draws, "log_likelihood": logs}), pointwise=True)
        assert_close(elpd(part.loo(draws))[2], elpd(expected)[2])
