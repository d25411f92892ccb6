"""What the curvature gains: ESS for each gradient and each second, with each sampler.

The softmax is of the vote on all other columns of the Chile survey's complete rows. Its peers are
a hand-written model on standardised dummies, and Bambi, both at PyMC's defaults. "No curvature" is
the part's own model through ``pm.sample``, from the same start. The association is on 100,000
records in the proportions of the Caithness table, and the layers are the three mobility tables.

Each run is four chains of 1,000 draws after 1,000 of tuning, on one core. ESS is the least bulk ESS
of the coefficients, or of the canonical quantities. Gradients are those after tuning. Seconds are
the CPU time of finding the curvature, tuning and drawing, without compilation.
"""

import logging
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from importlib.util import find_spec
from typing import Any
from unittest.mock import patch

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm

import harness
import modalprob as mp
from modalprob.models.sampling.results import as_dataset

# Takes the options of pm.sample. Returns the result, and the draws to judge.
Job = Callable[..., tuple[Any, Any]]


def measure(job: Job, sampler: str, draws: int) -> list[str]:
    """Run a job, and return its row of the table."""
    spans: list[float] = []
    ticks: list[float] = []

    def timed(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        start, result = time.process_time(), function(*args, **kwargs)
        spans.append(time.process_time() - start)
        return result

    options = {"draws": draws, "tune": draws, "chains": 4, "cores": 1, "progressbar": False}
    options |= {"nuts_sampler": sampler, "random_seed": 0, "compute_convergence_checks": False}
    with ExitStack() as stack:
        whiten = partial(timed, mp.models.sampling.run.whiten)
        stack.enter_context(patch("modalprob.models.sampling.run.whiten", whiten))
        if sampler == "nutpie":
            import nutpie

            stack.enter_context(patch("nutpie.sample", partial(timed, nutpie.sample)))
        else:
            options["callback"] = lambda **_: ticks.append(time.process_time())
        idata, judged = job(**options)
    seconds = sum(spans) + (ticks[-1] - ticks[0] if ticks else 0)
    with np.errstate(invalid="ignore"):  # the first layer's strength is constant
        ess = min(float(sizes.min()) for sizes in az.ess(judged).values())
        r_hat = max(float(values.max()) for values in az.rhat(judged).values())
    stats = idata.sample_stats
    figures = [f"{1000 * ess / int(stats['n_steps'].sum()):.3g}", f"{seconds:.3g}"]
    return [*figures, f"{ess / seconds:.3g}", f"{r_hat:.3f}", str(int(stats["diverging"].sum()))]


def adapter(part: Any, **options: Any) -> tuple[Any, Any]:
    """Sample a part at its defaults."""
    idata = part.sample(**options)
    return idata, part.canonical(idata)


def no_curvature(part: Any, target_accept: float, **options: Any) -> tuple[Any, Any]:
    """Sample a part's model as it stands."""
    options |= {"init": "adapt_diag"} if options["nuts_sampler"] == "pymc" else {}
    idata = pm.sample(
        model=part.model, initvals=part.initvals, target_accept=target_accept, **options
    )
    return idata, part.canonical(idata)


def by_hand(survey: pd.DataFrame, **options: Any) -> tuple[Any, Any]:
    """Sample the softmax that a careful modeller would write."""
    dummies = pd.get_dummies(survey.drop(columns="vote"), drop_first=True, dtype=float)
    features, (votes, classes) = (dummies - dummies.mean()) / dummies.std(), survey.vote.factorize()
    with pm.Model():
        coef = pm.ZeroSumNormal("coef", 2.5, shape=(features.shape[1], len(classes)))
        intercept = pm.ZeroSumNormal("intercept", 2.5, shape=len(classes))
        pm.Categorical("vote", logit_p=features.to_numpy() @ coef + intercept, observed=votes)
        idata = pm.sample(**options)
    return idata, as_dataset(idata.posterior)


def with_bambi(survey: pd.DataFrame, *, nuts_sampler: str, **options: Any) -> tuple[Any, Any]:
    """Sample Bambi's categorical regression."""
    import bambi

    formula = f"vote ~ {' + '.join(survey.columns.drop('vote'))}"
    model = bambi.Model(formula, survey, family="categorical")
    idata = model.fit(inference_method=nuts_sampler, **options)
    return idata, as_dataset(idata.posterior)


def main() -> None:
    """Print a row for each model and sampler."""
    options = harness.arguments(__doc__)
    logging.getLogger("pymc").setLevel(logging.ERROR)
    has_nutpie = find_spec("nutpie") and not pm.__version__.startswith("5.")
    harness.print_machine("pymc", *filter(find_spec, ["nutpie", "bambi"]))
    survey = pd.read_csv(options.data / "surveys/chile.csv").dropna()
    cells = pd.read_csv(options.data / "tables/mobility_by_country.csv")
    vote = mp.models.softmax(survey.drop(columns="vote"), survey.vote)
    table = np.rint(mp.datasets.caith() * 100_000 / 5387)
    shrunk = mp.models.association(table, form="shrinkage")
    layers = partial(
        mp.models.association, cells.Father, cells.Son, by=cells.Country, weights=cells.Freq
    )
    sampled = {}

    def layered(name: str, part: Any, **options: Any) -> tuple[Any, Any]:
        sampled[name] = part, part.sample(**options)
        return sampled[name][1], part.canonical(sampled[name][1])

    mobility = {
        "RC-L": layers(),
        "RC-L, free diagonal": layers(diagonal="free"),
        "UNIDIFF": layers(layers="unidiff"),
    }
    jobs = {
        "softmax": partial(adapter, vote),
        "softmax, by hand": partial(by_hand, survey),
        **({"softmax, Bambi": partial(with_bambi, survey)} if find_spec("bambi") else {}),
        "shrinkage": partial(adapter, shrunk),
        "shrinkage, no curvature": partial(no_curvature, shrunk, 0.95),
        **{name: partial(layered, name, part) for name, part in mobility.items()},
    }
    titles = "ESS for 1,000 gradients", "seconds", "ESS/s", "R-hat", "divergences"
    harness.print_header("model", "sampler", *titles)
    for name, job in jobs.items():
        for sampler in ["nutpie", "pymc"] if has_nutpie else ["pymc"]:
            harness.print_row([name, sampler, *measure(job, sampler, int(1000 * options.scale))])

    harness.print_header("layers", "LOO elpd", "largest Pareto k", "predictive p")
    for name, (part, idata) in sampled.items():
        loo = part.loo(idata)
        elpd = loo.elpd_loo if hasattr(loo, "elpd_loo") else loo.elpd
        k, p_value = float(loo.pareto_k.max()), part.check(idata).p_value
        harness.print_row([name, f"{elpd:,.1f}", f"{k:.2f}", f"{p_value:.2g}"])


if __name__ == "__main__":
    main()
