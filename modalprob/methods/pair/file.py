"""The modes of two variables as the groups of a file. docs/files.md describes the layout."""

from typing import Any

from ...files import storage
from ...files.fits import fit_groups, read_common, read_controls, read_recipe, with_records
from ...files.sides import Trusted, read_side, side_groups
from ...files.tables import read_crosstab, table_group
from ...fit.pipeline import Recipe
from .fit import Alignment, ModesFit
from .marginals import KnownMarginalsRecipe
from .restricted import BasisRecipe
from .tables import TableRecipe


def modes_groups(fit: ModesFit) -> storage.Groups:
    """Lay out the root, x, y and any table."""
    groups = with_records(fit, fit_groups(fit, fit.labelled_sigma()))
    root = groups[storage.ROOT]
    if fit.alignment is not None:
        root["own_position"], root["own_sign"] = (("mode", part) for part in fit.alignment)
        root.attrs[storage.NEEDS_FORMAT] = 2
    groups |= side_groups("x", fit.sides[0]) | side_groups("y", fit.sides[1])
    for key, inertias in zip("xy", fit.inertias, strict=True):
        groups[key]["inertia"] = "label", inertias
    return groups if fit.joint is None else groups | {"joint": table_group(fit.joint)}


def read_modes(groups: storage.Groups, trusted: Trusted) -> ModesFit:
    """Undo `modes_groups`."""
    x, y = read_side(groups, "x", trusted), read_side(groups, "y", trusted)
    has_known_marginals = any("marginals" in str(name) for name in groups.get("recipe", ()))
    options: Any = {"regularize": (x.regularize, y.regularize)}
    kind: type[Recipe] = KnownMarginalsRecipe if has_known_marginals else TableRecipe
    if (controls := read_controls(groups, trusted)) is not None:
        options["given"] = controls.names
    if x.formula or y.formula or controls:
        kind, options["side_columns"] = BasisRecipe, (x.side_columns, y.side_columns)
    common: Any = read_common(groups) | {"recipe": read_recipe(groups, kind, **options)}
    common["controls"] = controls
    if "own_position" in (root := groups[storage.ROOT]):
        common["alignment"] = Alignment(root["own_position"].values, root["own_sign"].values)
    crosstab = read_crosstab(groups) if "joint" in groups else None
    inertias = groups["x"]["inertia"].values, groups["y"]["inertia"].values
    return ModesFit(**common, sides=(x, y), crosstab=crosstab, known_inertias=inertias)
