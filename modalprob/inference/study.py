"""What every test and interval starts from: a recipe, its records, and how they were sampled."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..bases.builtin import kind_of
from ..core.arguments import NumberOrPair, as_pair
from ..core.messages import ApproximationWarning, DataWarning, byte_size, warn
from ..fit.pipeline import Fit, Recipe
from ..inputs import again
from ..inputs.fields import Field
from ..inputs.pairs import pair_inputs
from ..inputs.records import MOST_BYTES_KEPT, ChunkedRecords, Records
from ..inputs.sample import SampleSize
from ..inputs.samples import complete_samples
from ..inputs.variables import MOST_FLOAT_LEVELS, Missing, holds_floats
from ..methods.additive.fit import AdditiveFit
from ..methods.cca.fit import CCAFit
from ..methods.layers.fit import LayersFit
from ..methods.many.fit import PairsFit
from ..methods.pair.count import count_records
from ..methods.pair.fit import ModesFit
from ..methods.pair.restricted import BasisRecipe
from ..methods.pair.sources import as_crosstab
from ..methods.pair.tables import TableRecipe
from ..methods.result import Result, fit_of
from ..sums.crosstab import Crosstab
from . import rereading
from .chunked import UnitTask, sum_chunks_by_unit
from .design import Design, Sampling, are_distinct_cells, read_design, warn_of_counts

# Weights are as good as equal if the effective sample size is this share of the records.
_EVEN_SHARE = 0.95
# Two series with this lag-one correlation add a fifth to the variance of their covariance.
_LEAST_MEMORY = 0.3


@dataclass(frozen=True, eq=False)
class Study:
    """A recipe and the records to replay it on. `n` is their effective number.

    A table stands for its own records, and has no `raw` ones. Those in Dask are followed by their
    groups and strata, and have no `known_design` until they have been summed.
    """

    recipe: Recipe
    sampling: Sampling
    n: float
    table: Crosstab | None = None
    raw: Any = None
    known_design: Design | None = None
    fitted_modes: int | None = None

    @property
    def is_table(self) -> bool:
        """Whether the recipe is that of a table with free features."""
        return type(self.recipe) is TableRecipe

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
        return again.first_variables(self.raw, len(self.raw.variables) - n_further)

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

    def require_modes(self, n_modes: int, fit: Fit[Any]) -> int:
        """Refuse a number of modes that the replayed `fit` falls short of."""
        if n_modes > fit.n_modes:
            raise ValueError(
                f"n_modes can be at most {fit.n_modes}, which is all that these variables have; "
                f"got {n_modes}."
            )
        return n_modes

    def unheeded_memory(self, fit: Fit[Any]) -> str | None:
        """Say so if a CCA's samples are an autocorrelated series, and are taken as independent."""
        if not isinstance(fit, CCAFit) or self.is_chunked or self.sampling.kind != "record":
            return None
        origin = self.records.origin
        if origin is None or not origin.has_times or np.ptp(steps := origin.steps()) < 20:
            return None
        memories = []
        for axis in (0, 1):
            scores = np.bincount(steps, fit.scores(self.records, axis, 1)[:, 0])
            memories.append(np.sum(scores[1:] * scores[:-1]) / np.sum(scores**2))
        if min(memories) < max(_LEAST_MEMORY, 3 / np.sqrt(self.n)):
            return None
        return (
            "the samples are a series, and the first features have the lag-one correlations "
            "{:.2f} and {:.2f}, which call for block=".format(*memories)
        )

    def recipe_for(self, n_modes: int | None) -> Recipe:
        """Return the recipe that quietly finds up to `n_modes` modes."""
        settings = replace(self.recipe.settings, progress=False)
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
        """Refuse records that Dask holds."""
        if self.is_chunked:
            raise ValueError(self.raw.too_large_to_load(what))

    @property
    def has_symbols(self) -> bool:
        """Whether the recipe takes ``regularize=``."""
        if not (self.is_table or isinstance(self.recipe, BasisRecipe)):
            return False
        return self.table is not None or not all(v.curves for v in self.records.variables[:2])

    def regularised(self, regularize: NumberOrPair | None) -> Study:
        """Override the recipe's ``regularize``, unless that is None."""
        if regularize is None:
            return self
        amounts: Any = {"regularize": as_pair("regularize", regularize)}
        if self.has_symbols:
            return replace(self, recipe=replace(self.recipe, **amounts))
        if any(amounts["regularize"]):
            raise TypeError(
                "regularize= is for the labels of two variables. It does not apply to curves "
                "alone, known marginals, a CCA or many variables."
            )
        return self


