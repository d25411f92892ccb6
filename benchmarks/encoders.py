"""Score `ModalEncoder` beside scikit-learn's `TargetEncoder`, on frames as `read_csv` gives them.

A random third of each data set is for development. `--develop` compares options by cross-validation
within that third. The other records make five test folds, each predicted from all the rest.
"""

import argparse
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import get_scorer
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder

import harness
import modalprob as mp

DATA_SETS = {
    "ames": ("regression/ames.csv.gz", "Sale_Price"),
    "diamonds": ("regression/diamonds.csv.gz", "price"),
    "chile": ("surveys/chile.csv", "vote"),
}
Folds = list[tuple[np.ndarray, np.ndarray]]


def recommended(is_regression: bool) -> dict[str, Any]:
    """Return the options that the manual recommends."""
    options = {"bases": "dtype", "missing": "category", "regularize": "auto"}
    return options | ({"y_basis": "linear"} if is_regression else {})


def make_folds(n_records: int, develop: bool) -> Folds:
    """Split the development records, or else the others."""
    order = np.random.default_rng(0).permutation(n_records)
    development, others = np.split(order, [n_records // 3])
    known, tested = (development, development) if develop else (order, others)
    return [(np.setdiff1d(known, test), test) for test in np.array_split(tested, 5)]


def score(encoder: Any, columns: list[str], X: pd.DataFrame, y: pd.Series, folds: Folds) -> Any:
    """Return R² or minus the log loss, over (model, fold). Other columns are only imputed."""
    if is_regression := pd.api.types.is_numeric_dtype(y):
        linear, trees = RidgeCV(np.logspace(-2, 4, 13)), HistGradientBoostingRegressor
    else:
        linear, trees = LogisticRegression(max_iter=1000), HistGradientBoostingClassifier
    models = make_pipeline(StandardScaler(), linear), trees(early_stopping=True, random_state=0)
    scorer, scores = get_scorer("r2" if is_regression else "neg_log_loss"), []
    for train, test in folds:
        imputer = SimpleImputer(strategy="median", add_indicator=True)
        prepare = make_column_transformer((encoder, columns), remainder=imputer)
        seen, new = (
            prepare.fit_transform(X.iloc[train], y.iloc[train]),
            prepare.transform(X.iloc[test]),
        )
        scores.append(
            [scorer(clone(m).fit(seen, y.iloc[train]), new, y.iloc[test]) for m in models]
        )
    return np.transpose(scores)


def compare(name: str, folder: Path, develop: bool) -> None:
    """Print a row for each choice of columns, options and model."""
    path, target = DATA_SETS[name]
    X = pd.read_csv(folder / path).dropna(subset=target)
    y, folds = X.pop(target), make_folds(len(X), develop)
    is_regression = pd.api.types.is_numeric_dtype(y)
    changes: list[dict[str, Any]] = [{}]
    if develop:
        changes += [{"regularize": 1.0}, {"y_basis": "spline"} if is_regression else {"n_modes": 3}]
    peer = TargetEncoder(target_type="continuous" if is_regression else "multiclass")
    if hasattr(peer, "random_state") and peer.random_state is None:
        peer.set_params(random_state=0)
    else:
        peer.set_params(cv=KFold(5, shuffle=True, random_state=0))
    for kind, columns in {"text": list(X.select_dtypes(exclude="number")), "all": list(X)}.items():
        theirs = score(peer, columns, X, y, folds)
        for change in changes:
            encoder = mp.learn.ModalEncoder(**recommended(is_regression) | change)
            ours = score(encoder, columns, X, y, folds)
            for model, own, other in zip(("linear", "trees"), ours, theirs, strict=True):
                lead, error = np.mean(own - other), np.std(own - other, ddof=1) / np.sqrt(len(own))
                figures = f"{own.mean():.4f}", f"{other.mean():.4f}", f"{lead:+.4f} ± {error:.4f}"
                harness.print_row([name, f"{kind} {change or ''}".strip(), model, *figures])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(DATA_SETS))
    parser.add_argument("--data", type=Path, default=harness.DATA)
    parser.add_argument("--develop", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore", mp.ModalprobWarning)
    harness.print_machine("modalprob", "scikit-learn")
    harness.print_header("Data", "Encoded", "Model", "ModalEncoder", "TargetEncoder", "Lead")
    for name in options.names:
        compare(name, options.data, options.develop)
