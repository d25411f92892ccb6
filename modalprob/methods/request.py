"""The steps of `decompose`: check its options, read, build one recipe, and solve."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from ..bases.builtin import kind_of
from ..core.arguments import NumberOrPair, as_integer, as_pair
from ..core.containers import is_anndata, is_chunked
from ..inputs.controls import named_controls
from ..inputs.pairs import pair_inputs, read_pair
from ..inputs.records import AnyRecords, Records
from ..inputs.three_way import layer_input
from ..inputs.variables import Input, Missing
from ..sums.crosstab import Crosstab, count_records, with_pruned_pair
from ..sums.pruning import Rare, read_pruning
from ..sums.totals import Totals
from .layers.fit import LayersRecipe
from .layers.inputs import check_layer_count, read_three_way
from .layers.sums import Layered
from .pair.checks import check_empty_lines
from .pair.fit import ModesFit, keep_if_few
from .pair.joint import Joint
from .pair.recipes import recipe_for_records, recipe_for_table, with_row_controls
from .pair.sources import as_crosstab
from .pair.tables import TableRecipe

# The options that only a table with free features can honour.
_FOR_FREE_TABLES = "px", "py", "start", "partitions"


@dataclass(frozen=True, eq=False, kw_only=True)
class Request:
    """The arguments of `modalprob.decompose` that say what to read, and which fit to make."""

    bases: tuple[Any, Any]
    given: Any
    given_basis: Any
    batch: Any
    by: Any
    regularize: NumberOrPair
    min_count: NumberOrPair
    rare: Rare
    weights: Any
    missing: Missing
    totals: Totals
    px: Any
    py: Any
    start: ModesFit | None
    partitions: int | None

    @cached_property
    def min_counts(self) -> tuple[float, float]:
        """The least count of a label of x, and of y."""
        return read_pruning(self.min_count, self.rare)

    def check(self, x: Any, y: Any) -> None:
        """Raise if some options cannot go together, or do not suit a table or records."""
        known, restricting = self._given("px", "py"), self._bases_of("side information")
        if self.by is not None:
            _refuse(self._given(*_FOR_FREE_TABLES), "cannot be combined with by=")
        if self.partitions is not None:
            as_integer("partitions", self.partitions)
            if y is None or not is_chunked(x, y, self.weights):
                _refuse(["partitions"], "can only be used with records that Dask holds")
            _refuse(known + restricting, "cannot be combined with partitions=")
            if self.rare == "drop" and any(self.min_counts):
                raise ValueError("With partitions=, min_count needs rare='pool'.")
        if y is None:
            for_records = self._bases_of("bins", "curves") + self._given("weights")
            for_records += ["missing"] * (self.missing != "drop")
            _refuse(for_records, "can only be used with records (x and y)")
            if self.by is not None:
                for_records = restricting + ["given"] * self._has_controls
                _refuse(for_records, "can be combined with by= only for records")
                _refuse(self._given("batch"), "cannot be combined with by=")
        elif self.totals != "raise":
            _refuse(["totals"], "can only be used with a table")
        elif self.batch is not None:
            raise TypeError(
                "batch= is for the rows of a table. Count the records first, with mp.count(x, y), "
                "and give a batch for each label of x. For a batch of each record, use given=."
            )
        if self.given is None and self.given_basis is not None:
            raise TypeError("given_basis= can only be used with given=.")
        for name in ["given"] * self._has_controls + self._given("batch"):
            _refuse(self._given(*_FOR_FREE_TABLES), f"cannot be combined with {name}=")
        if restricting:
            _refuse(known + self._given("start"), "cannot be combined with side information")
        if known:
            penalty = ["regularize"] * any(as_pair("regularize", self.regularize))
            _refuse(penalty + self._given("start"), "cannot be combined with px or py")

    def fit_table(self, options: TableRecipe, table: Any) -> Any:
        """Fit a table of two variables, or of their layers too."""
        if self.by is not None:
            layered = read_three_way(table, self.by, self.totals, self.min_counts, self.rare)
            return self._solve(LayersRecipe.of(options), layered)
        if isinstance(table, Joint) and self.totals not in ("raise", "keep"):
            raise TypeError("totals= can only be used with a table, as in Joint.from_table.")
        joint = table if isinstance(table, Joint) else Joint.from_table(table, totals=self.totals)
        as_given = as_crosstab(joint, "decompose")
        crosstab = as_given.pruned(self.min_counts, self.rare)
        expects_gaps = self._given("px", "py") or self._bases_of("side information")
        if not (joint is table or _is_sparse(table) or expects_gaps):
            check_empty_lines(crosstab)
        recipe, extended = recipe_for_table(options, crosstab, self.bases, (self.px, self.py))
        if not self._has_controls and self.batch is None:
            return self._solve(recipe, extended)
        crosstab = crosstab.extended(crosstab.alphabets[0], extended.alphabets[1])
        controls = self.given, self.given_basis, self.batch
        return self._solve(with_row_controls(recipe, as_given, crosstab, *controls), crosstab)

    def fit_records(self, options: TableRecipe, x: Any, y: Any) -> Any:
        """Fit the records of two variables, with any controls and layers."""
        controls = named_controls(self.given, self.given_basis, [x, y])
        data, kept = self._read_records(x, y, controls)
        options = replace(options, given=tuple(controls))
        if isinstance(data, Crosstab):
            recipe, data = recipe_for_table(options, data, self.bases, (self.px, self.py))
        else:
            recipe, data = recipe_for_records(options, data, self.bases)
        fit = self._solve(recipe if self.by is None else LayersRecipe.of(recipe), data)
        return fit if kept is None else replace(fit, kept_records=kept)

    def _read_records(
        self, x: Any, y: Any, controls: dict[Hashable, Input]
    ) -> tuple[AnyRecords | Crosstab, Records[Any] | None]:
        """Return the records. If their table will do, return that, and a copy of them to keep."""
        # Whoever shrinks or prunes rare labels knows that there are some.
        is_checked = not any(as_pair("regularize", self.regularize) + self.min_counts)
        inputs = pair_inputs(x, y, self.bases, allows_curves=True)
        inputs = [given._replace(is_checked=is_checked) for given in inputs]
        inputs += controls.values()
        inputs += [] if self.by is None else [layer_input(self.by, [x, y])]
        records = read_pair(inputs, self.weights, self.missing)
        if len(inputs) == 2 and not any(variable.is_smooth for variable in records.variables):
            if self.partitions is not None:
                return records, None
            return count_records(records, self.min_counts, self.rare), keep_if_few(records)
        unusable = self._given(*_FOR_FREE_TABLES)
        _refuse(unusable, "can only be used with categorical or binned variables")
        _check_options_for_labels(records, regularize=self.regularize, min_count=self.min_count)
        if self.by is not None:
            check_layer_count(records.variables[-1].alphabet)
        return with_pruned_pair(records, self.min_counts, self.rare), None

    def _solve(self, recipe: Any, data: Any) -> Any:
        """Fit records or sums, and warn of what is doubtful in the fit."""
        if self.partitions is not None:
            fit = recipe.solve_partitioned(data, self.partitions, self.min_counts, self.start)
        elif isinstance(data, Crosstab | Layered):
            fit = recipe.solve(data) if self.start is None else recipe.solve(data, self.start)
        else:
            return recipe.fit(data)
        recipe.check(fit, data, None)
        return fit

    @property
    def _has_controls(self) -> bool:
        names = getattr(self.given, "columns", self.given)
        is_empty = isinstance(names, list | tuple | Mapping | pd.Index) and not len(names)
        return not (self.given is None or is_empty)

    def _given(self, *names: str) -> list[str]:
        return [name for name in names if getattr(self, name) is not None]

    def _bases_of(self, *kinds: str) -> list[str]:
        named = zip(("x_basis", "y_basis"), self.bases, strict=True)
        return [name for name, basis in named if kind_of(basis) in kinds]


def _is_sparse(table: Any) -> bool:
    """Say whether a table comes in a form in which empty rows and columns are usual."""
    return hasattr(table, "tocoo") or is_anndata(table)


def _refuse(options: list[str], reason: str) -> None:
    if options:
        raise TypeError(f"{' and '.join(f'{name}=' for name in options)} {reason}.")


def _check_options_for_labels(records: AnyRecords, **options: NumberOrPair) -> None:
    """Raise if an option was meant for a smooth variable, on which it has no effect."""
    pair = records.variables[:2]
    are_all_smooth = all(variable.is_smooth for variable in pair)
    for name, value in options.items():
        is_meant_for_each = are_all_smooth or isinstance(value, tuple | list)
        for amount, variable in zip(as_pair(name, value), pair, strict=True):
            if amount and variable.is_smooth and is_meant_for_each:
                raise ValueError(
                    f"{name}= is for labels, but {variable.alphabet.name!r} is continuous. To "
                    "smooth its features, use fewer knots."
                )
