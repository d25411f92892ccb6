"""Inference for the joint modes of many variables."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

from ...core.arrays import ratio
from ...core.messages import quote
from ...core.options import check_dense
from ...inference.design import Sampling
from ...inference.expansion import Expansion
from ...inference.flips import Flips
from ...inference.folds import Scores
from ...inference.modal import ModalInference
from ...inference.rereading import Reader, in_fitted_basis, with_design_inputs
from ...inference.tidy import DrawnEstimate
from ...inputs.again import missing_like
from ...inputs.controls import is_coordinate
from ...inputs.frames import columns_of, frame_inputs, read_frame, require_names
from ...inputs.records import Records
from ...inputs.sample import SampleSize
from ...inputs.variables import Variable
from .draws import ManyLabeller, drawn_variable
from .fit import ManyFit
from .flips import ManyFlips, OrdinalFlips
from .replay import expand_many, solve_many


class ManyReader(Reader[ManyFit]):
    """``data=`` is a frame that has the fit's variables."""

    def read(self, data: Any, sampling: Sampling) -> Any:
        fit, columns = self.fit, columns_of(data)
        require_names(fit.names, columns, "The fit")
        named = {name: columns[name] for name in fit.names}
        inputs = frame_inputs(named, None, fit.recipe.supplementary)
        inputs = with_design_inputs(list(map(in_fitted_basis, inputs, fit.sides)), sampling)
        return read_frame(inputs, sampling.weights, missing_like([s.alphabet for s in fit.sides]))

    def kept(self, sampling: Sampling, n: SampleSize) -> Any:
        """Raise if the design names a column, since the kept records have only the variables."""
        if (kept := super().kept(sampling, n)) is None or kept.origin is None:
            return kept
        for role in sampling.given:
            name = getattr(sampling, role)
            if isinstance(name, str) and not is_coordinate(name, [kept.origin.template]):
                raise TypeError(
                    f"{role}={quote(name)} is a name, but there is no frame to look it up in. Pass "
                    "the frame as data= too, or pass the column itself, not its name."
                )
        return kept


class ManyInference(ModalInference):
    """A mode is real if its inertia is above 1/Q."""

    reader, labeller, solve_moments = ManyReader, ManyLabeller, staticmethod(solve_many)

    @classmethod
    def estimates(cls, fit: ManyFit, draws: xr.Dataset) -> Iterator[DrawnEstimate]:
        yield (strengths := DrawnEstimate.of_strengths(fit, draws))
        for name, side in zip(fit.names, fit.sides, strict=True):
            drawn = drawn_variable(fit, draws, name, strengths.modes)
            yield DrawnEstimate.of_features(name, side, drawn)

    @classmethod
    def score(cls, fit: ManyFit, records: Records[Variable]) -> Scores:
        """Score each pair of variables with Greenacre's adjusted σ, and average over the pairs."""
        check_dense("Scoring", (len(fit.sides), len(records), fit.n_modes), "Ask for fewer modes")
        weights, features = records.masses / records.total, []
        for name in fit.ranks:
            values = fit.shaping_side(name).at(records.variables[fit.names.index(name)].values)
            features.append((values - weights @ values) * np.sqrt(weights)[:, None])
        n_pairs, sigma = len(features) * (len(features) - 1), np.sqrt(fit.inertias("adjusted")[0])
        own = np.array([values.T @ values for values in features])
        variances = np.diag(own.sum(axis=0))
        covariance = (np.sum(np.sum(features, axis=0) ** 2, axis=0) - variances) / n_pairs
        spread = (own.sum(axis=0) ** 2 - np.sum(own**2, axis=0)) * np.outer(sigma, sigma) / n_pairs
        h_score = np.cumsum(sigma * covariance) - np.diag(spread.cumsum(axis=0).cumsum(axis=1)) / 2
        return Scores(ratio(covariance, variances / len(features), np.nan), h_score)

    def first_features(self, records: Records[Variable]) -> list[np.ndarray]:
        fit, variables = self.study.fit(1), records.variables
        values = {name: variables[fit.names.index(name)].values for name in fit.ranks}
        return [fit.shaping_side(name).at(values[name])[:, 0] for name in values]

    def expand(self, fit: ManyFit) -> Expansion:
        return expand_many(fit, self.study.sums)

    def flips_class(self, fit: ManyFit) -> type[Flips]:
        return OrdinalFlips if fit.recipe.ordinal else ManyFlips

    def rough_noise_floor(self, fit: ManyFit) -> float:
        return float(1 + np.sqrt(sum(fit.ranks.values()) / self.study.n)) ** 2 / len(fit.ranks)
