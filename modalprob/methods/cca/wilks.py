"""Wilks's tests of a CCA's modes, and the checks of what they assume."""

import numpy as np
import xarray as xr

from ...core.deferred import scipy
from ...core.messages import ApproximationWarning, warn
from ...inference.design import USUAL_LEVEL
from ...inference.series import describe_memory
from ...inputs.fields import Field
from ...inputs.records import Records
from ...inputs.samples import only_counted
from ...labels.arrays import by_mode, dataset
from .fit import CCAFit

_N_SHUFFLES = 199
# Tails that add less than this share to the variance of Σσ² leave the test as it is.
_HARMLESS_TAILS = 0.02


def wilks_tests(fit: CCAFit) -> xr.Dataset:
    """Test each mode, and warn if the samples are not as the tests assume."""
    fit.require_no_ridge("Wilks's test")
    pair, n = fit.pair, fit.pair.sample.n_records
    n_features = sum(pair.cross.shape) + fit.n_control_features
    if n is None or pair.has_known_marginal or n_features >= n:
        raise ValueError(
            "Wilks's test needs more samples than features, and cannot be used with x_covariance= "
            f"or y_covariance=. The variables have {n_features:,} independent features, and n is "
            f"{n}."
        )
    tests = _by_raos_approximation(pair.spectrum, pair.cross.shape, n - fit.n_control_features)
    if (tests["p_value"] <= USUAL_LEVEL).any():  # the faults below only make p-values too small
        _check_samples(fit)
    return tests


def _check_samples(fit: CCAFit) -> None:
    sample = fit.pair.sample
    is_unknown = sample.weighted and sample.sum_squared_weights is None  # once loaded
    if is_unknown or sample.has_uneven_weights(fit.total):
        warn(
            "Wilks's test assumes that the samples have equal weights, so these p-values may be "
            "too small. Use mp.rank_test, which allows for the weights.",
            ApproximationWarning,
        )
    elif fit.kept_records is not None:
        samples = only_counted(fit.kept_records)
        if reason := describe_memory(samples, fit.first_features, None):
            warn(
                f"These p-values are too small, since {reason} to mp.rank_test, and use that test "
                "instead.",
                ApproximationWarning,
            )
        else:
            _check_tails(fit, samples)


def _check_tails(fit: CCAFit, samples: Records[Field]) -> None:
    """Warn if a few extreme samples that meet by chance could give the significant result."""
    x, y = (fit.whitened(samples, axis) for axis in (0, 1))
    n, p, q = len(x), x.shape[1], y.shape[1]
    # Mardia's excess kurtosis. If either side is Gaussian, the test is exact.
    excess = [np.mean(np.sum(v**2, axis=1) ** 2) - k * (k + 2) for v, k in [(x, p), (y, q)]]
    added = max(excess[0], 0) * max(excess[1], 0) / n
    observed = np.sum((x.T @ y) ** 2) / (n - 1)
    is_overwhelming = observed > p * q + 30 * np.sqrt(2 * p * q + added)
    if added < _HARMLESS_TAILS * 2 * p * q or is_overwhelming:
        return
    rng = np.random.default_rng(0)
    null = [np.sum((x.T @ y[rng.permutation(n)]) ** 2) / (n - 1) for _ in range(_N_SHUFFLES)]
    if (p_value := (1 + np.sum(null >= observed * (1 - 1e-9))) / (1 + _N_SHUFFLES)) > USUAL_LEVEL:
        warn(
            "Wilks's test assumes that the samples are Gaussian, but both x and y have heavy "
            f"tails, so these p-values are too small: shuffling the samples gives {p_value:.2f} "
            "for the first. Use mp.rank_test, or take logarithms or ranks first.",
            ApproximationWarning,
        )


def _by_raos_approximation(sigma: np.ndarray, ranks: tuple[int, ...], n_samples: int) -> xr.Dataset:
    """Make the sequential likelihood-ratio tests, by Rao's F approximation."""
    p, q = (rank - np.arange(len(sigma), dtype=float) for rank in ranks)
    wilks = np.cumprod((1 - sigma**2)[::-1])[::-1]
    df1 = p * q
    power = np.sqrt(np.divide(df1**2 - 4, p**2 + q**2 - 5, out=np.ones(len(p)), where=df1 > 2))
    df2 = (n_samples - 1 - (sum(ranks) + 1) / 2) * power - df1 / 2 + 1
    with np.errstate(divide="ignore"):
        statistic = (wilks ** (-1 / power) - 1) * df2 / df1
    p_value = scipy.special.fdtrc(df1, df2, statistic)
    return dataset(
        by_mode(wilks, "wilks_lambda", "Wilks's Λ of this and the later modes"),
        by_mode(statistic, "f_statistic", "Rao's F"),
        by_mode(df1, "df1", "degrees of freedom of the numerator"),
        by_mode(df2, "df2", "degrees of freedom of the denominator"),
        by_mode(p_value, "p_value", "p-value of there being no further mode"),
    ).copy(deep=True)  # which the caller may write to
