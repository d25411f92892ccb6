"""What the contract is run on. A new method, or a new kind of fit, is one more entry."""

from collections.abc import Callable
from importlib.util import find_spec
from inspect import signature
from typing import NamedTuple

import dask

import modalprob as mp
from tests.contract import tools
from tests.contract.records import HOUSES, Records

COLUMNS = "x", "y", "data", "target", "given", "by", "weights"
DESIGN = "groups", "strata"


class Subject(NamedTuple):
    """A call, its tools, the columns that its arguments take, and its other options.

    An option that is keyed by label is a function of the records, since labels get renamed.
    """

    call: Callable
    tools: list
    records: Records
    options: dict

    def fit(self, records):
        roles = () if self.call is mp.decompose else DESIGN  # which takes them only for vectors
        design = [role for role in roles if role in signature(self.call).parameters]
        options = {k: v(records) if callable(v) else v for k, v in self.options.items()}
        return self.call(**records.arguments(*COLUMNS, *design), **options)


def method(call, *usual_tools, **defaults):
    """Return a function that makes a subject from the arguments of a call, with names for data."""

    def subject(*, also=(), without=(), **arguments):
        roles = {k: arguments.pop(k) for k in (*COLUMNS, *DESIGN) if k in arguments}
        own_tools = [tool for tool in (*usual_tools, *also) if tool not in without]
        return Subject(call, own_tools, Records(HOUSES, roles), defaults | arguments)

    return subject


def estimator(kind):
    def fit(data, target=None, weights=None, **options):
        return kind(**options).fit(data, target, sample_weight=weights)

    return fit


def _recommender(x, y, weights=None):
    return mp.learn.Recommender(n_modes=2, tol=1e-9).fit(x, y, weights=weights)


def _table_of_rooms(data, x=None, given=None, by=None, weights=None):
    """Each house is a row of counts, with any side information `x`, and with `by` as its batch."""
    table = data if weights is None else dask.compute(data)[0].mul(weights, axis=0)
    side = None if x is None else mp.bases.SideInformation(x)
    return mp.decompose(table, x_basis=side, given=given, batch=by, n_modes=2)


def _vectors(x, y, groups=None, **options):
    return mp.decompose(x, y, groups=groups, **options)


def _views(data, x, y, **options):
    return mp.decompose_many({"data": data, "x": x, "y": y}, **options)


def _characterize(data, y, groups=None, strata=None, **options):
    return mp.characterize(data, by=y, groups=groups, strata=strata, **options)


def _by_style(records):
    """Group the unchanged records by the present names of their styles."""
    return HOUSES.groupby(records.frame["style"])


def _side_information(records):
    return mp.bases.SideInformation(_by_style(records)[["area", "built", "porch"]].mean())


def _marginal(records):
    return _by_style(records)["weight"].sum() / HOUSES["weight"].sum()


INFERENCE = tools.rank_test, tools.bootstrap, tools.cross_validate
OF_PAIRS = tools.transform, *INFERENCE, tools.independence_test, tools.held_out
OF_THE_TABLE = [tools.independence_test]  # which a basis or marginal of labels does not reach

decompose = method(mp.decompose, tools.modes, *OF_PAIRS, n_modes=2)
by_rows = method(_table_of_rooms, tools.modes, *tools.BY_ROWS)
cca = method(mp.cca, tools.modes, *OF_PAIRS, n_modes=2)
many = method(
    mp.decompose_many, tools.modes, tools.transform, *INFERENCE, *tools.OF_SURVEYS, n_modes=2
)
OF_VECTORS = tools.modes, tools.rank_test, tools.bootstrap, tools.meaning
vectors = method(
    _vectors, *OF_VECTORS, tools.transform, tools.independence_test, tools.held_out, n_modes=2
)
views = method(_views, *OF_VECTORS, n_modes=2)
ace = method(mp.ace, tools.modes, tools.transform, tools.predict, *INFERENCE)
classes = method(mp.ace, tools.modes, tools.transform, tools.predict_proba, *INFERENCE)
ranking = method(mp.dependence, tools.ranking)
dependence = method(mp.dependence, tools.permutation_test, permutations=tools.DRAWS)
independence = method(mp.independence_test, tools.own_test)
marks = method(_characterize, tools.marks)
encoder = method(estimator(mp.learn.ModalEncoder), tools.transform, bases="dtype")
many_encoder = method(estimator(mp.learn.ManyModesEncoder), tools.transform, bases="dtype")
regressor = method(estimator(mp.learn.ACERegressor), tools.predict)
classifier = method(estimator(mp.learn.ACEClassifier), tools.predict_proba)
recommender = method(_recommender, tools.recommend)

