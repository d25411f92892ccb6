"""Choose a solver, run it, and say how it went."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
import xarray as xr

from modalprob_kernels.threads import team

from ..core.arguments import Seed, as_generator, as_integer, as_number, check_choice
from ..core.blas import single_threaded_blas
from ..core.messages import ConvergenceWarning, plural, warn
from ..core.options import check_dense, fits_dense
from ..core.progress import Progress
from ..labels.alphabet import numbered
from ..labels.arrays import labelled
from .ace import LOW_MASS_FOR_ITERATION, LOW_MASS_FOR_LAPACK, refine_low_mass_features, solve_ace
from .direct import solve_direct
from .krylov import solve_krylov
from .linear_maps import DenseMap, LabelMap
from .noise import SamplingNoise
from .operators import Constants, MapOperator, Operator
from .solution import Task

Solver = Literal["auto", "direct", "ace", "krylov"]
Tolerance = float | Literal["sampling"]

_DEFAULT_TOL = 1e-5
# LAPACK does this many (rows × columns × the smaller of the two) in some tens of milliseconds.
_QUICK_SVD = 3e7
# The dense CDM, its reflections, its singular vectors and LAPACK's workspace.
_DIRECT_COPIES = 5


@dataclass(frozen=True)
class Report:
    """How a fit went."""

    solver: str
    residual: float
    converged: bool
    n_iter: int
    history: tuple[float, ...] | None

    def describe(self) -> str:
        """Give the words for a repr."""
        steps = f", {plural(self.n_iter, 'step')}" if self.n_iter else ""
        outcome = "" if self.converged else ", NOT CONVERGED"
        return f"{self.solver}{steps}, residual {self.residual:.1e}{outcome}"

    def labelled_history(self) -> xr.DataArray | None:
        """Label ACE's objective after each sweep."""
        if self.history is None:
            return None
        sweeps = numbered("sweep", len(self.history), first=1)
        return labelled(np.array(self.history), [sweeps], "history", "E[fᵀg]")


@dataclass(frozen=True)
class Settings:
    """The user's choices of how to solve."""

    solver: Solver = "auto"
    tol: Tolerance = _DEFAULT_TOL
    max_iter: int = 2000
    seed: Seed = 0
    progress: bool | None = None

    def __post_init__(self) -> None:
        check_choice("solver", self.solver, ("auto", "direct", "ace", "krylov"))
        if not isinstance(self.tol, str):
            as_number("tol", self.tol, positive=True)
        elif self.tol != "sampling":
            raise TypeError(f"tol must be a positive number, or 'sampling'; got {self.tol!r}.")
        as_integer("max_iter", self.max_iter)
        as_generator(self.seed)

    @property
    def fine_tol(self) -> float:
        """The tolerance of the modes that are clear of the noise."""
        return _DEFAULT_TOL if self.tol == "sampling" else self.tol

    def choose(self, shape: tuple[int, int], n_modes: int) -> str:
        """Return the solver for a problem of this size. Raise if it needs too much memory."""
        solver: str = self.solver
        if solver == "auto":
            is_quick = shape[0] * shape[1] * min(shape) <= _QUICK_SVD
            wants_most_modes = 4 * n_modes >= min(shape)
            fits = fits_dense(_DIRECT_COPIES, *shape)
            solver = "direct" if fits and (is_quick or wants_most_modes) else "krylov"
        if solver == "direct":
            check_dense("The direct solver", (_DIRECT_COPIES, *shape), "Use solver='krylov'")
        return solver


DEFAULT_SETTINGS = Settings()


class Decomposition(NamedTuple):
    """σ, each variable's unit vectors over (coordinate, mode), and an estimate of the next σ.

    `rough` marks the modes whose residual is above the fine tolerance.
    """

    sigma: np.ndarray
    vectors: Sequence[np.ndarray]
    next_sigma: float
    report: Report
    rough: np.ndarray


def solve(
    operator: Operator,
    n_modes: int,
    settings: Settings,
    guess: np.ndarray | None = None,
    noise: Callable[[], SamplingNoise] | None = None,
) -> Decomposition:
    """Find the top modes. The iterative solvers work on y's side, which should be the smaller.

    Under ``tol="sampling"`` they measure the `noise`. Without that, no mode stays rough.
    """
    x_spare, y_spare = operator.n_spare
    solver = settings.choose((operator.shape[0] - x_spare, operator.shape[1] - y_spare), n_modes)
    with Progress(f"modalprob {solver}", settings.fine_tol, settings.progress) as progress:
        rng = as_generator(settings.seed)
        task = Task(n_modes, settings.fine_tol, settings.max_iter, rng, progress, guess)
        if settings.tol == "sampling" and solver != "direct" and noise is not None:
            task.rough_allowance = partial(noise().allowance, is_krylov=solver == "krylov")
        if solver == "direct":
            solution = solve_direct(operator, task)
        else:
            with single_threaded_blas(), team():
                solution = (solve_ace if solver == "ace" else solve_krylov)(operator, task)
        low_mass = LOW_MASS_FOR_LAPACK if solver == "direct" else LOW_MASS_FOR_ITERATION
        solution = refine_low_mass_features(operator, task, solution, low_mass)

    residual = float(solution.triples.residuals.max())
    converged = solver == "direct" or task.excess(solution.triples) <= 1
    if not converged:
        tol = repr(settings.tol) if isinstance(settings.tol, str) else f"{settings.tol:g}"
        advice = ", or use solver='krylov', which is faster on close σ" if solver == "ace" else ""
        warn(
            f"The {solver} solver has not converged after {plural(task.n_iter, 'step')}: its "
            f"residual is {residual:.1e} with tol={tol}, so σ may be too small and the "
            f"features mixed. Raise max_iter or tol{advice}.",
            ConvergenceWarning,
        )
    sigma, left, right, residuals = solution.triples
    rough = (residuals > task.fine_allowance(sigma)) & (solver != "direct")
    report = Report(solver, residual, converged, task.n_iter, solution.history)
    vectors = left[x_spare:], right[y_spare:]
    return Decomposition(sigma, vectors, solution.next_sigma, report, rough)


def solve_dense(
    matrix: np.ndarray, n_modes: int, settings: Settings, constants: Constants = (None, None)
) -> Decomposition:
    """Do as `solve` for a matrix that is dense already, and so goes to LAPACK by default."""
    solver = "direct" if settings.solver == "auto" else settings.solver
    operator = MapOperator(DenseMap(matrix), constants)
    return solve(operator, n_modes, replace(settings, solver=solver))


def solve_map(
    matrix: LabelMap,
    n_modes: int,
    settings: Settings,
    constants: Constants = (None, None),
    noise: Callable[[], SamplingNoise] | None = None,
) -> Decomposition:
    """Do as `solve` for any matrix, and let the iterative solvers work on its smaller side."""
    if matrix.shape[0] >= matrix.shape[1] or settings.choose(matrix.shape, n_modes) == "direct":
        return solve(MapOperator(matrix, constants), n_modes, settings, noise=noise)
    found = solve(MapOperator(matrix.transposed(), constants[::-1]), n_modes, settings, noise=noise)
    return found._replace(vectors=found.vectors[::-1])
