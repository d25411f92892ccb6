"""The recipe for layers: the same fit in each, lined up with that of all together."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import xarray as xr

from ...core.arrays import ratio
from ...core.deferred import scipy
from ...core.messages import DataWarning, listing, quote, warn
from ...core.options import check_dense
from ...fit.pipeline import Fit, Recipe
from ...fit.regions import check_draws
from ...fit.sides import Side
from ...fit.transform import features_of
from ...inference.study import Study
from ...inputs.counts import are_counts
from ...inputs.records import AnyRecords, AnySamples
from ...labels.alphabet import RESERVED_NAMES, Alphabet
from ...sums.cdm import noise_edge
from ..pair.fit import Alignment, ModesFit, keep_if_few
from .sums import Layered, split_by_layer

# A layer's further modes that are found too, since one of them may match a pooled one.
_SPARE_MODES = 3

# A layer is too small if independent records would give it a σ₁ as large as this.
_MOST_NOISE = 0.5


@dataclass(frozen=True, eq=False, kw_only=True)
class LayersFit(Fit[Side]):
    """The `layers` along `axis`, by position. The fields of any fit are those of the `pooled` one.

    A layer that could not be fitted has the reason in `failures`, and its table in `spare_tables`.
    """

    axis: Alphabet
    pooled: ModesFit
    layers: Mapping[int, ModesFit]
    failures: Mapping[int, str] = field(default_factory=dict)
    spare_tables: Mapping[int, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, recipe: Recipe, pooled: ModesFit, **details: Any) -> LayersFit:
        """Take the fields of any fit from the pooled one."""
        names = "sigma", "tied", "rough", "sides", "report", "total", "sample", "controls"
        shared = {name: getattr(pooled, name) for name in names}
        return cls(recipe=recipe, pooled=pooled, **shared, **details)

    def keeping(self, records: AnyRecords | AnySamples) -> LayersFit:
        """Keep the records, and give each layer its own."""
        kept: Any = keep_if_few(records)
        if kept is None:
            return self
        own = dict(split_by_layer(kept))
        layers = {i: replace(fit, kept_records=own[i]) for i, fit in self.layers.items()}
        pooled = replace(self.pooled, kept_records=replace(kept, variables=kept.variables[:-1]))
        return replace(self, kept_records=kept, pooled=pooled, layers=layers)

    def describe_layer(self, position: int) -> str:
        """Name a layer, for a message."""
        return f"{self.axis.name} {quote(self.axis.labels[position])}"

    def layer(self, position: int) -> ModesFit:
        """Return one layer's fit, or say why it has none."""
        if position not in self.layers:
            reason = self.failures.get(position, "It has too few records.")
            raise ValueError(f"There are no modes for {self.describe_layer(position)}. {reason}")
        return self.layers[position]

    def check_drawn(self, draws: xr.Dataset) -> Hashable:
        """Raise if the draws are of another fit. Return their name for the layers."""
        check_draws(draws)
        estimate, own = draws.coords.get("estimate", xr.DataArray()), self.strengths()
        name = self.axis.renamed_to_avoid(set(draws.variables) - set(estimate.dims), "by").name
        is_shaped = estimate.dims == (name, "mode") and len(estimate) == len(own)
        k = min(self.n_modes, draws.sizes["mode"])
        if not (is_shaped and np.allclose(estimate[:, :k], own[:, :k], 1e-4, 1e-7, equal_nan=True)):
            raise ValueError(
                "The draws are not of these layers. Make new draws with mp.bootstrap(layers)."
            )
        return name

    def stack(self, arrays: Mapping[int, np.ndarray]) -> np.ndarray:
        """Stack each layer's array, whose last axis is the mode. What is lacking is NaN."""
        shape = len(self.axis), *next(iter(arrays.values())).shape[:-1], self.n_modes
        check_dense("Stacking the layers", shape, "Choose one layer with sel")
        stacked = np.full(shape, np.nan)
        for position, array in arrays.items():
            stacked[position, ..., : array.shape[-1]] = array
        return stacked

    def strengths(self) -> np.ndarray:
        """Return σ, over (layer, mode)."""
        return self.stack({i: fit.sigma for i, fit in self.layers.items()})

    def features(self, axis: int) -> np.ndarray:
        """Return the features of x or y, over (layer, label, mode)."""
        return self.stack({i: fit.sides[axis].features for i, fit in self.layers.items()})

    def marginals(self, axis: int) -> np.ndarray:
        """Return the marginal of x or y, over (layer, label)."""
        shape = len(self.axis), len(self.sides[axis].alphabet)
        check_dense("Stacking the layers", shape, "Choose one layer with sel")
        marginals = np.full(shape, np.nan)
        for position, fit in self.layers.items():
            marginals[position] = fit.sides[axis].marginal
        return marginals

    def similarities(self) -> np.ndarray:
        """Return the product of the correlations of f and of g with the pooled ones."""
        products = {i: np.prod(_overlaps(fit, self.pooled), 0) for i, fit in self.layers.items()}
        return self.stack({i: np.diagonal(product) for i, product in products.items()})


