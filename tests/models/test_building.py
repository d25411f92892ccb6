"""Names, priors and bad input, all settled before any sampling."""

from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr

import modalprob as mp
from tests.models.support import as_draws, log_density, some_point, values_at
from tests.support import assert_close, assert_described, reference, weakened

SIZES = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]


@pytest.fixture
def adapters(caith):
    modes = mp.decompose(weakened(caith, 0.2), n_modes=2)
    data = mp.local.attributes(modes).simulate(30, 8)
    return {
        "softmax": partial(mp.models.softmax, modes.f, caith),
        "association": partial(mp.models.association, caith),
        "gaussian_mixture": partial(mp.models.gaussian_mixture, modes.f, caith),
        "attributes": partial(mp.models.attributes, modes, x=data.eye),
        "common_information": partial(mp.models.common_information, modes, x=data.eye, n_modes=2),
        "effect": partial(
            mp.models.effect, modes, x=data.eye, response=data.u[:, 0] + 0 * data["sample"]
        ),
    }


def test_two_of_each_adapter_fit_in_one_nested_model(adapters):
    with pm.Model(coords={"hair": ["bald"], "mode": [7]}) as model, pm.Model("inner"):
        parts = [build(name=f"{key}{i}") for key, build in adapters.items() for i in (1, 2)]
    assert (model.coords["hair"], model.coords["mode"]) == (("bald",), (7,))
    assert {name for part in parts for name in part.initvals} == {v.name for v in model.free_RVs}
    assert parts[0].variables["coef"].name == "inner::softmax1_coef"


@pytest.mark.parametrize(
    "key",
    ["softmax", "association", "gaussian_mixture", "attributes", "common_information", "effect"],
)
def test_every_part(adapters, key):
    with pm.Model() as model:
        part = adapters[key](name="<a>")
        before = set(model.named_vars), dict(model.coords)
        with pytest.raises(ValueError, match="'<a>' is taken"):
            adapters[key](name="<a>")
        with pytest.raises(ValueError, match="priors has 'nonsense'; this model takes"):
            adapters[key](name="b", priors={"nonsense": 1})
    assert (set(model.named_vars), dict(model.coords)) == before
    assert all(name.startswith("<a>_") for name in model.named_vars)
    assert model.data_vars
    assert np.isfinite(log_density(part, some_point(part)))
    assert "<a>" not in part._repr_html_()

    draws = as_draws(part, *(values_at(part, some_point(part, seed)) for seed in range(3)))
    assert_described(part.canonical(draws))
    with pytest.warns(mp.ConvergenceWarning, match="effective sample size"):
        report = mp.models.compare(part, draws)
    assert (report.serves, report.converged) == (None, False)
    assert report.verdict.startswith("No verdict")
    assert_described(report.to_dataset())
    with pytest.raises(ValueError, match="no variable 'other_"):
        adapters[key](name="other").canonical(draws)


@pytest.mark.parametrize(
    "labels",
    [
        pd.interval_range(0, 5),
        pd.date_range("2020", periods=5),
        pd.MultiIndex.from_arrays([list("aabbc"), [1, 2, 1, 2, 1]]),
        pd.Index([1, "1.", None, 2.5, True + 2], dtype=object),
    ],
)
def test_labels_of_any_type_come_back_as_they_were(modes, caith, labels):
    part = mp.models.softmax(modes.f, caith.to_pandas().set_axis(labels, axis=1))
    draws = as_draws(part, values_at(part, part.initvals))
    assert part.predict(draws, modes.f).indexes["y"].tolist() == labels.tolist()
    readable = labels.astype(str) if isinstance(labels, pd.IntervalIndex) else labels
    assert part.canonical(draws).indexes["y"].tolist() == readable.tolist()


