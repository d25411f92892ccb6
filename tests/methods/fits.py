"""One fit of each kind, to the same records, which have one strong mode and one fair one."""

import numpy as np
import pandas as pd
import pytest

import modalprob as mp

N = 600
rng = np.random.default_rng(0)
hidden = rng.choice([-2.0, 0, 2], N)
DATA = pd.DataFrame({name: hidden + rng.standard_normal(N) for name in "uvw"}).clip(-3, 3)
for name in "abc":
    DATA[name] = np.digitize(hidden + rng.standard_normal(N), [-1.8, -0.6, 0.6, 1.8])
DATA["survey"] = rng.uniform(0.5, 2, N)
DATA["school"] = np.arange(N) // 15
DATA["region"] = np.arange(N) // 150
FIELDS = pd.DataFrame(
    np.outer(hidden, rng.standard_normal(30))
    + np.outer(hidden == 0, rng.standard_normal(30))
    + rng.standard_normal((N, 30))
)

SPLINE = mp.bases.Spline(knots=[-1, 1], trim=0)
BINS = mp.bases.Bins(edges=[-3, -1.5, -0.5, 0.5, 1.5, 3])
POWERS = mp.bases.SideInformation(pd.DataFrame(np.vander(np.arange(5.0), 4)[:, :3]))
CONTROLS = {"c": "categorical", "w": SPLINE}
SHARES = [0.22, 0.2, 0.16, 0.2, 0.22]

allow_doubts = pytest.mark.filterwarnings("ignore::modalprob.ApproximationWarning")


def _pair(x, y, **options):
    return lambda data, **more: mp.decompose(data[x], data[y], n_modes=2, **options | more)


def _partial(x, y, given, **options):
    return lambda data, **more: _pair(x, y, given=data[list(given)], **options)(data, **more)


def _many(names, **options):
    return lambda data, **more: mp.decompose_many(data[list(names)], n_modes=2, **options, **more)


KINDS = {
    "table": _pair("a", "b"),
    "regularised": _pair("a", "b", regularize=(1, 0.5)),
    "bins": _pair("u", "b", x_basis=BINS),
    "splines": _pair("u", "v", x_basis=SPLINE, y_basis=SPLINE),
    "spline and shrunken labels": _pair("a", "u", y_basis=SPLINE, regularize=1),
    "side information": _pair("a", "b", x_basis=POWERS),
    "shrunken side information": _pair("a", "b", x_basis=POWERS, regularize=0.3),
    "side information and spline": _pair("a", "u", x_basis=POWERS, y_basis=SPLINE),
    "known marginal": _pair("a", "b", px=SHARES),
    "known marginals": _pair("a", "b", px=SHARES, py=SHARES),
    "control": _partial("a", "b", "c", given_basis="categorical", regularize=(1, 0)),
    "mixed controls": _partial(
        "a", "u", "cw", x_basis=POWERS, y_basis=SPLINE, given_basis=CONTROLS
    ),
    "many": _many("abc"),
    "many with splines": _many("abuv", bases={"u": SPLINE, "v": BINS}),
    "many with passive labels": _many("abcu", bases={"u": SPLINE}, passive={"a": [2], "b": [1, 3]}),
    "many with orders": _many(
        "abcu", bases={"a": "ordinal", "b": "ordinal", "u": SPLINE}, passive={"a": [1]}, tol=1e-10
    ),
    "supplementary": _many("abcuv", bases={"u": SPLINE, "v": SPLINE}, supplementary=["c", "u"]),
}
# The number of samples, of x's features and of y's, and the options.
CCAS = {
    "plain": (N, 4, 5, {}),
    "ridge": (N, 4, 5, {"ridge": (2, 5), "x_weights": [1, 2, 3, 4]}),
    "known covariance": (N, 4, 5, {"x_covariance": FIELDS.iloc[:, :4].cov() + np.eye(4)}),
    "controls": (N, 4, 5, {"given": DATA[["c", "w"]], "given_basis": CONTROLS, "ridge": (1, 0)}),
    "wide with a control": (
        24,
        20,
        10,
        {"given": DATA.w[:24], "given_basis": "linear", "ridge": 5},
    ),
    "wide": (18, 20, 10, {"ridge": 5}),
}


def fields_of(name):
    n, p, q, _ = CCAS[name]
    return FIELDS.iloc[:n, :p], FIELDS.iloc[:n, p : p + q]


def cca_of(name):
    return mp.cca(*fields_of(name), n_modes=2, **CCAS[name][3])


def strengths(result):
    return result.inertia if hasattr(result, "inertia") else result.sigma
