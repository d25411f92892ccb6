"""A user's script, for mypy to check. A test keeps the README's example in it."""

# ruff: noqa: B018 (the example shows values as a notebook does)

from typing import assert_type

import numpy as np
import xarray as xr

import modalprob as mp

people = mp.datasets.gss()  # a DataFrame of 21,483 survey answers, with text and gaps
modes = mp.decompose(people["marital"], people["age"], y_basis="spline", n_modes=2)
modes.f.to_pandas()  # two scores for each marital status; g has two curves of age
modes.sigma  # how well they correlate: 0.60 and 0.44
mp.rank_test(modes).p_value  # both are more than noise
modes.plot.features("age", draws=mp.bootstrap(modes))  # the curves, with 90% bands

houses = mp.datasets.ames().drop(columns="BsmtFin_SF_1")  # it repeats another column
mp.ace(houses, "Sale_Price").importance  # what each of 72 columns adds to a target

assert_type(modes, mp.Modes)
assert_type(modes.sigma, xr.DataArray)
assert_type(mp.rank_test(x=modes, seed=np.random.default_rng(1)), xr.Dataset)
assert_type(mp.decompose([[30, 10], [10, 30]], regularize=[1, 0]), mp.Modes)
assert_type(mp.decompose(mp.count(["a", "b"] * 9, np.arange(18) % 3)), mp.Modes)

birds = mp.datasets.penguins()
assert_type(
    mp.decompose(birds.species, birds.island, by=np.asarray(birds.year), n_modes=1), mp.Layers
)
assert_type(mp.decompose_many(birds[["species", "island"]], n_modes=2), mp.ManyModes)
assert_type(mp.decompose_many(birds, method="pairs", bases="dtype", n_modes=2), mp.PairModes)
assert_type(mp.cca(*mp.datasets.linnerud()), mp.CCA)
images = np.random.default_rng(0).normal(size=(100, 8))
assert_type(mp.decompose(images, images, x_basis="kernel", block=5), mp.VectorModes)
assert_type(mp.decompose_many({"a": images, "b": images}, bases="kernel", block=5), mp.ViewModes)


def mistakes() -> None:
    """mypy must find each of these, since it reports an ignore that is not needed."""
    mp.decompose(0.5)  # type: ignore[call-overload]
    mp.decompose(birds.species, birds.island, nmodes=2)  # type: ignore[call-overload]
    mp.decompose_many(birds, method="pair")  # type: ignore[call-overload]
    mp.bootstrap(modes, block="long")  # type: ignore[arg-type]
    modes.change_test()  # type: ignore[attr-defined]
