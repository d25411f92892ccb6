"""The spine of every fit: a `Recipe` sums up records, solves, and `finish`es a `Fit`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Generic, Protocol, Self, TypeVar, cast

import numpy as np

from ..core.arguments import as_integer
from ..core.messages import byte_size, listing
from ..inputs.columns import read_weights
from ..inputs.records import MOST_BYTES_KEPT, AnyRecords, AnySamples, Records
from ..inputs.sample import Sample
from ..solvers.signs import canonical_signs, tied_modes
from ..solvers.solve import DEFAULT_SETTINGS, Decomposition, Report, Settings
from ..sums.moments import CentredSamples
from .controls import Controls
from .spaces import GridSpace, Space

S = TypeVar("S")
F = TypeVar("F", bound="Fit[Any]")


class Sums(Protocol):
    """Sums of products of the variables' columns, such as a `Crosstab` or a `Burt`."""

    def block(self, first: int, second: int) -> Any:
        """Return the moments of one variable's columns with another's, dense or sparse."""

    def __add__(self, other: Self) -> Self: ...


@dataclass(frozen=True, eq=False, kw_only=True)
class Recipe(ABC):
    """How a fit was asked for. With `allows_fewer_modes`, `n_modes` is only an upper limit.

    `given` names the controls, which follow x and y in the records.
    """

    n_modes: int | None = None
    settings: Settings = DEFAULT_SETTINGS
    allows_fewer_modes: bool = False
    given: tuple[Hashable, ...] = ()

    # Without n_modes, all modes are kept up to the first number; past it, the second number.
    default_modes: ClassVar[tuple[int, int]] = 99, 16
    has_known_marginals: ClassVar[bool] = False
    # Whether it is for a table whose rows, and not whose counts, were sampled.
    has_sampled_rows: ClassVar[bool] = False
    # The options that a file stores with the recipe: integers, and arrays for each of x and y.
    saved_counts: ClassVar[tuple[str, ...]] = ("n_modes",)
    saved_arrays: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def sums(self, records: Any) -> Sums | CentredSamples:
        """Reduce records to all that `solve` needs of them."""

    @abstractmethod
    def solve(self, sums: Any) -> Fit[Any]:
        """Whiten the sums, decompose them, and `finish`."""

    def check(self, fit: Any, sums: Any, records: Any) -> None:  # noqa: B027 (there may be none)
        """Warn of whatever is doubtful in a user's fit. Sums that were given have no `records`."""

    def fit(self, records: Any) -> Any:
        """Take a user's records through the whole pipeline."""
        fit = self.solve(sums := self.sums(records))
        self.check(fit, sums, records)
        return fit.calibrated(records).keeping(records)

    def needs_only_table(self, records: Any) -> bool:
        """Say whether the counts of the pairs of labels are all that `solve` needs."""
        return False

    def choose_n_modes(self, n_available: int, reason: str) -> int:
        """Return the number of modes to find. `reason` says why there are no more."""
        if self.n_modes is None:
            all_up_to, otherwise = self.default_modes
            return n_available if n_available <= all_up_to else otherwise
        if self.n_modes > n_available and not self.allows_fewer_modes:
            raise ValueError(
                f"n_modes can be at most {n_available:,}, {reason}; got {self.n_modes}."
            )
        return min(self.n_modes, n_available)


