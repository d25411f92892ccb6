"""Columns whose levels are partially pooled: each level has an effect, drawn from one normal."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from ...core.messages import DataWarning, listing, quote, warn
from ...inputs.columns import as_column, as_times
from ...inputs.variables import MOST_FLOAT_LEVELS
from ...labels.alphabet import Alphabet, free_axis
from ...labels.encoding import encode
from ...labels.indexes import warn_of_lookalikes
from ..building.builder import Arrays, Builder, Pool, Tensor
from ..building.priors import Slot, check_scale
from ..categorical import Logits
from ..classifier import Training
from ..diagnostics.counts import Grouping
from ..sampling.draws import Draws, Quantity
from ..saving import State
from .weights import contrast_axis, unit_contrasts

_START = 0.5
_NO_EFFECT = (
    "The model has no effect for them. Use predict, which draws new levels from their group, or "
    "build the model on a categorical that has them as categories."
)


@dataclass(frozen=True, eq=False)
class Pooling:
    """The levels of each pooled column.

    A record's levels travel with its features, as further columns that hold their positions. A
    position past the end stands for a level that the fit did not have.
    """

    levels: Mapping[Hashable, Alphabet]

    @classmethod
    def fit(cls, columns: Mapping[Hashable, Any]) -> Self:
        """Find the levels of some columns, which must hold labels."""
        levels = {name: _levels_of(name, column) for name, column in columns.items()}
        if len({_key(name, "") for name in levels}) < len(levels):
            raise ValueError(f"The pooled columns {listing(levels)} need distinct names as text.")
        return cls(levels)

    @classmethod
    def restore(cls, state: State) -> Self:
        """Undo `state`."""
        names = state["pooled"].labels if "pooled" in state else ()
        return cls({name: state[f"pooled_{i}"] for i, name in enumerate(names)})

    def state(self) -> State:
        """Return what a file holds of the levels."""
        names = Alphabet("column", pd.Index(list(self.levels), tupleize_cols=False))
        levels = {f"pooled_{i}": axis for i, axis in enumerate(self.levels.values())}
        return {"pooled": names, **levels} if levels else {}

    def avoiding(self, names: Collection[str]) -> Self:
        """Rename the dimensions of levels that have the name of another of the part's."""
        return replace(
            self, levels={k: v.renamed_to_avoid(names, "level") for k, v in self.levels.items()}
        )

    def positions(self, name: Hashable, takes_new: bool, column: Any) -> np.ndarray:
        """Return a column's positions over (record, 1), with NaN where it is missing."""
        values, axis = as_column(column, _role(name)).values, self.levels[name]
        codes, labels = encode(values, axis.name).without_unused_labels()
        found = (axis.find(labels) if takes_new else axis.require(labels, _NO_EFFECT)).astype(float)
        _warn_of_misspelt_levels(name, labels[found < 0], axis.labels)
        found[found < 0] = len(axis) + np.arange(np.sum(found < 0))
        return np.append(found, np.nan)[codes, None]

    def split(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the features of some rows, and their positions over (row, pooled column)."""
        width = rows.shape[1] - len(self.levels)
        return rows[:, :width], rows[:, width:]

    def data(self, rows: np.ndarray) -> Arrays:
        """Return the model's data for rows of features and positions."""
        features, positions = self.split(rows)
        arrays = {"features": np.ascontiguousarray(features)} if features.shape[1] else {}
        pairs = zip(self.levels, positions.T, strict=True)
        return arrays | {_key(name, "levels"): own.astype(np.int32) for name, own in pairs}

    @property
    def slots(self) -> dict[str, Slot]:
        """The parameters that take priors."""
        return {_key(name, "scale"): Slot((), check_scale) for name in self.levels}

    @property
    def keys(self) -> list[str]:
        """The other variables that `add` adds."""
        return [_key(name, what) for name in self.levels for what in ("standard", "effect")]

    def add(self, builder: Builder, row: str, training: Training) -> list[tuple[Tensor, Tensor]]:
        """Add each column's effects, and each row's position among them."""
        py, terms = training.moments.py, []
        contrast, contrasts = contrast_axis(builder, py), unit_contrasts(py)
        for name, axis in self.levels.items():
            scale = builder.prior(_key(name, "scale"), pm.HalfNormal, start=_START)
            start = np.zeros((len(axis), len(contrast)))
            standard = builder.random(
                _key(name, "standard"), pm.Normal, axis, contrast, start=start
            )
            builder.pools.append(Pool(standard.name, scale, is_standard=True))
            effect = scale * pt.dot(standard, contrasts)
            effect = builder.derived(_key(name, "effect"), effect, axis, training.classes)
            own = builder.checked(builder.data(_key(name, "levels"), row), len(axis))
            terms.append((effect, own))
        return terms

    def quantities(self, draws: Draws, classes: Alphabet) -> dict[str, Quantity]:
        """Return the scales and the effects."""
        found = {}
        for name, axis in self.levels.items():
            scale, effect = _key(name, "scale"), _key(name, "effect")
            found[scale] = Quantity(draws[scale], [], "sd of the levels' log-odds", None)
            found[effect] = Quantity(draws[effect], [axis, classes], "logit of the level", None)
        return found

    def logits(
        self, draws: Draws, positions: np.ndarray, py: np.ndarray, rng: np.random.Generator
    ) -> Iterable[Logits]:
        """Return each column's term. Each new level is drawn once for each draw, from its group."""
        for (name, axis), own in zip(self.levels.items(), positions.T, strict=True):
            effects = draws[_key(name, "effect")]
            if (n_new := int(np.nanmax(own, initial=0)) + 1 - len(axis)) > 0:
                new = rng.standard_normal((len(draws), n_new, len(py) - 1)) @ unit_contrasts(py)
                effects = np.hstack([effects, draws[_key(name, "scale")][:, None, None] * new])
            yield _indexed(effects, own)

    def groupings(self, positions: np.ndarray) -> list[Grouping]:
        """Group rows by the levels of each column."""
        names = ([f"{name}[{label}]" for label in a.labels] for name, a in self.levels.items())
        return list(map(Grouping.of_levels, positions.T.astype(int), names))


def _indexed(effects: np.ndarray, positions: np.ndarray) -> Logits:
    known, gaps = np.nan_to_num(positions).astype(int), 0 * positions[:, None]
    return lambda batch: effects[batch].take(known, axis=1) + gaps


def _key(name: Hashable, what: str) -> str:
    """Name a variable of a column, without the marks that PyMC's names may not hold."""
    return f"{name}_{what}".replace("/", "_").replace("::", "_")


def _role(name: Hashable) -> str:
    return f"Column {quote(name)} of features"


def _warn_of_misspelt_levels(name: Hashable, new: pd.Index, fitted: pd.Index) -> None:
    """Warn of new levels that are fitted ones but for their type, case or spaces."""

    def spelling(label: Any) -> str:
        return str(label).strip().casefold().removesuffix(".0")

    known = {spelling(label): label for label in fitted} if len(new) else {}
    if alike := [label for label in new if spelling(label) in known]:
        warn(
            f"{quote(name)} has {listing(alike)}, where the fit had "
            f"{listing([known[spelling(label)] for label in alike])}. They are taken for new "
            "levels, and drawn from their group. If they are the same, give them as in the fit.",
            DataWarning,
        )


def _levels_of(name: Hashable, column: Any) -> Alphabet:
    values = as_column(column, _role(name)).values
    encoded = encode(values, str(name))
    if isinstance(values.dtype, pd.CategoricalDtype):
        labels = encoded.labels
    else:
        labels = encoded.without_unused_labels().labels
        is_float = labels.inferred_type in ("floating", "mixed-integer-float", "decimal")
        if as_times(values) is not None or (is_float and (labels.astype(float) % 1 != 0).any()):
            raise ValueError(
                f"pooled= takes columns of labels, and {quote(name)} is a quantity, with values "
                f"such as {listing(labels, 3)}. Leave it as a feature, or bin it, or make it a "
                "categorical if each value is a level."
            )
        if is_float and len(labels) > MOST_FLOAT_LEVELS:
            raise ValueError(
                f"pooled= takes columns of labels, and {quote(name)} may be a quantity: it holds "
                f"{len(labels):,} different whole numbers as floats. If they are codes, convert "
                "them with .astype('Int64') or .astype('category')."
            )
        warn_of_lookalikes(labels, str(name))
    if len(labels) < 2:
        raise ValueError(f"{quote(name)} has fewer than two levels, so there is nothing to pool.")
    return free_axis(name, labels, "level")
