"""Run each method's checks on many samples, and sum up how often they err and warn."""

import re
import warnings
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

import modalprob as mp

from .links import Sample, Source

LEVEL, MOST_ERRORS, MOST_WARNINGS = 0.05, 0.07, 0.2


class Check(NamedTuple):
    """One call. A test or a floor says whether it found a link, as it should at this `rate`.

    A held-out score has no rate, and returns its correlation.
    """

    name: str
    call: Callable[[], float]
    rate: float | None


def test(name: str, p_value: Callable[[], float]) -> Check:
    """Check a test at level 5%."""
    return Check(name, lambda: float(p_value()) <= LEVEL, LEVEL)


def floor(name: str, is_passed: Callable[[], bool], rate: float = 0.1) -> Check:
    """Check a noise floor, which noise should pass at this `rate`."""
    return Check(name, is_passed, rate)


def score(name: str, correlation: Callable[[], float]) -> Check:
    """Check a held-out correlation, which should average zero."""
    return Check(name, correlation, None)


def once(call: Callable[[], xr.Dataset]) -> Callable[[], xr.Dataset]:
    """Share one call among several checks, and give each of them its warnings."""

    @cache
    def recorded() -> tuple[xr.Dataset, list[warnings.WarningMessage]]:
        with warnings.catch_warnings(record=True, action="always") as caught:
            return call(), caught

    def replay() -> xr.Dataset:
        result, caught = recorded()
        for found in caught:
            warnings.warn(found.message, stacklevel=1)
        return result

    return replay


class Method(NamedTuple):
    """Fits a sample, and yields the `checks` that apply to it. The sample may need a control."""

    checks: Callable[[Sample, np.random.Generator], Iterator[Check]]
    is_controlled: bool = False


def run(
    method: Method, source: Source, n_runs: int, *, is_linked: bool = False, names: str = ""
) -> pd.DataFrame:
    """Return a row for each run of each check that the pattern `names` finds.

    A call that refuses has NaN for its value. Held-out scores are slow, and take every third run.
    """
    rows = []
    for seed in range(0 if method.is_controlled and source.control is None else n_runs):
        rng = np.random.default_rng([seed, is_linked])
        sample = source.draw(rng, source.link * is_linked, method.is_controlled)
        with warnings.catch_warnings(action="ignore"):  # only a check's own warnings count
            for check in method.checks(sample, rng):
                if re.search(names, check.name) and (check.rate or seed % 3 == 0):
                    rows.append((check.name, check.rate, is_linked, *_outcome(check)))
    return pd.DataFrame(rows, columns=["check", "rate", "is_linked", "value", "warned"])


def _outcome(check: Check) -> tuple[float, bool]:
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            value = float(check.call())
        except ValueError:
            value = np.nan
    return value, any(issubclass(found.category, mp.ModalprobWarning) for found in caught)


def judge(rows: pd.DataFrame) -> pd.Series:
    """Sum up the runs of one check, on one data set or on several.

    ``found`` is the share of null runs that find a link, or the mean held-out correlation, and
    ``unwarned`` counts only the runs that gave no warning. ``errs`` says whether that is
    significantly too much, at 1%: over 7% for a test, or 1.4 times the rate of a floor. A score
    errs if it is three standard errors from zero, also where those that warn count as zero.
    """
    answered, rate = rows.dropna(subset="value"), rows.rate.iloc[0]
    null, linked = answered[~answered.is_linked], answered[answered.is_linked]
    unwarned, n = null.value * ~null.warned, len(null)
    if pd.isna(rate):
        is_unsound = abs(null.value.mean()) > 3 * null.value.sem()
        errs = is_unsound and unwarned.mean() * np.sign(null.value.mean()) > 3 * unwarned.sem()
    else:
        chance = stats.binom(n, rate * MOST_ERRORS / LEVEL)
        errs, is_unsound = (chance.sf(found.sum() - 1) < 0.01 for found in (unwarned, null.value))
    return pd.Series(
        {
            "runs": n,
            "refused": rows.value.isna().mean(),
            "found": null.value.mean(),
            "se": null.value.sem(),
            "unwarned": unwarned.mean(),
            "warned": null.warned.mean(),
            "power": linked.value.mean(),
            "errs": errs,
            "warns_needlessly": not is_unsound and null.warned.mean() > MOST_WARNINGS,
        }
    )