@dataclass(frozen=True, eq=False, kw_only=True)
class Fit(Generic[S]):
    """The modes as plain arrays, with their recipe. Results are labelled views of this.

    `sides` has the features of each variable. `total` and `sample` describe the records, and
    `kept_records` are those themselves, if they were few enough to keep.
    """

    recipe: Recipe
    sigma: np.ndarray
    tied: np.ndarray
    rough: np.ndarray
    sides: tuple[S, ...]
    report: Report
    total: float
    sample: Sample | None
    kept_records: Records[Any] | None = None
    controls: Controls | None = None

    # What draws and tests call `sigma`, and whether the draws have patterns beside the features.
    strength_name: ClassVar[str] = "sigma"
    has_patterns: ClassVar[bool] = False

    @property
    def n_modes(self) -> int:
        """The number of modes kept."""
        return len(self.sigma)

    @property
    def estimate(self) -> np.ndarray:
        """The strengths that draws of this fit scatter about."""
        return self.sigma

    @property
    def penalties(self) -> dict[str, list[float]]:
        """The amounts of ``regularize`` or ``ridge``, by that name, as results record them."""
        return {}

    @property
    def is_penalised(self) -> bool:
        """Whether any of those is above zero."""
        return any(map(any, self.penalties.values()))

    @property
    def may_be_rough(self) -> bool:
        """Whether its tolerance leaves modes rough, so that tables of them must say which."""
        return self.recipe.settings.tol == "sampling"

    def describe_solver(self) -> dict[str, str]:
        """Return the lines of a repr that say how the solver fared."""
        facts = {"solver": self.report.describe()}
        if self.report.converged and self.rough.any():
            unfinished = listing(np.flatnonzero(self.rough) + 1)
            facts["rough"] = f"tol='sampling' left these modes unfinished: {unfinished}"
        return facts

    @property
    def is_weighted(self) -> bool:
        """Whether the records are known to have had weights."""
        return self.sample is not None and self.sample.weighted

    @property
    def records(self) -> Records[Any]:
        """The records to which `refit` gives new weights."""
        if self.kept_records is None:
            raise ValueError(
                "This fit cannot be repeated, since it does not have its records. A fit lacks them "
                "if it was loaded or unpickled, if it was made from sums, Dask or a stream, or if "
                f"they took over {byte_size(MOST_BYTES_KEPT)}. Fit the data again."
            )
        return self.kept_records

    def keeping(self, records: AnyRecords | AnySamples) -> Self:
        """Keep the records that the sums came from, unless they are too many."""
        return replace(self, kept_records=records.to_keep())

    def refit(self, weights: Any) -> Self:
        """Replay the recipe with each of the `records` counted so many times, in the same bases.

        `weights` go by position, and multiply any that the records have. The result has fewer
        modes than this fit if the weights leave no more.
        """
        records = self.records.reweighted(read_weights(weights).copy())  # they are kept
        recipe = replace(self.recipe, n_modes=self.n_modes, allows_fewer_modes=True)
        fit = recipe.solve(recipe.sums(records)).calibrated(records)
        return cast(Self, replace(fit, kept_records=records))

    def calibrated(self, records: AnyRecords) -> Self:
        """Finish what the sums alone cannot give, in one more pass over the records."""
        return self

    def count_leading(self, n_modes: int | None, least: int = 1) -> int:
        """Read how many of the first modes to use; by default, all."""
        n_modes = self.n_modes if n_modes is None else as_integer("n_modes", n_modes, least=least)
        if n_modes > self.n_modes:
            raise ValueError(f"n_modes can be at most {self.n_modes}, as fitted; got {n_modes}.")
        return n_modes

    def require_no_controls(self, what: str) -> None:
        """Raise if the fit has controls."""
        if self.controls is not None:
            options = ["given="] * bool(self.recipe.given)
            options += ["batch="] * (len(self.controls.names) > len(self.recipe.given))
            raise ValueError(
                f"{what} needs modes without controls, but these hold "
                f"{listing(self.controls.names)} fixed. Fit again without {' and '.join(options)}."
            )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"kept_records": None}  # a pickled model must not carry its data


def finish(
    kind: type[F],
    recipe: Recipe,
    sums: Any,
    spaces: Sequence[Space | GridSpace],
    found: Decomposition,
    *,
    may_pass_one: bool = False,
    **details: Any,
) -> F:
    """Choose signs, turn vectors into features, and flag ties. The vectors may be overwritten.

    `details` are the further fields of this `kind` of fit.
    """
    pairs = list(zip(spaces, found.vectors, strict=True))
    signs = canonical_signs(*zip(*(space.loadings_by_label(v) for space, v in pairs), strict=True))
    sigma = found.sigma if may_pass_one else np.minimum(found.sigma, 1)
    return kind(
        recipe=recipe,
        sigma=sigma,
        tied=tied_modes(sigma, found.next_sigma),
        rough=found.rough,
        sides=tuple(space.side(vectors, signs) for space, vectors in pairs),
        report=found.report,
        total=sums.total,
        sample=sums.sample,
        **details,
    )
