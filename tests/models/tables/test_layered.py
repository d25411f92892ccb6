"""Layered association, free diagonals and excluded cells."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import special, stats

import modalprob as mp
from tests.models.support import (
    as_draws,
    layered_table,
    log_likelihood,
    made_up_draws,
    maximise,
    mobility,
)
from tests.support import assert_close, reference

TABLE, FLAT = layered_table(), pm.Flat.dist()


@pytest.mark.parametrize("case", ["scale_free_diagonal", "unidiff"])
def test_optimum_is_that_of_gnm(case):
    r, table = reference("layers", case), mobility()
    if case == "unidiff":
        options, keys = {"layers": "unidiff"}, ["pattern", "log_strength"]
    else:
        options, keys = {"diagonal": "free"}, ["phi", "x_factors", "y_factors", "diagonal"]
    part = mp.models.association(
        table, by="Country", priors=dict.fromkeys([*keys, "level"], FLAT), **options
    )
    draws = as_draws(part, maximise(part, [part.initvals])[0])
    fitted = part.predict(draws, table.Father, by=table.Country, average=True) * table.sum("Son")
    assert_close(fitted.transpose(*table.dims).values.ravel(), r["fitted"], atol=1e-4)
    fit = part.canonical(draws).squeeze()
    for key in ["strength"] if case == "unidiff" else ["phi", "x_scores", "y_scores"]:
        assert_close(fit[key], r[key], atol=1e-6)


def test_every_form_of_input_gives_one_model():
    cells = TABLE.to_series().reset_index(name="n")
    frames = {wave: layer.to_pandas() for wave, layer in zip(TABLE.wave.values, TABLE, strict=True)}
    frames[2000] = frames[2000].iloc[::-1].T
    gap = (TABLE.wave == 2000) & (TABLE.father == "a") & (TABLE.son == "c")
    parts = [
        mp.models.association(
            TABLE.where(~gap).transpose("father", "wave", "son"), by="wave", exclude=gap
        ),
        mp.models.association(TABLE.values, by="wave", exclude=gap.values),
        mp.models.association(frames, by="wave", exclude=gap.sel(wave=[2000], son=["c", "b"]).T),
        mp.models.association(cells.father, cells.son, by=cells.wave, weights=cells.n, exclude=gap),
    ]
    for part in parts:
        assert_close(part.variables["counts"].get_value(), TABLE.where(~gap, 0))
        assert_close(part.initvals["association_phi"], parts[0].initvals["association_phi"])


def test_excluded_and_free_cells_do_not_move_the_association():
    table, corner = TABLE[1].astype(float), np.eye(5, k=4) > 0
    wild = table + 1000 * np.eye(5) + np.where(corner, np.nan, 0)
    part = mp.models.association(wild, n_modes=1, diagonal="free", exclude=corner, form="anchored")
    draws, points = made_up_draws(part, 1, spread=0)
    chances = part.predict(draws, table.father, average=True).values
    counts = wild.fillna(0).values
    assert_close(chances * counts.sum(axis=1, keepdims=True), counts, atol=0.5, rtol=0.01)
    expected = stats.multinomial.logpmf(counts, counts.sum(axis=1), chances).sum()
    assert_close(log_likelihood(part, points[0]), expected, atol=1e-6)


def test_two_modes_are_orthonormal_whatever_their_order_and_signs():
    rng = np.random.default_rng(0)
    f, g = (
        np.linalg.qr(np.c_[np.ones(6), rng.normal(size=(6, 2))])[0][:, 1:] * 6**0.5 for _ in "fg"
    )
    phi = np.array([[0.1, 0.02], [0.08, -0.05]])
    table = np.rint(1e5 * special.softmax(f * phi[:, None] @ g.T, axis=2))
    part = mp.models.association(table, by="$layer$", n_modes=2)
    draws, _ = made_up_draws(part, 2, spread=0)
    mixed = draws.isel(mode=[1, 0]).assign_coords(mode=[1, 2])
    mixed = mixed.assign({key: -mixed[key] for key in ("association_phi", "association_x_scores")})
    fit = part.canonical(mixed)
    xr.testing.assert_allclose(fit, part.canonical(draws))
    assert_close(abs(fit.phi[0, 0]), abs(phi), atol=2e-3)
    scores, py = fit.y_scores.values[0, 0], table.sum(axis=(0, 1)) / table.sum()
    assert_close(scores.T * py @ scores, np.eye(2))
    ax = part.plot(draws)
    assert_close([line.get_ydata() for line in ax.lines[:2]], fit.phi[0, 0].T)
    assert not ax.xaxis.label.get_parse_math()


def test_bad_input_leaves_the_model_alone():
    frames = {"a": TABLE[0].to_pandas(), "b": TABLE[1].to_pandas().rename({"e": "E"})}
    band = abs(np.subtract.outer(range(5), range(5))) != 1
    for message, (table, options) in {
        "not identified.*determine nothing": (
            TABLE[0],
            {"exclude": band, "n_modes": 1, "by": None},
        ),
        "not identified.*fewer modes": (TABLE[0, :4, :4], {"diagonal": "free", "by": None}),
        "not identified.*nothing": (TABLE[:, :2, :2], {"diagonal": "free", "layers": "unidiff"}),
        "not identified.*only 8 of the 9": (
            TABLE,
            {"exclude": (TABLE.wave == 1990) & (TABLE.son != "a")},
        ),
        "no records of 'b' in 'father'": (TABLE, {"exclude": TABLE.father == "b"}),
        "only one has 'E', 'e'": (frames, {}),
        "nan at wave 2000, father 'a', son 'a'": (TABLE.where(TABLE.wave != 2000), {}),
        "share none": (TABLE.assign_coords(son=range(5)), {"diagonal": "free"}),
        r"exclude has the shape \(4, 4\)": (TABLE, {"exclude": np.eye(4) > 0}),
        "Unknown labels of 'father': 'z'": (TABLE, {"exclude": pd.DataFrame(True, ["z"], ["a"])}),
        "needs a sample size": (TABLE / 7, {}),
        "only one layer": (TABLE[:1], {}),
        "not a dimension of the table": (TABLE, {"by": "year"}),
        "needs by=": (TABLE[0], {"by": None, "layers": "unidiff"}),
    }.items():
        with pm.Model() as model, pytest.raises(ValueError, match=message):
            mp.models.association(table, **{"by": "wave"} | options)
        assert not model.named_vars
