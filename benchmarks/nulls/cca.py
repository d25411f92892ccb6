"""The checks of a CCA: plain, with a chosen ridge, and with a control."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import modalprob as mp

from .links import Sample
from .pairs import checks_of_fit
from .trials import Check, Method, score, test

# A plain fit takes so many features of each side. The chosen ridge has them all.
_MOST_PLAIN = 3


def _checks(sample: Sample, rng: np.random.Generator) -> Iterator[Check]:
    x, y = sample.numbers()
    if min(x.shape[1], y.shape[1]) == 0 or max(x.shape[1], y.shape[1]) == 1:
        return  # one number on each side is a pair
    if sample.control is not None and sample.design:
        return  # the pairs try controls together with designs
    options: dict[str, Any] = {"weights": sample.weights, "given": sample.control, "n_modes": 1}
    kind = "CCA" if sample.control is None else "CCA with a control"
    few_x, few_y = x.iloc[:, :_MOST_PLAIN], y.iloc[:, :_MOST_PLAIN]
    fit = mp.cca(few_x, few_y, **options)
    yield from checks_of_fit(kind, fit, sample, rng)
    tested = partial(mp.independence_test, fit, **sample.units, seed=rng)
    yield test(f"independence_test, {kind}", lambda: tested().p_value)
    if not sample.units:  # the test takes no design
        yield test(f"wilks_test, {kind}", lambda: fit.wilks_test().p_value[0])
    choose = partial(mp.cca, x, y, ridge="cv", **options, **sample.units, seed=rng)
    yield score(f"held_out_correlation, {kind}", lambda: choose().held_out_correlation.item())
    if sample.control is None and not sample.units and sample.weights is None:
        yield score(f"held_out, {kind}", partial(_on_second_half, few_x, few_y))
    if x.shape[1] > _MOST_PLAIN:
        ridge = x.var().sum() / 10, y.var().sum() / 10
        yield from checks_of_fit(
            "CCA with ridge", mp.cca(x, y, ridge=ridge, **options), sample, rng
        )


def _on_second_half(x: Any, y: Any) -> float:
    half = len(x) // 2
    fit = mp.cca(x[:half], y[:half], n_modes=1)
    return mp.uncertainty.held_out(fit, x[half:], y[half:]).correlation.item()


METHODS = [Method(_checks), Method(_checks, is_controlled=True)]
