"""Whatever is given a fit honours its recipe, or refuses by name."""

from functools import partial

import pandas as pd
import pytest
import xarray as xr

import modalprob as mp

SITES = pd.Index(list("abcdefgh"), name="site")
TABLE = pd.DataFrame([[40, 10], [10, 40], [10, 40], [40, 10]] * 2, SITES, ["u", "v"])
DEPTH = mp.bases.SideInformation(pd.DataFrame({"depth": [1, 2, 3, 4, 5, 6, 7, 8.4]}, SITES))
TOOLS = {
    "posterior": mp.posterior,
    "noise_floor": mp.uncertainty.noise_floor,
    "sample_size": partial(mp.uncertainty.sample_size, delta=0.1),
    "association": lambda fit: mp.models.association(fit),
}


@pytest.mark.parametrize("tool", TOOLS)
def test_side_information_is_refused_by_name_after_loading_too(tool, tmp_path):
    modes = mp.decompose(TABLE, x_basis=DEPTH)
    modes.save(tmp_path / "modes.nc")
    for fit in modes, mp.load(tmp_path / "modes.nc"):
        with pytest.raises(ValueError, match="side information"):
            TOOLS[tool](fit)


@pytest.mark.parametrize("tool", TOOLS)
def test_splines_and_known_marginals_are_refused_by_name(tool):
    air = mp.datasets.airquality()
    with pytest.raises(ValueError, match="'Wind' is continuous"):
        TOOLS[tool](mp.decompose(air.Month, air.Wind))
    with pytest.raises(ValueError, match="known marginals"):
        TOOLS[tool](mp.decompose(TABLE, py=[0.45, 0.55]))


def test_side_information_is_honoured_after_loading_too(tmp_path):
    modes = mp.decompose(TABLE, x_basis=DEPTH)
    modes.save(tmp_path / "modes.nc")
    assert mp.rank_test(TABLE).n_significant == 1
    for fit in modes, mp.load(tmp_path / "modes.nc"):
        assert mp.rank_test(fit).n_significant == 0
        assert mp.uncertainty.cross_validate(fit).correlation.max() < 0.2
        with pytest.warns(mp.ApproximationWarning, match="noise floor"):
            assert mp.bootstrap(fit, draws=100).sigma.max() < 0.3


def test_the_posterior_points_to_the_bootstrap(caith):
    for fit in (
        mp.decompose(TABLE, x_basis=DEPTH),
        mp.decompose(caith, regularize=1),
        mp.cca(*mp.datasets.linnerud()),
    ):
        with pytest.raises((TypeError, ValueError), match=r"use mp\.bootstrap"):
            mp.posterior(fit)


def test_questions_about_the_table_alone_are_still_answered():
    modes = mp.decompose(TABLE, x_basis=DEPTH)
    test, bound = mp.uncertainty.independence_test, mp.uncertainty.tail_bound
    with pytest.warns(mp.DataWarning, match="ignores its side information"):
        xr.testing.assert_identical(test(modes), test(TABLE))
    xr.testing.assert_identical(bound(modes, delta=0.1, n=1e5), bound(TABLE, delta=0.1, n=1e5))


def test_the_rank_test_keeps_the_penalty_of_a_fit(caith):
    modes = mp.decompose(caith, regularize=(2, 0.5))
    xr.testing.assert_identical(mp.rank_test(modes), mp.rank_test(caith, regularize=(2, 0.5)))
    assert mp.rank_test(modes).sigma.values == pytest.approx(modes.sigma.values)
    xr.testing.assert_identical(mp.rank_test(modes, regularize=0), mp.rank_test(caith))


def test_the_rank_test_still_regularises_a_sparse_table_whose_fit_has_no_penalty(caith):
    assert mp.rank_test(mp.decompose(caith // 60)).attrs["regularize"] == [1, 1]


def test_the_simulated_sample_size_is_that_of_the_penalised_fit(caith):
    # The penalty halves σ and its error, so about a quarter of the records are enough.
    plain, shrunk = (
        mp.uncertainty.sample_size(mp.decompose(caith, regularize=amount), delta=0.02).simulated
        for amount in (0, 1)
    )
    assert 2.5 < plain / shrunk < 6


@pytest.mark.parametrize("tool", TOOLS)
def test_other_kinds_of_fit_are_refused_by_name(tool):
    birds = mp.datasets.penguins()[["species", "island"]]
    for fit in mp.cca(*mp.datasets.linnerud()), mp.decompose_many(birds):
        with pytest.raises(
            TypeError, match=f"two categorical variables.*got a {type(fit).__name__}"
        ):
            TOOLS[tool](fit)
