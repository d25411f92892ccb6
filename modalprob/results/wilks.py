"""Sequential likelihood-ratio tests of canonical correlations, by Rao's F approximation."""

import numpy as np


def wilks_tests(
    sigma: np.ndarray, ranks: tuple[int, ...], n_samples: int
) -> dict[str, tuple[np.ndarray, str]]:
    """Return each column of the result with its description."""
    from scipy.special import fdtrc

    p, q = (rank - np.arange(len(sigma), dtype=float) for rank in ranks)
    wilks = np.cumprod((1 - sigma**2)[::-1])[::-1]
    df1 = p * q
    power = np.sqrt(np.divide(df1**2 - 4, p**2 + q**2 - 5, out=np.ones(len(p)), where=df1 > 2))
    df2 = (n_samples - 1 - (sum(ranks) + 1) / 2) * power - df1 / 2 + 1
    with np.errstate(divide="ignore"):
        statistic = (wilks ** (-1 / power) - 1) * df2 / df1
    return {
        "wilks_lambda": (wilks, "Wilks's Λ of this and the later modes"),
        "f_statistic": (statistic, "Rao's F"),
        "df1": (df1, "degrees of freedom of the numerator"),
        "df2": (df2, "degrees of freedom of the denominator"),
        "p_value": (fdtrc(df1, df2, statistic), "p-value of there being no further mode"),
    }
