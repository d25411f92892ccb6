"""One small part of each kind, with what its methods take."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytest

import modalprob as mp
from tests.models.support import QUICK, layered_table, made_up_draws, survey
from tests.support import gaussian_samples, weakened


class Case(NamedTuple):
    build: Callable
    predict: Callable  # of (part, draws)
    set_data: Callable  # gives a part the records that it was built on, in another order


def cases():
    (frame, vote), table = survey(), layered_table()
    turned = table.isel(father=slice(None, None, -1), son=[1, 0, 2, 4, 3]).transpose()
    weak = mp.decompose(weakened(mp.datasets.caith(), 0.2), n_modes=2)
    groups = mp.local.attributes(weak).simulate(12, 8)
    others = groups.isel(group=slice(None, None, -1)).assign_coords(group=np.arange(12) + 100)
    sizes = frame[["age"]].assign(height=np.cos(np.arange(150.0) ** 2))
    labels, (x, y) = vote.where(frame.member), gaussian_samples(60, 3, 2)
    levels = ["dark", "blue", "light", "dark", "blue", "light"]

    def effect():
        with pm.Model():
            part = mp.models.effect(weak, x=levels)
            pm.Poisson("visits", pm.math.exp(1 + part.value), observed=[1, 4, 3, 0, 5, 2])
        return part

    def layers(**options):
        return Case(
            lambda: mp.models.association(table, by="wave", **options),
            lambda part, draws: part.predict(draws, ["b", "a"], by=[2010, 1990]),
            lambda part: part.set_data(turned),
        )

    def hidden(adapter, **options):
        return Case(
            lambda: adapter(weak, x=groups.eye, **options),
            lambda part, draws: part.predict(draws, x=[["blue", "dark"]]).probability,
            lambda part: part.set_data(x=others.eye),
        )

    return {
        "softmax": Case(
            lambda: mp.models.softmax(frame, vote, bases={"age": mp.bases.Spline(n_knots=1)}),
            lambda part, draws: part.predict(draws, frame[:3]),
            lambda part: part.set_data(frame.iloc[::-1, ::-1], vote[::-1]),
        ),
        "pooled": Case(
            lambda: mp.models.softmax(frame, vote, pooled=["region"]),
            lambda part, draws: part.predict(draws, frame[:3]),
            lambda part: part.set_data(frame.iloc[::-1, ::-1], vote[::-1]),
        ),
        "sparse": Case(
            lambda: mp.models.association(table[1], n_modes=2, form="sparse"),
            lambda part, draws: part.predict(draws, ["b", "a"]),
            lambda part: part.set_data(turned.sel(wave=2000)),
        ),
        "association": Case(
            lambda: mp.models.association(table[1], n_modes=1, exclude=np.eye(5, k=2) > 0),
            lambda part, draws: part.predict(draws, ["b", "a"]),
            lambda part: part.set_data(turned.sel(wave=2000)),
        ),
        "scale": layers(diagonal="free"),
        "unidiff": layers(layers="unidiff"),
        "gaussian_mixture": Case(
            lambda: mp.models.gaussian_mixture(sizes, labels),
            lambda part, draws: part.predict(draws, sizes[:3]),
            lambda part: part.set_data(sizes.iloc[::-1, ::-1], labels[::-1]),
        ),
        "attributes": hidden(mp.models.attributes),
        "common_information": hidden(mp.models.common_information, n_modes=2),
        "cca": Case(
            lambda: mp.models.cca(x, y),
            lambda part, draws: part.predict(draws, x=x[:3]),
            lambda part: part.set_data(x[::-1], y[::-1]),
        ),
        "effect": Case(
            effect,
            lambda part, draws: part.predict(draws, ["medium", "dark"]),
            lambda part: part.set_data(levels),
        ),
    }


CASES = cases()
every_part = pytest.mark.parametrize("key", CASES)
# Made-up draws are no posterior, so their importance weights may have any tail.
allow_any_tail = pytest.mark.filterwarnings("ignore:Estimated shape parameter of Pareto")


@cache
def built(key):
    part = CASES[key].build()
    return part, *made_up_draws(part, 40)


def likelihood(model):
    return model.compile_logp([*model.observed_RVs, *model.potentials], mode=QUICK)