def read_study(
    what: str,
    x: Any,
    y: Any,
    sampling: Sampling,
    *,
    data: Any = None,
    n: SampleSize = None,
    missing: Missing = "drop",
    bases: tuple[Any, Any] | None = None,
) -> Study:
    """Read a fit, a table, or the records of x and y. `what` names the method in errors."""
    sampling.check()
    is_fit = isinstance(x, Result) and y is None
    if data is not None and not is_fit:
        raise TypeError("data= is for the records of a fit, which must then be the only argument.")
    if y is not None:
        inputs = pair_inputs(x, y, bases, allows_curves=True)
        if any(kind_of(given.basis) == "side information" for given in inputs):
            raise TypeError(f"{what} takes side information in a fit. Use mp.decompose first.")
        if bases is None:
            inputs = [given._replace(asks_of_whole_floats=False) for given in inputs]
        records = rereading.read_pair_with_design(inputs, sampling, missing)
        if bases is None:
            _warn_of_whole_floats(records)
        return _of_records(None, records, sampling, n)
    if any(basis is not None for basis in bases or ()):
        raise TypeError("x_basis= and y_basis= can only be used with records (x and y).")
    if is_fit:
        study = _of_fit(what, fit_of(x), sampling, data, n)
        return replace(study, fitted_modes=x.n_modes)
    return _of_table(TableRecipe(), as_crosstab(x, what), sampling, n)


def sample_size_of(joint: Crosstab, n: SampleSize) -> float:
    """Return the number of records that a table stands for."""
    size = joint.sample.size(joint.total, n)
    if size < 2:
        raise ValueError(f"Inference needs two records or more; got {size:g}.")
    n_records, squares = joint.sample.n_records, joint.sample.sum_squared_weights
    if n_records and squares and joint.total * (joint.total / squares) < _EVEN_SHARE * n_records:
        warn(
            "The records' weights are uneven, and one sample size for all cells is too optimistic "
            "if they go with x or y, as after raking. Pass the records themselves, as x, y and "
            "weights=.",
            ApproximationWarning,
        )
    return size


def _of_table(recipe: Recipe, table: Crosstab, sampling: Sampling, n: SampleSize) -> Study:
    if sampling.given:
        raise TypeError(
            f"{' and '.join(f'{name}=' for name in sampling.given)} can only be used with records, "
            "which a table does not tell apart."
        )
    return Study(recipe, sampling, sample_size_of(table, n), table)


def _of_records(recipe: Recipe | None, records: Any, sampling: Sampling, n: SampleSize) -> Study:
    """Attach the design. Without a `recipe`, take that of `modalprob.decompose`."""
    if n is not None:
        raise TypeError("n= is for a table. Records are their own sample.")
    first = records.variables[0]
    is_smooth = not isinstance(first, Field) and any(v.curves for v in records.variables)
    recipe = recipe or (BasisRecipe() if is_smooth else TableRecipe())
    is_counted = isinstance(recipe, TableRecipe | BasisRecipe) and not (is_smooth or recipe.given)
    if is_counted and not (sampling.given or records.is_weighted):
        table = count_records(records, (0, 0), "drop")
        return Study(recipe, sampling, table.total, table)

    design = None
    if isinstance(records, Records):
        records = complete_samples(records) if isinstance(first, Field) else records
        if sampling.kind == "record" and not isinstance(first, Field):
            warn_of_counts(records)
        records, design = read_design(records, sampling)
    size = records.sample.size(records.total, "effective")
    study = Study(recipe, sampling, size, None, records, design)
    return (
        replace(study, table=count_records(study.records, (0, 0), "drop")) if is_counted else study
    )


