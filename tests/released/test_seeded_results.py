"""Seeded fits, draws and tests give the numbers that the release gave.

``seeded_results.json`` holds those numbers. To record a new release, run

    python tests/released/test_seeded_results.py

Each case keeps only leading modes that are not tied, which do not depend on the BLAS library.
"""

import json
import warnings
from functools import cache, partial
from pathlib import Path

import numpy as np
import pytest

import modalprob as mp

RECORD = Path(__file__).with_name("seeded_results.json")
MOST_VALUES = 8

VOTERS = mp.datasets.anes96()
SPLINE = mp.bases.Spline(n_knots=4)
WEIGHTS = 1 + np.sqrt(VOTERS.TVnews.to_numpy())
GROUPS = np.arange(len(VOTERS)) // 16
DESIGNS = {
    "plain": {},
    "survey": {"weights": WEIGHTS, "groups": GROUPS, "strata": GROUPS % 3},
    "groups": {"groups": GROUPS},
    "block": {"block": 8},
    "n": {"n": 2000},
}

party_and_views = partial(mp.decompose, VOTERS.PID, VOTERS.selfLR, n_modes=1)
views_and_background = partial(
    mp.cca, VOTERS[["selfLR", "ClinLR", "DoleLR"]], VOTERS[["PID", "educ", "age"]], n_modes=1
)
many_views = partial(mp.decompose_many, VOTERS[["PID", "selfLR", "ClinLR"]], n_modes=1)
additive = partial(mp.ace, VOTERS[["selfLR", "ClinLR", "age"]])

# Each fit, and the designs that it is tested under.
FITS = {
    "table": (partial(mp.decompose, mp.datasets.caith(), n_modes=2), ["plain", "n"]),
    "records": (party_and_views, ["survey", "block"]),
    "regularized": (partial(party_and_views, regularize=1), ["plain"]),
    "known marginals": (partial(party_and_views, px=np.full(7, 1 / 7)), ["plain"]),
    "spline": (partial(party_and_views, y_basis=SPLINE), ["plain", "survey"]),
    "controls": (partial(party_and_views, given=VOTERS.age, given_basis=SPLINE), ["groups"]),
    "cca": (views_and_background, ["plain", "block"]),
    "cca with ridge": (partial(views_and_background, ridge=0.5), ["survey"]),
    "many": (many_views, ["plain", "survey"]),
    "ordinal": (partial(many_views, bases="ordinal"), ["plain"]),
    "ace": (partial(additive, VOTERS.PID), ["plain", "groups"]),
    "layers": (partial(mp.decompose, mp.datasets.mobility(), by="country", n_modes=1), ["plain"]),
}


@cache
def fitted(name):
    return FITS[name][0]()


def bootstrap(fit, **design):
    draws = mp.bootstrap(fit, draws=20, seed=1, **design)
    # The draws of an additive fit's terms depend on the signs that LAPACK gives to eigenvectors.
    return draws[["sigma", "importance", "g"]] if isinstance(fit, mp.ACE) else draws


def rank_test(fit, **design):
    return mp.rank_test(fit, n_modes=fit.n_modes, draws=39, seed=2, **design)


def cross_validate(fit, **design):
    return mp.uncertainty.cross_validate(fit, n_modes=fit.n_modes, n_folds=3, seed=3, **design)


def estimates_and_intervals(fit):
    table = mp.uncertainty.interval_table(fit, mp.bootstrap(fit, draws=20, seed=1))
    columns = ["estimate"] if isinstance(fit, mp.ACE) else ["estimate", "se", "lower", "upper"]
    return table[columns].reset_index(drop=True).to_xarray()


def on_fit(tool, name, **options):
    return lambda: tool(fitted(name), **options)


def cases_of_fits():
    for name, (_, designs) in FITS.items():
        yield f"{name}: interval_table", on_fit(estimates_and_intervals, name)
        for design in designs:
            for tool in bootstrap, rank_test, cross_validate:
                if (tool, design) != (cross_validate, "n"):
                    yield (
                        f"{name}: {tool.__name__}, {design}",
                        on_fit(tool, name, **DESIGNS[design]),
                    )
    for name in "table", "layers":
        yield f"{name}: posterior", on_fit(mp.posterior, name, draws=20, seed=4)
    halves = VOTERS.PID[::2], VOTERS.selfLR[::2]
    yield "spline: held_out", lambda: mp.uncertainty.held_out(fitted("spline"), *halves)


def cases_of_weak_dependence():
    """Strong dependence always gets the least p-value, which says little about the null draws."""
    news, clinton, age = VOTERS.TVnews, VOTERS.ClinLR, VOTERS.age.astype(float)
    pairs = {"labels": (news, clinton), "spline": (age, VOTERS.vote)}
    by_education = partial(mp.decompose, VOTERS.vote, news // 3, by=VOTERS.educ > 4)
    for design in "plain", "survey":
        options = DESIGNS[design] | {"seed": 5}
        for name, pair in pairs.items():
            options["x_basis"] = SPLINE if name == "spline" else None
            test = partial(mp.independence_test, *pair, **options)
            yield f"weak {name}: independence_test, {design}", test
            yield f"weak {name}: with controls, {design}", partial(test, given=VOTERS.income)
            test = partial(mp.rank_test, *pair, n_modes=1, **options)
            yield f"weak {name}: rank_test, {design}", test
    yield "weak layers: change_test, plain", lambda: by_education().change_test(seed=6)
    yield "weak layers: change_test, groups", lambda: by_education().change_test(groups=GROUPS)


CASES = dict([*cases_of_fits(), *cases_of_weak_dependence()])


def digest(values):
    """Reduce a long array to some evenly spaced values and the standard deviation of them all."""
    values = np.asarray(values, float).ravel()
    if len(values) > MOST_VALUES:
        positions = np.linspace(0, len(values) - 1, MOST_VALUES - 1).astype(int)
        values = np.append(values[positions], np.nanstd(values))
    return [float(f"{value:.9g}") for value in values]


def numbers_of(name):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", mp.ApproximationWarning)
        result = CASES[name]()
    arrays = dict(result.data_vars)
    if "noise_floor" in result.attrs:
        arrays["noise_floor"] = result.attrs["noise_floor"]
    return {key: digest(values) for key, values in arrays.items()}


@pytest.fixture(scope="module")
def released():
    return json.loads(RECORD.read_text("utf-8"))


def test_every_recorded_case_is_run(released):
    assert released.keys() == CASES.keys()


@pytest.mark.parametrize("name", CASES)
def test_the_released_numbers_are_kept(name, released):
    found = numbers_of(name)
    for key, expected in released[name].items():
        np.testing.assert_allclose(found[key], expected, rtol=1e-6, atol=1e-8, err_msg=key)


if __name__ == "__main__":
    lines = (f"{json.dumps(name)}: {json.dumps(numbers_of(name))}" for name in CASES)
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")
