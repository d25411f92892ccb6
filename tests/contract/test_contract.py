"""Every method and each of its tools gives the same answer, or a message that names the cause."""

import re
import warnings
from fnmatch import fnmatchcase
from functools import cache
from typing import Any, NamedTuple

import dask
import numpy as np
import pytest
import xarray as xr

import modalprob as mp
from modalprob.methods.registry import METHODS
from tests.contract import tools
from tests.contract.changes import CHANGES, Change, as_given
from tests.contract.exceptions import LIMITS, NOT_APPLICABLE
from tests.contract.records import HOUSES, QUANTITIES
from tests.contract.subjects import SUBJECTS
from tests.support import ROOT

# Numbers agree to this share of the largest among them, and drawn ones to so many standard errors.
PRECISION, STANDARD_ERRORS = 1e-6, 4


class Outcome(NamedTuple):
    """What a call returned, or None if it refused, and what it said."""

    value: Any
    message: str


def attempt(call, *arguments):
    """Make a call, which may refuse its input or give one warning. Anything else is a failure."""
    with warnings.catch_warnings(record=True) as caught, dask.config.set(scheduler="synchronous"):
        warnings.simplefilter("always", mp.ModalprobWarning)
        try:
            value = call(*arguments)
        except (TypeError, ValueError) as error:
            return Outcome(None, f"{type(error).__name__}: {error}")
    messages = [str(warning.message) for warning in caught]
    assert len(messages) <= 1, messages
    return Outcome(value, "".join(messages))


def succeed(call, *arguments):
    value, message = attempt(call, *arguments)
    assert value is not None, message
    return value


@cache
def first_fit(name, start):
    return succeed(SUBJECTS[name].fit, start(SUBJECTS[name].records))


@cache
def first_result(name, start, tool):
    return succeed(tool.call, first_fit(name, start), start(SUBJECTS[name].records))


def difference(expected, found, change, precision):
    """Describe the first numbers of two answers that disagree, if any do."""
    for name, (values, error, are_scores) in expected.items():
        if name not in found or found[name].values.shape != values.shape:
            return f"{name} is missing, or has another shape"
        new, allowed = found[name].values, precision * np.nanmax(abs(values), initial=1e-6)
        if are_scores and change.flips:
            new = new * np.where(np.sum(new * values, axis=0) < 0, -1, 1)
        if change.redraws:
            allowed += STANDARD_ERRORS * np.hypot(error, found[name].error)
        if (differs := ~np.isclose(new, values, 0, np.nan_to_num(allowed), equal_nan=True)).any():
            return f"{name} went from {values[differs][:3]} to {new[differs][:3]}"
    return None


def tools_for(name, change):
    return [tool for tool in SUBJECTS[name].tools if tool in change.only or not change.only]


def faults(name, change, precision=PRECISION):
    """Say what is wrong, if anything, with the fit to the changed records or with each tool."""

    def names_cause(message):
        return change.cause and re.search(change.cause, message, re.DOTALL)

    before = change.start(SUBJECTS[name].records)
    after = change.apply(before)
    fit, message = attempt(SUBJECTS[name].fit, after if change.refits else before)
    if names_cause(message):
        return {}
    if fit is None:
        return {"fit": message}

    def fault_of(tool):
        result, message = attempt(tool.call, fit, after)
        if names_cause(message):
            return None
        if result is None:
            return message
        expected = tool.read(first_result(name, change.start, tool), before)
        allowed = 0.01 if tool in change.loosely else precision
        return difference(expected, tool.read(result, after), change, allowed)

    return {tool.name: fault for tool in tools_for(name, change) if (fault := fault_of(tool))}


def matches(patterns, pair):
    return all(map(fnmatchcase, pair, patterns))


POSSIBLE = [
    (name, change_name)
    for name, subject in SUBJECTS.items()
    for change_name, change in CHANGES.items()
    if change.needs(subject.records) and tools_for(name, change)
]
PAIRS = [pair for pair in POSSIBLE if not any(matches(key, pair) for key in NOT_APPLICABLE)]


@pytest.mark.parametrize(("subject", "change"), PAIRS)
def test_the_same_answer_or_a_message_that_names_the_cause(subject, change):
    found = faults(subject, CHANGES[change])
    if limit := LIMITS.get((subject, change)):
        assert set(found) == limit.tools, str(found)
        assert not faults(subject, CHANGES[change], limit.size)
        pytest.xfail(limit.sentence)
    assert not found, str(found)


def largest_array(result):
    """Return the bytes of the largest array in a result, or in a list of them."""
    if isinstance(result, list | xr.Dataset):
        return max(map(largest_array, result if isinstance(result, list) else result.values()))
    return np.asarray(result).nbytes


def assert_refused_below_its_size(result, call, *arguments):
    with mp.set_options(max_dense_bytes=0.9 * largest_array(result)):
        assert "max_dense_bytes" in attempt(call, *arguments).message


OF_ANY_SIZE = [
    (name, tool)
    for name, subject in SUBJECTS.items()
    for tool in subject.tools
    if tool in (tools.transform, tools.predict, tools.predict_proba, tools.bootstrap)
]


@pytest.mark.parametrize(("name", "tool"), OF_ANY_SIZE, ids=lambda v: getattr(v, "name", v))
def test_a_result_past_the_size_limit_is_refused(name, tool):
    arguments = first_fit(name, as_given), SUBJECTS[name].records
    assert_refused_below_its_size(first_result(name, as_given, tool), tool.call, *arguments)


NUMBERS = HOUSES[list(QUANTITIES)]
IN_MANY_PARTS = {
    "layers": lambda: mp.decompose(HOUSES.district, HOUSES.garage, by=HOUSES.cluster // 2).f,
    "lags": lambda: mp.dependence(NUMBERS, lags=range(50)),
    "levels": lambda: mp.decompose_many(NUMBERS.iloc[:, 2:4], bases="ordinal").features["porch"],
}


@pytest.mark.parametrize("call", IN_MANY_PARTS.values(), ids=IN_MANY_PARTS)
def test_the_size_limit_counts_all_parts_of_a_result(call):
    assert_refused_below_its_size(succeed(call), call)


FIRST_WITH = {tool: name for name in reversed(SUBJECTS) for tool in SUBJECTS[name].tools}


@pytest.mark.parametrize("tool", FIRST_WITH, ids=lambda tool: tool.name)
def test_each_tool_notices_when_the_link_is_broken(tool):
    """So the comparison can fail, even with all its allowances for chance and signs."""

    def unlink(records):
        rng, columns = np.random.default_rng(0), records.columns("x", "data")
        return records.assign(**{column: rng.permutation(HOUSES[column]) for column in columns})

    found = faults(FIRST_WITH[tool], Change(unlink, redraws=True, flips=True, only=(tool,)))
    assert "went from" in found[tool.name]


def test_every_method_and_estimator_has_a_subject():
    public = [getattr(mp.learn, name) for name in mp.learn.__all__]
    estimators = {kind for kind in public if hasattr(kind, "fit")}
    covered = {type(first_fit(name, as_given)) for name in SUBJECTS}
    assert {method.result for method in METHODS} | estimators <= covered


@pytest.mark.parametrize("patterns", [*NOT_APPLICABLE, *LIMITS], ids="-".join)
def test_each_exception_is_in_use_and_each_limit_is_in_the_manual(patterns):
    if "network" in patterns[0]:
        pytest.importorskip("torch")
    assert any(matches(patterns, pair) for pair in POSSIBLE)
    if limit := LIMITS.get(patterns):
        assert limit.sentence in " ".join((ROOT / "docs" / limit.page).read_text("utf-8").split())