def _warn_of_whole_floats(records: Any) -> None:
    for variable in records.variables[:2]:
        labels = variable.alphabet.labels
        if not variable.curves and len(labels) > MOST_FLOAT_LEVELS and holds_floats(labels):
            warn(
                f"{variable.alphabet.name!r} holds {len(labels):,} different whole numbers as "
                "floats, which are taken for labels. If they are, make it a categorical. For a "
                "quantity, pass the modes of mp.decompose with the basis 'spline'.",
                DataWarning,
            )


def has_survey_records(fit: ModesFit) -> bool:
    """Say whether a fit has kept weighted records, which are more than its table's cells."""
    records = fit.kept_records
    return records is not None and records.is_weighted and not are_distinct_cells(records)


def _of_fit(what: str, fit: Fit[Any], sampling: Sampling, data: Any, n: SampleSize) -> Study:
    if isinstance(fit, AdditiveFit):
        raise TypeError(f"{what} does not take an ACE fit. Use mp.rank_test.")
    if isinstance(fit, LayersFit):
        raise TypeError(f"{what} takes one layer, from layers.sel, or else layers.pooled.")
    if isinstance(fit, PairsFit):
        raise TypeError(
            f"{what} does not take PairModes, whose pairs were chosen for being the strongest. Use "
            "method='joint', or give it one pair."
        )
    if data is None:
        if (
            isinstance(fit, ModesFit)
            and fit.crosstab is not None
            and not sampling.given
            and (n is not None or not has_survey_records(fit))
        ):
            return _of_table(fit.recipe, fit.crosstab, sampling, n)
        if fit.kept_records is None:
            raise ValueError(
                f"{what} needs the records of this fit, which does not have them: it was loaded, "
                "was made from sums, from Dask or from a stream, or had too many to keep (a "
                f"million for a table, or else {byte_size(MOST_BYTES_KEPT)}). Pass them as data=."
            )
        return _of_records(fit.recipe, rereading.as_fitted(fit, fit.kept_records), sampling, n)

    data = rereading.as_data(data)
    if isinstance(fit, ModesFit) and rereading.is_table(data, fit):
        given = as_crosstab(data, what)
        given = given.transpose() if given.dims == fit.dims[::-1] else given
        counted = Crosstab.of(again.in_alphabets(given.records(), fit.alphabets))
        counted = replace(counted, sample=given.sample_with(counted.table))
        study = _of_table(fit.recipe, counted, sampling, n)
    else:
        sampling = rereading.with_columns_named(sampling, data)
        study = _of_records(
            fit.recipe, rereading.read_again(what, fit, data, sampling), sampling, n
        )
    if sampling.weights is None or (fit.sample is not None and fit.sample.weighted):
        _check_same_data(study, fit)
    else:  # the weights are new, so the fit is found again without them
        plain = rereading.read_again(what, fit, data, Sampling())
        _check_same_data(_of_records(fit.recipe, plain, Sampling(), None), fit)
    return study


def _check_same_data(study: Study, fit: Fit[Any]) -> None:
    """Require that the recipe gives the fit again."""
    was_weighted = fit.sample is not None and fit.sample.weighted
    alignment = fit.alignment if isinstance(fit, ModesFit) else None
    found = study.fit(1 + int(alignment.order[0]) if alignment else 1).sigma[-1]
    if abs(found - fit.sigma[0]) > 1e-6 + 2 * fit.report.residual:
        advice = " It was made with weights, so pass weights= too." * (
            was_weighted and study.sampling.weights is None
        )
        raise ValueError(
            f"data= is not the data of this fit: its first mode has the strength {found:.6g}, and "
            f"the fit's has {fit.sigma[0]:.6g}.{advice}"
        )
