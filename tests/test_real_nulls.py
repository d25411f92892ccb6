"""A small version of ``benchmarks/nulls``: real data, with the link broken and put back."""

from dataclasses import replace
from importlib import import_module

import pandas as pd
import pytest
from scipy import stats

from benchmarks.nulls import counts, pairs, trials
from benchmarks.nulls.__main__ import FAMILIES
from benchmarks.nulls.data import sources
from tests.support import shared

HARD = ["Churn: one rare label, weights", "Jobs: heavy tails", "MovieLens: users as clusters"]


def run(methods, data_sets, n_runs, **options):
    found = sources(shared("data"))
    runs = [trials.run(m, found[name], n_runs, **options) for m in methods for name in data_sets]
    return pd.concat([rows for rows in runs if len(rows)])


@pytest.mark.parametrize("family", [name for name in FAMILIES if name != "counts"])
def test_the_tests_of_each_method_seldom_find_a_broken_link(family):
    rows = run(import_module(f"benchmarks.nulls.{family}").METHODS, HARD, 3)
    tests = rows[rows.rate == trials.LEVEL]
    assert len(tests) >= 6
    assert rows.value.notna().mean() > 0.9
    assert tests.value.mean() < 0.2


@pytest.mark.parametrize("is_linked", [False, True])
def test_the_tests_by_rows_find_a_link_only_where_there_is_one(is_linked):
    found = counts.sources(None)
    runs = [
        trials.run(method, replace(found[name], link=1.0), 2, is_linked=is_linked)
        for method in counts.METHODS
        for name in ["Meadows: cover classes", "Blood: a few huge counts"]
    ]
    rows = pd.concat(runs)
    tests = rows[rows.rate == trials.LEVEL]
    assert rows.value.notna().mean() > 0.9
    assert tests.value.mean() > 0.5 if is_linked else tests.value.mean() < 0.15


def test_a_weak_link_is_found():
    rows = run(
        pairs.METHODS[:1], ["GSS: rare labels, weights"], 5, is_linked=True, names="_test, labels$"
    )
    assert rows.value.mean() > 0.6


def test_a_test_that_takes_clusters_for_independent_is_caught():
    def checks(sample, rng):
        yield trials.test(
            "Spearman", lambda: stats.spearmanr(sample.x.year, sample.y.rating).pvalue
        )

    assert trials.judge(run([trials.Method(checks)], HARD[2:], 60)).errs
