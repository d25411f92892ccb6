"""How often `check` rejects a model at the 5% level: on its own data, and with something left out.

Each run simulates data, builds a part and checks 400 draws of `approximate`, whether or not that
warns.
"""

import logging
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from scipy import special

import harness
import modalprob as mp

Rng = np.random.Generator


def softmax(rng: Rng, flaw: float, kind: str = "numbers") -> Any:
    """Three classes in 1,000 records. The flaw is an interaction in one class's logit."""
    frame = pd.DataFrame(rng.normal(size=(1000, 4)), columns=list("abcd"))
    if kind == "labels":
        frame[["a", "b"]] = np.sign(frame[["a", "b"]])
    logits = frame.to_numpy() @ rng.normal(0, 0.5, (4, 3))
    logits[:, 0] += 0.6 * flaw * frame.a * frame.b
    if kind == "labels":
        frame[["a", "b"]] = frame[["a", "b"]].astype(str)
    if kind == "pooled":
        frame["site"] = rng.integers(40, size=1000)
        logits += rng.normal(0, 0.5, (40, 3))[frame.site]
    labels = np.argmax(logits + rng.gumbel(size=logits.shape), axis=1)
    return mp.models.softmax(frame, labels, pooled=["site"] if kind == "pooled" else None)


def association(
    rng: Rng, flaw: float, shape: tuple[int, int], n: int, form: str, spread: float = 0.5
) -> Any:
    """Simulate a table of rank 1. The flaw is a second mode. `spread` is the intercepts' sd."""
    x, y = (rng.normal(size=(size, 2)) for size in shape)
    joint = special.softmax(x * [0.5, 0.35 * flaw] @ y.T + rng.normal(0, spread, shape[1]), axis=1)
    return mp.models.association(rng.multinomial(n // shape[0], joint), n_modes=1, form=form)


def noise(rng: Rng, flaw: float, *shape: int) -> np.ndarray:
    """Return standard normal noise or, as the flaw, a gamma of skewness 1."""
    return (rng.gamma(4, size=shape) - 4) / 2 if flaw else rng.normal(size=shape)


def mixture(rng: Rng, flaw: float) -> Any:
    """Two classes of 200 records, in three features."""
    labels = np.arange(400) % 2
    return mp.models.gaussian_mixture(labels[:, None] + noise(rng, flaw, 400, 3), labels)


def cca(rng: Rng, flaw: float) -> Any:
    """Three and two features of 400 samples, which share one factor."""
    values = 0.7 * rng.normal(size=(400, 1)) + noise(rng, flaw, 400, 5)
    return mp.models.cca(values[:, :3], values[:, 3:])


def effect(rng: Rng, flaw: float) -> Any:
    """Simulate a normal regression on 40 levels, with 600 records."""
    modes = mp.decompose(rng.poisson(5, (40, 6)) + 1, n_modes=2)
    levels, effects = (
        rng.integers(40, size=600),
        modes.f.values @ [0.5, 0.3] + rng.normal(0, 0.5, 40),
    )
    with pm.Model():
        part = mp.models.effect(modes, x=levels, residual=True)
        response = effects[levels] + noise(rng, flaw, 600)
        pm.Normal("y", pm.Normal("mean") + part.value, pm.HalfNormal("sd"), observed=response)
    return part


def attributes(rng: Rng, flaw: float) -> Any:
    """200 groups of 50 records. The flaw is a skewed attribute, of −0.5 or 2 in place of ±1."""
    modes = mp.decompose(mp.datasets.caith(), n_modes=1)
    hidden = rng.choice([-0.5, 2], 200, p=[0.8, 0.2]) if flaw else rng.choice([-1, 1], 200)
    chances = modes.px.values * (1 + 0.25 * np.outer(hidden, modes.f.values))
    records = [rng.choice(modes.f.eye.values, 50, p=p) for p in chances]
    return mp.models.attributes(modes, x=np.array(records))


CASES: dict[str, Callable[[Rng, float], Any]] = {
    "softmax, numbers": softmax,
    "softmax, labels": partial(softmax, kind="labels"),
    "softmax, pooled": partial(softmax, kind="pooled"),
    "association": partial(association, shape=(8, 6), n=5000, form="auto"),
    "association, 300 × 200": partial(association, shape=(300, 200), n=40_000, form="auto"),
    "association, sparse": partial(association, shape=(300, 200), n=40_000, form="sparse"),
    "association, thin, even margins": partial(
        association, shape=(1000, 500), n=30_000, form="sparse", spread=0
    ),
    "gaussian_mixture": mixture,
    "cca": cca,
    "effect": effect,
    "attributes": attributes,
}


def rejects(name: str, flaw: float, seed: int) -> bool:
    """Run one check."""
    warnings.simplefilter("ignore")
    logging.getLogger("pymc").setLevel(logging.ERROR)
    with mp.set_options(threads=1):
        part = CASES[name](np.random.default_rng([seed, int(flaw)]), flaw)
        return part.check(part.approximate(draws=400)).p_value < 0.05


def main() -> None:
    """Print both rates for each case."""
    options = harness.arguments(__doc__, list(CASES))
    runs = int(100 * options.scale), int(40 * options.scale)
    harness.print_header("model", f"rejected of {runs[0]}", f"with a flaw, of {runs[1]}")
    with ProcessPoolExecutor() as pool:
        for name in options.only:
            counts = (
                sum(pool.map(partial(rejects, name, f), range(n))) for f, n in enumerate(runs)
            )
            harness.print_row([name, *map(str, counts)])


if __name__ == "__main__":
    main()
