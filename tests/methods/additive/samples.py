"""Records with known terms, and a slow additive ACE that works on the records themselves."""

import numpy as np
import pandas as pd
from scipy import linalg
from scipy.special import softmax

from modalprob.methods.additive.gram import level_points
from modalprob.methods.additive.priors import Prior, roughness
from modalprob.methods.result import fit_of


def records(n=400, seed=0, noise=0.5):
    """A frame whose ``y`` is the sum of the terms, plus noise; and those terms."""
    rng = np.random.default_rng(seed)
    wave, skew = rng.uniform(-3, 3, n), rng.lognormal(size=n)
    shop, is_gap = rng.integers(4, size=n), rng.random(n) < 0.1
    frame = pd.DataFrame(
        {
            "wave": wave,
            "skew": np.where(is_gap, np.nan, skew),
            "shop": np.array(["a", "b", "c", None])[shop],
            "idle": rng.integers(9, size=n),
        }
    )
    terms = pd.DataFrame(
        {
            "wave": np.sin(2 * wave),
            "skew": np.where(is_gap, 1, np.log(skew)),
            "shop": np.array([0, 1, -1, 0.5])[shop],
            "idle": 0.0,
        }
    )
    frame["y"] = terms.sum(axis=1) + noise * rng.standard_normal(n)
    return frame, terms - terms.mean()


def classified(n=900, seed=0):
    """Predictors, one of three classes drawn from a softmax, and its true probabilities."""
    rng = np.random.default_rng(seed)
    wave, size, shop = rng.uniform(-3, 3, n), rng.lognormal(size=n), rng.integers(4, size=n)
    frame = pd.DataFrame({"wave": wave, "size": size, "shop": np.array([*"abc", None])[shop]})
    logits = np.column_stack([2 * np.sin(wave), 1.5 * np.log(size), np.array([-1, 0, 1, 0])[shop]])
    labels = np.array(["high", "low", "mid"])
    classes = labels[np.argmax(logits + rng.gumbel(size=logits.shape), axis=1)]
    return frame, pd.Series(classes, name="kind"), pd.DataFrame(softmax(logits, 1), columns=labels)


def interacting(n=900, seed=0):
    """A frame whose ``y`` has two main effects and two pairs; and the terms of the pairs."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.uniform(-2, 2, (n, 4)), columns=["a", "b", "c", "idle"])
    shop = rng.integers(3, size=n)
    frame["shop"] = np.array([*"xyz"])[shop]
    terms = pd.DataFrame({"a:b": np.sin(1.5 * frame.a) * frame.b, "c:shop": frame.c * (shop - 1)})
    frame["y"] = frame.a**2 + shop + terms.sum(axis=1) + 0.5 * rng.standard_normal(n)
    return frame, terms


def dense_columns(variable, rounded=True):
    """A row for each record: its indicators or curves, and whether it is missing."""
    values = variable.values
    if variable.curves is None:
        return np.eye(len(variable.alphabet) + 1)[values]
    is_gap, known = np.isnan(values), np.nan_to_num(values)
    if rounded and (points := level_points(variable)) is not None:
        known = points[
            np.abs(known[:, None] - points * (1 + 1e-13 * np.sign(points))).argmin(axis=1)
        ]
    return np.c_[variable.curves.evaluate(known).toarray() * ~is_gap[:, None], is_gap]


def slow_ace(result, rounded=True):
    """Alternate between the terms and the target, with penalties at their fixed point.

    Return σ, each record's terms and transformed target, and the terms' standard errors given that.
    """
    kept = fit_of(result).records
    w = np.ones(len(kept)) if kept.weights is None else kept.weights
    n, w = w.sum() ** 2 / (w @ w), w / w.sum()
    *raw, y = (dense_columns(variable, rounded) for variable in kept.variables)
    parts = [
        (j, x @ part.features, part.is_chosen)
        for j, x in enumerate(raw)
        for part in Prior.of(kept.variables[j].columns, x.T * w @ x).parts
    ]
    design = np.hstack([columns for _, columns, _ in parts])
    part_of = np.repeat(range(len(parts)), [columns.shape[1] for _, columns, _ in parts])
    term_of, is_chosen = np.array([j for j, _, _ in parts])[part_of], [p[2] for p in parts]
    rough, y = roughness(kept.variables[-1].columns, y.T * w @ y), y - w @ y
    moments, cross, own = design.T * w @ design, design.T * w @ y, y.T * w @ y

    variances, residual, a = np.ones(len(parts)), 0.5, np.arange(y.shape[1], dtype=float)
    for _ in range(150):
        penalties = residual / n / variances[part_of]
        inverse, even = np.linalg.inv(moments + np.diag(penalties)), np.arange(y.shape[1])
        baseline = 1 - (cross @ even) @ inverse @ (cross @ even) / (even @ own @ even)
        bends = rough.T @ rough * (max(baseline, residual) if kept.variables[-1].curves else 1) / n
        # Minimise the loss over g with a multiplier for its variance, given the sum of terms.
        back = linalg.pinv(own + bends, atol=1e-13)
        for _ in range(20):
            fitted, norm = cross.T @ inverse @ cross @ a, a @ own @ a
            loss = (norm - a @ fitted + a @ bends @ a) / norm
            a = back @ (fitted + loss * own @ a)
            a /= np.sqrt(a @ own @ a)
        coef, g = inverse @ cross @ a, y @ a
        freedom = np.bincount(part_of, np.diag(inverse @ moments))
        wanted = (np.bincount(part_of, coef**2) + 0.4 * variances) / freedom
        variances = np.where(is_chosen, np.minimum(wanted, 100), 1)
        n_left = n - freedom.sum() - np.linalg.matrix_rank(own, 1e-11)
        residual = w @ (g - design @ coef) ** 2 * n / n_left

    blocks = [design * (term_of == j) for j in range(len(raw))]
    terms = np.transpose([block @ coef for block in blocks])
    errors = np.sqrt([np.sum(block @ inverse * block, axis=1) * residual / n for block in blocks]).T
    total = terms.sum(axis=1)
    return w @ (total * g) / np.sqrt(w @ total**2), terms, g, errors
