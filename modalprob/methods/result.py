"""What the results of all methods share."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

import xarray as xr

from ..core.display import Described
from ..files import storage
from ..fit.pipeline import Fit
from ..labels.arrays import by_mode

F = TypeVar("F", bound=Fit[Any])


@dataclass(frozen=True, eq=False, repr=False)
class Result(Described, Generic[F]):
    """A labelled view of a fit, which reports how the solver did and can be saved."""

    _fit: F
    _to_groups: ClassVar[Callable[[Any], storage.Groups]]

    @property
    def n_modes(self) -> int:
        """The number of modes kept."""
        return self._fit.n_modes

    @property
    def solver(self) -> str:
        """The solver that ran: "direct", "krylov", "ace" or "minibatch"."""
        return self._fit.report.solver

    @property
    def residual(self) -> float:
        """The largest root-mean-square of E[fᵢ | y] − σᵢ gᵢ. No σ is further from a true one."""
        return self._fit.report.residual

    @property
    def converged(self) -> bool:
        """Whether the solver reached its tolerance."""
        return self._fit.report.converged

    @property
    def rough(self) -> xr.DataArray:
        """Whether each mode is only rough: its features may be mixed with those of its neighbours.

        ``tol="sampling"`` leaves the modes in the noise so, with σ well within its sampling error.
        Under any `tol`, so are the modes that had not converged when `max_iter` ran out.
        """
        return by_mode(self._fit.rough, "rough", "mode is only roughly solved")

    @property
    def n_iter(self) -> int:
        """The number of power steps taken."""
        return self._fit.report.n_iter

    @property
    def history(self) -> xr.DataArray | None:
        """E[fᵀg] after each ``sweep`` of the ACE solver; None for the other solvers."""
        return self._fit.report.labelled_history()

    def save(self, path: storage.PathLike) -> None:
        """Write a netCDF-4 file that `modalprob.load` reads.

        Parameters
        ----------
        path : str or path-like
            A file that is there already is replaced only once the new one is complete.
        """
        storage.write(path, type(self).__name__, type(self)._to_groups(self._fit))

    def _data_facts(self) -> dict[str, str]:
        """Return the lines of a repr that describe the controls and the records."""
        fit, facts = self._fit, {}
        if fit.controls is not None:
            facts["given"] = fit.controls.describe()
        if fit.sample is not None:
            facts["records"] = fit.sample.describe(fit.total)
        return facts


class TwoSidedResult(Result[F]):
    """The modes of x and y, whether those are labels, quantities or vectors."""

    @property
    def tied(self) -> xr.DataArray:
        """Whether each σ equals another, kept or not. Only the span of tied modes has meaning."""
        return by_mode(self._fit.tied, "tied", "σ equals that of another mode")

    @property
    def given(self) -> tuple[Hashable, ...]:
        """The names of the controls that were held fixed."""
        return self._fit.recipe.given


def fit_of(result: Result[F]) -> F:
    """Return the fit that a result is a view of."""
    return result._fit
