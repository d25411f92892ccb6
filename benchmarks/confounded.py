"""Pairs that share only their controls, unless they are given a link."""

from collections.abc import Callable

import numpy as np
import pandas as pd

# Given the controls, three columns of standard normal noise and the link's strength, x and y.
Model = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray, float], tuple[np.ndarray, ...]]


def _sum(z: np.ndarray) -> np.ndarray:
    return z.sum(axis=1) / np.sqrt(z.shape[1])


# The test was designed on these.
DESIGNED: dict[str, Model] = {
    "additive": lambda z, e, h, c, link: (
        np.sin(2 * z).sum(axis=1) + e / 2,
        (z**2).sum(axis=1) + h / 2 + 0.08 * link * e,
    ),
    "post-nonlinear": lambda z, e, h, c, link: (
        np.tanh(_sum(z) + e + 0.42 * link**0.5 * c),
        (_sum(z) + h + 0.42 * link**0.5 * c) ** 3,
    ),
    "interaction": lambda z, e, h, c, link: (
        z[:, 0] * z[:, -1] + e,
        z[:, 0] * z[:, -1] + h + 0.15 * link * (e**2 - 1),
    ),
    "noise scale": lambda z, e, h, c, link: (
        _sum(z) + np.exp(0.4 * _sum(z)) * e,
        abs(_sum(z)) + np.exp(0.4 * _sum(z)) * h * np.exp(0.17 * link * e),
    ),
}
# It was refined on these. The first control of the last two is a label from 0 to 3.
OTHERS: dict[str, Model] = {
    "heavy-tailed noise": lambda z, e, h, c, link: (
        2 * np.tanh(_sum(z)) + np.sinh(2 * e) / 2,
        _sum(z) + np.sinh(2 * (h + 0.15 * link * e)) / 2,
    ),
    "heavy-tailed controls": lambda z, e, h, c, link: (
        _sum(z) + e,
        np.log1p(z**2).sum(axis=1) + _sum(z) / 2 + h + 0.15 * link * e,
    ),
    "mixed controls": lambda z, e, h, c, link: (
        (z[:, 0] - 1.5) * np.sin(z[:, -1]) + e,
        z[:, 0] * np.tanh(z[:, -1])
        + z[:, 0] % 2
        + h
        + 0.15 * link * np.sin(2 * e)
        + 0.1 * link * e,
    ),
    "link that changes sign": lambda z, e, h, c, link: (
        z[:, 0] + _sum(z[:, 1:]) + e,
        np.cos(z[:, 0] + z[:, -1]) + h + 0.2 * link * (-1) ** z[:, 0] * e,
    ),
}
# Nothing in the test was chosen by these. The first control of the last is a code from 0 to 6.
HELD_OUT: dict[str, Model] = {
    "shared ridge": lambda z, e, h, c, link: (
        2 * np.sin(1.5 * _sum(z)) + e,
        np.sin(1.5 * _sum(z)) + h + 0.16 * link * np.tanh(2 * e),
    ),
    "Cauchy noise": lambda z, e, h, c, link: (
        np.abs(z).sum(axis=1) + e / c,
        np.sqrt((z**2).sum(axis=1)) + h + 0.25 * link * np.tanh(e / c),
    ),
    "skewed, correlated controls": lambda z, e, h, c, link: (
        np.log(z.sum(axis=1)) + e / 2,
        np.sqrt(z[:, 0]) * np.exp((h + 0.2 * link * np.abs(e) + 0.08 * link * e) / 2),
    ),
    "integer code": lambda z, e, h, c, link: (
        z[:, 0] ** 2 % 7 / 2 + np.tanh(z[:, 0] % 3 * z[:, -1]) + e,
        z[:, 0] ** 2 % 7 * z[:, -1] / 4 + np.sinh(h + 0.16 * link * e),
    ),
}
MODELS = DESIGNED | OTHERS | HELD_OUT
_N_LABELS = {"mixed controls": 4, "link that changes sign": 4, "integer code": 7}


def draw(
    name: str, n: int, d: int, is_linked: bool, seed: int
) -> tuple[np.ndarray, np.ndarray, pd.DataFrame]:
    """Return x, y and `d` continuous controls. The link weakens as n grows, to keep power alike."""
    rng = np.random.default_rng([seed, n, d, is_linked, list(MODELS).index(name)])
    is_heavy = name == "heavy-tailed controls"
    z = pd.DataFrame(rng.standard_t(3, (n, d)) if is_heavy else rng.standard_normal((n, d)))
    if name == "skewed, correlated controls":
        z = pd.DataFrame(np.exp(0.7 * (z.to_numpy() + rng.standard_normal((n, 1)))))
    if name in _N_LABELS:
        z.insert(0, "label", rng.integers(_N_LABELS[name], size=n))
    x, y = MODELS[name](
        z.to_numpy(float), *rng.standard_normal((3, n)), is_linked * (500 / n) ** 0.5
    )
    return x, y, z


def graph(n: int, seed: int) -> np.ndarray:
    """Return the columns a to e of the graph a → c ← b, c → d, b → e ← d."""
    a, b, *noise = np.random.default_rng([seed, n]).standard_normal((5, n))
    c = np.tanh(2 * a) + b**2 / 2 + noise[0] / 2
    d = 2 * np.sin(c) + noise[1]
    return np.column_stack([a, b, c, d, np.abs(d) + np.tanh(b) + noise[2] / 2])
