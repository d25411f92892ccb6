"""Inference for a CCA."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from ...bases.columns import Columns
from ...core.containers import is_chunked
from ...core.deferred import scipy
from ...fit.pipeline import Recipe
from ...fit.sides import WhitenedField
from ...inference.design import Design, Sampling
from ...inference.expansion import ExpandedVariable, Expansion
from ...inference.folds import Scores, centred_in_new_labels, covariances_of_pair
from ...inference.modal import ModalInference
from ...inference.rereading import Reader, pair_and_controls
from ...inference.tidy import DrawnEstimate
from ...inference.trends import check_range, trends_of_run
from ...inputs.again import read_samples_like, read_samples_on_grids
from ...inputs.fields import Field
from ...inputs.records import AnySamples, ChunkedRecords, Records
from ...inputs.samples import complete_samples
from ...inputs.variables import Variable
from .controls import ControlColumns
from .draws import CCALabeller, drawn_field
from .fit import CCAFit
from .weights import with_weights


class CCAReader(Reader[CCAFit]):
    """``data=`` is (x, y), or (x, y, given)."""

    def read(self, data: Any, sampling: Sampling, *, are_new: bool = False) -> Any:
        """Samples that `are_new` are matched as in `transform`, and may have new labels."""
        x, y, given = pair_and_controls(fit := self.fit, data)
        columns = fit.recipe.control_columns.read(given) if given else None
        grids = [side.field.grid for side in fit.sides]
        if are_new and not is_chunked(x, y, columns):
            samples: AnySamples = read_samples_on_grids(x, y, grids, columns)
        else:
            samples = read_samples_like(x, y, grids, columns, sampling.weights)
        if isinstance(samples, ChunkedRecords) and sampling.labels:
            what = f"With {sampling.labels[0]}=, {self.what.lower()}"
            raise ValueError(samples.too_large_to_load(what))
        return samples if sampling.weights is None else with_weights(samples, sampling.weights)[0]


class CCAInference(ModalInference):
    """The columns of a field are its whitened cells."""

    reader, labeller, is_pairwise, penalty = CCAReader, CCALabeller, True, "ridge"

    @classmethod
    def estimates(cls, fit: CCAFit, draws: xr.Dataset) -> Iterator[DrawnEstimate]:
        yield (strengths := DrawnEstimate.of_strengths(fit, draws))
        for axis, side in enumerate(fit.sides):
            labels = side.field.grid.template.to_series().index.to_list()
            for quantity, values in ("weight", side.weights), ("pattern", side.patterns):
                values = side.on_grid(values, "", "", "").values.reshape(len(labels), -1)
                is_weight = quantity == "weight"
                drawn = drawn_field(fit, draws, axis, strengths.modes, of_weights=is_weight)
                yield DrawnEstimate(quantity, "xy"[axis], labels, values, drawn)

    @classmethod
    def score(cls, fit: CCAFit, records: AnySamples, trends: Sequence[np.ndarray] = ()) -> Scores:
        fitted = [side.whitened.T @ side.whitened for side in fit.sides]
        held = covariances_of_pair(partial(_held_out_scores, fit), records, trends)
        return Scores.of_pair(fit.sigma, fitted, held)

    def score_run(self, fit: CCAFit, train: Records[Field], test: Records[Field]) -> Scores:
        return self.score(fit, test, trends_of_run(_controls(fit, train), _controls(fit, test)))

    @classmethod
    def held_out(
        cls, fit: CCAFit, x: Any, y: Any, given: Any, weights: Any
    ) -> tuple[Scores, float]:
        """Only a control can have a new label."""
        if y is None:
            raise TypeError("A CCA is scored on samples: give both x and y.")
        data, sampling = (x, y, given) if fit.controls else (x, y), Sampling(weights)
        samples = CCAReader(fit, "Scoring").read(data, sampling, are_new=True)
        total, unseen = samples.add_up(partial(_weight_and_unseen, fit.recipe.control_columns))
        if isinstance(samples, Records) and fit.controls:
            for side, control in zip(fit.controls.effects[0], _controls(fit, samples), strict=True):
                check_range(side, control.values)
        return cls.score(fit, samples), unseen / total

    def expand(self, fit: CCAFit) -> Expansion:
        variables = [_expand_field(fit, 0), _expand_field(fit, 1)]
        if fit.controls is not None and (mix := fit.controls.whitener) is not None:
            variables.append(ExpandedVariable(fit.recipe.control_columns, mix, is_control=True))
        return Expansion(variables)

    def count_columns(self, fit: CCAFit) -> int:
        return sum(fit.pair.cross.shape)

    def count_drawn_rows(self, fit: CCAFit) -> int:
        return 2 * sum(side.field.rank + side.field.grid.template.size for side in fit.sides)

    def refits_each_draw(self, fit: CCAFit) -> bool:
        """The moments of fields are dense anyway."""
        return False

    def tuned(self, recipe: Any, train: Records[Field], rng: np.random.Generator) -> Recipe:
        """Choose a fold's ridge as the fit chose its own."""
        if not recipe.chooses_ridge:
            return recipe
        sampling = self.study.sampling._replace(weights=None, strata=None)
        return replace(recipe, ridge=recipe.ridge_search(train, sampling, rng).best)

    def doubts(self, fit: CCAFit, design: Design) -> list[str]:
        is_wide = sum(fit.pair.cross.shape) >= round(fit.total)
        too_wide = ["there are more features than samples, which makes the intervals too short"]
        return super().doubts(fit, design) + too_wide * is_wide

    def first_features(self, records: Records[Field]) -> list[np.ndarray]:
        return self.study.fitted.first_features(records)


