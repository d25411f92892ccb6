"""Simulation-based calibration of the softmax and of the layered association model.

Each round draws parameters from the prior and data from them, samples the posterior, and ranks the
true values among thinned draws. If the model and the sampler are right, the ranks are uniform. The
log-likelihood is ranked too, since it tests them all jointly.

One NUTS step serves all rounds, since whitening by the curvature would compile each anew. So the
ranks say nothing of that change of coordinates, whose density the tests check exactly.

The default priors are centred on the data's margins, so the truth must come from a part that was
built beforehand, on other data. That part gets each round's data by ``set_data``, and so also
starts from the wrong place. The layered model is UNIDIFF.
"""

import logging
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from scipy import stats

import harness
import modalprob as mp
from modalprob.models.sampling.results import as_dataset

ROUNDS, BINS, KEPT, THINNING = 300, 5, 49, 4


def calibrate(
    part: Any, simulate: Callable[[xr.Dataset], Callable[[Any], xr.DataArray]], rounds: int
) -> pd.DataFrame:
    """Return each round's ranks. `simulate` sets new data, and returns their log-likelihood."""
    truths = pm.sample_prior_predictive(rounds, model=part.model, random_seed=0).prior
    truths, ranks = as_dataset(truths), []
    options = {"draws": KEPT * THINNING, "tune": 150, "chains": 1, "progressbar": False}
    options["step"] = pm.NUTS(model=part.model, target_accept=0.9)
    options["compile_kwargs"] = {"mode": "FAST_COMPILE"}  # for the values that a trace records
    for number in range(rounds):
        truth = truths.isel(draw=[number])
        log_likelihood = simulate(truth)
        posterior = part.sample(**options, seed=number, nuts_sampler="pymc").posterior
        draws = as_dataset(posterior).isel(draw=slice(None, None, THINNING))
        found, true = (part.canonical(d).assign(logp=log_likelihood(d)) for d in (draws, truth))
        below = (found < true.squeeze(["chain", "draw"], drop=True)).sum(["chain", "draw"])
        varies = found.std(["chain", "draw"]) > 0
        ranks.append(
            {
                (key, i): rank
                for key in below
                for i, rank in enumerate(below[key].values.flat)
                if varies[key].values.flat[i]
            }
        )
    return pd.DataFrame(ranks)


def softmax(rng: np.random.Generator) -> tuple[Any, Any]:
    """Return a softmax of three classes on a number and three levels, and its simulation."""
    frame = pd.DataFrame({"age": rng.normal(50, 10, 150), "region": rng.choice(list("abc"), 150)})
    part = mp.models.softmax(frame, rng.choice(3, 150), prior_scale=1)

    def simulate(truth: xr.Dataset) -> Callable[[Any], xr.DataArray]:
        counts = rng.multinomial(1, part.predict(truth, frame, average=True).values)
        part.set_data(frame, counts.argmax(axis=1))
        return lambda d: (np.log(p := part.predict(d, frame)) * counts).sum(p.dims[2:])

    return part, simulate


def unidiff(rng: np.random.Generator) -> tuple[Any, Any]:
    """Return UNIDIFF on three 3 × 3 tables of 600 records, and its simulation."""
    part = mp.models.association(rng.poisson(60, (3, 3, 3)), by="layer", layers="unidiff")
    layers, rows = np.indices((3, 3))

    def simulate(truth: xr.Dataset) -> Callable[[Any], xr.DataArray]:
        counts = rng.multinomial(200, part.predict(truth, rows, by=layers, average=True).values)
        part.set_data(counts)
        return lambda d: (np.log(p := part.predict(d, rows, by=layers)) * counts).sum(p.dims[2:])

    return part, simulate


def main() -> None:
    """Print a histogram of each parameter's ranks, and test that they are uniform."""
    rounds = int(ROUNDS * harness.arguments(__doc__).scale)
    logging.getLogger("pymc").setLevel(logging.CRITICAL)
    warnings.simplefilter("ignore", mp.ConvergenceWarning)  # the chains are short on purpose
    harness.print_machine("pymc")
    harness.print_header("model", "parameter", "elements", "ranks by fifths", "least p, Bonferroni")
    for build in (softmax, unidiff):
        ranks = calibrate(*build(np.random.default_rng(0)), rounds)
        for key in dict.fromkeys(key for key, _ in ranks):
            columns = [ranks[column] * BINS // (KEPT + 1) for column in ranks if column[0] == key]
            counts = np.array([np.bincount(column, minlength=BINS) for column in columns])
            p_value = min(stats.chisquare(counts, axis=1).pvalue.min() * len(counts), 1)
            shares = " ".join(f"{share:.0%}" for share in counts.sum(axis=0) / counts.sum())
            harness.print_row([build.__name__, key, str(len(counts)), shares, f"{p_value:.2f}"])


if __name__ == "__main__":
    main()