LABELS = {"x": "style", "y": "foundation"}
FIELDS = {"x": ["area", "porch", "frontage"], "y": ["price", "basement"]}
MIXED = ["built", "porch", "style"]
CONTROLS = {"given": ["built", "lot"]}
ROOMS = ["bedrooms", "cars", "baths", "fireplaces"]
SURVEY = {"weights": "weight", "groups": "cluster", "strata": "stratum"}

SUBJECTS = {
    "labels": decompose(**LABELS),
    "labels in a survey": decompose(x="cars", y="foundation", **SURVEY),
    "bins": decompose(x="built", y="garage", x_basis="bins"),
    "splines": decompose(x="porch", y="price", x_basis="spline", y_basis="dtype"),
    "side information": decompose(**LABELS, x_basis=_side_information, without=OF_THE_TABLE),
    "known marginal": decompose(**LABELS, px=_marginal, without=OF_THE_TABLE),
    "controls": decompose(x="area", y="garage", x_basis="dtype", **CONTROLS),
    "layers": decompose(
        x="garage", y="foundation", by="year", also=[tools.change_test], without=[tools.held_out]
    ),
    "rows with side information": by_rows(data=ROOMS, x=["area", "garage"], given=["built"]),
    "rows in batches": by_rows(data=ROOMS, given=["area", "lot"], by="garage"),
    "cca": cca(**FIELDS, also=[tools.predict]),
    "cca with controls": cca(**FIELDS, **CONTROLS, n_modes=None),
    "cca ridge fixed": cca(**FIELDS, ridge=1e4, weights="weight"),
    "cca ridge by runs": cca(**FIELDS, ridge="cv", without=OF_PAIRS),
    "cca ridge by groups": cca(**FIELDS, ridge="cv", groups="fifth", without=OF_PAIRS[1:]),
    "many labels": many(data=["style", "foundation", "garage", "cars"]),
    "many orders": many(data=["bedrooms", "cars", "baths"], bases="ordinal"),
    "many curves": many(data=["porch", "area", "garage"], bases="dtype", weights="weight"),
    "many pairs": many(
        data=MIXED, bases="dtype", method="pairs", without=INFERENCE + tools.OF_SURVEYS
    ),
    "vectors": vectors(x=MIXED, y=FIELDS["y"], y_basis="linear"),
    "vector in a survey": vectors(x=FIELDS["x"], y="garage", weights="weight", groups="cluster"),
    "vector with controls": vectors(
        x=["area", "style"], y="price", given_basis="kernel", **CONTROLS
    ),
    "views": views(data=["area", "porch"], x=["built", "style"], y="garage"),
    "ace": ace(data=["area", "porch", "style"], target="price"),
    "ace of classes": classes(data=["area", "built", "style"], target="garage"),
    "ace with pairs": ace(
        data=["area", "built", "garage"],
        target="price",
        y_basis="linear",
        interactions=2,
        without=[tools.transform, tools.rank_test],  # its terms are in the target's units
    ),
    "ranking": ranking(x=MIXED, y="price"),
    "ranking in a survey": ranking(x=MIXED[1:], y="garage", weights="weight", groups="cluster"),
    "ranking with controls": ranking(x=["porch", "garage"], y="price", **CONTROLS),
    "map": dependence(x="porch", y="fireplaces", weights="weight", block=1),
    "map with lags": dependence(x="porch", y="price", lags=[-1, 0, 2]),
    "test of labels": independence(x="lot", y="fireplaces"),
    "test of curves": independence(x="frontage", y="built", x_basis="dtype", y_basis="dtype"),
    "test in a survey": independence(x="lot", y="garage", **SURVEY),
    "test with controls": independence(x="porch", y="garage", x_basis="dtype", **CONTROLS),
    "test of a vector": independence(x=["porch", "style"], y="basement"),
    "marks": marks(data=["porch", "style", "cars"], y="garage"),
    "marks in a survey": marks(data=["area", "foundation"], y="garage", **SURVEY),
    "ModalEncoder": encoder(data=["area", "style"], target="garage"),
    "ManyModesEncoder": many_encoder(data=["area", "style", "garage"], n_modes=2),
    "ACERegressor": regressor(data=["area", "style"], target="price"),
    "ACEClassifier": classifier(data=["area", "built", "lot"], target="garage"),
    "Recommender": recommender(x="district", y="style"),
}
if find_spec("torch"):
    SUBJECTS["vector by a network"] = vectors(x=MIXED, y="price", x_basis="network")
