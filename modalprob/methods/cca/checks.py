"""Warn when a CCA describes the number of samples, or a few outliers, and not their bulk."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ...core.arrays import ratio
from ...core.messages import (
    ApproximationWarning,
    DataWarning,
    DegenerateModesWarning,
    plural,
    quote,
    warn,
)
from ...fit.determined import is_determined, warn_of_determined
from ...fit.sides import GridSide
from ...inference.design import Sampling
from ...inference.folds import LEAST_CLAIMED
from ...inference.series import describe_chance_in_folds
from ...inputs.fields import Field
from ...inputs.records import AnySamples, Records
from ...inputs.samples import is_complete, only_counted
from ...inputs.variables import Variable
from ...labels.alphabet import numbered
from ...sums.burt import N_EXTREMES
from .fit import CCAFit

# With fewer samples than this, three of them may make half of a mode by chance.
_FEWEST_SAMPLES = 100
# More samples than three are outliers if at most this share of them makes this much of a mode.
_OUTLYING_SHARE, _NEARLY_ALL = 0.05, 0.9
# In a series, samples five steps apart differ at least this many times as much as neighbours.
_GRADUAL = 1.25
# A smaller loss of held-out correlation is not worth a warning.
_LEAST_LOSS = 0.05
# The values of a few features are examined, if the controls leave less than this share of them.
_SUSPECT, _FEATURES_EXAMINED, _SAMPLES_EXAMINED = 0.75, 3, 2000


def check_cca(fit: CCAFit) -> None:
    """Warn of correlations that the number of samples, or a known covariance, forces."""
    pair, (x_ridge, y_ridge) = fit.pair, fit.ridge
    if pair.has_known_marginal:
        if fit.sigma[0] > 1 + 1e-9:
            warn(
                f"σ₁ is {fit.sigma[0]:.3g}, above 1: the known covariance does not fit the "
                "samples. There may be too few of them, or the units may differ.",
                DegenerateModesWarning,
            )
        return
    if pair.sample.n_records is None or fit.held_out is not None:
        return  # held-out scores show any overfit
    room, (p, q) = pair.sample.n_records - 1 - fit.n_control_features, pair.cross.shape
    if not (x_ridge or y_ridge) and p + q > room:
        finding = f"{plural(min(p + q - room, p, q), 'correlation')} must be 1"
    elif (p >= room and not x_ridge) or (q >= room and not y_ridge):
        finding = "the variable without a ridge can match any feature of the other"
    elif p + q > room and fit.sigma[0] > 0.999:
        finding = "the ridge is negligible beside the weighted variances, so σ₁ is 1"
    elif lost := [name for i, name in enumerate("xy") if _is_ridge_lost(fit.sides[i], room)]:
        finding = (
            f"the ridge of {lost[0]} is negligible beside its variances, so {lost[0]} can match "
            "any feature"
        )
    else:
        return
    warn(
        f"With {plural(pair.sample.n_records, 'sample')} of {p:,} and {q:,} independent features, "
        f"{finding}, whatever the data. Pass a sizeable ridge= for both, or use fewer features.",
        DegenerateModesWarning,
    )


def check_outlying_samples(fit: CCAFit) -> None:
    """Warn of a first mode that a few samples make, if the fit has kept its samples."""
    if fit.kept_records is None or len(samples := only_counted(fit.kept_records)) < _FEWEST_SAMPLES:
        return
    scores = [fit.scores(samples, axis, 1)[:, 0] * np.sqrt(samples.masses) for axis in (0, 1)]
    products = scores[0] * scores[1]
    top = np.argsort(-products)[: int(_OUTLYING_SHARE * len(products))]
    # A weak mode is a small difference of large sums, so each variable must be swayed too.
    shares = np.min([np.cumsum(s[top] ** 2) / np.sum(s**2) for s in scores], axis=0)
    if shares[N_EXTREMES - 1] > 0.5 or shares[-1] > _NEARLY_ALL:
        n = N_EXTREMES if shares[N_EXTREMES - 1] > 0.5 else np.argmax(shares > _NEARLY_ALL) + 1
        position = top[0] if samples.origin is None else samples.origin.positions[top[0]]
        warn(
            f"Mode 1 is dominated by outliers: {shares[n - 1]:.0%} of it comes from "
            f"{plural(n, 'sample')}, such as the one at position {position}. If those hold fill "
            "values, make them NaN; otherwise take logarithms or ranks first.",
            DegenerateModesWarning,
        )


def check_determined_features(fit: CCAFit, samples: AnySamples) -> None:
    """Warn of a feature that the controls determine, although their curves leave some of it."""
    variables = fit.recipe.control_variables
    if not any(variable.is_smooth for variable in variables):
        return  # labels leave nothing of what they determine
    suspects = [(axis, i) for axis in (0, 1) for i in _best_predicted(fit, axis)]
    if not suspects:
        return
    take = partial(_take_some, suspects, _SAMPLES_EXAMINED / fit.total)
    columns = np.vstack(samples.add_up(take)).T
    controls = [
        variable.with_values(own if variable.is_smooth else own.astype(int))
        for variable, own in zip(variables, columns[len(suspects) :], strict=True)
    ]
    for (axis, i), values in zip(suspects, columns, strict=False):
        if is_determined(Variable(values, numbered("feature", 0)), controls):
            label = fit.sides[axis].field.grid.labels[i]
            name = label if isinstance(label, str) else f"{'xy'[axis]}[{quote(label)}]"
            warn_of_determined(name, fit.recipe.given)


def _best_predicted(fit: CCAFit, axis: int) -> np.ndarray:
    """Return a few features of which the controls leave little, but not nothing."""
    field = fit.sides[axis].field
    left, taken = (np.sum(own**2, axis=1) for own in (field.loadings, fit.pair.slopes[axis]))
    shares = np.where(field.whitener.any(axis=1), ratio(left, left + taken), 1)
    best = np.argsort(shares)[:_FEATURES_EXAMINED]
    return best[shares[best] < _SUSPECT]


def _take_some(
    features: Sequence[tuple[int, int]], share: float, samples: Records[Field]
) -> list[np.ndarray]:
    """Return some samples of these features, beside the controls' values."""
    rows = np.flatnonzero(samples.masses * is_complete(samples))
    rows = np.random.default_rng(0).permutation(rows)[: int(np.ceil(share * len(rows)))]
    x, y, controls = (field.take(rows) for field in samples.variables)
    return [np.column_stack([*((x, y)[axis][:, i] for axis, i in features), controls])]


