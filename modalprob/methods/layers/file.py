"""Layers as the groups of a file: the pooled fit and each layer's, laid out as any modes are."""

from ...files import storage
from ...files.sides import Trusted
from ...files.tables import alphabet_group, crosstab_groups, read_alphabet, read_crosstab
from ..pair.file import modes_groups, read_modes
from .fit import LayersFit, LayersRecipe


def layers_groups(fit: LayersFit) -> storage.Groups:
    """Lay out the layers' labels, and a branch for each fit."""
    branches = {f"layer_{i}": modes_groups(layer) for i, layer in fit.layers.items()}
    branches |= {f"table_{i}": crosstab_groups(table) for i, table in fit.spare_tables.items()}
    groups = {"layers": alphabet_group(fit.axis).assign_attrs({storage.NEEDS_FORMAT: 2})}
    for branch, own in {"pooled": modes_groups(fit.pooled), **branches}.items():
        groups |= {f"{branch}/{key}".rstrip("/"): group for key, group in own.items()}
    return groups


def read_layers(groups: storage.Groups, trusted: Trusted) -> LayersFit:
    """Undo `layers_groups`."""
    branches: dict[str, storage.Groups] = {}
    for path, group in groups.items():
        branch, _, key = path.partition("/")
        branches.setdefault(branch, {})[key] = group
    axis, pooled = read_alphabet(groups["layers"]), read_modes(branches["pooled"], trusted)

    def of_kind(kind: str) -> dict[int, storage.Groups]:
        return {i: branches[key] for i in range(len(axis)) if (key := f"{kind}_{i}") in branches}

    layers = {i: read_modes(own, trusted) for i, own in of_kind("layer").items()}
    spare = {i: read_crosstab(own) for i, own in of_kind("table").items()}
    recipe = LayersRecipe.of(pooled.recipe)
    return LayersFit.of(recipe, pooled, axis=axis, layers=layers, spare_tables=spare)
