"""What the tools of `modalprob.uncertainty` ask of a method."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import xarray as xr

from ..core.arguments import NumberOrPair, as_pair
from ..fit.pipeline import Recipe
from ..inputs.records import Records
from .design import Design
from .flips import Null
from .folds import Scores, score_folds, with_own_bases
from .labelling import too_few_units
from .rereading import Reader
from .resampling import DrawOptions
from .series import describe_chance_in_folds, describe_memory
from .study import Study, require_modes
from .tidy import DrawnEstimate


@dataclass(frozen=True, eq=False)
class Inference(ABC):
    """A method's answers about one `study`. The class itself answers what needs only a fit."""

    study: Study

    reader: ClassVar[type[Reader[Any]]]
    # Whether it is of two variables, so that it can be tested for independence and `held_out`.
    is_pairwise: ClassVar[bool] = False
    fewest_in_fold: ClassVar[int] = 1

    @classmethod
    def of(cls, study: Study) -> "Inference":
        """Return the inference that suits this study."""
        return cls(study)

    @abstractmethod
    def bootstrap(self, options: DrawOptions) -> xr.Dataset:
        """Draw the modes through `resample_and_solve`, and label them."""

    @abstractmethod
    def null(self, n_modes: int | None, level: float, rng: np.random.Generator) -> Null:
        """Return the null of a test of `n_modes` modes; by default, of as many as may be tested."""

    @abstractmethod
    def first_features(self, records: Records[Any]) -> list[np.ndarray]:
        """Return each variable's first feature, for the study's own records."""

    @classmethod
    @abstractmethod
    def score(cls, fit: Any, records: Any) -> Scores:
        """Score a fit on other records, which were read as its own were."""

    @classmethod
    @abstractmethod
    def estimates(cls, fit: Any, draws: xr.Dataset) -> Iterator[DrawnEstimate]:
        """Yield each of a fit's estimates beside its draws."""

    @classmethod
    def held_out(cls, fit: Any, x: Any, y: Any, given: Any, weights: Any) -> tuple[Scores, float]:
        """Score a pairwise fit on a user's records. Also return the share that has a new label."""
        raise TypeError("This kind of fit cannot be scored on other records. Use cross_validate.")

    @property
    def penalty(self) -> str | None:
        """The option of the recipe that a caller may override: "regularize", "ridge" or none."""
        return None

    def autocorrelation_warning(self, *, held_out: float | None = None) -> str | None:
        """Give the reason, if the records' memory is longer than their blocks, if any.

        With a `held_out` correlation, the question is whether that memory could have made it.
        """
        sampling, records = self.study.sampling, self.study.raw or self.study.counted
        if sampling.kind == "group" or not isinstance(records, Records):
            return None
        if sampling.kind == "block" and held_out is not None:
            return describe_chance_in_folds(records, self.first_features, held_out, sampling.block)
        return describe_memory(records, self.first_features, sampling.block)

    def own_test(self) -> xr.Dataset | None:
        """Return the test of independence, if the method has one of its own."""
        return None

    def check_design(self) -> None:  # noqa: B027 (most methods have nothing to check)
        """Warn if the data varies more than its design allows."""

    def doubts(self, fit: Any, design: Design) -> list[str]:
        """Return the reasons to distrust the intervals of all modes alike."""
        return [*filter(None, [self.autocorrelation_warning()]), *too_few_units(design)]

    def default_test_regularize(self) -> float | None:
        """Return the rank test's ``regularize``, if none is given and it is not the recipe's."""
        return None

    def regularised(self, regularize: NumberOrPair | None) -> Self:
        """Override the recipe's ``regularize``, unless that is None."""
        if regularize is None:
            return self
        amounts: Any = {"regularize": as_pair("regularize", regularize)}
        if self.penalty == "regularize":
            recipe = replace(self.study.recipe, **amounts)
            return replace(self, study=replace(self.study, recipe=recipe))
        if any(amounts["regularize"]):
            raise TypeError(
                "regularize= is for the labels of two variables. It does not apply to two "
                "continuous variables, known marginals, a CCA, many variables or an additive fit."
            )
        return self

    def count_modes(self, n_modes: int | None) -> int:
        """Check the number of modes to cross-validate, which by default is the fit's."""
        fit = self.study.fit(n_modes or (self.study.fitted and self.study.fitted.n_modes))
        return require_modes(n_modes or fit.n_modes, fit)

    def tuned(self, recipe: Recipe, train: Records[Any], rng: np.random.Generator) -> Recipe:
        """Make any choice that the fit made from its records again, from those of a fold."""
        return recipe

    def score_run(self, fit: Any, train: Records[Any], test: Records[Any]) -> Scores:
        """Score a fit on a run of a series, of which it was made from the rest, `train`."""
        return self.score(fit, test)

    def cross_validate(
        self, changes: list[dict[str, Any]], n_modes: int, n_folds: int, rng: np.random.Generator
    ) -> list[list[Scores]]:
        """Return each fold's scores under each of the `changes` to the recipe, or under none."""
        self.study.require_in_memory("Cross-validation of this fit")
        records, design = self.study.records, self.study.design
        recipe = self.study.recipe_for(n_modes)

        def score(*weights: np.ndarray) -> list[Scores]:
            train, test = (replace(records, weights=w).select(w > 0) for w in weights)
            train = with_own_bases(train)
            recipes = [replace(recipe, **c) for c in changes] or [self.tuned(recipe, train, rng)]
            sums = recipes[0].sums(train)
            fits = (each.solve(sums).calibrated(train) for each in recipes)
            if design.kind == "block":
                return [self.score_run(fit, train, test) for fit in fits]
            return [self.score(fit, test) for fit in fits]

        weigh = partial(design.weigh, records)
        return score_folds(design, weigh, score, n_folds, rng, least=self.fewest_in_fold)
