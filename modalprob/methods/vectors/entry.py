"""What every entry point does with vectors: read, split, learn and judge."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ...bases.learned import Kernel
from ...core.arguments import as_generator
from ...core.containers import as_known, is_chunked
from ...inference.design import Design, Sampling, read_design
from ...inputs.controls import coordinate_named
from ...inputs.records import Records
from ...inputs.variables import Missing
from ...solvers.solve import Settings
from .checks import check_determined_inputs, check_fit_of_controls, check_outliers, check_series
from .chunks import RECORD, TICKET, SampledChunks, load_if_few
from .fit import VectorFit, VectorRecipe
from .learning import examples, learn_bases
from .parts import Parts, Shuffled
from .reading import joined, read_views
from .views import Views


@dataclass(frozen=True, eq=False)
class VectorRecords:
    """`records` in memory and their `design`. They may be a sample of some `chunks`.

    `keys` then have the group or ticket by which a chunk finds its held-out records.
    """

    recipe: VectorRecipe
    records: Records[Any]
    design: Design
    missing: Missing
    chunks: SampledChunks | None = None
    keys: Any = None

    @classmethod
    def read(
        cls,
        views: Views,
        sampling: Sampling,
        missing: Missing,
        rng: np.random.Generator,
        **options: Any,
    ) -> VectorRecords:
        """Read the views under a design. The `options` go into the recipe."""
        sampling.check()
        refuse_with_vectors(strata=sampling.strata)
        data, chunks, dims = _by_role(views, sampling), None, views.dims
        if is_chunked(*data.values()):
            data, chunks, dims = _in_memory(data, dims, sampling, rng)
        records = read_views(views.with_data(data, dims), data.get("weights"), missing)
        units = Sampling(groups=data.get("groups"), block=sampling.block)
        records, design = read_design(records, units)
        controls = records.variables[len(views.views) :]
        if (joint := _kernel_of_controls(views, controls)) is not None:
            records = replace(records, variables=[*records.variables, joined(controls)])
        recipe = VectorRecipe(
            names=tuple(views.views),
            bases=tuple(view.basis for view in views.views.values()),
            given=tuple(views.controls),
            joint=joint,
            block=sampling.block,
            **options,
        )
        keys = None if chunks is None else data.get("groups", data[TICKET])
        return cls(recipe, records, design, missing, chunks, keys)

    def without_chunks(self) -> VectorRecords:
        """Keep to the records in memory."""
        return replace(self, chunks=None)

    def fit(self, parts: Parts, rng: np.random.Generator) -> VectorFit:
        """Learn from one part of the records, and judge on the other."""
        recipe, records = learn_bases(self.recipe, self.records, parts, rng), self.records
        if self.chunks is None:
            sums = recipe.sums(records, parts.learn)
            sample = replace(records.sample, n_records=int(np.count_nonzero(records.masses)))
        else:
            assert records.origin is not None
            held = pd.Series(self.keys.iloc[records.origin.positions[parts.held]].unique())
            sums, sample = self.chunks.sums(recipe, held, self.missing)
        fit = replace(recipe.solve(sums), sample=sample).judged(records, self.design, parts.held)
        return fit if self.chunks is None else replace(fit, kept_records=None)


def fit_vectors(
    views: Views, sampling: Sampling, missing: Missing, n_modes: int | None, settings: Settings
) -> VectorFit:
    """Take a user's views through the whole pipeline."""
    refuse_with_vectors(solver=settings.solver not in ("auto", "direct"))
    rng = as_generator(settings.seed)
    data = VectorRecords.read(views, sampling, missing, rng, n_modes=n_modes, settings=settings)
    fit = data.fit(parts := Shuffled.of(data.records, data.design, rng).parts(), rng)
    fit = fit.explained(some := examples(data.records, parts.learn))
    check_outliers(fit)
    doubt = check_series(fit, data.records, parts.held)
    if fit.controls is not None:
        check_determined_inputs(fit, some)
        doubt = check_fit_of_controls(fit, data.records.select(parts.held)) or doubt
    return replace(fit, held_out=replace(fit.held_out, doubt=doubt or ""))


def refuse_with_vectors(**options: Any) -> None:
    """Raise for the options that are neither None nor False, since they do not apply to vectors."""
    if given := [f"{k}=" for k, own in options.items() if own is not None and own is not False]:
        raise TypeError(f"{' and '.join(given)} cannot be used with vectors.")


def refuse_without_vectors(**options: Any) -> None:
    """Raise for the options that were given to a fit that has no vector."""
    if given := [f"{name}=" for name in options if options[name] is not None]:
        raise TypeError(
            f"{' and '.join(given)} can only be used with vectors, such as frames. For the tests "
            "and intervals of other modes, pass the design to mp.rank_test or mp.bootstrap."
        )


def _kernel_of_controls(views: Views, controls: Sequence[Any]) -> Kernel | None:
    """Return the kernel that was asked for. A lone quantity gets one too, to refine its spline."""
    is_default = [given.basis == "dtype" for given in views.controls.values()] == [True]
    return views.joint or (Kernel() if is_default and controls[0].is_smooth else None)


def _by_role(views: Views, sampling: Sampling) -> dict[str, Any]:
    """Gather all that has a value for each record. Text names a coordinate of a view."""
    data = {given.role: given.data for given in views.inputs}
    holders = [view.data for view in views.views.values()]
    for role in "weights", "groups":
        if (own := getattr(sampling, role)) is not None:
            data[role] = (
                coordinate_named(own, holders, role) if isinstance(own, str) else as_known(own)
            )
    return data


def _in_memory(
    data: dict[str, Any], dims: list[Hashable], sampling: Sampling, rng: np.random.Generator
) -> tuple[dict[str, Any], SampledChunks | None, list[Hashable]]:
    """Load all records or a sample. Also return the chunks of a sample, and its dimensions."""
    if isinstance(found := load_if_few(data, dims), dict):
        return found, None, dims
    if sampling.block:
        raise ValueError(
            "block= needs the records in memory, but Dask holds them, and they are too many to "
            "load. Pass long periods as groups= instead, such as groups='time.year'."
        )
    chunks = SampledChunks.of(data, dims, rng)
    return chunks.sample(found), chunks, [RECORD]