@dataclass(frozen=True, eq=False)
class _WhitenedCells(Columns):
    """The whitened form of a `field`, times a `scale`."""

    field: WhitenedField
    scale: float

    @property
    def width(self) -> int:
        return self.field.rank

    def rows(self, values: np.ndarray) -> np.ndarray:
        used = self.field.grid.used
        cells = values if len(used) == values.shape[1] else values[:, used]
        return (cells - self.field.mean) @ self.field.whitener * self.scale


def _expand_field(fit: CCAFit, axis: int) -> ExpandedVariable:
    field, space = fit.sides[axis].field, fit.space(axis)
    mix = field.loadings.T @ space.whitener if space.ridge else np.eye(field.rank)
    is_known, added = fit.recipe.covariances[axis] is not None, None
    if is_known:
        added = np.eye(1 + field.rank)
    elif space.ridge:
        added = scipy.linalg.block_diag(0.0, np.eye(field.rank) - mix.T @ mix)
    # Moments are divided by n, and the covariances of a CCA by n − 1.
    columns = _WhitenedCells(field, np.sqrt(fit.total / (fit.total - 1)))
    return ExpandedVariable(columns, mix, added, is_known)


def _controls(fit: CCAFit, samples: Records[Field]) -> list[Variable]:
    variables = enumerate(fit.recipe.control_variables)
    return [variable.with_values(samples.variables[2].values[:, i]) for i, variable in variables]


def _held_out_scores(fit: CCAFit, samples: Records[Field], axis: int) -> np.ndarray:
    """Centre each label that a fold's fit lacked, whose effect would move both x and y."""
    scores = fit.scores(samples, axis)
    for i, control in enumerate(fit.controls.effects[0] if fit.controls else ()):
        if not control.is_smooth:
            codes = samples.variables[2].values[:, i]
            scores = centred_in_new_labels(scores, control, codes, samples.masses)
    return scores


def _weight_and_unseen(columns: ControlColumns, samples: Records[Field]) -> np.ndarray:
    """Sum the weight of the complete samples, and of those that have a new label of a control."""
    samples = complete_samples(samples)
    is_new = bool(columns.variables) and columns.has_new_label(samples.variables[2].values)
    return np.array([samples.total, np.sum(samples.masses * is_new)])