def test_every_form_of_prior(modes, caith):
    with pm.Model() as model:
        spread = pm.HalfNormal("spread")
        mine = pm.Normal("mine", shape=5)
        for name, prior in {
            "a": pm.StudentT.dist(3),
            "b": pm.Normal.dist(0, spread),
            "c": partial(pm.Laplace, mu=0, b=1),
            "d": mine,
            "e": 0.0,
            "f": pm.HalfNormal.dist(),
            "g": pm.ZeroSumNormal.dist(shape=5),
        }.items():
            part = mp.models.softmax(modes.f, caith, name=name, priors={"intercept": prior})
            assert model.named_vars_to_dims[f"{name}_raw_intercept"] == ("hair",)
            assert (f"{name}_raw_intercept" in part.initvals) == (name not in "de")
        with pytest.raises(ValueError, match=r"'coef' must have the shape \(3, 5\)"):
            mp.models.softmax(modes.f, caith, priors={"coef": pm.Normal.dist(np.zeros(4))})
    assert np.isfinite(log_density(part, some_point(part)))
    assert not [name for name in model.named_vars if name.startswith("softmax")]


def test_what_makes_no_distribution_is_refused(adapters, modes):
    for prior in (0.5, pm.HalfNormal.dist(0.3)):
        with pytest.raises(ValueError, match=r"largest that gives a distribution is 0\.42"):
            adapters["attributes"](priors={"epsilon": prior})
    with pytest.raises(ValueError, match="must be proper"):
        adapters["attributes"](priors={"epsilon": pm.HalfFlat.dist()})
    assert adapters["attributes"](priors={"epsilon": pm.Uniform.dist(0, 0.4)}).initvals
    with pytest.raises(ValueError, match=r"only a ν from 0 to 0\.16"):
        adapters["common_information"](priors={"nu": 0.5})
    with pytest.raises(ValueError, match="sum to 1"):
        adapters["gaussian_mixture"](priors={"weights": pm.Beta.dist(1, 1)})
    with pytest.raises(ValueError, match="too strong for W to exist"):
        mp.models.common_information(modes, x=[["blue", "dark"]])


def test_bad_data(modes, caith):
    many = mp.decompose(np.random.default_rng(0).integers(5, 50, (9, 9)))
    tasks = mp.decompose(mp.datasets.housetasks())
    s = np.random.default_rng(0).standard_normal((30, 2))
    m = mp.models
    for message, build in {
        r"2\^16 values.*n_modes=6": lambda: m.attributes(many, x=[[0, 1]], y=[[0, 1]]),
        "Unknown labels of 'eye': 'red'": lambda: m.attributes(modes, x=[["blue", "red"]]),
        "Every group has one record": lambda: m.attributes(modes, x=[["blue"], ["dark"]]),
        r"never has.*\('Repairs', 'Wife'\)": lambda: m.attributes(
            tasks, x=["Repairs"] * 2, y=["Wife"] * 2
        ),
        "no values for these labels of 'eye'": lambda: m.softmax(modes.f[1:], caith),
        "needs a sample size": lambda: m.softmax(modes.f, caith / 5387),
        "n='effective' for": lambda: m.association([1, 2, 1], [1, 2, 2], weights=[0.5, 1, 2]),
        "a table does not hold": lambda: m.association(caith / 7, n="effective"),
        "needs whole counts": lambda: m.softmax(modes.f, caith / 7, n=99, per_record=True),
        "n_modes can be at most 3": lambda: m.association(caith, n_modes=4),
        "collinear, with rank 2": lambda: m.gaussian_mixture(s[:, [0, 1, 1]], n_classes=2),
        "name 2 of the 3 classes": lambda: m.gaussian_mixture(s, s[:, 0] > 0, n_classes=3),
        "features are constant": lambda: m.softmax(np.ones(30), s[:, 0] > 0),
        "1 missing value": lambda: m.effect(modes, x=["blue", None]),
        "Unknown labels of 'hair': 'blue'": lambda: m.effect(modes, y=["blue"]),
        "equal lengths": lambda: m.effect(modes, x=["blue", "dark"], response=[1, 2, 3]),
    }.items():
        with pm.Model() as model, pytest.raises(ValueError, match=message):
            build()
        assert not model.named_vars


