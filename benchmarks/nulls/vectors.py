"""The checks of vectors: each side's labels and quantities together, under a learned kernel."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import modalprob as mp

from .links import Sample
from .trials import Check, Method, floor, once, score, test


def _checks(sample: Sample, rng: np.random.Generator) -> Iterator[Check]:
    kind = "vectors" if sample.control is None else "vectors with a control"
    options = sample.design | {"given": sample.control, "seed": rng}
    tested = partial(mp.independence_test, sample.x, sample.y, **options)
    yield test(f"independence_test, {kind}", lambda: tested().p_value)
    fitted = once(partial(mp.decompose, sample.x, sample.y, n_modes=2, **options))
    yield from _checks_of_fit(kind, fitted, rng)
    if sample.control is None and sample.y.shape[1] > 1:
        # The two parts of y are linked, so the second is shuffled once more.
        others = [sample.y.iloc[:, :1], sample.y.iloc[rng.permutation(len(sample.y)), 1:]]
        views = {"x": sample.x, "y": others[0], "z": others[1].reset_index(drop=True)}
        fitted = once(partial(mp.decompose_many, views, n_modes=1, **options))
        yield from _checks_of_fit("three views", fitted, rng)


def _checks_of_fit(kind: str, fitted: Any, rng: np.random.Generator) -> Iterator[Check]:
    ranked = once(lambda: mp.rank_test(fitted(), n_modes=1, draws=99, seed=rng))
    yield test(f"rank_test, {kind}", lambda: ranked().p_value.item())
    yield floor(f"noise_floor, {kind}", lambda: ranked().sigma.item() > ranked().noise_floor.item())
    yield score(f"held_out_correlation, {kind}", lambda: fitted().held_out_correlation[0].item())


METHODS = [Method(_checks), Method(_checks, is_controlled=True)]
