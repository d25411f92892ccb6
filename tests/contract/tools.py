"""What is asked of each fit. A tool makes one call, and reads numbers from what it returns."""

from collections.abc import Callable
from typing import NamedTuple

import dask
import numpy as np
from scipy import stats

import modalprob as mp
from tests.contract.records import HOUSES

DRAWS = 59
SHUFFLES = 1000  # of a sparse table, by independence_test


class Numbers(NamedTuple):
    """Values, their Monte Carlo standard error, and whether each column's sign is a convention."""

    values: np.ndarray
    error: np.ndarray | float = 0.0
    are_scores: bool = False


class Tool(NamedTuple):
    """`call` takes a fit and its records. `read` takes the result and those records."""

    name: str
    call: Callable
    read: Callable


def tool(read):
    return lambda call: Tool(call.__name__, call, read)


def _exact(result, records):
    return {name: Numbers(np.asarray(values, float)) for name, values in result.items()}


def _analytic_test(result, records):
    """Compare p-values by their logarithms, since some are tiny. A table's may be from shuffles."""
    numbers = _exact(result, records)
    for name, (values, *_) in numbers.items():
        if name.endswith("p_value"):
            error = 1 / np.sqrt(np.maximum(values * SHUFFLES, 1)) if "chi2" in numbers else 0.0
            numbers[name] = Numbers(np.log(values + 1e-300), error)
    return numbers


def _drawn_test(result, records):
    """A p-value has a binomial error. That of a noise floor, over 20 seeds, is up to 7% of it."""
    numbers = _exact(result.drop_vars("n_significant", errors="ignore"), records)
    for name, (values, *_) in numbers.items():
        if name.endswith(("p_value", "q_value")):
            numbers[name] = Numbers(values, np.sqrt(values * (1 - values) / DRAWS))
        elif name in ("noise_floor", "score"):
            numbers[name] = Numbers(values, 0.07 * result["noise_floor"].values)
    return numbers


def _draws(result, records):
    """Read the mean and the spread of the first mode's strength. Heavy tails blur the spread."""
    strengths = result["inertia" if "inertia" in result.data_vars else "sigma"]
    first = strengths.isel(chain=0, mode=0, missing_dims="ignore").transpose("draw", ...).values
    mean, sd, kurtosis = first.mean(axis=0), first.std(axis=0), stats.kurtosis(first, fisher=False)
    return {
        "mean": Numbers(mean, sd / np.sqrt(DRAWS)),
        "sd": Numbers(sd, sd * np.sqrt((kurtosis - 1) / (4 * DRAWS))),
    }


def _scores(result, records):
    return {
        f"scores {i}": Numbers(np.asarray(scores, float), are_scores=True)
        for i, scores in enumerate(dask.compute(*result))
    }


def _residuals(result, records):
    """Measure predictions from the target, in units of its spread."""
    counted = records.counted()
    target = counted.frame[counted.columns("target", "y")].to_numpy()
    predicted = np.asarray(dask.compute(result)[0]).reshape(target.shape)
    return _scores([(predicted - target) / target.std(axis=0)], records)


def _design(fit, records):
    """Return the arguments of a tool of inference. A fit to Dask needs its records again."""
    design = records.arguments("groups", "strata")
    if isinstance(fit, mp.VectorModes | mp.ViewModes):  # it has its held-out records' scores
        return {} if records.lazy else design
    if not records.lazy:
        return design
    if "by" in records.roles or "target" in records.roles:
        data = records.frame
    elif "data" in records.roles:
        data = records["data"]
    else:
        data = tuple(records.arguments("x", "y", "given").values())
    return design | records.arguments("weights") | {"data": data}


@tool(_exact)
def modes(fit, records):
    names = "sigma", "inertia", "correlation", "held_out_correlation", "similarity", "importance"
    return {name: found for name in names if (found := getattr(fit, name, None)) is not None}


@tool(_exact)
def meaning(fit, records):
    """A column of labels has a pattern for each, in their order."""
    patterns = abs(fit.patterns("x", as_correlations=True).values)
    return {"relevance": fit.relevance("x"), "patterns": np.sort(patterns, axis=0)}


@tool(_scores)
def transform(fit, records):
    new = records.counted()
    if "data" in new.roles:
        return [fit.transform(new["data"])]
    return [fit.transform(**new.arguments(side, "given")) for side in "xy"]