def check_drift(fit: CCAFit, samples: Records[Field], sampling: Sampling) -> None:
    """Warn if two series may owe their held-out correlation to trends, or to chance."""
    is_dated = sampling.kind == "record" and samples.origin and samples.origin.has_times
    if fit.held_out is None or fit.held_out[0] < LEAST_CLAIMED or not (is_dated or sampling.block):
        return
    if reason := describe_chance_in_folds(
        only_counted(samples), fit.first_features, fit.held_out[0], sampling.block
    ):
        warn(f"The held-out correlation may be too high, since {reason}.", ApproximationWarning)


def check_sorted_rows(fit: CCAFit, samples: Records[Field], rng: np.random.Generator) -> None:
    """Warn if rows without times seem to be sorted, and holding out runs of them hides a link."""
    if fit.held_out is None or samples.origin is None or samples.origin.has_times:
        return
    samples = replace(only_counted(samples), origin=None)
    if not _seem_sorted(fit.first_features(samples)):
        return
    in_runs = fit.held_out[0]
    at_random = fit.recipe.ridge_search(samples, Sampling(), rng).held_out_correlations(1)[0]
    if at_random - in_runs > max(_LEAST_LOSS, 3 * (1 - at_random**2) / np.sqrt(len(samples))):
        warn(
            "The rows seem to be sorted, or to have a trend. The held-out correlation is "
            f"{in_runs:.2f} when consecutive rows are held out, as reported, but {at_random:.2f} "
            "in random folds. If the rows are independent, pass groups=range(n) or shuffle them. "
            "If they are a series, pass block=.",
            DataWarning,
        )


def _seem_sorted(features: Sequence[np.ndarray]) -> bool:
    """Say whether neighbouring rows are alike, but not in the gradual way of a series."""
    correlations = [own[1:] @ own[:-1] / (own @ own or 1) for own in features]
    near, far = (
        np.array([np.median(np.abs(own[lag:] - own[:-lag])) for own in features]) for lag in (1, 5)
    )
    return max(correlations) > 3 / np.sqrt(len(features[0])) and (far <= _GRADUAL * near).any()


def _is_ridge_lost(side: GridSide, room: int) -> bool:
    """Say whether a field spans all samples, and its first feature is as good as unshrunk."""
    return side.field.rank >= room and float(np.sum(side.whitened[:, 0] ** 2)) > 0.999
