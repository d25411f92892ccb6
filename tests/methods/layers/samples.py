"""Three waves of a survey, whose dependence grows."""

import numpy as np
import pandas as pd
import xarray as xr

import modalprob as mp

N = 1500
rng = np.random.default_rng(0)
WAVES = [2010, 2014, 2018]
DATA = pd.DataFrame({"wave": rng.choice(WAVES, N), "w": rng.uniform(0.5, 2, N)})
shared = rng.standard_normal(N) * (DATA.wave - 2004) / 10
for name in "uvz":
    DATA[name] = (shared + rng.standard_normal(N)).clip(-2, 2)
DATA["a"] = np.array(list("pqrs"))[np.digitize(DATA.u, [-1, 0, 1])]
DATA["b"] = np.digitize(DATA.v, [-0.6, 0.6])
DATA["person"] = np.arange(N) // 5
TABLE = xr.DataArray(DATA.groupby(["wave", "a", "b"]).size().to_xarray())
SPLINE = mp.bases.Spline(knots=[0], trim=0)
KINDS = {
    "table": lambda d, **more: mp.decompose(d["a"], d["b"], **more),
    "weighted": lambda d, **more: mp.decompose(
        d["a"], d["b"], weights=d["w"], regularize=1, **more
    ),
    "spline": lambda d, **more: mp.decompose(d["u"], d["b"], x_basis=SPLINE, **more),
    "control": lambda d, **more: mp.decompose(
        d["a"], d["b"], given=d["z"], given_basis=SPLINE, **more
    ),
}


def layers_of(kind="table", data=DATA, **options):
    return KINDS[kind](data, by=data["wave"], **options)
