"""Warn when a CCA describes the number of samples, or a few outliers, and not their bulk."""

import numpy as np

from ...core.messages import DegenerateModesWarning, plural, warn
from ...fit.sides import GridSide
from ...sums.burt import N_EXTREMES
from .fit import CCAFit

# With fewer samples than this, three of them may make half of a mode by chance.
_FEWEST_SAMPLES = 100
# More samples than three are outliers if at most this share of them makes this much of a mode.
_OUTLYING_SHARE, _NEARLY_ALL = 0.05, 0.9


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
        finding = "the one without ridge can match any feature of the other"
    elif p + q > room and fit.sigma[0] > 0.999:
        finding = "and a ridge that is next to nothing beside the weighted variances, σ₁ is 1"
    elif lost := [name for i, name in enumerate("xy") if _is_ridge_lost(fit.sides[i], room)]:
        finding = f"the ridge of {lost[0]} is lost in its units, so {lost[0]} can match any feature"
    else:
        return
    warn(
        f"With {plural(pair.sample.n_records, 'sample')} of {p:,} and {q:,} independent features, "
        f"{finding}, whatever the data. Pass a sizeable ridge= for both, or use fewer features.",
        DegenerateModesWarning,
    )


def check_outlying_samples(fit: CCAFit) -> None:
    """Warn of a first mode that a few samples make, if the fit has kept its samples."""
    if fit.kept_records is None or len(fit.kept_records) < _FEWEST_SAMPLES:
        return
    scores = [fit.scores(fit.kept_records, axis, 1)[:, 0] for axis in (0, 1)]
    products = np.nan_to_num(scores[0] * scores[1])
    top = np.argsort(-products)[: int(_OUTLYING_SHARE * len(products))]
    # A weak mode is a small difference of large sums, so each variable must be swayed too.
    shares = np.min([np.nancumsum(s[top] ** 2) / np.nansum(s**2) for s in scores], axis=0)
    if shares[N_EXTREMES - 1] > 0.5 or shares[-1] > _NEARLY_ALL:
        n = N_EXTREMES if shares[N_EXTREMES - 1] > 0.5 else np.argmax(shares > _NEARLY_ALL) + 1
        warn(
            f"Mode 1 sits on outliers: {shares[n - 1]:.0%} of it is {plural(n, 'sample')}, "
            f"such as the one at position {top[0]}. If those hold fill "
            "values, make them NaN; otherwise take logarithms or ranks first.",
            DegenerateModesWarning,
        )


def _is_ridge_lost(side: GridSide, room: int) -> bool:
    """Say whether a field spans all samples, and its first feature is as good as unshrunk."""
    return side.field.rank >= room and float(np.sum(side.whitened[:, 0] ** 2)) > 0.999