@dataclass(frozen=True, eq=False, kw_only=True)
class LayersRecipe(Recipe):
    """`each` is the recipe of the pooled fit and of each layer. Records end with their layer."""

    each: Recipe

    @classmethod
    def of(cls, each: Recipe) -> LayersRecipe:
        """Take the options of any recipe from the one that is repeated."""
        return cls(each=each, n_modes=each.n_modes, settings=each.settings, given=each.given)

    def sums(self, records: AnyRecords) -> Layered:
        """Sum up every layer."""
        *sizes, n_layers = (len(variable.alphabet) for variable in records.variables)
        check_dense("Summing up the layers", (n_layers, sum(sizes)), "Use fewer layers or labels")
        return Layered.of(records, as_tables=self.each.needs_only_table(records))

    def solve(self, sums: Layered) -> LayersFit:
        """Fit all records together, and then each layer."""
        each = replace(self.each, n_modes=self.n_modes, allows_fewer_modes=self.allows_fewer_modes)
        pooled: Any = each.solve(sums.pooled)
        shape = 2, len(sums.axis), sum(map(len, pooled.alphabets)), pooled.n_modes
        check_dense("The layers' features", shape, "Use fewer layers or modes")
        wider = replace(each, n_modes=pooled.n_modes + _SPARE_MODES, allows_fewer_modes=True)
        layers, failures = {}, {}
        for position, own in sums.layers.items():
            try:
                fit: Any = wider.solve(own)
            except ValueError as error:  # what the pooled fit passed, only a constant can fail
                failures[position] = str(error)
            else:
                layers[position] = replace(fit, recipe=each).rearranged(_alignment(fit, pooled))
        if not layers:
            raise ValueError(
                f"No layer of {sums.axis.name!r} can be fitted. In the first, "
                f"{listing(sums.axis.labels[[min(failures)]])}: {failures[min(failures)]}"
            )
        spare = {i: sums.layers[i] for i in failures if pooled.crosstab is not None}
        taken = {*pooled.dims, *RESERVED_NAMES, "similarity", "weight"}
        details = {"layers": layers, "failures": failures, "spare_tables": spare}
        return LayersFit.of(self, pooled, axis=sums.axis.renamed_to_avoid(taken, "by"), **details)

    def check(self, fit: LayersFit, sums: Layered, records: Any) -> None:
        """Name the layers that are too small, and check the pooled fit."""
        name, labels = fit.axis.name, fit.axis.labels
        if unfitted := [i for i in range(len(labels)) if i not in fit.layers]:
            reason = fit.failures.get(unfitted[0], "It has no records.")
            warn(
                f"The layers {listing(labels[unfitted])} of {name!r} are too small to fit, so "
                f"their modes are NaN. In the first: {reason}",
                DataWarning,
            )
        ranks = fit.sides[0].rank, fit.sides[1].rank
        sizes = {i: layer.sample and layer.sample.n_records for i, layer in fit.layers.items()}
        small = [i for i, n in sizes.items() if n and noise_edge(ranks, n) > _MOST_NOISE]
        if small and records and are_counts(records):
            sizes = {i: round(layer.total) for i, layer in fit.layers.items()}
            small = [i for i in small if noise_edge(ranks, fit.layers[i].total) > _MOST_NOISE]
        if small and not any(fit.pooled.regularize):
            warn(
                f"The layers {listing(labels[small])} of {name!r} are too small for their σ to "
                f"mean much: with {np.max([sizes[i] for i in small]):,} records or fewer, noise "
                f"alone gives about {_MOST_NOISE} or more. Merge layers, pool labels, or pass "
                "regularize=.",
                DataWarning,
            )
        self.each.check(fit.pooled, sums.pooled, records and records.first_variables(-1))


def alignment_under(study: Study) -> Alignment:
    """Line up the modes that a layer has under a study's new weights with its fitted ones."""
    layer = study.fitted
    again = study.fit(layer.n_modes + _SPARE_MODES)
    sides = [
        replace(own, features=features_of(new.alphabet.labels, own, "zero").values)
        if own.is_smooth  # the two may be on different grids
        else own
        for own, new in zip(layer.sides, again.sides, strict=True)
    ]
    return _alignment(again, replace(layer, sides=sides))


def _alignment(fit: ModesFit, reference: ModesFit) -> Alignment:
    """Give each mode of the `reference` the fit's mode that is most like it, with the same sign."""
    k = min(fit.n_modes, reference.n_modes)
    x, y = (overlap[:k] for overlap in _overlaps(fit, reference))
    matched = scipy.optimize.linear_sum_assignment(abs(x) + abs(y), maximize=True)
    # Where the association is reversed only one side can keep its sign, and that is x.
    signs = np.where(2 * x[matched] + y[matched] < 0, -1.0, 1.0)
    return Alignment(matched[1], signs)


def _overlaps(fit: ModesFit, reference: ModesFit) -> list[np.ndarray]:
    """Return the correlations of x's and of y's features, over (reference's mode, fit's mode)."""
    overlaps = []
    for own, other in zip(fit.sides, reference.sides, strict=True):
        mass = own.marginal[:, None]
        centred = [np.sqrt(mass) * (f - own.marginal @ f) for f in (other.features, own.features)]
        left, right = (ratio(f, np.linalg.norm(f, axis=0, keepdims=True)) for f in centred)
        overlaps.append(left.T @ right)
    return overlaps
