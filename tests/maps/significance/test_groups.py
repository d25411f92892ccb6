"""Floors, scores and p-values when the records come in groups."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import modalprob as mp

GROUPS = np.repeat(np.arange(30), np.random.default_rng(0).integers(1, 16, 30))


def clustered(seed, n_runs):
    rng = np.random.default_rng(seed)
    shared, own = rng.standard_normal((n_runs, 30)), rng.standard_normal((n_runs, len(GROUPS)))
    return xr.DataArray(shared[:, GROUPS] + 0.5 * own, {"school": ("t", GROUPS)}, ["run", "t"])


@pytest.mark.parametrize(
    "options",
    [{}, {"bases": "spline"}, {"given": clustered(2, 1)[0]}],
    ids=["bins", "splines", "control"],
)
def test_groups_of_unequal_size_give_no_false_alarms(options):
    x, y = clustered(0, 80), clustered(1, 80)
    options = options | {"dim": "t", "permutations": 19}
    assert (mp.dependence(x, y, block=1, **options).p_value <= 0.1).mean() > 0.5
    assert (mp.dependence(x, y, groups="school", **options).p_value <= 0.1).mean() < 0.15
    linked = mp.dependence(x[:10], 2 * x[:10] + y[:10], groups=GROUPS, **options)
    assert (linked.p_value <= 0.1).mean() >= 0.9
    assert linked.field_p_value == 0.05


def test_labels_of_whole_groups_give_no_false_alarms():
    rng = np.random.default_rng(0)
    x, y = (clustered(0, 100).copy(data=rng.integers(4, size=(100, 30))[:, GROUPS]) for _ in "xy")
    result = mp.dependence(x, y, "t", groups="school", permutations=19)
    assert (result.p_value <= 0.1).mean() < 0.15


def test_a_column_of_groups_is_not_ranked_and_the_order_of_the_records_is_nothing():
    x, y = clustered(0, 1)[0].values, clustered(1, 1)[0].values
    frame = pd.DataFrame({"y": y, "real": y + x / 2, "copy": GROUPS.astype(str), "school": GROUPS})
    options = {"bases": {"copy": "categorical"}}
    assert mp.dependence(frame, "y", **options).score.sel(variable="copy") > 0.5
    result = mp.dependence(frame, "y", groups="school", **options)
    assert result.score.to_series().gt(0).to_dict() == {"real": True, "copy": False}
    shuffled = frame.sample(frac=1, random_state=0)
    again = mp.dependence(shuffled.drop(columns="school"), "y", groups=shuffled.school, **options)
    np.testing.assert_allclose(again.noise_floor, result.noise_floor, rtol=0.1)


def test_lazy_fields_and_the_accessor():
    data = xr.Dataset({"x": clustered(0, 4), "y": clustered(1, 1)[0]}).reset_coords()
    options = {"groups": "school", "permutations": 9}
    lazy = data.chunk(run=2, t=100).modal.dependence("x", "y", **options)
    assert lazy.p_value.chunks
    assert "block" not in lazy
    xr.testing.assert_allclose(lazy.compute(), data.modal.dependence("x", "y", **options))


def test_bad_groups():
    x, y = clustered(0, 2), clustered(1, 2)
    for error, message, options in [
        (ValueError, "Pass permutations=", {"groups": "school", "permutations": 0}),
        (TypeError, "not both", {"groups": "school", "block": 2}),
        (ValueError, "not a coordinate", {"groups": "class"}),
        (ValueError, "varies along 'run'", {"groups": x > 0}),
        (ValueError, "has 1 label", {"groups": 0 * GROUPS}),
        (ValueError, "missing for 1 complete record", {"groups": [None, *GROUPS[1:]]}),
    ]:
        with pytest.raises(error, match=message):
            mp.dependence(x, y, "t", **{"permutations": 9} | options)
    with pytest.warns(mp.ApproximationWarning, match="fewer than 10 groups"):
        mp.dependence(x, y, "t", groups=GROUPS % 5, permutations=9)
