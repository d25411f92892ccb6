"""The checks of two variables: tables, curves, controls and layers."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import modalprob as mp

from .links import Sample
from .trials import Check, Method, floor, once, score, test


def pairs_of(sample: Sample) -> Iterator[tuple[str, pd.Series, pd.Series, dict[str, Any]]]:
    """Yield a pair of labels, and a pair that has a quantity, with their bases."""
    (x_labels, y_labels), (x_numbers, y_numbers) = sample.labels(), sample.numbers()
    if x_labels.size and y_labels.size:
        yield "labels", x_labels.iloc[:, 0], y_labels.iloc[:, 0], {}
    bases = {"x_basis": "dtype", "y_basis": "dtype"}
    if x_labels.size and y_numbers.size:
        yield "labels and a number", x_labels.iloc[:, 0], y_numbers.iloc[:, 0], bases
    if x_numbers.size and y_numbers.size:
        yield "numbers", x_numbers.iloc[:, 0], y_numbers.iloc[:, 0], bases


def checks_of_fit(kind: str, fit: Any, sample: Sample, rng: np.random.Generator) -> Iterator[Check]:
    """Yield the checks that every kind of fit has."""
    options = sample.units | {"n_modes": 1, "seed": rng}
    ranked = once(partial(mp.rank_test, fit, draws=99, **options))
    yield test(f"rank_test, {kind}", lambda: ranked().p_value.item())

    def passes_floor() -> bool:
        strength = ranked()["sigma" if "sigma" in ranked() else "inertia"]
        return strength.item() > ranked().noise_floor.item()

    yield floor(f"noise_floor, {kind}", passes_floor)
    validate = partial(mp.uncertainty.cross_validate, fit, regularize=None, n_folds=3, **options)
    yield score(f"cross_validate, {kind}", lambda: validate().correlation.item())


def _checks(sample: Sample, rng: np.random.Generator) -> Iterator[Check]:
    for kind, x, y, bases in pairs_of(sample):
        tested = once(partial(mp.independence_test, x, y, **bases, **sample.design, seed=rng))
        yield test(f"independence_test, {kind}", lambda tested=tested: tested().p_value)
        if kind == "labels" and not sample.design:
            yield test("independence_test, G²", lambda tested=tested: tested().g2_p_value)
        fit = mp.decompose(x, y, weights=sample.weights, n_modes=1, **bases)
        yield from checks_of_fit(kind, fit, sample, rng)
        if kind == "labels":
            yield score("held_out, labels", partial(_second_half, x, y, sample.weights))


def _second_half(x: pd.Series, y: pd.Series, weights: np.ndarray | None) -> float:
    first, second = np.array_split(np.arange(len(x)), 2)
    weights = np.ones(len(x)) if weights is None else weights
    with warnings.catch_warnings(action="ignore"):
        fit = mp.decompose(x[first], y[first], weights=weights[first], n_modes=1)
    scores = mp.uncertainty.held_out(fit, x[second], y[second], weights=weights[second])
    return scores.correlation.item()


def _controlled_checks(sample: Sample, rng: np.random.Generator) -> Iterator[Check]:
    for kind, x, y, bases in pairs_of(sample):
        options = bases | {"given": sample.control}
        tested = partial(mp.independence_test, x, y, **options, **sample.design, seed=rng)
        yield test(f"independence_test(given=), {kind}", lambda tested=tested: tested().p_value)
        if kind == "labels":
            fit = mp.decompose(x, y, weights=sample.weights, n_modes=1, **options)
            yield from checks_of_fit("labels with a control", fit, sample, rng)
            layers = mp.decompose(x, y, weights=sample.weights, n_modes=1, by=sample.control)
            changed = once(partial(layers.change_test, **sample.units, draws=39, seed=rng))
            yield test("change_test", lambda changed=changed: changed().p_value)
            yield test("change_test, by mode", lambda changed=changed: changed().mode_p_value[0])


METHODS = [Method(_checks), Method(_controlled_checks, is_controlled=True)]
