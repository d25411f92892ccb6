"""Find the records, or the table, of two variables' modes."""

from typing import Any

from ...core.containers import is_anndata
from ...inference.design import Sampling
from ...inference.rereading import (
    Agreement,
    Reader,
    in_fitted_basis,
    pair_and_controls,
    with_design_inputs,
)
from ...inference.sampled_rows import describe_choices, sampled_axis
from ...inference.study import Study
from ...inputs.again import in_alphabets, missing_like
from ...inputs.controls import named_controls
from ...inputs.counts import are_distinct_cells
from ...inputs.frames import columns_of, require_names
from ...inputs.pairs import pair_inputs, read_pair
from ...inputs.sample import SampleSize
from ...inputs.variables import Input
from ...labels.alphabet import are_swapped, name_in_data
from ...sums.crosstab import Crosstab
from .fit import ModesFit
from .rows.variables import with_row_variables
from .sources import as_crosstab


class PairReader(Reader[ModesFit]):
    """``data=`` is a frame that has the variables' names, (x, y), (x, y, given) or a table."""

    def kept(self, sampling: Sampling, n: SampleSize) -> Any:
        """The table will do, unless the records have a design or survey weights."""
        fit, is_plain = self.fit, n is not None or not has_survey_records(self.fit)
        if fit.crosstab is not None and self._is_by_rows(fit.crosstab, sampling):
            return self._with_variables(fit.crosstab, sampling)
        if fit.crosstab is not None and not sampling.given and is_plain:
            return fit.crosstab
        return fit.kept_records and in_alphabets(fit.kept_records, fit.alphabets)

    def other_remedy(self) -> str:
        return "" if self.fit.crosstab is None else f" {describe_choices(self.fit.crosstab)}"

    def frame_in(self, data: Any) -> Any:
        return None if self._is_table(data) else super().frame_in(data)

    def agreement(self, study: Study) -> Agreement:
        """The first mode of a layer need not be its strongest."""
        agreement, alignment = super().agreement(study), self.fit.alignment
        if alignment is None or alignment.order[0] == 0:
            return agreement
        return agreement._replace(found=study.fit(1 + int(alignment.order[0])).sigma[-1])

    def read(self, data: Any, sampling: Sampling) -> Any:
        fit = self.fit
        if self._is_table(data):
            table = as_crosstab(data, self.what)
            table = table.transpose() if are_swapped(table.dims, fit.dims) else table
            return self._with_variables(table.in_alphabets(fit.alphabets), sampling)
        inputs = with_design_inputs(self.inputs(data), sampling)
        missing = missing_like([side.alphabet for side in fit.all_sides])
        return in_alphabets(read_pair(inputs, sampling.weights, missing), fit.alphabets)

    def inputs(self, data: Any) -> list[Input]:
        """Describe x, y and any controls, in the bases of the fit."""
        fit = self.fit
        if not isinstance(data, tuple):
            named = {**getattr(data, "coords", {}), **columns_of(data)}
            columns = {str(name): column for name, column in named.items()}
            require_names(dims := [name_in_data(d, columns) for d in fit.dims], columns, "The fit")
            given = {name: columns[str(name)] for name in fit.recipe.given if str(name) in columns}
            data = *(columns[name] for name in dims), *[given] * bool(given)
        x, y, controls = pair_and_controls(fit, data)
        inputs = pair_inputs(x, y, allows_curves=True)
        inputs += named_controls(controls, None, ()).values()
        return list(map(in_fitted_basis, inputs, fit.all_sides))

    def _with_variables(self, table: Crosstab, sampling: Sampling) -> Crosstab:
        has_names = isinstance(sampling.groups, str) or isinstance(sampling.strata, str)
        return with_row_variables(self.fit, table) if has_names else table

    def _is_by_rows(self, table: Crosstab, sampling: Sampling) -> bool:
        """Say whether the design is meant for the table's rows, and not for any kept records."""
        groups, kept = sampling.groups, self.fit.kept_records
        if kept is None:
            is_of_table = table.given_rows is not None or self.fit.recipe.has_sampled_rows
            return is_of_table or sampled_axis(table, sampling) is not None
        coordinates = getattr(kept.origin and kept.origin.template, "coords", ())
        return isinstance(groups, str) and groups in table.dims and groups not in coordinates

    def _is_table(self, data: Any) -> bool:
        """Tell a table from records, which are a tuple or have the variables' names."""
        fit = self.fit
        if fit.recipe.has_sampled_rows or is_anndata(data):
            return True
        if isinstance(data, tuple) or fit.controls or any(side.is_smooth for side in fit.sides):
            return False
        names = getattr(data, "column_names", getattr(data, "columns", None))
        names = getattr(data, "variables", data if isinstance(data, dict) else names)
        found = set() if names is None else set(map(str, names))
        return found.isdisjoint(name_in_data(dim, found) for dim in fit.dims)


def has_survey_records(fit: ModesFit) -> bool:
    """Say whether a fit has kept weighted records, which are more than its table's cells."""
    records = fit.kept_records
    return records is not None and records.is_weighted and not are_distinct_cells(records)
