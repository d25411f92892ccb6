"""What the rest of a file does not tell of a recipe, in a group that readers may pass over."""

from typing import Any, TypeVar

import numpy as np
import xarray as xr

from ..fit.pipeline import Recipe
from ..solvers.solve import Settings
from . import storage

R = TypeVar("R", bound=Recipe)

# The fields of recipes that hold an array or None for each of x and y.
_ARRAYS = "side_rows", "marginals", "areas", "covariances"


def recipe_group(recipe: Recipe) -> xr.Dataset:
    """Store the options. A seed is kept if it is a number."""
    settings = recipe.settings
    options = {"n_modes": recipe.n_modes, "per_pair": getattr(recipe, "per_pair", None)}
    options |= {"max_iter": int(settings.max_iter)}
    attrs: dict[str, Any] = {"solver": settings.solver, "tol": float(settings.tol)}
    if not isinstance(settings.seed, np.random.Generator):
        attrs["seed"] = str(settings.seed)  # it may be longer than netCDF's integers
    arrays = {
        f"{side}_{name}": ([f"{side}_{name}_{axis}" for axis in range(array.ndim)], array)
        for name in _ARRAYS
        for side, array in zip("xy", getattr(recipe, name, ()), strict=False)
        if array is not None
    }
    return xr.Dataset(arrays, attrs=attrs | {k: v for k, v in options.items() if v is not None})


def read_recipe(groups: storage.Groups, kind: type[R], **options: Any) -> R:
    """Undo `recipe_group`, given the `options` that other groups hold. Early files lack it."""
    if (group := groups.get("recipe")) is None:
        return kind(**options)
    attrs = group.attrs
    options |= {name: int(attrs[name]) for name in ("n_modes", "per_pair") if name in attrs}
    for name in _ARRAYS:
        if f"x_{name}" in group or f"y_{name}" in group:
            keys = f"x_{name}", f"y_{name}"
            options[name] = tuple(group[key].values if key in group else None for key in keys)
    limits = float(attrs["tol"]), int(attrs["max_iter"])
    return kind(settings=Settings(attrs["solver"], *limits, int(attrs.get("seed", 0))), **options)
