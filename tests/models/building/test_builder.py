"""Names, labels and bad input, all settled before any sampling."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import modalprob as mp
from tests.models.support import as_draws, log_density, some_point, values_at
from tests.support import assert_described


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


def test_counts_by_group_are_labelled_by_their_symbols(adapters):
    assert adapters["attributes"]().model.coords["eye"] == ("blue", "light", "medium", "dark")
