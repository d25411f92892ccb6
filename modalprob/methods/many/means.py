"""The mean scores of each label's records, such as those of a wave, with their intervals."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...core.arguments import as_probability
from ...core.arrays import adder, ratio
from ...core.deferred import scipy
from ...core.messages import ApproximationWarning, listing, quote, warn
from ...inference.design import FEW_UNITS, Sampling
from ...inference.means import degrees_of_freedom, indicators, variance_of_totals
from ...labels.alphabet import mode_axis
from ...labels.arrays import dataset, labelled
from .fit import ManyFit
from .scores import score_records


def mean_scores(
    fit: ManyFit, name: Hashable, baseline: Any, prob: float, sampling: Sampling, data: Any
) -> xr.Dataset:
    """Estimate each label's mean as ``svyby`` of R's package survey does, less any `baseline`'s."""
    if name not in fit.names:
        raise ValueError(
            f"The fit has no variable {quote(name)}; it has {listing(fit.names)}. Fit again with "
            "that column in the data and in supplementary=, which leaves the modes as they are."
        )
    side, prob = fit.side(name), as_probability("prob", prob)
    fit.require_values(name)
    if side.is_smooth:
        raise ValueError(
            f"{quote(name)} is continuous, so it has no groups of records. Fit again with "
            f"bases={{{quote(name)}: 'categorical'}}, or with 'bins'."
        )
    present = np.flatnonzero(side.marginal)
    alphabet, is_base = side.alphabet.take(present), np.zeros(len(present))
    if baseline is not None:
        is_base[alphabet.require(pd.Index([baseline], tupleize_cols=False))] = 1
    records, design, scores = score_records(fit, "mean_scores", fit.n_modes, sampling, data)
    codes = records.variables[fit.names.index(name)].values
    members = indicators(codes, len(side.alphabet))[:, present]
    shares = records.masses * ratio(1.0, members @ (records.masses @ members))
    means = members.T @ (shares[:, None] * scores)
    errors = np.empty(means.shape)
    for mode, values in enumerate(scores.T):
        deviations = shares * (values - members @ means[:, mode])
        sums = adder(design.unit, deviations, len(design)) @ members
        of_base, ones = sums @ is_base[:, None], np.ones((1, len(present)))
        errors[:, mode] = np.sqrt(variance_of_totals(design, sums, of_base, ones))

    df = degrees_of_freedom(design, members * shares[:, None])
    if (is_rough := df < (1 if design.kind == "record" else FEW_UNITS)).any():
        warn(
            f"The intervals of {listing(alphabet.labels[is_rough])} rest on few {design.kind}s, so "
            "they may be too narrow. They are NaN if no stratum has two.",
            ApproximationWarning,
        )
    df = np.minimum(df, df[is_base > 0].min(initial=df.max()))
    errors[df < 1], errors[is_base > 0] = np.nan, 0
    reach = errors * scipy.special.stdtrit(df.clip(1), (1 + prob) / 2)[:, None]
    means, axes = means - is_base @ means, [alphabet, mode_axis(fit.n_modes)]
    meaning = "mean score" if baseline is None else f"change in mean score from {baseline}"
    return dataset(
        labelled(means, axes, "estimate", meaning),
        labelled(errors, axes, "se", "standard error"),
        labelled(means - reach, axes, "lower", "lower end of the interval"),
        labelled(means + reach, axes, "upper", "upper end of the interval"),
    ).assign_attrs(sampling.describe(records.is_weighted), prob=prob)
