"""A likelihood of the user's own, for the parts that are only a term in it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pymc as pm
from pytensor.graph import ancestors, graph_replace
from scipy.special import logit

from ..core.messages import listing
from .building.builder import Tensor
from .diagnostics.loo import Pointwise
from .sampling.draws import Draws

_LINKS: dict[str, Any] = {"bernoulli": logit, "poisson": np.log}


def likelihoods_of(model: pm.Model, terms: list[Tensor]) -> list[Tensor]:
    """Return the observed variables and potentials that any of the terms feed."""
    candidates = [*model.root.observed_RVs, *model.root.potentials]
    return [v for v in candidates if not set(terms).isdisjoint(ancestors([v]))]


def outcome_of(model: pm.Model, term: Tensor, what: str) -> tuple[Tensor, np.ndarray]:
    """Return the one observed variable that a term feeds, and its data."""
    found = likelihoods_of(model, [term])
    if len(found) != 1 or found[0] not in model.root.observed_RVs:
        names = listing([variable.name for variable in found]) if found else "none"
        raise ValueError(
            f"{what} needs one observed variable that depends on this term, but the model has "
            f"{names}. Add a likelihood if there is none. If there are several, use PyMC's own "
            "functions."
        )
    return found[0], model.root.rvs_to_values[found[0]].eval(mode="FAST_COMPILE")


def family_of(model: pm.Model, term: Tensor) -> Any:
    """Name the family of the one observed variable that a term feeds, if there is one.

    Any continuous one counts as "gaussian", and a discrete one without a closed form as "other".
    """
    found = likelihoods_of(model, [term])
    if len(found) != 1 or found[0] not in model.root.observed_RVs:
        return None
    for family, distribution in {"bernoulli": pm.Bernoulli, "poisson": pm.Poisson}.items():
        if isinstance(found[0].owner.op, distribution):
            return family
    return "gaussian" if found[0].dtype.startswith("float") else "other"


def require_family(draws: Draws, model: pm.Model, term: Tensor, family: str) -> None:
    """Raise unless the user's likelihood has this family and its canonical link."""
    if (found := family_of(model, term)) is None:
        return
    variable, _ = outcome_of(model, term, "compare")
    if found == family and family in _LINKS:
        mean = variable.owner.op.dist_params(variable.owner)[0]
        means = next(draws.evaluate([mean, graph_replace(mean, {term: term + 0.125})]))
        if np.allclose(_LINKS[family](means[1]) - _LINKS[family](means[0]), 0.125, atol=1e-3):
            return
    elif found == family:
        return
    raise ValueError(
        f"The closed form is that of a {family} regression, and the likelihood of "
        f"{variable.name!r} has another family or link. There are closed forms for a continuous "
        "response, for pm.Bernoulli with the logit link, and for pm.Poisson with the log link."
    )


def pointwise(draws: Draws, model: pm.Model, term: Tensor) -> Pointwise:
    """Return the log-likelihood of each record of the user's observed variable."""
    variable, data = outcome_of(model, term, "loo")
    draws.check_data(
        {variable.name: data}, "than the model holds, so loo cannot use them. Sample again."
    )
    density = pm.logp(variable, data, warn_rvs=False)
    logs = (values.ravel() for (values,) in draws.evaluate([density]))
    return Pointwise.collect(draws, logs, np.ones(data.size), [data.ravel()])


def replicates(draws: Draws, variable: Tensor, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Draw the user's observed variable once for each draw."""
    return (values for (values,) in draws.evaluate([variable], int(rng.integers(2**30))))
