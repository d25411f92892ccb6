"""How records were sampled: the independent units, which are resampled, flipped or held out."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
import pandas as pd

from ..core.arguments import as_integer, check_choice
from ..core.arrays import random_signs, ratio
from ..core.messages import ApproximationWarning, listing, plural, warn
from ..inputs.controls import coordinate_named
from ..inputs.layout import Layout
from ..inputs.origin import Origin
from ..inputs.records import Records
from ..labels.encoding import Encoded, encode

UnitKind = Literal["record", "group", "block"]
# What to do with a stratum that has one unit, by the names of R's survey.lonely.psu.
Lonely = Literal["raise", "adjust", "certainty"]

_FEWEST_BLOCKS = 4
# With fewer degrees of freedom than this, the design's variances are too rough to rely on.
FEW_UNITS = 14

# The level at which a test that only gives a p-value must be able to reject.
USUAL_LEVEL = 0.05


class Sampling(NamedTuple):
    """The arguments that describe a design, as they were given."""

    weights: Any = None
    groups: Any = None
    strata: Any = None
    block: int | None = None
    lonely: Lonely = "raise"

    @property
    def given(self) -> list[str]:
        """The names of the arguments that were given."""
        names = "weights", "groups", "strata", "block"
        return [name for name in names if getattr(self, name) is not None]

    @property
    def labels(self) -> list[str]:
        """Those of them that hold a label for each record."""
        return [name for name in ("groups", "strata") if name in self.given]

    @property
    def kind(self) -> UnitKind:
        """What the independent units are."""
        return "block" if self.block else "record" if self.groups is None else "group"

    def describe(self, is_weighted: bool) -> dict[str, str]:
        """Give the attributes that a result has for the design."""
        names = ["weights"] * is_weighted + self.labels
        names += [f"blocks of {self.block}"] * bool(self.block)
        return {"design": ", ".join(names)} if names else {}

    def check(self) -> None:
        """Raise if some arguments cannot go together."""
        check_choice("lonely", self.lonely, get_args(Lonely))
        if self.block is not None and as_integer("block", self.block) and self.groups is not None:
            raise TypeError(
                "Give groups= or block=, not both. Groups are kept whole, which allows for any "
                "autocorrelation inside them."
            )


@dataclass(frozen=True, eq=False)
class Design:
    """Independent units, numbered stratum by stratum. Blocks are numbered in the order of time.

    `unit` is that of each record, and `stratum` that of each unit. Where identical records have
    been merged into one unit, `sizes` counts them. A record outside a subpopulation stays in the
    design, and `has_weight` is False for it. A unit may have no record.
    """

    kind: UnitKind
    unit: np.ndarray
    stratum: np.ndarray
    sizes: np.ndarray | None = None
    has_weight: np.ndarray | None = None
    lonely: Lonely = "raise"

    @classmethod
    def of(cls, sampling: Sampling, keys: np.ndarray, strata: Encoded | None) -> Design:
        """Make a unit of each key in each stratum, and require enough of them for a variance."""
        codes = np.zeros(len(keys), np.int64) if strata is None else strata.codes.astype(np.int64)
        kind, n_keys = sampling.kind, int(keys.max()) + 1
        found, unit = np.unique(codes * n_keys + keys, return_inverse=True)
        present, stratum, counts = np.unique(found // n_keys, False, True, True)
        if strata is not None and sampling.lonely == "raise" and counts.min() == 1 < counts.max():
            names = listing(lonely := strata.labels[present[counts < 2]])
            where = f"The strata {names} have" if lonely.size > 1 else f"The stratum {names} has"
            raise ValueError(
                f"{where} only 1 {kind}, but estimating a variance needs two. Pass lonely='adjust' "
                f"to compare such a {kind} with the mean of all, which errs on the safe side, or "
                "lonely='certainty' if it was certain to be sampled and so adds no variance. Or "
                "merge the stratum with a similar one. For a subpopulation, keep all records, and "
                "give the others weight zero."
            )
        if counts.max() < 2:
            where = "Each stratum" if len(counts) > 1 else "The data"
            raise ValueError(f"{where} has only 1 {kind}, but estimating a variance needs two.")
        return cls(kind, unit, stratum, lonely=sampling.lonely)

    def __len__(self) -> int:
        return len(self.stratum)

    @cached_property
    def counts(self) -> np.ndarray:
        """The number of records, groups or blocks that each unit stands for."""
        return np.ones(len(self)) if self.sizes is None else self.sizes

    @cached_property
    def strata(self) -> list[slice]:
        """Where the units of each stratum are."""
        starts = np.flatnonzero(np.diff(self.stratum, prepend=-1))
        return list(map(slice, starts, [*starts[1:], len(self)]))

    @cached_property
    def variance_factors(self) -> np.ndarray:
        """How much each unit's squared deviation from its stratum's mean counts in a variance."""
        n_units = np.bincount(self.stratum, self.counts)[self.stratum]
        return ratio(n_units, n_units - 1, float(self.lonely == "adjust"))

    @cached_property
    def is_filled(self) -> np.ndarray:
        """Whether each unit has any weight."""
        return np.bincount(self.unit, self.has_weight, len(self)) > 0

    @property
    def n_filled(self) -> int:
        """The number of records, groups or blocks that have any weight."""
        return round(self.counts[self.is_filled].sum())

    @property
    def degrees_of_freedom(self) -> int:
        """That number, less that of their strata."""
        return self.n_filled - len(np.unique(self.stratum[self.is_filled]))

    def where(self, has_weight: np.ndarray) -> Design:
        """Note which records have weight, and require two units of them."""
        design = replace(self, has_weight=None if has_weight.all() else has_weight)
        if design.degrees_of_freedom < 1:
            where = "Each stratum" if len(self.strata) > 1 else "The data"
            raise ValueError(
                f"{where} has weight in only 1 {self.kind}, but estimating a variance needs two."
            )
        return design

    def merged(self, *traits: np.ndarray) -> Design:
        """Merge the independent records that agree in their stratum and in all `traits`."""
        frame = pd.DataFrame(dict(enumerate([self.stratum[self.unit], *traits])))
        alike = frame.groupby(list(frame))
        sizes = alike.size()
        stratum = sizes.index.get_level_values(0).to_numpy()
        unit = alike.ngroup().to_numpy()
        return replace(self, unit=unit, stratum=stratum, sizes=sizes.to_numpy(float))

    def pooled(self, most: int, rng: np.random.Generator) -> Design:
        """Deal the units of each stratum at random into larger ones, about `most` in all.

        Those are independent too, and give the same variances with less work.
        """
        if len(self) <= most or self.sizes is not None:
            return self
        lengths = np.bincount(self.stratum)
        n_pools = np.clip(lengths * most // len(self), 2, lengths)
        first_pools = np.cumsum(n_pools) - n_pools
        pool = first_pools[self.stratum] + self._shuffled(rng) % n_pools[self.stratum]
        stratum = np.repeat(np.arange(len(n_pools)), n_pools)
        return replace(self, unit=pool[self.unit], stratum=stratum)

    def signs(self, n_draws: int, rng: np.random.Generator) -> np.ndarray:
        """Draw a sign for each unit, over (draw, unit); for a merged one, the sum of its signs."""
        if self.sizes is None:
            return random_signs(rng, (n_draws, len(self))).astype(float)
        whole = np.ceil(self.sizes - 1e-9).astype(np.int64).clip(1)
        sums = 2.0 * rng.binomial(whole, 0.5, (n_draws, len(self))) - whole
        return sums * np.sqrt(self.sizes / whole)

    def centred(self, values: np.ndarray) -> np.ndarray:
        """Take each stratum's mean out of values over (…, unit), and make up the variance lost."""
        starts = [stratum.start for stratum in self.strata]
        n_units = np.add.reduceat(self.counts, starts)
        means = np.add.reduceat(values, starts, axis=-1) / n_units
        means[..., n_units < 2] = values.sum(axis=-1, keepdims=True) / n_units.sum()
        return (values - self.counts * means[..., self.stratum]) * np.sqrt(self.variance_factors)

    def folds(
        self, n_folds: int, rng: np.random.Generator
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield how much of each unit to fit on, and how much to hold out.

        A series is held out in runs of blocks, and the block at either end of a run is left unused.
        """
        remaining = sizes = np.rint(self.counts).astype(np.int64)
        is_series = self.kind == "block"
        if sizes.sum() < (least := max(n_folds, 4) if is_series else n_folds):
            raise ValueError(
                f"{n_folds} folds need at least {plural(least, self.kind)}; got {sizes.sum()}."
            )
        if is_series:
            runs = (
                np.arange(s.stop - s.start) * n_folds // (s.stop - s.start) for s in self.strata
            )
            order = np.concatenate(list(runs))
        else:
            order = self._shuffled(rng) % n_folds
        for fold in range(n_folds):
            share = 1 / (n_folds - fold)
            held = 1 * (order == fold) if self.sizes is None else rng.binomial(remaining, share)
            remaining, fitted = remaining - held, sizes - held
            if is_series:
                is_same_series = np.diff(self.stratum) == 0
                fitted[1:][is_same_series & (held[:-1] > 0)] = 0
                fitted[:-1][is_same_series & (held[1:] > 0)] = 0
            yield fitted, held

    def by_record(self, times: np.ndarray) -> np.ndarray:
        """Turn how often each unit is taken into a factor for each record's weight."""
        return (times / self.counts)[self.unit]

    def weigh(self, records: Records[Any], times: np.ndarray) -> np.ndarray:
        """Return the weight of each record, if each unit is taken so many `times`."""
        return self.by_record(times) * records.masses

    def _shuffled(self, rng: np.random.Generator) -> np.ndarray:
        """Rank the units at random, but stratum by stratum."""
        order = np.lexsort((rng.permutation(len(self)), self.stratum))
        return np.argsort(order)


def read_design(records: Records[Any], sampling: Sampling) -> tuple[Records[Any], Design]:
    """Line the design up with the records as they were given, and give them its weights.

    Those that are not zero are scaled to a mean of 1.
    """
    origin = records.origin or Origin(None, (len(records),))
    layout, positions = _layout(origin, sampling), origin.positions
    labels: dict[str, Encoded] = {}
    for role in sampling.labels:
        codes, names = encode(layout.columns[role].values, role)
        labels[role] = Encoded(layout.spread(role, codes), names)
        require_labels(labels[role].codes[positions], role)
    if (weights := layout.weights()) is not None:
        records = _weighted(records, weights[positions])
    if records.weights is not None:
        weights = records.weights / records.weights.max()  # their sum must not overflow
        records = replace(records, weights=weights / weights[weights > 0].mean())
    groups, strata, rows = labels.get("groups"), labels.get("strata"), positions
    if groups is not None and strata is not None:
        # A group whose records were all dropped stays in its stratum, as one of weight zero does.
        is_in_design = np.isin(strata.codes, strata.codes[positions]) & (groups.codes >= 0)
        rows = np.append(positions, np.flatnonzero(is_in_design))
    if sampling.block:
        check_span(int(np.ptp(steps := origin.steps())) + 1, sampling.block)
        keys = blocks_of(steps, sampling.block)
    else:
        keys = np.arange(len(records)) if groups is None else groups.codes[rows]
    design = Design.of(sampling, keys, strata and strata._replace(codes=strata.codes[rows]))
    return records, replace(design, unit=design.unit[: len(records)]).where(records.masses > 0)


def check_enough_units(design: Design, level: float) -> None:
    """Raise if the units' signs have too few patterns to reach `level`. Warn of few units."""
    n_units, least = design.n_filled, 1 + int(np.ceil(-np.log2(level)))
    if n_units < least:
        raise ValueError(
            f"There are too few {design.kind}s for a test at level {level:g}: it takes {least}, "
            f"and the data has {n_units}." + " Use a shorter block." * (design.kind == "block")
        )
    if design.kind != "record" and design.degrees_of_freedom < FEW_UNITS:
        n_strata = n_units - design.degrees_of_freedom
        units = plural(n_units, design.kind) + f" in {n_strata} strata" * (n_strata > 1)
        warn(
            f"With only {units}, the test is rough and has little power.",
            ApproximationWarning,
        )


def require_labels(codes: np.ndarray, role: str) -> None:
    """Raise for a record that has no group or stratum."""
    if n_gaps := np.count_nonzero(codes < 0):
        raise ValueError(f"{role} is missing for {plural(n_gaps, 'complete record')}.")


def check_span(n_steps: int, block: int) -> None:
    """Raise for a series that has too few blocks."""
    if n_steps < _FEWEST_BLOCKS * block:
        raise ValueError(
            f"block={block} is longer than the series allows: its complete records span "
            f"{plural(n_steps, 'step')}, so a block can be at most {n_steps // _FEWEST_BLOCKS}."
        )


def blocks_of(steps: np.ndarray, block: int) -> np.ndarray:
    """Cut the span of the steps into runs of about equal length, at least `block` if it allows."""
    span = int(np.ptp(steps)) + 1
    return (steps - steps.min()) * (span // block) // span


def _layout(origin: Origin, sampling: Sampling) -> Layout:
    """Line the arguments up. Text is the name of one of the records' coordinates."""
    rows = origin.detached().template
    given = {role: getattr(sampling, role) for role in sampling.given if role != "block"}
    for role, value in given.items():
        if isinstance(value, str) and value.partition(".")[0] in getattr(rows, "coords", ()):
            given[role] = coordinate_named(value, [rows], role)
    layout = Layout({"the data": rows} | given)
    if layout.shape != origin.shape:
        raise ValueError(
            f"{' or '.join(given)} has a dimension that the records lack: they have the shape "
            f"{origin.shape}, which it would broadcast to {layout.shape}."
        )
    return layout


def _weighted(records: Records[Any], weights: np.ndarray) -> Records[Any]:
    if not weights.any():
        raise ValueError("Nothing is left to count: every complete record has weight zero.")
    own = records.weights
    if own is not None and not np.allclose(own / own.max(), weights / weights.max(), 1e-6, 0):
        raise ValueError(
            "This fit was made with other weights, and has kept them. Leave weights= out, or fit "
            "again with these."
        )
    return replace(records, weights=None).reweighted(weights / weights.max())
