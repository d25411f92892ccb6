"""What every test and interval starts from: a recipe, its records, and how they were sampled."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from ..core.messages import ApproximationWarning, warn
from ..fit.pipeline import Fit, Recipe
from ..inputs.counts import warn_of_counts
from ..inputs.fields import Field
from ..inputs.records import ChunkedRecords, Records
from ..inputs.sample import Sample, SampleSize
from ..inputs.samples import complete_samples
from ..sums.crosstab import Crosstab, count_records
from .chunked import UnitTask, sum_chunks_by_unit
from .design import Design, Sampling, read_design
from .sampled_rows import describe_choices, read_row_design, sampled_axis


@dataclass(frozen=True, eq=False)
class Study:
    """A recipe and the records to replay it on. `n` is their effective number.

    A table stands for its own records, and has no `raw` ones. Those in Dask are followed by their
    groups and strata, and have no `known_design` until they have been summed. `fitted` is the
    fit that the user gave, if any, and `counted` has any records that the table was made from.
    If a table's labels on a `sampled_axis` were sampled whole, they are the design's records.
    """

    recipe: Recipe
    sampling: Sampling
    n: float
    table: Crosstab | None = None
    raw: Any = None
    known_design: Design | None = None
    fitted: Any = None
    counted: Any = None
    sampled_axis: int | None = None

    # Whether it is only of the records that a fit with learned features has held out.
    is_held_out: ClassVar[bool] = False

    @classmethod
    def of(cls, recipe: Recipe, source: Any, sampling: Sampling, n: SampleSize = None) -> Study:
        """Attach a design to a table, or to records."""
        if isinstance(source, Crosstab):
            return cls._of_table(recipe, source, sampling, n)
        if n is not None:
            raise TypeError(
                "n= is for a table. With records, the sample size is their number, so leave n= out."
            )
        records, design, is_counted = source, None, recipe.needs_only_table(source)
        if is_counted and not (sampling.given or records.is_weighted):
            table = count_records(records)
            return cls(recipe, sampling, table.total, table, counted=records)
        if isinstance(records, Records):
            if isinstance(records.variables[0], Field):
                records = complete_samples(records)
            elif sampling.kind == "record":
                warn_of_counts(records)
            records, design = read_design(records, sampling)
        size = records.sample.size(records.total, "effective")
        study = cls(recipe, sampling, size, None, records, design)
        return replace(study, table=count_records(study.records)) if is_counted else study

    @classmethod
    def _of_table(cls, recipe: Recipe, table: Crosstab, sampling: Sampling, n: SampleSize) -> Study:
        if recipe.has_sampled_rows and sampling.groups is None:
            sampling = sampling._replace(groups=table.dims[0])
        if (axis := sampled_axis(table, sampling)) is not None:
            if n is not None:
                raise TypeError(
                    "n= is not needed when a table's rows are the groups. Leave it out."
                )
            design = read_row_design(table, axis, sampling)
            return cls(recipe, sampling, len(design), table, known_design=design, sampled_axis=axis)
        if isinstance(sampling.groups, str):
            raise ValueError(f"The table has no {sampling.groups!r}. {describe_choices(table)}")
        if sampling.given:
            raise TypeError(
                f"{' and '.join(f'{name}=' for name in sampling.given)} can only be used with "
                f"records, and not with a table of counts. {describe_choices(table)}"
            )
        return cls(recipe, sampling, sample_size_of(table.sample, table.total, n), table)

    @property
    def is_chunked(self) -> bool:
        """Whether Dask holds the records."""
        return isinstance(self.raw, ChunkedRecords)

    @property
    def attrs(self) -> dict[str, Any]:
        """What a result records of the design."""
        return self.sampling.describe(self.raw is not None and self.raw.is_weighted)

    @cached_property
    def records(self) -> Any:
        """The records that the recipe sums up."""
        if self.raw is None and self.table is not None:
            return self.table.records()
        n_further = len(self.sampling.labels) * self.is_chunked
        return self.raw.first_variables(len(self.raw.variables) - n_further)

    @cached_property
    def design(self) -> Design:
        """The units of records in memory. Those of a table are merged cell by cell."""
        if self.known_design is not None:
            return self.known_design
        counts, cells = self.records.weights, np.arange(len(self.records))
        return Design("record", cells, np.zeros_like(cells), counts * (self.n / counts.sum()))

    @cached_property
    def sums(self) -> Any:
        """All that the recipe needs of the records."""
        return self.recipe.sums(self.records) if self.table is None else self.table

    def fit(self, n_modes: int | None) -> Any:
        """Replay the recipe, for up to `n_modes` modes."""
        return self.recipe_for(n_modes).solve(self.sums)

    def recipe_for(self, n_modes: int | None) -> Recipe:
        """Return the recipe that quietly finds up to `n_modes` modes."""
        settings = replace(self.recipe.settings, tol=self.recipe.settings.fine_tol, progress=False)
        return replace(self.recipe, n_modes=n_modes, allows_fewer_modes=True, settings=settings)

    def sum_by_unit(
        self, task: UnitTask, rng: np.random.Generator, design: Design | None = None
    ) -> tuple[Design, Any]:
        """Return the units and a row of sums for each; for a merged unit, those of one record."""
        if self.is_chunked:
            return sum_chunks_by_unit(self.raw, self.sampling, task, rng)
        design = design or self.design
        sums = task(self.records, design.unit, len(design))
        return design, sums if design.sizes is None else sums * (1 / design.sizes[:, None])

    def require_in_memory(self, what: str) -> None:
        """Raise if Dask holds the records."""
        if self.is_chunked:
            raise ValueError(self.raw.too_large_to_load(what))


def sample_size_of(sample: Sample, total: float, n: SampleSize) -> float:
    """Return the number of records that a table with this `total` stands for."""
    size = sample.size(total, n)
    if size < 2:
        raise ValueError(f"Inference needs two records or more; got {size:g}.")
    if sample.has_uneven_weights(total):
        warn(
            "The records' weights are uneven. One sample size for all cells is too optimistic if "
            "the weights depend on x or y, as they do after raking. Pass the records themselves, "
            "as x and y or as data=, with weights=. If the weights are counts and n= is their sum, "
            "ignore this warning.",
            ApproximationWarning,
        )
    return size


def require_modes(n_modes: int, fit: Fit[Any]) -> int:
    """Raise if the replayed `fit` has fewer than `n_modes` modes."""
    if n_modes > fit.n_modes:
        raise ValueError(
            f"n_modes can be at most {fit.n_modes}, which is all that these variables have; "
            f"got {n_modes}."
        )
    return n_modes