@tool(_residuals)
def predict(fit, records):
    new = records.counted()
    return fit.predict(new["data"]) if "data" in new.roles else fit.predict(x=new["x"])


def _probabilities(result, records):
    """Sort each record's, since the classes may have other names."""
    values = np.sort(np.asarray(dask.compute(result)[0]), axis=1)
    return _exact({"probabilities": values[:, -3:]}, records)


@tool(_probabilities)
def predict_proba(fit, records):
    return fit.predict_proba(records.counted()["data"])


@tool(_exact)
def recommend(fit, records):
    users = records.counted().frame[records.roles["x"]].unique()
    return fit.recommend(users, n=2, include_seen=True)[["score"]]


@tool(_exact)
def held_out(fit, records):
    return mp.uncertainty.held_out(fit, **records.arguments("x", "y", "given", "weights"))


@tool(_exact)
def cross_validate(fit, records):
    """Three groups in three folds leave nothing to chance."""
    design = _design(fit, records) | {"groups": records.frame["third"], "strata": None}
    return mp.uncertainty.cross_validate(fit, n_folds=3, regularize=None, **design)


@tool(_analytic_test)
def independence_test(fit, records):
    return mp.independence_test(fit, **_design(fit, records))


@tool(_drawn_test)
def rank_test(fit, records):
    """The null of a sparse table has a long tail, so pairs get more draws. Theirs are cheap."""
    draws = 499 if isinstance(fit, mp.Modes | mp.Layers | mp.CCA) else DRAWS
    return mp.rank_test(fit, n_modes=1, draws=draws, **_design(fit, records))


@tool(_drawn_test)
def change_test(fit, records):
    return fit.change_test(draws=DRAWS, **_design(fit, records))


@tool(_draws)
def bootstrap(fit, records):
    return mp.bootstrap(fit, draws=DRAWS, **_design(fit, records))


# These are for the records of many variables.


def _records_again(fit, records):
    return {
        name: value for name, value in _design(fit, records).items() if name in ("data", "weights")
    }


def _types(result, records):
    counted = result["label"].to_series()[records.counted().frame.index]
    return _exact({"label": counted, **result[["share", "explained"]]}, records)


def _columns(result, records):
    """Sort the sizes in each column of numbers, since neither labels nor signs are fixed."""
    numbers = result.select_dtypes(float).drop(columns=["p_value", "q_value"], errors="ignore")
    return _exact({name: np.sort(abs(numbers[name])) for name in numbers}, records)


@tool(_types)
def typology(fit, records):
    return mp.learn.typology(fit, n_clusters=3, **_records_again(fit, records))


@tool(_columns)
def category_table(fit, records):
    return fit.category_table(**_design(fit, records))


@tool(_columns)
def mean_scores(fit, records):
    means = fit.mean_scores(records.name(records.roles["data"][2]), **_design(fit, records))
    return means[["estimate", "se"]].to_dataframe()


OF_SURVEYS = typology, category_table, mean_scores


# These are for a table whose rows are samples.


@tool(_scores)
def project(fit, records):
    new = records.counted()
    return [fit.project(x=new["data"], given=new["given"], batch=new.arguments("by").get("by"))]


@tool(_drawn_test)
def rank_test_by_rows(fit, records):
    return mp.rank_test(fit, n_modes=1, draws=DRAWS).drop_vars("noise_floor")


@tool(_draws)
def bootstrap_by_rows(fit, records):
    return mp.bootstrap(fit, draws=DRAWS)


@tool(_exact)
def cross_validate_by_rows(fit, records):
    groups = records.frame["third"]
    return mp.uncertainty.cross_validate(fit, n_folds=3, regularize=None, groups=groups)


BY_ROWS = project, rank_test_by_rows, bootstrap_by_rows, cross_validate_by_rows


# These four are for calls that return their numbers, and no fit.


@tool(_analytic_test)
def own_test(result, records):
    return result


@tool(_columns)
def marks(result, records):
    """The means of quantities are in their own units, so only their tests are compared."""
    shown = result[result["variable"] != "copy"]
    return shown.assign(**shown[["in_group", "overall"]].where(shown["of_label"].notna(), axis=0))


@tool(_drawn_test)
def permutation_test(result, records):
    return result


@tool(_drawn_test)
def ranking(result, records):
    return result.sel(variable=[records.name(c) for c in records.columns("x") if c in HOUSES])