class TestSeparation:
    def test_penguins(self):
        data = mp.datasets.penguins()
        with pytest.warns(mp.DataWarning, match="separable.*'Adelie' from 'Chinstrap'"):
            mp.models.softmax(data[SIZES], data.species)
        assert mp.models.softmax(data[SIZES], data.sex).name == "softmax"

    def test_one_record_decides(self):
        s = np.random.default_rng(0).standard_normal((20_000, 3))
        y = s.sum(axis=1) > 0
        with pytest.warns(mp.DataWarning, match="False from True"):
            mp.models.softmax(s, y)
        y[np.argmin(np.abs(s - 0.2).sum(axis=1))] = False
        assert mp.models.softmax(s, y).name == "softmax"

    def test_a_zero_cell_of_a_saturated_model(self):
        with pytest.warns(mp.DataWarning, match="separable"):
            mp.models.softmax([0, 1], np.array([[5, 0], [3, 4]]))


class TestSweep:
    @pytest.mark.parametrize(
        ("key", "order"),
        [
            ("softmax", 1),
            ("association", 1),
            ("gaussian_mixture", 2),
            ("attributes", 2),
            ("common_information", 1),
        ],
    )
    def test_the_relative_gap_falls_at_its_order(self, adapters, key, order):
        result = mp.models.sweep(adapters[key](), scales=[0.02, 0.01])
        gap = result.to_dataset().gap
        assert np.log2(gap[1] / gap[0]) == pytest.approx(order, abs=0.1)
        assert_described(result.to_dataset())
        assert_close(result.plot().lines[0].get_ydata(), gap)

    def test_association_is_set_beside_gnm(self, caith, modes):
        r = reference("rc", "caith_rc2")
        exact = np.array(r["row_scores"]) * r["phi"] @ np.transpose(r["col_scores"])
        local = (modes.sigma * modes.f * modes.g).sel(mode=[1, 2]).sum("mode").values
        root = np.sqrt(np.outer(modes.px, modes.py))
        expected = np.linalg.norm(root * (local - exact)) / np.linalg.norm(root * exact)
        result = mp.models.sweep(mp.models.association(caith), scales=1)
        assert_close(result.to_dataset().gap, [expected], atol=1e-6)

    def test_bad_input(self, adapters):
        with pytest.raises(TypeError, match="cannot be swept"):
            mp.models.sweep(adapters["effect"]())
        with pytest.raises(ValueError, match="up to 1"):
            mp.models.sweep(adapters["softmax"](), scales=[2])


def test_labelled_priors_are_matched_by_label(modes, caith):
    table = xr.DataArray(np.arange(15.0).reshape(3, 5), (modes.f["mode"], caith.hair))
    with pm.Model(coords={"colour": caith.hair.values[::-1], "other": list("abcde")}):
        variable = pm.Data("mine", table[0, ::-1].values, dims="colour")
        for i, (prior, expected) in enumerate(
            [
                (table.T[::-1], table),
                (table.to_pandas().iloc[::-1, ::-1], table),
                (table[::-1, 0].to_series(), table[:, :1].values + np.zeros(5)),
                (variable, table[:1].values + np.zeros((3, 1))),
            ]
        ):
            part = mp.models.softmax(modes.f, caith, name=f"m{i}", priors={"coef": prior})
            assert_close(part.variables["raw_coef"].eval(mode="FAST_COMPILE"), expected)
        with pytest.raises(ValueError, match="has the labels 'a', 'b'.*the data has 'fair'"):
            mp.models.softmax(modes.f, caith, priors={"intercept": pm.Normal("b", dims="other")})


def test_impossible_scales_and_covariances_are_refused(adapters):
    for prior in (1.0, pm.HalfNormal.dist()):
        with pytest.raises(ValueError, match="positive definite"):
            adapters["gaussian_mixture"](priors={"covariance": prior})
    with pytest.raises(ValueError, match="'scale' must be positive"):
        adapters["effect"](priors={"scale": -1.0})
    assert adapters["effect"](priors={"scale": pm.HalfFlat.dist()}).initvals
    assert adapters["gaussian_mixture"](priors={"covariance": np.eye(2)}).initvals


def test_counts_by_group_are_labelled_by_their_symbols(adapters):
    assert adapters["attributes"]().model.coords["eye"] == ("blue", "light", "medium", "dark")
