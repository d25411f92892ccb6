"""The table of all labels: their masses, coordinates, contributions, cos² and test values."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from ...core.arrays import ratio
from ...core.messages import ApproximationWarning, listing, warn
from ...inference.design import USUAL_LEVEL, Sampling, check_enough_units
from ...inference.means import association_scores, indicators
from ...labels.tables import label_rows
from .fit import ManyFit, odds
from .scores import ScoredRecords, score_records


def category_table(fit: ManyFit, k: int, sampling: Sampling, data: Any) -> pd.DataFrame:
    """Tabulate the first `k` modes. The records are read only if the fit alone is not enough."""
    sampling.check()
    if sampling.weights is not None and not fit.is_weighted:
        raise ValueError(
            "This fit has no weights, so its masses and coordinates would not match weights=. "
            "Pass the weights to mp.decompose_many."
        )
    has_design, scored = fit.is_weighted or bool(sampling.given), None
    labelled = [name for name in fit.names if not fit.side(name).is_smooth]
    in_need = [name for name in labelled if has_design or not _has_closed_form(fit, name)]
    if data is not None or sampling.given or (in_need and fit.kept_records is not None):
        scored = score_records(fit, "category_table", k, sampling, data)
        if has_design:
            check_enough_units(scored.design, USUAL_LEVEL)
    elif in_need:
        warn(
            f"The test values of {listing(in_need)} are NaN, because they need the records, which "
            f"this fit has not kept. Pass data={' and weights=' * fit.is_weighted}.",
            ApproximationWarning,
        )
    parts = []
    for name in fit.names:
        if name not in labelled:
            parts.append(_row_of_quantity(fit, name, k))
            continue
        mass = fit.masses(name)[:, None]
        means = fit.coordinates(name, "principal", "indicator").values[:, :k]
        if scored is not None:
            mass, means, tests = _from_records(fit, name, scored, has_design)
        elif name in in_need:
            tests = np.full(means.shape, np.nan)
            means = tests if fit.is_ordinal(name) else means
        else:
            tests = means * np.sqrt(odds(mass) * (fit.total - 1))
        parts.append(_rows_of_labels(fit, name, mass[:, 0], odds(mass) * means**2, tests))
    table = pd.concat(parts, ignore_index=True)
    table.attrs = {**sampling.describe(fit.is_weighted)}
    return table


def _has_closed_form(fit: ManyFit, name: Hashable) -> bool:
    """Say whether an unweighted fit knows each label's count and mean scores."""
    return not (fit.is_ordinal(name) or np.isnan(fit.masses(name)).any())


def _from_records(
    fit: ManyFit, name: Hashable, scored: ScoredRecords, has_design: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each label's mass as a column, the mean scores of its records, and their tests."""
    records, design, scores = scored
    codes, weights = records.variables[fit.names.index(name)].values, records.masses
    columns = indicators(codes, len(fit.side(name).alphabet))
    totals = (weights @ columns)[:, None]
    means = ratio(columns.T @ (weights[:, None] * scores), totals)
    tests = association_scores(scores.T, columns, weights, design if has_design else None)
    return totals / weights.sum(), means, tests.T


def _rows_of_labels(
    fit: ManyFit, name: Hashable, mass: np.ndarray, cos2: np.ndarray, tests: np.ndarray
) -> pd.DataFrame:
    side, is_active = fit.side(name), name in fit.ranks
    roles = np.where(fit.is_passive(name), "passive", "active") if is_active else "supplementary"
    places = fit.coordinates(name, "principal", "indicator").values
    shares = fit.contributions(name)
    table = _rows(name, side.alphabet.labels.to_list(), roles, mass, places, shares, cos2, tests)
    return table[side.marginal > 0]


def _row_of_quantity(fit: ManyFit, name: Hashable, k: int) -> pd.DataFrame:
    """Return the row of a continuous variable, which has only a contribution and an R²."""
    explained, blank = (
        fit.correlation_ratios().values[[fit.names.index(name)]],
        np.full((1, k), np.nan),
    )
    shares = explained / (fit.sigma * len(fit.ranks)) * (name in fit.ranks)
    role = "active" if name in fit.ranks else "supplementary"
    return _rows(name, [None], role, np.nan, blank, shares, explained, blank)


def _rows(
    name: Hashable, labels: list[Any], role: Any, mass: Any, *arrays: np.ndarray
) -> pd.DataFrame:
    """Lay out `arrays` over (label, mode), for as many modes as the last of them has."""
    columns = {"role": role, "mass": mass}
    for title, array in zip(
        ("coordinate", "contribution", "cos2", "test_value"), arrays, strict=True
    ):
        columns |= {f"{title}_{i + 1}": array[:, i] for i in range(arrays[-1].shape[1])}
    return label_rows(name, labels, columns)
