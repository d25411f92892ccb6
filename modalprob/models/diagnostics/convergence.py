"""Whether chains have converged: R-hat, the effective sample size and divergences."""

import arviz as az
import numpy as np
import xarray as xr

from ...core.messages import ConvergenceWarning, plural, warn
from ..sampling.draws import Draws

_WORST_R_HAT = 1.02
_LEAST_ESS = 100
_MOST_DIVERGENT = 0.005


def diagnose(draws: Draws, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Return each column's R-hat and bulk ESS, NaN if it is constant, and the problems in words.

    Approximate draws are no chain. They have no R-hat, and the ESS of their weights if it is less.
    """
    r_hat, ess = np.full((2, values.shape[1]), np.nan)
    varies = np.ptp(values, axis=0) > 1e-12 * np.abs(values).max(axis=0)
    if draws.notes:
        ess[varies] = np.fmin(draws.notes["effective_size"], len(draws))
        return r_hat, ess, [draws.notes["problem"]] if draws.notes["problem"] else []
    n_chains = max(draws.shape[0], 2)  # one chain is split, so that it can disagree with itself
    length = len(draws) // n_chains
    if varies.any() and length >= 4:
        chains = values[: n_chains * length, varies].reshape(n_chains, length, -1)
        data = xr.Dataset({"value": (("chain", "draw", "column"), chains)})
        with np.errstate(divide="ignore", invalid="ignore"):  # chains that never moved
            r_hat[varies], ess[varies] = az.rhat(data)["value"], az.ess(data)["value"]
    problems = []
    if (worst := np.nanmax(r_hat, initial=0)) > _WORST_R_HAT:
        problems.append(f"R-hat reaches {worst:.3f}")
    if (least := np.nanmin(ess, initial=len(draws))) < _LEAST_ESS:
        problems.append(f"the effective sample size is as low as {least:.0f}")
    return r_hat, ess, problems


def describe_problems(draws: Draws, problems: list[str]) -> str:
    """Say in a clause why draws cannot be trusted."""
    subject = "approximation cannot be trusted" if draws.notes else "chains have not converged"
    return f"{subject} ({'; '.join(problems)})" if problems else ""


def warn_if_untrusted(draws: Draws) -> None:
    """Repeat the warning of a poor approximation, whose draws may since have been saved."""
    if problem := draws.notes.get("problem"):
        warn(f"The {describe_problems(draws, [problem])}.", ConvergenceWarning)


def variable_problems(draws: Draws, name: str) -> list[str]:
    """Say what is wrong with the chains of any variable of the model."""
    values = draws.flatten(draws.posterior[name]).reshape(len(draws), -1).astype(float)
    return diagnose(draws, values[:, np.isfinite(values).all(axis=0)])[2]


def divergence_problems(draws: Draws) -> list[str]:
    """Say how many draws diverged, if they are too many."""
    stats = getattr(draws.idata, "sample_stats", {})
    n_divergent = int(stats["diverging"].sum()) if "diverging" in stats else 0
    if n_divergent > _MOST_DIVERGENT * len(draws):
        return [f"{plural(n_divergent, 'draw')} of {len(draws):,} diverged"]
    return []
