"""Changes to the records, which must leave each answer as it is or be named in a message."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import dask.dataframe as dd
import numpy as np
import pandas as pd

from tests.contract import tools
from tests.contract.records import CODES, HOUSES, LABELS, QUANTITIES

CHANGES = {}

OF_THE_FIT = (
    tools.modes,
    tools.meaning,
    tools.own_test,
    tools.permutation_test,
    tools.ranking,
    tools.marks,
    tools.typology,
)
PREDICTIONS = tools.predict, tools.predict_proba
OF_NEW_DATA = tools.project, tools.transform, *PREDICTIONS, tools.held_out, tools.recommend


def as_given(records):
    return records


class Change(NamedTuple):
    """A function from records to records, and the terms on which their answers are compared."""

    apply: Callable
    needs: Callable = as_given  # returns something true if the records can be so changed
    start: Callable = as_given  # makes the records that it is applied to, and compared with
    cause: str | None = None  # a pattern for a message that may come in place of the same answer
    redraws: bool = False  # whether a seed now gives other draws
    flips: bool = False  # whether scores may change their signs
    refits: bool = True  # if not, the changed records are new data for the first fit
    only: tuple = ()  # the tools to run, if not all
    loosely: tuple = ()  # the tools that need only agree to 1%


def change(**terms):
    def register(apply):
        CHANGES[apply.__name__] = Change(apply, **terms)
        return apply

    return register


def _among(kind, *roles):
    return lambda records: [column for column in records.columns(*roles) if column in kind]


_labels, _codes, _quantities = _among(LABELS), _among(CODES), _among(QUANTITIES)


def _each(records, columns, function):
    return records.assign(**{name: function(records.frame[name]) for name in columns})


# Order and names


@change(redraws=True, only=(*OF_THE_FIT, *OF_NEW_DATA))
def shuffled(records):
    """Inference gets the harder order, which is the sorted one."""
    return records.rows(np.random.default_rng(0).permutation(HOUSES.index))


@change(redraws=True)
def sorted_by_value(records):
    return records.rows(records.frame.sort_values(records.columns()).index)


@change(needs=_labels, redraws=True)
def labels_renamed(records):
    """The new labels sort the other way round."""

    def rename(labels):
        return labels.rank(method="dense", ascending=False).map("étage {:02.0f}".format)

    return _each(records, LABELS, rename)


@change(needs=_codes)
def codes_respaced(records):
    return _each(records, CODES, lambda codes: 7 * codes**3 - 20)


@change()
def named_like_results(records):
    names = "mode", "sigma", "p_value", "draw", "variable", "importance", "correlation"
    return replace(records, names=dict(zip(records.columns(), names, strict=False)))


# Origins and units


@change(needs=_quantities)
def shifted(records):
    return _each(records, QUANTITIES, lambda values: values + 2**32)


@change(needs=_quantities, redraws=True, flips=True)
def mirrored(records):
    columns = set(_quantities(records)[::2]) - set(records.columns("target"))
    return _each(records, columns, np.negative)


@change(needs=_among(QUANTITIES, "target"), flips=True, only=(tools.modes, *OF_NEW_DATA))
def target_mirrored(records):
    return _each(records, records.columns("target"), np.negative)


@change(needs=_quantities, flips=True)
def in_other_units(records):
    huge, tiny = [*_quantities(records)[::2], "weight"], _quantities(records)[1::2]
    return _each(_each(records, huge, lambda v: v * 1e15), tiny, lambda v: v / 1e15)


# Records that do not count

ABSENT = (HOUSES["cluster"] == 3) | (HOUSES.index % 17 == 0)
# A record of weight zero stays in the design, as in R's survey, so n / (n − 1) moves a little.
OF_THE_DESIGN = tools.independence_test, tools.own_test, tools.marks, *tools.OF_SURVEYS[1:]


def weighted(records):
    return records.cast(weights="weight")


def some_weightless(records):
    return weighted(records).assign(weight=HOUSES["weight"].mask(ABSENT, 0))


@change(start=some_weightless, redraws=True, loosely=OF_THE_DESIGN)
def weightless_added(records):
    """They come first, and have wild values and labels of their own."""
    wild = HOUSES.iloc[::2].assign(weight=0.0).rename(index=lambda i: -1 - i)
    wild[list(QUANTITIES)] = wild[list(QUANTITIES)] * -1000 + 0.5
    wild.loc[wild.index[::3], list(LABELS)] = "unheard of"
    wild.loc[wild.index[::3], [code for code in CODES if code != "year"]] = 99
    return replace(records, frame=pd.concat([wild, records.frame]))


@change(start=some_weightless, redraws=True, cause="y contains NaN", loosely=OF_THE_DESIGN)
def gaps_for_weightless(records):
    """A whole cluster is absent, and so are single records."""
    column = records.columns("y", "target", "data")[0]
    return records.assign(weight=HOUSES["weight"], **{column: HOUSES[column].mask(ABSENT)})


# Dask. It is slow to start, so only the first change is tried with every tool.

NOT_FROM_DASK = "in memory, but Dask holds them|Dask DataFrame has no room|from one Dask DataFrame"


def _taken_from(frame, records, roles):
    return replace(records, lazy={r: frame[records.roles[r]] for r in roles if r in records.roles})


@cache
def _in_partitions():
    return dd.from_pandas(HOUSES, chunksize=300).persist()


@cache
def _in_parquet():
    for i, part in enumerate([HOUSES[:300], HOUSES[300:]]):
        part.to_parquet(f"memory://houses/{i}.parquet", index=True)
    return dd.read_parquet("memory://houses")


@change(redraws=True, cause=NOT_FROM_DASK)
def in_dask(records):
    return _taken_from(_in_partitions(), records, records.roles)


@change(start=weighted, cause=NOT_FROM_DASK, only=(*OF_THE_FIT, tools.transform, *PREDICTIONS))
def partly_in_dask(records):
    return _taken_from(_in_partitions(), records, ["x", "data"])


@change(start=weighted, cause=NOT_FROM_DASK, only=OF_THE_FIT)
def from_parquet(records):
    """The weights stay in memory."""
    return _taken_from(_in_parquet(), records, set(records.roles) - {"weights"})


# Columns that add nothing


def _frames(records):
    return [role for role in ("given", "x", "data") if isinstance(records.roles.get(role), list)]


@change(needs=_frames, cause="repeat each other.*'copy'", redraws=True, flips=True)
def column_repeated(records):
    columns = records.roles[role := _frames(records)[0]]
    return records.assign(copy=HOUSES[columns[0]]).cast(**{role: [*columns, "copy"]})


DETERMINED = "determine.*'total'|'total'.*determine"


def _controls(records):
    return records.columns("given")


def given_parts(records):
    total = HOUSES["built"] + 10 * HOUSES["bedrooms"]
    return records.assign(total=total).cast(given=["built", "bedrooms"])


@change(needs=_controls, start=given_parts, cause=DETERMINED)
def controls_add_up_to_x(records):
    return records.cast(x=["total"] if "x" in _frames(records) else "total")


@change(needs=lambda r: _controls(r) and "x" in _frames(r), start=given_parts, cause=DETERMINED)
def controls_add_up_to_a_column(records):
    return records.cast(x=[*records.roles["x"], "total"])


# Text among numbers


def _spoil(records, column):
    values = records.frame[column].astype(object)
    return records.assign(**{column: values.mask(values.index == 200, "n/a")})


def _predictors(records):
    return _among(QUANTITIES, "x", "data")(records)


def _other_numbers(records):
    """Codes count only as ordinal items: among other codes, any text is one more label."""
    return _among({*QUANTITIES, "weight", "baths"})(records)[len(_predictors(records)) :]


@change(needs=_predictors, cause="'n/a'")
def stray_text(records):
    return _spoil(records, _predictors(records)[0])


@change(needs=_other_numbers, cause="'n/a'")
def stray_text_elsewhere(records):
    """It is in y, a control, the weights or an ordinal item."""
    return _spoil(records, _other_numbers(records)[-1])


@change(needs=_predictors, cause="'n/a'", refits=False, only=OF_NEW_DATA)
def stray_text_in_new_data(records):
    return stray_text(records)
